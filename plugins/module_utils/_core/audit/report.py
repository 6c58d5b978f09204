"""Put together what each host gave: the findings of the whole estate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..jetstream.snapshot import AccountSnapshot
from .findings import Finding, in_order, one_line
from .outline import Outline
from .run import LiveStream, audit_streams, audit_together


@dataclass(frozen=True)
class Running:
    """One host's config, and what its server holds in each account that has a login."""

    config: Outline
    accounts: Mapping[str, AccountSnapshot] = field(default_factory=dict)


def estate_findings(hosts: Sequence[Running], gaps: Iterable[Finding] = ()) -> list[Finding]:
    """`gaps` say what could not be read."""
    configs = [host.config for host in hosts]
    streams = [
        LiveStream(host.config.name, account, info["config"])
        for host in hosts
        for account, live in host.accounts.items()
        for info in live.streams.values()
    ]
    return in_order([*gaps, *audit_together(configs), *(audit_streams(configs, streams) if streams else ())])


def lines(findings: Sequence[Finding]) -> list[str]:
    """The errors and warnings with their fixes, for a play's output."""
    shown = [found for found in findings if found.severity != "note"]
    counts = f"{len(shown)} errors and warnings, {len(findings) - len(shown)} notes"
    return [*(line for found in shown for line in (one_line(found), *found.fix.split("\n"))), counts]
