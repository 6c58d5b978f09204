"""The JWTs of NATS, as plain maps, so that claims which we do not know pass through."""

from __future__ import annotations

import base64
import hashlib
import json
import re

from ..nats.schema import JSON
from .nkeys import KeyPair, has_signed

# The server's limit, whatever its max_payload is.
MAX_BYTES = 1024 * 1024
_YEAR_10000 = 253_402_300_800
_HEADER = {"typ": "JWT", "alg": "ed25519-nkey"}
_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+")


def encode(claims: JSON, signer: KeyPair, issued_at: int, with_id: bool = True) -> str:
    """Nodes take JWTs with the same `jti` for the same, so ours is a hash of everything."""
    payload = {**claims, "iss": signer.public, "iat": issued_at}
    payload.pop("jti", None)
    if with_id:
        payload["jti"] = base64.b32encode(hashlib.sha256(_compact(payload)).digest()).decode().rstrip("=")
    signed = b".".join(_base64(_compact(part)) for part in (_HEADER, payload))
    return (signed + b"." + _base64(signer.sign(signed))).decode()


def decode(token: str, kind: str) -> JSON:
    """The claims of a JWT of this kind. Its signature is not checked."""
    try:
        claims: JSON = json.loads(_bytes(token.split(".")[1]))
        found, has_keys = claims["nats"].get("type"), isinstance(claims["iss"], str) and isinstance(claims["sub"], str)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError("it is not a JWT of NATS") from None
    if found is None:
        raise ValueError("it has the format from before nats-server 2.2, which `nsc upgrade-jwt` converts")
    if found != kind or not has_keys:
        raise ValueError(f"it is not the JWT of an {kind}" if kind != "user" else "it is not the JWT of a user")
    return claims


def is_genuine(token: str, issuer: str) -> bool:
    signed, _dot, signature = token.rpartition(".")
    return has_signed(issuer, signed.encode(), _bytes(signature))


def time_fault(claims: JSON, now: int) -> str:
    """Why a JWT is not valid at this time. It is empty if it is."""
    if 0 < claims.get("exp", 0) <= now:
        return "it has expired"
    return "it is not valid yet" if claims.get("nbf", 0) > now else ""


def expiry(claims: JSON) -> int:
    """Return when a JWT ends, in seconds. It is 0 if it never does, or not before the last time that we can write."""
    ends = claims.get("exp")
    return ends if isinstance(ends, int) and 0 < ends < _YEAR_10000 else 0


def found_in(text: str) -> str:
    """The JWT in a file that nsc has written, with or without lines around it. It is empty if there is none."""
    found = _TOKEN.search(text)
    return found[0] if found else ""


def creds(token: str, user: KeyPair) -> str:
    """The text of a creds file."""
    return (
        f"-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"
    )


def _compact(document: JSON) -> bytes:
    return json.dumps(document, separators=(",", ":"), sort_keys=True).encode()


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _bytes(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))
