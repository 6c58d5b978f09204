"""What to add to one hand-written config. Its host makes the edits, since the config stays there."""

from __future__ import annotations

from collections.abc import Mapping

from ...accounts.declared import ACCOUNT_SETTINGS
from ...conf.emit import Commented
from ...nats.schema import JSON
from ...nats.versions import ACK_FC_FLAG, READS_V2
from ...topology.host_settings import Host
from ...topology.model import Site
from ...topology.objects import Place
from .. import app_users
from ..target import HostConfig, HostTarget
from .additions import AUTO, AUTO_OFF, Additions


class Splices(HostTarget):
    mode = "splice"

    def config(self, site: Site, host: Host, flags: Mapping[str, bool], recorded: list[str]) -> HostConfig:
        rendering = self._rendering
        apps = [] if site.has_operator else rendering.topology.apps_at(site.name)
        record = tuple(recorded) if rendering.links_through[site.name] or apps else ()
        if site.has_operator:
            return HostConfig(additions=Additions(flags=self._wanted_flags(site, flags), record=record))
        blocks = {account: rendering.blocks.account(Place(site.name, account)) for account in sorted(site.accounts)}
        allow = {
            (account, self._logins.leaf_name(leaf), direction): tuple(entries)
            for leaf, account in rendering.leaf_connections(site)
            for direction in ("publish", "subscribe")
            if (entries := rendering.blocks.allowed(leaf, direction))
        }
        declared = {account: self._declared(site, account) for account in (*site.accounts, site.system_account)}
        users: dict[str, tuple[Commented, ...]] = {}
        for app in apps:
            users[app.place.account] = (*users.get(app.place.account, ()), *app_users.users_of(app, self._logins.apps))
        additions = Additions(
            exports={account: tuple(lists.get("exports", ())) for account, lists in blocks.items() if lists},
            imports={account: tuple(lists.get("imports", ())) for account, lists in blocks.items() if lists},
            allow=allow,
            flags=self._wanted_flags(site, flags),
            record=record,
            keep_unrestricted=host.keep_unrestricted,
            expected={account: settings for account, settings in declared.items() if settings},
            app_users=users,
        )
        return HostConfig(additions=additions)

    def _declared(self, site: Site, account: str) -> JSON:
        """An account's own settings, and its users without their passwords."""
        settings = site.accounts.get(account, {})
        declared = {key: value for key, value in settings.items() if key in ACCOUNT_SETTINGS}
        for user in self._logins.users(Place(site.name, account)):
            declared.setdefault("users", []).append(user.as_config(without=("password",)))
        return declared

    def _wanted_flags(self, site: Site, flags: Mapping[str, bool]) -> Mapping[str, bool | str]:
        """Even writing `false` costs a restart, so a flag that is safe stays as its owner left it."""
        if not flags or site.subject_format != "auto":
            return dict(flags)
        copying = self._rendering.flags.reading_nodes(site.name)
        too_old = any(version and version < READS_V2 for node in copying for version in (node.version, node.running))
        return {ACK_FC_FLAG: AUTO_OFF if too_old else AUTO}
