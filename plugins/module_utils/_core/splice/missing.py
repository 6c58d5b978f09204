"""Work out which additions a hand-written config lacks, and refuse those that would harm what it has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .. import subjects
from ..audit.accounts import check_imports
from ..audit.cycles import check_cycles
from ..audit.estate import Estate
from ..audit.findings import Finding, Place
from ..audit.gates import Offers
from ..audit.outline import Account, Export, Import, Outline
from ..conf.emit import Noted
from ..conf.nodes import ConfigError
from ..errors import Failure, suggest
from ..subjects import SubjectIndex
from .additions import Additions


def refusal(place: Place, cause: str) -> ConfigError:
    return ConfigError(place.file, place.line, cause)


class Missing:
    """The additions that the user's own entries do not already cover."""

    def __init__(self, config: Outline, wanted: Additions) -> None:
        self._config, self._wanted = config, wanted
        self._accounts = {account.name: account for account in config.accounts}
        self.exports = {name: self._exports(self._account(name), new) for name, new in wanted.exports.items() if new}
        self.imports = {name: self._imports(self._account(name), new) for name, new in wanted.imports.items() if new}
        self.allow = {key: self._allow(*key, new) for key, new in wanted.allow.items() if new}

    def _account(self, name: str) -> Account:
        if name not in self._accounts:
            hint = suggest(name, (known for known in self._accounts if known != "$G"))
            raise ConfigError(self._config.place.file, 0, f"there is no account {name}. A splice adds none.{hint}")
        return self._accounts[name]

    def _exports(self, account: Account, wanted: Sequence[Noted]) -> list[Noted]:
        asked = [_as_export(entry, account.place) for entry in wanted]
        for name in {name for export in asked for name in export.accounts}:
            self._account(name)
        added: dict[int, Export] = {}
        # A new export can overlap one that the user's entries covered so far, and leave the server a choice of two.
        while True:
            offers = Offers(replace(account, exports=(*account.exports, *added.values())))
            more = {n: export for n, export in enumerate(asked) if not _is_offered(export, offers)}
            if more.keys() <= added.keys():
                break
            added.update(more)
        return [wanted[number] for number in sorted(added)]

    def _imports(self, account: Account, wanted: Sequence[Noted]) -> list[Noted]:
        have = SubjectIndex((item.subject, item) for item in account.imports)
        missing = []
        for entry in wanted:
            item = _as_import(entry, account.place)
            self._account(item.account)
            carrier = next((other for other in have.covering(item.subject) if _carries(other, item)), None)
            if carrier is None:
                missing.append(entry)
                have.add(item.subject, item)
            elif carrier.subject != item.subject:
                self._require_many_replies(carrier, item, account.name)
        return missing

    def _require_many_replies(self, carrier: Import, item: Import, importer: str) -> None:
        """A wide import takes its response type from the wide export, and a second import would double each request."""
        exporter = self._accounts[item.account]
        asked = (entry.value for entry in self._wanted.exports.get(item.account, ()))
        if any(value.get("service") == item.subject and value.get("response") == "stream" for value in asked):
            for offer in Offers(exporter).deciding(item.kind, carrier.subject):
                if not offer.many_replies:
                    cause = (
                        f"{importer} reaches {item.subject} through this export, which lets only one reply through. "
                        "Add 'response: stream' to it."
                    )
                    raise refusal(offer.first.place, cause)

    def _allow(self, account: str, name: str, direction: str, wanted: Sequence[Noted]) -> list[Noted]:
        users = {user.name: user for user in self._account(account).users}
        login = next((login for login in self._config.leaf_logins if login.user == name), None)
        if login:
            self._refuse_restriction(
                login.place, f"{name} logs in through leafnodes.authorization, without permissions"
            )
            return []
        if not name:
            self._refuse_restriction(self._accounts[account].place, f"a leaf joins {account} without a user's name")
            return []
        if name not in users:
            cause = f"account {account} has no user {name}. A splice adds none.{suggest(name, users)}"
            raise refusal(self._accounts[account].place, cause)
        rules = users[name].publish if direction == "publish" else users[name].subscribe
        for entry in wanted:
            for rule in rules.deny:
                if subjects.overlaps(rule.subject, entry.value):
                    cause = f"the denial of {rule.subject} would block {entry.value} for {name}. Remove or narrow it."
                    raise refusal(rule.place, cause)
        if not rules.allow:
            self._refuse_restriction(users[name].place, f"leaf user {name} has no {direction} allow list")
            return []
        have = SubjectIndex((rule.subject, rule) for rule in rules.allow)
        return list({entry.value: entry for entry in wanted if not have.covering(entry.value)}.values())

    def _refuse_restriction(self, place: Place, state: str) -> None:
        if not self._wanted.keep_unrestricted:
            cause = (
                f"{state}, so it is unrestricted, and an allow list of ours would cut off its other traffic. "
                'Give it, as a user of its account, an allow list with what it uses, or with ">" to leave it open.'
            )
            raise refusal(place, cause)


def _as_export(entry: Noted, place: Place) -> Export:
    value = entry.value
    kind = "service" if "service" in value else "stream"
    return Export(kind, value[kind], tuple(value.get("accounts", ())), 0, value.get("response") == "stream", place)


def _as_import(entry: Noted, place: Place) -> Import:
    kind = "service" if "service" in entry.value else "stream"
    source = entry.value[kind]
    return Import(kind, source["account"], source["subject"], entry.value.get("to") or source["subject"], place)


def _is_offered(export: Export, offers: Offers) -> bool:
    deciding = offers.deciding(export.kind, export.subject)
    return bool(deciding) and all(
        (offer.many_replies or not export.many_replies)
        and all(offer.admits(name, export.subject) for name in export.accounts or [""])
        for offer in deciding
    )


def _carries(wide: Import, narrow: Import) -> bool:
    same_source = (wide.kind, wide.account) == (narrow.kind, narrow.account)
    return same_source and subjects.translate(narrow.subject, wide.subject, wide.local) == narrow.local


def refuse_harm(before: Outline, after: Outline) -> None:
    """`nats-server -t` passes some of these at random, so it cannot be left to catch them."""
    old, new = Estate([before]), Estate([after])
    for key, side in old.sides.items():
        for item in side.account.imports:
            was, now = (estate.sides.get((key[0], item.account)) for estate in (old, new))
            admitted = [bool(far and far.offers.admit(item.kind, item.subject, side.name)) for far in (was, now)]
            if admitted == [True, False]:
                cause = (
                    f"an export that we need in {item.account} would lock {side.name} out of this import of "
                    f"{item.subject}, since a restricted export overrules a public or wider one. "
                    f"Export exactly that subject with accounts: [ {side.name} ] yourself."
                )
                raise refusal(item.place, cause)
    known = Counter(found.code for found in _load_faults(old))
    for found in _load_faults(new):
        known[found.code] -= 1
        if known[found.code] < 0:
            raise Failure(f"{found.file}: our entries do not fit this config. {found.message} {found.fix}")


def _load_faults(estate: Estate) -> Iterator[Finding]:
    for side in estate.sides.values():
        yield from check_imports(estate, side)
    for config in estate.configs.values():
        yield from check_cycles(config)
