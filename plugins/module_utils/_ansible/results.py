"""The one place where an outcome or an error becomes a task's result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._core.base.errors import Failure

Result = dict[str, Any]


def outcome(work: Callable[[], Result]) -> Result:
    try:
        return {"changed": False, **work()}
    except Failure as failure:
        return {"changed": False, **failure.fields, "failed": True, "msg": str(failure)}
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return {"changed": False, "failed": True, "msg": f"{place}{error.strerror or error}."}


def published(name: str, value: Any) -> Result:
    """The part of a result that puts a value into the run's stats, which AWX hands on as an artifact."""
    return {"ansible_stats": {"data": {name: value}, "per_host": False, "aggregate": False}}


def finish(module: Any, work: Callable[[], Result]) -> None:
    """Do a module's work and exit with its result. Entries of `warnings` become Ansible warnings."""
    result = outcome(work)
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    if not module._diff:
        result.pop("diff", None)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
