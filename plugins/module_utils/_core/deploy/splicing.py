"""What to add to one hand-written config, and what the controller gets to know of the result."""

from __future__ import annotations

from collections.abc import Mapping

from ..audit.from_conf import outline_of
from ..audit.outline import to_json
from ..conf.nodes import Document
from ..grants.rendering import Rendering
from ..nats.versions import ACK_FC_FLAG, READS_V2, Version
from ..targets.splice.additions import AUTO, AUTO_OFF, Additions
from ..targets.splice.regions import is_ours, lines_in_other
from ..topology.host_settings import Host
from ..topology.logins import Logins
from ..topology.model import Site
from ..topology.objects import Place
from .messages import Spliced


def additions_for(
    rendering: Rendering, logins: Logins, site: Site, host: Host, flags: Mapping[str, bool], recorded: list[str]
) -> Additions:
    blocks = {account: rendering.blocks.account(Place(site.name, account)) for account in sorted(site.accounts)}
    allow = {
        (account, logins.leaf(leaf).user, direction): tuple(entries)
        for leaf, account in rendering.leaf_connections(site)
        for direction in ("publish", "subscribe")
        if (entries := rendering.blocks.allowed(leaf, direction))
    }
    wishes: dict[str, bool | str] = dict(flags)
    if flags and site.subject_format == "auto":
        # Even writing `false` costs a restart, so a flag that is safe stays as its owner left it.
        readers = rendering.flags.reading_nodes(site.name)
        too_old = any(version and version < READS_V2 for node in readers for version in (node.version, node.running))
        wishes = {ACK_FC_FLAG: AUTO_OFF if too_old else AUTO}
    return Additions(
        exports={account: tuple(lists.get("exports", ())) for account, lists in blocks.items() if lists},
        imports={account: tuple(lists.get("imports", ())) for account, lists in blocks.items() if lists},
        allow=allow,
        flags=wishes,
        record=tuple(recorded) if rendering.links_through[site.name] else (),
        keep_unrestricted=host.keep_unrestricted,
    )


def outlined(document: Document, on_disk: Document, version: Version | None, name: str) -> Spliced:
    """The outline of the spliced `document`, with the line numbers that its owner sees while nothing is written."""
    config = outline_of(document, version, name)
    sources = [(flag, document.sources.get(flag.location.file)) for flag in config.flags]
    ours = tuple(flag.name for flag, source in sources if source and is_ours(source, flag.location.line))
    renumbered = {
        (file, number): line
        for file, source in document.sources.items()
        for number, line in enumerate(lines_in_other(source, on_disk.sources[file]), 1)
    }
    return Spliced(to_json(config, renumbered), ours)
