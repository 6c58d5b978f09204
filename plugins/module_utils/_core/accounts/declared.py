"""Every setting that users may declare for an account, its exports, its imports and its mappings.

All targets get their settings through these shapes, so all refuse the same mistakes.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..base.errors import Problems
from ..conf.aliases import is_enabled, lowered
from ..nats import subjects
from ..nats.schema import (
    BOOLEAN,
    INVALID,
    JSON,
    LITERAL_SUBJECT,
    SUBJECT,
    TEXT,
    Choice,
    Integer,
    ListOf,
    MapOf,
    Parsed,
    Shape,
)
from .permissions import PERMISSIONS
from .setting_shapes import (
    COUNT,
    DURATION,
    SIZE,
    Options,
    OptionsOrShort,
    Setting,
    Spelled,
    as_list,
    meaning,
    percentage,
)

KINDS = ("service", "stream")
# The response types by each word that a config takes for them.
_RESPONSES = {"single": "single", "singleton": "single", "stream": "stream", "chunk": "chunked", "chunked": "chunked"}
_ONLY_FOR_SERVICES = ("response", "response_threshold", "latency", "allow_trace")
_MAPPING_FUNCTIONS = (
    "wildcard",
    "partition",
    "random",
    "split",
    "splitfromleft",
    "splitfromright",
    "slicefromleft",
    "slicefromright",
    "left",
    "right",
)


def _on_or_off(value: Any) -> Any:
    """The server takes these words as text, and `true` only as a boolean."""
    return value if str(value).lower() in ("enabled", "enable", "disabled", "disable") else BOOLEAN.convert(value)


def _limits_or_off(value: Any) -> JSON | bool:
    return {} if is_enabled(value) else False


def _sampling(value: Any) -> int | str:
    return "headers" if str(value).strip().lower() == "headers" else percentage(value, least=1)


def _response(value: Any) -> str:
    return _RESPONSES[Choice(tuple(_RESPONSES)).convert(value)]


def _local_subject(value: Any) -> str:
    return subjects.with_numbered_wildcards(TEXT.convert(value))


def _export_fault(export: JSON) -> str:
    if sum(kind in export for kind in KINDS) != 1:
        return "expected {service: SUBJECT, accounts: [...]}, or the same with stream."
    misplaced = [key for key in _ONLY_FOR_SERVICES if key in export and "stream" in export]
    if misplaced:
        return f"only a service takes {misplaced[0]}, and this exports a stream. Remove that key."
    if "latency" in export and _response(export.get("response", "single")) != "single":
        return "the server measures latency only for a service with one reply. Remove latency or response."
    position = export.get("account_token_position", 0)
    tokens = export["service" if "service" in export else "stream"].split(".")
    if position and tokens[position - 1 : position] != ["*"]:
        return f"account_token_position is {position}, so token {position} of the subject has to be a '*'."
    return ""


def _import_fault(item: JSON) -> str:
    if sum(kind in item for kind in KINDS) != 1:
        return _IMPORT_FORM
    if "prefix" in item and "to" in item:
        return "prefix and to exclude each other. Keep one."
    if "service" in item and "prefix" in item:
        return "the server passes over a prefix on a service. Give the whole local subject as to."
    if "service" in item and "allow_trace" in item:
        return "only the import of a stream takes allow_trace. For a service, set it on the export."
    if "stream" in item and item.get("share"):
        return "only the import of a service takes share. Remove that key."
    stars = lowered(item.get("service", item.get("stream")))["subject"].split(".").count("*")
    tokens = _local_subject(item.get("to", "")).split(".")
    if any(re.fullmatch(r"\$\d+", token) and not 1 <= int(token[1:]) <= stars for token in tokens):
        return f"{item['to']} refers to a '*' that the imported subject does not have."
    return ""


class _Importers(ListOf):
    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if value == []:
            problems.add(path, "an empty list makes the export public. Name accounts.")
            return INVALID
        names = super().read(value, path, problems)
        # A list that lost its only name would make the export public.
        return names or INVALID


class _Destinations(Setting):
    """Where a mapping sends its messages: one subject, one weighted destination, or a list of those."""

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if not isinstance(value, (Mapping, list)):
            return TEXT.read(value, path, problems)
        destinations = ListOf(DESTINATION).read([*map(self._weighted, as_list(value))], path, problems)
        totals: Counter[str] = Counter()
        for destination in self.meaning(destinations):
            totals[destination.get("cluster", "")] += destination["weight"]
        if max(totals.values(), default=0) > 100:
            problems.add(path, f"its weights add up to {max(totals.values())}%. Keep them within 100%.")
        return destinations[0] if isinstance(value, Mapping) and destinations else destinations

    def meaning(self, value: Any) -> list[JSON]:
        return [DESTINATION.meaning(self._weighted(destination)) for destination in as_list(value)]

    @staticmethod
    def _weighted(destination: Any) -> Any:
        """A config insists on a map with a weight."""
        if isinstance(destination, str):
            return {"destination": destination, "weight": 100}
        if isinstance(destination, Mapping) and "weight" not in lowered(destination):
            return {**destination, "weight": 100}
        return destination


class _Mappings(MapOf):
    """A server refuses a faulty mapping in a config, but passes over one in a JWT."""

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        mappings = super().read(value, path, problems)
        for source, given in mappings.items() if mappings is not INVALID else ():
            destinations = Counter(one["destination"] for one in meaning(self.value, given))
            for destination, count in destinations.items():
                fault = "it is listed twice" if count > 1 else _destination_fault(source, destination)
                if fault:
                    problems.add(f"{path}.{source}", f"cannot map to '{destination}': {fault}.")
        return mappings


def _destination_fault(source: str, destination: str) -> str | None:
    for name in re.findall(r"\{\{\s*(\w*)", destination):
        if name.lower() not in _MAPPING_FUNCTIONS:
            return f"the server has no function '{name}'"
    return subjects.transform_fault(source, destination)


_IMPORT_FORM = "expected {service: {account: ..., subject: ...}}, or the same with stream."

JETSTREAM_LIMITS = Options(
    "account_jetstream",
    {
        "max_memory": SIZE,
        "max_store": SIZE,
        "max_streams": COUNT,
        "max_consumers": COUNT,
        "max_ack_pending": COUNT,
        "mem_max_stream_bytes": SIZE,
        "disk_max_stream_bytes": SIZE,
        "max_bytes_required": BOOLEAN,
        "cluster_traffic": Choice(("system", "owner")),
    },
)
CONNECTION_LIMITS = Options(
    "account_limits",
    {"max_connections": COUNT, "max_subscriptions": COUNT, "max_payload": SIZE, "max_leafnodes": COUNT},
)
LATENCY = Options(
    "latency",
    {"subject": LITERAL_SUBJECT, "sampling": Spelled(_sampling)},
    lambda latency: "" if "subject" in latency else "name the subject that the measurements go to.",
)
EXPORT = Options(
    "export",
    {
        "service": SUBJECT,
        "stream": SUBJECT,
        "accounts": _Importers(TEXT),
        "account_token_position": Integer(0),
        "response": Spelled(_response),
        "response_threshold": DURATION,
        "latency": OptionsOrShort(LATENCY, LITERAL_SUBJECT, lambda subject: {"subject": subject}),
        "allow_trace": BOOLEAN,
    },
    _export_fault,
)
_EXPORTED = Options(
    "exported", {"account": TEXT, "subject": SUBJECT}, lambda exported: _IMPORT_FORM if len(exported) < 2 else ""
)
IMPORT = Options(
    "import",
    {
        "service": _EXPORTED,
        "stream": _EXPORTED,
        "to": Spelled(_local_subject),
        "prefix": TEXT,
        "share": BOOLEAN,
        "allow_trace": BOOLEAN,
    },
    _import_fault,
)
DESTINATION = Options(
    "destination",
    {"destination": TEXT, "weight": Spelled(percentage), "cluster": TEXT},
    lambda destination: "" if "destination" in destination else "name the subject to map to, as destination.",
)

ACCOUNT_SETTINGS: dict[str, Shape] = {
    "jetstream": OptionsOrShort(JETSTREAM_LIMITS, Parsed(_on_or_off, "any"), _limits_or_off),
    "limits": CONNECTION_LIMITS,
    "exports": ListOf(EXPORT),
    "imports": ListOf(IMPORT),
    "mappings": _Mappings(SUBJECT, _Destinations()),
    "default_permissions": PERMISSIONS,
}


def account_meaning(account: Any) -> JSON:
    """The settings of a declared account, or of one in a config, in their one spelling."""
    options = lowered(account, "account")
    return {name: meaning(shape, options[name]) for name, shape in ACCOUNT_SETTINGS.items() if name in options}
