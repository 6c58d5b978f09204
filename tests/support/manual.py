"""The manual's pages, and the examples in them."""

import re

import yaml

from tests.support.ansible import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def opening_yaml(page):
    return yaml.safe_load(blocks(f"docs/{page}.md", "yaml")[0])


TOPOLOGIES = {
    f"{page.name} {number}": text
    for page in PAGES
    for number, text in enumerate((one for one in blocks(page, "yaml") if re.search(r"(?m)^nats_topology:$", one)), 1)
}
