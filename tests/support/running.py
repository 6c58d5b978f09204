"""An estate of plain data in which one link has run."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import TopologyPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.standings import find_standings
from tests.support.stored import Stored, StoredAccount, StoredSites
from tests.support.topologies import add_link, hub_and_leaves


class Running:
    """One link, deployed, whose copy stands at 100. A plan's steps are carried out on plain data."""

    def __init__(self, retention="limits", origin="one/L", copy="hub/A", **link):
        self.declared = {"sites": hub_and_leaves(["one"])}
        add_link(self.declared, "up", origin, copy, retention, **link)
        self.link, self._places = self.declared["links"]["up"], [Place(*end.split("/")) for end in (origin, copy)]
        places = [Place(name, account) for name, site in self.declared["sites"].items() for account in site["accounts"]]
        self.sites = StoredSites({place: StoredAccount() for place in places})
        self.deploy()
        self.origin.publish(100, subject="up.x")
        self.copy.copy(self.origin, range(1, 101))
        self.acknowledge(100)

    @property
    def origin(self):
        return self.sites.accounts[self._places[0]].streams["O-up"]

    @property
    def copy(self):
        return self.sites.accounts[self._places[1]].streams["C-up"]

    @property
    def mark(self):
        (mark,) = ownership.links(self.copy.info()).values()
        return mark

    def wipe(self, site):
        for place, account in self.sites.accounts.items():
            if place.site == site:
                account.streams.clear()

    def acknowledge(self, floor):
        for info in self.origin.consumers.values():
            info["ack_floor"] = {"stream_seq": floor}
        if self.origin.config["retention"] != "limits":
            self.origin.drop(range(floor + 1))

    def planner(self, writable=("hub", "one"), offline=(), **options):
        topology = compile_topology(self.declared)
        live = {place: state for place, state in self.sites.live().items() if place.site not in offline}
        standings = find_standings(topology, live, self.sites)
        planner = TopologyPlanner(topology, live, set(writable), standings=standings, **options)
        planner.plan.problems.raise_any()
        return planner

    def deploy(self, **options):
        """One round. Returns each request, without the names in its subject, with its body."""
        plan, made = self.planner(**options).plan, []
        for wave in sorted(plan.waves):
            for place, step in ((place, step) for place, steps in plan.waves[wave].items() for step in steps):
                kind, *words = step.api.replace("MSG.", "MSG_").split(".")
                made.append((f"{kind}.{words[0]}", step.body))
                self._do(self.sites.accounts[place].streams, made[-1][0], words[1:], step.body)
        return made

    def _do(self, streams, request, names, body):
        if request == "STREAM.CREATE":
            streams[names[0]] = Stored(**body)
        elif request == "STREAM.UPDATE":
            streams[names[0]].config = body
        elif request == "CONSUMER.CREATE":
            old = streams[names[0]].consumers.get(names[1], {}).get("ack_floor", {})
            streams[names[0]].durable(names[1], old.get("stream_seq", 0), **body["config"])
        elif request == "CONSUMER.PAUSE":
            streams[names[0]].consumers[names[1]]["config"]["pause_until"] = body.get("pause_until")
        elif request == "CONSUMER.RESET":
            streams[names[0]].consumers[names[1]]["ack_floor"] = {"stream_seq": body["seq"] - 1}
