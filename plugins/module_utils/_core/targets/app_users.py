"""Apps as the users of an account."""

from __future__ import annotations

from collections.abc import Iterator

from ..conf.emit import Commented
from ..grants.app_permissions import permission_block
from ..nats.schema import JSON
from ..topology.app_logins import AppLogins
from ..topology.apps import App

# Any user may open a leaf connection unless told otherwise, and would bring no leaf permissions with it.
NOT_A_LEAF = ["STANDARD", "WEBSOCKET", "MQTT"]


def settings_of(app: App) -> JSON:
    """Return all that a user of this app has, apart from its login."""
    return {"permissions": permission_block(app), "allowed_connection_types": NOT_A_LEAF}


def users_of(app: App, logins: AppLogins) -> Iterator[Commented]:
    """Yield an entry of a config's `users` for each valid login of the app."""
    settings = settings_of(app)
    for index, login in enumerate(logins.required(app)):
        yield Commented({**login.for_server, **settings}, f"app {app.name}" + (", its previous login" if index else ""))
