"""Run jobs through the NATS client on the host of the task at hand. `_host/resident_client.py` is the other side."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import shlex
import threading
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils._ansible.relayed import ANSWERS
from ..module_utils._client.connection import nats_py
from ..module_utils._client.digests import SaveDigests
from ..module_utils._client.dispatch import Dispatcher, Job, JobFailure
from ..module_utils._client.file_checksum import sha256_of
from ..module_utils._client.progress import Progress, during
from ..module_utils._client.snapshots import Snapshot
from ..module_utils._client.uploads import Restore
from ..module_utils._core.base import codec
from ..module_utils._core.base.errors import Failure
from ..module_utils._host.resident_client import GO_ON, STOP, Reply, Round
from ._action import Action
from ._host_record import HostBatch

Say = Callable[[str], None]
# The jobs whose `path` is a file on the controller.
_READ_A_FILE = (Restore,)
_WRITE_A_FILE = (Snapshot, SaveDigests)
# The exit code of _FORWARDER when the client has ended. It has sent nothing then.
_NOT_LISTENING = 75
# Hands its input to the client's socket, and prints the reply.
_FORWARDER = f"""
import socket, sys
client = socket.socket(socket.AF_UNIX)
request = sys.stdin.buffer.read()
if client.connect_ex(sys.argv[1]):
    sys.exit({_NOT_LISTENING})
client.sendall(request)
client.shutdown(socket.SHUT_WR)
sys.stdout.buffer.write(client.makefile("rb").read())
"""


class HostLost(JobFailure):
    """Ansible lost its connection to the host, so nobody knows whether the job has run."""


class _ClientEnded(Failure):
    pass


class HostClient:
    """The client is started when it is first needed, and stopped at the end of the `with` block."""

    def __init__(self, action: Action, host: str, task_vars: dict[str, Any]) -> None:
        self.host = host
        self._action = action
        self._task_vars = task_vars
        # The shell command that reaches the running client.
        self._forwarder = ""

    def __enter__(self) -> HostClient:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._forwarder:
            # A client that cannot be told ends by itself.
            with contextlib.suppress(AnsibleError):
                self._action.command_on_host(self._forwarder, codec.dumps(STOP))

    def start(self) -> JobFailure | None:
        """Start the client unless it runs. Return the reason if this host cannot run one."""
        if self._forwarder:
            return None
        try:
            answer = self._action.on_host("estate_client", self._task_vars, client=_client_archive())
        except AnsibleError as error:
            return _failure_of(error)
        if isinstance(answer, JobFailure):
            return answer
        python, socket_path = codec.loads(answer, ())
        self._forwarder = shlex.join([python, "-IS", "-c", _FORWARDER, socket_path])
        return None

    def run(self, batch: HostBatch, say: Say) -> list[Any]:
        """Return each job's result. Jobs of other sites run on the controller, for as long as the host's take."""
        on_host = [job for job in batch.jobs if job.place.site == batch.site]
        beside = [job for job in batch.jobs if job.place.site != batch.site]
        if not beside:
            return self._run_on_host(on_host, batch, say)
        host_is_working = threading.Event()
        if on_host:
            host_is_working.set()
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(_run_on_controller, beside, batch, host_is_working, say)
            try:
                of_host = iter(self._run_on_host(on_host, batch, say))
            finally:
                host_is_working.clear()
        of_controller = iter(working.result())
        return [next(of_host if job.place.site == batch.site else of_controller) for job in batch.jobs]

    def _run_on_host(self, jobs: Sequence[Job], batch: HostBatch, say: Say) -> list[Any]:
        """Run the jobs without a file together, and then those with one in turn, so that the host holds one file."""
        answers: dict[int, Any] = {}
        with_file = [number for number, job in enumerate(jobs) if isinstance(job.work, _READ_A_FILE + _WRITE_A_FILE)]
        others = [number for number in range(len(jobs)) if number not in with_file]
        try:
            if others:
                answers.update(zip(others, self._round(_round_of([jobs[number] for number in others], batch), say)))
            for done, number in enumerate(with_file):
                if done:
                    say(Progress(f"{self.host}: read {done} of {len(with_file)} streams so far"))
                answers[number] = self._run_with_file(jobs[number], batch, say)
        except (AnsibleError, Failure) as error:
            return [answers.get(number, _failure_of(error)) for number in range(len(jobs))]
        return [answers[number] for number in range(len(jobs))]

    def _run_with_file(self, job: Job, batch: HostBatch, say: Say) -> Any:
        """Run a job whose file is the controller's. That file travels through the task's directory on the host."""
        path_on_host = self._action.path_on_host("stream")
        work = _round_of([replace(job, work=replace(job.work, path=path_on_host))], batch)
        if isinstance(job.work, _READ_A_FILE):
            with during(say, f"copying a backup to {self.host}"):
                self._action.put_on_host(job.work.path, path_on_host)
            return self._round(work, say)[0]
        (answer,) = self._round(replace(work, written_file=path_on_host), say)
        if isinstance(answer, JobFailure):
            return answer
        with during(say, f"copying a file from {self.host}"):
            self._action.fetch_from_host(path_on_host, job.work.path)
        os.chmod(job.work.path, 0o600)
        if sha256_of(job.work.path) != answer["sha256"]:
            return JobFailure("the file was damaged on its way from the host. Run this again.")
        return answer

    def _round(self, work: Round, say: Say) -> list[Any]:
        try:
            reply = self._exchange(work)
        except _ClientEnded:
            # The client ends when it is idle, as during the transfer of a large file. It has not seen this round.
            reply = self._exchange(work)
        while True:
            for line, is_progress in reply.lines:
                say(Progress(line) if is_progress else line)
            if reply.answers is not None:
                return reply.answers
            reply = self._exchange(GO_ON)

    def _exchange(self, request: Round | str) -> Reply:
        if isinstance(request, Round) and (failure := self.start()):
            raise Failure(failure.message, cause="offline" if failure.offline else "")
        code, output, errors = self._action.command_on_host(self._forwarder, codec.dumps(request))
        if code == _NOT_LISTENING:
            self._forwarder = ""
            raise _ClientEnded(f"the NATS client on {self.host} has ended. Let the host keep background processes.")
        if code or not output.strip():
            raise Failure(f"the NATS client on {self.host} did not answer: {errors.strip() or 'it has ended'}.")
        reply: Reply = codec.loads(output.strip().splitlines()[-1], ANSWERS)
        return reply


def _round_of(jobs: Sequence[Job], batch: HostBatch) -> Round:
    """Leave out the logins of other sites."""
    endpoints = {place: endpoint for place, endpoint in batch.endpoints.items() if place.site == batch.site}
    return Round(tuple(jobs), endpoints, batch.leases)


def _run_on_controller(jobs: Sequence[Job], batch: HostBatch, hold: threading.Event, say: Say) -> list[Any]:
    with Dispatcher(batch.endpoints, say) as dispatcher:
        return dispatcher.run(jobs, hold)


def _failure_of(error: Exception) -> JobFailure:
    if isinstance(error, Failure):
        is_lost = error.fields.get("cause") == "offline"
    else:
        is_lost = isinstance(error, AnsibleConnectionFailure)
    message = str(error).strip().splitlines()[-1]
    return HostLost(message, offline=True) if is_lost else JobFailure(message)


def _client_archive() -> str:
    """Pack the controller's nats-py, which is pure Python. An edge then needs neither pip nor a way to the internet."""
    package = Path(nats_py().__file__).parents[1]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for source in sorted(package.rglob("*.py")):
            archive.writestr(str(source.relative_to(package.parent)), source.read_bytes())
    return base64.b64encode(buffer.getvalue()).decode()
