"""What each account's JWT is to hold of ours, at a site in operator mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from ...accounts.model import Export, Import
from ...base.errors import Failure
from ...grants.rendering import Rendering
from ...nats.schema import JSON
from ...topology import derived_names
from ...topology.apps import App
from ...topology.logins import Logins
from ...topology.model import Site
from ...topology.objects import Place
from .. import app_records, record
from ..target import Target
from . import settings
from .entries import OwnEntries


@dataclass(frozen=True)
class Scope:
    """The signing keys of one login, and what its user may do. `keeps_older_keys` is for a leaf outside the run."""

    role: str
    keys: tuple[str, ...]
    template: JSON
    keeps_older_keys: bool = False
    is_preloaded: bool = False


@dataclass(frozen=True)
class WantedAccount:
    """What one account's JWT is to hold of ours. Imports name their exporters by name.

    `own_claims` is None for an account of someone else's operator. `own` has the settings of those exports and imports
    that the user has declared.
    """

    key: str
    exports: tuple[Export, ...] = ()
    imports: tuple[Import, ...] = ()
    scopes: tuple[Scope, ...] = ()
    record: tuple[str, ...] = ()
    own_claims: JSON | None = None
    own: OwnEntries = field(default_factory=OwnEntries)


def wanted_grants(rendering: Rendering, place: Place, key: str, with_own: bool) -> WantedAccount:
    """An account's exports and imports for links and applications, and perhaps the user's own before them."""
    site, blocks = rendering.topology.sites[place.site], rendering.blocks
    declared = site.accounts[place.account] if with_own else {}
    path = f"{site.path}.accounts.{place.account}"
    own = OwnEntries.of(declared, path)
    for index, item in enumerate(own.imports):
        if item.account not in site.accounts:
            raise Failure(
                f"{path}.imports[{index}]: an import in a JWT needs its exporter among the site's accounts, and "
                f"{item.account} is not. List that account, or remove this import."
            )
    exports = (*own.exports, *blocks.exports.get(place, ()))
    imports = (*own.imports, *blocks.imports.get(place, ()))
    return WantedAccount(key, exports, imports, own=own)


class AccountJwts(Target[WantedAccount]):
    """`reached` are the sites whose configs this run writes."""

    def __init__(self, rendering: Rendering, logins: Logins, reached: Collection[str]) -> None:
        super().__init__(rendering)
        self._logins, self._reached = logins, reached

    def render(self, site: Site) -> dict[str, WantedAccount]:
        keys, records = self._logins.operators[site.name], self._records(site)
        wanted = {}
        for account, declared in site.accounts.items():
            place, path = Place(site.name, account), f"{site.path}.accounts.{account}"
            # As in a spliced config, the entries that a user declares for an existing account have to be there already.
            wanted[account] = replace(
                wanted_grants(self._rendering, place, keys.account_key(account), with_own=keys.is_ours),
                scopes=(*self._clients(site, place), *self._apps(place), *self._leaves(site, account)),
                record=tuple(records[account]),
                own_claims=settings.account_claims(declared, path) if keys.is_ours else None,
            )
        if keys.is_ours:
            wanted[site.system_account] = WantedAccount(
                keys.account_key(site.system_account),
                scopes=tuple(self._clients(site, site.system)),
                own_claims=settings.SYSTEM_CLAIMS,
            )
        elif self._logins.users(site.system):
            raise Failure(
                f"nats_credentials.users.{site.system}: a deploy leaves the system account of an existing operator as "
                "it is. Add these users with nsc instead."
            )
        return wanted

    def _clients(self, site: Site, place: Place) -> Iterator[Scope]:
        keys = self._logins.operators[site.name]
        if self._logins.is_derived(place):
            role = derived_names.account_user(place)
            yield Scope(
                role, keys.scope_keys(place.account, role), settings.OWN_LOGIN, is_preloaded=place == site.system
            )
        elif keys.is_ours:
            raise Failure(f"nats_credentials.accounts.{place}: this site's operator issues its own logins. Remove it.")
        defaults, names = site.accounts.get(place.account, {}).get("default_permissions"), set()
        for index, user in enumerate(self._logins.users(place)):
            path = f"nats_credentials.users.{place}[{index}]"
            name, template = settings.application_user(user, defaults, path)
            if name in names:
                raise Failure(f"{path}: this account already has a user named {name}. Rename one.")
            names.add(name)
            yield Scope(name, keys.scope_keys(place.account, name), template)

    def _apps(self, place: Place) -> Iterator[Scope]:
        users = {user.name for user in self._logins.users(place)}
        for app in (app for app in self._issued_apps(place.site) if app.place == place):
            if app.name in users:
                raise Failure(f"{app.path}: a user of {place} has this name too, and so its creds file. Rename one.")
            template = settings.app_template(app)
            yield from (Scope(login.name, (login.scope_key,), template) for login in self._logins.apps.of(app))

    def _issued_apps(self, site: str) -> list[App]:
        return [app for app in self._rendering.topology.apps_at(site) if not self._logins.apps.is_listed(app)]

    def _leaves(self, site: Site, account: str) -> Iterator[Scope]:
        keys, blocks = self._logins.operators[site.name], self._rendering.blocks
        for leaf in (leaf for leaf, joins in self._rendering.leaf_connections(site) if joins == account):
            if role := self._logins.leaf_role(leaf):
                allowed = ([entry.value for entry in blocks.allowed(leaf, way)] for way in ("publish", "subscribe"))
                template = settings.leaf_template(*allowed)
                yield Scope(role, keys.scope_keys(account, role), template, leaf.site not in self._reached)
            elif keys.is_ours:
                raise Failure(f"nats_credentials.leaves.{leaf}: its hub's operator issues this login. Remove it.")

    def _records(self, site: Site) -> dict[str, list[str]]:
        """What a config would remember in its comments, each line in one account that it concerns."""
        lines: dict[str, list[str]] = defaultdict(list)
        for leaf in self._rendering.leaves[site.name]:
            lines[min(leaf.bindings.values())].append(record.neighbour_line(leaf))
        for link in self._rendering.links_through[site.name]:
            sides = (side for boundary in self._rendering.topology.routes.of(link) for side in boundary.sides)
            lines[next(side.account for side in sides if side.site == site.name)].append(record.link_line(link))
        for app in self._issued_apps(site.name):
            lines[app.place.account] += app_records.lines_for([app], self._logins.apps)
        return lines
