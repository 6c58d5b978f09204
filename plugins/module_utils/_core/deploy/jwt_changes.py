"""How pushes change accounts, in the words that a plan has for a change of a config."""

from __future__ import annotations

from collections.abc import Mapping

from ..accounts.claims import AccountClaims
from ..accounts.from_jwts import JwtAccounts
from ..nats.schema import JSON
from ..targets.jwts.marks import ACTIVATIONS, RECORD, Marks
from ..targets.jwts.merge import content
from ..targets.jwts.pushes import Pushes
from ..targets.jwts.settings import OWN_CLAIMS
from ..topology import derived_names
from .config_changes import config_changes
from .messages import ConfigChange


def jwt_changes(
    stored: Mapping[str, AccountClaims],
    pushes: Pushes,
    names: Mapping[str, str],
    marks: Marks,
    now: int,
    preloaded: Mapping[str, AccountClaims],
) -> list[ConfigChange]:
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
            changes.append(ConfigChange(action, "account", name, "", "", {}))
    return changes


def as_config(accounts: Mapping[str, AccountClaims], names: Mapping[str, str], marks: Marks, now: int) -> JSON:
    """The accounts with the grants that are in force and with our logins. It holds no token."""
    named = (AccountClaims({**one.claims, "name": names.get(key, one.name)}) for key, one in accounts.items())
    blocks = {}
    for account in JwtAccounts(named, now).accounts:
        claims = accounts[account.key]
        users: dict[str, JSON] = {}
        for scope in claims.scopes:
            role = marks.role_of(scope)
            if role and not role.startswith((ACTIVATIONS, RECORD)):
                name = role.partition("#")[0]
                keys = [*users.get(name, {}).get("key", "").split(), scope["key"]]
                users[name] = {"user": name, "key": " ".join(sorted(keys)), **_user(scope.get("template") or {})}
        blocks[account.name] = {
            **{name: claims.claims["nats"][name] for name in OWN_CLAIMS if name in claims.claims["nats"]},
            "exports": [export.as_config() for export in account.exports],
            "imports": [item.as_config() for item in account.imports],
            "users": list(users.values()),
        }
    return {"accounts": blocks}


def _user(template: JSON) -> JSON:
    permissions = {"allow_responses": template["resp"]} if template.get("resp") else {}
    for way, claim in (("publish", "pub"), ("subscribe", "sub")):
        lists = template.get(claim) or {}
        if lists.get("allow") == [derived_names.NOTHING]:
            permissions[way] = {"deny": [">"]}
        elif lists != {"allow": [">"]}:
            permissions[way] = lists
    return {"permissions": permissions, "allowed_connection_types": template.get("allowed_connection_types")}
