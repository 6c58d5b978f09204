"""`make demo`, as the README tells it."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.ansible import ROOT, environment
from tools.loopback import wait_for


def processes_under(directory):
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [command.parent.name] * (f"{directory}/".encode() in command.read_bytes())
        except OSError:
            continue
    return found


@pytest.mark.matrix
def test_the_demo_copies_down_each_link_switches_names_the_broken_grant_and_cleans_up(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = environment(tmp_path, TMPDIR=str(scratch))
    done = subprocess.run(["make", "--no-print-directory", "demo"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    planned, loaded, replaced, switched, apps, broken = re.split(r"\n[2-6]\. ", done.stdout)
    assert re.search(r"\+ link +ams-orders", planned)
    assert re.findall(r"caught_up .* holds (\d+) messages", replaced) == ["800", "800", "400"]
    copies = re.findall(r"(\S+) +caught_up .* holds 400 messages, ([\d.]+) MB", loaded)
    assert [name for name, size in copies if float(size) > 6] == ["ams-orders", "analytics", "catalog"]
    total, at_hub, at_edge = re.search(r"got (\d+) acknowledged: (\d+) at hub, then (\d+) at ams", switched).groups()
    assert min(int(at_hub), int(at_edge)) > 0
    ends = re.findall(r"(\w+)/\S+ +(primary|mirror) +holds (\d+) of (\d+) acknowledged", switched)
    assert ends == [("ams", "primary", total, total), ("hub", "mirror", total, total)]
    assert "billing acknowledged 400 orders" in apps
    assert 'permissions violation for publish to "$js.api.stream.purge.orders_copy"' in apps
    assert sorted(re.findall(r"(\S+) +caught_up", broken)) == ["ams-orders", "catalog", "payments"]
    assert re.findall(r"missing: (\w+), \$JS\.FC\..*ANALYTICS", broken) == ["flow_control"]
    assert not processes_under(scratch)
    assert not list(scratch.glob("leafwright-demo-*"))


@pytest.mark.matrix
def test_an_interrupted_demo_leaves_no_server_behind(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = environment(tmp_path, TMPDIR=str(scratch), PYTHONPATH=str(ROOT / ".dev"))
    with subprocess.Popen([sys.executable, "-m", "tools.demo"], cwd=ROOT, env=env, stdout=subprocess.DEVNULL) as demo:
        wait_for(lambda: list(scratch.glob("*/run/*/nats.pid")), "a server to start", timeout=120)
        demo.send_signal(signal.SIGINT)
    assert demo.returncode == 130
    wait_for(lambda: not processes_under(scratch), "the servers to end")
    assert not list(scratch.glob("leafwright-demo-*"))


def test_without_a_recent_python_the_demo_says_what_it_needs(tmp_path):
    (tmp_path / "requirements").mkdir()
    (tmp_path / "requirements" / "dev.txt").touch()
    command = ["make", "--file", ROOT / "Makefile", "demo", "PYTHON=python-of-no-version"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert "needs Python 3.11 or later" in done.stderr
    assert not (tmp_path / ".venv").exists()
