"""What the two ends of a standby link need at each stage of a switch."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import closing, ownership, work
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import carrying, switching, tails
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.carrying import Carried
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.stakes import Stakes
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.switching import Promotion
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.tails import Tail, TailProgress
from tests.unit.infos import account, consumer, held, span, stream
from tests.unit.pairs import IDLE, LINK, NEW, OFFLINE, OLD, TOPOLOGY, fenced, mirror, pair, promoted, switched, taking

MIRROR_NOTE = {"kind": work.MIRROR, "config": "packed"}


def marks_of(step):
    return step.body["metadata"]


@pytest.mark.parametrize(
    ("primary", "expected"),
    [
        (mirror(), 10),
        (mirror(marks={ownership.PROMOTED: "4 equal"}), 10),
        (promoted("opening"), 10),
        (promoted("7 opening"), 7),
        (promoted("7 alone"), 7),
        (taking(), None),
    ],
)
def test_the_last_sequence_as_a_mirror(primary, expected):
    assert switching.promoted_at(primary) == expected


@pytest.mark.parametrize(
    ("old", "new", "tail", "mark"),
    [(10, 10, {}, "10 equal"), (12, 12, {"arrived": 2}, "10 aligned"), (11, 10, {"unsent": [11]}, "10 alone")],
)
def test_a_promotion_records_what_was_proved(old, new, tail, mark):
    stakes = Stakes(held(span(1, old)), held(span(1, new)), 10, Tail(TailProgress("life"), **tail))
    opened = Promotion(10, "opening").opened(stakes)
    assert (str(opened), opened.was_equal) == (mark, mark != "10 alone")
    assert Promotion.of(promoted(mark)) == opened
    assert Promotion(10, "opening").opened(None) == (10, "alone")


@pytest.mark.parametrize(
    ("ends", "has_former", "missing_mirror", "needs_work"),
    [
        (pair(taking(), mirror()), False, {}, False),
        (pair(taking(), OFFLINE), False, {}, False),
        (pair(taking(), None), False, {}, False),
        (pair(mirror(), taking()), True, {}, True),
        (pair(mirror(), OFFLINE), False, {}, True),
        (pair(promoted("10 equal"), fenced(), noted=MIRROR_NOTE), True, {}, True),
        (pair(promoted("10 equal"), None, noted=MIRROR_NOTE), False, MIRROR_NOTE, True),
        (pair(mirror(), None, noted=MIRROR_NOTE), False, {}, True),
        (pair(None, None, noted=MIRROR_NOTE), False, {}, False),
    ],
)
def test_what_is_left_to_do(ends, has_former, missing_mirror, needs_work):
    assert (bool(ends.former), ends.missing_mirror, ends.needs_work) == (has_former, missing_mirror, needs_work)


@pytest.mark.parametrize(
    ("ends", "beginning"),
    [
        (pair(None, taking()), "dr/L/ALL does not exist, so it cannot take over"),
        (pair(taking(), promoted("10 alone")), "hub/A/ALL was promoted, and dr/L/ALL has not become its mirror"),
        (pair(mirror(marks={ownership.RESTORING: "shut"}), OFFLINE), "The restore of dr/L/ALL has not finished"),
        (pair(mirror(), None, noted={"kind": work.RESTORE}), "The restore of hub/A/ALL has not finished"),
    ],
)
def test_a_stream_that_cannot_be_the_primary_is_refused(ends, beginning):
    assert ends.refusal.startswith(beginning)


@pytest.mark.parametrize(("new", "old"), [(mirror(), taking()), (promoted("10 alone"), taking()), (None, mirror())])
def test_other_pairs_are_not_refused(new, old):
    assert pair(new, old).refusal == ""


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"active": 0}, False),
        ({"active": 10 * SECOND - 1}, False),
        ({"active": 10 * SECOND}, True),
        ({"active": 60 * SECOND}, True),
        ({"active": -1}, True),
        (None, True),
    ],
)
def test_a_mirror_is_cut_off_after_ten_silent_seconds(state, expected):
    assert pair({**mirror(), "mirror": state}, taking()).is_cut_off is expected


def test_how_far_a_mirror_is_behind():
    assert pair(mirror(holds=span(1, 3)), taking()).behind == 7


def test_consumers_come_from_the_old_primary_unless_the_new_one_has_them():
    old = [consumer(delivered=9), consumer("audit", delivered=3)]
    found = pair(mirror(), taking(), old, carried=[consumer("audit")]).consumers_to_carry(TOPOLOGY, 8)
    assert {name: one.position for name, one in found.items()} == {"billing": 8}


@pytest.mark.parametrize("old", [OFFLINE, None])
def test_without_the_old_primary_they_come_from_the_checkpoint_or_the_start(old):
    declared = {f"{OLD}/billing": {}, f"{OLD}/fresh": {"max_deliver": 5}, f"{OLD}/gone": {"state": "absent"}}
    declared.update({"hub/A/OTHER/other": {}, "dr/L/AAA/another": {}})
    topology, link = switched(streams={"hub/A/OTHER": {}, "dr/L/AAA": {}}, consumers=declared)
    saved = carrying.checkpoint_marks({}, {"billing": Carried(4, {}), "ahead": Carried(15, {})})
    found = pair(mirror(marks=saved), old, link=link).consumers_to_carry(topology, 10)
    assert {name: one.position for name, one in found.items()} == {"billing": 4, "fresh": 0, "ahead": 10}
    assert found["fresh"].config == {"ack_policy": "explicit", "max_deliver": 5}


@pytest.mark.parametrize(
    ("new", "old", "links"),
    [
        (mirror(), taking(), [LINK]),
        (taking(), promoted("10 alone"), [LINK]),
        (promoted("10 alone"), fenced(), []),
        (taking(), mirror(), []),
    ],
)
def test_a_switch_by_another_run_is_noticed(new, old, links):
    assert list(switching.switched_by_others(TOPOLOGY, {NEW.place: account(new), OLD.place: account(old)})) == links
    assert list(switching.switched_by_others(TOPOLOGY, {OLD.place: account(old)})) == []


def test_a_fence_closes_every_inlet_and_remembers_the_users_own():
    _topology, link = switched(term=2)
    former = promoted("3 equal", sources=[{"name": "IN"}])
    step = switching.fence(link, former)
    assert (step.api, step.body["subjects"], "sources" in step.body) == ("STREAM.UPDATE.ALL", IDLE, False)
    assert (marks_of(step)[ownership.FENCED], marks_of(step)[ownership.TERM]) == ('["orders.>"]', "2 dr/L/ALL")
    assert closing.reopened(step.body) == {**former["config"], "metadata": {ownership.TERM: "2 dr/L/ALL"}}
    assert switching.fence(link, {"config": step.body}).body == step.body


def test_a_fence_does_not_bring_back_the_subject_of_a_tail():
    step = switching.fence(LINK, {"config": tails.with_tail_subject(taking()["config"])})
    assert closing.reopened(step.body) == taking()["config"]


def test_a_stream_is_fenced_only_with_the_mark_and_without_inlets():
    assert switching.is_fenced(fenced())
    assert not switching.is_fenced(stream(subjects=IDLE))
    assert not switching.is_fenced(taking(marks={ownership.FENCED: "[]"}))


def test_a_standby_stays_shut_when_it_stops_mirroring():
    step = switching.end_mirroring(TOPOLOGY, LINK, mirror(mirror_direct=True, marks={f"{ownership.LINK}{OLD}": "x"}))
    expected = stream(subjects=IDLE, duplicate_window=120 * SECOND, marks={ownership.PROMOTED: "opening"})
    assert step.body == expected["config"]


def test_opening_gives_the_declared_settings_and_drops_the_checkpoints():
    topology, link = switched(old={"subjects": ["new.>"], "republish": {"src": ">", "dest": "seen.>"}})
    primary = stream(subjects=IDLE, marks=carrying.checkpoint_marks({}, {"billing": Carried(4, {})}))
    step = switching.open_to_publishers(topology, pair(primary, fenced(), link=link), Promotion(10, "equal"))
    assert (step.body["subjects"], step.body["republish"]["dest"]) == (["new.>"], "seen.>")
    assert marks_of(step) == {ownership.PROMOTED: "10 equal"}


@pytest.mark.parametrize(("old", "subjects"), [(fenced(), ["orders.>"]), (OFFLINE, IDLE)])
def test_undeclared_subjects_come_from_the_fence(old, subjects):
    topology, link = switched(old={"subjects": None})
    primary = stream(subjects=IDLE, marks={ownership.PROMOTED: "10 opening"})
    step = switching.open_to_publishers(topology, pair(primary, old, link=link), Promotion(10, "equal"))
    assert step.body["subjects"] == subjects


def test_only_a_link_with_a_durable_gets_one_before_its_mirror():
    _topology, link = switched(consumer="durable")
    assert [step.api for step in switching.durable_for(link)] == [f"CONSUMER.CREATE.ALL.{link.durable.name}"]
    assert list(switching.durable_for(LINK)) == []


def test_the_mirror_keeps_the_old_primarys_limits_and_loses_its_inlets_and_spent_marks():
    spent = dict.fromkeys(
        (ownership.FENCED, ownership.CLOSED, ownership.TAIL, ownership.FIRST_SEQ, ownership.RESTORED), "1"
    )
    former = taking(max_msgs=5, first_seq=3, sources=[{"name": "IN"}], marks={**spent, "team": "shop"})
    expected = stream(max_msgs=5, mirror=LINK.source, marks={"team": "shop", "new": "mark"})
    assert switching.as_mirror(LINK, former, {"new": "mark"}) == expected["config"]


def test_a_noted_mirror_takes_the_limits_that_are_declared_now():
    topology, link = switched(old={"max_msgs": 7, "metadata": {"team": "other"}})
    noted = {"name": "ALL", "max_msgs": 5, "max_age": 9, "metadata": {"team": "shop"}, "mirror": {}}
    assert switching.with_declared_limits(topology, link, noted) == {**noted, "max_msgs": 7, "mirror": link.source}


@pytest.mark.parametrize(("new", "replaced"), [(mirror(), {"billing": 3}), (promoted("10 alone"), {})])
def test_a_consumer_that_is_ahead_is_replaced_only_before_the_new_primary_opens(new, replaced):
    ends = pair(new, taking(), [consumer(delivered=3)], carried=[consumer(delivered=9)])
    assert {name: one.position for name, one in ends.consumers_to_carry(TOPOLOGY, 10).items()} == replaced
