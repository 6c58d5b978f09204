"""What the report says of a site's nodes, and which layouts validate warns of."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster import health, layouts, membership, restarts
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.roster import Leaver
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.state import best_of
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from tests.unit.cluster.clusters import Paper, roster_of, topology_of


@pytest.mark.parametrize(
    ("members", "peers", "down", "can_lose"),
    [
        ("abc", "abc", "", 1),
        ("abc", "abc", "c", 0),
        ("abcd", "a", "", 1),
        ("abcde", "a", "", 2),
        ("abcde", "abc", "", 1),
        ("abcde", "abc", "e", 1),
        ("abcde", "abc", "c", 0),
        ("abcde", "abcde", "e", 1),
        ("abc", "ab", "", 0),
        ("abc", "abc", "bc", 0),
    ],
)
def test_a_site_can_lose_as_many_nodes_as_its_weakest_group(members, peers, down, can_lose):
    paper = Paper(*members).stream("S", *peers)
    paper.down = set(down)
    assert health.can_lose(paper.state) == can_lose


def test_a_healthy_cluster_has_no_warning_and_passes_strictly():
    entry = health.site_entry(roster_of("abc"), Paper(*"abc").stream("S", *"abc").state, fails_if_degraded=True)
    assert (entry["ok"], entry["warnings"], entry["replicated"]) == (True, [], ["hub/A/S"])


@pytest.mark.parametrize("is_hand_written", [False, True])
def test_a_running_node_that_is_no_member_degrades_its_cluster(is_hand_written):
    state = replace(Paper(*"ab").state, nodes=Paper(*"abc").state.nodes)
    roster = replace(roster_of("abc"), declared=None) if is_hand_written else roster_of("abc")
    entry = health.site_entry(roster, state, fails_if_degraded=True)
    assert (entry["ok"], entry["can_lose"]) == (False, 0)
    assert entry["reason"].startswith("c runs, and is no member of hub")
    assert "Restart that server" in entry["reason"]


def test_a_retired_node_that_has_left_may_still_run():
    state = replace(Paper(*"abc").state, nodes=Paper(*"abcd").state.nodes)
    assert health.site_entry(roster_of("abc", Leaver("d")), state, fails_if_degraded=True)["ok"]


def test_a_swapped_node_shows_as_a_stray_a_missing_node_and_missing_replicas():
    paper = Paper("a", "b", "old").stream("S", "a", "b", "old").consumer("S", "reader", "a", "b", "old")
    paper.down.add("old")
    roster = roster_of(["a", "b", "new"], streams={"hub/A/SOLO": {}})
    entry = health.site_entry(roster, paper.state, fails_if_degraded=False)
    assert (entry["ok"], entry["strays"], entry["can_lose"]) == (True, ["old"], 0)
    assert {node["name"]: node["up"] for node in entry["nodes"]} == {"a": True, "b": True, "new": False, "old": False}
    assert [tuple(one.values()) for one in entry["under_replicated"]] == [
        ("hub/A/S", "", 3, 1),
        ("hub/A/S", "reader", 3, 1),
        ("hub/A/SOLO", "", 1, 1),
    ]
    assert "add it to sites.hub.retired" in entry["warnings"][0]
    assert not health.site_entry(roster, paper.state, fails_if_degraded=True)["ok"]


def test_a_hand_written_site_has_no_strays_but_its_retired_members():
    roster = replace(roster_of("ab", Leaver("c")), declared=None)
    assert health.site_entry(roster, Paper(*"abcd").state, fails_if_degraded=False)["strays"] == ["c"]


def test_a_cluster_without_quorum_fails_and_names_its_missing_nodes():
    paper = Paper(*"abcde")
    paper.down = set("cde")
    entry = health.site_entry(roster_of("abc"), paper.state, fails_if_degraded=False)
    assert (entry["ok"], entry["cause"]) == (False, "no_quorum")
    assert "2 of its 5 nodes answer, and it takes 3. Missing: c, 2 that the topology does not name." in entry["reason"]


def test_a_leader_that_has_just_lost_its_majority_is_no_quorum():
    whole = Paper(*"abc").state
    state = replace(whole, nodes={"a": whole.nodes["a"]})
    entry = health.site_entry(roster_of("abc"), state, fails_if_degraded=False)
    assert (bool(state.leader), entry["ok"], entry["cause"]) == (True, False, "no_quorum")
    assert "1 of its 3 nodes answer, and it takes 2. Missing: b, c." in entry["reason"]


def test_two_nodes_and_two_replicas_are_warned_of():
    topology = topology_of("ab", streams={"hub/A/S": {"num_replicas": 2}})
    paths = [warning.partition(":")[0] for warning in layouts.warnings(topology, ())]
    assert paths == ["sites.hub", "streams.hub/A/S.num_replicas"]
    assert not list(layouts.warnings(topology_of("abc", streams={"hub/A/S": {"num_replicas": 3}}), ()))


@pytest.mark.parametrize(("sizes", "is_warned"), [((3, 3), True), ((5, 3), True), ((3, 5), False), ((3, 3, 1), False)])
def test_a_standby_is_warned_of_if_the_loss_of_its_primarys_cluster_takes_the_quorum(sizes, is_warned):
    clusters = {name: {"hosts": [f"{name}{n}" for n in range(size)]} for name, size in zip(("eu", "us", "ap"), sizes)}
    declared = {
        "sites": {"hub": {"clusters": clusters, "accounts": ["A", "B"]}},
        "streams": {
            "hub/A/S": {"subjects": ["s"], "placement": {"cluster": "eu"}},
            "hub/B/T": {"placement": {"cluster": "us"}},
        },
        "links": {"dr": {"from": "hub/A/S", "to": "hub/B/T", "mode": "standby"}},
    }
    assert bool(list(layouts.warnings(compile_topology(declared, list), ()))) is is_warned


def test_a_replica_counts_as_missing_only_if_it_is_missing_at_each_reading():
    paper = Paper(*"abc").stream("NEW", *"ab", num_replicas=3).stream("SHORT", *"ab", num_replicas=3)
    earlier = paper.state
    later = paper.stream("NEW", *"abc").stream("NEWER", *"ab", num_replicas=3).state
    assert [group.stream for group in best_of(earlier, later).groups if group.missing_replicas] == ["SHORT"]


@pytest.mark.parametrize(("now", "missing"), [("2026-01-01T00:00:04Z", 0), ("2026-01-01T00:00:06Z", 1)])
def test_a_replica_that_stays_behind_counts_as_missing_although_its_leader_calls_it_current(now, missing):
    paper = Paper(*"abc").stream("S", *"abc")
    paper.reached["S", "c"] = 9
    paper.now = now
    assert (paper.state.streams[0].missing_replicas, health.can_lose(paper.state)) == (missing, 1 - missing)
    assert len(membership.unfinished_replicas(paper.state)) == missing


def test_a_roll_is_warned_of_for_what_has_its_only_replica_in_the_memory_of_a_restarting_node():
    paper = Paper(*"abc").stream("FILE", "a").stream("SHARED", *"abc", storage="memory")
    paper.stream("CACHE", "a", storage="memory").stream("ELSEWHERE", "c", storage="memory")
    paper.consumer("FILE", "on_disk", "a").consumer("FILE", "in_memory", "a", mem_storage=True)
    paper.consumer("SHARED", "lone", "b").consumer("SHARED", "shared", *"abc")
    emptied = restarts.emptied(roster_of("abc"), paper.state, {"a", "b"})
    assert emptied.messages == 10
    assert "empties hub/A/CACHE (10 messages) and sets back hub/A/FILE/in_memory, hub/A/SHARED/lone," in emptied.warning
    assert restarts.emptied(roster_of("abc"), Paper(*"abc").stream("FILE", "a").state, {"a"}) == (0, "")
