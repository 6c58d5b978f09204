"""What each account's JWT is to hold of ours, at a site in operator mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ...accounts.model import Export, Import
from ...base.errors import Failure
from ...grants.rendering import Rendering
from ...nats.schema import JSON
from ...topology import derived_names
from ...topology.logins import Logins
from ...topology.model import Site
from ...topology.objects import Place
from .. import record
from ..target import Target
from . import settings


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
    """Imports name their exporters by name. `own_claims` is None for an account of someone else's operator."""

    key: str
    exports: tuple[Export, ...] = ()
    imports: tuple[Import, ...] = ()
    scopes: tuple[Scope, ...] = ()
    record: tuple[str, ...] = ()
    own_claims: JSON | None = None


class AccountJwts(Target[WantedAccount]):
    """`reached` are the sites whose configs this run writes."""

    def __init__(self, rendering: Rendering, logins: Logins, reached: Collection[str]) -> None:
        super().__init__(rendering)
        self._logins, self._reached = logins, reached

    def render(self, site: Site) -> dict[str, WantedAccount]:
        keys, blocks, records = self._logins.operators[site.name], self._rendering.blocks, self._records(site)
        wanted = {}
        for account in blocks.accounts(site):
            place = Place(site.name, account.name)
            # As in a spliced config, the entries that a user declares for an existing account are there already.
            exports = account.exports if keys.is_ours else tuple(blocks.exports.get(place, ()))
            imports = account.imports if keys.is_ours else tuple(blocks.imports.get(place, ()))
            path = f"{site.path}.accounts.{account.name}"
            wanted[account.name] = WantedAccount(
                keys.account_key(account.name),
                exports,
                imports,
                (*self._clients(site, place), *self._leaves(site, account.name)),
                tuple(records[account.name]),
                settings.account_claims(site.accounts[account.name], path) if keys.is_ours else None,
            )
        if keys.is_ours:
            wanted[site.system_account] = WantedAccount(
                keys.account_key(site.system_account),
                scopes=tuple(self._clients(site, site.system)),
                own_claims=settings.SYSTEM_CLAIMS,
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
        return lines
