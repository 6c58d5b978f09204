"""An inventory of loopback servers in a scratch directory, and the cost of playbooks against it."""

from __future__ import annotations

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt.nkeys import password
from ansible_collections.leafwright.nats.plugins.module_utils._host.services import end_server
from tools.loopback import free_port
from tools.servers import ROOT, binary

from .measuring import Cost

PING = [{"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]


class Rig:
    def __init__(self, directory: Path) -> None:
        self.directory, self.secret = directory, secrets.token_hex(32)
        self.hosts: dict[str, dict[str, Any]] = {}
        self.output = ""
        self.write("ping.yml", PING)

    def add_hosts(self, *names: str) -> None:
        for name in names:
            home = self.directory / "run" / name
            self.hosts[name] = {
                **{f"nats_server_{kind}port": free_port() for kind in ("", "leaf_", "cluster_", "monitor_")},
                "nats_server_config_file": str(home / "nats.conf"),
                "nats_server_data_dir": str(home / "data"),
                "nats_server_pid_file": str(home / "nats.pid"),
            }
        shared = {
            "ansible_connection": "local",
            "ansible_python_interpreter": sys.executable,
            "nats_secret": self.secret,
            "nats_server_binary": str(binary()),
            "nats_server_service": "process",
            "nats_server_address": "127.0.0.1",
            "nats_server_bind": "127.0.0.1",
        }
        edges = {"hosts": dict.fromkeys(name for name in self.hosts if name.startswith("edge"))}
        self.write("hosts.yml", {"all": {"hosts": self.hosts, "vars": shared, "children": {"edges": edges}}})

    def write(self, name: str, document: Any) -> None:
        (self.directory / name).parent.mkdir(exist_ok=True)
        (self.directory / name).write_text(yaml.safe_dump(document))

    def declare(self, case: str, topology: dict[str, Any]) -> None:
        """Each case is a second inventory source, so that its topology is in group_vars and costs no other case."""
        (self.directory / case).mkdir(exist_ok=True)
        self.write(f"{case}/hosts.yml", {"all": {"children": {"edges": None}}})
        self.write(f"{case}/group_vars/all.yml", {"nats_topology": topology})

    def play(self, playbook: str, case: str = "", *arguments: str, unchanged: bool = False) -> Cost:
        """Wall time, and the peak memory of the largest of its processes."""
        name = playbook if playbook.endswith(".yml") else f"leafwright.nats.{playbook}"
        sources = ["-i", "hosts.yml", *(["-i", f"{case}/hosts.yml"] if case else [])]
        paths = os.pathsep.join([str(ROOT / ".dev"), str(Path.home() / ".ansible" / "collections")])
        cost = self.run(
            [str(Path(sys.executable).with_name("ansible-playbook")), *sources, name, *arguments],
            ANSIBLE_COLLECTIONS_PATH=paths,
            ANSIBLE_PIPELINING="true",
        )
        if unchanged and "changed: [" in self.output:
            raise SystemExit(f"{self.output}\n{playbook} should have changed nothing.")
        return cost

    def raw(self, host: str, *arguments: str) -> Cost:
        """Run a job of raw_transfers.py in the account A of the site that has this host's name."""
        return self.run(
            [sys.executable, str(Path(__file__).with_name("raw_transfers.py")), *arguments],
            NATS_URL=f"nats://127.0.0.1:{self.hosts[host]['nats_server_port']}",
            NATS_USER="leafwright-A",
            NATS_PASSWORD=password(self.secret, f"account/{host}/A"),
        )

    def run(self, command: list[str], **environment: str) -> Cost:
        log = self.directory / "output.log"
        with log.open("w") as file:
            start = time.perf_counter()
            process = subprocess.Popen(
                command,
                cwd=self.directory,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
            _pid, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        self.output = log.read_text()
        if process.returncode:
            raise SystemExit(f"{self.output[-5000:]}\nThis command failed: {' '.join(command)}")
        return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


@contextmanager
def rig(*hosts: str) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="leafwright-bench-") as directory:
        built = Rig(Path(directory).resolve())
        built.add_hosts(*hosts)
        try:
            yield built
        finally:
            for host in built.hosts.values():
                end_server(host["nats_server_config_file"], host["nats_server_pid_file"])
