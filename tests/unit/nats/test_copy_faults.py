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
        ("2.10.26", -1, {"max_msg_size": 1024, "mirror": {"name": "ALL"}}, False),
    ],
)
def test_an_older_source_needs_room_for_every_message_of_its_origin(version, origin, copy, is_fault):
    assert bool(copy_faults.size_fault("ALL", {"max_msg_size": origin}, copy, Version.parse(version))) is is_fault


@pytest.mark.parametrize(
    ("origin", "mirror", "key"),
    [
        ({}, {"max_bytes": 100}, "max_bytes"),
        ({"max_msgs": 5}, {"max_msgs": 5}, "max_msgs"),
        ({"discard": "new", "max_msgs": 6}, {"max_msgs": 5}, "max_msgs"),
        ({"discard": "new", "max_msgs": 5}, {"max_msgs": 5, "max_bytes": 100}, "max_bytes"),
        ({}, {"max_msgs_per_subject": 5, "discard_new_per_subject": True}, "max_msgs_per_subject"),
        ({"discard": "new", "max_msgs": 5}, {"max_msgs": 5}, ""),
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
    ("stored_at", "origin_times", "is_renumbered"),
    [(50, {5: 50, 6: 60}, False), (60, {5: 50, 6: 60}, True), (70, {5: 50, 6: 60}, True), (40, {5: 50, 6: 60}, False)],
)
def test_a_mirror_is_renumbered_if_a_sequence_has_the_time_of_a_later_message(stored_at, origin_times, is_renumbered):
    assert copy_faults.is_renumbered(stored_at, origin_times, 5) is is_renumbered
