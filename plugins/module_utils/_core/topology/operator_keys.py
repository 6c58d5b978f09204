"""The keys and logins of a site in operator mode. What is derived here is a stored format.

Each login has a scoped signing key of its own. Its permissions are in the account's JWT, so a change of them needs no
new creds, and removing the key ends its connections.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..jwt import nkeys, tokens
from ..jwt.nkeys import KeyPair
from .model import Site
from .objects import Place

# JWTs in configs and creds files carry this time, so that they come out the same in each run.
FIXED_TIME = 1


class FoundAccount(NamedTuple):
    """An existing account's key, and the earliest time of issue that it accepts of a user."""

    key: str
    accepts_from: int = FIXED_TIME


class OperatorKeys:
    """With a `signing_key`, the operator is someone else's. `secrets` are the current one and perhaps the previous."""

    def __init__(
        self, site: Site, secrets: tuple[str, ...], signing_key: KeyPair | None, found: Mapping[Place, FoundAccount]
    ) -> None:
        self._site, self.secrets, self._found = site, secrets, found
        self.is_ours = signing_key is None
        derived = [KeyPair.derived(nkeys.OPERATOR, secret, f"operator/{site.name}") for secret in secrets]
        self.signer = signing_key or derived[0]
        self.previous_signers = [key.public for key in derived[1:]] if self.is_ours else []

    def account_key(self, account: str) -> str:
        """An account's key names its streams' directory, so that of a new account depends on no secret."""
        return self._account(account).key

    def is_known(self, account: str) -> bool:
        """False for an account of an existing operator whose server could not be asked for its key."""
        return self.is_ours or Place(self._site.name, account) in self._found

    def operator_jwt(self) -> str:
        """While the secret changes, the operator also trusts what the previous key has signed."""
        claims = {"type": "operator", "version": 2, "system_account": self.account_key(self._site.system_account)}
        trusted = {"signing_keys": self.previous_signers} if self.previous_signers else {}
        whole = {"sub": self.signer.public, "name": self._site.name, "nats": {**claims, **trusted}}
        return tokens.encode(whole, self.signer, FIXED_TIME)

    def scope_keys(self, account: str, role: str) -> tuple[str, ...]:
        """The signing keys of one login, for the current secret and then for the previous."""
        return tuple(self._key(nkeys.ACCOUNT, secret, account, role).public for secret in self.secrets)

    def user_key(self, account: str, role: str, previous: bool = False) -> str:
        """The public key by which the server knows the holder of `creds`."""
        return self._key(nkeys.USER, self.secrets[-1 if previous else 0], account, role).public

    def creds(self, account: str, role: str, previous: bool = False) -> str:
        secret, found = self.secrets[-1 if previous else 0], self._account(account)
        user, signer = (self._key(kind, secret, account, role) for kind in (nkeys.USER, nkeys.ACCOUNT))
        # A user of a scoped key may carry no limits, not even -1.
        claims = {"type": "user", "version": 2, "issuer_account": found.key}
        whole = {"sub": user.public, "name": role, "nats": claims}
        return tokens.creds(tokens.encode(whole, signer, found.accepts_from), user)

    def _key(self, kind: str, secret: str, account: str, role: str) -> KeyPair:
        return KeyPair.derived(kind, secret, f"jwt/{self._site.name}/{account}/{role}/{kind}")

    def _account(self, account: str) -> FoundAccount:
        place = Place(self._site.name, account)
        pinned = self._site.accounts.get(account, {}).get("key")
        return self._found.get(place) or FoundAccount(pinned or nkeys.unowned_key(f"account/{place}"))
