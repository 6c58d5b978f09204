"""The guides for when something is wrong, followed on the example estate after each failure."""

import datetime
import time

import pytest

from tests.support.client import LOAD

pytestmark = pytest.mark.matrix
HUB = ("hub-1", "hub-2", "hub-3")
TOPOLOGY = "group_vars/all/topology.yml"


def sell(shop, batch):
    shop.app(shop.login("ams/SHOP/till")).publish("sales.ams.x", first=batch * LOAD)


def order(shop, batch, site="hub"):
    shop.app(shop.login(f"{site}/ORDERS/webshop")).publish("orders.x", first=batch * LOAD)


def assert_holds(client, stream, *batches):
    wanted = [number for batch in batches for number in range(batch * LOAD, (batch + 1) * LOAD)]
    client.wait_for_count(stream, len(wanted), timeout=180)
    assert client.numbers(stream) == wanted


def test_a_stalled_link_is_named_and_repaired(shop):
    shop.start()
    for host in HUB:
        shop.run(
            rf"sed -i '/account: .*\$JS\.FC\..*SALES/d' run/{host}/nats.conf; kill -HUP $(cat run/{host}/nats.pid)"
        )
    sell(shop, 0)
    shop.open("how-to/stalled-link")
    shop.follow("1. Ask `verify`", failing=["verify"])
    shop.follow()
    assert_holds(shop.client("hub/ANALYTICS", "hub-1"), "SALES", 0)
    shop.run("ansible-playbook leafwright.nats.verify")


def test_a_dead_node_is_left_out_brought_back_and_replaced(shop):
    shop.start()
    order(shop, 0)
    shop.open("how-to/dead-node")
    shop.kill("hub-2")
    shop.follow("The host will be back")
    shop.kill("hub-3")
    shop.follow("Most nodes are down", failing=["verify"])
    shop.kill("hub-2")
    shop.follow()
    order(shop, 1)
    client = shop.client("hub/ORDERS", "hub-4")
    assert_holds(client, "WEB", 0, 1)
    cluster = client.stream("WEB")["cluster"]
    assert {cluster["leader"], *(peer["name"] for peer in cluster["replicas"])} == {"hub-1", "hub-3", "hub-4"}


def test_a_filling_store_is_found_emptied_and_enlarged(shop):
    shop.start()
    sell(shop, 0)
    client = shop.client("hub/ORDERS", "hub-1")
    client.add_stream("LOGS", subjects=["logs"])
    client.publish("logs", count=840, size=512 * 1024)
    shop.open("how-to/full-disk")
    shop.follow(failing=["validate"])
    assert client.numbers("LOGS") == list(range(741, 840))
    assert client.stream("LOGS")["config"]["subjects"] == ["logs"]
    assert_holds(client, "SALES", 0)


def test_a_stream_is_backed_up_and_an_earlier_generation_is_restored(shop):
    shop.start()
    order(shop, 0)
    shop.open("how-to/back-up")
    shop.follow()
    time.sleep(1)
    midnight = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    shop.app(shop.login("hub/ORDERS/webshop")).publish("orders.bad", count=7)
    shop.run("ansible-playbook leafwright.nats.backup")

    shop.replacements = {"2026-03-01T00:00:00Z": midnight}
    shop.open("how-to/restore")
    shop.follow()
    order(shop, 1)
    assert_holds(shop.client("hub/ORDERS", "hub-1"), "WEB", 0, 1)
    assert_holds(shop.client("dr/ORDERS", "dr-1"), "WEB", 0, 1)


@pytest.mark.parametrize("run_on", ["controller", "host"])
def test_a_store_and_then_the_hub_lose_their_disks(shop, run_on):
    shop.edit(TOPOLOGY, {"nats_topology": {"sites": {"stores": {"run_on": run_on}}}})
    shop.start()
    shop.open("how-to/lost-disk")
    sell(shop, 0)
    assert_holds(shop.client("hub/ORDERS", "hub-1"), "SALES", 0)
    shop.lose_disks("ams")
    shop.follow("A store has lost its disk")
    sell(shop, 1)
    assert_holds(shop.client("hub/ANALYTICS", "hub-1"), "SALES", 0, 1)

    shop.run("ansible-playbook leafwright.nats.backup")
    order(shop, 0)
    assert_holds(shop.client("dr/ORDERS", "dr-1"), "WEB", 0)
    shop.lose_disks(*HUB)
    shop.follow()
    sell(shop, 2)
    assert_holds(shop.client("hub/ANALYTICS", "hub-1"), "SALES", 0, 1, 2)
    assert_holds(shop.client("hub/ORDERS", "hub-1"), "WEB", 0)


def test_the_standby_takes_over_and_hands_back(shop):
    shop.start()
    order(shop, 0)
    assert_holds(shop.client("dr/ORDERS", "dr-1"), "WEB", 0)
    shop.open("how-to/fail-over")
    shop.follow("Set up a standby")
    shop.kill(*HUB)
    shop.follow("The primary's site is dead")
    order(shop, 1, "dr")
    shop.follow("The old primary is back")
    shop.edit(TOPOLOGY, {"nats_topology": {"streams": {"hub/ORDERS/WEB": {"allow": []}}}})
    shop.follow()
    order(shop, 2)
    # The guide itself publishes the message with the number 1 at the standby.
    wanted = [*range(LOAD), 1, *range(LOAD, 3 * LOAD)]
    for client in (shop.client("hub/ORDERS", "hub-1"), shop.client("dr/ORDERS", "dr-1")):
        client.wait_for_count("WEB", len(wanted))
        assert client.numbers("WEB") == wanted
