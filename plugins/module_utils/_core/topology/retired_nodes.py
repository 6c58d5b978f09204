"""Work out which nodes a cluster's `retired` names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base.errors import Problems
from . import derived_names


class Retired(NamedTuple):
    """`nodes` has every retired name, and `hosts` those that the inventory has."""

    nodes: tuple[str, ...]
    hosts: tuple[str, ...]


def find(
    entries: Sequence[str],
    site_hosts: Sequence[str],
    hosts_of: Callable[[Sequence[str]], Sequence[str]],
    path: str,
    problems: Problems,
) -> Retired:
    """Resolve each entry to hosts of the inventory. Any other entry is the name of a node that has left the inventory.

    Such an entry is no mistake, since it may stay in the file. So only what is plainly meant for a host is refused.
    """
    by_server_name = {derived_names.token(host): host for host in site_hosts}
    hosts: set[str] = set()
    others: set[str] = set()
    for entry in (entry.strip() for entry in entries):
        if entry in by_server_name:
            hosts.add(by_server_name[entry])
        elif matched := hosts_of([entry]):
            hosts.update(matched)
        elif meant := [host for host in site_hosts if _may_stand_for(entry, host)]:
            problems.add(path, f"there is no host '{entry}'. Did you mean '{meant[0]}'?")
        elif "," in entry or " " in entry:
            problems.add(path, f"'{entry}' is not the name of one node. Write a list, such as [hub-2, hub-5].")
        elif entry:
            others.add(entry)
    return Retired(tuple(sorted(hosts | others)), tuple(sorted(hosts)))


def _may_stand_for(entry: str, host: str) -> bool:
    """Tell whether an entry differs from a host's name only by case, or by the domain that one of the two has."""
    entry = entry.lower()
    host = host.lower()
    return entry == host or host.startswith(f"{entry}.") or entry.startswith(f"{host}.")
