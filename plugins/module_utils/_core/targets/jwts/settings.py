"""Settings that users write as a config takes them, turned into the claims of a JWT and back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ...accounts.declared import account_meaning
from ...accounts.permissions import DENY_ALL, PERMISSIONS, USER
from ...base.errors import Failure
from ...nats.schema import JSON
from ...topology import derived_names
from ...topology.apps import App
from ...topology.users import User
from .. import app_users

# A limit that a JWT leaves out is zero.
UNLIMITED_USER = dict.fromkeys(("subs", "data", "payload"), -1)
_UNLIMITED_ACCOUNT = {**UNLIMITED_USER, **dict.fromkeys(("imports", "exports", "conn", "leaf"), -1), "wildcards": True}
_UNLIMITED_JETSTREAM = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
# The name that each limit of a config has in a JWT.
_JETSTREAM_LIMITS = {
    "max_memory": "mem_storage",
    "max_store": "disk_storage",
    "max_streams": "streams",
    "max_consumers": "consumer",
    "max_ack_pending": "max_ack_pending",
    "mem_max_stream_bytes": "mem_max_stream_bytes",
    "disk_max_stream_bytes": "disk_max_stream_bytes",
    "max_bytes_required": "max_bytes_required",
}
_CONNECTION_LIMITS = {
    "max_connections": "conn",
    "max_subscriptions": "subs",
    "max_payload": "payload",
    "max_leafnodes": "leaf",
}
_DIRECTIONS = {"publish": "pub", "subscribe": "sub"}
_EVERYTHING = {"allow": [">"]}

# The claims that are ours alone in an account of our own operator.
OWN_CLAIMS = ("limits", "mappings", "cluster_traffic")
SYSTEM_CLAIMS = {"limits": _UNLIMITED_ACCOUNT}
# The explicit permissions keep an account's default ones from applying.
OWN_LOGIN = {**UNLIMITED_USER, "pub": _EVERYTHING, "sub": _EVERYTHING, "allowed_connection_types": app_users.NOT_A_LEAF}


def account_claims(declared: JSON, path: str) -> JSON:
    """The claims for an account's JetStream, its limits and its mappings."""
    account = account_meaning(declared)
    claims: JSON = {"limits": {**_UNLIMITED_ACCOUNT, **_renamed(account.get("limits", {}), _CONNECTION_LIMITS)}}
    jetstream = account.get("jetstream", {})
    if jetstream is not False:
        claims["limits"].update({**_UNLIMITED_JETSTREAM, **_renamed(jetstream, _JETSTREAM_LIMITS)})
        if "cluster_traffic" in jetstream:
            claims["cluster_traffic"] = jetstream["cluster_traffic"]
        if jetstream.get("max_memory") == 0 and jetstream.get("max_store") == 0:
            raise Failure(f"{path}.jetstream: a JWT with no storage at all has no JetStream. Write jetstream: false.")
    for source, given in account.get("mappings", {}).items():
        if destinations := _destinations(source, given, f"{path}.mappings.{source}"):
            claims.setdefault("mappings", {})[source] = destinations
    return claims


def account_settings(claims: JSON) -> JSON:
    """The JetStream, the limits and the mappings in the `nats` claims of an account, as a config would say them."""
    limits = claims.get("limits") or {}
    jetstream: JSON = {key: limits.get(claim, 0) for key, claim in _JETSTREAM_LIMITS.items()}
    jetstream["cluster_traffic"] = claims.get("cluster_traffic") or "system"
    for key in ("max_streams", "max_consumers", "max_ack_pending", "mem_max_stream_bytes", "disk_max_stream_bytes"):
        jetstream[key] = jetstream[key] or -1
    has_jetstream = jetstream["max_memory"] or jetstream["max_store"] or limits.get("tiered_limits")
    mappings = {
        source: [_destination_setting(destination) for destination in destinations]
        for source, destinations in (claims.get("mappings") or {}).items()
    }
    return {
        "jetstream": jetstream if has_jetstream else False,
        "limits": {key: limits.get(claim, 0) for key, claim in _CONNECTION_LIMITS.items()},
        "mappings": mappings,
    }


def leaf_template(publish: Iterable[str], subscribe: Iterable[str]) -> JSON:
    """The template of a leaf's signing key. It is sorted, since the hub drops a leaf whose lists change their order."""
    lists = {"pub": sorted(publish), "sub": sorted(subscribe)}
    permissions = {way: {"allow": allow or [derived_names.NOTHING]} for way, allow in lists.items()}
    return {**UNLIMITED_USER, **permissions, "allowed_connection_types": ["LEAFNODE", "LEAFNODE_WS"]}


def application_user(user: User, default_permissions: JSON | None, path: str) -> tuple[str, JSON]:
    """A user's name, and the template of its signing key."""
    options = USER.meaning(user.as_config())
    name = options.get("user", "")
    if "nkey" in options:
        raise Failure(f"{path}.nkey: in operator mode a user gets a creds file with a key of its own. Give it a user.")
    if not re.fullmatch(r"(?!leafwright-|leaf-)\w[\w.@-]*", name):
        raise Failure(
            f"{path}: in operator mode a user gets a creds file, so it needs a name that can be a file's. Use letters, "
            "digits and _ . @ -, and begin it neither with leaf- nor with leafwright-."
        )
    if options.get("proxy_required"):
        raise Failure(
            f"{path} ({name}).proxy_required: the server does not apply this from a signing key's template, where "
            "this user's settings are. Remove it."
        )
    return name, _client_template({"permissions": PERMISSIONS.meaning(default_permissions), **options})


def app_template(app: App) -> JSON:
    """The template of each signing key of an app."""
    return _client_template(USER.meaning(app_users.settings_of(app)))


def _client_template(options: JSON) -> JSON:
    """Turn what a user's settings mean into the template of its signing key."""
    permissions = options["permissions"]
    template: JSON = {
        **UNLIMITED_USER,
        "allowed_connection_types": options.get("allowed_connection_types", app_users.NOT_A_LEAF),
    }
    for direction, claim in _DIRECTIONS.items():
        lists = permissions.get(direction, {})
        template[claim] = {"allow": [derived_names.NOTHING]} if lists == DENY_ALL else lists
    if responses := permissions.get("allow_responses"):
        template["resp"] = {"max": responses["max"], "ttl": responses["expires"]}
    return template


def _renamed(settings: JSON, claim_names: Mapping[str, str]) -> JSON:
    return {claim: settings[key] for key, claim in claim_names.items() if key in settings}


def _destinations(source: str, given: list[JSON], path: str) -> list[JSON]:
    """A JWT reads a weight of 0 as 100. So such a destination is left out, wherever that has the same effect."""
    weighted = [destination for destination in given if destination["weight"]]
    for unused in (destination for destination in given if not destination["weight"]):
        cluster = unused.get("cluster", "")
        total = sum(other["weight"] for other in weighted if other.get("cluster", "") == cluster)
        # With its source among the destinations, a mapping drops what the weights leave over.
        drops_messages = unused["destination"] == source and _has_remainder(given)
        exempts_cluster = cluster and not total and any("cluster" not in other for other in weighted)
        if drops_messages or exempts_cluster:
            raise Failure(
                f"{path}: a JWT cannot hold a weight of 0, and without {unused['destination']} this mapping would "
                "do something else. Give that destination a weight of at least 1%."
            )
    return [
        {"subject": destination["destination"], **_renamed(destination, {"weight": "weight", "cluster": "cluster"})}
        for destination in weighted
    ]


def _has_remainder(destinations: list[JSON]) -> bool:
    """Whether the weights stay under 100 for some cluster, or for the servers that no destination names."""
    clusters = {"", *(destination.get("cluster", "") for destination in destinations)}
    return any(
        sum(one["weight"] for one in destinations if one.get("cluster", "") == cluster) < 100 for cluster in clusters
    )


def _destination_setting(claim: JSON) -> JSON:
    setting = {"destination": claim["subject"], "weight": claim.get("weight") or 100}
    if claim.get("cluster"):
        setting["cluster"] = claim["cluster"]
    return setting
