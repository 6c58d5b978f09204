"""A private sshd on loopback, for the molecule scenario that reaches its hosts over real SSH.

Usage: python -m tools.sshd check | start DIRECTORY HOST... | stop DIRECTORY
"""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

from .loopback import free_port, wait_for

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
# As root, sshd insists on /run/sshd. A mount namespace gives it one without changing the machine.
_PRIVATE_RUN = 'mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/sshd; exec "$@"'
_AS_ROOT = ["unshare", "--mount", "sh", "-ec", _PRIVATE_RUN, "sh"]


def obstacle() -> str:
    if not (SSHD and shutil.which("ssh")):
        return "sshd or ssh is not installed"
    if _prefix() and subprocess.run([*_prefix(), "true"], capture_output=True, check=False).returncode:
        return "there is no /run/sshd, and this machine allows no mount namespace"
    return ""


def start(directory: Path, hosts: list[str]) -> None:
    if reason := obstacle():
        raise SystemExit(f"Cannot start an sshd: {reason}.")
    home, port = directory / "sshd", free_port()
    home.mkdir(mode=0o700)
    for key in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key], check=True)
    (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": home / "host",
        "AuthorizedKeysFile": home / "client.pub",
        "PidFile": home / "pid",
        "AuthenticationMethods": "publickey",
        "UsePAM": "no",
        "StrictModes": "no",
        "Subsystem": "sftp internal-sftp",
    }
    (home / "config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    subprocess.run([*_prefix(), str(SSHD), "-f", home / "config", "-E", home / "log"], check=True)
    wait_for((home / "pid").exists, f"sshd to listen; see {home / 'log'}")
    venv.create(home / "bare", symlinks=True)
    connection = {
        "ansible_connection": "ssh",
        "ansible_port": port,
        "ansible_user": getpass.getuser(),
        "ansible_ssh_private_key_file": str(home / "client"),
        "ansible_ssh_common_args": f"-F /dev/null -o IdentitiesOnly=yes -o UserKnownHostsFile={home / 'known_hosts'}",
        "ansible_remote_tmp": str(home / "tmp"),
        "ansible_python_interpreter": str(home / "bare" / "bin" / "python"),
    }
    (directory / "inventory" / "ssh.yml").write_text(json.dumps({"all": {"hosts": dict.fromkeys(hosts, connection)}}))


def stop(directory: Path) -> None:
    home = directory / "sshd"
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        pid = int((home / "pid").read_text())
        if str(home) in Path(f"/proc/{pid}/cmdline").read_text():
            os.kill(pid, signal.SIGTERM)
    shutil.rmtree(home, ignore_errors=True)
    (directory / "inventory" / "ssh.yml").unlink(missing_ok=True)


def _prefix() -> list[str]:
    return _AS_ROOT if os.geteuid() == 0 and not os.path.isdir("/run/sshd") else []


def main(arguments: list[str]) -> None:
    if arguments == ["check"]:
        sys.exit(f"Skipped: the scenario over SSH, because {reason}." if (reason := obstacle()) else 0)
    elif len(arguments) > 2 and arguments[0] == "start":
        start(Path(arguments[1]), arguments[2:])
    elif len(arguments) == 2 and arguments[0] == "stop":
        stop(Path(arguments[1]))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
