"""An application at one account, with all that it does there resolved to streams, consumers and services."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..nats.subject_table import API
from .objects import Address, Place

if TYPE_CHECKING:
    from .model import Wiring

VERBS = ("publishes", "consumes", "reads", "writes", "calls", "serves")


class Use(NamedTuple):
    """One operation of `app_table` on one stream, bucket, consumer or service.

    `intent` says in the topology's words what it comes from, such as `reads hub/A/prices only eu.>`. `name` is the
    address of what is used, or a service's name. A service's `stream` has no name.
    """

    operation: str
    intent: str
    path: str
    name: str
    stream: Address
    api_prefix: str = API
    consumer: str = "*"
    subjects: tuple[str, ...] = ()
    is_narrowed: bool = False
    many_answers: bool = False


@dataclass(frozen=True)
class App:
    """One app in one account. An app in a fleet, or one that uses a stream with a standby, is several of these.

    `home` is the account that its login and its inbox prefix derive from. It differs from `place` at the far end of a
    standby link, so that one client can fail over with one login. `wirings` are its crossings to other accounts.
    """

    name: str
    place: Place
    home: Place
    inbox_prefix: str
    clients: tuple[str, ...]
    uses: tuple[Use, ...] = ()
    allow: Mapping[str, Sequence[str]] = field(default_factory=dict)
    wirings: tuple[Wiring, ...] = ()
    existing_user: str = ""
    login: str = "password"
    previous_login: str = "password"
    rotation: int = 0
    keeps_previous: bool = True
    may_disconnect: bool = False

    @property
    def path(self) -> str:
        return f"apps.{self.name}"

    @property
    def intents(self) -> list[str]:
        """What the app does, one sentence for each entry of its declaration."""
        own = (f"may {direction} {subject}" for direction, subjects in self.allow.items() for subject in subjects)
        return list(dict.fromkeys([*(use.intent for use in self.uses), *own]))
