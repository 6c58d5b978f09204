"""A plan: the API requests that bring accounts to their declared state, in waves, and what they change."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from ..base.errors import Problems, listing
from ..jetstream import compare, ownership, rules
from ..jetstream.losses import Loss
from ..jetstream.warrants import Warrant
from ..nats.schema import JSON
from ..topology.model import Link
from ..topology.objects import Address, Consumer, Place, Stream


class Phase(IntEnum):
    """The order of a plan's work."""

    # Halt the consumers of links that destroy messages while they run.
    STOP = auto()
    # Try replacements under another name.
    TRIAL = auto()
    # Delete what a replacement cannot stand beside.
    MAKE_ROOM = auto()
    UPDATE = auto()
    CREATE = auto()
    # Take messages that their copy already holds out of a workqueue.
    RELEASE = auto()
    ATTACH = auto()
    # Delete and resume consumers.
    TIDY = auto()


class Turn(IntEnum):
    """The order within the phase CREATE, for the streams of one depth."""

    STREAMS = auto()
    CONSUMERS = auto()
    POSITIONS = auto()


class Wave(NamedTuple):
    """Steps that run together. A new stream lies one `depth` below the new streams that it copies."""

    phase: Phase
    depth: int = 0
    turn: int = 0


@dataclass(frozen=True)
class Step:
    """One request. `api` follows the prefix. `check` names the keys of the config that the answer must repeat.

    With `replaces`, a stream's create first deletes the stream of that name, and goes on from its last sequence.
    With `undo`, the step is a trial, and that request removes what it made.
    With `expects`, an update is sent only while the stream's sources still have that summary.
    With `awaits_move`, it is sent only once the stream is on the servers that its placement names.
    A step that destroys anything passes the gate only with a `warrant`.
    """

    label: str
    api: str
    body: JSON | None = None
    check: tuple[str, ...] = ()
    replaces: bool = False
    undo: str = ""
    expects: str = ""
    awaits_move: bool = False
    warrant: Warrant | None = None


@dataclass(frozen=True)
class JetStreamEdit:
    """What happens to one stream or consumer. `before` and `after` are its configs."""

    kind: str
    name: str
    action: str
    before: JSON
    after: JSON


@dataclass
class JetStreamPlan:
    """One round of work on JetStream, as the planners put it together."""

    # The topology's name. It marks what is written, and keeps the plan off other owners' objects.
    owner: str = ""
    former_owners: tuple[str, ...] = ()
    waves: dict[Wave, dict[Place, list[Step]]] = field(default_factory=dict)
    changes: list[JetStreamEdit] = field(default_factory=list)
    # The messages that a change destroys, by its name.
    losses: dict[str, Loss] = field(default_factory=dict)
    consented: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)
    # Whether these steps are the first half of a hand-over or a repair, which another round has to finish.
    needs_another_round: bool = False
    # What only time can bring, before another round can go further.
    waits_for: list[str] = field(default_factory=list)
    # For how many nanoseconds to wait before the first step, so that sources outside the run notice a lost durable.
    waits_first: int = 0
    # The streams that are deleted to be created anew.
    replaced: list[Address] = field(default_factory=list)
    # The links whose consumers are set to another sequence.
    reset_links: list[Link] = field(default_factory=list)
    # The streams that are moved by a server which may lose their messages on the way.
    moved_at_risk: list[Address] = field(default_factory=list)

    def add(self, wave: Wave, place: Place, step: Step) -> None:
        self.waves.setdefault(wave, {}).setdefault(place, []).append(step)

    def owns(self, info: JSON | None) -> bool:
        return ownership.metadata(info).get(ownership.OWNER) in (self.owner, *self.former_owners)

    def may_write(self, declared: Stream | Consumer, info: JSON | None) -> bool:
        theirs = ownership.metadata(info).get(ownership.OWNER, self.owner)
        if self.owner and theirs != self.owner and not self.owns(info):
            self.problems.add(
                declared.path,
                f"this belongs to the topology '{theirs}', not to '{self.owner}'. Use managed: false to link another "
                f"topology's stream. If this topology was renamed, add former_names: [{theirs}].",
            )
            return False
        return True

    def marked(self, config: JSON) -> JSON:
        return (
            {**config, "metadata": {**config.get("metadata", {}), ownership.OWNER: self.owner}}
            if self.owner
            else config
        )

    def require(self, declared: Stream | Consumer, consent: str, keys: list[str], cost: str) -> None:
        """Refuse a change to these keys, unless the object gives this consent."""
        if keys and consent in declared.allow:
            self.consented.add(str(declared.address if isinstance(declared, Stream) else declared))
        elif keys:
            others = f" (with {listing(keys[1:])})" if keys[1:] else ""
            self.problems.add(
                rules.key_path(declared, keys[0]),
                f"this{others} {cost}. Keep the old value, or consent with allow: [{consent}].",
            )

    def note(self, declared: Stream | Consumer, action: str, before: JSON, after: JSON) -> None:
        kind, name = ("stream", declared.address) if isinstance(declared, Stream) else ("consumer", declared)
        self.changes.append(JetStreamEdit(kind, str(name), action, compare.normal(before), compare.normal(after)))
