"""A run that could not do its work must not look like one that had nothing to do."""

import json

from tests.support.topologies import add_link, hub_and_leaves


def test_a_server_that_its_pid_file_does_not_name_is_not_taken_for_a_new_start(estate):
    estate.topology = {"sites": hub_and_leaves(leaves=())}
    estate.deploy()
    pid_file = estate.directory / "hub" / "nats.pid"
    pid = pid_file.read_text()
    written = estate.config("hub").read_text()
    pid_file.unlink()
    try:
        output = estate.deploy(ok=False, nats_server_settings={"max_connections": 77}).output
        assert f"a nats-server already answers on this host's client port, but {pid_file} does not name it" in output
        assert (estate.config("hub").read_text(), pid_file.exists()) == (written, False)
    finally:
        pid_file.write_text(pid)

    mistyped = estate.deploy("--tags", "nats_jetsream").output
    assert "Nothing was looked at, since the tags leave out all of nats_install, nats_server" in mistyped
    assert "no changes" not in mistyped


def test_roles_run_although_their_condition_is_false_for_the_first_host(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(estate.topology, "up", "one/L", "hub/A")
    estate.deploy()

    def play(*roles, ok=True):
        listed = [
            {"role": f"leafwright.nats.{role}", "when": f"inventory_hostname == '{host}'"} for role, host in roles
        ]
        (estate.directory / "own.yml").write_text(
            json.dumps([{"hosts": "all", "gather_facts": False, "roles": listed}])
        )
        return estate.play("own.yml", ok=ok)

    estate.topology["streams"]["hub/A/NEW"] = {"subjects": ["new"]}
    run = play(("nats_jetstream", "one"), ("nats_server", "nobody"), ("nats_verify", "hub"))
    assert run.changes == ["+ stream hub/A/NEW subjects [new]"]
    assert estate.verdicts == {"up": "caught_up"}

    estate.kill("one")
    play(("nats_verify", "one"), ok=False)
    assert estate.verdicts == {"up": "unreachable"}
