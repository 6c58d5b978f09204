"""Chunks that the copy of an object store keeps after its origin has purged them, judged by nats-py's object client."""

import base64
import os

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.orphaned_chunks import removal
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.orphaned_chunks import ChunkSearch
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.run_plan import carry_out
from tests.support.client import run
from tests.support.topologies import hub_and_leaves
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix
STREAM = "OBJ_files"
SIZE = 3_000_000


class Store:
    def __init__(self, client):
        self.client = client
        self._store = run(client.nc.jetstream().object_store("files"))

    def put(self, name, size=SIZE):
        data = os.urandom(size)
        run(self._store.put(name, data))
        return data

    def get(self, name):
        return run(self._store.get(name)).data

    def delete(self, name):
        run(self._store.delete(name))

    def begin_upload(self, nuid):
        self.client.publish(f"$O.files.C.{nuid}", 3)

    def describe(self, name, nuid):
        subject = f"$O.files.M.{base64.urlsafe_b64encode(name.encode()).decode()}"
        assert "seq" in self.client.request(subject, {"name": name, "bucket": "files", "nuid": nuid})

    @property
    def chunks(self):
        """How many chunks lie on each subject."""
        state = self.client.api(f"STREAM.INFO.{STREAM}", {"subjects_filter": "$O.files.C.>"})["state"]
        return state.get("subjects", {})

    @property
    def newest(self):
        answer = self.client.api(f"STREAM.MSG.GET.{STREAM}", {"last_by_subj": "$O.files.M.>"}, check=False)
        return answer.get("message", {}).get("data")

    def catch_up_with(self, origin):
        wait_for(lambda: self.newest == origin.newest and self.chunks.items() >= origin.chunks.items(), "the copy", 90)


def declare(estate, version="2.15.1", **link):
    for host in ("hub", "one"):
        estate.host(host, version)
    estate.topology = {
        "sites": hub_and_leaves(["one"]),
        "buckets": {"hub/A/files": {"kind": "object"}, "one/L/files": {"kind": "object"}},
        "links": {"files": {"from": "hub/A/files", "to": "one/L/files", **link}},
    }


def linked(direct, version="2.15.1", **link):
    declare(direct, version, **link)
    direct.start()
    direct.converge()
    return Store(direct.client("hub/A")), Store(direct.client("one/L"))


def put_three_times(origin, *copies):
    for _time in range(3):
        data = origin.put("big")
        for copy in copies:
            copy.catch_up_with(origin)
    return data


def search(direct, purges=False):
    topology = direct.compiled
    with direct.dispatcher() as dispatcher:
        done = ChunkSearch(topology, dispatcher)
        done.run({(link.origin, link.copy) for link in topology.links}, purges)
    return done


def sizes(direct, purges=False):
    done = search(direct, purges)
    assert done.unchecked == {}
    return [orphans.size for orphans in done.found]


@pytest.mark.parametrize("run_on", ["controller", "host"])
def test_verify_gives_the_size_and_cleanup_frees_it(estate, run_on):
    declare(estate, mode="mirror")
    estate.topology["sites"]["one"]["run_on"] = run_on
    estate.deploy()
    origin, copy = Store(estate.client("hub/A")), Store(estate.client("one/L"))
    put_three_times(origin, copy)
    origin.delete("big")
    copy.catch_up_with(origin)
    said = "9,000,000 bytes in 69 chunks of objects that were replaced or deleted at its origin"
    estate.play("verify")
    (warning,) = estate.links["files"]["warnings"]
    assert warning.startswith(f"one/L/files holds {said}. Run cleanup")
    listed = estate.play("cleanup")
    assert f"orphan   one/L/files: {said}" in listed.output
    assert not listed.changed
    assert estate.play("cleanup", "--check", nats_cleanup_delete=True).changed
    assert not estate.play("cleanup", "--limit", "hub", nats_cleanup_delete=True).changed
    assert len(copy.chunks) == 3
    assert f"deleted  one/L/files: {said}" in estate.play("cleanup", nats_cleanup_delete=True).output
    assert copy.client.stream(STREAM)["state"]["bytes"] < 1000
    assert not estate.play("cleanup", nats_cleanup_delete=True).changed
    assert not estate.deploy(nats_verify_compare="full").changed
    assert estate.links["files"]["warnings"] == []


@pytest.mark.parametrize(
    ("version", "link"),
    [
        ("2.10.26", {"mode": "mirror"}),
        ("2.10.26", {}),
        ("2.12.8", {}),
        ("2.14.6", {"consumer": "durable"}),
        ("2.15.1", {"mode": "mirror"}),
        ("2.15.1", {}),
    ],
)
def test_objects_and_unfinished_uploads_stay_and_the_link_goes_on(direct, version, link):
    origin, copy = linked(direct, version, **link)
    origin.begin_upload("slow")
    kept = origin.put("kept")
    newest = put_three_times(origin, copy)
    assert sizes(direct, purges=True) == [2 * SIZE]
    assert copy.chunks == origin.chunks
    assert "$O.files.C.slow" in copy.chunks
    assert sizes(direct) == []

    direct.restart("one")
    direct.wait_for_leaf("one")
    later = origin.put("later")
    copy.catch_up_with(origin)
    assert copy.chunks == origin.chunks
    assert [copy.get(name) for name in ("kept", "big", "later")] == [kept, newest, later]
    assert direct.converge().changes == []
    entry = direct.verify(compare="full")["files"]
    assert (entry["verdict"], entry["ok"]) == ("caught_up", True), entry


def test_a_copy_that_is_behind_keeps_the_object_that_it_serves(direct):
    origin, copy = linked(direct, mode="mirror")
    served = put_three_times(origin, copy)
    direct.relays["one"].cut()
    origin.put("big")
    assert sizes(direct, purges=True) == []
    assert (copy.get("big"), len(copy.chunks)) == (served, 3)


def test_a_clients_own_upload_to_a_source_stays(direct):
    origin, copy = linked(direct)
    copy.begin_upload("local")
    own = copy.put("own")
    put_three_times(origin, copy)
    assert sizes(direct, purges=True) == [2 * SIZE]
    assert (copy.get("own"), copy.chunks["$O.files.C.local"]) == (own, 3)


def test_the_gate_keeps_chunks_that_an_object_has_come_to_use(direct):
    origin, copy = linked(direct)
    put_three_times(origin, copy)
    (orphans,) = search(direct).found
    used, unused = (upload.subject for upload in orphans.uploads)
    copy.describe("back", used.rpartition(".")[2])
    with direct.dispatcher() as dispatcher, pytest.raises(Failure, match="may use by now"):
        carry_out(removal([orphans]), dispatcher)
    assert (used in copy.chunks, unused in copy.chunks) == (True, False)


def test_one_run_frees_a_chain_of_copies_as_it_was_listed(direct):
    origin, copy = linked(direct)
    direct.topology["buckets"]["one/INNER/files"] = {"kind": "object"}
    direct.topology["links"]["a"] = {"from": "one/L/files", "to": "one/INNER/files", "mode": "mirror"}
    direct.start()
    direct.converge()
    last = Store(direct.client("one/INNER"))
    data = put_three_times(origin, copy, last)
    assert sizes(direct) == sizes(direct, purges=True) == [2 * SIZE, 2 * SIZE]
    assert (last.chunks, last.get("big")) == (origin.chunks, data)


def test_many_small_objects_are_freed(direct):
    origin, copy = linked(direct, mode="mirror")
    for _time in range(2):
        data = [origin.put(f"small-{number}", 20_000) for number in range(300)]
        copy.catch_up_with(origin)
    assert sizes(direct, purges=True) == [300 * 20_000]
    assert (copy.chunks, copy.get("small-299")) == (origin.chunks, data[299])


@pytest.mark.parametrize("version", ["2.12.8", "2.15.1"])
def test_a_standby_takes_over_after_a_cleanup_without_consent(direct, version):
    primary, standby = linked(direct, version, mode="standby")
    for new_primary in ("copy", "origin"):
        data = put_three_times(primary, standby)
        direct.topology["links"]["files"]["primary"] = new_primary
        declared_only = search(direct, purges=True)
        assert (declared_only.found, len(declared_only.unchecked)) == ([], 1)
        direct.topology["links"]["files"]["primary"] = "origin" if new_primary == "copy" else "copy"
        assert sizes(direct, purges=True) == [(2 if new_primary == "copy" else 3) * SIZE]
        direct.topology["links"]["files"]["primary"] = new_primary
        switched = direct.converge()
        assert (switched.has_switched, switched.unfinished, switched.warnings) == (True, [], [])
        primary, standby = standby, primary
        standby.catch_up_with(primary)
        assert primary.get("big") == standby.get("big") == data
