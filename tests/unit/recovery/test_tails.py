"""What becomes of each message that an old primary took and never sent."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import tails
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.tails import (
    Envelope,
    Tail,
    TailProgress,
    TailRules,
    Whole,
)
from tests.unit.infos import stream

START = TailProgress("life")
PLAIN, BUCKET = TailRules(10), TailRules(10, ("k.>",))
OLD = [Envelope(number, number, f"k.{number}", f"id{number}") for number in (11, 12, 13, 14)]
NO_FATES = ("progress", "newer", "unsent_with_ids")


def arrived(sequence, old, life="life"):
    return Envelope(sequence, 100, f"k.{old}", f"id{old}", f"{life} {old} {old}")


def newer(sequence, subject="k.new", message_id=""):
    return Envelope(sequence, 100, subject, message_id)


def survey(new, last=None, rules=PLAIN, old=OLD, **progress):
    """The counts that are not zero."""
    last = last or max([10, *(one.sequence for one in new)])
    tail = tails.survey(old, iter(new), last, rules, START._replace(**progress))
    return {key: value for key, value in vars(tail).items() if value and key not in NO_FATES}


def message(*lines, sequence=11, time=11):
    return Whole(sequence, time, "k.a", "\r\n".join(["NATS/1.0", *lines, "", ""]), "")


def test_other_messages_under_the_same_numbers_leave_the_whole_tail_unsent():
    assert survey([newer(11), newer(12)._replace(time=1)]) == {"unsent": [11, 12, 13, 14]}


def test_a_message_with_the_same_number_and_time_was_mirrored():
    assert survey([OLD[0], OLD[2]]) == {"unsent": [12, 14]}


def test_a_message_with_the_tail_header_has_arrived_even_in_the_form_of_release_1_1():
    assert survey([arrived(11, 11), arrived(12, 12)._replace(tail="life 12")]) == {"arrived": 2, "unsent": [13, 14]}


@pytest.mark.parametrize("header", ["other 11 11", "life 11 99"])
def test_a_header_of_another_life_or_another_message_proves_nothing(header):
    assert survey([newer(11)._replace(tail=header)]) == {"unsent": [11, 12, 13, 14]}


def test_a_message_that_its_publisher_sent_again_is_left_out():
    assert survey([newer(11, message_id="id12")]) == {"retried": 1, "unsent": [11, 13, 14]}


def test_only_unsent_messages_with_an_id_can_be_refused_as_duplicates():
    old = [*OLD, Envelope(15, 15, "k.15")]
    assert tails.survey(old, [newer(11, message_id="id12")], 11, PLAIN, START).unsent_with_ids == 3


def test_messages_without_an_id_are_not_each_others_retries():
    assert survey([newer(11)], old=[Envelope(11, 11, "k.a")]) == {"unsent": [11]}


def test_only_a_buckets_value_gives_way_to_a_newer_one():
    new = [newer(11, "k.12"), newer(12, "k.12"), newer(13, "k.other")]
    assert survey(new, rules=BUCKET) == {"replaced": 1, "unsent": [11, 13, 14]}
    assert survey(new, rules=PLAIN) == {"unsent": [11, 12, 13, 14]}


def test_a_value_from_before_the_promotion_or_from_the_tail_replaces_nothing():
    assert survey([newer(11, "k.12")], rules=BUCKET._replace(promoted_at=11)) == {"unsent": [11, 12, 13, 14]}
    assert survey([newer(11, "k.12")._replace(tail="life 9 9")], rules=BUCKET) == {"unsent": [11, 12, 13, 14]}


def test_messages_before_one_that_arrived_were_published_and_dropped():
    assert survey([arrived(13, 13)]) == {"dropped": 2, "arrived": 1, "unsent": [14]}


def test_the_mark_keeps_dropped_messages_from_being_published_twice():
    assert survey([newer(900)], done=12, done_time=20) == {"dropped": 2, "unsent": [13, 14]}


def test_the_mark_does_not_cover_later_messages_under_numbers_that_it_has_passed():
    assert survey([newer(900)], done=14, done_time=12) == {"dropped": 2, "unsent": [13, 14]}


@pytest.mark.parametrize(
    ("done", "expected"),
    [
        (13, {"arrived": 2, "dropped": 1, "unsent": [14]}),
        (12, {"arrived": 2, "unsent": [13, 14]}),
        (11, {"arrived": 1, "unsent": [12, 13, 14]}),
    ],
)
def test_messages_without_room_for_the_header_are_known_by_the_mark(done, expected):
    assert survey([newer(11), newer(12), newer(13)], done=done, done_time=done, bare=((12, 13),)) == expected


@pytest.mark.parametrize(
    ("new", "last", "unsure"),
    [
        pytest.param([newer(20)], 20, 0, id="nothing came since"),
        pytest.param([newer(21), newer(22)], 22, 0, id="all that came since is there"),
        pytest.param([newer(20), newer(22)], 22, 2, id="a limit has dropped one"),
        pytest.param([newer(21, "k.13"), newer(22, "k.13")], 22, 1, id="the last may have come without a header"),
        pytest.param([newer(21, "k.12"), newer(22, "k.14")], 22, 0, id="only the last can lack the header"),
        pytest.param([newer(19, "k.13"), newer(20, "k.13")], 20, 0, id="that subject came before the batch"),
    ],
)
def test_a_batch_that_was_cut_short_is_sent_again_and_its_doubt_is_counted(new, last, unsure):
    found = survey(new, last, done=11, done_time=11, sending=13, after=20)
    assert (found["unsent"], found.get("unsure", 0)) == ([12, 13, 14], unsure)


def test_a_tail_is_described_by_its_fates():
    assert str(Tail(START, arrived=3, dropped=1, retried=2, replaced=5)) == (
        "4 published there, after its newer ones; 2 left out, since their publishers had sent them again; "
        "5 left out, since newer values had replaced them."
    )
    assert not Tail(START, unsent=[1], unsure=1).has_dealt_with_some
    assert all(Tail(START, **{fate: 1}).has_dealt_with_some for fate in ("arrived", "dropped", "retried", "replaced"))


def test_the_progress_is_read_back_only_for_its_own_life():
    progress = TailProgress("life", 1, 2, 3, 4, ((5, 6),))
    primary = stream(marks={ownership.TAIL: str(progress)})
    assert str(progress) == '{"after": 4, "bare": [[5, 6]], "done": 1, "done_time": 2, "life": "life", "sending": 3}'
    assert TailProgress.of(primary, "life") == progress
    for info, life in ((primary, "earlier"), (primary, "next"), (None, "life")):
        assert TailProgress.of(info, life) == (life, 0, 0, 0, 0, ())


def test_the_progress_keeps_the_latest_time_when_a_clock_steps_back():
    progress = START.after_message(message(time=50)).after_message(message(sequence=12, time=40))
    assert (progress.done, progress.done_time) == (12, 50)


def test_the_progress_keeps_the_newest_500_ranges_of_messages_without_a_header():
    assert START.with_bare(3).with_bare(4).with_bare(6).bare == ((3, 4), (6, 6))
    full = START._replace(bare=tuple((number, number) for number in range(2, 1001, 2)))
    assert full.with_bare(1002).bare == (*full.bare[1:], (1002, 1002))


def test_only_a_later_message_that_did_not_come_with_the_tail_is_newer():
    progress = START._replace(bare=((13, 13),))
    envelopes = [newer(9), newer(10), newer(11), arrived(12, 11), newer(13), arrived(14, 11, "other")]
    assert [one.sequence for one in envelopes if PLAIN.is_newer(one, progress)] == [11, 14]


@pytest.mark.parametrize(("name", "values"), [("KV_b", ["$KV.b.key"]), ("OBJ_b", ["$O.b.M.name"]), ("ALL", [])])
def test_values_are_a_buckets_keys_and_an_objects_description(name, values):
    rules = TailRules.of(stream(name, max_msgs_per_subject=1), stream(name), 10)
    assert list(filter(rules.is_value, ["$KV.b.key", "$O.b.M.name", "$O.b.C.chunk", "orders.x"])) == values


@pytest.mark.parametrize(("new", "old", "largest"), [(-1, -1, 0), (0, 1, 1), (500, -1, 500), (500, 300, 300)])
def test_the_largest_message_is_the_lower_limit_of_both_ends(new, old, largest):
    rules = TailRules.of(stream(max_msg_size=new, allow_rollup_hdrs=True), stream(max_msg_size=old), 7)
    assert rules == TailRules(7, (), True, largest)
    assert TailRules.of(stream(), stream(), 7) == TailRules(7) == TailRules(7)


def test_headers_stay_as_they_are_but_for_those_of_the_first_arrival():
    own = ["Color: red", "Color: blue", "Nats-Msg-Id: 1", "Zone: sub"]
    spent = ["Nats-Expected-Stream: A", "Nats-Batch-Id: 1", "Nats-Stream-Source: A 1", "Leafwright-Tail: life 1 1"]
    assert tails.kept_headers(message(*own, *spent), keeps_rollup=False) == own


@pytest.mark.parametrize(("kind", "is_of_subject"), [("sub", True), ("SUB", True), ("all", False)])
def test_only_a_rollup_of_one_subject_is_kept_and_only_on_request(kind, is_of_subject):
    line = f"Nats-Rollup: {kind}"
    assert tails.rolls_up_its_subject(message(line)) is is_of_subject
    assert tails.kept_headers(message(line), keeps_rollup=True) == ([line] if is_of_subject else [])
    assert tails.kept_headers(message(line), keeps_rollup=False) == []


def test_a_header_block_has_one_byte_for_each_character():
    assert tails.header_block(["A: \xff", "A: 2"]) == b"NATS/1.0\r\nA: \xff\r\nA: 2\r\n\r\n"
    assert tails.header_block([]) == b""


def test_the_tails_subject_is_added_once_and_leaves_no_trace():
    config = {"name": "ALL", "subjects": ["A.>", "orders.>"], "max_age": 5, "template": ""}
    pattern = "_LEAFWRIGHT.tail.ALL.>"
    taking = tails.with_tail_subject(tails.with_tail_subject(config))
    transform = {"src": pattern, "dest": ">"}
    assert taking == {**config, "subjects": ["A.>", "orders.>", pattern], "subject_transform": transform}
    assert tails.without_tail_subject(taking) == config


def test_a_users_own_transform_is_not_taken_for_the_tails():
    config = {"name": "ALL", "subjects": ["a"], "subject_transform": {"src": "a", "dest": "b"}}
    assert tails.without_tail_subject(config) == config


def test_a_message_that_a_mirror_stored_under_a_lower_sequence_is_not_sent_again():
    renumbered = [Envelope(9, 12, "k.12"), Envelope(10, 13, "k.13")]
    assert tails.survey(OLD, renumbered, 10, PLAIN, START).unsent == [11, 14]


def test_a_tail_that_begins_at_the_first_sequence_is_sent_whole():
    assert survey([newer(1)], last=1, old=[Envelope(1, 1, "k.a")]) == {"unsent": [1]}


def test_the_last_of_a_longer_batch_may_have_come_without_a_header():
    assert survey([newer(16, "k.13")], sending=13, after=15) == {"unsent": [11, 12, 13, 14], "unsure": 1}


def test_messages_from_before_a_batch_are_not_in_doubt():
    assert survey([], last=30, done=12, sending=13, after=20) == {"unsent": [11, 12, 13, 14], "unsure": 1}


@pytest.mark.parametrize(("limit", "over"), [(0, 0), (1, 2), (2, 1), (3, 0)])
def test_newer_messages_are_counted_with_those_that_a_limit_per_subject_gives_up(limit, over):
    new = [newer(11, "k.11"), newer(12, "k.11"), newer(13)]
    assert tails.survey(OLD, new, 13, TailRules(10, per_subject=limit), START).newer == tails.Newer(3, 2, over)
