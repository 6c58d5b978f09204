"""Rounds of work on JetStream, told as the lines of a plan."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import DeployPlan, net_changes
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.described import describe
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.plan_lines import change_lines
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.running import Running

ENDS = "one/L/O-up -> hub/A/C-up"


def next_round(estate):
    planner = estate.planner()
    return describe(compile_topology(estate.declared), estate.sites.live(), planner.plan, planner.relinking.recopied)


def planned_lines(estate):
    """The lines of the first round, which all rounds together have to come to."""
    plan, done = DeployPlan.of([next_round(estate)]), []
    while changes := next_round(estate):
        done = net_changes([*done, *changes])
        estate.deploy()
    assert DeployPlan.of([done]).digest == plan.digest
    return [" ".join(line.split()) for line in change_lines(plan.changes, {})]


@pytest.mark.parametrize(
    ("edit", "line"),
    [
        ({"consumer": "durable"}, f"~ link up {ENDS}; consumer ephemeral -> durable"),
        (
            {"filter_subjects": "up.a", "on_change": "continue"},
            f"~ link up {ENDS}; filter_subjects unset -> [up.a]",
        ),
        (
            {"filter_subjects": "up.a", "allow": "recopy"},
            f"~ link up {ENDS}; filter_subjects unset -> [up.a]; copies its origin's history again",
        ),
        ({"state": "absent"}, f"- link up {ENDS}"),
    ],
)
def test_a_change_to_a_link_is_one_line_however_many_rounds_it_takes(edit, line):
    estate = Running()
    estate.link.update(edit)
    assert planned_lines(estate) == [line]


def test_a_link_that_was_moved_does_not_differ_from_its_declaration():
    estate = Running(filter_subjects="up.a")
    for subjects in ("up.>", "up.a"):
        estate.link.update(filter_subjects=subjects, on_change="continue")
        planned_lines(estate)
    estate.declared["links"]["sales"] = estate.declared["links"].pop("up")
    assert planned_lines(estate) == [f"~ link sales {ENDS}; name up -> sales"]


def test_a_lost_origin_is_created_without_the_sequence_that_traffic_decides():
    estate = Running("workqueue")
    estate.wipe("one")
    assert planned_lines(estate) == [
        "+ stream one/L/O-up retention workqueue, subjects [up.>]",
        f"~ link up {ENDS}; repair",
    ]


def test_streams_buckets_and_consumers_are_told_in_the_users_words():
    estate = Running()
    estate.declared["streams"]["hub/A/C-up"].update(max_age="2160h", max_bytes="2GiB", metadata={"team": "x"})
    estate.declared["buckets"] = {"hub/B/prices": {"history": 5, "ttl": "1h", "max_value_size": "10K"}}
    estate.declared["consumers"] = {"hub/A/C-up/billing": {"backoff": ["1s", "90s"], "max_deliver": -1}}
    assert planned_lines(estate) == [
        "~ stream hub/A/C-up max_age unset -> 90d, max_bytes unlimited -> 2GiB, metadata.team unset -> x",
        "+ bucket hub/B/prices ttl 1h, max_value_size 10K, history 5",
        "+ consumer hub/A/C-up/billing backoff [1s, 1m30s], max_deliver unlimited",
    ]


def test_what_a_change_destroys_is_counted():
    estate = Running()
    estate.declared["streams"]["hub/A/C-up"].update(max_msgs=60, allow="truncate")
    assert planned_lines(estate) == ["~ stream hub/A/C-up max_msgs unlimited -> 60; destroys 40 messages"]


@pytest.mark.parametrize(
    ("edit", "names_life", "needs_consent"),
    [
        ({"state": "absent"}, True, False),
        ({"max_msgs": 60, "allow": "truncate"}, True, True),
        ({"storage": "memory", "allow": "recreate"}, True, True),
        ({"max_msgs": 600}, True, False),
        ({"description": "sales", "allow": "truncate"}, False, False),
    ],
)
def test_a_change_that_can_destroy_messages_names_its_streams_life(edit, names_life, needs_consent):
    estate = Running()
    estate.declared["streams"]["hub/A/OLD"] = {"subjects": ["old"]}
    estate.deploy()
    old = estate.sites.accounts[Place("hub", "A")].streams["OLD"]
    old.publish(100)
    estate.declared["streams"]["hub/A/OLD"].update(edit)
    (change,) = next_round(estate)
    assert change.life == (old.info()["created"] if names_life else None)
    assert change.needs_consent is needs_consent
