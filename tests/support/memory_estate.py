"""Whole runs of the controller and the hosts' tasks, without Ansible, a process or a socket.

`MemoryEstate.play` does what the task files of the role nats_estate do. What Ansible and a server really do is tested
in tests/integration.
"""

import threading
from dataclasses import dataclass, field
from types import SimpleNamespace

from ansible.errors import AnsibleError

from ansible_collections.leafwright.nats.plugins.module_utils._client import resolver, system
from ansible_collections.leafwright.nats.plugins.module_utils._client.canaries import Canaries, Heard, RequestProbes
from ansible_collections.leafwright.nats.plugins.module_utils._client.cluster_health import Health
from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher, JobFailure
from ansible_collections.leafwright.nats.plugins.module_utils._client.leaf_creds import LeafCreds
from ansible_collections.leafwright.nats.plugins.module_utils._client.site_state import SurveySite
from ansible_collections.leafwright.nats.plugins.module_utils._client.stripped_leaves import (
    ReconnectStrippedLeaves,
    StrippedLeaves,
)
from ansible_collections.leafwright.nats.plugins.module_utils._client.watching import Watch
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.state import (
    Node,
    Peer,
    SiteState,
    Store,
    peer_id,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import order
from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt import tokens
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Watched
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.probes import CROSSES
from ansible_collections.leafwright.nats.plugins.plugin_utils import _store as store
from ansible_collections.leafwright.nats.plugins.plugin_utils._controller import Controller
from ansible_collections.leafwright.nats.plugins.plugin_utils._host_task import HostTask
from ansible_collections.leafwright.nats.plugins.plugin_utils._relay import RelayingDispatcher
from ansible_collections.leafwright.nats.plugins.plugin_utils._run import RUN
from ansible_collections.leafwright.nats.plugins.plugin_utils._steps.begin import begin
from ansible_collections.leafwright.nats.plugins.plugin_utils._variable_reader import VariableReader
from tests.support.in_memory import MemoryAccount, MemorySites
from tests.support.memory_host import NO_ROUTE, MemoryHost

SECRET = "k3Jx9qLm2Vt7Rb5Nw8Zc4Hd6Fy1Gs0PaUeXoTiQr"


@dataclass
class Played:
    """What a user has seen of a play."""

    # The task files that were included, and the lines that the task `show` printed.
    tasks: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    # The lines that were printed while a task ran.
    said: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    diffs: list = field(default_factory=list)
    stats: dict = field(default_factory=dict)
    changed: bool = False
    errors: list = field(default_factory=list)
    # What has happened to the servers, in order.
    events: list = field(default_factory=list)

    @property
    def failure(self):
        return "\n".join(map(str, self.errors))

    @property
    def text(self):
        return "\n".join(" ".join(line.split()) for line in self.lines)

    def add(self, result):
        self.changed |= bool(result.get("changed"))
        self.warnings += result.get("warnings", ())
        self.diffs += result.get("diff", ())
        self.stats.update(result.get("ansible_stats", {}).get("data", {}))


class MemoryEstate:
    """An inventory of every host that the topology names. A site's `hosts` and a fleet's `each` list hosts by name."""

    def __init__(self, directory, topology):
        self.topology = topology
        self.variables = {"nats_secret": SECRET}
        self.events = []
        names = [name for site in topology["sites"].values() for name in site.get("hosts") or site.get("each", ())]
        self.hosts = {name: MemoryHost(name, directory, self.events) for name in names}
        self.sites = _Sites(self)

    def reader(self, limit=None, **variables):
        """Return the real reader of variables, over this inventory."""
        shared = {"nats_topology": self.topology, **self.variables, **variables}

        def get_hosts(patterns, ignore_limits=False, ignore_restrictions=False):
            return [self.hosts[name] for name in (patterns if ignore_limits else limit or self.hosts)]

        inventory = SimpleNamespace(hosts=self.hosts, groups={}, get_host=self.hosts.get, get_hosts=get_hosts)
        manager = SimpleNamespace(_inventory=inventory, get_vars=lambda host, **_play: {**host.variables, **shared})
        task = SimpleNamespace(get_variable_manager=lambda: manager, get_play=lambda: None)
        return VariableReader(task, None, shared)

    def play(self, *names, check=False, diff=False, limit=None, skip_tags=(), **variables):
        """Run a playbook, or some roles in one play. Each name is a key of `order.PARTS`."""
        store.enter(self.topology, afresh=True)
        self.events.clear()
        self.sites.writes.clear()
        for host in self.hosts.values():
            host.asked.clear()
        play = _Play(self, tuple(limit or self.hosts))
        reader = self.reader(limit, **variables)
        try:
            for name in names:
                play.start(begin(name, frozenset(order.PARTS[name]) - set(skip_tags), reader, check, diff))
        except Failure as failure:
            play.seen.errors.append(failure)
        except _HostsFailed:
            pass
        play.seen.events += self.events
        return play.seen

    def passes(self, *names, **options):
        played = self.play(*names, **options)
        assert not played.errors, f"{played.failure}\n{played.text}"
        return played


class _HostsFailed(Exception):
    """Ends a play as any_errors_fatal does, once every host has had its turn in the task."""


class _Play:
    def __init__(self, estate, hosts):
        self.seen = Played()
        self._estate = estate
        self._hosts = hosts
        self._result = {}

    def start(self, run):
        if order.SERVER in order.PARTS[run.name]:
            self._on_controller(run, _MemoryController.prepare_hosts)
            self._include("glance")
            self._include("controller")
        else:
            self._on_controller(run, _MemoryController.go_on)
        self._include("next")

    def _include(self, file):
        if file == "next":
            for following in self._result["next"]:
                self._include(following)
            return
        if file == "end":
            self._result = {"next": ["done"]}
        if file in ("done", "end"):
            return
        self.seen.tasks.append(file)
        if file in ("controller", "delegated"):
            host = self._result["hosts"][0] if file == "delegated" else None
            self._on_controller(RUN.require(), _MemoryController.go_on, host)
        elif file == "show":
            self.seen.lines += self._result["lines"]
        elif file == "fail":
            raise RUN.require().failure
        elif file == "install":
            self._estate.events += [f"{name} install" for name in self._result["hosts"]]
        elif file == "relay_outside":
            self._on_hosts("relay", sorted(set(self._result["hosts"]) - set(self._hosts)))
        else:
            self._on_hosts(file, self._hosts)

    def _on_controller(self, run, work, host=None):
        run.play_hosts = self._hosts
        controller = _MemoryController(run, self.seen.said.append, host and _Client(self._estate, host))
        controller.sites = self._estate.sites
        self._result = work(controller)
        self.seen.add(self._result)
        RUN.write(controller.run)

    def _on_hosts(self, step, names):
        for name in names:
            host = self._estate.hosts[name]
            task = HostTask(name, host.run_module, _Client(self._estate, name), self.seen.said.append)
            try:
                self.seen.add(task.take(step))
            except (Failure, AnsibleError) as error:
                self.seen.errors.append(error)
        if self.seen.errors:
            raise _HostsFailed


class _Client:
    """Stands in for the NATS client on a host."""

    def __init__(self, estate, host):
        self.host = host
        self._estate = estate

    def start(self):
        return None if self._estate.hosts[self.host].is_reachable else NO_ROUTE

    def run(self, batch, say):
        return self._estate.sites.run(batch.jobs)


class _ToMemory(Dispatcher):
    def run(self, jobs, hold=None):
        assert not any(self.runs_on_host(job.place.site) for job in jobs), "the controller cannot reach that site"
        return self.sites.run(jobs)


class _MemoryDispatcher(RelayingDispatcher, _ToMemory):
    """The real relay. The jobs that it leaves to the controller go to the sites in memory, whose clock it uses."""

    def once(self, value):
        return super().once(lambda: self.sites.once(value))


class _MemoryController(Controller):
    def _dispatcher(self, draft, journal):
        dispatcher = _MemoryDispatcher(draft.inputs, journal, self._say, self._client, draft.silent_hosts)
        dispatcher.sites = self.sites
        return dispatcher


class _Sites(MemorySites):
    """The sites of an estate, which begin empty and answer only while one of their servers runs.

    Every probe arrives. Mirrors copy and have heartbeats, unless `is_cut` is set.
    """

    def __init__(self, estate):
        super().__init__(estate.topology, is_deployed=False)
        # Returns what is wrong with a cluster at this moment.
        self.cluster_faults = list
        # By account key, the JWTs that have been pushed.
        self.jwts = {}
        self._estate = estate
        self._lock = threading.Lock()

    def run(self, jobs, hold=None):
        with self._lock:
            return super().run(jobs, hold)

    async def _do_in_memory(self, place, work):
        names = self.declared["sites"].get(place.site, {}).get("hosts", [place.site])
        running = [host for host in map(self._estate.hosts.get, names) if host and host.loaded]
        if not running or place.site in self.offline:
            return JobFailure("it refused the connection.", offline=True, fields={"cause": "offline"})
        account = self.accounts.setdefault(place, MemoryAccount(self, place))
        account.clustered = len(names) > 1
        answers = {
            Health: lambda: self.cluster_faults(),
            SurveySite: lambda: _state_of(running, len(names)),
            Canaries: lambda: _all_heard(work),
            RequestProbes: lambda: [CROSSES] * len(work.questions),
            Watch: lambda: self._watch(account, work),
            LeafCreds: dict,
            system.LeafState: lambda: True,
            system.Facts: lambda: {"feature_flags": running[0].loaded.get("feature_flags", {})},
            system.HiddenConsumers: list,
            system.Reconnect: lambda: self._reconnect(work),
            resolver.Nodes: lambda: [_node(host) for host in running],
            resolver.StoredJwts: lambda: {key: [jwt] for key, jwt in self._stored(running[0]).items()},
            resolver.Push: lambda: self._push(place, work),
            resolver.LoadedAccounts: lambda: {key: self._loaded(running, key) for key in work.jwts},
            resolver.WithStreams: list,
            StrippedLeaves: list,
            ReconnectStrippedLeaves: list,
        }
        return answers[type(work)]() if type(work) in answers else await super()._do_in_memory(place, work)

    def _watch(self, account, work):
        self.now += int(work.seconds)
        is_alive = not self.is_cut
        positions = [account.streams[tracked.copy].last_seq for tracked in work.links]
        idle = {"error": None, "lag": 0, "stored_more": False, "full": False}
        return [Watched(is_alive, is_alive, started_at=at, position=at, **idle) for at in positions]

    def _reconnect(self, work):
        self._estate.events.append(f"{work.server_id} reconnect")
        return [user for _account, user in work.users]

    def _push(self, place, work):
        for key, _expected, jwt in work.jwts:
            self._estate.events.append(f"{place.site} push {tokens.decode(jwt, 'account')['name']}")
            self.jwts[key] = jwt

    def _stored(self, host):
        return {**host.loaded.get("resolver_preload", {}), **self.jwts}

    def _loaded(self, running, key):
        jwt = self._stored(running[0])[key]
        entries = tokens.decode(jwt, "account")["nats"].get("imports", ())
        imports = [(entry["type"], entry["account"], entry["subject"]) for entry in entries]
        return {host.name: {"jwt": jwt, "imports": imports} for host in running}


def _state_of(running, size):
    """The site's running servers, with large and empty stores. A cluster's first one leads it."""
    nodes = {host.name: Node(host.name, host.version, file=Store(2**40), memory=Store(2**30)) for host in running}
    if size == 1:
        return SiteState(nodes)
    members = tuple(Peer(peer_id(name), name) for name in nodes)
    return SiteState(nodes, is_clustered=True, leader=min(nodes), members=members, size=len(members))


def _all_heard(work):
    heard = [name for name, _subject, _echo in work.listen] + [question.name for question in work.questioned]
    return Heard(tuple(heard), tuple(name for name, _subject, echo in work.send if echo), ())


def _node(host):
    operators = [tokens.decode(host.loaded["operator"], "operator")] if "operator" in host.loaded else []
    return {"name": host.name, "version": str(host.version), "operators": operators, "max_payload": 1024**2}
