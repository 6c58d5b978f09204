"""A restore replaces a stream by its backup, or leaves the stream as it was."""

import itertools

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership, work
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.backup import save_copy
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.leases import Leases
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.restore_stream import (
    StreamRestore,
    look,
    query_to_restore,
)
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.steps import read
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.way_back import WayBack
from tests.support.in_memory import Killed
from tests.support.topologies import hub_and_leaves

ORDERS, COPY = "hub/A/ORDERS", "one/L/COPY"
ADDRESS = Address(*ORDERS.split("/"))
CLOSE, SAVE, DELETE, UPLOAD = (f"hub/A STREAM.{verb}.ORDERS" for verb in ("UPDATE", "SNAPSHOT", "DELETE", "RESTORE"))
BACKED_UP, ALL = [1, 2, 3], [1, 2, 3, 4, 5]


class Case:
    """A stream of five messages, and a backup from when it had three."""

    def __init__(self, deploy, directory, mode=""):
        declared = {"sites": hub_and_leaves(["one"]), "streams": {ORDERS: {"subjects": ["orders.>"]}}}
        if mode:
            declared["streams"][COPY] = {}
            declared["links"] = {"down": {"from": ORDERS, "to": COPY, "mode": mode}}
        self.sites = sites = deploy(declared)
        self.root = str(directory)
        sites.publish("hub/A", "orders.x", 3)
        account = read(sites, ADDRESS)
        self.backup = save_copy(sites, ADDRESS, account, f"{directory}/backup", account.streams["ORDERS"]["config"], {})
        sites.publish("hub/A", "orders.x", 2)
        sites.writes.clear()

    def restore(self, saves=True):
        """Return the warnings about saved copies."""
        sites, topology = self.sites, self.sites.topology
        way_back = WayBack(topology, sites, self.root if saves else None)
        with Leases(sites, 0) as leases:
            leases.take([ADDRESS], "a restore")
            stream = topology.streams[ADDRESS]
            query = query_to_restore([stream])
            restoration = look(topology, sites, stream, self.backup, lambda place: sites.one(place, query))
            StreamRestore(topology, sites, leases, way_back, restoration).run()
        return way_back.warnings

    @property
    def is_unfinished(self):
        return work.is_being_restored(read(self.sites, ADDRESS), "ORDERS")

    def takes_publishes(self):
        return self.sites.publish("hub/A", "orders.x") == 1


@pytest.fixture
def case(deploy_in_memory, tmp_path):
    return Case(deploy_in_memory, tmp_path)


def test_a_stream_is_closed_and_saved_before_it_is_replaced(case):
    taken = []
    case.sites.when(SAVE, lambda: taken.append(case.takes_publishes()))
    (warning,) = case.restore()
    assert taken == [False]
    assert [write for write in case.sites.writes if write in (SAVE, DELETE, UPLOAD)] == [SAVE, DELETE, UPLOAD]
    assert warning.startswith("The old hub/A/ORDERS, with 5 messages, is saved in ")
    assert (case.sites.numbers(ORDERS), case.is_unfinished) == (BACKED_UP, False)
    assert ownership.restored(case.sites.stream(ORDERS).info()).sha256 == case.backup.sha256


def test_the_saved_copy_has_a_message_that_came_just_before_the_stream_was_closed(case):
    case.sites.when(CLOSE, case.takes_publishes)
    assert "with 6 messages" in case.restore()[0]


def test_a_stream_that_cannot_be_saved_is_not_deleted(case):
    case.sites.refuse(SAVE)
    with pytest.raises(Failure, match="hub/A/ORDERS stays as it was"):
        case.restore()
    assert (case.sites.numbers(ORDERS), case.is_unfinished, case.takes_publishes()) == (ALL, False, True)


def test_the_old_stream_is_put_back_if_the_upload_fails(case):
    case.sites.refuse(UPLOAD)
    with pytest.raises(Failure, match="has been put back, with its 5 messages"):
        case.restore()
    assert (case.sites.numbers(ORDERS), case.is_unfinished, case.takes_publishes()) == (ALL, False, True)


def test_the_old_stream_is_put_back_if_the_upload_cannot_be_opened(case):
    case.sites.when(UPLOAD, lambda: case.sites.refuse(CLOSE))
    with pytest.raises(Failure, match="has been put back, with its 5 messages"):
        case.restore()
    assert case.sites.numbers(ORDERS) == ALL


def test_without_a_saved_copy_a_failed_restore_stays_noted_as_unfinished(case):
    case.sites.refuse(UPLOAD)
    with pytest.raises(Failure, match="hub/A/ORDERS is not whole now"):
        case.restore(saves=False)
    assert (case.sites.stream(ORDERS), case.is_unfinished) == (None, True)


def test_a_stream_that_was_created_anew_during_the_restore_is_not_deleted(case):
    case.sites.when(SAVE, lambda: setattr(case.sites.stream(ORDERS), "created", case.sites.tick()))
    with pytest.raises(Failure, match="has been created anew"):
        case.restore()
    assert DELETE not in case.sites.writes


def test_a_restored_stream_goes_on_after_the_last_sequence_of_its_mirror(deploy_in_memory, tmp_path):
    case = Case(deploy_in_memory, tmp_path, "mirror")
    case.restore()
    assert (case.sites.numbers(ORDERS), case.sites.stream(ORDERS).last_seq) == (BACKED_UP, 5)
    assert case.sites.numbers(COPY) == ALL


def test_a_source_is_detached_before_its_origin_is_deleted(deploy_in_memory, tmp_path):
    case = Case(deploy_in_memory, tmp_path, "source")
    copy = case.sites.stream(COPY)
    copy.copy(case.sites.stream(ORDERS), ALL)
    sources_at_deletion = []
    case.sites.when(DELETE, lambda: sources_at_deletion.append(copy.config.get("sources") or []))
    case.restore()
    assert sources_at_deletion == [[]]
    handover = ownership.handovers(copy.info())[ADDRESS]
    assert (handover.position, handover.replacement) == (5, ownership.Replacement(3, 4, 5))


def test_a_restore_that_is_killed_at_any_write_is_finished_by_the_next(deploy_in_memory, tmp_path):
    for count in itertools.count(3):
        case = Case(deploy_in_memory, tmp_path / str(count))
        case.sites.kill_at(count)
        try:
            case.restore()
            break
        except Killed:
            case.sites.outlast_killed_run()
        is_whole = case.sites.stream(ORDERS) and case.sites.numbers(ORDERS) in (ALL, BACKED_UP)
        assert is_whole or case.is_unfinished, count
        case.restore()
        assert (case.sites.numbers(ORDERS), case.is_unfinished) == (BACKED_UP, False), count
    assert count > 9
