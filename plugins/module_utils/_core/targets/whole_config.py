"""The complete config of one host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..base.errors import Failure
from ..base.gc_pause import collector_paused
from ..conf.emit import comment, emit
from ..nats.endpoint import Login
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.host_settings import Host
from ..topology.model import Site
from ..topology.objects import Place
from . import listeners, record
from .config_accounts import account_settings
from .jwts.server_config import operator_settings
from .stamps import HEADER, RECORD_PREFIX
from .target import HostConfig, HostTarget

_FOOTER = "\n# What the next deploy has to know of this one.\n"

_FROM_TOPOLOGY = "the topology and nats_credentials"
_MONITORING = "nats_server_monitor_port and nats_server_monitor_bind"
# Settings that would undo a rendered one, or make the server pick between two at random, and where to set them.
_RESERVED = {
    **dict.fromkeys(("accounts", "system_account", "system", "jetstream.domain", "operator"), _FROM_TOPOLOGY),
    **dict.fromkeys(("resolver", "resolver_preload"), "the site's auth"),
    **dict.fromkeys(("leafnodes.remotes", "cluster.routes", "cluster.name", "authorization.users"), _FROM_TOPOLOGY),
    **{f"leafnodes.authorization.{key}": "nats_credentials.leaves" for key in ("user", "users", "password")},
    **dict.fromkeys(("feature_flags.js_ack_fc_v2", "feature_flags.js_api_reply_v2"), "the site's subject_format"),
    **dict.fromkeys(("listen", "port", "host", "net"), "nats_server_bind and nats_server_port"),
    **dict.fromkeys(("http", "http_port", "monitor_port", "https", "https_port"), _MONITORING),
    **dict.fromkeys(("store_dir", "jetstream.store_dir", "jetstream.store"), "nats_server_data_dir"),
    **dict.fromkeys(("leafnodes.port", "leafnodes.listen"), "nats_server_leaf_port"),
    **dict.fromkeys(("cluster.port", "cluster.listen"), "nats_server_cluster_port"),
    "leaf": "leafnodes",
    "pid_file": "nats_server_pid_file",
    "server_name": "the host's name in the inventory",
}


def server_name(host: Host) -> str:
    return derived_names.token(host.name)


class WholeConfigs(HostTarget):
    mode = "whole"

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
        lines = (*recorded, *self._login_lines(site))
        footer = _FOOTER + "".join(comment(RECORD_PREFIX + line) + "\n" for line in lines)
        return HostConfig(HEADER + body + footer, creds=creds)

    def tree(self, site: Site, host: Host, flags: Mapping[str, bool]) -> JSON:
        if site.has_operator:
            accounts = operator_settings(site, host, self._logins.operators[site.name])
        else:
            accounts = account_settings(self._rendering, site, self._logins, self._facts.public_key)
        route_login = self._logins.route(site) if len(site.hosts) > 1 else None
        sections: JSON = {
            "server_name": site.name if site.fleet else server_name(host),
            **listeners.at(host, host.port),
            "http": replace(host, address=host.monitor_bind).at(host.monitor_port),
            "pid_file": host.pid_file if host.service == "process" else None,
            "tls": listeners.tls(host, host.tls_verify),
            "jetstream": {"store_dir": host.data_dir, **({"domain": site.domain} if site.domain else {})},
            "feature_flags": dict(flags),
            "cluster": route_login and listeners.cluster(site, host, self._hosts, route_login),
            "gateway": route_login and listeners.gateway(site, host, self._hosts, route_login),
            "leafnodes": self._leafnodes(site, host),
            "websocket": listeners.websocket(site, host),
            "authorization": accounts.pop("authorization", None),
        }
        tree = _merged({key: value for key, value in sections.items() if value}, host.settings, host.name, "")
        if not flags:
            tree.pop("feature_flags", None)
        return {**tree, **accounts}

    def _leafnodes(self, site: Site, host: Host) -> JSON:
        block = listeners.for_leaves(site, host)
        if site.hub:
            urls = listeners.hub_urls(site, self._rendering.topology.sites[site.hub], self._hosts)
            block["remotes"] = [self._remote(site, local, host, urls) for local in sorted(site.bindings)]
        return block

    def _remote(self, site: Site, account: str, host: Host, urls: list[str]) -> JSON:
        place = Place(site.name, account)
        if self._logins.leaf_role(place):
            login = Login(creds=derived_names.leaf_creds_file(host.config_file, place))
        else:
            login = self._logins.leaf(place) if site.login != "certificate" else Login()
        keys = self._logins.operators.get(site.name)
        remote = listeners.remote(keys.account_key(account) if keys else account, urls, login)
        listeners.require_certificate(site, host, urls)
        if any(map(listeners.is_secured, urls)) and (tls := listeners.tls_files(host)):
            remote["tls"] = tls
        return remote

    def _login_lines(self, site: Site) -> list[str]:
        sites = self._rendering.topology.sites
        own = (Place(site.name, account) for account in sorted(site.bindings))
        return [
            record.login_line(derived_names.leaf_user(leaf), sites[leaf.site].login, self._logins.leaf_digest(leaf))
            for leaf in (*own, *dict(self._rendering.leaf_connections(site)))
            if sites[leaf.site].login != "password"
        ]


def _merged(ours: JSON, theirs: Mapping[str, Any], host: str, path: str) -> JSON:
    result = dict(ours)
    for key, value in sorted(theirs.items(), key=lambda item: str(item[0])):
        name = str(key).lower()
        place = f"{host}.nats_server_settings.{path}{key}"
        if path + name in _RESERVED:
            raise Failure(f"{place}: this comes from {_RESERVED[path + name]}. Set it there.")
        if path == "gateway." and ours and name in ("name", "gateways", "authorization", "port", "listen"):
            raise Failure(f"{place}: this comes from the site's clusters and nats_server_gateway_port. Set it there.")
        key = name if name in ours else key
        if isinstance(value, Mapping):
            base = ours.get(key)
            result[key] = _merged(base if isinstance(base, dict) else {}, value, host, f"{path}{name}.")
        elif isinstance(ours.get(key), dict):
            raise Failure(f"{place}: this would replace the whole {name} block. Give a map of the keys to add.")
        elif value is not None:
            result[key] = value
    return result
