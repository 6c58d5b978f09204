"""Check the sources and mirrors that really exist against the configs along their routes."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..accounts.model import Rule
from ..base.errors import listing
from ..nats import subject_table, subjects, versions
from ..nats.subject_table import API, NEEDS_OF, SubjectRule
from .doubles import stored_twice
from .findings import Finding, finding
from .gaps import Gap, too_old_for_a_durable, too_old_for_v2
from .network import AccountNode, Hop, Network, Origin
from .subject_filter import SubjectFilter, prefix_across
from .subject_patterns import PICKED, Scope, domain_in, row


@dataclass(frozen=True)
class LiveStream:
    """A stream as the API gives it. An origin's retention is looked up among the streams, or else by its name here."""

    config: str
    account: str
    stream: Mapping[str, Any]
    origin_retention: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Leg:
    """`local` and `prefix` are the API prefix before and after the crossing."""

    hop: Hop
    local: str
    prefix: str


def check_streams(network: Network, streams: Sequence[LiveStream]) -> Iterator[Finding]:
    located = [(side, live) for live in streams if (side := network.sides.get((live.config, live.account)))]
    configs = {(_system(side), side.name, live.stream["name"]): live.stream for side, live in located}
    for side, live in located:
        mirror = live.stream.get("mirror")
        for source in [mirror] if mirror else live.stream.get("sources") or ():
            if (source.get("external") or {}).get("api"):
                link = _Link(network, side, live.stream["name"], source, bool(mirror))
                end = link.legs[-1].hop.origin_side if link.legs else None
                origin = configs.get((_system(end), end.name, source["name"]), {}) if end else {}
                retention = origin.get("retention") or live.origin_retention.get(source["name"], "limits")
                yield from link.findings(retention)
                yield from link.doubles(live.stream, origin)


def way_to_origin(network: Network, side: AccountNode, source: Mapping[str, Any]) -> list[tuple[AccountNode, str]]:
    """Each account from the copy's to the origin's, with the API prefix there. Empty if the configs do not show it."""
    if not (source.get("external") or {}).get("api"):
        return [(side, API)]
    link = _Link(network, side, "", source, False)
    steps = [(origin_side, leg.prefix) for leg in link.legs or () if (origin_side := leg.hop.origin_side)]
    return [(side, link.api), *steps] if link.legs is not None and len(steps) == len(link.legs) else []


def _system(side: AccountNode) -> str:
    """The nodes of a cluster share a domain, and their streams."""
    return side.config.domain or side.config.name


def _is_domain_of(side: AccountNode, prefix: str) -> bool:
    return bool(side.config.domain) and domain_in(prefix) == side.config.domain


class _Link:
    def __init__(
        self, network: Network, side: AccountNode, copy: str, source: Mapping[str, Any], is_mirror: bool
    ) -> None:
        self.network, self.side, self.source, self.is_mirror = network, side, source, is_mirror
        self.api: str = source["external"]["api"].rstrip(".")
        self.durable: Mapping[str, Any] = source.get("consumer") or {}
        self.name = f"The {'mirror' if is_mirror else 'source'} of {source['name']} in {side.name}/{copy}"
        self.legs = self._route()

    def _route(self) -> list[_Leg] | None:
        """The shortest way to the API, whether or not the link's own subjects cross on it.

        Failing that, the way to a leaf connection whose far end was not read, but whose permissions name the prefix.
        """
        pending: deque[tuple[AccountNode, str, list[_Leg]]] = deque([(self.side, self.api, [])])
        seen, partial = {(self.side, self.api)}, None
        while pending:
            side, prefix, legs = pending.popleft()
            # A server maps its domain's prefix for what arrives, but not for what its own sources send.
            if prefix == API or (legs and _is_domain_of(side, prefix)):
                return legs
            for leg in self._exits(side, prefix):
                origin_side = leg.hop.origin_side
                if origin_side and (origin_side, leg.prefix) not in seen:
                    seen.add((origin_side, leg.prefix))
                    pending.append((origin_side, leg.prefix, [*legs, leg]))
                elif not origin_side and (leg.hop.upward or leg.hop.toward.matching(f"{prefix}.>")):
                    partial = partial or [*legs, leg]
        return partial

    def _exits(self, side: AccountNode, prefix: str) -> Iterator[_Leg]:
        of_stream = side.service_imports.overlapping(f"{prefix}.CONSUMER.*.{self.source['name']}.>")
        imports = of_stream or side.service_imports.overlapping(f"{prefix}.>")
        for item in imports:
            if origin_side := self.network.neighbour(side, item.account):
                yield _Leg(origin_side.importers[side.name], prefix, prefix_across(prefix, item.local, item.subject))
        # With no import at all, a prefix like ACC.<account>.API still tells which one is missing.
        named = self.network.neighbour(side, prefix.split(".")[1]) if prefix.count(".") == 2 else None
        if named and named is not side and not imports and not (domain_in(prefix) and side.leaf_exits):
            yield _Leg(
                named.importers.get(side.name) or Hop(side, named, SubjectFilter([]), SubjectFilter([])), prefix, API
            )
        for hop in side.leaf_exits:
            # A server keeps its own domain's prefix from every leaf connection to another domain.
            if not _is_domain_of(side, prefix) or (hop.origin_side and _is_domain_of(hop.origin_side, prefix)):
                yield _Leg(hop, prefix, prefix)

    def doubles(self, copy: Mapping[str, Any], origin: Mapping[str, Any]) -> Iterator[Finding]:
        """`origin` is empty if that stream was not listed. Then a filter is the only sign of what it listens on."""
        route, listened = [leg.hop for leg in self.legs or ()], origin or {"subjects": self._filters()}
        if route and (doubled := stored_twice(copy, self.source, listened, route)):
            doubt = (
                "" if origin and (self._filters() or not self.durable) else ", unless the origin's side keeps it out"
            )
            message = (
                f"{self.name} copies {listing(doubled)}, which {copy['name']} also listens on, and which crosses "
                f"between the two as it is published. Each such message is stored twice{doubt}."
            )
            fix = (
                f"Take that out of the subjects of {copy['name']}, or keep it from crossing, as with leaf permissions."
            )
            yield finding("stored_twice", self.side.account.location, doubled[0], message, fix)

    def findings(self, retention: str) -> Iterator[Finding]:
        here = Rule(self.api, self.side.account.location)
        end = self.legs[-1].hop.origin_side if self.legs else None
        if self.legs is None and _is_domain_of(self.side, self.api):
            message = f"{self.name} calls {self.api}, which is the domain of its own server. It never starts."
            fix = (
                "For an origin in the same account, delete the source's external block. "
                "Otherwise name the origin's domain, or the prefix under which its API is imported."
            )
            # A server that was not read may have the same domain, and would answer.
            is_known = all(hop.origin_side for hop in self.side.leaf_exits)
            yield finding("no_route", here.location, self.api, message, fix, "error" if is_known else "warning")
        elif (
            self.legs is None
            and all(hop.origin_side for hop in self.side.leaf_exits)
            and not self._may_have_unread_leaves()
        ):
            message = f"{self.name} calls {self.api}, which no import or domain answers. It never starts."
            fix = "Import the origin's API under that prefix, give the origin's server that domain, or correct it."
            yield finding("no_route", here.location, self.api, message, fix)
        elif self.legs != [] and not end:
            message = f"{self.name} calls {self.api}, whose server was not among the configs."
            yield finding("not_audited", here.location, self.api, message, "Audit both ends in one run.")
        origin = Origin.at(end)
        kind = "durable" if self.durable else "ephemeral" if retention == "limits" else "managed"
        after_import = False
        for leg in self.legs or ():
            scope = Scope(self.source["name"], self.durable.get("name", PICKED), leg.prefix, origin.domain)
            for need in NEEDS_OF[kind]:
                if self._applies(need, leg, origin):
                    yield from self._check(leg, need, scope, after_import)
            after_import = after_import or not leg.hop.connection
            copy_side = leg.hop.copy_side
            if self.durable and copy_side and not leg.hop.connection:
                is_old = copy_side.config.version < versions.DURABLE_ACROSS_ACCOUNTS
                yield from [too_old_for_a_durable(here, copy_side.config)] if is_old else []
        if origin.config and origin.config.sends_v2 and self.side.config.version < versions.READS_V2:
            yield too_old_for_v2(here, origin.config, self.side.config)
        oldest = min(side.config.version for side in (self.side, end or self.side))
        if kind == "managed" and oldest < versions.SOURCING_DURABLES:
            message = f"{self.name} reads a {retention} stream with {oldest} at one end, so an outage loses messages."
            fix = f"Upgrade both ends to {versions.SOURCING_DURABLES.floor} or later."
            yield finding("old_server", here.location, self.api, message, fix)

    def _may_have_unread_leaves(self) -> bool:
        """Whether a leaf that was not read could be attached, as any user of the account may be a leaf's."""
        return bool(self.side.config.leaf_port) and domain_in(self.api) not in ("", *self.network.domains)

    def _filters(self) -> list[str]:
        transforms = [transform.get("src") for transform in self.source.get("subject_transforms") or ()]
        return [subject for subject in transforms or [self.source.get("filter_subject")] if subject]

    def _applies(self, need: SubjectRule, leg: _Leg, origin: Origin) -> bool:
        if need.purpose == "create":
            return (need.form == "filtered") == (len(self._filters()) == 1)
        if need.purpose == "flow_control":
            if origin.config:
                return (need.form == "v2") == origin.config.sends_v2
            v2 = Scope(self.source["name"], self.durable.get("name", PICKED)).sample(row("durable", need.purpose, "v2"))
            return need.form == "v1" and not leg.hop.toward.matching(v2)
        return need.purpose != "reply" or leg.hop.connection is not None

    def _check(self, leg: _Leg, need: SubjectRule, scope: Scope, after_import: bool) -> Iterator[Finding]:
        hop = leg.hop
        gate = hop.toward if need.toward_origin else hop.back
        subject, sample = self._subjects(need, scope, after_import)
        is_request = "{api}" in need.template
        local = leg.local + subject[len(leg.prefix) :] if is_request else ""
        sent = leg.local + sample[len(leg.prefix) :] if is_request else sample
        gap = Gap(hop, need, subject, self.name, local)
        severity = "warning" if need.purpose == "delete" else "error"
        found = gate.matching(sample, scope.domain, renamed=is_request)
        if denial := gate.denial(sample, scope.domain):
            yield gap.denied(denial, severity)
        elif not (gate.is_open or any(not is_request or subjects.overlaps(p.local, sent) for p in found)):
            yield gap.missing(self._anchor(leg, scope, subject), severity)

    def _subjects(self, need: SubjectRule, scope: Scope, after_import: bool) -> tuple[str, str]:
        """What to grant, and what is sent."""
        if need.purpose == "delivery":
            if self.durable:
                return self.durable.get("deliver_subject", ""), self.durable.get("deliver_subject", "")
            prefix, letter = self.source["external"].get("deliver", "").rstrip("."), "M" if self.is_mirror else "S"
            return f"{prefix or f'$JS.{letter}'}.>", f"{prefix or '$JS'}.{letter}.{PICKED}"
        if need.purpose == "reply":
            if after_import:
                return subject_table.IMPORTED_REPLIES, subject_table.IMPORTED_REPLIES.replace(">", f"{PICKED}.{PICKED}")
            narrow = subject_table.narrow_reply(self.api, scope.stream).replace(">", f"{PICKED}.{PICKED}")
            is_v2 = self.side.config.asks_for_v2_replies
            return subject_table.SOURCE_REPLIES, narrow if is_v2 else subject_table.SOURCE_REPLIES.replace(">", PICKED)
        if need.form == "filtered":
            # The filter's wildcards are sent as plain tokens, which only the same or a wider grant matches.
            sent = subjects.example(self._filters()[0], PICKED)
            return scope.pattern(need), scope.sample(need).replace(">", f"{PICKED}.{sent}")
        return scope.pattern(need), scope.sample(need)

    def _anchor(self, leg: _Leg, scope: Scope, subject: str) -> Rule:
        """The entry that shows this link was intended, or else the user or account that should have had one."""
        hop = leg.hop
        for pattern in (f"{leg.prefix}.CONSUMER.*.{scope.stream}", f"{leg.prefix}.CONSUMER.*.{scope.stream}.>"):
            for passage in hop.toward.matching(pattern, renamed=True):
                return passage.rule
        if hop.connection and hop.connection.user:
            return Rule(subject, hop.connection.user.location)
        return Rule(subject, (hop.origin_side or self.side).account.location)
