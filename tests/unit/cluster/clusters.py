"""A cluster on paper, which answers JSZ as its nodes would."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.roster import Leaver, Roster, Starter
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.state import (
    Node,
    Store,
    from_answers,
    peer_id,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place

GIB = 2**30
TIME = "2026-01-01T00:00:00Z"


class Paper:
    """`members` are the voters. Those in `down` do not answer, and the first that does leads the meta group."""

    def __init__(self, *members, version="2.14.6"):
        self.members = list(members)
        self.down = set()
        self.version = version
        self.tags = {}
        self.clusters = {}
        self.limits = {}
        self.unique_tag = ""
        self.accounts = ["A"]
        self.streams = {}
        self.consumers = {}
        # By (stream, node), a last sequence that differs from 10.
        self.reached = {}
        # Each message was stored at TIME.
        self.now = TIME

    def stream(self, name, *peers, size=1000, **config):
        """Its first peer that answers leads it, if most of them do."""
        config = {"name": name, "num_replicas": len(peers), "storage": "file", "retention": "limits", **config}
        self.streams[name] = (list(peers), size, config)
        return self

    def consumer(self, stream, name, *peers, floor=5, **config):
        self.consumers[stream, name] = (peers, floor, config)
        return self

    @property
    def state(self):
        return from_answers([self._answer(node) for node in self.members if node not in self.down])

    def _answer(self, node):
        streams = [self._stream(name, node) for name, (peers, _size, _config) in self.streams.items() if node in peers]
        meta = self._cluster(self.members, node)
        if meta["leader"] != node:
            del meta["replicas"]
        server = {"name": node, "ver": self.version, "cluster": self.clusters.get(node, "hub")}
        data = {
            "config": {"max_storage": self.limits.get(node, GIB), "max_memory": GIB, "unique_tag": self.unique_tag},
            "now": self.now,
            "storage": sum(stream["state"]["bytes"] for stream in streams),
            "meta_cluster": {**meta, "cluster_size": len(self.members)},
            "account_details": [
                {"id": name, "stream_detail": streams if name == "A" else []} for name in self.accounts
            ],
        }
        return {"server": {**server, "tags": self.tags.get(node)}, "data": data}

    def _stream(self, name, node):
        peers, size, config = self.streams[name]
        last = self.reached.get((name, node), 10)
        consumers = [
            {
                "name": consumer,
                "config": {"durable_name": consumer, "num_replicas": len(its_peers), **its_config},
                "ack_floor": {"stream_seq": floor},
                "cluster": self._cluster(its_peers, node),
            }
            for (stream, consumer), (its_peers, floor, its_config) in self.consumers.items()
            if stream == name and node in its_peers
        ]
        state = {"bytes": size, "messages": last, "first_seq": 1, "last_seq": last, "first_ts": TIME, "last_ts": TIME}
        cluster = self._cluster(peers, node)
        return {"name": name, "config": config, "state": state, "cluster": cluster, "consumer_detail": consumers}

    def _cluster(self, peers, node):
        running = [peer for peer in peers if peer not in self.down]
        replicas = [
            {
                "name": peer,
                "peer": peer_id(peer),
                "current": peer in running,
                "active": 1 if peer in running else 10**11,
            }
            for peer in peers
            if peer != node
        ]
        return {"leader": running[0] if 2 * len(running) > len(peers) else "", "replicas": replicas}


def topology_of(hosts, **declared):
    site = {"hosts": list(hosts), "accounts": ["A"]}
    return compile_topology({"sites": {"hub": site}, **declared}, list)


def roster_of(hosts, *leavers, starters=(), **declared):
    topology = topology_of(hosts, **declared)
    places = {"A": Place("hub", "A")}
    return Roster(topology, topology.sites["hub"], frozenset(hosts), places, leavers, tuple(starters), True)


def running(name, **facts):
    """A retired node whose host the run can reach."""
    return Leaver(name, name, **{"is_running": True, "can_reload": True, "can_stop": True, **facts})


def new(name, *tags, cluster="hub", has_config=False, has_streams=False):
    node = Node(name, Version(2, 14, 6), cluster, tags, Store(GIB), Store(GIB))
    return Starter(name, node, has_config, has_streams)


def said_by(check, *arguments):
    """Run a check, and return its refusals and its warnings, each as one text."""
    problems = Problems()
    check(*arguments, problems)
    return "\n".join(problems.errors), "\n".join(problems.warnings)
