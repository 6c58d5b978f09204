"""Fillers never push a message out."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import fillers
from tests.unit.infos import stream

EACH = 100 + len("_LEAFWRIGHT.unlinked.ALL")


def test_a_batch_takes_more_room_in_a_stream_with_a_longer_name():
    assert fillers.batch_bytes("ALL") == 1000 * EACH
    assert fillers.batch_bytes("ALL" + "é" * 50) == 1000 * (EACH + 100)


@pytest.mark.parametrize(("limit", "roomy"), [({}, -1), ({"max_bytes": -1}, -1), ({"max_bytes": 1}, 5003 + 2 * EACH)])
def test_the_fillers_for_ids_get_room_however_long_the_ids_are(limit, roomy):
    config = {"name": "ALL", "max_msgs": 5, "discard_new_per_subject": True, **limit}
    expected = {"name": "ALL", "max_msgs": -1, "max_bytes": roomy, "discard_new_per_subject": False}
    assert fillers.with_room_for_ids(config, ["é", "x" * 5000]) == expected


@pytest.mark.parametrize(
    ("max_bytes", "lacking", "count"),
    [(-1, 7, 7), (-1, 5000, 1000), (10**9, 5000, 1000), (1000 + 3 * EACH, 7, 3), (999 + EACH, 7, 0), (500, 7, 0)],
)
def test_a_batch_is_no_larger_than_the_room_that_is_left(max_bytes, lacking, count):
    assert fillers.next_batch(stream(max_bytes=max_bytes, state={"bytes": 1000}), lacking) == count
