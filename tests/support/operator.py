"""Operators, accounts and users as others issue them. This shares no code with the collection."""

import base64
import binascii
import hashlib
import json
import os
import time

import nkeys
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nats.aio.client import RawCredentials

from tests.support.client import run

UNLIMITED = dict.fromkeys(("subs", "data", "payload"), -1)
LIMITS = {**UNLIMITED, **dict.fromkeys(("imports", "exports", "conn", "leaf"), -1), "wildcards": True}
STORAGE = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)


def new_key(prefix):
    seed = nkeys.encode_seed(os.urandom(32), prefix)
    return nkeys.from_seed(bytearray(seed)), seed.decode()


def public(key):
    return key.public_key.decode()


def signed(issuer, subject, claims, **outer):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iat": int(time.time()), "iss": public(issuer), "sub": subject, "name": "x", "jti": os.urandom(8).hex()}
    parts = [{"typ": "JWT", "alg": "ed25519-nkey"}, {**body, **outer, "nats": {**claims, "version": 2}}]
    text = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (text + b"." + encoded(issuer.sign(text))).decode()


def creds_text(token, seed):
    return (
        f"-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{seed}\n------END USER NKEY SEED------\n"
    )


def operator_mode():
    """The lines of a server's config with one account, and the text of a creds file that it accepts."""
    operator = ExistingOperator("A")
    return f"{operator.config(None)}system_account: {operator.public('SYS')}", operator.creds("A")


def claims_of(token):
    part = token.split(".")[1]
    return json.loads(base64.urlsafe_b64decode(part + "=" * (-len(part) % 4)))


def derived_account_key(site, account):
    """The documented derivation, written again."""
    raw = b"\0" + hashlib.sha256(f"leafwright.nats/1 account/{site}/{account}".encode()).digest()
    return base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode()


def derived_key(prefix, secret, purpose):
    seed = nkeys.encode_seed(HKDF(SHA256(), 32, b"leafwright.nats/1", purpose.encode()).derive(secret.encode()), prefix)
    return nkeys.from_seed(bytearray(seed)), seed.decode()


def derived_creds(site, account, secret):
    """The collection's own login under its own operator."""
    purpose = f"jwt/{site}/{account}/leafwright-{account}"
    signer, _seed = derived_key(nkeys.PREFIX_BYTE_ACCOUNT, secret, f"{purpose}/A")
    user, seed = derived_key(nkeys.PREFIX_BYTE_USER, secret, f"{purpose}/U")
    token = signed(signer, public(user), {"type": "user", "issuer_account": derived_account_key(site, account)})
    return RawCredentials(creds_text(token, seed))


class ExistingOperator:
    """An operator as nsc would set it up, with a signing key, on a server with a full resolver."""

    def __init__(self, *accounts, **operator_claims):
        self.key, self.identity_seed = new_key(nkeys.PREFIX_BYTE_OPERATOR)
        self.signer, self.signing_seed = new_key(nkeys.PREFIX_BYTE_OPERATOR)
        self.keys = {name: new_key(nkeys.PREFIX_BYTE_ACCOUNT)[0] for name in ("SYS", *accounts)}
        trust = {"signing_keys": [public(self.signer)], "system_account": self.public("SYS"), **operator_claims}
        self.jwt = signed(self.key, public(self.key), {"type": "operator", **trust})

    def public(self, account):
        return public(self.keys[account])

    def account_jwt(self, name, signer=None, outer=None, **claims):
        limits = LIMITS if name == "SYS" else {**LIMITS, **STORAGE}
        body = {"type": "account", "limits": limits, **claims}
        return signed(signer or self.signer, self.public(name), body, name=name, **(outer or {}))

    def activation(self, exporter, importer, kind, subject):
        return signed(
            self.keys[exporter], self.public(importer), {"type": "activation", "kind": kind, "subject": subject}
        )

    def creds(self, account, name="app", **claims):
        user, seed = new_key(nkeys.PREFIX_BYTE_USER)
        return creds_text(
            signed(self.keys[account], public(user), {"type": "user", **UNLIMITED, **claims}, name=name), seed
        )

    def config(self, resolver, **claims):
        """`resolver` is a directory, or None for one in memory. `claims` are by account."""
        preload = "\n".join(f'{self.public(n)}: "{self.account_jwt(n, **claims.get(n, {}))}"' for n in self.keys)
        kind = f'{{type: full, dir: "{resolver}"}}' if resolver else "MEMORY"
        return f'operator: "{self.jwt}"\nresolver: {kind}\nresolver_preload: {{\n{preload}\n}}\n'


def stored_jwt(system, key):
    return run(system.nc.request(f"$SYS.REQ.ACCOUNT.{key}.CLAIMS.LOOKUP", b"", timeout=10)).data.decode()


def push(system, token):
    answer = json.loads(run(system.nc.request("$SYS.REQ.CLAIMS.UPDATE", token.encode(), timeout=10)).data)
    assert "error" not in answer, answer
