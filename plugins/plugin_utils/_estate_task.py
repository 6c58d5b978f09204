"""What the tasks share that run once, on the controller, for the whole topology.

Each result names the `next` file of the role nats_estate, so that a play shows only the tasks that apply.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from ansible.utils.display import Display

from ..module_utils._ansible.results import Result
from ..module_utils._client.connection import nats_py
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.reports.plan_lines import change_lines
from . import _run_state as run_state
from ._action import Action
from ._inputs import Inputs
from ._ledger import LEDGER, SUM_UP, Ledger
from ._relay import RelayingDispatcher, WaitingForHosts
from ._steps import report
from ._variable_reader import VariableReader

Work = Callable[["EstateTask"], Result]
# Adds to the inputs what only the servers know.
Completion = Callable[[Inputs, Dispatcher], Inputs]

# Why the play is to fail once it has shown its lines.
FAILURE: run_state.Slot[str] = run_state.Slot("failure")
_WAITING_WORK: run_state.Slot[Work] = run_state.Slot("waiting work")

# Ansible loads an action once and forks for each task, so importing the client here spares every task the import.
with contextlib.suppress(Failure):
    nats_py()


class EstateTask(Action):
    """An action whose argument `work` names one of its WORKS, or is `resume` once hosts have done their part of one."""

    _VALID_ARGS = frozenset(("work", "of"))
    WORKS: ClassVar[tuple[Work, ...]]

    def work(self, task_vars: dict[str, Any]) -> Result:
        # This is a fork, so the collector need not sweep what it has inherited, which is most of what there is.
        gc.freeze()
        self.variables, self.of = task_vars, str(self._task.args.get("of", ""))
        self.check_mode, self.shows_diff = bool(self._task.check_mode), bool(self._task.diff)
        name, works = self._task.args["work"], {work.__name__: work for work in self.WORKS}
        self._is_resuming = name == "resume"
        work = _WAITING_WORK.require() if self._is_resuming else works[name]
        try:
            result = work(self)
        except WaitingForHosts as waiting:
            _WAITING_WORK.put(work)
            are_in_play = set(waiting.hosts) <= set(task_vars["ansible_play_batch"])
            return {"waiting_for": waiting.hosts, "next": "relay" if are_in_play else "relay_outside"}
        if result.get("next") == SUM_UP:
            del result["next"]
            summary = self.sum_up()
            result = {**result, **summary, "warnings": [*result.get("warnings", ()), *summary["warnings"]]}
        if failure_line := result.pop("failure", ""):
            FAILURE.put(failure_line)
            return {**result, "next": "fail"}
        return {"next": "show" if result.get("lines") else "done", **result}

    def sum_up(self) -> Result:
        return report.report(self.reader().options(), self.check_mode)

    def reader(self, with_secrets: bool = True) -> VariableReader:
        return VariableReader(self._task, self._templar, self.variables, with_secrets)

    def read_inputs(self, afresh: bool = False, with_secrets: bool = True) -> Inputs:
        """Work that has waited for hosts goes on with what it read before."""
        if self._is_resuming:
            return run_state.INPUTS.require()
        inputs = self.reader(with_secrets).inputs()
        run_state.enter(inputs.declared, afresh)
        return inputs

    @contextlib.contextmanager
    def connected(self, inputs: Inputs, complete: Completion | None = None) -> Iterator[tuple[Inputs, Dispatcher]]:
        try:
            with RelayingDispatcher(inputs, inputs.readable_sites, self._is_resuming) as dispatcher:
                yield complete(inputs, dispatcher) if complete else inputs, dispatcher
        except WaitingForHosts:
            run_state.INPUTS.put(inputs)
            raise

    @contextlib.contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """A task that fails or waits for hosts leaves the ledger as it was."""
        ledger = LEDGER.get() or Ledger()
        try:
            yield ledger
        except Failure:
            before = LEDGER.get()
            if before and not self.check_mode and (lines := change_lines(before.plan.changes, before.fleets)):
                Display().display("\n".join(["Done before this failure:", *lines]))
            raise
        LEDGER.put(ledger)

    def change(
        self,
        work: Callable[[Inputs, Dispatcher, Ledger, bool], Result],
        inputs: Inputs,
        complete: Completion | None = None,
    ) -> Result:
        """Do work that leaves changes in the ledger. While a plan is made, its failure is one of the refusals."""
        with self.ledger() as ledger:
            ledger.admit(inputs)
            if not ledger.is_complete:
                return {}
            try:
                with self.connected(inputs, complete) as (completed, dispatcher):
                    result = work(completed, dispatcher, ledger, self.check_mode)
            except Failure as failure:
                if not ledger.is_planning:
                    raise
                ledger.note_failure(failure)
                ledger.is_complete = False
                return {}
            ledger.warnings += result["warnings"]
            return result
