"""Streams that change their placement and their number of replicas in one deploy."""

import pytest

from tests.support.client import LOAD
from tests.support.topologies import add_link
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix
TAGS = {"n1": ["all", "first"], "n2": ["all"], "n3": ["all", "last"]}


def peers(client, name):
    cluster = client.stream(name).get("cluster", {})
    current = [replica["name"] for replica in cluster.get("replicas", ()) if replica["current"]]
    return sorted([cluster.get("leader", ""), *current])


def linked_cluster(estate, version):
    for name, tags in TAGS.items():
        estate.host(name, version, nats_server_settings={"server_tags": tags})
    estate.topology = {"sites": {"hub": {"hosts": list(TAGS), "accounts": ["A", "B"]}}}
    add_link(estate.topology, "up", "hub/A", "hub/B")
    estate.variables.update(nats_verify_timeout=150, nats_backup_dir=str(estate.directory / "backups"))


def saved_before_moves(estate):
    return list((estate.directory / "backups").glob("hub/*/*.moved-*"))


@pytest.mark.parametrize("version", ["2.10.26", "2.14.6", "2.15.1"])
def test_an_origin_and_its_copy_move_and_scale_in_one_deploy(estate, version):
    linked_cluster(estate, version)

    def place(replicas, tag):
        for stream in estate.topology["streams"].values():
            stream.update(num_replicas=replicas, placement={"tags": [tag]})

    place(1, "first")
    estate.deploy()
    ends = {"O-up": estate.client("hub/A"), "C-up": estate.client("hub/B")}
    ends["O-up"].publish("up.x")
    ends["C-up"].wait_for_count("C-up", LOAD)
    # The tags `first` and `last` have room for one replica only.
    for turn, (replicas, tag, nodes) in enumerate([(3, "all", list(TAGS)), (1, "last", ["n3"])], 1):
        place(replicas, tag)
        planned = estate.play("jetstream", "--check").changes
        assert len(planned) == 2
        assert estate.play("jetstream").changes == planned
        for name, client in ends.items():
            wait_for(lambda: peers(client, name) == nodes, f"{name} on {nodes}", 90)  # noqa: B023
        ends["O-up"].publish("up.x", first=turn * LOAD)
        for name, client in ends.items():
            client.wait_for_count(name, (turn + 1) * LOAD, 150)
            assert sorted(client.numbers(name)) == list(range((turn + 1) * LOAD))
    assert not estate.play("jetstream").changed
    assert saved_before_moves(estate) == []


def test_a_stream_that_an_older_server_fails_to_move_can_be_restored_from_what_was_saved(estate):
    linked_cluster(estate, "2.10.26")
    origin = estate.topology["streams"]["hub/A/O-up"]
    origin["placement"] = {"tags": ["first"]}
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("up.x")
    estate.client("hub/B").wait_for_count("C-up", LOAD)
    origin["placement"] = {"tags": ["nowhere"]}
    failed = estate.play("jetstream", ok=False)
    (saved,) = saved_before_moves(estate)
    assert saved.name in failed.output

    # What a server leaves when it loses a stream in a move.
    config = client.stream("O-up")["config"]
    client.api("STREAM.DELETE.O-up")
    client.api("STREAM.CREATE.O-up", config)
    origin.update(placement={"tags": ["first"]}, allow=["recreate"])
    estate.play("restore", nats_restore_streams="hub/A/O-up", nats_restore_from=str(saved))
    assert sorted(client.numbers("O-up")) == list(range(LOAD))
