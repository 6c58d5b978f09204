"""What a config remembers in its comments, so that an edge that is out of sight keeps its login and its grants.

This is a stored format. Each line is `# leafwright: <kind> <words>`, and unknown kinds are passed over.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..grants.rendering import Rendering
from ..nats.subject_table import LINK_KINDS
from ..topology.model import Site, Topology, Wiring
from ..topology.objects import Address

FORMAT = "format 1"


def lines_for(rendering: Rendering, site: Site, certificates: str) -> Iterator[str]:
    """`certificates` is a digest of the TLS files: a renewal changes the config, and so brings a reload."""
    yield FORMAT
    if certificates:
        yield f"certificates {certificates}"
    neighbours = [site] if len(site.hosts) > 1 else []
    if site.hub:
        neighbours.append(rendering.topology.sites[site.hub])
    for other in (*neighbours, *rendering.leaves[site.name]):
        yield neighbour_line(other)
    yield from (f"old-leaf {leaf.name}" for leaf in rendering.leaves[site.name] if leaf.name in rendering.old_leaves)
    yield from map(link_line, rendering.links_through[site.name])


def neighbour_line(site: Site) -> str:
    return f"member {site.fleet} {site.name}" if site.fleet else f"site {site.name}"


def login_line(user: str, kind: str, digest: str) -> str:
    """For a leaf whose login shows no password in the config."""
    return f"login {user} {kind} {digest}"


def logins_in(lines: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The kind and the digest of each such login, by its user."""
    logins = (line.split(" ") for line in lines if line.startswith("login "))
    return {words[1]: (words[2], words[3]) for words in logins if len(words) == 4}


def old_leaves_in(lines: Iterable[str]) -> set[str]:
    return {line.removeprefix("old-leaf ") for line in lines if line.startswith("old-leaf ")}


def link_line(link: Wiring) -> str:
    ends = f"{link.origin} {link.target} {link.api_prefix} {link.consumer} {link.deliver}"
    return f"link {link.owner} {link.kind} {ends} {'narrow' if link.narrow_reply else 'wide'}"


@dataclass
class GrantRecord:
    """The records of one site's hosts."""

    members: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    sites: set[str] = field(default_factory=set)
    links: dict[tuple[object, ...], Wiring] = field(default_factory=dict)

    def read(self, lines: Iterable[str]) -> None:
        for kind, *words in (line.split(" ") for line in lines):
            if kind == "member" and len(words) == 2 and re.fullmatch(r"[\w-]+", words[1]):
                self.members[words[0]].add(words[1])
            elif kind == "site":
                self.sites.update(words)
            elif kind == "link" and len(words) == 8 and words[1] in LINK_KINDS:
                owner, link_kind, origin, copy, api_prefix, consumer, deliver, reply = words
                if origin.count("/") == copy.count("/") == 2:
                    ends = Address(*origin.split("/")), Address(*copy.split("/"))
                    link = Wiring(link_kind, *ends, api_prefix, consumer, deliver, owner, reply == "narrow")
                    self.links[link.identity] = link


def trusted_members(hubs: Mapping[str, str], records: Mapping[str, GrantRecord]) -> dict[str, set[str]]:
    """Only a fleet's own hub can vouch for a member. Any other file is in the hands of whoever holds that site."""
    return {fleet: set(records[hub].members.get(fleet, ())) for fleet, hub in hubs.items() if hub in records}


def trusted_links(topology: Topology, records: Mapping[str, GrantRecord]) -> dict[tuple[object, ...], Wiring]:
    """The links that each inspected site on their route records itself, or has on the word of its hub.

    Otherwise an edge could write itself a grant on its hub.
    """
    routes, trusted = topology.routes, {}
    # Hubs sort last, so their entry overwrites a leaf's.
    for site in sorted(records, key=lambda name: topology.sites[name].is_hub):
        for identity, link in records[site].links.items():
            inspected = routes.sites_on(link) & records.keys()
            agreeing = {name for name in inspected if identity in records[name].links}
            if site in inspected and all(agreeing.intersection(routes.ancestry(name)) for name in inspected):
                trusted[identity] = link
    return trusted
