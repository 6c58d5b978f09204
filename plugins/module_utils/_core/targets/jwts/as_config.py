"""Accounts in JWTs as a config would hold them, for a plan and for a comparison with what is declared."""

from __future__ import annotations

from collections.abc import Mapping

from ...accounts.claims import AccountClaims, import_of
from ...accounts.comparison import lacking_settings
from ...accounts.declared import ACCOUNT_SETTINGS, EXPORT
from ...accounts.from_jwts import JwtAccounts
from ...accounts.permissions import DENY_ALL
from ...base.errors import Problems
from ...nats.schema import JSON
from ...topology import derived_names
from ...topology.model import Site
from .entries import export_setting, import_setting
from .marks import ACTIVATIONS, RECORD, Marks
from .settings import OWN_CLAIMS, account_settings


def as_config(accounts: Mapping[str, AccountClaims], names: Mapping[str, str], marks: Marks, now: int) -> JSON:
    """The accounts with the grants that are in force and with our logins. It holds no token."""
    named = JwtAccounts(
        (AccountClaims({**one.claims, "name": names.get(key, one.name)}) for key, one in accounts.items()), now
    )
    blocks = {}
    for account in named.accounts:
        claims = accounts[account.key]
        in_force = set(account.imports)
        imports = []
        for entry in claims.imports:
            exporter = named.names.get(entry["account"], "")
            if import_of(entry)._replace(account=exporter) in in_force:
                imports.append(import_setting(entry, exporter))
        blocks[account.name] = {
            **{name: claims.claims["nats"][name] for name in OWN_CLAIMS if name in claims.claims["nats"]},
            "exports": [export_setting(entry, one.accounts) for entry, one in zip(claims.exports, account.exports)],
            "imports": imports,
            "users": _our_logins(claims, marks),
        }
    return {"accounts": blocks}


def refuse_lacking_settings(
    site: Site, keys: Mapping[str, str], accounts: Mapping[str, AccountClaims], now: int, problems: Problems
) -> None:
    """Refuse what is declared for an account of an existing operator, and is not in its JWT. `keys` is by name."""
    # default_permissions go into the signing keys of the users that we issue.
    declared = {
        name: {
            key: value for key, value in settings.items() if key in ACCOUNT_SETTINGS and key != "default_permissions"
        }
        for name, settings in site.accounts.items()
    }
    if not any(declared.values()):
        return
    blocks = as_config(accounts, {key: name for name, key in keys.items()}, Marks(""), now)["accounts"]
    for name in (name for name in declared if keys[name] in accounts):
        claims = accounts[keys[name]]
        # A private export names no accounts. Any account that holds an activation may import it.
        anyone = tuple(importer for export in declared[name].get("exports", ()) for importer in _importers(export))
        present = {
            **account_settings(claims.claims["nats"]),
            "exports": [export_setting(entry, (*anyone, name)) for entry in claims.exports],
            "imports": blocks.get(name, blocks.get(keys[name]))["imports"],
        }
        for key in lacking_settings(declared[name], present):
            problems.add(
                f"{site.path}.accounts.{name}.{key}",
                "the account's JWT does not have this, and under an existing operator a deploy adds only the grants "
                "of links and applications. Make the same change with nsc, or take it out of the topology.",
            )


def _importers(export: JSON) -> list[str]:
    return list(EXPORT.meaning(export).get("accounts", ()))


def _our_logins(account: AccountClaims, marks: Marks) -> list[JSON]:
    users: dict[str, JSON] = {}
    for scope in account.scopes:
        role = marks.role_of(scope)
        if role and not role.startswith((ACTIVATIONS, RECORD)):
            name = role.partition("#")[0]
            keys = [*users.get(name, {}).get("key", "").split(), scope["key"]]
            users[name] = {"user": name, "key": " ".join(sorted(keys)), **_user(scope.get("template") or {})}
    return list(users.values())


def _user(template: JSON) -> JSON:
    permissions = {"allow_responses": template["resp"]} if template.get("resp") else {}
    for way, claim in (("publish", "pub"), ("subscribe", "sub")):
        lists = template.get(claim) or {}
        if lists.get("allow") == [derived_names.NOTHING]:
            permissions[way] = dict(DENY_ALL)
        elif lists != {"allow": [">"]}:
            permissions[way] = lists
    return {"permissions": permissions, "allowed_connection_types": template.get("allowed_connection_types")}
