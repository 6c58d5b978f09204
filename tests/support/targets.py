"""Render one site with the accounts A and B through each target, without a server."""

import copy
from dataclasses import replace

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.fragments import Fragments
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.helm import HelmValues
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.as_config import (
    refuse_lacking_settings,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.marks import Marks
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.pushes import Issuer
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.stored import Resolver
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.target import AccountJwts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.nsc import NscCommands
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.splice import splice
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.target import Splices
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from tests.support.estate import SECRET
from tests.support.settings_table import OFFERED

NOW = 2_000_000_000
HOST = Host("hub", "127.0.0.1")


class OneSite:
    """`account` holds the settings of A, and `users` its applications' users. `more` adds to the topology."""

    def __init__(self, account, users=(), other=None, **more):
        self.accounts = {"A": account, "B": {"exports": OFFERED} if other is None else other}
        self.credentials = {"users": {"hub/A": list(users)}}
        self.more = more
        self.version = "2.15.1"

    def _rendering(self, **site):
        sites = {"hub": {"accounts": self.accounts, "version": self.version, **site}}
        topology = compile_topology(copy.deepcopy({"sites": sites, **self.more}))
        return Rendering(topology), topology.sites["hub"]

    def _logins(self, rendering, is_hand_written, **listed):
        credentials = copy.deepcopy({**self.credentials, **listed})
        return Logins(rendering.topology, SECRET, credentials, {"hub"} if is_hand_written else ())

    def whole_config(self, host=HOST):
        rendering, site = self._rendering(hosts="hub")
        facts = HostFacts({"hub": host}, self._logins(rendering, False), str, {})
        return WholeConfigs(rendering, facts).config(site, host, {}, []).text

    def splice_into(self, text):
        rendering, site = self._rendering(hosts="hub")
        facts = HostFacts({"hub": HOST}, self._logins(rendering, True), str, {})
        additions = Splices(rendering, facts).config(site, HOST, {}, []).additions
        assert "hush" not in repr(replace(additions, app_users={}))
        return splice("nats.conf", lambda _name: text.encode(), None, additions, Version(2, 15, 1))

    def fragments(self):
        rendering, site = self._rendering(servers="nats://hub")
        return Fragments(rendering, self._logins(rendering, True)).render(site)

    def helm(self):
        """The values, and the notes that come with them."""
        rendering, site = self._rendering(servers="nats://hub")
        listed = {f"hub/{name}": {"user": name, "password": "hush"} for name in ("SYS", "A", "B")}
        target = HelmValues(rendering, {}, self._logins(rendering, True, accounts=listed), str)
        return target.render(site)["hub/values.yaml"], target.notes

    def own_operator(self):
        """The accounts by key, as a first deploy pushes them."""
        rendering, site = self._rendering(hosts="hub", auth="operator")
        logins, problems = self._logins(rendering, False), Problems()
        wanted = AccountJwts(rendering, logins, ()).render(site)
        issuer = Issuer(logins.operators["hub"].signer, Marks("default"), "sites.hub.accounts")
        pushes = issuer.pushes(Resolver(), wanted, (), NOW, problems)
        problems.raise_any()
        self.warnings = logins.warnings
        return pushes.accounts

    def existing_operator(self, accounts):
        _rendering, site = self._rendering(servers="nats://hub", auth="operator")
        problems = Problems()
        refuse_lacking_settings(site, {one.name: key for key, one in accounts.items()}, accounts, NOW, problems)
        problems.raise_any()

    def nsc(self):
        rendering, site = self._rendering(servers="nats://hub", auth="operator")
        return NscCommands(rendering, self._logins(rendering, True), ()).render(site)["hub/grants.sh"]
