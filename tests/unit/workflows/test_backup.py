"""Which streams are backed up in one round."""

from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.backup import _next_batch


@pytest.mark.parametrize(
    ("on_host", "rounds"),
    [
        ((), [["edge/X", "hub/X"], ["edge/Y", "hub/Y"], ["hub/Z"]]),
        (("edge",), [["edge/X", "edge/Y", "hub/X"], ["hub/Y"], ["hub/Z"]]),
    ],
)
def test_sites_work_side_by_side_on_one_snapshot_each_but_a_host_gets_all_of_its_streams(on_host, rounds):
    dispatcher = SimpleNamespace(runs_on_host=on_host.__contains__)
    streams = {"hub": "XYZ", "edge": "XY"}
    due = [SimpleNamespace(address=Address(site, "A", name)) for site, names in streams.items() for name in names]
    taken = []
    while batch := _next_batch(dispatcher, due):
        taken.append([f"{new.address.site}/{new.address.name}" for new in batch])
        due = [new for new in due if new not in batch]
    assert taken == rounds
