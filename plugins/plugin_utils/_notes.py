"""What one task of a run leaves for a later one.

Registered variables would be printed, copied for every host and sent to AWX. These files lie in Ansible's private
directory for the run instead, beside its decrypted vault files, and go when the run ends.
"""

from __future__ import annotations

import hashlib
import os
import pickle
from typing import Any

from ansible import constants

from ..module_utils._host import files


def put(name: str, value: Any) -> None:
    os.makedirs(os.path.dirname(_path(name)), 0o700, exist_ok=True)
    scratch = f"{_path(name)}.{os.getpid()}"
    with open(scratch, "wb") as file:
        pickle.dump(value, file)
    os.replace(scratch, _path(name))


def get(name: str, default: Any = None) -> Any:
    content = files.read(_path(name))
    return default if content is None else pickle.loads(content)


def drop(name: str) -> None:
    files.remove(_path(name))


def _path(name: str) -> str:
    return os.path.join(constants.DEFAULT_LOCAL_TMP, "leafwright-nats", hashlib.sha256(name.encode()).hexdigest())
