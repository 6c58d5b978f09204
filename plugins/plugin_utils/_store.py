"""The files in which one task of a run leaves its records for the next, kept apart for each topology.

Registered variables would be printed, copied for every host and sent to AWX. So the records lie in Ansible's private
directory for the run. A killed run leaves that directory behind, and the records are about logins and configs. They are
therefore encrypted with a key that is only ever in the memory of this ansible-playbook process and its workers.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import shutil
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ansible import constants
from cryptography.fernet import Fernet

from ..module_utils._host import files

T = TypeVar("T")
# Ansible imports an action before it forks the workers that run it, so all of them have this one key.
_CIPHER = Fernet(Fernet.generate_key())
_ROOT = os.path.join(constants.DEFAULT_LOCAL_TMP, "leafwright-nats")
# A link to the directory of the topology that was read last. The tasks that follow do not read the topology again.
_CURRENT = os.path.join(_ROOT, "current")


@dataclass(frozen=True)
class Stored(Generic[T]):
    """The file of one record."""

    name: str

    def write(self, record: T) -> None:
        scratch = f"{self._path}.{os.getpid()}"
        with open(scratch, "wb") as file:
            file.write(_CIPHER.encrypt(pickle.dumps(record)))
        os.replace(scratch, self._path)

    def read(self) -> T | None:
        content = files.read(self._path)
        return None if content is None else pickle.loads(_CIPHER.decrypt(content))

    def require(self) -> T:
        """Read a record that an earlier task must have written."""
        record = self.read()
        if record is None:
            raise LookupError(f"no earlier task has left the record '{self.name}'")
        return record

    @property
    def _path(self) -> str:
        return os.path.join(_CURRENT, _digest(self.name))


def enter(declared_topology: Any, afresh: bool = False) -> None:
    """Switch to the records of this topology. `afresh` removes those of earlier plays."""
    directory = os.path.join(_ROOT, _digest(repr(declared_topology)))
    if afresh:
        shutil.rmtree(directory, ignore_errors=True)
    os.makedirs(directory, 0o700, exist_ok=True)
    scratch = f"{_CURRENT}.{os.getpid()}"
    os.symlink(directory, scratch)
    os.replace(scratch, _CURRENT)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
