"""The rehearsal scenario, copied into a user's project and run from an installed collection."""

import json
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ansible, packaging
from tests.support.client import LOAD, Client
from tests.support.estate import derived_password
from tests.support.installation import Mirror
from tests.support.server import monitor
from tools.loopback import free_port
from tools.servers import NEWEST, binary

INVENTORY = """
all:
  children:
    nats_hub: {hosts: {"hub-[1:3]": }}
    nats_stores: {hosts: {store-1: , store-2: {nats_install_version: "2.14.6"}}}
  vars: {ansible_host: 127.0.0.1, ansible_port: PORT, nats_server_port: PORT, nats_install_version: "NEWEST"}
"""
VARIABLES = """
nats_secret: planted-secret
nats_credentials:
  accounts: {partner/FEED: {creds: planted-creds}, partner/SYS: {creds: planted-creds}}
  operators: {partner: {signing_key: planted-key}}
renamed: !unsafe "partner.{{wildcard(1)}}"
nats_topology:
  sites:
    partner:
      servers: ["nats://127.0.0.1:PORT"]
      leaf_urls: ["127.0.0.1:PORT"]
      tls: {ca: /nowhere/ca.pem}
      version: "2.14.6"
      auth: operator
      accounts: [FEED]
    hub:
      hosts: nats_hub
      accounts: [ORDERS]
      leaf_of: {site: partner, accounts: {ORDERS: FEED}}
    stores:
      each: nats_stores
      accounts: [SHOP]
      leaf_of: {site: hub, accounts: {SHOP: ORDERS}}
  streams:
    partner/FEED/NEWS: {managed: false}
    stores/SHOP/OUTBOX: {subjects: ["orders.{site}.>"], retention: workqueue}
    hub/ORDERS/ALL: {num_replicas: 3, max_bytes: 4TiB, placement: {tags: [ssd]}}
  buckets:
    hub/ORDERS/prices: {}
    stores/SHOP/prices: {}
  links:
    news:
      from: partner/FEED/NEWS
      to: hub/ORDERS/ALL
      start_sequence: 1000000
      subject_transforms: [{src: news.*, dest: "{{ renamed }}"}]
    orders: {from: stores/SHOP/OUTBOX, to: hub/ORDERS/ALL}
    prices: {from: hub/ORDERS/prices, to: stores/SHOP/prices, mode: mirror}
"""


class Project:
    def __init__(self, directory):
        self.directory, self.rehearsal = directory, directory / "ephemeral"
        installed = packaging.install(directory, packaging.tarball(directory))
        self.env = ansible.environment(
            directory,
            **installed,
            MOLECULE_EPHEMERAL_DIRECTORY=str(self.rehearsal),
            NATS_SERVER_DIR=str(binary("2.14.6").parents[1]),
            NO_COLOR="1",
        )
        scenario = directory / "collections/ansible_collections/leafwright/nats/extensions/molecule/rehearsal"
        shutil.copytree(scenario, directory / "molecule" / "rehearsal")
        (directory / "inventory" / "group_vars").mkdir(parents=True)

    def write(self, hosts, variables):
        (self.directory / "inventory" / "hosts.yml").write_text(hosts)
        (self.directory / "inventory" / "group_vars" / "all.yml").write_text(variables)

    def molecule(self, step, ok=True):
        command = [Path(sys.executable).with_name("molecule"), step, "-s", "rehearsal"]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.directory, env=self.env, timeout=900, **options)
        assert (done.returncode == 0) == ok, done.stdout[-6000:]
        return " ".join(done.stdout.replace("│", " ").split())

    @property
    def inventory(self):
        return yaml.load((self.rehearsal / "inventory" / "rehearsal.yml").read_text(), yaml.BaseLoader)["all"]


@pytest.fixture
def project(tmp_path):
    binary(NEWEST)
    made = Project(tmp_path)
    yield made
    if (made.rehearsal / "rehearsed-hosts").exists():
        made.molecule("destroy")


@pytest.mark.matrix
def test_a_real_topology_is_rehearsed_without_a_connection_to_it(project):
    with socket.create_server(("127.0.0.1", 0)) as real:
        port = str(real.getsockname()[1])
        project.write(INVENTORY.replace("PORT", port).replace("NEWEST", NEWEST), VARIABLES.replace("PORT", port))
        project.molecule("converge")
        project.molecule("verify")

        hosts, secret = project.inventory["hosts"], project.inventory["vars"]["nats_secret"]
        ports = {name: host["nats_server_monitor_port"] for name, host in hosts.items()}
        assert {name: monitor(port, "varz")["version"] for name, port in ports.items()} == {
            **dict.fromkeys(("hub-1", "hub-2", "hub-3", "store-1"), NEWEST),
            **dict.fromkeys(("store-2", "partner-stand-in-1"), "2.14.6"),
        }

        def state(host, place, stream):
            url, account = f"nats://127.0.0.1:{hosts[host]['nats_server_port']}", place.partition("/")[2]
            client = Client(url, f"leafwright-{account}", derived_password(f"account/{place}", secret))
            found = client.api(f"STREAM.INFO.{stream}", {"subjects_filter": ">"})["state"]
            client.close()
            return found

        everything = state("hub-1", "hub/ORDERS", "ALL")
        counts = {subject.rpartition(".")[0]: count for subject, count in everything["subjects"].items()}
        assert counts == dict.fromkeys(("orders.store-1", "orders.store-2", "partner"), LOAD)
        assert monitor(ports["partner-stand-in-1"], "varz")["trusted_operators_claim"][0]["name"] == "partner"
        assert everything["bytes"] > 3 * 6e6
        for store in ("store-1", "store-2"):
            assert state(store, f"{store}/SHOP", "KV_prices")["last_seq"] == LOAD
        report = json.loads((project.rehearsal / "report.json").read_text())
        assert [link["verdict"] for link in report["links"]] == ["caught_up"] * 5
        written = [path for path in project.rehearsal.rglob("*") if path.suffix in (".conf", ".yml")]
        assert not [path for path in written if "planted-" in path.read_text()]

        project.molecule("destroy")
        assert not any(monitor(port, "varz") for port in ports.values())
        assert not select.select([real], [], [], 0)[0]


@pytest.mark.matrix
def test_a_rehearsal_installs_its_servers_and_fails_on_a_link_that_cannot_take_the_load(project, estate):
    del project.env["NATS_SERVER_DIR"]
    topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}},
        "streams": {"hub/A/O": {"subjects": ["o.*"], "max_bytes": "1MiB", "discard": "new"}, "hub/B/C": {}},
        "links": {"across": {"from": "hub/A/O", "to": "hub/B/C"}},
    }
    with Mirror(estate) as mirror:
        mirror.add(NEWEST)
        download = {name: estate.variables[name] for name in ("nats_install_base_url", "nats_install_cache_dir")}
        hosts = "all: {hosts: {hub: {ansible_host: 127.0.0.1}}}"
        project.write(hosts, yaml.safe_dump({"nats_topology": topology, **download}))
        assert "versions.hub: name this site's version" in project.molecule("create", ok=False)
        project.write(hosts, yaml.safe_dump({"nats_topology": topology, "nats_install_version": NEWEST, **download}))
        assert "links.across: hub/A/O refused a message" in project.molecule("test", ok=False)
        assert len(mirror.downloads) == 1
    assert not list(project.rehearsal.glob("rehearsed-hosts/*"))


def test_no_load_is_sent_to_an_inventory_that_is_no_rehearsal(estate):
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["A"]}}}
    estate.write()
    step = {"leafwright.nats.rehearsal": {"step": "load", "directory": str(estate.directory)}}
    (result,) = ansible.tasks(estate.directory, [step], "-i", "hosts.yml")
    assert result["failed"]
    assert "hub is no part of the rehearsal" in result["msg"]


def test_a_rehearsal_keeps_to_its_range_of_ports(estate):
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["A"], "version": NEWEST}}}
    estate.write()
    directory, first = estate.directory / "rehearsal", free_port()
    create = {"step": "create", "directory": str(directory), "inventory": str(estate.directory / "hosts.yml")}
    ranges = (f"{first}-{first + 2}", "2000:3000", f"{first}-{first + 50}")
    steps = [{"leafwright.nats.rehearsal": {**create, "ports": ports}} for ports in ranges]
    narrow, misspelt, _created = ansible.tasks(estate.directory, steps)
    assert "Widen the range" in narrow["msg"]
    assert "'2000:3000' is not a range of ports" in misspelt["msg"]
    host = yaml.safe_load((directory / "inventory" / "rehearsal.yml").read_text())["all"]["hosts"]["hub"]
    assert len({port for name, port in host.items() if name.endswith("_port") and first <= port <= first + 50}) == 5
