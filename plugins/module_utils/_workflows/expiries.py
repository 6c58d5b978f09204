"""Find out when the servers' TLS certificates and the leafnodes' creds expire."""

from __future__ import annotations

from collections.abc import Mapping

from .._client.dispatch import Dispatcher, JobFailure
from .._client.leaf_creds import LeafCreds
from .._client.system import Certificates
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.topology import derived_names
from .._core.topology.model import Topology
from .._core.topology.objects import Place


def of_certificates(live: Mapping[Place, AccountSnapshot], dispatcher: Dispatcher) -> dict[str, dict[str, int]]:
    """Return when each server's TLS certificate expires, by site and server."""
    secured = {place.site: place for place, state in live.items() if state.is_secured}
    answers = dispatcher.each(dict.fromkeys(secured.values(), Certificates()))
    return {place.site: answer for place, answer in answers.items() if not isinstance(answer, JobFailure)}


def of_leaf_creds(
    topology: Topology, live: Mapping[Place, AccountSnapshot], dispatcher: Dispatcher
) -> dict[Place, dict[str, int]]:
    """Return when the creds expire with which each leaf is connected to its hub, by leaf account and server."""
    sites = topology.sites
    hubs = {}
    for leaf in live:
        site = sites[leaf.site]
        hub = Place(site.hub, site.bindings.get(leaf.account, ""))
        # Only a hub in operator mode takes creds, and then our own login has some too.
        if hub in live and dispatcher.endpoints[hub].login.creds:
            hubs[leaf] = hub
    answers = dispatcher.each({hub: LeafCreds(sites[hub.site].known_nodes) for hub in hubs.values()})
    found = {}
    for leaf, hub in hubs.items():
        if not isinstance(answers[hub], JobFailure):
            servers = {live[leaf].server, *map(derived_names.token, sites[leaf.site].hosts)}
            found[leaf] = {server: answers[hub][server] for server in servers & answers[hub].keys()}
    return found
