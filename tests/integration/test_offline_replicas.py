"""A replicated stream is replaced while one of its nodes is stopped."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.recovery.settings import End, Settings
from tests.support.recovery.sites import TwoSites
from tools.loopback import wait_for

ALL = "hub/A/ALL"


@pytest.fixture
def sites(tmp_path, version):
    """A stream with three replicas and 150 messages, and a backup of the first 100. The node hub-3 is stopped."""
    ends = End("hub", version, 3, {"num_replicas": 3}), End("dr", version, 1, {})
    sites = TwoSites(tmp_path, Settings(0, "stream", "source", *ends, subjects=1, headers=(), large=0, events=()))
    # These have one replica, which might be on the stopped node.
    del sites.topology["links"]["neighbour"], sites.topology["streams"]["hub/A/JOBS"]
    try:
        sites.start()
        sites.converge()
        client = sites.client("hub/A", "hub")
        client.publish("orders.x", 100, 100)
        sites.back_up(ALL)
        client.publish("orders.x", 50, 100, 100)
        sites.consent("hub", {"recreate"})
        sites.kill("hub-3")
        wait_for(lambda: offline_replicas(client) == ["hub-3"], "the replica to count as offline", 90)
        yield sites
    finally:
        sites.close()


def cluster_of(client):
    try:
        return client.api("STREAM.INFO.ALL", check=False).get("cluster", {})
    except TimeoutError:
        return {}


def offline_replicas(client):
    return [one["name"] for one in cluster_of(client).get("replicas", ()) if not one["current"]]


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.12.8", "2.10.26"])
def test_an_older_cluster_refuses_a_restore_and_a_recreate_until_the_node_is_back(sites):
    client = sites.client("hub/A", "hub")
    with pytest.raises(Failure, match="its replica on hub-3 is offline"):
        sites.restore(ALL, check_mode=True)
    sites.declaration("hub")["storage"] = "memory"
    with pytest.raises(Failure, match="its replica on hub-3 is offline"):
        sites.converge(check_mode=True)
    del sites.declaration("hub")["storage"]
    sites.restart("hub-3")
    wait_for(lambda: [one["current"] for one in cluster_of(client).get("replicas", ())] == [True, True], "hub-3", 90)
    sites.restore(ALL)
    assert client.numbers("ALL") == list(range(100))
