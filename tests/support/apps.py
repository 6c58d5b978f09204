"""A topology with something of each kind for apps to use."""

import copy

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.app_permissions import permission_block
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology

SHOP = {
    "sites": {
        "hub": {"hosts": "hub", "accounts": ["A", "B"]},
        "stores": {"each": ["s1", "s2"], "accounts": ["SHOP"], "leaf_of": {"site": "hub", "accounts": {"SHOP": "A"}}},
    },
    "streams": {"hub/A/ALL": {"subjects": ["orders.>"]}, "stores/SHOP/OUT": {"subjects": ["out.{site}"]}},
    "buckets": {"hub/A/prices": {}, "stores/SHOP/prices": {}, "hub/A/files": {"kind": "object"}},
    "links": {"prices": {"from": "hub/A/prices", "to": "stores/SHOP/prices", "mode": "mirror"}},
    "consumers": {"hub/A/ALL/billing": {}},
    "services": {"loyalty": {"subjects": ["loyalty.lookup"], "at": "hub/A", "callers": ["hub/B"]}},
}


def shop(apps, **more):
    """Compile the shop with these apps. `more` adds entries to its sections."""
    sections = {key: {**SHOP.get(key, {}), **entries} for key, entries in more.items()}
    return compile_topology(copy.deepcopy({**SHOP, **sections, "apps": apps}))


def allowed(topology, name, site=None, direction="publish"):
    return permission_block(topology.app(name, site))[direction]["allow"]
