"""A cluster's `retired`, as people type it."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology

HOSTS = [f"hub-{number}.example" for number in range(1, 5)]
INVENTORY = {"nats_hub": HOSTS, "old": HOSTS[2:], "edge": ["edge"], **{host: [host] for host in HOSTS}}


def hub_with(retired, **others):
    sites = {"hub": {"hosts": "nats_hub", "accounts": ["A"], "retired": retired}, **others}
    topology = compile_topology(
        {"sites": sites}, lambda names: [one for name in names for one in INVENTORY.get(name, ())]
    )
    return topology.sites["hub"]


@pytest.mark.parametrize("retired", [HOSTS[2:], "old", ["hub-3_example", " hub-4.example "], [*HOSTS[2:], "old"]])
def test_hosts_groups_and_server_names_retire_the_same_nodes(retired):
    hub = hub_with(retired)
    assert (hub.hosts, hub.leaving_hosts, hub.retired_nodes) == (tuple(HOSTS[:2]), tuple(HOSTS[2:]), tuple(HOSTS[2:]))


def test_a_node_that_has_left_the_inventory_may_stay_in_the_list():
    hub = hub_with(["hub-9.example"])
    assert (hub.hosts, hub.leaving_hosts, hub.retired_nodes) == (tuple(HOSTS), (), ("hub-9.example",))


@pytest.mark.parametrize(
    ("retired", "said"),
    [
        (["hub-3"], "Did you mean 'hub-3.example'"),
        (["HUB-3.example"], "Did you mean 'hub-3.example'"),
        (["nats_hub"], "this leaves hub without a host"),
        (["gone-1 gone-2"], "is not the name of one node"),
        (["edge"], "edge also belongs to sites.edge"),
    ],
)
def test_an_entry_that_would_do_nothing_or_stop_another_sites_server_is_refused(retired, said):
    with pytest.raises(Failure, match=f"sites.hub.retired: .*{said}"):
        hub_with(retired, edge={"hosts": "edge", "accounts": ["A"]})
