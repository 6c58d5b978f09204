"""Ask the server on this host about itself, with the standard library alone, since hosts have no nats-py."""

from __future__ import annotations

import contextlib
import json
import secrets
import socket
import ssl
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from .._core.conf.aliases import lowered
from .._core.nats.endpoint import Login
from .._core.nats.schema import JSON
from .monitoring_port import TIMEOUT_SECONDS, local_address, read_page


class Monitor:
    """It uses the monitoring port of this config. A config without one is asked through its system account.

    `published` is where a container takes clients, which need not be where its config says.
    """

    def __init__(
        self, config: JSON, default_port: int, logins: Sequence[Login], published: tuple[str, int] | None = None
    ) -> None:
        options = lowered(config, "server")
        listens = local_address(options.get("listen") or options.get("port") or 4222, str(options.get("host") or ""))
        self._client, self._own_port = published or listens, listens[1]
        port = next((options[key] for key in ("http", "http_port") if key in options), default_port)
        self._http = (published[0], default_port) if published else local_address(port, self._client[0])
        self._base = "/" + str(options.get("http_base_path", "")).strip("/")
        self._tls = lowered(options.get("tls"), "tls")
        self._logins, self._is_published = [login for login in logins if login.password], bool(published)

    def varz(self) -> JSON | None:
        """None while nothing answers, or what answers is another server."""
        varz = self._page("varz")
        # Containers on one host all have the same port inside.
        if varz and (
            varz.get("server_id") == self.server_id() if self._is_published else varz.get("port") == self._own_port
        ):
            return varz
        return (self.ask("VARZ", {}) or {}).get("data")

    def is_ready(self) -> bool:
        """Whether it takes connections. A cluster may still lack its leader, which takes the other nodes."""
        health = self._page("healthz?js-enabled-only=true")
        health = health or (self.ask("HEALTHZ", {"js-enabled-only": True}) or {}).get("data")
        return bool(health and health.get("status") == "ok")

    def server_id(self) -> str | None:
        """It is new at each start, and the server tells it to anyone."""
        with contextlib.suppress(OSError, ValueError, KeyError), self._connection() as (greeting, _stream):
            return str(greeting["server_id"])
        return None

    def ask(self, what: str, body: JSON) -> JSON | None:
        """The answer to a request of the system account. It is empty if none came, and None if no login was let in."""
        for login in self._logins:
            with contextlib.suppress(OSError, ValueError, KeyError), self._connection() as (greeting, stream):
                reader, inbox, payload = stream.makefile("rb"), f"_INBOX.{secrets.token_hex(8)}", json.dumps(body)
                connect = json.dumps({"user": login.user, "pass": login.password, "verbose": False})
                stream.sendall(f"CONNECT {connect}\r\nPING\r\n".encode())
                if _next_line(reader, b"PONG"):
                    request = f"PUB $SYS.REQ.SERVER.{greeting['server_id']}.{what} {inbox} {len(payload)}"
                    stream.sendall(f"SUB {inbox} 1\r\n{request}\r\n{payload}\r\n".encode())
                    head = _next_line(reader, b"MSG ")
                    return dict(json.loads(reader.read(int(head.split()[-1])))) if head else {}
        return None

    def _page(self, page: str) -> JSON | None:
        return read_page(self._http, f"{self._base.rstrip('/')}/{page}")

    @contextlib.contextmanager
    def _connection(self) -> Iterator[tuple[JSON, socket.socket]]:
        with socket.create_connection(self._client, TIMEOUT_SECONDS) as plain:
            first = self._tls.get("handshake_first")
            line = self._secured(plain) if first else plain
            greeting = json.loads(line.makefile("rb").readline()[len("INFO ") :])
            with self._secured(plain) if greeting.get("tls_required") and not first else line as stream:
                yield greeting, stream

    def _secured(self, plain: socket.socket) -> ssl.SSLSocket:
        # The certificate names the host, not the local address. Trusting exactly that certificate serves instead.
        context = ssl.create_default_context(cafile=self._tls.get("cert_file"))
        context.check_hostname = False
        context.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0x80000)
        if self._tls.get("verify"):
            context.load_cert_chain(self._tls["cert_file"], self._tls.get("key_file"))
        return context.wrap_socket(plain)


def _next_line(reader: BinaryIO, start: bytes) -> bytes:
    """Empty if an error or the end of the connection comes first."""
    line = next((one for one in reader if one.startswith((start, b"-ERR"))), b"")
    return line if line.startswith(start) else b""
