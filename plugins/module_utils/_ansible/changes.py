"""A plan's changes as a task's result and diff."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .._core.base import units
from .._core.nats.fields import CONSUMER_FIELDS, STREAM_FIELDS
from .._core.nats.schema import DURATION, JSON
from .._core.planning.plan import JetStreamEdit
from .results import Result

_DURATIONS = {entry.name for entry in STREAM_FIELDS + CONSUMER_FIELDS if entry.shape is DURATION}


def summary(changes: Sequence[JetStreamEdit]) -> Result:
    diffs = []
    for change in changes:
        title = f"{change.kind} {change.name}"
        after = f"{title} ({change.action})"
        diffs.append(
            {
                "before_header": title,
                "after_header": after,
                "before": _text(change.before),
                "after": _text(change.after),
            }
        )
    listed = [{"kind": change.kind, "name": change.name, "action": change.action} for change in changes]
    return {"changed": bool(changes), "changes": listed, "diff": diffs}


def _text(config: JSON) -> str:
    shown = {key: units.duration_text(value) if key in _DURATIONS else value for key, value in config.items()}
    return json.dumps(shown, indent=2, sort_keys=True, ensure_ascii=False) + "\n" if shown else ""
