"""Refuse a deploy that overbooks a site's stores or accounts, and warn of overbooking that it does not make worse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from ..base.errors import Problems
from ..base.units import rounded_size_text as size_text
from ..conf import store_limits
from ..nats.schema import JSON
from ..nats.versions import NEWEST_RELEASE
from ..topology.host_settings import Host
from ..topology.model import Site, Topology
from ..topology.objects import Stream
from . import overbooking
from .overbooking import Overbooking
from .site_moments import SiteFacts, SiteMoments

# Asks for the live limits of a site's accounts, and returns them by the account's name.
ReadLimits = Callable[[], Mapping[str, JSON]]
# A server that is given no max_file_store takes this share of the disk that is free when it starts.
_SHARE_OF_FREE_DISK = 0.75

_LIMITS_COME_FIRST = (
    "A deploy changes the servers before the streams, and a server that starts like that can fail or leave streams "
    "out. Shrink or remove the streams in one deploy, and change the servers in the next."
)
_BEYOND_ITS_ACCOUNT = (
    "Publishers are refused before those streams are full, the server can refuse to update them, and an older server "
    "can leave one out when it starts."
)


def streams_by_site(topology: Topology) -> dict[str, list[Stream]]:
    by_site: dict[str, list[Stream]] = defaultdict(list)
    for stream in topology.streams.values():
        by_site[stream.address.site].append(stream)
    return by_site


def check_declared(topology: Topology, hosts: Mapping[str, Host], problems: Problems) -> None:
    """Check every site as if it were built on empty servers."""
    declared = streams_by_site(topology)
    for site in topology.sites.values():
        check_site(SiteFacts(site, site.version or NEWEST_RELEASE, hosts, declared[site.name]), dict, problems)


def check_site(facts: SiteFacts, read_limits: ReadLimits, problems: Problems) -> None:
    """Check one site at each moment of a deploy. `read_limits` is called only if something is overbooked."""
    moments = SiteMoments(facts)
    afterwards = overbooking.find(moments.afterwards())
    is_running = bool(facts.state or facts.live or facts.unread)
    meanwhile = overbooking.find(moments.meanwhile()) if is_running else []
    for warning in _at_the_next_start(facts):
        problems.warn(facts.site.path, warning)
    if not (afterwards or meanwhile):
        return
    today = overbooking.find(moments.today(read_limits())) if is_running else []
    excess_today = {found.key: found.excess for found in today}

    def is_worse(found: Overbooking) -> bool:
        return found.key not in excess_today or found.excess > excess_today[found.key]

    # Whether an account admits a new or a changed stream depends on the request, so the plan's own checks judge that.
    lowered = {found.key: found for found in meanwhile if is_worse(found)}
    refused = [one for one in afterwards if is_worse(one) and (one.rule != overbooking.ACCOUNT or one.key in lowered)]
    for found in _most_telling(refused):
        problems.add(_path(facts.site, found), f"{found.figures} {found.fix}")
    if refused:
        return
    for found in _most_telling(lowered.values()):
        message = f"until this deploy changes the streams, {found.figures} {_LIMITS_COME_FIRST}"
        problems.add(_path(facts.site, found), message)
    for found in _most_telling([one for one in afterwards if one.key not in lowered]):
        harm = f" {_BEYOND_ITS_ACCOUNT}" if found.rule == overbooking.ACCOUNT else ""
        excuse = "" if is_worse(found) else " This deploy does not make that worse."
        problems.warn(_path(facts.site, found), f"{found.figures}{harm}{excuse} {found.fix}")


def _most_telling(found: Collection[Overbooking]) -> list[Overbooking]:
    """A random start is not worth a word about a store that is too small in a plainer way."""
    too_small = {one.storage for one in found if one.rule in (overbooking.STORE, overbooking.PROMISES)}
    return [one for one in found if one.rule != overbooking.RANDOM_START or one.storage not in too_small]


def _path(site: Site, found: Overbooking) -> str:
    is_of_account = found.rule in (overbooking.ACCOUNT, overbooking.RANDOM_START)
    return f"{site.path}.accounts.{found.subject}.jetstream" if is_of_account else site.path


def _at_the_next_start(facts: SiteFacts) -> Iterator[str]:
    """Warn of a store that the server sized itself. At its next start, what it stores counts as disk that is taken."""
    inspections = facts.inspections or {}
    is_declared = any(
        "file" in found.store_limits or "file" in store_limits.in_settings(facts.hosts[name].settings)
        for name, found in inspections.items()
    )
    if not facts.state or not inspections or is_declared:
        return
    for node in facts.state.nodes.values():
        least = max(node.file.limit - int(node.file.used * _SHARE_OF_FREE_DISK), 0)
        if node.file.reserved > least:
            yield (
                f"{node.name} has no jetstream.max_file_store, so each start sets it to three quarters of the free "
                f"disk. With {size_text(node.file.used)} stored, the next start can lower it from "
                f"{size_text(node.file.limit)} to {size_text(least)}. Its streams reserve "
                f"{size_text(node.file.reserved)}, so that start could fail or leave streams out. Set the limit."
            )
