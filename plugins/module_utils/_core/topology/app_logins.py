"""The logins of apps: listed by the user, or derived from nats_secret. What is derived here is a stored format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..base.errors import Failure, Problems, suggest
from ..jwt import nkeys
from ..jwt.nkeys import KeyPair
from ..nats.endpoint import Login
from ..nats.schema import JSON
from . import derived_names
from .apps import App
from .model import Site, Topology
from .operator_keys import OperatorKeys
from .users import is_password_hash


@dataclass(frozen=True, repr=False)
class AppLogin:
    """One login of an app. `name` is what people call it, and `identity` what the server reports of a connection.

    `for_server` has the keys by which a config knows the user, and `scope_key` is its signing key in operator mode.
    `for_client` is None if the collection does not hold the secret.
    """

    name: str
    identity: str
    for_server: JSON
    for_client: Login | None
    scope_key: str = ""


class AppLogins:
    """`secrets` are nats_secret and perhaps nats_secret_previous. `listed` is nats_credentials.apps."""

    def __init__(
        self, topology: Topology, secrets: tuple[str, ...], listed: JSON, operators: Mapping[str, OperatorKeys]
    ) -> None:
        self._topology, self._secrets, self._listed, self._operators = topology, secrets, listed, operators

    def of(self, app: App) -> list[AppLogin]:
        """List the app's valid logins, the current one first. There is none if it can be neither found nor derived."""
        site = self._topology.sites[app.place.site]
        if (listed := self._listed_for(app)) is not None:
            entries = [listed, *([listed["previous"]] if "previous" in listed and app.keeps_previous else [])]
            return list(map(_as_listed, entries))
        if not site.has_operator:
            return [_derived(app, secret, rotation) for secret, rotation in _generations(app, self._secrets)]
        keys = self._operators.get(site.name)
        if not keys or not keys.is_known(app.place.account):
            return []
        return [_issued(app, keys, secret, rotation) for secret, rotation in _generations(app, keys.secrets)]

    def required(self, app: App) -> list[AppLogin]:
        """List the app's valid logins for a server that has to get them."""
        if logins := self.of(app):
            return logins
        raise Failure(
            f"{app.path}: its login at {app.place} derives from nats_secret, which is not set. Set that, or list a "
            f"login in nats_credentials.apps.{app.place}/{app.name}."
        )

    def is_listed(self, app: App) -> bool:
        return self._listed_for(app) is not None

    def check(self, problems: Problems) -> None:
        """Refuse a listed login that belongs to no app, or that does not suit its site."""
        keys = {key: app for app in self._topology.apps for key in self._keys_of(app)}
        for key, entry in self._listed.items():
            path = f"nats_credentials.apps.{key}"
            if key in keys:
                for where, login in ((path, entry), (f"{path}.previous", entry.get("previous"))):
                    if login is not None and (fault := self._fault(login, self._topology.sites[keys[key].place.site])):
                        problems.add(where, fault)
            elif key.partition("/")[0] in self._topology.sites or not self._topology.fleets:
                # An inventory slice lacks some members of a fleet, and their logins are listed all the same.
                problems.add(path, f"there is no such app.{suggest(key, keys)}")

    def _fault(self, entry: JSON, site: Site) -> str:
        given = entry.keys() - {"previous"}
        if site.name in self._operators and self._operators[site.name].is_ours:
            return "this site's operator issues its own logins. Remove this."
        if site.has_operator:
            return "" if given == {"creds"} else "a login in operator mode is a creds file. Give only creds."
        if given not in ({"user", "password"}, {"user"}, {"nkey"}):
            return "give a user with its password, or an nkey. A user alone names one of a hand-written config."
        return ""

    def _listed_for(self, app: App) -> Any:
        existing = {"nkey" if nkeys.is_user_key(app.existing_user) else "user": app.existing_user}
        listed = (self._listed[key] for key in self._keys_of(app) if key in self._listed)
        return next(listed, existing if app.existing_user else None)

    def _keys_of(self, app: App) -> Iterator[str]:
        """At the far end of a standby link, an app has the login of its home, unless that is of another kind."""
        sites = self._topology.sites
        shares_login = not (sites[app.place.site].has_operator or sites[app.home.site].has_operator)
        for place in dict.fromkeys((app.place, app.home) if shares_login else (app.place,)):
            for site in filter(None, (place.site, sites[place.site].fleet)):
                yield f"{site}/{place.account}/{app.name}"


def _generations(app: App, secrets: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    """Yield the secret and the rotation of each valid login.

    The previous secret's earlier rotation is not among them. It may have been ended because it had leaked.
    """
    if not secrets:
        return
    yield secrets[0], app.rotation
    if app.keeps_previous and app.rotation:
        yield secrets[0], app.rotation - 1
    if app.keeps_previous and len(secrets) > 1:
        yield secrets[1], app.rotation


def _purpose(app: App, rotation: int) -> str:
    return f"app/{app.home}/{app.name}/{rotation}"


def _user_name(app: App, secret: str, rotation: int) -> str:
    return derived_names.app_user(app.name, nkeys.hkdf(secret, f"{_purpose(app, rotation)}/user")[:4].hex())


def _derived(app: App, secret: str, rotation: int) -> AppLogin:
    purpose = _purpose(app, rotation)
    if (app.login if rotation == app.rotation else app.previous_login) == "nkey":
        return _as_listed({"nkey": KeyPair.derived(nkeys.USER, secret, f"{purpose}/nkey").seed})
    return _as_listed({"user": _user_name(app, secret, rotation), "password": nkeys.password(secret, purpose)})


def _issued(app: App, keys: OperatorKeys, secret: str, rotation: int) -> AppLogin:
    role, account = _user_name(app, secret, rotation), app.place.account
    index = keys.secrets.index(secret)
    client = Login(creds=keys.creds(account, role, previous=index > 0))
    return AppLogin(role, keys.user_key(account, role, index > 0), {}, client, keys.scope_keys(account, role)[index])


def _as_listed(entry: JSON) -> AppLogin:
    if "creds" in entry:
        return AppLogin("the listed creds", "", {}, Login(creds=entry["creds"]))
    if "nkey" in entry:
        is_seed = entry["nkey"].startswith("S")
        public = KeyPair.from_seed(nkeys.USER, entry["nkey"]).public if is_seed else entry["nkey"]
        return AppLogin(public, public, {"nkey": public}, Login(nkey=entry["nkey"]) if is_seed else None)
    user, password = entry["user"], entry.get("password", "")
    client = Login(user, password) if password and not is_password_hash(password) else None
    return AppLogin(user, user, {"user": user, **({"password": password} if password else {})}, client)
