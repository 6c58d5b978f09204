"""A real topology, rewritten so that all of it runs on loopback and none of it names a real server."""

from __future__ import annotations

from typing import Any

from ..nats import subjects
from ..nats.schema import JSON
from ..topology.model import Site, Topology
from ..topology.objects import Stream, filters_of

WORD = "rehearsal"

# Addresses and certificates of the real estate, tags of its servers, and positions in its history.
_SITE_DROPS = ("servers", "leaf_urls", "tls", "clusters")
_STREAM_DROPS = ("managed", "placement")
_LINK_DROPS = ("start_sequence", "start_time", "verify")


def hosts_of(site: Site, topology: Topology) -> tuple[str, ...]:
    """Someone else's site gets as many servers as its replicas need."""
    if not site.servers:
        return site.hosts
    streams = (stream for stream in topology.streams.values() if stream.address.site == site.name)
    count = max([1, *(stream.config.get("num_replicas", 1) for stream in streams)])
    return tuple(f"{site.name}-stand-in-{number + 1}" for number in range(count))


def stand_in(declared: JSON, topology: Topology) -> JSON:
    """`topology` is what `declared` compiles to with the real inventory."""
    result = dict(declared)
    result["sites"] = {name: _site(str(name), site, topology) for name, site in declared["sites"].items()}
    for section, drops in (("streams", _STREAM_DROPS), ("buckets", _STREAM_DROPS), ("links", _LINK_DROPS)):
        result[section] = {key: _without(entry, drops) for key, entry in (declared.get(section) or {}).items()}
    if topology.apps:
        # A stand-in has no hand-written users, so each app gets a derived login.
        result["apps"] = {name: _without(app, ("existing_user",)) for name, app in declared["apps"].items()}
    copies = {link.copy for link in topology.present_links}
    for stream in topology.streams.values():
        if not (stream.managed or stream.subjects or stream.address in copies):
            entry = result["streams"][stream.path.partition(".")[2]]
            entry["subjects"] = sorted({*(entry.get("subjects") or ()), *_subjects_for(stream, topology)})
    return result


def _site(name: str, declared: JSON, topology: Topology) -> JSON:
    if leaf_of := declared.get("leaf_of"):
        # A rehearsal has no certificates, and makes one cluster of a supercluster.
        has_certificate = str(leaf_of.get("login")).lower() == "certificate"
        drops = ("cluster", "login", "certificate_name") if has_certificate else ("cluster",)
        declared = {**declared, "leaf_of": _without(leaf_of, drops)}
    if name in topology.fleets:
        members = [host for member in topology.fleets[name] for host in topology.sites[member].hosts]
        retired = [member for member in topology.fleets[name] if topology.sites[member].retired]
        return {**_without(declared, _SITE_DROPS), "each": members, "retired": retired or None}
    return {**_without(declared, _SITE_DROPS), "hosts": list(hosts_of(topology.sites[name], topology))}


def _subjects_for(stream: Stream, topology: Topology) -> set[str]:
    """Its real subjects are unknown, so it gets one for each filter that may read it, at whatever distance."""
    reached, filters = {stream.address}, set()
    for _hop in topology.links:
        links = [link for link in topology.present_links if link.origin in reached]
        filters = {subject for link in links for subject in filters_of(link.reading)}
        if reached >= (copies := {link.copy for link in links}):
            break
        reached |= copies
    direct = [s for link in topology.present_links if link.origin == stream.address for s in filters_of(link.reading)]
    narrowed = (subjects.intersection(first, later) for first in direct for later in filters)
    # A word of its own keeps two stand-ins in one account from claiming the same subject.
    word = f"{WORD}-{stream.address.name}"
    return {subjects.example(pattern, word) for pattern in narrowed if pattern} or {word}


def _without(entry: Any, keys: tuple[str, ...]) -> JSON:
    return {key: value for key, value in (entry or {}).items() if key not in keys}
