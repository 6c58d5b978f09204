"""What only dead nodes held is given up only with consent."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster import lost
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.roster import Leaver
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.unit.cluster.clusters import Paper, roster_of, running, said_by

THREE = ["a", "b", "c"]


def with_dead_node():
    paper = Paper(*THREE, "d").stream("SHARED", "a", "b", "d").consumer("SHARED", "safe", "a")
    paper.down.add("d")
    return paper


def judged(paper, assigned, *leavers, **declared):
    """Return the names of what is lost, and the refusal."""
    roster = roster_of(THREE, *(leavers or [Leaver("d")]), **declared)
    found = lost.find(roster, paper.state, {Place("hub", "A"): {"SHARED": ("safe",), **assigned}})
    return [one.name for one in found], said_by(lost.check, roster, paper.state, found)[0]


def test_a_dead_node_that_shared_all_it_had_needs_no_consent():
    assert judged(with_dead_node(), {}) == ([], "")


@pytest.mark.parametrize(
    ("streams", "advice"),
    [
        ({}, "declare it under streams as `hub/A/SOLO: {managed: false, allow: [recreate]}`"),
        ({"hub/A/SOLO": {"allow": ["truncate", "message_loss"]}}, "add allow: [recreate] to streams.hub/A/SOLO"),
        ({"hub/A/SOLO": {}, "hub/A/SHARED": {"allow": ["recreate"]}}, "add allow: [recreate] to streams.hub/A/SOLO"),
        ({"hub/A/SOLO": {"allow": ["recreate"]}}, ""),
        ({"hub/A/SOLO": {"managed": False, "allow": ["recreate"]}}, ""),
        ({"hub/A/SOLO": {"state": "absent"}}, ""),
    ],
)
def test_a_stream_needs_its_own_consent(streams, advice):
    names, refusal = judged(with_dead_node(), {"SOLO": ()}, streams=streams)
    assert names == ["SOLO"]
    assert refusal.endswith(f"{advice}.") if advice else not refusal


@pytest.mark.parametrize(
    ("consumer", "is_refused"),
    [(None, True), ({}, True), ({"allow": ["recreate"]}, False), ({"state": "absent"}, False)],
)
def test_a_consumer_needs_its_own_consent_whatever_its_stream_allows(consumer, is_refused):
    declared = {"streams": {"hub/A/SHARED": {"allow": ["recreate"]}}}
    declared["consumers"] = {} if consumer is None else {"hub/A/SHARED/gone": consumer}
    names, refusal = judged(with_dead_node(), {"SHARED": ("safe", "gone")}, **declared)
    assert (names, bool(refusal)) == (["SHARED.gone"], is_refused)


def test_consent_does_not_cover_a_stream_that_may_lie_on_a_node_which_is_only_down():
    paper = with_dead_node()
    paper.members.append("e")
    paper.down.add("c")
    refusal = judged(paper, {"SOLO": ()}, streams={"hub/A/SOLO": {"allow": ["recreate"]}})[1]
    assert "c is down too, and may hold hub/A/SOLO" in refusal
    assert not judged(paper, {})[1]


def test_an_account_that_cannot_be_checked_is_refused_unless_the_nodes_disk_has_no_streams():
    paper = with_dead_node()
    paper.accounts.append("THEIRS")
    assert "in the account THEIRS" in judged(paper, {})[1]
    assert not judged(paper, {}, running("d", has_streams=False))[1]


def test_a_stream_with_most_replicas_on_dead_nodes_needs_consent_to_lose_messages():
    paper = with_dead_node().stream("WEAK", "a", "d", "e").stream("PAIR", "a", "d")
    paper.members.append("e")
    paper.down.add("e")
    leavers = Leaver("d"), Leaver("e")
    refusal = judged(paper, {}, *leavers)[1]
    assert "most replicas of hub/A/WEAK are on d, e" in refusal and "PAIR" not in refusal
    assert not judged(paper, {}, *leavers, streams={"hub/A/WEAK": {"allow": ["message_loss"]}})[1]


def test_only_a_stream_that_the_topology_can_create_again_is_deleted():
    roster = roster_of(THREE, Leaver("d"), streams={"hub/A/OURS": {}, "hub/A/THEIRS": {"managed": False}})
    found = lost.find(roster, with_dead_node().state, {Place("hub", "A"): {"OURS": (), "THEIRS": ()}})
    assert [lost.is_deleted_first(roster, one) for one in found] == [True, False]
    assert all(change.needs_consent for change in lost.changes(roster, with_dead_node().state, found))
