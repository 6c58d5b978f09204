"""When a node that has just started counts as mute, and what keeps it from being started again."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster import mute_nodes
from tests.unit.cluster.clusters import Paper


@pytest.mark.parametrize(
    ("silent_for", "is_heard"),
    [(SECOND, True), (3 * SECOND, False), (0, False)],
    ids=["since its start", "only before its start", "never"],
)
def test_only_an_answer_since_the_start_counts(silent_for, is_heard):
    state = Paper("a", "b", "c").state
    state = replace(state, members=tuple(member._replace(silent_for=silent_for) for member in state.members))
    assert mute_nodes.is_heard(state, "b", within=2 * SECOND) is is_heard


def test_the_leader_is_heard_and_a_node_that_is_no_member_is_not():
    state = Paper("a", "b", "c").state
    assert [mute_nodes.is_heard(state, name, within=SECOND) for name in "abd"] == [True, True, False]


@pytest.mark.parametrize(("down", "could"), [("", True), ("c", True), ("b", False), ("ac", False)])
def test_a_node_is_judged_only_while_it_answers_and_its_cluster_has_a_leader(down, could):
    paper = Paper("a", "b", "c")
    paper.down = set(down)
    assert mute_nodes.could_be_heard(paper.state, "b") is could


def test_without_a_leader_a_node_is_suspect_only_if_all_nodes_answer():
    paper = Paper("a", "b", "c")
    assert not mute_nodes.is_suspect(paper.state, "b", SECOND)
    assert mute_nodes.is_suspect(replace(paper.state, leader="", members=()), "b", SECOND)
    paper.down = {"c"}
    assert not mute_nodes.is_suspect(replace(paper.state, leader="", members=()), "b", SECOND)


def test_a_restart_would_empty_only_the_memory_streams_that_no_other_node_holds():
    paper = Paper("a", "b", "c").stream("FILE", "b").stream("SHARED", "a", "b", "c", storage="memory")
    paper.stream("OWN", "b", storage="memory").stream("OTHER", "c", storage="memory")
    assert mute_nodes.alone_in_memory(paper.state, "b") == ["OWN"]
