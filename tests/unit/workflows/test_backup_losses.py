"""Why an older backup is kept for good, and when it may be rotated out."""

import contextlib
from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND, epoch_nanoseconds
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.sequences import Sequences
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.generations import Envelope
from ansible_collections.leafwright.nats.plugins.module_utils._workflows import backup_losses
from tests.support.stored import stamp
from tests.unit.infos import backup, span, stream
from tests.unit.pairs import OLD

SAVED = backup(created=stamp(0))
LOST = "has lost messages of its last backup that its limits and retention do not account for, as by a purge"
UNREADABLE = "has a last backup that cannot be read"


def envelopes(wanted):
    return (Envelope(number, epoch_nanoseconds(stamp(number)), f"k.{number}".encode(), b"") for number in wanted)


@pytest.fixture
def readable(monkeypatch):
    """The old backup's file has each message under a subject of its own."""
    archive = SimpleNamespace(envelopes=envelopes)
    monkeypatch.setattr(backup_losses, "open_archive", lambda *_file: contextlib.nullcontext(archive))


def reason(holds, old=SAVED, replaced=(), **options):
    """The server's clock stands at second 20. Newer messages have pushed out those on the `replaced` subjects."""

    def unreplaced(_place, work):
        return [subject for subject in work.subjects if subject not in replaced]

    info = {**stream(holds=holds, **options), "ts": stamp(20)}
    snapshot = {**info, "info_after": info, "sequences": Sequences.of(holds)}
    dispatcher = SimpleNamespace(once=lambda work: work(), one=unreplaced)
    return backup_losses.reason_to_keep(dispatcher, OLD, old, snapshot)


def test_a_backup_that_has_nothing_more_than_the_new_one_may_go():
    assert reason(span(1, 15)) == reason(span(6, 15), max_msgs=10) == ""
    assert reason([1], backup(stream(holds=()), created=stamp(5))) == ""


def test_a_backup_of_another_life_is_kept():
    assert reason(span(1, 15), created=5) == "was recreated or put back since its last backup"


def test_a_backup_with_purged_messages_is_kept(readable):
    assert reason(span(6, 15)) == LOST


def test_messages_that_have_expired_by_the_servers_clock_are_no_loss(readable):
    assert reason(span(8, 15), max_age=13 * SECOND) == ""
    assert reason(span(9, 15), max_age=13 * SECOND) == LOST


def test_a_value_is_no_loss_only_in_a_bucket_and_only_if_a_newer_one_replaced_it(readable):
    assert reason(span(3, 15), replaced=["k.1", "k.2"], max_msgs_per_subject=1) == ""
    assert reason(span(3, 15), replaced=["k.1"], max_msgs_per_subject=1) == LOST
    assert reason(span(3, 15), replaced=["k.1", "k.2"]) == LOST


@pytest.mark.parametrize("error", [Failure("it is cut."), OSError("it is gone.")])
def test_a_backup_that_cannot_be_read_is_kept(monkeypatch, error):
    def fail(*_file):
        raise error

    monkeypatch.setattr(backup_losses, "open_archive", fail)
    assert reason(span(6, 15)) == reason(span(1, 15), old=None) == UNREADABLE
