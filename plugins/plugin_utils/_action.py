"""What the collection's action plugins share."""

from __future__ import annotations

import contextlib
import multiprocessing
import shlex
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._ansible.results import Result, outcome
from ..module_utils._client.dispatch import JobFailure
from ..module_utils._client.progress import Pace

# Ansible imports an action before it forks the workers that run it, so all of them share this memory.
_PACE_OF_ALL_TASKS = Pace(multiprocessing.RawValue("d", 0))


class _Refused(AnsibleActionFail):  # type: ignore[misc]
    """A task's failure with a short headline. From 2.19, ansible-core would otherwise print the message twice."""

    def __init__(self, result: Result) -> None:
        super().__init__("See below.", result=dict(result))
        self._whole = result
        # Older versions read this instead.
        self.result.update(result)
        self.result.pop("exception", None)

    @property
    def result_contribution(self) -> Result:
        return self._whole

    def as_task_result(self, task_result: Any) -> Any:
        """Takes the place of `result_contribution` from 2.21."""
        task_result = super().as_task_result(task_result)
        task_result.msg = self._whole["msg"]
        return task_result


class Action(ActionBase):  # type: ignore[misc]
    _supports_check_mode = True

    def work(self, task_vars: dict[str, Any]) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self._facts: dict[str, Any] = {}
        try:
            result = outcome(lambda: self.work(task_vars or {}))
        finally:
            self._remove_directory_on_host()
        for warning in result.pop("warnings", ()):
            Display().warning(warning)
        if not self._task.diff:
            result.pop("diff", None)
        if result.get("failed"):
            # Ansible would quote our task file as the place of the mistake, which is in the user's variables.
            self._task._ds = None
            raise _Refused(_said_once(result))
        return {**result, "ansible_facts": self._facts} if self._facts and not self._task.delegate_to else result

    def _remove_directory_on_host(self) -> None:
        """A host that has gone away keeps the directory. An error here would take the place of the task's result."""
        with contextlib.suppress(AnsibleConnectionFailure):
            self._remove_tmp_path(self._connection._shell.tmpdir)
        self._connection._shell.tmpdir = None

    def say(self, line: str) -> None:
        """Print a line at once. Hosts that work side by side share one allowance of progress lines."""
        if _PACE_OF_ALL_TASKS.admits(line):
            Display().display(line)

    def on_host(self, module: str, task_vars: dict[str, Any], **arguments: str) -> str | JobFailure:
        """Run one of our modules. An unreachable host is an outcome here, since an offline edge stops nothing."""
        try:
            result = self._execute_module(f"leafwright.nats.{module}", arguments, task_vars=task_vars)
        except AnsibleConnectionFailure as error:
            return JobFailure(str(error).strip().splitlines()[-1], offline=True)
        # Passing on the discovered interpreter saves every later task the search for it.
        self._facts.update(result.get("ansible_facts", {}))
        if result.get("failed") or "answer" not in result:
            detail = str(result.get("module_stderr") or "").strip().splitlines()[-1:]
            return JobFailure(" ".join([str(result.get("msg")), *detail]))
        return str(result["answer"])

    def command_on_host(self, command: str, text: str) -> tuple[int, str, str]:
        """Run a shell command with this text as its input, and return its exit code, its output and its errors."""
        if self._is_pipelining_enabled("new"):
            done = self._low_level_execute_command(command, in_data=text.encode())
        else:
            path = self.path_on_host("input")
            self._transfer_data(path, text)
            self._fixup_perms2([self._connection._shell.tmpdir, path], execute=False)
            done = self._low_level_execute_command(f"{command} < {shlex.quote(path)}")
        return done["rc"], done["stdout"], done["stderr"]

    def path_on_host(self, name: str) -> str:
        """Name a file in the task's private directory on the host, which is removed when the task ends."""
        directory = self._connection._shell.tmpdir or self._make_tmp_path()
        return str(self._connection._shell.join_path(directory, name))

    def put_on_host(self, path: str, path_on_host: str) -> None:
        self._transfer_file(path, path_on_host)
        self._fixup_perms2([self._connection._shell.tmpdir, path_on_host], execute=False)

    def fetch_from_host(self, path_on_host: str, path: str) -> None:
        self._connection.fetch_file(path_on_host, path)


def _said_once(result: Result) -> Result:
    """Move several problems out of a failure's message into a list, which Ansible prints one to a line."""
    problems = result.pop("problems", ())
    if len(problems) > 1:
        lines = str(result["msg"]).splitlines()
        result.update(
            msg=f"There are {len(problems)} problems.", problems=[line.removeprefix("- ") for line in lines[1:]]
        )
    return {**result, "_ansible_verbose_always": True}
