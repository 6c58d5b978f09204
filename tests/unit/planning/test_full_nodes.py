"""A node of a cluster whose store is reserved to the last byte."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import NEWEST_RELEASE, Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import overbooking
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.site_load import (
    LoadedNode,
    LoadedStream,
    SiteLoad,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address

NODES = [LoadedNode(name, tags=frozenset([name]), limits={"file": 100}) for name in ("full", "n2", "n3")]


@pytest.mark.parametrize(
    ("reserved", "config", "replicas", "peers", "is_refused"),
    [
        (100, {}, 1, (), True),
        (100, {}, 3, ("n2", "n3"), True),
        (100, {}, 3, ("full", "n2"), False),
        (100, {}, 1, ("n2",), False),
        (100, {"placement": {"tags": ["n2"]}}, 1, (), False),
        (99, {}, 3, (), False),
    ],
)
def test_no_replica_without_max_bytes_may_land_there(reserved, config, replicas, peers, is_refused):
    large = LoadedStream(Address("hub", "A", "LARGE"), {"max_bytes": reserved}, 1, ("full",))
    unsized = LoadedStream(Address("hub", "A", "OPEN"), config, replicas, peers)
    found = overbooking.find(SiteLoad("hub", Version(2, 12, 8), NODES, [large, unsized], {}))
    assert [one.subject for one in found] == ["full"] * is_refused
    assert not overbooking.find(SiteLoad("hub", NEWEST_RELEASE, NODES, [large, unsized], {}))
