"""A closed stream takes nothing, and remembers how to open again."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import closing, ownership

IDLE = ["_LEAFWRIGHT.unlinked.ALL"]
OPEN = {
    "name": "ALL",
    "max_msgs": 5,
    "subjects": ["orders.>"],
    "sources": [{"name": "IN"}],
    "republish": {"src": ">", "dest": "seen.>"},
    "subject_transform": {"src": "orders.>", "dest": "o.>"},
    "metadata": {"team": "shop"},
}
MIRROR = {"name": "ALL", "mirror": {"name": "IN"}}
SEALED = {"name": "ALL", "subjects": ["orders.>"], "sealed": True}


def test_shutting_removes_every_inlet_and_nothing_else():
    assert closing.shut(OPEN) == {"name": "ALL", "max_msgs": 5, "subjects": IDLE, "metadata": {"team": "shop"}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (closing.shut(OPEN), True),
        (closing.closed(OPEN), True),
        (SEALED, True),
        (OPEN, False),
        ({"name": "ALL"}, False),
        ({"name": "ALL", "subjects": [*IDLE, "orders.>"]}, False),
        ({"name": "ALL", "subjects": IDLE, "sources": [{"name": "IN"}]}, False),
        ({**MIRROR, "subjects": IDLE}, False),
    ],
)
def test_a_stream_is_shut_only_if_nothing_can_come_in(config, expected):
    assert closing.is_shut(config) is expected


@pytest.mark.parametrize("config", [MIRROR, SEALED])
def test_a_mirror_and_a_sealed_stream_are_left_as_they_are(config):
    assert closing.shut(config) == closing.closed(config) == closing.reopened(config) == config


def test_a_stream_reopens_as_it_was_however_often_it_was_closed():
    assert closing.reopened(closing.closed(OPEN)) == OPEN
    assert closing.reopened(closing.closed(closing.closed(OPEN))) == OPEN


@pytest.mark.parametrize(("mark", "subjects"), [('["orders.>"]', ["orders.>"]), ("[]", IDLE)])
def test_a_stream_that_release_1_1_fenced_gets_its_subjects_back(mark, subjects):
    fenced = {"name": "ALL", "subjects": IDLE, "metadata": {ownership.FENCED: mark}}
    assert closing.reopened(fenced) == {"name": "ALL", "subjects": subjects, "metadata": {}}


def test_a_fence_that_was_lifted_by_hand_does_not_replace_the_new_subjects():
    lifted = {"name": "ALL", "subjects": ["new.>"], "metadata": {ownership.FENCED: '["orders.>"]'}}
    assert closing.reopened(lifted) == lifted
