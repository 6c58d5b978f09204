"""Add to an outline what its server takes from JWTs: its accounts, and who its remotes are at their hubs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..accounts.claims import AccountClaims
from ..accounts.from_jwts import DeadImport, JwtAccounts, user_at, user_of
from ..accounts.model import Account, Location
from ..base import units
from ..jwt import operators, tokens
from ..nats import expiry, versions
from ..nats.schema import JSON
from .findings import Finding, finding
from .outline import Outline, Remote


class Store(NamedTuple):
    """The text of each JWT's file in an nsc store, by where it lies."""

    accounts: Sequence[tuple[Location, str]] = ()
    users: Sequence[tuple[Location, str]] = ()


def with_logins(config: Outline, creds: Mapping[Location, str]) -> Outline:
    """`creds` has the JWT of each remote, by that remote's location."""
    return replace(config, remotes=tuple(_with_login(one, creds.get(one.location, "")) for one in config.remotes))


def with_accounts(config: Outline, store: Store, now: int) -> Outline:
    """Add the accounts in a server's JWTs, and the findings on those JWTs and on its remotes' creds.

    What the server holds counts before a store, which may be stale.
    """
    config = replace(config, findings=(*config.findings, *_expiring_creds(config, now)))
    if not config.has_operator:
        return config
    store = Store(*([(replace(place, config=config.name), text) for place, text in files] for files in store))
    findings = list(config.findings)
    by_key: dict[str, AccountClaims] = {}
    trusted = [claims for text in config.operator_jwts if (claims := _claims(text, "operator"))]
    for location, text in (*config.account_jwts, *store.accounts):
        try:
            account = AccountClaims(tokens.decode(tokens.found_in(text), "account"), location)
        except ValueError as error:
            findings.append(_refused(location, "This JWT", str(error)))
            continue
        if by_key.setdefault(account.key, account) is account:
            findings += _refusals(account, trusted, now)
    read = JwtAccounts(by_key.values(), now)
    system = config.system_account or next((one["nats"].get("system_account", "") for one in trusted), "")
    if not by_key.keys() - {system}:
        message = "This server takes its accounts from JWTs, and none was found in its resolver's directory or preload."
        fix = "Run the audit as a user who may read that directory, or set nats_audit_nsc_store."
        findings.append(finding("not_audited", config.location, "", message, fix, "warning"))
    findings += map(_dead, read.dead)
    accounts = [_with_users(account, by_key[account.key], store.users) for account in read.accounts]
    return replace(
        config,
        accounts=(*accounts, *config.accounts),
        system_account=read.names.get(system, system),
        remotes=tuple(
            replace(remote, account=read.names.get(remote.account, remote.account)) for remote in config.remotes
        ),
        findings=(*findings, *(found for account in accounts for found in _silenced_leaves(config, account))),
    )


def _claims(text: str, kind: str) -> JSON:
    try:
        return tokens.decode(tokens.found_in(text), kind)
    except ValueError:
        return {}


def _with_login(remote: Remote, creds: str) -> Remote:
    if not (claims := _claims(creds, "user")):
        return remote
    name, account = str(claims.get("name") or claims["sub"][:8]), claims["nats"].get("issuer_account") or claims["iss"]
    user = user_at(name, claims["nats"], remote.location)
    ends = tokens.expiry(claims)
    return replace(remote, user=name, hub_account=account, signed_by=claims["iss"], jwt_user=user, creds_expiry=ends)


def _expiring_creds(config: Outline, now: int) -> Iterator[Finding]:
    for remote in (remote for remote in config.remotes if remote.creds_expiry):
        date, days = units.time_text(remote.creds_expiry), expiry.days_left(remote.creds_expiry, now)
        if remote.creds_expiry <= now:
            message = f"The creds of this remote expired at {date}, so its hub refuses it."
            yield finding("expiring_creds", remote.location, "", message, expiry.NEW_CREDS)
        elif days < expiry.WARNING_DAYS:
            message = f"The creds of this remote end at {date}, in {days} days. Its hub then disconnects it."
            yield finding("expiring_creds", remote.location, "", message, expiry.NEW_CREDS, "warning")


def _with_users(account: Account, claims: AccountClaims, found: Sequence[tuple[Location, str]]) -> Account:
    """A user of a scoped key has that key's permissions, and so is there already."""
    unscoped = claims.signers - {scope["key"] for scope in claims.scopes}
    users = [
        user_of(str(user.get("name") or user["sub"][:8]), user["nats"], AccountClaims(claims.claims, location))
        for location, text in found
        if (user := _claims(text, "user")) and user["iss"] in unscoped
    ]
    return replace(account, users=(*account.users, *users))


def _refusals(account: AccountClaims, trusted: Sequence[JSON], now: int) -> Iterator[Finding]:
    signer = operators.signer_fault(trusted, account.claims["iss"], now) if trusted else ""
    if fault := tokens.time_fault(account.claims, now) or (
        signer and f"{account.claims['iss']} has signed it, and {signer}"
    ):
        yield _refused(account.location, f"The JWT of {account.name}", fault)


def _refused(location: Location, what: str, fault: str) -> Finding:
    message = f"{what} is refused, since {fault}. From the next start at the latest, its account is locked out."
    return finding("refused_jwt", location, "", message, "Issue it again with a key of the operator, and push it.")


def _dead(dead: DeadImport) -> Finding:
    importer, item, fault = dead
    message = f"{importer} imports {item.subject} from {item.account}, but the server leaves that out, since {fault}."
    fix = f"Export it from {item.account}, give {importer} a new activation, and push them in that order."
    return finding("import_not_exported", item.location, item.subject, message, fix)


def _silenced_leaves(config: Outline, account: Account) -> Iterator[Finding]:
    for user in account.users:
        is_leaf = any(kind.startswith("LEAFNODE") for kind in user.connection_types)
        if is_leaf and user.publish.allow and any(rule.subject == ">" for rule in user.subscribe.deny):
            message = f"From 2.14, a JWT that denies leaf {user.name} every subscription also stops what it publishes."
            fix = "Allow one unused subject instead."
            severity = "error" if config.version >= versions.JWT_DENIAL_SILENCES_LEAF else "warning"
            yield finding("denied_subject", user.location, ">", message, fix, severity)
