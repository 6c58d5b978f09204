"""A stand-in for a container: a server in a mount namespace of its own, which sees its config only through a mount."""

import shlex
import subprocess

import pytest

from tools.servers import binary

_UNSHARE = ["unshare", "--mount", "--map-root-user"]


def contain(estate, name, version, single_file):
    """Give a host the container service and no program."""
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    variables, home = estate.host(name), estate.directory / name
    inside = estate.directory / f"inside-{name}"
    inside.mkdir(parents=True)
    (inside / "nats.conf").touch()
    mounted = [home / "nats.conf", inside / "nats.conf"] if single_file else [home, inside]
    server = [binary(version), "-c", inside / "nats.conf"]
    script = f"mount --bind {shlex.join(map(str, mounted))} && exec {shlex.join(map(str, server))}"
    variables.update(
        nats_server_binary="/no/such/program",
        nats_server_service="container",
        nats_server_restart_command=f"""
            if [ -s nats.pid ] && grep -qs {shlex.quote(str(inside))} /proc/$(cat nats.pid)/cmdline; then
                kill $(cat nats.pid)
                while grep -qs . /proc/$(cat nats.pid)/cmdline; do sleep 0.1; done
                sleep 0.2
            fi
            setsid {shlex.join([*_UNSHARE, "sh", "-c", script])} >>container.log 2>&1 &
            echo $! >nats.pid
        """,
    )
