"""One host's server as it is now, and what an order would change. Nothing here writes."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from .._client.monitor import Monitor
from .._core import units
from .._core.conf.nodes import ConfigError, Document, decode
from .._core.conf.parse import parse_file, read_file
from .._core.conf.redact import REDACTED, redact_text, secrets_in
from .._core.errors import Failure, listing
from .._core.servers import changes
from .._core.servers.orders import Inspection, Order, Proposal
from .._core.servers.stamps import HEADER, record_in
from .._core.shapes import JSON
from .._core.versions import Version
from . import files
from .services import service_of


class Server:
    """While a change is under way, `<config>.pending` holds the files from before it and the leaves to reconnect.

    A run that was killed therefore leaves all that the next one needs to finish the change.
    """

    def __init__(self, order: Order) -> None:
        self.order, self.host, self.path = order, order.host, order.host.config_file
        self.service = service_of(self.host)
        self.pending_path = f"{self.path}.pending"
        self.pending: JSON = json.loads(files.read(self.pending_path) or b"{}")
        self.secrets: set[str] = set()
        self.current = self.parse({})

    @cached_property
    def program(self) -> str:
        return os.path.abspath(shutil.which(self.host.program) or self.host.program)

    @cached_property
    def version(self) -> Version | None:
        if not os.path.exists(self.program):
            return None
        said = subprocess.run([self.program, "--version"], capture_output=True, text=True, timeout=30, check=False)
        found = re.search(r"nats-server: (v\S+)", said.stdout)
        if not found:
            raise Failure(f"{self.program} does not answer --version as a nats-server does. Check nats_server_binary.")
        return Version.parse(found[1])

    @cached_property
    def previous(self) -> Document | None:
        """The config from before an unfinished change, or else the one on disk."""
        saved = self.pending.get("previous")
        if not saved or saved.get(self.path, "") is None:
            return self.current
        return self.parse({path: text.encode("latin-1") for path, text in saved.items()})

    @cached_property
    def varz(self) -> JSON | None:
        if self.host.service != "none" and not self.service.pid():
            return None
        for document in (self.current, self.previous):
            if varz := self.monitor(document).varz():
                return varz
        if self.host.service == "none":
            return None
        raise Failure(
            "the server runs, but does not answer on its monitoring port, so no reload could be proved. Add "
            f'`http: "127.0.0.1:{self.host.monitor_port}"` to its config, or list its system login in nats_credentials.'
        )

    def monitor(self, document: Document | None) -> Monitor:
        return Monitor(
            document.data if document else {"port": self.host.port}, self.host.monitor_port, self.order.system
        )

    def parse(self, replaced: Mapping[str, bytes]) -> Document | None:
        """None for a file that is to be replaced whole, and is absent or unreadable."""
        try:
            document = parse_file(self.path, self.environment, lambda n: replaced[n] if n in replaced else read_file(n))
        except ConfigError:
            if self.host.config_mode == "splice":
                raise
            return None
        self.secrets |= secrets_in(document)
        return document

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.host.environment}

    def inspect(self) -> Inspection:
        text = files.read(self.path) or b""
        options = changes.lowered(self.current.data if self.current else {})
        written = options.get("feature_flags") or {}
        stores = glob.glob(os.path.join(glob.escape(self.host.data_dir), "jetstream", "*", "streams", "*", "meta.inf"))
        certificates = [files.read(path) or b"" for path in (self.host.tls_cert_file, self.host.tls_ca_file) if path]
        return Inspection(
            version=self.version,
            running=Version.parse(self.varz["version"]) if self.varz else None,
            flags=(self.varz.get("feature_flags") or {}) if self.varz else written,
            text_digest=hashlib.sha256(text).hexdigest(),
            record=tuple(record_in(decode(text))),
            accounts_with_streams=tuple(sorted({path.split(os.sep)[-4] for path in stores})),
            certificates=hashlib.sha256(b"".join(certificates)).hexdigest()[:16] if certificates else "",
            settled=not self.pending and (self.runs(self.current) or (self.host.service == "none" and not self.varz)),
            domain=str(changes.lowered(options.get("jetstream")).get("domain", "")),
        )

    def runs(self, document: Document | None, varz: JSON | None = None) -> bool:
        """Whether the server has loaded this config, which is the one on disk."""
        varz = varz or self.varz
        if not varz or not document:
            return False
        if not varz.get("config_digest"):
            newest = max(os.stat(path).st_mtime_ns for path in document.files)
            return units.epoch_nanoseconds(varz["config_load_time"]) >= newest
        # Some versions leave variables out of their digest, so in doubt the server's own reading counts.
        return varz["config_digest"] == document.digest or varz["config_digest"] in self._test(self.path)[1]

    def wanted_files(self) -> dict[str, bytes]:
        """The new content of each file that changes."""
        text = self.order.text.encode()
        return {} if text == files.read(self.path) else {self.path: text}

    def propose(self, changed: Mapping[str, bytes]) -> Proposal:
        document = self.parse(changed)
        if document is None:
            raise Failure("nats_server_settings holds something that the config format cannot express.")
        loaded = self.current if self.runs(self.current) else self.previous
        old, new = loaded.data if loaded else {}, document.data
        self._refuse_moving_the_store(old, new)
        reconnect = sorted({*changes.stale_leaves(old, new), *map(tuple, self.pending.get("reconnect", ()))})
        proposal = Proposal("none", (), tuple(self._diff(path, content) for path, content in changed.items()))
        if not self.varz:
            action = "start" if self.host.service != "none" else "write" if changed else "none"
            return replace(proposal, action=action, reasons=("it is not running",))
        running = Version.parse(self.varz["version"])
        causes = [f"{key} cannot be reloaded" for key in changes.needing_restart(old, new, running)]
        target = self.version or self.host.install_version
        if target and target != running:
            causes.insert(0, f"it runs {running}, and its binary is {target}")
        in_force = self.varz.get("feature_flags") or {}
        flags = changes.lowered(new).get("feature_flags") or {}
        if not causes and any(in_force.get(name, value) != value for name, value in flags.items()):
            causes.append("feature_flags cannot be reloaded")
        unloaded = not self.runs(self.current) and (self.order.additions is None or "previous" in self.pending)
        added = sorted(changes.accounts_of(new).keys() - changes.accounts_of(old).keys())
        proposal = replace(
            proposal, reconnect=tuple(reconnect), new_accounts=tuple(added), server_id=self.varz["server_id"]
        )
        if self.host.service == "none":
            waiting = tuple(causes) or (("it has to be reloaded",) if changed or unloaded else ())
            action = "write" if changed else "none"
            return replace(proposal, action=action, reasons=waiting, reconnect=() if waiting else proposal.reconnect)
        if causes:
            return replace(proposal, action="restart", reasons=tuple(causes), reconnect=())
        if changed or unloaded:
            what = listing(changes.changed_settings(old, new))
            reason = f"{what} changed" if what else "its files or certificates are newer than what it has loaded"
            return replace(proposal, action="reload", reasons=(reason,))
        return proposal

    def stage(self) -> Proposal:
        """The proposal, once the host's own binary has read a staged copy of the whole tree."""
        changed = self.wanted_files()
        proposal = self.propose(changed)
        if not self.version or proposal.action == "none":
            return proposal
        with tempfile.TemporaryDirectory() as scratch:
            passed, said = self._test(self._staged(changed, scratch))
        if not passed:
            said = self.clean(said.replace(scratch, "")).strip()
            raise Failure(f"nats-server {self.version} refuses the new config, so nothing was written: {said}")
        return proposal

    def clean(self, text: str) -> str:
        return changes.server_error(text, self.secrets)

    def is_hand_written(self) -> bool:
        text = files.read(self.path)
        return text is not None and not text.startswith(HEADER.encode())

    def _staged(self, changed: Mapping[str, bytes], scratch: str) -> str:
        files.write(scratch + self.path, self.order.text.encode())
        return scratch + self.path

    def _test(self, path: str) -> tuple[bool, str]:
        directory = os.path.dirname(self.path)
        with contextlib.suppress(OSError):
            done = subprocess.run(
                [self.program, "-t", "-c", path],
                cwd=directory if os.path.isdir(directory) else None,
                env=self.environment,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
            return done.returncode == 0, done.stderr + done.stdout
        return False, f"{self.program} cannot be run."

    def _diff(self, path: str, content: bytes) -> tuple[str, str, str]:
        old, new = (files.read(path) or b"").decode(errors="replace"), content.decode(errors="replace")
        if old and self.current is None:
            old = "(a config that cannot be read, and so cannot be cleared of secrets)\n"
        lines_before = set(old.splitlines())
        before, after = redact_text(old, self.secrets), redact_text(new, self.secrets)
        shown_before = set(before.splitlines())
        # Both sides of a changed password look alike once redacted, and the diff would come out empty.
        marked = [
            shown.replace(REDACTED, "[REDACTED, new]") if line not in lines_before and shown in shown_before else shown
            for line, shown in zip(new.splitlines(), after.splitlines())
        ]
        return path, before, "\n".join(marked) + "\n" if len(marked) == len(new.splitlines()) else after

    def _refuse_moving_the_store(self, old: JSON, new: JSON) -> None:
        """Each of these starts cleanly, and with none of the streams."""
        before, after = (changes.lowered(changes.lowered(tree).get("jetstream")) for tree in (old, new))
        store = str(before.get("store_dir", self.host.data_dir))
        if not old or not glob.glob(os.path.join(glob.escape(store), "jetstream", "*", "streams", "*")):
            return
        if os.path.realpath(store) != os.path.realpath(after.get("store_dir", store)) and not os.path.isdir(
            os.path.join(after["store_dir"], "jetstream")
        ):
            raise Failure(
                f"its streams are in {store}. Set nats_server_data_dir to that, or copy them to the new place."
            )
        if bool(changes.lowered(old).get("cluster")) != bool(changes.lowered(new).get("cluster")):
            raise Failure(
                "it holds streams, which do not survive a change between a single server and a cluster. Check the "
                "site's hosts; to make the change, back the streams up, remove them, and restore them afterwards."
            )
