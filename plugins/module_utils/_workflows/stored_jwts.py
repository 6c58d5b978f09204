"""Read the account JWTs of a site in operator mode."""

from __future__ import annotations

import time
from collections.abc import Iterable

from .._client.dispatch import Dispatcher
from .._client.resolver import Nodes, StoredJwts
from .._core.targets.jwts.stored import Resolver
from .._core.topology.objects import Place


def now_at(dispatcher: Dispatcher) -> int:
    return int(dispatcher.once(time.time))


def read_resolver(dispatcher: Dispatcher, system: Place, keys: Iterable[str] = ()) -> Resolver:
    """Read a site's nodes and the account JWTs that they store. With `keys`, read only those accounts."""
    nodes = dispatcher.one(system, Nodes())
    if not any(node["operators"] for node in nodes):
        return Resolver(nodes)
    return Resolver.of(nodes, dispatcher.one(system, StoredJwts(len(nodes), tuple(keys))), now_at(dispatcher))
