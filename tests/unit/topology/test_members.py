"""A fleet member's name, and its own entries."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology

SITES = {
    "hub": {"hosts": "hub", "accounts": ["A"]},
    "stores": {"each": ["s1", "s2.example"], "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}},
}


def test_a_members_entry_is_laid_over_its_fleets():
    topology = compile_topology(
        {
            "sites": SITES,
            "streams": {"stores/L/OUT": {"subjects": "a.{site}", "max_msgs": 5}, "s1/L/OUT": {"max_msgs": 9}},
            "buckets": {"stores/L/kv": {"history": 2}, "s2_example/L/kv": {"history": 3}, "s3/L/kv": {"history": 4}},
            "consumers": {"stores/L/OUT/c": {"max_deliver": 2, "ack_wait": "1s"}, "s1/L/OUT/c": {"max_deliver": 7}},
        }
    )
    assert {str(address): (stream.path, stream.config) for address, stream in topology.streams.items()} == {
        "s1/L/OUT": ("streams.s1/L/OUT", {"subjects": ["a.s1"], "max_msgs": 9}),
        "s2_example/L/OUT": ("streams.stores/L/OUT", {"subjects": ["a.s2_example"], "max_msgs": 5}),
        "s1/L/KV_kv": ("buckets.stores/L/kv", {"max_msgs_per_subject": 2}),
        "s2_example/L/KV_kv": ("buckets.s2_example/L/kv", {"max_msgs_per_subject": 3}),
    }
    assert [(one.config["max_deliver"], one.config["ack_wait"]) for one in topology.consumers] == [
        (7, 10**9),
        (2, 10**9),
    ]
    (warning,) = topology.warnings
    assert warning.startswith("buckets.s3/L/kv: this inventory has no member s3")


def test_a_member_keeps_its_site_name_and_is_retired_by_either_name():
    for retired in ("s1", "amsterdam"):
        sites = {**SITES, "stores": {**SITES["stores"], "retired": retired}}
        topology = compile_topology({"sites": sites}, site_name_of=lambda host: {"s1": "amsterdam"}.get(host, ""))
        assert topology.fleets["stores"] == ("amsterdam", "s2_example")
        assert (topology.sites["amsterdam"].retired, topology.sites["amsterdam"].retired_hosts) == (True, ("s1",))
