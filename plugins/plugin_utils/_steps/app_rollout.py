"""Ask the servers which clients a change of apps would affect, and judge that change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from ...module_utils._client.app_sessions import AppClients
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base.errors import Problems
from ...module_utils._core.deploy import app_changes
from ...module_utils._core.deploy.app_changes import AppChanges, Clients
from ...module_utils._core.deploy.plan import PlanEntry
from .._inputs import Inputs


class AppRollout:
    """`running_nodes` has, by site, the number of nodes that are known to run."""

    def __init__(self, inputs: Inputs, dispatcher: Dispatcher, running_nodes: Mapping[str, int]) -> None:
        self._inputs, self._dispatcher, self._running_nodes = inputs, dispatcher, running_nodes

    def review(
        self, changes: Mapping[str, tuple[AppChanges, Iterable[PlanEntry]]], problems: Problems
    ) -> dict[str, list[PlanEntry]]:
        """Return each list of plan entries with those of its apps added. Refuse what would cut clients off."""
        identities: dict[str, set[str]] = defaultdict(set)
        for apps, _entries in changes.values():
            identities[apps.site] |= apps.identities
        clients = self._clients(identities)
        reviewed = {}
        for key, (apps, entries) in changes.items():
            apps.check(clients[apps.site], problems)
            reviewed[key] = [*map(apps.attributed, entries), *apps.entries(clients[apps.site])]
        return reviewed

    def warn_of_previous_logins(self, records: Mapping[str, Iterable[str]], problems: Problems) -> None:
        """Say how many clients have yet to move to their app's new login. `records` are each site's recorded lines."""
        topology, logins = self._inputs.topology, self._inputs.logins.apps
        previous = {
            site: app_changes.previous_logins(topology.apps_at(site), logins, lines) for site, lines in records.items()
        }
        clients = self._clients(previous)
        app_changes.warn_of_previous_logins(previous, clients, problems)

    def _clients(self, identities: Mapping[str, Collection[str]]) -> dict[str, Clients]:
        systems = {site: self._inputs.topology.sites[site].system for site in identities}
        work = {
            systems[site]: AppClients(tuple(sorted(asked)), max(self._running_nodes.get(site, 1), 1))
            for site, asked in sorted(identities.items())
            if asked and systems[site] in self._dispatcher.endpoints
        }
        answers = self._dispatcher.each(work)
        known = {place.site: answer for place, answer in answers.items() if not isinstance(answer, JobFailure)}
        return {site: known.get(site) if asked else {} for site, asked in identities.items()}
