"""Work out which sources a copy should have, given those that it has, without copying anything twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .. import subjects
from ..objects import Address, Stream, filters_of
from ..shapes import JSON
from ..topology.model import Link
from . import marks, sources
from .live import Live
from .marks import Handover, LinkMark
from .plan import Plan


@dataclass
class Relinking:
    """What the edits of all copies ask of the origins."""

    # Links whose source is added or replaced, and which are therefore probed first.
    attached: list[Link] = field(default_factory=list)
    # Links whose source is detached in this round, to come back in the next.
    paused: list[Link] = field(default_factory=list)
    # Durables that take over, with the last sequence that their copy holds.
    resumed: list[tuple[Link, int]] = field(default_factory=list)


class CopyEdit:
    """One copy's sources and marks. Sources that carry no mark of ours are kept."""

    def __init__(self, stream: Stream, live: Live, plan: Plan, relinking: Relinking) -> None:
        self._stream, self._live, self._plan, self._relinking = stream, live, plan, relinking
        self._info = live.streams.get(stream.address.name)
        config = self._info["config"] if self._info else {}
        self._mirror = bool(config.get("mirror"))
        self._sources = {sources.fingerprint(source): source for source in sources.of(config)}
        self._by_origin: dict[tuple[str, str], list[JSON]] = defaultdict(list)
        for source in self._sources.values():
            self._by_origin[source["name"], sources.api_prefix(source)].append(source)
        self.marks = marks.links(self._info)
        self._handovers = marks.handovers(self._info)
        self._metadata: dict[str, str] = {}

    def source_of(self, origin: Address) -> JSON | None:
        mark = self.marks.get(origin)
        return self._sources.get(mark.fingerprint) if mark else None

    def remove(self, origin: Address, described: JSON | None = None) -> None:
        """`described` finds a source that was written by hand, and so has no mark."""
        if source := self.source_of(origin) or described:
            self._sources.pop(sources.fingerprint(source), None)
        self._metadata.update({f"{marks.LINK}{origin}": "", f"{marks.HANDOVER}{origin}": ""})

    def keep(self, link: Link, fleet: str) -> None:
        fingerprint = sources.fingerprint(link.source)
        self._metadata[f"{marks.LINK}{link.origin}"] = str(LinkMark(fingerprint, link.name, fleet))
        same = self._sources.get(fingerprint)
        old = same or self.source_of(link.origin)
        if link.origin in self._handovers:
            self._finish_handover(link, self._handovers[link.origin])
        elif same and not link.mirror and not self._mirror and same.get("consumer") != link.source.get("consumer"):
            # The server refuses to move a durable's deliver subject while the source listens on the old one.
            self._pause(link, same)
            return
        elif old and not link.mirror and (self._mirror or not same):
            if self._start_handover(link, old):
                return
            self._require_recopy(link, f"this changes the {_difference(old, link, self._mirror)} of a live link")
            del self._sources[sources.fingerprint(old)]
        elif not old and any(self._doubles(link, other) for other in self._by_origin[_origin_key(link)]):
            self._require_recopy(
                link,
                f"{link.copy} already has a hand-written source for these messages, which this link does not match",
            )
        elif old and not same:
            del self._sources[sources.fingerprint(old)]
        if link.mirror and self._sources.keys() - {fingerprint}:
            self._plan.problems.add(link.path, f"{link.copy} has other sources, so it cannot be a mirror. Remove them.")
        if not same:
            self._relinking.attached.append(link)
        if link.mirror or not self._sources.keys() - {fingerprint}:
            self._mirror = link.mirror
        elif self._mirror:
            self._plan.problems.add(link.path, f"{link.copy} is a mirror of another stream, so it can have no source.")
        self._sources[fingerprint] = _over(same, link.source)

    def result(self, links: Sequence[Link]) -> Stream:
        """The declared stream, with its sources and marks added."""
        config = self._stream.config
        linked: JSON = {"metadata": {**config.get("metadata", {}), **self._metadata}}
        if links or self._metadata:
            kept = list(self._sources.values())
            linked.update(mirror=kept[0] if kept and self._mirror else None, sources=[] if self._mirror else kept)
        return replace(self._stream, config={**config, **linked}, linked=True)

    def _start_handover(self, link: Link, old: JSON) -> bool:
        """Detach first, since the position is exact only once nothing more arrives."""
        position = self._position(old)
        if not self._info or position is None or self._mirror or not can_hand_over(old, link):
            return False
        # A copy that drops what its consumers have read could drop the very message that tells the position.
        if self._info["config"]["retention"] != "limits":
            return False
        self._metadata[f"{marks.HANDOVER}{link.origin}"] = str(Handover(old, position, self._info["state"]["last_seq"]))
        self._pause(link, old)
        return True

    def _finish_handover(self, link: Link, handover: Handover) -> None:
        self._metadata[f"{marks.HANDOVER}{link.origin}"] = ""
        if can_hand_over(handover.source, link):
            self._relinking.resumed.append((link, max(handover.position, self._position(handover.source) or 0)))
        elif sources.identity(handover.source) != sources.identity(link.source):
            self._require_recopy(link, "this link changed in the middle of a hand-over to its durable")

    def _pause(self, link: Link, source: JSON) -> None:
        del self._sources[sources.fingerprint(source)]
        self._relinking.paused.append(link)
        self._plan.again = True

    def _position(self, source: JSON) -> int | None:
        return self._live.positions.get(self._stream.address.name, {}).get(sources.identity(source))

    def _doubles(self, link: Link, other: JSON) -> bool:
        return subjects.any_overlap(filters_of(other), filters_of(link.reading))

    def _require_recopy(self, link: Link, what: str) -> None:
        if "recopy" not in link.allow and self._info and self._info["state"]["last_seq"]:
            self._plan.problems.add(
                link.path,
                f"{what}, so the server would copy the history of {link.origin} again. "
                "Describe the link as it is, or consent with allow: [recopy] on the link.",
            )


def can_hand_over(old: JSON, link: Link) -> bool:
    """Whether the link is the old source in all but its consumer."""
    return bool(
        link.durable
        and not sources.durable_of(old)
        and sources.same_origin([old], link.source)
        and sorted(filters_of(old)) == sorted(filters_of(link.reading))
        and _renames(old) == _renames(link.source)
    )


def _renames(source: JSON) -> set[tuple[str, str]]:
    return {(t.get("src") or ">", t["dest"]) for t in source.get("subject_transforms") or () if t.get("dest")}


def _origin_key(link: Link) -> tuple[str, str]:
    return link.origin.name, link.wiring.api_prefix


def _over(live: JSON | None, wanted: JSON) -> JSON:
    """Fields of newer servers stay."""
    ours = ("opt_start_seq", "opt_start_time", "filter_subject", "subject_transforms", "external", "consumer")
    return {**{key: value for key, value in (live or {}).items() if key not in ours}, **wanted}


def _difference(old: JSON, link: Link, was_mirror: bool) -> str:
    if was_mirror:
        return "mode"
    if sources.api_prefix(old) != link.wiring.api_prefix:
        return "API prefix"
    return "consumer" if sources.durable_of(old) != sources.durable_of(link.source) else "filter"
