"""What the controller gets to know of a spliced config."""

from __future__ import annotations

from ..audit.from_conf import outline_of
from ..audit.outline import to_json
from ..conf.nodes import Document
from ..nats.versions import Version
from ..targets.splice.regions import is_ours, lines_in_other
from .messages import Spliced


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
