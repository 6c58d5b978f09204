"""An app's login is replaced under traffic, and no client is cut off without consent."""

import asyncio
import itertools
import json
import random

import pytest

from tests.support.app_operations import context_of, options_of
from tests.support.client import LOAD, SIZE, run
from tests.support.estate import SECRET
from tests.support.killing import killed_in_task
from tools.loopback import wait_for
from tools.servers import NEWEST

PLACE = "hub/A"


class Till:
    """Publishes numbered messages with no retry, so that a single failure shows. It can move to a new login."""

    def __init__(self, estate, connect):
        self._estate, self._connect = estate, connect
        self.sent, self._is_stopping = 0, False
        self.client = self._log_in()
        self._publishing = run(self._start())

    def _log_in(self):
        context = context_of(self._estate, PLACE, "till")
        return self._connect(context["url"].split(","), **options_of(context))

    async def _start(self):
        return asyncio.ensure_future(self._publish())

    async def _publish(self):
        while not self._is_stopping or self.sent < LOAD:
            payload = f"orders.new {self.sent} ".encode().ljust(SIZE, b".")
            assert "error" not in json.loads((await self.client.nc.request("orders.new", payload, 20)).data)
            self.sent += 1
            await asyncio.sleep(0.05)

    def move(self):
        old, self.client = self.client, self._log_in()
        sent = self.sent
        wait_for(lambda: self.sent > sent + 1 or self._publishing.done(), "a publish under the new login")
        assert old.nc.stats["reconnects"] == 0
        old.close()

    def stop(self):
        self._is_stopping = True
        run(asyncio.wait_for(self._publishing, 120))
        assert (self.client.errors, self.client.nc.stats["reconnects"]) == ([], 0)
        return self.sent


def deploy_till(estate, auth="config", version=NEWEST, hosts=("hub",), **app):
    estate.topology = {
        "sites": {"hub": {"hosts": list(hosts), "accounts": ["A"], "auth": auth}},
        "streams": {"hub/A/ORDERS": {"subjects": ["orders.>"], "num_replicas": len(hosts)}},
        "apps": {"till": {"in": PLACE, "publishes": ["hub/A/ORDERS"], **app}},
    }
    estate.variables["nats_creds_dir"] = str(estate.directory / "creds")
    for host in hosts:
        estate.host(host, version)
    estate.deploy()
    return estate.topology["apps"]["till"]


def is_accepted(connect, context):
    options = {"allow_reconnect": False, "max_reconnect_attempts": 1, **options_of(context)}
    try:
        connect(context["url"].split(","), **options).close()
    except Exception as error:
        assert "authorization" in str(error).lower() or "no servers" in str(error).lower(), error
        return False
    return True


def kept(estate):
    """The present context, with a copy of its key's file."""
    context = context_of(estate, PLACE, "till")
    for key in context.keys() & {"creds", "nkey"}:
        copy = estate.directory / f"old.{key}"
        with open(context[key]) as file:
            copy.write_text(file.read())
        context[key] = str(copy)
    return context


def words(run_of_a_play):
    return " ".join(run_of_a_play.output.split())


@pytest.mark.parametrize(
    ("auth", "version", "hosts", "app"),
    [
        ("config", NEWEST, ["hub"], {}),
        pytest.param("config", "2.10.26", ["hub", "hub2", "hub3"], {"login": "nkey"}, marks=pytest.mark.matrix),
        pytest.param("operator", NEWEST, ["hub", "hub2", "hub3"], {}, marks=pytest.mark.matrix),
        pytest.param("operator", "2.10.26", ["hub"], {}, marks=pytest.mark.matrix),
    ],
)
def test_a_rotation_under_traffic_fails_no_publish_and_cuts_nobody_off(estate, connect, auth, version, hosts, app):
    declared = deploy_till(estate, auth, version, hosts, **app)
    old, till = kept(estate), Till(estate, connect)

    declared["rotation"] = 1
    (line,) = [line for line in estate.deploy().changes if line.startswith("+ app")]
    assert "till logs in as" in line
    assert "; 1 client is still on " in line

    declared["previous"] = False
    config = estate.config("hub").read_text()
    refused = estate.deploy(ok=False)
    assert "and 1 client is still connected with it" in words(refused)
    assert estate.config("hub").read_text() == config

    till.move()
    (line,) = [line for line in estate.deploy().changes if line.startswith("- app")]
    assert line.endswith("no client uses it")
    assert not is_accepted(connect, old)
    sent = till.stop()
    assert estate.client(PLACE).numbers("ORDERS") == list(range(sent))


@pytest.mark.matrix
@pytest.mark.parametrize("auth", ["config", "operator"])
def test_a_rotation_that_is_killed_in_any_task_leaves_a_valid_context_and_is_completed(estate, connect, auth):
    declared = deploy_till(estate, auth)
    till, rng = Till(estate, connect), random.Random(auth)
    for number in itertools.count():
        declared["rotation"] = number + 1
        task = killed_in_task(estate, number, rng.uniform(0.1, 0.9))
        assert is_accepted(connect, context_of(estate, PLACE, "till")), task
        estate.deploy()
        till.move()
        if not task:
            break
    assert number > 3
    sent = till.stop()
    assert estate.client(PLACE).numbers("ORDERS") == list(range(sent))


@pytest.mark.matrix
def test_a_new_secret_keeps_the_old_login_until_the_previous_secret_goes(estate, connect):
    deploy_till(estate)
    old, till = kept(estate), Till(estate, connect)

    estate.variables["nats_secret"] = "another secret, which is as long as the first"
    assert "and set nats_secret_previous" in words(estate.deploy(ok=False))
    estate.variables["nats_secret_previous"] = SECRET
    estate.deploy()
    assert f"1 client is still on {old['user']} at hub" in words(estate.play("plan"))

    till.move()
    assert "no client is connected with it" in words(estate.play("plan"))
    del estate.variables["nats_secret_previous"]
    estate.deploy()
    assert not is_accepted(connect, old)
    sent = till.stop()
    assert estate.client(PLACE).numbers("ORDERS") == list(range(sent))


@pytest.mark.matrix
def test_in_operator_mode_old_creds_outlast_a_new_secret_until_the_previous_secret_goes(estate, connect):
    deploy_till(estate, "operator")
    old = kept(estate)
    client = connect(old["url"], **options_of(old))

    secrets = {"nats_secret": "another secret, which is as long as the first", "nats_secret_previous": SECRET}
    estate.variables.update(secrets, nats_server_allow_restart=True)
    estate.deploy()
    assert client.request("orders.new")["seq"] == 1

    del estate.variables["nats_secret_previous"]
    assert "1 client is still connected with it" in words(estate.deploy(ok=False))
    client.close()
    estate.deploy()
    assert not is_accepted(connect, old)
    new = context_of(estate, PLACE, "till")
    assert connect(new["url"], **options_of(new)).request("orders.new")["seq"] == 2


@pytest.mark.matrix
def test_a_password_becomes_an_nkey_and_consent_cuts_the_last_client_off(estate, connect):
    declared = deploy_till(estate)
    old = kept(estate)
    straggler = connect(old["url"], **options_of(old))

    declared.update(rotation=1, login="nkey", previous_login="password")
    estate.deploy_as_planned()
    assert straggler.request("orders.new")["seq"] == 1

    declared.update(previous=False, allow_disconnect=True)
    assert any(line.endswith("1 client is disconnected") for line in estate.deploy_as_planned().changes)
    wait_for(lambda: not straggler.nc.is_connected, "the old client to be cut off")
    new = context_of(estate, PLACE, "till")
    with open(new["nkey"]) as file:
        secrets = [old["password"], file.read()]
    assert not [secret for secret in secrets if secret in estate.config("hub").read_text()]
    assert connect(new["url"], **options_of(new)).request("orders.new")["seq"] == 2


@pytest.mark.matrix
@pytest.mark.parametrize("auth", ["config", "operator"])
def test_the_plan_warns_of_a_subscription_that_a_narrower_app_loses_and_of_a_removed_apps_clients(
    estate, connect, auth
):
    declared = deploy_till(estate, auth, allow={"subscribe": ["news.>", "alarms"]})
    context = context_of(estate, PLACE, "till")
    client = connect(context["url"], **options_of(context))
    run(client.nc.subscribe("news.local"))
    run(client.nc.flush())

    declared["allow"]["subscribe"] = ["news.>"]
    assert "subscribed to" not in estate.play("plan").output
    declared["allow"]["subscribe"] = ["alarms"]
    planned = estate.play("plan")
    assert "- app till may subscribe news.> in hub/A" in planned.changes
    assert "1 client is subscribed to news.local at hub/A" in words(planned)

    del estate.topology["apps"]
    assert "1 client is still connected with it" in words(estate.deploy())
    assert not [path for path in (estate.directory / "creds").rglob("*") if path.is_file()]
