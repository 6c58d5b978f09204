"""Lay declared keys over a live config, and compare configs as the server means them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..base import units
from ..nats.fields import CONSUMER_FIELDS, COPY_FIELDS, STREAM_FIELDS, Trait, names_with, with_nested
from ..nats.schema import JSON, TIME
from . import sources

_FIELDS = tuple(with_nested(STREAM_FIELDS + COPY_FIELDS + CONSUMER_FIELDS))
_UNORDERED = frozenset(names_with(Trait.UNORDERED, _FIELDS))
_MERGED = frozenset(names_with(Trait.MERGED, _FIELDS))
_REMOVED_IF_EMPTY = frozenset(names_with(Trait.REMOVED_IF_EMPTY, _FIELDS))
_TIMES = frozenset(entry.name for entry in _FIELDS if entry.shape is TIME)
_OMITTED = {entry.name: entry.omitted for entry in _FIELDS if entry.omitted}


def overlay(live: Mapping[str, Any], declared: Mapping[str, Any]) -> JSON:
    """Keys that were not declared keep their live values, even those that this collection does not know."""
    result = {**live, **declared}
    for key in _MERGED:
        if key in result:
            merged = {**(live.get(key) or {}), **(declared.get(key) or {})}
            result[key] = {name: value for name, value in merged.items() if value != "" and not _is_servers(name)}
    for given, other in (("filter_subject", "filter_subjects"), ("filter_subjects", "filter_subject")):
        if given in declared and not declared.get(other):
            # One filter has two spellings, and an update for another reason keeps the live one.
            is_same = live.get(other) and not differences({other: live[other]}, {given: declared[given]})
            result.pop(given if is_same else other, None)
    for key in _REMOVED_IF_EMPTY:
        if key in result and not result[key]:
            del result[key]
    return result


def normal(config: Mapping[str, Any]) -> JSON:
    """The config without what means nothing: empty values, order, the spelling of times, the server's own metadata."""
    result = {}
    for key, value in config.items():
        if not value or value == _OMITTED.get(key):
            continue
        if key == "metadata":
            value = {name: text for name, text in value.items() if text and not _is_servers(name)}
        elif key == "sources":
            value = [normal(source) for source in sorted(value, key=sources.identity)]
        elif key in _UNORDERED:
            value = sorted(value)
        elif key in _TIMES:
            value = "" if str(value).startswith("0001-") else units.timestamp(value)
        elif isinstance(value, Mapping):
            value = normal(value)
        elif isinstance(value, list):
            value = [normal(item) if isinstance(item, Mapping) else item for item in value]
        if value:
            result[key] = value
    return result


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    unlike = [key for key in {*before, *after} if before.get(key) != after.get(key)]
    first, second = (_comparable({key: config.get(key) for key in unlike}) for config in (before, after))
    return sorted(key for key in {*first, *second} if first.get(key) != second.get(key))


def not_kept(sent: Mapping[str, Any], stored: Mapping[str, Any], declared: tuple[str, ...]) -> list[str]:
    """The declared keys that the server dropped or changed."""
    return [key for key in differences(sent, stored) if key in declared]


def _comparable(config: Mapping[str, Any]) -> JSON:
    result = normal(config)
    if "filter_subject" in result:
        result["filter_subjects"] = [result.pop("filter_subject")]
    return result


def _is_servers(name: str) -> bool:
    return name.startswith("_nats.")
