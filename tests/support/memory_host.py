"""A host whose files are real, and whose nats-server is a few attributes.

The collection's own host code stages, writes and puts back its configs. Only the service, the monitoring port and the
binary are replaced.
"""

from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from ansible_collections.leafwright.nats.plugins.module_utils._ansible import host_steps
from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import JobFailure
from ansible_collections.leafwright.nats.plugins.module_utils._core.base import codec
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.messages import CLASSES
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._host import glance, server
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from ansible_collections.leafwright.nats.plugins.module_utils._host.services import Service

NO_ROUTE = JobFailure("No route to host", offline=True)


class MemoryHost(Service):
    """`events` is shared by all hosts, and gets a line such as `hub reload` for whatever happens to a server."""

    def __init__(self, name, directory, events):
        self.name = name
        self.config_file = Path(directory, name, "nats.conf")
        self.variables = {
            "ansible_host": f"{name}.example",
            "nats_server_binary": str(Path(directory, "nats-server")),
            "nats_server_service": "process",
            "nats_server_config_file": str(self.config_file),
            "nats_server_data_dir": str(Path(directory, name, "data")),
        }
        self.version = Version(2, 14, 6)
        self.is_reachable = True
        self.refuses_reloads = False
        # What the binary says of a config that it refuses.
        self.config_error = ""
        # The steps that the host has been asked to take, and what is to happen once, just before one of them.
        self.asked = []
        self.before = {}
        # The config that the server runs, or None while it is stopped.
        self.loaded = None
        self._events = events
        self._starts = 0
        self._varz = {}
        self._log = []

    def run_module(self, module, order, step="glance"):
        if not self.is_reachable:
            return NO_ROUTE
        self.asked.append(step)
        self.before.pop(step, lambda: None)()
        request = codec.loads(order, CLASSES)
        self.host = getattr(request, "host", request)
        seams = {"service_of": lambda _host: self}
        monitor = self._monitor()
        with (
            mock.patch.multiple(
                glance, version_of=lambda _program: self.version, read_page=lambda *_arguments: monitor.varz(), **seams
            ),
            mock.patch.multiple(server, Monitor=lambda *_arguments: monitor, **seams),
            mock.patch.object(server.Server, "_test", lambda *_arguments: (not self.config_error, self.config_error)),
        ):
            try:
                if module == "estate_glance":
                    return codec.dumps(glance.glance(request))
                return codec.dumps(host_steps.answer(step, server.Server, request))
            except Failure as failure:
                return JobFailure(str(failure))

    def edit_config(self, line):
        self.config_file.write_text(f"{self.config_file.read_text()}{line}\n")

    def instance(self):
        return self._starts if self.loaded else None

    def working_directory(self):
        return str(self.config_file.parent)

    def start(self, program):
        self._events.append(f"{self.name} start")
        self._starts += 1
        self._load()
        flags = self.loaded.get("feature_flags", {})
        self._varz.update(version=str(self.version), feature_flags=flags, start=self._varz["config_load_time"])

    def stop(self):
        if self.loaded:
            self._events.append(f"{self.name} stop")
        self.loaded = None

    def reload(self):
        if self.refuses_reloads:
            self._log.append("[ERR] Failed to reload server configuration: not supported")
        else:
            self._events.append(f"{self.name} reload")
            self._load()

    def follow_log(self):
        first = len(self._log)
        return lambda: "\n".join(self._log[first:])

    def _load(self):
        document = parse_file(self.config_file)
        self.loaded = document.data
        self._varz = {
            **self._varz,
            "server_id": self.name,
            "port": self.host.port,
            "config_digest": document.digest,
            "config_load_time": datetime.now(timezone.utc).isoformat().replace("+00:00", "Z"),
            "leaf": {"port": self.loaded.get("leafnodes", {}).get("port")},
        }

    def _monitor(self):
        return SimpleNamespace(
            varz=lambda: self._varz if self.loaded else None,
            is_ready=lambda: bool(self.loaded),
            server_id=lambda: self.name if self.loaded else None,
        )
