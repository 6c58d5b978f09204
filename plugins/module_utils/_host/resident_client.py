"""The NATS client of a site with run_on: host, which stays on that host while one task uses it.

To send and start a module takes Ansible about a second, and a restore has some twenty rounds for each stream. So the
module leaves this process behind, and the task sends it each round through a socket in a private directory.
"""

from __future__ import annotations

import os
import socket
from collections import deque
from collections.abc import Mapping
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.progress import Progress
from .._core.base import codec
from .._core.jetstream.work import Lease
from .._core.nats.endpoint import Endpoint
from .._core.topology.objects import Place

# A round that takes longer is answered in parts, so that the task can show progress.
_REPLY_SECONDS = 2
# A killed run cannot tell the client to stop. So the client ends when it is not asked for this long.
IDLE_SECONDS = 60
GO_ON = "go on"
STOP = "stop"


@dataclass(frozen=True, repr=False)
class Round:
    """Jobs for one site, with their logins, and the run's leases there, which are renewed meanwhile."""

    jobs: tuple[Job, ...]
    endpoints: Mapping[Place, Endpoint]
    leases: tuple[tuple[Place, Lease], ...] = ()
    # A file that the jobs write, and that the controller is going to fetch.
    written_file: str = ""


@dataclass(frozen=True)
class Reply:
    """`answers` is None while the round is still under way. Each line comes with whether it is one of progress."""

    answers: list[Any] | None
    lines: list[tuple[str, bool]]


def serve(listener: socket.socket, classes: tuple[type, ...]) -> None:
    """Answer each request with a Reply. A request is a Round, GO_ON for the round under way, or STOP."""
    said: deque[str] = deque()
    dispatcher = Dispatcher({}, said.append)
    pool = futures.ThreadPoolExecutor(1)
    under_way: futures.Future[list[Any]] = futures.Future()
    listener.settimeout(IDLE_SECONDS)
    while True:
        try:
            connection, _address = listener.accept()
        except socket.timeout:
            return
        with connection, connection.makefile("rb") as reader:
            request = codec.loads(reader.read().decode(), classes)
            if request == STOP:
                return
            if isinstance(request, Round):
                under_way = pool.submit(_run, dispatcher, request)
            futures.wait([under_way], _REPLY_SECONDS)
            answers = under_way.result() if under_way.done() else None
            lines = [said.popleft() for _line in range(len(said))]
            reply = Reply(answers, [(line, isinstance(line, Progress)) for line in lines])
            connection.sendall(codec.dumps(reply).encode())


def _run(dispatcher: Dispatcher, work: Round) -> list[Any]:
    dispatcher.endpoints = work.endpoints
    dispatcher.leases = list(work.leases)
    try:
        answers = dispatcher.run(work.jobs)
        if os.geteuid() == 0 and os.path.exists(work.written_file):
            # Ansible fetches a file without `become`, as the user who owns the task's directory.
            owner = os.stat(os.path.dirname(work.written_file))
            os.chown(work.written_file, owner.st_uid, owner.st_gid)
    except Exception as error:
        # This process has no output, so the controller has to show the error.
        return [JobFailure(f"the NATS client on the host failed: {type(error).__name__}: {error}")] * len(work.jobs)
    return answers
