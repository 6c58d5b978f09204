"""Sites under an operator that derives from nats_secret."""

import json
import re

import nats
import pytest

from tests.support import operator
from tests.support.client import LOAD, Client, run
from tests.support.estate import SECRET
from tests.support.topologies import add_link, fleet
from tools.loopback import wait_for


def hub(estate, hosts=("hub",), accounts=("A", "B", "C")):
    estate.topology = {"sites": {"hub": {"hosts": list(hosts), "accounts": list(accounts), "auth": "operator"}}}


def leaves(estate):
    """The id of each leaf's connection."""
    return {leaf["name"]: leaf["id"] for leaf in estate.monitor("hub", "leafz")["leafs"] or ()}


def is_answered(client, subject):
    try:
        run(client.nc.request(subject, b"", timeout=1))
    except (nats.errors.NoRespondersError, TimeoutError):
        return False
    return True


@pytest.mark.matrix
def test_an_activation_serves_one_account_and_ends_with_its_link(estate):
    hub(estate)
    add_link(estate.topology, "b", "hub/A", "hub/B")
    estate.topology["streams"]["hub/C/C-c"] = {}
    estate.deploy_as_planned()
    granted = estate.jwt("hub/B")["nats"]["imports"]
    create = "ACC.A.API.CONSUMER.CREATE.O-b"
    assert is_answered(estate.client("hub/B"), create)

    def importing(entries):
        return lambda text: json.dumps({**json.loads(text), "imports": [{**one, "name": "own"} for one in entries]})

    estate.edit_jwt("hub/C", importing([{**entry, "token": ""} for entry in granted]))
    assert not is_answered(estate.client("hub/C"), create)
    with pytest.raises(AssertionError, match="match account it is being included in"):
        estate.edit_jwt("hub/C", importing(granted))
    estate.edit_jwt("hub/C", importing([]))

    # The exports stay for C, so only a revocation keeps B out.
    estate.topology["links"]["b"]["state"] = "absent"
    estate.topology["links"]["c"] = {"from": "hub/A/O-b", "to": "hub/C/C-c"}
    estate.deploy_as_planned()
    assert "imports" not in estate.jwt("hub/B")["nats"]
    estate.edit_jwt("hub/B", importing(granted))
    assert not is_answered(estate.client("hub/B"), create)
    estate.client("hub/A").publish("b.x")
    estate.client("hub/C").wait_for_count("C-c", LOAD)


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.15.1", "2.10.26"])
def test_a_node_that_was_down_during_a_push_catches_up_and_none_goes_back(estate, version):
    hosts = ["h1", "h2", "h3"]
    hub(estate, hosts)
    for name in hosts:
        estate.host(name, version)
    estate.topology["streams"] = {
        "hub/A/O-b": {"subjects": ["b.>"], "num_replicas": 3},
        "hub/B/C-b": {"num_replicas": 3},
    }
    estate.deploy()
    estate.kill("h3")
    estate.topology["links"] = {"b": {"from": "hub/A/O-b", "to": "hub/B/C-b"}}
    estate.deploy("--limit", "h1,h2", "--tags", "nats_server")
    pushed = {place: estate.jwt(place, "h1") for place in ("hub/A", "hub/B")}
    assert pushed["hub/B"]["nats"]["imports"]
    estate.restart("h3")

    def stored(host):
        paths = {
            place: estate.directory / host / "data/jwt" / f"{claims['sub']}.jwt" for place, claims in pushed.items()
        }
        return {place: operator.claims_of(path.read_text()) for place, path in paths.items()}

    wait_for(lambda: stored("h3") == pushed, "h3 to catch up", 60)
    assert not [line for line in estate.deploy().changes if line.split()[1] in ("grant", "account")]
    estate.client("hub/A", "h3").publish("b.x")
    copy = estate.client("hub/B", "h3")
    copy.wait_for_count("C-b", LOAD)
    assert copy.numbers("C-b") == list(range(LOAD))
    assert [{place: estate.jwt(place, host) for place in pushed} for host in hosts] == [pushed] * 3
    assert [stored(host) for host in hosts] == [pushed] * 3


@pytest.mark.matrix
def test_a_fleets_permissions_rotation_and_retirement_act_on_live_connections(estate):
    fleet(estate, "s1", "s2")
    estate.topology["sites"]["hub"]["auth"] = "operator"
    estate.deploy_as_planned()
    (creds,) = (estate.directory / "s1").glob("*.creds")
    files, first = {path: path.read_bytes() for path in (creds, estate.config("s1"))}, leaves(estate)
    assert creds.stat().st_mode & 0o007 == 0

    estate.topology["sites"]["stores"]["leaf_of"]["allow"] = {"publish": ["hello.{site}"]}
    assert estate.deploy_as_planned().changes == [
        "+ grant hub/A (2 members) leaf-{site}.SHOP may publish hello.{site}",
    ]
    assert {path: path.read_bytes() for path in files} == files
    heard = run(estate.client("hub/A").nc.subscribe("hello.*"))
    edge = estate.client("s1/SHOP")
    wait_for(lambda: edge.send("hello.s2") or edge.send("hello.s1") or heard.pending_msgs)
    assert run(heard.next_msg()).subject == "hello.s1"

    second = leaves(estate)
    assert second.keys() == first.keys() == {"s1", "s2"}
    estate.variables["nats_credentials"] = {"rotations": {"s1/SHOP": 1}}
    estate.deploy_as_planned()
    assert creds.read_bytes() != files[creds]
    assert (leaves(estate)["s1"] != second["s1"], leaves(estate)["s2"] != second["s2"]) == (True, False)

    # A member that the inventory lacks keeps its key.
    estate.absent.add("s2")
    assert not estate.deploy().changed
    estate.topology["sites"]["stores"]["retired"] = ["s2"]
    estate.deploy()
    wait_for(lambda: leaves(estate).keys() == {"s1"})
    edge.publish("sales.s1")
    estate.client("hub/A").wait_for_count("SALES", LOAD)


@pytest.mark.matrix
@pytest.mark.parametrize("hosts", [["hub"], ["hub", "h2", "h3"]], ids=["single", "cluster"])
def test_a_new_secret_replaces_every_key_but_those_of_accounts(estate, hosts):
    fleet(estate, "s1")
    estate.topology["sites"]["hub"].update(auth="operator", hosts=hosts, accounts=["A", "B"])
    add_link(estate.topology, "b", "hub/A", "hub/B")
    estate.deploy()
    estate.client("hub/A").publish("b.x")
    estate.client("hub/B").wait_for_count("C-b", LOAD)
    estate.variables.update(nats_secret="another secret", nats_server_allow_restart=True)
    assert "set nats_secret_previous" in estate.deploy(ok=False).output
    estate.variables["nats_secret_previous"] = SECRET
    changes = estate.deploy_as_planned().changes
    assert "~ user hub/A leafwright-A key changed" in changes
    assert any("cluster.authorization.password changed" in line for line in changes) == (len(hosts) > 1)
    del estate.variables["nats_secret_previous"]
    estate.deploy()
    estate.client("hub/A").publish("b.x", first=LOAD)
    estate.client("s1/SHOP").publish("sales.s1")
    estate.client("hub/B").wait_for_count("C-b", 2 * LOAD)
    assert estate.client("hub/B").numbers("C-b") == list(range(2 * LOAD))
    estate.client("hub/A").wait_for_count("SALES", LOAD)
    for account in ("A", "SYS"):
        with pytest.raises(nats.errors.Error, match="Authorization"):
            old = operator.derived_creds("hub", account, SECRET)
            Client(estate.url("hub"), user_credentials=old, allow_reconnect=False)
    estate.topology.update(name="renamed", former_names=["default"])
    assert not [line for line in estate.deploy().changes if "restart" in line]
    assert not estate.deploy().changed


@pytest.mark.matrix
def test_streams_move_to_operator_mode_only_by_backup_and_restore(estate, tmp_path):
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}}}
    add_link(estate.topology, "b", "hub/A", "hub/B")
    estate.variables.update(nats_server_allow_restart=True, nats_backup_dir=str(tmp_path / "backups"))
    estate.deploy()
    estate.client("hub/A").publish("b.x")
    estate.client("hub/B").wait_for_count("C-b", LOAD)
    estate.play("backup")
    before = estate.config("hub").read_text()
    estate.topology["sites"]["hub"]["auth"] = "operator"
    assert re.search("hub holds streams.*Run backup.*restore", estate.deploy(ok=False).output)
    assert estate.config("hub").read_text() == before
    estate.kill("hub")
    (estate.directory / "hub/data").rename(tmp_path / "old-data")
    estate.deploy("--tags", "nats_server")
    estate.play("restore", nats_restore_streams=["hub/A/O-b", "hub/B/C-b"])
    estate.client("hub/A").publish("b.x", first=LOAD)
    estate.client("hub/B").wait_for_count("C-b", 2 * LOAD)
    assert estate.client("hub/B").numbers("C-b") == list(range(2 * LOAD))


@pytest.mark.matrix
def test_applications_get_creds_files_and_no_key_leaves_the_controller(estate, connect, tmp_path):
    hub(estate)
    estate.topology["sites"]["hub"]["accounts"] = {"A": {"jetstream": {"max_file": "1GiB"}, "mappings": {"old": "new"}}}
    user = {"user": "till", "permissions": {"publish": ["old", "new", "$JS.API.INFO"]}}
    estate.variables.update(nats_credentials={"users": {"hub/A": [user]}}, nats_creds_dir=str(tmp_path / "creds"))
    output = estate.play("plan", "-vvv", "--diff", nats_plan_file=str(tmp_path / "plan.json")).output
    assert not (tmp_path / "creds").exists()
    output += estate.deploy("-vvv", "--diff").output + (tmp_path / "plan.json").read_text()
    on_host = "".join(
        path.read_text() for path in (estate.directory / "hub").rglob("*") if path.suffix in (".conf", ".jwt")
    )
    assert not re.search(r"S[OAU][A-Z2-7]{56}", output + on_host)
    path = tmp_path / "creds/hub/A/till.creds"
    assert path.stat().st_mode & 0o077 == 0
    till, heard = connect(estate.url("hub"), user_credentials=str(path)), run(estate.client("hub/A").nc.subscribe("*"))
    assert till.api("INFO")["limits"]["max_storage"] == 2**30
    wait_for(lambda: till.send("other") or till.send("old") or heard.pending_msgs)
    assert run(heard.next_msg()).subject == "new"
    assert not estate.deploy().changed
    del estate.variables["nats_credentials"]
    assert estate.deploy_as_planned().changes == ["- user hub/A till", "- creds hub/A till.creds"]
    wait_for(lambda: not till.nc.is_connected)
    assert not path.exists()


def adding(claim, entry):
    def edit(text):
        claims = json.loads(text)
        return json.dumps({**claims, claim: [*claims[claim], entry]})

    return edit


def reaches(sender, receiver, subject):
    """Subscribe now, as an application would before any push, and return a check that a message still gets across."""
    heard = run(receiver.nc.subscribe(subject))

    def check():
        before = heard.pending_msgs
        return wait_for(lambda: sender.send(subject) or heard.pending_msgs > before, f"a message on {subject}", 20)

    return check


@pytest.mark.parametrize(
    ("version", "hub_hosts"),
    [
        ("2.15.1", ["hub"]),
        pytest.param("2.10.26", ["hub"], marks=pytest.mark.matrix),
        pytest.param("2.14.6", ["hub", "h2", "h3"], marks=pytest.mark.matrix),
    ],
)
def test_a_leaf_keeps_its_subscriptions_when_an_accounts_imports_change(estate, version, hub_hosts):
    for name in (*hub_hosts, "edge"):
        estate.host(name, version)
    leaf_of = {"site": "hub", "accounts": {"L": "A"}, "allow": {"subscribe": ["down.>"], "publish": ["up.>"]}}
    estate.topology = {
        "sites": {
            "hub": {"hosts": hub_hosts, "auth": "operator", "accounts": ["A", "B"]},
            "edge": {"hosts": ["edge"], "auth": "operator", "accounts": ["L", "INNER"], "leaf_of": leaf_of},
        }
    }
    add_link(estate.topology, "out", "hub/A", "edge/L")
    estate.deploy()
    at_hub, at_edge = estate.client("hub/A"), estate.client("edge/L")
    down, up = reaches(at_hub, at_edge, "down.x"), reaches(at_edge, at_hub, "up.x")
    assert down()
    assert up()

    add_link(estate.topology, "in-hub", "hub/B", "hub/A")
    add_link(estate.topology, "in-edge", "edge/INNER", "edge/L")
    estate.deploy()
    assert down()
    assert up()
    at_hub.publish("out.x")
    at_edge.wait_for_count("C-out", LOAD)

    # Someone else's push, or a run that was killed right after its own.
    news = {"type": "stream", "subject": "news.>"}
    estate.edit_jwt("hub/B", adding("exports", news))
    estate.edit_jwt("hub/A", adding("imports", {**news, "account": estate.jwt("hub/B")["sub"]}))
    assert estate.deploy().changed
    assert down()
    assert not estate.deploy().changed
