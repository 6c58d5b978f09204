"""The container service, against a server in a mount namespace."""

import pytest

from tests.support.client import LOAD
from tests.support.container import contain
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port

pytestmark = pytest.mark.matrix


@pytest.mark.parametrize(
    ("version", "single_file", "mode"),
    [("2.15.1", True, "whole"), ("2.15.1", False, "whole"), ("2.10.26", True, "whole"), ("2.14.6", True, "splice")],
)
def test_a_contained_server_starts_reloads_and_restarts(estate, version, single_file, mode):
    estate.topology = {"sites": hub_and_leaves(leaves=())}
    contain(estate, "hub", version, single_file)
    assert "Give the site's version" in estate.deploy(ok=False).output
    estate.topology["sites"]["hub"]["version"] = version
    estate.deploy()
    del estate.topology["sites"]["hub"]["version"]
    started, monitor_port = estate.pid("hub"), estate.hosts["hub"]["nats_server_monitor_port"]
    if mode == "splice":
        # Neither the monitoring port nor a derived login is left.
        logins = {f"hub/{name}": estate.login(f"hub/{name}") for name in ("A", "B", "SYS")}
        estate.variables["nats_credentials"] = {"accounts": logins}
        estate.host("hub", nats_server_config_mode="splice", nats_server_monitor_port=free_port())
    add_link(estate.topology, "copy", "hub/A", "hub/B")
    assert "~ reload hub accounts changed" in estate.deploy().changes
    estate.client("hub/A").publish("copy.x")
    estate.client("hub/B").wait_for_count("C-copy", LOAD)
    assert (estate.deploy().changed, estate.pid("hub")) == (False, started)
    if mode == "splice":
        estate.host("hub", nats_server_monitor_port=monitor_port)
        return

    estate.variables["nats_secret"] = "another secret"
    estate.deploy()
    assert estate.pid("hub") == started
    estate.topology["sites"]["hub"]["domain"] = "renamed"
    assert "Set nats_server_restart_command" in estate.deploy(ok=False, nats_server_restart_command="").output
    estate.deploy(nats_server_allow_restart=True)
    assert estate.monitor("hub")["jetstream"]["config"]["domain"] == "renamed"
    assert sorted(estate.client("hub/B").numbers("C-copy")) == list(range(LOAD))


def test_a_mount_that_an_editor_has_broken_takes_a_restart_and_a_bad_config_is_put_back(estate):
    estate.topology = {"sites": hub_and_leaves(leaves=(), version="2.15.1")}
    contain(estate, "hub", "2.15.1", single_file=True)
    estate.deploy()
    good = estate.config("hub").read_text()
    estate.config("hub").unlink()
    estate.config("hub").write_text(good)
    add_link(estate.topology, "copy", "hub/A", "hub/B")
    assert "it read another file" in estate.deploy(ok=False).output
    estate.variables.update(nats_server_allow_restart=True, nats_server_timeout="10s")
    # Only the reload shows that the mount is broken, so a plan has no restart, and a deploy that is held to it stops.
    plan = str(estate.directory / "plan.json")
    estate.play("plan", nats_plan_file=plan)
    started = estate.pid("hub")
    assert "deploy without nats_approved_plan" in estate.deploy(ok=False, nats_approved_plan=plan).output
    assert estate.pid("hub") == started
    estate.play("deploy")
    good = estate.config("hub").read_text()
    output = estate.deploy(ok=False, nats_server_settings={"no_such_setting": 1}).output
    assert "the server runs again" in output
    assert estate.config("hub").read_text() == good
    estate.client("hub/A").publish("copy.x")
    estate.client("hub/B").wait_for_count("C-copy", LOAD)


def test_a_published_monitoring_port_stands_in_for_a_lost_system_login(estate):
    """A second loopback address stands for the one at which the container's ports are published."""
    estate.topology = {"sites": hub_and_leaves(leaves=(), version="2.15.1")}
    contain(estate, "hub", "2.15.1", single_file=True)
    estate.variables.update(nats_server_address="127.0.0.2", nats_server_bind="127.0.0.2")
    estate.deploy()

    def lose_the_login(secret):
        estate.config("hub").unlink()
        estate.variables["nats_secret"] = secret

    lose_the_login("a second secret")
    assert "with nats_server_monitor_bind: 0.0.0.0" in estate.deploy(ok=False).output
    estate.kill("hub")
    estate.variables.update(nats_server_monitor_bind="127.0.0.2", nats_server_allow_restart=True)
    estate.deploy()
    lose_the_login("a third secret")
    estate.deploy()
    assert not estate.deploy().changed
