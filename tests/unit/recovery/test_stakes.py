"""How many messages a failover puts at stake, and where the two ends parted."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.losses import Loss
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.stakes import Stakes, parting_point
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.tails import Newer, Tail, TailProgress
from tests.unit.infos import held, span

TEN = span(1, 10)


def stakes(old=TEN, new=TEN, parted_at=10, limits=None, old_limits=None, **tail):
    ends = held(old, **(old_limits or {})), held(new, **(limits or {}))
    return Stakes(*ends, parted_at, Tail(TailProgress("life"), **tail))


def test_equal_ends_are_proved():
    equal = stakes()
    assert (equal.loss, equal.is_proved, equal.has_tail, equal.last_same_number) == (Loss(0), True, False, 10)


@pytest.mark.parametrize(("new", "lacking"), [(span(7, 10), span(1, 6)), ([1, 2, 4, 5, 6, 7, 8, 9], [3, 10])])
def test_what_a_limit_or_a_hole_took_from_the_standby_is_lost(new, lacking):
    short = stakes(new=new)
    assert (list(short.lacking), short.loss, short.is_proved) == (lacking, Loss(len(lacking)), False)


def test_what_the_old_primary_deleted_is_a_surplus_and_no_loss():
    purged = stakes(old=span(4, 9), new=span(1, 12))
    assert (list(purged.surplus), purged.is_proved) == ([1, 2, 3, 10], True)


def test_an_unsent_tail_is_no_loss_and_no_proof():
    unsent = stakes(old=span(1, 11), unsent=[11])
    assert (unsent.loss, unsent.is_proved, unsent.has_tail) == (Loss(0), False, True)


def test_replaced_and_dropped_messages_of_a_tail_are_lost_but_retried_ones_are_not():
    assert stakes(old=span(1, 30), new=span(4, 10), replaced=3, dropped=7, retried=10).loss == Loss(13)


@pytest.mark.parametrize(
    ("old_last", "new_last", "tail", "is_aligned"),
    [
        (13, 13, {"arrived": 3}, True),
        (11, 11, {"arrived": 1}, True),
        (13, 15, {"arrived": 3}, False),
        (13, 12, {"arrived": 2, "retried": 1}, False),
        (12, 13, {"arrived": 3}, False),
        (13, 13, {"arrived": 2, "retried": 1}, False),
        (13, 13, {"arrived": 3, "dropped": 1}, False),
        (10, 10, {}, False),
    ],
)
def test_a_position_beyond_the_parting_counts_only_if_the_tail_kept_its_numbers(old_last, new_last, tail, is_aligned):
    found = stakes(span(1, old_last), span(1, new_last), **tail)
    assert (found.is_aligned, found.last_same_number) == (is_aligned, new_last if is_aligned else 10)


@pytest.mark.parametrize(
    ("limits", "loss"),
    [
        ({}, Loss(0)),
        ({"max_msgs": 0, "max_bytes": 0}, Loss(0)),
        ({"max_msgs": 16, "max_bytes": 1600, "max_msgs_per_subject": 1}, Loss(0)),
        ({"max_msgs": 30, "max_bytes": 3000}, Loss(0)),
        ({"max_msgs": 15, "max_msgs_per_subject": 0}, Loss(1)),
        ({"max_msgs": 12, "max_msgs_per_subject": 1}, Loss(4, "up to")),
        ({"max_bytes": 1350}, Loss(3, "about")),
        ({"max_bytes": 1}, Loss(16, "about")),
        ({"max_msgs": 13, "max_bytes": 1300}, Loss(3)),
        ({"max_msgs": 12, "max_bytes": 1500}, Loss(4)),
        ({"max_msgs": 1}, Loss(15)),
    ],
)
def test_a_tail_over_the_limits_pushes_messages_out_or_is_refused(limits, loss):
    alike = {"max_msgs_per_subject": limits.get("max_msgs_per_subject", -1)}
    dropping = stakes(span(1, 16), limits=limits, old_limits=alike, unsent=span(11, 16))
    refusing = stakes(span(1, 16), limits={**limits, "discard": "new"}, old_limits=alike, unsent=span(11, 16))
    assert (dropping.loss, dropping.without_room) == (loss, Loss(0))
    assert (refusing.loss, refusing.without_room) == (Loss(0), loss)


@pytest.mark.parametrize(("most", "lost"), [(14, 0), (13, 0), (11, 2)])
def test_pushing_out_what_the_old_primary_had_deleted_costs_nothing(most, lost):
    assert stakes(span(4, 16), limits={"max_msgs": most}, unsent=span(11, 16)).loss == Loss(lost)


@pytest.mark.parametrize(("most", "lost"), [(9, 10), (6, 10), (5, 11), (2, 14)])
def test_the_new_primarys_own_messages_go_before_those_of_the_tail(most, lost):
    """It holds ten shared messages, five of its own, and two of the tail's six."""
    found = stakes(span(1, 16), span(1, 17), limits={"max_msgs": most}, arrived=2, unsent=span(13, 16))
    assert found.loss == Loss(lost)


def test_one_message_gives_the_size_of_a_tail():
    assert stakes([11], limits={"max_bytes": 1000, "discard": "new"}, unsent=[11]).without_room == Loss(1, "about")


def test_without_a_tail_a_limit_pushes_nothing_out():
    assert stakes(limits={"max_msgs": 5}).loss == Loss(0)


def test_messages_that_both_ends_are_expiring_get_a_second_look():
    assert not stakes(new=span(3, 10)).may_expire_soon
    assert not stakes(old_limits={"max_age": 5}).may_expire_soon
    assert stakes(new=span(3, 10), old_limits={"allow_msg_ttl": True}).may_expire_soon
    early = stakes(new=span(3, 10), old_limits={"max_age": 5})
    assert early.may_expire_soon
    assert list(early.without_expired(held(span(2, 12))).old.sequences) == span(2, 10)


def alike_up_to(last):
    return lambda sequences: {sequence: sequence <= last for sequence in sequences}


@pytest.mark.parametrize("promoted_at", [None, 1000])
def test_the_parting_is_found_exactly_in_few_rounds(promoted_at):
    old, new = held(span(1, 1000)), held(span(1, 1200))
    for last in (0, 1, 2, 31, 32, 33, 34, 64, 65, 500, 501, 998, 999, 1000):
        asked = []

        def compare(sequences, last=last, asked=asked):
            asked.append(sequences)
            assert len(asked) <= 3
            return alike_up_to(last)(sequences)

        assert parting_point(old, new, promoted_at, compare) == last


@pytest.mark.parametrize(("old_last", "promoted_at", "parted_at"), [(20, 8, 8), (6, 8, 6), (20, None, 10), (20, 0, 0)])
def test_the_parting_lies_neither_after_the_promotion_nor_after_either_end(old_last, promoted_at, parted_at):
    assert parting_point(held(span(1, old_last)), held(TEN), promoted_at, alike_up_to(99)) == parted_at


def test_only_a_recorded_promotion_vouches_for_messages_that_cannot_be_compared():
    old, new = held(TEN), held([1, 2, 3], state={"last_seq": 10})
    assert parting_point(old, new, 10, alike_up_to(99)) == 10
    assert parting_point(old, new, None, alike_up_to(99)) == 3
    assert parting_point(old, new, None, lambda _sequences: {}) == 0


def test_a_single_shared_message_that_differs_shows_that_nothing_is_shared():
    assert parting_point(held([1], state={"last_seq": 10}), held(TEN), 10, alike_up_to(0)) == 0


@pytest.mark.parametrize(
    ("created", "new", "parted_at"), [(19, [20], 10), (20, [20], 10), (21, [20], 0), (21, [5, 20], 10)]
)
def test_an_old_primary_that_was_created_after_the_standbys_past_shares_none_of_it(created, new, parted_at):
    assert parting_point(held(TEN, created=created), held(new), 20, alike_up_to(99)) == parted_at


@pytest.mark.parametrize(
    ("limit", "old_limit", "loss"),
    [(1, -1, Loss(6, "up to")), (12, 13, Loss(4, "up to")), (16, -1, Loss(0)), (12, 12, Loss(0)), (-1, 1, Loss(0))],
)
def test_a_tail_can_push_messages_out_under_a_lower_limit_per_subject(limit, old_limit, loss):
    limits = {"limits": {"max_msgs_per_subject": limit}, "old_limits": {"max_msgs_per_subject": old_limit}}
    assert stakes(span(1, 16), **limits, unsent=span(11, 16)).loss == loss


def test_what_is_lacking_and_what_the_tail_pushes_out_add_up():
    assert stakes(span(1, 13), span(4, 10), limits={"max_msgs": 7}, unsent=[11, 12, 13]).loss == Loss(6)


def test_a_tail_that_is_longer_than_the_shared_past_can_keep_its_numbers():
    assert stakes(span(1, 25), span(1, 25), arrived=15).is_aligned


@pytest.mark.parametrize("last", [1, 8, 9])
def test_ends_that_are_alike_throughout_part_at_their_last_sequence(last):
    assert parting_point(held(span(1, last)), held(span(1, last)), last, alike_up_to(last)) == last


@pytest.mark.parametrize(
    ("limits", "over", "loss"),
    [
        ({}, 0, Loss(0)),
        ({"max_msgs": 10}, 0, Loss(0)),
        ({"max_msgs": 8}, 0, Loss(2)),
        ({"max_msgs": 1}, 0, Loss(4)),
        ({"max_msgs": 8, "discard": "new"}, 0, Loss(0)),
        ({"max_msgs": 8}, 3, Loss(3)),
    ],
)
def test_a_tail_pushes_newer_messages_out_after_all_older_ones(limits, over, loss):
    found = stakes(span(1, 16), span(1, 14), limits=limits, unsent=span(11, 16), newer=Newer(4, 4, over))
    assert found.newer_pushed_out == loss


@pytest.mark.parametrize(("most", "loss"), [(20, Loss(0)), (8, Loss(10)), (6, Loss(11, "up to"))])
def test_a_retry_that_the_tail_can_push_out_of_the_new_primary_counts_as_lost(most, loss):
    limits = {"max_msgs": most, "max_msgs_per_subject": 0}
    found = stakes(span(1, 17), span(1, 12), limits=limits, unsent=span(11, 16), retried=1, newer=Newer(2))
    assert found.loss == loss


@pytest.mark.parametrize(
    ("first_held", "with_ids", "loss"), [(11, 3, Loss(10)), (13, 0, Loss(10)), (13, 3, Loss(12, "up to"))]
)
def test_a_message_whose_retry_the_new_primary_may_have_dropped_counts_as_lost(first_held, with_ids, loss):
    new = span(first_held, first_held + 4)
    limits = {"max_msgs": 5, "max_msgs_per_subject": 0}
    found = stakes(span(1, 13), new, limits=limits, unsent=span(11, 13), unsent_with_ids=with_ids, newer=Newer(5))
    assert found.loss == loss
