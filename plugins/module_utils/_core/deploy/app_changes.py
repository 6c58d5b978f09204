"""How a deploy changes a site's apps, in the topology's words, and what that does to their connected clients."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Optional

from ..base.errors import Problems, listing
from ..grants.app_permissions import permission_block
from ..nats import subjects
from ..targets import app_records
from ..targets.app_records import RecordedApp
from ..topology.app_logins import AppLogins
from ..topology.apps import App
from ..topology.model import Topology
from ..topology.objects import Place
from .messages import ConfigDifference
from .plan import PlanEntry

# By the identity of a login, the subscriptions of each client that uses it. It is None if a node did not answer.
Clients = Optional[Mapping[str, Sequence[Sequence[str]]]]
_Key = tuple[str, str]


class AppChanges:
    """Compares the `recorded` lines of one config, or of one site's JWTs, with what the topology wants.

    `differences` say which users really go. A hand-written user stays, even if it was an app's.
    """

    def __init__(
        self,
        topology: Topology,
        logins: AppLogins,
        site: str,
        recorded: Iterable[str],
        differences: Collection[ConfigDifference],
    ) -> None:
        self.site = site
        self._declared = {app.name: app for app in topology.apps}
        self._apps = {(app.place.account, app.name): app for app in topology.apps_at(site)}
        self._before = app_records.apps_in(recorded)
        self._after = app_records.apps_in(app_records.lines_for(self._apps.values(), logins))
        self._owners = {
            (account, user): name
            for side in (self._before, self._after)
            for (account, name), app in side.items()
            for user in app.logins
        }
        users = (one for one in differences if one.kind == "user")
        self._ended = {(one.account, one.name) for one in users if one.action == "delete" or "password" in one.fields}
        dropped = (one for one in differences if (one.kind, one.action) == ("grant", "delete"))
        self._narrowed = {(one.account, one.name.partition(" may subscribe ")[0]) for one in dropped} - self._ended

    @property
    def identities(self) -> set[str]:
        """The logins whose clients `entries` and `check` have to know."""
        return {
            identity
            for key, app in self._before.items()
            for user, identity in app.logins.items()
            if (key[0], user) in self._ended or (key[0], user) in self._narrowed or self._is_superseded(key, user)
        }

    def attributed(self, change: PlanEntry) -> PlanEntry:
        """Mark a change of a user or of its permission with the app that the user belongs to."""
        account, user = change.address.partition("/")[2], change.name.partition(" may ")[0]
        owner = self._owners.get((account, user)) if change.kind in ("user", "grant") else None
        return replace(change, needed_by=[f"app {owner}"]) if owner else change

    def entries(self, clients: Clients) -> Iterator[PlanEntry]:
        for key in sorted({*self._before, *self._after}):
            before, after = (side.get(key, RecordedApp()) for side in (self._before, self._after))
            for action, side, other in (("delete", before, after), ("create", after, before)):
                yield from (self._entry(action, key, one) for one in side.intents if one not in other.intents)
            for user in (user for user in after.logins if user not in before.logins):
                yield replace(self._entry("create", key, f"logs in as {user}"), note=self._stragglers(key, clients))
            for user, count in self._ended_logins(key, clients).items():
                entry = self._entry("update" if user in after.logins else "delete", key, f"logs in as {user}")
                yield replace(entry, note=_cut_off(count), needs_consent=count != 0 and key[1] in self._declared)

    def check(self, clients: Clients, problems: Problems) -> None:
        """Refuse to cut an app's clients off without consent, and warn of the subscriptions that they lose."""
        for key, before in self._before.items():
            for user, count in self._ended_logins(key, clients).items():
                if count != 0:
                    self._judge_ending(key, user, count, problems)
            for user, identity in before.logins.items():
                if (key[0], user) in self._narrowed and key in self._apps and clients is not None:
                    _warn_of_lost_subscriptions(self._apps[key], clients[identity], problems)

    def _judge_ending(self, key: _Key, user: str, count: int | None, problems: Problems) -> None:
        place, app = Place(self.site, key[0]), self._declared.get(key[1])
        who = "its clients could not be counted, since that takes the system account and every running node"
        if count is not None:
            who = f"{_clients(count)} still connected with it"
        if not app:
            problems.warn("", f"The app {key[1]} is removed, which ends its login {user} at {place}, and {who}.")
        elif not app.may_disconnect:
            problems.add(
                app.path,
                f"this ends its login {user} at {place}, and {who}. Move them to the app's newest deployed login "
                "first. A new login keeps the one before only if you either raise rotation by one, or change the "
                "secret and set nats_secret_previous, without previous: false. To cut them off, set "
                "allow_disconnect: true.",
            )

    def _ended_logins(self, key: _Key, clients: Clients) -> dict[str, int | None]:
        """Count the clients of each login of this app that ends. The count is None if it is not known."""
        logins = self._before.get(key, RecordedApp()).logins
        return {
            user: None if clients is None else len(clients[identity])
            for user, identity in logins.items()
            if (key[0], user) in self._ended
        }

    def _is_superseded(self, key: _Key, user: str) -> bool:
        """Whether a login stays valid as the previous one, beside a login that this deploy adds."""
        logins = list(self._after.get(key, RecordedApp()).logins)
        return user in logins[1:] and logins[0] not in self._before[key].logins

    def _stragglers(self, key: _Key, clients: Clients) -> str:
        logins = self._before.get(key, RecordedApp()).logins
        kept = {user: identity for user, identity in logins.items() if self._is_superseded(key, user)}
        if clients is None:
            return ", ".join(f"{user} stays valid" for user in kept)
        return ", ".join(f"{_clients(len(clients[identity]))} still on {user}" for user, identity in kept.items())

    def _entry(self, action: str, key: _Key, what: str) -> PlanEntry:
        return PlanEntry(action, "app", str(Place(self.site, key[0])), f"{key[1]} {what}")


def previous_logins(apps: Iterable[App], logins: AppLogins, recorded: Iterable[str]) -> dict[str, tuple[App, str]]:
    """Find the logins that an earlier deploy has kept beside their successor: by identity, the app and the name."""
    before = app_records.apps_in(recorded)
    found = {}
    for app in apps:
        deployed = before.get((app.place.account, app.name), RecordedApp()).logins
        valid = [login for login in logins.of(app) if login.name in deployed]
        found.update({login.identity: (app, login.name) for login in valid[1:]})
    return found


def warn_of_previous_logins(
    previous: Mapping[str, Mapping[str, tuple[App, str]]], clients: Mapping[str, Clients], problems: Problems
) -> None:
    """Say of each app how many clients still use its previous logins. Both arguments are by site."""
    remarks: dict[str, list[str]] = {}
    for site, logins in previous.items():
        for identity, (app, user) in logins.items():
            said, counted = remarks.setdefault(app.path, []), clients[site]
            if counted is None:
                said.append(f"the clients of {user} at {site} could not be counted")
            elif counted[identity]:
                said.append(f"{_clients(len(counted[identity]))} still on {user} at {site}")
    for path, said in remarks.items():
        news = listing(said) or "no client is connected with it, so you can set previous: false"
        problems.warn(path, f"its previous login is still valid, and {news}.")


def _warn_of_lost_subscriptions(app: App, clients: Sequence[Sequence[str]], problems: Problems) -> None:
    allowed = permission_block(app)["subscribe"]["allow"]
    lost = [[one for one in client if not any(subjects.covers(wide, one) for wide in allowed)] for client in clients]
    if losers := [client for client in lost if client]:
        problems.warn(
            app.path,
            f"{_clients(len(losers))} subscribed to {listing(sorted({one for client in losers for one in client}))} "
            f"at {app.place}, which this no longer allows. The server drops such a subscription, and a later grant "
            "does not bring it back.",
        )


def _clients(count: int) -> str:
    return "1 client is" if count == 1 else f"{count} clients are"


def _cut_off(count: int | None) -> str:
    if count is None:
        return "its clients could not be counted"
    return f"{_clients(count)} disconnected" if count else "no client uses it"
