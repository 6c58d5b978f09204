"""Streams and consumers as users declare them, in the server's field names and units."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..base.errors import Problems
from ..nats.fields import CONSUMER_FIELDS, COPY_FIELDS, KV_FIELDS, STREAM_FIELDS
from ..nats.schema import JSON, Field

BUCKET_PREFIX = {"kv": "KV_", "object": "OBJ_"}
BUCKET_KEYS = {
    "history": "max_msgs_per_subject",
    "ttl": "max_age",
    "max_value_size": "max_msg_size",
    "limit_marker_ttl": "subject_delete_marker_ttl",
}
_BUCKET_WORDS = {key: word for word, key in BUCKET_KEYS.items()}
_STREAM = {entry.name: entry for entry in STREAM_FIELDS + COPY_FIELDS}
_CONSUMER = {entry.name: entry for entry in CONSUMER_FIELDS}
_BUCKET = {entry.name for entry in KV_FIELDS}


class Place(NamedTuple):
    """One account of one site."""

    site: str
    account: str

    def __str__(self) -> str:
        return f"{self.site}/{self.account}"


class Address(NamedTuple):
    """One stream."""

    site: str
    account: str
    name: str

    def __str__(self) -> str:
        return f"{self.site}/{self.account}/{self.name}" if self.site else self.name

    @property
    def place(self) -> Place:
        return Place(self.site, self.account)


# Where the modules work: whichever account their login belongs to.
HERE = Place("", "")


@dataclass(frozen=True)
class Stream:
    """`config` holds the declared keys only. `defaults` fill in the others when the stream is created.

    `linked` says that its sources come from a topology's links, which carry their own consent.
    `account` holds the limits that a topology gives its account. They count instead of the live ones, which the same
    run may yet replace. `inherits_from` is the bucket whose ttl and history it takes when it is created.
    """

    address: Address
    path: str
    config: JSON
    defaults: JSON = field(default_factory=dict)
    absent: bool = False
    managed: bool = True
    allow: frozenset[str] = frozenset()
    bucket: str = ""
    linked: bool = False
    account: JSON | None = None
    inherits_from: Address | None = None

    @property
    def is_bucket_to_clients(self) -> bool:
        """Whether clients can open it as a bucket. They go by its name, even if it is declared as a stream."""
        return self.address.name.startswith(tuple(BUCKET_PREFIX.values()))

    @property
    def declared_address(self) -> Address:
        """The address that its user wrote, which for a bucket is not that of its stream."""
        return self.address._replace(name=self.address.name.removeprefix(BUCKET_PREFIX.get(self.bucket, "")))

    def path_of(self, key: str) -> str:
        """The place of one of its settings, in the words that its user writes."""
        return f"{self.path}.{_BUCKET_WORDS.get(key, key) if self.bucket else key}"

    @property
    def retention(self) -> str:
        return str(self.config.get("retention", "limits"))

    @property
    def subjects(self) -> list[str]:
        return list({**self.defaults, **self.config}.get("subjects", ()))


@dataclass(frozen=True)
class Consumer:
    """`is_declared` is false for a leftover that a plan removes, which has no entry to give consent in."""

    stream: Address
    name: str
    path: str
    config: JSON
    absent: bool = False
    allow: frozenset[str] = frozenset()
    is_declared: bool = False

    def __str__(self) -> str:
        return f"{self.stream}/{self.name}"


def filters_of(config: Mapping[str, Any]) -> list[str]:
    """The subjects that a consumer or a source reads; `>` if it has no filter."""
    transforms = [transform.get("src") or ">" for transform in config.get("subject_transforms") or ()]
    single = [config["filter_subject"]] if config.get("filter_subject") else []
    return single or list(config.get("filter_subjects") or ()) or transforms or [">"]


def declare_stream(address: Address, path: str, given: JSON, account: JSON | None = None) -> Stream:
    config = _config(given, _STREAM)
    return Stream(
        address, path, config, {}, _absent(given), given.get("managed", True), _consent(given), account=account
    )


def declare_bucket(
    kind: str, address: Address, path: str, given: JSON, problems: Problems, account: JSON | None = None
) -> Stream:
    """The stream behind a bucket, laid out as the official clients expect it."""
    name = address.name
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        problems.add(path, f"clients cannot open a bucket named '{name}'. Use letters, digits, '_' and '-'.")
    config = _config({BUCKET_KEYS.get(key, key): value for key, value in given.items() if key in _BUCKET}, _STREAM)
    defaults: JSON = {"discard": "new", "allow_rollup_hdrs": True, "allow_direct": True}
    if kind == "kv":
        defaults.update(subjects=[f"$KV.{name}.>"], max_msgs_per_subject=1, deny_delete=True)
    else:
        defaults.update(subjects=[f"$O.{name}.C.>", f"$O.{name}.M.>"])
    if config.get("subject_delete_marker_ttl"):
        config["allow_msg_ttl"] = True
    stream = address._replace(name=BUCKET_PREFIX[kind] + name)
    return Stream(
        stream,
        path,
        config,
        defaults,
        _absent(given),
        given.get("managed", True),
        _consent(given),
        kind,
        account=account,
    )


def declare_consumer(stream: Address, name: str, path: str, given: JSON, problems: Problems) -> Consumer:
    config = _config(given, _CONSUMER)
    for first, second in (("filter_subject", "filter_subjects"), ("opt_start_seq", "opt_start_time")):
        if config.get(first) and config.get(second):
            problems.add(f"{path}.{second}", f"{first} and {second} exclude each other. Keep one.")
    for key, policy in (("opt_start_seq", "by_start_sequence"), ("opt_start_time", "by_start_time")):
        if config.get(key) and config.setdefault("deliver_policy", policy) != policy:
            problems.add(f"{path}.{key}", f"this needs deliver_policy {policy}. Remove one of the two.")
    if config.get("backoff") and config.get("ack_wait", config["backoff"][0]) != config["backoff"][0]:
        problems.add(f"{path}.ack_wait", "the server replaces it with the first backoff. Remove it.")
    if config.get("ack_policy") == "flow_control":
        # The server overwrites these two, whatever it is sent.
        config.pop("flow_control", None)
        config.pop("idle_heartbeat", None)
    return Consumer(stream, name, path, config, _absent(given), _consent(given), is_declared=True)


def check_unique(declared: Iterable[Stream | Consumer], problems: Problems) -> None:
    first: dict[object, str] = {}
    for one in declared:
        key = one.address if isinstance(one, Stream) else (one.stream, one.name)
        if first.setdefault(key, one.path) != one.path:
            problems.add(one.path, f"{first[key]} is the same object. Keep one.")


def _config(given: JSON, known: Mapping[str, Field]) -> JSON:
    config = dict(given.get("extra", ()))
    for key, value in given.items():
        if key in known and key != "extra":
            if type(value) is int and value == 0:
                value = known[key].zero
            if value is not None:
                config[key] = value
    return config


def _absent(given: JSON) -> bool:
    return given.get("state") == "absent"


def _consent(given: JSON) -> frozenset[str]:
    return frozenset(given.get("allow", ()))
