"""A hub cluster with a leaf, under steady writers and consumers, and a judge that counts their numbered messages."""

import contextlib

import nats

from tests.support.client import Publisher
from tests.support.worker import Worker
from tools.loopback import wait_for

BULK_MESSAGE = 256 * 1024
# An acknowledgement that is under way when a consumer's leader changes can be lost, and its message then comes again.
MOST_REDELIVERED = 60
# Each stream that a writer fills, with the stream in which its messages are counted.
WRITTEN = {
    "orders": ("hub/A", "hub/A", "ORDERS"),
    "events": ("hub/A", "hub/A", "EVENTS"),
    "jobs": ("edge/L", "hub/A", "JOBS"),
    "tasks": ("hub/A", "hub/B", "DONE"),
}
CONSUMERS = {"billing": "orders", "audit": "orders", "reader": "events"}


class BusyCluster:
    """The streams with one replica lie only on the hosts that have the tag `solo`, so the others can die without loss.

    `JOBS` comes from a workqueue on the leaf to three replicas. `TASKS` goes from a workqueue with three replicas to
    one. A server that cannot link a workqueue gets limits streams in their place.
    """

    def __init__(self, estate, version, megabytes=0, **site):
        self.estate = estate
        self.version = version
        self.megabytes = megabytes
        self.hosts = []
        self.retired = []
        self.writers = {}
        self.workers = {}
        self._clients = {}
        queue = {"retention": "workqueue"} if version >= "2.14" else {}
        solo = {"placement": {"tags": ["solo"]}}
        self.site = {"hosts": self.hosts, "retired": self.retired, "accounts": ["A", "B"], **site}
        leaf_of = {"site": "hub", "accounts": {"L": "A"}}
        estate.topology = {
            "sites": {"hub": self.site, "edge": {"hosts": ["edge"], "accounts": ["L"], "leaf_of": leaf_of}},
            "streams": {
                "hub/A/ORDERS": {"subjects": ["orders"], "num_replicas": 3, "duplicate_window": "1h"},
                "hub/A/EVENTS": {"subjects": ["events"], "duplicate_window": "1h", **solo},
                "hub/A/BULK3": {"subjects": ["bulk3"], "num_replicas": 3},
                "hub/A/BULK1": {"subjects": ["bulk1"], **solo},
                "edge/L/JOBS": {"subjects": ["jobs"], "duplicate_window": "1h", **queue},
                "hub/A/JOBS": {"num_replicas": 3},
                "hub/A/TASKS": {"subjects": ["tasks"], "num_replicas": 3, "duplicate_window": "1h", **queue},
                "hub/B/DONE": {**solo},
            },
            "consumers": {
                "hub/A/ORDERS/billing": {"ack_wait": "5s"},
                "hub/A/ORDERS/audit": {"ack_wait": "5s", "num_replicas": 1},
                "hub/A/EVENTS/reader": {"ack_wait": "5s"},
            },
            "links": {
                "jobs": {"from": "edge/L/JOBS", "to": "hub/A/JOBS"},
                "tasks": {"from": "hub/A/TASKS", "to": "hub/B/DONE"},
            },
        }
        estate.variables.update(nats_server_allow_restart=True, nats_verify_timeout=200)
        estate.host("edge", version)
        for name in ("hub1", "hub2", "hub3"):
            self.add(name, is_solo=name == "hub1")

    def add(self, name, is_solo=False):
        settings = {"lame_duck_grace_period": "1s", **({"server_tags": ["solo"]} if is_solo else {})}
        self.estate.host(name, self.version, nats_server_settings=settings)
        self.hosts.append(name)

    def retire(self, *names):
        self.retired.extend(names)

    @property
    def members(self):
        return sorted(set(self.hosts) - set(self.retired))

    def start(self):
        self.estate.deploy()
        for subject in ("bulk3", "bulk1"):
            count = self.megabytes * 2**19 // BULK_MESSAGE
            for first in range(0, count, 20):
                self.client("hub/A").publish(subject, min(20, count - first), BULK_MESSAGE, first)
        for subject, (place, _counted_at, _stream) in WRITTEN.items():
            self.writers[subject] = Publisher(self._new_client(place), subject, pause=0.25, attempts=1000)
        for name, subject in CONSUMERS.items():
            self.workers[name] = Worker(name, (self._new_client("hub/A"), WRITTEN[subject][2]))

    def client(self, place):
        if place not in self._clients:
            self._clients[place] = self._new_client(place)
        return self._clients[place]

    def _new_client(self, place):
        """A client learns the addresses of later nodes from the cluster."""
        site = place.partition("/")[0]
        return self.estate.client(place, self.members if site == "hub" else site)

    def jsz(self, node):
        return self.estate.monitor(node, "jsz?accounts=true&streams=true&consumers=true") or {}

    def held_by(self, node):
        """The streams, and as STREAM/consumer the consumers, that a node's own monitoring port lists."""
        streams = (one for account in self.jsz(node)["account_details"] for one in account.get("stream_detail", ()))
        return {
            name: one.get("cluster", {})
            for stream in streams
            for name, one in (
                (stream["name"], stream),
                *((f"{stream['name']}/{one['name']}", one) for one in stream.get("consumer_detail", ())),
            )
        }

    def holding_nothing_alone(self):
        """The members whose death loses nothing."""
        return [node for node in self.members if all(one.get("replicas") for one in self.held_by(node).values())]

    def voters(self):
        for node in self.members:
            meta = self.jsz(node).get("meta_cluster", {})
            if meta.get("leader") == node:
                return sorted([node, *(replica["name"] for replica in meta["replicas"])]), meta["cluster_size"]
        return None

    def check_members(self):
        """The voters are the declared nodes, these hold every replica, and no retired node runs or can start."""
        assert wait_for(self.voters, "a meta leader") == (self.members, len(self.members))
        held = [name for node in self.members for name in self.held_by(node)]
        assert not [name for name in held if name.startswith("_LEAFWRIGHT")]
        counts = {name: held.count(name) for name in ("ORDERS", "BULK3", "JOBS", "TASKS", "DONE", "EVENTS", "BULK1")}
        assert counts == {"ORDERS": 3, "BULK3": 3, "JOBS": 3, "TASKS": 3, "DONE": 1, "EVENTS": 1, "BULK1": 1}, counts
        assert not [name for name in self.retired if self.estate.pid(name)]

    def check_messages(self):
        """Stop the writers. Each stream holds each message once, and each consumer has had them all."""
        sent = {subject: writer.stop() for subject, writer in self.writers.items()}
        for subject, (_place, counted_at, stream) in WRITTEN.items():
            self._wait_for_count(counted_at, stream, sent[subject])
            assert self.client(counted_at).numbers(stream) == list(range(sent[subject])), subject
        for stream in ("BULK3", "BULK1"):
            assert self.client("hub/A").numbers(stream) == list(range(self.megabytes * 2**19 // BULK_MESSAGE))
        for name, worker in self.workers.items():
            due = set(range(sent[CONSUMERS[name]]))
            wait_for(lambda: due <= set(worker.seen), f"all messages at consumer {name}", 90)  # noqa: B023
            worker.stop()
            assert len(worker.seen) - len(due) <= MOST_REDELIVERED, f"{name} was set back"
            assert worker.seen.count(0) == 1, f"{name} has started over"
        return {name: (sent[CONSUMERS[name]], len(worker.seen)) for name, worker in self.workers.items()}

    def check_any_node_can_stop(self):
        """With each node stopped in turn, the cluster creates a consumer, and replicated streams store a message."""
        for number, node in enumerate(self.members):
            self.estate.kill(node)
            client = self.estate.client("hub/A", [other for other in self.members if other != node])
            consumer = {"stream_name": "ORDERS", "config": {"durable_name": f"after{number}"}}
            create = f"$JS.API.CONSUMER.CREATE.ORDERS.after{number}"
            for subject, body in ((create, consumer), ("bulk3", None), ("orders", None)):
                wait_for(lambda: _succeeds(client, subject, body), f"{subject} without {node}", 120)  # noqa: B023
            self.estate.restart(node)
            wait_for(lambda: self.estate.monitor(node, "healthz"), f"{node} to be healthy", 120)  # noqa: B023

    def close(self):
        for writer in self.writers.values():
            writer.abandon()
        for worker in self.workers.values():
            worker.stop()

    def _wait_for_count(self, place, stream, count):
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: (self.client(place).count(stream) or 0) >= count, timeout=180)


def _succeeds(client, subject, body):
    with contextlib.suppress(nats.errors.Error, TimeoutError):
        return "error" not in client.request(subject, body)
    return False
