"""Accounts that someone else has issued, under an operator of which the collection has one signing key."""

import json
import time

import nkeys
import pytest
import yaml
from nats.aio.client import RawCredentials

from tests.support import ansible
from tests.support.client import LOAD
from tests.support.operator import LIMITS, STORAGE, ExistingOperator, claims_of, new_key, public, push, stored_jwt
from tests.support.topologies import add_link
from tools.loopback import free_port


class Hub:
    def __init__(self, estate, start_server, connect, foreign=lambda _operator: {}, version="2.15.1"):
        self.operator, self._connect, self.leaf_port = ExistingOperator("A", "B", "C"), connect, free_port()
        config = self.operator.config(estate.directory / "jwts", **foreign(self.operator))
        leaves = f'leafnodes {{ listen: "127.0.0.1:{self.leaf_port}" }}'
        self.server = start_server(config + leaves, "hub", domain="hub", version=version)
        self.system = self.client("SYS")
        site = {"servers": [self.server.url], "leaf_urls": [f"127.0.0.1:{self.leaf_port}"], "domain": "hub"}
        estate.topology = {"sites": {"hub": {**site, "auth": "operator", "accounts": ["A", "B", "C"]}}}
        estate.variables["nats_credentials"] = {
            "operators": {"hub": {"signing_key": self.operator.signing_seed}},
            "accounts": {"hub/SYS": {"creds": self.operator.creds("SYS")}},
        }

    def client(self, account):
        return self._connect(self.server.url, user_credentials=RawCredentials(self.operator.creds(account)))

    def jwts(self):
        return {name: stored_jwt(self.system, self.operator.public(name)) for name in self.operator.keys}


@pytest.fixture
def start_hub(estate, start_server, connect):
    return lambda **options: Hub(estate, start_server, connect, **options)


def theirs(token):
    claims = claims_of(token)
    for name in ("exports", "imports", "signing_keys"):
        kept = [entry for entry in claims["nats"].pop(name, ()) if "leafwright:" not in str(entry)]
        claims["nats"].update({name: kept} if kept else {})
    return {key: value for key, value in claims.items() if key not in ("iat", "jti", "iss")}


def foreign_claims(operator):
    other = public(new_key(nkeys.PREFIX_BYTE_ACCOUNT)[0])
    scope = {"kind": "user_scope", "key": other, "role": "ops", "template": {"pub": {"allow": ["x"]}}}
    # This export contains a subject that the link needs.
    wide = {"subject": "$JS.API.CONSUMER.CREATE.>", "type": "service", "token_req": True, "name": "wide"}
    return {
        "A": {
            "limits": {**LIMITS, **STORAGE, "disk_storage": 2**30, "conn": 50},
            "exports": [wide, {"subject": "news", "type": "stream"}],
            "signing_keys": [scope, public(new_key(nkeys.PREFIX_BYTE_ACCOUNT)[0])],
            "mappings": {"old": [{"subject": "new"}]},
            "default_permissions": {"pub": {"deny": ["$JS.API.STREAM.CREATE.>"]}},
            "revocations": {"*": int(time.time()) - 100},
            "tags": ["team:a"],
            "from_the_future": {"x": [1]},
        },
        "B": {"imports": [{"account": operator.public("A"), "subject": "news", "type": "stream", "name": "news"}]},
    }


def test_links_come_and_go_and_leave_foreign_claims_as_they_were(estate, start_hub):
    hub = start_hub(foreign=foreign_claims)
    before = hub.jwts()
    add_link(estate.topology, "b", "hub/A", "hub/B", "workqueue")
    add_link(estate.topology, "c", "hub/A", "hub/C")
    assert estate.deploy("--check").changed
    assert hub.jwts() == before
    estate.deploy_as_planned()
    deployed = hub.jwts()
    assert deployed["SYS"] == before["SYS"]
    assert {name: theirs(token) for name, token in deployed.items()} == {n: theirs(t) for n, t in before.items()}
    assert not estate.deploy().changed
    assert hub.jwts() == deployed
    for name in "bc":
        hub.client("A").publish(f"{name}.x")
        hub.client(name.upper()).wait_for_count(f"C-{name}", LOAD)
        assert hub.client(name.upper()).numbers(f"C-{name}") == list(range(LOAD))
        estate.topology["links"][name]["state"] = "absent"
    estate.deploy_as_planned()
    assert hub.client("A").consumers("O-b") == {}
    for name, token in hub.jwts().items():
        claims, original = claims_of(token)["nats"], claims_of(before[name])["nats"]
        assert [claims.get(key) for key in ("exports", "imports")] == [
            original.get(key) for key in ("exports", "imports")
        ]
        assert theirs(token) == theirs(before[name])
        assert "(activations)" not in json.dumps(claims)


@pytest.mark.matrix
def test_verify_names_a_push_from_a_stale_store_and_deploy_heals_it(estate, start_hub):
    hub = start_hub()
    edge = {"hosts": ["edge"], "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}}
    estate.topology["sites"]["edge"] = edge
    add_link(estate.topology, "b", "hub/A", "hub/B", "workqueue")
    add_link(estate.topology, "up", "edge/L", "hub/A", "workqueue")
    estate.deploy()
    push(hub.system, hub.operator.account_jwt("A"))
    hub.client("A").publish("b.x")
    estate.client("edge/L").publish("up.x")
    output = estate.play("verify", ok=False).output
    assert {name: link["cause"] for name, link in estate.links.items()} == dict.fromkeys(("b", "up"), "entries_removed")
    assert "missing from the JWT of hub/A, as after a push from a stale nsc store" in output
    estate.deploy(nats_verify_timeout=240)
    for account, name in (("B", "C-b"), ("A", "C-up")):
        hub.client(account).wait_for_count(name, LOAD)
        assert hub.client(account).numbers(name) == list(range(LOAD))


@pytest.mark.matrix
def test_a_bad_key_or_jwt_is_named_before_anything_is_pushed(estate, start_hub):
    hub = start_hub()
    add_link(estate.topology, "b", "hub/A", "hub/B")
    given = estate.variables["nats_credentials"]["operators"]["hub"]
    stranger, stranger_seed = new_key(nkeys.PREFIX_BYTE_OPERATOR)
    good, before = given["signing_key"], hub.jwts()
    for key, cause in (
        (good[:20] + ("A" if good[20] != "A" else "B") + good[21:], "checksum is wrong"),
        (new_key(nkeys.PREFIX_BYTE_ACCOUNT)[1], "the seed of an account's key"),
        (stranger_seed, "its operator does not list that key"),
    ):
        given["signing_key"] = key
        output = estate.deploy("-vvv", ok=False).output
        assert (cause in output, key in output) == (True, False), output
    assert hub.jwts() == before
    given["signing_key"] = f" {good}\n"
    for token, cause in (
        (hub.operator.account_jwt("B", stranger), "which the operator does not trust"),
        (hub.operator.account_jwt("B", outer={"nbf": 2**32}), "since it is not valid yet"),
        (hub.operator.account_jwt("B", outer={"exp": 1000}), "has expired"),
    ):
        push(hub.system, token)
        output = estate.deploy(ok=False).output
        assert cause in output, output
        # The resolver drops a JWT that has expired.
        assert hub.jwts() in ({**before, "B": token}, {**before, "B": ""})


@pytest.mark.matrix
def test_what_an_old_server_would_reject_is_refused_before_anything_is_pushed(estate, start_hub):
    hub = start_hub(version="2.11.11")
    before = hub.jwts()
    estate.topology["streams"] = {"hub/A/S": {}, "hub/B/S": {}, "hub/C/ALL": {}}
    estate.topology["links"] = {name: {"from": f"hub/{name}/S", "to": "hub/C/ALL"} for name in "AB"}
    assert "Upgrade to 2.12.6" in estate.deploy(ok=False).output
    assert hub.jwts() == before


@pytest.mark.matrix
def test_the_module_merges_what_the_filter_gives(estate, start_hub, tmp_path):
    hub = start_hub()
    add_link(estate.topology, "b", "hub/A", "hub/B")
    login = {"servers": [hub.server.url], "creds": hub.operator.creds("SYS"), "signing_key": hub.operator.signing_seed}
    blocks = "{{ topology | leafwright.nats.account_blocks('hub') }}"
    grant = {"leafwright.nats.account_grants": {**login, "accounts": blocks}, "diff": True}
    unexported = {"A": {}, "C": {"imports": [{"stream": {"account": "A", "subject": "x"}}]}}
    steps = [
        {**grant, "check_mode": True},
        grant,
        grant,
        {"leafwright.nats.account_grants": {**login, "accounts": unexported}},
    ]
    results = ansible.tasks(tmp_path, steps, vars={"topology": estate.topology})
    assert [result.get("pushed") for result in results] == [["A", "B"], ["A", "B"], [], None]
    assert "$JS.FC.O-b" in results[0]["diff"]["after"]
    assert "A does not export x to it" in results[3]["msg"]
    assert hub.operator.signing_seed not in json.dumps(results)
    # Without a signing key, a deploy only builds on the grants that are there.
    logins = {f"hub/{name}": {"creds": hub.operator.creds(name)} for name in "ABC"}
    estate.variables["nats_credentials"], granted = {"accounts": logins}, hub.jwts()
    estate.deploy()
    hub.client("A").publish("b.x")
    hub.client("B").wait_for_count("C-b", LOAD)
    assert hub.jwts() == granted


@pytest.mark.matrix
def test_the_audit_finds_a_dead_link_in_a_resolver_and_adopt_writes_a_live_one_down(estate, start_hub, tmp_path):
    hub = start_hub()
    add_link(estate.topology, "b", "hub/A", "hub/B")
    estate.deploy()
    credentials, estate.topology = estate.variables.pop("nats_credentials"), {}
    logins = {name: {"creds": hub.operator.creds(name)} for name in "ABC"}
    estate.host("hub", nats_server_config_file=str(hub.server.config), nats_server_port=hub.server.port)
    estate.host("hub", nats_server_pid_file=str(hub.server.directory / "server.pid"), nats_audit_logins=logins)
    estate.variables["nats_audit_report"] = str(tmp_path / "audit.json")

    def codes(ok):
        estate.play("audit", ok=ok, nats_audit_fail_on="warning")
        return {
            found["code"]
            for found in json.loads((tmp_path / "audit.json").read_text())["findings"]
            if found["severity"] != "note"
        }

    assert codes(ok=True) == set()
    estate.play("adopt", nats_adopt_file=str(tmp_path / "adopted.yml"))
    adopted = yaml.safe_load((tmp_path / "adopted.yml").read_text())
    assert [(link["from"], link["to"]) for link in adopted["nats_topology"]["links"].values()] == [
        ("hub/A/O-b", "hub/B/C-b")
    ]
    assert adopted["nats_topology"]["sites"]["hub"]["accounts"]["A"] == {"key": hub.operator.public("A")}
    estate.topology = adopted["nats_topology"]
    changes = estate.deploy(nats_server_config_mode="splice", nats_credentials=credentials).changes
    assert not [line for line in changes if line.split()[1] in ("grant", "stream", "restart")], changes
    estate.topology = {}

    push(hub.system, hub.operator.account_jwt("A"))
    assert "import_not_exported" in codes(ok=False)
    push(hub.system, hub.operator.account_jwt("C", new_key(nkeys.PREFIX_BYTE_OPERATOR)[0]))
    assert "refused_jwt" in codes(ok=False)
