"""Work records: where a run keeps its lease on a stream, and what it has left unfinished there.

A work record is an empty stream beside the stream that is worked on, so it outlives a delete of that stream. Its
metadata is a stored format. The lease is a consumer of the record, which the server deletes if it is not renewed.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from ..nats.schema import JSON
from ..topology import derived_names
from . import ownership
from .snapshot import AccountSnapshot

RESTORE, MIRROR = "restore", "mirror"
# Stands in for a stream's name in the lease on a cluster's members and on the places of its replicas.
MEMBERS = "(the cluster)"


@dataclass(frozen=True)
class Lease:
    """One run's claim on one stream. `holder` names the run to people, and `token` tells it from every other run."""

    stream: str
    token: int
    holder: str
    seconds: int
    # How many replicas its work record should get, if it has to be created.
    replicas: int = 1

    @property
    def record(self) -> str:
        return derived_names.work_record(self.stream)

    @property
    def what(self) -> str:
        return "the cluster's nodes" if self.stream == MEMBERS else f"stream {self.stream}"


def split_records(infos: Mapping[str, JSON]) -> tuple[dict[str, JSON], dict[str, JSON]]:
    """An account's own streams, and its work records by the name of the stream that each is about."""
    streams, records = {}, {}
    for name, info in infos.items():
        subject_of_work = ownership.metadata(info).get(ownership.WORK_ON, "")
        if subject_of_work and name == derived_names.work_record(subject_of_work):
            records[subject_of_work] = info
        else:
            streams[name] = info
    for info in streams.values():
        for key, note in ownership.metadata(info).items():
            if key.startswith(ownership.WORK_OF_NEIGHBOUR):
                name = key.removeprefix(ownership.WORK_OF_NEIGHBOUR)
                records[name] = _with_note(records.get(name, {"config": {}, "state": {"consumer_count": 0}}), note)
    return streams, records


def _with_note(record: JSON, note: str) -> JSON:
    """A record's own note is the later one."""
    metadata = {ownership.WORK_UNFINISHED: note, **ownership.metadata(record)}
    return {**record, "config": {**record["config"], "metadata": metadata}}


def neighbours_with_note(live: AccountSnapshot, stream: str, note: JSON | None) -> list[JSON]:
    """The configs with which another stream of ours keeps this note. With no note, none keeps one any longer.

    This stands in for a work record in an account that has no room for one. `live` has all of its streams.
    """
    key = ownership.WORK_OF_NEIGHBOUR + stream
    others = [info for name, info in sorted(live.streams.items()) if name != stream]
    keepers = [info for info in others if key in ownership.metadata(info)]
    if note and not keepers:
        keepers = [info for info in others if ownership.OWNER in ownership.metadata(info)][:1]
    return [ownership.with_marks(info["config"], {key: json.dumps(note) if note else ""}) for info in keepers]


def unfinished(live: AccountSnapshot, stream: str, kind: str) -> JSON:
    """What the stream's work record says of unfinished work of this kind. It is empty if there is none."""
    noted: JSON = json.loads(ownership.metadata(live.work.get(stream)).get(ownership.WORK_UNFINISHED, "{}"))
    return noted if noted.get("kind") == kind else {}


def is_being_restored(live: AccountSnapshot, stream: str) -> bool:
    """Whether a restore has closed, deleted or half filled this stream, and has not finished."""
    info = live.streams.get(stream)
    if ownership.RESTORING in ownership.metadata(info):
        return True
    noted = unfinished(live, stream, RESTORE)
    if not noted or not info:
        return bool(noted)
    # A run can also end before it touches the stream, or between its last step and its clearing of the record.
    restored = ownership.restored(info)
    is_untouched = info["created"] == noted["life"]
    return not is_untouched and not (restored and restored.sha256 == noted["sha256"])


def restores_under_way(live: AccountSnapshot) -> list[str]:
    return [name for name in sorted({*live.streams, *live.work}) if is_being_restored(live, name)]


def describe_restore(label: str, live: AccountSnapshot, stream: str) -> str:
    saved = unfinished(live, stream, RESTORE).get("saved")
    where = f" What it held before is saved in {saved}." if saved else ""
    return f"The restore of {label} has not finished.{where} Run the restore again."


def upload_of(info: JSON | None) -> str:
    """The checksum of the backup that is being uploaded into this stream. It is empty for any other stream."""
    mark = ownership.metadata(info).get(ownership.RESTORING, "")
    return str(json.loads(mark).get("upload", "")) if mark.startswith("{") else ""
