"""A fleet's healthy links share one line, and any link with something to say keeps its own."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports import as_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.model import VerifyReport, link_entry
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Judgement
from tests.support.topologies import add_link, hub_and_leaves


def lines(members, links=("up",), **of_first):
    """The lines for a fleet's links. All are caught up, except for what is given of the first."""
    declared = {"sites": hub_and_leaves(["shops"])}
    declared["sites"]["shops"].update(hosts=None, each=[f"shop{number}" for number in range(members)])
    for name in links:
        add_link(declared, name, "shops/L", "hub/A")
    topology = compile_topology(declared, list)
    entries = [link_entry(link, Judgement("caught_up", "Its reason."), ok=True) for link in topology.links]
    entries[0].update(of_first)
    report = VerifyReport(entries).for_people(topology.streams.values())
    return [" ".join(line.split()) for line in as_text.lines(report)]


def test_up_to_three_members_are_listed():
    assert lines(3) == [f"up caught_up shop{number}/L/O-up -> hub/A/C-up" for number in range(3)]


def test_more_members_share_one_line_for_each_link():
    assert lines(4, links=("up", "logs")) == [
        "logs caught_up 4 sites/L/O-logs -> hub/A/C-logs",
        "up caught_up 4 sites/L/O-up -> hub/A/C-up",
    ]


@pytest.mark.parametrize(
    ("of_first", "line"),
    [
        ({"verdict": "stalled", "ok": False, "behind": 7}, "stalled shop0/L/O-up -> hub/A/C-up 7 behind. Its reason."),
        ({"verdict": "unreachable"}, "unreachable shop0/L/O-up -> hub/A/C-up Its reason."),
        ({"lost": 2}, "caught_up shop0/L/O-up -> hub/A/C-up Its reason."),
    ],
)
def test_a_member_that_fails_is_excused_or_has_lost_messages_keeps_its_own_line(of_first, line):
    own, others = lines(5, **of_first)
    assert own == f"up {line}"
    assert others == "up caught_up 4 sites/L/O-up -> hub/A/C-up"
