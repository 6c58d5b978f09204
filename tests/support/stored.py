"""Streams as plain data, in the shape of the server's answers, for tests of what is decided from them."""

import asyncio
import base64
import json
from datetime import datetime, timezone

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import HANDLERS
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import sources
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import (
    AccountQuery,
    AccountSnapshot,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import subjects
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version

DEFAULTS = {"retention": "limits", "discard": "old", "max_msgs": -1, "max_bytes": -1, "max_age": 0, "storage": "file"}


def stamp(second):
    return datetime.fromtimestamp(1_800_000_000 + second, timezone.utc).isoformat().replace("+00:00", "Z")


class Stored:
    """One stream. Times are seconds."""

    def __init__(self, name, created=0, **config):
        self.config, self.created = {"name": name, **DEFAULTS, **config}, created
        self.messages, self.last_seq, self.last_time = {}, config.get("first_seq", 1) - 1, created
        self.consumers = {}

    def add(self, subject, payload, time, headers=(), sequence=None):
        self.last_seq, self.last_time = sequence or self.last_seq + 1, time
        self.messages[self.last_seq] = subject, payload, time, dict(headers)

    def publish(self, count, time=1, subject=None, ids=False):
        for _number in range(count):
            payload = f"{self.config['name']} {self.last_seq + 1} at {time}"
            self.add(subject or self.config["subjects"][0], payload, time, {"Nats-Msg-Id": payload} if ids else ())

    def copy(self, origin, sequences, source=None, life="", delay=0.001):
        source = source or sources.of(self.config)[0]
        name, _space, filters = sources.identity(source).partition(" ")
        for sequence in sequences:
            subject, payload, time, headers = origin.messages[sequence]
            if self.config.get("mirror"):
                self.add(subject, payload, time, headers, sequence)
            else:
                arrival = f"{name} {sequence} {filters} {subject} {life}".strip(" ")
                self.add(subject, payload, time + delay, {**headers, sources.HEADER: arrival})

    def drop(self, sequences):
        for sequence in sequences:
            self.messages.pop(sequence, None)

    def durable(self, name, floor, **config):
        self.consumers[name] = {
            "name": name,
            "created": stamp(self.created),
            "config": {"durable_name": name, "ack_policy": "flow_control", **config},
            **{key: {"stream_seq": floor} for key in ("ack_floor", "delivered")},
            "num_pending": sum(sequence > floor for sequence in self.messages),
            "num_ack_pending": 0,
            "push_bound": True,
        }
        return self.consumers[name]

    def info(self, query=None):
        query, count = query or {}, len(self.messages)
        first = next(iter(self.messages), self.last_seq + 1 if self.last_seq else 0)
        state = {"messages": count, "bytes": 100 * count, "first_seq": first, "last_seq": self.last_seq}
        state.update(first_ts=stamp(self.created), last_ts=stamp(self.last_time), consumer_count=len(self.consumers))
        state.update(num_deleted=self.last_seq - first + 1 - count if count else 0, num_subjects=1)
        if query.get("deleted_details"):
            state["deleted"] = [one for one in range(first, self.last_seq + 1) if one not in self.messages]
        if "subjects_filter" in query and "offset" not in query:
            state["subjects"] = {}
            for subject, *_rest in self.messages.values():
                if subjects.covers(query["subjects_filter"], subject):
                    state["subjects"][subject] = state["subjects"].get(subject, 0) + 1
        paging = {"total": len(state["subjects"])} if "subjects" in state else {}
        return {"config": self.config, "created": stamp(self.created), "state": state, **paging}

    def get(self, query):
        pattern = query.get("next_by_subj") or query["last_by_subj"]
        order = range(query["seq"], self.last_seq + 1) if "seq" in query else reversed(self.messages)
        if query.get("last_by_subj") == ">":
            order = [self.last_seq]
        for sequence in order:
            if sequence in self.messages and subjects.covers(pattern, self.messages[sequence][0]):
                subject, payload, time, headers = self.messages[sequence]
                lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                encoded = base64.b64encode(f"NATS/1.0\r\n{lines}\r\n".encode()).decode()
                message = {"seq": sequence, "subject": subject, "data": payload, "hdrs": encoded, "time": stamp(time)}
                return {"message": message}
        return {"error": {"err_code": 10037}}


class StoredAccount:
    """Answers the collection's reads from some Stored streams, and counts them."""

    clustered, endpoint = False, Endpoint(())

    def __init__(self, *streams, version=Version(2, 14, 6)):  # noqa: B008
        self.streams, self.version, self.requests = {one.config["name"]: one for one in streams}, version, 0

    def live(self):
        infos = {name: stream.info() for name, stream in self.streams.items()}
        return AccountSnapshot(
            self.version, streams=infos, consumers={name: one.consumers for name, one in self.streams.items()}
        )

    async def request(self, subject, payload=b"", timeout=None):
        self.requests += 1
        query, stream = json.loads(payload or b"{}"), self.streams.get(subject.rpartition(".")[2])
        if not stream:
            return json.dumps({"error": {"err_code": 10059}}).encode()
        return json.dumps(stream.get(query) if ".MSG.GET." in subject else stream.info(query)).encode()

    ask = request


class StoredSites:
    """Stands in for a dispatcher over some StoredAccounts, by their places."""

    def __init__(self, accounts):
        self.accounts, self.outside = accounts, {}

    def live(self):
        return {place: account.live() for place, account in self.accounts.items()}

    def each(self, work):
        return {place: self._do(self.accounts[place], one) for place, one in work.items()}

    def _do(self, account, work):
        return account.live() if isinstance(work, AccountQuery) else asyncio.run(HANDLERS[type(work)](account, work))
