"""Bring each standby link to its declared primary: fence, wait, promote, publish the tail, and mirror back.

Every step is decided from the two streams as they are, so a run that is cut short is completed by the next.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from .._client.dispatch import Dispatcher, JobFailure
from .._client.trails import Lookups
from .._client.writing import RememberIds
from .._core.base import units
from .._core.base.errors import Failure, Problems, listing
from .._core.deploy.plan import PlannedChange
from .._core.history.outcome import messages
from .._core.history.trail import Lookup
from .._core.jetstream import ownership
from .._core.jetstream.ownership import Handover, Replacement
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.planning import holds
from .._core.recovery import detaching, switching
from .._core.recovery.switch_changes import consent_wanted, may_become_mirror, switch_changes
from .._core.recovery.switching import Pair, Promotion
from .._core.topology import derived_names
from .._core.topology.model import Link, Topology
from .._core.topology.objects import Address
from .standings import standings_of
from .steps import detach_copies, do, read
from .tail import parting_point, publish_tail

_PAUSE_SECONDS = 0.2


@dataclass
class Switched:
    changes: list[PlannedChange] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    # The streams whose links and consumers those changes stand for, by the names that users know.
    streams: set[str] = field(default_factory=set)


class Failover:
    def __init__(self, topology: Topology, dispatcher: Dispatcher, writable: Collection[str], timeout: int) -> None:
        self._topology, self._dispatcher, self._writable, self._timeout = topology, dispatcher, writable, timeout
        self._result = Switched()

    def run(self, check_mode: bool, review: Callable[[list[PlannedChange]], None] | None) -> Switched:
        problems, pairs = Problems(), []
        for link in self._topology.present_links:
            if link.standby and (pair := self._look(link, problems)):
                pairs.append(pair)
                self._result.changes += switch_changes(self._topology, pair)
                self._result.streams |= {self._topology.name_of(end) for end in (link.origin, link.copy)}
                if check_mode and pair.former and not may_become_mirror(self._topology, pair):
                    self._result.unfinished.append(consent_wanted(self._topology, pair))
        if review and self._result.changes:
            review(self._result.changes)
        problems.raise_any()
        for pair in pairs if not check_mode else ():
            self._switch(pair)
        return self._result

    def _look(self, link: Link, problems: Problems) -> Pair | None:
        """Both ends, if they need anything. A primary that cannot be asked is reported by the plan that follows."""
        new, old = (self._ask(end) for end in (link.origin, link.copy))
        if link.origin.site not in self._writable or not isinstance(new, AccountSnapshot):
            return None
        pair = Pair(link, new, old if isinstance(old, AccountSnapshot) else None)
        if not (pair.former or holds.awaits_promotion(pair.primary)):
            return None
        if pair.refusal:
            problems.add(f"{link.path}.primary", pair.refusal)
        elif not pair.old and not (isinstance(old, JobFailure) and old.offline):
            said = old.message if isinstance(old, JobFailure) else "it is outside this run, or has no login."
            problems.add(
                f"{link.path}.primary",
                f"{link.copy} may still take publishes, and cannot be fenced: {said} Mend that, or stop its servers.",
            )
        elif pair.former and link.copy.site not in self._writable:
            problems.add(
                f"{link.path}.primary", f"{link.copy} has to be fenced first. Run this with site {link.copy.site}."
            )
        else:
            return pair
        return None

    def _ask(self, address: Address) -> AccountSnapshot | JobFailure | None:
        query = AccountQuery((address.name,), consumers=(address.name,))
        can_ask = self._dispatcher.can_ask(address.place)
        return self._dispatcher.each({address.place: query})[address.place] if can_ask else None

    def _switch(self, pair: Pair) -> None:
        link = pair.link
        if pair.former and not switching.is_fenced(pair.former):
            do(self._dispatcher, link.copy.place, switching.fence(link, pair.former))
            pair = self._again(pair)
        if holds.awaits_promotion(pair.primary):
            pair = self._promote(pair)
        if pair.former:
            self._demote(pair)

    def _promote(self, pair: Pair) -> Pair:
        link, dispatcher, place = pair.link, self._dispatcher, pair.link.origin.place
        if (pair.primary or {})["config"].get("mirror"):
            pair = self._caught_up(pair)
            do(dispatcher, place, switching.end_mirroring(self._topology, link, pair.primary or {}))
            pair = self._again(pair)
        promotion = Promotion.of(pair.primary) or Promotion(pair.last_seq, holds.OPENING)
        config, marks = (pair.primary or {})["config"], {ownership.PROMOTED: str(promotion)}
        do(dispatcher, place, detaching.update(str(link.origin), config, marks))
        is_aligned = self._is_aligned_by_its_tail(self._again(pair), promotion)
        pair = self._again(pair)
        is_equal = pair.former and pair.holds_all_history and not pair.has_holes
        carried = pair.consumers_to_carry(self._topology, pair.last_seq if is_aligned else promotion.last_seq)
        self._remember_ids(link)
        do(dispatcher, place, *switching.carry(link.origin, carried))
        promotion = promotion._replace(state="alone" if not is_equal else "aligned" if is_aligned else "equal")
        do(dispatcher, place, switching.open_to_publishers(self._topology, pair, promotion))
        if not pair.former:
            self._result.warnings.append(
                f"{link.origin} is the primary after sequence {promotion.last_seq}. If {link.copy} comes back, it "
                "takes publishes too until the next deploy fences it, so keep its clients away until then."
            )
        return self._again(pair)

    def _is_aligned_by_its_tail(self, pair: Pair, promotion: Promotion) -> bool:
        """A mirror that was cut off gets its tail before it opens. True if each message then has its old number."""
        if not pair.former or not self._holds_more(pair.link.copy, promotion.last_seq):
            return False
        parted_at = parting_point(self._dispatcher, pair)
        published = publish_tail(self._dispatcher, pair, parted_at).published
        pair = self._again(pair)
        return not pair.behind and published == pair.last_seq - parted_at

    def _remember_ids(self, link: Link) -> None:
        """A publisher whose last message went unacknowledged sends it again, to the new primary."""
        address = link.origin
        work = RememberIds(address.name, derived_names.idle_subject(address.name))
        has_copies = any(other.origin == address and not other.standby for other in self._topology.present_links)
        if has_copies or not self._dispatcher.one(address.place, work):
            self._result.warnings.append(
                f"{address} may store a publisher's retry of a message from before the failover a second time. It has "
                "readers or deny_purge, so it knows only the ids that its duplicate window held as a mirror."
            )

    def _caught_up(self, pair: Pair) -> Pair:
        dispatcher, link = self._dispatcher, pair.link
        timeout = link.thresholds.get("timeout", self._timeout) / units.SECOND
        deadline = dispatcher.once(time.monotonic) + timeout
        while pair.former and not pair.is_cut_off and self._holds_more(link.copy, pair.last_seq):
            if dispatcher.once(time.monotonic) > deadline:
                raise Failure(
                    f"{link.path}: {link.copy} is fenced, and {link.origin} is still {messages(pair.behind)} behind. "
                    "Run this again to wait on, or set primary back to open it again.",
                    changed=True,
                )
            dispatcher.once(partial(time.sleep, _PAUSE_SECONDS))
            pair = self._again(pair)
        return pair

    def _holds_more(self, stream: Address, after: int) -> bool:
        """A stream's last sequences may be of deleted messages, which no mirror ever reaches."""
        (found,) = self._dispatcher.one(stream.place, Lookups((Lookup(stream.name, (after + 1,)),)))
        return bool(found.messages[0])

    def _demote(self, pair: Pair) -> None:
        link, dispatcher = pair.link, self._dispatcher
        parted_at = parting_point(dispatcher, pair)
        if not Promotion.of(pair.primary):
            # It was promoted by hand, which only its old link's mark shows, and the next plan removes that.
            marks = {ownership.PROMOTED: str(Promotion(parted_at, "alone"))}
            do(dispatcher, link.origin.place, detaching.update(str(link.origin), (pair.primary or {})["config"], marks))
        # These are the consumers that no checkpoint and no declaration knew of.
        carried = pair.consumers_to_carry(self._topology, parted_at)
        do(dispatcher, link.origin.place, *switching.carry(link.origin, carried))
        tail = publish_tail(dispatcher, pair, parted_at)
        if tail.published or tail.retried or tail.replaced:
            self._result.warnings.append(f"{link.copy} had messages that {link.origin} never got. {tail}")
        if not may_become_mirror(self._topology, pair):
            self._result.unfinished.append(consent_wanted(self._topology, pair))
            return
        others = [other for other in self._topology.present_links if other.origin == link.copy]
        if outside := sorted({other.copy.site for other in others} - set(self._writable)):
            self._result.unfinished.append(
                f"{link.copy} stays fenced, since its copies have to be moved first. Run this with {listing(outside)}."
            )
            return
        promotion = Promotion.of(pair.primary)
        is_aligned = promotion and promotion.state == "aligned"
        replacement = Replacement.same_numbers() if is_aligned else Replacement(parted_at, parted_at + 1)
        detach_copies(self._topology, link.copy, replacement, dispatcher)
        marks = self._positions_of_sources(link.copy) if self._holds_more(link.copy, parted_at) else {}
        if link.wiring.consumer not in pair.new.consumers.get(link.origin.name, {}):
            do(dispatcher, link.origin.place, *switching.durable_for(link))
        for step in switching.as_mirror(link, pair.former or {}, marks):
            do(dispatcher, link.copy.place, step)

    def _positions_of_sources(self, former: Address) -> dict[str, str]:
        """A tail's messages lose the header that tells a source's position, so marks keep that until the failback."""
        links = [link for link in self._topology.links if link.copy == former and link.suspended]
        marks = {}
        for standing in standings_of(self._topology, links, self._dispatcher, traced=False, copies_only=True):
            if standing.position:
                handover = Handover(standing.ends.own_source, standing.position, 0, Replacement.same_numbers())
                marks[f"{ownership.HANDOVER}{standing.ends.link.origin}"] = str(handover)
        return marks

    def _again(self, pair: Pair) -> Pair:
        link = pair.link
        return Pair(link, read(self._dispatcher, link.origin), read(self._dispatcher, link.copy) if pair.old else None)
