"""An inventory of loopback hosts, deployed by the real playbooks."""

import contextlib
import hashlib
import hmac
import json
import os
import signal
import socket

import yaml
from nkeys import PREFIX_BYTE_OPERATOR

from tests.support import ansible, operator
from tests.support.client import Client
from tests.support.server import monitor, start_process
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST, binary

SECRET = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
_PORTS = ("", "leaf_", "cluster_", "websocket_", "gateway_", "monitor_")
# `make plans` sets this.
PLANS_FIRST = bool(os.environ.get("TEST_PLANS_FIRST"))


def derived_password(purpose, secret=SECRET):
    """The documented derivation, written again so that a change to the collection's fails the tests."""
    key = hmac.new(b"leafwright.nats/1", secret.encode(), hashlib.sha256).digest()
    return hmac.new(key, purpose.encode() + b"\x01", hashlib.sha256).hexdigest()[:48]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Estate:
    """Edit `topology`, `variables`, `hosts` and `groups`, then `play`. Hosts that a site lists are added unasked."""

    def __init__(self, directory):
        self.directory = directory
        self.topology, self.hosts, self.groups = {}, {}, {}
        self.report_path = directory / "report.json"
        self.variables = {
            "nats_secret": SECRET,
            "nats_verify_report": str(self.report_path),
            "ansible_connection": "local",
            "ansible_python_interpreter": ansible.MODULE_PYTHON,
            "nats_server_service": "process",
            "nats_server_address": "127.0.0.1",
            "nats_server_bind": "127.0.0.1",
            "nats_server_settings": {"lame_duck_grace_period": "1s"},
        }
        self.absent = set()
        self._clients, self._processes = [], []

    def host(self, name, version=None, group=None, **variables):
        if name not in self.hosts:
            home = self.directory / name
            self.hosts[name] = {
                **{f"nats_server_{kind}port": free_port() for kind in _PORTS},
                "nats_server_config_file": str(home / "nats.conf"),
                "nats_server_data_dir": str(home / "data"),
                "nats_server_pid_file": str(home / "nats.pid"),
            }
            version = version or NEWEST
        if version:
            self.hosts[name]["nats_server_binary"] = str(binary(version))
        if group:
            self.groups.setdefault(group, []).append(name)
        self.hosts[name].update(variables)
        return self.hosts[name]

    def write(self):
        for site in self.topology.get("sites", {}).values():
            for part in (site, *site.get("clusters", {}).values()):
                for name in part["hosts"] if isinstance(part.get("hosts"), list) else ():
                    self.host(name)
        present = {name: variables for name, variables in self.hosts.items() if name not in self.absent}
        children = {group: {"hosts": {n: None for n in names if n in present}} for group, names in self.groups.items()}
        inventory = {"all": {"hosts": present, "children": children}}
        (self.directory / "group_vars").mkdir(parents=True, exist_ok=True)
        (self.directory / "hosts.yml").write_text(yaml.safe_dump(inventory))
        variables = {**self.variables, "nats_topology": self.topology}
        (self.directory / "group_vars" / "all.yml").write_text(
            yaml.dump(variables, Dumper=yaml.CSafeDumper, sort_keys=False)
        )

    def play(self, name, *arguments, ok=True, env=None, **extra):
        self.write()
        playbook = name if name.endswith(".yml") else f"leafwright.nats.{name}"
        extras = ["-e", json.dumps(extra)] if extra else []
        return ansible.playbook(self.directory, "-i", "hosts.yml", playbook, *extras, *arguments, ok=ok, env=env)

    def deploy(self, *arguments, **options):
        if PLANS_FIRST and options.get("ok", True) and "--check" not in arguments:
            return self.deploy_as_planned(*arguments, **options)
        return self.play("deploy", *arguments, **options)

    def deploy_as_planned(self, *arguments, **options):
        """Make a plan, hold a deploy to it, and require that both print the same changes."""
        path = str(self.directory / "plan.json")
        planned = self.play("plan", *arguments, **options, nats_plan_file=path).changes
        if any(line.startswith("?") for line in planned):
            # It admits that it cannot see some streams, and then only what it says of servers is certain.
            run = self.play("deploy", *arguments, **options)
            servers = {line for line in planned if line.split()[1] in ("start", "restart", "reload")}
            assert servers <= set(run.changes), (run.changes, planned)
        else:
            run = self.play("deploy", *arguments, **options, nats_approved_plan=path)
            assert run.changes == planned, (run.changes, planned)
        return run

    @property
    def report(self):
        return json.loads(self.report_path.read_text())

    @property
    def links(self):
        return {link["name"]: link for link in self.report["links"]}

    @property
    def verdicts(self):
        return {name: link["verdict"] for name, link in self.links.items()}

    def url(self, host):
        return f"nats://127.0.0.1:{self.hosts[host]['nats_server_port']}"

    def login(self, place):
        password = derived_password(f"account/{place}", self.variables["nats_secret"])
        return {"user": f"leafwright-{place.split('/')[1]}", "password": password}

    def client(self, place, host=None, **options):
        """An independent client, logged in as the collection is. `host` is one host, or a list of them."""
        site, account = place.split("/")
        hosts = [host] if isinstance(host, str) else host or self.topology["sites"].get(site, {}).get("hosts", [site])
        secret, login = self.variables["nats_secret"], self.login(place)
        if self.topology["sites"].get(site, {}).get("auth") == "operator":
            login = {"user_credentials": operator.derived_creds(site, account, secret)}
        self._clients.append(Client([self.url(name) for name in hosts], **login, **options))
        return self._clients[-1]

    def config(self, host):
        return self.directory / host / "nats.conf"

    def monitor(self, host, page="varz"):
        return monitor(self.hosts[host]["nats_server_monitor_port"], page)

    def leaf_ids(self, host):
        """The id of each leaf connection, by the user that it logged in as."""
        accounts = {leaf["account"] for leaf in self.monitor(host, "leafz")["leafs"] or ()}
        pages = (self.monitor(host, f"connz?auth=true&acc={account}") for account in accounts)
        return {
            c["authorized_user"]: c["cid"] for page in pages for c in page["connections"] if c["kind"] == "Leafnode"
        }

    def pid(self, host):
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.directory / host / "nats.pid").read_text())
            with open(f"/proc/{pid}/cmdline") as command:
                return pid if str(self.directory) in command.read() else None
        return None

    def signal(self, host, number):
        os.kill(self.pid(host), number)

    def kill(self, host):
        if self.pid(host):
            self.signal(host, signal.SIGKILL)
            # A killed process loses its command line before it has closed its sockets.
            ports = [int(self.hosts[host][f"nats_server_{kind}port"]) for kind in ("", "monitor_")]
            wait_for(lambda: not self.pid(host) and not any(map(_is_listening, ports)), f"{host} to end")

    def take_offline(self, host):
        """End its server, and point its SSH at a port where nothing listens. Returns the variables that it had."""
        self.kill(host)
        online = dict(self.hosts[host])
        self.host(host, ansible_connection="ssh", ansible_host="127.0.0.1", ansible_port=free_port())
        return online

    def restart(self, host, edit=str):
        """Kill a server and start it by hand, perhaps with an edited config."""
        self.kill(host)
        self.config(host).write_text(edit(self.config(host).read_text()))
        with (self.directory / host / "by-hand.log").open("a") as log:
            program = self.hosts[host]["nats_server_binary"]
            self._processes.append(start_process(program, self.config(host), stdout=log, stderr=log))
        (self.directory / host / "nats.pid").write_text(str(self._processes[-1].pid))
        wait_for(lambda: (self.monitor(host, "healthz?js-enabled-only=true") or {}).get("status") == "ok", "the start")

    def edit_config(self, host, edit):
        """Change a running server's config behind the collection's back, and reload it."""
        text = self.config(host).read_text()
        edited = edit(text)
        assert edited != text
        self.config(host).write_text(edited)
        loaded = self.monitor(host)["config_load_time"]
        self.signal(host, signal.SIGHUP)
        wait_for(lambda: self.monitor(host)["config_load_time"] != loaded, "the reload")

    def jwt(self, place, host=None):
        """The claims that a node of a site under the collection's own operator runs with."""
        site, account = place.split("/")
        page = self.monitor(host or site, f"accountz?acc={operator.derived_account_key(site, account)}")
        return operator.claims_of(page["account_detail"]["jwt"])

    def edit_jwt(self, place, edit):
        """Change the JSON of an account's claims behind the collection's back, and push it."""
        site, claims = place.split("/")[0], self.jwt(place)
        signer, _seed = operator.derived_key(PREFIX_BYTE_OPERATOR, self.variables["nats_secret"], f"operator/{site}")
        edited = json.loads(edit(json.dumps(claims["nats"])))
        token = operator.signed(signer, claims["sub"], edited, name=claims["name"], iat=claims["iat"] + 1)
        operator.push(self.client(f"{site}/SYS"), token)

    def kick_leaves(self, site, host):
        before, system = self.leaf_ids(host), self.client(f"{site}/SYS", host)
        for cid in before.values():
            system.request(f"$SYS.REQ.SERVER.{self.monitor(host)['server_id']}.KICK", {"cid": cid})
        wait_for(
            lambda: (now := self.leaf_ids(host)).keys() == before.keys() and not {*now.values()} & {*before.values()}
        )

    def close(self):
        for client in self._clients:
            client.close()
        for host in self.hosts:
            self.kill(host)
        for process in self._processes:
            process.wait()
