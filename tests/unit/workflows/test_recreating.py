"""A stream that a plan recreates, or moves at a risk, is saved first. It comes back if its replacement fails."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.recreating import carry_out_with_way_back
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.way_back import WayBack
from tests.support.topologies import hub_and_leaves

ORDERS = "hub/A/ORDERS"
SAVE, DELETE, CREATE = (f"hub/A STREAM.{verb}.ORDERS" for verb in ("SNAPSHOT", "DELETE", "CREATE"))
UPDATE = "hub/A STREAM.UPDATE.ORDERS"


@pytest.fixture
def sites(deploy_in_memory):
    """A stream of three messages, whose declared storage has changed with consent."""
    sites = deploy_in_memory({"sites": hub_and_leaves([]), "streams": {ORDERS: {"subjects": ["orders.>"]}}})
    sites.publish("hub/A", "orders.x", 3)
    sites.declared["streams"][ORDERS].update(storage="memory", allow=["recreate"])
    return sites


def recreate(sites, root, plan=None):
    way_back = WayBack(sites.topology, sites, root and str(root))
    carry_out_with_way_back(plan or sites.plan(), sites, way_back)
    return way_back.warnings


def is_as_before(sites):
    is_same = (sites.numbers(ORDERS), sites.stream(ORDERS).config["storage"]) == ([1, 2, 3], "file")
    return is_same and sites.publish("hub/A", "orders.x") == 1


def test_the_stream_is_closed_then_saved_then_deleted(sites, tmp_path):
    taken = []
    sites.when(SAVE, lambda: taken.append(sites.publish("hub/A", "orders.x")))
    (warning,) = recreate(sites, tmp_path)
    assert (taken, sites.writes[-3:]) == ([0], [SAVE, DELETE, CREATE])
    assert warning.startswith("The old hub/A/ORDERS, with 3 messages, is saved in ")
    assert (sites.numbers(ORDERS), sites.stream(ORDERS).config["storage"]) == ([], "memory")


def test_without_a_backup_directory_nothing_is_saved(sites):
    assert recreate(sites, None) == []
    assert SAVE not in sites.writes
    assert sites.stream(ORDERS).config["storage"] == "memory"


def test_a_failed_trial_leaves_the_stream_untouched(sites, tmp_path):
    sites.refuse("hub/A STREAM.CREATE._LEAFWRIGHT_TRIAL_")
    with pytest.raises(Failure, match="That was a trial"):
        recreate(sites, tmp_path)
    assert [write for write in sites.writes if write.endswith(".ORDERS")] == []


@pytest.mark.parametrize("refused", [SAVE, DELETE])
def test_a_stream_that_was_not_deleted_is_reopened_and_leaves_no_copy(sites, tmp_path, refused):
    sites.refuse(refused)
    with pytest.raises(Failure, match="the server refused"):
        recreate(sites, tmp_path)
    assert is_as_before(sites)
    assert list((tmp_path / "hub" / "A").iterdir()) == []


def test_the_stream_is_put_back_if_its_replacement_cannot_be_created(sites, tmp_path):
    sites.refuse(CREATE)
    with pytest.raises(Failure, match="has been put back, with its 3 messages"):
        recreate(sites, tmp_path)
    assert is_as_before(sites)


def test_the_copy_stays_and_is_named_if_it_cannot_be_put_back(sites, tmp_path):
    sites.refuse(CREATE)
    sites.refuse("hub/A STREAM.RESTORE.ORDERS")
    with pytest.raises(Failure, match="could not be put back") as raised:
        recreate(sites, tmp_path)
    (saved,) = (tmp_path / "hub" / "A").iterdir()
    assert f"hub/A/ORDERS is saved in {saved}" in str(raised.value)


def test_consent_does_not_cover_a_stream_that_was_created_after_the_plan(sites, tmp_path):
    plan = sites.plan()
    sites.stream(ORDERS).created = sites.tick()
    with pytest.raises(Failure, match="has been created anew"):
        recreate(sites, tmp_path, plan)
    assert is_as_before(sites)


@pytest.fixture
def move(sites):
    """A plan that updates the stream, and takes that for a move at a risk."""
    sites.declared["streams"][ORDERS] = {"subjects": ["orders.>"], "description": "elsewhere"}
    plan = sites.plan()
    plan.moved_at_risk = list(sites.topology.streams)
    return plan


def test_a_stream_is_saved_before_a_risky_move_and_the_copy_goes_after_it(sites, move, tmp_path):
    assert recreate(sites, tmp_path, move) == []
    assert sites.writes[-2:] == [SAVE, UPDATE]
    assert list((tmp_path / "hub" / "A").iterdir()) == []


def test_a_failed_move_keeps_the_saved_stream_and_names_it(sites, move, tmp_path):
    sites.refuse(UPDATE)
    with pytest.raises(Failure, match="the server refused") as raised:
        recreate(sites, tmp_path, move)
    (saved,) = (tmp_path / "hub" / "A").iterdir()
    assert f"was saved before its move, with 3 messages, in {saved}." in str(raised.value)


def test_a_stream_that_cannot_be_saved_is_not_moved(sites, move, tmp_path):
    sites.refuse(SAVE)
    with pytest.raises(Failure, match="could not be saved, so it was not moved"):
        recreate(sites, tmp_path, move)
    assert "description" not in sites.stream(ORDERS).config
