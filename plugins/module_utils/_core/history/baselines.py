"""The baseline that a link's mark gets when the link is attached or moved."""

from __future__ import annotations

from ..base import units
from ..jetstream import ownership
from ..jetstream.ownership import Baseline, Replacement
from ..nats import subjects
from ..topology.objects import filters_of
from .standing import Standing


def at_attachment(standing: Standing, copy_group: str, origin_start: int, copy_is_new: bool) -> Baseline:
    """`copy_group` is the copy's fleet or site, and `origin_start` the first sequence of an origin that is missing."""
    ends, position = standing.ends, 0 if copy_is_new else standing.position
    after = ends.copy["state"]["last_seq"] if ends.copy and not copy_is_new and position is not None else 0
    since, patchy = origin_start if ends.origin_account else 0, False
    if ends.origin:
        since, patchy = ends.origin["state"]["last_seq"] + 1, bool(ends.origin["state"].get("num_deleted") or position)
        may_have_run = copy_group in ownership.metadata(ends.origin).get(ownership.FEEDS, "").split()
        if not position and (ends.consumer or may_have_run or ends.is_attached):
            # An earlier copy may have had what the origin has dropped since, and then this one is not whole.
            recorded = ownership.metadata(ends.consumer).get(ownership.SINCE, "")
            since, patchy = int(recorded) if recorded.isdigit() else 0, False
    return Baseline(since, int(patchy), after, position or 0)


def closed(standing: Standing, position: int, is_repaired: bool = False) -> Baseline:
    """A new start from `position`, with the sums of the history before it."""
    ends, history = standing.ends, standing.history
    lost = history.lost + (0 if is_repaired else history.skipped) if history else ends.baseline.lost
    return Baseline(
        since=position + 1,
        after=(ends.copy or {})["state"]["last_seq"],
        position=position,
        lost=lost,
        doubled=history.doubled if history else ends.baseline.doubled,
        unproven=int(bool(history.doubt if history else standing.position)),
        time=ends.copy_account.now // units.SECOND if ends.copy_account else 0,
    )


def after_repair(standing: Standing, start: int, doubled: int) -> Baseline:
    baseline = closed(standing, start - 1, is_repaired=True)
    baseline = baseline._replace(doubled=baseline.doubled + doubled)
    reached = standing.history.position if standing.history else None
    if standing.ends.holds_back and standing.ends.origin and reached:
        # The origin has rightly dropped what the copy did take from it.
        since = min(reached, standing.ends.origin["state"]["last_seq"]) + 1
        return baseline._replace(since=max(since, start), patchy=ownership.HOLES)
    return baseline


def after_new_filters(standing: Standing) -> Baseline:
    """A durable's new filters apply from wherever it has got to, which can be anything up to the origin's end."""
    origin = standing.ends.origin
    baseline = closed(standing, standing.position or 0)
    baseline = baseline._replace(since=origin["state"]["last_seq"] + 1 if origin else 0, patchy=ownership.OTHER_FILTERS)
    return baseline._replace(after=0) if standing.position is None else baseline


def after_recopy(standing: Standing, start: int) -> Baseline:
    """Everything that the copy has, and that the origin holds from `start` on, is going to be there twice."""
    ends, history = standing.ends, standing.history
    baseline = closed(standing, start - 1, is_repaired=True)
    if not ends.origin or not history:
        return baseline._replace(since=0)
    held = min((standing.position or 0) - start + 1, ends.origin["state"]["messages"])
    new_filters = filters_of(ends.link.reading)
    is_covered = all(any(subjects.covers(wide, old) for wide in new_filters) for old in ends.filters)
    if held > 0 and (not is_covered or history.count is None):
        return baseline._replace(unproven=1)
    return baseline._replace(doubled=baseline.doubled + max(min(held, history.count or 0), 0))


def after_replacement(standing: Standing, position: int, replacement: Replacement) -> Baseline:
    """The link's history was closed when it was detached. What the new origin lacks or repeats is added to that."""
    ends, start = standing.ends, replacement.start_after(position)
    lost = max(replacement.lost_to - max(position, replacement.same_to), 0)
    doubled = 0 if replacement.lost_to else max(position - replacement.same_to, 0)
    baseline = ends.baseline._replace(since=start, after=(ends.copy or {})["state"]["last_seq"], position=start - 1)
    if ends.is_filtered and (lost or doubled):
        return baseline._replace(unproven=1)
    return baseline._replace(lost=baseline.lost + lost, doubled=baseline.doubled + doubled)
