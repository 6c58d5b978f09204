"""The server of a retired host: look at it, close it to placement, stop it, and keep it from starting again.

Each change is one line at the end of the config that the host has, whoever wrote it. The disk is never touched.
"""

from __future__ import annotations

from .._core.base.errors import Failure
from .._core.conf.aliases import lowered
from .._core.conf.emit import emit
from .._core.deploy.messages import RetiredServer
from .._core.nats.server_tags import CLOSED_TAG, tags_in
from . import files
from .rollout import Rollout
from .server import Server
from .store_changes import configured_store

# No server knows this option, so each refuses to start, and says why.
BAR = "this_node_is_retired_and_must_not_start"
_ABOVE_THE_TAGS = "# This node is being drained. Nothing new may be placed on it.\n"
_ABOVE_THE_BAR = "# This node is retired. At a start, it would become a voter again and delete its old streams.\n"


def inspect(server: Server) -> RetiredServer:
    options = lowered(server.current.data if server.current else {}, "server")
    store = configured_store(options, server.service.working_directory())
    return RetiredServer(
        server_name=str(options.get("server_name", "")),
        cluster=str(lowered(options.get("cluster")).get("name", "")),
        is_running=_is_running(server),
        is_barred=BAR in options,
        # A container's store is out of sight.
        has_streams=server.is_contained or bool(store.accounts()),
    )


def close(server: Server) -> RetiredServer:
    """Give the server the tag with which nothing is placed on it, and reload it."""
    before = files.read(server.path) or b""
    tags = tags_in(server.current.data if server.current else {})
    if CLOSED_TAG not in tags:
        _append(server, _ABOVE_THE_TAGS + emit({"server_tags": [*tags, CLOSED_TAG]}))
    if refusal := Rollout(server).reload(server.parse({})):
        server.write(server.path, before, files.access_of(server.path))
        raise Failure(f"it could not be closed to placement, since it refused the reload: {refusal}")
    return inspect(server)


def stop(server: Server) -> RetiredServer:
    """Bar the server first, so that nothing can start it again between the two steps."""
    if not inspect(server).is_barred:
        _append(server, _ABOVE_THE_BAR + emit({BAR: True}))
    server.service.stop_for_good()
    return inspect(Server(server.order))


def _is_running(server: Server) -> bool:
    if server.host.service == "none":
        return bool(server.monitor(server.current).server_id())
    return bool(server.service.instance())


def _append(server: Server, lines: str) -> None:
    text = (files.read(server.path) or b"").rstrip(b"\n")
    server.write(server.path, text + b"\n\n" + lines.encode(), files.access_of(server.path))
