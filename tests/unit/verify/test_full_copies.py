"""A copy that refuses its next message, against one that drops it as a duplicate."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.history.trail import Found, Message
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify import full_copies
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Peeked, Thresholds
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import judge
from tests.support.stored import stamp
from tests.unit.verify.healthy_link import evidence

NEXT = Peeked(11, next_has_id=True, next_size=5000, next_subject="up.x", next_digest="next")
BY_SUBJECT = {"discard": "new", "discard_new_per_subject": True, "max_msgs_per_subject": 1}


def delivered(config=(), consumer_age=60, **changes):
    """An ephemeral source that was delivered a message with an id, which its copy of 1,000 bytes has not stored."""
    consumer = {"config": {"ack_policy": "none"}, "delivered": {"stream_seq": 11}, "ts": stamp(consumer_age)}
    found = evidence({"source": {"name": "O-up"}}, consumer=consumer, peeked=NEXT, **changes)
    found.ends.copy["config"].update(config, duplicate_window=10**9)
    return found


def outcome(found):
    judgement = judge(found, Thresholds())
    return judgement.cause or judgement.verdict


@pytest.mark.parametrize(
    ("free_bytes", "expected"), [(4999, "copy_full"), (5100, "no_progress"), (50_000, "caught_up")]
)
def test_a_message_is_taken_for_a_duplicate_only_if_there_was_room_for_its_size(free_bytes, expected):
    config = {"discard": "new", "max_bytes": 1000 + free_bytes}
    assert outcome(delivered(config, watched={"free_bytes": free_bytes})) == expected


@pytest.mark.parametrize(("is_full", "expected"), [(True, "copy_full"), (False, "caught_up")])
def test_a_message_is_taken_for_a_duplicate_only_if_its_subject_had_room(is_full, expected):
    assert outcome(delivered(BY_SUBJECT, subject_is_full=is_full)) == expected


@pytest.mark.parametrize(("age", "expected"), [(2, "no_progress"), (3, "caught_up")])
def test_a_consumer_that_has_just_been_replaced_proves_no_delivery(age, expected):
    assert outcome(delivered(consumer_age=age)) == expected


@pytest.mark.parametrize(("digest", "is_full"), [("other", True), ("next", False), (None, False)])
def test_a_subject_that_holds_the_next_message_already_is_not_full_for_it(digest, is_full):
    held = Message(1, 1, "up.x", digest, has_id=True) if digest else None
    found = Found(filtered_messages=(held,), count=int(bool(held)))
    assert full_copies.is_subject_full(delivered(BY_SUBJECT), found) is is_full


def test_only_a_copy_that_refuses_by_subject_and_keeps_subjects_is_asked_for_one():
    found = delivered(BY_SUBJECT)
    assert full_copies.subject_lookup(found).filters == ("up.x",)
    renaming = {"name": "O-up", "subject_transforms": [{"src": "up.>", "dest": "down.>"}]}
    assert full_copies.subject_lookup(replace(found, ends=replace(found.ends, source=renaming))) is None
    assert full_copies.subject_lookup(delivered()) is None
