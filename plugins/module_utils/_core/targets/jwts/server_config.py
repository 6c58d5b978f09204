"""The part of a whole config that puts a server under the collection's own operator."""

from __future__ import annotations

from ...jwt import tokens
from ...nats.schema import JSON
from ...topology import derived_names
from ...topology.host_settings import Host
from ...topology.model import Site
from ...topology.operator_keys import FIXED_TIME, OperatorKeys
from . import settings
from .marks import Marks


def operator_settings(site: Site, host: Host, keys: OperatorKeys) -> JSON:
    """Only the system account is preloaded, with the one login that pushes every JWT, that account's own included."""
    system, role = keys.account_key(site.system_account), derived_names.account_user(site.system)
    login = Marks("preload").scope(role, keys.scope_keys(site.system_account, role)[0], settings.OWN_LOGIN)
    claims = {"type": "account", "version": 2, **settings.SYSTEM_CLAIMS, "signing_keys": [login]}
    preload = tokens.encode({"sub": system, "name": site.system_account, "nats": claims}, keys.signer, FIXED_TIME)
    return {
        "operator": keys.operator_jwt(),
        "system_account": system,
        # A node that was down has its old JWTs until it compares them with its peers'.
        "resolver": {"type": "full", "dir": f"{host.data_dir.rstrip('/')}/jwt", "interval": "5s"},
        "resolver_preload": {system: preload},
    }
