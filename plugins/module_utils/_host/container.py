"""A server in a container of any engine. The host has neither its program nor its process."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable

from .._core.base.errors import Failure
from .._core.base.units import SECOND
from .._core.topology.host_settings import Host
from .monitor import Monitor
from .services import Service, wait_until


class Container(Service):
    def __init__(self, host: Host, monitor: Callable[[], Monitor]) -> None:
        super().__init__(host)
        self._monitor, self._said = monitor, ""

    def instance(self) -> object:
        return self._monitor().server_id()

    def start(self, program: str) -> None:
        """The user's command stops the old server too."""
        before, seconds = self.instance(), self.host.timeout / SECOND
        try:
            done = subprocess.run(
                ["sh", "-c", self.host.restart_command],
                cwd=os.path.dirname(self.host.config_file),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Failure("nats_server_restart_command did not end. It has to leave the container running.") from None
        if done.returncode:
            raise Failure(f"nats_server_restart_command failed: {' '.join(done.stderr.split())[-300:]}.")
        if not wait_until(lambda: self.instance() not in (before, None), seconds):
            raise Failure(
                f"after nats_server_restart_command, no new server answers at {self.host.at(self.host.port)}. Check "
                "that the command restarts a running container too, and read the container's log."
            )

    def stop(self) -> None:
        pass

    def reload(self) -> None:
        """The server answers once it has reloaded, so there is nothing to wait for unless it drops our connection."""
        answer = self._monitor().ask("RELOAD", {})
        if answer is None:
            reason = "it has no system user with our login"
        elif "error" in answer:
            reason = answer["error"].get("description", "")
        else:
            reason = "it read another file. Check that this one is mounted" if answer else ""
        self._said = f"Failed to reload server configuration: {reason}" if reason else ""

    def follow_log(self) -> Callable[[], str]:
        return lambda: self._said
