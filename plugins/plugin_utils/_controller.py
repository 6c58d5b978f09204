"""Take a run's steps on the controller, in the order of `order.STEPS`, until one of them needs the hosts."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..module_utils._ansible.results import Result
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.deploy import order
from ..module_utils._core.reports.plan_lines import change_lines
from ._host_client import HostClient
from ._host_record import update_host
from ._relay import JOURNAL, Journal, RelayingDispatcher, WaitingForHosts
from ._run import Run
from ._steps import verify_files


class _Work(NamedTuple):
    """The function that does a step, by its file under `_steps/` and its name.

    Ansible compiles a collection's code anew in every run, so a file is imported only by a run that has its step.
    """

    file: str
    function: str
    # Whether the function also takes a dispatcher.
    connects: bool = False
    # Whether the step's changes and warnings belong to the plan. While a plan is made, its failure is a refusal.
    is_planned: bool = False

    def load(self) -> Callable[..., Any]:
        found: Callable[..., Any] = getattr(importlib.import_module(f"._steps.{self.file}", __package__), self.function)
        return found


_ON_THE_CONTROLLER = {
    "prepare": _Work("inspection", "prepare"),
    "recognise": _Work("recognition", "recognise"),
    "survey": _Work("survey", "survey", connects=True, is_planned=True),
    "render": _Work("server_plan", "render", connects=True, is_planned=True),
    "preflight": _Work("upgrade", "preflight", connects=True),
    "review": _Work("server_rollout", "review", connects=True, is_planned=True),
    "push": _Work("accounts", "push", connects=True, is_planned=True),
    "members": _Work("members", "change", connects=True, is_planned=True),
    "conclude": _Work("server_rollout", "conclude"),
    "contexts": _Work("context_files", "write", connects=True, is_planned=True),
    "restore": _Work("recovery", "restore", connects=True, is_planned=True),
    "jetstream": _Work("jetstream", "apply", connects=True, is_planned=True),
    "approve": _Work("report", "approve"),
    "sum_up": _Work("report", "sum_up"),
    "ask_for_disks": _Work("inspection", "ask_for_disks"),
    "verify": _Work("verify", "verify", connects=True),
    "backup": _Work("recovery", "backup", connects=True),
    "checkpoint": _Work("recovery", "checkpoint", connects=True),
    "cleanup": _Work("cleanup", "cleanup", connects=True),
    "rebalance": _Work("rebalance", "rebalance", connects=True),
}
# What the controller reads from the hosts' records after a step on the hosts.
_AFTER_THE_HOSTS = {
    "glance": _Work("inspection", "note_inspections"),
    "inspect": _Work("inspection", "note_inspections"),
    **dict.fromkeys(("join", "reload", "reconnect", "restart", "roll"), _Work("server_rollout", "note_rollout")),
}


def load_server_steps() -> None:
    """Import the code of a deploy's steps."""
    for step in order.STEPS:
        if step.part in order.TAGS and not step.on_hosts:
            _ON_THE_CONTROLLER[step.name].load()


class Controller:
    """One task's share of a run. `client` is given if the task is delegated to a host that runs a NATS client."""

    def __init__(self, run: Run, say: Callable[[str], None], client: HostClient | None = None) -> None:
        self.run = run
        self._say = say
        self._client = client
        self._result: Result = {"changed": False, "lines": [], "warnings": []}

    def prepare_hosts(self) -> Result:
        """Take only the steps up to the hosts' first one. The task that follows is then always that of `glance`."""
        while (step := order.next_step(self.run.state)) and step.name in ("prepare", "glance"):
            if step.on_hosts:
                self._hand_to_hosts(step)
            else:
                self._take(step)
        return {}

    def go_on(self) -> Result:
        """Take steps until the run ends, needs the hosts, or has something to show before it verifies."""
        try:
            self._read_hosts()
            while step := order.next_step(self.run.state):
                if step.on_hosts:
                    self._hand_to_hosts(step)
                    return self._end_task([step.name, "controller"], hosts=list(self.run.due_hosts[step.name]))
                if step.name == "verify" and self._result.pop("has_news", False):
                    return self._end_task(["controller"])
                self._take(step)
        except WaitingForHosts as waiting:
            return self._wait_for(waiting.hosts)
        except Failure as failure:
            self._note_failure(failure)
        return self._end_task(["fail"] if self.run.failure else [], is_last=True)

    def _take(self, step: order.Step) -> None:
        work = _ON_THE_CONTROLLER[step.name]
        draft = self.run.draft()
        draft.check_mode = self._is_in_check_mode(step)
        draft.last_step = step.name
        draft.needs_another_pass = False
        try:
            result = self._do(work, draft)
        except Failure as failure:
            if step.name == "verify" and not draft.check_mode:
                verify_files.write_unfinished(draft.inputs.topology, draft.inputs.options, str(failure))
            if not (work.is_planned and draft.ledger.is_planning):
                # What the step had done by then is shown with its failure.
                self.run.ledger = draft.ledger
                raise
            draft.ledger.note_failure(failure)
            draft.ledger.is_complete = False
            result = {}
        if work.is_planned:
            draft.ledger.warnings += result.get("warnings", ())
        draft.fail_later(result.pop("failure", ""))
        self.run = draft
        self._add(result)

    def _do(self, work: _Work, draft: Run) -> Result:
        function = work.load()
        if not work.connects:
            return dict(function(draft))
        journal = JOURNAL.read() or Journal()
        try:
            with self._dispatcher(draft, journal) as dispatcher:
                result = dict(function(draft, dispatcher))
        except WaitingForHosts:
            JOURNAL.write(journal)
            raise
        except Failure:
            JOURNAL.write(Journal())
            raise
        JOURNAL.write(Journal())
        draft.silent_hosts |= journal.silent_hosts.keys()
        return result

    def _dispatcher(self, draft: Run, journal: Journal) -> Dispatcher:
        return RelayingDispatcher(draft.inputs, journal, self._say, self._client, draft.silent_hosts)

    def _is_in_check_mode(self, step: order.Step) -> bool:
        return self.run.is_check_run or order.is_only_worked_out(step, self.run.state)

    def _hand_to_hosts(self, step: order.Step) -> None:
        for name in self.run.due_hosts[step.name]:
            update_host(name, due=step.name, check_mode=self._is_in_check_mode(step))
        self.run.last_step = step.name
        self.run.awaits_hosts = True

    def _read_hosts(self) -> None:
        if self.run.awaits_hosts and self.run.last_step in _AFTER_THE_HOSTS:
            _AFTER_THE_HOSTS[self.run.last_step].load()(self.run)
        self.run.awaits_hosts = False

    def _wait_for(self, hosts: list[str]) -> Result:
        """End the task. The step goes on in a task that is delegated to its one host, or after several hosts' jobs."""
        if len(hosts) == 1:
            return self._end_task(["delegated"], hosts=hosts)
        outside = [] if set(hosts) <= set(self.run.play_hosts) else ["relay_outside"]
        return self._end_task([*outside, "relay", "controller"], hosts=hosts)

    def _add(self, result: Result) -> None:
        """Add a step's result to the task's."""
        so_far = self._result
        stats = [one["ansible_stats"] for one in (so_far, result) if "ansible_stats" in one]
        self._result = {
            **so_far,
            **result,
            "changed": so_far["changed"] or bool(result.get("changed")),
            "lines": [*so_far["lines"], *result.get("lines", ())],
            "warnings": [*so_far["warnings"], *result.get("warnings", ())],
        }
        if len(stats) == 2:
            self._result["ansible_stats"] = {**stats[1], "data": {**stats[0]["data"], **stats[1]["data"]}}

    def _note_failure(self, failure: Failure) -> None:
        """Fail the task, unless it has lines to show first. Ansible drops the lines and the stats of a failed task."""
        run = self.run
        done = change_lines(run.ledger.plan.changes, run.ledger.fleets)
        if done and not run.is_check_run and not order.changes_nothing(run.state):
            self._say("\n".join(["Done before this failure:", *done]))
            self._result["changed"] = True
        if run.failure:
            run.fail_later(str(failure))
        else:
            run.failure = Failure(str(failure), **failure.fields)
        if not self._result["lines"]:
            fields = {"changed": self._result["changed"], "warnings": self._result["warnings"]}
            raise Failure(str(run.failure), **{**fields, **failure.fields})

    def _end_task(self, files: list[str], is_last: bool = False, hosts: list[str] | None = None) -> Result:
        """Return the task's result, which names the task files that follow."""
        result = {key: value for key, value in self._result.items() if key != "has_news"}
        turns = self.run.turns = replace(self.run.turns)
        following = turns.files(["show", *files] if result["lines"] else files, is_last)
        return {**result, "next": following, "turn": turns.taken, "hosts": hosts or []}
