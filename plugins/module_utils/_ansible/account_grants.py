"""The engine behind the module account_grants."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._client.dispatch import Dispatcher
from .._core.accounts.model import Export, Import
from .._core.base.errors import Failure, Problems, suggest
from .._core.conf.emit import emit
from .._core.deploy.jwt_changes import as_config
from .._core.nats.schema import JSON, TEXT, Field, MapOf, Record
from .._core.targets.jwts.marks import Marks
from .._core.targets.jwts.pushes import Issuer
from .._core.targets.jwts.target import WantedAccount
from .._core.topology.keys import ACCOUNT, LABEL
from .._core.topology.logins import SIGNING_KEY
from .._core.topology.objects import HERE
from .._workflows.account_jwts import JwtPusher
from .._workflows.stored_jwts import now_at, read_resolver
from .results import Result

OPTIONS: JSON = {
    "signing_key": {"type": "str", "required": True, "no_log": True},
    "accounts": {"type": "dict", "required": True},
    "owner": {"type": "str", "default": "account_grants"},
}
_GIVEN = Record(
    Field("signing_key", SIGNING_KEY, ""),
    Field("accounts", MapOf(TEXT, Record(*(ACCOUNT.fields[key] for key in ("key", "exports", "imports")))), ""),
    Field("owner", LABEL, ""),
)


def merge(module: Any, dispatcher: Dispatcher) -> Result:
    problems = Problems()
    given = _GIVEN.read({key: module.params[key] for key in OPTIONS}, "", problems)
    problems.raise_any()
    issuer = Issuer(given["signing_key"], Marks(given["owner"]), "accounts")
    resolver, now, wanted = read_resolver(dispatcher, HERE), now_at(dispatcher), {}
    if fault := resolver.signer_fault(issuer.signer.public, now):
        raise Failure(f"signing_key: {fault}. Nothing was pushed.")
    for name, account in given["accounts"].items():
        exports, imports = _entries(name, given["accounts"], problems)
        if found := resolver.find(name, account.get("key", ""), now, f"accounts.{name}", problems):
            wanted[name] = WantedAccount(found.key, exports, imports)
    problems.raise_any()
    pusher = JwtPusher(dispatcher, HERE, issuer, resolver)
    pushes = pusher.plan(wanted, problems)
    problems.raise_any()
    if pushes.waves and not module.check_mode:
        pusher.push(wanted, pushes)
    names = sorted(pushes.accounts[key].name for key in pushes.newest)
    trees = (
        as_config(accounts, {}, issuer.marks, now)["accounts"] for accounts in (resolver.accounts, pushes.accounts)
    )
    before, after = (emit({name: tree[name] for name in names if name in tree}) for tree in trees)
    return {"changed": bool(names), "pushed": names, "diff": {"before": before, "after": after}}


def _entries(
    name: str, accounts: Mapping[str, JSON], problems: Problems
) -> tuple[tuple[Export, ...], tuple[Import, ...]]:
    exports, imports = [], []
    for index, entry in enumerate(accounts[name].get("exports", ())):
        path, export = f"accounts.{name}.exports[{index}]", Export.from_config(entry)
        if not export or entry.get("accounts") == []:
            problems.add(path, "expected {service: ..., accounts: [...]} with an account, or the same with stream.")
        else:
            exports.append(export)
    for index, entry in enumerate(accounts[name].get("imports", ())):
        path, item = f"accounts.{name}.imports[{index}]", Import.from_config(entry)
        if not item:
            problems.add(path, "expected {service: {account: ..., subject: ...}}, or the same with stream.")
        elif item.account not in accounts:
            problems.add(path, f"list {item.account} in accounts too.{suggest(item.account, accounts)}")
        else:
            imports.append(item)
    return tuple(exports), tuple(imports)
