"""Find subjects that reach a copy twice: as they are published, and again through its source."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..nats import subjects
from ..topology.objects import filters_of
from .network import Hop
from .subject_filter import SubjectFilter


def stored_twice(
    copy: Mapping[str, Any], source: Mapping[str, Any], origin: Mapping[str, Any], route: Sequence[Hop]
) -> list[str]:
    """The subjects that both streams listen on, that the source copies, and that cross the route in one direction."""
    shared = _common(copy.get("subjects") or (), origin.get("subjects") or ())
    # A filter sees a subject only after the origin has renamed it.
    copied = shared if origin.get("subject_transform") else _common(shared, filters_of(source))
    doubled = set()
    for gates in ([hop.back for hop in route], [hop.toward for hop in route]):
        passing = copied
        for gate in gates:
            passing = _through(gate, passing)
        doubled.update(passing)
    return sorted(doubled)


def _through(gate: SubjectFilter, patterns: Iterable[str]) -> list[str]:
    if not gate.is_open:
        patterns = [
            one for pattern in patterns for one in _common([pattern], [p.subject for p in gate.matching(pattern)])
        ]
    return [pattern for pattern in patterns if not gate.denial(pattern)]


def _common(first: Iterable[str], second: Sequence[str]) -> list[str]:
    return [shared for one in first for other in second if (shared := subjects.intersection(one, other))]
