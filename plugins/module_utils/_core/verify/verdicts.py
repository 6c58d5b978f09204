"""The verdict rules. `lag`, a fresh `active` and the absence of an error all occur on dead links, so none decides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..history import repair
from ..history.outcome import LOSING, SKIPPED, UNKNOWN, WHOLE
from ..jetstream import ownership, sources
from ..nats import expiry, subjects, versions
from ..nats.copy_faults import SOURCE_HEADER_BYTES
from ..topology import derived_names
from ..topology.objects import filters_of
from . import full_copies, standby_states
from .diagnosis import describe_all, describe_disconnection, describe_silence
from .evidence import Evidence, Judgement, MissingGrant, Thresholds, Watched

PASSING = ("caught_up", "connected")
_REDEPLOY = "Run deploy."
_READ_LOGS = "Read both servers' logs, and verify again."
_RAISE_SIZE = "Raise the copy's max_msg_size and run deploy. The origin still holds that message."
_CHECK_THE_WAY = (
    "Check that the hub node which the leaf connected to is running, and that nothing between them drops packets. "
    "A leaf gives up a dead connection after 4 to 6 minutes, or sooner with a shorter ping_interval."
)
_BLIND = (
    "This pass proves little: a link without flow control stops after about 2 MB and looks just like this. "
    "Give a login for the origin's account."
)
# The causes that a link also shows while its traffic is queued behind another link's.
_LIKE_A_QUEUE = ("silent", "no_progress", "unacknowledged")


def passes(verdict: str, thresholds: Thresholds) -> bool:
    return verdict in PASSING or (verdict == "progressing" and thresholds.allow_progressing)


def judge(e: Evidence, thresholds: Thresholds) -> Judgement:
    if _durable_is_unheard(e):
        e = replace(e, probed=replace(e.probed, missing=(*e.probed.missing, _unheard(e))))
    judgement = _with_history(_with_backlog(_decide(e, thresholds), e), e, thresholds)
    is_blind = judgement.verdict == "connected" and not e.sees_origin and "flow_control" in e.probed.unproven
    warnings = (*e.probed.warnings, *filter(None, [e.history.warning, _BLIND if is_blind else ""]))
    return replace(judgement, behind=_behind(e), missing=e.probed.missing, warnings=warnings, history=e.history)


def _decide(e: Evidence, thresholds: Thresholds) -> Judgement:
    """Judge a link by its present state. Its history and its neighbours are considered afterwards."""
    watched = e.watched
    dead = "stalled" if watched and watched.ever_active else "never_connected"
    if proved := _judge_by_proved_cause(e, dead):
        return proved
    if not watched:
        return Judgement(dead, "The copy does not report on this source.", "source_absent", _REDEPLOY)
    return _judge_dead_source(e, watched, dead) or _judge_progress(e, watched, thresholds)


def _judge_by_proved_cause(e: Evidence, dead: str) -> Judgement | None:
    """Name the first cause that the evidence proves, if there is one. `dead` is the verdict to give then."""
    for cause in CAUSES:
        if isinstance(cause, ProvedCause) and cause.applies(e):
            return Judgement(dead, cause.reason(e), cause.name, cause.fix(e) if callable(cause.fix) else cause.fix)
    return None


def _judge_dead_source(e: Evidence, watched: Watched, dead: str) -> Judgement | None:
    """Judge a source that is cut off, blocked, failing or silent. Return None for any other source."""
    if e.probed.black_hole and not (watched.fresh or watched.moved or e.leaf_is_busy):
        return Judgement(dead, describe_silence(e.probed), "black_hole", _CHECK_THE_WAY, final=False)
    if not watched.moved and _may_be_too_large(e):
        return Judgement(dead, _describe_size(e), "message_too_large", _RAISE_SIZE, final=_is_too_large(e))
    if watched.error and not watched.moved:
        said = f"{watched.error.get('description')} (error {watched.error.get('err_code')})"
        return Judgement(dead, f"The source reports: {said}.", "source_error", _READ_LOGS, final=False)
    if not watched.fresh and not watched.moved:
        return _silence(e, dead)
    return None


def _judge_progress(e: Evidence, watched: Watched, thresholds: Thresholds) -> Judgement:
    """Judge a source that gets heartbeats or messages, by how far its copy has come."""
    complete = _is_complete(e, watched)
    if complete is False and not (watched.moved and (_behind(e) or 0) <= thresholds.max_behind):
        if watched.moved:
            return Judgement("progressing", "Messages arrive, but the copy has not caught up yet.", final=False)
        reason = "The origin has more, but the copy does not move."
        return Judgement("stalled", reason, "no_progress", _READ_LOGS, final=False)
    # A durable asks for acknowledgements only when it is idle or its window is full, so steady traffic gets none.
    if complete and sources.durable_of(e.source or {}) and not (watched.moved or _is_acknowledged(e)):
        return Judgement("stalled", "The durable gets no acknowledgements.", "unacknowledged", _READ_LOGS, final=False)
    return _judge_working_link(e, complete)


def _judge_working_link(e: Evidence, complete: bool | None) -> Judgement:
    """Say how much is proved of a link that shows no fault. `complete` is the result of `_is_complete`."""
    if complete is None or not e.sees_origin:
        why = "the copy no longer shows its position" if e.sees_origin else "there is no login for the origin"
        return Judgement("connected", f"Heartbeats arrive. Completeness is not shown, since {why}.")
    if e.probed.silent:
        return Judgement("connected", f"The copy is up to date. {describe_silence(e.probed)}", final=False)
    if "flow_control" in e.probed.unproven:
        return Judgement(
            "connected", "The copy is up to date, but these logins cannot prove that flow control crosses."
        )
    if not complete:
        return Judgement("caught_up", "The copy keeps up.")
    if e.history.kind == WHOLE:
        return Judgement("caught_up", "The copy holds all that the origin had.")
    doubt = f" Its history is not proved, since {e.history.doubt}." if e.history.kind == UNKNOWN else ""
    return Judgement("caught_up", f"The copy is up to date.{doubt}")


def _silence(e: Evidence, dead: str) -> Judgement:
    """Neither heartbeats nor messages arrive, and no grant is proved to be missing."""
    reason = "Heartbeats from the origin have stopped." if dead == "stalled" else "The origin has never answered."
    fix = "A source that has failed can wait 150 s before it tries again. Verify again, or read the servers' logs."
    if e.probed.silent:
        # Another link's traffic shows that the leaf is no black hole.
        reason = f"{reason} {describe_silence(replace(e.probed, black_hole=''))}"
        fix = f"Run deploy, which grants them. {fix}"
    return Judgement(dead, reason, "silent", fix, final=False)


def _with_backlog(judgement: Judgement, e: Evidence) -> Judgement:
    """Name a neighbour's backlog where it could explain a failure. The link still fails."""
    if not e.leaf_has_backlog or judgement.cause not in _LIKE_A_QUEUE:
        return judgement
    reason = f"{judgement.reason} Another link is working off a backlog on the same leaf, and may be holding it up."
    fix = "Verify again once that backlog is gone, or raise nats_verify_timeout."
    return replace(judgement, cause="leaf_backlog", reason=reason, fix=fix)


def _size_limit(e: Evidence) -> int:
    return int((e.copy or {})["config"].get("max_msg_size", -1))


def _is_too_large(e: Evidence) -> bool:
    return 0 < _size_limit(e) < e.peeked.next_size


def _may_be_too_large(e: Evidence) -> bool:
    """Whether the link's next message is over the copy's limit, or may be once a source has added its header."""
    if not e.peeked.next_sequence or e.peeked.next_sequence > e.goal or not e.watched or e.watched.position is None:
        return False
    header = 0 if e.ends.is_mirror else SOURCE_HEADER_BYTES
    return 0 < _size_limit(e) < e.peeked.next_size + header


def _describe_size(e: Evidence) -> str:
    header = "" if _is_too_large(e) else " before the source adds its header"
    return (
        f"The copy stands before the origin's message {e.peeked.next_sequence}, which has {e.peeked.next_size} "
        f"bytes{header}. The max_msg_size of {e.ends.link.copy} is {_size_limit(e)}."
    )


def _with_history(judgement: Judgement, e: Evidence, thresholds: Thresholds) -> Judgement:
    """A link that is dead keeps its cause. One that moves can still have left messages out."""
    history, told = e.history, e.history.describe()
    if judgement.cause in ("origin_recreated", "copy_recreated", "durable_filter") and history.kind == SKIPPED:
        return replace(judgement, verdict="incomplete", reason=f"{judgement.reason} {told}")
    if not told or (judgement.cause and judgement.final):
        return replace(judgement, reason=f"{judgement.reason} {told}".strip())
    if history.kind == SKIPPED:
        return Judgement("incomplete", told, "passed_over", repair.advice(e.ends, history))
    if history.kind == LOSING:
        return Judgement("incomplete", told, "overrun", "Raise the origin's limits, or give the link more bandwidth.")
    if thresholds.on_gap == "fail" and not judgement.cause:
        fix = "Once that is dealt with, accept it with the link's verify.history_since."
        return Judgement("incomplete", told, history.kind, fix)
    return replace(judgement, reason=f"{judgement.reason} {told}")


def _is_complete(e: Evidence, watched: Watched) -> bool | None:
    """Whether the copy has all that the origin held when verification began; None if that cannot be seen."""
    if not e.sees_origin:
        return False if watched.lag else None
    if (watched.moved or e.leaf_has_backlog) and _is_outrun(e, watched):
        return False
    if e.peeked.next_sequence is None or e.peeked.next_sequence > e.goal:
        return True
    # Without a position, or where the copy drops the next message as a duplicate, only the consumer knows.
    if watched.position is not None and not _may_drop_next_as_duplicate(e):
        return False
    if e.consumer and full_copies.is_retrying(e.consumer):
        return False
    if e.consumer:
        durable = e.consumer["config"].get("ack_policy") == "flow_control"
        reached = e.consumer["ack_floor" if durable else "delivered"]["stream_seq"] >= e.goal
        return bool(reached or not (e.consumer["num_pending"] or e.consumer["num_ack_pending"]))
    if watched.lag or "flow_control" in e.probed.unproven:
        return False if watched.lag else None
    return None if watched.position is None else True


def _may_drop_next_as_duplicate(e: Evidence) -> bool:
    """A copy that is full has been sent its next messages too, and has refused them. A mirror drops no duplicates."""
    config = (e.copy or {})["config"]
    if not e.peeked.next_has_id or not config.get("duplicate_window") or e.ends.is_mirror:
        return False
    if e.ends.copy_account and e.ends.copy_account.version < versions.SOURCES_PASS_DUPLICATES:
        return False
    return not full_copies.may_refuse_next(e)


def _is_outrun(e: Evidence, watched: Watched) -> bool:
    """Whether the origin has dropped what the copy is yet to store. Only waiting tells if that is on its way."""
    if not e.origin or watched.position is None or e.ends.is_filtered:
        return False
    is_dropped = e.origin["state"]["first_seq"] > watched.position + 1
    return bool(is_dropped and (watched.position < e.goal or not e.ends.holds_back))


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
    if e.watched.moved and _is_outrun(e, e.watched):
        return int(state["last_seq"] - (e.watched.position or 0))
    if e.peeked.next_sequence is None or (e.watched.fresh and _is_complete(e, e.watched)):
        return 0
    bound = int(min(state["last_seq"] - e.peeked.next_sequence + 1, state["messages"]))
    if not e.ends.is_filtered and e.watched.position is not None:
        return bound
    counted = e.consumer["num_pending"] + e.consumer["num_ack_pending"] if e.consumer else e.watched.lag
    return int(min(bound, counted or bound))


def _durable_is_unheard(e: Evidence) -> bool:
    """A durable's deliver subject cannot be probed, but it is bound whenever the source's interest reaches it.

    A source that waits out its back-off has no interest, so it must have connected while we watched.
    """
    return bool(
        e.delivery
        and e.consumer
        and sources.durable_of(e.source or {})
        and not (e.was_bound or e.consumer.get("push_bound") or _durable_mismatch(e) or e.probed.disconnected)
        and e.watched
        and 0 <= e.watched.idle_for < e.watched_for
        and not (e.watched.fresh or e.watched.moved or e.probed.silent or e.leaf_is_busy)
        and not any(one.grant.need.purpose in ("reset", "reply") for one in e.probed.missing)
    )


def _unheard(e: Evidence) -> MissingGrant:
    return MissingGrant(e.delivery[0], where=", or ".join(grant.where for grant in e.delivery))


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


def _describe_other_filters(e: Evidence) -> str:
    live = ", ".join(filters_of((e.consumer or {})["config"]))
    declared = ", ".join(filters_of(e.ends.link.reading))
    return f"The durable {sources.durable_of(e.source or {})} has the filter {live}, but the link declares {declared}."


def _copy_recreated(e: Evidence) -> bool:
    """The durable counts as acknowledged what this copy has never held."""
    return bool(e.history.skipped and e.copy and not e.copy["state"]["messages"] and sources.durable_of(e.source or {}))


def _has_own_domain(e: Evidence) -> bool:
    """A server does not answer its own streams' requests under its domain's prefix."""
    is_dead = e.watched and not e.watched.ever_active
    own = (
        derived_names.domain_prefix(e.ends.copy_account.domain)
        if e.ends.copy_account and e.ends.copy_account.domain
        else None
    )
    return bool(is_dead and sources.api_prefix(e.source or {}) == own)


def _filter_never_matches(e: Evidence) -> bool:
    config = e.origin["config"] if e.origin else {}
    if not config.get("subjects") or sources.of(config) or config.get("subject_transform") or e.peeked.next_sequence:
        return False
    return not subjects.any_overlap(e.ends.filters, config["subjects"])


def _way_to_connect(e: Evidence) -> str:
    if e.probed.has_expired_creds:
        return expiry.NEW_CREDS
    if e.probed.refusal:
        return "Deploy the leaf together with its hub. For a certificate, check its names and each side's CA."
    return "Check the network to the hub's leaf port, and the leaf's login in the hub's log."


def _describe_fullness(e: Evidence) -> str:
    if full := e.without_room:
        return f"The copy {e.ends.link.copy} refuses what is left, since {full.label} is full ({full.describe()})."
    return f"The copy {e.ends.link.copy} is full, and with discard: new it refuses what is left."


def _needed(e: Evidence) -> list[MissingGrant]:
    return [one for one in e.probed.missing if one.needed]


class ProvedCause(NamedTuple):
    """A cause that waiting does not cure, with the test that proves it."""

    name: str
    applies: Callable[[Evidence], object]
    reason: Callable[[Evidence], str]
    fix: str | Callable[[Evidence], str]


class OtherCause(NamedTuple):
    """A cause that a rule in code names, since it depends on more than one test of the evidence."""

    name: str
    meaning: str


# Every cause that verify can report.
# Of the proved causes, the first that applies is named, since later ones may only follow from it.
CAUSES: tuple[ProvedCause | OtherCause, ...] = (
    ProvedCause(
        "leaf_disconnected",
        lambda e: e.probed.disconnected,
        lambda e: describe_disconnection(e.probed),
        _way_to_connect,
    ),
    ProvedCause(
        "domain_mismatch",
        lambda e: e.probed.wrong_domain,
        lambda e: e.probed.wrong_domain,
        "Set the site's domain to the server's, or deploy with consent to a restart.",
    ),
    ProvedCause(
        "own_domain",
        _has_own_domain,
        lambda e: f"The source's prefix {sources.api_prefix(e.source or {})} names its own server's domain.",
        "Take the source's `external` out, or give it the prefix of the origin's domain or import.",
    ),
    ProvedCause("primary_absent", standby_states.lacks_primary, standby_states.describe_loss, standby_states.way_back),
    ProvedCause(
        "origin_absent",
        lambda e: e.sees_origin and not e.origin,
        lambda e: f"The origin {e.ends.link.origin} does not exist.",
        "Run deploy, which starts it after what its copies hold. One that is created by hand starts behind them.",
    ),
    ProvedCause(
        "switch_unfinished", standby_states.is_switching, standby_states.describe_switch, standby_states.way_on
    ),
    ProvedCause(
        "missing_grant",
        _needed,
        lambda e: describe_all(_needed(e)),
        "Run deploy, or add the entry by hand and reload. A leaf takes new permissions only when it reconnects.",
    ),
    ProvedCause(
        "copy_absent", lambda e: not e.copy, lambda e: f"The copy {e.ends.link.copy} does not exist.", _REDEPLOY
    ),
    ProvedCause(
        "source_absent",
        lambda e: not e.source,
        lambda e: f"{e.ends.link.copy} has no source for {e.ends.link.origin} under this link's API prefix.",
        "Run deploy, or set api_prefix to that of the hand-written source.",
    ),
    ProvedCause(
        "reader_too_old",
        lambda e: e.origin_sends_v2 and e.ends.copy_account and e.ends.copy_account.version < versions.READS_V2,
        lambda e: (
            "The origin sends v2 subjects, which the copy's server "
            f"({e.ends.copy_account and e.ends.copy_account.version}) cannot read: it loses messages."
        ),
        f"Turn {versions.ACK_FC_FLAG} off on the origin now, or upgrade the copy's server to 2.14.",
    ),
    ProvedCause(
        "origin_recreated",
        lambda e: e.history.has_diverged and not e.history.is_renumbered,
        lambda e: f"The origin {e.ends.link.origin} was recreated or restored behind its copy.",
        lambda e: repair.advice(e.ends, e.history),
    ),
    ProvedCause(
        "durable_absent",
        lambda e: e.origin and sources.durable_of(e.source or {}) and not e.consumer,
        lambda e: f"The durable {sources.durable_of(e.source or {})} does not exist on {e.ends.link.origin}.",
        _REDEPLOY,
    ),
    ProvedCause(
        "durable_mismatch",
        _durable_mismatch,
        lambda e: f"The durable {sources.durable_of(e.source or {})} {_durable_mismatch(e)}.",
        "Make the durable and the source agree, or run deploy.",
    ),
    ProvedCause(
        "durable_filter",
        lambda e: e.ends.has_stray_filters,
        _describe_other_filters,
        "Run deploy, which gives the durable the declared filter.",
    ),
    ProvedCause(
        "copy_recreated",
        _copy_recreated,
        lambda e: "The copy was recreated on an old durable, which counts the origin's history as delivered.",
        lambda e: repair.advice(e.ends, e.history),
    ),
    ProvedCause(
        "stopped",
        lambda e: ownership.is_stopped(e.consumer),
        lambda e: "The link was stopped for a repair that has not finished.",
        _REDEPLOY,
    ),
    ProvedCause(
        "durable_paused",
        lambda e: e.consumer and e.consumer.get("paused"),
        lambda e: (
            f"The link's consumer {(e.consumer or {})['name']} on {e.ends.link.origin} is paused until "
            f"{(e.consumer or {})['config'].get('pause_until')}."
        ),
        "Resume it, or verify again after that time.",
    ),
    ProvedCause(
        "copy_full",
        lambda e: e.without_room or full_copies.refuses_next(e),
        _describe_fullness,
        full_copies.advice,
    ),
    ProvedCause(
        "filter_never_matches",
        _filter_never_matches,
        lambda e: f"The filter {', '.join(e.ends.filters)} matches none of the origin's subjects.",
        "Correct the filter.",
    ),
    # From watching the source.
    OtherCause("black_hole", "A leaf counts as connected, but nothing crosses it."),
    OtherCause("message_too_large", "The copy stands before a message that exceeds its max_msg_size."),
    OtherCause("source_error", "The source reports an error, and does not move."),
    OtherCause("silent", "Neither heartbeats nor messages arrive."),
    OtherCause("no_progress", "The origin has more messages, but the copy does not move."),
    OtherCause("unacknowledged", "The link's durable gets no acknowledgements."),
    OtherCause("leaf_backlog", "Another link's backlog on the same leaf may be holding this link up."),
    # From the link's history.
    OtherCause("passed_over", "The copy passed over messages that the origin still holds."),
    OtherCause("overrun", "The origin is dropping messages before they are read."),
    OtherCause("gap", "The origin has dropped messages that the copy never got."),
    OtherCause("doubled", "The copy holds messages twice."),
    # From comparing messages, and from reading accounts' JWTs.
    OtherCause("differs", "A message is not the same at both ends."),
    OtherCause("entries_removed", "The link's entries are missing from an account's JWT."),
    # For a link that could not be examined.
    OtherCause("no_quorum", "A cluster, or a stream in an account of the link, has no majority."),
    OtherCause("offline", "A site on the link's route does not answer."),
    OtherCause("refused", "A site on the link's route refused the login or a request."),
    OtherCause("no_login", "There is no login for the copy's account."),
    OtherCause("not_verified", "The run ended before it verified the link."),
)
