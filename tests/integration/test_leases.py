"""A run is told that it has lost its lease only if another run has taken it."""

import shutil

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.leasing import ReleaseLease, TakeLease
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountQuery
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.work import Lease
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.topologies import hub_and_leaves

PLACE = Place("hub", "A")
OURS, THEIRS = Lease("ORDERS", 1, "our run", 60), Lease("ORDERS", 2, "their run", 60)


@pytest.fixture
def holder(direct):
    """A dispatcher that has taken the lease, and renews it in its next round."""
    direct.topology = {"sites": hub_and_leaves([])}
    direct.start()
    with direct.dispatcher() as dispatcher:
        assert dispatcher.one(PLACE, TakeLease(OURS, 0)) == ""
        dispatcher.leases.append((PLACE, OURS))
        yield dispatcher


def test_a_lease_is_kept_although_the_server_has_deleted_its_files(direct, holder):
    """The server does that if it is still deleting the lease that has just run out."""
    (files,) = direct.directory.glob("hub/data/**/obs/lease")
    shutil.rmtree(files)
    assert "ORDERS" in holder.one(PLACE, AccountQuery()).work
    assert files.is_dir()
    with direct.dispatcher() as other, pytest.raises(Failure, match="at work on stream ORDERS: our run"):
        other.one(PLACE, TakeLease(THEIRS, 0))
    holder.one(PLACE, ReleaseLease(OURS))
    assert direct.client("hub/A").stream(OURS.record) is None


@pytest.mark.parametrize("has_marked_the_record", [True, False])
def test_a_lease_that_another_run_has_taken_is_lost(direct, holder, has_marked_the_record):
    client = direct.client("hub/A")
    client.api(f"CONSUMER.DELETE.{OURS.record}.lease")
    if has_marked_the_record:
        with direct.dispatcher() as other:
            other.one(PLACE, TakeLease(THEIRS, 0))
    else:
        theirs = {"deliver_policy": "by_start_sequence", "opt_start_seq": THEIRS.token, "description": THEIRS.holder}
        client.add_consumer(OURS.record, "lease", ack_policy="explicit", **theirs)
    with pytest.raises(Failure, match="another run has taken it"):
        holder.one(PLACE, AccountQuery())
