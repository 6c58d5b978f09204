"""Real servers take every row of the table of settings, in a config and in a JWT, and act alike on both."""

import asyncio

import nats
import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from tests.support import operator
from tests.support.client import run
from tests.support.estate import SECRET
from tests.support.server import check_config
from tests.support.settings_table import ROWS
from tests.support.targets import OneSite
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix
VERSIONS = ("2.10.26", "2.15.1")


def rows_for(version):
    return [row for row in ROWS if Version.parse(row.since) <= Version.parse(version)]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_server_loads_the_config_of_every_row(tmp_path, version):
    for row in rows_for(version):
        (tmp_path / "nats.conf").write_text(OneSite(row.account, row.users).whole_config())
        checked = check_config(tmp_path / "nats.conf", version)
        assert checked.returncode == 0, (row.key, checked.stderr)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_server_loads_the_jwt_of_every_row(estate, version):
    """Each row gets an account of its own. The deploy proves that every node runs each JWT with all its imports."""
    rows = {f"A{number}": row for number, row in enumerate(rows_for(version)) if row.claims}
    accounts = {"B": OneSite({}).accounts["B"], **{name: row.account for name, row in rows.items()}}
    for account in accounts.values():
        for item in account.get("imports", ()):
            item.update({"to": "b.$1"} if "to" in item else {})
    estate.host("hub", version)
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "auth": "operator", "accounts": accounts}}}
    estate.variables["nats_credentials"] = {"users": {f"hub/{name}": row.users for name, row in rows.items()}}
    estate.deploy()
    assert not estate.deploy().changed
    for name in rows:
        page = estate.monitor("hub", f"accountz?acc={operator.derived_account_key('hub', name)}")
        assert page["account_detail"]["complete"], rows[name].key


def deploy_accounts(estate, auth, accounts, users=()):
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "auth": auth, "accounts": accounts}}}
    estate.variables.update(nats_credentials={"users": {"hub/A": list(users)}}, nats_creds_dir="creds")
    return estate.deploy()


@pytest.mark.parametrize("auth", ["config", "operator"])
def test_an_empty_list_allows_nothing_but_replies(estate, connect, auth):
    password = {"password": SECRET} if auth == "config" else {}
    users = [
        {"user": "mute", "permissions": {"publish": [], "subscribe": []}, **password},
        {"user": "answering", "permissions": {"publish": [], "allow_responses": True}, **password},
    ]
    deploy_accounts(estate, auth, ["A"], users)

    def login(name):
        if auth == "config":
            return connect(estate.url("hub"), name, SECRET)
        return connect(estate.url("hub"), user_credentials=str(estate.directory / f"creds/hub/A/{name}.creds"))

    owner, mute, answering = estate.client("hub/A"), login("mute"), login("answering")
    owner.add_stream("KEPT")
    run(mute.nc.subscribe("news"))
    for client, refusals in ((mute, 2), (answering, 1)):
        client.send("$JS.API.STREAM.DELETE.KEPT")
        wait_for(lambda client=client, refusals=refusals: len(client.errors) == refusals, "the server's refusals")
    assert owner.stream("KEPT")

    async def answer(message):
        await message.respond(b"1")

    run(answering.nc.subscribe("ask", cb=answer))
    run(answering.nc.flush())
    assert owner.request("ask") == 1


@pytest.mark.parametrize("auth", ["config", "operator"])
def test_weights_thresholds_and_latency_act_alike(estate, auth):
    export = {"service": "slow", "response_threshold": "300ms", "latency": "lag"}
    mappings = {"old": [{"dest": "never", "weight": "0%"}, {"dest": "new", "weight": "100%"}]}
    imports = [{"service": {"account": "A", "subject": "slow"}, "share": True}]
    deploy_accounts(estate, auth, {"A": {"exports": [export], "mappings": mappings}, "B": {"imports": imports}})
    exporter, importer = estate.client("hub/A"), estate.client("hub/B")
    heard = {subject: run(exporter.nc.subscribe(subject)) for subject in ("never", "new", "lag")}
    for _message in range(100):
        exporter.send("old")
    wait_for(lambda: heard["new"].pending_msgs == 100)
    assert heard["never"].pending_msgs == 0

    async def answer(message):
        await asyncio.sleep(float(message.data))
        await message.respond(b"1")

    run(exporter.nc.subscribe("slow", cb=answer))
    run(exporter.nc.flush())
    assert importer.request("slow", 0) == 1
    # Only an import with `share` tells the exporter which client has asked.
    assert b'"lang":"python3"' in run(heard["lag"].next_msg(10)).data.partition(b'"responder"')[0]
    with pytest.raises(nats.errors.TimeoutError):
        run(importer.nc.request("slow", b"2", timeout=4))
