"""Infer links and readers from the API requests that cross a boundary, and check that the rest crosses too."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..nats import subject_table, versions
from ..nats.subject_table import API, GATEWAY_REPLY, SubjectRule
from .findings import Finding, finding
from .gaps import Gap, too_old_for_a_durable, too_old_for_v2, v1_only
from .network import Hop, Network, Origin
from .subject_filter import AllowedSubject, prefix_across
from .subject_patterns import FORMATS, PICKED, Scope, api_rows, could_deliver, row, v1_scope

_CREATES = (row("managed", "create", "bare"), row("managed", "create", "filtered"))
_DELETE, _RESET, _PULL = row("managed", "delete"), row("durable", "reset"), row("pull", "pull")
_REPLY, _DELIVERY = row("managed", "reply"), row("managed", "delivery")
_FLOW_CONTROL, _ACK = FORMATS["flow_control"], FORMATS["ack"]


@dataclass(frozen=True)
class _Use:
    """An API request that crosses. `need` is its row of the subject table."""

    need: SubjectRule
    scope: Scope
    passage: AllowedSubject
    origin: Origin

    def __str__(self) -> str:
        stream = "any stream" if self.scope.stream == "*" else self.scope.stream
        return f"A pull reader of {stream}" if self.need is _PULL else f"A source or mirror of {stream}"


class LinkCheck:
    """The check of one crossing. After `findings`, `is_sourced` says whether a source or mirror seems to use it."""

    def __init__(self, network: Network, hop: Hop) -> None:
        self.network, self.hop, self.toward = network, hop, hop.toward
        self.is_sourced = False
        self._v1_checked: set[AllowedSubject] = set()
        self._deliveries = [p for p in hop.back.passages if could_deliver(p.subject) and p.local == p.subject]
        self._uses: dict[tuple[str, Scope], _Use] = {}
        # Streams for which requests cross that only a client sends.
        self._client_streams: set[str] = set()
        for passage in self.toward.passages:
            for need, scope in api_rows(passage.subject):
                self._note(need, scope, passage)

    def _note(self, need: SubjectRule, scope: Scope, passage: AllowedSubject) -> None:
        if self.hop.connection and scope.api == API:
            return
        is_for_clients = scope.consumer == "*" and not set(need.kinds) & set(subject_table.LINK_KINDS)
        # The server refuses $JS.API as a source's prefix, so an import that keeps it serves clients.
        if is_for_clients or passage.local.startswith(f"{API}."):
            self._client_streams.add(scope.stream)
        # A denial that carves a request out of a wider grant is meant; one that cancels a link's own entry is not.
        is_carved_out = scope.stream == "*" and self.toward.denial(scope.sample(need))
        if need in (*_CREATES, _RESET, _PULL) and not is_carved_out:
            origin = self.network.origin(self.hop.origin_side, scope.api)
            self._uses.setdefault((need.purpose, scope), _Use(need, scope, passage, origin))

    def findings(self) -> Iterator[Finding]:
        for (purpose, scope), use in self._uses.items():
            if purpose == "pull":
                yield from self._reader(use)
            elif purpose == "create" or ("create", scope) not in self._uses:
                yield from self._link(use)
        origins = {use.scope.stream: use.origin for use in self._uses.values()}
        for passage in self.toward.passages:
            found = v1_scope(passage.subject) if passage.local == passage.subject else None
            if found and not (passage.subject.endswith(">") and found[2].stream in self.network.domains):
                _v1, v2, scope = found
                origin = origins.get(scope.stream) or origins.get("*") or Origin.at(self.hop.origin_side)
                if not self.toward.allows(replace(scope, domain=origin.domain).sample(v2)):
                    yield from self._v1_only(passage, v2, scope, origin)

    def _gap(self, use: _Use, need: SubjectRule, scope: Scope) -> Gap:
        prefix = prefix_across(scope.api, use.passage.subject, use.passage.local) if "{api}" in need.template else ""
        local = replace(scope, api=prefix).pattern(need) if prefix else ""
        return Gap(self.hop, need, scope.pattern(need), str(use), local)

    def _crosses(self, rows: tuple[SubjectRule, ...], scope: Scope) -> bool:
        return any(self.toward.allows(scope.sample(need), scope.domain) for need in rows)

    def _reader(self, use: _Use) -> Iterator[Finding]:
        # A wide grant of the API that comes with flow control is for sourcing, which sends no acknowledgements.
        if ".MSG." in use.passage.subject or not self._crosses(_FLOW_CONTROL, use.scope):
            yield from self._formats(use, _ACK, use.scope, "warning")

    def _link(self, use: _Use) -> Iterator[Finding]:
        scope = use.scope if use.need is _RESET else replace(use.scope, consumer=PICKED)
        if denial := self.toward.denial(scope.sample(use.need)):
            yield self._gap(use, use.need, scope).denied(denial)
            return
        maybe_clients = use.need is not _RESET and not self._client_streams.isdisjoint((scope.stream, "*"))
        if maybe_clients and self._crosses(_ACK, use.scope):
            if self._deliveries:
                yield from self._formats(use, _FLOW_CONTROL, scope, "note")
            return
        if maybe_clients and not (self._deliveries or self._crosses(_FLOW_CONTROL, scope)):
            return
        self.is_sourced = True
        severity = "warning" if maybe_clients else "error"
        if use.need is not _RESET:
            yield from self._creation(use, scope)
        yield from self._formats(use, _FLOW_CONTROL, scope, severity)
        yield from self._delivery(use, severity)
        if self.hop.connection:
            yield from self._reply(use, severity)
        yield from self._versions(use)

    def _creation(self, use: _Use, scope: Scope) -> Iterator[Finding]:
        rule = use.passage.rule
        # An entry that names one filter is there to keep every other source out.
        is_pinned = use.need.form == "filtered" and not use.passage.subject.endswith((".*.>", f".{scope.stream}.>"))
        for need in _CREATES:
            if not self.toward.allows(scope.sample(need), renamed=True):
                filters = "exactly one filter" if need.form == "filtered" else "no filter or several"
                gap = replace(self._gap(use, need, scope), user=f"{use} with {filters}")
                yield gap.missing(rule, "note" if is_pinned else "", "one_create_form")
        if not self.toward.allows(scope.sample(_DELETE), renamed=True):
            gap = replace(self._gap(use, _DELETE, scope), user=f"{use}, if that is a workqueue or interest stream,")
            yield gap.missing(rule, "note")
        if not is_pinned:
            message = f"{use} may create any consumer there, so its holder can read all of it, whatever the filter."
            fix = "For a holder that is not trusted, grant the reset of one flow_control durable instead."
            yield finding("unavoidable_grant", rule.location, rule.subject, message, fix)

    def _formats(
        self, use: _Use, rows: tuple[SubjectRule, SubjectRule], scope: Scope, severity: str
    ) -> Iterator[Finding]:
        v1, v2 = rows
        scope = replace(scope, domain=use.origin.domain)
        in_force = v2 if use.origin.config and use.origin.config.sends_v2 else v1
        has_v1, has_v2 = self._crosses((v1,), scope), self._crosses((v2,), scope)
        if denial := self.toward.denial(scope.sample(in_force), scope.domain):
            yield self._gap(use, in_force, scope).denied(denial, severity)
        elif has_v1 and not has_v2:
            yield from self._v1_only(self.toward.matching(scope.sample(v1))[0], v2, scope, use.origin)
        elif not has_v1 and not has_v2:
            found = self._gap(use, in_force, scope).missing(use.passage.rule, severity)
            other = self._gap(use, v1 if in_force is v2 else v2, scope).missing(use.passage.rule)
            yield replace(found, fix=f"{found.fix}\n{other.fix}")
        elif not has_v1 and in_force is v1:
            gap = replace(self._gap(use, v1, scope), user=f"{use}, while its origin has {versions.ACK_FC_FLAG} off,")
            yield gap.missing(use.passage.rule, severity if use.origin.config else "note")

    def _v1_only(self, passage: AllowedSubject, v2: SubjectRule, scope: Scope, origin: Origin) -> Iterator[Finding]:
        if passage not in self._v1_checked:
            self._v1_checked.add(passage)
            holder = self.network.configs[passage.rule.location.config]
            yield v1_only(passage.rule, v2, origin, holder, self.hop.addition("service", scope.pattern(v2)))

    def _delivery(self, use: _Use, severity: str) -> Iterator[Finding]:
        back = self.hop.back
        blocked = [(p, denial) for p in self._deliveries if (denial := back.denial(p.subject))] if back.denials else []
        for passage, denial in blocked:
            gap = Gap(self.hop, _DELIVERY, passage.subject, "A source or mirror")
            yield gap.denied(denial, severity if len(blocked) == len(self._deliveries) else "warning")
        if everything := back.is_open and back.denial(">"):
            yield Gap(self.hop, _DELIVERY, "its deliver subject", str(use)).denied(everything, severity)
        elif not (self._deliveries or back.is_open):
            found = Gap(self.hop, _DELIVERY, self._likely_delivery(use), str(use)).missing(use.passage.rule, severity)
            advice = "The subject has to match the source's deliver prefix, or its durable's deliver subject."
            yield replace(found, message=f"{found.message} {advice}")

    def _likely_delivery(self, use: _Use) -> str:
        copy_side, origin_side = self.hop.copy_side, self.hop.origin_side
        if not self.hop.connection and copy_side and origin_side:
            for export in origin_side.account.exports:
                if export.kind == "stream" and copy_side.name in export.accounts and could_deliver(export.subject):
                    return export.subject
        return "<deliver subject>" if use.need is _RESET else "<deliver prefix>.>"

    def _reply(self, use: _Use, severity: str) -> Iterator[Finding]:
        copy_side, back = self.hop.copy_side, self.hop.back
        direct = [
            subject_table.SOURCE_REPLIES.replace(">", PICKED),
            subject_table.narrow_reply(use.scope.api, use.scope.stream).replace(">", f"{PICKED}.{PICKED}"),
        ]
        imported = [subject_table.IMPORTED_REPLIES.replace(">", f"{PICKED}.{PICKED}")]
        if copy_side and copy_side.imported_services.overlapping(use.scope.sample(use.need)):
            wanted, samples = subject_table.IMPORTED_REPLIES, imported
        else:
            # A request that came from further away may have met an import there.
            wanted, samples = (
                subject_table.SOURCE_REPLIES,
                direct if copy_side and not copy_side.may_relay else direct + imported,
            )
        gap = Gap(self.hop, _REPLY, wanted, str(use))
        allowed = [sample for sample in samples if back.allows(sample)]
        leaf = self.hop.origin_side if not self.hop.upward else None
        is_old = leaf and leaf.config.version < versions.PLAIN_GATEWAY_REPLIES
        if is_old and copy_side and copy_side.config.gateways and not back.allows(f"_GR_.{PICKED}"):
            user = f"{use}, if it is in another cluster than this leaf's connection,"
            yield Gap(self.hop, GATEWAY_REPLY, GATEWAY_REPLY.template, user).missing(use.passage.rule, "warning")
        if not allowed:
            yield gap.missing(use.passage.rule, severity)
        elif denial := back.denial(allowed[0]):
            yield gap.denied(denial, severity)

    def _versions(self, use: _Use) -> Iterator[Finding]:
        copy_side, origin, rule = self.hop.copy_side, use.origin.config, use.passage.rule
        if copy_side and origin and origin.sends_v2 and copy_side.config.version < versions.READS_V2:
            # A server with more connections may only pass the link on, which any version can do.
            importers = copy_side.imported_services.overlapping(use.scope.sample(use.need))
            passes_on = copy_side.may_relay or any(hop.copy_side and hop.copy_side.leaf_exits for hop in importers)
            yield replace(too_old_for_v2(rule, origin, copy_side.config), severity="note" if passes_on else "error")
        is_durable_across_accounts = use.need is _RESET and not self.hop.connection
        if copy_side and is_durable_across_accounts and copy_side.config.version < versions.DURABLE_ACROSS_ACCOUNTS:
            yield too_old_for_a_durable(rule, copy_side.config, "warning")
