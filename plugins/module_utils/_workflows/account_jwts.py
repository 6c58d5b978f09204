"""Push the account JWTs that a site should have, and check that every node has loaded them."""

from __future__ import annotations

from collections.abc import Mapping

from .._client.dispatch import Dispatcher
from .._client.resolver import LoadedAccounts, Push
from .._client.stripped_leaves import ReconnectStrippedLeaves, StrippedLeaves
from .._core.accounts.claims import AccountClaims
from .._core.base.errors import Failure, Problems, listing
from .._core.targets.jwts.pushes import Issuer, Pushes
from .._core.targets.jwts.stored import Resolver
from .._core.targets.jwts.target import WantedAccount
from .._core.topology.objects import Place
from .stored_jwts import now_at, read_resolver

_LOADING_SECONDS = 5


class JwtPusher:
    def __init__(self, dispatcher: Dispatcher, system: Place, issuer: Issuer, resolver: Resolver) -> None:
        self._dispatcher = dispatcher
        self._system = system
        self._issuer = issuer
        self._resolver = resolver

    def plan(self, wanted: Mapping[str, WantedAccount], problems: Problems) -> Pushes:
        """Work out which JWTs have to be pushed.

        A JWT that is already right is pushed again only if some node does not run all of it, or has stripped the
        account's leafnodes of their subscriptions. The push itself does not mend those leafnodes. It puts the repair
        into the plan, and `push` reconnects them.
        """
        resolver = self._resolver
        now = now_at(self._dispatcher)
        pushes = self._issuer.pushes(resolver, wanted, (), now, problems)
        keys = (account.key for account in wanted.values())
        unchanged = {key: resolver.jwts[key] for key in keys if key not in pushes.newest}
        disputed = {key for key in unchanged if len(resolver.held[key]) > 1}
        stripped = self._with_stripped_leaves(tuple(unchanged))
        faults = self._faults(unchanged, resolver.accounts, patience=0)
        if again := disputed | stripped | faults.keys():
            return self._issuer.pushes(resolver, wanted, again, now, problems)
        return pushes

    def push(self, wanted: Mapping[str, WantedAccount], pushes: Pushes) -> None:
        """Push the JWTs, reconnect stripped leafnodes, and fail if some node does not run a JWT afterwards.

        An importing account that a node has loaded too early stays incomplete. Its JWT is then signed and pushed once
        more.
        """
        touched = pushes.accounts_touched()
        faults = self._push_and_check(wanted, pushes)
        if faults:
            self._resolver = read_resolver(self._dispatcher, self._system)
            problems = Problems()
            pushes = self._issuer.pushes(self._resolver, wanted, faults, now_at(self._dispatcher), problems)
            problems.raise_any()
            faults = self._push_and_check(wanted, pushes)
        keys = tuple(sorted(touched | pushes.accounts_touched()))
        self._dispatcher.one(self._system, ReconnectStrippedLeaves(len(self._resolver.nodes), keys))
        if faults:
            said = listing(f"{pushes.accounts[key].name}: {fault}" for key, fault in faults.items())
            advice = "Read that node's log, and check that the account's limits allow its imports and exports."
            raise Failure(f"{self._issuer.path}: the JWTs are pushed, but not in force. {said}. {advice}", changed=True)

    def _with_stripped_leaves(self, keys: tuple[str, ...]) -> set[str]:
        if not keys:
            return set()
        return set(self._dispatcher.one(self._system, StrippedLeaves(len(self._resolver.nodes), keys)))

    def _push_and_check(self, wanted: Mapping[str, WantedAccount], pushes: Pushes) -> dict[str, str]:
        """Push the JWTs wave by wave, and return the faults that the nodes show afterwards."""
        expected = {key: tuple(jwts) for key, jwts in self._resolver.held.items()}
        for wave in pushes.waves:
            jwts = tuple((key, expected.get(key, ()), token) for key, token in wave.items())
            self._dispatcher.one(self._system, Push(len(self._resolver.nodes), jwts))
            expected.update({key: (*expected.get(key, ()), token) for key, token in wave.items()})
        jwts_now = {**self._resolver.jwts, **pushes.newest}
        wanted_jwts = {account.key: jwts_now[account.key] for account in wanted.values()}
        return self._faults(wanted_jwts, pushes.accounts, _LOADING_SECONDS)

    def _faults(self, jwts: dict[str, str], accounts: Mapping[str, AccountClaims], patience: float) -> dict[str, str]:
        """Ask the nodes what they have loaded. Return a fault, by key, for each account that some node does not run."""
        node_count = len(self._resolver.nodes)
        loaded = self._dispatcher.one(self._system, LoadedAccounts(node_count, jwts, patience)) if jwts else {}
        faults = {}
        for key, nodes in loaded.items():
            for name in sorted(node["name"] for node in self._resolver.nodes):
                if name in nodes:
                    fault = self._issuer.fault_of_node(accounts[key], jwts[key], nodes[name])
                else:
                    fault = "is silent"
                if fault:
                    faults[key] = f"{name} {fault}"
        return faults
