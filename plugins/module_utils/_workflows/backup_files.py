"""A backup's directory: read it with every check that needs no server, and replace it only by a whole one."""

from __future__ import annotations

import hashlib
import json
import os
import shutil

from .._client.snapshots import sha256_of
from .._core.base.errors import Failure
from .._core.nats.schema import JSON
from .._core.recovery.backups import ARCHIVE_MAGIC, DATA, DESCRIPTION, FORMAT, MANIFEST, Backup

# A stream's name has no dot, so none of these is another stream's directory.
_PARTIAL, _REPLACED, _EARLIER = ".partial", ".replaced", ".before-"
_STATE = {"messages", "bytes", "first_seq", "last_seq", "first_ts", "last_ts"}


def stream_name(directory: str) -> str:
    return str(_description(_in_place(directory))["config"]["name"])


def read(directory: str) -> Backup:
    directory = _in_place(directory)
    data, described, manifest = os.path.join(directory, DATA), _description(directory), _document(directory, MANIFEST)
    config, state = described["config"], described["state"]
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


def begin(directory: str) -> str:
    """Make room for a new backup beside the old one, and return the path of its snapshot."""
    _make_private(os.path.dirname(directory))
    partial = directory + _PARTIAL
    shutil.rmtree(partial, ignore_errors=True)
    os.mkdir(partial, 0o700)
    return os.path.join(partial, DATA)


def abandon(directory: str) -> None:
    shutil.rmtree(directory + _PARTIAL, ignore_errors=True)


def finish(directory: str, snapshot: JSON, manifest: JSON, keep_old_as: str = "") -> str:
    """Put the new backup in place. With `keep_old_as`, the old one gets that ending, and its path is returned."""
    partial, replaced = directory + _PARTIAL, directory + _REPLACED
    described = {"config": snapshot["config"], "state": snapshot["state"]}
    checks = {"sha256": snapshot["sha256"], "bytes": snapshot["bytes"], "description_sha256": _digest(described)}
    for name, document in ((DESCRIPTION, described), (MANIFEST, {"format": FORMAT, **checks, **manifest})):
        with open(os.open(os.path.join(partial, name), os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            json.dump(document, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
    if os.path.exists(directory):
        shutil.rmtree(replaced, ignore_errors=True)
        os.rename(directory, replaced)
    os.rename(partial, directory)
    if keep_old_as:
        os.rename(replaced, directory + _EARLIER + keep_old_as)
        return directory + _EARLIER + keep_old_as
    shutil.rmtree(replaced, ignore_errors=True)
    return ""


def holds_other_files(directory: str) -> bool:
    """Replacing such a directory would delete what is no backup."""
    return os.path.exists(directory) and not set(os.listdir(directory)) <= {DATA, DESCRIPTION, MANIFEST}


def _in_place(directory: str) -> str:
    """A backup that was killed between its two renames has left the good one under another name."""
    return (
        directory + _REPLACED if not os.path.exists(directory) and os.path.isdir(directory + _REPLACED) else directory
    )


def _description(directory: str) -> JSON:
    if not os.path.isfile(os.path.join(directory, DATA)):
        raise Failure(f"there is no backup in {directory}: it lacks {DATA}.")
    described = _document(directory, DESCRIPTION)
    config, state = described.get("config"), described.get("state")
    if not (isinstance(config, dict) and isinstance(state, dict) and "name" in config and state.keys() >= _STATE):
        raise Failure(f"{os.path.join(directory, DESCRIPTION)} does not describe a stream. Use another backup.")
    return described


def _document(directory: str, name: str) -> JSON:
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
    """os.makedirs gives its mode to the last directory only."""
    if not os.path.isdir(directory):
        _make_private(os.path.dirname(directory))
        os.mkdir(directory, 0o700)
