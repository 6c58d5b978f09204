"""Every setting that users may declare for an application's user, and for its permissions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..base import units
from ..base.errors import Problems
from ..conf.aliases import first_name, lowered
from ..nats.schema import BOOLEAN, INVALID, JSON, SUBJECT, Choice, Integer, ListOf, Shape, Text
from .setting_shapes import DURATION, Options, OptionsOrShort, Setting, Spelled, as_list, meaning

DIRECTIONS = ("publish", "subscribe")
# What a config says for a direction in which nothing is allowed.
DENY_ALL = {"deny": [">"]}
_CONNECTION_TYPES = ("standard", "websocket", "leafnode", "leafnode_ws", "mqtt", "mqtt_ws", "in_process")
_DEFAULT_RESPONSES = {"max": 1, "expires": 120 * units.SECOND}


class _SubjectAndQueue(Shape):
    """A subject to subscribe to, which the name of a queue group may follow."""

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        words = value.split() if isinstance(value, str) else []
        has_queue = len(words) == 2 and not words[0].endswith(",")
        checked = [SUBJECT.read(word, path, problems) for word in (words if has_queue else [value])]
        return INVALID if INVALID in checked else value


@dataclass(frozen=True)
class _Names(Setting):
    """One value or a list, in which the order does not count."""

    item: Shape

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        items = ListOf(self.item).read(value, path, problems)
        return value if items is not INVALID and len(items) == len(as_list(value)) else INVALID

    def meaning(self, value: Any) -> list[Any]:
        return [meaning(self.item, item) for item in as_list(value)]


def _direction(subject: Shape) -> Shape:
    lists = Options("subjects", {"allow": _Names(subject), "deny": _Names(subject)})
    return OptionsOrShort(lists, _Names(subject), lambda allowed: {"allow": allowed})


class _Permissions(Options):
    def read(self, value: Any, path: str, problems: Problems) -> Any:
        """An empty allow list becomes a deny of all, since the server would take it for no restriction."""
        permissions = super().read(value, path, problems)
        if permissions is INVALID:
            return INVALID
        meant = self.meaning(permissions)
        for key in permissions:
            name = first_name(key, self.kind)
            # With allow_responses, the server itself takes an empty list for no publish but replies.
            only_replies = name == "publish" and "allow_responses" in meant
            if name in DIRECTIONS and _allow_list(permissions[key]) == [] and not only_replies:
                permissions[key] = dict(DENY_ALL)
        return permissions

    def meaning(self, value: Any) -> JSON:
        """What the server makes of the permissions. A list that is empty, and so restricts nothing, is left out."""
        meant = super().meaning(value)
        result = {}
        for direction in DIRECTIONS:
            lists = {key: subjects for key, subjects in meant.get(direction, {}).items() if subjects}
            if lists:
                result[direction] = lists
        responses = meant.get("allow_responses", False)
        if responses is not False:
            result["allow_responses"] = {key: responses.get(key) or one for key, one in _DEFAULT_RESPONSES.items()}
        return result


def _allow_list(direction: Any) -> Any:
    return lowered(direction).get("allow") if isinstance(direction, Mapping) else direction


def _user_fault(user: JSON) -> str:
    if "nkey" in user and ("user" in user or "password" in user):
        return "an nkey is a whole login. Remove user and password."
    if "nkey" not in user and "user" not in user:
        return "each user needs a user or an nkey."
    if user.get("allowed_connection_types") == []:
        return "an empty allowed_connection_types allows every type, also leafnodes. Name the types, or remove it."
    return ""


class _User(Options):
    def read(self, value: Any, path: str, problems: Problems) -> Any:
        """Mistakes are reported under the user's name, and its keys come back under their first names."""
        name = lowered(value, self.kind).get("user")
        user = super().read(value, f"{path} ({name})" if name and isinstance(name, str) else path, problems)
        return INVALID if user is INVALID else lowered(user, self.kind)


FILLED = Text(r"[\s\S]+", "this is empty. Check the variable or the credential that it comes from.")
RESPONSES = Options("responses", {"max": Integer(), "expires": DURATION})
PERMISSIONS = _Permissions(
    "permissions",
    {
        "publish": _direction(SUBJECT),
        "subscribe": _direction(_SubjectAndQueue()),
        "allow_responses": OptionsOrShort(RESPONSES, BOOLEAN, lambda allowed: {} if allowed else False),
    },
)
USER = _User(
    "user",
    {
        "user": FILLED,
        "password": FILLED,
        "nkey": FILLED,
        "permissions": PERMISSIONS,
        "allowed_connection_types": _Names(Spelled(lambda name: Choice(_CONNECTION_TYPES).convert(name).upper())),
        "proxy_required": BOOLEAN,
    },
    _user_fault,
)
