"""The metadata that marks streams, sources and consumers as a topology's. This is a stored format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..nats.schema import JSON
from ..topology.objects import Address

PREFIX = "leafwright."
OWNER = "leafwright.topology"
# On an origin: the other sites and fleets that copy it, so that it is not pruned while one of them is out of reach.
FEEDS = "leafwright.feeds"
# On an origin, followed by a fleet's name: the members that copy it.
MEMBERS = "leafwright.members."
# On a link's durable: the copy that reads it, and that copy's fleet.
COPY = "leafwright.copy"
FLEET = "leafwright.fleet"
# On a copy, followed by the origin's address.
LINK = "leafwright.link."
HANDOVER = "leafwright.handover."
RESUME = "leafwright.resume."
# On a stream whose first_seq had to be cleared: what it was.
FIRST_SEQ = "leafwright.first_seq"
# On a link's durable: its baseline's `since`, for a copy that is rebuilt.
SINCE = "leafwright.since"
# On a link's durable: the filters that the last deploy gave it, with spaces between them.
FILTERS = "leafwright.filters"
# On a stream while it is restored: where the old one had ended. Afterwards: the backup's checksum and last
# sequence, and the time.
RESTORING = "leafwright.restoring"
RESTORED = "leafwright.restored"
# On a standby link's ends: a primary that takes no more publishes, and the standby that has taken over from it.
FENCED = "leafwright.fenced"
PROMOTED = "leafwright.promoted"
# On a standby link's ends: the highest term that a run has declared, and the primary of that term.
TERM = "leafwright.term"
# On a new primary: how much of the old primary's tail it has been given.
TAIL = "leafwright.tail"
# On a stream that takes nothing more, because it is being replaced or its site retires: what it had taken before.
CLOSED = "leafwright.closed"
# On a work record: the stream that it is about, the run that last held its lease, and what is unfinished there.
WORK_ON = "leafwright.work.on"
WORK_HOLDER = "leafwright.work.holder"
WORK_UNFINISHED = "leafwright.work.unfinished"
# On any of our streams, followed by the name of another: what is unfinished there, if no work record can be made.
WORK_OF_NEIGHBOUR = "leafwright.work.of."
# On a standby, followed by a consumer's name: its position at the primary, and its config.
CHECKPOINT = "leafwright.checkpoint."
# On a consumer that starts where its namesake on another stream had got to.
CARRIED = "leafwright.carried"
# On a copy while it moves to other servers: its sources and subjects.
MOVING = "leafwright.moving"
# The `pause_until` of a consumer that waits for its link's repair.
STOPPED_UNTIL = "2222-02-22T22:22:22Z"


HOLES, OTHER_FILTERS = 1, 2


class Baseline(NamedTuple):
    """Where both ends stood when a link was attached. Its history is judged from there."""

    # The first origin sequence that was published under the link; 0 if that is not known.
    since: int = 0
    # 1 if the origin had holes below `since`, and 2 if the link had other filters there.
    patchy: int = 0
    # The copy's last sequence, and the link's position in it.
    after: int = 0
    position: int = 0
    # What the history up to there had shown, and the time in seconds at which it was closed.
    lost: int = 0
    doubled: int = 0
    unproven: int = 0
    time: int = 0


class Resume(NamedTuple):
    """A source that was moved: the origin sequence that it starts at, and the fingerprints that it must not reuse."""

    start: int
    former: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join((str(self.start), *self.former))


class LinkMark(NamedTuple):
    """Which source is a link's. `fleet` is the origin's, and `owner` the link's topology, if the mark names it."""

    fingerprint: str
    name: str
    fleet: str = ""
    baseline: Baseline = Baseline()
    owner: str = ""

    @classmethod
    def read(cls, text: str) -> LinkMark:
        words = text.split(" ")
        named = dict(word.split("=", 1) for word in words if "=" in word)
        fingerprint, name, fleet = [*(word for word in words if "=" not in word), "", ""][:3]
        numbers = {key: int(named[key]) for key in Baseline._fields if named.get(key, "").isdigit()}
        return cls(fingerprint, name, fleet, Baseline(**numbers), named.get("owner", ""))

    def __str__(self) -> str:
        named = [f"{key}={value}" for key, value in {**self.baseline._asdict(), "owner": self.owner}.items() if value]
        return " ".join(filter(None, (self.fingerprint, self.name, self.fleet, *named)))


class Replacement(NamedTuple):
    """How an origin that is being replaced relates to the old one."""

    # The last sequence that means the same message in both, and the first that is new afterwards.
    same_to: int
    new_from: int
    # The old one's last sequence, if what lay beyond `same_to` is gone. It is 0 if the new one gets that again.
    lost_to: int = 0

    @classmethod
    def same_numbers(cls) -> Replacement:
        """Every sequence keeps its meaning, however far a copy has come."""
        return cls(2**62, 2**62)

    def start_after(self, position: int) -> int:
        return position + 1 if position < self.same_to else self.new_from


class Restored(NamedTuple):
    """The backup that a stream was last restored from, and when."""

    sha256: str
    last_seq: int
    time: int
    # Whether its origin gives it what came after the backup again, under the same numbers.
    refills_alike: bool

    def __str__(self) -> str:
        return f"{self.sha256} {self.last_seq} {self.time}{' alike' if self.refills_alike else ''}"


class Handover(NamedTuple):
    """A source that was detached for another to take over: its position, and the copy's last sequence, before."""

    source: JSON
    position: int
    last_seq: int
    # Set if it was detached because its origin is replaced.
    replacement: Replacement | None = None

    @classmethod
    def read(cls, text: str) -> Handover:
        stored = json.loads(text)
        replacement = stored.pop("replacement", None)
        return cls(**stored, replacement=Replacement(*replacement) if replacement else None)

    def __str__(self) -> str:
        return json.dumps({key: value for key, value in self._asdict().items() if value is not None}, sort_keys=True)


def metadata(info: Mapping[str, Any] | None) -> dict[str, str]:
    return dict((info or {}).get("config", {}).get("metadata") or {})


def restored(info: Mapping[str, Any] | None) -> Restored | None:
    words = metadata(info).get(RESTORED, "").split()
    return Restored(words[0], int(words[1]), int(words[2]), "alike" in words[3:]) if len(words) > 2 else None


def address(text: str) -> Address | None:
    return Address(*text.split("/")) if text.count("/") == 2 else None


def links(info: Mapping[str, Any] | None) -> dict[Address, LinkMark]:
    return {origin: LinkMark.read(value) for origin, value in _by_origin(info, LINK).items()}


def first_ever(info: Mapping[str, Any]) -> int:
    """The first sequence of a stream's present life. A mark that was copied by hand to a new stream does not count."""
    marked = metadata(info).get(FIRST_SEQ, "")
    is_true = marked.isdigit() and int(marked) <= info["state"]["first_seq"]
    return int(info["config"].get("first_seq") or (marked if is_true else 1))


def members(info: Mapping[str, Any] | None) -> dict[str, list[str]]:
    return {key[len(MEMBERS) :]: value.split() for key, value in metadata(info).items() if key.startswith(MEMBERS)}


def resumes(info: Mapping[str, Any] | None) -> dict[Address, Resume]:
    found = {origin: value.split(" ") for origin, value in _by_origin(info, RESUME).items()}
    return {origin: Resume(int(words[0]), tuple(words[1:])) for origin, words in found.items() if words[0].isdigit()}


def with_marks(config: Mapping[str, Any], marks: Mapping[str, str]) -> JSON:
    """A config to send, with these marks. An empty one is removed, and so are the server's own keys."""
    merged = {**(config.get("metadata") or {}), **marks}
    return {**config, "metadata": {key: text for key, text in merged.items() if text and not key.startswith("_nats.")}}


def is_stopped(consumer: Mapping[str, Any] | None) -> bool:
    return bool(consumer and consumer["config"].get("pause_until") == STOPPED_UNTIL)


def handovers(info: Mapping[str, Any] | None) -> dict[Address, Handover]:
    return {origin: Handover.read(value) for origin, value in _by_origin(info, HANDOVER).items()}


def managed_copy(consumer: Mapping[str, Any]) -> Address | None:
    """The copy that a server made this durable for, with its domain in place of a site."""
    found = metadata(consumer)
    kind = "mirror" if "_nats.mirror.stream" in found else "src"
    copy = Address(*(found.get(f"_nats.{kind}.{key}", "") for key in ("domain", "acc", "stream")))
    return copy if copy.name else None


def is_managed_for(consumer: Mapping[str, Any], copy: Address, domain: str) -> bool:
    return managed_copy(consumer) == copy._replace(site=domain)


def _by_origin(info: Mapping[str, Any] | None, prefix: str) -> dict[Address, str]:
    pairs = ((address(key[len(prefix) :]), value) for key, value in metadata(info).items() if key.startswith(prefix))
    return {origin: value for origin, value in pairs if origin}
