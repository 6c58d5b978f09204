"""Give a source a new identity without changing what it reads.

A server never moves a source back: it finds the position again by the source's identity, and passes over anything
older. The filters are part of that identity, and unlike a durable's name they can change with no new grant.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from ..nats import subjects
from ..nats.schema import JSON
from ..topology import derived_names
from . import sources
from .ownership import Resume


def resumed(source: JSON, resume: Resume | None) -> JSON:
    """A declared source as it has to be attached: under an identity that it has not had, and from its new start."""
    if not resume:
        return source
    spellings = (respelled(source, times) for times in count())
    fresh = next(one for one in spellings if sources.fingerprint(one) not in resume.former)
    if sources.durable_of(source) or resume.start <= source.get("opt_start_seq", 0):
        return fresh
    return {**{key: value for key, value in fresh.items() if key != "opt_start_time"}, "opt_start_seq": resume.start}


def respelled(source: JSON, times: int) -> JSON:
    """The source with one more filter, which nothing matches. Where that would overlap, `>` is split instead."""
    if not times:
        return source
    given = source.get("subject_transforms") or [{"src": source.get("filter_subject") or ">", "dest": ""}]
    if sources.durable_of(source) and not source.get("subject_transforms"):
        given = []
    depth = max((transform["src"].count(".") for transform in given), default=0)
    unused = derived_names.unused_subject(times, depth)
    wide = next((transform for transform in given if subjects.overlaps(transform["src"], unused)), None)
    if wide:
        transforms = [*(transform for transform in given if transform is not wide), *_split(wide, times)]
    else:
        transforms = [*given, {"src": unused, "dest": ""}]
    return {
        **{key: value for key, value in source.items() if key != "filter_subject"},
        "subject_transforms": transforms,
    }


def plain_filters(filters: Sequence[str]) -> list[str]:
    """The filters as they were before any respelling."""
    plain = [subject for subject in filters if not derived_names.is_unused_subject(subject)] or [">"]
    while tail := next((one for one in plain if one.endswith("*.>") and one[: -len(".>")] in plain), None):
        plain = [one for one in plain if one not in (tail, tail[: -len(".>")])] + [tail[: -len("*.>")] + ">"]
    return plain


def _split(transform: JSON, times: int) -> list[JSON]:
    """`a.>` is `a.*` and `a.*.>`."""
    source, destination = transform["src"][:-1], transform["dest"][:-1]
    parts = []
    for _time in range(times):
        source += "*"
        destination += f"${source.split('.').count('*')}"
        parts.append((source, destination))
        source, destination = source + ".", destination + "."
    parts.append((source + ">", destination + ">"))
    return [{"src": src, "dest": dest if transform["dest"] else ""} for src, dest in parts]
