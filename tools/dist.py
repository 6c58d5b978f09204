"""Build the tarball, with the repository's address from REPOSITORY or from git's remote."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import yaml

ROOT = Path(__file__).resolve().parents[1]


def web_address(remote: str) -> str:
    """A remote as a URL for a browser, without any login. It is empty for a local path."""
    parts = urlsplit(re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", remote.strip()))
    port = f":{parts.port}" if parts.port and parts.scheme == "https" else ""
    return f"https://{parts.hostname}{port}{parts.path.removesuffix('.git')}" if parts.hostname else ""


def build(output: Path) -> None:
    manifest = yaml.safe_load((ROOT / "galaxy.yml").read_text())
    remote = subprocess.run(
        ["git", "remote", "get-url", "origin"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    manifest["repository"] = os.environ.get("REPOSITORY") or web_address(remote.stdout) or manifest["repository"]
    with tempfile.TemporaryDirectory() as scratch:
        hidden = shutil.ignore_patterns(*(pattern for pattern in manifest["build_ignore"] if pattern.startswith(".")))

        def hidden_at_the_top(directory: str, names: list[str]) -> set[str]:
            """The example estate has hidden files that users need."""
            return hidden(directory, names) if Path(directory) == ROOT else set()

        shutil.copytree(ROOT, scratch, symlinks=True, ignore=hidden_at_the_top, dirs_exist_ok=True)
        Path(scratch, "galaxy.yml").write_text(yaml.safe_dump(manifest))
        galaxy = Path(sys.executable).with_name("ansible-galaxy")
        subprocess.run([galaxy, "collection", "build", "--force", "--output-path", output, scratch], check=True)


if __name__ == "__main__":
    build(ROOT / "dist")
