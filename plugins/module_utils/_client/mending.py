"""Make a snapshot whole when its stream has lost messages meanwhile.

The server does not hold a stream still for a snapshot. Before 2.15, it passes over a block of messages when another
block runs out. From 2.15, it leaves out a message that is replaced before its turn, and also the replacement. So the
snapshot is brought up to a later moment: the messages that it lacks are fetched, and those that are gone are taken out.
"""

from __future__ import annotations

import asyncio
import heapq
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

from .._core.base import units
from .._core.base.errors import Failure
from .._core.jetstream.sequences import Held, Sequences
from .._core.nats.schema import JSON
from .._core.recovery import generations
from .._core.recovery.generations import Envelope
from .archives.archive import Archive
from .archives.opening import open_archive
from .archives.s2 import Writer
from .connection import Connection
from .holdings import Holdings, holdings
from .jetstream_api import JetStream
from .spool import Spool
from .subject_counts import subject_counts

_ROUNDS = 3
# An object is sound only together with all its chunks, so an object store is tried for longer.
_OBJECT_STORE_SECONDS = 60
# Fetching is slow. Beyond these limits, new messages are left to the next backup, unless old ones depend on them.
_MOST_NEW_MESSAGES = 10_000
_MOST_NEW_BYTES = 64 * 1024**2


@dataclass(frozen=True)
class Content:
    """The messages in a snapshot, and the state of a stream that holds just these.

    The state's `bytes` may be too high but never too low, since a restore may have to make room by it.
    """

    sequences: Sequences
    state: JSON


async def mend(connection: Connection, path: str, started: JSON, held: Held) -> Content:
    """Replace the file by a whole snapshot. `started` is the server's answer to the request for the snapshot."""
    directory = os.path.dirname(path)
    with (
        open_archive(path, started["config"], started["state"]) as archive,
        tempfile.TemporaryFile(dir=directory) as spool_file,
    ):
        spool = Spool(JetStream(connection), started["config"]["name"], spool_file)
        in_file = await asyncio.to_thread(archive.sequences, held.sequences)
        content = await _Gathering(connection, archive, in_file, spool, started["state"]).gather(held)
        # The archive stays readable through its open file.
        os.unlink(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            writer = Writer(file)
            added = spool.messages(content.sequences.without(in_file))
            await asyncio.to_thread(archive.rewrite, writer, content.sequences, added, content.state)
            writer.flush()
    return content


class _Gathering:
    """Fetches what a snapshot lacks, and decides which messages the backup holds."""

    def __init__(self, connection: Connection, archive: Archive, in_file: Sequences, spool: Spool, state: JSON) -> None:
        self._connection = connection
        self._archive = archive
        self._in_file = in_file
        self._spool = spool
        self._state_at_start = state

    async def gather(self, held: Held) -> Content:
        """Try to get every message that the stream held at one moment. Each round has less to fetch."""
        config = held.info["config"]
        if self._may_skip_new_messages(held):
            return await self._without_new_messages(held)
        deadline = time.monotonic() + _OBJECT_STORE_SECONDS
        rounds = 0
        while True:
            gone = await self._fetch(held.sequences)
            if not gone and held.sequences.count == held.info["state"]["messages"]:
                return Content(held.sequences, held.info["state"])
            rounds += 1
            if generations.is_object_store(config):
                if time.monotonic() > deadline:
                    raise Failure(f"objects in {config['name']} are replaced faster than they can be read.")
            elif rounds == _ROUNDS:
                return await self._without_gone_messages(held, gone)
            held = await self._holdings(held)

    def _may_skip_new_messages(self, held: Held) -> bool:
        """Whether the messages that came after the snapshot began are too many to fetch, and can be left out."""
        state = held.info["state"]
        new = held.sequences.within(self._state_at_start["last_seq"] + 1, state["last_seq"]).count
        if generations.replaces_by_subject(held.info["config"]) or 2 * new >= state["messages"]:
            return False
        return bool(new > _MOST_NEW_MESSAGES or new * state["bytes"] // state["messages"] > _MOST_NEW_BYTES)

    async def _without_new_messages(self, held: Held) -> Content:
        """End the backup where the stream ended when the snapshot began."""
        end = {key: self._state_at_start[key] for key in ("last_seq", "last_ts")}
        older = Held({**held.info, "state": {**held.info["state"], **end}}, held.sequences.within(1, end["last_seq"]))
        return await self._without_gone_messages(older, await self._fetch(older.sequences))

    async def _without_gone_messages(self, held: Held, gone: Sequences) -> Content:
        """Do without messages that the stream removed before they could be fetched, such as acknowledged ones."""
        config = held.info["config"]
        state = held.info["state"]
        kept = held.sequences.without(gone)
        now = await self._holdings(held)
        # A limit removes the oldest messages. Keeping what lies before those would leave a hole.
        if run_out := gone.within(1, now.info["state"]["first_seq"] - 1):
            kept = kept.within(run_out.ranges[-1][1], state["last_seq"])
        if generations.replaces_by_subject(config):
            kept = kept.together_with(await self._replacements(held, kept))
            kept = await asyncio.to_thread(generations.not_replaced, config, self._envelopes(kept))
        if not kept and now.sequences and config["retention"] == "limits":
            raise Failure(f"{config['name']} drops its messages faster than they can be read. Raise its limits.")
        return Content(kept, self._state_of(kept, state))

    async def _replacements(self, held: Held, kept: Sequences) -> Sequences:
        """Fetch the newest message of each subject that the backup lacks, and the messages up to those."""
        saved = await asyncio.to_thread(lambda: {envelope.subject for envelope in self._envelopes(kept)})
        subjects = await subject_counts(JetStream(self._connection), held.info["config"]["name"])
        newest = await self._spool.fetch_newest(subject for subject in subjects if subject.encode() not in saved)
        if not newest:
            return newest
        now = await self._holdings(held)
        between = now.sequences.within(held.info["state"]["last_seq"] + 1, newest.ranges[-1][1])
        return newest.together_with(between.without(await self._fetch(between)))

    def _envelopes(self, wanted: Sequences) -> Iterator[Envelope]:
        in_file = self._archive.envelopes(wanted.also_in(self._in_file))
        fetched = map(self._spool.envelope, wanted.without(self._in_file))
        return heapq.merge(in_file, fetched)

    async def _fetch(self, wanted: Sequences) -> Sequences:
        """Fetch those of these messages that are not at hand, and return those that are gone."""
        return await self._spool.fetch(wanted.without(self._in_file))

    async def _holdings(self, earlier: Held) -> Held:
        held = await holdings(self._connection, Holdings(earlier.info["config"]["name"]))
        require_same_life(earlier.info, held.info)
        return held

    def _state_of(self, kept: Sequences, live: JSON) -> JSON:
        """Return the state of a stream that holds just these messages.

        `live` is the state of a stream that had all of them but the newest.
        """
        last_seq = live["last_seq"]
        last_ts = live["last_ts"]
        newest = kept.without(Sequences.between(1, last_seq))
        if newest:
            last_seq = newest.ranges[-1][1]
            last_ts = generations.time_text(self._spool.envelope(last_seq).time)
        first_seq = kept.ranges[0][0] if kept else last_seq + 1
        return {
            **live,
            "messages": kept.count,
            "bytes": live["bytes"] + self._spool.stored_bytes(newest.without(self._in_file)),
            "first_seq": first_seq,
            "last_seq": last_seq,
            "last_ts": last_ts,
            "num_deleted": last_seq + 1 - first_seq - kept.count,
        }


def require_same_life(earlier: JSON, later: JSON) -> None:
    """Fail if the stream was replaced between these two infos, since its sequences then mean other messages."""
    is_recreated = units.epoch_nanoseconds(earlier["created"]) != units.epoch_nanoseconds(later["created"])
    if is_recreated or later["state"]["last_seq"] < earlier["state"]["last_seq"]:
        raise Failure(f"{later['config']['name']} was recreated or put back during its backup. Run this again.")
