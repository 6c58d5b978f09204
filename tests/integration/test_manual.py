"""The manual's examples run, and its generated parts are current."""

import ast
import json
import os
import re
import subprocess

import jsonschema
import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import VARIABLES
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import CAUSES
from ansible_collections.leafwright.nats.plugins.module_utils._host.services import end_server
from tests.support import ansible
from tests.support.ansible import ROOT
from tests.support.client import LOAD
from tests.support.estate import derived_password
from tests.support.topologies import add_link, hub_and_leaves
from tools import generate
from tools.loopback import free_port
from tools.servers import binary

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


TOPOLOGIES = {
    f"{page.name} {number}": text
    for page in PAGES
    for number, text in enumerate((one for one in blocks(page, "yaml") if re.search(r"(?m)^nats_topology:$", one)), 1)
}


def test_generated_files_are_current():
    assert [path.name for path, text in generate.generated().items() if path.read_text() != text] == [], "make generate"


@pytest.mark.parametrize("page", TOPOLOGIES)
def test_each_topology_compiles_and_fits_the_schema(page):
    variables = yaml.safe_load(TOPOLOGIES[page])
    defaults = re.sub(r'"\{\{ \w+ \| default\((.*?)\) \}\}"', r"\1", json.dumps(variables["nats_topology"]))
    assert compile_topology(yaml.safe_load(defaults)).sites
    jsonschema.validate(variables, json.loads(generate.schema()))


@pytest.mark.parametrize(
    "mistake", [{"retention": "queue"}, {"max_agee": "1d"}, {"subjects": {"a": 1}}, {"num_replicas": 9}]
)
def test_the_schema_rejects_mistakes_and_accepts_templates(mistake):
    def variables(stream):
        return {"nats_topology": {"sites": {"hub": {"hosts": "h", "accounts": "A"}}, "streams": {"hub/A/S": stream}}}

    validator = jsonschema.Draft7Validator(json.loads(generate.schema()))
    assert not validator.is_valid(variables(mistake))
    assert validator.is_valid(variables({"retention": "{{ kind }}", "num_replicas": "{{ count }}"}))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else ()
        assert not anchor or anchor in (re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings), (
            anchor
        )


def test_every_cause_and_every_host_variable_is_documented():
    assert [
        cause for cause, *_rest in CAUSES if f"`{cause}`" not in (ROOT / "docs/troubleshooting.md").read_text()
    ] == []
    specs = "".join(path.read_text() for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    assert [name for name in VARIABLES.fields if name not in specs] == []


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
    (command,) = blocks("docs/monitoring.md", "sh")
    estate.play("verify", *command.split()[4:])
    assert set(estate.verdicts.values()) == {"caught_up"}
    assert re.search(r"^leafwright_link_ok.* 1$", (tmp_path / "textfiles/nats.prom").read_text(), re.MULTILINE)


@pytest.mark.matrix
def test_the_opening_commands_of_the_guides_run(estate, tmp_path):
    def opening_command(page, language="sh"):
        line = blocks(f"docs/{page}.md", language)[0].splitlines()[0]
        playbook, *arguments = line.partition("leafwright.nats.")[2].split()
        return estate.play(playbook, *arguments)

    estate.topology = yaml.safe_load(TOPOLOGIES["README.md 1"])["nats_topology"]
    for site in estate.topology["sites"].values():
        estate.host(site["hosts"])
    assert "The topology is valid" in opening_command("changes").output
    assert opening_command("plans", "console").changes == estate.deploy().changes
    opening_command("recovery")
    assert len(list(estate.directory.glob("backups/**/stream.tar.s2"))) == len(estate.topology["streams"])

    (reading,) = yaml.safe_load(blocks("docs/existing-configs.md", "yaml")[0])
    options = {**reading["leafwright.nats.config_info"], "path": str(estate.config("hub-1"))}
    (read,) = ansible.tasks(tmp_path, [{"leafwright.nats.config_info": options}], vars={"vault_orders": "unused"})
    assert read["digest"] == estate.monitor("hub-1")["config_digest"]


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
    (play,) = yaml.safe_load(blocks("docs/modules.md", "yaml")[0])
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
