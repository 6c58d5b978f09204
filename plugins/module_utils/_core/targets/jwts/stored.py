"""What a site's resolver holds, and whether a signing key may change it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...accounts.claims import EVERYONE, AccountClaims
from ...base.errors import Problems, listing, suggest
from ...jwt import operators, tokens
from ...nats.schema import JSON
from ...nats.versions import Version
from ...topology.operator_keys import FIXED_TIME, FoundAccount


@dataclass(frozen=True, repr=False)
class Resolver:
    """Without arguments, it is that of a server which has yet to start."""

    nodes: Sequence[JSON] = ()
    # By key: each JWT that some node holds, and the newest of them that the operator stands behind.
    held: Mapping[str, Sequence[str]] = field(default_factory=dict)
    jwts: Mapping[str, str] = field(default_factory=dict)
    accounts: Mapping[str, AccountClaims] = field(default_factory=dict)
    # Why an account has no such JWT.
    faults: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, nodes: Sequence[JSON], held: Mapping[str, Sequence[str]], now: int) -> Resolver:
        """A resolver stores a JWT of any signer. Signing such a one again would bring its claims into force."""
        trusted = [operator for node in nodes for operator in node["operators"]]
        accounts: dict[str, AccountClaims] = {}
        jwts, faults = {}, {}
        for key, versions in held.items():
            for token in versions:
                try:
                    claims = tokens.decode(token, "account")
                except ValueError as error:
                    faults[key] = str(error)
                    continue
                is_genuine = claims["sub"] == key and tokens.is_genuine(token, claims["iss"])
                if not is_genuine or operators.signer_fault(trusted, claims["iss"], now):
                    faults[key] = f"it is signed by {claims['iss']}, which the operator does not trust"
                elif key not in accounts or claims.get("iat", 0) > accounts[key].claims.get("iat", 0):
                    jwts[key], accounts[key] = token, AccountClaims(claims)
        return cls(nodes, held, jwts, accounts, {key: fault for key, fault in faults.items() if key not in accounts})

    @property
    def oldest(self) -> Version | None:
        return min((Version.parse(node["version"]) for node in self.nodes), default=None)

    @property
    def largest_jwt(self) -> int:
        return int(min([tokens.MAX_BYTES, *(node["max_payload"] for node in self.nodes)]))

    def signer_fault(self, signer: str, now: int) -> str:
        """Why some node would not accept JWTs that this key signs. It is empty if all would."""
        for node in self.nodes:
            if not node["operators"]:
                return f"{node['name']} is not in operator mode"
            if fault := operators.signer_fault(node["operators"], signer, now):
                return f"{node['name']} does not trust the key {signer}: {fault}"
        return ""

    def find(self, name: str, pinned: str, now: int, path: str, problems: Problems) -> FoundAccount | None:
        """An existing account, by its key or else by its name."""
        keys = [pinned] if pinned else [key for key, account in self.accounts.items() if account.name == name]
        account = self.accounts.get(keys[0]) if len(keys) == 1 else None
        unusable = listing(f"{key} ({fault})" for key, fault in self.faults.items() if key == pinned or not pinned)
        if len(keys) > 1:
            problems.add(path, f"the resolver has several accounts of this name. Give one as key: {listing(keys)}.")
        elif not account and unusable:
            problems.add(path, f"the resolver has no valid JWT for it. Push a good one in place of {unusable}.")
        elif not account:
            advice = "" if pinned else suggest(name, (one.name for one in self.accounts.values()))
            problems.add(path, f"the resolver has no such account, or its JWT has expired. Push one with nsc.{advice}")
        elif late := tokens.time_fault(account.claims, now):
            problems.add(path, f"its JWT is refused, since {late}. Issue and push a new one with nsc.")
        else:
            revoked = (account.claims["nats"].get("revocations") or {}).get(EVERYONE, 0)
            return FoundAccount(account.key, revoked + FIXED_TIME)
        return None
