"""Sites of several clusters: links across gateways, rolls, and copies that move."""

import re

import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._client.resolver import Nodes
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint, Login
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import HERE
from tests.support import operator
from tests.support.certificates import Authority
from tests.support.client import LOAD, Publisher, tls_context
from tests.support.estate import SECRET
from tests.support.topologies import add_link

pytestmark = pytest.mark.matrix
CLUSTERS = {"eu": {"hosts": ["eu1", "eu2"]}, "us": {"hosts": ["us1"]}}


def supercluster(estate, version=None, with_leaf=False):
    estate.topology = {"sites": {"hub": {"clusters": CLUSTERS, "accounts": ["A", "B"]}}}
    for name in ("eu1", "eu2", "us1", *(["edge"] if with_leaf else [])):
        estate.host(name, version)
    if with_leaf:
        leaf_of = {"site": "hub", "accounts": {"L": "A"}, "cluster": "eu"}
        estate.topology["sites"]["edge"] = {"hosts": ["edge"], "accounts": ["L"], "leaf_of": leaf_of}


def link(estate, name, origin, copy, retention="limits"):
    """Each end is `cluster/ACCOUNT`, or the leaf's account."""
    ends = [end.split("/") for end in (origin, copy)]
    places = [f"hub/{account}" if where in CLUSTERS else f"{where}/{account}" for where, account in ends]
    add_link(estate.topology, name, *places, retention)
    for (where, _account), place, letter in zip(ends, places, "OC"):
        if where in CLUSTERS:
            estate.topology["streams"][f"{place}/{letter}-{name}"]["placement"] = {"cluster": where}
    return places


def client(estate, place, **options):
    return estate.client(place, "eu1" if place.startswith("hub") else None, **options)


@pytest.mark.parametrize("version", ["2.15.1", "2.10.26"])
def test_links_cross_gateways_and_reach_the_far_cluster_from_a_leaf(estate, version, tmp_path):
    supercluster(estate, version, with_leaf=True)
    routes = {"inner": "eu/A us/A", "across": "eu/A us/B", "up": "edge/L us/A", "down": "us/B edge/L"}
    ends = {name: link(estate, name, *route.split()) for name, route in routes.items()}
    estate.deploy()
    assert ("_GR_.>" in estate.config("eu1").read_text()) == (version == "2.10.26")
    for name, (origin, copy) in ends.items():
        client(estate, origin).publish(f"{name}.x")
        client(estate, copy).wait_for_count(f"C-{name}", LOAD)
        assert sorted(client(estate, copy).numbers(f"C-{name}")) == list(range(LOAD))
    assert client(estate, "hub/A").stream("C-up")["cluster"]["name"] == "us"
    assert not estate.deploy().changed
    assert set(estate.verdicts.values()) == {"caught_up"}
    estate.play("audit", nats_audit_fail_on="warning")

    declared, adopted = estate.topology, tmp_path / "adopted.yml"
    logins = {
        host: {one: estate.login(f"{site}/{one}") for one in some}
        for host, site, some in (("eu1", "hub", "AB"), ("edge", "edge", "L"))
    }
    estate.play("adopt", nats_adopt_file=str(adopted), nats_audit_logins=f"{{{{ {logins}.get(inventory_hostname) }}}}")
    found = yaml.safe_load(adopted.read_text())["nats_topology"]
    assert [site["clusters"] for site in found["sites"].values() if "clusters" in site] == [CLUSTERS]
    assert len(found["links"]) == len(declared["links"])

    def without(*words):
        return lambda text: "".join(line for line in text.splitlines(True) if not all(one in line for one in words))

    estate.edit_config("us1", without("subject:", "$JS.FC.", "O-across"))
    estate.play("verify", ok=False)
    assert {name: one["cause"] for name, one in estate.links.items() if not one["ok"]} == {"across": "missing_grant"}
    if version == "2.10.26":
        for host in CLUSTERS["eu"]["hosts"]:
            estate.edit_config(host, without("_GR_.>"))
        estate.restart("edge")
        assert "_GR_.>" in estate.play("audit", ok=False, nats_audit_fail_on="warning").output
        estate.play("verify", ok=False, nats_verify_timeout="10s")
        assert "_GR_.>" in estate.links["up"]["reason"]


def test_gateways_use_tls_and_a_roll_stops_at_a_node_without_them(estate, tmp_path):
    supercluster(estate)
    authority = Authority(tmp_path / "pki")
    for name in estate.hosts:
        files = dict(zip(("cert", "key", "ca"), (*authority.issue(name), authority.file)))
        estate.host(name, **{f"nats_server_tls_{kind}_file": path for kind, path in files.items()})
    estate.topology["sites"]["hub"]["tls"] = {"ca": authority.file}
    link(estate, "across", "eu/A", "us/B", "workqueue")
    estate.deploy()
    assert estate.monitor("us1", "gatewayz")["outbound_gateways"]["eu"]["connection"]["tls_version"]
    options = {"tls": tls_context(authority.file)}
    publisher = Publisher(estate.client("hub/A", "eu1", **options), "across.x")
    estate.variables["nats_server_allow_restart"] = True
    estate.topology["sites"]["hub"]["clusters"] = {**CLUSTERS, "us": {"hosts": ["us1", "us2"]}}
    estate.host("us2", **{key: value for key, value in estate.hosts["us1"].items() if "_tls_" in key})
    assert "! restart eu1, eu2, us1 gateway cannot be reloaded" in estate.deploy().changes
    sent, copy = publisher.stop(), estate.client("hub/B", "eu1", **options)
    copy.wait_for_count("C-across", sent)
    assert copy.numbers("C-across") == list(range(sent))

    # No other node has this certificate.
    settings = {"lame_duck_grace_period": "1s", "gateway": {"tls": {"pinned_certs": ["0" * 64]}}}
    estate.host("us2", nats_server_settings=settings, nats_server_timeout="15s")
    assert re.search("us2 did not rejoin.*gateways.*runs again", estate.deploy(ok=False).output)
    assert "pinned_certs" not in estate.config("us2").read_text()


def as_someone_elses(estate):
    estate.topology["sites"]["hub"] = {"servers": list(map(estate.url, estate.hosts)), "accounts": ["A", "B"]}
    estate.variables["nats_credentials"] = {"accounts": {place: estate.login(place) for place in ("hub/A", "hub/B")}}


@pytest.mark.parametrize(("version", "retention"), [("2.15.1", "workqueue"), ("2.10.26", "limits")])
def test_ten_moves_under_traffic_lose_and_double_nothing(estate, version, retention):
    supercluster(estate, version)
    link(estate, "sales", "eu/A", "us/B", retention)
    estate.deploy()
    publisher, copy = Publisher(client(estate, "hub/A"), "sales.x", pause=0.01, size=4096), client(estate, "hub/B")
    for number in range(10):
        if number == 5:
            as_someone_elses(estate)
        cluster = ("eu", "us")[number % 2]
        estate.topology["streams"]["hub/B/C-sales"]["placement"] = {"cluster": cluster}
        assert len(estate.play("jetstream").changes) == 1
        info = copy.stream("C-sales")
        assert info["cluster"]["name"] == cluster
        copy.wait_for_more("C-sales", info["state"]["messages"])
    sent = publisher.stop()
    copy.wait_for_count("C-sales", sent)
    assert sent * 4096 > 6_000_000
    assert copy.numbers("C-sales") == list(range(sent))
    estate.play("verify")
    assert (estate.verdicts, estate.links["sales"]["history"]) == ({"sales": "caught_up"}, "whole")


def test_a_move_that_is_cut_short_is_finished_by_the_next_run(estate):
    supercluster(estate)
    link(estate, "sales", "eu/A", "us/B", "workqueue")
    estate.deploy()
    origin, copy = client(estate, "hub/A"), client(estate, "hub/B")
    origin.publish("sales.x")
    copy.wait_for_count("C-sales", LOAD)
    # No server has this tag, so the run ends after it has detached the copy.
    estate.topology["streams"]["hub/B/C-sales"]["placement"] = {"cluster": "eu", "tags": ["none"]}
    estate.play("jetstream", ok=False)
    origin.publish("sales.x", first=LOAD)
    estate.play("verify", ok=False)
    estate.topology["streams"]["hub/B/C-sales"]["placement"] = {"cluster": "eu"}
    estate.deploy()
    copy.wait_for_count("C-sales", 2 * LOAD)
    assert sorted(copy.numbers("C-sales")) == list(range(2 * LOAD))
    assert not estate.deploy().changed


def test_in_operator_mode_every_node_of_every_cluster_is_asked(estate):
    supercluster(estate)
    estate.topology["sites"]["hub"]["auth"] = "operator"
    estate.deploy()
    creds = operator.derived_creds("hub", "SYS", SECRET)
    for host in estate.hosts:
        with Dispatcher({HERE: Endpoint((estate.url(host),), Login(creds=str(creds)))}) as dispatcher:
            for _round in range(30):
                assert sorted(node["name"] for node in dispatcher.one(HERE, Nodes())) == ["eu1", "eu2", "us1"]
