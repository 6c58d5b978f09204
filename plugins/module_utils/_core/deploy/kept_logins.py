"""Keep both sides of a connection on one password while nats_secret changes, and a run reaches only one of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ..base.errors import Problems, listing
from ..nats.endpoint import password_digest
from ..targets import record
from ..topology import derived_names
from ..topology.logins import NO_DIGEST, Derivation, Logins
from ..topology.model import Site, Topology
from ..topology.objects import Place
from .messages import Inspection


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


def digests_in(found: Inspection) -> dict[str, str]:
    """By user, the digest of each derived login in a host's config."""
    recorded = record.logins_in(found.record).items()
    return {**found.logins, **{user: text for user, (_kind, text) in recorded if text != NO_DIGEST}}


def refuse_half_changed_logins(topology: Topology, inspections: Mapping[str, Inspection], problems: Problems) -> None:
    """A leaf and its hub have to change the kind of their login in one run."""
    kinds = {
        name: {
            **dict.fromkeys(found.logins, "password"),
            **{user: kind for user, (kind, _digest) in record.logins_in(found.record).items()},
        }
        for name, found in inspections.items()
    }
    for site in (site for site in topology.sites.values() if site.hub and not site.retired):
        hosts = [name for end in (site, topology.sites[site.hub]) for name in end.hosts or (end.name,)]
        users = [derived_names.leaf_user(Place(site.name, account)) for account in site.bindings]
        in_use = {kinds[name].get(user, site.login) for name in hosts if name in kinds for user in users}
        outside = [name for name in hosts if name not in kinds]
        if outside and in_use - {site.login} and not topology.sites[site.hub].servers:
            problems.add(
                f"{site.path}.leaf_of.login",
                f"{site.name} logs in by {min(in_use - {site.login})}, and this run cannot reach {listing(outside)} to "
                "change that. Change it in a run that has both the leaf and its hub.",
            )


def _connections(topology: Topology, logins: Logins) -> Iterator[_Connection]:
    for site in (site for site in topology.sites.values() if not site.retired):
        if len(site.hosts) > 1 and (route := logins.route_derivation(site)):
            yield _Connection(route, (site,))
        for account in site.bindings:
            if site.login != "certificate" and (leaf := logins.leaf_derivation(Place(site.name, account))):
                yield _Connection(leaf, (site, topology.sites[site.hub]))


def _digests(logins: Logins, purposes: Collection[str], previous: bool = False) -> set[str]:
    return {password_digest(password) for purpose in purposes if (password := logins.password(purpose, previous))}
