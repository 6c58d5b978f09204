"""Back streams up, each into a directory of its own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial

from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.snapshots import Snapshot
from .._core.jetstream import ownership
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.nats.schema import JSON
from .._core.recovery import backups
from .._core.recovery.backups import Backup
from .._core.topology.objects import Address, Place
from . import backup_files


@dataclass
class BackedUp:
    """Each of `saved` has the stream's `address`, the backup's `path`, `messages` and `last_seq`, and `changed`."""

    saved: list[JSON] = field(default_factory=list)
    failures: dict[Address, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def back_up(
    dispatcher: Dispatcher, live: Mapping[Place, AccountSnapshot], directories: Mapping[Address, str], check_mode: bool
) -> BackedUp:
    """One stream that fails stops no other. `live` has each stream's info and consumers."""
    result, due = BackedUp(), {}
    for address, directory in directories.items():
        account = live[address.place]
        if fault := dispatcher.once(partial(_fault, address, account, directory)):
            result.failures[address] = fault
            continue
        info = account.streams[address.name]
        old = dispatcher.once(partial(backup_files.read_if_good, directory))
        fingerprint = backups.fingerprint(info, account.consumers.get(address.name, {}))
        is_current = old and old.directory == directory and old.manifest.get("fingerprint") == fingerprint
        if is_current or check_mode:
            result.saved.append(_entry(address, directory, info["state"], changed=not is_current))
        else:
            due[address] = (
                old,
                {"server_version": str(account.version), "fingerprint": fingerprint, "created": info["created"]},
            )
    # One stream of each site at a time, since a snapshot that waits its turn for the disk is broken off.
    while batch := list({address.site: address for address in reversed(due)}.values()):
        paths = dispatcher.once(lambda: [backup_files.begin(directories[address]) for address in batch])
        jobs = [Job(address.place, Snapshot(address.name, path)) for address, path in zip(batch, paths)]
        for address, answer in zip(batch, dispatcher.run(jobs)):
            directory, (old, manifest) = directories[address], due.pop(address)
            if isinstance(answer, JobFailure):
                dispatcher.once(partial(backup_files.abandon, directory))
                result.failures[address] = answer.message
                continue
            if kept := dispatcher.once(partial(_finish, directory, answer, manifest, old)):
                result.warnings.append(
                    f"{address} was recreated or put back since its last backup, so that one is kept as {kept}."
                )
            dispatcher.say(f"{address}: {answer['bytes'] / 10**6:.1f} MB saved")
            result.saved.append(_entry(address, directory, answer["state"], changed=True))
    return result


def save_copy(
    dispatcher: Dispatcher, address: Address, account: AccountSnapshot, directory: str, config: JSON, notes: JSON
) -> Backup:
    """Save a stream that is about to be deleted into a new directory, which is no generation of its backups.

    The stream is closed by now, so `config` is the one that it had before. `notes` go into the manifest.
    """
    path = dispatcher.once(partial(backup_files.begin, directory))
    (answer,) = dispatcher.run([Job(address.place, Snapshot(address.name, path))])
    if isinstance(answer, JobFailure):
        dispatcher.once(partial(backup_files.abandon, directory))
        raise answer.failure()
    manifest = {"server_version": str(account.version), "created": account.streams[address.name]["created"], **notes}
    dispatcher.once(partial(_finish, directory, {**answer, "config": config}, manifest, None))
    return dispatcher.once(partial(backup_files.read, directory))


def _fault(address: Address, account: AccountSnapshot, directory: str) -> str:
    info = account.streams.get(address.name)
    if not info:
        return "there is no such stream. Its last backup stays as it is."
    if ownership.RESTORING in ownership.metadata(info):
        return "its restore has not finished. Its last backup stays as it is."
    if backup_files.holds_other_files(directory):
        return f"{directory} holds files that are no backup. Move them, or name another directory."
    fault = backups.snapshot_fault(info, account.version)
    return fault and f"{fault}."


def _finish(directory: str, snapshot: JSON, manifest: JSON, old: Backup | None) -> str:
    """The backup of a stream's earlier life may hold the only copy of its messages."""
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    is_other_life = old and (
        old.manifest.get("created", manifest["created"]) != manifest["created"]
        or old.state["last_seq"] > snapshot["state"]["last_seq"]
    )
    keeps_old = old and old.state["messages"] and is_other_life
    return backup_files.finish(
        directory, snapshot, {**manifest, "time": now}, re.sub("[-:]", "", now) if keeps_old else ""
    )


def _entry(address: Address, directory: str, state: JSON, changed: bool) -> JSON:
    counts = {"messages": state["messages"], "last_seq": state["last_seq"]}
    return {"address": str(address), "path": directory, **counts, "changed": changed}
