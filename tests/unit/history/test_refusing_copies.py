"""The history of a copy that has refused messages, from streams that are plain data."""

import pytest

from tests.unit.history.test_histories import history, pair, span

FULL = {"discard": "new", "max_msgs": 1000}
FULL_BY_SUBJECT = {"discard": "new", "max_msgs_per_subject": 100, "discard_new_per_subject": True}


def publish_in_turn(origin, count):
    for _message in range(count):
        origin.publish(1, time=origin.last_seq + 1)


def test_a_mirror_with_later_messages_under_too_low_sequences_is_told_from_a_restored_origin():
    origin, mirror = pair("mirror")
    publish_in_turn(origin, 110)
    mirror.copy(origin, span(1, 100))
    for sequence in span(105, 110):
        mirror.add(*origin.messages[sequence])
    found = history(origin, mirror)
    assert (found.kind, found.is_renumbered) == ("skipped", True)
    assert (found.restart_from, found.would_double) == (101, 6)


def test_an_origin_with_newer_messages_under_copied_sequences_has_not_been_renumbered():
    origin, mirror = pair("mirror")
    publish_in_turn(origin, 110)
    mirror.copy(origin, span(1, 110))
    origin.last_seq = 100
    origin.publish(10, time=500)
    found = history(origin, mirror)
    assert (found.has_diverged, found.is_renumbered) == (True, False)


@pytest.mark.parametrize(("origin_limits", "kind"), [({}, "unknown"), (FULL, "whole")])
def test_samples_do_not_prove_a_mirror_whole_that_can_fill_before_its_origin(origin_limits, kind):
    origin, mirror = pair("mirror", origin=origin_limits, **FULL)
    origin.publish(100)
    mirror.copy(origin, span(1, 100))
    found = history(origin, mirror)
    assert (found.kind, found.warning) == (kind, "")


def test_a_mirror_cannot_have_removed_what_lies_beyond_its_last_sequence():
    origin, mirror = pair("mirror", origin={"retention": "workqueue"}, **FULL_BY_SUBJECT)
    origin.publish(104)
    mirror.copy(origin, span(1, 100))
    origin.drop(span(1, 104))
    found = history(origin, mirror)
    assert (found.kind, found.lost) == ("gap", 4)


@pytest.mark.parametrize(("limits", "is_warned_of"), [(FULL, True), ({}, False)])
def test_a_loss_that_filters_would_hide_is_warned_of_if_the_copy_can_refuse_messages(limits, is_warned_of):
    origin, copy = pair(source={"filter_subject": "o.a"}, origin={"retention": "workqueue"}, **limits)
    origin.publish(110, subject="o.a")
    copy.copy(origin, [*span(1, 100), *span(105, 110)])
    origin.drop(span(1, 110))
    found = history(origin, copy)
    assert found.kind == "unknown"
    assert ("would not show, since its filters" in found.warning) is is_warned_of
