"""What the audit says of URLs, of a leaf's TLS block, of a cluster of one and of creds, held against real servers."""

import contextlib
import json
import time

import pytest
from nats.aio.client import RawCredentials
from nkeys import PREFIX_BYTE_USER

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._client.jetstream_api import ApiError
from ansible_collections.leafwright.nats.plugins.module_utils._client.leaf_creds import LeafCreds
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint, Login
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import HERE
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from tests.support.certificates import Authority
from tests.support.operator import UNLIMITED, ExistingOperator, creds_text, new_key, public, signed
from tests.support.server import check_config
from tests.support.topologies import add_link
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST

BLOCKS = {
    "remote": 'leafnodes { remotes: [ { url: "URL" } ] }',
    "route": 'cluster { name: c, port: 6222, routes: [ "URL" ] }',
    "gateway": 'gateway { name: g, port: 7222, gateways: [ { name: h, urls: [ "URL" ] } ] }',
}
REFUSED = {
    "nats://${HUB:-hunter2}:7422": "a variable",
    "nats://hub:${PORT:-7422}": "a variable",
    "nats://hub:$PORT": "a variable",
    "${URL:-nats://hub:7422}": "a variable",
    "nats://u:${PASSWORD:-hunter2}@hub:7422": "a variable",
    "nats://u:hunter2@hub:leafport": "port is not a number",
    "nats://u:hunter2/x@hub:7422": "its login",
    "nats://u:hunter2$#x@hub:7422": "its login",
    "nats://u:hunter2^@hub:7422": "its login",
    "nats://u:hunter2%zz@hub:7422": "its login",
    "nats://the hub:7422": "its host",
    "nats://[::1:7422": "its host",
    "ws://hub:80/%zz": "its path",
    "127.0.0.1:7422": "scheme",
}
SOUND = (
    "nats://hub",
    " tls://hub:7422 ",
    "nats-leaf://u:$2a@b%2F@h_b:7422",
    "nats://[::1]:7422",
    "nats://[fe80::1%25eth0]",
    "wss://hüb:443/a/{b}?c=%zz",
)


def found(path, code):
    return [one for one in audit(parse_file(path)) if one.code == code]


def leaves(hub):
    return hub.monitor("leafz")["leafnodes"]


@pytest.mark.parametrize("version", [NEWEST, pytest.param("2.10.26", marks=pytest.mark.matrix)])
@pytest.mark.parametrize("kind", BLOCKS)
def test_a_url_is_an_error_exactly_if_the_server_refuses_it(tmp_path, kind, version):
    path = tmp_path / "nats.conf"
    for url in (*REFUSED, *SOUND):
        path.write_text(BLOCKS[kind].replace("URL", url, 1))
        findings = found(path, "invalid_url")
        assert [one.severity for one in findings] == ["error"] * (url in REFUSED), url
        assert (check_config(path, version).returncode != 0) == (url in REFUSED), url
        for one in findings:
            assert REFUSED[url] in one.message and kind in one.message
            assert "hunter2" not in str(one)


@pytest.mark.matrix
@pytest.mark.parametrize("version", [NEWEST, "2.10.26"])
@pytest.mark.parametrize("url", ["localhost:{port}", "$URL", "nats://127.0.0.1:99999"])
def test_a_url_that_loads_and_leads_nowhere_is_a_warning(start_server, monkeypatch, url, version):
    port = free_port()
    monkeypatch.setenv("URL", f"nats://127.0.0.1:{port}")
    hub = start_server(f'leafnodes {{ listen: "127.0.0.1:{port}" }}', domain="hub", version=version)
    leaf = start_server(BLOCKS["remote"].replace("URL", url.format(port=port), 1), domain="leaf", version=version)
    assert [one.severity for one in found(leaf.config, "invalid_url")] == ["warning"]
    wait_for(lambda: "Error trying to connect as leafnode" in leaf.log.read_text())
    assert not leaves(hub)


def test_a_tls_block_beside_the_remotes_is_not_used_by_them(start_server, tmp_path):
    authority, port = Authority(tmp_path / "pki"), free_port()
    tls = 'tls {{ cert_file: "{}", key_file: "{}", ca_file: "{}" }}'.format(*authority.issue("hub"), authority.file)
    hub = start_server(f'leafnodes {{ listen: "127.0.0.1:{port}", {tls} }}', domain="hub")
    url = f'url: "tls://127.0.0.1:{port}"'
    wrong = start_server(f"leafnodes {{ remotes: [ {{ {url} }} ], {tls} }}", domain="wrong")
    wait_for(lambda: "unknown authority" in wrong.log.read_text())
    assert len(found(wrong.config, "misplaced_tls")) == 1
    assert not leaves(hub)
    right = start_server(f"leafnodes {{ remotes: [ {{ {url}, {tls} }} ] }}", domain="right")
    wait_for(lambda: leaves(hub))
    assert found(right.config, "misplaced_tls") == found(hub.config, "misplaced_tls") == []


@pytest.mark.matrix
@pytest.mark.parametrize("version", [NEWEST, "2.10.26"])
def test_a_cluster_of_one_has_no_jetstream_until_a_second_server_joins(start_server, connect, version):
    def cluster(port):
        return f'cluster {{ name: c, listen: "127.0.0.1:{port}", routes: [ "nats://127.0.0.1:{seed}" ] }}'

    seed = free_port()
    first = start_server(cluster(seed), version=version)
    assert len(found(first.config, "cluster_of_one")) == 1
    client = connect(first.url)

    def refusal():
        """For its first seconds, the server does not answer at all."""
        with contextlib.suppress(TimeoutError):
            return client.api("INFO", check=False)["error"]

    error = wait_for(refusal, timeout=60)
    assert error["err_code"] == 10008
    assert "A single server with a cluster block never elects one" in str(ApiError(error))
    second = start_server(cluster(free_port()), version=version)
    assert found(second.config, "cluster_of_one") == []
    wait_for(lambda: (first.monitor("jsz").get("meta_cluster") or {}).get("leader"))


def date_of(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


@pytest.mark.matrix
@pytest.mark.parametrize("version", [NEWEST, "2.10.26"])
def test_a_leafs_creds_are_warned_of_before_they_end_and_named_after(estate, start_server, connect, tmp_path, version):
    operator, port, file = ExistingOperator("A"), free_port(), tmp_path / "leaf.creds"
    body = (
        f'{operator.config(None)}system_account: {operator.public("SYS")}\nleafnodes {{ listen: "127.0.0.1:{port}" }}'
    )
    hub = start_server(body, "hub", domain="hub", version=version)
    user, seed = new_key(PREFIX_BYTE_USER)

    def creds(ends):
        return creds_text(signed(operator.keys["A"], public(user), {"type": "user", **UNLIMITED}, exp=ends), seed)

    def reconnect_with(ends):
        file.write_text(creds(ends))
        estate.restart("one")

    def audited():
        estate.play("audit", nats_audit_report=str(tmp_path / "audit.json"), nats_audit_fail_on="never")
        findings = json.loads((tmp_path / "audit.json").read_text())["findings"]
        return [(one["severity"], one["message"]) for one in findings if one["code"] == "expiring_creds"]

    now, day = int(time.time()), 86400
    # A client of the same account, whose creds are not ours to warn of.
    connect(hub.url, user_credentials=RawCredentials(creds(now + day)))
    estate.host("one", version)
    site = {"servers": [hub.url], "leaf_urls": [f"127.0.0.1:{port}"], "domain": "hub", "accounts": ["A"]}
    leaf = {"hosts": ["one"], "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}}
    estate.topology = {"sites": {"hub": site, "one": leaf}}
    add_link(estate.topology, "up", "one/L", "hub/A")
    estate.variables["nats_verify_prometheus"] = str(tmp_path / "nats.prom")
    estate.variables["nats_credentials"] = {
        "accounts": {f"hub/{name}": {"creds": operator.creds(name)} for name in ("A", "SYS")},
        "leaves": {"one/L": {"creds": str(file)}},
    }
    file.write_text(creds(now + 32 * day))
    assert "The creds" not in estate.deploy().output
    assert estate.report["creds"] == [
        {"site": "one", "account": "L", "server": "one", "expires": date_of(now + 32 * day), "days_left": 31}
    ]
    # The leaf can answer the same question, and is often faster than its hub.
    with Dispatcher({HERE: Endpoint((hub.url,), Login(creds=operator.creds("A")))}) as dispatcher:
        assert all("one" in dispatcher.one(HERE, LeafCreds(1)) for _attempt in range(100))
    assert audited() == []

    soon = now + 10 * day
    reconnect_with(soon)
    output = " ".join(estate.play("verify", nats_verify_timeout="180s").output.split())
    assert f"The creds with which one connects account L to its hub end at {date_of(soon)}, in 9 days." in output
    labels = 'topology="default",site="one",account="L",server="one"'
    assert f"leafwright_creds_expiry_timestamp_seconds{{{labels}}} {soon}\n" in (tmp_path / "nats.prom").read_text()
    assert [(severity, date_of(soon) in message) for severity, message in audited()] == [("warning", True)]

    reconnect_with(now - day)
    estate.play("verify", ok=False)
    link = estate.links["up"]
    assert link["reason"] == f"Leaf one/L is not connected to its hub. Its creds expired at {date_of(now - day)}."
    assert (link["cause"], link["fix"][:15]) == ("leaf_disconnected", "Issue new creds")
    assert [(severity, date_of(now - day) in message) for severity, message in audited()] == [("error", True)]
    file.write_text(operator.creds("A"))
    wait_for(lambda: leaves(hub), "the leaf to read its new creds", 60)
