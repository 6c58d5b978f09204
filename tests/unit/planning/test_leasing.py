"""The streams on which a round of a deploy needs a lease."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import work
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import leasing
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.plan import (
    JetStreamPlan,
    Phase,
    Step,
    Wave,
)
from tests.support.stored import stamp
from tests.unit.infos import account, stream
from tests.unit.pairs import LINK, NEW, OLD, TOPOLOGY

RESTORE = {"kind": work.RESTORE, "life": stamp(0), "sha256": "abc"}


def test_a_recreated_stream_is_leased():
    other = OLD._replace(name="OTHER")
    assert leasing.streams_to_lease(TOPOLOGY, JetStreamPlan(replaced=[other]), {}, ["hub"]) == {other}


@pytest.mark.parametrize("end", [OLD, NEW])
@pytest.mark.parametrize(
    ("api", "is_leased"),
    [
        ("STREAM.UPDATE.ALL", True),
        ("STREAM.UPDATE.OTHER", False),
        ("STREAM.CREATE.ALL", False),
        ("CONSUMER.DELETE.ALL.billing", False),
    ],
)
def test_an_end_of_a_standby_link_is_leased_for_an_update(end, api, is_leased):
    plan = JetStreamPlan()
    plan.add(Wave(Phase.UPDATE), end.place, Step("a step", api))
    assert leasing.streams_to_lease(TOPOLOGY, plan, {}, ["hub", "dr"]) == ({end} if is_leased else set())


@pytest.mark.parametrize(
    ("name", "holders", "writable", "is_leased"),
    [("ALL", 1, "hub", True), ("THEIRS", 0, "hub", True), ("THEIRS", 1, "hub", False), ("ALL", 0, "dr", False)],
)
def test_a_work_record_is_leased_unless_it_is_another_runs_on_another_stream(name, holders, writable, is_leased):
    live = {OLD.place: replace(account(), work={name: stream(state={"consumer_count": holders})})}
    expected = {OLD._replace(name=name)} if is_leased else set()
    assert leasing.streams_to_lease(TOPOLOGY, JetStreamPlan(), live, [writable]) == expected


@pytest.mark.parametrize(
    ("info", "noted", "expected"),
    [
        (None, None, True),
        (None, {"kind": work.MIRROR}, False),
        (stream(), {"kind": work.MIRROR}, True),
        (None, RESTORE, False),
        (stream(), RESTORE, True),
    ],
)
def test_a_record_can_go_only_when_its_work_is_done_or_was_never_begun(info, noted, expected):
    assert leasing.has_nothing_unfinished(account(info, noted=noted), "ALL") is expected


@pytest.mark.parametrize(
    ("fleet", "writable", "leased"), [("", ["hub", "dr"], NEW), ("shops", ["hub", "dr"], OLD), ("shops", ["dr"], NEW)]
)
def test_a_reset_leases_the_links_origin_or_the_copy_that_a_fleet_shares(fleet, writable, leased):
    topology = replace(TOPOLOGY, sites={**TOPOLOGY.sites, "dr": replace(TOPOLOGY.sites["dr"], fleet=fleet)})
    live = {end.place: account() for end in (OLD, NEW)}
    assert leasing.streams_to_lease(topology, JetStreamPlan(reset_links=[LINK]), live, writable) == {leased}
