"""A server whose config is hand-written, and only added to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .._core.errors import Failure
from .._core.servers.orders import Proposal
from .._core.servers.splicing import outlined
from .._core.splice.additions import Additions
from .._core.splice.run import splice, stage
from .server import Server


class SplicedServer(Server):
    def wanted_files(self) -> dict[str, bytes]:
        if not self.version:
            raise Failure(f"there is no nats-server at {self.program}. Set nats_server_binary.")
        return splice(self.path, None, self.environment, self.order.additions or Additions(), self.version)

    def propose(self, changed: Mapping[str, bytes]) -> Proposal:
        proposal, document = super().propose(changed), self.parse(changed)
        if not document or not self.current:
            return proposal
        return replace(proposal, spliced=outlined(document, self.current, self.version, self.host.name))

    def _staged(self, changed: Mapping[str, bytes], scratch: str) -> str:
        return stage(self.path, changed, scratch, self.environment)
