"""Describe each source and mirror as a link, under the names that it already has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..audit.check_live_links import way_to_origin
from ..base.errors import Failure
from ..jetstream import sources
from ..nats import versions
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.keys import DURABLE
from ..topology.objects import Address, Place, filters_of
from . import settings
from .sites import RunningSites


@dataclass(frozen=True)
class Found:
    """`way` has each account after the origin's on the way to the copy, with the API prefix that it uses."""

    origin: Address
    copy: Address
    source: JSON
    way: tuple[tuple[Place, str], ...]
    settings: JSON


def found_links(sites: RunningSites, left_out: list[str]) -> dict[str, Found]:
    """By a name for each, which is short where that tells it from the others."""
    every = list(_found(sites, left_out))
    short = [_name([one.origin.name], [one.copy.name]) for one in every]
    counts = Counter(short)
    named: dict[str, Found] = {}
    for one, name in zip(every, short):
        name = name if counts[name] == 1 else _name(one.origin, one.copy)
        named[f"{name}-{len(named)}" if name in named else name] = one
    return named


def _name(origin: Sequence[str], copy: Sequence[str]) -> str:
    return derived_names.token("-".join([*origin, "to", *copy])).lower().lstrip("-")[:120]


def _found(sites: RunningSites, left_out: list[str]) -> Iterator[Found]:
    for place, live in sorted(sites.live.items()):
        for name, info in sorted(live.streams.items()):
            for source in sources.of(info["config"]):
                try:
                    yield _describe(sites, Address(*place, name), source, bool(info["config"].get("mirror")))
                except Failure as failure:
                    left_out.append(f"The link from {source['name']} to {place}/{name}: {failure}")


def _describe(sites: RunningSites, copy: Address, source: JSON, is_mirror: bool) -> Found:
    steps = way_to_origin(sites.network, sites.network.sides[sites.config(copy.site).name, copy.account], source)
    if not steps:
        raise Failure(f"{sources.api_prefix(source)} leads to no account of the configs that were read.")
    origin = Address(*sites.place(steps[-1][0]), source["name"])
    if origin.place not in sites.live:
        raise Failure(f"nats_audit_logins has no login for {origin.place}, where its origin is.")
    if origin.name not in sites.live[origin.place].streams:
        raise Failure(f"its origin {origin} does not exist.")
    way = tuple((sites.place(side), prefix) for side, prefix in reversed(steps[:-1]))
    link: JSON = {"mode": "mirror"} if is_mirror else {}
    link.update({"api_prefix": sources.api_prefix(source)} if way else {})
    reading = source
    if durable := sources.durable_of(source):
        info = sites.live[origin.place].consumers.get(origin.name, {}).get(durable)
        if not info:
            raise Failure(f"its durable {durable} does not exist on {origin}.")
        reading = info["config"]
        link.update(
            consumer="durable", durable=settings.consumer({**reading, "name": durable}, DURABLE.fields.values())
        )
    else:
        link.update({"deliver_prefix": source["external"].get("deliver", "")} if way else {})
        link.update(_kind(sites, origin, copy))
    starts = {"start_sequence": reading.get("opt_start_seq"), "start_time": reading.get("opt_start_time")}
    link.update(_selection(source, reading), **{key: value for key, value in starts.items() if value})
    return Found(origin, copy, source, way, link)


def _kind(sites: RunningSites, origin: Address, copy: Address) -> JSON:
    """Without a durable of the user's, the servers choose by retention and by their versions."""
    if sites.live[origin.place].streams[origin.name]["config"]["retention"] == "limits":
        return {}
    if all(sites.live[end.place].version >= versions.SOURCING_DURABLES for end in (origin, copy)):
        return {"consumer": "managed"}
    return {"consumer": "ephemeral", "allow": ["message_loss"]}


def _selection(source: JSON, reading: JSON) -> JSON:
    transforms = source.get("subject_transforms") or ()
    is_several_filters = reading is source and len(transforms) > 1 and not any(t.get("dest") for t in transforms)
    if transforms and not is_several_filters:
        return {"subject_transforms": [{side: t[side] for side in ("src", "dest") if t.get(side)} for t in transforms]}
    is_filtered = transforms or reading.get("filter_subject") or reading.get("filter_subjects")
    return {"filter_subjects": filters_of(reading)} if is_filtered else {}
