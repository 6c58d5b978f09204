"""What a deploy does, as one value that a person can review. It holds no secret, and its JSON is a stored format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..nats.schema import JSON

FORMAT = 1
# In the order of a plan's lines.
KINDS = (
    "node",
    "account",
    "app",
    "user",
    "creds",
    "grant",
    "stream",
    "bucket",
    "consumer",
    "link",
    "setting",
    "leaf",
    "server",
)
# What can happen to a server. Each includes those before it.
SERVER_ACTIONS = ("write", "reload", "restart", "start")
# Traffic changes these, so a digest leaves them out.
_VOLATILE = ("destroys", "destroys_bound", "note", "needs_consent")
_JSON_KEYS = {"origin": "from", "copy": "to"}


@dataclass(frozen=True)
class PlanEntry:
    """One change to one thing, in the user's names and units."""

    action: str
    kind: str
    # A stream's, consumer's or account's address, a link's name, or a host.
    address: str
    # Which user or grant of that account, or an app's name and what it does.
    name: str = ""
    # A link's ends, and how many grants it has.
    origin: str = ""
    copy: str = ""
    grants: int = 0
    # Each value before and after. None stands for a value that is not set.
    fields: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # Why a server reloads or restarts.
    reasons: Sequence[str] = ()
    # The links and readers that a grant is for, or the app that a user and its permissions are for.
    needed_by: Sequence[str] = ()
    # A number of messages. Its bound is empty if it is exact, or else "up to" or "about".
    destroys: int = 0
    destroys_bound: str = ""
    note: str = ""
    # When the stream that this change deletes or cuts was created. A later stream of that name is another life.
    life: str | None = None
    # Whether the change goes ahead only because the topology consents to it.
    needs_consent: bool = False

    @classmethod
    def from_json(cls, entry: JSON) -> PlanEntry:
        known = {name: _JSON_KEYS.get(name, name) for name in cls.__dataclass_fields__}
        return cls(**{name: entry[key] for name, key in known.items() if key in entry})

    def as_json(self) -> JSON:
        entry = {_JSON_KEYS.get(name, name): value for name, value in vars(self).items() if value}
        return dict(json.loads(json.dumps(entry)))

    @property
    def target(self) -> tuple[str, ...]:
        """What is changed."""
        return self.kind, self.address, self.name, self.origin, self.copy

    @property
    def identity(self) -> str:
        """What is done, and to what."""
        return json.dumps({key: value for key, value in self.as_json().items() if key not in _VOLATILE}, sort_keys=True)


@dataclass(frozen=True)
class DeployPlan:
    changes: Sequence[PlanEntry] = ()
    topology: str = ""
    refusals: Sequence[str] = ()
    warnings: Sequence[str] = ()
    # False if a refusal came so early that there may be more changes.
    is_complete: bool = True
    # The addresses of the servers of each site that the plan changes. A plan of release 1.1 has none.
    servers: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Iterable[Iterable[PlanEntry]], **others: Any) -> DeployPlan:
        """The plan that each host's changes and those of JetStream make together. A cluster's nodes repeat theirs."""
        changes = {change.identity: change for part in parts for change in part}.values()
        ordered = sorted(changes, key=lambda change: (KINDS.index(change.kind), change.target, change.identity))
        return cls(_without_implied(ordered), **others)

    @property
    def digest(self) -> str:
        lines = [self.topology, *sorted(change.identity for change in self.changes)]
        if self.servers:
            lines.append(json.dumps(self.servers, sort_keys=True))
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()

    def without_bindings(self) -> DeployPlan:
        """Return the plan as release 1.1 would have made it, which named neither servers nor lives."""
        return replace(self, changes=[replace(change, life=None) for change in self.changes], servers={})

    def as_json(self) -> JSON:
        servers = {site: list(addresses) for site, addresses in self.servers.items()}
        return {
            "format": FORMAT,
            "digest": self.digest,
            "topology": self.topology,
            **({"servers": servers} if servers else {}),
            "complete": self.is_complete,
            "changes": [change.as_json() for change in self.changes],
            "refusals": list(self.refusals),
            "warnings": list(self.warnings),
        }


def net_changes(changes: Iterable[PlanEntry]) -> list[PlanEntry]:
    """What changes that follow each other come to. A deploy takes several rounds over what a plan shows as one."""
    net: dict[tuple[str, ...], PlanEntry] = {}
    for change in changes:
        earlier = net.pop(change.target, None)
        both = _followed_by(earlier, change) if earlier else change
        if both:
            net[change.target] = replace(both, needs_consent=True) if change.needs_consent else both
    return list(net.values())


def _followed_by(first: PlanEntry, second: PlanEntry) -> PlanEntry | None:
    if first.action == "mark":
        return second
    if second.action == "mark" or first.kind == "link":
        # A link's change is described whole in the round in which it begins.
        return first
    if first.kind == "server":
        if first.action == second.action:
            return replace(first, reasons=sorted({*first.reasons, *second.reasons}))
        return max(first, second, key=lambda change: SERVER_ACTIONS.index(change.action))
    if first.kind == "leaf" or (second.action == "delete" and first.action != "create"):
        return second
    if second.action == "delete" or (first.kind, first.action) == ("grant", "delete"):
        return None
    fields = {**second.fields, **first.fields}
    fields = {key: (values[0], second.fields.get(key, values)[1]) for key, values in fields.items()}
    fields = {key: values for key, values in sorted(fields.items()) if values[0] != values[1]}
    if first.action == "update" and not fields:
        return None
    if first.action == "update" and not first.life:
        # Only the later of two updates cuts the stream.
        first = replace(first, life=second.life, destroys=second.destroys, destroys_bound=second.destroys_bound)
    return replace(first, action="recreate" if first.action == "delete" else first.action, fields=fields)


def _without_implied(changes: Sequence[PlanEntry]) -> list[PlanEntry]:
    """A link's change implies new marks at its ends and in JWTs, and a server that starts takes its leaves anew."""
    ends = {end for change in changes if change.kind == "link" for end in (change.origin, change.copy)}
    ends |= {change.address for change in changes if change.kind in ("user", "grant")}
    starting = {change.address for change in changes if change.action in ("start", "restart")}
    return [
        change
        for change in changes
        if not (change.action == "mark" and change.address in ends)
        if not (change.kind == "leaf" and change.address in starting)
    ]
