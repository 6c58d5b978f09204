"""The config under which a backup is uploaded, and the consumers that are created afterwards."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import backups, uploading
from tests.unit.infos import account, backup, consumer, stream

FILLERS = 1000 * (100 + len("_LEAFWRIGHT.unlinked.ALL"))
RESERVED = 1000 + FILLERS


def test_an_upload_is_shut_marked_and_free_of_limits():
    limits = {"max_msgs": 5, "max_bytes": 500, "max_msg_size": 50}
    locks = ("discard_new_per_subject", "sealed", "deny_purge", "no_ack")
    final = stream(subjects=["a"], max_age=9, marks={ownership.RESTORED: "x"}, **limits, **dict.fromkeys(locks, True))
    expected = stream(
        subjects=["_LEAFWRIGHT.unlinked.ALL"],
        max_age=9,
        marks={ownership.RESTORING: '{"same_to": 3, "upload": "abc"}'},
        **dict.fromkeys(limits, -1),
        **dict.fromkeys(locks, False),
    )
    assert uploading.upload_config(final["config"], backup(), account(), {"same_to": 3}) == expected["config"]


def test_an_account_that_requires_max_bytes_gets_room_for_the_backup_and_for_fillers():
    live = account(account={"limits": {"max_bytes_required": True}})
    large = backup(stream(state={"bytes": 100_000}))
    assert uploading.upload_config(stream()["config"], large, live, {})["max_bytes"] == 100_000 + FILLERS


@pytest.mark.parametrize(
    ("options", "most"),
    [({}, 900_000), ({"sequences": "1-10"}, 100_000), ({"is_archive": True}, 100_000)],
)
def test_a_tar_whose_size_may_be_too_low_gets_room_for_all_that_its_stream_could_hold(options, most):
    live = account(account={"limits": {"max_bytes_required": True}})
    saved = backup(stream(max_bytes=900_000, state={"bytes": 100_000}), **options)
    assert uploading.upload_config(stream()["config"], saved, live, {})["max_bytes"] == most + FILLERS


@pytest.mark.parametrize(
    ("allowed", "reserved", "faults"),
    [(-1, RESERVED, 0), (RESERVED + 1, RESERVED, 0), (5000, 5000, 0), (1000, 1000, 0), (999, RESERVED, 1)],
)
def test_an_upload_keeps_to_the_limit_for_one_stream_or_is_refused(allowed, reserved, faults):
    live = account(account={"limits": {"max_bytes_required": True, "storage_max_stream_bytes": allowed}})
    assert uploading.upload_config(stream()["config"], backup(), live, {})["max_bytes"] == reserved
    assert len(list(uploading.room_faults(stream()["config"], backup(), live))) == faults


@pytest.mark.parametrize(
    ("is_required", "version", "needed"),
    [
        (False, Version(2, 14), 1000),
        (True, Version(2, 14), RESERVED + 1000),
        (True, Version(2, 15), RESERVED),
        (True, Version(2, 15, 1), RESERVED),
    ],
)
def test_the_upload_has_to_fit_beside_the_other_streams_but_not_beside_the_one_it_replaces(
    is_required, version, needed
):
    def faults(room):
        streams = stream(max_bytes=9000), stream("AA", max_bytes=200), stream("ZZ", max_bytes=100)
        limits = {"max_storage": room, "max_bytes_required": is_required}
        live = account(*streams, version=version, account={"limits": limits})
        return list(uploading.room_faults(stream(max_bytes=9000)["config"], backup(), live))

    assert faults(needed + 300) == []
    (fault,) = faults(needed + 299)
    assert fault.startswith(f"the upload needs {needed} bytes")


@pytest.mark.parametrize(
    ("billing", "position"),
    [
        (consumer(delivered=8, floor=3), 3),
        (consumer(delivered=8, floor=0), 0),
        (consumer(delivered=8, floor=0, opt_start_seq=6), 5),
        (consumer(delivered=8, floor=0, opt_start_seq=7), 6),
        (consumer(delivered=8, floor=0, ack_policy="none"), 8),
    ],
)
def test_a_consumer_that_the_snapshot_lacked_goes_on_after_what_it_had_acknowledged(billing, position):
    saved = backup(consumers=backups.positions({"billing": billing, "audit": consumer("audit")}))
    assert uploading.consumers_to_create(saved, ["audit"]) == {"billing": (position, billing["config"])}


def test_a_backup_without_a_manifest_lists_no_consumers():
    assert uploading.consumers_to_create(backup(), []) == {}
