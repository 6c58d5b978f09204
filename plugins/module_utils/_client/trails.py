"""The jobs that read positions and trails off copies, and look messages up in origins."""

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

# The most messages that are read for one link: for a position at a glance, for one that a change depends on, and for
# a trail. Fewer where they are large, since each comes with its payload.
GLANCE, THOROUGH, _TRAIL = 256, 100_000, 1024
_MOST_BYTES, _FEWEST = 64 * 1024**2, 64


@dataclass(frozen=True)
class Positions:
    """Each link with the number of messages to search. `settle` first waits for those that are on their way."""

    links: tuple[tuple[Tracked, int], ...]
    settle: bool = False


@dataclass(frozen=True)
class Trails:
    links: tuple[Tracked, ...]
    settle: bool = False


@dataclass(frozen=True)
class Recalls:
    """Each link with its trail's samples, and the origin sequences whose copies are wanted."""

    links: tuple[tuple[Tracked, tuple[Message, ...], tuple[int, ...]], ...]


@dataclass(frozen=True)
class Lookups:
    lookups: tuple[Lookup, ...]


@dataclass(frozen=True)
class StartsAt:
    """The first sequence of each stream from a time on."""

    times: tuple[tuple[str, str], ...]


async def positions(connection: Connection, work: Positions) -> list[tuple[int | None, Message | None]]:
    """Each link's position, and its newest message."""

    async def tip(reader: LinkReader | None) -> tuple[int | None, Message | None]:
        position = await reader.position() if reader else 0
        with contextlib.suppress(OutOfRequests):
            if reader and position:
                reader.allowance = GLANCE
                return position, await reader.newest()
        return position, None

    api = JetStream(connection)
    infos = await _copies(api, [tracked for tracked, _most in work.links], work.settle)
    return await together(map(tip, _readers(api, infos, work.links)))


async def positions_in(
    api: JetStream, infos: Mapping[str, JSON], links: Sequence[tuple[Tracked, int]]
) -> list[int | None]:
    async def position(reader: LinkReader | None) -> int | None:
        return await reader.position() if reader else 0

    return await together(map(position, _readers(api, infos, links)))


async def trails(connection: Connection, work: Trails) -> list[Trail]:
    api = JetStream(connection)
    infos = await _copies(api, work.links, work.settle)
    readers = _readers(api, infos, [(tracked, _allowance(infos.get(tracked.copy))) for tracked in work.links])
    searches = {index: TrailSearch(reader) for index, reader in enumerate(readers) if reader}
    await together(search.find_ends() for search in searches.values())
    by_copy: dict[str, list[TrailSearch]] = defaultdict(list)
    for index, search in searches.items():
        by_copy[work.links[index].copy].append(search)
    for name, together_in_copy in by_copy.items():
        # Links that share subjects cannot be counted apart, but if their spans fill the copy, none lacks anything.
        if sum(search.span for search in together_in_copy) == infos[name]["state"]["messages"]:
            for search in (search for search in together_in_copy if search.count is None):
                search.count = search.span
    found = dict(zip(searches, await together(search.finish() for search in searches.values())))
    return [found.get(index, Trail(None)) for index in range(len(work.links))]


async def recall(connection: Connection, work: Recalls) -> list[list[Message]]:
    async def copies(reader: LinkReader | None, samples: Sequence[Message], wanted: Sequence[int]) -> list[Message]:
        known = in_force(samples)
        with contextlib.suppress(OutOfRequests):
            for origin_sequence in wanted if reader else ():
                if reader and (message := await reader.locate(origin_sequence, known)):
                    known = sorted({*known, message})
        return known

    api = JetStream(connection)
    infos = await _copies(api, [link[0] for link in work.links], settle=False)
    readers = _readers(api, infos, [(tracked, _TRAIL + 16 * len(wanted)) for tracked, _samples, wanted in work.links])
    return await together(copies(reader, *link[1:]) for reader, link in zip(readers, work.links))


async def lookups(connection: Connection, work: Lookups) -> list[Found]:
    api = JetStream(connection)
    return await together(look_up(api, lookup) for lookup in work.lookups)


async def starts_at(connection: Connection, work: StartsAt) -> list[int | None]:
    api = JetStream(connection)
    found = await together(Messages(api, stream).first_since(time) for stream, time in work.times)
    return [message.sequence if message else None for message in found]


async def _copies(api: JetStream, links: Sequence[Tracked], settle: bool) -> dict[str, JSON]:
    """With `settle`, once their sources have been detached or stopped for long enough that nothing more arrives."""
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
    state = info["state"] if info else {}
    size = state.get("bytes", 0) // max(state.get("messages", 0), 1)
    return int(max(min(_TRAIL, _MOST_BYTES // max(size, 1)), _FEWEST))
