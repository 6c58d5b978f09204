"""A plan: the API requests that bring accounts to their declared state, in waves, and what they change."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ..base.errors import Problems, listing
from ..jetstream import compare, ownership, rules
from ..nats.schema import JSON
from ..topology.objects import Consumer, Place, Stream

# Steps of one wave run together. A new stream's wave follows those of its origins, and its consumers follow it.
TRIAL, MAKE_ROOM, UPDATE, FIRST_CREATE = -1, 0, 1, 2
WAVES_PER_DEPTH = 3
ATTACH, TIDY = 10**6, 10**6 + 1


@dataclass(frozen=True)
class Step:
    """One request. `api` follows the prefix. `check` names the keys of the config that the answer must repeat.

    With `replaces`, a stream's create first deletes the stream of that name, and goes on from its last sequence.
    With `undo`, the step is a trial, and that request removes what it made.
    With `expects`, an update is sent only while the stream's sources still have that summary.
    """

    label: str
    api: str
    body: JSON | None = None
    check: tuple[str, ...] = ()
    replaces: bool = False
    undo: str = ""
    expects: str = ""


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    action: str
    before: JSON
    after: JSON


@dataclass
class Plan:
    """`owner` marks what is written, and keeps the plan off other owners' objects.

    `again` says that these steps are only the first half: look again, and plan the rest.
    """

    owner: str = ""
    former_owners: tuple[str, ...] = ()
    waves: dict[int, dict[Place, list[Step]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)
    again: bool = False

    def add(self, wave: int, place: Place, step: Step) -> None:
        self.waves[wave][place].append(step)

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
        if keys and consent not in declared.allow:
            others = f" (with {listing(keys[1:])})" if keys[1:] else ""
            self.problems.add(
                rules.key_path(declared, keys[0]),
                f"this{others} {cost}. Keep the old value, or consent with allow: [{consent}].",
            )

    def note(self, declared: Stream | Consumer, action: str, before: JSON, after: JSON) -> None:
        kind, name = ("stream", declared.address) if isinstance(declared, Stream) else ("consumer", declared)
        self.changes.append(Change(kind, str(name), action, compare.normal(before), compare.normal(after)))


def create_wave(depth: int) -> int:
    return FIRST_CREATE + depth * WAVES_PER_DEPTH
