"""Decide which links keep their grants although the topology no longer asks for them.

A grant has to outlive the consumer that needs it, and a link with an end out of reach may still be running.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ..jetstream import ownership, sources
from ..jetstream.snapshot import AccountSnapshot
from ..topology.model import Topology, Wiring
from ..topology.objects import Place


def retained_links(
    topology: Topology,
    recorded: Iterable[Wiring],
    live: Mapping[Place, AccountSnapshot],
    without_login: Collection[Place],
    as_if_removed: bool,
) -> list[Wiring]:
    """With `as_if_removed`, what this run could remove counts as gone, which is how check mode sees the end state."""
    wanted = {wiring.identity for wiring in topology.wirings}
    kept = []
    for link in recorded:
        ends = link.origin, link.target
        if link.identity in wanted or not topology.routes.of(link):
            continue
        if any(topology.sites[end.site].retired for end in ends):
            continue
        unseen = any(end.place not in live and end.place not in without_login for end in ends)
        if unseen or (not as_if_removed and _is_live(link, live, topology.sites[link.target.site].domain)):
            kept.append(link)
    return kept


def _is_live(link: Wiring, live: Mapping[Place, AccountSnapshot], domain: str) -> bool:
    copy_account, origin_account = live.get(link.target.place), live.get(link.origin.place)
    copy = copy_account.streams.get(link.target.name) if copy_account else None
    described = {"name": link.origin.name, "external": {"api": link.api_prefix}}
    for source in sources.same_origin(sources.of(copy["config"]) if copy else (), described):
        prefix = source["external"].get("deliver") or "$JS"
        deliver = source["consumer"]["deliver_subject"] if sources.durable_of(source) else f"{prefix}."
        if (sources.durable_of(source) or "*") == link.consumer and link.deliver.startswith(deliver):
            return True
    consumers = origin_account.consumers.get(link.origin.name, {}) if origin_account else {}
    if link.kind == "durable":
        return bool(consumers.get(link.consumer, {}).get("config", {}).get("deliver_subject") == link.deliver)
    return any(ownership.is_managed_for(info, link.target, domain) for info in consumers.values())
