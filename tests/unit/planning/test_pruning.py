"""Pruning removes only what is ours, has left the topology, and is needed by no site that is out of reach."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import (
    TopologyPlanner,
    queries_to_plan,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.topologies import add_link, hub_and_leaves

ORIGIN, COPY = "one/L/O-up", "hub/A/C-up"
UP, DOWN = ("shops/L", "hub/A"), ("hub/A", "shops/L")
OURS = {ownership.OWNER: "default"}


@pytest.fixture
def linked(deploy_in_memory):
    """A hub, a fleet of the shops one and two, and a deployed link between them with a durable."""

    def make(ends=UP, **link):
        declared = {"sites": hub_and_leaves(["shops"])}
        declared["sites"]["shops"].update(hosts=None, each=["one", "two"])
        add_link(declared, "up", *ends, **{"consumer": "durable", **link})
        return deploy_in_memory(declared)

    return make


def planner(sites, prune=True, offline=(), outside=(), without_login=()):
    topology = sites.topology
    queries = queries_to_plan(topology, prune)
    live = sites.each({place: query for place, query in queries.items() if place.site not in offline})
    found = TopologyPlanner(topology, live, set(topology.sites) - set(outside), without_login, prune)
    found.plan.problems.raise_any()
    return found


def deleted(sites, **options):
    """The streams that are deleted, and the streams that lose a consumer."""
    changes = planner(sites, **options).plan.changes
    return sorted(
        one.name if one.kind == "stream" else f"a consumer of {one.name.rpartition('/')[0]}"
        for one in changes
        if one.action == "delete"
    )


def durables(*shops):
    return [f"a consumer of {shop}/L/O-up" for shop in shops]


def forget_all(sites):
    sites.declared.update(links={}, streams={})


def test_nothing_that_is_declared_is_pruned(linked):
    assert planner(linked()).plan.changes == []


def test_all_that_has_left_the_topology_is_pruned(linked):
    sites = linked()
    forget_all(sites)
    assert deleted(sites) == [COPY, ORIGIN, "two/L/O-up"]


def test_a_live_link_that_left_the_topology_is_refused_without_pruning(linked):
    sites = linked()
    forget_all(sites)
    with pytest.raises(Failure, match="has left the topology"):
        planner(sites, prune=False)


@pytest.mark.parametrize("reach", ["offline", "outside"])
def test_a_copy_stays_while_one_of_its_origins_is_out_of_reach(linked, reach):
    sites = linked()
    forget_all(sites)
    assert deleted(sites, **{reach: ["two"]}) == [ORIGIN]
    warnings = planner(sites, **{reach: ["two"]}).plan.warnings
    assert warnings == [f"{COPY} stays for now: it is linked with two, which is out of reach."]


@pytest.mark.parametrize("reach", ["offline", "outside"])
def test_an_origin_stays_with_its_durable_while_one_of_its_copies_is_out_of_reach(linked, reach):
    sites = linked(DOWN)
    forget_all(sites)
    assert deleted(sites, **{reach: ["two"]}) == ["a consumer of hub/A/O-up", "one/L/C-up"]


def test_an_origin_remembers_the_copies_that_are_out_of_reach_after_their_link_has_gone(linked):
    sites = linked(DOWN)
    sites.declared["links"] = {}
    (update,) = [one for one in planner(sites, offline=["two"]).plan.changes if one.name == "hub/A/O-up"]
    assert update.after["metadata"] == {**OURS, ownership.FEEDS: "shops", f"{ownership.MEMBERS}shops": "two"}


def test_a_member_that_is_missing_from_the_inventory_keeps_its_source_and_its_copy(linked):
    sites = linked()
    sites.declared["sites"]["shops"]["each"] = ["one"]
    assert planner(sites).plan.changes == []
    forget_all(sites)
    assert deleted(sites) == [ORIGIN]


def test_such_a_member_keeps_its_durable_too(linked):
    sites = linked(DOWN)
    sites.declared["sites"]["shops"]["each"] = ["one"]
    assert deleted(sites) == []


def test_a_missing_member_does_not_keep_the_others_links_from_being_pruned(linked):
    sites = linked()
    sites.declared["sites"]["shops"]["each"] = ["two"]
    sites.declared["links"] = {}
    assert [link.origin.site for link in planner(sites).leaving] == ["two"]


@pytest.mark.parametrize("prune", [False, True])
def test_a_retired_member_loses_its_source_and_its_durable_at_the_hub(linked, prune):
    up, down = linked(UP), linked(DOWN)
    for sites in (up, down):
        sites.declared["sites"]["shops"]["retired"] = ["two"]
    assert [link.origin.site for link in planner(up, prune).leaving] == ["two"]
    assert (deleted(up, prune=prune), deleted(down, prune=prune)) == ([], ["a consumer of hub/A/O-up"])


def test_a_retired_member_does_not_keep_a_stream_from_being_pruned(linked):
    sites = linked()
    sites.declared["sites"]["shops"]["retired"] = ["two"]
    forget_all(sites)
    assert deleted(sites) == [COPY, ORIGIN]


def test_a_site_that_has_left_the_topology_is_gone_for_good(linked):
    sites = linked(DOWN)
    sites.declared.update(sites=hub_and_leaves([]), links={}, streams={"hub/A/O-up": {"subjects": ["up.>"]}})
    assert deleted(sites, prune=False) == []
    assert deleted(sites) == ["a consumer of hub/A/O-up"] * 2


def test_a_durable_stays_if_there_is_no_login_to_see_its_copy(linked):
    sites = linked(DOWN)
    sites.declared["links"] = {}
    assert deleted(sites, offline=["two"], without_login=[Place("two", "L")]) == ["a consumer of hub/A/O-up"]


def test_a_source_goes_even_if_there_is_no_login_for_its_origin(linked):
    sites = linked()
    sites.declared["links"] = {}
    found = planner(sites, offline=["two"], without_login=[Place("two", "L")])
    assert [link.origin.site for link in found.leaving] == ["one", "two"]


def test_an_absent_link_loses_its_durables_without_pruning_where_both_ends_answer(linked):
    sites = linked()
    sites.declared["links"]["up"]["state"] = "absent"
    assert deleted(sites, prune=False) == durables("one", "two")
    assert deleted(sites, prune=False, offline=["two"]) == durables("one")
    assert deleted(sites, prune=False, offline=["hub"]) == []
    assert [link.origin.site for link in planner(sites, prune=False).leaving] == ["one", "two"]


def test_an_absent_link_takes_its_unmarked_durable_but_no_other_consumer(linked):
    sites = linked()
    sites.declared["links"]["up"]["state"] = "absent"
    for shop, metadata in (("one", {}), ("two", {ownership.OWNER: "theirs"})):
        origin = sites.stream(f"{shop}/L/O-up")
        (durable,) = origin.consumers.values()
        durable["config"]["metadata"] = metadata
        for name in ("AAA", "zzz"):
            origin.durable(name, 0)
    assert deleted(sites) == durables("one")


def test_a_declared_link_does_not_take_its_unmarked_neighbours(linked):
    sites = linked()
    sites.stream(ORIGIN).durable("theirs", 0)
    assert deleted(sites) == []


@pytest.mark.parametrize(("copy", "is_deleted"), [("C-up", True), ("OTHER", False)])
def test_the_servers_own_consumer_goes_only_with_the_link_that_it_serves(linked, copy, is_deleted):
    sites = linked(consumer="ephemeral")
    made_for = {"_nats.src.domain": sites.topology.sites["hub"].domain, "_nats.src.acc": "A", "_nats.src.stream": copy}
    sites.stream(ORIGIN).durable("JS_SRC", 0, metadata=made_for)
    assert deleted(sites) == []
    sites.declared["links"]["up"]["state"] = "absent"
    assert deleted(sites) == (durables("one") if is_deleted else [])


def test_a_former_durable_of_a_declared_link_goes_only_while_both_ends_answer(linked):
    sites = linked()
    sites.stream(ORIGIN).durable("former", 0, metadata={**OURS, ownership.COPY: COPY})
    assert deleted(sites, prune=False) == durables("one")
    assert deleted(sites, offline=["hub"]) == []


def test_a_stream_that_is_not_managed_is_not_touched_and_stops_no_other(linked):
    sites = linked()
    sites.declared["streams"] = {"hub/A/C-up": {"managed": False}, "hub/B/NEW": {}, "shops/L/O-up": {"managed": False}}
    assert [(one.action, one.name) for one in planner(sites).plan.changes] == [("create", "hub/B/NEW")]


def test_another_topologys_source_is_not_pruned_and_stops_no_other(linked):
    sites = linked()
    sites.declared["links"] = {}
    marks = sites.stream(COPY).config["metadata"]
    key = f"{ownership.LINK}{ORIGIN}"
    marks[key] = str(ownership.LinkMark.read(marks[key])._replace(owner="theirs"))
    assert [link.origin.site for link in planner(sites).leaving] == ["two"]


def test_only_pruning_reads_every_consumer_and_no_one_asks_a_retired_site_or_an_account_without_jetstream(linked):
    sites = linked()
    sites.declared["sites"]["shops"]["retired"] = ["two"]
    sites.declared["sites"]["hub"]["accounts"] = {"A": {}, "B": {"jetstream": False}}
    for prune in (False, True):
        queries = queries_to_plan(sites.topology, prune)
        assert {place.site for place in queries} == {"hub", "one"}
        assert (queries[Place("hub", "A")].streams, queries[Place("hub", "A")].all_consumers) == (None, prune)
        assert queries[Place("hub", "B")].streams == ()


def test_a_leafs_origin_remembers_the_leaf_that_copies_it(deploy_in_memory):
    declared = {"sites": hub_and_leaves(["one", "two"])}
    add_link(declared, "up", "two/L", "one/L")
    sites = deploy_in_memory(declared)
    forget_all(sites)
    assert deleted(sites, offline=["one"]) == []


def servers_own(sites):
    made_for = {
        "_nats.src.domain": sites.topology.sites["hub"].domain,
        "_nats.src.acc": "A",
        "_nats.src.stream": "C-up",
    }
    sites.stream(ORIGIN).durable("JS_SRC", 0, metadata=made_for)


def test_the_servers_own_consumer_gives_way_to_a_durable_only_if_the_copy_is_managed(linked):
    sites = linked()
    servers_own(sites)
    assert deleted(sites, prune=False) == durables("one")
    sites.declared["streams"][COPY]["managed"] = False
    assert deleted(sites, prune=False) == []


def test_the_servers_own_consumer_goes_with_a_pruned_link(linked):
    sites = linked(consumer="ephemeral")
    servers_own(sites)
    sites.declared["links"] = {}
    assert deleted(sites) == durables("one")
