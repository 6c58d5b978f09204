"""Which derived passwords a config holds, told without giving them away."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from ..conf.aliases import lowered
from ..nats.endpoint import password_digest
from ..nats.schema import JSON
from . import restart_rules


def deployed_logins(tree: JSON) -> dict[str, str]:
    """By user, a digest of each password in a config that may be a derived one. Those are too long to be guessed."""
    return {user: password_digest(text) for user, text in _logins(tree) if re.fullmatch("[0-9a-f]{48}", text)}


def _logins(tree: JSON) -> Iterator[tuple[str, str]]:
    options = lowered(tree, "server")
    route = lowered(lowered(options.get("cluster")).get("authorization"), "authorization")
    for login in (route, *restart_rules.users_of(tree).values()):
        yield str(login.get("user")), str(login.get("password"))
    for remote in lowered(options.get("leafnodes")).get("remotes") or ():
        urls = lowered(remote, "remote").get("url")
        for url in urls if isinstance(urls, list) else ():
            if found := re.match(r"[\w-]+://([^:@/]+):([^@/]+)@", str(url)):
                yield unquote(found[1]), found[2]
