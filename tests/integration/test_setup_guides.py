"""The guides to other setups, and the reference's examples, run on real servers."""

import ast
import json
import os

import pytest
import yaml

from tests.support import ansible, handwritten
from tests.support.ansible import ROOT
from tests.support.by_hand import ByHand, user
from tests.support.client import LOAD
from tests.support.container import contain
from tests.support.installation import Mirror, add_host
from tests.support.manual import DOCS, assert_shown, blocks, blocks_of, opening_yaml, whole_topologies
from tests.support.reader import Reader
from tests.support.topologies import add_link, hub_and_leaves
from tools.servers import NEWEST


def assert_opening_output(page, run):
    """Compare a run with the first output that a page shows."""
    first = next(block for block in blocks_of(DOCS / f"{page}.md") if block.language == "console")
    ((_command, shown),) = first.commands
    assert_shown(shown, run.output)


@pytest.mark.matrix
@pytest.mark.parametrize("page", ["how-to/leafnodes", "how-to/operator-mode", "how-to/supercluster"])
def test_the_topology_of_a_guide_deploys_and_verifies(estate, page):
    estate.topology = opening_yaml(page)["nats_topology"]
    for site in estate.topology["sites"].values():
        for part in site.get("clusters", {"": site}).values():
            pattern = part.get("each") or part["hosts"]
            if pattern.startswith("nats_"):
                estate.host(f"{pattern.removeprefix('nats_')}-1", group=pattern)
            else:
                estate.host(pattern)
    assert_opening_output(page, estate.deploy())
    assert set(estate.verdicts.values()) == {"caught_up"}


def use_readme_topology(estate):
    estate.topology = yaml.safe_load(whole_topologies(ROOT / "README.md")[0])["nats_topology"]
    for site in estate.topology["sites"].values():
        estate.host(site["hosts"])


@pytest.mark.matrix
def test_the_readmes_topology_deploys_and_its_config_is_read(estate, tmp_path):
    use_readme_topology(estate)
    assert_opening_output("../README", estate.deploy())
    (reading,) = opening_yaml("reference/splicing")
    options = {**reading["leafwright.nats.config_info"], "path": str(estate.config("hub-1"))}
    (read,) = ansible.tasks(tmp_path, [{"leafwright.nats.config_info": options}], vars={"vault_orders": "unused"})
    assert read["digest"] == estate.monitor("hub-1")["config_digest"]


@pytest.mark.matrix
def test_a_hand_written_server_is_audited_adopted_and_given_a_link(estate):
    by_hand = ByHand(estate)
    accounts = handwritten.accounts(handwritten.without(handwritten.LINK, handwritten.FC_V2))
    by_hand.start("hub", accounts.replace("accounts {", f"accounts {{\n  SYS {{ users: [ {user('sys')} ] }}", 1))
    try:
        origin = by_hand.client("hub", "ORIGIN")
        target = by_hand.client("hub", "TARGET")
        origin.add_stream("EVENTS", subjects=["events"])
        source = {"name": "EVENTS", "external": {"api": "ACC.ORIGIN.API", "deliver": "DELIVER.COPY"}}
        target.add_stream("COPY", sources=[source])
        origin.publish("events")
        reader = Reader(estate.directory)
        kept = ("ansible_connection", "ansible_python_interpreter", "nats_server_service", "nats_server_address")
        variables = {name: estate.variables[name] for name in kept}
        variables.update({f"vault_{name}": f"hush-{name}" for name in ("origin", "target", "sys")})
        reader.edit("hosts.yml", {"all": {"hosts": estate.hosts, "vars": variables}})
        reader.open("how-to/existing-configs")
        reader.follow()
        origin.publish("audit.x")
        target.wait_for_count("AUDIT_COPY", LOAD)
        assert target.numbers("AUDIT_COPY") == target.numbers("COPY") == list(range(LOAD))
    finally:
        by_hand.close()


@pytest.mark.matrix
def test_the_release_that_the_guides_name_is_installed_on_a_new_host_and_upgraded_to(estate):
    use_readme_topology(estate)
    estate.variables.update(opening_yaml("reference/installation"))
    named, older = estate.variables["nats_install_version"], "2.14.6"
    add_host(estate, "hub-1", ansible_become=False)
    add_host(estate, "edge-ams", ansible_become=False, nats_install_version=older)
    with Mirror(estate) as mirror:
        for version in (older, named):
            mirror.add(version)
        estate.deploy()
        assert [estate.monitor(host)["version"] for host in estate.hosts] == [named, older]
        estate.play("upgrade", nats_install_version=named)
    assert [estate.monitor(host)["version"] for host in estate.hosts] == [named, named]
    estate.client("ams/SHOP", "edge-ams").publish("orders.new")
    copy = estate.client("hub/ANALYTICS", "hub-1")
    copy.wait_for_count("ORDERS", LOAD)
    assert copy.numbers("ORDERS") == list(range(LOAD))


@pytest.mark.matrix
def test_the_variables_of_the_containers_guide_start_a_server(estate, tmp_path):
    use_readme_topology(estate)
    estate.topology["sites"]["hub"]["version"] = NEWEST
    contain(estate, "hub-1", NEWEST, single_file=True)
    engine = tmp_path / "engine" / "docker"
    engine.parent.mkdir()
    engine.write_text(f"#!/bin/sh\n{estate.hosts['hub-1']['nats_server_restart_command']}")
    engine.chmod(0o755)
    home = str(estate.config("hub-1").parent)
    estate.host("hub-1", **yaml.safe_load(blocks("how-to/containers", "yaml")[0].replace("/srv/nats", home)))
    path = os.pathsep.join(map(str, (engine.parent, ansible.ANSIBLE_BIN, os.environ["PATH"])))
    assert_opening_output("how-to/containers", estate.deploy(env={"PATH": path}))
    assert estate.verdicts == {"orders": "caught_up"}


def examples_of(name):
    tree = ast.parse((ROOT / "plugins" / "modules" / f"{name}.py").read_text())
    (text,) = (
        node.value.value for node in tree.body if isinstance(node, ast.Assign) and node.targets[0].id == "EXAMPLES"
    )
    return [{key: value for key, value in task.items() if key != "register"} for task in yaml.safe_load(text)]


@pytest.mark.matrix
def test_the_modules_examples_run_with_the_documented_permissions(start_server, connect, tmp_path):
    applying, _verifying, _system = map(yaml.safe_load, blocks("reference/permissions", "yaml"))
    users = json.dumps(
        [{"user": "shop", "password": "the-shops", "permissions": applying}, {"user": "any", "password": "x"}]
    )
    server = start_server(f"accounts {{ SHOP {{ jetstream: enabled, users: {users} }} }}")
    (play,) = opening_yaml("how-to/modules")
    kinds = ("stream", "consumer", "kv_bucket", "object_store")
    names = (*kinds, *(f"{kind}_info" for kind in kinds), "jetstream_apply", "server_info")
    steps = [*play["tasks"], *(task for name in names for task in examples_of(name))]
    variables = {"shop_url": server.url, "vault_shop": "the-shops"}
    results = ansible.tasks(tmp_path, steps, vars=variables, module_defaults=play["module_defaults"])
    assert [result.get("msg") for result in results] == [None] * len(steps)
    client = connect(server.url, "any", "x")
    assert client.api("STREAM.NAMES")["streams"] == [
        "KV_prices",
        "KV_stock",
        "OBJ_invoices",
        "ORDERS",
        "ORDERS_BACKUP",
        "RETURNS",
    ]
    assert client.consumers("ORDERS")["billing"]["paused"]


@pytest.mark.matrix
def test_verify_runs_with_the_documented_permissions(estate):
    _applying, verifying, system = map(yaml.safe_load, blocks("reference/permissions", "yaml"))
    estate.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(estate.topology, "copy", "hub/A", "hub/B", "workqueue")
    rights = {"hub/A": verifying, "hub/B": verifying, "hub/SYS": system}
    logins = {place: {"user": f"watch-{place[4:]}", "password": "watching"} for place in rights}
    users = {place: {**logins[place], "permissions": rights[place]} for place in rights}
    estate.deploy(nats_credentials={"users": users})
    estate.client("hub/A").publish("copy.x")
    estate.client("hub/B").wait_for_count("C-copy", LOAD)
    estate.play("verify", nats_credentials={"accounts": logins})
    assert [(link["verdict"], link["missing"], link["behind"]) for link in estate.report["links"]] == [
        ("connected", [], 0)
    ]
