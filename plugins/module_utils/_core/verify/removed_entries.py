"""Tell whether a link is dead because our entries have left an account's JWT."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..accounts.from_jwts import JwtAccounts
from ..accounts.model import Import
from ..base.errors import listing
from ..grants.expand import Grants
from ..targets.jwts.stored import Resolver
from ..topology import derived_names
from ..topology.logins import Logins
from ..topology.model import Topology, Wiring
from ..topology.objects import Place
from .evidence import Judgement

FIX = "Run deploy, which puts them back. Then run `nsc pull -A` in each nsc store, before its next push."


class RemovedEntries:
    """`resolvers` are those of the sites whose JWTs we sign."""

    def __init__(self, topology: Topology, logins: Logins, resolvers: Mapping[str, Resolver], now: int) -> None:
        self._grants, self._logins, self._resolvers = Grants(topology), logins, resolvers
        self._in_force = {
            (site, account.key): account
            for site, resolver in resolvers.items()
            for account in JwtAccounts(resolver.accounts.values(), now).accounts
        }

    def explained(self, wiring: Wiring, judgement: Judgement) -> Judgement:
        if not (said := self.reason(wiring)):
            return judgement
        return replace(judgement, reason=f"{said} {judgement.reason}", cause="entries_removed", fix=FIX)

    def reason(self, wiring: Wiring) -> str:
        places = listing(sorted(set(map(str, self._lacking(wiring)))))
        return (
            f"Our entries are missing from the JWT of {places}, as after a push from a stale nsc store."
            if places
            else ""
        )

    def _lacking(self, wiring: Wiring) -> Iterator[Place]:
        for end in (wiring.origin.place, wiring.target.place):
            if self._logins.is_derived(end) and self._lacks_key(end, derived_names.account_user(end)):
                yield end
        for grant in self._grants.of(wiring):
            origin_side, copy_side, leaf = grant.boundary
            hub = copy_side if leaf == origin_side else origin_side
            if leaf and self._lacks_key(hub, self._logins.leaf_role(leaf)):
                yield hub
            elif not leaf and hub.site in self._resolvers:
                exporter, importer = (self._in_force.get((hub.site, self._key(side))) for side in grant.boundary.sides)
                if exporter and importer:
                    needed = Import(grant.need.export, exporter.name, grant.subject, grant.copy_side_subject)
                    if not any(item.carries(needed) for item in importer.imports):
                        is_offered = (
                            self._resolvers[hub.site].accounts[exporter.key].exports_for(needed.kind, needed.subject)
                        )
                        yield copy_side if is_offered else origin_side

    def _lacks_key(self, place: Place, role: str) -> bool:
        if not role or place.site not in self._resolvers:
            return False
        account = self._resolvers[place.site].accounts.get(self._key(place))
        return not account or account.signers.isdisjoint(
            self._logins.operators[place.site].scope_keys(place.account, role)
        )

    def _key(self, place: Place) -> str:
        return self._logins.operators[place.site].account_key(place.account)
