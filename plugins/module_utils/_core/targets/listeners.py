"""The blocks of a whole config by which servers find each other: routes, gateways and leaf connections."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import quote

from ..base.errors import Failure
from ..conf.aliases import GLOBAL_ACCOUNT, lowered
from ..nats.endpoint import Login, is_websocket
from ..nats.schema import JSON
from ..topology.host_settings import Host
from ..topology.model import Site, Topology


def at(host: Host, port: int) -> JSON:
    return {**({"host": host.bind} if host.bind else {}), "port": port}


def tls_files(host: Host) -> JSON:
    files = {"cert_file": host.tls_cert_file, "key_file": host.tls_key_file, "ca_file": host.tls_ca_file}
    return {key: path for key, path in files.items() if path}


def tls(host: Host, verify: bool) -> JSON:
    return {**tls_files(host), **({"verify": True} if verify else {})} if host.tls_cert_file else {}


def cluster(site: Site, host: Host, hosts: Mapping[str, Host], login: Login) -> JSON:
    """JetStream behind a gateway insists on a route, so a cluster of one node has a route to itself."""
    name, members = site.cluster_of(host.name)
    peers = [hosts[peer] for peer in sorted(members) if peer != host.name] or [host]
    routes = [_with_login(f"nats-route://{peer.at(peer.cluster_port)}", login) for peer in peers]
    return _between_servers(name, host, host.cluster_port, login, {"routes": routes})


def gateway(site: Site, host: Host, hosts: Mapping[str, Host], login: Login) -> JSON:
    if not site.clusters:
        return {}
    gateways = [
        {"name": name, "urls": [_with_login(f"nats://{hosts[one].at(hosts[one].gateway_port)}", login) for one in some]}
        for name, some in site.clusters.items()
    ]
    return _between_servers(site.cluster_of(host.name)[0], host, host.gateway_port, login, {"gateways": gateways})


def for_leaves(site: Site, host: Host) -> JSON:
    """It has no no_advertise: with that, a 2.15 hub looks like a wrong port to older leaves."""
    if not site.is_hub:
        return {}
    if not site.takes_certificates:
        return {**at(host, host.leaf_port), **({"tls": tls(host, host.tls_verify)} if host.tls_cert_file else {})}
    if not (host.tls_cert_file and host.tls_ca_file):
        raise Failure(
            f"{host.name}: its leaves log in by certificate, which takes nats_server_tls_cert_file, and the CA of "
            "theirs as nats_server_tls_ca_file."
        )
    return {**at(host, host.leaf_port), "tls": {**tls_files(host), "verify_and_map": True}}


def websocket(site: Site, host: Host) -> JSON:
    """This listener only asks for a leaf's certificate. The leaf listener's settings turn that into a user."""
    if not site.takes_websockets or _has_own_websocket(host):
        return {}
    secured = tls(host, host.tls_verify or site.takes_certificates)
    return {**at(host, host.websocket_port), **({"tls": secured} if secured else {"no_tls": True})}


def hub_urls(leaf: Site, hub: Site, hosts: Mapping[str, Host]) -> list[str]:
    if hub.leaf_urls:
        listed = (url for url in hub.leaf_urls if is_websocket(url) == leaf.over_websocket)
        return [url if "://" in url else f"nats-leaf://{url}" for url in listed]
    nodes = [hosts[name] for name in sorted(hub.clusters.get(leaf.hub_cluster, hub.hosts))]
    if hub.servers or (leaf.over_websocket and any(map(_has_own_websocket, nodes))):
        raise Failure(f"{hub.path}.leaf_urls: {leaf.name} has to know where this hub takes leaves. List the URLs.")
    if leaf.over_websocket:
        return [f"{'wss' if node.tls_cert_file else 'ws'}://{node.at(node.websocket_port)}" for node in nodes]
    return [f"{'tls' if node.tls_cert_file else 'nats-leaf'}://{node.at(node.leaf_port)}" for node in nodes]


def is_secured(url: str) -> bool:
    return url.startswith(("tls:", "wss:"))


def require_certificate(leaf: Site, host: Host, urls: list[str]) -> None:
    """Refuse a login by certificate from a host that has none, or to a hub that is reached without TLS."""
    if leaf.login == "certificate" and not (host.tls_cert_file and any(map(is_secured, urls))):
        raise Failure(
            f"{leaf.path}.leaf_of.login: a certificate takes nats_server_tls_cert_file on {host.name}, and a hub "
            "that is reached by tls:// or wss://."
        )


def check_leaves(topology: Topology, hosts: Mapping[str, Host]) -> None:
    """Refuse the leaf connections that a whole config cannot be written for. This takes no secret."""
    for site in topology.sites.values():
        for host in (hosts[name] for name in site.hosts if hosts[name].owns_config):
            for_leaves(site, host)
            if site.hub:
                require_certificate(site, host, hub_urls(site, topology.sites[site.hub], hosts))


def remote(account: str, urls: list[str], login: Login) -> JSON:
    given = {
        "account": account if account != GLOBAL_ACCOUNT else "",
        "urls": [_with_login(url, login) for url in urls],
        "credentials": login.creds,
        "nkey": login.nkey,
    }
    return {key: value for key, value in given.items() if value}


def _between_servers(name: str, host: Host, port: int, login: Login, peers: JSON) -> JSON:
    secured = {"tls": tls(host, verify=True)} if host.tls_cert_file else {}
    authorization = {"user": login.user, "password": login.password}
    return {"name": name, **at(host, port), "authorization": authorization, **peers, **secured}


def _has_own_websocket(host: Host) -> bool:
    return not {"port", "listen"}.isdisjoint(lowered(lowered(host.settings, "server").get("websocket")))


def _with_login(url: str, login: Login) -> str:
    userinfo = f"{quote(login.user, safe='')}:{quote(login.password, safe='')}@" if login.user else ""
    return url.replace("://", f"://{userinfo}", 1)
