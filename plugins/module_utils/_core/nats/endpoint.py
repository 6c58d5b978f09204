"""How a client reaches one account."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field


@dataclass(frozen=True, repr=False)
class Login:
    user: str = ""
    password: str = ""
    token: str = ""
    nkey: str = ""
    creds: str = ""
    tls_cert: str = ""
    tls_key: str = ""


@dataclass(frozen=True)
class Endpoint:
    """All that a client needs to reach one account."""

    servers: tuple[str, ...]
    login: Login = field(default_factory=Login)
    tls: bool = False
    tls_ca: str = ""
    tls_first: bool = False
    tls_hostname: str = ""
    timeout: float = 10
    api_prefix: str = "$JS.API"
    inbox_prefix: str = "_INBOX"
    # Tried if the server refuses `login`.
    previous_login: Login | None = None
    # The streams, and as `stream.consumer` the consumers, that only a dead retired node held. They count as missing.
    lost: tuple[str, ...] = ()


def is_websocket(url: str) -> bool:
    return url.startswith(("ws://", "wss://"))


def password_digest(password: str) -> str:
    return hashlib.sha256(password.encode()).hexdigest()[:16]
