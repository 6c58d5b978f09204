"""What a manifest says of a backup, and which servers can take it."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.sequences import Sequences
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import backups
from tests.unit.infos import backup, consumer, span, stream

BEFORE, SINCE, LATER = Version(2, 14, 6), Version(2, 15), Version(2, 15, 1)


def is_current(info, *consumers):
    saved = backup(fingerprint=backups.fingerprint(stream(), {"billing": consumer(delivered=3)}))
    return backups.is_current(saved, info, {one["name"]: one for one in consumers})


def test_a_backup_is_current_until_a_message_a_setting_or_a_durable_changes():
    billing = consumer(delivered=3)
    assert is_current(stream(), billing, consumer("passing", durable_name=""))
    for info in (stream(holds=span(1, 11)), stream(holds=[1, 10]), stream(created=1), stream(max_msgs=50)):
        assert not is_current(info, billing)
    for changed in (consumer(delivered=4), consumer(delivered=3, floor=2), consumer(delivered=3, waiting=1)):
        assert not is_current(stream(), changed)


def test_the_order_of_settings_does_not_change_the_fingerprint():
    both = {"a": consumer("a"), "b": consumer("b")}
    assert backups.fingerprint(stream(), both) == backups.fingerprint(stream(), dict(reversed(both.items())))


@pytest.mark.parametrize(
    ("settings", "manifest", "expected"),
    [
        ({"num_replicas": 1}, {}, False),
        ({"num_replicas": 1}, {"consumers": {}}, True),
        ({"num_replicas": 3}, {}, True),
        ({}, {}, True),
    ],
)
def test_an_older_backup_that_may_lack_a_consumer_is_not_current(settings, manifest, expected):
    info, consumers = stream(num_replicas=3), {"billing": consumer(**settings)}
    saved = backup(fingerprint=backups.fingerprint(info, consumers), **manifest)
    assert backups.is_current(saved, info, consumers) is expected


def test_the_manifest_lists_the_positions_of_durables():
    billing = consumer(delivered=8, floor=3)
    found = backups.positions({"billing": billing, "passing": consumer(durable_name="")})
    assert found == {"billing": {"config": billing["config"], "delivered": 8, "ack_floor": 3}}


def test_a_backups_sequences_come_from_its_manifest_or_else_from_its_state():
    text = backups.sequences_text(Sequences.of([1, 2, 3, 7]))
    assert (text, list(backups.sequences_of(backup(sequences=text)))) == ("1-3 7-7", [1, 2, 3, 7])
    assert list(backups.sequences_of(backup(stream(holds=[3, 6])))) == [3, 4, 5, 6]
    assert list(backups.sequences_of(backup(stream(holds=())))) == []


def test_removed_messages_include_those_that_came_and_went():
    assert backups.removed_between(stream(holds=span(4, 10))["state"], stream(holds=span(13, 15))["state"]) == 9


@pytest.mark.parametrize(("error", "said"), [(OSError(28, "No space left"), "No space left"), (OSError("odd"), "odd")])
def test_a_write_that_fails_names_the_stream_and_the_place(error, said):
    assert backups.cannot_write("ALL", "here", error).startswith(
        f"the backup of ALL could not be written to here: {said}."
    )


@pytest.mark.parametrize(("version", "is_refused"), [(BEFORE, True), (SINCE, False), (LATER, False)])
def test_memory_streams_archives_and_new_names_need_2_15(version, is_refused):
    assert bool(backups.snapshot_fault(stream(storage="memory"), version)) is is_refused
    assert bool(backups.restore_fault(backup(is_archive=True), "ALL", version)) is is_refused
    assert [bool(backups.restore_fault(backup(), name, version)) for name in ("AA", "ZZ")] == [is_refused] * 2
    assert backups.snapshot_fault(stream(), version) == backups.restore_fault(backup(), "ALL", version) == ""


@pytest.mark.parametrize(("manifest", "said"), [({"server_version": "2.15.1"}, "2.15.1,"), ({}, "2.15 or later,")])
def test_a_refused_archive_names_the_server_that_made_it(manifest, said):
    assert f"made by nats-server {said}" in backups.restore_fault(backup(is_archive=True, **manifest), "ALL", BEFORE)


@pytest.mark.parametrize(
    ("version", "retention", "floor", "first_seq", "is_told"),
    [
        ("2.10.26", "workqueue", 5, 5, True),
        ("2.11.11", "interest", 5, 3, True),
        ("2.12.2", "workqueue", 5, 3, True),
        ("2.11.12", "workqueue", 5, 3, False),
        ("2.12.3", "workqueue", 5, 3, False),
        ("2.10.26", "limits", 5, 3, False),
        ("2.10.26", "workqueue", 5, 6, False),
        ("2.10.26", "workqueue", 2, 1, False),
    ],
)
def test_an_older_server_keeps_what_is_acknowledged_during_a_snapshot(version, retention, floor, first_seq, is_told):
    info = stream(holds=range(first_seq, 11), retention=retention)
    snapshot = {
        "config": info["config"],
        "info_after": info,
        "consumers_before": {"billing": consumer(delivered=8, floor=2)},
        "consumers_after": {"billing": consumer(delivered=8, floor=floor)},
    }
    assert backups.may_have_left_acknowledged(snapshot, Version.parse(version)) is is_told
