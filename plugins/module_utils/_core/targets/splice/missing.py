"""Work out which additions a hand-written config lacks, and refuse those that would harm what it has."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from ...accounts.admission import MergedExports
from ...accounts.load_faults import unadmitted
from ...accounts.model import NOWHERE, Account, Export, Import, Location, User
from ...accounts.permissions import DIRECTIONS
from ...audit.check_accounts import check_imports
from ...audit.check_cycles import check_cycles
from ...audit.findings import Finding
from ...audit.network import Network
from ...audit.outline import Outline
from ...base.errors import Failure, suggest
from ...conf.emit import Commented
from ...conf.nodes import ConfigError
from ...nats import subjects
from ...nats.subjects import SubjectIndex
from .additions import Additions


def refusal(location: Location, cause: str) -> ConfigError:
    return ConfigError(location.file, location.line, cause)


class MissingEntries:
    """The additions that the user's own entries do not already cover."""

    def __init__(self, config: Outline, wanted: Additions) -> None:
        self._config, self._wanted = config, wanted
        self._accounts = {account.name: account for account in config.accounts}
        self.exports = {name: self._exports(self._account(name), new) for name, new in wanted.exports.items() if new}
        self.imports = {name: self._imports(self._account(name), new) for name, new in wanted.imports.items() if new}
        self.allow = {key: self._allow(*key, new) for key, new in wanted.allow.items() if new}
        self.users: dict[str, list[Commented]] = defaultdict(list)
        self._homes = {user.name: (account, user) for account in config.accounts for user in account.users}
        for name, entries in wanted.app_users.items():
            for entry in entries:
                self._app_user(self._account(name), entry)

    def _account(self, name: str) -> Account:
        if name not in self._accounts:
            hint = suggest(name, (known for known in self._accounts if known != "$G"))
            raise ConfigError(self._config.location.file, 0, f"there is no account {name}. A splice adds none.{hint}")
        return self._accounts[name]

    def _exports(self, account: Account, wanted: Sequence[Commented]) -> list[Commented]:
        asked = [cast(Export, Export.from_config(entry.value)) for entry in wanted]
        for name in {name for export in asked for name in export.accounts}:
            self._account(name)
        added: dict[int, Export] = {}
        # A new export can overlap one that the user's entries covered so far, and leave the server a choice of two.
        while True:
            offers = MergedExports(replace(account, exports=(*account.exports, *added.values())))
            more = {n: export for n, export in enumerate(asked) if not _is_offered(export, offers)}
            if more.keys() <= added.keys():
                break
            added.update(more)
        return [wanted[number] for number in sorted(added)]

    def _imports(self, account: Account, wanted: Sequence[Commented]) -> list[Commented]:
        have = SubjectIndex((item.subject, item) for item in account.imports)
        missing = []
        for entry in wanted:
            item = cast(Import, Import.from_config(entry.value))
            self._account(item.account)
            carrier = next((other for other in have.covering(item.subject) if other.carries(item)), None)
            if carrier is None:
                missing.append(entry)
                have.add(item.subject, item)
            elif carrier.subject != item.subject:
                self._require_many_replies(carrier, item, account.name)
        return missing

    def _require_many_replies(self, carrier: Import, item: Import, importer: str) -> None:
        """A wide import takes its response type from the wide export, and a second import would double each request."""
        exporter = self._accounts[item.account]
        asked = (Export.from_config(entry.value) for entry in self._wanted.exports.get(item.account, ()))
        if any(export and export.subject == item.subject and export.many_replies for export in asked):
            for offer in MergedExports(exporter).with_one_reply(carrier):
                cause = (
                    f"{importer} reaches {item.subject} through this export, which lets only one reply through. "
                    "Add 'response: stream' to it."
                )
                raise refusal(offer.first.location, cause)

    def _allow(self, account: str, name: str, direction: str, wanted: Sequence[Commented]) -> list[Commented]:
        users = {user.name: user for user in self._account(account).users}
        login = next((login for login in self._config.leaf_logins if login.user == name), None)
        if login:
            self._refuse_restriction(
                login.location, f"{name} logs in through leafnodes.authorization, without permissions"
            )
            return []
        if not name:
            self._refuse_restriction(self._accounts[account].location, f"a leaf joins {account} without a user's name")
            return []
        if name not in users:
            cause = f"account {account} has no user {name}. A splice adds none.{suggest(name, users)}"
            raise refusal(self._accounts[account].location, cause)
        lacking = _not_allowed(users[name], direction, wanted)
        if lacking is None:
            self._refuse_restriction(users[name].location, f"leaf user {name} has no {direction} allow list")
        return lacking or []

    def _app_user(self, account: Account, entry: Commented) -> None:
        """Add an app's user, or complete the hand-written user of that name."""
        name = entry.value.get("user") or entry.value["nkey"]
        if name not in self._homes:
            if "password" not in entry.value and "nkey" not in entry.value:
                known = suggest(name, (user.name for user in account.users))
                cause = f"account {account.name} has no user {name} for {entry.comment}. List its password too.{known}"
                raise refusal(account.location, cause)
            if not self._homes:
                cause = f"this config has no users, so one for {entry.comment} would lock all others out. Add yours."
                raise refusal(self._config.location, cause)
            self.users[account.name].append(entry)
            return
        home, user = self._homes[name]
        if home.name != account.name:
            raise refusal(user.location, f"{name} is the user of {entry.comment}, which is in account {account.name}.")
        if entry.value["permissions"].get("allow_responses") and not user.may_respond:
            raise refusal(user.location, f"{entry.comment} serves requests. Give {name} allow_responses.")
        for direction in DIRECTIONS:
            wanted = [Commented(one, entry.comment) for one in entry.value["permissions"][direction]["allow"]]
            lacking = _not_allowed(user, direction, wanted)
            if lacking is None:
                cause = (
                    f"{name} has no {direction} allow list, so it may do more than {entry.comment} declares. Give it "
                    "one, or delete this user, and a deploy writes it anew."
                )
                raise refusal(user.location, cause)
            self.allow[account.name, name, direction] = lacking

    def _refuse_restriction(self, location: Location, state: str) -> None:
        if not self._wanted.keep_unrestricted:
            cause = (
                f"{state}, so it is unrestricted, and an allow list of ours would cut off its other traffic. "
                'Give it, as a user of its account, an allow list with what it uses, or with ">" to leave it open.'
            )
            raise refusal(location, cause)


def _not_allowed(user: User, direction: str, wanted: Sequence[Commented]) -> list[Commented] | None:
    """Return the subjects that a user's allow list lacks, or None if it has no such list. Refuse a denied subject."""
    rules = user.publish if direction == "publish" else user.subscribe
    for entry in wanted:
        for rule in rules.deny:
            if subjects.overlaps(rule.subject, entry.value):
                cause = f"the denial of {rule.subject} would block {entry.value} for {user.name}. Remove or narrow it."
                raise refusal(rule.location, cause)
    if not rules.allow:
        return None
    have = SubjectIndex((rule.subject, rule) for rule in rules.allow)
    return list({entry.value: entry for entry in wanted if not have.covering(entry.value)}.values())


def _is_offered(export: Export, offers: MergedExports) -> bool:
    deciding = offers.deciding(export.kind, export.subject)
    return bool(deciding) and all(
        (offer.many_replies or not export.many_replies)
        and all(offer.admits(name, export.subject) for name in export.accounts or [""])
        for offer in deciding
    )


def refuse_harm(before: Outline, after: Outline) -> None:
    """`nats-server -t` passes some of these at random, so it cannot be left to catch them."""
    refused = {(importer, item._replace(location=NOWHERE)) for importer, item in unadmitted(after.accounts)}
    refused_before = set(unadmitted(before.accounts))
    for account in before.accounts:
        for item in account.imports:
            if (account.name, item._replace(location=NOWHERE)) in refused and (
                account.name,
                item,
            ) not in refused_before:
                cause = (
                    f"an export that we need in {item.account} would lock {account.name} out of this import of "
                    f"{item.subject}, since a restricted export overrules a public or wider one. "
                    f"Export exactly that subject with accounts: [ {account.name} ] yourself."
                )
                raise refusal(item.location, cause)
    old, new = Network([before]), Network([after])
    known = Counter(found.code for found in _load_faults(old))
    for found in _load_faults(new):
        known[found.code] -= 1
        if known[found.code] < 0:
            raise Failure(f"{found.file}: our entries do not fit this config. {found.message} {found.fix}")


def _load_faults(network: Network) -> Iterator[Finding]:
    for side in network.sides.values():
        yield from check_imports(network, side)
    for config in network.configs.values():
        yield from check_cycles(config)
