"""Where an app's permissions reach further than its declaration reads, or not far enough for one of its clients."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..base.errors import Problems, listing
from ..nats.subjects import SubjectIndex
from ..topology.apps import App, Use
from ..topology.model import Topology
from ..topology.objects import Address, Place


def warnings(topology: Topology) -> tuple[str, ...]:
    problems = Problems()
    # For each stream, who depends on each of its durables.
    owners: dict[Address, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for app in topology.apps:
        for use in (use for use in app.uses if use.operation in ("pull", "push")):
            owners[use.stream][use.consumer].add(f"app {app.name}")
    for link in (link for link in topology.present_links if link.durable):
        owners[link.origin][f"durable of {link.name}"].add(f"link {link.name}")
    for app in topology.apps:
        for use in (use for use in app.uses if use.operation.startswith("read_")):
            for warning in _of_reading(app, use, owners[use.stream]):
                problems.warn(use.path, warning)
    _warn_of_shared_inboxes(topology, problems)
    return problems.warnings


def _of_reading(app: App, use: Use, owners: dict[str, set[str]]) -> Iterator[str]:
    others = sorted({owner for named in owners.values() for owner in named} - {f"app {app.name}"})
    if others:
        pulls = " and pull from" if use.operation == "read_stream" and app.clients != ("python",) else ""
        yield (
            f"reading lets {app.name} create consumers on this stream, and so also change{pulls} the durables of "
            f"{listing(others)}. If {app.name} is not trusted with those, give it a consumer of its own under consumes."
        )
    if use.is_narrowed and use.operation == "read_keys" and "python" in app.clients:
        yield (
            "with only, nats-py can get these keys, but it cannot watch or list them: it asks for a consumer on the "
            f"whole bucket. Remove only if it has to. If {app.name} is not written in Python, say so under clients."
        )


def _warn_of_shared_inboxes(topology: Topology, problems: Problems) -> None:
    inboxes: dict[Place, SubjectIndex[str]] = defaultdict(SubjectIndex)
    for app in topology.apps:
        inboxes[app.place].add(f"{app.inbox_prefix}.>", app.name)
    for app in topology.apps:
        served = [subject for use in app.uses if use.operation == "serve" for subject in use.subjects]
        for subject in (f"{app.inbox_prefix}.>", *app.allow.get("subscribe", ()), *served):
            if others := sorted(set(inboxes[app.place].overlapping(subject)) - {app.name}):
                problems.warn(
                    app.path,
                    f"it may subscribe to {subject}, and so hears the answers to {listing(others)}. Narrow that, or "
                    "remove inbox_prefix.",
                )
