"""A deploy warns of a copy that also hears its origin's subjects, and of no other."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.planned_configs import (
    RenderedConfig,
    stored_twice,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import NEWEST_RELEASE
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from tests.support.topologies import hub_and_leaves


def warnings(login, mode, crossing):
    sites = hub_and_leaves(["edge"])
    if login == "jwt":
        sites["hub"]["auth"] = "operator"
    else:
        sites["edge"]["leaf_of"]["login"] = login
    sites["edge"]["leaf_of"]["allow"] = {"subscribe": crossing}
    link = {"from": "hub/A/prices", "to": "edge/L/prices", "mode": mode}
    topology = compile_topology({"sites": sites, "buckets": {link["from"]: {}, link["to"]: {}}, "links": {"p": link}})
    hosts = {name: Host(name, name, tls_cert_file="/c", tls_key_file="/k", tls_ca_file="/a") for name in sites}
    logins = Logins(topology, "secret", None, ())
    configs = WholeConfigs(Rendering(topology), HostFacts(hosts, logins, str, {}))
    planned = {
        name: RenderedConfig("nats.conf", NEWEST_RELEASE, False, False, configs.config(site, hosts[name], {}, []).text)
        for name, site in topology.sites.items()
    }
    return stored_twice(topology, planned, logins)


@pytest.mark.parametrize("login", ["password", "nkey", "certificate", "jwt"])
def test_only_a_source_whose_own_subjects_cross_is_warned_of(login):
    assert warnings(login, "mirror", "other") == []
    assert warnings(login, "mirror", "$KV.>") == []
    assert warnings(login, "source", "other") == []
    (warning,) = warnings(login, "source", "$KV.>")
    assert "is stored twice" in warning
