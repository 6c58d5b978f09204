"""Find services that share a subject, and whose grants together carry one call to an account along two paths."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..base.errors import Problems, listing
from ..nats.subjects import SubjectIndex
from ..topology.model import Boundary, Topology, Wiring
from ..topology.objects import Place


def check(topology: Topology, problems: Problems) -> None:
    """Refuse this for a service with many answers, and warn of it otherwise, where the caller sees only one answer."""
    by_subject: dict[str, list[Wiring]] = defaultdict(list)
    for wiring in topology.applications:
        if wiring.kind == "caller":
            by_subject[wiring.deliver].append(wiring)
    index = SubjectIndex(by_subject.items())
    for subject in by_subject:
        wirings = [wiring for covering in index.covering(subject) for wiring in covering]
        names = sorted({wiring.owner for wiring in wirings})
        # The routes of one service form a tree.
        found = _called_twice(topology, wirings) if len(names) > 1 else None
        if not found:
            continue
        caller, place = found
        report = problems.add if any(wiring.many_answers for wiring in wirings) else problems.warn
        report(
            f"services.{names[0]}.subjects",
            f"the services {listing(names)} share {subject}, and their grants take a call from {caller} to {place} "
            "along two paths, so it is carried out twice. Give each service subjects of its own.",
        )


def _called_twice(topology: Topology, wirings: Iterable[Wiring]) -> tuple[Place, Place] | None:
    """Return a caller, and an account that gets its calls twice."""
    exits: dict[Place, dict[Boundary, None]] = defaultdict(dict)
    callers = set()
    for wiring in wirings:
        callers.add(wiring.target.place)
        for boundary in topology.routes.of(wiring):
            exits[boundary.copy_side][boundary] = None
    for caller in sorted(callers):
        if place := _reached_twice(caller, exits):
            return caller, place
    return None


def _reached_twice(caller: Place, exits: Mapping[Place, Iterable[Boundary]]) -> Place | None:
    """A call does not go back over a leaf connection. Imports that lead back are refused as a cycle."""
    reached = {caller}
    pending = [(caller, caller)]
    while pending:
        place, came_from = pending.pop()
        for boundary in exits.get(place, ()):
            onward = boundary.origin_side
            if onward == came_from:
                continue
            if onward in reached:
                return onward
            reached.add(onward)
            pending.append((onward, place))
    return None
