"""Build the estate for one choice of features: a hub with the accounts A and B, and a leaf whose L joins A.

Each link runs between B and L, so it crosses both an import and a leaf connection.
"""

import copy
import re

from nats.aio.client import RawCredentials

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_variables import VARIABLES, read_host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.certificates import Authority
from tests.support.client import Client, tls_context
from tests.support.estate import SECRET
from tests.support.operator import ExistingOperator

HUBS = {
    "single": {"hosts": ["h1"]},
    "cluster": {"hosts": ["h1", "h2", "h3"]},
    "supercluster": {"clusters": {"eu": {"hosts": ["h1", "h2"]}, "us": {"hosts": ["h3"]}}},
}


class FeatureEstate:
    """`edges` are the leaf's hosts, each of which is also the name of its site. `leaf` is their name in addresses."""

    def __init__(self, estate, choices):
        self.estate, self.choices = estate, choices
        self.hubs = ["h1"] if choices["hub"] == "single" else ["h1", "h2", "h3"]
        self.edges = ["e1", "e2"] if choices["leaf"] == "fleet" else ["e1"]
        self.leaf = "edges" if choices["leaf"] == "fleet" else "e1"
        self._operator, self._client_options, self._clients = None, {}, []
        for name in self.hubs:
            estate.host(name)
        for name in self.edges:
            estate.host(name, group="leaves")
        estate.topology = {"sites": {"hub": self._hub(), self.leaf: self._leaf()}}
        if choices["tls"] == "tls":
            self._secure()

    def _hub(self):
        choices = self.choices
        shape = copy.deepcopy(HUBS[choices["hub"]])
        return {**shape, "accounts": ["A", "B"], "auth": choices["auth"], "run_on": choices["run_on"]}

    def _leaf(self):
        choices = self.choices
        # A splice extends a leaf's allow lists, so it needs some.
        allow = {"publish": ["up"], "subscribe": ["down"]}
        leaf_of = {"site": "hub", "accounts": {"L": "A"}, "transport": choices["transport"], "allow": allow}
        if choices["login"] != "password":
            leaf_of["login"] = choices["login"]
        if choices["hub"] == "supercluster":
            leaf_of["cluster"] = "eu"
        hosts = {"each": "leaves"} if choices["leaf"] == "fleet" else {"hosts": ["e1"]}
        return {**hosts, "accounts": ["L"], "leaf_of": leaf_of, "run_on": choices["run_on"]}

    def _secure(self):
        authority = Authority(self.estate.directory / "pki")
        for name in (*self.hubs, *self.edges):
            files = dict(zip(("cert", "key", "ca"), (*authority.issue(name), authority.file)))
            self.estate.host(name, **{f"nats_server_tls_{kind}_file": path for kind, path in files.items()})
        for site in self.estate.topology["sites"].values():
            site["tls"] = {"ca": authority.file}
        self._client_options = {"tls": tls_context(authority.file)}

    @property
    def on_the_hub(self):
        """The settings of a stream on the hub. In a supercluster, it lies in the cluster that no leaf connects to."""
        by_shape = {"cluster": {"num_replicas": 3}, "supercluster": {"placement": {"cluster": "us"}}}
        return by_shape.get(self.choices["hub"], {})

    def start_hand_written_servers(self):
        """Run configs that have users and listeners but no grants, and list their logins.

        In operator mode the hub has an existing operator, and the leaves keep whole configs, which get their creds.
        """
        estate = self.estate
        declared = copy.deepcopy({"sites": estate.topology["sites"]})
        topology = compile_topology(declared, lambda names: self.edges if names == ["leaves"] else names)
        hosts = {name: self._host(name) for name in (*self.hubs, *self.edges)}
        logins = Logins(topology, SECRET, None, ())
        configs = WholeConfigs(Rendering(topology), HostFacts(hosts, logins, str, {}))
        if self.choices["auth"] == "operator":
            self._operator = ExistingOperator("A", "B")
        for site in [topology.sites["hub"]] if self._operator else topology.sites.values():
            for name in site.hosts:
                text = re.sub(r"(?m)^ *#.*\n", "", configs.config(site, hosts[name], {}, []).text)
                if self._operator:
                    own_operator = self._operator.config(estate.directory / name / "jwts")
                    text = text[: text.index("\noperator:") + 1] + own_operator
                estate.config(name).parent.mkdir(parents=True)
                estate.config(name).write_text(text)
                estate.host(name, nats_server_config_mode="splice")
                estate.restart(name)
        estate.variables["nats_credentials"] = self._listed_logins(topology, logins)

    def _host(self, name):
        variables = {**self.estate.variables, **self.estate.hosts[name]}
        return read_host(name, name, {key: variables[key] for key in variables if key in VARIABLES.fields}, Problems())

    def _listed_logins(self, topology, logins):
        if self._operator:
            return {
                "operators": {"hub": {"signing_key": self._operator.signing_seed}},
                "accounts": {"hub/SYS": {"creds": self._operator.creds("SYS")}},
            }
        places = [f"{site.name}/{name}" for site in topology.sites.values() for name in (*site.accounts, "SYS")]
        leaves = {}
        for edge in self.edges if self.choices["login"] != "certificate" else ():
            login = logins.leaf(Place(edge, "L"))
            leaves[f"{edge}/L"] = {"nkey": login.nkey} if login.nkey else {"user": login.user}
        return {"accounts": {place: self.estate.login(place) for place in places}, "leaves": leaves}

    def at_the_hub(self):
        """A client in account B."""
        if not self._operator:
            return self.estate.client("hub/B", "h1", **self._client_options)
        creds = RawCredentials(self._operator.creds("B"))
        self._clients.append(Client(self.estate.url("h1"), user_credentials=creds, **self._client_options))
        return self._clients[-1]

    def at_an_edge(self, edge, **options):
        return self.estate.client(f"{edge}/L", edge, **self._client_options, **options)

    def close(self):
        for client in self._clients:
            client.close()
