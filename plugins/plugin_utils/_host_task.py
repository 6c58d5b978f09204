"""Carry out one host's part in a step. The controller has left that part in the host's record."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..module_utils._ansible.results import Result
from ..module_utils._client.cluster_health import Health
from ..module_utils._client.dispatch import Job, JobFailure
from ..module_utils._client.members import FindMute
from ..module_utils._client.progress import Pace, during
from ..module_utils._client.system import Reconnect
from ..module_utils._core.base import codec
from ..module_utils._core.base.errors import Failure, listing
from ..module_utils._core.base.units import SECOND
from ..module_utils._core.cluster import mute_nodes
from ..module_utils._core.cluster.state import SiteState
from ..module_utils._core.deploy import rollout_rules
from ..module_utils._core.deploy.messages import CLASSES, Applied, Glance, HostRequest, Inspection, Proposal
from ._host_client import HostClient
from ._host_record import Clearance, HostBatch, read_host, write_host

# Runs one of our modules on the host with these arguments, and returns its answer.
RunModule = Callable[..., "str | JobFailure"]
_MOST_FURTHER_STARTS = 2


class HostTask:
    """It is also the `rollout_rules.Node` of a roll."""

    def __init__(self, name: str, run_module: RunModule, client: HostClient, say: Callable[[str], None]) -> None:
        self.name = name
        self._run_module = run_module
        self._client = client
        self._show = say
        self._pace = Pace()
        self._record = read_host(name)

    def take(self, step: str) -> Result:
        """Take the step if this host has a part in it."""
        if step == "relay":
            return self._relay()
        if self._record.due != step:
            return {}
        self._note(due="")
        if step == "glance" and self._record.is_retired:
            self._note(outcome=self._ask("inspect_retired"))
            return {}
        if step in ("glance", "measure_disks"):
            outcome = self._glance() or self._ask("inspect")
            found = outcome.found if isinstance(outcome, Glance) else outcome
            self._note(outcome=outcome, disk=found.disk if isinstance(found, Inspection) else None)
            return {}
        if step in ("close", "stop"):
            # The controller reads a failure from the record, and gives its lease back before it ends the play.
            with during(self._say, f"waiting for the server on {self.name}"):
                self._note(outcome=self._ask(step))
            return {"changed": not isinstance(self._record.outcome, JobFailure)}
        if step in ("inspect", "stage"):
            self._note(outcome=self._ask(step))
            return {}
        try:
            if step == "start_again":
                return {"changed": self._start_again_if_mute(self._clearance.proposal)}
            return self._reconnect() if step == "reconnect" else self._roll_out(step)
        except Exception:
            # Ansible's own errors count too, such as a timeout of become. The roll must not go on to the next node.
            self._note(has_failed=True)
            raise

    def cluster_faults(self) -> str:
        clearance = self._clearance
        deadline = time.monotonic() + self._request.host.timeout / SECOND
        while True:
            patience = max(deadline - time.monotonic(), 0)
            found = self._as_system(Health(clearance.cluster, patience, clearance.has_gateways))
            if not isinstance(found, JobFailure):
                return listing(found)
            if time.monotonic() > deadline:
                return found.message
            time.sleep(1)

    def restart(self) -> Proposal | None:
        done = self._change("restart_and_hold")
        if done:
            self._start_again_if_mute(done)
        return done

    def roll_back(self) -> str:
        return str(self._do("roll_back"))

    def settle(self) -> None:
        self._do("settle")

    @property
    def _request(self) -> HostRequest:
        if not self._record.request:
            raise LookupError(f"{self.name} has been given a step, but no request")
        return self._record.request

    @property
    def _clearance(self) -> Clearance:
        if not self._record.clearance:
            raise LookupError(f"{self.name} has been given a step of the rollout, but no clearance")
        return self._record.clearance

    def _note(self, **changes: Any) -> None:
        self._record = replace(self._record, **changes)
        write_host(self.name, self._record)

    def _say(self, line: str) -> None:
        if self._pace.admits(line):
            self._show(line)

    def _relay(self) -> Result:
        if batch := self._record.batch:
            self._note(batch=None, answers=self._client.start() or self._client.run(batch, self._say))
        return {}

    def _glance(self) -> Any:
        """Look at the server without the config parser. Return None if that cannot tell enough."""
        host = self._request.host
        if not self._record.may_glance:
            return None
        answer = self._run_module("estate_glance", order=codec.dumps(replace(host, environment={})))
        if isinstance(answer, JobFailure):
            return answer if answer.offline else None
        return codec.loads(answer, CLASSES)

    def _roll_out(self, step: str) -> Result:
        clearance = self._clearance
        others = [] if step in ("join", "reload") else [name for name in self._record.rollout if name != self.name]
        records = {name: read_host(name) for name in others}
        if any(record.is_overtaken for record in records.values()):
            return {}
        if self._record.check_mode:
            return _result(clearance.proposal)
        if step == "roll":
            failed = (name for name, record in {self.name: self._record, **records}.items() if record.has_failed)
            done = rollout_rules.roll(self, next(failed, ""))
        else:
            done = self._change("restart" if step == "restart" else "apply")
        if done is None:
            self._note(is_overtaken=True, clearance=replace(clearance, proposal=Proposal("none")))
            return {"msg": "The config has changed since it was inspected, so it is planned again."}
        rollout_rules.require_consent_to_fall_back(self._request.host, clearance.proposal, done, clearance.may_restart)
        if step == "join":
            self._start_again_if_mute(done)
        # A server that has refused its reload is restarted in a later step.
        is_put_off = step == "reload" and done.action == "restart"
        self._note(clearance=replace(clearance, proposal=done, is_done=not is_put_off))
        return {} if is_put_off else _result(done)

    def _start_again_if_mute(self, done: Proposal) -> bool:
        """Start the server again if this run has just started it, and it is mute. Return whether that was done."""
        node = done.may_be_mute
        starts = 0
        while node and starts < _MOST_FURTHER_STARTS:
            state = self._as_system(FindMute(node))
            # Without a leader, it may be another node that is mute. So each gets one more start, in its turn.
            if not isinstance(state, SiteState) or (starts and not state.has_working_leader):
                break
            if streams := mute_nodes.alone_in_memory(state, node):
                raise Failure(
                    f"{self.name}: its server has started, but no meta leader hears it. This can be a fault of "
                    f"nats-server 2.10, which a restart ends. A restart empties {listing(streams)}, which only this "
                    "server holds in memory. Read the messages that you need, restart the server, and run this again."
                )
            self._show(f"No meta leader hears {node}, which can be a fault of nats-server 2.10. Starting it again.")
            with during(self._say, f"waiting for the server on {self.name}"):
                if not self._do("start_again"):
                    break
            starts += 1
        return starts > 0

    def _reconnect(self) -> Result:
        proposal = self._clearance.proposal
        if self._record.check_mode:
            return {"changed": True, "reconnected": [user for _account, user in proposal.reconnect]}
        closed = self._as_system(Reconnect(proposal.server_id, proposal.reconnect))
        if isinstance(closed, JobFailure):
            raise Failure(f"{self.name}: its leaves keep their old permissions until the next run: {closed.message}")
        self.settle()
        return {"changed": True, "reconnected": closed}

    def _change(self, module_step: str) -> Proposal | None:
        """Return what the host did, or None if its files are no longer those that the plan was made from."""
        with during(self._say, f"waiting for the server on {self.name}"):
            applied: Applied = self._do(module_step)
        if applied.proposal:
            self._note(files_digest=applied.files_digest)
        return applied.proposal

    def _do(self, module_step: str) -> Any:
        answer = self._ask(module_step)
        if isinstance(answer, JobFailure):
            raise Failure(f"{self.name}: {answer.message}")
        return answer

    def _ask(self, module_step: str) -> Any:
        module = "estate_host" if self._request.additions is None else "estate_splice"
        request = replace(self._request, files_digest=self._record.files_digest)
        answer = self._run_module(module, step=module_step, order=codec.dumps(request))
        return answer if isinstance(answer, JobFailure) else codec.loads(answer, CLASSES)

    def _as_system(self, work: Any) -> Any:
        clearance = self._clearance
        system = clearance.system
        if not clearance.endpoint:
            return JobFailure(f"there is no login for {system}. List it in nats_credentials.accounts.")
        site = system.site if clearance.on_host else ""
        return self._client.run(HostBatch(site, (Job(system, work),), {system: clearance.endpoint}), self._say)[0]


def _result(proposal: Proposal) -> Result:
    diffs = [
        {"before_header": path, "after_header": path, "before": old, "after": new} for path, old, new in proposal.diffs
    ]
    changed = proposal.action != "none"
    return {"changed": changed, "action": proposal.action, "reasons": list(proposal.reasons), "diff": diffs}
