"""Find out whether the previous backup has to be kept for good when a new backup takes its place."""

from __future__ import annotations

import os
from functools import partial

from .._client.archives.opening import open_archive
from .._client.dispatch import Dispatcher
from .._client.subject_counts import UnreplacedSubjects
from .._core.base import units
from .._core.base.errors import Failure
from .._core.jetstream.sequences import Sequences
from .._core.nats.schema import JSON
from .._core.recovery import generations
from .._core.recovery.backups import DATA, Backup
from .._core.topology.objects import Address

_UNREADABLE = "has a last backup that cannot be read"
_OTHER_LIFE = "was recreated or put back since its last backup"
_LOST = "has lost messages of its last backup that its limits and retention do not account for, as by a purge"


def reason_to_keep(dispatcher: Dispatcher, address: Address, old: Backup | None, snapshot: JSON) -> str:
    """Say why the old backup must not be rotated out, or return an empty text. `old` is None if it cannot be read."""
    if old is None:
        return _UNREADABLE
    if not old.state["messages"]:
        return ""
    if generations.is_other_life(old, snapshot):
        return _OTHER_LIFE
    # Messages expire by the server's clock.
    now = units.epoch_nanoseconds(snapshot["info_after"]["ts"])
    lacking = generations.unexplained(old, snapshot, now)
    if not lacking:
        return ""
    subjects = dispatcher.once(partial(_subjects, old, lacking, snapshot["config"], now))
    if subjects is None:
        return _UNREADABLE
    if subjects and generations.replaces_by_subject(snapshot["config"]):
        subjects = dispatcher.one(address.place, UnreplacedSubjects(address.name, subjects))
    return _LOST if subjects else ""


def _subjects(old: Backup, lacking: Sequences, config: JSON, now: int) -> tuple[str, ...] | None:
    """Read the subjects of those lacking messages that have not expired. Return None if the backup cannot be read."""
    try:
        with open_archive(os.path.join(old.directory, DATA), old.config, old.state) as archive:
            return generations.subjects_of_unexpired(config, archive.envelopes(lacking), now)
    except (Failure, OSError):
        return None
