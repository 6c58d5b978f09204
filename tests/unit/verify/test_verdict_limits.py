"""Where one verdict turns into another, how far a link is behind, and whether waiting can still help."""

import json
from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import (
    MissingGrant,
    Peeked,
    ProbeResult,
    Thresholds,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import judge, passes
from tests.unit.verify.healthy_link import GRANTS, LINK, evidence

STILL, MOVING = {"fresh": False}, {"started_at": 2}
BLIND = {"origin_account": None, "origin": None, "consumer": None}
PLAIN = {"name": "O-up"}
EPHEMERAL = {"source": PLAIN, "consumer": None}
FILTERED = {"source": {**PLAIN, "filter_subject": "up.x"}}
UNPROVEN = ProbeResult(unproven=frozenset(["flow_control"]))
SLOW = replace(UNPROVEN, silent=(GRANTS["flow_control"],))


def judged(origin=None, state=None, copy=None, thresholds=None, **changes):
    """`origin` and `copy` change the configs of those streams, and `state` the origin's state."""
    found = evidence(**changes)
    for info, key, change in (
        (found.origin, "config", origin),
        (found.origin, "state", state),
        (found.copy, "config", copy),
    ):
        if change:
            info[key].update(change)
    # Infos come as JSON, so none of their texts is the same object as a constant.
    ends = replace(
        found.ends, **{key: json.loads(json.dumps(getattr(found.ends, key))) for key in ("consumer", "source")}
    )
    return judge(replace(found, ends=ends), Thresholds(**json.loads(json.dumps(thresholds or {}))))


def outcome(**changes):
    """The cause, or the verdict if there is none."""
    judgement = judged(**changes)
    return judgement.cause or judgement.verdict


def test_a_verdict_that_was_read_from_a_report_passes_too():
    assert passes(json.loads('"progressing"'), Thresholds())


@pytest.mark.parametrize(
    "changes",
    [
        {"watched": STILL},
        {"watched": STILL, "probed": replace(SLOW, black_hole="one/L")},
        {"watched": {"error": {"description": "no"}}},
        {"watched": MOVING, "peeked": Peeked(11)},
        {"peeked": Peeked(11)},
        {"consumer": {"num_ack_pending": 4}},
        {"probed": SLOW},
    ],
)
def test_what_waiting_may_cure_is_not_final(changes):
    assert not judged(**changes).final


@pytest.mark.parametrize(
    ("changes", "is_warned"),
    [
        ({"ends": BLIND, "probed": UNPROVEN}, True),
        ({"ends": BLIND}, False),
        ({"probed": UNPROVEN}, False),
        ({"ends": BLIND, "probed": UNPROVEN, "watched": STILL}, False),
    ],
)
def test_a_pass_without_the_origin_and_without_a_probe_is_warned_of(changes, is_warned):
    assert ["proves little" in warning for warning in judged(**changes).warnings] == [True] * is_warned


@pytest.mark.parametrize(
    ("most", "expected"), [(0, "progressing"), (2, "progressing"), (3, "caught_up"), (4, "caught_up")]
)
def test_a_moving_link_may_be_behind_by_max_behind(most, expected):
    assert outcome(watched=MOVING, peeked=Peeked(9), thresholds={"max_behind": most}) == expected


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"ends": BLIND}, "Heartbeats arrive. Completeness is not shown, since there is no login for the origin."),
        (
            {"ends": EPHEMERAL, "watched": {"position": None}, "peeked": Peeked(11)},
            "Heartbeats arrive. Completeness is not shown, since the copy no longer shows its position.",
        ),
        ({"watched": STILL}, "Heartbeats from the origin have stopped."),
        ({"watched": {**STILL, "ever_active": False}}, "The origin has never answered."),
    ],
)
def test_the_reason_says_what_was_not_seen(changes, reason):
    assert judged(**changes).reason == reason


def test_silent_probes_add_their_grants_to_the_advice():
    assert judged(watched=STILL, probed=SLOW).fix.startswith("Run deploy, which grants them.")
    assert judged(watched=STILL).fix.startswith("A source that has failed")


@pytest.mark.parametrize(
    ("limit", "size", "cause", "is_final"),
    [
        (1024, 1025, "message_too_large", True),
        (1, 2, "message_too_large", True),
        (1024, 1024, "message_too_large", False),
        (1024, 769, "message_too_large", False),
        (1024, 768, "no_progress", False),
        (0, 5000, "no_progress", False),
        (-1, 5000, "no_progress", False),
    ],
)
def test_a_message_is_surely_too_large_over_the_limit_and_maybe_within_a_header_of_it(limit, size, cause, is_final):
    judgement = judged(peeked=Peeked(11, next_size=size), max_msg_size=limit)
    assert (judgement.cause, judgement.final) == (cause, is_final)
    assert ("before the source adds its header" in judgement.reason) is (cause == "message_too_large" and not is_final)


@pytest.mark.parametrize(("size", "cause"), [(1024, "no_progress"), (1025, "message_too_large")])
def test_a_mirror_adds_no_header(size, cause):
    assert outcome(peeked=Peeked(11, next_size=size), max_msg_size=1024, copy={"mirror": PLAIN}) == cause


def test_a_copy_that_names_no_limit_has_none():
    found = evidence(peeked=Peeked(11, next_size=5000))
    del found.copy["config"]["max_msg_size"]
    assert judge(found, Thresholds()).cause == "no_progress"


@pytest.mark.parametrize(
    ("following", "position", "expected"),
    [(9, 8, "message_too_large"), (12, 10, "caught_up"), (11, None, "no_progress")],
)
def test_only_a_message_that_the_copy_surely_owes_is_too_large(following, position, expected):
    watched = {"position": position, "started_at": position}
    assert outcome(peeked=Peeked(following, next_size=5000), max_msg_size=1024, watched=watched) == expected


@pytest.mark.parametrize(("following", "expected"), [(9, "no_progress"), (11, "no_progress"), (12, "caught_up")])
def test_a_copy_owes_only_what_the_origin_held_when_verification_began(following, expected):
    assert outcome(peeked=Peeked(following)) == expected


@pytest.mark.parametrize(("lag", "expected", "behind"), [(0, "connected", None), (5, "no_progress", 5)])
def test_without_a_login_for_the_origin_only_the_lag_counts(lag, expected, behind):
    assert outcome(ends=BLIND, watched={"lag": lag}) == expected
    assert judged(ends=BLIND, watched={"lag": lag}).behind == behind


@pytest.mark.parametrize(
    ("has_id", "window", "expected"), [(True, 5, "caught_up"), (True, 0, "no_progress"), (False, 5, "no_progress")]
)
def test_a_next_message_is_excused_only_if_the_copy_may_have_dropped_it_as_a_duplicate(has_id, window, expected):
    changes = {"peeked": Peeked(11, has_id), "copy": {"duplicate_window": window}}
    assert outcome(ends=EPHEMERAL, **changes) == outcome(consumer={"num_pending": 0}, **changes) == expected


@pytest.mark.parametrize(
    ("policy", "acknowledged", "delivered", "pending", "waiting", "expected"),
    [
        ("flow_control", 11, 11, 1, 1, "caught_up"),
        ("flow_control", 12, 12, 1, 1, "caught_up"),
        ("flow_control", 10, 11, 0, 1, "no_progress"),
        ("flow_control", 10, 10, 1, 0, "no_progress"),
        ("flow_control", 10, 10, 0, 0, "caught_up"),
        ("none", 0, 11, 1, 0, "caught_up"),
        ("all", 0, 11, 1, 0, "caught_up"),
        ("none", 0, 10, 1, 0, "no_progress"),
    ],
)
def test_without_a_position_the_consumer_decides(policy, acknowledged, delivered, pending, waiting, expected):
    consumer = {"ack_floor": {"stream_seq": acknowledged}, "delivered": {"stream_seq": delivered}}
    consumer.update(num_pending=pending, num_ack_pending=waiting, config={"ack_policy": policy})
    assert outcome(ends={"source": PLAIN}, consumer=consumer, watched={"position": None}, peeked=Peeked(11)) == expected


@pytest.mark.parametrize("probed", [ProbeResult(), UNPROVEN])
def test_without_a_position_and_a_consumer_a_lag_fails(probed):
    changes = {"ends": EPHEMERAL, "peeked": Peeked(11), "probed": probed}
    assert outcome(watched={"position": None, "lag": 5}, **changes) == "no_progress"
    assert outcome(watched={"position": None}, **changes) == "connected"


@pytest.mark.parametrize(
    ("first", "position", "retention", "expected"),
    [
        (6, 5, "limits", "caught_up"),
        (7, 5, "limits", "progressing"),
        (7, 6, "limits", "caught_up"),
        (20, 11, "limits", "progressing"),
        (20, 10, "workqueue", "progressing"),
        (20, 11, "workqueue", "caught_up"),
        (20, 12, "workqueue", "caught_up"),
        (20, None, "limits", "caught_up"),
    ],
)
def test_a_copy_is_outrun_when_the_origin_has_dropped_its_next_message(first, position, retention, expected):
    watched = {**MOVING, "position": position, "stored_more": True}
    state = {"first_seq": first, "last_seq": 30}
    assert outcome(watched=watched, origin={"retention": retention}, state=state) == expected


def test_a_filter_hides_whether_a_copy_is_outrun():
    assert outcome(ends=FILTERED, watched={**MOVING, "position": 5}, dropped=9) == "caught_up"


@pytest.mark.parametrize(("floor", "expected"), [(10, "unacknowledged"), (11, "caught_up"), (12, "caught_up")])
def test_acknowledgements_have_to_reach_the_goal(floor, expected):
    assert outcome(consumer={"num_ack_pending": 4, "ack_floor": {"stream_seq": floor}}) == expected


COUNTED = {"num_pending": 5, "num_ack_pending": 3}
LONG = {"state": {"last_seq": 50, "messages": 50}, "peeked": Peeked(7)}


@pytest.mark.parametrize(
    ("changes", "behind"),
    [
        pytest.param({}, 0, id="up to date"),
        pytest.param({"peeked": Peeked(12), "state": {"last_seq": 20}}, 0, id="only newer messages wait"),
        pytest.param({**LONG, "consumer": COUNTED}, 44, id="exact without a filter"),
        pytest.param({**LONG, "state": {"last_seq": 51, "messages": 50}}, 45, id="one more"),
        pytest.param({**LONG, "state": {"last_seq": 50, "messages": 9}}, 9, id="no more than the origin holds"),
        pytest.param({**LONG, "ends": FILTERED, "consumer": COUNTED}, 8, id="a filter and a consumer"),
        pytest.param({**LONG, "ends": FILTERED, "consumer": {**COUNTED, "num_pending": 0}}, 3, id="all delivered"),
        pytest.param({**LONG, "watched": {"position": None}, "consumer": COUNTED}, 8, id="no position"),
        pytest.param(
            {**LONG, "ends": {**FILTERED, "consumer": None}, "watched": {"lag": 6}}, 6, id="a filter and a lag"
        ),
        pytest.param({**LONG, "ends": {**FILTERED, "consumer": None}}, 44, id="a filter alone"),
        pytest.param(
            {"state": {"first_seq": 20, "last_seq": 50}, "watched": {**MOVING, "position": 7}}, 43, id="outrun"
        ),
        pytest.param(
            {"state": {"first_seq": 20, "last_seq": 50}, "watched": {**MOVING, "position": 0}}, 50, id="outrun at once"
        ),
    ],
)
def test_how_far_a_link_is_behind(changes, behind):
    assert judged(**changes).behind == behind


def test_a_source_that_the_copy_does_not_report_on_is_behind_by_everything():
    judgement = judge(replace(evidence(), watched=None), Thresholds())
    assert (judgement.verdict, judgement.cause, judgement.behind) == ("never_connected", "source_absent", 10)
    assert judge(replace(evidence(ends=BLIND), watched=None), Thresholds()).behind is None


@pytest.mark.parametrize(
    ("changes", "is_missing"),
    [
        ({"watched": {**STILL, "idle_for": 5}}, True),
        ({"watched": {**STILL, "idle_for": -1}}, False),
        ({"watched": {**STILL, "idle_for": 10**10}}, False),
        ({"watched": {}}, False),
        ({"watched": {**STILL, **MOVING}}, False),
        ({"watched": STILL, "probed": ProbeResult(disconnected="one/L")}, False),
    ],
)
def test_an_unbound_durable_lacks_its_grant_only_if_the_source_connected_while_it_was_watched(changes, is_missing):
    missing = judged(consumer={"push_bound": False}, **changes).missing
    assert missing == (MissingGrant(GRANTS["delivery"], where=GRANTS["delivery"].where),) * is_missing


@pytest.mark.parametrize("change", [{"ack_policy": "all"}, {"ack_policy": "none"}, {"deliver_subject": "A"}])
def test_a_durable_that_does_not_fit_its_source_is_named(change):
    judgement = judged(consumer={"config": change})
    assert judgement.cause == "durable_mismatch"
    assert judgement.reason.startswith(f"The durable {LINK.durable.name} ")


@pytest.mark.parametrize(
    "changes",
    [
        {"ends": {"consumer": None}},
        {"consumer": {"config": {"filter_subjects": ["up.b"], "metadata": {"leafwright.copy": "hub/A/C-up"}}}},
    ],
)
def test_a_missing_or_edited_durable_is_named(changes):
    assert judged(**changes).reason.startswith(f"The durable {LINK.durable.name} ")


def test_only_a_dead_source_with_its_own_domains_prefix_is_blamed_for_that():
    def own(domain, **watched):
        return judged(
            ends={"source": {**PLAIN, "external": {"api": f"$JS.{domain}.API"}}}, watched={**STILL, **watched}
        )

    assert own("hub", ever_active=False).reason == "The source's prefix $JS.hub.API names its own server's domain."
    assert [own("hub").cause, own("edge", ever_active=False).cause] == ["silent", "silent"]


@pytest.mark.parametrize("origin", [{"sources": [PLAIN]}, {"subject_transform": {"src": "up.>", "dest": "other"}}])
def test_a_filter_may_match_what_an_origin_copies_or_transforms(origin):
    assert outcome(consumer={"config": {"filter_subjects": ["other"]}}, origin=origin) == "caught_up"


@pytest.mark.parametrize(
    ("sends_v2", "minor", "is_too_old"), [(True, 12, True), (True, 14, False), (True, 15, False), (False, 12, False)]
)
def test_only_a_reader_before_2_14_cannot_read_v2_subjects(sends_v2, minor, is_too_old):
    judgement = judged(origin_sends_v2=sends_v2, ends={"copy_account": AccountSnapshot(Version(2, minor))})
    assert (f"the copy's server ({Version(2, minor)}) cannot read" in judgement.reason) is is_too_old
    assert judgement.cause == ("reader_too_old" if is_too_old else "")


@pytest.mark.parametrize(("refusal", "beginning"), [("", "Check the network"), ("its login", "Deploy the leaf")])
def test_a_leaf_that_is_refused_gets_other_advice_than_one_that_is_away(refusal, beginning):
    assert judged(probed=ProbeResult(disconnected="one/L", refusal=refusal)).fix.startswith(beginning)


def test_a_gap_fails_by_a_threshold_that_was_read_from_json():
    assert outcome(history={"lost": 3}, thresholds={"on_gap": "fail"}) == "gap"


@pytest.mark.parametrize(
    ("config", "verdict"),
    [
        ({}, "caught_up"),
        ({"max_msgs": 10}, "caught_up"),
        ({"max_msgs": 11, "max_bytes": 10**9, "discard": "new"}, "caught_up"),
        ({"max_msgs": 10, "discard": "new"}, "stalled"),
        ({"max_bytes": 1001, "discard": "new"}, "stalled"),
        ({"mirror": LINK.source}, "stalled"),
    ],
)
def test_a_delivered_message_counts_as_a_dropped_duplicate_only_if_the_copy_could_have_stored_it(config, verdict):
    acknowledged = {"ack_floor": {"stream_seq": 11, "consumer_seq": 11}, "num_pending": 0, "num_ack_pending": 0}
    found = evidence(peeked=Peeked(next_sequence=11, next_has_id=True), consumer=acknowledged)
    copy = found.ends.copy
    copy["config"].update(config, duplicate_window=10**9)
    copy["state"]["bytes"] = 1000
    assert judge(found, Thresholds()).verdict == verdict


@pytest.mark.parametrize(("version", "verdict"), [(Version(2, 12, 5), "stalled"), (Version(2, 12, 6), "caught_up")])
def test_an_older_source_that_was_delivered_a_duplicate_is_stuck_at_it(version, verdict):
    acknowledged = {"ack_floor": {"stream_seq": 11, "consumer_seq": 11}, "num_pending": 0, "num_ack_pending": 0}
    ends = {"copy_account": AccountSnapshot(version, domain="hub")}
    found = evidence(ends, peeked=Peeked(next_sequence=11, next_has_id=True), consumer=acknowledged)
    found.ends.copy["config"]["duplicate_window"] = 10**9
    assert judge(found, Thresholds()).verdict == verdict
