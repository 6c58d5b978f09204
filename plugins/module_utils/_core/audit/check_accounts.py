"""Checks of exports and imports: pairs that do not meet, imports that the server refuses, and grants too wide."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..accounts.admission import MergedExport
from ..accounts.model import Export, Import, Rule
from ..base.errors import listing
from ..conf.emit import inline
from ..nats import subjects, versions
from ..nats.subject_table import API
from ..nats.subjects import SubjectIndex
from .findings import Finding, finding
from .gaps import v1_only
from .network import AccountNode, Hop, Network, Origin
from .subject_filter import AllowedSubject, SubjectFilter
from .subject_patterns import FORMATS, Scope, api_prefix, could_deliver, is_jetstream, row, v1_scope

_PULL = row("pull", "pull")
_DEFAULT_DELIVERY = "Give each source a deliver prefix of its own, and grant only that."
# Kind of export, a subject that it should not cover, what follows, and what to do.
WIDE = (
    ("service", "$JS.>", "the whole of JetStream, its internal subjects too", "Grant only what each link needs."),
    ("stream", "$JS.S.*", "the messages of every source that has no deliver prefix", _DEFAULT_DELIVERY),
    ("stream", "$JS.M.*", "the messages of every mirror that has no deliver prefix", _DEFAULT_DELIVERY),
    ("stream", "_INBOX.>", "every reply to the account's own clients", "Give the reader an inbox prefix of its own."),
)


def check_imports(network: Network, side: AccountNode) -> Iterator[Finding]:
    seen: dict[tuple[str, str, str], Import] = {}
    for item in side.account.imports:
        origin_side = network.neighbour(side, item.account)
        if not (origin_side and origin_side.offers.admit(item.kind, item.subject, side.name)):
            yield _unexported(side, item, origin_side)
        any_account = item.kind == "service" and side.config.version < versions.SHARED_SERVICE_IMPORTS
        key = (item.kind, "" if any_account else item.account, item.local if item.kind == "service" else item.subject)
        first = seen.setdefault(key, item)
        if first is not item:
            message = (
                f"{side.name} already imports {key[2]} on line {first.location.line}, so the config will not load."
            )
            fix = "Delete one of the two."
            if first.account != item.account:
                fix = f"Upgrade to {versions.SHARED_SERVICE_IMPORTS.floor}, which takes one subject from two accounts."
            yield finding("duplicate_import", item.location, item.subject, message, fix)


def _unexported(side: AccountNode, item: Import, origin_side: AccountNode | None) -> Finding:
    fix = (
        f"Add to the exports of account {item.account}:\n  {inline({item.kind: item.subject, 'accounts': [side.name]})}"
    )
    if not origin_side:
        message, fix = f"There is no account {item.account}, so the config will not load.", "Correct the name."
    elif any(offer.admits(side.name, item.subject) for offer in origin_side.offers.deciding(item.kind, item.subject)):
        message = (
            f"Several exports of {origin_side.name} cover {item.subject}, and not all admit {side.name}. "
            "The server picks one at random, so the config loads only some of the time."
        )
    else:
        message = f"{origin_side.name} does not export {item.subject} to {side.name}, so the config will not load."
    return finding("import_not_exported", item.location, item.subject, message, fix)


def check_exports(
    side: AccountNode, sourced: Collection[Hop], explained: Collection[tuple[AccountNode | None, str, str]]
) -> Iterator[Finding]:
    """`explained` has the exporter, subject and importer of each missing import that is reported already."""
    users: dict[tuple[str, str], dict[str, None]] = {}
    pulled_from: set[str] = set()
    for importer, hop in side.importers.items():
        for kind, gate in (("service", hop.toward), ("stream", hop.back)):
            for passage in gate.passages:
                for offer in side.offers.covering(kind, passage.subject):
                    users.setdefault((kind, offer.first.subject), {})[importer] = None
                    if kind == "service" and _carries_pulls(passage.subject):
                        pulled_from.add(offer.first.subject)
    services = SubjectFilter(
        AllowedSubject(e.subject, e.subject, Rule(e.subject, e.location))
        for e in side.account.exports
        if e.kind == "service"
    )
    for (kind, subject), offer in side.offers.merged.items():
        importers = users.get((kind, subject), {})
        yield from _too_wide(offer.first)
        is_ours = kind == "service" and is_jetstream(subject)
        if is_ours and offer.is_public:
            yield _public(offer.first, importers)
        if is_ours and not offer.many_replies:
            yield from _single_response(offer.first, services, subject in pulled_from)
        if is_ours and not importers:
            yield from _unused_v1(side, offer.first, services)
        for name in sorted(offer.accounts.difference(importers)):
            if (side, subject, name) in explained:
                continue
            if is_ours or (kind == "stream" and could_deliver(subject) and side.importers.get(name) in sourced):
                yield _unimported(side, offer, name, is_ours or _named_for_delivery(subject))
    yield from _deliveries(side, [hop for hop in side.importers.values() if hop in sourced])


def _too_wide(export: Export) -> Iterator[Finding]:
    for kind, pattern, exposed, fix in WIDE:
        if export.kind == kind and subjects.covers(export.subject, pattern):
            message = f"The export of {export.subject} gives its importers {exposed}."
            yield finding("wide_grant", export.location, export.subject, message, fix)
            return


def _public(export: Export, importers: Collection[str]) -> Finding:
    message = f"Any account may import {export.subject}, and with it read or disturb this account's streams."
    fix = f"Add to this export:\n  accounts: {inline(sorted(importers) or ['<account>'])}"
    return finding("public_export", export.location, export.subject, message, fix)


def _carries_pulls(subject: str) -> bool:
    prefix = api_prefix(subject)
    return bool(prefix) and subjects.overlaps(subject, Scope("*", api=prefix).pattern(_PULL))


def _single_response(export: Export, services: SubjectFilter, is_imported: bool) -> Iterator[Finding]:
    if _carries_pulls(export.subject):
        flows, acks = (services.allows(Scope("*").sample(rows[0])) for rows in FORMATS.values())
        only_sourced = flows and not acks and not subjects.covers(export.subject, f"{api_prefix(export.subject)}.>")
        severity = "error" if ".MSG." in export.subject else "note" if only_sourced else "warning"
        if not is_imported:
            severity = "note"
        message = (
            f"{export.subject} carries pull requests, but lets only one reply through. "
            "A fetch returns one message, and the rest wait unacknowledged."
        )
        fix = "Add to this export:\n  response: stream"
        yield finding("single_response", export.location, export.subject, message, fix, severity)


def _unused_v1(side: AccountNode, export: Export, services: SubjectFilter) -> Iterator[Finding]:
    """An export that is imported is judged together with its import, by the check of that crossing.

    This one carries nothing yet, so nothing can stall on it.
    """
    found = v1_scope(export.subject)
    if found and not services.allows(found[2].sample(found[1])):
        _v1, v2, scope = found
        entry = {"service": scope.pattern(v2), **({"accounts": export.accounts} if export.accounts else {})}
        fix = f"Add to the exports of account {side.name}:\n  {inline(entry)}"
        yield replace(
            v1_only(Rule(export.subject, export.location), v2, Origin.at(side), side.config, fix), severity="note"
        )


def _unimported(side: AccountNode, offer: MergedExport, name: str, matters: bool) -> Finding:
    export = side.offers.entry(offer, name)
    entry: dict[str, object] = {export.kind: {"account": side.name, "subject": export.subject}}
    if export.subject.startswith(f"{API}."):
        entry["to"] = export.subject.replace(API, f"ACC.{side.name}.API", 1)
    message = f"{export.subject} is exported to {name}, which does not import it, so nothing crosses on it."
    fix = f"Add to the imports of account {name}:\n  {inline(entry)}"
    return finding(
        "export_not_imported", export.location, export.subject, message, fix, "warning" if matters else "note"
    )


def _named_for_delivery(subject: str) -> bool:
    return "deliver" in subject.lower() or subject.endswith((".S.>", ".M.>", ".S.*", ".M.*"))


def _deliveries(side: AccountNode, sourced: list[Hop]) -> Iterator[Finding]:
    """A stream import is taken for a link's delivery if its name says so, or if the link has no better candidate."""
    candidates = {c: [p for p in c.back.passages if could_deliver(p.subject)] for c in sourced}
    index = SubjectIndex((p.subject, c) for c, passages in candidates.items() for p in passages)
    sharers: dict[str, list[str]] = {}
    for passages in candidates.values():
        for subject in {passage.subject for passage in passages}.difference(sharers):
            sharers[subject] = sorted({c.copy_side.name for c in index.overlapping(subject) if c.copy_side})
    for passages in candidates.values():
        offers = {p: side.offers.deciding("stream", p.subject) for p in passages}
        public = {p for p in passages if any(offer.is_public for offer in offers[p])}
        shared = {p for p in passages if len(sharers[p.subject]) > 1}
        for passage in passages:
            rule, is_prefix = passage.rule, _named_for_delivery(passage.subject) and passage.subject.endswith(">")
            if passage in public and (is_prefix or len(public) == len(offers)):
                yield _public(offers[passage][0].first, sharers[passage.subject])
            if passage in shared and (is_prefix or len(shared) == len(offers)):
                accounts = listing(sharers[passage.subject])
                message = f"{accounts} all import from {rule.subject}, so each can read the others' copies."
                yield finding("shared_delivery", rule.location, rule.subject, message, _DEFAULT_DELIVERY)
