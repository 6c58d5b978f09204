"""The part of a whole config that puts a server under the collection's own operator."""

from __future__ import annotations

from ...accounts.claims import AccountClaims
from ...jwt import tokens
from ...nats.schema import JSON
from ...topology import derived_names
from ...topology.host_settings import Host
from ...topology.model import Site
from ...topology.operator_keys import FIXED_TIME, OperatorKeys
from . import settings
from .marks import preloaded_scope


def preloaded_account(site: Site, keys: OperatorKeys) -> AccountClaims:
    """The system account, with the one login that pushes every JWT."""
    role = derived_names.account_user(site.system)
    login = preloaded_scope(role, keys.scope_keys(site.system_account, role)[0], settings.OWN_LOGIN)
    claims = {"type": "account", "version": 2, **settings.SYSTEM_CLAIMS, "signing_keys": [login]}
    return AccountClaims({"sub": keys.account_key(site.system_account), "name": site.system_account, "nats": claims})


def operator_settings(site: Site, host: Host, keys: OperatorKeys) -> JSON:
    system = preloaded_account(site, keys)
    return {
        "operator": keys.operator_jwt(),
        "system_account": system.key,
        # A node that was down has its old JWTs until it compares them with its peers'.
        "resolver": {"type": "full", "dir": f"{host.data_dir.rstrip('/')}/jwt", "interval": "5s"},
        "resolver_preload": {system.key: tokens.encode(system.claims, keys.signer, FIXED_TIME)},
    }
