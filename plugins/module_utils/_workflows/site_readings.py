"""What a verification reads of sites as a whole: their nodes, their stores and their accounts' limits."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from .._client.dispatch import Dispatcher, JobFailure
from .._client.site_state import SurveySite
from .._core.cluster.state import SiteState
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.topology.model import Site
from .._core.topology.objects import Place
from .._core.verify import storage
from .._core.verify.storage import Usage

_ONLY_LIMITS = AccountQuery((), with_limits=True, may_lack_jetstream=True)


class SiteReadings:
    """Takes one request for each site and one for each account, in a round that the verification needs anyway."""

    def __init__(self, sites: Collection[Site], dispatcher: Dispatcher) -> None:
        self._sites = sites
        self._dispatcher = dispatcher
        self.states: dict[str, SiteState] = {}
        # Why a site's system account did not answer.
        self.failures: dict[str, JobFailure] = {}
        self._accounts: dict[Place, AccountSnapshot] = {}

    def read_with(self, queries: Mapping[Place, AccountQuery]) -> dict[Place, Any]:
        """Run these queries together with the readings, and return the answers to the queries."""
        jobs = self._jobs(self._sites)
        for place, query in queries.items():
            jobs[place] = replace(query, with_limits=place in jobs)
        answers = self._dispatcher.each(jobs)
        self._take(answers)
        return {place: answers[place] for place in queries}

    def read_again(self, names: Collection[str]) -> None:
        self._take(self._dispatcher.each(self._jobs([site for site in self._sites if site.name in names])))

    @property
    def usages(self) -> list[Usage]:
        usages: list[Usage] = []
        for name, state in sorted(self.states.items()):
            usages += storage.of_servers(name, state)
        for place in sorted(self._accounts):
            usages += storage.of_account(place, self._accounts[place].account, self._accounts[place].version)
        return usages

    def _jobs(self, sites: Collection[Site]) -> dict[Place, Any]:
        jobs: dict[Place, Any] = {
            site.system: SurveySite(answers=len(site.hosts), doubts_missing_replicas=True) for site in sites
        }
        jobs.update((Place(site.name, account), _ONLY_LIMITS) for site in sites for account in site.accounts)
        return {place: job for place, job in jobs.items() if place in self._dispatcher.endpoints}

    def _take(self, answers: Mapping[Place, Any]) -> None:
        systems = {site.system for site in self._sites}
        for place, answer in answers.items():
            if isinstance(answer, SiteState):
                self.states[place.site] = answer
            elif isinstance(answer, AccountSnapshot) and answer.account:
                self._accounts[place] = answer
            elif isinstance(answer, JobFailure) and place in systems:
                self.failures[place.site] = answer
