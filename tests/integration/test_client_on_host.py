"""Sites with run_on: host: the tasks do not grow with the work, and any node that answers runs the client."""

import tempfile
from pathlib import Path

import pytest

from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

MANY = 14
# Stands in for ssh. It runs each command here, until one matches the pattern. From then on, the host is gone.
FRAIL_SSH = """#!/bin/sh
for command; do :; done
case "$command" in {pattern}) touch "$0.gone" ;; esac
if [ -e "$0.gone" ]; then echo "Connection refused" >&2; exit 255; fi
exec sh -c "$command"
"""


def on_hosts(estate, *sites, links=1):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    for site in sites:
        estate.topology["sites"][site]["run_on"] = "host"
    for number in range(links):
        add_link(estate.topology, f"s{number}", "one/L", "hub/A")
        estate.topology["streams"][f"one/L/O-s{number}"]["allow"] = "recreate"
    estate.variables["nats_backup_dir"] = str(estate.directory / "backups")


def tasks_of(run):
    return run.output.count("TASK [")


def test_many_linked_streams_are_saved_and_restored_in_as_many_tasks_as_one(estate):
    on_hosts(estate, "one", links=MANY)
    estate.deploy()
    origin, copy = estate.client("one/L"), estate.client("hub/A")
    names = [f"s{number}" for number in range(MANY)]
    for name in names:
        origin.publish(f"{name}.x", 20, size=100)
    tasks = {}
    for chosen in (names[:1], names[1:]):
        streams = [f"one/L/O-{name}" for name in chosen]
        backup = estate.play("backup", nats_backup_streams=streams)
        for name in chosen:
            origin.publish(f"{name}.x", 5, size=100, first=20)
            copy.wait_for_count(f"C-{name}", 25)
        tasks[len(chosen)] = tasks_of(backup), tasks_of(estate.play("restore", nats_restore_streams=streams))
    assert tasks[MANY - 1] == tasks[1]
    origin.publish(f"{names[-1]}.x", first=25)
    copy.wait_for_count(f"C-{names[-1]}", 25 + LOAD)
    assert copy.numbers(f"C-{names[-1]}") == list(range(25 + LOAD))
    for name in names[:-1]:
        assert (origin.numbers(f"O-{name}"), copy.numbers(f"C-{name}")) == (list(range(20)), list(range(25)))


@pytest.mark.matrix
@pytest.mark.parametrize("sites", [["one"], ["hub"], ["hub", "one"]], ids="+".join)
def test_a_full_comparison_of_several_windows_finds_one_missing_message(estate, sites):
    on_hosts(estate, *sites)
    estate.deploy()
    copy = estate.client("hub/A")
    estate.client("one/L").publish("s0.x", 50_000, size=130)
    copy.wait_for_count("C-s0", 50_000)
    estate.play("verify", nats_verify_compare="full")
    assert estate.links["s0"]["compared"] == 50_000
    estate.client("one/L").api("STREAM.MSG.DELETE.O-s0", {"seq": 45_000})
    estate.play("verify", nats_verify_compare="full")
    assert estate.links["s0"]["compared"] == 49_999
    copy.api("STREAM.MSG.DELETE.C-s0", {"seq": 41_000})
    assert "41000" in estate.play("verify", ok=False, nats_verify_compare="full").output


@pytest.mark.matrix
@pytest.mark.parametrize("edge_runs_on", ["controller", "host"])
def test_a_cluster_is_verified_and_backed_up_while_its_first_node_is_off(estate, edge_runs_on):
    on_hosts(estate, "hub")
    estate.topology["sites"]["one"]["run_on"] = edge_runs_on
    estate.topology["sites"]["hub"]["hosts"] = ["hub1", "hub2", "hub3"]
    estate.topology["streams"]["hub/A/C-s0"]["num_replicas"] = 3
    estate.variables["nats_verify_timeout"] = 150
    estate.deploy()
    estate.take_offline("hub1")
    wait_for(lambda: any(estate.monitor(node, "leafz")["leafs"] for node in ("hub2", "hub3")), "the leaf")
    estate.client("one/L").publish("s0.x")
    estate.play("verify", nats_verify_allow_progressing=False)
    assert estate.client("hub/A", "hub2").numbers("C-s0") == list(range(LOAD))
    assert f"{LOAD} messages in" in estate.play("backup", nats_backup_streams="hub/A/C-s0").output

    for node in ("hub2", "hub3"):
        estate.take_offline(node)
    estate.play("verify", ok=False)
    assert estate.verdicts == {"s0": "unreachable"}


def lose_host_at(estate, host, pattern):
    """Have the host go away at the first command that matches. Return a file that exists once it has."""
    program = estate.directory / "frail-ssh"
    program.write_text(FRAIL_SSH.format(pattern=pattern))
    program.chmod(0o700)
    gone = program.with_suffix(".gone")
    gone.unlink(missing_ok=True)
    estate.host(
        host, ansible_connection="ssh", ansible_ssh_executable=str(program), ansible_ssh_transfer_method="piped"
    )
    return gone


@pytest.mark.matrix
def test_another_node_finishes_a_backup_and_undoes_a_restore_whose_host_goes_away(estate):
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub1", "hub2", "hub3"], "accounts": ["A"], "run_on": "host"}},
        "streams": {"hub/A/ORDERS": {"subjects": ["orders.>"], "num_replicas": 3, "allow": "recreate"}},
    }
    estate.variables.update(nats_backup_dir=str(estate.directory / "backups"), nats_restore_streams="hub/A/ORDERS")
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("orders.x")

    gone = lose_host_at(estate, "hub1", '*"dd if="*')
    assert f"{LOAD} messages in" in estate.play("backup").output
    assert gone.exists()

    client.publish("orders.x", 5, first=LOAD)
    lose_host_at(estate, "hub1", '*"dd of="*/stream*')
    output = estate.play("restore", ok=False).output
    assert "hub/A/ORDERS has been put back" in output
    assert client.numbers("ORDERS") == list(range(LOAD + 5))

    estate.play("restore")
    assert client.numbers("ORDERS") == list(range(LOAD))


def test_the_client_works_without_pipelining_and_leaves_nothing_on_its_host(estate):
    on_hosts(estate, "one")
    # A socket's path has to be short, which that of a test's own directory is not.
    with tempfile.TemporaryDirectory() as scratch:
        env = {"ANSIBLE_PIPELINING": "false", "TMPDIR": scratch}
        estate.deploy(env=env)
        estate.client("one/L").publish("s0.x")
        assert f"{LOAD} messages in" in estate.play("backup", env=env, nats_backup_streams="one/L/O-s0").output
        wait_for(lambda: not list(Path(scratch).iterdir()), "the clients to end")
    assert not [path for path in (estate.directory / "ansible-home" / "remote").rglob("*") if path.is_file()]
