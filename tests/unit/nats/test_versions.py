"""Every server version that the code compares with is a row of the version table."""

import re
from pathlib import Path

import pytest

PLUGINS = Path(__file__).resolve().parents[3] / "plugins"
TABLE = "module_utils/_core/nats/versions.py"
VERSION_NUMBER = re.compile(r"""\bVersion(\.parse)?\(\s*(major=|["']v?)?\d""")


def test_only_the_version_table_holds_version_numbers():
    files = [path for path in PLUGINS.rglob("*.py") if VERSION_NUMBER.search(path.read_text())]
    assert {path.relative_to(PLUGINS).as_posix() for path in files} == {TABLE}


@pytest.mark.parametrize(
    "code", ["Version(2, 14)", "versions.Version(\n    2, 14\n)", "Version(major=2, minor=14)", 'Version.parse("2.14")']
)
def test_the_search_finds_each_way_to_write_a_version(code):
    assert VERSION_NUMBER.search(code)
