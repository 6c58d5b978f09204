"""What a splice is asked to add."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...base.errors import Failure
from ...conf.emit import Commented

# A flag that may stay as it is, and one that may as long as it is off. True and False force a flag.
AUTO = "auto"
AUTO_OFF = "auto_off"


@dataclass(frozen=True)
class Additions:
    """`exports` and `imports` are by account, and `allow` by account, user and direction.

    With `keep_unrestricted`, a leaf that may already send or receive everything is left so instead of refused.
    """

    exports: Mapping[str, tuple[Commented, ...]] = field(default_factory=dict)
    imports: Mapping[str, tuple[Commented, ...]] = field(default_factory=dict)
    allow: Mapping[tuple[str, str, str], tuple[Commented, ...]] = field(default_factory=dict)
    flags: Mapping[str, bool | str] = field(default_factory=dict)
    record: tuple[str, ...] = ()
    keep_unrestricted: bool = False

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> Additions:
        """Read this shape, in which every key is optional and an ENTRY is `{"value": ..., "comment": "..."}`.

        {"accounts": {NAME: {"exports": [ENTRY], "imports": [ENTRY]}},
         "leaves": [{"account": NAME, "user": NAME, "publish": [ENTRY], "subscribe": [ENTRY]}],
         "flags": {NAME: true | false | "auto" | "auto_off"}, "record": [LINE], "keep_unrestricted": false}
        """
        accounts, flags = given.get("accounts", {}), given.get("flags", {})
        for name, wish in flags.items():
            if not isinstance(wish, bool) and wish not in (AUTO, AUTO_OFF):
                raise Failure(f"flags.{name}: give true, false, {AUTO} or {AUTO_OFF}.")
        allow: dict[tuple[str, str, str], tuple[Commented, ...]] = {}
        for leaf in given.get("leaves", ()):
            for direction in ("publish", "subscribe"):
                key = (leaf["account"], leaf["user"], direction)
                allow[key] = allow.get(key, ()) + _entries(leaf, direction)
        return cls(
            exports={name: _entries(lists, "exports") for name, lists in accounts.items()},
            imports={name: _entries(lists, "imports") for name, lists in accounts.items()},
            allow=allow,
            flags=flags,
            record=tuple(given.get("record", ())),
            keep_unrestricted=bool(given.get("keep_unrestricted")),
        )


def _entries(lists: Mapping[str, Any], key: str) -> tuple[Commented, ...]:
    return tuple(Commented(entry["value"], entry.get("comment", "")) for entry in lists.get(key, ()))
