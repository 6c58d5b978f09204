"""Deploy and verify an Estate without Ansible, for tests that need many runs. Each leaf goes through a relay."""

import copy
import shutil

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure, Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountQuery
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.holds import unfinished_restores
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import queries_to_read
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.model import link_entry
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_variables import read_host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address, Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Thresholds
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import passes
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.backup import back_up
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.checkpoint import save_checkpoints
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.converge import Earlier, converge
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.restore import restore
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.steps import read
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.verify import Verification
from tests.support.estate import SECRET, Estate
from tests.support.relay import Relay
from tools.loopback import free_port, wait_for


class DirectEstate(Estate):
    """Each site is one host of its name. Set `topology`, give hosts their versions, then `start`."""

    def __init__(self, directory):
        super().__init__(directory)
        self.relays, self._have_run, self._closed_port = {}, set(), free_port()
        # Where a stream is saved before it is deleted to be replaced.
        self.save_in = None

    @property
    def compiled(self):
        return compile_topology(copy.deepcopy(self.topology))

    def start(self):
        """Write every config, and start or restart the servers whose config is new."""
        topology = self.compiled
        local = {"nats_server_bind": "127.0.0.1", "nats_server_service": "process"}
        hosts = {
            name: read_host(name, "127.0.0.1", {**self.host(name), **local}, Problems()) for name in topology.sites
        }
        configs = WholeConfigs(Rendering(topology), HostFacts(hosts, Logins(topology, SECRET, None, ()), str, {}))
        for name, site in topology.sites.items():
            text = configs.config(site, hosts[name], {}, []).text
            # A leaf also tries the address that its hub advertises, which would take it around the relay.
            own_port = f"  port: {hosts[name].leaf_port}\n"
            text = text.replace(own_port, f'{own_port}  advertise: "127.0.0.1:{self._closed_port}"\n')
            if site.hub:
                port = hosts[site.hub].leaf_port
                relay = self.relays.get(name) or self.relays.setdefault(name, Relay(port))
                text = text.replace(f"127.0.0.1:{port}", f"127.0.0.1:{relay.port}")
            self.config(name).parent.mkdir(parents=True, exist_ok=True)
            if not self.config(name).exists() or self.config(name).read_text() != text:
                self.config(name).write_text(text)
                self.restart(name)
        for name in self.relays:
            self.wait_for_leaf(name)

    def wait_for_leaf(self, name):
        wait_for(lambda: self.monitor(name, "leafz")["leafs"], f"the leaf {name}", 60)

    def converge(self, limit=None, check_mode=False, drain_timeout=10, topology=None):
        topology = topology or self.compiled
        writable = set(limit or topology.sites)
        readable = writable | {name for name, site in topology.sites.items() if site.is_hub}
        with self._dispatcher(topology, readable) as dispatcher:
            earlier = Earlier(have_run=set(self._have_run))
            done = converge(
                topology,
                dispatcher,
                writable,
                readable,
                False,
                check_mode,
                earlier,
                drain_timeout * SECOND,
                save_in=self.save_in,
            )
        self._have_run |= {(link.origin, link.copy) for link in topology.present_links}
        return done

    def back_up(self, *names):
        topology, directories = self.compiled, self._backup_directories(names)
        with self._dispatcher(topology, topology.sites) as dispatcher:
            live = dispatcher.each({address.place: AccountQuery(all_consumers=True) for address in directories})
            done = back_up(dispatcher, live, directories, False)
        assert not done.failures, done.failures
        return done

    def restore(self, *names, check_mode=False):
        """What the playbook does before its verification."""
        topology = self.compiled
        with self._dispatcher(topology, topology.sites) as dispatcher:
            directories = self._backup_directories(names)
            done = restore(topology, dispatcher, directories, topology.sites, check_mode, save_in=self.save_in)
        unfinished = not check_mode and self.converge().unfinished
        if done.failure:
            raise done.failure
        assert not unfinished
        return done

    def checkpoint(self):
        topology = self.compiled
        with self._dispatcher(topology, topology.sites) as dispatcher:
            for link in (link for link in topology.links if link.standby):
                live = {end.place: read(dispatcher, end) for end in (link.origin, link.copy)}
                list(save_checkpoints(live, [link], dispatcher, False))

    def _backup_directories(self, names):
        return {Address(*name.split("/")): str(self.directory / "backups" / name) for name in names}

    def verify(self, timeout=60, **thresholds):
        """Each link's entry of the report, by its name."""
        topology = self.compiled
        overall = {"timeout": timeout * SECOND, **thresholds}
        links = [(link, Thresholds(**{**overall, **link.thresholds})) for link in topology.present_links]
        with self._dispatcher(topology, topology.sites) as dispatcher:
            verification = Verification(topology, dispatcher, queries_to_read(topology))
            judgements, _readers = verification.run(links)
        if unfinished := unfinished_restores(topology, verification.live):
            raise Failure(" ".join(unfinished.values()))
        return {
            link.name: link_entry(link, judgement, passes(judgement.verdict, limits))
            for (link, limits), judgement in zip(links, judgements)
        }

    def dispatcher(self):
        """One that reaches every site."""
        topology = self.compiled
        return self._dispatcher(topology, topology.sites)

    def _dispatcher(self, topology, sites):
        logins = Logins(topology, SECRET, None, ())
        places = [Place(name, one) for name, site in topology.sites.items() for one in (*site.accounts, "SYS")]
        endpoints = {place: Endpoint((self.url(place.site),), logins.account(place), timeout=30) for place in places}
        dispatcher = Dispatcher({place: one for place, one in endpoints.items() if place.site in sites})
        dispatcher.outside = {place: one for place, one in endpoints.items() if place.site not in sites}
        return dispatcher

    def save_disk(self, host):
        self.kill(host)
        shutil.rmtree(self.directory / host / "old-disk", ignore_errors=True)
        shutil.copytree(self.directory / host / "data", self.directory / host / "old-disk")
        self.restart(host)

    def replace_disk(self, host, with_old=False):
        self.kill(host)
        shutil.rmtree(self.directory / host / "data")
        if with_old:
            shutil.copytree(self.directory / host / "old-disk", self.directory / host / "data")
        self.restart(host)

    def close(self):
        super().close()
        for relay in self.relays.values():
            relay.close()
