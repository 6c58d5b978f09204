"""Read the JWTs of one operator into the same accounts that a config gives."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..nats.schema import JSON
from .claims import AccountClaims, export_of, import_of
from .model import Account, Direction, Import, Location, Rule, User


class DeadImport(NamedTuple):
    importer: str
    item: Import
    fault: str


class JwtAccounts:
    """`accounts` have only the imports that are in force. `dead` are the others."""

    def __init__(self, every: Iterable[AccountClaims], now: int) -> None:
        by_key = {claims.key: claims for claims in every}
        uses = Counter(claims.name for claims in by_key.values())
        self.names = {key: claims.name if uses[claims.name] == 1 else key for key, claims in by_key.items()}
        self.dead: list[DeadImport] = []
        imports: dict[str, list[Import]] = defaultdict(list)
        importers: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for key, claims in by_key.items():
            for entry in claims.imports:
                item = import_of(entry, claims.location)
                exporter = by_key.get(item.account)
                named = item._replace(account=self.names.get(item.account, item.account))
                if fault := exporter.import_fault(key, entry, now) if exporter else "there is no such account":
                    self.dead.append(DeadImport(self.names[key], named, fault))
                elif exporter:
                    imports[key].append(named)
                    for export in exporter.exports_for(item.kind, item.subject):
                        importers[exporter.key, item.kind, export["subject"]].add(self.names[key])
        self.accounts = [
            Account(
                self.names[key],
                claims.location,
                tuple(
                    export_of(entry, tuple(sorted(importers[key, entry["type"], entry["subject"]])), claims.location)
                    for entry in claims.exports
                ),
                tuple(imports[key]),
                tuple(
                    user_of(scope.get("role") or scope["key"][:8], scope.get("template") or {}, claims, scope["key"])
                    for scope in claims.scopes
                ),
                claims.has_jetstream,
                key,
            )
            for key, claims in by_key.items()
        ]


def user_of(name: str, limits: JSON, account: AccountClaims, signing_key: str = "") -> User:
    """`limits` are a scope's template or a user's own claims. Without permissions, the account's defaults hold."""
    has_own = any(limits.get(key) for key in ("pub", "sub", "resp"))
    return user_at(name, limits if has_own else {**limits, **_defaults(account)}, account.location, signing_key)


def user_at(name: str, limits: JSON, location: Location, signing_key: str = "") -> User:
    def direction(lists: JSON) -> Direction:
        allow, deny = ([one.partition(" ")[0] for one in lists.get(key) or ()] for key in ("allow", "deny"))
        return Direction(*(tuple(Rule(subject, location) for subject in listed) for listed in (allow, deny)))

    types = tuple(limits.get("allowed_connection_types") or ())
    publish, subscribe = (direction(limits.get(key) or {}) for key in ("pub", "sub"))
    return User(name, location, publish, subscribe, types, signing_key)


def _defaults(account: AccountClaims) -> JSON:
    return dict(account.claims["nats"].get("default_permissions") or {})
