"""How each server version counts the max_bytes of streams against one limit of their account."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from . import versions
from .versions import Version

# A new stream without max_bytes reserves nothing, but the server admits it only if this much is left.
LEAST_ROOM = 1


class Claim(NamedTuple):
    """What one stream reserves. `size` is 0 without max_bytes, and `copies` is how often the account counts it."""

    tier: str
    storage: str
    size: int
    copies: int


class Reservations:
    """The claims of the streams that share one limit, by the stream's name."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._claims: dict[str, Claim] = {}
        # The sum of the sizes, and the same sum with every copy counted.
        self._sizes = 0
        self.total = 0

    def __len__(self) -> int:
        return len(self._claims)

    def put(self, name: str, claim: Claim | None) -> None:
        """Set a stream's claim. None removes it."""
        if old := self._claims.pop(name, None):
            self._sizes -= old.size
            self.total -= old.size * old.copies
        if claim:
            self._claims[name] = claim
            self._sizes += claim.size
            self.total += claim.size * claim.copies

    def needed_for(self, claim: Claim, old: Claim | None) -> int:
        """The lowest limit under which the server admits one more stream beside these.

        `old` is that stream's present claim if the request is an update.
        """
        by_own_replicas = versions.counts_other_streams_by_own_replicas(self._version)
        others = self._sizes * claim.copies if by_own_replicas else self.total
        counts_once = versions.counts_new_bytes_once(self._version)
        as_new = others + (claim.size or LEAST_ROOM) * (1 if counts_once else claim.copies)
        if not old:
            return as_new
        if counts_once:
            as_update = others + old.size * old.copies + max(claim.size - old.size, 0)
        else:
            as_update = others + claim.size * claim.copies
        gets_replicas = claim.copies > old.copies or claim.tier > old.tier
        return max(as_update, as_new) if gets_replicas else as_update

    def refused(self, changes: Mapping[str, Claim | None], limit: int) -> dict[str, int]:
        """Find the streams that the server refuses in whatever order they are sent, each with the limit that it needs.

        These reservations are the wanted ones. `changes` has the present claim of each stream that is updated, and None
        for each that is created.
        """
        rest = Reservations(self._version)
        for name, claim in self._claims.items():
            rest.put(name, claim)
        waiting = {name: self._claims[name] for name in changes if name in self._claims}
        # Work backwards: a request that would be admitted as the last one is undone, which makes room for the others.
        needed: dict[str, int] = {}
        while len(needed) < len(waiting):
            needed = {}
            for name, claim in list(waiting.items()):
                rest.put(name, None)
                needed[name] = rest.needed_for(claim, changes[name])
                if needed[name] > limit:
                    rest.put(name, claim)
                else:
                    rest.put(name, _smaller(changes[name], claim))
                    del waiting[name]
                    needed = {}
        # A stream that does not grow is to blame only if no stream grows.
        growing = {name for name in needed if _smaller(changes[name], waiting[name]) != waiting[name]}
        return {name: size for name, size in needed.items() if name in growing or not growing}


def _smaller(old: Claim | None, new: Claim) -> Claim | None:
    """The least that a stream can hold of this limit while the other requests are sent."""
    if not old or old.tier != new.tier:
        return None
    return old._replace(size=min(old.size, new.size), copies=min(old.copies, new.copies))
