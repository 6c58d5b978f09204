"""A connection sends a destructive request only if the gate has cleared it. Nothing here opens a socket."""

import asyncio
import inspect
from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.connection import MALFORMED, Cleared, Connection
from ansible_collections.leafwright.nats.plugins.module_utils._client.jetstream_api import JetStream
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint

GUARDED = [
    "STREAM.DELETE.ORDERS",
    "STREAM.PURGE.ORDERS",
    "STREAM.MSG.DELETE.ORDERS",
    "STREAM.UPDATE.ORDERS",
    "CONSUMER.DELETE.ORDERS.billing",
    "CONSUMER.RESET.ORDERS.billing",
    "STREAM.PEER.REMOVE.ORDERS",
    "SERVER.REMOVE",
]
PLAIN, DOMAIN, IMPORTED = "$JS.API", "$JS.hub.API", "ACC.hub.A.API"
WAYS = {
    "request": lambda connection, subject: connection.request(subject),
    "ask": lambda connection, subject: connection.ask(subject),
    "publish": lambda connection, subject: connection.publish(subject, b""),
    "gather": lambda connection, subject: connection.gather(subject, b"", 1),
    "collect": lambda connection, subject: connection.collect(subject, {}, 1, 1),
    "request_verbatim": lambda connection, subject: connection.request_verbatim(subject, b"", b""),
}
ANSWER = SimpleNamespace(data=b"{}")


class Recorder:
    """Stands in for the client of nats-py. It notes the subject of each message, and answers it."""

    def __init__(self):
        self.sent = []
        self._server_info = {}
        self._listeners = {}

    def new_inbox(self):
        return "_INBOX.1"

    async def subscribe(self, subject, cb):
        self._listeners[subject] = cb
        return SimpleNamespace(unsubscribe=self._flush_pending)

    async def request(self, subject, _payload, **_options):
        self.sent.append(subject)
        return ANSWER

    async def publish(self, subject, _payload, reply="", **_options):
        self.sent.append(subject)
        if reply:
            await self._listeners[reply](ANSWER)

    async def _send_command(self, command):
        _verb, subject, reply, *_rest = command.decode().split()
        await self.publish(subject, b"", reply)

    async def _flush_pending(self):
        pass


def sent(way, subject, api_prefix=PLAIN):
    """The subjects that reach the library, and the failure's text if there is one."""
    recorder = Recorder()

    async def attempt():
        connection = Connection(Endpoint((), api_prefix=api_prefix))
        connection._client = recorder
        await way(connection, subject)

    try:
        asyncio.run(attempt())
    except Failure as failure:
        return recorder.sent, str(failure)
    return recorder.sent, ""


def refused(subject):
    return [], f"a request to {subject} was not sent, since it did not pass the gate. Please report this."


def test_every_method_that_takes_a_subject_is_tested_here():
    methods = {name: one for name, one in inspect.getmembers(Connection, inspect.isfunction) if name[0] != "_"}
    with_subject = {name for name, one in methods.items() if "subject" in inspect.signature(one).parameters}
    assert with_subject == {*WAYS, "listen"}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("own", "used"), [(PLAIN, PLAIN), (DOMAIN, DOMAIN), (IMPORTED, IMPORTED), (DOMAIN, PLAIN), (IMPORTED, PLAIN)]
)
def test_a_guarded_subject_is_sent_only_when_it_is_cleared(way, own, used):
    for subject in (f"{used}.{api}" for api in GUARDED):
        assert sent(WAYS[way], subject, own) == refused(subject)
        assert sent(WAYS[way], Cleared(subject), own) == ([subject], "")


@pytest.mark.parametrize("used", [DOMAIN, IMPORTED])
def test_a_guarded_subject_is_refused_under_a_prefix_that_is_not_the_connections_own(used):
    for way in WAYS.values():
        for subject in (f"{used}.{api}" for api in GUARDED):
            assert sent(way, subject) == refused(subject)


@pytest.mark.parametrize("way", WAYS)
def test_other_subjects_need_no_clearance(way):
    for subject in ("$JS.API.STREAM.INFO.ORDERS", "$JS.API.STREAM.CREATE.ORDERS", "orders.STREAM.DELETE.ORDERS"):
        assert sent(WAYS[way], subject) == ([subject], "")


@pytest.mark.parametrize("prefix", [PLAIN, DOMAIN, IMPORTED])
def test_the_jetstream_api_passes_a_clearance_on_and_gives_none(prefix):
    def call(connection, api):
        return JetStream(connection).call(api)

    def hint(connection, api):
        return JetStream(connection).hint(api)

    for api in GUARDED:
        assert sent(call, api, prefix) == refused(f"{prefix}.{api}")
        assert sent(call, Cleared(api), prefix) == ([f"{prefix}.{api}"], "")
        assert sent(hint, api, prefix) == ([], "")


@pytest.mark.parametrize("payload", [MALFORMED, b"", b"{}", b'{"seq": 5}', b" {"])
def test_a_probe_may_use_a_guarded_subject_only_with_the_body_that_no_server_accepts(payload):
    subject = "$JS.API.CONSUMER.RESET.ORDERS.billing"
    subjects, _failure = sent(lambda connection, subject: connection.publish(subject, payload), subject)
    assert subjects == ([subject] if payload == b"{" else [])
