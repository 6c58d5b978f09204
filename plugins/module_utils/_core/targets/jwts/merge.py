"""Merge our entries into the JWTs that a resolver holds, and leave every other claim as it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ...accounts.admission import MergedExports
from ...accounts.claims import EVERYONE, AccountClaims, export_of, import_of
from ...accounts.model import Account, Export, Import
from ...base.errors import Problems
from ...jwt import nkeys, tokens
from ...jwt.nkeys import KeyPair
from ...nats import subjects
from ...nats.schema import JSON
from ...nats.subjects import SubjectIndex
from . import settings
from .marks import ACTIVATIONS, RECORD, Marks, preloaded_scope
from .target import WantedAccount
from .widest import widest

_CANNOT_CONNECT = {"pub": {"deny": [">"]}, "sub": {"deny": [">"]}}


class Merge:
    """Each account by its key: `exporting` with its new exports and keys, and `final` with its new imports too.

    `moment` is later than every JWT and activation so far. New activations carry it, and revocations the second before.
    """

    def __init__(
        self,
        stored: Mapping[str, AccountClaims],
        wanted: Mapping[str, WantedAccount],
        signer: KeyPair,
        marks: Marks,
        now: int,
        path: str,
        problems: Problems,
    ) -> None:
        self._signer, self._marks, self._now, self._path, self._problems = signer, marks, now, path, problems
        self.moment = max([now, *(account.claims.get("iat", 0) + 1 for account in stored.values())])
        self._keys = {name: account.key for name, account in wanted.items()}
        self._wanted = {account.key: account for account in wanted.values()}
        self._before = {**{account.key: _new(account.key) for account in wanted.values()}, **stored}
        self._names = {key: account.name for key, account in self._before.items()}
        self._names.update({key: name for name, key in self._keys.items()})
        self._activation_keys: dict[tuple[str, str], KeyPair] = {}
        self._offers: dict[str, MergedExports] = {}

        self._imports = {key: self._needed_imports(key) for key in self._before}
        # By exporter: the importer and the import of each that we want, and of each of ours that is to go.
        self._served: dict[str, list[tuple[str, Import]]] = defaultdict(list)
        self._dropped: dict[str, list[tuple[str, Import]]] = defaultdict(list)
        for key, account in self._before.items():
            for item in self._imports[key]:
                self._served[item.account].append((key, item))
            granted = {(item.kind, item.account, item.subject) for item in self._imports[key]}
            for item in (import_of(entry) for entry in account.imports if marks.is_ours(entry)):
                if (item.kind, item.account, item.subject) not in granted:
                    self._dropped[item.account].append((key, item))
        self.exporting = {key: self._with_exports(key) for key in self._before}
        self.final = {key: self._with_imports(key) for key in self._before}

    def _needed_imports(self, key: str) -> list[Import]:
        """Those that no import of someone else's carries, with their exporters by key."""
        theirs = [entry for entry in self._before[key].imports if not self._marks.is_ours(entry)]
        index = SubjectIndex((import_of(entry).subject, entry) for entry in theirs)
        needed = []
        for named in self._wanted[key].imports if key in self._wanted else ():
            item = named._replace(account=self._keys[named.account])
            carriers = [entry for entry in index.covering(item.subject) if import_of(entry).carries(item)]
            if not carriers:
                needed.append(item)
            elif fault := self._before[item.account].import_fault(key, carriers[0], self._now):
                self._problems.add(
                    f"{self._path}.{self._names[key]}",
                    f"its import of {carriers[0]['subject']} from {named.account} is not ours and is not in force, "
                    f"since {fault}. Repair or delete it with nsc.",
                )
        return needed

    def _with_exports(self, key: str) -> AccountClaims:
        before, wanted = self._before[key], self._wanted.get(key, WantedAccount(key))
        theirs = _replaced(before, exports=[entry for entry in before.exports if not self._marks.is_ours(entry)])
        present = {(entry["type"], entry["subject"]): entry for entry in before.exports if self._marks.is_ours(entry)}
        dropped = SubjectIndex((item.subject, (importer, item.kind)) for importer, item in self._dropped[key])
        ours = []
        for export in widest(self._not_exported_by(theirs, wanted)):
            losers = {importer for importer, kind in dropped.overlapping(export.subject) if kind == export.kind}
            entry = self._export(export, present.get((export.kind, export.subject)), losers)
            ours.append({**entry, **wanted.own.export_claims.get((export.kind, export.subject), {})})
        self._refuse_lost_settings(wanted, [*theirs.exports, *ours])
        exporting = _replaced(before, exports=[*theirs.exports, *ours])
        their_keys = [entry for entry in before.signing_keys if not self._marks.role_of(entry)]
        # Another topology with the same secret derives the same logins.
        taken = _replaced(before, signing_keys=their_keys).signers
        scopes = [scope for scope in self._scopes(exporting, wanted) if scope["key"] not in taken]
        account = _replaced(exporting, signing_keys=[*their_keys, *scopes])
        if wanted.own_claims is None:
            return account
        account = _replaced(account, **{name: wanted.own_claims.get(name) for name in settings.OWN_CLAIMS})
        return AccountClaims({**account.claims, "name": self._names[key]})

    def _refuse_lost_settings(self, wanted: WantedAccount, exports: list[JSON]) -> None:
        """An export that lies inside another has no entry of its own, so it gets the settings of the outer one."""
        for entry in filter(self._marks.is_ours, exports):
            if "service_latency" in entry and "response_type" in entry:
                self._problems.add(
                    f"{self._path}.{self._names[wanted.key]}.exports",
                    f"the export of {entry['subject']} sets latency, but it contains an export for many replies, and "
                    "the server measures latency only with one reply. Narrow that export, or remove latency.",
                )
        for (kind, subject), claims in wanted.own.export_claims.items():
            for outer in exports if claims else ():
                is_around = outer["type"] == kind and subjects.covers(outer["subject"], subject)
                if is_around and (lost := [name for name, value in claims.items() if outer.get(name) != value]):
                    self._problems.add(
                        f"{self._path}.{self._names[wanted.key]}.exports",
                        f"the export of {subject} sets {lost[0].removeprefix('service_')}, but a JWT can hold only "
                        f"the export of {outer['subject']}, which contains it. Give that one the same setting.",
                    )

    def _not_exported_by(self, theirs: AccountClaims, wanted: WantedAccount) -> Iterator[Export]:
        for export in wanted.exports:
            covering = theirs.exports_for(export.kind, export.subject)
            if not covering:
                yield export
            for other in map(export_of, covering):
                ties_token = other.account_position and other.account_position != export.account_position
                if ties_token or (export.many_replies and not other.many_replies):
                    lack = "ties a token to the importer's key" if ties_token else "allows one reply only"
                    self._problems.add(
                        f"{self._path}.{self._names[theirs.key]}",
                        f"its export of {other.subject} contains {export.subject}, so no export of ours can stand "
                        f"beside it, but it {lack}. Narrow it, or give it the response type Stream, with nsc.",
                    )

    def _export(self, export: Export, present: JSON | None, losers: set[str]) -> JSON:
        entry: JSON = {"name": self._marks.name, "type": export.kind, "subject": export.subject}
        if export.many_replies:
            entry["response_type"] = "Stream"
        if present and export_of(present).many_replies != export.many_replies:
            # A server reads the response type only when it loads an import. New activations make it load them again.
            present = None
        if export.account_position:
            entry["account_token_position"] = export.account_position
        elif export.accounts:
            # An activation is tied to no export, so a new export must not revive those of one that has gone.
            earlier = (present or {}).get("revocations") or {EVERYONE: self.moment - 1}
            entry.update(token_req=True, revocations={**earlier, **dict.fromkeys(losers, self.moment - 1)})
        return entry

    def _scopes(self, account: AccountClaims, wanted: WantedAccount) -> Iterator[JSON]:
        marks = self._marks
        present: dict[str, list[str]] = defaultdict(list)
        for scope in account.scopes:
            present[marks.role_of(scope)].append(scope["key"])
        for login in wanted.scopes:
            keys = dict.fromkeys([*login.keys, *(present[login.role] if login.keeps_older_keys else ())])
            scope_of = preloaded_scope if login.is_preloaded else marks.scope
            yield from (scope_of(login.role, key, login.template) for key in keys)
        roles = (self._activation_role(account, importer, item) for importer, item in self._served[account.key])
        for role in filter(None, dict.fromkeys(roles)):
            yield marks.scope(role, self._activation_key(account.key, role).public, _CANNOT_CONNECT)
        if wanted.record:
            key = nkeys.unowned_key(f"record/{marks.name}")
            yield marks.scope(RECORD, key, _CANNOT_CONNECT, "\n".join(wanted.record))

    def _activation_role(self, exporter: AccountClaims, importer: str, item: Import) -> str:
        """Empty for a public export. Under someone else's, an activation has its own key, whose removal revokes it."""
        private = [entry for entry in exporter.exports_for(item.kind, item.subject) if entry.get("token_req")]
        if all(map(self._marks.is_ours, private)):
            return ACTIVATIONS if private else ""
        return f"{ACTIVATIONS} {importer} {item.kind} {item.subject}"

    def _activation_key(self, exporter: str, role: str) -> KeyPair:
        if (exporter, role) not in self._activation_keys:
            purpose = f"jwt/{exporter}/{self._marks.name}/{role}"
            self._activation_keys[exporter, role] = KeyPair.derived(nkeys.ACCOUNT, self._signer.seed, purpose)
        return self._activation_keys[exporter, role]

    def _with_imports(self, key: str) -> AccountClaims:
        account, marks = self.exporting[key], self._marks
        present = {import_of(entry): entry for entry in account.imports if marks.is_ours(entry)}
        claims = self._wanted[key].own.import_claims if key in self._wanted else {}
        ours = [
            {**self._import(key, item, present.get(item)), **claims.get(self._by_name(item), {})}
            for item in self._imports[key]
        ]
        return _replaced(account, imports=[*(entry for entry in account.imports if not marks.is_ours(entry)), *ours])

    def _by_name(self, item: Import) -> Import:
        return item._replace(account=self._names[item.account])

    def _is_offered(self, exporter: AccountClaims, importer: str, item: Import) -> bool:
        """A merged export would take any activation, so the exports as they were asked for decide."""
        if exporter.key not in self._offers:
            self._offers[exporter.key] = MergedExports(Account("", exports=self._wanted[exporter.key].exports))
        offers = self._offers[exporter.key].covering(item.kind, item.subject)
        if not offers:
            return any(not entry.get("token_req") for entry in exporter.exports_for(item.kind, item.subject))
        return any(offer.account_position or offer.admits(self._names[importer], item.subject) for offer in offers)

    def _import(self, importer: str, item: Import, present: JSON | None) -> JSON:
        exporter = self.exporting[item.account]
        entry: JSON = {"name": self._marks.name, "type": item.kind, "account": item.account, "subject": item.subject}
        if item.local != item.subject:
            entry["local_subject"] = item.local
        if not self._is_offered(exporter, importer, item):
            self._problems.add(
                f"{self._path}.{self._names[importer]}",
                f"{self._names[item.account]} does not export {item.subject} to it. Add that export.",
            )
        for export in exporter.exports_for(item.kind, item.subject):
            position = export.get("account_token_position", 0)
            if position and item.subject.split(".")[position - 1 : position] != [importer]:
                self._problems.add(
                    f"{self._path}.{self._names[importer]}",
                    f"the export of {export['subject']} has an account_token_position, and in operator mode that token "
                    f"is the importer's key. Write {importer} as token {position} of {item.subject}.",
                )
        if not (role := self._activation_role(exporter, importer, item)):
            return entry
        if present and present.get("token") and not exporter.import_fault(importer, present, self._now):
            return {**entry, "token": present["token"]}
        granted = {"subject": item.subject, "kind": item.kind, "issuer_account": item.account}
        claims = {"sub": importer, "nats": {"type": "activation", "version": 2, **granted}}
        # Tokens make up most of an importer's JWT, so they carry nothing that the server does not need.
        token = tokens.encode(claims, self._activation_key(item.account, role), self.moment, with_id=False)
        return {**entry, "token": token}


def content(account: AccountClaims) -> Any:
    """What counts of a JWT. nsc sorts its lists, spells out defaults and leaves out what is empty."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            given = ((key, plain(_spelled_out(key, item))) for key, item in value.items() if item != "Singleton")
            return sorted(pair for pair in given if pair[1])
        return sorted(map(repr, map(plain, value))) if isinstance(value, list) else value

    return account.name, plain(account.claims["nats"])


def _spelled_out(claim: str, value: Any) -> Any:
    """A signing key's template has no limit where it names none, and nsc writes -1 there."""
    return {**settings.UNLIMITED_USER, **value} if claim == "template" else value


def _new(key: str) -> AccountClaims:
    return AccountClaims({"sub": key, "nats": {"type": "account", "version": 2}})


def _replaced(account: AccountClaims, **claims: Any) -> AccountClaims:
    nats = {name: value for name, value in {**account.claims["nats"], **claims}.items() if value or name not in claims}
    return AccountClaims({**account.claims, "nats": nats})
