"""The engine behind the module account_grants."""

from __future__ import annotations

from typing import Any

from .._client.dispatch import Dispatcher
from .._core.base.errors import Failure, Problems, suggest
from .._core.conf.emit import emit
from .._core.nats.schema import JSON, TEXT, Field, MapOf, Record
from .._core.targets.jwts.as_config import as_config
from .._core.targets.jwts.entries import OwnEntries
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
        own = OwnEntries.of(account, f"accounts.{name}")
        for index, item in enumerate(own.imports):
            if item.account not in given["accounts"]:
                advice = suggest(item.account, given["accounts"])
                problems.add(f"accounts.{name}.imports[{index}]", f"list {item.account} in accounts too.{advice}")
        if found := resolver.find(name, account.get("key", ""), now, f"accounts.{name}", problems):
            wanted[name] = WantedAccount(found.key, own.exports, own.imports, own=own)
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
