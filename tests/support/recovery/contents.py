"""Read what a stream holds, and work out which messages its own limits would drop."""

import base64
import json
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.recovery.traffic import number_of
from tests.support.recovery.wire import NoAnswer, header_pairs

_NO_SUCH_STREAM = 10059
# What the file store adds to a message's subject, headers and payload, and to its headers if it has any.
_RECORD_BYTES, _HEADER_BYTES = 30, 4


class Stored(NamedTuple):
    """A message in a stream. Its number is None if no writer sent it."""

    sequence: int
    number: int
    subject: str
    headers: list
    payload: bytes
    bytes: int


@dataclass
class Contents:
    """A stream at one moment. A stream that does not exist has no config."""

    config: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)

    @property
    def numbers(self):
        return [message.number for message in self.messages if message.number is not None]

    @property
    def is_mirror(self):
        return bool(self.config.get("mirror"))

    @property
    def is_plain(self):
        return bool(self.config) and not self.is_mirror


def stored_bytes(subject, size, has_headers):
    """Return what a message counts towards `max_bytes`."""
    return _RECORD_BYTES + len(subject) + size + _HEADER_BYTES * bool(has_headers)


def stream_info(wire, stream, timeout=60):
    """Return a stream's info, or None if there is no such stream. It waits while a cluster elects its leaders."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            answer = wire.request(f"$JS.API.STREAM.INFO.{stream}", timeout=3) or {"error": {}}
        except NoAnswer:
            answer = {"error": {}}
        if answer.get("error", {}).get("err_code") == _NO_SUCH_STREAM:
            return None
        if "error" not in answer and answer.get("cluster", {"leader": True}).get("leader"):
            return answer
        time.sleep(0.2)
    raise TimeoutError(f"no server told of the stream {stream}: {answer}")


def read(wire, stream):
    """Read a whole stream without a consumer, and again if it changed meanwhile."""
    for _attempt in range(50):
        info = stream_info(wire, stream)
        if not info:
            return Contents()
        try:
            messages = _messages(wire, stream, info["state"])
        except NoAnswer:
            continue
        later = stream_info(wire, stream)
        is_still = later and later["state"]["last_seq"] == info["state"]["last_seq"]
        if is_still and len(messages) == later["state"]["messages"]:
            return Contents(later["config"], messages)
        time.sleep(0.1)
    raise TimeoutError(f"the stream {stream} never held still, or its messages do not add up: {info['state']}")


def _messages(wire, stream, state):
    messages = []
    sequences = range(max(state["first_seq"], 1), state["last_seq"] + 1)
    for start in range(0, len(sequences), 100):
        bodies = [json.dumps({"seq": sequence}).encode() for sequence in sequences[start : start + 100]]
        for answer in wire.requests([(f"$JS.API.STREAM.MSG.GET.{stream}", body, ()) for body in bodies]):
            if found := (answer or {}).get("message"):
                block = base64.b64decode(found.get("hdrs", ""))
                payload = base64.b64decode(found.get("data", ""))
                size = stored_bytes(found["subject"], len(block) + len(payload), block)
                headers = header_pairs(block)
                messages.append(Stored(found["seq"], number_of(payload), found["subject"], headers, payload, size))
    return messages


def dropped_by_limits(config, messages):
    """Return the numbers that a stream with this config drops when it is given these messages in this order."""
    discards_old = config.get("discard") == "old"
    dropped = set()
    total = 0
    by_subject = {}
    rolled_up = set()
    for count, message in enumerate(reversed(messages), start=1):
        total += message.bytes
        by_subject[message.subject] = by_subject.get(message.subject, 0) + 1
        if (
            message.subject in rolled_up
            or 0 < config.get("max_msgs_per_subject", 0) < by_subject[message.subject]
            or (discards_old and 0 < config.get("max_msgs", 0) < count)
            or (discards_old and 0 < config.get("max_bytes", 0) < total)
        ):
            dropped.add(message.number)
        if ("Nats-Rollup", "sub") in message.headers:
            rolled_up.add(message.subject)
    return dropped
