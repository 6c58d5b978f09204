"""The manual's pages, and the examples in them."""

import re

from tests.support.ansible import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


TOPOLOGIES = {
    f"{page.name} {number}": text
    for page in PAGES
    for number, text in enumerate((one for one in blocks(page, "yaml") if re.search(r"(?m)^nats_topology:$", one)), 1)
}
