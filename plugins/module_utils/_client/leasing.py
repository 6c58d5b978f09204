"""The jobs that take, renew and give back a lease, and that write to its work record.

A lease is a consumer on the work record, which is an empty stream. The server deletes that consumer once it has been
inactive for the lease's time, and an update of that time starts the count again. No update can change a consumer's
start sequence, so the start sequence holds the run's token.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import random
import time
from dataclasses import dataclass

from .._core.base import units
from .._core.base.errors import Failure
from .._core.jetstream import ownership
from .._core.jetstream.work import Lease
from .._core.nats import quotas
from .._core.nats.schema import JSON
from .._core.topology import derived_names
from . import gate
from .connection import Connection, NoAnswer, NoResponders
from .jetstream_api import CONSUMER_NOT_FOUND, STREAM_NOT_FOUND, ApiError, JetStream

LEASED = "leased"
LEASE_LOST = "lease_lost"
_CONSUMER = "lease"
_NAME_IN_USE = 10058
_STREAM_OFFLINE = 10118
# What a server says of a consumer that exists, or that another run is making or deleting at this moment.
_CONTESTED = (10012, 10013, 10105, 10148, STREAM_NOT_FOUND, CONSUMER_NOT_FOUND)
_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class TakeLease:
    """Wait for the lease for up to `patience` seconds. `new_streams` is how many more streams the run has to create."""

    lease: Lease
    patience: float
    new_streams: int = 0


@dataclass(frozen=True)
class NoteWork:
    """Write what is unfinished into the work record. An empty note clears it."""

    lease: Lease
    unfinished: JSON


@dataclass(frozen=True)
class ReleaseLease:
    """Give the lease back. The work record goes too if the work `is_finished`, or if nothing is noted in it."""

    lease: Lease
    is_finished: bool = False


async def take(connection: Connection, work: TakeLease) -> str:
    """Take the lease, and wait for it while another run holds it. Fail if that takes too long.

    Returns an empty text once the lease is held, or else the reason why this account or login can hold no lease.
    """
    api = JetStream(connection)
    lease = work.lease
    deadline = time.monotonic() + work.patience
    told = ""
    while True:
        try:
            await _make_record(api, lease, work.new_streams)
            holder = await _claim(api, lease)
        except Failure as failure:
            if not _is_obstacle(api, failure):
                raise
            await _remove_if_unused(api, lease)
            return str(failure)
        if not holder:
            await _mark_record(api, lease, {ownership.WORK_HOLDER: str(lease.token)})
            return ""
        if time.monotonic() > deadline:
            raise Failure(
                f"another run is at work on {lease.what}: {holder}. Run this again once that has ended.",
                cause=LEASED,
            )
        if holder != told:
            told = holder
            connection.say(f"Waiting for another run that is at work on {lease.what}: {holder}.")
        await asyncio.sleep(_PAUSE_SECONDS)


async def renew(connection: Connection, lease: Lease) -> None:
    """Renew the lease. A lease that has run out is taken again, unless another run has held it meanwhile."""
    api = JetStream(connection)
    record = await api.call(f"STREAM.INFO.{lease.record}", absent=[STREAM_NOT_FOUND])
    is_ours = ownership.metadata(record).get(ownership.WORK_HOLDER) == str(lease.token)
    if is_ours and not await _write_consumer(api, lease):
        is_ours = await _replace_if_ours(api, lease)
    if not is_ours:
        raise Failure(
            f"this run's lease on {lease.what} ran out, and another run has taken it. Run this again.",
            cause=LEASE_LOST,
        )


async def note(connection: Connection, work: NoteWork) -> None:
    text = json.dumps(work.unfinished, sort_keys=True) if work.unfinished else ""
    await _mark_record(JetStream(connection), work.lease, {ownership.WORK_UNFINISHED: text})


async def release(connection: Connection, work: ReleaseLease) -> None:
    api = JetStream(connection)
    lease = work.lease
    await renew(connection, lease)
    record = await api.call(f"STREAM.INFO.{lease.record}")
    if work.is_finished or ownership.WORK_UNFINISHED not in ownership.metadata(record):
        await gate.send(api, f"STREAM.DELETE.{lease.record}")
    else:
        await gate.send(api, f"CONSUMER.DELETE.{lease.record}.{_CONSUMER}")


async def _make_record(api: JetStream, lease: Lease, new_streams: int) -> None:
    """Create the work record unless it exists, with the first kind of storage that the account accepts."""
    if await _record_answers(api, lease):
        return
    if new_streams and not quotas.has_room_for_streams(await api.hint("INFO"), new_streams + 1):
        raise ApiError({"description": "maximum number of streams reached", "err_code": 10027})
    config = {
        "name": lease.record,
        "description": f"A run of leafwright.nats is at work on {lease.what}.",
        "subjects": [derived_names.idle_subject(lease.record)],
        "metadata": {ownership.WORK_ON: lease.stream},
    }
    # The first of these reserves nothing, so it takes no room from a stream that needs all of the account's storage.
    choices: list[JSON] = [
        {"storage": "file"},
        {"storage": "memory"},
        {"storage": "memory", "max_bytes": 1},
        {"max_bytes": 1},
    ]
    for choice in choices if lease.replicas > 1 else ():
        # If the cluster has too few nodes for this, it knows which are dead, and one replica will do.
        replicated = {**config, **choice, "num_replicas": lease.replicas}
        if "error" not in await api.hint(f"STREAM.CREATE.{lease.record}", replicated):
            return
    for choice in choices:
        try:
            await api.call(f"STREAM.CREATE.{lease.record}", {**config, **choice}, absent=[_NAME_IN_USE])
            return
        except ApiError:
            if choice is choices[-1]:
                raise


async def _record_answers(api: JetStream, lease: Lease) -> bool:
    """Whether the work record exists and answers.

    A record on a node that has died is deleted. Its holder has been unable to renew the lease for long enough.
    """
    try:
        return bool(await api.call(f"STREAM.INFO.{lease.record}", absent=[STREAM_NOT_FOUND]))
    except ApiError as error:
        if error.code != _STREAM_OFFLINE:
            raise
    except NoAnswer:
        # The cluster has not marked that node as offline yet.
        if not api.connection.clustered:
            raise
    # The cluster forgets the record, although the node that would answer is gone.
    with contextlib.suppress(NoAnswer):
        await gate.send(api, f"STREAM.DELETE.{lease.record}")
    return False


async def _claim(api: JetStream, lease: Lease) -> str:
    """Try once to take the lease. Returns an empty text on success, or else who holds it."""
    subject = f"CONSUMER.INFO.{lease.record}.{_CONSUMER}"
    gone = (STREAM_NOT_FOUND, CONSUMER_NOT_FOUND)
    found = await api.call(subject, absent=gone)
    if not found:
        # A cluster can accept two creates at once, so only what it then shows counts.
        await _write_consumer(api, lease, action="create")
        found = await api.call(subject, absent=gone)
    if found and found["config"].get("opt_start_seq") == lease.token:
        return ""
    return str(found["config"].get("description")) if found else "one that is just ending"


async def _replace_if_ours(api: JetStream, lease: Lease) -> bool:
    """Create the lease anew after a refused update. Return False if another run has it.

    Every lease on a stream has the same directory. A server that is still deleting an expired lease can therefore
    delete the new lease's files too, and then refuses every update of it.
    """
    if await _claim(api, lease):
        return False
    await gate.send(api, f"CONSUMER.DELETE.{lease.record}.{_CONSUMER}")
    return not await _claim(api, lease)


async def _write_consumer(api: JetStream, lease: Lease, action: str = "") -> bool:
    """Create or update the consumer that stands for the lease. Return False if the server refuses that."""
    config = {
        "durable_name": _CONSUMER,
        "description": lease.holder,
        "ack_policy": "explicit",
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": lease.token,
        "inactive_threshold": lease.seconds * units.SECOND + random.randrange(units.SECOND // 10),
    }
    body = {"stream_name": lease.record, "config": config, "action": action}
    return bool(await api.call(f"CONSUMER.CREATE.{lease.record}.{_CONSUMER}", body, absent=_CONTESTED))


async def _mark_record(api: JetStream, lease: Lease, marks: dict[str, str]) -> None:
    record = await api.call(f"STREAM.INFO.{lease.record}")
    await gate.send(api, f"STREAM.UPDATE.{lease.record}", ownership.with_marks(record["config"], marks))


def _is_obstacle(api: JetStream, failure: Failure) -> bool:
    """Whether the account's limits, the login's permissions or an import keep a lease from being made at all."""
    if isinstance(failure, ApiError):
        return not failure.is_passing
    is_denied = failure.fields.get("cause") == "permission"
    return is_denied or (api.is_remote and isinstance(failure, (NoResponders, NoAnswer)))


async def _remove_if_unused(api: JetStream, lease: Lease) -> None:
    record = await api.hint(f"STREAM.INFO.{lease.record}")
    is_unused = "state" in record and not record["state"]["consumer_count"]
    if is_unused and ownership.WORK_UNFINISHED not in ownership.metadata(record):
        with contextlib.suppress(Failure):
            await gate.send(api, f"STREAM.DELETE.{lease.record}")
