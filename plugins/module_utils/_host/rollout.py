"""Write a config and make the server run it, or put everything back."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from .._core.base.errors import Failure
from .._core.base.units import SECOND, epoch_nanoseconds
from .._core.conf.aliases import lowered
from .._core.conf.nodes import Document
from .._core.deploy.messages import Applied, Proposal
from .._core.nats.versions import NEVER_STARTS_MUTE, Version
from . import files, glance
from .server import Server
from .services import follow_file, wait_until

_RELOAD_SECONDS = 60
# A reload command may fail after it has sent its signal.
_FAILED_RELOAD_SECONDS = 2


class Rollout:
    def __init__(self, server: Server) -> None:
        self._server, self._host, self._service = server, server.host, server.service
        self._earlier_reconnects = server.pending.get("reconnect", [])

    def apply(self, restart: bool, hold: bool) -> Applied:
        """`restart` does so even where a reload looks enough. `hold` keeps the way back open until `settle`."""
        if self._is_overtaken():
            return Applied(None)
        proposal = self._apply(restart, hold)
        return Applied(proposal, self._server.files_digest())

    def settle(self) -> None:
        """Forget the way back, unless it has become another run's."""
        if not self._is_overtaken():
            self._save({})

    def roll_back(self) -> str:
        """Undo a change that was held, and say how that went."""
        if self._is_overtaken():
            return "Another run has changed its config since, so that stays."
        return self._go_back(was_running=True)

    def start_again(self) -> bool:
        """Stop the server and start it with the same files. Return False if another run has changed those."""
        if self._is_overtaken():
            return False
        document = self._server.parse({})
        try:
            self._service.stop()
            self._start(self._server.program, document)
        except (Failure, OSError) as error:
            raise Failure(self._said(error)) from None
        return True

    def _is_overtaken(self) -> bool:
        return self._server.files_digest() != self._server.order.files_digest

    def _apply(self, restart: bool, hold: bool) -> Proposal:
        server = self._server
        changed = server.wanted_files()
        proposal = server.propose(changed, restart)
        if proposal.action == "restart" and not restart:
            return proposal
        instance = self._service.instance()
        try:
            self._write(changed, proposal)
            document = server.parse({})
            refusal = self.reload(document) if proposal.action == "reload" else ""
        except (Failure, OSError) as error:
            self._restore_files()
            raise Failure(f"{self._said(error)} The files are as they were, and the server was left alone.") from None
        if refusal and self._service.instance() != instance:
            raise Failure(f"the server ended during its reload; see its log. {self._go_back(was_running=True)}")
        if refusal:
            self._restore_files()
            return replace(proposal, action="restart", reasons=(f"it refused the reload: {refusal}",))
        if proposal.action in ("start", "restart"):
            try:
                self._service.stop()
                self._start(server.program, document)
            except (Failure, OSError) as error:
                raise Failure(f"{self._said(error)} {self._go_back(proposal.action == 'restart')}") from None
            proposal = replace(proposal, may_be_mute=self._name_if_it_may_be_mute(document))
        # A change that had to wait for someone else's reload stays unfinished.
        if not (hold or proposal.waiting):
            self._save({"reconnect": proposal.reconnect} if proposal.reconnect else {})
        return proposal

    def _name_if_it_may_be_mute(self, document: Document | None) -> str:
        varz = self._server.monitor(document).varz()
        if not varz or not glance.jetstream_part(varz, "meta") or Version.parse(varz["version"]) >= NEVER_STARTS_MUTE:
            return ""
        return str(varz["server_name"])

    def _go_back(self, was_running: bool) -> str:
        """Put back the files and the binary from before the change, and say how that went."""
        program = self._server.pending.get("program") or self._server.program
        try:
            try:
                self._service.stop()
            finally:
                self._restore_files()
            if not was_running:
                return "The files are as they were."
            self._start(program, self._server.parse({}))
        except (Failure, OSError) as error:
            return f"Going back failed too: {self._said(error)}"
        return "The old config and binary are back, and the server runs again."

    def _said(self, error: Exception) -> str:
        if isinstance(error, OSError) and error.filename:
            return f"{error.filename}: {error.strerror}."
        return self._server.clean(str(error))

    def _write(self, changed: Mapping[str, bytes], proposal: Proposal) -> None:
        server = self._server
        # An unfinished change that the server did load has become the state to go back to.
        earlier = {} if server.runs(server.current) else server.pending
        before = {path: files.read(path) for path in changed}
        previous = {path: None if text is None else text.decode("latin-1") for path, text in before.items()}
        access = {path: files.access_of(path) for path, text in before.items() if text is not None}
        self._save(
            {
                "previous": {**previous, **earlier.get("previous", {})},
                "access": {**access, **earlier.get("access", {})},
                "program": earlier.get("program") or self._service.program_in_use(),
                "reconnect": proposal.reconnect if proposal.action != "write" else self._earlier_reconnects,
            }
        )
        for path, backup in {path: server.backup_path(path) for path in changed}.items():
            if backup:
                files.write(backup, before[path] or b"")
        # A server without a digest is taken to run the files that are older than its last load, as it still does.
        only_comments = proposal.action == "write" and not proposal.waiting
        keeps_time = only_comments and server.varz and not server.varz.get("config_digest")
        for path, content in changed.items():
            kept_time = self._time_to_keep(path) if keeps_time and before[path] is not None else None
            server.write(path, content)
            if kept_time is not None:
                os.utime(path, ns=(kept_time, kept_time))

    def _time_to_keep(self, path: str) -> int:
        """Choose the time of modification at which `glance.has_loaded` says the same of a file as before its write."""
        if glance.reloads_moved_files(self._host) and self._server.varz:
            return epoch_nanoseconds(self._server.varz["config_load_time"])
        return os.stat(path).st_mtime_ns

    def _restore_files(self) -> None:
        pending = self._server.pending
        for path, text in pending.get("previous", {}).items():
            if text is None:
                files.remove(path)
            elif files.read(path) == text.encode("latin-1"):
                continue
            else:
                access = pending.get("access", {}).get(path)
                self._server.write(path, text.encode("latin-1"), files.Access(*access) if access else None)
        self._save({"reconnect": self._earlier_reconnects} if self._earlier_reconnects else {})

    def _save(self, pending: dict[str, object]) -> None:
        self._server.pending = pending
        if pending:
            files.write(self._server.pending_path, json.dumps(pending).encode())
        else:
            files.remove(self._server.pending_path)

    def reload(self, document: Document | None) -> str:
        """Reload, and return the server's reason if it refused. A signal and systemctl report success anyway."""
        server, monitor, log = self._server, self._server.monitor(document), self._follow_log(document)
        loaded_at, instance = (server.varz or {}).get("config_load_time"), self._service.instance()

        def took() -> bool:
            varz = monitor.varz()
            return bool(varz and varz["config_load_time"] != loaded_at and server.runs(document, varz))

        def refusal() -> str:
            return next((line for line in log().splitlines() if "Failed to reload" in line), "")

        try:
            self._service.reload()
        except (Failure, OSError):
            if not wait_until(took, _FAILED_RELOAD_SECONDS):
                raise
        wait_until(lambda: took() or refusal() or self._service.instance() != instance, _RELOAD_SECONDS)
        if took() and self._service.instance() == instance:
            return ""
        return server.clean(refusal().partition("configuration: ")[2]) or "it kept its old config; see its log"

    def _start(self, program: str, document: Document | None) -> None:
        monitor, log = self._server.monitor(document), self._follow_log(document)
        self._server.refuse_other_server(document)
        self._service.start(program)
        instance = self._service.instance()

        def is_up() -> bool:
            return bool(monitor.is_ready() and monitor.varz())

        wait_until(lambda: not instance or self._service.instance() != instance or is_up(), self._host.timeout / SECOND)
        if not (instance and self._service.instance() == instance and is_up()):
            lines = log().strip().splitlines()
            said = [line.partition("] ")[2] or line for line in lines if "[FTL]" in line or not line.startswith("[")]
            raise Failure(f"the server did not start: {' '.join(said[-3:]) or 'see its log'}.")

    def _follow_log(self, document: Document | None) -> Callable[[], str]:
        options = lowered(document.data if document else {}, "server")
        own = options.get("log_file")
        readers = [self._service.follow_log(), *([follow_file(own)] if own else [])]
        return lambda: "".join(read() for read in readers)
