"""Argument specs and option docs, both made from the field tables, and the way from options to an endpoint."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._core.base.errors import Failure
from .._core.base.units import SECOND
from .._core.nats import subject_table
from .._core.nats.endpoint import Endpoint, Login
from .._core.nats.schema import DURATION, JSON, SIZE, TIME, Choice, Field, ListOf, Record, Shape
from .._core.topology import derived_names
from . import cli_context

# Option, its environment variable, and the key of a nats CLI context.
_FALLBACKS = (
    ("servers", "NATS_URL", "url"),
    ("user", "NATS_USER", "user"),
    ("password", "NATS_PASSWORD", "password"),
    ("token", "NATS_TOKEN", "token"),
    ("creds", "NATS_CREDS", "creds"),
    ("nkey", "NATS_NKEY", "nkey"),
    ("tls_ca", "NATS_CA", "ca"),
    ("tls_cert", "NATS_CERT", "cert"),
    ("tls_key", "NATS_KEY", "key"),
    ("tls_first", "NATS_TLSFIRST", "tls_first"),
    ("domain", "NATS_JS_DOMAIN", "jetstream_domain"),
    ("api_prefix", "NATS_JS_API_PREFIX", "jetstream_api_prefix"),
    ("inbox_prefix", "NATS_INBOX_PREFIX", "inbox_prefix"),
    ("timeout", "NATS_TIMEOUT", "timeout"),
)
_LOGIN = ("user", "password", "token", "creds", "nkey")

CONNECTION: JSON = {
    "servers": {"type": "list", "elements": "str"},
    **{
        key: {"type": "str"}
        for key in ("user", "tls_ca", "tls_cert", "domain", "api_prefix", "inbox_prefix", "context")
    },
    **{key: {"type": "str", "no_log": True} for key in ("password", "token", "creds", "nkey")},
    "tls_key": {"type": "str", "no_log": False},
    "tls_first": {"type": "bool"},
    "timeout": {"type": "raw"},
}
_FORMS = {
    DURATION: "A duration such as V(90s), V(1h30m) or V(30d).",
    SIZE: "A size such as V(4096) or V(5GiB). V(5G) is 5 * 1000^3, while V(5GB) and V(5GiB) are 5 * 1024^3.",
    TIME: "A time such as V(2026-03-01T09:00:00Z).",
}


class _Entry(NamedTuple):
    """A key of the CLI's context."""

    key: str


def argument_spec(fields: Iterable[Field]) -> JSON:
    """Only outer types. The fields' own shapes check the rest, and name the place of each mistake."""
    return {entry.name: _option(entry, "options") for entry in fields}


def documented(fields: Iterable[Field]) -> str:
    return json.dumps({"options": {entry.name: _option(entry, "suboptions") for entry in fields}})


def _option(entry: Field, nested: str) -> JSON:
    shape: Shape = entry.shape
    option: JSON = {"type": shape.option_type}
    if isinstance(shape, ListOf):
        shape = shape.item
        option["elements"] = shape.option_type
    if isinstance(shape, Record):
        option[nested] = {name: _option(child, nested) for name, child in shape.fields.items()}
    if nested == "suboptions":
        since = [f"It needs nats-server {entry.since.floor}."] if entry.since else []
        form = [_FORMS[shape]] if shape in (DURATION, SIZE, TIME) else []
        if isinstance(shape, Choice):
            form = [f"The choices, in any case, are {', '.join(f'V({word})' for word in shape.choices)}."]
        option["description"] = [entry.doc, *form, *since]
    return option


def endpoint(options: Mapping[str, Any]) -> Endpoint:
    """An option comes first, then its variable, then the nats CLI's context. A login's secret comes from one alone."""
    own = {key: options.get(key) for key, _variable, _entry in _FALLBACKS}
    environment = {key: os.environ.get(variable) for key, variable, _entry in _FALLBACKS}
    name = options.get("context") or os.environ.get("NATS_CONTEXT")
    # The selected context is for one server. Its login must not travel to another that was named here.
    names_server = bool(own["servers"] or environment["servers"])
    context = cli_context.load(name) if name or not names_server else {}
    # These stand for the context's values. Only those that end up in use are read, since reading one can fail.
    stored = {key: _Entry(entry) if cli_context.has(context, entry) else None for key, _variable, entry in _FALLBACKS}
    # A seed alone is no login, unless the context has its JWT. The CLI takes the other logins before these two.
    has_jwt = os.environ.get("NATS_JWT") or (os.environ.get("NATS_SEED") and context.get("user_jwt"))
    if has_jwt and not (_has_secret(own) or _has_secret(environment)):
        environment["creds"] = cli_context.creds_from_variables(context)
    layers: list[JSON] = [own, environment, stored]
    login = next((layer for layer in layers if _has_secret(layer)), {})
    found: JSON = {}
    for layer in reversed(layers):
        usable = (key for key in layer if layer is login or key not in _LOGIN or key == "user")
        found.update({key: layer[key] for key in usable if layer[key] not in (None, "", [])})
    cli_context.refuse_unsupported(context, names_server, has_login=bool(login))
    found.update({key: cli_context.value(context, one.key) for key, one in found.items() if isinstance(one, _Entry)})
    if login and not login["password"]:
        found.pop("user", None)
    elif not login and "user" in found and not own["user"]:
        # The CLI takes a user without a password for a token.
        found["token"] = found["user"]
    if own["domain"] and own["api_prefix"]:
        raise Failure("domain and api_prefix exclude each other. Keep one.")
    if own["domain"]:
        found.pop("api_prefix", None)
    listed = found.get("servers", "nats://127.0.0.1:4222")
    return Endpoint(
        servers=tuple(url.strip() for url in (listed.split(",") if isinstance(listed, str) else listed)),
        login=Login(**{key: found[key] for key in (*_LOGIN, "tls_cert", "tls_key") if key in found}),
        tls_ca=found.get("tls_ca", ""),
        tls_first=str(found.get("tls_first", "")).lower() in ("true", "1", "yes"),
        timeout=seconds(found.get("timeout", 10), "timeout"),
        api_prefix=found.get("api_prefix")
        or (derived_names.domain_prefix(found["domain"]) if "domain" in found else subject_table.API),
        inbox_prefix=found.get("inbox_prefix", "_INBOX"),
    )


def _has_secret(layer: JSON) -> bool:
    return any(layer[key] for key in _LOGIN if key != "user")


def other_logins(**more: JSON) -> JSON:
    """The spec of a list of further accounts to log in to."""
    shared = {key: CONNECTION[key] for key in ("servers", "context", *_LOGIN)}
    return {"type": "list", "elements": "dict", "options": {**shared, **more}}


def other_endpoint(given: Mapping[str, Any], own: Endpoint) -> Endpoint:
    """Another account, reached as the task's own is, unless it says otherwise."""
    if given["context"]:
        return endpoint({**given, "api_prefix": None})
    login = replace(own.login, **{key: given[key] or "" for key in _LOGIN})
    return replace(own, servers=tuple(given["servers"] or own.servers), login=login, api_prefix=subject_table.API)


def seconds(value: Any, option: str) -> float:
    """A wait, as a duration or, like Ansible's own timeouts, as a number of seconds."""
    try:
        return float(value) if re.fullmatch(r"\d+(\.\d+)?", str(value)) else DURATION.convert(value) / SECOND
    except ValueError as error:
        raise Failure(f"{option}: {error}") from None


def url_secrets(servers: Iterable[str] | None) -> set[str]:
    """Logins inside URLs, which Ansible would otherwise echo among the task's arguments."""
    logins = (url.rpartition("@")[0].rpartition("//")[2] for url in servers or ())
    return {login.partition(":")[2] or login for login in logins if login}
