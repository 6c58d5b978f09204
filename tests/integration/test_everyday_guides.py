"""The guides for everyday changes, followed on the example estate."""

import nats
import pytest

from tests.support.ansible import ROOT
from tests.support.certificates import Authority
from tests.support.client import LOAD, Publisher, run
from tests.support.reader import HOSTS
from tools.loopback import wait_for
from tools.servers import NEWEST, binary

pytestmark = pytest.mark.matrix


def test_an_application_is_added_and_each_login_is_rotated(shop):
    shop.start()
    shop.open("how-to/add-an-application")
    shop.follow()
    assert shop.client("hub/ORDERS", "hub-1").consumers("WEB")["fraud"]["ack_floor"]["stream_seq"] == 1

    def assert_ended(login):
        with pytest.raises(nats.errors.Error, match="Authorization Violation"):
            shop.app(login, allow_reconnect=False)

    first = shop.login("hub/ORDERS/billing")
    connected = shop.app(first)
    shop.open("how-to/rotate-a-login")
    shop.follow("1. Add the new login")
    connected.close()
    shop.follow("3. End the old login", "4. Check that the old login is dead")
    assert_ended(first)
    leaked = [shop.login("hub/ORDERS/pricing"), shop.login("ams/SHOP/till")]
    berlin = shop.login("ber/SHOP/till")
    shop.follow("After a leak", "After a leak in one store")
    for login in leaked:
        assert_ended(login)
    shop.app(berlin).close()
    shop.follow()
    assert_ended(berlin)
    shop.app(shop.login("ams/SHOP/till")).publish("sales.ams.x")
    analytics = shop.client("hub/ANALYTICS", "hub-1")
    analytics.wait_for_count("SALES", LOAD)
    assert analytics.numbers("SALES") == list(range(LOAD))


def test_a_link_is_added_changed_and_removed(shop):
    shop.start()
    webshop = shop.app(shop.login("hub/ORDERS/webshop"))
    webshop.publish("orders.refunded", count=5)
    webshop.publish("orders.paid")
    shop.open("how-to/add-a-link")
    shop.follow("Add a link", "Change a link's filter")
    webshop.publish("orders.refunded", count=5, first=LOAD)
    shop.follow()
    analytics = shop.client("hub/ANALYTICS", "hub-1")
    assert analytics.numbers("PAID") == list(range(LOAD + 5))
    assert "sources" not in analytics.stream("PAID")["config"]


def test_a_stream_shrinks_only_with_consent_and_a_change_is_reviewed(shop):
    shop.start()
    shop.app(shop.login("ams/SHOP/till")).publish("sales.ams.x")
    analytics = shop.client("hub/ANALYTICS", "hub-1")
    analytics.wait_for_count("SALES", LOAD)
    shop.open("how-to/change-a-stream")
    shop.follow("1. Make the edit, and read the refusal", failing=["plan"])
    assert analytics.count("SALES") == LOAD
    shop.follow()
    assert analytics.numbers("SALES") == list(range(LOAD - 100, LOAD))

    shop.open("how-to/review-changes")
    shop.follow()
    assert shop.client("hub/ORDERS", "hub-1").stream("SALES")["config"]["max_age"] == 180 * 86400 * 10**9


def test_a_store_is_added_and_another_retires_with_its_last_sales(shop):
    shop.start()
    shop.open("how-to/add-a-store")
    shop.follow("Add a store", "Give one store other settings")
    shop.app(shop.login("par/SHOP/till")).publish("sales.par.x")
    shop.app(shop.login("ber/SHOP/till")).publish("sales.ber.x", first=LOAD)
    shop.follow()
    hub = shop.client("hub/ORDERS", "hub-1")
    assert sorted(hub.numbers("SALES")) == list(range(2 * LOAD))
    assert len(hub.stream("SALES")["config"]["sources"]) == 2


def test_the_cluster_grows_and_shrinks_under_traffic(shop):
    shop.start()
    client = shop.client("hub/ORDERS", "hub-1")
    orders = Publisher(client, "orders.x", pause=0.2)
    shop.open("how-to/resize-a-cluster")
    shop.follow()
    sent = orders.stop()
    assert client.numbers("WEB") == list(range(sent))


def test_the_servers_are_upgraded(shop):
    shop.start("2.14.6")
    shop.app(shop.login("hub/ORDERS/webshop")).publish("orders.x")
    shop.use_version(NEWEST)
    shop.open("how-to/upgrade")
    shop.follow()
    standby = shop.client("dr/ORDERS", "dr-1")
    version = standby.nc.connected_server_version
    assert f"{version.major}.{version.minor}.{version.patch}" == NEWEST
    assert standby.numbers("WEB") == list(range(LOAD))


def test_a_till_calls_the_service_and_a_store_writes_a_price(shop):
    shop.start()
    shop.open("how-to/share-a-service")
    shop.follow()

    async def answer(message):
        await message.respond(b'{"points": 17}')

    cards = shop.app(shop.login("hub/ORDERS/cards"))
    run(cards.nc.subscribe("loyalty.lookup", cb=answer))
    till = shop.app(shop.login("ams/SHOP/till"))

    def call():
        try:
            return till.request("loyalty.lookup")
        except nats.errors.NoRespondersError:
            return None

    assert wait_for(call, "the service's interest to reach the store") == {"points": 17}

    async def write(connection):
        prices = await connection.jetstream(prefix="$JS.hub.API").key_value("prices")
        return await prices.put("apples", b"1.20")

    assert run(write(shop.client("ams/SHOP", "ams", inbox_prefix="_INBOX_ams.SHOP").nc)) == 1


def test_the_estate_deploys_with_the_certificates_of_real_hosts(shop, tmp_path):
    authority = Authority(tmp_path / "ca")
    for host in HOSTS:
        certificate, key = authority.issue(host)
        files = {"cert_file": certificate, "key_file": key, "ca_file": authority.file}
        shop.edit(f"host_vars/{host}.yml", {f"nats_server_tls_{name}": path for name, path in files.items()})
    shop.open("tutorials/example-estate")
    shop.follow("3. Make the secret")
    shop.replacements = {"/etc/pki/nats/ca.pem": authority.file}
    shop.open("how-to/real-hosts")
    shop.follow()
    assert authority.file in (shop.directory / "run/ams/nats.conf").read_text()


def test_the_estate_is_rehearsed_with_molecule(shop, tmp_path):
    shop.open("tutorials/example-estate")
    shop.follow("3. Make the secret")
    shop.environment.update(
        NATS_SERVER_DIR=str(binary().parents[1]), MOLECULE_EPHEMERAL_DIRECTORY=str(tmp_path / "ephemeral"), NO_COLOR="1"
    )
    shop.replacements = {"pip install": "true", "~/.ansible/collections": str(ROOT / ".dev")}
    shop.open("how-to/molecule")
    shop.follow()
    assert not (shop.directory / "run").exists()
