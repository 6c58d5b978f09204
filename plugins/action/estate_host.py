# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The tasks that run for each host. The controller's tasks have left each host its own part, and no other's."""

from __future__ import annotations

import base64
import io
import os
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils._ansible.relayed import ANSWERS
from ..module_utils._ansible.results import Result
from ..module_utils._client.cluster_health import Health
from ..module_utils._client.connection import nats_py
from ..module_utils._client.dispatch import Dispatcher, Job, JobFailure
from ..module_utils._client.file_checksum import sha256_of
from ..module_utils._client.snapshots import Snapshot
from ..module_utils._client.system import Reconnect
from ..module_utils._client.uploads import Restore
from ..module_utils._core.base import codec
from ..module_utils._core.base.errors import Failure, listing
from ..module_utils._core.base.units import SECOND
from ..module_utils._core.deploy.messages import CLASSES, Applied, Inspection, Proposal
from ..plugin_utils import _run_state as run_state
from ..plugin_utils._action import Action
from ..plugin_utils._ledger import LEDGER
from ..plugin_utils._relay import HOST_BATCH, HOST_BATCH_RESULTS, HostBatch
from ..plugin_utils._steps.server_rollout import APPROVED_CHANGE, Clearance


class ActionModule(Action):
    _VALID_ARGS = frozenset(("step", "host"))

    def work(self, task_vars: dict[str, Any]) -> Result:
        self._vars = task_vars
        self._name, step = str(self._task.args.get("host") or task_vars["inventory_hostname"]), self._task.args["step"]
        if step == "relay":
            if batch := HOST_BATCH.of(self._name).get():
                HOST_BATCH.of(self._name).drop()
                HOST_BATCH_RESULTS.of(self._name).put(self._run_batch(batch))
            return {}
        if self._name not in run_state.HOSTS_AT_WORK.require():
            return {}
        self._request = run_state.HOST_REQUEST.of(self._name).require()
        if step in ("inspect", "stage"):
            outcome = self._ask(str(step))
            run_state.OUTCOME.of(self._name).put(self._noted(outcome) if isinstance(outcome, Inspection) else outcome)
            return {}
        approved = APPROVED_CHANGE.of(self._name).require()
        if step not in approved.steps or (step in ("restart", "roll") and run_state.OVERTAKEN_HOST.get()):
            return {}
        if step == "reconnect":
            return self._reconnect(approved)
        if self._task.check_mode:
            return _result(approved.proposal)
        done = self._roll(approved) if step == "roll" else self._apply(approved)
        if done is None:
            run_state.OVERTAKEN_HOST.put(self._name)
            APPROVED_CHANGE.of(self._name).put(replace(approved, proposal=Proposal("none")))
            return {"msg": "The config has changed since it was inspected, so it is planned again."}
        is_put_off = step == "reload" and done.action == "restart"
        APPROVED_CHANGE.of(self._name).put(replace(approved, proposal=done, is_done=not is_put_off))
        return {} if is_put_off else _result(done)

    def _noted(self, inspection: Inspection) -> Inspection | JobFailure:
        last_seen = run_state.FILES_DIGEST.of(self._name)
        if last_seen.get() not in (None, inspection.files_digest) and LEDGER.require().approved:
            return JobFailure("its config has changed since the approved plan was checked. Make a new plan.")
        last_seen.put(inspection.files_digest)
        return inspection

    def _ask(self, step: str) -> Any:
        module = "estate_host" if self._request.additions is None else "estate_splice"
        request = replace(self._request, files_digest=run_state.FILES_DIGEST.of(self._name).get() or "")
        answer = self.on_host(module, self._vars, step=step, order=codec.dumps(request))
        return answer if isinstance(answer, JobFailure) else codec.loads(answer, CLASSES)

    def _do(self, step: str) -> Any:
        answer = self._ask(step)
        if isinstance(answer, JobFailure):
            run_state.HALTED_AT.put(self._name)
            raise Failure(f"{self._name}: {answer.message}")
        return answer

    def _change(self, step: str) -> Proposal | None:
        """What the host did, or None if its files are no longer those that the plan was made from."""
        applied: Applied = self._do(step)
        if applied.proposal:
            run_state.FILES_DIGEST.of(self._name).put(applied.files_digest)
        return applied.proposal

    def _apply(self, approved: Clearance) -> Proposal | None:
        done = self._change("restart" if approved.proposal.action == "restart" else "apply")
        if done and done.action == "restart" and approved.proposal.action != "restart" and not approved.may_restart:
            host = self._request.host
            way = "deploy without nats_approved_plan" if host.allow_restart else "set nats_server_allow_restart"
            if host.lacks_restart_command:
                way = "set nats_server_restart_command and nats_server_allow_restart"
            raise Failure(
                f"{self._name}: {'; '.join(done.reasons)}. Its old config is back. If the change is right, it needs a "
                f"restart: {way} to consent."
            )
        return done

    def _roll(self, approved: Clearance) -> Proposal | None:
        """Restart one node of a cluster, and hold the others until its replicas are current."""
        if failed := run_state.HALTED_AT.get():
            raise Failure(f"{self._name} stays as it is, since the roll stopped at {failed}.")
        run_state.HALTED_AT.put(self._name)
        if faults := self._faults(approved):
            raise Failure(f"{self._name} stays as it is, since its cluster is degraded: {faults}.")
        done = self._change("restart_and_hold")
        if done and (faults := self._faults(approved)):
            raise Failure(f"{self._name} did not rejoin its cluster: {faults}. {self._do('roll_back')}")
        self._do("settle")
        run_state.HALTED_AT.drop()
        return done

    def _faults(self, approved: Clearance) -> str:
        deadline = time.monotonic() + self._request.host.timeout / SECOND
        while True:
            patience = max(deadline - time.monotonic(), 0)
            found = self._as_system(approved, Health(approved.cluster, patience, approved.has_gateways))
            if not isinstance(found, JobFailure):
                return listing(found)
            if time.monotonic() > deadline:
                return found.message
            time.sleep(1)

    def _reconnect(self, approved: Clearance) -> Result:
        proposal = approved.proposal
        if self._task.check_mode:
            return {"changed": True, "reconnected": [user for _account, user in proposal.reconnect]}
        closed = self._as_system(approved, Reconnect(proposal.server_id, proposal.reconnect))
        if isinstance(closed, JobFailure):
            raise Failure(f"{self._name}: its leaves keep their old permissions until the next run: {closed.message}")
        self._do("settle")
        return {"changed": True, "reconnected": closed}

    def _as_system(self, approved: Clearance, work: Any) -> Any:
        if not approved.endpoint:
            return JobFailure(f"there is no login for {approved.system}. List it in nats_credentials.accounts.")
        site = approved.system.site if approved.on_host else ""
        return self._run_batch(HostBatch(site, (Job(approved.system, work),), {approved.system: approved.endpoint}))[0]

    def _run_batch(self, batch: HostBatch) -> list[Any]:
        there = [job for job in batch.jobs if job.place.site == batch.site]
        here = [job for job in batch.jobs if job.place.site != batch.site]
        running = threading.Event()

        def run_here() -> list[Any]:
            with Dispatcher(batch.endpoints) as dispatcher:
                return dispatcher.run(here, running)

        if not there:
            return run_here()
        running.set()
        with ThreadPoolExecutor(1) as pool:
            local = pool.submit(run_here)
            try:
                answers = self._run_on_host(there, batch)
            finally:
                running.clear()
        remote, results = iter(answers), iter(local.result())
        return [next(remote if job.place.site == batch.site else results) for job in batch.jobs]

    def _run_on_host(self, jobs: list[Job], batch: HostBatch) -> list[Any]:
        """A snapshot's file is the controller's, so it travels through this task's directory on the host."""
        try:
            sent = [self._with_file_on_host(job, number) for number, job in enumerate(jobs)]
            endpoints = {place: one for place, one in batch.endpoints.items() if place.site == batch.site}
            request = codec.dumps((sent, endpoints, batch.leases))
            answer = self.on_host("estate_client", self._vars, order=request, client=_client_archive())
            if isinstance(answer, JobFailure):
                return [answer] * len(jobs)
            return [self._fetched(*one) for one in zip(jobs, sent, codec.loads(answer, ANSWERS))]
        except AnsibleError as error:
            said = str(error).strip().splitlines()[-1]
            return [JobFailure(said, offline=isinstance(error, AnsibleConnectionFailure))] * len(jobs)

    def _with_file_on_host(self, job: Job, number: int) -> Job:
        if not isinstance(job.work, (Snapshot, Restore)):
            return job
        directory = self._connection._shell.tmpdir or self._make_tmp_path()
        path = self._connection._shell.join_path(directory, f"snapshot-{number}")
        if isinstance(job.work, Restore):
            self._transfer_file(job.work.path, path)
            self._fixup_perms2([directory, path], execute=False)
        return replace(job, work=replace(job.work, path=path))

    def _fetched(self, job: Job, sent: Job, answer: Any) -> Any:
        if not isinstance(job.work, Snapshot) or isinstance(answer, JobFailure):
            return answer
        self._connection.fetch_file(sent.work.path, job.work.path)
        os.chmod(job.work.path, 0o600)
        if sha256_of(job.work.path) != answer["sha256"]:
            return JobFailure("the snapshot was damaged on its way from the host. Run this again.")
        return answer


def _result(proposal: Proposal) -> Result:
    diffs = [
        {"before_header": path, "after_header": path, "before": old, "after": new} for path, old, new in proposal.diffs
    ]
    changed = proposal.action != "none"
    return {"changed": changed, "action": proposal.action, "reasons": list(proposal.reasons), "diff": diffs}


def _client_archive() -> str:
    """The controller's nats-py, which is pure Python. An edge then needs neither pip nor a way to the internet."""
    package = Path(nats_py().__file__).parents[1]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for source in sorted(package.rglob("*.py")):
            archive.writestr(str(source.relative_to(package.parent)), source.read_bytes())
    return base64.b64encode(buffer.getvalue()).decode()
