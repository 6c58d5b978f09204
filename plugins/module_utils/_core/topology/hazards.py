"""Links that work, but probably not as their author means them to. These are warnings."""

from __future__ import annotations

from collections import defaultdict

from ..base.errors import Problems
from ..nats.subjects import SubjectIndex
from . import derived_names
from .model import Link, Topology
from .objects import Place
from .routes import Routes

_SERVERS_OWN = ("$SYS", "$JS", "$JSC", "$NRG")


def warn(topology: Topology, routes: Routes, problems: Problems) -> None:
    crossing = [link for link in topology.present_links if link.origin.place != link.copy.place]
    chosen = [link for link in crossing if _deliver_name(link) != derived_names.deliver_subject(link.origin, link.copy)]
    for link in chosen:
        if (root := _deliver_name(link).partition(".")[0]) in _SERVERS_OWN:
            problems.warn(
                _deliver_path(link),
                f"{_deliver_name(link)} lies under {root}, so its grant can also pass the server's own traffic. "
                "Remove this key to get a name of the link's own.",
            )
    _warn_of_shared_answers(topology, routes, problems)
    if chosen:
        _warn_of_shared_delivery(crossing, chosen, routes, problems)
    for link in crossing:
        if link.mirror and topology.streams[link.copy].bucket == "kv" and link.origin.name != link.copy.name:
            problems.warn(
                link.path,
                "some clients, such as those for Go and JavaScript, look for a mirror's keys under its origin's name, "
                "and find none in this bucket. Give both buckets one name, or use mode: source.",
            )


def _warn_of_shared_delivery(links: list[Link], chosen: list[Link], routes: Routes, problems: Problems) -> None:
    """A grant passes all that matches it, so each account gets what the other's link delivers."""
    leaving: dict[Place, SubjectIndex[tuple[Place, Link]]] = defaultdict(SubjectIndex)
    for link in links:
        for boundary in routes.between(link.origin.place, link.copy.place) or ():
            leaving[boundary.origin_side].add(link.wiring.deliver, (boundary.copy_side, link))
    warned = set()
    for link in chosen:
        for boundary in routes.between(link.origin.place, link.copy.place) or ():
            if link.name in warned:
                break
            sharing = leaving[boundary.origin_side].overlapping(link.wiring.deliver)
            if other := next((other for copy_side, other in sharing if copy_side != boundary.copy_side), None):
                warned.add(link.name)
                problems.warn(
                    _deliver_path(link),
                    f"this delivers to {link.copy.place} on {link.wiring.deliver}, and {other.path} to "
                    f"{other.copy.place} on {other.wiring.deliver}, so one account can read what is meant for the "
                    "other. Remove this key to get a name of the link's own.",
                )


def _warn_of_shared_answers(topology: Topology, routes: Routes, problems: Problems) -> None:
    """An import replaces a caller's inbox with a subject under `_R_`, which no permission can narrow."""
    for wiring in (one for one in topology.applications if one.kind == "caller"):
        route = routes.of(wiring)
        for boundary, following in zip(route, route[1:]):
            if boundary.leaf == boundary.copy_side and not following.leaf:
                problems.warn(
                    f"services.{wiring.owner}.callers",
                    f"account {wiring.target.account} calls through an import on its leaf, so other leaves of "
                    f"{boundary.origin_side} can hear its answers. Add that account to leaf_of.accounts.",
                )


def _deliver_name(link: Link) -> str:
    return link.wiring.deliver if link.durable else str(link.source.get("external", {}).get("deliver", ""))


def _deliver_path(link: Link) -> str:
    return f"{link.path}.durable.deliver_subject" if link.durable else f"{link.path}.deliver_prefix"
