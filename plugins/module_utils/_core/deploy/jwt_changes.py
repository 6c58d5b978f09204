"""How pushes change accounts, in the words that a plan has for a change of a config."""

from __future__ import annotations

from collections.abc import Mapping

from ..accounts.claims import AccountClaims
from ..targets.jwts.as_config import as_config
from ..targets.jwts.marks import Marks
from ..targets.jwts.merge import content
from ..targets.jwts.pushes import Pushes
from .config_changes import config_changes
from .messages import ConfigDifference


def jwt_changes(
    stored: Mapping[str, AccountClaims],
    pushes: Pushes,
    names: Mapping[str, str],
    marks: Marks,
    now: int,
    preloaded: Mapping[str, AccountClaims],
) -> list[ConfigDifference]:
    """`names` has the topology's name of each of its accounts, by key. `preloaded` is what a config brings along."""
    if not pushes.waves:
        return []
    before, after = (as_config(accounts, names, marks, now) for accounts in ({**preloaded, **stored}, pushes.accounts))
    changes = list(config_changes(before, after, ()))
    told = {change.account for change in changes}
    for key in pushes.newest:
        account = pushes.accounts[key]
        name = names.get(key, account.name)
        if name not in told and key in stored:
            action = "mark" if content(account) != content(stored[key]) else "repair"
            changes.append(ConfigDifference(action, "account", name, "", "", {}))
    return changes
