"""What a splice is asked to add."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...conf.emit import Commented
from ...nats.schema import JSON

# A flag that may stay as it is, and one that may as long as it is off. True and False force a flag.
AUTO = "auto"
AUTO_OFF = "auto_off"


@dataclass(frozen=True)
class Additions:
    """`exports` and `imports` are by account, and `allow` by account, user and direction.

    With `keep_unrestricted`, a leaf that may already send or receive everything is left so instead of refused.
    `expected` has, by account, the settings and users that are declared for it. The config has to hold them already.
    `app_users` are by account too. Where the config has a user of that name, that one gets the permissions it lacks.
    """

    exports: Mapping[str, tuple[Commented, ...]] = field(default_factory=dict)
    imports: Mapping[str, tuple[Commented, ...]] = field(default_factory=dict)
    allow: Mapping[tuple[str, str, str], tuple[Commented, ...]] = field(default_factory=dict)
    flags: Mapping[str, bool | str] = field(default_factory=dict)
    record: tuple[str, ...] = ()
    keep_unrestricted: bool = False
    expected: Mapping[str, JSON] = field(default_factory=dict)
    app_users: Mapping[str, tuple[Commented, ...]] = field(default_factory=dict)
