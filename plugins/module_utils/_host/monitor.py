"""Ask the server on this host about itself, with the standard library alone, since hosts have no nats-py."""

from __future__ import annotations

import http.client
import json
import secrets
import socket
import ssl
from typing import Any

from .._core.conf.aliases import lowered
from .._core.nats.endpoint import Login
from .._core.nats.schema import JSON

_TIMEOUT = 5


class Monitor:
    """It uses the monitoring port of this config. A config without one is asked through its system account."""

    def __init__(self, config: JSON, default_port: int, system: Login | None) -> None:
        options = lowered(config, "server")
        bind = str(options.get("host") or "")
        self._client = _address(options.get("listen") or options.get("port") or 4222, bind)
        port = next((options[key] for key in ("http", "http_port") if key in options), default_port)
        self._http = _address(port, self._client[0])
        self._base = "/" + str(options.get("http_base_path", "")).strip("/")
        self._tls = lowered(options.get("tls"), "tls")
        self._system = system

    def varz(self) -> JSON | None:
        """None while nothing answers, or what answers is another server."""
        varz = self._page("varz")
        if varz and varz.get("port") == self._client[1]:
            return varz
        return self._request("VARZ", {})

    def is_ready(self) -> bool:
        """Whether it takes connections. A cluster may still lack its leader, which takes the other nodes."""
        health = self._page("healthz?js-enabled-only=true") or self._request("HEALTHZ", {"js-enabled-only": True})
        return bool(health and health.get("status") == "ok")

    def _page(self, page: str) -> JSON | None:
        connection = http.client.HTTPConnection(*self._http, timeout=_TIMEOUT)
        try:
            connection.request("GET", f"{self._base.rstrip('/')}/{page}")
            return dict(json.load(connection.getresponse()))
        except (OSError, ValueError, http.client.HTTPException):
            return None
        finally:
            connection.close()

    def _request(self, what: str, body: JSON) -> JSON | None:
        if not self._system or not self._system.password:
            return None
        login = {"user": self._system.user, "pass": self._system.password, "verbose": False}
        try:
            with socket.create_connection(self._client, _TIMEOUT) as plain:
                first = self._tls.get("handshake_first")
                line = self._secured(plain) if first else plain
                greeting = json.loads(line.makefile("rb").readline()[len("INFO ") :])
                with self._secured(plain) if greeting.get("tls_required") and not first else line as stream:
                    payload = json.dumps(body)
                    inbox = f"_INBOX.{secrets.token_hex(8)}"
                    request = f"PUB $SYS.REQ.SERVER.{greeting['server_id']}.{what} {inbox} {len(payload)}"
                    lines = (f"CONNECT {json.dumps(login)}", f"SUB {inbox} 1", request, payload, "")
                    stream.sendall("\r\n".join(lines).encode())
                    reader = stream.makefile("rb")
                    head = next(one for one in reader if one.startswith((b"MSG ", b"-ERR")))
                    return dict(json.loads(reader.read(int(head.split()[-1])))["data"])
        except (OSError, ValueError, KeyError, StopIteration):
            return None

    def _secured(self, plain: socket.socket) -> ssl.SSLSocket:
        # The certificate names the host, not the local address. Trusting exactly that certificate serves instead.
        context = ssl.create_default_context(cafile=self._tls.get("cert_file"))
        context.check_hostname = False
        context.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0x80000)
        if self._tls.get("verify"):
            context.load_cert_chain(self._tls["cert_file"], self._tls.get("key_file"))
        return context.wrap_socket(plain)


def _address(listen: Any, default_host: str) -> tuple[str, int]:
    host, _colon, port = str(listen).rpartition(":")
    host = (host or default_host).strip("[]")
    return {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), int(port) if port.isdigit() else 0
