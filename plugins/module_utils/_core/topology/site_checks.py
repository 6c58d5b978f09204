"""Mistakes in the declaration of one site."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..accounts.declared import account_meaning
from ..base.errors import Problems, suggest
from ..conf.aliases import GLOBAL_ACCOUNT
from ..nats.endpoint import is_websocket
from ..nats.schema import JSON


def refuse_several_hubs(declared: Mapping[str, Any], problems: Problems) -> None:
    """This looks at the topology before it is read, which would only say that a list is no map."""
    sites = declared.get("sites")
    for name, site in sites.items() if isinstance(sites, Mapping) else ():
        if isinstance(site, Mapping) and isinstance(site.get("leaf_of"), list) and site["leaf_of"][1:]:
            problems.add(
                f"sites.{name}.leaf_of",
                "a leaf has one hub. Two hubs that are joined in any way form a loop through it, and the servers then "
                "drop every connection of that loop. Name one hub; it may have several clusters or leaf_urls.",
            )
    problems.raise_any()


def check(name: str, declared: Mapping[str, JSON], problems: Problems) -> None:
    given, path, add = declared[name], f"sites.{name}", problems.add
    if sum(key in given for key in ("hosts", "each", "servers", "clusters")) != 1 or given.get("servers") == []:
        add(
            path,
            "give exactly one of hosts (a server or cluster), each (a fleet), clusters (a supercluster) and servers "
            "(someone else's).",
        )
    if "each" in given and "domain" in given:
        add(f"{path}.domain", "each member of a fleet has its own domain, named after its host. Remove this.")
    has_servers = any("servers" in one for one in (given, *given.get("clusters", {}).values()))
    if given.get("retired") and has_servers:
        add(f"{path}.retired", "someone else runs a site with servers, and decides on its nodes. Remove this.")
    if given.get("run_on") == "host" and has_servers:
        add(f"{path}.run_on", "a site with servers has no host to run on. Remove this.")
    if given.get("domain", name) in ("API", "ACK", "FC"):
        add(f"{path}.domain", "this domain would collide with the server's own $JS subjects. Choose another.")
    _check_accounts(given, f"{path}.accounts", problems)
    if "clusters" in given:
        _check_clusters(given, path, problems)
    if "leaf_of" in given:
        _check_leaf(name, declared, f"{path}.leaf_of", problems)


def _check_accounts(given: JSON, path: str, problems: Problems) -> None:
    accounts, system = given["accounts"], given.get("system_account", "SYS")
    if system in accounts:
        problems.add(path, f"{system} is the system account, which holds no streams. Leave it out.")
    for account, settings in accounts.items():
        if account_meaning(settings).get("limits", {}).get("max_connections") == 0 and "servers" not in given:
            problems.add(
                f"{path}.{account}.limits.max_connections",
                "with 0, not even a deploy can log in to this account. Allow some connections, or -1 for no limit.",
            )
    keys = {account: settings["key"] for account, settings in accounts.items() if "key" in settings}
    if keys and given.get("auth") != "operator":
        problems.add(f"{path}.{min(keys)}.key", "only accounts in JWTs have keys. Set auth: operator, or remove it.")
    if len(set(keys.values())) < len(keys):
        problems.add(path, "two accounts have the same key. Correct one.")
    if GLOBAL_ACCOUNT in accounts and given.get("auth") == "operator":
        problems.add(path, f"a server in operator mode has no account {GLOBAL_ACCOUNT}. Name its accounts.")


def _check_clusters(given: JSON, path: str, problems: Problems) -> None:
    kinds = {tuple(key for key, value in cluster.items() if value) for cluster in given["clusters"].values()}
    if len(given["clusters"]) < 2:
        problems.add(f"{path}.clusters", "a supercluster has at least two clusters. For one, use hosts.")
    elif kinds not in ({("hosts",)}, {("servers",)}):
        problems.add(f"{path}.clusters", "give every cluster its hosts, or else every cluster its servers.")
    if "leaf_of" in given:
        problems.add(
            f"{path}.leaf_of",
            "each cluster would connect to the hub, which the servers take for a loop. Make the supercluster the hub.",
        )


def _check_leaf(name: str, declared: Mapping[str, JSON], path: str, problems: Problems) -> None:
    leaf_of, add = declared[name]["leaf_of"], problems.add
    hub_name, bindings = leaf_of["site"], leaf_of["accounts"]
    hub = declared.get(hub_name)
    if hub is None:
        add(f"{path}.site", f"there is no site '{hub_name}'.{suggest(hub_name, declared)}")
        return
    if "each" in hub:
        add(f"{path}.site", f"{hub_name} is a fleet, which cannot be a hub. Name a single site.")
    above = [name, hub_name]
    while above[-1] not in above[:-1] and "leaf_of" in declared.get(above[-1], {}):
        above.append(declared[above[-1]]["leaf_of"]["site"])
    if above[-1] == name:
        add(f"{path}.site", f"leaves form a circle ({' -> '.join(above)}). Remove one leaf_of.")
    if not bindings or len(set(bindings.values())) < len(bindings):
        add(f"{path}.accounts", "connect at least one account, and each hub account at most once.")
    if "cluster" in leaf_of and leaf_of["cluster"] not in (clusters := hub.get("clusters", {})):
        advice = suggest(leaf_of["cluster"], clusters)
        add(f"{path}.cluster", f"site {hub_name} has no cluster '{leaf_of['cluster']}'.{advice}")
    elif "cluster" in leaf_of and hub.get("leaf_urls"):
        add(f"{path}.cluster", f"the leaf_urls of {hub_name} decide where its leaves connect. Remove one of the two.")
    transports = {"websocket" if is_websocket(url) else "tcp" for url in hub.get("leaf_urls", ())}
    if transports and "transport" in leaf_of and leaf_of["transport"] not in transports:
        add(f"{path}.transport", f"none of the leaf_urls of {hub_name} is for {leaf_of['transport']}. Add one.")
    _check_login(name, declared, path, problems)


def _check_login(name: str, declared: Mapping[str, JSON], path: str, problems: Problems) -> None:
    leaf_of = declared[name]["leaf_of"]
    if "login" in leaf_of and declared[leaf_of["site"]].get("auth") == "operator":
        problems.add(f"{path}.login", "under a hub in operator mode, a leaf logs in with a JWT. Remove this.")
    if leaf_of.get("login") != "certificate":
        if "certificate_name" in leaf_of:
            problems.add(f"{path}.certificate_name", "this is for login: certificate. Add that, or remove this.")
        return
    if len(leaf_of["accounts"]) > 1:
        problems.add(f"{path}.login", "a certificate logs in to one account. For several, use nkey or password.")
    if "each" in declared[name] and "{site}" not in leaf_of.get("certificate_name", "{site}"):
        problems.add(f"{path}.certificate_name", "each member needs a name of its own. Put {site} into it.")
    for other, given in declared.items():
        theirs = given.get("leaf_of", {})
        if theirs.get("site") == leaf_of["site"] and theirs.get("login") != "certificate":
            problems.add(
                f"{path}.login",
                f"a hub that knows leaves by certificate takes no other login, and {other} has one. Use certificates "
                "for all of its leaves, or nkey here.",
            )
            return
