"""Start, stop and signal the server, as a systemd unit or as a plain process."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable

from .._core.base.errors import Failure
from .._core.base.units import SECOND
from .._core.topology.host_settings import Host
from . import files


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Service:
    """A server that something else runs. It can only be looked at."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def pid(self) -> int | None:
        return None

    def instance(self) -> object:
        """Something that is new at each start, and None while the server does not run."""
        return self.pid()

    def program_in_use(self) -> str:
        """The binary to go back to."""
        return ""

    def working_directory(self) -> str:
        """Where the server's relative paths start."""
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{self.pid()}/cwd")
        return os.path.dirname(self.host.config_file)

    def keeps_its_store(self, is_named_in_config: bool) -> bool:
        """Whether the next start uses the present store, by a flag or by a default that only the service knows."""
        return not is_named_in_config

    def start(self, program: str) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def stop_for_good(self) -> None:
        """Stop the server where that is ours to do, and see that no boot starts it again."""

    def reload(self) -> None:
        raise NotImplementedError

    def follow_log(self) -> Callable[[], str]:
        """A way to read what the server logs from now on."""
        return str

    def _switches(self) -> bool:
        return not self.host.binary and os.path.islink(self.host.install_link)

    def _switch_to(self, program: str) -> None:
        """The link moves at the restart and not at the installation, so that a crash in between changes nothing."""
        if program and program != self.host.install_link and self._switches():
            files.point(self.host.install_link, program)


class Process(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._log = os.path.join(host.data_dir, "nats-server.log")
        self._child: subprocess.Popen[bytes] | None = None

    def pid(self) -> int | None:
        # A server that has just started rewrites its pid file, which is empty for that instant.
        if self._child:
            return self._child.pid if self._child.poll() is None else None
        text = (files.read(self.host.pid_file) or b"").strip()
        # After a reboot the number may belong to something else, which must never get our signals.
        name = os.path.basename(self.host.config_file)
        return int(text) if text.isdigit() and name in _command_of(int(text)) else None

    def program_in_use(self) -> str:
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{self.pid()}/exe")
        return ""

    def keeps_its_store(self, is_named_in_config: bool) -> bool:
        return False

    def start(self, program: str) -> None:
        self._switch_to(program)
        os.makedirs(self.host.data_dir, 0o700, exist_ok=True)
        os.makedirs(os.path.dirname(self.host.pid_file), exist_ok=True)
        with open(self._log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            self._child = subprocess.Popen(
                [program, "-c", self.host.config_file],
                cwd=os.path.dirname(self.host.config_file),
                env={**os.environ, **self.host.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        files.write(self.host.pid_file, str(self._child.pid).encode(), 0o644)

    def stop(self) -> None:
        """Lame duck mode first: it hands leadership over and lets clients move. In it, the server ignores SIGTERM."""
        pid = self.pid()
        for number, seconds in (
            (signal.SIGUSR2, self.host.timeout / SECOND),
            (signal.SIGINT, 30),
            (signal.SIGKILL, 5),
        ):
            if pid and _command_of(pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
                wait_until(lambda: not _command_of(pid), seconds)

    def stop_for_good(self) -> None:
        self.stop()

    def reload(self) -> None:
        if pid := self.pid():
            os.kill(pid, signal.SIGHUP)

    def follow_log(self) -> Callable[[], str]:
        return follow_file(self._log)


class Systemd(Service):
    def pid(self) -> int | None:
        return int(self._property("MainPID") or 0) or None

    def program_in_use(self) -> str:
        return os.readlink(self.host.install_link) if self._switches() else ""

    def keeps_its_store(self, is_named_in_config: bool) -> bool:
        return not is_named_in_config or bool(re.search(r" --?(sd|store_dir)[ =]", self._property("ExecStart")))

    def start(self, program: str) -> None:
        self._switch_to(program)
        with contextlib.suppress(Failure):
            self._systemctl("reset-failed")
        self._systemctl("start")

    def stop(self) -> None:
        # systemctl fails on a unit that does not exist, and the start that follows says so better.
        if self._property("LoadState") != "not-found":
            self._systemctl("stop")

    def stop_for_good(self) -> None:
        if self._property("LoadState") != "not-found":
            self._systemctl("disable")
        self.stop()

    def reload(self) -> None:
        if self._property("CanReload") == "no":
            raise Failure(
                f"the unit {self.host.service_name} cannot be reloaded. Add `ExecReload=/bin/kill -HUP $MAINPID` to it."
            )
        self._systemctl("reload")

    def follow_log(self) -> Callable[[], str]:
        name = self.host.service_name.removesuffix(".service")
        unit = "_SYSTEMD_USER_UNIT" if self.host.systemd_scope == "user" else "_SYSTEMD_UNIT"
        # The journal cannot always tell the unit of a process that ended at once, but it keeps the identifier.
        matches = [f"{unit}={name}.service", "+", f"SYSLOG_IDENTIFIER={name}"]
        command = ["journalctl", "--since", f"@{time.time():.6f}", "--output=cat", "--quiet", *matches]
        return lambda: _output(command)

    def _property(self, name: str) -> str:
        return self._systemctl("show", f"--property={name}").partition("=")[2].strip()

    def _systemctl(self, *arguments: str) -> str:
        command = ["systemctl", f"--{self.host.systemd_scope}", "--no-ask-password", *arguments, self.host.service_name]
        try:
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
        except FileNotFoundError:
            raise Failure("this host has no systemd. Set nats_server_service to process or none.") from None
        if done.returncode:
            said = " ".join(done.stderr.split())
            raise Failure(
                f"systemctl {arguments[0]} failed: {said} Check become, nats_install and nats_server_service."
            )
        return done.stdout


def service_of(host: Host) -> Service:
    return {"process": Process, "systemd": Systemd, "none": Service}[host.service](host)


def end_server(config_file: str, pid_file: str) -> None:
    """Kill a throwaway server of the process service, whose data nobody wants."""
    process = Process(Host("", "", config_file=config_file, pid_file=pid_file))
    if (pid := process.pid()) and config_file in _command_of(pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not process.pid(), 10)


def follow_file(path: str) -> Callable[[], str]:
    start = os.path.getsize(path) if os.path.isfile(path) else 0

    def added() -> str:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            file.seek(start)
            return file.read().decode(errors="replace")
        return ""

    return added


def _command_of(pid: int) -> str:
    """Empty for a process that has ended, even if nobody has collected it yet."""
    if not os.path.isdir("/proc/self"):
        return _output(["ps", "-ww", "-p", str(pid), "-o", "command="]).replace("<defunct>", "").strip()
    try:
        return (files.read(f"/proc/{pid}/cmdline") or b"").decode(errors="replace")
    except OSError:
        return ""


def _output(command: list[str]) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
    except OSError:
        return ""
