"""Topologies that several tests start from."""


def hub_and_leaves(leaves=("one", "two"), **settings):
    leaf_of = {"site": "hub", "accounts": {"L": "A"}}
    return {
        "hub": {"hosts": ["hub"], "accounts": ["A", "B"], **settings},
        **{
            name: {"hosts": [name], "accounts": ["L", "INNER"], "leaf_of": dict(leaf_of), **settings} for name in leaves
        },
    }


def add_link(topology, name, origin, copy, retention="limits", **link):
    """Link a new stream O-<name>, which stores `<name>.>`, to a new stream C-<name>."""
    topology.setdefault("streams", {}).update(
        {f"{origin}/O-{name}": {"subjects": [f"{name}.>"], "retention": retention}, f"{copy}/C-{name}": {}}
    )
    topology.setdefault("links", {})[name] = {"from": f"{origin}/O-{name}", "to": f"{copy}/C-{name}", **link}


def fleet(estate, *edges):
    for name in edges:
        estate.host(name, group="stores")
    estate.topology = {
        "sites": {
            "hub": {"hosts": ["hub"], "accounts": ["A"]},
            "stores": {"each": "stores", "accounts": ["SHOP"], "leaf_of": {"site": "hub", "accounts": {"SHOP": "A"}}},
        },
        "streams": {
            "stores/SHOP/OUT": {"subjects": ["sales.{site}"], "retention": "workqueue"},
            "stores/SHOP/IN": {},
            "hub/A/SALES": {},
            "hub/A/ORDERS": {"subjects": ["orders.*"]},
        },
        "links": {
            "collect": {"from": "stores/SHOP/OUT", "to": "hub/A/SALES"},
            "spread": {
                "from": "hub/A/ORDERS",
                "to": "stores/SHOP/IN",
                "filter_subjects": "orders.{site}",
                "consumer": "durable",
            },
        },
    }
