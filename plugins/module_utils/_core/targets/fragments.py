"""Each site's grants, flags and declared settings as files to include, for configs that users keep themselves."""

from __future__ import annotations

from urllib.parse import quote

from ..accounts.declared import ACCOUNT_SETTINGS
from ..base.errors import Problems
from ..conf.emit import emit
from ..grants import import_checks
from ..grants.rendering import Rendering
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.logins import Logins
from ..topology.model import Site
from ..topology.objects import Place
from . import app_users
from .config_accounts import check_users
from .target import RenderedTarget

MARK = "# Written by leafwright.nats.render."
# The keys by which a user logs in. They stay in the config that includes the user's file.
_LOGIN_KEYS = ("user", "password", "nkey")


class Fragments(RenderedTarget[str]):
    def __init__(self, rendering: Rendering, logins: Logins) -> None:
        super().__init__(rendering)
        self._logins = logins

    def render(self, site: Site) -> dict[str, str]:
        texts = {}
        if site.has_operator:
            self.notes.append(f"{site.path} keeps its accounts in JWTs, so it gets only its flags here.")
        else:
            texts.update(self._accounts(site))
            texts.update(self._apps(site))
            texts.update(self._leaves(site))
        if site.version:
            flags = self._rendering.declared_flags(site)
            tree = {"feature_flags": flags} if flags else {}
            texts[f"{site.name}/feature_flags.conf"] = _text("at the top level", tree)
        return texts

    def _accounts(self, site: Site) -> dict[str, str]:
        problems, texts = Problems(), {}
        import_checks.check_site(site, self._rendering.blocks, problems)
        problems.raise_any()
        check_users(self._rendering, site, self._logins)
        for account, blocks in self._rendering.account_blocks(site).items():
            own = {key: value for key, value in site.accounts[account].items() if key in ACCOUNT_SETTINGS}
            texts[f"{site.name}/accounts/{account}.conf"] = _text(f"inside account {account}", {**own, **blocks})
        for account in (*site.accounts, site.system_account):
            for user in self._logins.users(Place(site.name, account)):
                name = quote(user.name, safe="@")
                if settings := user.as_config(without=_LOGIN_KEYS):
                    where = f"inside the user {name} of account {account}"
                    texts[f"{site.name}/users/{account}.{name}.conf"] = _text(where, settings)
        return texts

    def _apps(self, site: Site) -> dict[str, str]:
        texts = {}
        for app in self._rendering.topology.apps_at(site.name):
            where = f"inside each user of account {app.place.account} that app {app.name} logs in as"
            texts[f"{site.name}/apps/{app.place.account}.{app.name}.conf"] = _text(where, app_users.settings_of(app))
        return texts

    def _leaves(self, site: Site) -> dict[str, str]:
        texts = {}
        for leaf, account in self._rendering.leaf_connections(site):
            path = f"{site.name}/leaves/{derived_names.leaf_user(leaf).removeprefix('leaf-')}.conf"
            where = f"inside the user of account {account} that leaf {leaf} logs in as"
            texts[path] = _text(where, {"permissions": self._rendering.blocks.permissions(leaf)})
        return texts


def _text(where: str, tree: JSON) -> str:
    return f"{MARK} Include it {where}.\n{emit(tree)}"
