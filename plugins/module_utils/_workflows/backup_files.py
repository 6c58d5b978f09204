"""Read and write a backup's directory and its older generations.

A backup is read with every check that needs no server. A new backup is only put in place once it is whole.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator

from .._client.file_checksum import sha256_of
from .._core.base import units
from .._core.base.errors import Failure
from .._core.nats.schema import JSON
from .._core.recovery.backups import ARCHIVE_MAGIC, DATA, DESCRIPTION, FORMAT, MANIFEST, Backup
from .._core.recovery.generations import time_text

# Endings of the folders beside a backup. A stream's name has no dot, so none of them is another stream's directory.
_PARTIAL = ".partial"  # A backup that is still being written.
_REPLACED = ".replaced"  # The old backup, for the moment in which the new one takes its place.
_ROTATED = ".at-"  # An older generation, which is deleted when there are too many.
_KEPT = ".before-"  # An older generation that is kept for good.
_STAMP = r"\d{8}T\d{6}Z(-\d+)?"
# A partial directory that has not been written to for this long is from a run that was killed.
_ABANDONED_SECONDS = 24 * 3600
_STATE = {"messages", "bytes", "first_seq", "last_seq", "first_ts", "last_ts"}


def stream_name(directory: str) -> str:
    return str(_description(_in_place(directory))["config"]["name"])


def read(directory: str) -> Backup:
    """Read the backup in a directory. Fail if it is missing, cut or corrupt."""
    directory = _in_place(directory)
    data = os.path.join(directory, DATA)
    described = _description(directory)
    manifest = _document(directory, MANIFEST)
    config = described["config"]
    state = described["state"]
    if manifest and manifest.get("format") != FORMAT:
        raise Failure(f"{os.path.join(directory, MANIFEST)} has a format that this release does not know.")
    checksum = sha256_of(data)
    if manifest and (checksum, _digest(described)) != (manifest.get("sha256"), manifest.get("description_sha256")):
        raise Failure(f"the backup in {directory} is cut or corrupt: it does not match its checksum. Use another.")
    with open(data, "rb") as file:
        # The start of the content stands uncompressed, after the few bytes that frame it.
        is_archive = ARCHIVE_MAGIC in file.read(64)
    return Backup(directory, config, state, checksum, is_archive, bool(manifest), manifest)


def read_if_good(directory: str) -> Backup | None:
    try:
        return read(directory)
    except Failure:
        return None


def generation_before(directory: str, epoch_ns: int) -> str:
    """Find the folder of the newest generation that is older than this time. Fail if there is none."""
    folders = [_in_place(directory), *_beside(directory, f"({re.escape(_ROTATED)}|{re.escape(_KEPT)}){_STAMP}")]
    times = {folder: made_at(folder) for folder in folders if os.path.isfile(os.path.join(folder, DATA))}
    older = [folder for folder in times if times[folder] < epoch_ns]
    if not older:
        oldest = f" The oldest is from {time_text(min(times.values()))}." if times else ""
        raise Failure(f"there is no backup in {directory} from before {time_text(epoch_ns)}.{oldest}")
    return max(older, key=times.__getitem__)


def made_at(folder: str) -> int:
    """Tell when a generation was made. A backup of the `nats` CLI has only the time of its file."""
    try:
        return units.epoch_nanoseconds(_document(folder, MANIFEST)["time"])
    except (Failure, KeyError, ValueError):
        data = os.path.join(folder, DATA)
        return os.stat(data if os.path.exists(data) else folder).st_mtime_ns


def identity(directory: str) -> str:
    """Return a text that changes when another backup takes the newest one's place. It is empty if there is none."""
    folder = _in_place(directory)
    if not os.path.isdir(folder) or not os.listdir(folder):
        return ""
    return f"{os.stat(folder).st_ino} {made_at(folder)}"


def begin(directory: str) -> str:
    """Make a folder for a new backup beside the old one, and return that folder."""
    parent, name = os.path.split(directory)
    _make_private(parent)
    for folder in _beside(directory, re.escape(_PARTIAL) + r"(-\w+)?"):
        # The run that writes this folder may finish, and rename it, at any moment.
        with contextlib.suppress(FileNotFoundError):
            if time.time() - made_at(folder) / units.SECOND > _ABANDONED_SECONDS:
                abandon(folder)
    return tempfile.mkdtemp(prefix=f"{name}{_PARTIAL}-", dir=parent)


def abandon(partial: str) -> None:
    shutil.rmtree(partial, ignore_errors=True)


def describe(partial: str, snapshot: JSON, manifest: JSON) -> None:
    """Write the two files that lie beside a snapshot."""
    described = {"config": snapshot["config"], "state": snapshot["state"]}
    checks = {"sha256": snapshot["sha256"], "bytes": snapshot["bytes"], "description_sha256": _digest(described)}
    for name, document in ((DESCRIPTION, described), (MANIFEST, {"format": FORMAT, **checks, **manifest})):
        with open(os.open(os.path.join(partial, name), os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            json.dump(document, file, indent=2)
            file.flush()
            os.fsync(file.fileno())


def put_in_place(partial: str, directory: str, old_identity: str, keeps_old: bool, keep: int) -> str | None:
    """Make the new backup the newest generation, and delete the rotated ones beyond `keep` generations.

    With `keeps_old`, the old backup is set aside for good, and its folder is returned. If another run has replaced the
    backup that had `old_identity`, nothing is done, and the result is None.
    """
    replaced = directory + _REPLACED
    with _locked(os.path.dirname(directory)) as parent:
        if identity(directory) != old_identity:
            return None
        if os.path.exists(directory) and os.path.exists(replaced):
            # A run was killed before it had given the replaced backup its final name. Nothing says whether that backup
            # may be deleted, so it is kept.
            os.rename(replaced, _free_name(directory, _KEPT, made_at(directory)))
        if old_identity and os.path.exists(directory):
            os.rename(directory, replaced)
        os.rename(partial, directory)
        kept = ""
        if old_identity and keeps_old:
            kept = _free_name(directory, _KEPT, made_at(directory))
            os.rename(replaced, kept)
        elif old_identity:
            os.rename(replaced, _free_name(directory, _ROTATED, made_at(replaced)))
        os.fsync(parent)
        rotated = sorted(_beside(directory, re.escape(_ROTATED) + _STAMP), key=made_at, reverse=True)
        for folder in rotated[keep - 1 :]:
            if not holds_other_files(folder):
                shutil.rmtree(folder, ignore_errors=True)
    return kept


def holds_other_files(directory: str) -> bool:
    """Whether a directory holds files that are no part of a backup. Replacing it would delete them."""
    return os.path.exists(directory) and not set(os.listdir(directory)) <= {DATA, DESCRIPTION, MANIFEST}


@contextlib.contextmanager
def _locked(directory: str) -> Iterator[int]:
    """Keep other runs out of a directory, and yield its descriptor."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a directory.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _beside(directory: str, ending: str) -> list[str]:
    """List the folders whose names are the directory's with an ending that matches this pattern."""
    parent, name = os.path.split(directory)
    names = os.listdir(parent) if os.path.isdir(parent) else []
    return [os.path.join(parent, entry) for entry in names if re.fullmatch(re.escape(name) + ending, entry)]


def _free_name(directory: str, kind: str, epoch_ns: int) -> str:
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(epoch_ns // units.SECOND))
    folder = directory + kind + stamp
    number = 1
    while os.path.exists(folder):
        number += 1
        folder = f"{directory}{kind}{stamp}-{number}"
    return folder


def _in_place(directory: str) -> str:
    """Return the folder that holds the newest backup, which is usually the directory itself.

    A run that was killed between its two renames has left the good backup under another name.
    """
    if not os.path.exists(directory) and os.path.isdir(directory + _REPLACED):
        return directory + _REPLACED
    return directory


def _description(directory: str) -> JSON:
    if not os.path.isfile(os.path.join(directory, DATA)):
        raise Failure(f"there is no backup in {directory}: it lacks {DATA}.")
    described = _document(directory, DESCRIPTION)
    config = described.get("config")
    state = described.get("state")
    if not (isinstance(config, dict) and isinstance(state, dict) and "name" in config and state.keys() >= _STATE):
        raise Failure(f"{os.path.join(directory, DESCRIPTION)} does not describe a stream. Use another backup.")
    return described


def _document(directory: str, name: str) -> JSON:
    """Read a JSON file of a backup. A missing file reads as an empty map."""
    path = os.path.join(directory, name)
    try:
        with open(path, "rb") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise Failure(f"{path} is cut or corrupt. Use another backup.") from None


def _digest(document: JSON) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _make_private(directory: str) -> None:
    """Create a directory and its missing parents, for their owner only.

    `os.makedirs` would give that mode to the last directory alone.
    """
    if not os.path.isdir(directory):
        _make_private(os.path.dirname(directory))
        os.makedirs(directory, 0o700, exist_ok=True)
