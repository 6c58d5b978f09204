"""One row of evidence for each verdict and cause, and which comes first."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.outcome import Gap
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports import as_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.model import (
    VerifyReport,
    application_entry,
    link_entry,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.diagnosis import diagnose
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import (
    MissingGrant,
    Peeked,
    ProbeResult,
    Thresholds,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.headroom import headroom_warnings
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.probes import BLOCKED, CROSSES, DARK, SILENT
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import (
    CAUSES,
    ProvedCause,
    judge,
    passes,
)
from tests.support.stored import Stored
from tests.support.topologies import add_link, hub_and_leaves
from tests.unit.verify.healthy_link import DECLARED, GRANTS, LINK, evidence

SKIPPED = {"skipped": 5, "gaps": (Gap(3, 7, True),), "restart_from": 3}
STILL, MORE = {"fresh": False}, Peeked(11)


SLOW = ProbeResult(unproven=frozenset(["flow_control"]), silent=(GRANTS["flow_control"],))
HOLE = replace(SLOW, black_hole="one/L")
OWN = {"name": "O-up", "external": {"api": "$JS.hub.API"}}
BEHIND_A_BACKLOG = {"leaf_is_busy": True, "leaf_has_backlog": True}
DEPLOYED = {ownership.COPY: "hub/A/C-up", ownership.FILTERS: ">"}
EDITED = {"config": {"filter_subjects": ["up.other"], "metadata": DEPLOYED}}
PAIR = {"sites": hub_and_leaves(["one"])}
add_link(PAIR, "up", "one/L", "hub/A", mode="standby")
(STANDBY,) = compile_topology(PAIR).links
FENCED = Stored("C-up", metadata={ownership.FENCED: '["up.>"]'})
SWITCHING = {"link": STANDBY, "copy": FENCED.info(), "source": None, "consumer": None}
ROWS = [
    ("caught_up", "", {}),
    ("caught_up", "", {"history": {"doubt": "its filters hide it"}}),
    ("caught_up", "", {"history": {"lost": 3}}),
    ("caught_up", "", {"history": {"doubled": 3}}),
    ("caught_up", "", {"probed": ProbeResult(missing=(MissingGrant(GRANTS["reset"], needed=False),))}),
    ("connected", "", {"ends": {"origin_account": None, "origin": None, "consumer": None}}),
    ("connected", "", {"probed": ProbeResult(unproven=frozenset(["flow_control"]))}),
    ("connected", "", {"probed": SLOW}),
    ("progressing", "", {"peeked": MORE, "watched": {"started_at": 2}}),
    ("progressing", "", {"peeked": MORE, "watched": {**STILL, "started_at": 2}, "probed": HOLE}),
    ("stalled", "silent", {"watched": STILL, "probed": HOLE, "leaf_is_busy": True}),
    ("stalled", "no_progress", {"peeked": MORE, "leaf_is_busy": True}),
    ("stalled", "leaf_backlog", {"watched": STILL, "probed": HOLE, **BEHIND_A_BACKLOG}),
    ("stalled", "leaf_backlog", {"peeked": MORE, **BEHIND_A_BACKLOG}),
    ("caught_up", "", BEHIND_A_BACKLOG),
    ("caught_up", "", {"watched": {"started_at": 2}, "consumer": {"num_ack_pending": 4}}),
    ("stalled", "message_too_large", {"peeked": Peeked(11, next_size=2000), "max_msg_size": 1024, **BEHIND_A_BACKLOG}),
    ("stalled", "message_too_large", {"peeked": Peeked(11, next_size=1000), "max_msg_size": 1024}),
    ("stalled", "no_progress", {"peeked": Peeked(11, next_size=100), "max_msg_size": 1024}),
    ("stalled", "durable_paused", {"consumer": {"paused": True}, "peeked": MORE, **BEHIND_A_BACKLOG}),
    ("stalled", "durable_filter", {"consumer": EDITED}),
    ("incomplete", "durable_filter", {"consumer": EDITED, "history": SKIPPED}),
    ("stalled", "primary_absent", {"ends": {"link": STANDBY, "origin": None}}),
    ("stalled", "switch_unfinished", {"ends": SWITCHING}),
    ("progressing", "", {"dropped": 9, "watched": {"started_at": 2, "position": 5}}),
    ("incomplete", "passed_over", {"history": SKIPPED}),
    ("incomplete", "passed_over", {"history": SKIPPED, "peeked": MORE}),
    ("incomplete", "overrun", {"history": {"lost": 3, "is_losing": True}}),
    ("incomplete", "origin_recreated", {"history": {**SKIPPED, "has_diverged": True}}),
    ("incomplete", "copy_recreated", {"history": SKIPPED, "copied": 0}),
    ("stalled", "origin_recreated", {"history": {"has_diverged": True}}),
    ("stalled", "leaf_disconnected", {"probed": ProbeResult(disconnected="one/L"), "history": SKIPPED}),
    ("stalled", "domain_mismatch", {"probed": ProbeResult(wrong_domain="It has no domain.")}),
    ("never_connected", "own_domain", {"ends": {"source": OWN}, "watched": {**STILL, "ever_active": False}}),
    ("stalled", "origin_absent", {"ends": {"origin": None, "copy": None}}),
    ("stalled", "missing_grant", {"probed": ProbeResult(missing=(MissingGrant(GRANTS["flow_control"]),))}),
    ("stalled", "missing_grant", {"watched": STILL, "consumer": {"push_bound": False}}),
    ("stalled", "silent", {"watched": {**STILL, "idle_for": 10**11}, "consumer": {"push_bound": False}}),
    ("stalled", "copy_absent", {"ends": {"copy": None, "source": None}}),
    ("stalled", "source_absent", {"ends": {"source": None}}),
    ("stalled", "reader_too_old", {"origin_sends_v2": True, "ends": {"copy_account": AccountSnapshot(Version(2, 12))}}),
    ("stalled", "durable_absent", {"ends": {"consumer": None}}),
    ("stalled", "durable_mismatch", {"consumer": {"config": {"deliver_subject": "elsewhere"}}}),
    ("stalled", "stopped", {"consumer": {"config": {"pause_until": ownership.STOPPED_UNTIL}}}),
    ("stalled", "copy_full", {"watched": {"full": True}, "peeked": MORE}),
    ("stalled", "filter_never_matches", {"consumer": {"config": {"filter_subjects": ["other"]}}}),
    ("stalled", "source_error", {"watched": {"error": {"description": "no", "err_code": 10059}}}),
    ("stalled", "black_hole", {"watched": STILL, "probed": HOLE, "consumer": {"push_bound": False}}),
    ("stalled", "silent", {"watched": STILL, "probed": SLOW, "consumer": {"push_bound": False}}),
    ("never_connected", "silent", {"watched": {**STILL, "ever_active": False}}),
    ("stalled", "no_progress", {"peeked": MORE}),
    ("stalled", "unacknowledged", {"consumer": {"num_ack_pending": 4}}),
]


@pytest.mark.parametrize(("verdict", "cause", "changes"), ROWS)
def test_the_verdict_and_its_cause(verdict, cause, changes):
    judgement = judge(evidence(**changes), Thresholds())
    assert (judgement.verdict, judgement.cause) == (verdict, cause)
    assert passes(verdict, Thresholds()) is (not cause)
    (line,) = as_text.lines(VerifyReport([link_entry(LINK, judgement, ok=not cause)]))
    assert (f"Fix: {judgement.fix}" in line and bool(judgement.fix)) is bool(cause)
    assert not any(word in judgement.fix for word in ("Recreate", "Delete", "Purge", "consume"))


def test_a_link_that_is_still_catching_up_fails_on_request():
    strict = Thresholds(allow_progressing=False)
    verdicts = ("caught_up", "connected", "progressing", "incomplete", "stalled", "never_connected")
    assert [verdict for verdict in verdicts if passes(verdict, strict)] == ["caught_up", "connected"]


def test_steady_traffic_that_is_not_acknowledged_yet_ends_the_wait():
    assert judge(evidence(watched={"started_at": 2}, consumer={"num_ack_pending": 4}), Thresholds()).final


def test_a_durable_that_was_edited_by_hand_is_measured_by_the_filter_that_was_deployed():
    assert evidence(consumer=EDITED).ends.filters == [">"]
    reason = judge(evidence(consumer=EDITED), Thresholds()).reason
    assert reason.endswith("has the filter up.other, but the link declares >.")


def test_an_edited_durable_from_before_filters_were_marked_fails_too():
    released = {"config": {"filter_subjects": ["up.other"], "metadata": {ownership.COPY: "hub/A/C-up"}}}
    assert judge(evidence(consumer=released), Thresholds()).cause == "durable_filter"


@pytest.mark.parametrize(
    ("primary", "awaited"),
    [
        (Stored("O-up", mirror={"name": "C-up"}), "one/L/O-up to be promoted"),
        (Stored("O-up", subjects=["up.>"]), "it to become the mirror of one/L/O-up"),
    ],
)
def test_a_fenced_old_primary_says_what_it_waits_for(primary, awaited):
    judgement = judge(evidence(ends={**SWITCHING, "origin": primary.info()}), Thresholds())
    assert judgement.reason == f"The old primary hub/A/C-up is fenced. The link waits for {awaited}."
    assert "api_prefix" not in judgement.fix


def test_every_proved_cause_has_a_row():
    proved = {cause.name for cause in CAUSES if isinstance(cause, ProvedCause)}
    assert proved <= {cause for _verdict, cause, _changes in ROWS}


@pytest.mark.parametrize(
    ("history", "kind"), [({"lost": 3, "gaps": (Gap(4, 6, False),)}, "gap"), ({"doubled": 3}, "doubled")]
)
def test_a_gap_is_on_the_links_line_and_fails_on_request(history, kind):
    shown = link_entry(LINK, judge(evidence(history=history), Thresholds()), ok=True)
    assert (shown["history"], "3 messages" in as_text.lines(VerifyReport([shown]))[0]) == (kind, True)
    assert "holds all" not in shown["reason"]
    strict = judge(evidence(history=history), Thresholds(on_gap="fail"))
    assert (strict.verdict, strict.cause) == ("incomplete", kind)


def test_only_a_whole_history_says_that_the_copy_holds_all():
    assert judge(evidence(), Thresholds()).reason == "The copy holds all that the origin had."
    unknown = judge(evidence(history={"doubt": "its filters hide it"}), Thresholds(on_gap="fail"))
    assert unknown.reason == "The copy is up to date. Its history is not proved, since its filters hide it."


def test_a_recopy_is_advised_with_what_it_doubles():
    fix = judge(evidence(history={**SKIPPED, "would_double": 3}), Thresholds()).fix
    assert fix.endswith("It copies again from sequence 3, which doubles 3 messages.")


@pytest.mark.parametrize(("outcome", "missing", "hole"), [(BLOCKED, 1, ""), (SILENT, 0, ""), (DARK, 0, "one/L")])
def test_only_a_controlled_silence_is_a_missing_grant(outcome, missing, hole):
    probed = diagnose([(GRANTS["reset"], CROSSES), (GRANTS["reply"], outcome)], "v1")
    assert (len(probed.missing), probed.black_hole, bool(probed.silent)) == (missing, hole, not missing)


def test_people_see_a_bucket_under_its_own_name():
    declared = {"sites": hub_and_leaves(()), "buckets": {"hub/A/prices": {}}, "streams": {"hub/B/KV_other": {}}}
    buckets = [stream for stream in compile_topology(declared).streams.values() if stream.bucket]
    entry = {"from": "hub/A/KV_prices", "to": "hub/B/KV_other", "reason": "The origin hub/A/KV_prices does not exist."}
    assert VerifyReport([entry]).for_people(buckets).links == [
        {"from": "hub/A/prices", "to": "hub/B/KV_other", "reason": "The origin hub/A/prices does not exist."}
    ]


def test_a_reader_that_may_not_inspect_is_told_the_key():
    def line(**settings):
        consumers = {"one/L/O-up/worker": {"readers": "hub/A", **settings}}
        readers = compile_topology({**DECLARED, "consumers": consumers}).applications
        return as_text.lines(VerifyReport(readers=[application_entry(readers, [ProbeResult()], "", False)]))[0]

    assert "readers_may_inspect" in line()
    assert "readers_may_inspect" not in line(readers_may_inspect=True)


def test_the_last_line_tells_links_from_sites():
    links = [{"name": name, "ok": name == "fine"} for name in ("up", "fine", "down", "up")]
    report = VerifyReport(links, unreachable=[{"site": "one", "ok": False}, {"site": "two", "ok": True}])
    assert report.failure == "Verification failed for links up, down and for site one."
    assert (report.ok, VerifyReport(links[1:2]).ok) == (False, True)


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"max_msgs": 100}, ""),
        ({"max_msgs": 12}, "after 3 more messages, unread messages are dropped"),
        ({"max_msgs": 12, "discard": "new"}, "after 3 more messages, publishers are refused"),
        ({"max_bytes": 10240}, "after about 1 KiB more"),
        ({"max_age": 100 * 10**9}, "its oldest message is dropped in 20s"),
        ({"max_age": 200 * 10**9}, ""),
    ],
)
def test_a_backlog_near_a_limit_is_warned_of_with_what_is_left(limits, said):
    e = evidence(peeked=Peeked(3, next_time=20 * 10**9))
    unlimited = {"max_msgs": -1, "max_bytes": -1, "max_age": 0, "discard": "old"}
    origin = {"config": {**unlimited, **limits}, "state": {**e.origin["state"], "bytes": 11 * 1024}}
    e = replace(e, ends=replace(e.ends, origin=origin, origin_account=replace(e.ends.origin_account, now=100 * 10**9)))
    assert [said in warning for warning in headroom_warnings(e, 9)] == ([True] if said else [])
    assert not list(headroom_warnings(e, 0))
