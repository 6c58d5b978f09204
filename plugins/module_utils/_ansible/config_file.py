"""The options of the modules that read a config file."""

from __future__ import annotations

import os
from typing import Any

from .._core.conf.redact import REDACTED

CONFIG_FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "path": {"type": "path", "required": True},
    "environment": {"type": "dict", "default": {}, "no_log": True},
}


def take_environment(module: Any) -> dict[str, str]:
    """The variables that the config may refer to, which leave the module's parameters for good.

    `no_log` has kept them out of the host's log. Left in force, it would also blank each of their values wherever it
    occurs in the result, so that `PORT: 4222` would corrupt a digest or a line number.
    """
    given = module.params["environment"] or {}
    module.params["environment"] = dict.fromkeys(given, REDACTED)
    module.no_log_values.clear()
    return {**os.environ, **{str(name): "" if value is None else str(value) for name, value in given.items()}}
