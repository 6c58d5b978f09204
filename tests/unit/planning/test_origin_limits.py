"""An origin's consumer_limits, against the consumers that its links read through."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.offline import plan_for_empty_servers
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.plan import JetStreamPlan
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.stream_planner import StreamPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import TopologyPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import HERE, Address, Stream
from tests.support.running import Running
from tests.support.topologies import add_link, hub_and_leaves
from tests.unit import pairs
from tests.unit.infos import account, stream

PENDING = {"max_ack_pending": 500}
REFUSAL = "streams.one/L/O-up.consumer_limits: links.up cannot read this stream"


def validated(limits, retention="limits", version="2.14.6", limited="one/L/O-up", **link):
    declared = {"sites": hub_and_leaves(["one"], version=version)}
    add_link(declared, "up", "one/L", "hub/A", retention, **link)
    declared["streams"][limited]["consumer_limits"] = limits
    return plan_for_empty_servers(compile_topology(declared))


@pytest.mark.parametrize("mode", ["source", "mirror", "standby"])
@pytest.mark.parametrize(("limits", "code"), [(PENDING, "10082"), ({"inactive_threshold": "9s"}, "10153")])
def test_a_limit_that_shuts_out_an_ephemeral_link_is_refused(mode, limits, code):
    (error,) = validated(limits, mode=mode).problems.errors
    assert error.startswith(REFUSAL)
    assert code in error


@pytest.mark.parametrize(
    ("limits", "options"),
    [
        ({"inactive_threshold": "10s", "max_ack_pending": -1}, {}),
        (PENDING, {"consumer": "durable"}),
        (PENDING, {"retention": "workqueue", "consumer": "managed"}),
        (PENDING, {"retention": "workqueue", "consumer": "ephemeral", "allow": ["message_loss"]}),
        (PENDING, {"limited": "hub/A/C-up"}),
    ],
)
def test_a_limit_that_the_links_consumer_fits_passes(limits, options):
    plan = validated(limits, **options)
    assert (plan.problems.errors, plan.warnings) == ((), [])


def test_an_older_server_makes_no_durable_for_a_workqueue():
    plan = validated(PENDING, "workqueue", "2.12.8", consumer="ephemeral", allow=["message_loss"])
    assert plan.problems.errors[0].startswith(REFUSAL)


def test_a_standby_is_an_origin_too():
    (error,) = validated(PENDING, limited="hub/A/C-up", mode="standby").problems.errors
    assert error.startswith("streams.hub/A/C-up.consumer_limits: links.up cannot read this stream")


def test_a_limit_that_ends_an_idle_durable_is_warned_of():
    (warning,) = validated({"inactive_threshold": "1h"}, "interest").warnings
    assert "deletes the durable of links.up once the copy has been away for 1h" in warning


@pytest.mark.parametrize("writable", [("hub", "one"), ("one",)])
def test_a_new_limit_under_a_running_link_is_refused(writable):
    estate = Running()
    estate.declared["streams"]["one/L/O-up"]["consumer_limits"] = PENDING
    with pytest.raises(Failure, match=REFUSAL):
        estate.planner(writable)


def test_a_link_that_is_shut_out_already_stops_no_other_work():
    estate = Running()
    estate.origin.config["consumer_limits"] = PENDING
    (warning,) = estate.planner().plan.warnings
    assert warning.startswith(REFUSAL)


def test_a_new_link_to_a_live_limit_is_refused():
    estate = Running()
    estate.origin.config["consumer_limits"] = PENDING
    estate.wipe("hub")
    with pytest.raises(Failure, match=REFUSAL):
        estate.planner()


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (pairs.mirror(consumer_limits=PENDING), pairs.taking()),
        (pairs.promoted("10", consumer_limits=PENDING), None),
    ],
)
def test_a_limit_holds_up_no_failover(new, old):
    live = {pairs.NEW.place: account(new), pairs.OLD.place: account(old)}
    plan = TopologyPlanner(pairs.TOPOLOGY, live, {"hub", "dr"}).plan
    assert plan.problems.errors == ()
    assert any("links.dr cannot read this stream" in warning for warning in plan.warnings)


@pytest.mark.parametrize(
    ("retention", "source", "is_refused"),
    [
        ("limits", {}, True),
        ("workqueue", {}, False),
        ("limits", {"consumer": {"name": "d", "deliver_subject": "to.d"}}, False),
    ],
)
def test_a_source_that_is_written_out_is_checked_too(retention, source, is_refused):
    live = {HERE: account(stream("O", retention=retention, consumer_limits=PENDING), version=Version(2, 14, 6))}
    plan = JetStreamPlan()
    StreamPlanner(live, plan).add([Stream(Address(*HERE, "C"), "C", {"sources": [{"name": "O", **source}]})])
    assert ["10082" in error for error in plan.problems.errors] == ([True] if is_refused else [])
