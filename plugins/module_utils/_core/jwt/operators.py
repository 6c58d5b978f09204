"""Whom an operator trusts to sign its accounts."""

from __future__ import annotations

from collections.abc import Iterable

from ..nats.schema import JSON
from . import tokens


def signer_fault(operators: Iterable[JSON], signer: str, now: int) -> str:
    """Why a server with these operators would not accept this key's signature. It is empty if it would."""
    fault = "its operator does not list that key"
    for operator in operators:
        listed = operator["nats"].get("signing_keys") or ()
        if signer in listed or (signer == operator["sub"] and not operator["nats"].get("strict_signing_key_usage")):
            late = tokens.time_fault(operator, now)
            return f"the operator's own JWT is refused, since {late}" if late else ""
        if signer == operator["sub"]:
            fault = "its operator accepts only signing keys, and that is its identity key"
    return fault
