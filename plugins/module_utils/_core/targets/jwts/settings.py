"""Settings that users write as a config takes them, turned into the claims of a JWT."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...base import units
from ...base.errors import Failure, suggest
from ...conf.aliases import is_enabled, lowered
from ...nats import quotas
from ...nats.schema import JSON
from ...topology import derived_names

# A limit that a JWT leaves out is zero.
_UNLIMITED_USER = dict.fromkeys(("subs", "data", "payload"), -1)
_UNLIMITED_ACCOUNT = {**_UNLIMITED_USER, **dict.fromkeys(("imports", "exports", "conn", "leaf"), -1), "wildcards": True}
_UNLIMITED_JETSTREAM = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
# Each limit of a JWT, with its spellings in a config.
_JETSTREAM_LIMITS = {
    "mem_storage": quotas.SPELLINGS["max_memory"],
    "disk_storage": quotas.SPELLINGS["max_storage"],
    "streams": quotas.SPELLINGS["max_streams"],
    "mem_max_stream_bytes": quotas.SPELLINGS["memory_max_stream_bytes"],
    "disk_max_stream_bytes": quotas.SPELLINGS["storage_max_stream_bytes"],
    "consumer": ("max_consumers", "consumers"),
    "max_ack_pending": ("max_ack_pending",),
    "max_bytes_required": ("max_bytes_required", "max_stream_bytes", "max_bytes"),
}
_CONNECTION_LIMITS = {
    "conn": ("max_connections", "max_conn"),
    "subs": ("max_subscriptions", "max_subs"),
    "payload": ("max_payload", "max_pay"),
    "leaf": ("max_leafnodes", "max_leafs"),
}
_CLIENTS = ["STANDARD", "WEBSOCKET", "MQTT"]
_EVERYTHING = {"allow": [">"]}

# The claims that are ours alone in an account of our own operator.
OWN_CLAIMS = ("limits", "mappings")
SYSTEM_CLAIMS = {"limits": _UNLIMITED_ACCOUNT}
# The explicit permissions keep an account's default ones from applying.
OWN_LOGIN = {**_UNLIMITED_USER, "pub": _EVERYTHING, "sub": _EVERYTHING, "allowed_connection_types": _CLIENTS}


def account_claims(declared: JSON, path: str) -> JSON:
    limits = {**_UNLIMITED_ACCOUNT, **_limits(declared.get("limits"), _CONNECTION_LIMITS, f"{path}.limits")}
    jetstream = declared.get("jetstream", True)
    if is_enabled(jetstream):
        limits.update({**_UNLIMITED_JETSTREAM, **_limits(jetstream, _JETSTREAM_LIMITS, f"{path}.jetstream")})
    mappings = {
        source: _destinations(given, f"{path}.mappings.{source}")
        for source, given in declared.get("mappings", {}).items()
    }
    return {"limits": limits, **({"mappings": mappings} if mappings else {})}


def leaf_template(publish: Iterable[str], subscribe: Iterable[str]) -> JSON:
    """Sorted, since the hub drops a leaf even if its lists are only in another order."""
    lists = {"pub": sorted(publish), "sub": sorted(subscribe)}
    permissions = {way: {"allow": allow or [derived_names.NOTHING]} for way, allow in lists.items()}
    return {**_UNLIMITED_USER, **permissions, "allowed_connection_types": ["LEAFNODE", "LEAFNODE_WS"]}


def application_user(user: JSON, default_permissions: Any, path: str) -> tuple[str, JSON]:
    """Its name, and the template of its signing key. A password is passed over: the creds file takes its place."""
    options = lowered(user, "user")
    name = str(options.get("user", ""))
    if not re.fullmatch(r"(?!leafwright-|leaf-)\w[\w.@-]*", name):
        raise Failure(
            f"{path}: in operator mode a user gets a creds file, so it needs a name that can be a file's. Use letters, "
            "digits and _ . @ -, and begin it neither with leaf- nor with leafwright-."
        )
    _refuse_others(options, ("user", "password", "permissions", "allowed_connection_types"), path)
    permissions = lowered(options.get("permissions", default_permissions), "permissions")
    _refuse_others(permissions, ("publish", "subscribe", "allow_responses"), f"{path}.permissions")
    types = [kind.upper() for kind in _texts(options.get("allowed_connection_types", _CLIENTS))]
    template: JSON = {**_UNLIMITED_USER, "allowed_connection_types": types}
    for way, claim in (("publish", "pub"), ("subscribe", "sub")):
        given = permissions.get(way)
        lists = lowered(given) if isinstance(given, Mapping) else {"allow": given}
        _refuse_others(lists, ("allow", "deny"), f"{path}.permissions.{way}")
        template[claim] = {key: _texts(subjects) for key, subjects in lists.items() if subjects}
    if responses := permissions.get("allow_responses"):
        given = lowered(responses)
        lasts = _converted(units.duration, given.get("expires", given.get("ttl", "2m")), f"{path}.permissions")
        template["resp"] = {"max": given.get("max", given.get("max_msgs", 1)), "ttl": lasts}
    return name, template


def _limits(block: Any, known: Mapping[str, tuple[str, ...]], path: str) -> JSON:
    claim_of = {spelling: claim for claim, spellings in known.items() for spelling in spellings}
    given = lowered(block)
    _refuse_others(given, claim_of, path)
    return {
        claim_of[key]: value if isinstance(value, int) else _converted(units.size, value, f"{path}.{key}")
        for key, value in given.items()
    }


def _destinations(given: Any, path: str) -> list[JSON]:
    destinations = []
    for one in given if isinstance(given, list) else [given]:
        options = lowered(one) if isinstance(one, Mapping) else {"destination": one}
        _refuse_others(options, ("destination", "dest", "weight", "cluster"), path)
        weight = _converted(int, str(options.get("weight", 100)).rstrip("%"), path)
        cluster = {"cluster": options["cluster"]} if "cluster" in options else {}
        destinations.append({"subject": options.get("destination", options.get("dest")), "weight": weight, **cluster})
    return destinations


def _refuse_others(given: JSON, known: Iterable[str], path: str) -> None:
    for key in sorted(given.keys() - set(known)):
        raise Failure(f"{path}.{key}: this cannot be written into a JWT.{suggest(key, known)}")


def _converted(convert: Any, value: Any, path: str) -> int:
    try:
        return int(convert(value))
    except ValueError as error:
        raise Failure(f"{path}: {error}") from None


def _texts(value: Any) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else [str(value)]
