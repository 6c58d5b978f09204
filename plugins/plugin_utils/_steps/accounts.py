"""The part of the nats_server role for sites in operator mode, whose accounts are JWTs in a resolver."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._client.resolver import WithStreams
from ...module_utils._core.base.errors import Failure, Problems
from ...module_utils._core.deploy import operator_rules
from ...module_utils._core.deploy.app_changes import AppChanges
from ...module_utils._core.deploy.jwt_changes import jwt_changes
from ...module_utils._core.deploy.messages import Inspection
from ...module_utils._core.deploy.plan import PlanEntry
from ...module_utils._core.deploy.server_changes import ConfigDescriber
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.nats.versions import Version
from ...module_utils._core.targets.jwts.as_config import refuse_lacking_settings
from ...module_utils._core.targets.jwts.marks import Marks
from ...module_utils._core.targets.jwts.pushes import Issuer, Pushes
from ...module_utils._core.targets.jwts.server_config import preloaded_account
from ...module_utils._core.targets.jwts.stored import Resolver
from ...module_utils._core.targets.jwts.target import AccountJwts, WantedAccount
from ...module_utils._core.topology.model import Site, Wiring
from ...module_utils._core.topology.objects import Place
from ...module_utils._workflows.account_jwts import JwtPusher
from ...module_utils._workflows.stored_jwts import now_at, read_resolver
from .._inputs import Inputs
from .._run import Run
from . import creds_files
from .app_rollout import AppRollout


@dataclass(frozen=True, repr=False)
class PendingSite:
    """A site whose JWTs or creds files are to change. Unless it `is_ready`, its servers have to start first."""

    resolver: Resolver
    wanted: Mapping[str, WantedAccount]
    pushes: Pushes
    changes: tuple[PlanEntry, ...]
    creds: Mapping[str, str]
    is_ready: bool


class OperatorSites:
    """Reads the resolvers of the sites whose JWTs we sign, and plans their pushes."""

    def __init__(
        self,
        inputs: Inputs,
        dispatcher: Dispatcher,
        inspections: Mapping[str, Inspection],
        offline: Collection[str],
        problems: Problems,
    ) -> None:
        self._dispatcher = dispatcher
        self._inspections = inspections
        self._problems = problems
        self._marks = Marks(inputs.topology.name, inputs.topology.former_names)
        self._resolvers: dict[str, Resolver] = {}
        # The sites whose servers hold JWTs that cannot be read now.
        self._unread: set[str] = set()
        self.pending: dict[str, PendingSite] = {}
        for name in sorted(inputs.logins.operators.keys() & inputs.readable_sites - set(offline)):
            self._read(inputs, inputs.topology.sites[name])

    def versions(self) -> dict[str, Version]:
        return {name: resolver.oldest for name, resolver in self._resolvers.items() if resolver.oldest}

    def records(self) -> dict[str, list[str]]:
        return {name: self._record_of(resolver) for name, resolver in self._resolvers.items()}

    def running_nodes(self) -> dict[str, int]:
        return {name: len(resolver.nodes) for name, resolver in self._resolvers.items()}

    def _record_of(self, resolver: Resolver) -> list[str]:
        return [line for account in resolver.accounts.values() for line in self._marks.record_in(account)]

    def leaves_to_spare(self, inputs: Inputs) -> set[str]:
        """Find the leaves that keep their config, since their hub is outside the run and would refuse new creds."""
        spared = set()
        for leaf in inputs.topology.sites.values():
            if leaf.hub in inputs.logins.operators and not self._inspections.keys().isdisjoint(leaf.hosts):
                hub = self._resolvers.get(leaf.hub) if leaf.hub not in inputs.writable_sites else None
                if operator_rules.would_be_locked_out(leaf, inputs.logins, hub, self._marks):
                    self._problems.warn("", f"{leaf.name} stays as it is until its hub is deployed with it.")
                    spared.add(leaf.name)
        return spared

    def plan(self, inputs: Inputs, rendering: Rendering, links: Collection[Wiring], reached: Collection[str]) -> None:
        """Work out the pushes and creds files of each site, and add those that change to `pending`.

        `links` are the links whose grants may come or go, and `reached` the sites whose configs this run writes.
        """
        target = AccountJwts(rendering, inputs.logins, reached)
        describer = None
        for name in sorted((self._resolvers.keys() | self._unread) & inputs.writable_sites):
            site = inputs.topology.sites[name]
            keys = inputs.logins.operators[name]
            if not all(map(keys.is_known, site.accounts)):
                continue
            resolver = self._resolvers.get(name, Resolver())
            wanted = target.render(site)
            now = now_at(self._dispatcher)
            if not keys.is_ours:
                account_keys = {account: keys.account_key(account) for account in site.accounts}
                refuse_lacking_settings(site, account_keys, resolver.accounts, now, self._problems)
            pushes = _pusher(inputs, self._dispatcher, site, resolver).plan(wanted, self._problems)
            creds = creds_files.changed(inputs, site)
            if not (pushes.waves or creds):
                continue
            describer = describer or ConfigDescriber(inputs.topology, links)
            names = {account.key: account_name for account_name, account in wanted.items()}
            preloaded = {keys.account_key(site.system_account): preloaded_account(site, keys)} if keys.is_ours else {}
            found = jwt_changes(resolver.accounts, pushes, names, self._marks, now, preloaded)
            apps = AppChanges(inputs.topology, inputs.logins.apps, name, self._record_of(resolver), found)
            rollout = AppRollout(inputs, self._dispatcher, self.running_nodes())
            reviewed = rollout.review({name: (apps, describer.describe(name, "", found, joins=False))}, self._problems)
            changes = [*reviewed[name], *creds_files.described(site, creds)]
            if name in self._unread:
                changes = [PlanEntry("unknown", "account", str(Place(name, one))) for one in site.accounts]
            is_ready = bool(resolver.nodes) and not resolver.signer_fault(keys.signer.public, now)
            self.pending[name] = PendingSite(resolver, wanted, pushes, tuple(changes), creds, is_ready)
            creds_files.warn_if_unwritten(inputs, site, changes, self._problems)

    def with_streams(self, inputs: Inputs, places: Collection[Place]) -> set[Place]:
        """Ask each site's system account which of these accounts hold streams."""
        holding: set[Place] = set()
        for name, site in self.pending.items():
            asked = {one.key: Place(name, account) for account, one in site.wanted.items()}
            keys = tuple(key for key, place in asked.items() if place in places and key in site.resolver.accounts)
            if keys:
                system = inputs.topology.sites[name].system
                work = WithStreams(len(site.resolver.nodes), keys)
                holding.update(asked[key] for key in self._dispatcher.one(system, work))
        return holding

    def _read(self, inputs: Inputs, site: Site) -> None:
        keys = inputs.logins.operators[site.name]
        found = {name: self._inspections[name] for name in site.hosts if name in self._inspections}
        if keys.is_ours and found:
            if not operator_rules.check_deployed_operator(found, keys, self._problems):
                self._resolvers[site.name] = Resolver()
                return
            if not any(one.running and one.operator for one in found.values()):
                self._unread.add(site.name)
                return
        try:
            self._resolvers[site.name] = read_resolver(self._dispatcher, site.system)
        except Failure as failure:
            is_offline = failure.fields.get("cause") == "offline"
            if is_offline and found and not any(one.running for one in found.values()):
                self._unread.add(site.name)
            elif site.name in inputs.writable_sites and not (is_offline and inputs.topology.may_be_offline(site.name)):
                self._problems.add("", str(failure))


def push(run: Run, dispatcher: Dispatcher) -> Result:
    """Push the JWTs and write the creds files. A site whose servers have to start first is left to the next pass."""
    pending = {name: site for name, site in run.rendered.pending_jwts.items() if site.is_ready or run.check_mode}
    for site in pending.values():
        # A plan shows the grants as they end up. While a removed link works off its backlog, they are more.
        run.ledger.hold_to_approval(change for change in site.changes if change.kind != "grant")
    for name, site in pending.items():
        if not run.check_mode:
            if site.pushes.waves:
                pusher = _pusher(run.inputs, dispatcher, run.inputs.topology.sites[name], site.resolver)
                pusher.push(site.wanted, site.pushes)
            creds_files.write(site.creds)
        run.ledger.note(f"JWTs of {name}", site.changes)
    return {"changed": bool(pending) and not run.ledger.is_planning}


def _pusher(inputs: Inputs, dispatcher: Dispatcher, site: Site, resolver: Resolver) -> JwtPusher:
    marks = Marks(inputs.topology.name, inputs.topology.former_names)
    issuer = Issuer(inputs.logins.operators[site.name].signer, marks, f"{site.path}.accounts")
    return JwtPusher(dispatcher, site.system, issuer, resolver)
