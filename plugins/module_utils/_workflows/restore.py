"""Restore streams from backups, and leave their links where the next plan can finish them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.progress import Progress
from .._client.uploads import Restore
from .._core.base import units
from .._core.base.errors import Failure, Problems
from .._core.deploy.plan import PlanEntry
from .._core.jetstream import closing
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.nats import copy_faults
from .._core.planning import trials
from .._core.planning.plan import Step
from .._core.recovery import backups, restore_costs
from .._core.recovery.backups import Backup
from .._core.recovery.restoring import Restoration, in_order
from .._core.topology.model import Topology
from .._core.topology.objects import Address, Place, Stream
from .._core.verify.evidence import Thresholds
from . import backup_files
from .leases import Leases
from .restore_stream import StreamRestore, look, query_to_restore
from .run_plan import do
from .standings import standings_of
from .steps import message_times
from .way_back import WayBack

# What an older server says of a sound file under another name. It has read all of it by then.
_SOUND_BUT_RENAMED = "stream names do not match"


@dataclass
class Restored:
    changes: list[PlanEntry] = field(default_factory=list)
    # What is lost for good, or is going to be copied twice.
    warnings: list[str] = field(default_factory=list)
    # Why a stream was not restored after all. Its links may be detached, so a plan has to follow even then.
    failure: Failure | None = None


def restore(
    topology: Topology,
    dispatcher: Dispatcher,
    directories: Mapping[Address, str],
    writable: Collection[str],
    check_mode: bool,
    force: bool = False,
    save_in: str | None = None,
    patience: int = Thresholds.timeout,
) -> Restored:
    """Restore each stream from its directory. All files, versions and consents are checked before any is touched.

    A stream that is replaced is first saved under `save_in`. `patience` is how long to wait for another run.
    """
    result = Restored()
    problems = Problems()
    found = _read_backups(topology, dispatcher, directories, problems)
    due = _due(topology, dispatcher, found, writable, force, problems)
    together = {one.stream.address for one in due}
    spared = found.keys() - together
    result.warnings += [restore_costs.already_restored(topology.streams[address]) for address in sorted(spared)]
    if check_mode:
        for restoration in in_order(due):
            result.changes.append(restore_costs.described(restoration))
            result.warnings += restore_costs.warnings(restoration, bool(save_in), together)
        return result
    way_back = WayBack(topology, dispatcher, save_in)
    with Leases(dispatcher, patience) as leases:
        missing = Counter(one.stream.address.place for one in due if not one.info)
        if leased := leases.take([one.stream.address for one in due], "a restore", missing):
            due = _due(topology, dispatcher, {one: found[one] for one in leased}, writable, force, problems)
        for restoration in due:
            _try_under_another_name(dispatcher, restoration)
        for restoration in in_order(due):
            one = StreamRestore(topology, dispatcher, leases, way_back, restoration)
            try:
                one.run()
            except Failure as failure:
                result.failure = failure
                break
            result.changes.append(restore_costs.described(one.restoration))
            result.warnings += restore_costs.warnings(one.restoration, bool(save_in), together)
            result.warnings += _later_costs(topology, dispatcher, one.restoration)
            dispatcher.say(Progress(f"Restored {len(result.changes)} of {len(due)} streams so far"))
    result.warnings += leases.warnings + way_back.warnings
    return result


def _read_backups(
    topology: Topology, dispatcher: Dispatcher, directories: Mapping[Address, str], problems: Problems
) -> dict[Address, Backup]:
    found = {}
    for address, directory in directories.items():
        backup = dispatcher.once(partial(_read, directory))
        if isinstance(backup, str):
            problems.add(topology.streams[address].path, backup)
        else:
            found[address] = backup
    return found


def _read(directory: str) -> Backup | str:
    """Read a backup, or return the reason why it cannot be read."""
    try:
        return backup_files.read(directory)
    except Failure as failure:
        return str(failure)


def _due(
    topology: Topology,
    dispatcher: Dispatcher,
    found: Mapping[Address, Backup],
    writable: Collection[str],
    force: bool,
    problems: Problems,
) -> list[Restoration]:
    """Check each stream that has not been restored from its backup yet, and raise all problems together."""

    @cache
    def read_account(place: Place) -> AccountSnapshot:
        streams = [topology.streams[address] for address in found if address.place == place]
        live: AccountSnapshot = dispatcher.one(place, query_to_restore(streams))
        return live

    due = []
    for number, (address, backup) in enumerate(found.items()):
        dispatcher.say(Progress(f"Checked {number} of {len(found)} backups so far"))
        # A topology with sites has links, and a plan follows that attaches them. A module's has neither.
        stream = replace(topology.streams[address], linked=bool(topology.sites))
        try:
            _require_neighbours(topology, stream, writable)
            restoration = look(topology, dispatcher, stream, backup, read_account)
        except Failure as failure:
            problems.add(stream.path, str(failure))
            continue
        if force or not restoration.is_done:
            restoration.check(problems)
            _check_numbering(dispatcher, restoration, problems)
            due.append(restoration)
    problems.raise_any()
    return due


def _check_numbering(dispatcher: Dispatcher, restoration: Restoration, problems: Problems) -> None:
    """Refuse the backup of a mirror that has passed over messages. Restored, it would copy its newest ones again."""
    state = restoration.backup.state
    for standing in restoration.incoming:
        ends = standing.ends
        if not (ends.link.mirror and ends.origin and state["messages"]) or ends.is_filtered:
            continue
        last_seq = state["last_seq"]
        times = message_times(dispatcher, ends.link.origin, [last_seq, last_seq + 1])
        if last_seq in times and copy_faults.is_renumbered(units.epoch_nanoseconds(state["last_ts"]), times, last_seq):
            problems.add(
                restoration.stream.path,
                f"the mirror had passed over messages when it was backed up: its sequence {last_seq} is a later "
                f"message of {ends.link.origin}. Restored, it would store messages twice. Use an earlier backup, or "
                "delete the mirror and deploy, which copies again what its origin holds.",
            )


def _require_neighbours(topology: Topology, stream: Stream, writable: Collection[str]) -> None:
    """Refuse a stream that has a link whose other end this run may not change."""
    for link in topology.present_links:
        if stream.address not in (link.origin, link.copy):
            continue
        for end in (link.origin, link.copy):
            if end.site not in writable or (end == link.copy and not topology.streams[end].managed):
                raise Failure(f"{link.path} has to be moved for this, and this run may not change {end}. Include it.")


def _try_under_another_name(dispatcher: Dispatcher, restoration: Restoration) -> None:
    """Before a stream is replaced, have the server judge its new config, and its backup if that has no checksum."""
    stream = restoration.stream
    backup = restoration.backup
    if not restoration.info:
        return
    place = stream.address.place
    config = closing.shut({**restoration.final_config(), "sealed": False})
    trial = trials.of_stream(f"stream {stream.address}", restoration.info["config"], config, ())
    do(dispatcher, place, trial)
    if backup.is_checked:
        return
    # The smallest limit keeps the trial from taking the room of a second copy.
    small = {**(trial.body or {}), "max_msgs": 1, "discard": "old", "discard_new_per_subject": False, "num_replicas": 1}
    (answer,) = dispatcher.run([Job(place, Restore(small, backup.state, os.path.join(backup.directory, backups.DATA)))])
    do(dispatcher, place, Step(trial.label, trial.undo))
    if isinstance(answer, JobFailure) and _SOUND_BUT_RENAMED not in answer.message:
        raise Failure(
            f"{stream.path}: the backup in {backup.directory} could not be read in a trial, so nothing was changed: "
            f"{answer.message}"
        )


def _later_costs(topology: Topology, dispatcher: Dispatcher, restoration: Restoration) -> Iterator[str]:
    """Warn of the messages that the restored stream lacks and its origins have dropped meanwhile."""
    links = [one.ends.link for one in restoration.incoming]
    yield from restore_costs.dropped_by_origins(restoration, standings_of(topology, links, dispatcher, traced=False))
