"""How two configs of a stream, bucket or consumer differ, in the words and units that users write."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..base import units
from ..jetstream import compare, ownership
from ..nats.fields import CONSUMER_FIELDS, STREAM_FIELDS
from ..nats.schema import DURATION, JSON, SIZE, ListOf, Record, Shape
from ..topology import derived_names
from ..topology.objects import BUCKET_KEYS

_SHAPES = {entry.name: entry.shape for entry in STREAM_FIELDS + CONSUMER_FIELDS}
_BUCKET_WORDS = {key: word for word, key in BUCKET_KEYS.items()}


def field_changes(before: JSON, after: JSON, is_bucket: bool = False) -> dict[str, tuple[Any, Any]]:
    """Each value before and after. What the collection keeps there for links is left out."""
    first, second = _as_declared(before), _as_declared(after)
    words = _BUCKET_WORDS if is_bucket else {}
    keys = set(compare.differences(first, second))
    if "filter_subjects" in keys:
        # One filter has two spellings.
        keys.add("filter_subject")
    return {
        words.get(key, key): (_shown(first.get(key), _SHAPES.get(key)), _shown(second.get(key), _SHAPES.get(key)))
        for key in sorted(keys)
        if first.get(key) != second.get(key)
    }


def _as_declared(config: JSON) -> JSON:
    declared = {key: value for key, value in compare.normal(config).items() if key not in ("mirror", "sources")}
    if declared.get("subjects") == [derived_names.idle_subject(config.get("name", ""))]:
        del declared["subjects"]
    for key, text in declared.pop("metadata", {}).items():
        if not key.startswith(ownership.PREFIX):
            declared[f"metadata.{key}"] = text
    return declared


def _shown(value: Any, shape: Shape | None) -> Any:
    if value is None:
        return None
    if isinstance(shape, ListOf):
        return [_shown(item, shape.item) for item in value]
    if isinstance(shape, Record) and isinstance(value, Mapping):
        inner = {name: entry.shape for name, entry in shape.fields.items()}
        return {key: _shown(item, inner.get(key)) for key, item in value.items()}
    if value == -1:
        return "unlimited"
    if shape is DURATION:
        return units.duration_text(value)
    return units.size_text(value) if shape is SIZE else value
