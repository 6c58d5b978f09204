"""What a user installs."""

import subprocess
import tarfile

import pytest

from tests.support import packaging
from tests.support.ansible import ANSIBLE_BIN
from tests.support.client import LOAD

TOPOLOGY = {
    "sites": {
        "hub": {"hosts": ["hub"], "accounts": ["A", "B"]},
        "edge": {"hosts": ["edge"], "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}},
    },
    "streams": {"edge/L/O": {"subjects": ["o"], "retention": "workqueue"}, "hub/B/C": {}},
    "links": {"up": {"from": "edge/L/O", "to": "hub/B/C"}},
}


@pytest.mark.parametrize("source", [packaging.tarball, pytest.param(packaging.git_url, marks=pytest.mark.matrix)])
def test_an_installed_collection_runs_the_main_job(estate, source):
    env = packaging.install(estate.directory, source(estate.directory))
    estate.topology = TOPOLOGY
    output = estate.deploy("-vv", env=env).output
    assert f"task path: {estate.directory}/collections/" in output
    assert estate.verdicts == {"up": "caught_up"}
    estate.client("edge/L").publish("o")
    copy = estate.client("hub/B")
    copy.wait_for_count("C", LOAD)
    assert copy.numbers("C") == list(range(LOAD))


def test_the_tarball_holds_only_what_users_need(tmp_path):
    with tarfile.open(packaging.tarball(tmp_path)) as archive:
        names = [member.name for member in archive if not member.isdir()]
    directories = {name.partition("/")[0] for name in names if "/" in name}
    assert directories == {"changelogs", "docs", "examples", "extensions", "meta", "playbooks", "plugins", "roles"} | (
        directories & {"schemas"}
    )
    files = {name for name in names if "/" not in name}
    assert {name for name in files if not name.endswith(".md")} == {
        ".ansible-lint",
        "FILES.json",
        "LICENSE",
        "MANIFEST.json",
    }
    assert {name.split("/")[2] for name in names if name.startswith("extensions/")} == {"rehearsal"}
    assert not [name for name in names if "__pycache__" in name or "/run/" in name]


@pytest.mark.parametrize(
    ("client", "complaint"),
    [
        ("raise ModuleNotFoundError('No module', name='nats')", "nats cannot be imported"),
        ("__version__ = '2.1.7'", "2.1.7 is installed"),
    ],
    ids=["missing", "old"],
)
def test_a_missing_or_old_nats_py_gives_the_command_that_fixes_it(estate, client, complaint):
    package = estate.directory / "shadow" / "nats" / "aio"
    package.mkdir(parents=True)
    for empty in (package, package.parent):
        (empty / "__init__.py").touch()
    (package / "client.py").write_text(client)
    estate.topology = TOPOLOGY
    output = estate.deploy(ok=False, env={"PYTHONPATH": str(estate.directory / "shadow")}).output
    assert complaint in output
    python = output.partition("Run: ")[2].partition(" -m pip install --upgrade 'nats-py[nkeys]'")[0]
    prefix = subprocess.run([python, "-c", "import sys; print(sys.prefix)"], capture_output=True, text=True).stdout
    assert prefix.strip() == str(ANSIBLE_BIN.parent)
    assert not estate.config("hub").exists()
