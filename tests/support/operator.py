"""Just enough of operator mode for one account and one user."""

import base64
import json
import os
import time

import nkeys


def new_key(prefix):
    seed = nkeys.encode_seed(os.urandom(32), prefix)
    return nkeys.from_seed(bytearray(seed)), seed.decode()


def _jwt(issuer, subject, claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iat": int(time.time()), "iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "name": "x"}
    parts = [{"typ": "JWT", "alg": "ed25519-nkey"}, {**body, "nats": {**claims, "version": 2}}]
    signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


def operator_mode():
    """The lines of a server's config, and the text of a creds file that it accepts."""
    (operator, _), (system, _), (account, _), (user, seed) = map(
        new_key,
        (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER),
    )
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = {**unlimited, **dict.fromkeys(("imports", "exports", "conn", "leaf"), -1), "wildcards": True}
    storage = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
    preload = "\n".join(
        f'{key.public_key.decode()}: "{_jwt(operator, key, {"type": "account", "limits": own})}"'
        for key, own in ((system, limits), (account, {**limits, **storage}))
    )
    config = (
        f'operator: "{_jwt(operator, operator, {"type": "operator"})}"\nsystem_account: {system.public_key.decode()}\n'
        f"resolver: MEMORY\nresolver_preload: {{\n{preload}\n}}"
    )
    creds = (
        f"-----BEGIN NATS USER JWT-----\n{_jwt(account, user, {'type': 'user', **unlimited})}\n"
        f"------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n{seed}\n------END USER NKEY SEED------\n"
    )
    return config, creds
