"""A carried consumer skips no message that it still needs."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.losses import Loss
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import carrying
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.carrying import Carried
from tests.unit.infos import account, consumer, span, stream
from tests.unit.pairs import NEW, OLD, mirror


def position(billing, primary=None, standby=None, up_to=100):
    live = account(primary or stream(), consumers=[billing])
    return carrying.positions(live, OLD, standby or mirror(), up_to)["billing"].position


def with_checkpoint(at, **options):
    return mirror(marks=carrying.checkpoint_marks({}, {"billing": Carried(at, {})}), **options)


@pytest.mark.parametrize(
    ("billing", "expected"),
    [
        pytest.param(consumer(), 0, id="nothing read"),
        pytest.param(consumer(delivered=8, floor=0), 8, id="nothing waits for an acknowledgement"),
        pytest.param(consumer(delivered=8, floor=2, waiting=1), 2, id="the third is not acknowledged"),
        pytest.param(consumer(delivered=8, floor=0, waiting=8), 0, id="none is acknowledged"),
        pytest.param(consumer(delivered=8, floor=0, waiting=3, opt_start_seq=6), 5, id="it started at the sixth"),
        pytest.param(consumer(delivered=8, floor=0, waiting=2, opt_start_seq=7), 6, id="it started at the seventh"),
    ],
)
def test_a_position_is_just_before_the_first_message_that_is_not_acknowledged(billing, expected):
    assert position(billing) == expected


def test_a_position_counts_only_as_far_as_the_ends_agree():
    assert position(consumer(delivered=8), up_to=5) == 5


def test_only_the_durables_of_applications_are_carried():
    others = [consumer("a", ack_policy="flow_control"), consumer("b", sourcing=True), consumer("c", durable_name="")]
    own = [consumer(ack_policy="none", metadata={"_nats.ver": "2.14.6", "team": "shop"}), consumer("d")]
    found = carrying.positions(account(stream(), consumers=[*others, *own]), OLD, mirror(), 10)
    assert (list(found), found["billing"].config["metadata"]) == (["billing", "d"], {"team": "shop"})


@pytest.mark.parametrize(
    ("standby", "expected"),
    [
        pytest.param(mirror(), 0, id="no checkpoint"),
        pytest.param(with_checkpoint(9), 9, id="the checkpoint has one message to go"),
        pytest.param(with_checkpoint(10), 14, id="the checkpoint has passed them all"),
        pytest.param(with_checkpoint(4, holds=span(10, 15)), 4, id="one old message is left"),
        pytest.param(with_checkpoint(4, holds=span(11, 15)), 14, id="no old message is left"),
        pytest.param(with_checkpoint(4, holds=span(12, 15)), 14, id="later ones have gone too"),
        pytest.param(with_checkpoint(4, holds=()), 14, id="the standby is empty"),
    ],
)
def test_a_consumer_of_a_primary_that_began_later_does_not_override_the_checkpoint(standby, expected):
    assert position(consumer(delivered=14), stream(holds=span(11, 15), first_seq=11), standby) == expected


@pytest.mark.parametrize(("created", "last", "expected"), [(11, 9, 4), (10, 9, 7), (9, 9, 7), (11, 10, 7), (11, 11, 7)])
def test_nor_does_one_of_a_younger_primary_that_is_behind_its_standby(created, last, expected):
    assert position(consumer(delivered=7), stream(holds=span(1, last), created=created), with_checkpoint(4)) == expected


def test_a_checkpoint_keeps_a_position_that_was_read_after_the_stream():
    live = account(stream(), consumers=[consumer(delivered=12)])
    assert carrying.to_checkpoint(live, OLD, mirror())["billing"].position == 12
    assert carrying.to_checkpoint(account(stream()), OLD, mirror()) == {}


def test_new_checkpoints_replace_the_old_ones():
    marks = carrying.checkpoint_marks(with_checkpoint(4), {"audit": Carried(7, {"b": 1, "a": 2})})
    assert marks == {f"{ownership.CHECKPOINT}billing": "", f"{ownership.CHECKPOINT}audit": '[7, {"a": 2, "b": 1}]'}
    standby = {"config": ownership.with_marks({"metadata": {"team": "shop"}}, marks)}
    assert carrying.checkpoints(standby) == {"audit": (7, {"a": 2, "b": 1})}


@pytest.mark.parametrize(("at", "start"), [(0, 1), (7, 8)])
def test_a_carried_consumer_starts_just_after_its_position_with_its_other_settings(at, start):
    old = {"name": "billing", "num_replicas": 3, "deliver_policy": "new", "opt_start_time": "x", "max_deliver": 5}
    (step,) = carrying.carry(NEW, stream()["config"], {"billing": Carried(at, old)})
    assert (step.api, step.body["stream_name"]) == ("CONSUMER.CREATE.ALL.billing", "ALL")
    assert step.body["config"] == {
        "durable_name": "billing",
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": start,
        "max_deliver": 5,
        "metadata": {ownership.CARRIED: "true"},
    }


@pytest.mark.parametrize(
    ("holds", "filters", "at", "again"),
    [
        (span(1, 10), {}, 2, Loss(6)),
        (span(5, 10), {}, 2, Loss(4)),
        (span(4, 10), {}, 0, Loss(5)),
        (span(1, 10), {"filter_subject": "orders.x"}, 2, Loss(6, "up to")),
        (span(1, 10), {"filter_subject": "*.x"}, 2, Loss(6, "up to")),
        ([1, 2, 3, 9, 10], {}, 2, Loss(6, "up to")),
        ([1, 2, 3, 9, 10], {}, 9, Loss(0)),
    ],
)
def test_acknowledged_messages_that_come_again_are_counted(holds, filters, at, again):
    assert carrying.redelivered(consumer(delivered=9, waiting=1, **filters), stream(holds=holds), at) == again


@pytest.mark.parametrize(
    ("own", "replicas", "retention", "kept"),
    [(1, 3, "limits", 1), (3, 3, "limits", 3), (3, 1, "limits", None), (1, 3, "workqueue", None)],
)
def test_a_carried_consumer_keeps_its_replicas_where_the_stream_allows_them(own, replicas, retention, kept):
    config = {"num_replicas": replicas, "retention": retention}
    (step,) = carrying.carry(NEW, config, {"billing": Carried(0, {"num_replicas": own})})
    assert step.body["config"].get("num_replicas") == kept


@pytest.mark.parametrize(
    ("config", "holds", "position"),
    [
        ({"deliver_policy": "new"}, span(1, 10), 7),
        ({"deliver_policy": "all"}, span(1, 10), 0),
        ({"deliver_policy": "last_per_subject"}, span(1, 10), 0),
        ({"deliver_policy": "new", "filter_subject": "orders.x"}, span(1, 10), 0),
        ({"deliver_policy": "new"}, [1, 5, 9, 10], 0),
    ],
)
def test_a_late_starter_without_an_ack_floor_goes_on_from_its_start_if_that_can_be_told(config, holds, position):
    info = consumer(delivered=9, floor=0, waiting=2, **config)
    info["delivered"]["consumer_seq"] = 2
    assert carrying.position_of(info, stream(holds=holds)) == position


def test_a_consumer_that_starts_beyond_the_streams_end_gets_nothing_again():
    assert carrying.redelivered(consumer(delivered=4999, opt_start_seq=5000), stream(), 10) == Loss(0)


def carried_by_a_killed_run(position, deliveries):
    info = consumer(delivered=position, metadata={ownership.CARRIED: "true"})
    info["delivered"]["consumer_seq"] = deliveries
    return info


@pytest.mark.parametrize(
    ("existing", "position"),
    [
        (consumer(delivered=8), 5),
        (consumer(delivered=6), 5),
        (consumer(delivered=5), None),
        (consumer(delivered=2), None),
        (consumer(delivered=2, filter_subject="orders.x"), 2),
        (carried_by_a_killed_run(2, deliveries=0), 5),
        (carried_by_a_killed_run(8, deliveries=0), 5),
        (carried_by_a_killed_run(5, deliveries=0), None),
        (carried_by_a_killed_run(2, deliveries=1), None),
    ],
)
def test_a_consumer_at_both_ends_skips_nothing_that_either_needs(existing, position):
    wanted = Carried(5, {"max_deliver": 3})
    expected = None if position is None else Carried(position, wanted.config)
    assert carrying.in_place_of(existing, stream(), wanted) == expected


def test_only_ephemerals_that_outlast_an_ordered_consumer_are_named():
    minute = 60 * 10**9
    consumers = {
        "ordered": consumer(durable_name="", inactive_threshold=5 * minute),
        "named": consumer(durable_name="", inactive_threshold=60 * minute),
        "durable": consumer(inactive_threshold=60 * minute),
    }
    assert carrying.long_lived_ephemerals(consumers) == ["named"]
