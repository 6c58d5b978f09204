"""Read a declared topology, collecting every mistake."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..base.errors import Problems
from ..nats import quotas
from ..nats.fields import KV_FIELDS, OBJECT_STORE_FIELDS
from ..nats.schema import INVALID, JSON, kind_of
from . import checks, crosstalk, derived_names, hazards, site_checks, size, standbys
from .app_entries import Declared
from .app_reader import read_apps
from .applications import Applications
from .keys import TOPOLOGY
from .links import Links
from .model import Link, Topology, Wiring
from .objects import Address, Consumer, Stream, declare_bucket, declare_consumer, declare_stream
from .overrides import Overrides
from .routes import Routes
from .sites import DeclaredSites, HostsOf, SiteNameOf

_KV_ONLY = {entry.name for entry in KV_FIELDS} - {entry.name for entry in OBJECT_STORE_FIELDS}


def load(
    declared: Any,
    hosts_of: HostsOf,
    remembered: Mapping[str, Iterable[str]],
    problems: Problems,
    site_name_of: SiteNameOf | None = None,
) -> Topology:
    """The sound part of the topology. What is mistaken is left out, and added to `problems`."""
    if not isinstance(declared, Mapping):
        problems.add("nats_topology", f"expected a map with sites, streams and links, but found {kind_of(declared)}.")
        problems.raise_any()
    written = size.of(declared)
    size.require_within(written, "nats_topology")
    site_checks.refuse_several_hubs(declared, problems)
    given = TOPOLOGY.read(declared, "", problems)
    if given is INVALID or _has_lost_a_name(declared, given):
        problems.raise_any()
    sites = DeclaredSites(given["sites"], hosts_of, remembered, problems, site_name_of)
    size.require_within(written + size.added_by_expansion(given, sites.fleets), "nats_topology")
    routes = Routes(sites.by_name)
    applications = Applications(sites, routes, problems)

    streams, writers, wirings = _read_streams(given, sites, applications, problems)
    ends = Links(sites, routes, streams, problems)
    links = [link for name, link in sorted(given.get("links", {}).items()) for link in ends.expand(name, link)]
    primaries = _assign_standby_roles(streams, ends.standbys)
    links = standbys.with_suspended(links, ends.standbys, problems) if ends.standbys else links
    _set_defaults_of_copies(streams, links, ends)

    consumers: list[Consumer] = []
    for consumer, settings in _consumers(given, sites, ends, problems):
        primary = primaries.get(consumer.stream, consumer.stream)
        if primary != consumer.stream:
            consumer = standbys.moved_consumer(consumer, streams[primary])
        consumers.append(consumer)
        if not consumer.absent:
            may_inspect = settings.get("readers_may_inspect", False)
            wirings += applications.of_consumer(consumer, settings.get("readers", ()), may_inspect)

    wirings += _api_reader_wirings(sites, applications)
    for address, accounts in writers.items():
        wirings += applications.of_bucket(streams[address], accounts, links)
    services = given.get("services", {})
    used_services = _services_of_apps(given.get("apps", {}))
    for name, service in sorted(services.items()):
        wirings += applications.of_service(name, service, name in used_services)
    usable = Declared(sites, ends, streams, links, consumers, services)
    apps = read_apps(given.get("apps", {}), usable, applications, routes, problems)
    explicit = set(wirings)
    implied = dict.fromkeys(wiring for app in apps for wiring in app.wirings if wiring not in explicit)

    topology = Topology(
        given.get("name", "default"),
        sites.by_name,
        routes,
        sites.fleets,
        streams,
        tuple(consumers),
        tuple(links),
        (*wirings, *implied),
        tuple(given.get("former_names", ())),
        apps=tuple(apps),
        implied=frozenset(implied),
    )
    checks.check(topology, routes, problems)
    crosstalk.check(topology, problems)
    hazards.warn(topology, routes, problems)
    return topology


def _read_streams(
    given: JSON, sites: DeclaredSites, applications: Applications, problems: Problems
) -> tuple[dict[Address, Stream], dict[Address, list[str]], list[Wiring]]:
    """Return the streams and buckets, the accounts that write to each bucket, and the wirings of their readers."""
    streams: dict[Address, Stream] = {}
    writers: dict[Address, list[str]] = {}
    wirings: list[Wiring] = []
    for stream, settings in _streams(given, sites, problems):
        if streams.setdefault(stream.address, stream) is not stream:
            problems.add(stream.path, f"{streams[stream.address].path} is the same stream. Keep one.")
        if "readers" in settings and not stream.absent:
            wirings += applications.of_all_consumers(stream.address, settings["readers"], f"{stream.path}.readers")
        if "writers" in settings and not stream.absent:
            writers[stream.address] = settings["writers"]
    return streams, writers, wirings


def _assign_standby_roles(
    streams: dict[Address, Stream], of_standbys: Iterable[tuple[Address, Address, Address]]
) -> dict[Address, Address]:
    """Give both ends of each standby link their roles in `streams`, and return the primary for each end."""
    primaries: dict[Address, Address] = {}
    for origin, copy, primary in of_standbys:
        if origin in streams and copy in streams:
            streams[origin], streams[copy] = standbys.with_roles(streams[origin], streams[copy], primary)
            primaries.update({origin: primary, copy: primary})
    return primaries


def _set_defaults_of_copies(streams: dict[Address, Stream], links: Iterable[Link], ends: Links) -> None:
    """Let each mirror of a bucket inherit from its origin, and give each copy that nothing feeds an idle subject."""
    for origin, copy in _mirrored_buckets(links, ends.standbys, streams):
        streams[copy] = replace(streams[copy], inherits_from=origin)
    for stream in ends.unfed:
        idle = {"subjects": [derived_names.idle_subject(stream.address.name)]}
        streams[stream.address] = replace(stream, defaults={**idle, **stream.defaults})


def _consumers(given: JSON, sites: DeclaredSites, ends: Links, problems: Problems) -> Iterable[tuple[Consumer, JSON]]:
    """Yield each consumer on the stream that it is declared on, with its settings."""
    declared = Overrides("consumers", given, sites, problems)
    for key, settings in declared.entries:
        parent, _slash, name = key.rpartition("/")
        for stream in ends.streams_at(parent, f"consumers.{key}", may_be_gone=settings.get("state") == "absent"):
            path, own = declared.at(key, stream.address.site)
            yield declare_consumer(stream.address, name, path, own, problems), own


def _api_reader_wirings(sites: DeclaredSites, applications: Applications) -> list[Wiring]:
    """Return the wirings for the `api_readers` of every account."""
    wirings: list[Wiring] = []
    for site in sites.by_name.values():
        for account, settings in site.accounts.items():
            path = f"{site.path}.accounts.{account}.api_readers"
            wirings += applications.of_all_consumers(
                Address(site.name, account, ""), settings.get("api_readers", ()), path
            )
    return wirings


def _services_of_apps(apps: JSON) -> set[str]:
    return {entry["name"] for app in apps.values() for verb in ("calls", "serves") for entry in app.get(verb, ())}


def _has_lost_a_name(declared: Mapping[str, Any], given: JSON) -> bool:
    """Whether a site, an account, a stream or a bucket was too mistaken to be read. Each use of it would fail too."""
    for section in ("sites", "streams", "buckets"):
        if isinstance(declared.get(section), Mapping) and len(declared[section]) > len(given.get(section, ())):
            return True
    for name, site in given["sites"].items():
        accounts = declared["sites"][name]["accounts"]
        if not isinstance(accounts, str) and len(set(map(str, accounts))) > len(site["accounts"]):
            return True
    return False


def _mirrored_buckets(
    links: Iterable[Link], of_standbys: Iterable[tuple[Address, Address, Address]], streams: Mapping[Address, Stream]
) -> list[tuple[Address, Address]]:
    """The origin and the copy of each mirror of a bucket.

    A standby link counts as it is declared, whichever end is the primary. Otherwise a shorter ttl that only the standby
    declares would pass to the origin in a failover, and stay there after the failback.
    """
    pairs = [(link.origin, link.copy) for link in links if link.mirror and not link.absent and not link.standby]
    pairs += [(origin, copy) for origin, copy, _primary in of_standbys]
    return [pair for pair in pairs if all(end in streams and streams[end].is_bucket_to_clients for end in pair)]


def _streams(given: JSON, sites: DeclaredSites, problems: Problems) -> Iterable[tuple[Stream, JSON]]:
    for section in ("streams", "buckets"):
        declared = Overrides(section, given, sites, problems)
        for key, _settings in declared.entries:
            site, account, name = key.split("/")
            for place in sites.places(site, account, f"{section}.{key}") or ():
                path, own = declared.at(key, place.site)
                own_site = sites.by_name[place.site]
                jetstream = own_site.accounts[account].get("jetstream")
                limits = None if own_site.servers else quotas.declared(jetstream)
                if jetstream in (False, "disabled"):
                    problems.add(path, f"account {account} has JetStream turned off. Turn it on, or move this.")
                if own.get("state") == "absent" and not own.get("managed", True):
                    problems.add(
                        path, "with managed: false it is never written, so it cannot be removed. Drop one key."
                    )
                if section == "streams":
                    yield declare_stream(Address(*place, name), path, own, limits), own
                    continue
                kind = own.get("kind", "kv")
                for extra in _KV_ONLY.intersection(own) if kind == "object" else ():
                    problems.add(f"{path}.{extra}", "an object store has no such setting. Remove it.")
                yield declare_bucket(kind, Address(*place, name), path, own, problems, limits), own
