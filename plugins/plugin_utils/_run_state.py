"""What one task of a run leaves for a later one, kept apart for each topology.

Registered variables would be printed, copied for every host and sent to AWX. These files lie in Ansible's private
directory for the run instead, beside its decrypted vault files, and go when the run ends.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import shutil
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ansible import constants

from ..module_utils._client.dispatch import JobFailure
from ..module_utils._core.deploy.messages import HostRequest, Inspection, Proposal
from ..module_utils._host import files
from ._inputs import Inputs

T = TypeVar("T")
_ROOT = os.path.join(constants.DEFAULT_LOCAL_TMP, "leafwright-nats")
# A link to the directory of the topology that was read last. A host's tasks do not read it themselves.
_CURRENT = os.path.join(_ROOT, "current")


@dataclass(frozen=True)
class Slot(Generic[T]):
    """A place for one value."""

    name: str

    def of(self, host: str) -> Slot[T]:
        return Slot(f"{self.name} {host}")

    def put(self, value: T) -> None:
        scratch = f"{self._path}.{os.getpid()}"
        with open(scratch, "wb") as file:
            pickle.dump(value, file)
        os.replace(scratch, self._path)

    def get(self) -> T | None:
        content = files.read(self._path)
        return None if content is None else pickle.loads(content)

    def require(self) -> T:
        """The value that an earlier task of the same role has put here."""
        value = self.get()
        if value is None:
            raise LookupError(f"no earlier task has left '{self.name}'")
        return value

    def drop(self) -> None:
        files.remove(self._path)

    @property
    def _path(self) -> str:
        return os.path.join(_CURRENT, _digest(self.name))


def enter(declared_topology: Any, afresh: bool = False) -> None:
    """From here on, the slots are those of this topology. `afresh` empties them."""
    directory = os.path.join(_ROOT, _digest(repr(declared_topology)))
    if afresh:
        shutil.rmtree(directory, ignore_errors=True)
    os.makedirs(directory, 0o700, exist_ok=True)
    scratch = f"{_CURRENT}.{os.getpid()}"
    os.symlink(directory, scratch)
    os.replace(scratch, _CURRENT)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


INPUTS: Slot[Inputs] = Slot("inputs")
# The hosts that have a part in the server role's next step.
HOSTS_AT_WORK: Slot[frozenset[str]] = Slot("hosts at work")
# For each host: what it is asked, its latest answer, and the digest of its files as this run last saw them.
HOST_REQUEST: Slot[HostRequest] = Slot("host request")
OUTCOME: Slot[Inspection | Proposal | JobFailure] = Slot("outcome")
FILES_DIGEST: Slot[str] = Slot("files digest")
# The host at which a roll has stopped.
HALTED_AT: Slot[str] = Slot("halted at")
# A host whose files another run has changed, and how many plans in a row that has happened to.
OVERTAKEN_HOST: Slot[str] = Slot("overtaken host")
OVERTAKEN_PLANS: Slot[int] = Slot("overtaken plans")
# Whether check mode has left JetStream changes unmade, so that there is nothing to verify.
HAS_UNAPPLIED_CHANGES: Slot[bool] = Slot("has unapplied changes")
