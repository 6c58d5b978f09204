"""Which messages of an older backup a stream's own limits and retention account for."""

import base64

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND, epoch_nanoseconds
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.sequences import Sequences
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import generations
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.generations import Envelope
from tests.support.stored import stamp
from tests.unit.infos import backup, consumer, span, stream

OBJECTS = {"name": "OBJ_files", "allow_rollup_hdrs": True}
BUCKET = {"name": "KV_prices", "allow_rollup_hdrs": True}
OLD = backup(created=stamp(0))


def snapshot(holds=range(1, 11), consumers=(), after=None, **options):
    info = stream(holds=holds, **options)
    found = {"sequences": Sequences.of(holds), "consumers_after": {one["name"]: one for one in consumers}}
    return {**info, "info_after": after or info, **found}


def unexplained(new, old=OLD, now=20):
    return list(generations.unexplained(old, new, epoch_nanoseconds(stamp(now))))


def restored(sha256):
    return {ownership.RESTORED: f"{sha256} 10 1"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param(OLD, snapshot(), False, id="unchanged"),
        pytest.param(OLD, snapshot(span(1, 11)), False, id="grown"),
        pytest.param(OLD, snapshot(span(1, 9)), True, id="behind its backup"),
        pytest.param(OLD, snapshot(created=5), True, id="created anew"),
        pytest.param(OLD, snapshot(created=-5), True, id="created anew by a slow clock"),
        pytest.param(backup(), snapshot(created=5), False, id="the backup names no life"),
        pytest.param(OLD, snapshot(created=5, marks=restored("abc")), False, id="restored from this backup"),
        pytest.param(OLD, snapshot(marks=restored("aaa")), True, id="restored from another"),
        pytest.param(OLD, snapshot(marks=restored("zzz")), True, id="restored from a third"),
        pytest.param(backup(stream(marks=restored("x"))), snapshot(marks=restored("x")), False, id="restored before"),
    ],
)
def test_another_life_of_the_stream_is_noticed(old, new, expected):
    assert generations.is_other_life(old, new) is expected


@pytest.mark.parametrize(
    ("last", "created", "expected"), [(9, 0, True), (10, 0, False), (11, 0, False), (9, 5, False), (9, -5, False)]
)
def test_another_runs_backup_is_ahead_only_within_the_same_life(last, created, expected):
    assert generations.is_ahead(OLD, snapshot(span(1, last), created=created)) is expected


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        pytest.param(snapshot(span(1, 15)), [], id="nothing is gone"),
        pytest.param(snapshot((), max_msgs=5), span(1, 10), id="purged"),
        pytest.param(snapshot([1, 2, *span(4, 10)]), [3], id="one deleted"),
        pytest.param(snapshot(span(6, 15), max_msgs=10), [], id="at max_msgs"),
        pytest.param(snapshot(span(6, 15), max_msgs=9), [], id="over max_msgs"),
        pytest.param(snapshot([15], max_msgs=1), [], id="at a max_msgs of one"),
        pytest.param(snapshot(span(6, 15), max_msgs=11), span(1, 5), id="below max_msgs"),
        pytest.param(snapshot(span(6, 15), max_msgs=0, max_bytes=0), span(1, 5), id="zero is no limit"),
        pytest.param(snapshot(span(6, 15), max_msgs=10, discard="new"), span(1, 5), id="it discards new messages"),
        pytest.param(snapshot([6, *span(8, 16)], max_msgs=10), [7], id="a hole behind the limit"),
        pytest.param(snapshot(span(6, 15), max_bytes=1200), [], id="within two messages of max_bytes"),
        pytest.param(snapshot(span(6, 15), max_bytes=1201), span(1, 5), id="further below max_bytes"),
        pytest.param(snapshot(span(6, 105), max_bytes=10500), [], id="within a twentieth of max_bytes"),
        pytest.param(snapshot(span(6, 105), max_bytes=10501), span(1, 5), id="further below a large max_bytes"),
        pytest.param(snapshot(span(6, 14), max_msgs=10, after=stream(holds=span(8, 17))), [], id="full afterwards"),
    ],
)
def test_only_a_limit_that_is_reached_explains_missing_messages(new, expected):
    assert unexplained(new) == expected


@pytest.mark.parametrize(
    ("holds", "now", "expected"),
    [
        ((), 109, span(1, 10)),
        ((), 110, []),
        ((), 111, []),
        (span(6, 15), 104, span(1, 5)),
        (span(6, 15), 104.995, span(1, 5)),
        (span(6, 15), 105, []),
        (span(6, 15), 106, []),
    ],
)
def test_max_age_explains_them_once_the_backup_or_the_streams_first_message_is_that_old(holds, now, expected):
    assert unexplained(snapshot(holds, max_age=100 * SECOND), now=now) == expected


@pytest.mark.parametrize(
    ("retention", "deliveries", "settled", "is_explained"),
    [
        ("limits", [12], 0, False),
        ("workqueue", [12], 0, True),
        ("workqueue", [7, 6], 0, True),
        ("workqueue", [11], 0, False),
        ("workqueue", [30], 18, True),
        ("workqueue", [29], 18, False),
        ("workqueue", [18], 18, False),
        ("workqueue", [12], 18, True),
        ("interest", [10], 0, True),
        ("interest", [9], 0, False),
        ("interest", [], 0, False),
    ],
)
def test_only_enough_deliveries_since_the_backup_explain_what_a_queue_has_dropped(
    retention, deliveries, settled, is_explained
):
    """Twelve messages are gone, of which the backup has ten."""
    consumers = [consumer(f"c{index}", delivered=count) for index, count in enumerate(deliveries)]
    old = backup(settled_deliveries={"c0": settled}) if settled else backup()
    assert unexplained(snapshot(span(13, 15), consumers, retention=retention), old) == (
        [] if is_explained else span(1, 10)
    )


def test_deliveries_that_wait_for_an_acknowledgement_are_not_settled():
    assert generations.settled_deliveries({"billing": consumer(delivered=9, waiting=2)}) == {"billing": 7}


@pytest.mark.parametrize(
    ("config", "ttl", "age", "is_kept"),
    [
        ({}, "", 99, True),
        ({"max_age": 10 * SECOND}, "", 9, True),
        ({"max_age": 10 * SECOND}, "", 10, False),
        ({"max_age": 10 * SECOND}, "", 11, False),
        ({}, "5", 99, True),
        ({"allow_msg_ttl": True}, "", 99, True),
        ({"allow_msg_ttl": True}, "5", 4, True),
        ({"allow_msg_ttl": True}, "5", 5, False),
        ({"allow_msg_ttl": True}, "1m", 59, True),
        ({"allow_msg_ttl": True}, "1m", 60, False),
        ({"allow_msg_ttl": True, "max_age": 10 * SECOND}, "never", 99, True),
    ],
)
def test_a_message_has_expired_by_max_age_or_by_its_own_ttl(config, ttl, age, is_kept):
    headers = f"NATS/1.0\r\nNats-TTL: {ttl}\r\n\r\n".encode() if ttl else b""
    envelope = Envelope(1, 3 * SECOND, b"a", headers)
    found = generations.subjects_of_unexpired({"name": "ALL", **config}, [envelope], (3 + age) * SECOND)
    assert found == (("a",) if is_kept else ())


def test_only_an_object_stores_chunks_are_left_out():
    subjects = ("$O.files.A.x", "$O.files.C.chunk", "$O.files.M.name")
    envelopes = [Envelope(1, 0, subject.encode(), b"") for subject in subjects]
    assert generations.subjects_of_unexpired(OBJECTS, envelopes, 0) == ("$O.files.A.x", "$O.files.M.name")
    for config in (BUCKET, {"name": "OBJ_files"}):
        assert generations.subjects_of_unexpired(config, envelopes, 0) == subjects


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, False),
        ({"max_msgs_per_subject": -1}, False),
        ({"max_msgs_per_subject": 0}, False),
        ({"max_msgs_per_subject": 1}, True),
        (BUCKET, True),
    ],
)
def test_a_limit_per_subject_or_a_rollup_can_replace_a_message(config, expected):
    assert generations.replaces_by_subject(config) is expected


@pytest.mark.parametrize(
    ("config", "headers", "data", "expected"),
    [
        (BUCKET, b"Nats-Rollup: sub", b"value", True),
        (BUCKET, b"", b"value", False),
        (BUCKET, b"KV-Operation: PURGE\r\nNats-Rollup: sub", b"", False),
        (OBJECTS, b"Nats-Rollup: sub", b'{"size": 5}', True),
        (OBJECTS, b"Nats-Rollup: sub", b'{"deleted": true}', False),
        (OBJECTS, b"Nats-Rollup: sub", b"not JSON", False),
        (OBJECTS, b"Nats-Rollup: sub", b"5", False),
    ],
)
def test_a_rollup_is_a_replacement_unless_it_purges_a_key_or_an_object(config, headers, data, expected):
    stored = {"hdrs": base64.b64encode(headers), "data": base64.b64encode(data)}
    assert generations.is_replacement(config, stored) is expected


def test_a_time_is_written_to_the_nanosecond():
    assert generations.time_text(86_400 * SECOND + 5) == "1970-01-02T00:00:00.000000005Z"


def test_a_stream_that_was_purged_to_its_end_is_at_no_limit():
    assert unexplained(snapshot((), state={"first_seq": 11, "last_seq": 10}, max_msgs=5)) == span(1, 10)


def test_a_config_without_max_age_explains_nothing_by_age():
    purged = snapshot(span(6, 15))
    del purged["config"]["max_age"]
    assert unexplained(purged) == span(1, 5)


def test_three_generations_are_kept_by_default():
    assert generations.DEFAULT_KEEP == 3


@pytest.mark.parametrize(
    ("config", "header", "left"),
    [
        ({"max_msgs_per_subject": 1}, b"Tag: sub", [4, 5]),
        ({"max_msgs_per_subject": 2}, b"Nats-Rollup: sub", [2, 3, 4, 5]),
        ({"allow_rollup_hdrs": True}, b"Nats-Rollup: sub", [2, 4, 5]),
        ({"allow_rollup_hdrs": True}, b"Nats-Rollup: ALL", [4, 5]),
        ({"allow_rollup_hdrs": True}, b"Nats-Rollup: subway", [1, 2, 3, 4, 5]),
        ({"allow_rollup_hdrs": True}, b"X-Nats-Rollup: sub", [1, 2, 3, 4, 5]),
    ],
)
def test_a_message_replaces_others_by_the_limit_of_its_subject_or_by_a_rollup(config, header, left):
    subjects = {1: b"a", 2: b"b", 3: b"a", 4: b"a", 5: b"b"}
    headers = {4: b"NATS/1.0\r\n" + header + b"\r\n\r\n"}
    envelopes = [Envelope(number, 0, subject, headers.get(number, b"")) for number, subject in subjects.items()]
    assert list(generations.not_replaced(config, envelopes)) == left
