"""What verification observes, and what it concludes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..objects import Address
from ..shapes import JSON
from ..units import SECOND
from ..versions import Version

if TYPE_CHECKING:
    from ..grants import Grant


@dataclass(frozen=True)
class Thresholds:
    timeout: int = 60 * SECOND
    max_behind: int = 0
    allow_progressing: bool = True
    on_gap: str = "warn"
    history_since: str = ""
    test_subject: str = ""


@dataclass(frozen=True)
class Watched:
    """One source over one window. A position is None where the copy no longer shows it."""

    fresh: bool
    ever_active: bool
    error: JSON | None
    lag: int
    started_at: int | None
    position: int | None
    digest: str
    stored_more: bool
    full: bool


@dataclass(frozen=True)
class Peeked:
    """The origin's next message for this link, if it has one, and the digest of the last one that was copied."""

    next_sequence: int | None = None
    next_has_id: bool = False
    digest: str = ""


@dataclass(frozen=True)
class Missing:
    """A grant that a probe found absent. Copying goes on without one that is not `needed`."""

    grant: Grant
    needed: bool = True
    where: str = ""

    def as_report(self) -> JSON:
        need = self.grant.need
        return {
            "purpose": need.purpose,
            "subject": self.grant.subject,
            "where": self.where or self.grant.where,
            "needed": self.needed,
            "symptom": need.symptom,
        }


@dataclass(frozen=True)
class Crossing:
    """What the probes of one link or reader showed. `unproven` are purposes that no probe could decide."""

    missing: tuple[Missing, ...] = ()
    warnings: tuple[str, ...] = ()
    unproven: frozenset[str] = frozenset()
    disconnected: str = ""
    wrong_domain: str = ""


@dataclass(frozen=True)
class Evidence:
    """All that is known of one link. Stream and consumer entries are the server's info answers.

    `sees_origin` is false without a login there. `goal` is the origin's last sequence when verification began.
    `was_bound` and `was_acknowledged` are the durable's state from before the window.
    """

    origin_address: Address
    copy_address: Address
    copy: JSON | None = None
    source: JSON | None = None
    copy_version: Version | None = None
    sees_origin: bool = False
    origin: JSON | None = None
    origin_sends_v2: bool = False
    goal: int = 0
    consumer: JSON | None = None
    was_bound: bool = False
    was_acknowledged: int = 0
    crossing: Crossing = field(default_factory=Crossing)
    delivery: tuple[Grant, ...] = ()
    watched: Watched | None = None
    peeked: Peeked = field(default_factory=Peeked)


@dataclass(frozen=True)
class Judgement:
    """`final` says that waiting longer would change nothing."""

    verdict: str
    reason: str
    cause: str = ""
    fix: str = ""
    behind: int | None = None
    missing: tuple[Missing, ...] = ()
    warnings: tuple[str, ...] = ()
    final: bool = True
