"""Back streams up, each into a directory of its own."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.progress import Progress
from .._client.snapshots import Snapshot
from .._core.base.errors import Failure
from .._core.jetstream import replicas, work
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.nats.schema import JSON
from .._core.recovery import backups, generations
from .._core.recovery.backups import DATA, Backup
from .._core.topology.objects import Address, Place
from . import backup_files
from .backup_losses import reason_to_keep

T = TypeVar("T")


@dataclass
class BackedUp:
    """Each of `saved` has the stream's `address`, the backup's `path`, `messages` and `last_seq`, and `changed`."""

    saved: list[JSON] = field(default_factory=list)
    failures: dict[Address, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def back_up(
    dispatcher: Dispatcher,
    live: Mapping[Place, AccountSnapshot],
    directories: Mapping[Address, str],
    check_mode: bool,
    keep: int = generations.DEFAULT_KEEP,
) -> BackedUp:
    """Back up each stream that has changed, and keep `keep` generations of it.

    One stream that fails stops no other. `live` has each stream's info and consumers.
    """
    result = BackedUp()
    due: list[_NewBackup] = []
    for address, directory in directories.items():
        new = _NewBackup(dispatcher, address, live[address.place], directory)
        try:
            is_current = new.is_current()
        except Failure as failure:
            result.failures[address] = str(failure)
            continue
        if is_current or check_mode:
            result.saved.append(_entry(address, directory, new.info["state"], changed=not is_current))
        else:
            due.append(new)
    total = len(directories)
    while batch := _next_batch(dispatcher, due):
        jobs = {}
        for new in batch:
            due.remove(new)
            try:
                jobs[new] = new.begin()
            except Failure as failure:
                result.failures[new.address] = str(failure)
        for new, answer in zip(jobs, dispatcher.run(list(jobs.values()))):
            try:
                result.warnings += new.finish(answer, {"fingerprint": new.fingerprint}, keep)
            except Failure as failure:
                result.failures[new.address] = str(failure)
                continue
            result.saved.append(_entry(new.address, new.directory, answer["state"], changed=True))
            dispatcher.say(Progress(f"Backed up {len(result.saved)} of {total} streams so far"))
    return result


def _next_batch(dispatcher: Dispatcher, due: list[_NewBackup]) -> list[_NewBackup]:
    """Choose the streams of the next round.

    A site takes one snapshot at a time, since the server breaks off a snapshot that waits for the disk. A site with
    run_on: host gets all its streams in one round, and its host's task takes them in turn.
    """
    batch = []
    for site in sorted({new.address.site for new in due}):
        of_site = [new for new in due if new.address.site == site]
        batch += of_site if dispatcher.runs_on_host(site) else of_site[:1]
    return batch


def save_copy(
    dispatcher: Dispatcher, address: Address, account: AccountSnapshot, directory: str, config: JSON, notes: JSON
) -> Backup:
    """Save a stream into a new directory, which is no generation of its backups.

    `config` is stored in place of the live config, since the stream may be closed by now. `notes` go into the manifest.
    """
    new = _NewBackup(dispatcher, address, account, directory)
    (answer,) = dispatcher.run([new.begin()])
    new.finish(answer if isinstance(answer, JobFailure) else {**answer, "config": config}, notes, keep=1)
    return dispatcher.once(partial(backup_files.read, directory))


class _NewBackup:
    """One stream's way from a snapshot to the newest generation in its directory."""

    def __init__(self, dispatcher: Dispatcher, address: Address, account: AccountSnapshot, directory: str) -> None:
        self.address = address
        self.directory = directory
        self._dispatcher = dispatcher
        self._account = account
        self._consumers = account.consumers.get(address.name, {})
        self._partial = ""
        self._old: Backup | None = None
        self._old_identity = ""

    @property
    def info(self) -> JSON:
        return self._account.streams[self.address.name]

    @property
    def fingerprint(self) -> str:
        return backups.fingerprint(self.info, self._consumers)

    def is_current(self) -> bool:
        """Tell whether the newest backup has everything. Fail if the stream cannot be backed up."""
        if fault := self._on_disk(partial(_fault, self.address, self._account, self.directory)):
            raise Failure(fault)
        self._read_old()
        old = self._old
        return bool(old and old.directory == self.directory and backups.is_current(old, self.info, self._consumers))

    def begin(self) -> Job:
        self._partial = self._on_disk(partial(backup_files.begin, self.directory))
        return Job(self.address.place, Snapshot(self.address.name, os.path.join(self._partial, DATA)))

    def finish(self, answer: JSON | JobFailure, notes: JSON, keep: int) -> list[str]:
        """Put the snapshot in place, and return warnings. After a failure, nothing of the snapshot is left."""
        try:
            if isinstance(answer, JobFailure):
                raise answer.failure()
            warnings = self._put_in_place(answer, notes, keep)
        except Failure:
            self._dispatcher.once(partial(backup_files.abandon, self._partial))
            raise
        if backups.may_have_left_acknowledged(answer, self._account.version):
            warnings.append(
                f"{self.address} and its backup may still hold messages that were acknowledged during the snapshot, "
                f"since nats-server {self._account.version} cannot remove those. Their consumer does not get them "
                "again. Upgrade to 2.11.12, or to 2.12.3 or later."
            )
        return warnings

    def _put_in_place(self, snapshot: JSON, notes: JSON, keep: int) -> list[str]:
        now = self._dispatcher.once(time.time_ns)
        manifest = {
            "server_version": str(self._account.version),
            "created": snapshot["info_after"]["created"],
            "time": generations.time_text(now),
            "consumers": backups.positions(snapshot["consumers_before"]),
            "settled_deliveries": generations.settled_deliveries(snapshot["consumers_before"]),
            "sequences": backups.sequences_text(snapshot["sequences"]),
            **notes,
        }
        self._on_disk(partial(backup_files.describe, self._partial, snapshot, manifest))
        while True:
            reason = ""
            if self._old_identity:
                reason = reason_to_keep(self._dispatcher, self.address, self._old, snapshot)
            arguments = (self._partial, self.directory, self._old_identity, bool(reason), keep)
            kept = self._on_disk(partial(backup_files.put_in_place, *arguments))
            if kept:
                return [f"{self.address} {reason}, so that backup is kept as {kept}. It is yours to delete."]
            if kept is not None:
                return []
            # Another run has finished a backup meanwhile.
            self._read_old()
            if self._old and generations.is_ahead(self._old, snapshot):
                self._dispatcher.once(partial(backup_files.abandon, self._partial))
                return []

    def _read_old(self) -> None:
        self._old_identity = self._on_disk(partial(backup_files.identity, self.directory))
        self._old = self._on_disk(partial(backup_files.read_if_good, self.directory))

    def _on_disk(self, work: Callable[[], T]) -> T:
        """Do work on files once. An error passes through the journal as a value, so that a replay meets it too."""

        def attempt() -> T | JobFailure:
            try:
                return work()
            except OSError as error:
                return JobFailure(backups.cannot_write(self.address.name, self.directory, error))

        result = self._dispatcher.once(attempt)
        if isinstance(result, JobFailure):
            raise result.failure()
        return result


def _fault(address: Address, account: AccountSnapshot, directory: str) -> str:
    info = account.streams.get(address.name)
    if work.is_being_restored(account, address.name):
        return "its restore has not finished. Its last backup stays as it is."
    if address.name in account.leaderless:
        return f"{replicas.describe_leaderless([address.name])} Its last backup stays as it is."
    if not info:
        return "there is no such stream. Its last backup stays as it is."
    if backup_files.holds_other_files(directory):
        return f"{directory} holds files that are no backup. Move them, or name another directory."
    fault = backups.snapshot_fault(info, account.version)
    return fault and f"{fault}."


def _entry(address: Address, directory: str, state: JSON, changed: bool) -> JSON:
    counts = {"messages": state["messages"], "last_seq": state["last_seq"]}
    return {"address": str(address), "path": directory, **counts, "changed": changed}
