"""One host's server as it is now, and what an order would change. Nothing here writes."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from .._core.base.errors import Failure, listing
from .._core.conf import startup
from .._core.conf.aliases import is_enabled, lowered
from .._core.conf.nodes import ConfigError, Document
from .._core.conf.redact import REDACTED, REDACTED_NEW, redact_text, secrets_in
from .._core.deploy import inspections, restart_rules
from .._core.deploy.config_changes import config_changes
from .._core.deploy.messages import HostRequest, Inspection, Proposal
from .._core.nats import versions
from .._core.nats.endpoint import Login
from .._core.nats.schema import JSON
from .._core.nats.versions import Version
from .._core.targets.stamps import HEADER, certificates_in
from .._core.topology.host_settings import MANAGED_SERVICES
from . import files, glance, tls_files
from .config_files import parse_file, read_file
from .container import Container
from .monitor import Monitor
from .services import service_of
from .store_changes import configured_store, named_directory, refuse_losing_streams


class _AnyVariable(dict[str, str]):
    """An environment in which every variable is set, to read the rest of a config whose own one is not known."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> str:
        return "unknown"


class Server:
    """A server whose whole config the collection writes.

    While a change is under way, `<config>.pending` holds the files from before it and the leaves to reconnect. A run
    that was killed therefore leaves all that the next one needs to finish the change.
    """

    owns_config = True

    def __init__(self, order: HostRequest) -> None:
        directory, name = os.path.split(order.host.config_file)
        # The kernel follows no `..` out of a directory that does not exist.
        self.path = os.path.join(directory if os.path.isdir(directory) else os.path.realpath(directory), name)
        self.order, self.host = order, replace(order.host, config_file=self.path)
        self.is_contained = self.host.service == "container"
        contained = Container(self.host, lambda: self.monitor(self.current)) if self.is_contained else None
        self.service = contained or service_of(self.host)
        self.pending_path = f"{self.path}.pending"
        self.pending: JSON = json.loads(files.read(self.pending_path) or b"{}")
        self.secrets: set[str] = set()
        self.current = self.parse({})

    @cached_property
    def program(self) -> str:
        return glance.program_of(self.host)

    @cached_property
    def version(self) -> Version | None:
        if self.is_contained:
            return Version.parse(self.varz["version"]) if self.varz else self.host.install_version
        return glance.version_of(self.program)

    @cached_property
    def previous(self) -> Document | None:
        """The config from before an unfinished change, or else the one on disk."""
        saved = self.pending.get("previous")
        if not saved or saved.get(self.path, "") is None:
            return self.current
        return self.parse({path: text.encode("latin-1") for path, text in saved.items()})

    @cached_property
    def varz(self) -> JSON | None:
        if self.host.service != "none" and not self.service.instance():
            return None
        for document in (self.current, self.previous):
            if varz := self.monitor(document).varz():
                return varz
        if self.host.service == "none":
            return None
        if self.is_contained:
            to_listen = "nats_server_monitor_bind: 0.0.0.0" if self.owns_config else "`http` on 0.0.0.0 in its config"
            raise Failure(
                "its container runs, but takes none of our system logins, so no reload could be proved. Stop the "
                "container, and run this again. To be spared that in future, publish its monitoring port as "
                f"nats_server_monitor_port, with {to_listen}."
            )
        raise Failure(
            "the server runs, but does not answer on its monitoring port, so no reload could be proved. Add "
            f'`http: "127.0.0.1:{self.host.monitor_port}"` to its config, or list its system login in nats_credentials.'
        )

    def monitor(self, document: Document | None) -> Monitor:
        config = document.data if document else {"port": self.host.port}
        published = (self.host.address, self.host.port) if self.is_contained else None
        return Monitor(config, self.host.monitor_port, self._system_logins, published)

    @cached_property
    def _system_logins(self) -> list[Login]:
        """Until it reloads, the server takes the password that its old config gives our user."""
        system = self.order.system
        if not system:
            return []
        documents = (document for document in (self.current, self.previous) if document)
        users = (user for document in documents for user in restart_rules.users_of(document.data).values())
        written = (Login(system.user, str(user.get("password"))) for user in users if user.get("user") == system.user)
        return list(dict.fromkeys([system, *written]))

    def parse(self, replaced: Mapping[str, bytes]) -> Document | None:
        """None for a file that is to be replaced whole, and is absent or unreadable."""
        try:
            document = parse_file(self.path, self.environment, lambda n: replaced[n] if n in replaced else read_file(n))
        except ConfigError:
            if not self.owns_config:
                raise
            return None
        self.secrets |= secrets_in(document)
        return document

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.host.environment}

    def inspect(self) -> Inspection:
        found = glance.without_config(
            self.host, self.service, self.varz, self.version, self._config_files(), self._own_creds_files()
        )
        is_left_stopped = self.host.service == "none" and not self.varz
        found = replace(found, settled=not self.pending and (self.runs(self.current) or is_left_stopped))
        is_ours = (files.read(self.path) or b"").startswith(HEADER.encode())
        return inspections.with_config(found, self.current.data if self.current else {}, is_ours)

    def _config_files(self) -> list[str]:
        return list(self.current.files) if self.current else [self.path]

    def _own_creds_files(self) -> list[str]:
        leafnodes = lowered(lowered(self.current.data if self.current else {}, "server").get("leafnodes"))
        paths = (str(lowered(remote, "remote").get("credentials")) for remote in leafnodes.get("remotes") or ())
        return [path for path in paths if path.startswith(f"{self.order.host.config_file}.leaf-")]

    def files_digest(self) -> str:
        """A digest of the config's files as they are on disk now."""
        return glance.digest_of_files(self._config_files())

    def runs(self, document: Document | None, varz: JSON | None = None) -> bool:
        """Whether the server has loaded this config, which is the one on disk."""
        varz = varz or self.varz
        if not varz or not document:
            return False
        if not varz.get("config_digest"):
            return glance.has_loaded(self.host, varz, document.files)
        # Some versions leave variables out of their digest, so in doubt the server's own reading counts.
        digest = varz["config_digest"]
        return digest == document.digest or (not self.is_contained and digest in self._test(self.path)[1])

    def wanted_files(self) -> dict[str, bytes]:
        """The new content of each file that changes."""
        wanted = {path: text.encode() for path, text in {**self.order.creds, self.path: self.order.text}.items()}
        return {path: content for path, content in wanted.items() if content != files.read(path)}

    def propose(self, changed: Mapping[str, bytes], restart: bool = False) -> Proposal:
        """What these files take. `restart` asks for one even where a reload looks enough."""
        document = self.parse(changed)
        if document is None:
            raise Failure("nats_server_settings holds something that the config format cannot express.")
        old, new = self._loaded(), document.data
        diffs = tuple(self._diff(path, content) for path, content in changed.items() if path not in self.order.creds)
        proposal = Proposal("none", diffs=diffs)
        if not self.varz:
            self.refuse_other_server(document)
            self._refuse_losing_streams(old, new)
            action = "start" if self.host.service != "none" else "write" if changed else "none"
            return replace(proposal, action=action, reasons=("it is not running",))
        stale = self._stale_leaves(self.varz, old, new)
        causes = self._restart_causes(self.varz, old, new, stale)
        if causes or restart:
            self._refuse_losing_streams(old, new)
        users = restart_rules.users_of(new)
        proposal = replace(
            proposal,
            new_accounts=tuple(sorted(restart_rules.accounts_of(new).keys() - restart_rules.accounts_of(old).keys())),
            server_id=self.varz["server_id"],
            memory_bytes=glance.jetstream_part(self.varz, "stats").get("memory", 0),
        )
        reasons = causes or self._reload_causes(self.varz, old, document)
        if self.host.service == "none" and reasons:
            return replace(proposal, action="write" if changed else "none", reasons=tuple(reasons), waiting=True)
        if causes or restart:
            return replace(proposal, action="restart", reasons=tuple(reasons))
        proposal = replace(proposal, reconnect=tuple(stale), shut_out=tuple(key for key in stale if key not in users))
        if reasons:
            return replace(proposal, action="reload", reasons=tuple(reasons))
        reason = "its leaf has new creds" if changed.keys() & self.order.creds.keys() else "only comments changed"
        return replace(proposal, action="write", reasons=(reason,)) if changed else proposal

    def refuse_other_server(self, document: Document | None) -> None:
        """Refuse to start a server while another has its port. That one's answers would pass for proof of the start."""
        if self.host.service not in MANAGED_SERVICES:
            return
        monitor = self.monitor(document)
        if not (monitor.server_id() or monitor.varz()):
            return
        if self.host.service == "process":
            way = f"{self.host.pid_file} does not name it. Write its process id into that file, or stop it"
        else:
            way = f"the unit {self.host.service_name} does not run it. Stop it, or correct nats_server_service_name"
        raise Failure(f"a nats-server already answers on this host's client port, but {way}.")

    def _loaded(self) -> JSON:
        """The config that a change starts from."""
        document = self.current if self.runs(self.current) else self.previous
        return document.data if document else {}

    def _stale_leaves(self, varz: JSON, old: JSON, new: JSON) -> list[tuple[str, str]]:
        if not (varz.get("leaf") or {}).get("port"):
            return []
        stale = {*restart_rules.stale_leaves(old, new), *map(tuple, self.pending.get("reconnect", ()))}
        # Someone else may have reloaded what an earlier run wrote. Only a start since then has closed the leaves.
        can_close = self.owns_config or self.order.system
        if can_close and self.previous and self.pending and not glance.loaded_after(varz, [self.path], "start"):
            stale.update(restart_rules.stale_leaves(self.previous.data, new))
        return sorted(stale)

    def _restart_causes(self, varz: JSON, old: JSON, new: JSON, stale: list[tuple[str, str]]) -> list[str]:
        running, target = Version.parse(varz["version"]), self.version or self.host.install_version
        causes = [f"{key} cannot be reloaded" for key in restart_rules.needing_restart(old, new, running)]
        if target and target != running:
            causes.insert(0, f"it runs {running}, and its binary is {target}")
        in_force, flags = varz.get("feature_flags") or {}, lowered(new).get("feature_flags") or {}
        if not causes and any(in_force.get(name, value) != value for name, value in flags.items()):
            causes.append("feature_flags cannot be reloaded")
        if stale and varz.get("leafnodes") and running < versions.KICKS_LEAVES:
            leaves = listing(user for _account, user in stale)
            causes.append(
                f"{leaves} would keep the old permissions: before {versions.KICKS_LEAVES}, KICK finds no leaf"
            )
        return causes

    def _reload_causes(self, varz: JSON, old: JSON, document: Document) -> list[str]:
        causes = []
        if old != document.data:
            settings = list(restart_rules.changed_settings(old, document.data)) or ["the spelling of keys"]
            causes += [f"{setting} changed" for setting in settings]
        elif not self.runs(self.current) and (self.owns_config or "previous" in self.pending):
            causes.append("its files are newer than what it has loaded")
        loaded = self.current if glance.loaded_after(varz, [self.path]) else self.previous
        if loaded and certificates_in(loaded.root.source.text) != certificates_in(document.root.source.text):
            causes.append("its certificates changed")
        return causes

    def stage(self) -> Proposal:
        """The proposal, once the host's own binary has read a staged copy of the whole tree."""
        changed = self.wanted_files()
        proposal = self.propose(changed)
        if proposal.action == "none":
            return proposal
        document = self.parse(changed)
        # A container's binary cannot be asked, and in a plan the binary may not be installed yet.
        setting = "nats_server_tls_cert_file, _key_file, _ca_file or nats_server_settings"
        tls_files.require(
            tls_files.named_in(document.data if document else {}),
            "this host",
            setting if self.owns_config else self.path,
        )
        tls_files.require(self.order.client_files, "this host", "the site's tls")
        changes = config_changes(self._loaded(), document.data if document else {}, self.secrets)
        proposal = replace(proposal, changes=tuple(changes))
        if not self.version:
            return proposal
        if not self.is_contained:
            self._validate(changed)
        for node, cause, fix, certain in startup.mistakes(document, self.version) if document else ():
            if certain:
                place = f"{node.source.name}:{node.line}"
                raise Failure(f"the new config could not start, so nothing was written. {place}: {cause}. {fix}")
        return proposal

    def _validate(self, changed: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            passed, said = self._test(self._staged(changed, scratch))
        if not passed:
            said = self.clean(said.replace(scratch, "")).strip()
            raise Failure(f"nats-server {self.version} refuses the new config, so nothing was written: {said}")

    def clean(self, text: str) -> str:
        return restart_rules.server_error(text, self.secrets)

    def write(self, path: str, content: bytes, access: files.Access | None = None) -> None:
        if self.is_contained and os.path.exists(path):
            files.overwrite(path, content)
        elif access:
            files.write(path, content, access=access)
        else:
            files.write_for(self.host.user if self.host.service != "process" else "", path, content)

    def backup_path(self, path: str) -> str:
        """Where to keep a file before it is replaced, without replacing another. Empty if the file is our own."""
        text = files.read(path)
        if text is None or text.startswith(HEADER.encode()):
            return ""
        names = (f"{path}.orig.{number}" if number else f"{path}.orig" for number in itertools.count())
        return next(name for name in names if not os.path.lexists(name) or files.read(name) == text)

    def _staged(self, changed: Mapping[str, bytes], scratch: str) -> str:
        staged = scratch + os.path.normpath(self.path)
        files.write(staged, self.order.text.encode())
        return staged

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
            shown.replace(REDACTED, REDACTED_NEW) if line not in lines_before and shown in shown_before else shown
            for line, shown in zip(new.splitlines(), after.splitlines())
        ]
        return path, before, "\n".join(marked) + "\n" if len(marked) == len(new.splitlines()) else after

    def _refuse_losing_streams(self, old: JSON, new: JSON) -> None:
        """The running server knows its store best, since flags and later edits are in no config that we have."""
        working_directory = self.service.working_directory()
        before = configured_store(old, working_directory)
        if not old:
            with contextlib.suppress(ConfigError):
                old = parse_file(self.path, _AnyVariable(self.environment)).data
                before = replace(configured_store(old, working_directory), keys=())
        after = configured_store(
            new, os.path.dirname(self.path) if self.host.service == "process" else working_directory
        )
        if directory := glance.reported_store(self.varz, self.service):
            is_clustered = bool(((self.varz or {}).get("cluster") or {}).get("cluster_port"))
            # A cluster that only flags make stays one, unless we start the process.
            if is_clustered and not before.clustered and old and self.host.service != "process":
                after = replace(after, clustered=True)
            before = replace(before, directory=directory, clustered=is_clustered)
        elif not old:
            # With neither a server nor a config to ask, the files can still show that they are encrypted.
            before = replace(after, keys=())
        elif not named_directory(old) and not is_enabled(lowered(old).get("jetstream")):
            before = replace(before, directory=after.directory)
        if self.service.keeps_its_store(bool(named_directory(new))):
            after = replace(after, directory=before.directory)
        refuse_losing_streams(before, after, glance.jetstream_part(self.varz, "stats").get("storage", 0))
