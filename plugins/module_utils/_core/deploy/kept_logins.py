"""Keep both sides of a connection on one password while nats_secret changes, and a run reaches only one of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ..base.errors import Problems, listing
from ..topology.logins import Derivation, Logins
from ..topology.model import Site, Topology
from ..topology.objects import Place
from .deployed_logins import digest


class _Connection(NamedTuple):
    derivation: Derivation
    sites: tuple[Site, ...]


def kept_on_previous(
    topology: Topology, logins: Logins, deployed: Mapping[str, Mapping[str, str]], problems: Problems
) -> set[str]:
    """The purposes whose login stays that of nats_secret_previous. `deployed` has each inspected host's logins."""
    kept, cut_off = set(), []
    for derivation, sites in _connections(topology, logins):
        hosts = [name for site in sites for name in site.hosts or (site.name,)]
        outside = [name for name in hosts if name not in deployed]
        in_use = {deployed[name].get(derivation.user) for name in hosts if name in deployed} - {None}
        if not outside or in_use <= _digests(logins, [derivation.purpose]):
            continue
        if in_use <= _digests(logins, [derivation.purpose], previous=True):
            kept.add(derivation.purpose)
        elif in_use <= _digests(logins, derivation.earlier) | _digests(logins, derivation.earlier, previous=True):
            problems.warn(
                "nats_credentials.rotations",
                f"{derivation.user} gets its new password without {listing(outside)}, which is outside this run or "
                "offline. That leaf is cut off until both sides have been deployed.",
            )
        else:
            cut_off += outside
    if cut_off:
        problems.add(
            "nats_secret",
            f"this is not the secret that {listing(dict.fromkeys(cut_off))} logs in with, and this run cannot reach "
            "there to change that. Set nats_secret_previous to the old secret until every host has been deployed.",
        )
    return kept


def _connections(topology: Topology, logins: Logins) -> Iterator[_Connection]:
    for site in (site for site in topology.sites.values() if not site.retired):
        if len(site.hosts) > 1 and (route := logins.route_derivation(site)):
            yield _Connection(route, (site,))
        for account in site.bindings:
            if leaf := logins.leaf_derivation(Place(site.name, account)):
                yield _Connection(leaf, (site, topology.sites[site.hub]))


def _digests(logins: Logins, purposes: Collection[str], previous: bool = False) -> set[str]:
    return {digest(password) for purpose in purposes if (password := logins.password(purpose, previous))}
