"""The rendered script, run by a real nsc against a real server. These tests skip without `nsc` on the PATH."""

import json
import os
import shutil
import subprocess

import nats
import pytest

from tests.support.app_operations import OPERATIONS, Job, data_at, declare, failures, fill
from tests.support.client import LOAD
from tests.support.topologies import add_link
from tools.loopback import free_port

pytestmark = [pytest.mark.matrix, pytest.mark.skipif(not shutil.which("nsc"), reason="this needs nsc")]


class Store:
    """An nsc store with a strict operator and the accounts A, B and C, and a hub that trusts that operator."""

    def __init__(self, estate, start_server, connect):
        self._estate, self._connect, self._home = estate, connect, estate.directory / "nsc"
        self.nsc("add", "operator", "--name=O", "--sys", "--generate-signing-key")
        (self.signing_key,) = json.loads(self.nsc("describe", "operator", "--json"))["nats"]["signing_keys"]
        for name in "ABC":
            self.nsc("add", "account", f"--name={name}", f"--private-key={self.signing_key}")
            storage = "--js-disk-storage=-1"
            self.nsc("edit", "account", f"--name={name}", "--sk=generate", storage, f"--private-key={self.signing_key}")
        self.nsc("edit", "operator", "--require-signing-keys")
        config = self.nsc("generate", "config", "--nats-resolver").replace("'./jwt'", f"'{self._home}/resolver'")
        leaf_port = free_port()
        self.server = start_server(f'{config}\nleafnodes {{ listen: "127.0.0.1:{leaf_port}" }}', "hub", domain="hub")
        self.nsc("edit", "operator", f"--account-jwt-server-url={self.server.url}")
        for name in "ABC":
            self.nsc("add", "user", f"--account={name}", "--name=deploy")
        self.nsc("push", "--all")
        site = {"servers": [self.server.url], "leaf_urls": [f"127.0.0.1:{leaf_port}"], "domain": "hub"}
        estate.topology = {"sites": {"hub": {**site, "auth": "operator", "accounts": {"A": {}, "B": {}, "C": {}}}}}
        logins = {f"hub/{name}": {"creds": self.creds(name, "deploy")} for name in "ABC"}
        estate.variables["nats_credentials"] = {"accounts": logins, "leaves": {}}

    def run(self, *command):
        places = {f"XDG_{kind}_HOME": str(self._home / kind) for kind in ("DATA", "CONFIG")}
        environment = {**os.environ, **places, "HOME": str(self._home), "NSC_NO_GITHUB_UPDATES": "1"}
        return subprocess.run(command, cwd=self._estate.directory, env=environment, capture_output=True, text=True)

    def nsc(self, *arguments):
        done = self.run("nsc", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def creds(self, account, user):
        return str(self._home / f"DATA/nats/nsc/keys/creds/O/{account}/{user}.creds")

    def client(self, account, user="deploy"):
        return self._connect(self.server.url, user_credentials=self.creds(account, user))

    def context(self, account, app):
        """Return what a client of an app needs, before any rotation."""
        creds = self.creds(account, f"app-{app}-0")
        return {"url": self.server.url, "creds": creds, "inbox_prefix": f"_INBOX_hub.{account}.{app}"}

    def claims(self, account):
        return json.loads(self.nsc("describe", "account", f"--name={account}", "--json"))["nats"]

    def add_leaf(self, name):
        leaf_of = {"site": "hub", "accounts": {"L": "A"}}
        self._estate.topology["sites"][name] = {"hosts": [name], "accounts": ["L"], "leaf_of": leaf_of}
        creds = self.creds("A", f"leaf-{name}.L")
        self._estate.variables["nats_credentials"]["leaves"][f"{name}/L"] = {"creds": creds}

    def render_and_run(self, ok=True):
        self._estate.play("render", nats_render_dir="rendered", nats_render_format="nsc")
        done = self.run("sh", "rendered/hub/grants.sh")
        assert (done.returncode == 0) == ok, done.stderr
        return done.stderr


@pytest.fixture
def store(estate, start_server, connect):
    return Store(estate, start_server, connect)


def test_a_second_run_adds_what_is_missing_and_leaves_no_trap(estate, store):
    store.add_leaf("one")
    add_link(estate.topology, "first", "one/L", "hub/B", "workqueue")
    add_link(estate.topology, "inner", "hub/B", "hub/C")
    store.render_and_run()
    estate.deploy()

    store.add_leaf("two")
    add_link(estate.topology, "second", "hub/B", "two/L")
    add_link(estate.topology, "more", "hub/A", "one/L")
    # This export contains those that the first run has made for the link from B to C.
    estate.topology["sites"]["hub"]["accounts"]["B"]["exports"] = [{"service": "$JS.FC.>", "accounts": ["A", "C"]}]
    store.render_and_run()
    estate.deploy()
    for name, origin, copy in (
        ("first", estate.client("one/L"), store.client("B")),
        ("inner", store.client("B"), store.client("C")),
        ("second", store.client("B"), estate.client("two/L")),
        ("more", store.client("A"), estate.client("one/L")),
    ):
        origin.publish(f"{name}.x")
        copy.wait_for_count(f"C-{name}", LOAD)
        assert sorted(copy.numbers(f"C-{name}")) == list(range(LOAD))

    def entries():
        return [
            len(store.claims(name).get(part, ())) for name in "ABC" for part in ("exports", "imports", "signing_keys")
        ]

    before = entries()
    store.render_and_run()
    assert entries() == before
    # nsc picks one of the account's three signing keys at random, if it has their seeds.
    for number in range(12):
        store.nsc("add", "user", "--account=A", f"--name=user{number}")
        assert store.client("A", f"user{number}").stream("O-more")


def test_own_entries_arrive_with_their_settings(estate, store):
    latency = {"subject": "lag", "sampling": "headers"}
    exports = [
        {"service": "ask.*", "accounts": ["B"], "response_threshold": "3s", "latency": latency},
        {"stream": "news.>"},
        {"service": "parts", "response": "chunked"},
    ]
    imports = [
        {"service": {"account": "A", "subject": "ask.b"}, "share": True},
        {"stream": {"account": "A", "subject": "news.>"}, "prefix": "a", "allow_trace": True},
    ]
    estate.topology["sites"]["hub"]["accounts"].update(A={"exports": exports}, B={"imports": imports})
    store.render_and_run()
    service, _news, parts = store.claims("A")["exports"]
    assert (parts["response_type"], service["response_threshold"]) == ("Chunked", 3 * 10**9)
    assert service["service_latency"] == {"results": "lag", "sampling": "headers"}
    asked, news = store.claims("B")["imports"]
    assert (asked["share"], news["allow_trace"], news["local_subject"]) == (True, True, "a.news.>")
    store.render_and_run()
    for entry, change, named in (
        (imports[1], {"prefix": "b"}, 'to have "local_subject":"b.news.>"'),
        (imports[0], {"share": False}, 'to be without "share"'),
        (exports[1], {"accounts": ["B"]}, 'to have "token_req":true'),
        (exports[0], {"latency": "other"}, 'to have "service_latency":{"results":"other","sampling":100}'),
        (exports[0], {"response_threshold": "300ms"}, 'to have "response_threshold":300000000.'),
    ):
        entry.update(change)
        assert named in store.render_and_run(ok=False)


def test_it_stops_at_entries_that_it_cannot_use_and_leaves_them(estate, store):
    add_link(estate.topology, "copy", "hub/A", "hub/B")
    store.nsc("add", "export", "--account=A", "--service", "--name=theirs", "--subject=$JS.FC.O-copy.x.y")
    assert 'already exports "$JS.FC.O-copy.x.y"' in store.render_and_run(ok=False)
    store.nsc("delete", "export", "--account=A", "--subject=$JS.FC.O-copy.x.y")
    store.render_and_run()
    estate.topology["services"] = {"quote": {"subjects": "quote", "at": "hub/A", "callers": "hub/B"}}
    store.render_and_run()
    estate.topology["services"]["quote"]["answers"] = "many"
    assert (
        'A already exports quote, but that entry has to be without "response_type":"Singleton"'
        in store.render_and_run(ok=False)
    )
    del estate.topology["services"]
    estate.topology["links"]["copy"]["api_prefix"] = "OTHER.API"
    assert 'has to have "local_subject":"OTHER.API.CONSUMER.CREATE.O-copy"' in store.render_and_run(ok=False)


def test_a_pull_an_edit_and_a_push_are_no_change_for_a_deploy(estate, store):
    key = store.signing_key
    seed = estate.directory / f"nsc/DATA/nats/nsc/keys/keys/O/{key[1:3]}/{key}.nk"
    estate.variables["nats_credentials"] = {
        "operators": {"hub": {"signing_key": seed.read_text()}},
        "accounts": {"hub/SYS": {"creds": store.creds("SYS", "sys")}},
        "users": {"hub/A": [{"user": "app", "permissions": {"publish": [], "allow_responses": True}}]},
    }
    estate.variables["nats_creds_dir"] = "creds"
    add_link(estate.topology, "copy", "hub/A", "hub/B")
    estate.deploy()
    store.nsc("pull", "--all")
    for name in "AB":
        store.nsc("edit", "account", f"--name={name}", "--tag=edited")
        store.nsc("push", f"--account={name}")
    assert store.claims("B")["imports"]
    assert estate.deploy().changes == []


def test_the_scripts_apps_can_do_all_that_they_declare_from_another_account(estate, store):
    estate.topology.update(data_at("hub/A"))
    estate.topology["apps"]["caller"] = {"in": "hub/B", "allow": {"publish": ["*.ask", "$SRV.>"]}}
    for operation in OPERATIONS:
        declare(estate.topology, operation, operation, "python", "hub/B", "hub/A")
    estate.topology["services"]["serve"]["answers"] = "many"
    contexts = {name: store.context("B", name) for name in estate.topology["apps"]}
    listed = {f"hub/B/{name}": {"creds": context["creds"]} for name, context in contexts.items()}
    estate.variables["nats_credentials"]["apps"] = listed
    store.render_and_run()

    estate.deploy()

    assert not any("permissions" in app["unproven"] for app in estate.report["apps"])
    fill(store.client("A"))
    jobs = [Job(name, name, contexts[name], "ACC.A.API", contexts["caller"]) for name in OPERATIONS]
    assert failures("python", jobs) == {}


def test_the_script_keeps_an_apps_previous_user_until_it_is_ended(estate, store, connect):
    app = {"in": "hub/A", "allow": {"publish": ["news"]}}
    estate.topology["apps"] = {"till": app}
    store.render_and_run()
    old_creds = shutil.copy(store.creds("A", "app-till-0"), estate.directory / "old.creds")

    app["rotation"] = 1
    store.render_and_run()
    assert connect(store.server.url, user_credentials=str(old_creds)).nc.is_connected

    app["previous"] = False
    store.render_and_run()
    store.render_and_run()
    assert store.client("A", "app-till-1").nc.is_connected
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        connect(store.server.url, user_credentials=str(old_creds), allow_reconnect=False)
