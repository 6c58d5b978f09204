"""Write a config and make the server run it, or put everything back."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from .._core.conf.nodes import Document
from .._core.errors import Failure
from .._core.servers.changes import lowered
from .._core.servers.orders import Proposal
from .._core.units import SECOND
from . import files
from .server import Server
from .services import follow_file, wait_until

_RELOAD_SECONDS = 60


class Rollout:
    def __init__(self, server: Server) -> None:
        self._server, self._host, self._service = server, server.host, server.service
        self._earlier_reconnects = server.pending.get("reconnect", [])

    def apply(self, restart: bool, hold: bool) -> Proposal:
        """`restart` does so even where a reload looks enough. `hold` keeps the way back open until `settle`."""
        server = self._server
        changed = server.wanted_files()
        proposal = server.propose(changed)
        if restart and server.varz:
            proposal = replace(proposal, action="restart", reconnect=())
        elif proposal.action == "restart":
            return proposal
        self._write(changed, proposal)
        document = server.parse({})
        try:
            if proposal.action == "reload":
                refusal = self._reload(document)
                if refusal:
                    self._restore_files()
                    return replace(proposal, action="restart", reasons=(f"it refused the reload: {refusal}",))
            elif proposal.action in ("start", "restart"):
                self._service.stop()
                self._start(server.program, document)
        except (Failure, OSError) as error:
            outcome = self.roll_back(was_running=proposal.action != "start")
            raise Failure(f"{server.clean(str(error))} {outcome}") from None
        if self._host.service == "none" and server.varz and proposal.reasons:
            return proposal
        if not hold:
            self._save({"reconnect": proposal.reconnect} if proposal.reconnect else {})
        return proposal

    def settle(self) -> None:
        self._save({})

    def roll_back(self, was_running: bool = True) -> str:
        """Put back the files and the binary from before the change, and say how that went."""
        program = self._server.pending.get("program") or self._server.program
        try:
            self._service.stop()
            self._restore_files()
            if not was_running:
                return "The files are as they were."
            self._start(program, self._server.parse({}))
        except (Failure, OSError) as error:
            return f"Going back failed too: {self._server.clean(str(error))}"
        return "The old config and binary are back, and the server runs again."

    def _write(self, changed: Mapping[str, bytes], proposal: Proposal) -> None:
        server = self._server
        # An unfinished change that the server did load has become the state to go back to.
        earlier = {} if server.runs(server.current) else server.pending
        before = {path: files.read(path) for path in changed}
        previous = {path: None if text is None else text.decode("latin-1") for path, text in before.items()}
        stale = proposal.reconnect if proposal.action != "write" else self._earlier_reconnects
        program = earlier.get("program") or self._service.program_in_use()
        self._save({"previous": {**previous, **earlier.get("previous", {})}, "program": program, "reconnect": stale})
        for path, content in changed.items():
            if server.order.additions is not None:
                files.write(f"{path}.bak", before[path] or b"")
            elif server.is_hand_written():
                files.write(f"{path}.orig", before[path] or b"")
            self._put(path, content)

    def _put(self, path: str, content: bytes) -> None:
        if self._host.config_mode == "splice":
            files.rewrite(path, content)
        else:
            files.write_for(self._host.user if self._host.service != "process" else "", path, content)

    def _restore_files(self) -> None:
        for path, text in self._server.pending.get("previous", {}).items():
            if text is None:
                files.remove(path)
            else:
                self._put(path, text.encode("latin-1"))
        self._save({"reconnect": self._earlier_reconnects} if self._earlier_reconnects else {})

    def _save(self, pending: dict[str, object]) -> None:
        self._server.pending = pending
        if pending:
            files.write(self._server.pending_path, json.dumps(pending).encode())
        else:
            files.remove(self._server.pending_path)

    def _reload(self, document: Document | None) -> str:
        """The server's reason, if it refused. A signal and systemctl both report success either way."""
        server, monitor, log = self._server, self._server.monitor(document), self._follow_log(document)
        loaded_at = (server.varz or {}).get("config_load_time")

        def took() -> bool:
            varz = monitor.varz()
            return bool(varz and varz["config_load_time"] != loaded_at and server.runs(document, varz))

        def refusal() -> str:
            return next((line for line in log().splitlines() if "Failed to reload" in line), "")

        self._service.reload()
        wait_until(lambda: took() or refusal(), _RELOAD_SECONDS)
        if took():
            return ""
        return server.clean(refusal().partition("configuration: ")[2]) or "it kept its old config; see its log"

    def _start(self, program: str, document: Document | None) -> None:
        monitor, log = self._server.monitor(document), self._follow_log(document)
        self._service.start(program)
        pid = self._service.pid()

        def is_up() -> bool:
            return bool(monitor.is_ready() and monitor.varz())

        wait_until(lambda: not pid or self._service.pid() != pid or is_up(), self._host.timeout / SECOND)
        if not (pid and self._service.pid() == pid and is_up()):
            lines = log().strip().splitlines()
            said = [line.partition("] ")[2] or line for line in lines if "[FTL]" in line or not line.startswith("[")]
            raise Failure(f"the server did not start: {' '.join(said[-3:]) or 'see its log'}.")

    def _follow_log(self, document: Document | None) -> Callable[[], str]:
        options = lowered(document.data if document else {})
        own = options.get("log_file") or options.get("logfile")
        readers = [self._service.follow_log(), *([follow_file(own)] if own else [])]
        return lambda: "".join(read() for read in readers)
