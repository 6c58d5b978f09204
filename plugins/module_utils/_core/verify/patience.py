"""Decide for how long verification goes on watching a link that has no final verdict."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

# However long a neighbour's backlog lasts, a link gets no more than this many times its timeout.
MOST_TIMEOUTS = 5


class Undecided(NamedTuple):
    """A link whose verdict may still change, with the leaves on its route."""

    leaves: Collection[str]
    timeout: int
    would_fail: bool
    has_backlog: bool


class Patience:
    """Gives a failing link more time while another link works off a backlog on one of its leaves.

    Its heartbeats and messages may be queued behind that backlog. Times are nanoseconds since verification began.
    """

    def __init__(self) -> None:
        self._last_backlog: dict[str, int] = {}

    def note_backlog(self, leaves: Iterable[str], now: int) -> None:
        self._last_backlog.update(dict.fromkeys(leaves, now))

    def keeps_watching(self, links: Sequence[Undecided], now: int) -> list[bool]:
        """Say of each link whether to watch it for another window.

        A link with a backlog stays under watch while another link waits behind it, since nothing else would show when
        that backlog ends.
        """
        has_time = [now < self._deadline(link) for link in links]
        awaited = {leaf for link, waits in zip(links, has_time) if waits and link.would_fail for leaf in link.leaves}
        return [
            waits or (link.has_backlog and not awaited.isdisjoint(link.leaves)) for link, waits in zip(links, has_time)
        ]

    def _deadline(self, link: Undecided) -> int:
        if not link.would_fail:
            return link.timeout
        last_backlog = max((self._last_backlog.get(leaf, 0) for leaf in link.leaves), default=0)
        return min(last_backlog + link.timeout, MOST_TIMEOUTS * link.timeout)
