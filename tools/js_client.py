"""Install the pinned JavaScript client, which the tests use as a second judge of copied buckets and of apps."""

from __future__ import annotations

import filecmp
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PINS = ROOT / "requirements" / "js"
HOME = ROOT / ".dev" / "js"


def installed() -> Path:
    """The directory that holds node_modules, filled on first use and when the pins change."""
    done = HOME / "installed.json"
    if not done.exists() or not filecmp.cmp(done, PINS / "package-lock.json", shallow=False):
        shutil.copytree(PINS, HOME, dirs_exist_ok=True)
        subprocess.run(["npm", "ci", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=HOME, check=True)
        shutil.copy(PINS / "package-lock.json", done)
    return HOME


if __name__ == "__main__":
    print(installed())
