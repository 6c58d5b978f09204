"""`deploy` on hand-written configs."""

import re
import stat

import pytest

from tests.support.by_hand import ByHand, login, user
from tests.support.client import LOAD, run
from tools.loopback import wait_for

ORDERS = f"""# The shop's own account.\r
jetstream: enabled\r
users: [\r
\t{user("orders")}\r
\tinclude_me\r
]\r
exports: [{{stream: "news.>"}}]   # for everybody"""
EDGE_USER = """{ user: edge, password: hush-edge, permissions: {\r
\t\tpublish: { allow: [ "shop.>" ] }   // tills\r
\t\tsubscribe: [ "prices.>", "later.>" ]\r
\t} }"""
OUR_REGION = re.compile(rb"# BEGIN leafwright.*?# END leafwright.nats", re.DOTALL)


@pytest.fixture
def by_hand(estate):
    servers = ByHand(estate)
    yield servers
    servers.close()


def start_hub(by_hand, edge_user=EDGE_USER, orders=ORDERS, more="", **options):
    body = f"""leafnodes {{ listen: "127.0.0.1:{by_hand.leaf_port("hub")}" }}

accounts {{
    SYS    {{ users: [ {user("sys")} ] }}
    ORDERS {{ include "accounts/orders.conf" }}
    BI     {{ jetstream: enabled, users: [ {user("bi")} ] }}   # no imports yet
    {more}
}}
"""
    by_hand.start("hub", body, {"accounts/orders.conf": orders.replace("include_me", edge_user)}, "HUB", **options)
    by_hand.allow("hub", "SYS", "ORDERS", "BI")
    by_hand.estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "domain": "HUB", "accounts": ["ORDERS", "BI"]}},
        "streams": {"hub/ORDERS/ALL": {"subjects": ["all.>"]}, "hub/BI/COPY": {}},
        "links": {"bi": {"from": "hub/ORDERS/ALL", "to": "hub/BI/COPY"}},
    }


def start_edge(by_hand):
    body = f"""accounts {{ SYS {{ users: [ {user("sys")} ] }}, SHOP {{ jetstream: true, users: [ {user("shop")} ] }} }}
leafnodes {{ remotes: [ {{ url: "nats://edge:hush-edge@127.0.0.1:{by_hand.leaf_port("hub")}", account: SHOP }} ] }}"""
    by_hand.start("edge", body, domain="EDGE")
    wait_for(lambda: by_hand.estate.monitor("edge", "leafz")["leafs"], "the leaf to connect")
    by_hand.allow("edge", "SYS", "SHOP")
    by_hand.credentials["leaves"]["edge/SHOP"] = {"user": "edge"}
    topology = by_hand.estate.topology
    leaf_of = {"site": "hub", "accounts": {"SHOP": "ORDERS"}}
    topology["sites"]["edge"] = {"hosts": ["edge"], "domain": "EDGE", "accounts": ["SHOP"], "leaf_of": leaf_of}
    topology["streams"]["edge/SHOP/OUTBOX"] = {"subjects": ["out.>"], "retention": "workqueue"}
    topology["links"]["up"] = {"from": "edge/SHOP/OUTBOX", "to": "hub/ORDERS/ALL"}


def configs(files):
    return {path: content for path, content in files.items() if path.endswith(".conf")}


@pytest.mark.matrix
def test_links_are_spliced_in_carry_messages_and_leave_no_byte_behind(estate, by_hand):
    start_hub(by_hand)
    start_edge(by_hand)
    orders = estate.directory / "hub" / "accounts" / "orders.conf"
    orders.chmod(0o640)
    original, pids = by_hand.files("hub", "edge"), [estate.pid("hub"), estate.pid("edge")]

    preview = estate.deploy("--check", "--diff", "-vvv")
    assert preview.changed
    assert re.search(r'^\+.*"\$JS\.FC\.ALL\.\*\.\*"', preview.output, re.MULTILINE)
    assert "hush" not in preview.output
    assert by_hand.files("hub", "edge") == original
    assert by_hand.client("hub", "BI").stream("COPY") is None

    assert "hush" not in estate.deploy("--diff", "-vvv").output
    spliced = by_hand.files("hub", "edge")
    for path, content in original.items():
        assert OUR_REGION.sub(b" ", spliced[path]).split() == content.replace(b"[{", b"[ {").split()
        assert spliced[f"{path}.bak"] == content
        assert stat.S_IMODE((estate.directory / f"{path}.bak").stat().st_mode) == 0o600
    assert stat.S_IMODE(orders.stat().st_mode) == 0o640
    by_hand.client("edge", "SHOP").publish("out.x")
    by_hand.client("hub", "BI").wait_for_count("COPY", LOAD)
    assert by_hand.client("hub", "BI").numbers("COPY") == list(range(LOAD))

    def own_edit(content):
        return content.replace(b'"later.>"', b'"sooner.>"').replace(b"no imports yet", b"ask the data team")

    heard = run(by_hand.client("hub", "ORDERS").nc.subscribe("shop.till"))
    till = by_hand.client("edge", "SHOP")
    wait_for(lambda: run(till.nc.publish("shop.till", b"")) or heard.pending_msgs, "the leaf's own traffic")
    orders.write_bytes(own_edit(orders.read_bytes()))
    estate.edit_config("hub", lambda text: own_edit(text.encode()).decode())
    edited = by_hand.files("hub", "edge")
    assert not estate.deploy().changed
    assert by_hand.files("hub", "edge") == edited

    for link in estate.topology["links"].values():
        link["state"] = "absent"
    estate.deploy()
    assert configs(by_hand.files("hub", "edge")) == {path: own_edit(content) for path, content in original.items()}
    assert [estate.pid("hub"), estate.pid("edge")] == pids
    assert "sources" not in by_hand.client("hub", "BI").stream("COPY")["config"]
    assert by_hand.client("edge", "SHOP").consumers("OUTBOX") == {}


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.15.1", pytest.param("2.10.26", marks=pytest.mark.matrix)])
def test_a_config_without_a_monitoring_port_is_proved_through_the_system_account(estate, by_hand, version):
    start_hub(by_hand, monitored=False, version=version)
    original, system = by_hand.files("hub"), by_hand.credentials["accounts"].pop("hub/SYS")
    assert "does not answer on its monitoring port" in estate.deploy(ok=False).output
    assert by_hand.files("hub") == original
    by_hand.credentials["accounts"]["hub/SYS"] = system
    estate.deploy()
    by_hand.client("hub", "ORDERS").publish("all.x")
    by_hand.client("hub", "BI").wait_for_count("COPY", LOAD)
    assert not estate.deploy().changed


@pytest.mark.matrix
def test_a_leaf_among_the_top_level_users_is_reconnected(estate, by_hand):
    body = f"""leafnodes {{ listen: "127.0.0.1:{by_hand.leaf_port("hub")}" }}
accounts {{ SYS {{ users: [ {user("sys")} ] }} }}
authorization {{ users: [ {user("main")}, {EDGE_USER} ] }}"""
    by_hand.start("hub", body, domain="HUB")
    by_hand.allow("hub", "SYS")
    by_hand.credentials["accounts"]["hub/$G"] = login("main")
    sites = {"hub": {"hosts": ["hub"], "domain": "HUB", "accounts": ["$G"]}}
    estate.topology = {"sites": sites, "streams": {"hub/$G/ALL": {}}, "links": {}}
    start_edge(by_hand)
    sites["edge"]["leaf_of"]["accounts"] = {"SHOP": "$G"}
    estate.topology["links"]["up"]["to"] = "hub/$G/ALL"

    def connection():
        return [leaf["id"] for leaf in estate.monitor("hub", "leafz")["leafs"]]

    before = connection()
    assert "~ leaf hub edge reconnect" in estate.deploy().changes
    assert connection() not in ([], before)
    by_hand.client("edge", "SHOP").publish("out.x")
    by_hand.client("hub", "main").wait_for_count("ALL", LOAD)


def test_a_refused_reload_puts_every_file_back(estate, by_hand):
    start_hub(by_hand)
    estate.config("hub").write_text(estate.config("hub").read_text().replace("server_name = hub", "server_name = new"))
    original, before = by_hand.files("hub"), estate.monitor("hub")
    output = estate.deploy(ok=False).output
    assert "it refused the reload" in output
    assert "ServerName" in output
    assert {path: text for path, text in by_hand.files("hub").items() if not path.endswith(".bak")} == original
    assert estate.monitor("hub")["config_digest"] == before["config_digest"]
    assert by_hand.client("hub", "BI").stream("COPY") is None


def test_an_export_that_would_lock_an_importer_out_is_refused(estate, by_hand):
    importer = 'OLD { imports: [ { service: { account: ORDERS, subject: "$JS.FC.ALL.*.*" } } ] }'
    start_hub(by_hand, orders=ORDERS.replace('stream: "news.>"', 'service: "$JS.FC.>", accounts: [OLD]'), more=importer)
    original = by_hand.files("hub")
    assert re.search(r"nats.conf:\d+: an export .* would lock OLD out", estate.deploy(ok=False).output)
    assert by_hand.files("hub") == original


def test_restricting_an_unrestricted_leaf_is_refused(estate, by_hand):
    start_hub(by_hand, edge_user=user("edge"))
    start_edge(by_hand)
    original = by_hand.files("hub", "edge")
    assert re.search(r"orders.conf:5: leaf user edge has no \w+ allow list", estate.deploy(ok=False).output)
    assert by_hand.files("hub", "edge") == original


@pytest.mark.matrix
def test_v2_on_a_leaf_waits_for_a_v1_only_permission_on_its_hub(estate, by_hand):
    requests = '"$JS.EDGE.API.CONSUMER.CREATE.LOGS", "$JS.EDGE.API.CONSUMER.CREATE.LOGS.>", "$JS.FC.LOGS.>"'
    start_hub(by_hand, EDGE_USER.replace('"later.>"', requests).replace('"shop.>"', '"LOGS.>", "$JSC.R.>"'))
    start_edge(by_hand)
    by_hand.client("edge", "SHOP").add_stream("LOGS", subjects=["log"])
    hub = by_hand.client("hub", "ORDERS")
    hub.add_stream("KEPT", sources=[{"name": "LOGS", "external": {"api": "$JS.EDGE.API", "deliver": "LOGS"}}])
    original, pid = by_hand.files("hub", "edge"), estate.pid("edge")
    estate.topology["sites"]["edge"]["subject_format"] = "v2"
    estate.variables["nats_server_allow_restart"] = True

    output = estate.deploy(ok=False).output
    assert "orders.conf:7: js_ack_fc_v2 would come on at edge" in output
    assert (by_hand.files("hub", "edge"), estate.pid("edge")) == (original, pid)

    fix = re.search(r"\$JS\.FC\.[*\w]+\.\*\.LOGS[.*]+", output)[0]
    orders = estate.directory / "hub" / "accounts" / "orders.conf"
    orders.write_bytes(orders.read_bytes().replace(b'"prices.>"', f'"{fix}"'.encode()))
    estate.deploy()
    assert estate.monitor("edge")["feature_flags"]["js_ack_fc_v2"]
    by_hand.client("edge", "SHOP").publish("log")
    hub.wait_for_count("KEPT", LOAD)


def test_an_account_needs_jetstream_only_if_it_has_streams(estate, by_hand):
    start_hub(by_hand, more=f"TAX {{ users: [ {user('tax')} ] }}")
    by_hand.allow("hub", "TAX")
    estate.topology["sites"]["hub"]["accounts"].append("TAX")
    estate.topology["services"] = {"rates": {"subjects": "rates.lookup", "at": "hub/TAX", "callers": "hub/BI"}}
    estate.deploy()
    service, caller = by_hand.client("hub", "TAX"), by_hand.client("hub", "BI")

    async def answer(request):
        await request.respond(b'{"rate": 19}')

    run(service.nc.subscribe("rates.lookup", cb=answer))
    run(service.nc.flush())
    assert caller.request("rates.lookup") == {"rate": 19}

    estate.topology["streams"]["hub/TAX/RATES"] = {"subjects": ["history.>"]}
    assert "error 10039" in estate.play("jetstream", ok=False).output


@pytest.mark.matrix
def test_a_hand_written_clusters_node_is_retired_with_only_lines_added_to_its_config(estate, by_hand):
    nodes = ["n1", "n2", "n3", "n4"]
    ports = {name: estate.host(name)["nats_server_cluster_port"] for name in nodes}
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports.values())
    for name in nodes:
        accounts = f"accounts {{ SYS {{ users: [ {user('sys')} ] }}, A {{ jetstream: true, users: [ {user('a')} ] }} }}"
        cluster = f'cluster {{ name: theirs, listen: "127.0.0.1:{ports[name]}", routes: [{routes}] }}'
        by_hand.start(name, f"Server_Tags: {name}\n{accounts}\n{cluster}  # the last line")
    by_hand.allow("hub", "SYS", "A")
    site = {"hosts": nodes, "accounts": ["A"]}
    estate.topology = {"sites": {"hub": site}, "streams": {"hub/A/S": {"subjects": ["s"], "num_replicas": 3}}}
    estate.deploy()
    leaver = by_hand.client("n1", "A").stream("S")["cluster"]["leader"]
    staying = [name for name in nodes if name != leaver]
    client = by_hand.client(staying[0], "A")
    client.publish("s")
    before = estate.config(leaver).read_text()

    site["retired"] = [leaver]
    estate.deploy(nats_verify_on_degraded="fail")
    assert estate.config(leaver).read_text().startswith(before)
    assert not estate.pid(leaver)
    assert [node["name"] for node in estate.report["sites"][0]["nodes"]] == staying
    assert client.numbers("S") == list(range(LOAD))
    assert not estate.deploy().changed
