"""When an old primary may be deleted, and what a plan says of a switch."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import PlanEntry
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import work
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.losses import Loss
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.warrants import Consent, HeldElsewhere
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import carrying, switch_changes
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.carrying import Carried
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.stakes import Stakes
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.tails import Tail, TailProgress
from tests.support.stored import stamp
from tests.unit.infos import consumer, held, span
from tests.unit.pairs import NEW, OFFLINE, OLD, TOPOLOGY, fenced, mirror, pair, promoted, switched, taking

CONSENTING, _LINK = switched(old={"allow": ["recreate"]})
PLANNED, REJOINING = pair(mirror(), taking(created=3)), pair(promoted("10 alone"), taking(created=3))
PROOF, CONSENT = HeldElsewhere("dr/L/ALL", stamp(3), 10), Consent("allow: [recreate]", stamp(3))


def stakes(old=range(1, 11), new=range(1, 11), parted_at=10, unsent=(), **limits):
    return Stakes(held(old, created=3), held(new, **limits), parted_at, Tail(TailProgress("life"), list(unsent)))


EQUAL, SHORT, UNSENT = stakes(), stakes(new=span(7, 10)), stakes(old=span(1, 12), unsent=[11, 12])


def lines(ends, measured, topology=TOPOLOGY):
    return list(switch_changes.switch_changes(topology, ends, measured))


def actions(*arguments):
    return [(one.action, one.address) for one in lines(*arguments)]


@pytest.mark.parametrize(
    ("primary", "measured", "without_consent", "with_consent"),
    [
        (mirror(), EQUAL, PROOF, PROOF),
        (promoted("10 equal"), EQUAL, PROOF, PROOF),
        (promoted("10 aligned"), EQUAL, PROOF, PROOF),
        (promoted("10 equal"), SHORT, None, CONSENT),
        (promoted("10 alone"), EQUAL, None, CONSENT),
        (taking(), EQUAL, None, CONSENT),
        (promoted("10 equal"), UNSENT, None, None),
    ],
)
def test_the_old_primary_goes_only_on_proof_or_consent_and_never_with_a_tail(
    primary, measured, without_consent, with_consent
):
    ends = pair(primary, fenced())
    assert switch_changes.warrant_to_delete(TOPOLOGY, ends, measured) == without_consent
    assert switch_changes.warrant_to_delete(CONSENTING, ends, measured) == with_consent


def test_consent_on_the_new_primary_does_not_cover_the_old_one():
    topology, _link = switched(new={"allow": ["recreate"]})
    assert switch_changes.warrant_to_delete(topology, REJOINING, EQUAL) is None


def test_a_planned_switch_promotes_and_recreates():
    assert lines(PLANNED, UNSENT) == [
        PlanEntry("promote", "stream", str(NEW), reasons=("takes over from hub/A/ALL",)),
        PlanEntry(
            "recreate", "stream", str(OLD), reasons=("is fenced, and becomes the mirror of dr/L/ALL",), life=stamp(3)
        ),
    ]


def test_the_plan_counts_what_is_destroyed_and_what_comes_back():
    promotion, demotion = lines(PLANNED, stakes(old=span(1, 8), new=span(4, 10)), CONSENTING)
    assert (promotion.note, demotion.destroys) == ("keeps 2 messages that hub/A/ALL no longer has", 3)


@pytest.mark.parametrize(
    ("ends", "measured", "topology", "expected"),
    [
        (PLANNED, SHORT, TOPOLOGY, [("promote", str(NEW)), ("fence", str(OLD))]),
        (pair(mirror(), OFFLINE), None, CONSENTING, [("promote", str(NEW))]),
        (REJOINING, EQUAL, TOPOLOGY, [("fence", str(OLD))]),
        (REJOINING, SHORT, CONSENTING, [("recreate", str(OLD))]),
        (pair(promoted("10 alone"), fenced()), EQUAL, TOPOLOGY, []),
        (pair(promoted("10 equal"), None, noted={"kind": work.MIRROR}), None, TOPOLOGY, [("create", str(OLD))]),
    ],
)
def test_the_lines_of_each_stage(ends, measured, topology, expected):
    assert actions(ends, measured, topology) == expected


def test_each_consumers_line_says_where_it_goes_on():
    topology, link = switched(consumers={f"{OLD}/fresh": {}})
    standby = mirror(marks=carrying.checkpoint_marks({}, {"billing": Carried(4, {})}))
    assert [one.reasons for one in lines(pair(standby, OFFLINE, link=link), None, topology)] == [
        ("takes over alone, since hub/A/ALL is offline or gone",),
        ("goes on from the start",),
        ("goes on from its checkpoint",),
    ]


@pytest.mark.parametrize(
    ("primary", "measured", "note"),
    [
        (mirror(), UNSENT, ""),
        (mirror(), stakes(old=span(1, 12), parted_at=9), "gets 3 messages again"),
        (promoted("10 alone"), UNSENT, "gets 2 messages again"),
    ],
)
def test_the_plan_foresees_what_a_consumer_gets_again(primary, measured, note):
    ends = pair(primary, taking(holds=span(1, 12)), [consumer(delivered=12)])
    (line,) = [one for one in lines(ends, measured) if one.kind == "consumer"]
    assert (line.reasons, line.note) == (("goes on from hub/A/ALL",), note)


def test_the_run_warns_of_acknowledged_messages_that_come_again():
    ends = pair(mirror(), taking(), [consumer(delivered=9, floor=2, waiting=1), consumer("audit", delivered=9)])
    assert switch_changes.redeliveries(TOPOLOGY, ends, 10) == {"billing": Loss(6)}
    (warning,) = switch_changes.redelivery_warnings(TOPOLOGY, ends, 10)
    assert warning.startswith("Consumer billing gets 6 messages again at dr/L/ALL")
    assert switch_changes.redeliveries(TOPOLOGY, pair(mirror(), None), 10) == {}


@pytest.mark.parametrize(
    ("ends", "measured", "expected"),
    [
        (PLANNED, EQUAL, {"in": "suspend", "out": "repair"}),
        (PLANNED, SHORT, {"in": "suspend", "out": "suspend"}),
        (pair(promoted("10 equal"), fenced()), EQUAL, {"out": "repair"}),
        (REJOINING, EQUAL, {}),
    ],
)
def test_other_links_of_the_old_primary_are_repaired_or_wait(ends, measured, expected):
    streams = {f"{place}/{name}": {"subjects": [name]} for place in ("hub/A", "dr/L") for name in ("AA", "ZZ", "GONE")}
    links = {
        "in": {"from": "hub/A/AA", "to": str(OLD)},
        "out": {"from": str(OLD), "to": "hub/A/ZZ"},
        "gone": {"from": str(OLD), "to": "hub/A/GONE", "state": "absent"},
        "apart": {"from": "hub/A/GONE", "to": "dr/L/AA"},
        "aside": {"from": "dr/L/GONE", "to": "dr/L/ZZ"},
    }
    topology, _link = switched(streams=streams, links=links)
    assert {one.address: one.action for one in lines(ends, measured, topology) if one.kind == "link"} == expected


def test_the_final_count_replaces_the_forecast_for_the_old_primary_alone():
    others = [PlanEntry("recreate", "stream", name) for name in ("dr/L/OTHER", "hub/A/OTHER")]
    others.append(PlanEntry("update", "stream", str(OLD)))
    (fence,) = lines(REJOINING, EQUAL)
    (forecast,) = lines(REJOINING, EQUAL, CONSENTING)
    (final,) = lines(REJOINING, SHORT, CONSENTING)
    for before in ([], [fence], [forecast]):
        assert switch_changes.with_final_demotion(TOPOLOGY, REJOINING, SHORT, [*others, *before]) == [*others, final]
    assert switch_changes.with_fence_for_demotion(TOPOLOGY, REJOINING, [*others, forecast]) == [*others, fence]


def test_a_switch_that_loses_messages_is_refused_with_their_count_unless_there_is_consent():
    refusal = switch_changes.refusal_to_switch(TOPOLOGY, PLANNED, SHORT)
    assert refusal.startswith("a switch would delete 6 messages (sequences 1-6) of the 10 in hub/A/ALL")
    assert switch_changes.refusal_to_switch(CONSENTING, PLANNED, SHORT) == ""
    assert switch_changes.refusal_to_switch(TOPOLOGY, PLANNED, UNSENT) == ""


def test_consent_does_not_help_a_standby_that_has_no_room_for_the_tail():
    full = stakes(old=span(1, 12), unsent=[11, 12], max_msgs=11, discard="new")
    assert "has no room for 1 message of hub/A/ALL" in switch_changes.refusal_to_switch(CONSENTING, PLANNED, full)


@pytest.mark.parametrize(
    ("measured", "cost"),
    [(EQUAL, "dr/L/ALL holds all of them."), (UNSENT, "dr/L/ALL gets all of them."), (SHORT, "That loses 6 messages")],
)
def test_the_request_for_consent_says_what_it_costs(measured, cost):
    assert cost in switch_changes.consent_wanted(TOPOLOGY, REJOINING, measured)


@pytest.mark.parametrize(("refusal", "said"), [("too large.", "too large."), ("", "they could not be read.")])
def test_a_refused_tail_is_told_with_the_servers_words(refusal, said):
    assert f"2 messages that dr/L/ALL has not taken: {said}" in switch_changes.tail_refused(REJOINING, UNSENT, refusal)
