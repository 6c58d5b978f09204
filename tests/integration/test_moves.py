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


@pytest.mark.parametrize("version", ["2.10.26", "2.14.6", "2.15.1"])
def test_an_origin_and_its_copy_move_and_scale_in_one_deploy(estate, version):
    for name, tags in TAGS.items():
        estate.host(name, version, nats_server_settings={"server_tags": tags})
    estate.topology = {"sites": {"hub": {"hosts": list(TAGS), "accounts": ["A", "B"]}}}
    add_link(estate.topology, "up", "hub/A", "hub/B")
    estate.variables["nats_verify_timeout"] = 150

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
