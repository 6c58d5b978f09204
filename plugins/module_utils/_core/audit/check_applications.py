"""Checks of what applications send across a leaf: writes to buckets, and calls to services."""

from __future__ import annotations

from collections.abc import Iterator

from ..conf.emit import inline
from .findings import Finding, finding
from .gaps import Gap
from .network import AccountNode, Hop
from .subject_filter import AllowedSubject
from .subject_patterns import PICKED, api_prefix, is_jetstream, row

_INBOX = row("caller", "inbox")


def check_requests(hop: Hop) -> Iterator[Finding]:
    """Only a bucket's subject or a service import shows that a message is a request."""
    sides = [side for side in (hop.copy_side, hop.origin_side) if side]
    domains = {side.config.domain for side in sides}
    stays_home = len(domains) > 1 or (len(sides) == 1 and any(domains))
    for passage in hop.toward.passages:
        subject, rule = passage.subject, passage.rule
        prefix = api_prefix(subject)
        if subject.startswith("$KV.") and stays_home:
            domain = (hop.origin_side.config.domain if hop.origin_side else "") or "<domain>"
            if not hop.toward.allows(f"$JS.{domain if hop.origin_side else '*'}.API.{subject}"):
                message = f"{subject} never crosses a leaf connection between two domains, so no write gets through."
                fix = f"Replace it with:\n  {inline(f'$JS.{domain}.API.{subject}')}"
                yield finding("api_without_domain", rule.location, subject, message, fix, "warning")
        elif prefix and subject.startswith(f"{prefix}.$KV."):
            yield from _unanswered(hop, f"A writer of {subject}", passage)
        elif hop.origin_side and _is_imported_service(hop.origin_side, subject):
            yield from _unanswered(hop, f"A caller of {subject}", passage)


def _is_imported_service(side: AccountNode, subject: str) -> bool:
    return not is_jetstream(subject) and bool(side.service_imports.covering(subject))


def _unanswered(hop: Hop, user: str, passage: AllowedSubject) -> Iterator[Finding]:
    """An inbox may have any prefix, so this reports only a way back on which nothing looks like one."""
    back = hop.back
    if (
        not back.is_open
        and not any("INBOX" in one.subject.upper() for one in back.passages)
        and not back.allows(f"_R_.{PICKED}")
    ):
        yield Gap(hop, _INBOX, "<inbox prefix>.>", user).missing(passage.rule, "warning")
