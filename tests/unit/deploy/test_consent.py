"""When a host may restart, and whether it waits for its cluster."""

import json
from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import consent, rollout_rules
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.messages import Proposal
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host

HOSTS = {name: Host(name, "127.0.0.1") for name in ("a", "b", "c")}
CLUSTER = compile_topology({"sites": {"hub": {"hosts": list(HOSTS), "accounts": ["A"]}}}).sites["hub"]
RESTART = Proposal("restart", ("its port changes",))
RECONNECT = Proposal("reload", reconnect=(("A", "one"),))
ACTIONS = ("none", "write", "start", "reload", "restart")


def refusals(host, proposal, is_rolled):
    problems = Problems()
    consent.check(CLUSTER, host, proposal, is_rolled, True, problems)
    return list(problems.errors)


@pytest.mark.parametrize("is_rolled", [False, True])
def test_a_restart_needs_consent_and_a_reload_does_not(is_rolled):
    assert refusals(HOSTS["a"], RESTART, is_rolled) == [
        "a: this needs a restart, because its port changes. Set nats_server_allow_restart to consent."
    ]
    assert refusals(replace(HOSTS["a"], allow_restart=True), RESTART, is_rolled) == []
    assert refusals(HOSTS["a"], Proposal("reload"), is_rolled) == []


def test_a_cluster_restarts_one_node_at_a_time_unless_rolling_is_off():
    assert consent.cluster_to_wait_for(CLUSTER, "a", HOSTS) == ("a", "b", "c")
    assert rollout_rules.steps_of(RESTART, is_rolled=True) == ("roll",)
    assert consent.cluster_to_wait_for(CLUSTER, "a", {**HOSTS, "a": replace(HOSTS["a"], rolling=False)}) == ()
    assert rollout_rules.steps_of(RESTART, is_rolled=False) == ("restart",)


def checked(proposal, is_rolled=False, has_system_login=True, hosts=3, **settings):
    problems = Problems()
    site = replace(CLUSTER, hosts=CLUSTER.hosts[:hosts])
    host = replace(HOSTS["a"], **{"allow_restart": True, **settings})
    # A proposal comes from its host as JSON.
    proposal = replace(proposal, action=json.loads(json.dumps(proposal.action)))
    consent.check(site, host, proposal, is_rolled, has_system_login, problems)
    return problems


@pytest.mark.parametrize("action", ACTIONS)
def test_only_a_restart_needs_consent_or_is_rolled(action):
    assert bool(checked(Proposal(action), allow_restart=False).errors) is (action == "restart")
    steps = rollout_rules.steps_of(Proposal(json.loads(json.dumps(action))), is_rolled=True)
    assert steps == (("roll",) if action == "restart" else ("reload",))


@pytest.mark.parametrize(
    ("action", "is_rolled", "steps"),
    [
        ("start", True, ("reload", "start_again")),
        ("restart", False, ("restart", "start_again")),
        ("restart", True, ("roll",)),
    ],
)
def test_a_node_that_may_be_mute_is_checked_once_all_have_started_unless_its_roll_does_that(action, is_rolled, steps):
    assert rollout_rules.steps_of(Proposal(action, may_be_mute="a"), is_rolled) == steps


def test_leaves_reconnect_after_the_reload():
    assert rollout_rules.steps_of(RECONNECT, is_rolled=False) == ("reload", "reconnect")


@pytest.mark.parametrize(("hosts", "awaited"), [(1, ()), (2, ("a", "")), (3, ("a", "", "c"))])
def test_a_cluster_begins_at_two_nodes_and_a_hand_written_one_is_only_counted(hosts, awaited):
    site = replace(CLUSTER, hosts=CLUSTER.hosts[:hosts])
    assert consent.cluster_to_wait_for(site, "a", {**HOSTS, "b": replace(HOSTS["b"], config_mode="splice")}) == awaited


@pytest.mark.parametrize("action", ACTIONS)
def test_a_container_starts_only_by_the_users_command(action):
    errors = checked(Proposal(action), service="container").errors
    assert ["nats_server_restart_command" in error for error in errors] == [True] * (action in ("start", "restart"))


@pytest.mark.parametrize(
    ("proposal", "is_rolled", "need"),
    [
        (RECONNECT, False, "reconnect its leaves"),
        (RESTART, True, "roll its cluster"),
        (RESTART, False, ""),
        (Proposal("reload"), True, ""),
    ],
)
def test_reconnecting_and_rolling_need_the_system_account(proposal, is_rolled, need):
    said = f"a: it takes the system account to {need}. List nats_credentials.accounts.{CLUSTER.system}."
    assert checked(proposal, is_rolled, has_system_login=False).errors == ((said,) if need else ())
    assert checked(proposal, is_rolled).errors == ()


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("is_rolled", [False, True])
def test_a_restart_that_empties_memory_streams_is_warned_of(action, is_rolled):
    warned = ("The restart of a empties its memory streams (50 bytes).",) * (action == "restart" and not is_rolled)
    assert checked(Proposal(action, memory_bytes=50), is_rolled).warnings == warned
    assert checked(Proposal(action), is_rolled).warnings == ()


@pytest.mark.parametrize("action", ACTIONS)
def test_a_reload_that_adds_an_account_to_a_cluster_is_warned_of(action):
    warned = [hosts for hosts in (0, 1, 2, 3) if checked(Proposal(action, new_accounts=("B",)), hosts=hosts).warnings]
    assert warned == ([2, 3] if action == "reload" else [])


def test_a_config_that_someone_else_has_to_load_is_warned_of():
    (warning,) = checked(Proposal("write", ("its port changes",), waiting=True)).warnings
    assert warning.startswith("a does not run its config yet (its port changes)")
