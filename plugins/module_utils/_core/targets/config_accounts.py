"""A site's accounts with their users, as a config takes them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from ..base.errors import Failure
from ..conf.aliases import GLOBAL_ACCOUNT
from ..conf.emit import Commented
from ..grants import version_checks
from ..grants.rendering import Rendering
from ..nats.endpoint import Login
from ..nats.schema import JSON
from ..topology.apps import App
from ..topology.logins import Logins
from ..topology.model import Site
from ..topology.objects import Place
from . import app_users
from .app_users import NOT_A_LEAF


def account_settings(rendering: Rendering, site: Site, logins: Logins, public_key: Callable[[str], str]) -> JSON:
    """The top-level keys that hold them. `public_key` turns an nkey's seed, or its file, into its public key."""
    check_users(rendering, site, logins)
    leaves: dict[str, list[JSON]] = {account: [] for account in site.accounts}
    for leaf, account in rendering.leaf_connections(site):
        leaves[account].append(_leaf_user(rendering, leaf, logins))
    apps: dict[str, list[Commented]] = {account: [] for account in site.accounts}
    for app in rendering.topology.apps_at(site.name):
        apps[app.place.account] += _app_users(app, logins)
    accounts: JSON = {site.system_account: {"users": _users(site.system, {}, logins, public_key)}}
    for account, blocks in rendering.account_blocks(site).items():
        own = {key: value for key, value in site.accounts[account].items() if key != "api_readers"}
        users = [*_users(Place(site.name, account), own, logins, public_key), *apps[account], *leaves[account]]
        accounts[account] = {"jetstream": "enabled", **own, "users": users, **blocks}
    written = (user for block in accounts.values() for user in block["users"])
    every = (user.value if isinstance(user, Commented) else user for user in written)
    counts = Counter(user.get("user") or user["nkey"] for user in every)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise Failure(f"nats_credentials: site {site.name} would have two users named {twice[0]}. Rename one.")
    outside = (
        {"authorization": _without_accounts(site, accounts.pop(GLOBAL_ACCOUNT))} if GLOBAL_ACCOUNT in accounts else {}
    )
    return {**outside, "system_account": site.system_account, "accounts": accounts}


def check_users(rendering: Rendering, site: Site, logins: Logins) -> None:
    for place in (Place(site.name, account) for account in (*site.accounts, site.system_account)):
        version_checks.check_users(logins.users(place), rendering.nodes[site.name], f"nats_credentials.users.{place}")


def _without_accounts(site: Site, block: JSON) -> JSON:
    if len(site.accounts) > 1 or site.accounts[GLOBAL_ACCOUNT].keys() - {"default_permissions", "api_readers"}:
        raise Failure(
            f"{site.path}.accounts: {GLOBAL_ACCOUNT} stands for a server without accounts. It has JetStream only as "
            "the one account, and takes no limits, exports, imports or mappings. Name the account, or remove the rest."
        )
    return {key: value for key, value in block.items() if key != "jetstream"}


def _app_users(app: App, logins: Logins) -> list[Commented]:
    users = list(app_users.users_of(app, logins.apps))
    if any("nkey" not in user.value and "password" not in user.value for user in users):
        raise Failure(
            f"nats_credentials.apps.{app.place}/{app.name}: this site's config is written here, and would let anyone "
            "in who knows the user's name. Add a password, or give an nkey."
        )
    return users


def _leaf_user(rendering: Rendering, leaf: Place, logins: Logins) -> JSON:
    site, login = rendering.topology.sites[leaf.site], logins.leaf(leaf)
    if login.nkey:
        user = {"nkey": logins.leaf_name(leaf)}
    elif login.password or site.login == "certificate":
        user = {"user": login.user, **({"password": login.password} if login.password else {})}
    else:
        raise Failure(f"nats_credentials.leaves.{leaf}: a hub that is configured here needs user and password.")
    # A leaf that is out of reach while its transport changes still comes in the old way.
    types = ["LEAFNODE", "LEAFNODE_WS"] if site.over_websocket else ["LEAFNODE"]
    permissions = Commented(rendering.blocks.permissions(leaf), f"what may cross to and from leaf {leaf}")
    return {**user, "allowed_connection_types": types, "permissions": permissions}


def _users(place: Place, settings: JSON, logins: Logins, public_key: Callable[[str], str]) -> list[JSON]:
    login = logins.account(place) or Login()
    if login.nkey:
        own: JSON = {"nkey": public_key(login.nkey)}
    elif login.user and (login.password or login.tls_cert):
        own = {"user": login.user, **({"password": login.password} if login.password else {})}
    else:
        raise Failure(
            f"nats_credentials.accounts.{place}: this site's config is written here, so it needs a login: a user "
            "with a password or a certificate, or an nkey."
        )
    if "default_permissions" in settings:
        own["permissions"] = {"publish": {"allow": [">"]}, "subscribe": {"allow": [">"]}}
    users = [own, *(user.as_config() for user in logins.users(place))]
    return [{**user, "allowed_connection_types": user.get("allowed_connection_types", NOT_A_LEAF)} for user in users]
