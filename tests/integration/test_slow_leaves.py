"""A leaf that is slow, and one that swallows everything. Payloads are random, since a leaf compresses."""

import pytest

from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for


def over_one_leaf(direct, origin="one/L", copy="hub/A"):
    topology = direct.topology = {"sites": hub_and_leaves(["one"])}
    add_link(topology, "busy", origin, copy, "workqueue")
    add_link(topology, "idle", origin, copy)
    add_link(topology, "back", copy, origin)
    direct.start()
    direct.converge()
    return direct.relays["one"]


@pytest.mark.parametrize(
    ("megabits", "origin", "copy"),
    [
        (8, "one/L", "hub/A"),
        pytest.param(2, "one/L", "hub/A", marks=pytest.mark.matrix),
        pytest.param(2, "hub/B", "one/L", marks=pytest.mark.matrix),
        pytest.param(40, "hub/A", "one/L", marks=pytest.mark.matrix),
    ],
)
def test_a_leaf_that_works_off_a_backlog_passes(direct, megabits, origin, copy):
    relay = over_one_leaf(direct, origin, copy)
    relay.bits_per_second, relay.round_trip = megabits * 1e6, 0.1
    count = max(LOAD * 2, megabits * 150)
    direct.client(origin).publish("busy.x", count, incompressible=True)
    assert direct.client(copy).count("C-busy") < count
    links = direct.verify(timeout=15)
    assert {name: (link["ok"], link["missing"]) for name, link in links.items()} == dict.fromkeys(links, (True, []))
    assert {link["verdict"] for link in direct.verify(timeout=150).values()} == {"caught_up"}
    assert direct.client(copy).numbers("C-busy") == list(range(count))


def test_a_black_hole_is_named_and_no_grant_is_blamed(direct):
    relay = over_one_leaf(direct)
    direct.client("one/L").publish("busy.x")
    direct.client("hub/A").wait_for_count("C-busy", LOAD)
    relay.swallows = True
    links = direct.verify(timeout=0)
    assert {(link["ok"], link["cause"], len(link["missing"])) for link in links.values()} == {(False, "black_hole", 0)}
    assert "Leaf one/L counts as connected" in links["busy"]["reason"]


@pytest.mark.parametrize(
    ("subject", "purpose"),
    [("$JSC.R.>", "reply"), pytest.param("$JS.FC.O-up.", "flow_control", marks=pytest.mark.matrix)],
)
def test_a_grant_that_is_missing_is_still_named_over_a_slow_leaf(direct, subject, purpose):
    """A durable alone has just one probe toward its copy, so that one's control has to come from the other side."""
    direct.topology = {"sites": hub_and_leaves(["one"])}
    add_link(direct.topology, "up", "one/L", "hub/A", "workqueue")
    direct.start()
    direct.converge()
    direct.relays["one"].bits_per_second, direct.relays["one"].round_trip = 2e6, 0.1
    direct.restart("hub", lambda text: text.replace(f'"{subject}', f'"other.{subject}'))
    wait_for(lambda: direct.leaf_ids("hub"))
    link = direct.verify()["up"]
    assert (link["cause"], [entry["purpose"] for entry in link["missing"]]) == ("missing_grant", [purpose])
