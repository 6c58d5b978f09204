"""Which JWTs to push, and in which order."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ...accounts.claims import AccountClaims, import_of
from ...base.errors import Problems
from ...jwt import tokens
from ...jwt.nkeys import KeyPair
from ...nats.schema import JSON
from . import checks
from .marks import Marks
from .merge import Merge, content
from .stored import Resolver
from .target import WantedAccount


@dataclass(frozen=True, repr=False)
class Pushes:
    """Each wave has JWTs by their accounts' keys. `accounts` are all accounts as they will then be."""

    waves: tuple[Mapping[str, str], ...]
    accounts: Mapping[str, AccountClaims]

    @property
    def newest(self) -> dict[str, str]:
        return {key: token for wave in self.waves for key, token in wave.items()}

    def accounts_touched(self) -> set[str]:
        """List the keys of the accounts that are pushed, and of all accounts that import from one of those."""
        pushed = set(self.newest)
        importers = {
            key
            for key, account in self.accounts.items()
            if any(entry.get("account") in pushed for entry in account.imports)
        }
        return pushed | importers


@dataclass(frozen=True, repr=False)
class Issuer:
    """Who signs a site's JWTs, and under which marks. `path` is where the user declares that site's accounts."""

    signer: KeyPair
    marks: Marks
    path: str

    def pushes(
        self,
        resolver: Resolver,
        wanted: Mapping[str, WantedAccount],
        not_in_force: Collection[str],
        now: int,
        problems: Problems,
    ) -> Pushes:
        """All exports go before any import, since a server tries an import that came too early only once more."""
        stored = resolver.accounts
        merge = Merge(stored, wanted, self.signer, self.marks, now, self.path, problems)
        checks.check(merge.final, self.marks, resolver.oldest, self.path, problems)
        ours = {account.key for account in wanted.values() if account.own_claims is not None}
        first, second = {}, {}
        for key, final in merge.final.items():
            exporting = merge.exporting[key]
            # An account of our own operator must not depend on a key that is on its way out.
            is_stale = key in stored and key in ours and stored[key].claims["iss"] != self.signer.public
            if key not in stored or is_stale or content(exporting) != content(stored[key]):
                first[key] = self._signed(exporting, merge.moment, resolver, problems)
            if key in not_in_force or content(final) != content(exporting):
                second[key] = self._signed(final, merge.moment + 1, resolver, problems)
        return Pushes(tuple(wave for wave in (first, second) if wave), merge.final)

    def fault_of_node(self, account: AccountClaims, token: str, loaded: JSON) -> str:
        """What one node has not loaded of this JWT. An import of someone else's may be dead for reasons of its own."""
        if loaded["jwt"] != token:
            return "runs another JWT"
        in_force = set(map(tuple, loaded["imports"]))
        for item in (import_of(entry) for entry in account.imports if self.marks.is_ours(entry)):
            if in_force.isdisjoint((item.kind, item.account, subject) for subject in (item.subject, item.local)):
                return f"has left out its import of {item.subject}"
        return ""

    def _signed(self, account: AccountClaims, issued_at: int, resolver: Resolver, problems: Problems) -> str:
        token = tokens.encode(account.claims, self.signer, issued_at)
        if len(token) > resolver.largest_jwt:
            way_out = "One JWT holds the imports of about 200 links. Spread the copies over more accounts"
            if len(token) <= tokens.MAX_BYTES:
                way_out = "Raise the server's max_payload"
            problems.add(
                f"{self.path}.{account.name}",
                f"its JWT would have {len(token)} bytes, and the server takes {resolver.largest_jwt}. {way_out}.",
            )
        return token
