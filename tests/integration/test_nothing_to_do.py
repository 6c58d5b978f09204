"""A deploy that has nothing to do only glances at each host, and still notices whatever has changed there."""

import shutil
import time

import pytest

from tests.support.certificates import Authority
from tests.support.topologies import add_link, fleet, hub_and_leaves
from tools.servers import NEWEST

FULL_INSPECTION = "Inspect a server that may have to change"


def servers_in(run):
    """Return what a deploy did to each server."""
    words = [line.split() for line in run.changes]
    return {
        (action, host.rstrip(":")) for _sign, action, host, *_rest in words if action in ("start", "reload", "restart")
    }


@pytest.mark.parametrize(
    ("version", "newer"), [("2.14.6", NEWEST), pytest.param("2.10.26", "2.11.11", marks=pytest.mark.matrix)]
)
def test_a_glance_notices_an_edit_a_stop_a_certificate_and_a_binary(estate, version, newer):
    authority = Authority(estate.directory / "tls")
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["A"], "tls": {"ca": authority.file}}}}
    cert, key = authority.issue("hub")
    estate.host("hub", version, nats_server_tls_cert_file=cert, nats_server_tls_key_file=key)
    estate.deploy()
    idle = estate.deploy()
    assert (idle.changed, FULL_INSPECTION in idle.output) == (False, False)

    rendered = estate.config("hub").read_text()
    estate.edit_config("hub", lambda text: f"{text}\nmax_connections: 77\n")
    assert servers_in(estate.deploy()) == {("reload", "hub")}
    assert estate.monitor("hub")["max_connections"] != 77

    # The file is as it was rendered, and the server runs something else.
    estate.edit_config("hub", lambda text: f"{text}\nmax_connections: 77\n")
    estate.config("hub").write_text(rendered)
    assert servers_in(estate.deploy()) == {("reload", "hub")}
    assert estate.monitor("hub")["max_connections"] != 77

    # The same, with the rendered file moved back. It then has its old time of modification.
    kept = estate.directory / "kept.conf"
    shutil.copy2(estate.config("hub"), kept)
    estate.edit_config("hub", lambda text: f"{text}\nmax_connections: 77\n")
    # The kernel's time for files may be a tick behind the server's.
    time.sleep(0.05)
    kept.replace(estate.config("hub"))
    assert servers_in(estate.deploy()) == {("reload", "hub")}
    assert estate.monitor("hub")["max_connections"] != 77

    estate.kill("hub")
    assert servers_in(estate.deploy()) == {("start", "hub")}

    authority.issue("hub")
    assert "its certificates changed" in estate.deploy().output

    estate.host("hub", newer, nats_server_allow_restart=True)
    assert servers_in(estate.deploy()) == {("restart", "hub")}
    assert estate.monitor("hub")["version"] == newer


def test_an_idle_deploy_of_a_fleet_prints_few_lines_besides_those_for_each_host(estate):
    edges = [f"s{number}" for number in range(4)]
    fleet(estate, *edges)
    estate.deploy()
    idle = estate.deploy()
    assert FULL_INSPECTION not in idle.output
    assert "4 sites/SHOP/OUT -> hub/A/SALES" in idle.output
    # Ansible prints a line for each host when it is looked at, and another in the recap.
    for_hosts = 2 * len([*edges, "hub", "localhost"])
    assert len(list(filter(None, idle.output.splitlines()))) - for_hosts <= 26


def test_only_the_hosts_whose_config_changes_are_inspected(estate):
    estate.topology = {"sites": hub_and_leaves()}
    estate.deploy()
    add_link(estate.topology, "inner", "one/L", "one/INNER")
    run = estate.deploy("-vvv")
    inspection = run.output.partition(FULL_INSPECTION)[2].partition("TASK [")[0]
    assert servers_in(run) == {("reload", "one")}
    assert ("<one> EXEC" in inspection, "<two> EXEC" in inspection) == (True, False)
