"""A host's proposal as changes of a plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ..grants.expand import Grants
from ..topology.model import Topology, Wiring
from ..topology.objects import Place
from .messages import ConfigDifference, Proposal
from .plan import PlanEntry


class ConfigDescriber:
    """Names what hosts change in their configs. `links` are those whose grants may come or go."""

    def __init__(self, topology: Topology, links: Iterable[Wiring]) -> None:
        self._needed_by: dict[tuple[Place, str], set[str]] = defaultdict(set)
        grants = Grants(topology, old_leaves=topology.sites)
        for wiring in {*links, *topology.applications}:
            for grant in grants.of(wiring):
                for side in grant.boundary.sides:
                    self._needed_by[side, grant.subject].add(f"{grant.needed_by} ({wiring.origin} -> {_end(wiring)})")

    def describe(self, site: str, host: str, changes: Collection[ConfigDifference], joins: bool) -> Iterator[PlanEntry]:
        """With `joins`, the site has a config somewhere, so a host that gets its first adds no account or user."""
        is_first = is_first_config(changes)
        for change in changes:
            if change.kind == "setting":
                yield PlanEntry(change.action, change.kind, host, fields=change.fields)
            if change.kind == "setting" or (is_first and joins):
                continue
            place = Place(site, change.account)
            needed_by = sorted(self._needed_by.get((place, change.subject), ()))
            yield PlanEntry(
                change.action, change.kind, str(place), change.name, fields=change.fields, needed_by=needed_by
            )


def is_first_config(changes: Iterable[ConfigDifference]) -> bool:
    return any((change.kind, change.action) == ("setting", "create") for change in changes)


def of_server(host: str, proposal: Proposal) -> Iterator[PlanEntry]:
    """What happens to the server itself, and to its leaves' connections."""
    if proposal.action != "none":
        yield PlanEntry(proposal.action, "server", host, reasons=sorted(proposal.reasons))
    for account, user in proposal.reconnect:
        yield PlanEntry("disconnect" if (account, user) in proposal.shut_out else "reconnect", "leaf", host, user)


def _end(wiring: Wiring) -> str:
    return str(wiring.target if wiring.target.name else wiring.target.place)
