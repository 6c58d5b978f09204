"""Which moves a rebalance makes."""

import random

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster import balance
from tests.unit.cluster.clusters import GIB, Paper, roster_of


def after_rebalance(paper):
    moves = balance.forecast(roster_of(paper.members), paper.state)
    return moves, balance.after(paper.state, moves)


@pytest.mark.parametrize("seed", range(20))
def test_replicas_and_leaders_end_within_one_of_each_other_and_then_nothing_moves(seed):
    rng = random.Random(seed)
    paper = Paper(*"abcdefg"[: rng.randint(4, 7)])
    for number in range(rng.randint(8, 20)):
        paper.stream(f"S{number}", *"abc", size=rng.randrange(10**6))
    _moves, state = after_rebalance(paper)
    replicas, leaders = zip(*balance.spread(state).values())
    assert max(replicas) - min(replicas) <= 1 and max(leaders) - min(leaders) <= 1
    assert all(len(set(stream.nodes)) == 3 for stream in state.streams)
    assert balance.next_move(roster_of(paper.members), state, ()) is None


def test_a_replica_keeps_to_its_cluster_its_tags_and_the_nodes_with_room():
    paper = Paper(*"abcdef")
    for name in "STUV":
        paper.stream(name, *"abc", placement={"tags": ["ssd"]})
    paper.tags = {node: ["ssd"] for node in "abcde"}
    paper.clusters["d"] = "us"
    paper.limits["e"] = 999
    assert all(move.is_of_leader for move in after_rebalance(paper)[0])


def test_single_replicas_go_where_the_server_puts_them_unless_each_node_has_a_tag():
    paper = Paper(*"abc")
    for number in range(6):
        paper.stream(f"S{number}", "a")
    paper.limits["b"] = 2 * GIB
    _moves, state = after_rebalance(paper)
    assert [replicas for replicas, _leaders in balance.spread(state).values()] == [3, 2, 1]
    assert "Give each node a server tag" in next(balance.left_uneven(roster_of("abc"), state))
    paper.tags = {node: ["all", f"node:{node}"] for node in "abc"}
    moves, state = after_rebalance(paper)
    assert [replicas for replicas, _leaders in balance.spread(state).values()] == [2, 2, 2]
    assert {move.tags for move in moves if move.target == "c"} == {("node:c",)}


def test_an_only_replica_stays_on_a_server_that_could_lose_it():
    paper = Paper(*"abc", version="2.10.26").stream("S", "a").stream("T", "a")
    assert after_rebalance(paper)[0] == []
    assert "can lose an only replica" in next(balance.left_uneven(roster_of("abc"), paper.state))
