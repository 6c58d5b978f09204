"""A JWT may hold no export inside another, so each of ours is merged into the widest."""

from __future__ import annotations

from collections.abc import Iterable

from ...accounts.model import Export
from ...nats.subjects import SubjectIndex


def widest(exports: Iterable[Export]) -> list[Export]:
    """A merged export is private unless all its parts are public. Activations keep each importer to its own subject."""
    every = list(exports)
    index = SubjectIndex((export.subject, export) for export in every)

    def containing(export: Export) -> list[Export]:
        return [other for other in index.covering(export.subject) if other.kind == export.kind]

    merged: dict[tuple[str, str], Export] = {}
    for export in every:
        outermost = (
            one for one in containing(export) if all(wider.subject == one.subject for wider in containing(one))
        )
        for outer in outermost:
            so_far = merged.get((outer.kind, outer.subject), outer)
            merged[outer.kind, outer.subject] = so_far._replace(
                accounts=tuple(sorted({*so_far.accounts, *export.accounts})),
                many_replies=so_far.many_replies or export.many_replies,
            )
    return list(merged.values())
