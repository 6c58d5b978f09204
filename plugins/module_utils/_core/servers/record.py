"""What a config remembers in its comments, so that an edge that is out of sight keeps its login and its grants.

This is a stored format. Each line is `# leafwright: <kind> <words>`, and unknown kinds are passed over.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..needs import LINK_KINDS
from ..objects import Address
from ..topology.model import Site, Wiring

FORMAT = "format 1"


def lines_for(neighbours: Iterable[Site], links: Iterable[Wiring], certificates: str) -> Iterator[str]:
    """`certificates` is a digest of the TLS files: a renewal changes the config, and so brings a reload."""
    yield FORMAT
    if certificates:
        yield f"certificates {certificates}"
    for site in neighbours:
        yield f"member {site.fleet} {site.name}" if site.fleet else f"site {site.name}"
    for link in links:
        ends = f"{link.origin} {link.target} {link.api_prefix} {link.consumer} {link.deliver}"
        yield f"link {link.owner} {link.kind} {ends} {'narrow' if link.narrow_reply else 'wide'}"


@dataclass
class Memory:
    """The records of all inspected hosts together."""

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
                    self.links[link.essence] = link
