"""The jobs that read links' positions and trails from their copies, and that look messages up in their origins."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._core.history.trail import Found, Lookup, Message, Tracked, Trail, in_force
from .._core.nats.schema import JSON
from .connection import Connection, together
from .jetstream_api import JetStream
from .link_reader import LinkReader, OutOfRequests
from .messages import Messages, look_up
from .trail_search import TrailSearch

# The most messages that are read for one link: for a quick look at its position, for a position that a change depends
# on, and for a trail.
GLANCE = 256
THOROUGH = 100_000
_TRAIL = 1024
# A trail reads fewer messages where they are large, since each comes with its payload.
_MOST_BYTES = 64 * 1024**2
_FEWEST = 64


@dataclass(frozen=True)
class Positions:
    """A job that finds links' positions. Each link comes with the most messages to read for it.

    `settle` first waits for messages that are on their way.
    """

    links: tuple[tuple[Tracked, int], ...]
    settle: bool = False


@dataclass(frozen=True)
class Trails:
    links: tuple[Tracked, ...]
    settle: bool = False


@dataclass(frozen=True)
class Recalls:
    """A job that fetches messages from copies by their origin sequences.

    Each link comes with its trail's samples, and with the origin sequences that are wanted.
    """

    links: tuple[tuple[Tracked, tuple[Message, ...], tuple[int, ...]], ...]


@dataclass(frozen=True)
class Lookups:
    lookups: tuple[Lookup, ...]


@dataclass(frozen=True)
class StartsAt:
    """A job that finds the first sequence of a stream from a time on, for each pair of a stream and a time."""

    times: tuple[tuple[str, str], ...]


async def positions(connection: Connection, work: Positions) -> list[tuple[int | None, Message | None]]:
    """Each link's position, and its newest message."""

    async def position_and_newest(reader: LinkReader | None) -> tuple[int | None, Message | None]:
        position = await reader.position() if reader else 0
        with contextlib.suppress(OutOfRequests):
            if reader and position:
                reader.allowance = GLANCE
                return position, await reader.newest()
        return position, None

    api = JetStream(connection)
    infos = await _copy_infos(api, [tracked for tracked, _most in work.links], work.settle)
    return await together(map(position_and_newest, _readers(api, infos, work.links)))


async def positions_in(
    api: JetStream, infos: Mapping[str, JSON], links: Sequence[tuple[Tracked, int]]
) -> list[int | None]:
    """Return each link's position, from stream infos that the caller has already read."""

    async def position(reader: LinkReader | None) -> int | None:
        return await reader.position() if reader else 0

    return await together(map(position, _readers(api, infos, links)))


async def trails(connection: Connection, work: Trails) -> list[Trail]:
    """Search each link's copy for its trail. A link whose copy is missing gets a trail without a position."""
    api = JetStream(connection)
    infos = await _copy_infos(api, work.links, work.settle)
    readers = _readers(api, infos, [(tracked, _allowance(infos.get(tracked.copy))) for tracked in work.links])
    searches = {index: TrailSearch(reader) for index, reader in enumerate(readers) if reader}
    await together(search.find_ends() for search in searches.values())
    by_copy: dict[str, list[TrailSearch]] = defaultdict(list)
    for index, search in searches.items():
        by_copy[work.links[index].copy].append(search)
    for name, copy_searches in by_copy.items():
        # Links that share subjects cannot be counted separately. But if their spans add up to the number of messages in
        # the copy, no link lacks any.
        if sum(search.span for search in copy_searches) == infos[name]["state"]["messages"]:
            for search in copy_searches:
                if search.count is None:
                    search.count = search.span
    found = dict(zip(searches, await together(search.finish() for search in searches.values())))
    return [found.get(index, Trail(None)) for index in range(len(work.links))]


async def recall(connection: Connection, work: Recalls) -> list[list[Message]]:
    async def copies(reader: LinkReader | None, samples: Sequence[Message], wanted: Sequence[int]) -> list[Message]:
        known = in_force(samples)
        if not reader:
            return known
        with contextlib.suppress(OutOfRequests):
            for origin_sequence in wanted:
                if message := await reader.locate(origin_sequence, known):
                    known = sorted({*known, message})
        return known

    api = JetStream(connection)
    infos = await _copy_infos(api, [link[0] for link in work.links], settle=False)
    readers = _readers(api, infos, [(tracked, _TRAIL + 16 * len(wanted)) for tracked, _samples, wanted in work.links])
    return await together(copies(reader, *link[1:]) for reader, link in zip(readers, work.links))


async def lookups(connection: Connection, work: Lookups) -> list[Found]:
    api = JetStream(connection)
    return await together(look_up(api, lookup) for lookup in work.lookups)


async def starts_at(connection: Connection, work: StartsAt) -> list[int | None]:
    api = JetStream(connection)
    found = await together(Messages(api, stream).first_since(time) for stream, time in work.times)
    return [message.sequence if message else None for message in found]


async def _copy_infos(api: JetStream, links: Sequence[Tracked], settle: bool) -> dict[str, JSON]:
    """Read the stream info of each link's copy.

    `settle` first waits until nothing more arrives from sources that have just been detached or stopped.
    """
    if settle:
        await asyncio.sleep(1)
    return await api.streams({tracked.copy for tracked in links})


def _readers(
    api: JetStream, infos: Mapping[str, JSON], links: Sequence[tuple[Tracked, int]]
) -> list[LinkReader | None]:
    messages = {name: Messages(api, name, bool(info["config"].get("mirror"))) for name, info in infos.items()}
    return [
        LinkReader(messages[tracked.copy], infos[tracked.copy], tracked, most) if tracked.copy in infos else None
        for tracked, most in links
    ]


def _allowance(info: JSON | None) -> int:
    """Return how many messages may be read for a trail in this copy, given their average size."""
    state = info["state"] if info else {}
    size = state.get("bytes", 0) // max(state.get("messages", 0), 1)
    return int(max(min(_TRAIL, _MOST_BYTES // max(size, 1)), _FEWEST))
