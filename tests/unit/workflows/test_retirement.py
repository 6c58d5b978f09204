"""A retired site's origins are closed and drained, and only then do their durables go."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.retirement import retire_links
from tests.support.topologies import add_link, hub_and_leaves

ORIGIN, COPY = "one/L/O-up", "hub/A/C-up"


@pytest.fixture
def sites(deploy_in_memory):
    """A retired leaf whose outbox has five messages, of which the hub has copied three."""
    declared = {"sites": hub_and_leaves(["shops"])}
    declared["sites"]["shops"].update(hosts=None, each=["one"])
    add_link(declared, "up", "shops/L", "hub/A", consumer="durable")
    sites = deploy_in_memory(declared)
    sites.publish("one/L", "up.x", 5)
    sites.stream(COPY).copy(sites.stream(ORIGIN), [1, 2, 3])
    declared["sites"]["shops"]["retired"] = ["one"]
    return sites


def retire(sites, timeout=5 * SECOND, writable=("hub",)):
    return retire_links(sites.topology, sites, writable, timeout)


def copy_the_rest(sites):
    origin, copy = sites.stream(ORIGIN), sites.stream(COPY)
    copy.copy(origin, range(copy.last_seq + 1, origin.last_seq + 1))


def test_the_origin_is_closed_before_it_drains_and_then_its_durable_goes(sites):
    taken = []

    def publish_and_copy():
        taken.append(sites.publish("one/L", "up.x"))
        copy_the_rest(sites)

    sites.while_waiting = publish_and_copy
    result = retire(sites)
    assert (taken, result.warnings) == ([0], [])
    assert [(one.action, one.address) for one in result.changes] == [("update", ORIGIN)]
    assert sites.numbers(COPY) == sites.numbers(ORIGIN) == [1, 2, 3, 4, 5]
    assert sites.stream(ORIGIN).consumers == {}


def test_a_durable_with_a_backlog_stays(sites):
    assert retire(sites).warnings == [f"links.up: {ORIGIN} is left with 2 messages that {COPY} never got."]
    assert len(sites.stream(ORIGIN).consumers) == 1


def test_a_durable_stays_while_its_copy_cannot_be_asked(sites):
    copy_the_rest(sites)
    sites.offline = {"hub"}
    assert "is left with 5 messages" in retire(sites).warnings[0]
    assert len(sites.stream(ORIGIN).consumers) == 1


def test_a_forecast_writes_nothing(sites):
    copy_the_rest(sites)
    assert [one.address for one in retire(sites, timeout=None).changes] == [ORIGIN]
    assert sites.writes == []


def test_a_second_run_changes_nothing(sites):
    copy_the_rest(sites)
    retire(sites)
    sites.writes.clear()
    assert (retire(sites).changes, sites.writes) == ([], [])


def test_a_retired_site_that_is_offline_gets_a_warning(sites):
    sites.offline = {"one"}
    (warning,) = retire(sites).warnings
    assert (f"{ORIGIN} cannot be asked" in warning, sites.writes) == (True, [])


def test_an_origin_that_is_not_managed_is_left_open_with_its_durable(sites):
    copy_the_rest(sites)
    sites.declared["streams"]["shops/L/O-up"]["managed"] = False
    assert (retire(sites).changes, sites.writes) == ([], [])


def test_a_link_outside_the_run_is_left_alone(sites):
    assert (retire(sites, writable=()).changes, sites.writes) == ([], [])


def test_an_origin_stays_open_when_only_its_copys_site_retires(sites):
    sites.declared["sites"]["shops"]["retired"] = []
    add_link(sites.declared, "down", "hub/A", "shops/L", consumer="durable")
    sites.deploy()
    sites.declared["sites"]["shops"]["retired"] = ["one"]
    retire(sites)
    assert sites.publish("hub/A", "down.x") == 1
