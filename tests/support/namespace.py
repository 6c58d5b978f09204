"""A stand-in for a host that may be changed freely: private mounts and processes on this machine, which takes root."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.ansible import MODULE_PYTHON

SYSTEMD = Path("/lib/systemd/systemd")

_PRIVATE_FILES = """
mount -t tmpfs tmpfs layers
for path in /etc /usr/local /var; do
    mkdir -p "layers$path/upper" "layers$path/work"
    mount -t overlay overlay -o "lowerdir=$path,upperdir=layers$path/upper,workdir=layers$path/work" "$path"
done
mount -t tmpfs tmpfs /run
"""
# A hierarchy of our own name keeps this systemd away from the machine's cgroups.
_USER_SYSTEMD = f"""
mount -t tmpfs tmpfs /sys/fs/cgroup
mkdir /sys/fs/cgroup/systemd
mount -t cgroup -o none,name=leafwright$TAG cgroup /sys/fs/cgroup/systemd
mkdir -p /run/systemd/system /run/systemd/journald.conf.d "$XDG_RUNTIME_DIR" units
printf '[Journal]\\nStorage=volatile\\nReadKMsg=no\\nAudit=\\n' > /run/systemd/journald.conf.d/test.conf
[ -s /etc/machine-id ] || echo 0123456789abcdef0123456789abcdef > /etc/machine-id
unshare --net {SYSTEMD}-journald &
for target in default basic shutdown; do echo '[Unit]' > units/$target.target; done
SYSTEMD_UNIT_PATH="$HOME/.config/systemd/user:$PWD/units" {SYSTEMD} --user &
for try in $(seq 300); do
    [ -S /run/systemd/journal/stdout ] && systemctl --user is-active --quiet default.target && break
    kill -0 $!
    sleep 0.1
done
systemctl --user is-active --quiet default.target
"""


class Namespace:
    """Modules that run with the interpreter `python` are inside. Everything inside ends with `close`."""

    def __init__(self, directory, user_systemd=False):
        if os.geteuid() or not SYSTEMD.exists() or not all(map(shutil.which, ("unshare", "nsenter"))):
            pytest.skip("this takes root, systemd, unshare and nsenter")
        (directory / "layers").mkdir(parents=True)
        self.home = directory / "home"
        self.home.mkdir()
        variables = {"HOME": str(self.home), "XDG_RUNTIME_DIR": "/run/user/0"}
        variables.update(XDG_CONFIG_HOME=str(self.home / ".config"), SYSTEMD_OFFLINE=str(int(not user_systemd)))
        script = f"{_PRIVATE_FILES}{_USER_SYSTEMD * user_systemd}\necho ready\nread never"
        with (directory / "namespace.log").open("w") as log:
            self._process = subprocess.Popen(
                ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-ec", script],
                cwd=directory,
                env={"PATH": os.environ["PATH"], "TAG": os.urandom(4).hex(), **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        if self._process.stdout.readline() != "ready\n":
            self.close()
            pytest.skip(f"this machine does not allow it: {(directory / 'namespace.log').read_text()[-500:]}")
        spaces = f"/proc/{self._process.pid}/ns"
        self._enter = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children", "env"]
        self._enter += [f"{key}={value}" for key, value in variables.items()]
        self.python = directory / "python"
        self.python.write_text(f'#!/bin/sh\nexec {shlex.join([*self._enter, MODULE_PYTHON])} "$@"\n')
        self.python.chmod(0o755)

    def run(self, *command):
        done = subprocess.run([*self._enter, *map(str, command)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return (done.stdout + done.stderr).strip()

    def close(self):
        self._process.stdin.close()
        self._process.wait(30)
        self._process.stdout.close()
