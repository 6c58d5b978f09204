"""Work out the baseline that is written into a link's mark when the link is attached or moved.

A baseline records where both ends stood at that moment, and how many messages had been lost or doubled until then. The
link's history is judged from there on.
"""

from __future__ import annotations

from ..base import units
from ..jetstream import ownership
from ..jetstream.ownership import Baseline, Replacement
from ..nats import subjects
from ..topology.objects import filters_of
from .standing import Standing


def at_attachment(standing: Standing, copy_group: str, origin_start: int, copy_is_new: bool) -> Baseline:
    """Return the baseline for a link whose source is being attached to its copy.

    `copy_group` is the copy's fleet or site, and `origin_start` the first sequence of an origin that is missing.
    """
    ends = standing.ends
    position = 0 if copy_is_new else standing.position
    after = ends.copy["state"]["last_seq"] if ends.copy and not copy_is_new and position is not None else 0
    since = origin_start if ends.origin_account else 0
    patchy = False
    if ends.origin:
        since = ends.origin["state"]["last_seq"] + 1
        patchy = bool(ends.origin["state"].get("num_deleted") or position)
        may_have_run = copy_group in ownership.metadata(ends.origin).get(ownership.FEEDS, "").split()
        if not position and (ends.consumer or may_have_run or ends.is_attached):
            # An earlier copy may have held messages that the origin has dropped since. The new copy is then not whole.
            recorded = ownership.metadata(ends.consumer).get(ownership.SINCE, "")
            since = int(recorded) if recorded.isdigit() else 0
            patchy = False
    return Baseline(since, int(patchy), after, position or 0)


def closed(standing: Standing, position: int, is_repaired: bool = False) -> Baseline:
    """Close the link's history so far, and return a baseline that starts anew after `position`.

    The baseline carries over the totals of lost and doubled messages. Skipped messages count as lost, unless
    `is_repaired` says that they are going to be copied after all.
    """
    ends = standing.ends
    history = standing.history
    if not history:
        lost = ends.baseline.lost
    elif is_repaired:
        lost = history.lost
    else:
        lost = history.lost + history.skipped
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
    """Return the baseline for a link that a repair moves to the origin sequence `start`.

    `doubled` is the number of messages that the repair stores a second time.
    """
    baseline = closed(standing, start - 1, is_repaired=True)
    baseline = baseline._replace(doubled=baseline.doubled + doubled)
    reached = standing.history.position if standing.history else None
    if standing.ends.holds_back and standing.ends.origin and reached:
        # A workqueue or interest origin has rightly dropped the messages that the copy did take from it.
        since = min(reached, standing.ends.origin["state"]["last_seq"]) + 1
        return baseline._replace(since=max(since, start), patchy=ownership.HOLES)
    return baseline


def after_new_filters(standing: Standing) -> Baseline:
    """Return the baseline for a link whose durable gets new filters.

    The new filters apply from wherever the durable has got to, which can be anything up to the origin's last sequence.
    """
    origin = standing.ends.origin
    baseline = closed(standing, standing.position or 0)
    baseline = baseline._replace(since=origin["state"]["last_seq"] + 1 if origin else 0, patchy=ownership.OTHER_FILTERS)
    return baseline._replace(after=0) if standing.position is None else baseline


def after_recopy(standing: Standing, start: int) -> Baseline:
    """Return the baseline for a link that copies again from the origin sequence `start`.

    Every message that the copy has, and that the origin holds from `start` on, is going to be in the copy twice.
    """
    ends = standing.ends
    history = standing.history
    baseline = closed(standing, start - 1, is_repaired=True)
    if not ends.origin or not history:
        return baseline._replace(since=0)
    held_by_both = min((standing.position or 0) - start + 1, ends.origin["state"]["messages"])
    new_filters = filters_of(ends.link.reading)
    covers_old_filters = all(any(subjects.covers(new, old) for new in new_filters) for old in ends.filters)
    if held_by_both > 0 and (not covers_old_filters or history.count is None):
        return baseline._replace(unproven=1)
    return baseline._replace(doubled=baseline.doubled + max(min(held_by_both, history.count or 0), 0))


def after_replacement(standing: Standing, position: int, replacement: Replacement) -> Baseline:
    """Return the baseline for a link that is attached again after its origin was replaced.

    The link's history was closed when the link was detached. The messages that the new origin lacks or repeats are
    added to those totals.
    """
    ends = standing.ends
    start = replacement.start_after(position)
    lost = max(replacement.lost_to - max(position, replacement.same_to), 0)
    doubled = 0 if replacement.lost_to else max(position - replacement.same_to, 0)
    baseline = ends.baseline._replace(since=start, after=(ends.copy or {})["state"]["last_seq"], position=start - 1)
    if ends.is_filtered and (lost or doubled):
        return baseline._replace(unproven=1)
    return baseline._replace(lost=baseline.lost + lost, doubled=baseline.doubled + doubled)
