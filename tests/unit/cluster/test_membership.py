"""In which order nodes join and leave, and which changes are refused."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster import membership
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.membership import Change
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.roster import Leaver
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.state import peer_id
from tests.unit.cluster.clusters import Paper, new, roster_of, running, said_by

THREE = ["a", "b", "c"]
SOURCES = {"sources": [{"name": "ORIGIN"}]}


def refusal(roster, paper):
    return said_by(membership.check, roster, paper.state)[0]


def test_a_live_node_is_closed_drained_stopped_and_only_then_removed():
    paper = Paper(*THREE, "d").stream("S", "a", "b", "d")
    roster = roster_of(THREE, running("d"))
    assert membership.next_change(roster, paper.state) == Change("close", hosts=("d",))
    paper.tags["d"] = ["!jetstream"]
    assert membership.next_change(roster, paper.state) == Change("drain", "d")
    paper.stream("S", "a", "b", "c")
    assert membership.next_change(roster, paper.state) == Change("stop", "d", ("d",))
    paper.down.add("d")
    roster = roster_of(THREE, running("d", is_running=False, is_barred=True))
    assert membership.next_change(roster, paper.state) == Change("remove", peer_id("d"))
    paper.members.remove("d")
    assert membership.next_change(roster, paper.state) is None
    assert not membership.has_work(roster, paper.state)


def test_a_node_that_has_only_a_consumer_left_is_not_empty():
    paper = Paper(*THREE, "d").stream("S", "a", "b", "c").consumer("S", "reader", "a", "d")
    paper.tags["d"] = ["!jetstream"]
    assert membership.next_change(roster_of(THREE, running("d")), paper.state) == Change("drain", "d")


def test_stopped_members_start_first_then_new_nodes_one_at_a_time_then_dead_nodes_leave_before_live_ones():
    paper = Paper(*THREE, "d", "e")
    paper.down = {"c", "e"}
    paper.tags["d"] = ["!jetstream"]
    starters = [new("f"), new("g"), new("c", has_config=True)]
    roster = roster_of([*THREE, "f", "g"], running("d"), Leaver("e"), starters=starters)
    order = []
    for _step in range(4):
        change = membership.next_change(roster, paper.state)
        order.append((change.kind, change.hosts))
        paper.down.discard(change.node)
        paper.members = list(dict.fromkeys([*paper.members, *change.hosts]))
    assert order == [("join", ("c",)), ("join", ("f",)), ("join", ("g",)), ("remove", ())]


@pytest.mark.parametrize("is_down", [False, True])
def test_a_member_that_is_only_missing_from_the_hosts_is_never_removed(is_down):
    paper = Paper(*THREE, "stray")
    paper.down = {"stray"} if is_down else set()
    assert membership.next_change(roster_of(THREE), paper.state) is None


def test_a_dead_node_is_barred_before_its_removal_and_can_be_named_by_its_peer_id():
    paper = Paper(*THREE, "d")
    paper.down.add("d")
    assert membership.next_change(roster_of(THREE, running("d", is_running=False)), paper.state).kind == "stop"
    assert membership.next_change(roster_of(THREE, Leaver(peer_id("d"))), paper.state) == Change("remove", peer_id("d"))


def test_a_running_node_outside_the_run_stays_and_one_that_cannot_be_stopped_is_never_removed():
    paper = Paper(*THREE, "d")
    outside = roster_of(THREE, Leaver("d", is_outside_the_run=True))
    assert membership.next_change(outside, paper.state) is None
    assert "d stays a member for now" in said_by(membership.check, outside, paper.state)[1]
    assert membership.next_change(roster_of(THREE, Leaver("d")), paper.state) == Change("stop", "d")


def test_a_retired_host_whose_server_runs_outside_this_cluster_is_left_alone():
    assert membership.next_change(roster_of(THREE, running("d")), Paper(*THREE).state) is None


@pytest.mark.parametrize(("version", "together"), [("2.10.26", ("b",)), ("2.14.6", ("b", "c"))])
def test_without_a_leader_nothing_leaves_and_empty_nodes_start_together_only_where_that_is_safe(version, together):
    paper = Paper(*THREE, version=version).stream("S", *THREE)
    paper.down = {"b", "c"}
    assert membership.next_change(roster_of(["a", "b"], Leaver("c")), paper.state) is None
    roster = roster_of(THREE, starters=[new("b"), new("c")])
    assert membership.has_work(roster, paper.state)
    assert membership.next_change(roster, paper.state).hosts == together
    assert not membership.has_work(replace(roster, holds_streams=False), paper.state)


def test_a_durable_with_fewer_replicas_than_its_stream_is_widened_before_a_dead_peer_is_removed():
    paper = Paper(*THREE, "d").stream("S", "a", "b", "d").stream("OTHER", *THREE)
    paper.consumer("S", "narrow", "a").consumer("S", "wide", "a", "b", "d").consumer("OTHER", "narrow", "a")
    paper.down.add("d")
    found = membership.narrow_consumers(roster_of(THREE, Leaver("d")), paper.state, paper.state.member("d"))
    assert [(consumer.key, replicas) for consumer, replicas in found] == [(("A", "S", "narrow"), 3)]
    assert paper.state.replicas_for_a_lease == 3


def test_a_host_with_streams_on_its_disk_may_not_join():
    roster = roster_of([*THREE, "d"], starters=[new("d", has_config=True, has_streams=True)])
    assert "d: it is no member of hub and has streams on its disk" in refusal(roster, Paper(*THREE))


def test_no_live_node_is_stopped_while_another_member_is_down():
    paper = Paper(*THREE, "d", "stray")
    paper.down.add("stray")
    assert "d is not stopped while stray is down" in refusal(roster_of(THREE, running("d")), paper)
    assert not refusal(roster_of(THREE, running("d"), Leaver("stray")), paper)


def test_new_nodes_need_a_present_node_that_stays_and_two_nodes_have_to_stay():
    roster = roster_of(["x", "y", "z"], *map(running, THREE), starters=map(new, "xyz"))
    assert "would form a cluster of their own" in refusal(roster, Paper(*THREE))
    assert "this leaves a single server" in refusal(roster_of(["a"], running("b"), running("c")), Paper(*THREE))


@pytest.mark.parametrize(
    ("declared", "starters", "is_refused"),
    [({}, [], True), ({}, [new("d")], False), ({"num_replicas": 2}, [], False)],
)
def test_each_replica_needs_a_declared_node(declared, starters, is_refused):
    paper = Paper(*THREE, "stray").stream("S", *THREE)
    hosts = ["a", "b", *(starter.host for starter in starters)]
    roster = roster_of(hosts, running("c"), starters=starters, streams={"hub/A/S": declared})
    assert ("hub/A/S needs 3 nodes, but cluster hub would have only 2" in refusal(roster, paper)) is is_refused


def test_a_replica_needs_its_tags_its_cluster_and_a_zone_of_its_own():
    roster = roster_of(THREE, running("d"))
    paper = Paper(*THREE, "d").stream("S", "d", placement={"tags": ["SSD"]})
    assert "has the tags ssd" in refusal(roster, paper)
    paper.tags["c"] = ["ssd"]
    assert not refusal(roster, paper)
    paper.clusters["c"] = "us"
    assert refusal(roster, paper)

    paper = Paper(*THREE, "d").stream("S", "a", "b", "d")
    paper.unique_tag = "az:"
    paper.tags = {"a": ["az:1"], "b": ["az:2"], "c": ["az:2"], "d": ["az:3"]}
    assert "shares its unique_tag" in refusal(roster, paper)
    paper.tags["c"] = ["az:3"]
    assert not refusal(roster, paper)


@pytest.mark.parametrize(("limit", "is_refused"), [(1199, True), (1200, False)])
def test_the_replicas_that_move_need_room_together_even_without_max_bytes(limit, is_refused):
    paper = Paper(*THREE, "d").stream("S", "a", "b", "d", size=600).stream("T", "a", "b", "d", size=600)
    paper.limits["c"] = limit
    assert ("it needs 600 bytes of file storage" in refusal(roster_of(THREE, running("d")), paper)) is is_refused


@pytest.mark.parametrize(("version", "is_refused"), [("2.11.11", True), ("2.12.8", False)])
@pytest.mark.parametrize("down", ["", "d"])
def test_a_sealed_stream_gets_no_new_replica_where_that_would_stay_empty(version, is_refused, down):
    paper = Paper(*THREE, "d", version=version).stream("S", "a", "b", "d", sealed=True)
    paper.down = set(down)
    assert ("hub/A/S is sealed" in refusal(roster_of(THREE, running("d")), paper)) is is_refused


def test_replicas_are_not_lowered_beside_a_stray():
    paper = Paper(*THREE, "d", "stray").stream("S", "a", "d", "stray")
    roster = roster_of(THREE, running("d"), streams={"hub/A/S": {"num_replicas": 1}})
    assert "might keep the one on stray" in refusal(roster, paper)


def test_a_copy_whose_sources_could_start_over_moves_only_with_consent():
    paper = Paper(*THREE, "d").stream("COPY", "d", retention="workqueue", **SOURCES)
    assert "allow: [recopy]" in refusal(roster_of(THREE, running("d")), paper)
    assert not refusal(roster_of(THREE, running("d"), streams={"hub/A/COPY": {"allow": ["recopy"]}}), paper)
    assert "Declare its account" in refusal(replace(roster_of(THREE, running("d")), places={}), paper)


@pytest.mark.parametrize(("version", "is_warned"), [("2.10.26", True), ("2.12.8", False)])
def test_the_move_of_an_only_replica_on_an_old_server_is_warned_of(version, is_warned):
    paper = Paper(*THREE, "d", version=version).stream("S", "d")
    assert bool(said_by(membership.check, roster_of(THREE, running("d")), paper.state)[1]) is is_warned


def test_a_plan_has_one_change_for_each_node_and_says_what_moves():
    paper = Paper(*THREE, "d").stream("S", "a", "b", "d", size=2048)
    roster = roster_of([*THREE, "e"], running("d"), starters=[new("e")])
    assert [(one.action, one.address, one.note) for one in membership.changes(roster, paper.state)] == [
        ("join", "hub/e", "it gets replicas from nodes that leave"),
        ("leave", "hub/d", "other nodes take over 1 replica with 2KiB (A/S)"),
    ]
