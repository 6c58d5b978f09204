"""Each transport and login of a leaf, and servers without accounts."""

import re

import pytest

from tests.support.certificates import Authority
from tests.support.client import LOAD, run, tls_context
from tests.support.topologies import add_link
from tools.loopback import wait_for


def hub_and_edge(estate, account="A", version=None, **leaf_of):
    for name in ("hub", "edge"):
        estate.host(name, version)
    leaf_of = {"site": "hub", "accounts": [account], "allow": {"publish": "up", "subscribe": "down"}, **leaf_of}
    estate.topology = {
        "sites": {
            "hub": {"hosts": ["hub"], "accounts": [account]},
            "edge": {"hosts": ["edge"], "accounts": [account], "leaf_of": leaf_of},
        }
    }
    add_link(estate.topology, "rises", f"edge/{account}", f"hub/{account}")
    add_link(estate.topology, "falls", f"hub/{account}", f"edge/{account}")


def secure(estate, authority):
    for name in ("hub", "edge"):
        certificate, key = authority.issue(name)
        files = {"cert": certificate, "key": key, "ca": authority.file}
        estate.host(name, **{f"nats_server_tls_{kind}_file": path for kind, path in files.items()})
        estate.topology["sites"][name]["tls"] = {"ca": authority.file}


def crosses(sender, receiver, subjects):
    """Those of these subjects that arrive. The last one has to."""
    heard = [run(receiver.nc.subscribe(subject)) for subject in subjects]

    def has_come():
        for subject in subjects:
            sender.send(subject)
        return heard[-1].pending_msgs

    wait_for(has_come)
    return [one.subject for one in heard if one.pending_msgs]


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("transport", "login", "has_tls", "account", "version"),
    [
        ("websocket", "nkey", False, "$G", None),
        ("websocket", "password", False, "A", "2.10.26"),
        ("path", "password", True, "A", None),
        pytest.param("websocket", "certificate", True, "A", None),
        ("tcp", "certificate", True, "A", "2.10.26"),
        ("tcp", "certificate", True, "A", None),
        ("tcp", "nkey", False, "A", "2.10.26"),
        ("tcp", "password", False, "$G", "2.10.26"),
    ],
)
def test_links_run_both_ways_and_nothing_else_crosses(estate, tmp_path, transport, login, has_tls, account, version):
    hub_and_edge(estate, account, version, login=login, **({"transport": transport} if transport != "path" else {}))
    options = {}
    if has_tls:
        authority = Authority(tmp_path / "pki")
        secure(estate, authority)
        options = {"tls": tls_context(authority.file)}
    if transport == "path":
        port = estate.hosts["hub"]["nats_server_websocket_port"]
        estate.topology["sites"]["hub"]["leaf_urls"] = f"wss://127.0.0.1:{port}/behind/a/proxy"
    assert not re.search(r"SU[A-Z2-7]{56}", estate.deploy("--diff", "-v").output)
    assert version or estate.monitor("hub", "leafz")["leafs"][0].get("websocket", False) == (transport != "tcp")
    hub, edge = (estate.client(f"{name}/{account}", **options) for name in ("hub", "edge"))
    edge.publish("rises.x")
    hub.publish("falls.x")
    for client, copy in ((hub, "C-rises"), (edge, "C-falls")):
        client.wait_for_count(copy, LOAD)
        assert sorted(client.numbers(copy)) == list(range(LOAD))
    assert (crosses(edge, hub, ["other", "up"]), crosses(hub, edge, ["other", "down"])) == (["up"], ["down"])

    estate.topology["sites"]["edge"]["leaf_of"]["allow"]["publish"] = "later"
    assert any(line.endswith(" reconnect") for line in estate.deploy().changes)
    assert crosses(edge, hub, ["up", "later"]) == ["later"]
    assert not estate.deploy().changed


@pytest.mark.matrix
def test_a_wrong_certificate_is_named_as_the_cause(estate, tmp_path):
    hub_and_edge(estate, login="certificate")
    authority, stranger = Authority(tmp_path / "pki"), Authority(tmp_path / "other", "other-ca")
    secure(estate, authority)
    estate.deploy()
    good = estate.config("edge").read_text()
    certificate, key = (estate.hosts["edge"][f"nats_server_tls_{kind}_file"] for kind in ("cert", "key"))
    for replacements, cause in (
        ({authority.file: stranger.file}, "does not trust the hub's certificate"),
        (dict(zip((certificate, key), stranger.issue("edge"))), "a certificate that its CA has not signed"),
        (dict(zip((certificate, key), authority.issue("intruder"))), "The hub refuses its certificate"),
    ):
        own, _word, remotes = good.partition("leafnodes")
        for old, new in replacements.items():
            remotes = remotes.replace(old, new)
        estate.restart("edge", lambda _text, edited=f"{own}leafnodes{remotes}": edited)
        estate.play("verify", ok=False)
        assert estate.links["rises"]["cause"] == "leaf_disconnected"
        assert cause in estate.links["rises"]["reason"]


@pytest.mark.matrix
def test_an_nkey_changes_only_with_both_ends_and_a_wrong_one_is_named(estate):
    hub_and_edge(estate)
    estate.deploy()
    estate.topology["sites"]["edge"]["leaf_of"]["login"] = "nkey"
    assert "edge logs in by password, and this run cannot reach edge" in estate.deploy("-l", "hub", ok=False).output
    estate.deploy()
    before = estate.config("edge").read_text()
    old_secret, estate.variables["nats_secret"] = estate.variables["nats_secret"], "another secret"
    assert "Set nats_secret_previous" in estate.deploy("-l", "hub", ok=False).output
    estate.deploy("-l", "hub", nats_secret_previous=old_secret)
    estate.play("verify", nats_secret_previous=old_secret)
    estate.deploy(nats_secret_previous=old_secret)
    old_key = re.search(r"SU\w{56}", before)[0]
    estate.restart("edge", lambda text: re.sub(r"SU\w{56}", old_key, text))
    estate.play("verify", ok=False)
    assert "The hub refuses its nkey." in estate.links["rises"]["reason"]
