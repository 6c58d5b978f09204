"""A splice's additions, written as tests find it shortest."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import Commented
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.additions import Additions


def additions_of(given):
    """Every key is optional, and an ENTRY is `{"value": ..., "comment": "..."}`.

    {"accounts": {NAME: {"exports": [ENTRY], "imports": [ENTRY]}},
     "leaves": [{"account": NAME, "user": NAME, "publish": [ENTRY], "subscribe": [ENTRY]}],
     "flags": {NAME: true | false | "auto" | "auto_off"}, "record": [LINE], "keep_unrestricted": false}
    """
    accounts, allow = given.get("accounts", {}), {}
    for leaf in given.get("leaves", ()):
        for direction in ("publish", "subscribe"):
            key = (leaf["account"], leaf["user"], direction)
            allow[key] = allow.get(key, ()) + _entries(leaf, direction)
    return Additions(
        exports={name: _entries(lists, "exports") for name, lists in accounts.items()},
        imports={name: _entries(lists, "imports") for name, lists in accounts.items()},
        allow=allow,
        flags=given.get("flags", {}),
        record=tuple(given.get("record", ())),
        keep_unrestricted=bool(given.get("keep_unrestricted")),
    )


def _entries(lists, key):
    return tuple(Commented(entry["value"], entry.get("comment", "")) for entry in lists.get(key, ()))
