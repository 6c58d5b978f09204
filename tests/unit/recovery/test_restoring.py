"""Whether a stream may be restored, with which config, and where its links go on."""

import json
from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base import units
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import closing, ownership, sources, work
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.ownership import Handover, Replacement
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.warrants import Consent, FromBackup
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.restoring import in_order
from tests.support.stored import stamp
from tests.unit.infos import account, backup, consumer, span, stream
from tests.unit.recovery.restorations import ALL, INTO, LATER, SAVED_COPY, SUBJECTS, incoming, outgoing, restoration

IDLE = ["_LEAFWRIGHT.unlinked.ALL"]
ENDED = {"last_seq": 15, "messages": 15, "same_to": 10, "term": ""}
NOTE = {"kind": work.RESTORE, "life": stamp(0), "sha256": "abc", "saved": "old", "old": ENDED}


def restoring(mark, **options):
    return stream(marks={ownership.RESTORING: mark if isinstance(mark, str) else json.dumps(mark)}, **options)


def restored_at(second, last_seq, sha256="other", alike=""):
    return {ownership.RESTORED: f"{sha256} {last_seq} {units.epoch_nanoseconds(stamp(second))} {alike}"}


def problems_of(one):
    problems = Problems()
    one.check(problems)
    return list(problems.errors)


def test_a_restore_is_done_only_from_this_backup_and_to_its_end():
    assert restoration(stream(marks=restored_at(20, 10, "abc"))).is_done
    unfinished = {**restored_at(20, 10, "abc"), ownership.RESTORING: "shut"}
    for marks in ({}, restored_at(20, 10, "aaa"), restored_at(20, 10, "zzz"), unfinished):
        assert not restoration(stream(marks=marks)).is_done


def test_the_note_has_all_that_the_next_run_needs():
    assert restoration().note("old") == NOTE
    assert restoration(None, noted=NOTE).note("old") == {**NOTE, "life": ""}


def test_a_note_of_a_run_that_never_touched_the_stream_is_ignored():
    assert (restoration(noted=NOTE).noted, restoration(None, noted=NOTE).noted) == ({}, NOTE)


def test_the_old_stream_goes_by_consent_and_an_upload_by_its_backup():
    assert restoration(stream(created=4)).warrant == Consent("allow: [recreate]", stamp(4))
    assert restoration(restoring({"upload": "earlier"})).warrant == FromBackup("earlier")


def test_the_old_config_is_the_one_from_before_the_stream_was_closed():
    closed = ownership.with_marks(closing.closed(LATER["config"]), {ownership.RESTORING: "shut"})
    assert restoration({**LATER, "config": closed}).old_config == LATER["config"]


@pytest.mark.parametrize(
    ("info", "noted", "closed"),
    [
        (LATER, None, {}),
        (restoring("shut"), NOTE, {}),
        (restoring(ENDED), None, ENDED),
        (restoring({**ENDED, "upload": "abc"}), None, ENDED),
        (restoring({"upload": "abc"}), NOTE, ENDED),
        (None, NOTE, ENDED),
        (None, None, {}),
    ],
)
def test_where_the_old_stream_ended_outlives_it(info, noted, closed):
    assert restoration(info, noted=noted).closed_state == closed


@pytest.mark.parametrize(
    ("one", "same_to"),
    [
        pytest.param(restoration(), 10, id="the same life"),
        pytest.param(restoration(stream(created=20)), 10, id="created anew from the first number"),
        pytest.param(restoration(stream(created=20, first_seq=7)), 6, id="created anew within the backup"),
        pytest.param(restoration(stream(created=20, first_seq=8)), 7, id="created anew one later"),
        pytest.param(restoration(stream(created=10, first_seq=7)), 10, id="created before the backup ended"),
        pytest.param(restoration(stream(created=20, first_seq=30)), 10, id="created anew beyond the backup"),
        pytest.param(restoration(stream(marks=restored_at(20, 4))), 4, id="restored since from an older backup"),
        pytest.param(restoration(stream(marks=restored_at(5, 4))), 10, id="restored before the backup"),
        pytest.param(restoration(restoring({**ENDED, "same_to": 12})), 10, id="closed for a later backup"),
        pytest.param(restoration(restoring({**ENDED, "same_to": 3})), 3, id="closed for an earlier backup"),
        pytest.param(
            restoration(outgoing=[outgoing(9, handover=Handover({}, 9, 9, Replacement(5, 6)))]), 5, id="detached"
        ),
        pytest.param(restoration(outgoing=[outgoing(9, handover=Handover({}, 9, 9))]), 10, id="handed over"),
    ],
)
def test_the_last_sequence_that_means_the_same_in_the_backup_and_the_stream(one, same_to):
    assert one.old_state["same_to"] == same_to


def test_a_missing_stream_ended_nowhere():
    assert restoration(None).old_state == {"last_seq": 0, "messages": 0, "same_to": 10, "term": ""}


@pytest.mark.parametrize(("live", "saved"), [("3 a", "2 b"), ("2 b", "3 a")])
def test_a_restore_does_not_lower_the_term(live, saved):
    one = restoration(stream(marks={ownership.TERM: live}), backup(stream(marks={ownership.TERM: saved})))
    assert one.final_config()["metadata"][ownership.TERM] == "3 a"


@pytest.mark.parametrize(
    ("saved", "links", "expected"),
    [
        (backup(stream(mirror=INTO.source)), [], True),
        (SAVED_COPY, [incoming()], True),
        (SAVED_COPY, [incoming(holds=span(10, 20))], True),
        (SAVED_COPY, [incoming(holds=span(12, 20))], False),
        (SAVED_COPY, [incoming(retention="workqueue")], False),
        (SAVED_COPY, [], False),
        (SAVED_COPY, [incoming(), incoming()], False),
        (backup(stream()), [incoming()], False),
        (backup(stream(sources=[INTO.source, {"name": "THEIRS"}])), [incoming()], False),
        (backup(stream(sources=[INTO.source], **SUBJECTS)), [incoming()], False),
    ],
)
def test_only_one_origin_that_still_has_everything_refills_under_the_same_numbers(saved, links, expected):
    one = restoration(saved=saved, incoming=links)
    assert one.refills_alike is expected
    assert (one.replacement(10) == Replacement.same_numbers()) is expected


@pytest.mark.parametrize(
    ("origin", "saved_at"),
    [
        ({"messages": 0, "first_seq": 21, "first_ts": "0001-01-01T00:00:00Z"}, stamp(10)),
        ({"first_seq": 15, "first_ts": stamp(10).replace("Z", ".5Z")}, stamp(10)),
    ],
)
def test_an_origin_that_has_dropped_later_messages_does_not_refill_alike(origin, saved_at):
    saved = backup(stream(sources=[INTO.source], state={"last_ts": saved_at}))
    assert not restoration(saved=saved, incoming=[incoming(state=origin)]).refills_alike


def test_a_stream_is_padded_to_its_furthest_mirror_or_consumer():
    links = [outgoing(12, is_mirror=True), outgoing(None, is_mirror=True), outgoing(15)]
    assert restoration(outgoing=links).padded_to == 12
    assert restoration(outgoing=links[1:]).padded_to == 0
    assert restoration(outgoing=links, uploaded=account(consumers=[consumer(delivered=13)])).padded_to == 13
    assert restoration(saved=SAVED_COPY, incoming=[incoming()], outgoing=links).padded_to == 0


@pytest.mark.parametrize(
    ("info", "link", "expected"),
    [
        (LATER, outgoing(14, is_mirror=True), True),
        (stream(holds=[1]), outgoing(None, is_mirror=True), True),
        (LATER, outgoing(15, is_mirror=True), False),
        (LATER, outgoing(16, is_mirror=True), False),
        (LATER, outgoing(14), False),
        (LATER, outgoing(14, is_mirror=True, filter_subject="orders.x"), False),
        (None, outgoing(0, is_mirror=True), False),
    ],
)
def test_only_a_whole_mirror_that_is_behind_is_waited_for(info, link, expected):
    assert restoration(info, outgoing=[link]).has_lagging_mirror is expected


@pytest.mark.parametrize(
    ("one", "last_seq", "expected"),
    [
        (restoration(), 10, (10, 11, 15)),
        (restoration(), 11, (11, 12, 15)),
        (restoration(None), 10, (10, 11, 10)),
        (restoration(outgoing=[outgoing(13, is_mirror=True)]), 10, (10, 14, 15)),
        (restoration(stream(holds=span(1, 15), marks=restored_at(20, 5))), 10, (5, 6, 15)),
    ],
)
def test_copies_go_on_at_the_first_message_that_is_new_to_them(one, last_seq, expected):
    assert one.replacement(last_seq) == expected


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (incoming(9, marks=restored_at(11, 5)), [Replacement(5, 6, 9)]),
        (incoming(3, marks=restored_at(11, 6)), [Replacement(6, 7, 6)]),
        (incoming(9, marks=restored_at(11, 5, alike="alike")), [Replacement.same_numbers()]),
        (incoming(9, marks=restored_at(10, 5)), []),
        (incoming(9, marks=restored_at(9, 5)), []),
        (incoming(0, marks=restored_at(11, 5)), []),
        (incoming(9, copy=stream(mirror=INTO.source), marks=restored_at(11, 5)), []),
        (incoming(9), []),
    ],
)
def test_an_origin_that_was_restored_after_the_backup_is_handed_over(link, expected):
    marked = stream(marks=restoration().handovers([link]))
    assert [one.replacement for one in ownership.handovers(marked).values()] == expected


def test_the_final_config_is_the_backups_with_this_sites_name_and_replicas():
    saved = backup(stream("OTHER", max_msgs=50, num_replicas=3, marks={ownership.RESTORING: "shut"}, **SUBJECTS))
    config = restoration(saved=saved, config={"num_replicas": 1, "max_msgs": 5}).final_config()
    assert config == stream(max_msgs=50, sources=[], marks={ownership.RESTORED: "abc 10 77"}, **SUBJECTS)["config"]


@pytest.mark.parametrize(("linked", "names"), [(True, ["THEIRS"]), (False, ["FORMER", "THEIRS"])])
def test_the_sources_of_links_are_left_for_the_next_plan(linked, names):
    former = {"name": "FORMER"}
    marks = {f"{ownership.LINK}hub/A/FORMER": f"{sources.fingerprint(former)} former"}
    saved = backup(stream(sources=[INTO.source, former, {"name": "THEIRS"}], marks=marks))
    config = restoration(saved=saved, incoming=[incoming()], linked=linked).final_config()
    assert ([source["name"] for source in config["sources"]], config.get("subjects")) == (names, None)


@pytest.mark.parametrize(
    ("one", "subjects"),
    [
        (restoration(config=SUBJECTS), IDLE),
        (restoration(config=SUBJECTS, linked=False), ["orders.>"]),
        (restoration(saved=SAVED_COPY, incoming=[incoming()]), IDLE),
        (restoration(saved=backup(stream(mirror=INTO.source))), None),
    ],
)
def test_a_stream_stays_shut_if_a_plan_opens_it_or_if_nothing_feeds_it(one, subjects):
    assert one.final_config().get("subjects") == subjects


def test_the_upload_remembers_where_the_old_stream_ended():
    assert json.loads(restoration().upload_config()["metadata"][ownership.RESTORING]) == {**ENDED, "upload": "abc"}


def test_a_stream_that_exists_is_replaced_only_with_consent():
    (problem,) = problems_of(restoration(allow=()))
    assert "hub/A/ALL exists, and a restore deletes its 15 messages" in problem
    for one in (restoration(), restoration(None, allow=()), restoration(restoring("shut"), allow=())):
        assert problems_of(one) == []


MIRRORING = incoming(link=replace(INTO, mirror=True))
MANAGED = replace(INTO, wiring=INTO.wiring._replace(kind="managed"))
TIGHT = replace(restoration(), live=account(LATER, account={"limits": {"max_storage": 999}}))
RIVAL = replace(restoration(), live=account(LATER, stream("RIVAL", subjects=["orders.x"])))


@pytest.mark.parametrize(
    ("one", "said"),
    [
        (restoration(saved=backup(is_archive=True)), "cannot read it"),
        (TIGHT, "the upload needs 1000 bytes"),
        (restoration(incoming=[MIRRORING]), "the backup is of a plain stream, and the topology has a mirror"),
        (restoration(saved=backup(stream(mirror=INTO.source))), "the backup is of a mirror"),
        (restoration(incoming=[incoming(link=MANAGED, consumer=consumer(), retention="interest")]), "durable first"),
        (RIVAL, "That is about the backup of hub/A/ALL"),
        (restoration(config={"max_msgs": 5}), "That is about the backup of hub/A/ALL"),
        (restoration(config={"storage": "memory"}), "That is about the backup of hub/A/ALL"),
    ],
)
def test_what_would_fail_or_cut_later_is_refused_before_anything_is_deleted(one, said):
    (problem,) = problems_of(one)
    assert said in problem
    assert "Recreating the stream" not in problem


@pytest.mark.parametrize(
    "one",
    [
        restoration(saved=backup(stream(mirror=INTO.source)), linked=False),
        restoration(saved=backup(stream(sealed=True, **SUBJECTS))),
        restoration(incoming=[incoming(link=MANAGED, retention="interest")]),
        restoration(incoming=[incoming(link=MANAGED, consumer=consumer(), retention="workqueue")]),
        restoration(incoming=[incoming(consumer=consumer(), retention="interest")]),
    ],
)
def test_their_harmless_neighbours_are_not_refused(one):
    assert problems_of(one) == []


def chain(origins, existing):
    """The order in which these streams are restored. `origins` gives the stream that each copies."""
    due = []
    for name, origin in origins.items():
        link = replace(INTO, wiring=INTO.wiring._replace(origin=ALL._replace(name=origin)))
        one = restoration(stream(name) if name in existing else None, incoming=[incoming(link=link)])
        due.append(replace(one, stream=replace(one.stream, address=ALL._replace(name=name))))
    return "".join(one.stream.address.name for one in in_order(due))


@pytest.mark.parametrize(("existing", "order"), [("ABCD", "ABCD"), ("", "DCBA"), ("AC", "DBAC"), ("BCD", "ABCD")])
def test_missing_copies_come_before_their_origins_and_existing_ones_after(existing, order):
    assert chain({"C": "B", "B": "A", "D": "C", "A": "X"}, existing) == order


def test_a_ring_of_links_has_an_order_too():
    assert chain({"A": "B", "B": "A"}, "AB") == "AB"


def test_a_stream_with_an_earlier_name_is_a_rival_too():
    (problem,) = problems_of(replace(restoration(), live=account(LATER, stream("AAA", subjects=["orders.x"]))))
    assert "AAA" in problem


def test_a_missing_stream_is_not_restored_only_to_be_recreated():
    (problem,) = problems_of(restoration(None, allow=(), config={"storage": "memory"}))
    assert "That is about the backup of hub/A/ALL" in problem


@pytest.mark.parametrize("key", ["max_msgs", "max_bytes", "max_age", "max_msgs_per_subject", "max_msg_size"])
@pytest.mark.parametrize(
    ("saved", "declared", "limit"), [(50, 51, 51), (50, -1, -1), (50, 0, 0), (50, 49, 50), (-1, 5, -1)]
)
def test_a_limit_that_was_raised_since_the_backup_holds_from_the_start(key, saved, declared, limit):
    assert restoration(saved=backup(stream(**{key: saved})), config={key: declared}).final_config()[key] == limit
