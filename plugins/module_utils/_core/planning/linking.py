"""Work out which sources a copy should have, given those that it has, without copying anything twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..history import baselines
from ..history.standing import Standing, changes_filters
from ..history.tracking import own_subjects
from ..jetstream import ownership, respelling, sources
from ..jetstream.ownership import Baseline, Handover, LinkMark, Resume
from ..jetstream.snapshot import AccountSnapshot
from ..nats import copy_faults, subjects
from ..nats.schema import JSON
from ..topology.model import Link
from ..topology.objects import Address, Stream, filters_of
from .plan import JetStreamPlan


@dataclass
class Relinking:
    """What the edits of all copies ask of the origins."""

    # Links whose source is added or replaced, and which are therefore probed first.
    attached: list[Link] = field(default_factory=list)
    # Links whose source is detached in this round, to come back in the next.
    paused: list[Link] = field(default_factory=list)
    # By copy, those of these sources that have to be off before their new durable delivers. A source that hands over
    # stays until then instead, since an interest origin drops what no consumer waits for.
    detached_first: dict[Address, list[JSON]] = field(default_factory=lambda: defaultdict(list))
    # Durables that take over, with the last sequence that their copy holds and the filters under which it got it.
    resumed: list[tuple[Link, int, list[str]]] = field(default_factory=list)
    # Links that copy their origin's history again.
    recopied: list[Link] = field(default_factory=list)
    # By each link's ends: the sequence to which its consumer has to be set, and its baseline.
    moved: dict[tuple[Address, Address], int] = field(default_factory=dict)
    baselines: dict[tuple[Address, Address], Baseline] = field(default_factory=dict)


@dataclass(frozen=True)
class Keeping:
    """One link that a copy keeps or gets."""

    link: Link
    standing: Standing
    origin_fleet: str
    # Its baseline, if it is new to this copy.
    first_baseline: Baseline
    # The origin sequence from which it has to copy again, and the baseline from there.
    restart: tuple[int, Baseline] | None = None
    # Whether its origin or its durable is about to be created.
    starts_anew: bool = False


class CopyEdit:
    """One copy's sources and marks. Sources that carry no mark of ours are kept.

    With `starts_empty`, the copy is about to be recreated, so nothing of its links' past applies.
    """

    def __init__(
        self,
        stream: Stream,
        live: AccountSnapshot,
        plan: JetStreamPlan,
        relinking: Relinking,
        starts_empty: bool = False,
    ) -> None:
        self._stream, self._plan, self._relinking, self._starts_empty = stream, plan, relinking, starts_empty
        self._version = live.version
        self._info = live.streams.get(stream.address.name)
        config = self._info["config"] if self._info else {}
        self._mirror = bool(config.get("mirror"))
        self._sources = {sources.fingerprint(source): source for source in sources.of(config)}
        self._by_origin: dict[tuple[str, str], list[JSON]] = defaultdict(list)
        for source in self._sources.values():
            self._by_origin[source["name"], sources.api_prefix(source)].append(source)
        self.marks = ownership.links(self._info)
        self._handovers, self._resumes = ownership.handovers(self._info), ownership.resumes(self._info)
        self._metadata: dict[str, str] = {}
        if starts_empty:
            self._metadata.update({f"{ownership.RESUME}{origin}": "" for origin in self._resumes})
            self._metadata.update({f"{ownership.HANDOVER}{origin}": "" for origin in self._handovers})
            self._handovers, self._resumes = {}, {}
            # The new copy may follow an origin whose sequences mean other messages than those of the checkpoint.
            checkpoint = (key for key in ownership.metadata(self._info) if key.startswith(ownership.CHECKPOINT))
            self._metadata.update(dict.fromkeys(checkpoint, ""))

    def source_of(self, origin: Address) -> JSON | None:
        mark = self.marks.get(origin)
        return self._sources.get(mark.fingerprint) if mark else None

    def remove(self, origin: Address, described: JSON | None = None) -> None:
        """`described` finds a source that was written by hand, and so has no mark."""
        if source := self.source_of(origin) or described:
            self._sources.pop(sources.fingerprint(source), None)
        self._metadata.update({f"{ownership.LINK}{origin}": "", f"{ownership.HANDOVER}{origin}": ""})

    def keep(self, keeping: Keeping) -> None:
        link = keeping.link
        if link.mirror and self._is_promoted(link):
            self._plan.problems.add(
                link.path,
                f"{link.copy} was promoted, and may hold messages that exist nowhere else. To keep it so, give this "
                "link state: absent. To have the old origin mirror it, set mode: standby and primary: copy.",
            )
            return
        same = self._sources.get(sources.fingerprint(self._wanted(link)))
        old = same or self.source_of(link.origin)
        baseline, attaches = self._next_baseline(keeping, old, same)
        wanted = self._wanted(link)
        fingerprint = sources.fingerprint(wanted)
        mark = LinkMark(fingerprint, link.name, keeping.origin_fleet, baseline, self._plan.owner)
        self._metadata[f"{ownership.LINK}{link.origin}"] = str(mark)
        self._relinking.baselines[link.origin, link.copy] = baseline
        if old:
            del self._sources[sources.fingerprint(old)]
        if not attaches:
            self._relinking.paused.append(link)
            self._plan.needs_another_round = True
            return
        if link.mirror and self._sources:
            self._plan.problems.add(link.path, f"{link.copy} has other sources, so it cannot be a mirror. Remove them.")
        if not same:
            self._relinking.attached.append(link)
            if not link.mirror and (fault := copy_faults.start_fault(wanted, self._version)):
                self._plan.warnings.append(f"{link.path}: {fault}")
        if link.mirror or not self._sources:
            self._mirror = link.mirror
        elif self._mirror:
            self._plan.problems.add(link.path, f"{link.copy} is a mirror of another stream, so it can have no source.")
        self._sources[fingerprint] = _over(same, wanted)

    def result(self, links: Sequence[Link]) -> Stream:
        """The declared stream, with its sources and marks added."""
        config = self._stream.config
        linked: JSON = {"metadata": {**config.get("metadata", {}), **self._metadata}}
        if links or self._metadata:
            kept = list(self._sources.values())
            linked.update(mirror=kept[0] if kept and self._mirror else None, sources=[] if self._mirror else kept)
        return replace(self._stream, config={**config, **linked}, linked=True)

    def _wanted(self, link: Link) -> JSON:
        return link.source if link.mirror else respelling.resumed(link.source, self._resumes.get(link.origin))

    def _next_baseline(self, keeping: Keeping, old: JSON | None, same: JSON | None) -> tuple[Baseline, bool]:
        """Decide how the link goes on. Returns its baseline, and whether it has a source after this round."""
        link, standing = keeping.link, keeping.standing
        if self._starts_empty:
            return keeping.first_baseline, True
        if link.origin in self._handovers:
            return self._finish_handover(keeping, self._handovers[link.origin]), True
        if same and not link.mirror and not self._mirror and same.get("consumer") != link.source.get("consumer"):
            # The server refuses to move a durable's deliver subject while the source listens on the old one.
            return standing.ends.baseline, False
        if old and not link.mirror and (self._mirror or not same):
            return self._replace_source(keeping, old)
        if not old and any(self._doubles(link, other) for other in self._by_origin[_origin_key(link)]):
            what = f"{link.copy} already has a hand-written source for these messages, which this link does not match"
            self._require_recopy(link, what, "Describe the link as it is")
        if keeping.restart:
            self._resume(link, keeping.restart[0], old or self._wanted(link))
            self._relinking.moved[link.origin, link.copy] = keeping.restart[0]
            return keeping.restart[1], True
        if not old:
            return self._attach(keeping), True
        if keeping.starts_anew and not link.mirror:
            # A source that has been calling a missing origin can wait minutes before it tries again. One that has not
            # noticed drops as many of a new durable's messages as it had from the old one, and acknowledges them.
            self._relinking.detached_first[link.copy].append(old)
            return standing.ends.baseline, False
        if not changes_filters(standing.ends):
            return standing.ends.baseline, True
        if standing.ends.has_stray_filters:
            self._plan.warnings.append(
                f"{link.path}: the durable's filter changes from {', '.join(filters_of(standing.ends.reading))} to "
                f"{', '.join(filters_of(link.reading))}. Messages that the old filter has left out are not copied. If "
                f"it was set by hand, {link.copy} lacks those."
            )
        return baselines.after_new_filters(standing), True

    def _is_promoted(self, link: Link) -> bool:
        """Whether the copy was this link's, and now takes publishes of its own."""
        config = self._info["config"] if self._info else {}
        return link.origin in self.marks and not sources.of(config) and bool(own_subjects(config))

    def _attach(self, keeping: Keeping) -> Baseline:
        link, origin = keeping.link, keeping.standing.ends.origin
        if link.origin in self.marks and keeping.standing.position != 0:
            # Only its source was gone, and the server finds the position again.
            return keeping.standing.ends.baseline
        is_trimmed = self._info and self._info["state"]["first_seq"] > 1
        starts_by_itself = link.durable or link.mirror or {"opt_start_seq", "opt_start_time"} & link.source.keys()
        if (
            is_trimmed
            and origin
            and origin["state"]["messages"]
            and not (starts_by_itself or keeping.standing.position)
        ):
            # In a copy that has dropped messages, a new source would start at the time of the last one.
            self._resume(link, origin["state"]["first_seq"])
        return keeping.first_baseline

    def _replace_source(self, keeping: Keeping, old: JSON) -> tuple[Baseline, bool]:
        link, standing = keeping.link, keeping.standing
        is_same_history = can_hand_over(old, link)
        obstacle = self._handover_obstacle(link, standing)
        if self._info and not obstacle and (is_same_history or link.continues_on_change):
            # Detach first, since the position is exact only once nothing more arrives.
            position = standing.position or 0
            handover = Handover(old, position, self._info["state"]["last_seq"])
            self._metadata[f"{ownership.HANDOVER}{link.origin}"] = str(handover)
            return standing.ends.baseline if is_same_history else baselines.closed(standing, position), False
        what = f"this changes the {_difference(old, link, self._mirror)} of a live link"
        if link.continues_on_change:
            self._require_recopy(link, f"{what}, which cannot continue since {obstacle}", "Describe the link as it is")
        else:
            way_out = "" if obstacle else ", set on_change: continue to go on from the copy's position"
            self._require_recopy(link, what, f"Describe the link as it is{way_out}")
        return self._copy_again(keeping, old), True

    def _handover_obstacle(self, link: Link, standing: Standing) -> str:
        if self._mirror:
            return "the copy is a mirror"
        if link.kind == "managed":
            return "the server deletes its own consumer together with the source (use consumer: durable)"
        if standing.history and standing.history.has_diverged:
            return "the origin is behind the copy"
        # A copy that drops what its consumers have read could drop the very message that tells the position.
        if standing.position is None or (self._info or {})["config"]["retention"] != "limits":
            return "the copy does not show its position"
        return ""

    def _copy_again(self, keeping: Keeping, old: JSON) -> Baseline:
        link, standing, ends = keeping.link, keeping.standing, keeping.standing.ends
        if not (self._info or {})["state"]["last_seq"]:
            return keeping.first_baseline
        if keeping.restart:
            start, baseline = keeping.restart
            self._relinking.moved[link.origin, link.copy] = start
        elif ends.consumer and sources.durable_of(old) == sources.durable_of(link.source):
            # The consumer stays, and with it the position.
            start = ends.acknowledged + 1
            baseline = baselines.closed(standing, start - 1)
        else:
            start = max(ends.origin["state"]["first_seq"] if ends.origin else 1, standing.first_owed)
            baseline = baselines.after_recopy(standing, start)
        self._resume(link, 0 if "opt_start_time" in link.source else start, None if self._mirror else old)
        return baseline

    def _finish_handover(self, keeping: Keeping, handover: Handover) -> Baseline:
        link, baseline = keeping.link, keeping.standing.ends.baseline
        self._metadata[f"{ownership.HANDOVER}{link.origin}"] = ""
        position = max(handover.position, keeping.standing.position or 0)
        old_filters = respelling.plain_filters(filters_of(handover.source))
        if handover.replacement:
            start = handover.replacement.start_after(position)
            self._resume(link, start, handover.source)
            self._relinking.resumed.append((link, start - 1, filters_of(link.reading)))
            return baselines.after_replacement(keeping.standing, position, handover.replacement)
        if can_hand_over(handover.source, link):
            self._relinking.resumed.append((link, position, old_filters))
        elif link.continues_on_change and link.kind != "managed":
            self._resume(link, position + 1 if position else 0, handover.source)
            # A durable's own filters are not in its source, so what it had copied is not known.
            self._relinking.resumed.append((link, position, [] if sources.durable_of(handover.source) else old_filters))
            return baseline._replace(since=position + 1, position=position)
        elif sources.identity(handover.source) != sources.identity(self._wanted(link)):
            self._require_recopy(link, "this link changed in the middle of a hand-over", "Undo that change")
        return baseline

    def _resume(self, link: Link, start: int, replaced: JSON | None = None) -> None:
        """Have the source start at a sequence, and never again under the identity of the one that it replaces."""
        former = self._resumes.get(link.origin, Resume(0)).former
        self._resumes[link.origin] = Resume(start, (*former, sources.fingerprint(replaced)) if replaced else former)
        self._metadata[f"{ownership.RESUME}{link.origin}"] = str(self._resumes[link.origin])

    def _doubles(self, link: Link, other: JSON) -> bool:
        return subjects.any_overlap(filters_of(other), filters_of(link.reading))

    def _require_recopy(self, link: Link, what: str, otherwise: str) -> None:
        if not self._info or not self._info["state"]["last_seq"]:
            return
        self._relinking.recopied.append(link)
        if "recopy" not in link.allow:
            self._plan.problems.add(
                link.path,
                f"{what}, so the server would copy the history of {link.origin} again. "
                f"{otherwise}, or consent with allow: [recopy] on the link.",
            )


def can_hand_over(old: JSON, link: Link) -> bool:
    """Whether the link is the old source in all but its consumer."""
    return bool(
        link.durable
        and not sources.durable_of(old)
        and sources.same_origin([old], link.source)
        and sorted(respelling.plain_filters(filters_of(old))) == sorted(filters_of(link.reading))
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
