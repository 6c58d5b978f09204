"""When a roll stops, when a refused reload may become a restart, and how often a run may be overtaken."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import rollout_rules
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.messages import Proposal
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import DeployPlan, PlanEntry
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host

HOST = Host("a", "a.example", allow_restart=True)
RESTART = Proposal("restart", reasons=("it refused the reload",))


class Node:
    """A node whose cluster has these faults before its restart and after it."""

    name = "a"

    def __init__(self, before="", after="", done=RESTART):
        self.calls = []
        self._faults = [before, after]
        self._done = done

    def cluster_faults(self):
        self.calls.append("wait")
        return self._faults.pop(0)

    def restart(self):
        self.calls.append("restart")
        return self._done

    def roll_back(self):
        self.calls.append("roll_back")
        return "The old config is back."

    def settle(self):
        self.calls.append("settle")


def test_a_node_forgets_its_way_back_only_once_it_has_rejoined():
    node = Node()
    assert rollout_rules.roll(node, "") == RESTART
    assert node.calls == ["wait", "restart", "wait", "settle"]


@pytest.mark.parametrize(
    ("faults", "halted_at", "calls", "message"),
    [
        ({}, "b", [], "a stays as it is, since the roll stopped at b."),
        ({"before": "c is down"}, "", ["wait"], "a stays as it is, since its cluster is degraded: c is down."),
        (
            {"after": "a lags"},
            "",
            ["wait", "restart", "wait", "roll_back"],
            "a did not rejoin its cluster: a lags. The old config is back.",
        ),
    ],
)
def test_a_roll_that_stops_leaves_the_node_on_its_old_config(faults, halted_at, calls, message):
    node = Node(**faults)
    with pytest.raises(Failure) as raised:
        rollout_rules.roll(node, halted_at)
    assert (node.calls, str(raised.value)) == (calls, message)


def test_an_overtaken_node_is_neither_awaited_nor_rolled_back():
    node = Node(after="a lags", done=None)
    assert rollout_rules.roll(node, "") is None
    assert node.calls == ["wait", "restart", "settle"]


def plan_with(action, host):
    return DeployPlan([PlanEntry(action, "server", host)])


@pytest.mark.parametrize(
    ("settings", "approved", "is_blank", "may"),
    [
        ({}, None, False, True),
        ({"allow_restart": False}, None, False, False),
        ({"service": "container"}, None, False, False),
        ({"service": "container", "restart_command": "up"}, None, False, True),
        ({}, None, True, False),
        ({}, plan_with("restart", "a"), False, True),
        ({}, plan_with("reload", "a"), False, False),
        ({}, plan_with("restart", "b"), False, False),
        ({}, DeployPlan(), False, False),
    ],
)
def test_falling_back_on_a_restart_takes_consent_a_way_to_restart_and_a_plan_that_has_it(
    settings, approved, is_blank, may
):
    assert rollout_rules.may_fall_back(replace(HOST, **settings), approved, is_blank) is may


@pytest.mark.parametrize(
    ("settings", "way"),
    [
        ({"allow_restart": False}, "set nats_server_allow_restart"),
        ({}, "deploy without nats_approved_plan"),
        ({"service": "container"}, "set nats_server_restart_command and nats_server_allow_restart"),
    ],
)
def test_a_refused_fall_back_names_what_would_allow_it(settings, way):
    with pytest.raises(Failure, match=f"^a: it refused the reload. Its old config is back.*: {way} to consent"):
        rollout_rules.require_consent_to_fall_back(replace(HOST, **settings), Proposal("reload"), RESTART, False)


@pytest.mark.parametrize(
    ("proposed", "answer", "may"),
    [("reload", "reload", False), ("restart", "restart", False), ("reload", "restart", True)],
)
def test_only_a_restart_that_nobody_has_cleared_is_refused(proposed, answer, may):
    assert rollout_rules.require_consent_to_fall_back(HOST, Proposal(proposed), Proposal(answer), may) is None


def test_a_run_gives_up_at_the_tenth_overtaken_pass_in_a_row():
    assert rollout_rules.count_overtaken_passes("a", 8) == 9
    assert rollout_rules.count_overtaken_passes("", 9) == 0
    with pytest.raises(Failure, match="a: its config changed under 10 plans in a row"):
        rollout_rules.count_overtaken_passes("a", 9)
