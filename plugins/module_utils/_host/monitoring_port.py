"""Read a page from the monitoring port of the server on this host."""

from __future__ import annotations

import http.client
import json
from typing import Any

TIMEOUT_SECONDS = 5


def read_page(address: tuple[str, int], path: str) -> dict[str, Any] | None:
    """Return the page's JSON, or None if nothing answers there with any."""
    connection = http.client.HTTPConnection(*address, timeout=TIMEOUT_SECONDS)
    try:
        connection.request("GET", path)
        return dict(json.load(connection.getresponse()))
    except (OSError, ValueError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def local_address(listen: Any, default_host: str = "") -> tuple[str, int]:
    """Return where this host reaches a listener of a config, such as `0.0.0.0:8222` or a bare port."""
    host, _colon, port = str(listen).rpartition(":")
    host = (host or default_host).strip("[]")
    return {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), int(port) if port.isdigit() else 0
