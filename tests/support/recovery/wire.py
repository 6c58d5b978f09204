"""A small blocking client that speaks the NATS protocol itself, since nats-py cannot send one header name twice."""

import json
import socket


class NoAnswer(Exception):
    """The server is away or silent, so it is not known whether a request took effect."""


def header_block(headers):
    """Encode (name, value) pairs as they are sent and stored."""
    if not headers:
        return b""
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return f"NATS/1.0\r\n{lines}\r\n".encode()


def header_pairs(block):
    """Decode a block of headers into (name, value) pairs."""
    lines = [line.partition(":") for line in block.decode().split("\r\n")[1:] if line]
    return [(name, value.strip()) for name, _colon, value in lines]


class Wire:
    """One thread's connection to one server. It connects when it is first used, and again after any error."""

    def __init__(self, port, user, password):
        self._port = port
        self._login = {"user": user, "pass": password}
        self._socket = None
        self._input = None
        self._requests = 0

    def close(self):
        if self._socket:
            self._input.close()
            self._socket.close()
        self._socket = None

    def request(self, subject, payload=b"", headers=(), timeout=5):
        """Return the answer's JSON, or None if nothing listens on the subject."""
        return self.requests([(subject, payload, headers)], timeout)[0]

    def requests(self, requests, timeout=5):
        """Send several (subject, payload, headers) at once, and return their answers in the same order."""
        try:
            inboxes = self._send(requests, timeout)
            answers = {}
            while len(answers) < len(inboxes):
                inbox, _reply, payload = self._receive()
                if inbox in inboxes:
                    answers[inbox] = json.loads(payload) if payload else None
        except OSError as error:
            self.close()
            raise NoAnswer(f"{requests[0][0]}: {error}") from None
        return [answers[inbox] for inbox in inboxes]

    def pull(self, stream, consumer, batch=100):
        """Yield the payloads that a pull consumer has ready, and acknowledge each afterwards."""
        body = json.dumps({"batch": batch, "no_wait": True}).encode()
        try:
            self._send([(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}", body, ())], timeout=1)
            for _message in range(batch):
                _subject, reply, payload = self._receive()
                if not reply:
                    return
                yield payload
                self._socket.sendall(f"PUB {reply} 0\r\n\r\n".encode())
        except OSError:
            self.close()

    def _send(self, requests, timeout):
        if not self._socket:
            self._connect()
        self._socket.settimeout(timeout)
        inboxes = []
        output = b""
        for subject, payload, headers in requests:
            self._requests += 1
            inboxes.append(f"{self._inbox}.{self._requests}")
            block = header_block(headers)
            line = f"HPUB {subject} {inboxes[-1]} {len(block)} {len(block) + len(payload)}\r\n"
            output += line.encode() + block + payload + b"\r\n"
        self._socket.sendall(output)
        return inboxes

    def _connect(self):
        self._socket = socket.create_connection(("127.0.0.1", self._port), timeout=10)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self._input.readline()
        self._inbox = f"_INBOX.{self._port}-{self._socket.getsockname()[1]}"
        options = json.dumps({**self._login, "verbose": False, "headers": True, "no_responders": True})
        self._socket.sendall(f"CONNECT {options}\r\nSUB {self._inbox}.* 1\r\n".encode())

    def _receive(self):
        """Read the next message, and return its subject, reply subject and payload."""
        while True:
            words = self._input.readline().decode().split()
            if not words or words[0] == "-ERR":
                raise ConnectionError(" ".join(words) or "the server hung up")
            if words[0] == "PING":
                self._socket.sendall(b"PONG\r\n")
            if words[0] in ("MSG", "HMSG"):
                has_headers = words[0] == "HMSG"
                body = self._input.read(int(words[-1]) + 2)[:-2]
                reply = words[3] if len(words) == 5 + has_headers else ""
                return words[1], reply, body[int(words[-2]) :] if has_headers else body
