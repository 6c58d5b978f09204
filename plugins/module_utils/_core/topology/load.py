"""Read a declared topology, collecting every mistake."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from .. import names
from ..errors import Problems
from ..fields import KV_FIELDS, OBJECT_STORE_FIELDS
from ..objects import Address, Consumer, Stream, declare_bucket, declare_consumer, declare_stream
from ..shapes import INVALID, JSON, kind_of
from . import soundness
from .definition import TOPOLOGY
from .links import Links
from .model import Topology, Wiring
from .readers import Readers
from .routes import Routes
from .sites import HostsOf, Sites, for_member

_KV_ONLY = {entry.name for entry in KV_FIELDS} - {entry.name for entry in OBJECT_STORE_FIELDS}


def load(declared: Any, hosts_of: HostsOf, remembered: Mapping[str, Iterable[str]], problems: Problems) -> Topology:
    """The sound part of the topology. What is mistaken is left out, and added to `problems`."""
    if not isinstance(declared, Mapping):
        problems.add("nats_topology", f"expected a map with sites, streams and links, but found {kind_of(declared)}.")
        problems.raise_any()
    given = TOPOLOGY.read(declared, "", problems)
    if given is INVALID:
        problems.raise_any()
    sites = Sites(given["sites"], hosts_of, remembered, problems)
    routes = Routes(sites.by_name)
    readers = Readers(sites, routes, problems)
    wirings: list[Wiring] = []

    streams: dict[Address, Stream] = {}
    for stream, settings in _streams(given, sites, problems):
        if streams.setdefault(stream.address, stream) is not stream:
            problems.add(stream.path, f"{streams[stream.address].path} is the same stream. Keep one.")
        if "readers" in settings and not stream.absent:
            wirings += readers.of_all_consumers(stream.address, settings["readers"], f"{stream.path}.readers")

    ends = Links(sites, routes, streams, problems)
    links = [link for name, link in sorted(given.get("links", {}).items()) for link in ends.expand(name, link)]
    for stream in ends.unfed:
        idle = {"subjects": [names.idle_subject(stream.address.name)]}
        streams[stream.address] = replace(stream, defaults={**idle, **stream.defaults})

    consumers: list[Consumer] = []
    for key, settings in sorted(given.get("consumers", {}).items()):
        path, (parent, _slash, name) = f"consumers.{key}", key.rpartition("/")
        for stream in ends.streams_at(parent, path, may_be_gone=settings.get("state") == "absent"):
            own = _localised(settings, stream.address.site, sites)
            consumers.append(declare_consumer(stream.address, name, path, own, problems))
            if not consumers[-1].absent:
                wirings += readers.of_consumer(
                    consumers[-1], own.get("readers", ()), own.get("readers_may_inspect", False)
                )

    for site in sites.by_name.values():
        for account, settings in site.accounts.items():
            path = f"{site.path}.accounts.{account}.api_readers"
            wirings += readers.of_all_consumers(Address(site.name, account, ""), settings.get("api_readers", ()), path)

    topology = Topology(
        given.get("name", "default"),
        sites.by_name,
        sites.fleets,
        streams,
        tuple(consumers),
        tuple(links),
        tuple(wirings),
    )
    soundness.check(topology, routes, problems)
    return topology


def _streams(given: JSON, sites: Sites, problems: Problems) -> Iterable[tuple[Stream, JSON]]:
    for section in ("streams", "buckets"):
        for key, settings in sorted(given.get(section, {}).items()):
            path, (site, account, name) = f"{section}.{key}", key.split("/")
            kind = settings.get("kind", "kv")
            for extra in _KV_ONLY.intersection(settings) if kind == "object" else ():
                problems.add(f"{path}.{extra}", "an object store has no such setting. Remove it.")
            if settings.get("state") == "absent" and not settings.get("managed", True):
                problems.add(path, "with managed: false it is never written, so it cannot be removed. Drop one key.")
            for place in sites.places(site, account, path) or ():
                if sites.by_name[place.site].accounts[account].get("jetstream") in (False, "disabled"):
                    problems.add(path, f"account {account} has JetStream turned off. Turn it on, or move this.")
                address, own = Address(*place, name), _localised(settings, place.site, sites)
                if section == "streams":
                    yield declare_stream(address, path, own), own
                else:
                    yield declare_bucket(kind, address, path, own, problems), own


def _localised(settings: JSON, site: str, sites: Sites) -> JSON:
    return dict(for_member(settings, site)) if sites.by_name[site].fleet else settings
