"""The manual's pages, and the examples in them."""

import re
import textwrap
from typing import NamedTuple

import yaml

from tests.support.ansible import ROOT

DOCS = ROOT / "docs"
GUIDES = sorted([*DOCS.glob("tutorials/*.md"), *DOCS.glob("how-to/*.md")])
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("**/*.md"))]
_BLOCK_OR_HEADING = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$|^#+ (?P<heading>[^\n]*)",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    heading: str
    language: str
    text: str

    @property
    def edited_file(self):
        """The file that a YAML block names in its first line, if the block is an edit of one."""
        named = re.match(r"# (\S+\.yml)\n", self.text)
        return named[1] if named and self.language == "yaml" else None

    @property
    def commands(self):
        """Each command, with the lines of output that are shown for it."""
        text = self.text.replace("\\\n", "")
        if self.language == "sh":
            return [(line, []) for line in text.splitlines()]
        if self.language == "console":
            parts = [part.splitlines() for part in re.split(r"(?m)^\$ ", text)[1:]]
            return [(lines[0], lines[1:]) for lines in parts]
        return []


def blocks_of(path):
    heading = ""
    for found in _BLOCK_OR_HEADING.finditer(path.read_text()):
        if found["heading"]:
            heading = found["heading"]
        else:
            yield Block(heading, found["language"], textwrap.dedent(found["text"]))


def blocks(page, language):
    """The texts of a page's blocks. A page is named as under docs/, such as `how-to/restore`."""
    return [block.text for block in blocks_of(DOCS / f"{page}.md") if block.language == language]


def opening_yaml(page):
    return yaml.safe_load(blocks(page, "yaml")[0])


def yaml_under(page, heading):
    """The YAML examples of one section of a page."""
    section = [block for block in blocks_of(DOCS / f"{page}.md") if block.heading == heading]
    return [yaml.safe_load(block.text) for block in section if block.language == "yaml"]


def whole_topologies(path):
    """The examples that declare a topology, and are no edit of one."""
    texts = (block.text for block in blocks_of(path) if block.language == "yaml" and not block.edited_file)
    return [text for text in texts if re.search(r"(?m)^nats_topology:$", text)]


def merged(present, edit):
    """Apply an edit as a reader would: maps gain or change keys, and anything else is replaced."""
    if not (isinstance(present, dict) and isinstance(edit, dict)):
        return edit
    return {**present, **{key: merged(present.get(key), value) for key, value in edit.items()}}


def assert_shown(shown, printed):
    """Require each line that the manual shows in a command's output. Numbers and tags may differ, as may `…`."""

    def plain(text):
        return re.sub(r"\b[0-9a-f]{8,}|\d[\d.,]*", "0", " ".join(text.replace('\\"', '"').split()))

    output = plain(printed)
    missing = [line for line in shown if not re.search(".*".join(map(re.escape, plain(line).split("…"))), output)]
    assert not missing, f"{missing} is not in:\n{printed[-8000:]}"
