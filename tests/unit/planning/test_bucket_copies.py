"""What the copy of a bucket takes from its origin, and which copies are warned of."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.bucket_copies import BucketCopies
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.described import describe
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.offline import plan_for_empty_servers
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import TopologyPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.topologies import hub_and_leaves
from tests.unit.infos import account, stream

ORIGIN, COPY = "hub/A/b", "one/L/b"
HUB, LEAF = Place("hub", "A"), Place("one", "L")
SHORT = {"ttl": "5s", "history": 5}


def declared(origin, copy, mode="mirror", **link):
    return {
        "sites": hub_and_leaves(["one"]),
        "buckets": {ORIGIN: origin, COPY: copy},
        "links": {"b": {"from": ORIGIN, "to": COPY, "mode": mode, **link}},
    }


def bucket(**config):
    return stream("KV_b", holds=(), **{"max_msgs_per_subject": 1, **config})


def live(origin=None, copy=None):
    return {HUB: account(origin), LEAF: account(copy), Place("hub", "B"): account()}


def created(topology, accounts):
    """The ttl in seconds, the history and allow_msg_ttl of each stream that a plan creates."""
    plan = TopologyPlanner(compile_topology(topology), accounts, {"hub", "one"}).plan
    plan.problems.raise_any()
    configs = {change.name: change.after for change in plan.changes if change.action == "create"}
    return {
        name.replace("KV_", ""): (
            config.get("max_age", 0) // SECOND,
            config.get("max_msgs_per_subject"),
            config.get("allow_msg_ttl", False),
        )
        for name, config in configs.items()
    }


def warnings(topology, accounts):
    return BucketCopies(compile_topology(topology), accounts).warnings()


@pytest.mark.parametrize("mode", ["mirror", "standby"])
@pytest.mark.parametrize(
    ("origin", "copy", "expected"),
    [
        (SHORT, {}, (5, 5, False)),
        (SHORT, {"ttl": "2s"}, (2, 5, False)),
        (SHORT, {"history": 2}, (5, 2, False)),
        ({**SHORT, "limit_marker_ttl": "1m"}, {}, (5, 5, True)),
        ({}, {}, (0, 1, False)),
    ],
)
def test_a_new_mirror_takes_what_it_does_not_declare(mode, origin, copy, expected):
    topology = declared(origin, copy, mode)
    assert created(topology, live())[COPY] == expected
    assert [*warnings(topology, live()), *compile_topology(topology).warnings] == []


def test_a_new_mirror_of_an_object_store_takes_its_ttl():
    topology = declared({"kind": "object", "ttl": "5s"}, {"kind": "object"})
    assert created(topology, live())["one/L/OBJ_b"] == (5, None, False)


def test_a_mirror_of_a_mirror_takes_the_settings_of_the_first_origin():
    topology = declared(SHORT, {})
    topology["buckets"]["hub/B/b"] = {}
    topology["links"]["a"] = {"from": COPY, "to": "hub/B/b", "mode": "mirror"}
    assert created(topology, live())["hub/B/b"] == (5, 5, False)


@pytest.mark.parametrize(("origin", "ttl"), [({}, 7), ({"ttl": "5s"}, 5), ({"managed": False, "ttl": "5s"}, 7)])
def test_the_live_origin_counts_unless_the_plan_changes_it(origin, ttl):
    accounts = live(bucket(max_age=7 * SECOND, max_msgs_per_subject=3, subjects=["$KV.b.>"]))
    assert created(declared(origin, {}), accounts)[COPY] == (ttl, 3, False)


def test_a_plans_line_shows_what_is_inherited():
    topology = compile_topology(declared(SHORT, {}))
    changes = describe(topology, live(), TopologyPlanner(topology, live(), {"hub", "one"}).plan, ())
    (copy,) = (change for change in changes if change.address == COPY)
    assert copy.fields == {"ttl": (None, "5s"), "history": (None, 5)}


def test_the_origin_takes_nothing_from_its_standby_after_a_failover():
    topology = declared({}, SHORT, "standby", primary="copy")
    assert created(topology, live())[ORIGIN] == (0, 1, False)


def test_a_standby_that_is_created_as_the_primary_has_the_declared_settings():
    assert created(declared(SHORT, {}, "standby", primary="copy"), live())[COPY] == (5, 5, False)


def test_an_existing_mirror_stays_as_it_is_and_is_warned_of():
    topology = compile_topology(declared(SHORT, {}))
    (link,) = topology.links
    accounts = live(copy=bucket(mirror=link.source))
    changes = TopologyPlanner(topology, accounts, {"hub", "one"}).plan.changes
    (copy,) = (change.after for change in changes if change.name == "one/L/KV_b")
    assert (copy.get("max_age"), copy["max_msgs_per_subject"]) == (None, 1)
    assert BucketCopies(topology, accounts).warnings() == [
        "buckets.one/L/b.ttl: buckets.hub/A/b keeps an entry for 5s, but this copy keeps it for good, so its clients "
        "read entries that have expired. Set this to 5s, with allow: [truncate] if this copy holds older ones."
    ]


@pytest.mark.parametrize(
    ("copy", "mode", "kept"), [({}, "source", "good"), ({"ttl": 0}, "mirror", "good"), ({"ttl": "1h"}, "mirror", "1h")]
)
def test_validate_warns_of_any_other_copy_that_outlives_its_origins_keys(copy, mode, kept):
    (warning,) = plan_for_empty_servers(compile_topology(declared(SHORT, copy, mode))).warnings
    assert warning.startswith(
        f"buckets.{COPY}.ttl: buckets.{ORIGIN} keeps an entry for 5s, but this copy keeps it for {kept},"
    )


def test_a_source_takes_nothing():
    assert created(declared(SHORT, {}, "source"), live())[COPY] == (0, 1, False)


def test_an_unmanaged_origins_ttl_is_known_only_live():
    topology = declared({"managed": False}, {"ttl": "1h"}, "source")
    assert plan_for_empty_servers(compile_topology(topology)).warnings == []
    (warning,) = warnings(topology, live(bucket(max_age=7 * SECOND)))
    assert "keeps an entry for 7s, but this copy keeps it for 1h" in warning


def test_an_unmanaged_copy_is_judged_only_by_its_live_config():
    topology = declared(SHORT, {"managed": False}, "source")
    assert warnings(topology, live()) == warnings(topology, live(copy=bucket(max_age=5 * SECOND))) == []
    assert len(warnings(topology, live(copy=bucket()))) == 1


def test_a_new_mirror_of_an_origin_that_cannot_be_read_is_warned_of():
    (warning,) = warnings(declared({"managed": False}, {}), {LEAF: account()})
    assert "cannot be read, so this new mirror does not take its ttl and history" in warning
    assert warnings(declared({"managed": False, **SHORT}, {}), {LEAF: account()}) == []
    assert warnings(declared({"managed": False}, {}), {LEAF: account(bucket(max_age=SECOND))}) == []


def test_a_mirror_that_has_kept_a_shorter_ttl_is_warned_of_until_it_declares_one():
    accounts = live(bucket(max_age=5 * SECOND), bucket(max_age=5 * SECOND))
    (warning,) = warnings(declared({"ttl": "1h"}, {}), accounts)
    assert "keeps an entry for 1h, but this copy keeps it only for 5s" in warning
    assert warnings(declared({"ttl": "1h"}, {"ttl": "5s"}), accounts) == []


def test_a_copy_that_ignores_the_lifetimes_of_keys_is_warned_of():
    marking = {"limit_marker_ttl": "1m"}
    (warning,) = warnings(declared(marking, {}, "source"), live())
    assert warning.endswith("Give it extra: {allow_msg_ttl: true}.")
    assert warnings(declared(marking, {"extra": {"allow_msg_ttl": True}}, "source"), live()) == []
    old = {**live(), LEAF: replace(account(), version=Version(2, 10, 26))}
    assert created(declared(marking, {}), old)[COPY] == (0, 1, False)
    (warning,) = warnings(declared(marking, {}), old)
    assert warning.endswith("Upgrade its server to 2.11 or later.")


def test_a_stream_that_archives_a_bucket_is_left_alone():
    topology = declared(SHORT, {})
    topology["streams"] = {COPY: topology["buckets"].pop(COPY)}
    assert created(topology, live())[COPY] == (0, None, False)
    assert warnings(topology, live()) == []


@pytest.mark.parametrize(("mode", "count"), [("source", 1), ("mirror", 0)])
def test_the_members_of_a_fleet_share_one_warning(mode, count):
    topology = declared(SHORT, {}, mode)
    topology["sites"]["one"].update(hosts=None, each=["s1", "s2", "s3"])
    assert len(plan_for_empty_servers(compile_topology(topology)).warnings) == count


@pytest.mark.parametrize("mode", ["mirror", "standby"])
def test_a_mirror_cannot_declare_markers(mode):
    with pytest.raises(Failure, match=rf"^buckets.{COPY}.limit_marker_ttl: .* on buckets.{ORIGIN}"):
        compile_topology(declared({}, {"limit_marker_ttl": "1m"}, mode))
