"""Restore streams from backups, and leave their links where the next plan can finish them.

Each step leaves marks from which another run goes on: shut the stream, detach its copies, delete it, fill it under a
config that takes no publishes, pad it for its mirrors, and give it its own config.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.uploads import Restore
from .._client.writing import Pad
from .._core.base.errors import Failure, Problems, listing
from .._core.deploy.plan import PlannedChange
from .._core.history.outcome import messages
from .._core.history.tracking import own_subjects
from .._core.jetstream import ownership
from .._core.jetstream.snapshot import query_for
from .._core.planning import trials
from .._core.planning.plan import Step
from .._core.recovery import backups, detaching
from .._core.recovery.restoring import Restoration, in_order
from .._core.topology import derived_names
from .._core.topology.model import Topology
from .._core.topology.objects import Address, Stream
from . import backup_files
from .standings import standings_of
from .steps import detach_copies, do, read

# What an older server says of a sound file under another name. It has read all of it by then.
_SOUND_BUT_RENAMED = "stream names do not match"
_MIRROR_SECONDS = 10


@dataclass
class Restored:
    changes: list[PlannedChange] = field(default_factory=list)
    # What is lost for good, or is going to be copied twice.
    warnings: list[str] = field(default_factory=list)


def restore(
    topology: Topology,
    dispatcher: Dispatcher,
    directories: Mapping[Address, str],
    writable: Collection[str],
    check_mode: bool,
    force: bool = False,
) -> Restored:
    """All files, versions and consents are checked before any stream is touched."""
    problems, due, result = Problems(), [], Restored()
    for address, directory in directories.items():
        # A topology with sites has links, and a plan follows that attaches them. A module's has neither.
        stream = replace(topology.streams[address], linked=bool(topology.sites))
        try:
            backup = dispatcher.once(partial(_read, directory))
            if isinstance(backup, str):
                raise Failure(backup)
            _require_neighbours(topology, stream, writable)
            restoration = _look(topology, dispatcher, stream, backup)
        except Failure as failure:
            problems.add(stream.path, str(failure))
            continue
        if force or not restoration.is_done:
            restoration.check(problems)
            due.append(restoration)
    problems.raise_any()
    for restoration in due if not check_mode else ():
        _try(dispatcher, restoration)
    for restoration in in_order(due):
        if not check_mode:
            restoration = _replace_stream(topology, dispatcher, restoration)
        result.changes.append(_described(restoration))
        result.warnings += _costs(restoration)
        if not check_mode:
            result.warnings += _dropped_by_origins(topology, dispatcher, restoration)
    return result


def _read(directory: str) -> backups.Backup | str:
    """A failure is a value here, so that a replay finds it in the journal."""
    try:
        return backup_files.read(directory)
    except Failure as failure:
        return str(failure)


def _require_neighbours(topology: Topology, stream: Stream, writable: Collection[str]) -> None:
    for link in topology.present_links:
        for end in (link.origin, link.copy) if stream.address in (link.origin, link.copy) else ():
            if end.site not in writable or (end == link.copy and not topology.streams[end].managed):
                raise Failure(f"{link.path} has to be moved for this, and this run may not change {end}. Include it.")


def _look(topology: Topology, dispatcher: Dispatcher, stream: Stream, backup: backups.Backup) -> Restoration:
    address = stream.address
    links = [link for link in topology.present_links if address in (link.origin, link.copy)]
    standings = standings_of(topology, links, dispatcher, traced=False)
    live = dispatcher.one(address.place, query_for([stream], (), everything=True))
    incoming = [one for one in standings if one.ends.link.copy == address]
    return Restoration(stream, backup, live, incoming, [one for one in standings if one.ends.link.origin == address])


def _try(dispatcher: Dispatcher, restoration: Restoration) -> None:
    """Have the server judge the config, and a file that no checksum vouches for, under another name."""
    stream, backup = restoration.stream, restoration.backup
    if not restoration.info:
        return
    place, config = stream.address.place, restoration.shut_config()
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


def _replace_stream(topology: Topology, dispatcher: Dispatcher, restoration: Restoration) -> Restoration:
    """Returns the restoration as it stood once the old stream was shut."""
    stream, backup = restoration.stream, restoration.backup
    address, place, label = stream.address, stream.address.place, str(stream.address)
    if restoration.info:
        _shut(dispatcher, restoration)
    restoration = _look(topology, dispatcher, stream, backup)
    deadline = dispatcher.once(time.monotonic) + _MIRROR_SECONDS
    while _has_lagging_mirror(restoration) and dispatcher.once(time.monotonic) < deadline:
        dispatcher.once(partial(time.sleep, 0.5))
        restoration = _look(topology, dispatcher, stream, backup)
    detach_copies(topology, address, restoration.replacement(backup.state["last_seq"]), dispatcher)
    do(dispatcher, place, Step(f"stream {label}", f"STREAM.DELETE.{address.name}"))
    for one in restoration.incoming:
        # A mirror is attached from its first moment, so its durable has to be set back before it exists.
        link = one.ends.link
        if link.mirror and link.durable and one.ends.consumer:
            reset = f"CONSUMER.RESET.{link.origin.name}.{link.durable.name}"
            do(dispatcher, link.origin.place, Step(link.path, reset, {"seq": backup.state["last_seq"] + 1}))
    work = Restore(restoration.shut_config(), backup.state, os.path.join(backup.directory, backups.DATA))
    (info,) = dispatcher.run([Job(place, work)])
    if isinstance(info, JobFailure):
        raise Failure(
            f"{stream.path}: the restore failed, and {address} does not exist now: {info.message} Mend that, and run "
            "the restore again.",
            changed=bool(restoration.info),
        )
    last_seq = info["state"]["last_seq"]
    if restoration.padded_to > last_seq:
        dispatcher.one(place, Pad(address.name, derived_names.idle_subject(address.name), restoration.padded_to))
        _take_fillers_out(dispatcher, restoration)
    if last_seq != backup.state["last_seq"] and not restoration.refills_alike:
        # Messages arrived while the snapshot was taken.
        detach_copies(topology, address, restoration.replacement(last_seq), dispatcher)
    after_restores = [one.ends.link for one in restoration.incoming if ownership.restored(one.ends.origin)]
    handovers = restoration.handovers(standings_of(topology, after_restores, dispatcher, traced=True))
    do(dispatcher, place, detaching.update(label, restoration.final_config(), handovers))
    return restoration


def _shut(dispatcher: Dispatcher, restoration: Restoration) -> None:
    address, info = restoration.stream.address, restoration.info or {}
    if ownership.metadata(info).get(ownership.RESTORING, "").startswith("{"):
        return
    config = detaching.shut(info["config"])
    do(dispatcher, address.place, detaching.update(str(address), config, {ownership.RESTORING: "shut"}))
    ended = replace(restoration, live=read(dispatcher, address)).old_state
    do(dispatcher, address.place, detaching.update(str(address), config, {ownership.RESTORING: json.dumps(ended)}))


def _has_lagging_mirror(restoration: Restoration) -> bool:
    """Mirrors that all stand at the stream's end cannot copy a filler."""
    end = restoration.info["state"]["last_seq"] if restoration.info else 0
    mirrors = [one for one in restoration.outgoing if one.ends.is_mirror and not one.ends.is_filtered]
    return any((one.position or 0) < end for one in mirrors)


def _take_fillers_out(dispatcher: Dispatcher, restoration: Restoration) -> None:
    purge = {"filter": derived_names.idle_subject(restoration.stream.address.name)}
    for one in restoration.outgoing:
        copy = one.ends.link.copy
        may_have_some = one.ends.is_mirror and (one.position or 0) < restoration.padded_to
        if may_have_some and not (one.ends.copy or {})["config"].get("deny_purge"):
            do(dispatcher, copy.place, Step(f"stream {copy}", f"STREAM.PURGE.{copy.name}", purge))


def _described(restoration: Restoration) -> PlannedChange:
    stream, state, old = restoration.stream, restoration.backup.state, restoration.old_state
    later = max(min(old["last_seq"] - old["same_to"], old["messages"]), 0)
    return PlannedChange(
        "restore",
        "bucket" if stream.bucket else "stream",
        str(stream.declared_address),
        note=f"{messages(state['messages'])}, up to sequence {state['last_seq']}",
        destroys=later,
        destroys_bound="up to" if later and (restoration.info or {})["state"].get("num_deleted") else "",
    )


def _costs(restoration: Restoration) -> list[str]:
    address, old = restoration.stream.declared_address, restoration.old_state
    saved_to, ended_at = old["same_to"], old["last_seq"]
    if restoration.refills_alike:
        return []
    costs = []
    reached = {one.ends.link.copy: one.position or 0 for one in restoration.outgoing if not one.ends.is_filtered}
    copied_to = max([saved_to, *reached.values()])
    if holders := [str(copy) for copy, position in reached.items() if position > saved_to]:
        costs.append(
            f"{address} no longer has its sequences {saved_to + 1}-{copied_to}, which stay in {listing(holders)}."
        )
    refilling = [one for one in restoration.incoming if not one.ends.holds_back]
    if ended_at > copied_to and (not restoration.incoming or own_subjects(restoration.backup.config)):
        unless = ", unless its links bring them again" if refilling else ""
        gone = f"{messages(ended_at - copied_to)} ({copied_to + 1}-{ended_at})"
        costs.append(f"{address}: {gone} came after the backup and reached no copy. They are lost for good{unless}.")
    if not restoration.info and own_subjects(restoration.backup.config):
        kept_to = max(copied_to, restoration.backup.state["last_seq"])
        costs.append(f"{address} was missing. Whatever it had taken after sequence {kept_to} is lost for good.")
    if refilling and holders:
        costs.append(f"What {address} copies again from its origins reaches {listing(holders)} a second time.")
    return costs


def _dropped_by_origins(topology: Topology, dispatcher: Dispatcher, restoration: Restoration) -> Iterator[str]:
    """What the stream had copied after its backup, and what its origins no longer have."""
    for one in standings_of(topology, [one.ends.link for one in restoration.incoming], dispatcher, traced=False):
        ends = one.ends
        position = restoration.backup.state["last_seq"] if ends.is_mirror else one.position
        dropped_to = ends.origin["state"]["first_seq"] - 1 if ends.origin else 0
        if position is not None and dropped_to > position:
            count = f"{'up to ' if ends.is_filtered else ''}{messages(dropped_to - position)}"
            yield (
                f"{ends.link.path}: {ends.link.origin} has dropped {count} ({position + 1}-{dropped_to}) that the "
                f"backup of {ends.link.copy} lacks. They are lost for good."
            )
