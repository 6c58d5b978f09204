"""The complete config of one host."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from ..base.errors import Failure
from ..base.gc_pause import collector_paused
from ..conf.emit import Commented, comment, emit
from ..nats.endpoint import Login
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.host_settings import Host
from ..topology.model import Site
from ..topology.objects import Place
from .jwts.server_config import operator_settings
from .stamps import HEADER, RECORD_PREFIX
from .target import HostConfig, HostTarget

_FOOTER = "\n# What the next deploy has to know of this one.\n"

_FROM_TOPOLOGY = "the topology and nats_credentials"
# Settings that would undo a rendered one, or make the server pick between two at random, and where to set them.
_RESERVED = {
    **dict.fromkeys(("accounts", "system_account", "system", "jetstream.domain", "operator"), _FROM_TOPOLOGY),
    **dict.fromkeys(("resolver", "resolver_preload"), "the site's auth"),
    **dict.fromkeys(("leafnodes.remotes", "cluster.routes", "cluster.name", "authorization.users"), _FROM_TOPOLOGY),
    **{f"leafnodes.authorization.{key}": "nats_credentials.leaves" for key in ("user", "users", "password")},
    **dict.fromkeys(("feature_flags.js_ack_fc_v2", "feature_flags.js_api_reply_v2"), "the site's subject_format"),
    **dict.fromkeys(("listen", "port", "host", "net"), "nats_server_bind and nats_server_port"),
    **dict.fromkeys(("http", "http_port", "monitor_port", "https", "https_port"), "nats_server_monitor_port"),
    **dict.fromkeys(("store_dir", "jetstream.store_dir", "jetstream.store"), "nats_server_data_dir"),
    **dict.fromkeys(("leafnodes.port", "leafnodes.listen"), "nats_server_leaf_port"),
    **dict.fromkeys(("cluster.port", "cluster.listen"), "nats_server_cluster_port"),
    "leaf": "leafnodes",
    "pid_file": "nats_server_pid_file",
    "server_name": "the host's name in the inventory",
}
# Any user may open a leaf connection unless told otherwise, and would bring no leaf permissions with it.
_NOT_A_LEAF = ["STANDARD", "WEBSOCKET", "MQTT"]


def server_name(host: Host) -> str:
    return derived_names.token(host.name)


class WholeConfigs(HostTarget):
    mode, owns_config = "whole", True

    @collector_paused()
    def config(self, site: Site, host: Host, flags: Mapping[str, bool], recorded: list[str]) -> HostConfig:
        tree = self.tree(site, host, flags)
        try:
            body = emit(tree)
        except Failure as failure:
            raise Failure(f"the config of {host.name}, at {failure}") from None
        creds = {
            derived_names.leaf_creds_file(host.config_file, place): HEADER + self._logins.leaf_creds(place)
            for place in (Place(site.name, account) for account in site.bindings)
            if self._logins.leaf_role(place)
        }
        footer = _FOOTER + "".join(comment(RECORD_PREFIX + line) + "\n" for line in recorded)
        return HostConfig(HEADER + body + footer, creds=creds)

    def tree(self, site: Site, host: Host, flags: Mapping[str, bool]) -> JSON:
        bind = {"host": host.bind} if host.bind else {}
        sections: JSON = {
            "server_name": site.name if site.fleet else server_name(host),
            **bind,
            "port": host.port,
            "http": f"127.0.0.1:{host.monitor_port}",
            "pid_file": host.pid_file if host.service == "process" else None,
            "tls": _tls(host, host.tls_verify),
            "jetstream": {"store_dir": host.data_dir, **({"domain": site.domain} if site.domain else {})},
            "feature_flags": dict(flags),
            "cluster": self._cluster(site, host, bind),
            "leafnodes": self._leafnodes(site, host, bind),
        }
        tree = _merged({key: value for key, value in sections.items() if value}, host.settings, host.name, "")
        if not flags:
            tree.pop("feature_flags", None)
        if site.has_operator:
            return {**tree, **operator_settings(site, host, self._logins.operators[site.name])}
        return {**tree, "system_account": site.system_account, "accounts": self._accounts(site)}

    def _cluster(self, site: Site, host: Host, bind: JSON) -> JSON:
        if len(site.hosts) < 2:
            return {}
        login = self._logins.route(site)
        peers = [self._hosts[name] for name in sorted(site.hosts) if name != host.name]
        return {
            "name": site.name,
            **bind,
            "port": host.cluster_port,
            "authorization": {"user": login.user, "password": login.password},
            "routes": [_url(f"nats-route://{peer.at(peer.cluster_port)}", login) for peer in peers],
            **({"tls": _tls(host, verify=True)} if host.tls_cert_file else {}),
        }

    def _leafnodes(self, site: Site, host: Host, bind: JSON) -> JSON:
        block: JSON = {}
        if site.is_hub:
            # Without no_advertise: with it, a 2.15 hub looks like a wrong port to leaves of 2.12 and earlier.
            block = {**bind, "port": host.leaf_port}
            if host.tls_cert_file:
                block["tls"] = _tls(host, host.tls_verify)
        if site.hub:
            urls = self.hub_urls(site)
            block["remotes"] = [self._remote(Place(site.name, local), host, urls) for local in sorted(site.bindings)]
        return block

    def hub_urls(self, leaf: Site) -> list[str]:
        hub = self._rendering.topology.sites[leaf.hub]
        if hub.servers and not hub.leaf_urls:
            raise Failure(f"{hub.path}.leaf_urls: {leaf.name} has to know where this hub takes leaves. List the URLs.")
        nodes = [self._hosts[name] for name in sorted(hub.hosts)]
        derived = [f"{'tls' if node.tls_cert_file else 'nats-leaf'}://{node.at(node.leaf_port)}" for node in nodes]
        return [url if "://" in url else f"nats-leaf://{url}" for url in hub.leaf_urls] or derived

    def _remote(self, place: Place, host: Host, urls: list[str]) -> JSON:
        if self._logins.leaf_role(place):
            login = Login(creds=derived_names.leaf_creds_file(host.config_file, place))
        else:
            login = self._logins.leaf(place)
        keys = self._logins.operators.get(place.site)
        remote: JSON = {
            "account": keys.account_key(place.account) if keys else place.account,
            "urls": [_url(url, login) for url in urls],
        }
        if login.creds:
            remote["credentials"] = login.creds
        if any(url.startswith(("tls:", "wss:")) for url in urls) and (tls := _tls_files(host)):
            remote["tls"] = tls
        return remote

    def _accounts(self, site: Site) -> JSON:
        leaves: dict[str, list[JSON]] = {account: [] for account in site.accounts}
        for leaf, account in self._rendering.leaf_connections(site):
            login = self._logins.leaf(leaf)
            if not login.user or not login.password:
                raise Failure(f"nats_credentials.leaves.{leaf}: a hub that is configured here needs user and password.")
            permissions = Commented(self._rendering.blocks.permissions(leaf), f"what may cross to and from leaf {leaf}")
            user = {"user": login.user, "password": login.password, "allowed_connection_types": ["LEAFNODE"]}
            leaves[account].append({**user, "permissions": permissions})
        accounts: JSON = {site.system_account: {"users": self._users(site.system, {})}}
        for account, blocks in self._rendering.account_blocks(site).items():
            own = {key: value for key, value in site.accounts[account].items() if key != "api_readers"}
            users = self._users(Place(site.name, account), own) + leaves[account]
            accounts[account] = {"jetstream": "enabled", **own, "users": users, **blocks}
        counts = Counter(user.get("user") or user["nkey"] for block in accounts.values() for user in block["users"])
        if twice := [name for name, count in counts.items() if count > 1]:
            raise Failure(f"nats_credentials: site {site.name} would have two users named {twice[0]}. Rename one.")
        return accounts

    def _users(self, place: Place, settings: JSON) -> list[JSON]:
        login = self._logins.account(place) or Login()
        if login.nkey:
            own: JSON = {"nkey": self._facts.public_key(login.nkey)}
        elif login.user and (login.password or login.tls_cert):
            own = {"user": login.user, **({"password": login.password} if login.password else {})}
        else:
            raise Failure(
                f"nats_credentials.accounts.{place}: this site's config is written here, so the login has to be a user "
                "with a password or a certificate, or an nkey."
            )
        if "default_permissions" in settings:
            own["permissions"] = {"publish": {"allow": [">"]}, "subscribe": {"allow": [">"]}}
        return [
            {**user, "allowed_connection_types": user.get("allowed_connection_types", _NOT_A_LEAF)}
            for user in (own, *self._logins.users(place))
        ]


def _tls_files(host: Host) -> JSON:
    files = {"cert_file": host.tls_cert_file, "key_file": host.tls_key_file, "ca_file": host.tls_ca_file}
    return {key: path for key, path in files.items() if path}


def _tls(host: Host, verify: bool) -> JSON:
    return {**_tls_files(host), **({"verify": True} if verify else {})} if host.tls_cert_file else {}


def _url(url: str, login: Login) -> str:
    userinfo = f"{quote(login.user, safe='')}:{quote(login.password, safe='')}@" if login.user else ""
    return url.replace("://", f"://{userinfo}", 1)


def _merged(ours: JSON, theirs: Mapping[str, Any], host: str, path: str) -> JSON:
    result = dict(ours)
    for key, value in sorted(theirs.items(), key=lambda item: str(item[0])):
        name = str(key).lower()
        place = f"{host}.nats_server_settings.{path}{key}"
        if path + name in _RESERVED:
            raise Failure(f"{place}: this comes from {_RESERVED[path + name]}. Set it there.")
        key = name if name in ours else key
        if isinstance(value, Mapping):
            base = ours.get(key)
            result[key] = _merged(base if isinstance(base, dict) else {}, value, host, f"{path}{name}.")
        elif isinstance(ours.get(key), dict):
            raise Failure(f"{place}: this would replace the whole {name} block. Give a map of the keys to add.")
        elif value is not None:
            result[key] = value
    return result
