"""Apps on servers whose config or operator is someone else's."""

import json

import pytest
import yaml

from tests.integration.test_apps import apps_of, drained, log_in
from tests.integration.test_existing_operator import Hub
from tests.support import chart
from tests.support.by_hand import ByHand, login, user
from tests.support.client import LOAD
from tests.support.estate import SECRET

pytestmark = pytest.mark.matrix
WORKER = """{ user: worker, password: hush-worker, permissions: {
    publish: [ "$JS.API.CONSUMER.INFO.ALL.billing", "$JS.API.CONSUMER.MSG.NEXT.ALL.billing", "$JS.ACK.ALL.billing.>" ]
    subscribe: [ "_INBOX.>" ]
  } }"""


@pytest.fixture
def by_hand(estate):
    servers = ByHand(estate)
    yield servers
    servers.close()


def add_apps(estate, home="hub/B"):
    estate.topology["streams"] = {"hub/A/ALL": {"subjects": ["orders.>"]}}
    estate.topology["consumers"] = {"hub/A/ALL/billing": {}}
    estate.topology["apps"] = {
        "till": {"in": home, "publishes": "hub/A/ALL"},
        "billing": {"in": home, "consumes": "hub/A/ALL/billing"},
    }
    estate.variables.update(nats_secret=SECRET, nats_creds_dir=str(estate.directory / "creds"))


def assert_orders_are_billed(estate, connect):
    assert [app["ok"] and "permissions" not in app["unproven"] for app in estate.report["apps"]] == [True, True]
    log_in(estate, connect, "hub/B", "till").publish("orders.new")
    billing = log_in(estate, connect, "hub/B", "billing")
    assert sorted(drained(billing, "ACC.A.API", "ALL", "billing", LOAD)) == list(range(LOAD))


def look_up(estate, name):
    out = estate.directory / "looked-up.json"
    copy = {"dest": str(out), "content": f"{{{{ lookup('leafwright.nats.app', '{name}') | to_json }}}}"}
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"ansible.builtin.copy": copy}]}
    (estate.directory / "lookup.yml").write_text(yaml.safe_dump([play]))
    estate.play("lookup.yml")
    return json.loads(out.read_text())


def start_hub(by_hand, more=""):
    accounts = (f"A {{ jetstream: true, users: [ {user('a')}\n {more} ] }}", f"B {{ users: [ {user('b')} ] }}")
    by_hand.start("hub", "\n".join([f"accounts {{ SYS {{ users: [ {user('sys')} ] }}", *accounts, "}"]))
    by_hand.allow("hub", "SYS", "A", "B")


def test_a_splice_adds_apps_rotates_them_and_leaves_no_byte_behind(estate, by_hand, connect):
    start_hub(by_hand)
    original = estate.config("hub").read_bytes()
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": {"A": {}, "B": {"jetstream": False}}}}}
    add_apps(estate)
    deployed = estate.deploy_as_planned("--diff", "-vvv")
    assert "+ app till publishes hub/A/ALL in hub/B" in deployed.changes
    assert look_up(estate, "till")["password"] not in deployed.output
    assert_orders_are_billed(estate, connect)
    assert not estate.deploy().changed

    estate.topology["apps"]["till"].update(rotation=1, previous=False)
    assert "1 client is still connected" in estate.deploy(ok=False).output
    del estate.topology["apps"]
    estate.deploy()
    assert estate.config("hub").read_bytes() == original


def test_a_config_that_everyone_can_read_does_not_get_its_first_password(estate, by_hand):
    hashed = '{ user: a, password: "$2a$04$' + "x" * 53 + '" }'
    by_hand.start("hub", f"accounts {{ SYS {{}}, A {{ jetstream: true, users: [ {hashed} ] }} }}")
    estate.config("hub").chmod(0o644)
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["A"]}}, "apps": {"till": {"in": "hub/A"}}}
    estate.variables["nats_secret"] = SECRET
    assert "can be read by every user of this host" in estate.deploy(ok=False).output
    estate.topology["apps"]["till"]["login"] = "nkey"
    estate.deploy()
    assert "nkey:" in estate.config("hub").read_text()


def test_an_adopted_user_goes_on_as_an_app(estate, by_hand, connect):
    start_hub(by_hand, WORKER)
    owner = by_hand.client("hub", "A")
    owner.add_stream("ALL", subjects=["orders.>"])
    owner.add_consumer("ALL", "billing", ack_policy="explicit")
    owner.publish("orders.new")
    worker = connect(estate.url("hub"), **login("worker"))
    estate.host("hub", nats_audit_logins={"A": login("a")})
    estate.play("adopt", nats_adopt_file=str(estate.directory / "adopted.yml"))

    estate.deploy("-e", "@adopted.yml")
    assert apps_of(estate)["worker", "hub/A"]["unproven"] == ["permissions"]
    by_hand.credentials["apps"] = {"hub/A/worker": login("worker")}
    assert not estate.deploy("-e", "@adopted.yml").changed
    assert apps_of(estate)["worker", "hub/A"]["reason"] == "It has its permissions, and no more."
    assert sorted(drained(worker, "$JS.API", "ALL", "billing", LOAD)) == list(range(LOAD))


def test_an_existing_operator_gets_apps_and_the_lookup_finds_their_creds(estate, start_server, connect):
    Hub(estate, start_server, connect)
    add_apps(estate)
    estate.deploy_as_planned()
    assert_orders_are_billed(estate, connect)
    assert look_up(estate, "till")["creds"] in (estate.directory / "creds/hub/B/till.creds").read_text()
    assert not estate.deploy().changed


def test_a_server_from_helm_values_takes_the_login_that_the_lookup_gives(estate, start_server, connect, monkeypatch):
    site = {"servers": ["nats://127.0.0.1:1"], "accounts": ["A", "B"], "version": "2.15.1"}
    estate.topology = {"sites": {"hub": site}}
    add_apps(estate)
    estate.variables["nats_credentials"] = {"accounts": {f"hub/{one}": login(one) for one in ("SYS", "A", "B")}}
    estate.play("render", nats_render_dir=str(estate.directory / "rendered"), nats_render_format="helm")
    values = yaml.safe_load((estate.directory / "rendered/hub/values.yaml").read_text())
    logins = [*map(login, ("SYS", "A", "B")), look_up(estate, "till"), look_up(estate, "billing")]
    secrets = {"hub-logins": {one["user"]: one["password"] for one in logins}}
    for variable, value in chart.environment(values, secrets).items():
        monkeypatch.setenv(variable, value)
    site["servers"] = [start_server(chart.config_text(values["config"]["merge"]), "hub").url]
    estate.deploy()
    assert_orders_are_billed(estate, connect)
