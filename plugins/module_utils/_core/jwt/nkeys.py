"""Nkeys: Ed25519 keys in the text form that NATS gives them."""

from __future__ import annotations

import base64
import binascii
import hashlib
import hmac
import re
import sys
from functools import cached_property
from typing import Any

from ..base.errors import Failure

# The first letter of each kind of public key, which is the second of its seed.
OPERATOR, ACCOUNT, USER = "O", "A", "U"
_KINDS = {OPERATOR: "an operator", ACCOUNT: "an account", USER: "a user"}
_ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"


def hkdf(secret: str, purpose: str) -> bytes:
    """32 bytes of HKDF-SHA256 (RFC 5869). Servers store what comes of it, so it can never change."""
    key = hmac.new(b"leafwright.nats/1", secret.encode(), hashlib.sha256).digest()
    return hmac.new(key, purpose.encode() + b"\x01", hashlib.sha256).digest()


def password(secret: str, purpose: str) -> str:
    return hkdf(secret, purpose)[:24].hex()


class KeyPair:
    def __init__(self, kind: str, raw_seed: bytes) -> None:
        self._kind, self._raw_seed = kind, raw_seed

    def __reduce__(self) -> tuple[Any, ...]:
        """One task hands keys on to the next as a pickle, which cannot hold the key object of `cryptography`."""
        return KeyPair, (self._kind, self._raw_seed)

    @classmethod
    def derived(cls, kind: str, secret: str, purpose: str) -> KeyPair:
        return cls(kind, hkdf(secret, purpose))

    @classmethod
    def from_seed(cls, kind: str, text: str) -> KeyPair:
        """`text` is a seed, or the content of a file with one. No error quotes it."""
        found = re.search(r"\bS([OAU])[A-Z2-7]{56}\b", text)
        if not found:
            raise ValueError(f"this is no seed. That of {_KINDS[kind]}'s key has 58 characters and begins S{kind}.")
        if found[1] != kind:
            raise ValueError(f"this is the seed of {_KINDS[found[1]]}'s key. It takes that of {_KINDS[kind]}'s.")
        return cls(kind, _decoded(found[0])[2:])

    @property
    def seed(self) -> str:
        letters = _ALPHABET.index("S") << 11 | _ALPHABET.index(self._kind) << 6
        return _encoded(letters.to_bytes(2, "big") + self._raw_seed)

    @cached_property
    def public(self) -> str:
        serialization = _cryptography().serialization
        raw = self._private.public_key().public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
        return _public_key(self._kind, raw)

    def sign(self, data: bytes) -> bytes:
        return bytes(self._private.sign(data))

    @cached_property
    def _private(self) -> Any:
        return _cryptography().asymmetric.ed25519.Ed25519PrivateKey.from_private_bytes(self._raw_seed)


def unowned_key(name: str) -> str:
    """An account's public key that is a hash, so that no seed for it exists anywhere."""
    return _public_key(ACCOUNT, hashlib.sha256(f"leafwright.nats/1 {name}".encode()).digest())


def account_key(value: object) -> str:
    """An account's public key as a user has typed it. No error quotes it, since it may be a seed."""
    text = str(value).strip()
    if not re.fullmatch(r"A[A-Z2-7]{55}", text):
        raise ValueError("expected an account's public key, which has 56 characters and begins with A.")
    _decoded(text)
    return text


def is_user_key(text: str) -> bool:
    """Whether this has the form of a user's public key."""
    return bool(re.fullmatch(r"U[A-Z2-7]{55}", text))


def user_key(value: object) -> str:
    """A user's seed or public key as someone has typed it. No error quotes it."""
    text = str(value).strip()
    if not is_user_key(text):
        return KeyPair.from_seed(USER, text).seed
    _decoded(text)
    return text


def has_signed(public_key: str, data: bytes, signature: bytes) -> bool:
    library = _cryptography()
    from cryptography.exceptions import InvalidSignature

    try:
        library.asymmetric.ed25519.Ed25519PublicKey.from_public_bytes(_decoded(public_key)[1:]).verify(signature, data)
    except (InvalidSignature, ValueError):
        return False
    return True


def _cryptography() -> Any:
    """It is imported late, since hosts run this code too, and sign nothing."""
    try:
        import cryptography.hazmat.primitives.asymmetric.ed25519
        import cryptography.hazmat.primitives.serialization
    except ImportError:
        raise Failure(
            f"JWTs need the package cryptography. Run: {sys.executable} -m pip install cryptography"
        ) from None
    return cryptography.hazmat.primitives


def _public_key(kind: str, raw: bytes) -> str:
    return _encoded(bytes([_ALPHABET.index(kind) << 3]) + raw)


def _encoded(data: bytes) -> str:
    return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")


def _decoded(text: str) -> bytes:
    data = base64.b32decode(text + "=" * (-len(text) % 8))[:-2]
    if _encoded(data) != text:
        raise ValueError("this key's checksum is wrong. Copy it again.")
    return data
