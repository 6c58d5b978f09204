"""When a move or a change of members has ended, and what it has lost."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.settling import (
    Awaited,
    Settling,
    losses,
    meta_fault,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.state import peer_id
from tests.unit.cluster.clusters import Paper


def faults(watch, paper):
    return watch.faults(paper.state, paper.state.groups)


def test_a_move_has_ended_only_when_the_new_replica_holds_what_the_leader_held():
    watch = Settling(without="d")
    paper = Paper(*"abcd").stream("S", *"abdc", num_replicas=3)
    paper.reached["S", "c"] = 0
    assert faults(watch, paper) == ["stream S is still on d", "stream S is at sequence 0 of 10 on c"]
    paper.stream("S", *"abc")
    paper.reached["S", "c"] = 9
    assert faults(watch, paper) == ["stream S is at sequence 9 of 10 on c"]
    paper.reached = {("S", "a"): 50, ("S", "c"): 10}
    assert faults(watch, paper) == []


def test_a_consumer_that_is_left_behind_and_a_missing_replica_are_waited_for():
    paper = Paper(*"abcd").stream("S", *"ab", num_replicas=3).consumer("S", "reader", "a", "d")
    assert faults(Settling(without="d"), paper) == [
        "stream S has 2 of its 3 replicas",
        "consumer S/reader is still on d",
        "consumer S/reader has yet to start on d",
    ]
    assert faults(Settling(may_be_short=[("A", "S")]), paper.consumer("S", "reader", "a")) == []


def test_a_stream_or_a_lone_consumer_that_has_gone_back_is_a_loss():
    paper = Paper(*"abc").stream("S", "a").consumer("S", "reader", "a", floor=5)
    before = paper.state.groups
    assert losses(before, paper.stream("S", "b").consumer("S", "reader", "b", floor=6).state.groups) == []
    paper.reached["S", "b"] = 0
    stream, consumer = losses(before, paper.consumer("S", "reader", "b", floor=0).state.groups)
    assert "It held 10 up to sequence 10, and now ends at 0" in stream
    assert "back from sequence 5 to 0" in consumer


def test_the_meta_group_is_awaited_as_its_leader_lists_it():
    paper = Paper(*"abc")
    assert meta_fault(paper.state, Awaited(joined="d")) == "d is no member yet"
    assert meta_fault(paper.state, Awaited(removed=peer_id("c"))) == "c is still a member"
    assert meta_fault(paper.state, Awaited(joined="c", removed=peer_id("d"))) == ""
    paper.down = {"b", "c"}
    assert meta_fault(paper.state, Awaited()) == "the cluster has no meta leader"
