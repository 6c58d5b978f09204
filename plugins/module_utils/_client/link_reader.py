"""Find one link's messages in a copy that may hold those of many, within a bounded number of requests."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from .._core.history.tracking import own_subjects
from .._core.history.trail import Message, Tracked
from .._core.jetstream import ownership, sources
from .._core.nats.schema import JSON
from .connection import IN_FLIGHT, together
from .messages import Messages


class OutOfRequests(Exception):
    pass


def mirror_position(state: JSON) -> int:
    """Return the last origin sequence that a mirror has stored.

    That is not always `last_seq`. Before 2.14, a mirror takes on the last sequence of an origin that is behind it, but
    keeps the messages that it has.
    """
    return int(max(state["last_seq"], state["first_seq"] + state["messages"] - 1))


class LinkReader:
    """Reads the messages of one link from its copy, and passes over all other messages.

    `allowance` is the number of requests that it may still make. A message that was already read for another link costs
    none.
    """

    def __init__(self, messages: Messages, info: JSON, tracked: Tracked, allowance: int) -> None:
        self.messages = messages
        self.info = info
        self.tracked = tracked
        self.allowance = allowance
        config = info["config"]
        state = info["state"]
        self.is_mirror = bool(config.get("mirror"))
        # Whether this link is all that writes to the copy.
        self.is_sole = len(sources.of(config)) == 1 and not own_subjects(config)
        self._identities = sources.identities(tracked.source)
        self.patterns = (">",) if self.is_sole or config.get("subject_transform") else tracked.subjects
        # The range of the copy's sequences that is searched.
        self.lowest = max(state["first_seq"], tracked.after + 1)
        self.highest = state["last_seq"]
        self.reaches_start = state["first_seq"] <= max(tracked.after + 1, ownership.first_ever(info))
        # Whether a message that did not come through this link has turned up under the link's subjects.
        self.met_others = False

    def is_mine(self, message: Message) -> bool:
        return self.is_mirror or message.identity in self._identities

    async def next(self, sequence: int, limit: int) -> Message | None:
        """Return the link's first message in the copy from `sequence` up to, but not including, `limit`."""
        while sequence < limit:
            message = await self._read(sequence)
            if not message or message.sequence >= limit:
                return None
            if self.is_mine(message):
                return message
            self.met_others = True
            sequence = message.sequence + 1
        return None

    async def newest(self) -> Message | None:
        if not self.info["state"]["messages"] or self.highest < self.lowest:
            return None
        if self.patterns == (">",):
            last = await self._read(self.highest) or await self._last_before_holes()
        else:
            last = await self.messages.last(self.patterns)
        if not last or last.sequence < self.lowest:
            return None
        if self.is_mine(last):
            return last
        self.met_others = True
        # Walk back from there in growing batches.
        end = last.sequence
        size = 4
        while end > self.lowest:
            batch = range(end - 1, max(end - size, self.lowest) - 1, -1)
            for message in await together(map(self._read, batch)):
                if message and message.sequence < end and self.is_mine(message):
                    return message
            end -= size
            size = min(size * 2, IN_FLIGHT)
        return None

    async def _last_before_holes(self) -> Message | None:
        """Find the copy's last message by halving.

        The server cannot be asked for a stream's last message once the message under its last sequence is gone.
        """
        last = None
        low = self.lowest
        high = self.highest
        while low < high:
            middle = (low + high) // 2
            if message := await self._read(middle):
                last = message
                low = message.sequence + 1
            else:
                high = middle
        return last

    async def position(self) -> int | None:
        """The last origin sequence that the copy has stored, or None if it no longer shows it."""
        if self.is_mirror:
            return mirror_position(self.info["state"])
        state = sources.state_of(self.info, self.tracked.source) or {}
        if "seq" in state and sources.identity(state) == sources.identity({**self.tracked.source, "consumer": None}):
            return int(state["seq"])
        with contextlib.suppress(OutOfRequests):
            if newest := await self.newest():
                return newest.origin_sequence
            if self.reaches_start and not self.info["state"].get("num_deleted"):
                return self.tracked.position_then
        return None

    async def locate(self, origin_sequence: int, known: Sequence[Message]) -> Message | None:
        """Return the link's first message at or after an origin sequence.

        `known` holds messages of the link in rising order. The search halves the range between the two nearest ones.
        """
        above = next((sample for sample in known if sample.origin_sequence >= origin_sequence), None)
        below = next((sample for sample in reversed(known) if sample.origin_sequence < origin_sequence), None)
        if not above or not below:
            return above
        limit = above.sequence
        is_first_try = True
        while above.origin_sequence > origin_sequence and below.sequence + 1 < limit:
            # Where nothing lies between the link's messages, the first guess is right.
            guess = below.sequence + origin_sequence - below.origin_sequence
            probe = guess if is_first_try and guess < limit else (below.sequence + limit + 1) // 2
            is_first_try = False
            message = await self.next(probe, limit)
            if message and message.origin_sequence < origin_sequence:
                below = message
            else:
                above = message or above
                limit = probe
        return above

    async def _read(self, sequence: int) -> Message | None:
        if not self.messages.has_read(sequence, self.patterns):
            if self.allowance <= 0:
                raise OutOfRequests
            self.allowance -= len(self.patterns)
        return await self.messages.next(sequence, self.patterns)
