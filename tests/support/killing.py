"""Kill a real playbook in one of its tasks."""

import contextlib
import itertools
import os
import signal
import subprocess
import time

from tests.support import ansible

# The tasks that only include files or print lines.
IDLE_TASKS = ("Choose the next steps", "Show the outcome")


def killed_in_task(estate, number, after_seconds, how=signal.SIGKILL, playbook="deploy"):
    """Play, and end the run and its workers in its task of this number. Return that task, if the run had so many."""
    estate.write()
    with subprocess.Popen(
        [ansible.ANSIBLE_BIN / "ansible-playbook", "-i", "hosts.yml", f"leafwright.nats.{playbook}"],
        cwd=estate.directory,
        env=ansible.environment(estate.directory, PYTHONUNBUFFERED="1"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as run:
        tasks = (
            line for line in run.stdout if line.startswith("TASK [") and not any(one in line for one in IDLE_TASKS)
        )
        task = next(itertools.islice(tasks, number, None), "")
        if task:
            time.sleep(after_seconds)
            # From ansible-core 2.19, each worker has a session of its own.
            workers = subprocess.run(["pgrep", "-P", str(run.pid)], capture_output=True, text=True).stdout.split()
            for pid in (run.pid, *map(int, workers)):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, how)
    return task
