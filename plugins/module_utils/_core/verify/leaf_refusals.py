"""Why a leaf is not connected, from the connections that it and its hub have just closed."""

from __future__ import annotations

from collections.abc import Sequence

from ..nats.schema import JSON

_LOGIN_FAILED, _TLS_FAILED = "Authentication Failure", "TLS Handshake Failure"
_LOGINS = {
    "password": "password or creds",
    "nkey": "nkey",
    "certificate": "certificate, which lacks the name that leaf_of.certificate_name gives",
}


def refusal(login: str, at_leaf: Sequence[JSON], at_hub: Sequence[JSON]) -> str:
    """Empty if they show nothing. A hub learns a leaf's name only after the handshake."""
    names = {one["server"] for one in at_leaf}
    if any(one["peer"] in names and one["reason"] == _LOGIN_FAILED for one in at_hub):
        return f"The hub refuses its {_LOGINS[login]}."
    if at_leaf and at_leaf[0]["reason"] == _TLS_FAILED:
        return "Its TLS handshake fails: it does not trust the hub's certificate, or the hub does not take its own."
    if at_leaf and any(one["reason"] == _TLS_FAILED for one in at_hub):
        return "The hub ends TLS handshakes, as it does for a certificate that its CA has not signed."
    return ""
