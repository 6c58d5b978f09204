"""What a config or a JWT remembers of its apps, so that a plan can say what changes. This is a stored format.

The lines are `app <ACCOUNT> <app> does <intent>` and `app <ACCOUNT> <app> login <name> <identity>`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from ..topology.app_logins import AppLogins
from ..topology.apps import App


@dataclass
class RecordedApp:
    """`logins` has the identity of each login by its name, the current one first."""

    intents: list[str] = field(default_factory=list)
    logins: dict[str, str] = field(default_factory=dict)


def lines_for(apps: Iterable[App], logins: AppLogins) -> Iterator[str]:
    for app in apps:
        start = f"app {app.place.account} {app.name}"
        # Someone else has issued listed creds, and can end them.
        for login in (login for login in logins.of(app) if login.identity):
            yield f"{start} login {quote(login.name)} {quote(login.identity)}"
        yield from (f"{start} does {intent}" for intent in app.intents)


def apps_in(lines: Iterable[str]) -> dict[tuple[str, str], RecordedApp]:
    """Read the recorded apps, by their account and their name."""
    apps: dict[tuple[str, str], RecordedApp] = defaultdict(RecordedApp)
    for words in (line.split(" ") for line in lines if line.startswith("app ")):
        if len(words) == 6 and words[3] == "login":
            apps[words[1], words[2]].logins[unquote(words[4])] = unquote(words[5])
        elif len(words) > 4 and words[3] == "does":
            apps[words[1], words[2]].intents.append(" ".join(words[4:]))
    return dict(apps)
