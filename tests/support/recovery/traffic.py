"""The applications of a seeded life, and the ledger of what the servers acknowledged to them."""

import base64
import contextlib
import json
import random
import threading
from typing import NamedTuple

from tests.support.recovery.wire import NoAnswer, header_block

CONSUMER = "billing"


class Message(NamedTuple):
    number: int
    subject: str
    headers: tuple
    payload: bytes

    @property
    def size(self):
        """The size that `max_msg_size` limits."""
        return len(header_block(self.headers)) + len(self.payload)


def number_of(payload):
    """Return the number in a writer's payload, or None for any other payload."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return json.loads(payload)["number"]
    return None


class Repeating:
    """Calls `step` in a thread of its own until it is stopped. No step runs while another thread holds `paused`."""

    def __init__(self, wires, interval):
        self.paused = threading.RLock()
        self.error = None
        self._wires = wires
        self._interval = interval
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(30)
        for wire in self._wires.values():
            wire.close()

    def _repeat(self):
        try:
            while not self._stopping.wait(self._interval):
                with self.paused:
                    self.step()
        except Exception as error:
            self.error = error


class Writer(Repeating):
    """Publishes at one end until that end stops answering, and then tries the other.

    `sent` has every message by its number. `acknowledged` has a (site, number) for each acknowledgement, in order.
    A message that gets no answer is not sent again, so the servers may hold it once or not at all.
    """

    def __init__(self, settings, wires):
        super().__init__(wires, interval=0.12)
        self.sent = {}
        self.acknowledged = []
        self.site = settings.origin.site
        self._settings = settings
        self._rng = random.Random(f"messages {settings.seed}")

    def step(self):
        if self.send(self.site, self._next(self.site)) is None:
            self.site = self._settings.other(self.site)

    def burst(self, site, count):
        """Publish at one end as fast as it answers, and return the messages that it acknowledged."""
        with self.paused:
            messages = [self._next(site) for _message in range(count)]
            return [message for message in messages if self.send(site, message)]

    def send(self, site, message):
        """Return True if the message was stored, False if the stream refused it, and None if no stream answered."""
        self.sent[message.number] = message
        try:
            answer = self._wires[site].request(message.subject, message.payload, message.headers, timeout=3)
        except NoAnswer:
            return None
        if answer is None:
            return None
        if "error" in answer or answer.get("duplicate"):
            return False
        self.acknowledged.append((site, message.number))
        return True

    def _next(self, site):
        settings = self._settings
        number = len(self.sent)
        subject, headers, body = self._addressed(number)
        if "id" in settings.headers:
            headers.append(("Nats-Msg-Id", f"id-{number}"))
        if "repeated" in settings.headers:
            headers += [("Trace", f"first-{number}"), ("Trace", f"second-{number}")]
        if "expected" in settings.headers:
            headers.append(("Nats-Expected-Stream", settings.stream))
        message = Message(number, subject, tuple(headers), json.dumps({**body, "number": number}).encode())
        if self._rng.random() < 0.06:
            size = min(settings.large, settings.ends[site].config.get("max_msg_size", settings.large))
            padding = b" " * (size - self._rng.randint(0, 24) - message.size)
            message = message._replace(payload=message.payload + padding)
        self.sent[number] = message
        return message

    def _addressed(self, number):
        """Choose a message's subject, and the headers and fields that its kind of stream calls for."""
        key = f"k{self._rng.randrange(self._settings.subjects)}"
        if self._settings.kind == "stream":
            return f"orders.{key}", [], {}
        if self._settings.kind == "bucket":
            return f"$KV.ALL.{key}", [], {}
        # An object is one chunk, and then a description that replaces the earlier one of its name.
        if number % 2 == 0:
            return f"$O.ALL.C.chunk{number}", [], {}
        description = {"name": key, "bucket": "ALL", "nuid": f"chunk{number - 1}", "chunks": 1}
        return f"$O.ALL.M.{base64.urlsafe_b64encode(key.encode()).decode()}", [("Nats-Rollup", "sub")], description


class Reader(Repeating):
    """Pulls from the durable consumer at whichever ends have it. `seen` has each number as often as it came."""

    def __init__(self, settings, wires):
        super().__init__(wires, interval=0.3)
        self.seen = []
        self._stream = settings.stream

    def step(self):
        for wire in self._wires.values():
            for payload in wire.pull(self._stream, CONSUMER):
                self.seen.append(number_of(payload))


class Neighbour(Repeating):
    """Keeps another link on the same leaf busy. `acknowledged` has the numbers that its origin stored."""

    def __init__(self, wire):
        super().__init__({"origin": wire}, interval=0.2)
        self.acknowledged = []
        self._number = 0

    def step(self):
        self._number += 1
        with contextlib.suppress(NoAnswer):
            answer = self._wires["origin"].request("jobs", json.dumps({"number": self._number}).encode(), timeout=3)
            if answer and "error" not in answer:
                self.acknowledged.append(self._number)
