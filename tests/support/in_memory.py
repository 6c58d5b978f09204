"""A dispatcher over streams in memory, for tests of the order in which a workflow does things.

The collection's own jobs run against it, so every request passes the real gate and `warrants.refusal`. Only snapshots,
uploads and the clock are replaced. What a server really does is tested in tests/integration.
"""

import base64
import hashlib
import json
import time
from dataclasses import replace
from pathlib import Path

from ansible_collections.leafwright.nats.plugins.module_utils._client.connection import Cleared
from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import HANDLERS, Dispatcher, JobFailure
from ansible_collections.leafwright.nats.plugins.module_utils._client.snapshots import Snapshot
from ansible_collections.leafwright.nats.plugins.module_utils._client.trails import Positions
from ansible_collections.leafwright.nats.plugins.module_utils._client.uploads import Restore
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import warrants
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.sequences import Sequences
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import subjects
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import (
    TopologyPlanner,
    queries_to_plan,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import derived_names
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address, Place
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.run_plan import carry_out
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.standings import find_standings
from tests.support.stored import Stored, stamp

SERVER_DEFAULTS = {"max_msgs_per_subject": -1, "max_msg_size": -1, "num_replicas": 1}
NO_STREAM, NO_CONSUMER = {"error": {"err_code": 10059}}, {"error": {"err_code": 10014}}


class Killed(Exception):
    """Ends a run as a signal would: no workflow catches it, so nothing is tidied up."""


def error(description):
    return {"error": {"err_code": 10000, "description": description}}


class MemoryAccount:
    """One account's JetStream, behind the methods of a connection."""

    clustered = False
    certificate_expiry = 0
    endpoint = Endpoint(())
    version = Version(2, 14, 6)

    def __init__(self, sites, place):
        self.streams = {}
        self.greeting = {"server_name": place.site, "domain": place.site}
        self._sites = sites
        self.place = place

    async def max_payload(self):
        return 1024**2

    async def request(self, subject, payload=b"", timeout=None, headers=None):
        if not subject.startswith("$JS.API."):
            self._sites.before_write(self.place, f"publish {subject}")
            return json.dumps(self.store(subject, payload, headers or {})).encode()
        api = subject.removeprefix("$JS.API.")
        assert isinstance(subject, Cleared) or not warrants.guarded(api), f"{api} has not passed the gate"
        return json.dumps(self._answer(api, json.loads(payload or b"{}"))).encode()

    ask = request

    async def request_verbatim(self, subject, headers, payload):
        lines = filter(None, headers.decode().split("\r\n")[1:])
        return await self.request(subject, payload, headers=dict(line.split(": ", 1) for line in lines))

    def store(self, subject, payload, headers):
        """Give a message to the stream that takes its subject, and return the acknowledgement."""
        for name, stream in self.streams.items():
            if any(subjects.covers(pattern, subject) for pattern in stream.config.get("subjects") or ()):
                if 0 < stream.config["max_msg_size"] < len(payload):
                    return error("message size exceeds maximum allowed")
                own_subject = subject.removeprefix(f"{derived_names.tail_prefix(name)}.")
                stream.add(own_subject, base64.b64encode(payload).decode(), self._sites.tick(), headers)
                return {"seq": stream.last_seq}
        return error("no stream takes that subject")

    def info(self, name, query=None):
        stream = self.streams[name]
        if stream.config["max_msgs"] > 0:
            stream.drop(list(stream.messages)[: -stream.config["max_msgs"]])
        # One page holds every subject.
        query = {key: value for key, value in (query or {}).items() if value}
        info = {**stream.info(query), "ts": stamp(self._sites.now)}
        if stream.config.get("mirror"):
            info["mirror"] = {**stream.config["mirror"], "active": -1 if self._sites.is_cut else 0}
        return info

    def _answer(self, api, body):
        if api == "INFO":
            return {"streams": len(self.streams)}
        if api == "STREAM.LIST":
            return {"total": len(self.streams), "limit": 1024, "streams": [self.info(name) for name in self.streams]}
        kind, verb, name, *consumer = api.replace("MSG.", "MSG_").split(".")
        if consumer and derived_names.is_scratch(consumer[0]):
            return error("messages are read one by one here")
        if verb not in ("INFO", "LIST", "MSG_GET"):
            self._sites.before_write(self.place, api)
        if (kind, verb) == ("STREAM", "CREATE"):
            self.streams.setdefault(name, Stored(created=self._sites.tick(), **{**SERVER_DEFAULTS, **body}))
        if name not in self.streams:
            return NO_STREAM
        if kind == "CONSUMER":
            return self._of_consumer(self.streams[name], verb, "".join(consumer), body)
        return self._of_stream(self.streams[name], verb, name, body)

    def _of_stream(self, stream, verb, name, body):
        if verb == "MSG_GET":
            return stream.get(body)
        if verb == "DELETE":
            del self.streams[name]
            return {"success": True}
        if verb == "PURGE":
            stream.drop([number for number, one in stream.messages.items() if subjects.covers(body["filter"], one[0])])
        elif verb == "UPDATE":
            stream.config = Stored(**{**SERVER_DEFAULTS, **body}).config
        else:
            assert verb in ("INFO", "CREATE"), verb
        return self.info(name, body)

    def _of_consumer(self, stream, verb, name, body):
        if verb == "LIST":
            return {"total": len(stream.consumers), "limit": 1024, "consumers": list(stream.consumers.values())}
        if verb == "CREATE":
            if name not in stream.consumers:
                stream.durable(name, body["config"].get("opt_start_seq", 1) - 1)["delivered"]["consumer_seq"] = 0
            stream.consumers[name]["config"] = body["config"]
        if name not in stream.consumers:
            return NO_CONSUMER
        if verb == "DELETE":
            return stream.consumers.pop(name)
        if verb == "RESET":
            for key in ("ack_floor", "delivered"):
                stream.consumers[name][key]["stream_seq"] = body["seq"] - 1
        return stream.consumers[name]


class MemorySites(Dispatcher):
    """Every account of a declared topology, deployed. Mirrors copy before each round, unless `is_cut` is set.

    `writes` lists the requests that change something. `when` makes things happen just before one of them.
    """

    def __init__(self, declared, is_deployed=True):
        self.declared = declared
        sites = self.topology.sites.values()
        places = [Place(site.name, account) for site in sites for account in site.accounts]
        super().__init__(dict.fromkeys(places, MemoryAccount.endpoint))
        self.accounts = {place: MemoryAccount(self, place) for place in places}
        self.offline = set()
        self.is_cut = False
        self.now = 0
        self.writes = []
        self.while_waiting = lambda: None
        self._events = []
        self._published = 0
        if is_deployed:
            self.deploy()
        self.writes.clear()

    @property
    def topology(self):
        """A fleet's `each` lists its hosts by name."""
        return compile_topology(self.declared, list)

    def plan(self):
        topology = self.topology
        live = self.each(queries_to_plan(topology, prune=False))
        plan = TopologyPlanner(topology, live, set(topology.sites), standings=find_standings(topology, live, self)).plan
        plan.problems.raise_any()
        return plan

    def deploy(self):
        carry_out(self.plan(), self)

    def stream(self, address):
        """The stream at this address, or None."""
        site, account, name = address.split("/")
        return self.accounts[Place(site, account)].streams.get(name)

    def numbers(self, address):
        """The numbers in the stream's messages, in their order."""
        return [int(base64.b64decode(message[1])) for message in self.stream(address).messages.values()]

    def publish(self, place, subject, count=1, width=1):
        """Publish messages that are numbered across all sites. Return how many a stream has taken."""
        taken = 0
        for _message in range(count):
            payload = str(self._published + 1).zfill(width).encode()
            if "seq" in self.accounts[Place(*place.split("/"))].store(subject, payload, {}):
                self._published += 1
                taken += 1
        self.copy_to_mirrors()
        return taken

    def copy_to_mirrors(self):
        if self.is_cut or self.offline:
            return
        streams = {
            Address(*place, name): one for place, at in self.accounts.items() for name, one in at.streams.items()
        }
        for address, mirror in streams.items():
            if source := mirror.config.get("mirror"):
                for other, origin in streams.items():
                    if other.name == source["name"] and other != address:
                        mirror.copy(origin, [number for number in origin.messages if number > mirror.last_seq])

    def when(self, write, event):
        """Call `event` once, just before the next write that begins with this text. It may raise."""
        self._events.append((write, event))

    def refuse(self, write):
        def fail():
            raise Failure("the server refused.")

        self.when(write, fail)

    def kill_at(self, count):
        """End the next run once it has made this many writes."""
        last = len(self.writes) + count

        def kill():
            self.when("", kill)
            if len(self.writes) >= last:
                raise Killed

        self.when("", kill)

    def outlast_killed_run(self):
        """Let its leases run out."""
        self._events.clear()
        self.leases.clear()
        for account in self.accounts.values():
            for name in filter(derived_names.is_scratch, account.streams):
                account.streams[name].consumers.clear()

    def before_write(self, place, request):
        write = f"{place} {request}"
        for due in [one for one in self._events if write.startswith(one[0])]:
            self._events.remove(due)
            due[1]()
        self.writes.append(write)

    def tick(self):
        self.now += 1
        return self.now

    def once(self, value):
        if value is time.monotonic:
            return self.now
        if getattr(value, "func", None) is time.sleep:
            self.tick()
            return self.while_waiting()
        return value()

    def run(self, jobs, hold=None):
        self.copy_to_mirrors()
        return [self._loop.run_until_complete(self._do_in_memory(job.place, job.work)) for job in jobs]

    async def _do_in_memory(self, place, work):
        if place.site in self.offline:
            return JobFailure("it refused the connection.", offline=True)
        if isinstance(work, Positions):
            work = replace(work, settle=False)
        handlers = {**HANDLERS, Snapshot: self._snapshot, Restore: self._upload}
        try:
            return await handlers[type(work)](self.accounts[place], work)
        except Failure as failure:
            return JobFailure.of(failure)

    async def _snapshot(self, account, work):
        self.before_write(account.place, f"STREAM.SNAPSHOT.{work.stream}")
        stream, info = account.streams[work.stream], json.loads(json.dumps(account.info(work.stream)))
        content = json.dumps([list(stream.messages.items()), stream.consumers]).encode()
        Path(work.path).write_bytes(content)
        return {
            "config": info["config"],
            "state": info["state"],
            "sequences": Sequences.of(stream.messages),
            "bytes": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
            "info_after": info,
            "consumers_before": stream.consumers,
        }

    async def _upload(self, account, work):
        name = work.config["name"]
        self.before_write(account.place, f"STREAM.RESTORE.{name}")
        if name in account.streams:
            raise Failure("stream name already in use.")
        stream = account.streams[name] = Stored(created=self.tick(), **work.config)
        messages, stream.consumers = json.loads(Path(work.path).read_text())
        for sequence, message in messages:
            stream.add(*message, sequence=sequence)
        stream.last_seq = work.state["last_seq"]
        return account.info(name)
