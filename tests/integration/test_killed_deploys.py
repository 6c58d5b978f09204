"""A deploy that is killed in any of its tasks leaves no secret behind, and the next deploy completes it."""

import itertools
import random
import signal

import pytest

from tests.support.client import LOAD
from tests.support.estate import SECRET, derived_password
from tests.support.killing import killed_in_task
from tests.support.topologies import add_link, hub_and_leaves


def test_a_terminated_deploy_leaves_no_secret_in_its_records(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    assert "Validate the config" in killed_in_task(estate, 3, 0, signal.SIGTERM)
    records = list(estate.directory.glob("ansible-home/tmp/*/leafwright-nats/*/*"))
    assert len(records) >= 4
    for secret in (SECRET, derived_password("account/hub/A")):
        assert not [path for path in records if secret.encode() in path.read_bytes()]


@pytest.mark.matrix
@pytest.mark.parametrize("run_on", ["controller", "host"])
def test_a_kill_in_each_task_is_completed_by_the_next_run(estate, run_on):
    """Each deploy has a host to inspect, a reload, a reconnect, a restart, a roll and a new link."""
    estate.topology = {"sites": hub_and_leaves()}
    estate.topology["sites"]["hub"]["hosts"] = ["hub1", "hub2", "hub3"]
    estate.topology["sites"]["one"]["run_on"] = run_on
    estate.variables.update(nats_server_allow_restart=True, nats_verify_timeout=150)
    estate.deploy()
    rng = random.Random(run_on)
    tasks = []
    for number in itertools.count():
        add_link(estate.topology, f"up{number}", "one/L", "hub/B")
        estate.topology["streams"][f"hub/B/C-up{number}"]["num_replicas"] = 3
        for host in ("hub1", "two"):
            estate.host(
                host, nats_server_settings={"lame_duck_grace_period": "1s", "max_subscriptions": 90_000 + number}
            )
        task = killed_in_task(estate, number, rng.uniform(0.1, 0.9))
        if not task:
            break
        tasks.append(task)
        estate.deploy()
        assert not estate.deploy().changed, task
        assert [estate.monitor(host)["max_subscriptions"] for host in ("hub1", "two")] == [90_000 + number] * 2, task
        assert not list(estate.directory.glob("*/nats.conf.pending")), task
        estate.client("one/L").publish(f"up{number}.x")
        copy = estate.client("hub/B")
        copy.wait_for_count(f"C-up{number}", LOAD)
        assert copy.numbers(f"C-up{number}") == list(range(LOAD)), task
    for step in (
        "Look at",
        "Inspect",
        "Validate",
        "Write the config",
        "Reconnect",
        "Restart single",
        "Restart clusters",
    ):
        assert any(step in task for task in tasks), step
