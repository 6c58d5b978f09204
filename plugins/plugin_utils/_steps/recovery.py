"""The work of the playbooks backup, restore and checkpoint."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ...module_utils._ansible.results import Result, published
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base import units
from ...module_utils._core.base.errors import Failure, Problems, listing, suggest
from ...module_utils._core.history.outcome import messages
from ...module_utils._core.jetstream.snapshot import AccountSnapshot, queries_by_name
from ...module_utils._core.recovery import backups
from ...module_utils._core.recovery.generations import DEFAULT_KEEP
from ...module_utils._core.reports.as_text import aligned
from ...module_utils._core.topology.model import Topology
from ...module_utils._core.topology.objects import Address, Place
from ...module_utils._workflows import backup_files
from ...module_utils._workflows import restore as restoring
from ...module_utils._workflows.backup import back_up
from ...module_utils._workflows.checkpoint import save_checkpoints
from .._inputs import Inputs
from .._roster import whole_estate
from .._run import Run

# Stands in for a host, as the source of a restore's changes.
_RESTORES = " restores"


def backup(run: Run, dispatcher: Dispatcher) -> Result:
    """Back up the named streams, or all managed ones."""
    inputs = whole_estate(run, dispatcher)
    check_mode = run.check_mode
    topology = inputs.topology
    root = _directory(inputs)
    named = _named(inputs, "nats_backup_streams")
    managed = [one.address for one in topology.streams.values() if one.managed and not one.absent]
    wanted = [
        one for one in named or managed if one.site in inputs.writable_sites and not topology.sites[one.site].retired
    ]
    live, failed = _read(dispatcher, wanted)
    for place, account in _read_without_leaderless(dispatcher, wanted, failed).items():
        live[place] = account
        del failed[place]
    warnings = []
    directories = {}
    for address in (address for address in wanted if address.place in live):
        info = live[address.place].streams.get(address.name)
        if info and not named and (fault := backups.snapshot_fault(info, live[address.place].version)):
            warnings.append(f"{address} is left out: {fault}.")
        else:
            directories[address] = os.path.join(root, *address)
    keep = inputs.options.get("nats_backup_keep", DEFAULT_KEEP)
    done = back_up(dispatcher, live, directories, check_mode, keep)
    rows = [
        (_state(entry["changed"], check_mode), entry["address"], f"{messages(entry['messages'])} in {entry['path']}")
        for entry in done.saved
    ]
    rows += [("FAILED", str(address), message) for address, message in done.failures.items()]
    rows += [("FAILED", str(place), failure.message) for place, failure in failed.items()]
    missed = [
        *map(str, done.failures),
        *(str(place) for place, failure in failed.items() if not inputs.excuses(place, failure)),
    ]
    return {
        "changed": any(entry["changed"] for entry in done.saved),
        "lines": aligned(rows) or ["There are no streams to back up."],
        "warnings": warnings + done.warnings,
        "failure": f"There is no new backup of {listing(missed)}." if missed else "",
        **published("nats_backup", {"ok": not missed, "streams": done.saved}),
    }


def restore(run: Run, dispatcher: Dispatcher) -> Result:
    """Restore the named streams. The step `jetstream` then attaches their links, also after a failure."""
    inputs = whole_estate(run, dispatcher)
    check_mode = run.check_mode
    named = _named(inputs, "nats_restore_streams")
    if not named:
        raise Failure(
            "nats_restore_streams is not set. Name what to restore, as in -e nats_restore_streams=hub/ORDERS/ALL."
        )
    problems = Problems()
    topology = inputs.topology
    for address in named:
        if not topology.streams[address].managed or address.site not in inputs.writable_sites:
            problems.add("nats_restore_streams", f"{address} has managed: false, or is outside this run.")
    problems.raise_any()
    force = inputs.options.get("nats_restore_force", False)
    directories = dispatcher.once(partial(_backups_to_restore, inputs, named))
    done = restoring.restore(
        topology,
        dispatcher,
        directories,
        inputs.writable_sites,
        check_mode,
        force,
        inputs.save_in,
        inputs.verify_timeout,
    )
    run.ledger.note(_RESTORES, done.changes)
    if done.failure:
        run.ledger.failures.append(str(done.failure))
    if check_mode and done.changes:
        # Check mode cannot plan the links of a stream that it has not restored.
        run.has_built_streams = True
        run.has_unapplied_changes = True
    return {"changed": bool(done.changes or done.failure), "warnings": done.warnings}


def _backups_to_restore(inputs: Inputs, streams: list[Address]) -> dict[Address, str]:
    """The directory of each stream's backup: the newest, the newest before a time, or the one that is named."""
    before = inputs.options.get("nats_restore_before")
    named = inputs.options.get("nats_restore_from")
    if named and before:
        raise Failure("nats_restore_from and nats_restore_before both choose a backup. Set one of them.")
    if named and len(streams) > 1:
        raise Failure("nats_restore_from is the backup of one stream, and nats_restore_streams names more. Name one.")
    if named:
        return {streams[0]: os.path.abspath(os.path.expanduser(named))}
    newest = {address: os.path.join(_directory(inputs), *address) for address in streams}
    if not before:
        return newest
    moment = units.epoch_nanoseconds(before)
    return {address: backup_files.generation_before(directory, moment) for address, directory in newest.items()}


def checkpoint(run: Run, dispatcher: Dispatcher) -> Result:
    """Save the positions of each primary's consumers at its standby."""
    inputs = whole_estate(run, dispatcher)
    check_mode = run.check_mode
    links = [link for link in inputs.topology.present_links if link.standby and link.copy.site in inputs.writable_sites]
    live, failed = _read(dispatcher, [end for link in links for end in (link.origin, link.copy)])
    reached = [link for link in links if link.origin.place in live and link.copy.place in live]
    rows = []
    changed = False
    for link, consumers, is_changed in save_checkpoints(live, reached, dispatcher, check_mode):
        positions = ", ".join(f"{name} at {one.position}" for name, one in sorted(consumers.items()))
        rows.append((_state(is_changed, check_mode), link.name, positions or "no durable consumers"))
        changed |= is_changed
    rows += [("FAILED", str(place), failure.message) for place, failure in failed.items()]
    missed = [link.name for link in links if link not in reached]
    is_excused = all(inputs.excuses(place, failure) for place, failure in failed.items())
    failure = f"There is no new checkpoint for {listing(missed)}." if missed and not is_excused else ""
    return {"changed": changed, "lines": aligned(rows) or ["There are no standby links."], "failure": failure}


def _directory(inputs: Inputs) -> str:
    if not inputs.backup_directory:
        raise Failure("nats_backup_dir is not set. Pass the controller's directory, as in -e nats_backup_dir=backups.")
    return inputs.backup_directory


def _named(inputs: Inputs, variable: str) -> list[Address]:
    """The streams that a variable names. A fleet stands for its members, and a bucket has either of its names."""
    problems = Problems()
    known = _by_name(inputs.topology)
    found: list[Address] = []
    names = [part.strip() for entry in inputs.options.get(variable, ()) for part in entry.split(",")]
    for text in filter(None, names):
        if text not in known:
            problems.add(variable, f"{text} is not among the topology's streams or buckets.{suggest(text, known)}")
        found += known.get(text, ())
    problems.raise_any()
    return list(dict.fromkeys(found))


def _by_name(topology: Topology) -> dict[str, list[Address]]:
    known: dict[str, list[Address]] = defaultdict(list)
    for stream in (stream for stream in topology.streams.values() if not stream.absent):
        site = topology.sites[stream.address.site]
        for address in (stream.address, stream.declared_address):
            for name in (site.name, site.fleet) if site.fleet and not site.retired else (site.name,):
                known[str(address._replace(site=name))].append(stream.address)
    return dict(known)


def _read(
    dispatcher: Dispatcher, streams: Iterable[Address]
) -> tuple[dict[Place, AccountSnapshot], dict[Place, JobFailure]]:
    queries = queries_by_name(streams, with_consumers=True)
    answers: dict[Place, Any] = dict.fromkeys(queries, JobFailure("this run has no login there."))
    answers.update(dispatcher.each({place: query for place, query in queries.items() if dispatcher.can_ask(place)}))
    live = {place: answer for place, answer in answers.items() if isinstance(answer, AccountSnapshot)}
    return live, {place: answer for place, answer in answers.items() if place not in live}


def _read_without_leaderless(
    dispatcher: Dispatcher, streams: Iterable[Address], failed: Mapping[Place, JobFailure]
) -> dict[Place, AccountSnapshot]:
    """Read the accounts that have failed once more, as a whole. That gets past the streams on a node that is down."""
    queries = {
        place: replace(query, streams=None, needed=query.streams)
        for place, query in queries_by_name(streams, with_consumers=True).items()
        if place in failed and not failed[place].offline and dispatcher.can_ask(place)
    }
    return {place: answer for place, answer in dispatcher.each(queries).items() if isinstance(answer, AccountSnapshot)}


def _state(changed: bool, check_mode: bool) -> str:
    if not changed:
        return "unchanged"
    return "to save" if check_mode else "saved"
