"""Build the manual as a web site, or only check its links. Any warning of Sphinx, such as a broken link, fails."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ROOT / ".dev" / "site-source"
SETTINGS = ROOT / "tools" / "sphinx"
SITE = ROOT / "dist" / "site"
# `make lint-docs` and `make docs` unpack the built collection here.
COLLECTIONS = ROOT / ".dev" / "built"
# The pages keep their paths, so a link that works in the repository works on the site.
COPIED_DIRECTORIES = ("docs", "examples")
COPIED_FILES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE")
MODULE_PAGES = "collections/leafwright/nats/index"


def navigation(has_module_pages: bool) -> str:
    """Make the sidebar from the manual's table of contents: one group for each heading that lists pages."""
    groups = {"": ["docs/README"]}
    for section in re.split(r"(?m)^#+ ", (ROOT / "docs" / "README.md").read_text()):
        links = re.findall(r"(?m)^- \[.*?\]\((.*?)\.md\)", section)
        if links:
            groups[section.partition("\n")[0]] = [os.path.normpath(f"docs/{link}") for link in links]
    if has_module_pages:
        groups["Every option"] = [f"Modules, filters and roles <{MODULE_PAGES}>"]
    trees = []
    for caption, pages in groups.items():
        options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
        trees.append("\n".join(["```{toctree}", *options, *pages, "```"]))
    return "\n\n".join(trees)


def copy_pages() -> None:
    shutil.rmtree(SOURCE, ignore_errors=True)
    for name in COPIED_DIRECTORIES:
        shutil.copytree(ROOT / name, SOURCE / name, ignore=shutil.ignore_patterns("run", "backups", "creds"))
    for name in COPIED_FILES:
        shutil.copy(ROOT / name, SOURCE / name)
    # The sidebar leaves out the pages that only point to others, and the example's own README.
    pointers = [page for page in SOURCE.glob("docs/*.md") if "This page has moved." in page.read_text()]
    for page in [*pointers, SOURCE / "examples" / "estate" / "README.md"]:
        page.write_text(f"---\norphan: true\nnosearch: true\n---\n{page.read_text()}")


def write_module_pages() -> None:
    antsibull = Path(sys.executable).with_name("antsibull-docs")
    destination = (SOURCE / MODULE_PAGES).parent
    destination.mkdir(parents=True, mode=0o755)
    settings = ["--config-file", str(SETTINGS / "antsibull.cfg")]
    options = ["--use-current", "--squash-hierarchy", "--fail-on-error", "--dest-dir", str(destination)]
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS)}
    subprocess.run([antsibull, *settings, "collection", *options, "leafwright.nats"], env=environment, check=True)


def build(only_check: bool) -> int:
    copy_pages()
    if not only_check:
        write_module_pages()
    with (SOURCE / "README.md").open("a") as front_page:
        front_page.write(f"\n{navigation(has_module_pages=not only_check)}\n")
    output = SOURCE / "_checked" if only_check else SITE
    shutil.rmtree(output, ignore_errors=True)
    options = ["--quiet", "--fail-on-warning", "--builder", "dummy" if only_check else "html"]
    paths = [
        "--conf-dir",
        str(SETTINGS),
        "--doctree-dir",
        str(SOURCE / "_trees"),
        str(SOURCE),
        str(output),
    ]
    return subprocess.run([sys.executable, "-m", "sphinx", *options, *paths], check=False).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-check", action="store_true", help="check the links, and write no site")
    sys.exit(build(parser.parse_args().only_check))
