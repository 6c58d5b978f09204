"""What verification observes, and what it concludes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..base.units import SECOND
from ..history.outcome import History
from ..history.tracking import Ends
from ..nats.schema import JSON

if TYPE_CHECKING:
    from ..grants.expand import Grant
    from .storage import Usage


@dataclass(frozen=True)
class Thresholds:
    timeout: int = 60 * SECOND
    max_behind: int = 0
    allow_progressing: bool = True
    on_gap: str = "warn"
    compare: str = "none"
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
    # Whether the copy has stored messages that are known to be this source's.
    stored_more: bool
    full: bool
    # For how long the source had heard nothing when the window ended. Connecting counts as hearing.
    idle_for: int = 0
    # The room that is left in a copy which refuses messages at its max_bytes, and has stored none in this window.
    free_bytes: int | None = None

    @property
    def moved(self) -> bool:
        return self.stored_more if None in (self.started_at, self.position) else self.position != self.started_at


@dataclass(frozen=True)
class Peeked:
    """The origin's next message for this link, if it has one."""

    next_sequence: int | None = None
    next_has_id: bool = False
    next_time: int = 0
    next_size: int = 0
    next_subject: str = ""
    next_digest: str = ""


@dataclass(frozen=True)
class MissingGrant:
    """A grant that a probe found absent. Copying goes on without one that is not `needed`.

    With `passes_one_reply`, the requests cross, but only the first reply to each comes back.
    """

    grant: Grant
    needed: bool = True
    where: str = ""
    passes_one_reply: bool = False

    def as_report(self) -> JSON:
        need = self.grant.need
        return {
            "purpose": need.purpose,
            "subject": self.grant.subject,
            "where": self.where or self.grant.where,
            "needed": self.needed,
            "symptom": "Only the first reply to each request arrives." if self.passes_one_reply else need.symptom,
        }


@dataclass(frozen=True)
class ProbeResult:
    """What the probes of one link or reader showed. `unproven` are purposes that no probe could decide.

    `silent` are grants whose probes never arrived, with nothing to show that they would have by now. `black_hole` names
    a connected leaf through which nothing came at all.
    """

    missing: tuple[MissingGrant, ...] = ()
    warnings: tuple[str, ...] = ()
    unproven: frozenset[str] = frozenset()
    disconnected: str = ""
    wrong_domain: str = ""
    silent: tuple[Grant, ...] = ()
    black_hole: str = ""
    # Why the `disconnected` leaf is not let in, if that shows.
    refusal: str = ""
    has_expired_creds: bool = False


@dataclass(frozen=True)
class Evidence:
    """All that is known of one link.

    `goal` is the origin's last sequence when verification began.
    `was_bound` is the durable's state from before the window. `watched_for` is the time since the first window began.
    `leaf_is_busy` says that another link moves through a leaf of this link's route, and `leaf_has_backlog` that such a
    link is still catching up. Either can put a failure off, and neither counts toward a pass.
    """

    ends: Ends
    origin_sends_v2: bool = False
    goal: int = 0
    was_bound: bool = False
    leaf_is_busy: bool = False
    leaf_has_backlog: bool = False
    watched_for: int = 0
    history: History = field(default_factory=History)
    probed: ProbeResult = field(default_factory=ProbeResult)
    delivery: tuple[Grant, ...] = ()
    watched: Watched | None = None
    peeked: Peeked = field(default_factory=Peeked)
    # Whether the copy refuses more messages under the subject of the peeked one.
    subject_is_full: bool = False
    # The account or the store that is too full for the copy's next message.
    without_room: Usage | None = None

    @property
    def copy(self) -> JSON | None:
        return self.ends.copy

    @property
    def source(self) -> JSON | None:
        return self.ends.source

    @property
    def origin(self) -> JSON | None:
        return self.ends.origin

    @property
    def consumer(self) -> JSON | None:
        return self.ends.consumer

    @property
    def has_backlog(self) -> bool:
        """Whether this link spent the last window copying what its origin held when verification began."""
        if not self.watched or not self.watched.moved:
            return False
        if self.watched.started_at is None or not self.origin:
            return bool(self.watched.lag)
        return self.watched.started_at < self.goal

    @property
    def sees_origin(self) -> bool:
        """False without a login there."""
        return self.ends.origin_account is not None


@dataclass(frozen=True)
class Judgement:
    """`final` says that waiting longer would change nothing."""

    verdict: str
    reason: str
    cause: str = ""
    fix: str = ""
    behind: int | None = None
    missing: tuple[MissingGrant, ...] = ()
    warnings: tuple[str, ...] = ()
    final: bool = True
    history: History = field(default_factory=History)
    # How many messages were compared at both ends.
    compared: int = 0
