"""The rules by which a site's streams and account limits can be more than its stores or its accounts hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..base.errors import listing
from ..base.units import rounded_size_text as size_text
from ..conf.store_limits import OPTIONS
from ..nats import quotas, versions
from ..nats.reservations import LEAST_ROOM
from . import packing
from .site_load import LoadedNode, LoadedStream, SiteLoad

# The rules, as they are named in an Overbooking.
STORE = "store"
PLACEMENT = "placement"
PROMISES = "promises"
RANDOM_START = "random start"
ACCOUNT = "account"


class Overbooking(NamedTuple):
    """One broken rule. `subject` is the node or the account that it is about, and `excess` grows as it gets worse."""

    rule: str
    subject: str
    storage: str
    excess: int
    figures: str
    fix: str

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule, self.subject, self.storage


def find(load: SiteLoad) -> list[Overbooking]:
    """List every rule that this load breaks."""
    found = list(_in_accounts(load))
    for storage in OPTIONS:
        streams = [stream for stream in load.streams if stream.storage == storage]
        if not load.is_single:
            found += _in_cluster(load, storage, streams)
        elif storage in load.nodes[0].limits:
            found += _in_single_store(load, storage, streams)
            found += _at_a_start(load, storage, streams)
    return found


def _in_accounts(load: SiteLoad) -> Iterator[Overbooking]:
    """An account's limit counts every replica."""
    by_account: dict[str, list[LoadedStream]] = defaultdict(list)
    for stream in load.streams:
        by_account[stream.address.account].append(stream)
    for name, streams in by_account.items():
        for storage in OPTIONS:
            limit = quotas.limit_of(load.accounts.get(name, {}), storage)
            if limit is None:
                continue
            stored = [stream for stream in streams if stream.storage == storage]
            reserved = sum(stream.size * (stream.config.get("num_replicas") or 1) for stream in stored)
            unsized = _needing_spare_room(load, stored)
            if (excess := reserved + LEAST_ROOM * bool(unsized) - limit) > 0:
                counted = "" if load.is_single else " with their replicas"
                figures = (
                    f"{load.name}/{name} has {size_text(limit)} of {storage} storage, and its streams{counted} "
                    f"{_reserve(reserved, limit, stored, unsized)}"
                )
                yield Overbooking(ACCOUNT, name, storage, excess, figures, "Raise its limit, or lower max_bytes.")


def _in_single_store(load: SiteLoad, storage: str, streams: Sequence[LoadedStream]) -> Iterator[Overbooking]:
    node = load.nodes[0]
    reserved = node.unlisted.get(storage, 0) + sum(stream.size for stream in streams)
    unsized = _needing_spare_room(load, streams)
    if (excess := reserved + LEAST_ROOM * bool(unsized) - node.limits[storage]) > 0:
        yield Overbooking(STORE, "", storage, excess, _of_store(node, storage, streams, unsized), _fix(storage))


def _needing_spare_room(load: SiteLoad, streams: Sequence[LoadedStream]) -> list[LoadedStream]:
    """The streams without max_bytes that have to be admitted: new ones, and on older servers all at each start."""
    is_admitted_again = load.version < versions.STARTS_WITH_EVERY_STREAM
    return [stream for stream in streams if not stream.size and (stream.is_new or is_admitted_again)]


def _at_a_start(load: SiteLoad, storage: str, streams: Sequence[LoadedStream]) -> Iterator[Overbooking]:
    """A single server loads its accounts in no fixed order, and wants room for the whole limit of each."""
    node = load.nodes[0]
    limit = node.limits[storage]
    promised = {name: size for name, one in load.accounts.items() if (size := quotas.promised(one, storage))}
    total = sum(promised.values())
    if total > limit:
        each = listing(f"{name} {size_text(size)}" for name, size in promised.items())
        figures = (
            f"{_has(node, storage)}, and the limits of its accounts add up to {size_text(total)} ({each}), which is "
            f"{size_text(total - limit)} too much. A single server does not start with that."
        )
        yield Overbooking(PROMISES, "", storage, total - limit, figures, _fix(storage, "an account's limit"))
    # Memory is empty at a start.
    if storage == "memory":
        return
    for name, size in promised.items():
        others = [stream for stream in streams if stream.address.account != name]
        reserved = node.unlisted.get(storage, 0) + sum(stream.size for stream in others)
        if reserved and (excess := size + reserved - limit) > 0:
            figures = (
                f"{_has(node, storage)}. Account {name} has a limit of {size_text(size)}, and the streams of other "
                f"accounts reserve {size_text(reserved)}{_largest(others)}. Together that is {size_text(excess)} too "
                f"much, so the server starts only at random: it fails whenever it loads {name} after those streams."
            )
            fix = _fix(storage, f"the limit of {name} or the max_bytes of those streams")
            yield Overbooking(RANDOM_START, name, storage, excess, figures, fix)


def _in_cluster(load: SiteLoad, storage: str, every: Sequence[LoadedStream]) -> Iterator[Overbooking]:
    """Replicas that exist stay where they are. The others may go to any node that their placement allows."""
    streams = [stream for stream in every if stream.size]
    growing = [stream for stream in every if not stream.size and len(stream.peers) < stream.number_of_peers]
    # A node whose limit is not known has room for everything.
    plenty = sum(stream.size for stream in streams)
    room = {}
    for node in load.nodes:
        held = [one for one in streams if node.name in one.peers and len(one.peers) <= one.number_of_peers]
        reserved = node.unlisted.get(storage, 0) + sum(stream.size for stream in held)
        free = node.limits[storage] - reserved if storage in node.limits else plenty
        if free < 0:
            yield Overbooking(STORE, node.name, storage, -free, _of_store(node, storage, held, ()), _fix(storage))
        # The meta leader places a stream without max_bytes whatever is reserved, and a full node then refuses it.
        is_just_full = (
            storage in node.limits and 0 <= free < LEAST_ROOM and versions.peers_need_a_free_byte(load.version)
        )
        if is_just_full and (unsized := [one for one in growing if node.name in _replicas_to_place(load, one).nodes]):
            figures = _of_store(node, storage, held, unsized)
            yield Overbooking(STORE, node.name, storage, LEAST_ROOM, figures, _fix(storage))
        room[node.name] = max(free, 0)

    unplaced = [one for one in streams if len(one.peers) != one.number_of_peers <= len(load.nodes)]
    wanted = [_replicas_to_place(load, stream) for stream in unplaced]
    if packing.may_fit(wanted, room):
        return
    # Name as few streams as possible.
    for stream, replicas in zip(unplaced, wanted):
        if not packing.may_fit([replicas], room):
            unplaced = [stream]
            break
    known_room = sum(room[node.name] for node in load.nodes if storage in node.limits)
    excess = sum(replicas.size * replicas.number for replicas in wanted) - known_room
    figures = _of_placement(load, storage, unplaced, room)
    yield Overbooking(PLACEMENT, "", storage, excess, figures, _fix(storage, "max_bytes or num_replicas"))


def _replicas_to_place(load: SiteLoad, stream: LoadedStream) -> packing.Replicas:
    """A stream that gives up replicas keeps some of its peers. One that gets more stays in its cluster."""
    if len(stream.peers) > stream.number_of_peers:
        return packing.Replicas(stream.size, stream.number_of_peers, (stream.peers,))
    own_clusters = {node.cluster for node in load.nodes if node.name in stream.peers}
    groups: dict[str, list[str]] = defaultdict(list)
    for node in _nodes_for(load, stream):
        # A node is passed over if what it stores leaves too little, whatever is reserved there.
        limit = node.limits.get(stream.storage)
        is_too_full = limit is not None and limit - node.used.get(stream.storage, 0) < stream.size
        if not is_too_full and (not own_clusters or node.cluster in own_clusters):
            groups[node.cluster].append(node.name)
    return packing.Replicas(stream.size, stream.number_of_peers - len(stream.peers), tuple(map(tuple, groups.values())))


def _nodes_for(load: SiteLoad, stream: LoadedStream) -> list[LoadedNode]:
    """The nodes that the stream's placement allows a new replica on."""
    placement = stream.config.get("placement") or {}
    return [node for node in load.nodes if node.name not in stream.peers and node.takes(placement)]


def _of_placement(load: SiteLoad, storage: str, streams: Sequence[LoadedStream], room: dict[str, int]) -> str:
    def wants(stream: LoadedStream) -> str:
        number = _replicas_to_place(load, stream).number
        placement = stream.config.get("placement") or {}
        cluster = f" in cluster {placement['cluster']}" if placement.get("cluster") else ""
        tags = f" with the tags {', '.join(placement['tags'])}" if placement.get("tags") else ""
        nodes = f"{number}{' more' if 0 < len(stream.peers) < stream.number_of_peers else ''} node{'s' * (number > 1)}"
        return f"{_name(stream)} needs {size_text(stream.size)} on {nodes}{cluster}{tags}"

    def offers(node: LoadedNode) -> str:
        if storage not in node.limits:
            return f"{node.name} has no known limit"
        limit = node.limits[storage]
        free = max(min(room[node.name], limit - node.used.get(storage, 0)), 0)
        return f"{node.name} has {size_text(free)} of {size_text(limit)} left"

    allowed = {node.name for stream in streams for node in _nodes_for(load, stream)}
    allowed.update(peer for stream in streams if len(stream.peers) > stream.number_of_peers for peer in stream.peers)
    nodes = listing((offers(node) for node in load.nodes if node.name in allowed), most=9)
    largest_first = sorted(streams, key=lambda stream: -stream.size)
    return f"no placement fits into the {storage} storage of {load.name}: {listing(map(wants, largest_first))}. " + (
        f"Of the nodes that may be chosen, {nodes}." if nodes else "No node may be chosen."
    )


def _of_store(node: LoadedNode, storage: str, streams: Sequence[LoadedStream], unsized: Sequence[LoadedStream]) -> str:
    unlisted = node.unlisted.get(storage, 0)
    reserved = unlisted + sum(stream.size for stream in streams)
    rest = f" That includes {size_text(unlisted)} of streams that this run does not read." if unlisted else ""
    return f"{_has(node, storage)}, and its streams {_reserve(reserved, node.limits[storage], streams, unsized)}{rest}"


def _reserve(reserved: int, limit: int, streams: Sequence[LoadedStream], unsized: Sequence[LoadedStream]) -> str:
    if reserved > limit:
        return f"reserve {size_text(reserved)}{_largest(streams)}, which is {size_text(reserved - limit)} too much."
    return (
        f"reserve all of it{_largest(streams)}. The server needs some room left to admit "
        f"{listing(map(_name, unsized))}, without max_bytes."
    )


def _has(node: LoadedNode, storage: str) -> str:
    return f"{node.name} has {size_text(node.limits[storage])} of {storage} storage"


def _largest(streams: Sequence[LoadedStream]) -> str:
    sized = sorted((stream for stream in streams if stream.size), key=lambda stream: -stream.size)
    return f" ({listing(f'{_name(stream)} {size_text(stream.size)}' for stream in sized)})" if sized else ""


def _name(stream: LoadedStream) -> str:
    return f"{stream.address.account}/{stream.address.name}"


def _fix(storage: str, to_lower: str = "max_bytes") -> str:
    return f"Raise jetstream.{OPTIONS[storage]}, or lower {to_lower}."
