"""Checks of users' permissions and of leaf remotes that need no link to be inferred."""

from __future__ import annotations

from collections.abc import Iterator

from ..accounts.model import User
from ..conf.emit import inline
from ..nats import subject_table, subjects, versions
from ..nats.subject_table import API
from .check_accounts import WIDE
from .check_clients import check_client
from .findings import Finding, finding
from .gaps import v1_only
from .network import AccountNode, Hop, LeafConnection, Network, Origin
from .outline import Outline
from .subject_filter import AllowedSubject, SubjectFilter
from .subject_patterns import FORMATS, PICKED, Scope, api_prefix, domain_in, v1_scope

_V1_REPLY = subject_table.SOURCE_REPLIES.replace(">", PICKED)
_DEFAULT_INBOX = "_INBOX.>"
_SHARED_BY_LEAVES = (subject_table.SOURCE_REPLIES, subject_table.IMPORTED_REPLIES)


def check_users(network: Network, side: AccountNode) -> Iterator[Finding]:
    leaf_users = {c.connection.user for c in side.leaf_exits if c.connection and c.connection.hub is side}
    logins = {login.user: login for login in side.config.leaf_logins}
    for user in side.account.users:
        if user.name in logins and not (user.publish.is_open and user.subscribe.is_open):
            message = (
                f"{user.name} is also listed here, so as a leaf it may send and receive everything: "
                f"its permissions on line {user.location.line} are ignored."
            )
            fix = f"Remove {user.name} from leafnodes.authorization. A user of an account can log in as a leaf."
            yield finding("ignored_permissions", logins[user.name].location, "", message, fix)
        if user in leaf_users:
            yield from _open_directions(user)
        else:
            yield from _client_formats(network, side, user)
            yield from check_client(user)
    yield from _shared_by_leaves([user for user in side.account.users if user in leaf_users])


def _open_directions(user: User) -> Iterator[Finding]:
    ways = (("publish", "send", user.publish), ("subscribe", "receive", user.subscribe))
    unrestricted = [(name, verb) for name, verb, direction in ways if direction.is_open]
    if unrestricted:
        verbs = " and ".join(verb for _name, verb in unrestricted)
        message = f"Leaf user {user.name} may {verbs} every subject of its account."
        lines = "".join(f'\n  {name}: {{ deny: [ ">" ] }}' for name, _verb in unrestricted)
        fix = f"List what it needs under allow. To allow nothing, put in its permissions:{lines}"
        yield finding("open_direction", user.location, "", message, fix, "note" if len(unrestricted) == 2 else "")


def _client_formats(network: Network, side: AccountNode, user: User) -> Iterator[Finding]:
    gate = SubjectFilter(AllowedSubject(rule.subject, rule.subject, rule) for rule in user.publish.allow)
    for rule in user.publish.allow:
        found = v1_scope(rule.subject)
        if found and not gate.allows(found[2].sample(found[1])) and found[2].stream not in network.domains:
            fix = f"Add to the publish allow list of user {user.name}:\n  {inline(found[2].pattern(found[1]))}"
            yield v1_only(rule, found[1], Origin.at(side), side.config, fix)


def _shared_by_leaves(users: list[User]) -> Iterator[Finding]:
    holders: dict[str, list[User]] = {}
    for user in users:
        for subject in dict.fromkeys(rule.subject for rule in user.subscribe.allow):
            if subject in (*_SHARED_BY_LEAVES, _DEFAULT_INBOX) or (subject.startswith("$JS.FC.") and v1_scope(subject)):
                holders.setdefault(subject, []).append(user)
    for subject, (first, *others) in holders.items():
        if others:
            rule = next(rule for rule in first.subscribe.allow if rule.subject == subject)
            message = (
                f"{len(others) + 1} leaves of one account receive {subject}, so each sees the others' traffic on it."
            )
            if subject == _DEFAULT_INBOX:
                yield finding(
                    "wide_grant", rule.location, subject, message, "Give each an inbox prefix of its own.", "note"
                )
            else:
                fix = "Give a leaf that is not trusted an account of its own on the hub."
                yield finding("unavoidable_grant", rule.location, subject, message, fix)


def check_leaf_hop(network: Network, hop: Hop, connection: LeafConnection) -> Iterator[Finding]:
    for passage in hop.toward.passages:
        prefix, rule = api_prefix(passage.subject), passage.rule
        if passage.subject.startswith(f"{API}."):
            yield from _undomained(hop, connection, passage)
        elif hop.upward and connection.hub and _leads_nowhere(network, connection.hub, prefix):
            message = f"This server has no JetStream domain, so nothing here answers {prefix}, and no error shows."
            fix = f"Add to the jetstream block:\n  domain: {inline(domain_in(prefix))}"
            yield finding("hub_without_domain", rule.location, rule.subject, message, fix)
    for passage in hop.back.passages:
        rule = passage.rule
        if rule.subject.startswith("$JSC.R.") and not hop.back.allows(_V1_REPLY):
            yield from _narrowed_reply(hop, passage)
        for kind, pattern, exposed, fix in WIDE:
            if (
                kind == "stream"
                and rule.subject.startswith(("$JS.S.", "$JS.M."))
                and subjects.covers(rule.subject, pattern)
            ):
                yield finding("wide_grant", rule.location, rule.subject, f"{rule.subject} carries {exposed}.", fix)
    if connection.leaf and connection.leaf.config.jetstream and hop.toward.is_open:
        yield from _blind_denials(hop)


def _undomained(hop: Hop, connection: LeafConnection, passage: AllowedSubject) -> Iterator[Finding]:
    known = [side.config.domain for side in (connection.hub, connection.leaf) if side]
    if not any(known) or (len(known) == 2 and known[0] == known[1]):
        return
    domain, rule = hop.origin_side.config.domain if hop.origin_side else "", passage.rule
    if not hop.toward.allows(rule.subject.replace(API, f"$JS.{domain or '*'}.API", 1)):
        message = (
            f"{rule.subject} never crosses a leaf connection between two domains, so no request gets through. "
            "Permissions see the subject with its domain prefix."
        )
        fix = f"Replace it with:\n  {inline(rule.subject.replace(API, '$JS.' + (domain or '<domain>') + '.API', 1))}"
        yield finding("api_without_domain", rule.location, rule.subject, message, fix)


def _leads_nowhere(network: Network, hub: AccountNode, prefix: str) -> bool:
    if hub.config.domain or not hub.config.jetstream or domain_in(prefix) in ("", "*", *network.domains):
        return False
    requests = f"{prefix}.>"
    passed_on = any(not c.toward.denial(requests) and c.toward.allows(requests) for c in hub.leaf_exits)
    return not (passed_on or hub.service_imports.overlapping(requests))


def _sourcing_servers(hop: Hop, reply: str) -> list[Outline | None]:
    """The servers at which a reply can end: this one, unless another connection is set up to take it further."""
    if not hop.copy_side:
        return [None]
    further = [
        c.origin_side.config if c.origin_side else None
        for c in hop.copy_side.leaf_exits
        if c.connection is not hop.connection and (c.toward.matching(reply) or (c.upward and not hop.upward))
    ]
    return further or [hop.copy_side.config]


def _narrowed_reply(hop: Hop, passage: AllowedSubject) -> Iterator[Finding]:
    rule = passage.rule
    if hop.copy_side and hop.copy_side.config.asks_for_v2_replies:
        return
    servers = _sourcing_servers(hop, rule.subject)
    if any(server and server.asks_for_v2_replies for server in servers):
        return
    needed = f"{versions.REPLY_V2.floor} or later with {versions.REPLY_FLAG} on"
    is_known = None not in servers
    state = "and it does not" if is_known else "and its config was not read"
    message = (
        f"{rule.subject} matches replies only if the server of the sourcing stream runs {needed}, {state}. "
        "Without that, the copy never starts, and shows no error."
    )
    fix = f"{hop.addition('', subject_table.SOURCE_REPLIES)}\nOr turn the flag on there, which takes a restart."
    yield finding("narrow_reply", rule.location, rule.subject, message, fix, "error" if is_known else "note")


def _blind_denials(hop: Hop) -> Iterator[Finding]:
    """No allow list tells which links exist, so a remote's denial is judged by what any link would need."""
    for denial in hop.toward.denials:
        rule = denial.rule
        domain = domain_in(api_prefix(rule.subject)) or PICKED
        link_subjects = [f"$JS.{domain}.API.CONSUMER.>", subject_table.SOURCE_REPLIES]
        link_subjects += [Scope("*").pattern(need) for need in FORMATS["flow_control"]]
        if denial.option.startswith("deny_") and subjects.any_overlap([rule.subject], link_subjects):
            message = (
                f"{rule.subject} in {denial.option} blocks subjects that sources and mirrors need. "
                "One that depends on them never starts or stalls, and shows no error."
            )
            fix = f'Remove "{rule.subject}" from {denial.option}, or narrow it.'
            is_closed = hop.toward.denial(">") is not denial and bool(hop.toward.denial(">"))
            yield finding(
                "denied_subject", rule.location, rule.subject, message, fix, "note" if is_closed else "warning"
            )
