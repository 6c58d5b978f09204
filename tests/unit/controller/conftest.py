import contextlib
import os

import pytest

from tests.support.memory_estate import MemoryEstate
from tests.support.topologies import hub_and_leaves


@pytest.fixture
def _without_waiting_for_the_disk(monkeypatch):
    """Some file systems flush a file that replaces another, which would be most of these tests' time."""

    def replace(source, target):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(target)
        os.rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(os, "fsync", lambda _handle: None)


@pytest.fixture
def estate_of(tmp_path, _without_waiting_for_the_disk):
    """Make estates in memory, whose servers have yet to be deployed."""
    with contextlib.ExitStack() as stack:

        def make(topology):
            estate = MemoryEstate(tmp_path, topology)
            stack.enter_context(estate.sites)
            return estate

        yield make


@pytest.fixture
def new_shop(estate_of):
    """A hub, and an edge that mirrors the hub's orders."""
    return estate_of(
        {
            "sites": hub_and_leaves(["edge"]),
            "streams": {"hub/A/ORDERS": {"subjects": ["orders.>"]}, "edge/L/ORDERS": {}},
            "links": {"orders": {"from": "hub/A/ORDERS", "to": "edge/L/ORDERS", "mode": "mirror"}},
        }
    )


@pytest.fixture
def shop(new_shop):
    """The same, deployed."""
    new_shop.passes("deploy", skip_tags=["nats_verify"])
    return new_shop
