"""Who logs in where: logins that the user listed, and the rest derived from one secret."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..accounts.permissions import FILLED, USER
from ..base.errors import Failure, Problems, suggest
from ..jwt import nkeys
from ..nats.endpoint import Login, password_digest
from ..nats.schema import INVALID, JSON, TEXT, Field, Integer, ListOf, MapOf, Parsed, Record
from . import derived_names
from .app_logins import AppLogins
from .keys import ADDRESS, PLACE
from .model import Site, Topology
from .objects import Place
from .operator_keys import FoundAccount, OperatorKeys
from .sites import for_member
from .users import User

NO_DIGEST = "-"
_REMEMBERED_ROTATIONS = 20
_SET_THE_SECRET = (
    "Set nats_secret to a long random text, such as the output of `openssl rand -hex 32`, and keep it in a vault."
)
_USER, _PASSWORD = Field("user", FILLED, "The user's name."), Field("password", FILLED, "Its password.")
SIGNING_KEY = Parsed(lambda value: nkeys.KeyPair.from_seed(nkeys.OPERATOR, str(value)), "seed")
_USER_SEED = Parsed(lambda value: nkeys.KeyPair.from_seed(nkeys.USER, str(value)).seed, "seed")
_APP_LOGIN = (
    _USER,
    _PASSWORD,
    Field("nkey", Parsed(nkeys.user_key, "key"), "An nkey's seed, or only its public key."),
    Field("creds", FILLED, "A creds file's path or text, under an operator that is not ours."),
)
CREDENTIALS = Record(
    Field(
        "accounts",
        MapOf(
            PLACE,
            Record(
                _USER,
                _PASSWORD,
                Field("token", FILLED, "A token, for a site that someone else configures."),
                Field("nkey", FILLED, "An nkey seed, or the path of a file that holds one."),
                Field("creds", FILLED, "A creds file's path or text, for a site in operator mode."),
                Field("tls_cert", TEXT, "A client certificate's file."),
                Field("tls_key", TEXT, "Its key's file."),
            ),
        ),
        "How the collection logs in to each account.",
    ),
    Field(
        "leaves",
        MapOf(
            PLACE,
            Record(
                _USER,
                _PASSWORD,
                Field("nkey", _USER_SEED, "An nkey seed."),
                Field("creds", TEXT, "A creds file on the leaf's hosts."),
            ),
        ),
        "How each account of a leaf logs in to its hub.",
    ),
    Field("routes", MapOf(TEXT, Record(_USER, _PASSWORD)), "How the nodes of each site log in to each other."),
    Field("users", MapOf(PLACE, ListOf(USER)), "Applications' users, as the server takes them."),
    Field(
        "apps",
        MapOf(ADDRESS, Record(*_APP_LOGIN, Field("previous", Record(*_APP_LOGIN), "The login before a rotation."))),
        "Logins of your own for apps, by site/ACCOUNT/app.",
    ),
    Field("rotations", MapOf(PLACE, Integer(0)), "Raise a leaf account's number to give it a new derived password."),
    Field(
        "operators",
        MapOf(TEXT, Record(Field("signing_key", SIGNING_KEY, "The seed of a signing key.", required=True))),
        "For each site with an existing operator, the key that signs its accounts' JWTs.",
    ),
)


class Derivation(NamedTuple):
    """A derived login's user and purpose, and its purposes before each rotation."""

    user: str
    purpose: str
    earlier: tuple[str, ...] = ()


class Logins:
    """A fleet's name in a key stands for each member that has no entry of its own.

    `hand_written` are the sites whose users someone else defines, so that no login can be derived for them.
    `on_previous` are the purposes that are still derived from the `previous` secret.
    `found` are the accounts of existing operators, as their servers know them.
    """

    def __init__(
        self,
        topology: Topology,
        secret: Any,
        credentials: Any,
        hand_written: Collection[str],
        previous: Any = None,
        found: Mapping[Place, FoundAccount] | None = None,
    ) -> None:
        problems = Problems()
        self._sites, self._hand_written = topology.sites, hand_written
        self._secret = "" if secret in (None, "") else TEXT.read(secret, "nats_secret", problems)
        self._previous = "" if previous in (None, "") else TEXT.read(previous, "nats_secret_previous", problems)
        self.on_previous: Collection[str] = ()
        given = CREDENTIALS.read(credentials or None, "nats_credentials", problems)
        self._given: JSON = {} if given is INVALID else given
        listed_apps = self._given.pop("apps", {})
        for section, entries in self._given.items():
            for key, entry in entries.items():
                if fault := _key_fault(topology, section, key) or _entry_fault(section, entry):
                    problems.add(f"nats_credentials.{section}.{key}", fault)
        # The sites in operator mode whose JWTs we can sign.
        self.operators: dict[str, OperatorKeys] = {}
        for site in topology.sites.values():
            self._add_operator(site, found or {}, problems)
        secrets = tuple(dict.fromkeys(filter(None, (self._secret, self._previous)))) if self._secret else ()
        self.apps = AppLogins(topology, secrets, listed_apps, self.operators)
        self.apps.check(problems)
        self._warn_of_unused_passwords(problems)
        problems.raise_any()
        self.warnings = problems.warnings

    def _warn_of_unused_passwords(self, problems: Problems) -> None:
        for key, users in self._given.get("users", {}).items():
            name = key.partition("/")[0]
            has_operator = any(site.has_operator for site in self._sites.values() if name in (site.name, site.fleet))
            for user in users if has_operator else ():
                if "password" in user:
                    problems.warn(
                        f"nats_credentials.users.{key}",
                        f"the password of {user['user']} is not used, since a user in operator mode logs in with its "
                        "creds file. Remove the password.",
                    )

    def _add_operator(self, site: Site, found: Mapping[Place, FoundAccount], problems: Problems) -> None:
        listed = self._given.get("operators", {})
        signing_key = listed.get(site.name, listed.get(site.fleet, {})).get("signing_key")
        path, is_hand_written = f"nats_credentials.operators.{site.fleet or site.name}", site.name in self._hand_written
        if signing_key and not site.has_operator:
            problems.add(path, f"this site keeps its accounts in its config. Set {site.path}.auth: operator.")
        elif signing_key and site.hosts and not is_hand_written:
            advice = "Set nats_server_config_mode: splice for its hosts, or give the site servers."
            problems.add(path, f"a deploy would replace this site's config, and its operator with it. {advice}")
        elif signing_key and self._listed("accounts", site.system) is None:
            problems.add(path, f"JWTs are pushed by a system user. List nats_credentials.accounts.{site.system}.")
        elif signing_key or (site.has_operator and not is_hand_written):
            if not (self._secret or signing_key):
                problems.add(
                    "nats_secret", f"the keys of site {site.name} derive from it, and it is not set. {_SET_THE_SECRET}"
                )
                return
            secrets = (self._secret, self._previous) if self._secret else (signing_key.seed,)
            distinct = tuple(dict.fromkeys(filter(None, secrets)))
            self.operators[site.name] = OperatorKeys(site, distinct, signing_key, found)

    def is_derived(self, place: Place) -> bool:
        """Whether the collection makes its own login to this account, and so has to put it on the server."""
        can_derive = place.site not in self._hand_written or place.site in self.operators
        return can_derive and self._listed("accounts", place) is None

    def leaf_role(self, place: Place) -> str:
        """The name of a leaf's signing key at its hub. It is empty unless we issue that leaf's JWT."""
        if self._sites[place.site].hub not in self.operators or self._listed("leaves", place) is not None:
            return ""
        rotation = self._listed("rotations", place)
        return derived_names.leaf_user(place) + (f"#{rotation}" if rotation else "")

    def leaf_creds(self, place: Place) -> str:
        site = self._sites[place.site]
        return self.operators[site.hub].creds(site.bindings[place.account], self.leaf_role(place))

    def account(self, place: Place) -> Login | None:
        """None where someone else configures the site and no login is listed."""
        listed = self._listed("accounts", place)
        if listed is not None:
            return Login(**listed)
        if place.site in self.operators:
            return Login(creds=self.operators[place.site].creds(place.account, derived_names.account_user(place)))
        if place.site in self._hand_written:
            return None
        return self._derived(derived_names.account_user(place), f"account/{place}", f"accounts.{place}")

    def previous_account(self, place: Place) -> Login | None:
        """What a server that has not been deployed since nats_secret changed still takes."""
        if not self._previous or self._listed("accounts", place) is not None:
            return None
        if keys := self.operators.get(place.site):
            return Login(creds=keys.creds(place.account, derived_names.account_user(place), previous=True))
        return Login(derived_names.account_user(place), self.password(f"account/{place}", previous=True))

    def password(self, purpose: str, previous: bool = False) -> str:
        """Empty if that secret is not set."""
        secret = self._previous if previous else self._secret
        return nkeys.password(secret, purpose) if secret else ""

    def leaf_derivation(self, place: Place) -> Derivation | None:
        """None unless the leaf's login is derived."""
        hub = self._sites[self._sites[place.site].hub]
        if self._listed("leaves", place) is not None or hub.name in self._hand_written or hub.has_operator:
            return None
        rotation = self._listed("rotations", place) or 0
        earlier = (f"leaf/{place}/{number}" for number in range(max(rotation - _REMEMBERED_ROTATIONS, 0), rotation))
        return Derivation(derived_names.leaf_user(place), f"leaf/{place}/{rotation}", tuple(earlier))

    def route_derivation(self, site: Site) -> Derivation | None:
        is_listed = self._given.get("routes", {}).get(site.name)
        return None if is_listed else Derivation(derived_names.ROUTE_USER, f"route/{site.name}")

    def leaf(self, place: Place) -> Login:
        """A login by certificate has only a `user`, which is the name in that certificate."""
        site, listed = self._sites[place.site], self._listed("leaves", place)
        if site.login == "certificate":
            return Login(site.certificate_name)
        if listed is not None:
            if site.login == "nkey" and "nkey" not in listed:
                raise Failure(f"nats_credentials.leaves.{place}: {site.path} has login: nkey. List an nkey here.")
            return Login(**listed)
        derivation = self.leaf_derivation(place)
        if not derivation:
            raise Failure(
                f"nats_credentials.leaves.{place}: the hub's config is hand-written, so list the leaf's user here. "
                "If the leaf connects without a login, write {}."
            )
        login = self._derived(derivation.user, derivation.purpose, f"leaves.{place}")
        return (
            Login(nkey=nkeys.KeyPair.derived(nkeys.USER, login.password, "nkey").seed)
            if site.login == "nkey"
            else login
        )

    def leaf_name(self, place: Place) -> str:
        """What a hub's config calls this leaf's user."""
        login = self.leaf(place)
        return nkeys.KeyPair.from_seed(nkeys.USER, login.nkey).public if login.nkey else login.user

    def leaf_digest(self, place: Place) -> str:
        """Tells, without giving it away, which secret and rotation a leaf's nkey comes from."""
        derivation = self.leaf_derivation(place)
        if not derivation or self._sites[place.site].login == "certificate":
            return NO_DIGEST
        return password_digest(self._derived(derivation.user, derivation.purpose, f"leaves.{place}").password)

    def route(self, site: Site) -> Login:
        if derivation := self.route_derivation(site):
            return self._derived(derivation.user, derivation.purpose, f"routes.{site.name}")
        return Login(**self._given.get("routes", {}).get(site.name, {}))

    def users(self, place: Place) -> list[User]:
        """Return the applications' users of an account."""
        users = [User.from_declared(declared) for declared in self._listed("users", place) or ()]
        if not self._sites[place.site].fleet:
            return users
        return [replace(user, permissions=for_member(user.permissions, place.site)) for user in users]

    def _listed(self, section: str, place: Place) -> Any:
        entries = self._given.get(section, {})
        return entries.get(str(place), entries.get(f"{self._sites[place.site].fleet}/{place.account}"))

    def _derived(self, user: str, purpose: str, key: str) -> Login:
        if not self._secret:
            raise Failure(f"nats_secret is not set, and nats_credentials.{key} lists no login. {_SET_THE_SECRET}")
        return Login(user, self.password(purpose, previous=purpose in self.on_previous))


def _key_fault(topology: Topology, section: str, key: str) -> str:
    name, _slash, account = key.partition("/")
    site = topology.sites.get(next(iter(topology.fleets.get(name, ())), name))
    if site is None:
        # An inventory slice lacks some members of a fleet, and their logins are listed all the same.
        return "" if topology.fleets else f"there is no site '{name}'.{suggest(name, topology.sites)}"
    known = site.bindings if section in ("leaves", "rotations") else (*site.accounts, site.system_account)
    if account and account not in known:
        return f"site {name} has no such {'leaf ' * (known is site.bindings)}account.{suggest(account, known)}"
    if section == "leaves" and name in topology.fleets:
        return "members of a fleet cannot share a leaf login, which carries their permissions. List each member."
    return ""


def _entry_fault(section: str, entry: Any) -> str:
    if section in ("users", "rotations", "operators"):
        return ""
    if section == "leaves" and "nkey" in entry and len(entry) > 1:
        return "an nkey is a whole login. Remove the other keys."
    if (section != "routes" and "password" not in entry) or "creds" in entry:
        return ""
    return "" if "user" in entry and "password" in entry else "give both user and password."
