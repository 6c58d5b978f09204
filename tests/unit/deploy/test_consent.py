"""When a host may restart, and whether it waits for its cluster."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import consent
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.messages import Proposal
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host

HOSTS = {name: Host(name, "127.0.0.1") for name in ("a", "b", "c")}
CLUSTER = compile_topology({"sites": {"hub": {"hosts": list(HOSTS), "accounts": ["A"]}}}).sites["hub"]
RESTART = Proposal("restart", ("its port changes",))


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
    assert consent.steps_of(RESTART, is_rolled=True) == ("roll",)
    assert consent.cluster_to_wait_for(CLUSTER, "a", {**HOSTS, "a": replace(HOSTS["a"], rolling=False)}) == ()
    assert consent.steps_of(RESTART, is_rolled=False) == ("restart",)
