"""Tell the user what a deploy can still do while some hosts of a site cannot be reached."""

from __future__ import annotations

from collections.abc import Collection

from ..base.errors import listing
from ..topology.model import Site


def way_on(site: Site, unreachable: Collection[str]) -> str:
    limit = "--limit '" + ",".join(f"!{name}" for name in sorted(unreachable)) + "'"
    names = listing(sorted(unreachable))
    if len(unreachable) < len(site.hosts):
        return (
            f"To go on without {names}, add {limit}. The other hosts of {site.name} then take every change that a "
            "reload can make. Streams, consumers and links are changed as long as most of the site's servers run, and "
            f"a rolling restart is refused until all do. Deploy again once {names} can be reached."
        )
    if site.is_hub:
        condition = "Its leaves cannot be deployed without it, so bring it back first."
        if not site.run_on_host:
            condition += f" If NATS still runs there, add {limit} to deploy the other sites meanwhile."
        return f"No host of the hub {site.name} answers. {condition}"
    return f"No host of {site.name} answers. Bring it back, or add {limit} to deploy the other sites meanwhile."
