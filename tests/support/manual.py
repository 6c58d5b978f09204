"""The manual's pages, and the examples in them."""

import re

import yaml

from tests.support.ansible import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def opening_yaml(page):
    return yaml.safe_load(blocks(f"docs/{page}.md", "yaml")[0])


def yaml_under(page, heading):
    """The YAML examples of one section of a page."""
    section = (ROOT / f"docs/{page}.md").read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [yaml.safe_load(text) for text in re.findall(r"^```yaml\n(.*?)^```", section, re.MULTILINE | re.DOTALL)]


TOPOLOGIES = {
    f"{page.name} {number}": text
    for page in PAGES
    for number, text in enumerate((one for one in blocks(page, "yaml") if re.search(r"(?m)^nats_topology:$", one)), 1)
}
