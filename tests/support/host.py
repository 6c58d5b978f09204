"""One host's steps, taken in this process as its module would take them, on a real server."""

import os
import signal
import subprocess
from dataclasses import replace

from ansible_collections.leafwright.nats.plugins.module_utils._ansible.host_steps import answer
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.messages import HostRequest
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.stamps import HEADER
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._host.server import Server
from ansible_collections.leafwright.nats.plugins.module_utils._host.services import end_server
from ansible_collections.leafwright.nats.plugins.module_utils._host.spliced import SplicedServer
from tests.support.server import monitor
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST, binary


class LocalHost:
    """Replace `host` to change its variables. `process` is the server, if it was started by hand."""

    def __init__(self, directory, version=NEWEST):
        self.directory, self.config, self.process = directory, directory / "nats.conf", None
        self.host = Host(
            "hub",
            "127.0.0.1",
            binary=str(binary(version)),
            port=free_port(),
            monitor_port=free_port(),
            config_file=str(self.config),
            data_dir=str(directory / "data"),
            pid_file=str(directory / "nats.pid"),
            service="process",
        )
        self.url = f"nats://127.0.0.1:{self.host.port}"

    def set(self, **variables):
        self.host = replace(self.host, **variables)

    def text(self, body):
        return (
            f'listen: "127.0.0.1:{self.host.port}"\nhttp: "127.0.0.1:{self.host.monitor_port}"\n'
            f'pid_file: "{self.host.pid_file}"\nlame_duck_grace_period: "50ms"\n{body}\n'
        )

    def whole(self, body="", jetstream=""):
        """An order for a config of the collection's, with its store in the data directory."""
        store = f'jetstream {{ store_dir: "{self.host.data_dir}"\n{jetstream} }}'
        return HostRequest(self.host, text=HEADER + self.text(f"{store}\n{body}"))

    def splice(self, additions):
        return HostRequest(replace(self.host, config_mode="splice"), additions=additions)

    def start_by_hand(self, body, *flags):
        self.config.write_text(self.text(body))
        command = [self.host.binary, "-c", self.config, *flags]
        self.process = subprocess.Popen(command, cwd=self.directory, stderr=subprocess.DEVNULL)
        wait_for(lambda: self.monitor("healthz?js-enabled-only=true"), "the start")

    def stop_by_hand(self):
        self.process.terminate()
        self.process.wait()

    def reload_by_hand(self):
        loaded = self.monitor()["config_load_time"]
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.monitor()["config_load_time"] != loaded, "the reload")

    def step(self, step, order):
        return answer(step, Server if order.additions is None else SplicedServer, order)

    def inspected(self, order):
        return replace(order, files_digest=self.step("inspect", order).files_digest)

    def deploy(self, order, step="apply"):
        """Inspect, stage and apply an order. Returns what was done."""
        order = self.inspected(order)
        self.step("stage", order)
        return self.step(step, order).proposal

    def monitor(self, page="varz"):
        return monitor(self.host.monitor_port, page)

    def close(self):
        end_server(os.path.basename(self.host.config_file), self.host.pid_file)
        if self.process:
            self.process.kill()
            self.process.wait()
