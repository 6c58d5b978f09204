"""The manual's examples run on real servers."""

import ast
import json
import os
import re
import subprocess

import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._host.services import end_server
from tests.support import ansible
from tests.support.ansible import ROOT
from tests.support.client import LOAD
from tests.support.container import contain
from tests.support.estate import derived_password
from tests.support.installation import Mirror, add_host
from tests.support.manual import TOPOLOGIES, blocks, opening_yaml
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port
from tools.servers import NEWEST, binary


@pytest.mark.matrix
def test_the_first_link_page_works_as_written(tmp_path, connect):
    hosts, variables = blocks("docs/first-link.md", "yaml")
    ports = {port: free_port() for port in re.findall(r"port: (\d+)", hosts)}
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "hosts.yml").write_text(re.sub(r"(?<=port: )\d+", lambda match: str(ports[match[0]]), hosts))
    (tmp_path / "group_vars" / "all.yml").write_text(variables + 'nats_verify_report: "{{ inventory_dir }}/r.json"')
    environment = ansible.environment(tmp_path)
    environment["PATH"] += f"{os.pathsep}{binary().parent}"

    def shell(script):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    deploy, verify, stop = blocks("docs/first-link.md", "sh")
    try:
        assert blocks("docs/first-link.md", "text")[0].strip() in shell(deploy)
        shell(verify)
        password = derived_password("account/hub/ANALYTICS", (tmp_path / "secret").read_text().strip())
        copy = connect(f"nats://127.0.0.1:{ports['14222']}", "leafwright-ANALYTICS", password)
        assert copy.stream("ORDERS")["state"]["bytes"] > 6_000_000
        assert "caught up" in (tmp_path / "report.html").read_text()
        assert json.loads((tmp_path / "r.json").read_text())["ok"]
        shell(stop)
    finally:
        for home in tmp_path.glob("run/*"):
            end_server(str(home / "nats.conf"), str(home / "nats.pid"))


@pytest.mark.matrix
@pytest.mark.parametrize("page", ["applications", "leaves", "operator-mode", "production", "recovery", "superclusters"])
def test_the_topology_of_a_guide_deploys_and_verifies(estate, page, tmp_path):
    opening_example = TOPOLOGIES[f"{page}.md 1"]
    estate.topology = yaml.safe_load(opening_example)["nats_topology"]
    has_replicas = "num_replicas" in opening_example
    for site in estate.topology["sites"].values():
        site.pop("tls", None)
        for part in site.get("clusters", {"": site}).values():
            pattern = part.get("each") or part["hosts"]
            if not pattern.startswith("nats_"):
                estate.host(pattern)
            for number in range(3 if has_replicas and "hosts" in part else 1) if pattern.startswith("nats_") else ():
                estate.host(f"{pattern[5:]}{number}", group=pattern)
    estate.deploy()
    command = blocks("docs/monitoring.md", "sh")[0]
    estate.play("verify", *command.split()[4:])
    assert set(estate.verdicts.values()) == {"caught_up"}
    assert re.search(r"^leafwright_link_ok.* 1$", (tmp_path / "textfiles/nats.prom").read_text(), re.MULTILINE)


def run_opening_command(estate, page, language="sh", **options):
    line = blocks(f"docs/{page}.md", language)[0].splitlines()[0]
    playbook, *arguments = line.partition("leafwright.nats.")[2].split()
    return estate.play(playbook, *arguments, **options)


def use_readme_topology(estate):
    estate.topology = yaml.safe_load(TOPOLOGIES["README.md 1"])["nats_topology"]
    for site in estate.topology["sites"].values():
        estate.host(site["hosts"])


@pytest.mark.matrix
def test_the_opening_commands_of_the_guides_run(estate, tmp_path):
    use_readme_topology(estate)
    assert "The topology is valid" in run_opening_command(estate, "changes").output
    assert run_opening_command(estate, "plans", "console").changes == estate.deploy().changes
    run_opening_command(estate, "recovery")
    assert len(list(estate.directory.glob("backups/**/stream.tar.s2"))) == len(estate.topology["streams"])

    (reading,) = opening_yaml("existing-configs")
    options = {**reading["leafwright.nats.config_info"], "path": str(estate.config("hub-1"))}
    (read,) = ansible.tasks(tmp_path, [{"leafwright.nats.config_info": options}], vars={"vault_orders": "unused"})
    assert read["digest"] == estate.monitor("hub-1")["config_digest"]

    estate.edit_config("hub-1", lambda text: re.sub(r".*account: .*\$JS\.FC\..*\n", "", text))
    shown = blocks("docs/troubleshooting.md", "console")[0].partition("...\n")[2]
    printed = run_opening_command(estate, "troubleshooting", "console", ok=False).output
    assert " ".join(shown.split()) in " ".join(printed.split())


@pytest.mark.matrix
def test_the_release_that_the_guides_name_is_installed_on_a_new_host_and_upgraded_to(estate):
    use_readme_topology(estate)
    estate.variables.update(opening_yaml("installing-servers"))
    named, older = estate.variables["nats_install_version"], "2.14.6"
    add_host(estate, "hub-1", ansible_become=False)
    add_host(estate, "edge-ams", ansible_become=False, nats_install_version=older)
    with Mirror(estate) as mirror:
        for version in (older, named):
            mirror.add(version)
        estate.deploy()
        assert [estate.monitor(host)["version"] for host in estate.hosts] == [named, older]
        run_opening_command(estate, "upgrading")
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
    estate.host("hub-1", **yaml.safe_load(blocks("docs/containers.md", "yaml")[0].replace("/srv/nats", home)))
    estate.deploy(env={"PATH": os.pathsep.join(map(str, (engine.parent, ansible.ANSIBLE_BIN, os.environ["PATH"])))})
    assert estate.verdicts == {"orders": "caught_up"}


def examples_of(name):
    tree = ast.parse((ROOT / "plugins" / "modules" / f"{name}.py").read_text())
    (text,) = (
        node.value.value for node in tree.body if isinstance(node, ast.Assign) and node.targets[0].id == "EXAMPLES"
    )
    return [{key: value for key, value in task.items() if key != "register"} for task in yaml.safe_load(text)]


@pytest.mark.matrix
def test_the_modules_examples_run_with_the_documented_permissions(start_server, connect, tmp_path):
    applying, _verifying, _system = map(yaml.safe_load, blocks("docs/permissions.md", "yaml"))
    users = json.dumps(
        [{"user": "shop", "password": "the-shops", "permissions": applying}, {"user": "any", "password": "x"}]
    )
    server = start_server(f"accounts {{ SHOP {{ jetstream: enabled, users: {users} }} }}")
    (play,) = opening_yaml("modules")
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
    _applying, verifying, system = map(yaml.safe_load, blocks("docs/permissions.md", "yaml"))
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
