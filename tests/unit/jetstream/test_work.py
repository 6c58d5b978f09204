"""What a work record says of a restore that was cut short."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership, work
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import derived_names
from tests.support.stored import stamp
from tests.unit.infos import account, stream

NOTE = {"kind": work.RESTORE, "life": stamp(0), "sha256": "abc", "saved": ""}


def test_a_record_needs_both_its_name_and_its_mark():
    name = work.Lease("ALL", 1, "a run", 15).record
    record = stream(name, marks={ownership.WORK_ON: "ALL"})
    others = {"COPIED": record, derived_names.work_record("OTHER"): stream(), "ALL": stream()}
    assert work.split_records({name: record, **others}) == (others, {"ALL": record})


def test_a_note_counts_only_for_its_stream_and_its_kind():
    live = account(noted=NOTE)
    assert work.unfinished(live, "ALL", work.RESTORE) == NOTE
    assert work.unfinished(live, "ALL", work.MIRROR) == work.unfinished(live, "OTHER", work.RESTORE) == {}


@pytest.mark.parametrize(
    ("info", "noted", "expected"),
    [
        pytest.param(None, None, False, id="missing"),
        pytest.param(stream(), None, False, id="plain"),
        pytest.param(stream(), NOTE, False, id="not touched yet"),
        pytest.param(stream(marks={ownership.RESTORING: "shut"}), None, True, id="closed"),
        pytest.param(None, NOTE, True, id="deleted"),
        pytest.param(stream(created=9), NOTE, True, id="created empty meanwhile"),
        pytest.param(stream(created=9, marks={ownership.RESTORED: "other 10 1"}), NOTE, True, id="another backup"),
        pytest.param(stream(created=9, marks={ownership.RESTORED: "abc 10 1"}), NOTE, False, id="finished"),
        pytest.param(None, {"kind": work.MIRROR}, False, id="a failover"),
    ],
)
def test_a_restore_is_under_way_from_its_first_change_to_its_last(info, noted, expected):
    live = account(info, noted=noted)
    assert work.is_being_restored(live, "ALL") is expected
    assert work.restores_under_way(live) == (["ALL"] if expected else [])


@pytest.mark.parametrize(("saved", "where"), [("", ""), ("old", " What it held before is saved in old.")])
def test_the_user_is_told_where_the_old_stream_is(saved, where):
    said = work.describe_restore("hub/A/ALL", account(noted={**NOTE, "saved": saved}), "ALL")
    assert said == f"The restore of hub/A/ALL has not finished.{where} Run the restore again."


@pytest.mark.parametrize(("mark", "sha256"), [("", ""), ("shut", ""), ('{"same_to": 3}', ""), ('{"upload": "a"}', "a")])
def test_only_an_upload_names_a_backup(mark, sha256):
    assert work.upload_of(stream(marks={ownership.RESTORING: mark})) == sha256
