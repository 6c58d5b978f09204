"""Make a site's `Roster` from a run's inputs, and ask sites for their state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._client.jetstream_api import NO_LEADER, NO_PEERS
from ..module_utils._client.site_state import SurveySite
from ..module_utils._client.system import WhoAmI
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.base.units import SECOND
from ..module_utils._core.cluster import health
from ..module_utils._core.cluster.roster import Leaver, Roster
from ..module_utils._core.cluster.state import SiteState
from ..module_utils._core.topology import derived_names
from ..module_utils._core.topology.model import Site
from ..module_utils._core.topology.objects import Place
from ._inputs import Inputs


def declared_servers(inputs: Inputs, site: Site) -> frozenset[str] | None:
    """Name the servers of a site's hosts. Return None if hand-written configs choose those names."""
    if site.name in inputs.hand_written_sites or site.name in inputs.unknown_patterns:
        return None
    return frozenset([site.name] if site.fleet else map(derived_names.token, site.hosts))


def roster_of(inputs: Inputs, site: Site, places: Mapping[str, Place] | None = None) -> Roster:
    """Make the roster as the topology alone gives it, without what the hosts have to say."""
    names = {spelling for name in site.retired_nodes for spelling in (name, derived_names.token(name))}
    leavers = tuple(map(Leaver, sorted(names)))
    return Roster(inputs.topology, site, declared_servers(inputs, site), places or {}, leavers)


def places_known(inputs: Inputs, site: Site) -> dict[str, Place]:
    """List the accounts whose ids are known without asking. A server in operator mode knows an account by its key."""
    if not site.has_operator:
        return {account: Place(site.name, account) for account in site.accounts}
    keys = inputs.logins.operators.get(site.name)
    return {keys.account_key(one): Place(site.name, one) for one in site.accounts if keys and keys.is_known(one)}


def places_of(inputs: Inputs, site: Site, dispatcher: Dispatcher) -> dict[str, Place]:
    """Find the accounts that have a login, by their ids."""
    known = places_known(inputs, site)
    unknown = {Place(site.name, account) for account in site.accounts} - set(known.values())
    answers = dispatcher.each(dict.fromkeys(sorted(unknown & dispatcher.endpoints.keys()), WhoAmI()))
    known.update((key, place) for place, key in answers.items() if key and isinstance(key, str))
    return {key: place for key, place in known.items() if place in dispatcher.endpoints}


def patience_at(inputs: Inputs, site: Site) -> float:
    """For how many seconds work on a site's nodes may stand still."""
    timeouts = [inputs.hosts[name].timeout for name in site.hosts]
    return max(timeouts, default=inputs.verify_timeout) / SECOND


def states_of(sites: Iterable[Site], dispatcher: Dispatcher) -> dict[str, SiteState]:
    """Survey those of these sites that have a system login, and return the states of those that answer."""
    answers = dispatcher.each({site.system: SurveySite() for site in sites if site.system in dispatcher.endpoints})
    return {place.site: state for place, state in answers.items() if isinstance(state, SiteState)}


def explained_by_quorum(failure: Failure, inputs: Inputs, dispatcher: Dispatcher) -> Failure:
    """If a request failed for want of a leader or of peers, name the missing nodes and say how to bring them back."""
    lacks_leader = any(words in str(failure) for words in (f"error {NO_LEADER}", "has no leader", "did not answer $JS"))
    if not (lacks_leader or f"error {NO_PEERS}" in str(failure)):
        return failure
    sites = [inputs.topology.sites[name] for name in sorted(inputs.readable_sites)]
    lines = []
    for name, state in states_of((site for site in sites if site.known_nodes > 1), dispatcher).items():
        roster = roster_of(inputs, inputs.topology.sites[name])
        if not state.has_quorum:
            lines.append(health.no_quorum(roster, state))
        elif state.down or not lacks_leader:
            lines += health.member_warnings(roster, state)
    if not lines:
        return failure
    # The list of problems goes, since a plan would show it in place of this text.
    fields = {key: value for key, value in failure.fields.items() if key != "problems"}
    if lacks_leader:
        fields["cause"] = health.NO_QUORUM
    return Failure("\n".join([*lines, str(failure)]), **fields)
