"""The verdict rules. `lag`, a fresh `active` and the absence of an error all occur on dead links, so none decides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .. import subjects, versions
from ..jetstream import sources
from ..objects import filters_of
from ..shapes import JSON
from .diagnosis import describe
from .evidence import Evidence, Judgement, Missing, Thresholds, Watched

PASSING = ("caught_up", "connected")
_REDEPLOY = "Run deploy."


def passes(verdict: str, thresholds: Thresholds) -> bool:
    return verdict in PASSING or (verdict == "progressing" and thresholds.allow_progressing)


def reading_of(e: Evidence) -> JSON:
    """The config that holds the link's filters and its start."""
    source = e.source or {}
    return dict(e.consumer["config"]) if e.consumer and sources.durable_of(source) else source


def judge(e: Evidence, thresholds: Thresholds) -> Judgement:
    if _durable_is_unheard(e):
        e = replace(e, crossing=replace(e.crossing, missing=(*e.crossing.missing, _unheard(e))))
    return replace(_decide(e, thresholds), behind=_behind(e), missing=e.crossing.missing, warnings=e.crossing.warnings)


def _decide(e: Evidence, thresholds: Thresholds) -> Judgement:
    watched = e.watched
    dead = "stalled" if watched and watched.ever_active else "never_connected"
    for cause, applies, reason_for, remedy in CAUSES:
        if applies(e):
            return Judgement(dead, reason_for(e), cause, remedy)
    if not watched:
        return Judgement(dead, "The copy does not report on this source.", "source_absent", _REDEPLOY)
    if watched.error:
        said = f"{watched.error.get('description')} (error {watched.error.get('err_code')})"
        return Judgement(dead, f"The source reports: {said}.", "source_error", final=False)
    if not watched.fresh:
        reason = "Heartbeats from the origin have stopped." if watched.ever_active else "The origin has never answered."
        fix = "A source that has failed can wait 150 s before it tries again. Verify again, or read the servers' logs."
        return Judgement(dead, reason, "silent", fix, final=False)
    moved = watched.stored_more if watched.position is None else watched.position > (watched.started_at or 0)
    complete = _is_complete(e, watched)
    if complete is False and not (moved and (_behind(e) or 0) <= thresholds.max_behind):
        if moved:
            return Judgement("progressing", "Messages arrive, but the copy has not caught up yet.", final=False)
        return Judgement("stalled", "The origin has more, but the copy does not move.", "no_progress", final=False)
    if complete and sources.durable_of(e.source or {}) and not _is_acknowledged(e):
        return Judgement("stalled", "The durable gets no acknowledgements.", "unacknowledged", final=False)
    if complete is None or not e.sees_origin:
        why = "the copy no longer shows its position" if e.sees_origin else "there is no login for the origin"
        return Judgement("connected", f"Heartbeats arrive. Completeness is not shown, since {why}.")
    if "flow_control" in e.crossing.unproven:
        return Judgement("connected", "The copy is complete, but these logins cannot prove that flow control crosses.")
    return Judgement("caught_up", "The copy holds all that the origin had." if complete else "The copy keeps up.")


def _is_complete(e: Evidence, watched: Watched) -> bool | None:
    """Whether the copy has all that the origin held when verification began; None if that cannot be seen."""
    if not e.sees_origin:
        return False if watched.lag else None
    if e.peeked.next_sequence is None or e.peeked.next_sequence > e.goal:
        return True
    # Without a position, or where the copy drops the next message as a duplicate, only the consumer knows.
    if watched.position is not None and not (e.peeked.next_has_id and (e.copy or {})["config"].get("duplicate_window")):
        return False
    if e.consumer:
        durable = e.consumer["config"].get("ack_policy") == "flow_control"
        reached = e.consumer["ack_floor" if durable else "delivered"]["stream_seq"] >= e.goal
        return bool(reached or not (e.consumer["num_pending"] or e.consumer["num_ack_pending"]))
    if watched.lag or "flow_control" in e.crossing.unproven:
        return False if watched.lag else None
    return None if watched.position is None else True


def _is_acknowledged(e: Evidence) -> bool:
    if not e.consumer:
        return True
    return bool(not e.consumer["num_ack_pending"] or e.consumer["ack_floor"]["stream_seq"] >= e.goal)


def _behind(e: Evidence) -> int | None:
    """Exact without a filter. With one, the consumer's own count if it is in sight, and else an upper bound."""
    if not e.origin:
        return e.watched.lag if e.watched and e.watched.lag else None
    state = e.origin["state"]
    if not e.watched:
        return int(state["messages"])
    if e.peeked.next_sequence is None or (e.watched.fresh and _is_complete(e, e.watched)):
        return 0
    bound = int(min(state["last_seq"] - e.peeked.next_sequence + 1, state["messages"]))
    if filters_of(reading_of(e)) == [">"] and e.watched.position is not None:
        return bound
    counted = e.consumer["num_pending"] + e.consumer["num_ack_pending"] if e.consumer else e.watched.lag
    return int(min(bound, counted or bound))


def _durable_is_unheard(e: Evidence) -> bool:
    """A durable's deliver subject cannot be probed, but it is bound whenever the source's interest reaches it."""
    return bool(
        e.delivery
        and e.consumer
        and sources.durable_of(e.source or {})
        and not (e.was_bound or e.consumer.get("push_bound") or _durable_mismatch(e) or e.crossing.disconnected)
        and e.watched
        and e.watched.ever_active
        and not e.watched.fresh
        and not any(one.grant.need.purpose in ("reset", "reply") for one in e.crossing.missing)
    )


def _unheard(e: Evidence) -> Missing:
    return Missing(e.delivery[0], where=", or ".join(grant.where for grant in e.delivery))


def _durable_mismatch(e: Evidence) -> str:
    wanted = (e.source or {}).get("consumer")
    if not wanted or not e.consumer:
        return ""
    config = e.consumer["config"]
    if config["ack_policy"] != "flow_control":
        return f"has ack_policy {config['ack_policy']}, not flow_control"
    if config.get("deliver_subject") != wanted["deliver_subject"]:
        return f"delivers to {config.get('deliver_subject')}, while the copy listens on {wanted['deliver_subject']}"
    return ""


def _origin_recreated(e: Evidence) -> bool:
    if not e.origin or not e.watched or not e.watched.position:
        return False
    if e.watched.position < reading_of(e).get("opt_start_seq", 0):
        return False
    differs = e.watched.digest and e.peeked.digest and e.watched.digest != e.peeked.digest
    return bool(e.watched.position > e.origin["state"]["last_seq"] or differs)


def _copy_recreated(e: Evidence) -> bool:
    """The durable counts as acknowledged a message that the copy has never held."""
    if not (e.consumer and e.watched and e.peeked.next_sequence and sources.durable_of(e.source or {})):
        return False
    # A hand-over starts a durable in the middle, and a copy drops duplicates; both leave a copy that holds something.
    empty = e.watched.position == 0 and not e.copy["state"]["last_seq"] if e.copy else False
    return bool(empty and e.was_acknowledged >= e.peeked.next_sequence)


def _filter_never_matches(e: Evidence) -> bool:
    config = e.origin["config"] if e.origin else {}
    if not config.get("subjects") or sources.of(config) or config.get("subject_transform") or e.peeked.next_sequence:
        return False
    return not subjects.any_overlap(filters_of(reading_of(e)), config["subjects"])


def _needed(e: Evidence) -> list[Missing]:
    return [one for one in e.crossing.missing if one.needed]


# Causes that waiting does not cure. The first that applies is named, since later ones may only follow from it.
CAUSES: tuple[tuple[str, Callable[[Evidence], object], Callable[[Evidence], str], str], ...] = (
    (
        "leaf_disconnected",
        lambda e: e.crossing.disconnected,
        lambda e: f"Leaf {e.crossing.disconnected} is not connected to its hub.",
        "Check the network to the hub's leaf port, and the leaf's login in the hub's log.",
    ),
    (
        "domain_mismatch",
        lambda e: e.crossing.wrong_domain,
        lambda e: e.crossing.wrong_domain,
        "Set the site's domain to the server's, or deploy with consent to a restart.",
    ),
    (
        "origin_absent",
        lambda e: e.sees_origin and not e.origin,
        lambda e: f"The origin {e.origin_address} does not exist.",
        "Create it, or run deploy.",
    ),
    (
        "missing_grant",
        _needed,
        lambda e: "T" + " and ".join(map(describe, _needed(e)))[1:] + ".",
        "Run deploy, or add the entry by hand and reload. A leaf takes new permissions only when it reconnects.",
    ),
    ("copy_absent", lambda e: not e.copy, lambda e: f"The copy {e.copy_address} does not exist.", _REDEPLOY),
    (
        "source_absent",
        lambda e: not e.source,
        lambda e: f"{e.copy_address} has no source for {e.origin_address} under this link's API prefix.",
        "Run deploy, or set api_prefix to that of the hand-written source.",
    ),
    (
        "reader_too_old",
        lambda e: e.origin_sends_v2 and e.copy_version and e.copy_version < versions.READS_V2,
        lambda e: (
            f"The origin sends v2 subjects, which the copy's server ({e.copy_version}) cannot read: it loses messages."
        ),
        f"Turn {versions.ACK_FC_FLAG} off on the origin now, or upgrade the copy's server to 2.14.",
    ),
    (
        "origin_recreated",
        _origin_recreated,
        lambda e: f"The origin {e.origin_address} was recreated: it is behind the copy's position, or differs from it.",
        "Recreate the copy: it resumes from a sequence that the new origin counts differently.",
    ),
    (
        "durable_absent",
        lambda e: e.origin and sources.durable_of(e.source or {}) and not e.consumer,
        lambda e: f"The durable {sources.durable_of(e.source or {})} does not exist on {e.origin_address}.",
        _REDEPLOY,
    ),
    (
        "durable_mismatch",
        _durable_mismatch,
        lambda e: f"The durable {sources.durable_of(e.source or {})} {_durable_mismatch(e)}.",
        "Make the durable and the source agree, or run deploy.",
    ),
    (
        "copy_recreated",
        _copy_recreated,
        lambda e: "The copy was recreated on an old durable, which counts the origin's history as delivered.",
        "Reset the durable to sequence 1 with the consumer module.",
    ),
    (
        "copy_full",
        lambda e: e.watched and e.watched.full and (e.peeked.next_sequence or e.watched.lag),
        lambda e: f"The copy {e.copy_address} is full, and with discard: new it refuses what is left.",
        "Raise its limits, or consume it.",
    ),
    (
        "filter_never_matches",
        _filter_never_matches,
        lambda e: f"The filter {', '.join(filters_of(reading_of(e)))} matches none of the origin's subjects.",
        "Correct the filter.",
    ),
)
