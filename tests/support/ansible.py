"""Run real ansible-playbook processes against this checkout."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
# `make compat` points these at other versions of ansible-core and Python.
ANSIBLE_BIN = Path(os.environ.get("TEST_ANSIBLE_BIN") or Path(sys.executable).parent)
MODULE_PYTHON = os.environ.get("TEST_MODULE_PYTHON") or sys.executable


def environment(directory, **extra):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("ANSIBLE_", "NATS_"))}
    inherited.pop("PYTHONPATH", None)
    return {
        **inherited,
        "PATH": f"{ANSIBLE_BIN}:{os.environ['PATH']}",
        "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".dev"),
        "ANSIBLE_HOME": str(directory / "ansible-home"),
        "ANSIBLE_REMOTE_TMP": str(directory / "ansible-home" / "remote"),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_NOCOLOR": "true",
        "XDG_CONFIG_HOME": str(directory / "xdg"),
        **extra,
    }


@dataclass
class Run:
    code: int
    output: str

    @property
    def changes(self):
        """The lines of a plan or a deploy that each tell one change, without their padding."""
        lines = (
            json.loads(line.strip(" ,")) for line in self.output.splitlines() if re.match(r' {8}"[-+~!?] \w', line)
        )
        return [" ".join(line.split()) for line in lines]

    @property
    def changed(self):
        recap = self.output.partition("PLAY RECAP")[2]
        return any(word.startswith("changed=") and word != "changed=0" for word in recap.split())


def playbook(directory, *arguments, ok=True, env=None):
    """Run ansible-playbook in `directory`, and require that it passes, or with `ok=False` that it fails cleanly."""
    done = subprocess.run(
        [ANSIBLE_BIN / "ansible-playbook", *map(str, arguments)],
        cwd=directory,
        env=environment(directory, **(env or {})),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert (done.returncode == 0) == ok, done.stdout[-8000:]
    assert "Traceback" not in done.stdout, done.stdout[-8000:]
    return Run(done.returncode, done.stdout)


def tasks(directory, steps, *arguments, env=None, **play):
    """Run tasks on localhost in one play, going on after failures, and return the result of each."""
    results = directory / "results.json"
    listed = [{**step, "register": f"r{n}", "ignore_errors": True} for n, step in enumerate(steps)]
    content = "{{ [" + ", ".join(f"r{n}" for n in range(len(steps))) + "] | to_json }}"
    listed.append({"ansible.builtin.copy": {"dest": str(results), "content": content}, "check_mode": False})
    variables = {"ansible_python_interpreter": MODULE_PYTHON, **play.pop("vars", {})}
    document = [{"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": listed, **play}]
    (directory / "tasks.yml").write_text(yaml.safe_dump(document, sort_keys=False))
    playbook(directory, "tasks.yml", *arguments, env=env)
    return json.loads(results.read_text())
