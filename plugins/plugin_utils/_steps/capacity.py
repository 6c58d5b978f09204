"""Gather what a pass over the servers knows of each site, for the check of its capacity."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base.errors import Problems
from ...module_utils._core.cluster.state import SiteState
from ...module_utils._core.deploy.messages import Inspection
from ...module_utils._core.grants.flags import ServerVersion
from ...module_utils._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from ...module_utils._core.nats import quotas
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.nats.versions import NEWEST_RELEASE
from ...module_utils._core.planning import capacity
from ...module_utils._core.planning.plan import JetStreamPlan
from ...module_utils._core.planning.site_moments import SiteFacts
from ...module_utils._core.topology.model import Site, Topology
from ...module_utils._core.topology.objects import Address, Place
from .._inputs import Inputs


def with_live_limits(topology: Topology, hand_written: Collection[str]) -> Topology:
    """Have a plan use an account's live limits where a hand-written config has them and the topology declares none."""
    undeclared = {
        address: replace(stream, account=None)
        for address, stream in topology.streams.items()
        if address.site in hand_written and not stream.account
    }
    return replace(topology, streams={**topology.streams, **undeclared}) if undeclared else topology


class CapacityCheck:
    """`live` has the accounts that answered, and `with_streams` those that have streams on a host's disk."""

    def __init__(
        self,
        inputs: Inputs,
        dispatcher: Dispatcher,
        live: Mapping[Place, AccountSnapshot],
        with_streams: Collection[Place],
        plan: JetStreamPlan,
    ) -> None:
        self._hosts = inputs.hosts
        self._dispatcher = dispatcher
        self._with_streams = with_streams
        self._declared = capacity.streams_by_site(inputs.topology)
        self._live: dict[str, dict[Place, AccountSnapshot]] = defaultdict(dict)
        for place, account in live.items():
            self._live[place.site][place] = account
        deletes = (edit for edit in plan.changes if edit.kind == "stream" and edit.action in ("delete", "recreate"))
        self._deleted = {Address(*edit.name.split("/", 2)) for edit in deletes}
        self._sites_with_losses = {name.partition("/")[0] for name in plan.losses}

    def facts(
        self, site: Site, nodes: Sequence[ServerVersion], inspections: Mapping[str, Inspection], state: SiteState | None
    ) -> SiteFacts:
        """`inspections` has the site's hosts whose config this pass may write."""
        live = self._live[site.name]
        silent = {Place(site.name, account) for account in site.accounts} - live.keys()
        return SiteFacts(
            site,
            min((node.version for node in nodes if node.version), default=NEWEST_RELEASE),
            self._hosts,
            self._declared[site.name],
            inspections,
            state,
            live,
            # Where no host has looked at its disk, any account may hold streams.
            unread={place for place in silent if place in self._with_streams or not inspections},
            deleted=self._deleted,
            frees_bytes=site.name in self._sites_with_losses,
        )

    def check(self, facts: SiteFacts, is_changing: bool, problems: Problems) -> None:
        """A site whose configs and JWTs stay as they are has the declared account limits already, and is not asked."""
        capacity.check_site(facts, lambda: self._live_limits(facts) if is_changing else {}, problems)

    def _live_limits(self, facts: SiteFacts) -> dict[str, JSON]:
        accounts = facts.site.accounts
        limited = (place for place in facts.live if quotas.declared(accounts[place.account].get("jetstream")))
        answers = self._dispatcher.each(dict.fromkeys(limited, AccountQuery((), with_limits=True)))
        # An account that does not tell counts as unlimited today, so that its new limit has to hold its streams.
        return {
            place.account: one.account if isinstance(one, AccountSnapshot) else {} for place, one in answers.items()
        }
