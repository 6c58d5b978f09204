"""Write a live stream's or consumer's config as a person would declare it: without defaults, and with units."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..base import units
from ..jetstream import compare, sources
from ..nats.fields import CONSUMER_FIELDS, KV_FIELDS, OBJECT_STORE_FIELDS, STREAM_FIELDS
from ..nats.schema import DURATION, JSON, SIZE, Field, ListOf, Record, Shape
from ..topology import derived_names
from ..topology.objects import BUCKET_KEYS, BUCKET_PREFIX

# What the server fills in, besides zeros and unlimited limits. An undeclared key keeps its live value anyway.
_STREAM_DEFAULTS = {
    "retention": "limits",
    "discard": "old",
    "storage": "file",
    "num_replicas": 1,
    "duplicate_window": 120 * units.SECOND,
}
_CONSUMER_DEFAULTS = {
    "deliver_policy": "all",
    "ack_policy": "explicit",
    "ack_wait": 30 * units.SECOND,
    "replay_policy": "instant",
    "max_waiting": 512,
    "max_ack_pending": 1000,
}


def bucket_of(config: JSON) -> tuple[str, str]:
    """The kind and the name of the bucket that this stream is, or two empty texts."""
    for kind, prefix in BUCKET_PREFIX.items():
        name = config["name"].removeprefix(prefix)
        own = [f"$KV.{name}.>"] if kind == "kv" else [f"$O.{name}.C.>", f"$O.{name}.M.>"]
        stored = sorted(config.get("subjects") or (own if sources.of(config) else ()))
        fits = config["retention"] == "limits" and (kind != "kv" or 0 < config["max_msgs_per_subject"] <= 64)
        if name != config["name"] and re.fullmatch(r"[A-Za-z0-9_-]+", name) and stored == own and fits:
            return kind, name
    return "", ""


def stream(config: JSON) -> JSON:
    if config.get("sealed"):
        return {"managed": False, **_declared(config, STREAM_FIELDS, _STREAM_DEFAULTS)}
    return _declared(
        config, STREAM_FIELDS, {**_STREAM_DEFAULTS, "subjects": [derived_names.idle_subject(config["name"])]}
    )


def bucket(kind: str, config: JSON) -> JSON:
    renamed = {**config, **{word: config.get(key) for word, key in BUCKET_KEYS.items()}}
    if kind == "kv":
        return _declared(renamed, KV_FIELDS, {**_STREAM_DEFAULTS, "history": 1})
    return {"kind": kind, **_declared(renamed, OBJECT_STORE_FIELDS, _STREAM_DEFAULTS)}


def consumer(config: JSON, fields: Iterable[Field] = CONSUMER_FIELDS) -> JSON:
    """A pause is a state, which a later deploy should not bring back, and a backoff sets the wait for an answer."""
    passing = {"pause_until": None, **({"ack_wait": None} if config.get("backoff") else {})}
    return _declared({**config, **passing}, fields, _CONSUMER_DEFAULTS)


def _declared(config: JSON, fields: Iterable[Field], defaults: Mapping[str, Any]) -> JSON:
    metadata = {key: text for key, text in (config.get("metadata") or {}).items() if not key.startswith("leafwright.")}
    live = compare.normal({**config, "metadata": metadata})
    return {
        entry.name: _written(entry.shape, live[entry.name])
        for entry in fields
        if entry.name in live and live[entry.name] != defaults.get(entry.name, -1)
    }


def _written(shape: Shape, value: Any) -> Any:
    if isinstance(shape, Record):
        return {key: _written(entry.shape, value[key]) for key, entry in shape.fields.items() if key in value}
    if isinstance(shape, ListOf):
        return [_written(shape.item, item) for item in value]
    if shape is DURATION:
        return units.duration_text(value)
    if shape is SIZE:
        exact = ((value >> bits, unit) for bits, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")) if not value % 2**bits)
        return next((f"{count}{unit}" for count, unit in exact), value)
    return value
