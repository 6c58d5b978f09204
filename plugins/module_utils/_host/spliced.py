"""A server whose config is hand-written, and only added to."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from dataclasses import replace

from .._core.base.errors import Failure
from .._core.conf.nodes import ConfigError
from .._core.conf.redact import secrets_in
from .._core.deploy.messages import Proposal
from .._core.deploy.splicing import outlined
from .._core.targets.splice.additions import Additions
from .._core.targets.splice.regions import without_regions
from .._core.targets.splice.splice import splice
from .._core.topology.users import is_password_hash
from . import files
from .config_files import read_file, stage
from .server import Server


class SplicedServer(Server):
    owns_config = False

    def wanted_files(self) -> dict[str, bytes]:
        if not self.version:
            raise Failure(f"there is no nats-server at {self.program}. Set nats_server_binary.")
        additions = self.order.additions or Additions()
        wanted = splice(self.path, read_file, self.environment, additions, self.version)
        self._refuse_exposed_passwords(wanted, additions)
        return wanted

    def _refuse_exposed_passwords(self, wanted: Mapping[str, bytes], additions: Additions) -> None:
        """A config with only hashes and public keys may be readable by everyone. An app's password must not be."""
        passwords = (user.value.get("password", "") for users in additions.app_users.values() for user in users)
        ours = [password for password in passwords if password and not is_password_hash(password)]
        if not (ours and self.current and all(map(is_password_hash, secrets_in(self.current)))):
            return
        for path, content in wanted.items():
            if os.stat(path).st_mode & stat.S_IROTH and any(password.encode() in content for password in ours):
                raise Failure(
                    f"{path} can be read by every user of this host, and would get its first password. Run chmod o-r "
                    "on it, or give the apps login: nkey."
                )

    def propose(self, changed: Mapping[str, bytes], restart: bool = False) -> Proposal:
        proposal, document = super().propose(changed, restart), self.parse(changed)
        if not document or not self.current:
            return proposal
        return replace(proposal, spliced=outlined(document, self.current, self.version, self.host.name))

    def write(self, path: str, content: bytes, access: files.Access | None = None) -> None:
        super().write(path, content, access or files.access_of(path))

    def backup_path(self, path: str) -> str:
        """`<file>.bak`, unless that may be the owner's. From then on, it is a name that only we use."""
        usual, own = f"{path}.bak", f"{path}.leafwright.bak"
        is_free = not os.path.lexists(usual) or self._is_our_backup(usual, path)
        return usual if is_free and not os.path.lexists(own) else own

    def _is_our_backup(self, backup: str, path: str) -> bool:
        """Whether it is a private file that differs from the config only between our markers."""
        status = os.lstat(backup)
        if (status.st_mode, status.st_uid) != (stat.S_IFREG | 0o600, os.geteuid()):
            return False
        try:
            trees = (self.parse({path: files.read(backup) or b""}), self.current)
            return len({without_regions(tree.sources[path]) for tree in trees if tree}) == 1
        except ConfigError:
            return False

    def _staged(self, changed: Mapping[str, bytes], scratch: str) -> str:
        return stage(self.path, changed, scratch, self.environment)
