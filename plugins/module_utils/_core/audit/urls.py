"""Tell what is wrong with the URL of a leafnode remote, a route or a gateway.

A URL may hold a password, so no cause repeats any part of it.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_URL = re.compile(
    r"(?:[A-Za-z][A-Za-z0-9+.-]*:)?//(?:(?P<login>[^/?#]*)@)?(?P<address>[^/?#]*)(?P<path>[^?#]*).*", re.DOTALL
)
_ADDRESS = re.compile(r"(?P<host>\[.*\]|.*?)(?::(?P<port>[^:\]]*))?", re.DOTALL)
_LOGIN = re.compile(r"[A-Za-z0-9._~!$&'()*+,;=:@%-]*")
_NOT_IN_A_HOST = re.compile(r"[\x00-\x20\\^`{|}]|^\[[^\]]*$")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_HIGHEST_PORT = 65535

_VARIABLE = "a variable is not filled in inside quotes or inside a URL"
_WHOLE_VARIABLE = "Put the whole URL into one variable, and write that without quotes or braces, like $HUB_URL."
_FORM = "Write it like nats://host:port."
_ENCODE = "Percent-encode such characters in the user and the password, like %2F for a slash."


class UrlFault(NamedTuple):
    """With `is_refused`, the server does not load the config. Otherwise it does, and never connects to that URL."""

    cause: str
    fix: str
    is_refused: bool


class Target(NamedTuple):
    """Where a URL leads. `port` is as written, and empty if there is none."""

    host: str
    port: str


def target(url: str) -> Target:
    parts = _URL.fullmatch(url.strip())
    address = _ADDRESS.fullmatch(parts["address"]) if parts else None
    return Target(address["host"], address["port"] or "") if address else Target("", "")


def fault(url: str) -> UrlFault | None:
    text = url.strip()
    parts = _URL.fullmatch(text)
    if not parts:
        return _without_a_scheme(text)
    login = parts["login"] or ""
    host, port = target(text)
    has_bad_login = not _LOGIN.fullmatch(login) or bool(_BAD_ESCAPE.search(login))
    has_bad_host = bool(_NOT_IN_A_HOST.search(host))
    has_bad_port = not re.fullmatch(r"[0-9]*", port)
    is_refused = has_bad_login or has_bad_host or has_bad_port or bool(_BAD_ESCAPE.search(parts["path"]))
    # One of / ? # in a password ends the address early, and what stands before it is read as a host and a port.
    if has_bad_port and "@" in text[parts.end("address") :]:
        return UrlFault("its login has a character that ends the address", _ENCODE, True)
    if "${" in login or "$" in parts["address"]:
        return UrlFault(_VARIABLE, _WHOLE_VARIABLE, is_refused)
    if has_bad_login:
        return UrlFault("its login has a character that a URL may not hold", _ENCODE, True)
    if has_bad_port:
        return UrlFault("its port is not a number", _FORM, True)
    if is_refused:
        return UrlFault("its host or its path has a character that a URL may not hold", _FORM, True)
    if len(port) > 5 or int(port or 0) > _HIGHEST_PORT:
        return UrlFault(f"its port is above {_HIGHEST_PORT}", _FORM, False)
    return None


def _without_a_scheme(text: str) -> UrlFault:
    """The server takes a word before a colon for a scheme, and refuses anything else in that place."""
    first = text.partition("/")[0]
    is_refused = ":" in first and not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", first)
    if text.startswith("$"):
        return UrlFault(_VARIABLE, _WHOLE_VARIABLE, is_refused)
    return UrlFault("it does not begin with a scheme", _FORM, is_refused)
