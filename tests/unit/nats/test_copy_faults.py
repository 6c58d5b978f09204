"""Copies that an older server accepts, and then fills wrongly."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import copy_faults
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version


@pytest.mark.parametrize(
    ("version", "origin", "copy", "is_fault"),
    [
        ("2.10.26", -1, {"max_msg_size": 1024}, True),
        ("2.12.7", 769, {"max_msg_size": 1024}, True),
        ("2.12.7", 768, {"max_msg_size": 1024}, False),
        ("2.12.8", -1, {"max_msg_size": 1024}, False),
        ("2.10.26", -1, {"max_msg_size": -1}, False),
    ],
)
def test_an_older_source_needs_room_for_every_message_of_its_origin(version, origin, copy, is_fault):
    assert bool(copy_faults.size_fault("ALL", {"max_msg_size": origin}, copy, Version.parse(version))) is is_fault


@pytest.mark.parametrize(
    ("version", "origin", "mirror", "is_fault"),
    [
        ("2.15.1", -1, {}, True),
        ("2.15.1", 1025, {}, True),
        ("2.15.1", 1024, {}, False),
        ("2.11.11", -1, {"num_replicas": 3}, True),
        ("2.12.8", -1, {"num_replicas": 3}, False),
    ],
)
def test_a_mirror_needs_room_for_every_message_of_its_origin(version, origin, mirror, is_fault):
    copy = {"mirror": {"name": "ALL"}, "max_msg_size": 1024, **mirror}
    assert bool(copy_faults.size_fault("ALL", {"max_msg_size": origin}, copy, Version.parse(version))) is is_fault


FIVE = {"discard": "new", "max_msgs": 5}
FIVE_EACH = {"discard": "new", "max_msgs_per_subject": 5, "discard_new_per_subject": True}


@pytest.mark.parametrize(
    ("origin", "mirror", "key"),
    [
        ({}, {"max_bytes": 100}, "max_bytes"),
        ({"max_msgs": 5}, {"max_msgs": 5}, "max_msgs"),
        ({"discard": "new", "max_msgs": 6}, {"max_msgs": 5}, "max_msgs"),
        ({"discard": "new", "max_msgs": 5}, {"max_msgs": 5, "max_bytes": 100}, "max_bytes"),
        ({}, {"max_msgs_per_subject": 5, "discard_new_per_subject": True}, "max_msgs_per_subject"),
        ({"discard": "new", "max_msgs": 5}, {"max_msgs": 5}, ""),
        ({**FIVE, "retention": "workqueue"}, FIVE, "max_msgs"),
        ({**FIVE, "max_age": 10}, FIVE, "max_msgs"),
        ({**FIVE, "max_age": 10}, {**FIVE, "max_age": 10}, ""),
        ({**FIVE, "max_msgs_per_subject": 1}, {**FIVE, "max_msgs_per_subject": 2}, "max_msgs"),
        ({**FIVE_EACH, "discard_new_per_subject": False}, FIVE_EACH, "max_msgs_per_subject"),
        (FIVE_EACH, FIVE_EACH, ""),
        ({}, {"max_msgs_per_subject": 5}, ""),
        ({}, {"max_msgs": -1}, ""),
        ({}, {"max_msgs": 5, "discard": "old"}, ""),
        ({}, {"max_msgs": 5, "mirror": None}, ""),
    ],
)
def test_a_mirror_that_can_fill_before_its_origin_is_named_with_its_limit(origin, mirror, key):
    fault = copy_faults.full_mirror_fault("ALL", origin, {"mirror": {"name": "ALL"}, "discard": "new", **mirror})
    assert f"at its {key} while" in fault if key else fault == ""


@pytest.mark.parametrize(
    ("version", "origin", "copy", "has_durable", "said"),
    [
        ("2.15.1", {"retention": "workqueue"}, FIVE, False, "which the origin then drops"),
        ("2.15.1", {"retention": "interest"}, {"max_msg_size": 1024}, True, "over its max_msg_size"),
        ("2.15.1", {}, FIVE, True, "consumer: ephemeral"),
        ("2.12.7", {}, FIVE, False, "upgrade to 2.12.8"),
        ("2.15.1", FIVE, {**FIVE, "sources": [{}, {}]}, True, "at its max_msgs"),
        ("2.15.1", {"discard": "new", "max_bytes": 9}, {"discard": "new", "max_bytes": 9}, True, "at its max_bytes"),
        ("2.12.8", {}, FIVE, False, ""),
        ("2.15.1", {}, {"max_msg_size": 1024}, False, ""),
        ("2.15.1", FIVE, FIVE, True, ""),
        ("2.15.1", {"retention": "workqueue"}, {"max_msgs": 5, "discard": "old"}, True, ""),
        ("2.15.1", {"retention": "workqueue"}, {"discard": "new", "max_msgs_per_subject": 1}, True, ""),
    ],
)
def test_a_source_that_can_pass_over_what_its_stream_refuses_is_named(version, origin, copy, has_durable, said):
    fault = copy_faults.full_source_fault("C", origin, {"sources": [{}], **copy}, Version.parse(version), has_durable)
    assert said in fault if said else fault == ""


@pytest.mark.parametrize(
    ("stored_at", "origin_times", "is_renumbered"),
    [(50, {5: 50, 6: 60}, False), (60, {5: 50, 6: 60}, True), (70, {5: 50, 6: 60}, True), (40, {5: 50, 6: 60}, False)],
)
def test_a_mirror_is_renumbered_if_a_sequence_has_the_time_of_a_later_message(stored_at, origin_times, is_renumbered):
    assert copy_faults.is_renumbered(stored_at, origin_times, 5) is is_renumbered


@pytest.mark.parametrize(
    ("version", "source", "is_fault"),
    [("2.12.7", {"opt_start_seq": 11}, True), ("2.12.7", {}, False), ("2.12.8", {"opt_start_seq": 11}, False)],
)
def test_an_older_source_that_is_attached_at_a_sequence_can_pass_over_its_first_message(version, source, is_fault):
    assert bool(copy_faults.start_fault(source, Version.parse(version))) is is_fault
