"""A hand-written user whom the audit warns of is stuck on a real server, and gets on once the audit's fix is made."""

import nats
import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import emit
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from tests.support.by_hand import login
from tests.support.client import LOAD, run
from tools.loopback import wait_for


class Worker:
    """A server with a stream, and a user `worker` who has the given permissions."""

    def __init__(self, server, connect):
        self.server, self._connect = server, connect
        self.owner = connect(server.url, **login("owner"))
        self.owner.add_stream("EVENTS", subjects=["events.>"])
        self.owner.publish("events.a")

    def log_in(self, publish, subscribe=("_INBOX.>",)):
        self.server.write(accounts(publish, subscribe))
        self.server.reload()
        return self._connect(self.server.url, **login("worker"))

    def findings(self):
        return [found for found in audit(parse_file(self.server.config)) if found.code == "unfinished_operation"]

    def subjects_of_the_fix(self):
        (found,) = self.findings()
        return [line.strip(' "') for line in found.fix.splitlines()[1:]]


def accounts(publish, subscribe):
    worker = {**login("worker"), "permissions": {"publish": list(publish), "subscribe": list(subscribe)}}
    return emit({"accounts": {"A": {"jetstream": True, "users": [login("owner"), worker]}}})


@pytest.fixture
def worker(start_server, connect):
    return Worker(start_server(accounts(["nothing"], ["nothing"])), connect)


def pull_and_acknowledge(client):
    message = run(client.nc.request("$JS.API.CONSUMER.MSG.NEXT.EVENTS.reader", b"1", 10, old_style=True))
    run(client.nc.publish(message.reply, b"+ACK"))
    return message.metadata.sequence.stream


def test_a_puller_who_may_not_acknowledge_gets_the_same_message_again(worker):
    pulls = ["$JS.API.CONSUMER.MSG.NEXT.EVENTS.reader"]
    worker.owner.add_consumer("EVENTS", "reader", ack_policy="explicit", ack_wait=10**9, max_ack_pending=1)
    client = worker.log_in(pulls)
    assert [pull_and_acknowledge(client) for _pull in range(2)] == [1, 1]

    client = worker.log_in([*pulls, *worker.subjects_of_the_fix()])
    assert worker.findings() == []
    wait_for(lambda: pull_and_acknowledge(client) > 1, "the next message")


def read_by_push(client):
    """Return a list that fills with the messages of a new push consumer with flow control."""
    inbox, received = client.nc.new_inbox(), []

    async def on_message(message):
        if message.data:
            received.append(message)
        elif stalled_at := message.reply or message.headers.get("Nats-Consumer-Stalled"):
            await client.nc.publish(stalled_at)

    run(client.nc.subscribe(inbox, cb=on_message))
    config = {"deliver_subject": inbox, "ack_policy": "none", "flow_control": True, "idle_heartbeat": 10**8}
    client.api("CONSUMER.CREATE.EVENTS", {"stream_name": "EVENTS", "config": config})
    return received


def test_a_reader_who_may_not_answer_flow_control_stalls(worker):
    creates = ["$JS.API.CONSUMER.CREATE.EVENTS"]
    client = worker.log_in(creates)
    stalled = read_by_push(client)
    wait_for(lambda: len(client.errors) > 10, "ten refused answers to flow control")
    assert 0 < len(stalled) < LOAD

    received = read_by_push(worker.log_in([*creates, *worker.subjects_of_the_fix()]))
    assert worker.findings() == []
    wait_for(lambda: len(received) == LOAD, "all messages")


def test_a_request_without_an_inbox_is_carried_out_and_times_out(worker):
    purge = "$JS.API.STREAM.PURGE.EVENTS"
    client = worker.log_in([purge], ["news.>"])
    assert len(worker.findings()) == 1
    with pytest.raises(nats.errors.TimeoutError):
        run(client.nc.request(purge, b"", 1))
    worker.owner.wait_for_count("EVENTS", 0)

    client = worker.log_in([purge], ["news.>", "_INBOX.>"])
    assert worker.findings() == []
    assert client.request(purge)["success"]
