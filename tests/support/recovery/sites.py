"""The two sites of a seeded life, either of which may be a cluster, and runs of the collection that can be killed."""

import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure, Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.roster import Leaver, Roster
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_variables import read_host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.leases import Leases
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.members import Stretch, change_members
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.replica_moves import Cluster
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.way_back import WayBack
from tests.support.direct import DirectEstate
from tests.support.estate import SECRET
from tests.support.recovery.settings import BUCKET_KEYS, LIMITS, SITES
from tests.support.recovery.traffic import CONSUMER
from tests.support.recovery.wire import Wire
from tests.support.relay import Relay
from tools.loopback import free_port, wait_for


class Killed(BaseException):
    """Ends a run as a signal would: none of its handlers of ordinary errors sees this."""


class TwoSites(DirectEstate):
    """A hub and a leaf, with the link `main` that the settings describe and the link `neighbour` beside it.

    A site's first node has the site's name. Set `this_run.rounds` to kill the calling thread's next run after that
    many rounds of requests. What a run says goes to `this_run.said`.
    """

    def __init__(self, directory, settings):
        super().__init__(directory)
        self.settings = settings
        self.save_in = str(directory / "saved") if settings.seed % 2 else None
        self.this_run = threading.local()
        self.down = set()
        self.nodes = {
            site: [site, *(f"{site}-{number}" for number in range(2, end.nodes + 1))]
            for site, end in settings.ends.items()
        }
        for site, end in settings.ends.items():
            for node in self.nodes[site]:
                self.host(node, end.version)
        self.topology = self._topology()

    def address(self, site):
        """Return the address of an end's stream. A bucket's own address is that without its prefix."""
        return f"{SITES[site]}/{self.settings.stream}"

    def declaration(self, site):
        return self.topology["streams" if self.settings.kind == "stream" else "buckets"][f"{SITES[site]}/ALL"]

    @property
    def primary(self):
        """The site whose end is declared to take publishes."""
        is_switched = self.topology["links"]["main"].get("primary") == "copy"
        return self.settings.copy.site if is_switched else self.settings.origin.site

    @primary.setter
    def primary(self, site):
        self.topology["links"]["main"]["primary"] = "origin" if site == self.settings.origin.site else "copy"

    def consents(self, site):
        """Return the words of consent that cover an end: its own, and its link's."""
        return {*self.declaration(site).get("allow", ()), *self.topology["links"]["main"].get("allow", ())}

    def consent(self, site, words):
        if "recreate" in words:
            self.declaration(site)["allow"] = ["recreate"]
        if "message_loss" in words:
            self.topology["links"]["main"]["allow"] = ["message_loss"]

    def withdraw_consent(self):
        self.topology["links"]["main"].pop("allow", None)
        for site in SITES:
            self.declaration(site).pop("allow", None)

    def backup_passes(self, site):
        try:
            self.back_up(self.address(site))
        except (AssertionError, Failure):
            return False
        return True

    def verify_passes(self):
        try:
            return self.verify(timeout=2)["main"]["ok"]
        except Failure:
            return False

    def lift_limits(self):
        for site, end in self.settings.ends.items():
            lifted = {key: -1 for key in LIMITS if key in end.config}
            if self.settings.kind == "bucket":
                lifted["max_msgs_per_subject"] = 64
            self.declaration(site).update(self._spelled(lifted))

    def wire(self, site):
        return Wire(self.hosts[site]["nats_server_port"], **self.login(SITES[site]))

    def wires(self):
        return {site: self.wire(site) for site in SITES}

    def start(self):
        self._write_configs()
        for site in SITES:
            self.start_site(site)
        self.mend()

    def holds_something_alone(self, node):
        accounts = self.monitor(node, "jsz?accounts=true&streams=true&consumers=true")["account_details"]
        streams = [stream for account in accounts for stream in account.get("stream_detail", ())]
        groups = [*streams, *(consumer for stream in streams for consumer in stream.get("consumer_detail", ()))]
        return not all(group["cluster"].get("replicas") for group in groups)

    def add_node_in_place_of(self, site, old):
        """Declare and start a new node. The old one stays a member until `remove_node`."""
        new = f"{site}-{len(self.hosts) + 1}"
        self.host(new, self.settings.ends[site].version)
        self.nodes[site][self.nodes[site].index(old)] = new
        self._write_configs()
        self.restart(new)
        wait_for(lambda: self.monitor(new, "healthz") and self._voters(site) == 4, f"{new} to join", 90)

    def remove_node(self, site, node):
        """Do what a deploy does for a retired node whose host it cannot reach."""
        topology = self.compiled
        place = Place(*SITES[site].split("/"))
        roster = Roster(topology, topology.sites[site], frozenset(self.nodes[site]), {place.account: place})
        stretch = Stretch()
        with self.dispatcher() as dispatcher, Leases(dispatcher, 60 * SECOND) as leases:
            way_back = WayBack(topology, dispatcher, self.save_in)
            change_members(Cluster(replace(roster, leavers=(Leaver(node),)), dispatcher, way_back, 90), leases, stretch)
        assert self._voters(site) == 3
        return SimpleNamespace(changes=stretch.given_up, warnings=way_back.warnings)

    def _voters(self, site):
        return self.monitor(site, "jsz")["meta_cluster"]["cluster_size"]

    def _write_configs(self):
        """Write every node's config, with a relay before each node of the hub."""
        topology = self.compiled
        local = {"nats_server_bind": "127.0.0.1", "nats_server_service": "process"}
        hosts = {name: read_host(name, "127.0.0.1", {**one, **local}, Problems()) for name, one in self.hosts.items()}
        configs = WholeConfigs(Rendering(topology), HostFacts(hosts, Logins(topology, SECRET, None, ()), str, {}))
        for node in set(self.nodes["hub"]) - self.relays.keys():
            self.relays[node] = Relay(hosts[node].leaf_port)
        closed_port = free_port()
        for site in SITES:
            for node in self.nodes[site]:
                text = configs.config(topology.sites[site], hosts[node], {}, []).text
                # A leaf also tries the address that its hub advertises, which would take it around the relay.
                own_port = f"  port: {hosts[node].leaf_port}\n"
                text = text.replace(own_port, f'{own_port}  advertise: "127.0.0.1:{closed_port}"\n')
                for hub_node, relay in self.relays.items():
                    text = text.replace(f"127.0.0.1:{hosts[hub_node].leaf_port}", f"127.0.0.1:{relay.port}")
                self.config(node).parent.mkdir(parents=True, exist_ok=True)
                self.config(node).write_text(text)

    def start_site(self, site):
        for node in self.nodes[site]:
            self.restart(node)
        for node in self.nodes[site]:
            wait_for(lambda node=node: self.monitor(node, "healthz"), f"{node} to be healthy", 90)
        self.down.discard(site)

    def stop_site(self, site):
        self.down.add(site)
        for node in self.nodes[site]:
            self.kill(node)

    def wipe_site(self, site):
        self.stop_site(site)
        for node in self.nodes[site]:
            shutil.rmtree(self.directory / node / "data")
        self.start_site(site)

    def cut(self):
        for relay in self.relays.values():
            relay.cut()

    def mend(self):
        for relay in self.relays.values():
            relay.mend()
        for node in self.nodes["dr"]:
            self.wait_for_leaf(node)

    def _dispatcher(self, *arguments, **options):
        dispatcher = super()._dispatcher(*arguments, **options)
        dispatcher.say = getattr(self.this_run, "said", []).append
        rounds_left = getattr(self.this_run, "rounds", None)
        run = dispatcher.run

        def run_until_killed(*arguments, **options):
            nonlocal rounds_left
            rounds_left -= 1
            if rounds_left < 0:
                raise Killed
            return run(*arguments, **options)

        if rounds_left is not None:
            dispatcher.run = run_until_killed
        return dispatcher

    def _topology(self):
        settings = self.settings
        origin = SITES[settings.origin.site]
        copy = SITES[settings.copy.site]
        ends = {f"{SITES[site]}/ALL": self._spelled(end.config) for site, end in settings.ends.items()}
        # A workqueue can be linked from 2.14 on.
        retention = "workqueue" if settings.origin.version >= "2.14" else "limits"
        streams = {f"{origin}/JOBS": {"subjects": ["jobs"], "retention": retention}, f"{copy}/JOBS_COPY": {}}
        if settings.kind == "stream":
            ends[f"{origin}/ALL"]["subjects"] = ["orders.>"]
            streams.update(ends)
        if settings.kind == "objects":
            for declared in ends.values():
                declared["kind"] = "object"
        return {
            "sites": {
                "hub": {"hosts": self.nodes["hub"], "accounts": ["A"]},
                "dr": {
                    "hosts": self.nodes["dr"],
                    "accounts": ["L"],
                    "leaf_of": {"site": "hub", "accounts": {"L": "A"}},
                },
            },
            "streams": streams,
            "buckets": {} if settings.kind == "stream" else ends,
            "consumers": {f"{origin}/{settings.stream}/{CONSUMER}": {"deliver_policy": "all", "ack_wait": "2s"}},
            "links": {
                "main": {"from": f"{origin}/ALL", "to": f"{copy}/ALL", "mode": settings.mode},
                "neighbour": {"from": f"{origin}/JOBS", "to": f"{copy}/JOBS_COPY"},
            },
        }

    def _spelled(self, config):
        """Spell a config as a topology does."""
        if "max_age" in config:
            config = {**config, "max_age": f"{config['max_age'] // 10**9}s"}
        names = {} if self.settings.kind == "stream" else BUCKET_KEYS
        return {names.get(key, key): value for key, value in config.items()}
