"""Why a leaf is not connected, from the connections that it and its hub have just closed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..base import units
from ..nats.schema import JSON

_LOGIN_REFUSED = ("Authentication Failure", "Authentication Expired")
_TLS_FAILED = "TLS Handshake Failure"
_LOGINS = {
    "password": "password or creds",
    "nkey": "nkey",
    "certificate": "certificate, which lacks the name that leaf_of.certificate_name gives",
}


class Refusal(NamedTuple):
    """What keeps a leaf out. `reason` is empty if the servers show nothing."""

    reason: str = ""
    has_expired: bool = False


def refusal(login: str, server: str, at_leaf: Sequence[JSON], at_hub: Sequence[JSON]) -> Refusal:
    """Name the cause. `server` is one of the leaf's servers. A hub learns a leaf's name only after the handshake."""
    names = {server, *(one["server"] for one in at_leaf)}
    refused = [one for one in at_hub if one["peer"] in names and one["reason"] in _LOGIN_REFUSED]
    # The newest try comes first. An earlier one may have been made with other creds.
    if refused and refused[0]["expired_at"]:
        return Refusal(f"Its creds expired at {units.time_text(refused[0]['expired_at'])}.", has_expired=True)
    if refused:
        return Refusal(f"The hub refuses its {_LOGINS[login]}.")
    if at_leaf and at_leaf[0]["reason"] == _TLS_FAILED:
        return Refusal(
            "Its TLS handshake fails: it does not trust the hub's certificate, or the hub does not take its own."
        )
    if at_leaf and any(one["reason"] == _TLS_FAILED for one in at_hub):
        return Refusal("The hub ends TLS handshakes, as it does for a certificate that its CA has not signed.")
    return Refusal()
