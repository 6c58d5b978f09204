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
