import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.filter.topology import feature_flags
from ansible_collections.leafwright.nats.plugins.plugin_utils._filters import rendering_of

GROUPS = {"all": ["hub", "s1", "s2", "canary"], "stores": ["s1", "s2", "canary"], "eu": ["hub", "s1"], "ungrouped": []}


def with_fleet(each):
    stores = {"each": each, "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}}
    return {"sites": {"hub": {"hosts": "hub", "accounts": ["A"]}, "stores": stores}}


@pytest.mark.parametrize(
    ("each", "members"),
    [
        ("stores", ("canary", "s1", "s2")),
        ("stores:!canary", ("s1", "s2")),
        (["stores", "!canary"], ("s1", "s2")),
        ("stores:&eu", ("s1",)),
        ("s?", ("s1", "s2")),
        (["s1", "elsewhere"], ("elsewhere", "s1")),
    ],
)
def test_a_fleets_patterns_are_ansibles(each, members):
    assert rendering_of({"groups": GROUPS}, with_fleet(each)).topology.fleets["stores"] == members


def test_a_topology_may_be_text_where_a_version_is_given():
    declared = with_fleet("stores")
    flags = feature_flags({"groups": GROUPS}, declared, "hub", "2.14.6")
    assert feature_flags({"groups": GROUPS}, yaml.safe_dump(declared), "hub", "2.14.6") == flags != {}
