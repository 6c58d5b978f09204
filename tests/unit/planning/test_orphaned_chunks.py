"""Each rule by which chunks in the copy of an object store are kept, and the gate's own look before a purge."""

import asyncio
import base64
import json
from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import gate
from ansible_collections.leafwright.nats.plugins.module_utils._client.jetstream_api import JetStream
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.tracking import Tracker
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import (
    closing,
    object_stores,
    ownership,
    sources,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import orphaned_chunks
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import queries_to_read
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import derived_names
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Judgement
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.orphaned_chunks import (
    ChunkSearch,
    with_chunk_warnings,
)
from tests.support.in_memory import MemorySites
from tests.support.stored import Stored
from tests.support.topologies import hub_and_leaves

NAME = "OBJ_f"
PURGE = f"one/L STREAM.PURGE.{NAME}"
CHUNK = b"0123456789"


def encoded(data):
    return base64.b64encode(data).decode()


def upload(stream, nuid, count=2):
    for _chunk in range(count):
        stream.add(f"$O.f.C.{nuid}", encoded(CHUNK), 1)


def describe(stream, name, nuid, **more):
    stream.add(f"$O.f.M.{name}", encoded(json.dumps({"nuid": nuid, **more}).encode()), 1)


def purge(stream, nuid):
    stream.drop([number for number, one in stream.messages.items() if one[0] == f"$O.f.C.{nuid}"])


def nuids(stream):
    return {one[0].rpartition(".")[2] for one in stream.messages.values() if ".C." in one[0]}


class Stores:
    """An object store and its copy. The object `a` has been replaced, so the copy's chunks `old` are orphaned."""

    def __init__(self, sites):
        self.sites = sites
        self.origin = sites.stream(f"hub/A/{NAME}")
        self.copy = sites.stream(f"one/L/{NAME}")
        self._copied_to = 0
        for nuid in ("old", "new"):
            upload(self.origin, nuid)
            describe(self.origin, "a", nuid)
        self.catch_up()
        purge(self.origin, "old")

    def catch_up(self):
        self.copy.copy(self.origin, [number for number in self.origin.messages if number > self._copied_to])
        self._copied_to = self.origin.last_seq

    def search(self, purges=False):
        search = ChunkSearch(self.sites.topology, self.sites)
        search.run({(link.origin, link.copy) for link in search.topology.links}, purges)
        return search

    def freed(self):
        """The uploads that a cleanup takes out of the copy."""
        before = nuids(self.copy)
        self.search(purges=True)
        return before - nuids(self.copy)


@pytest.fixture
def deployed():
    opened = []

    def deploy(mode, **link):
        declared = {
            "sites": hub_and_leaves(["one"]),
            "buckets": {"hub/A/f": {"kind": "object"}, "one/L/f": {"kind": "object"}},
            "links": {"f": {"from": "hub/A/f", "to": "one/L/f", "mode": mode, **link}},
        }
        opened.append(MemorySites(declared))
        opened[-1].is_cut = True
        return Stores(opened[-1])

    yield deploy
    for sites in opened:
        sites.__exit__()


@pytest.fixture(params=["source", "mirror", "standby"])
def stores(request, deployed):
    return deployed(request.param)


def test_the_chunks_of_a_replaced_object_are_measured_and_freed(stores):
    (orphans,) = stores.search().found
    assert orphans.as_report() == {"copy": "one/L/OBJ_f", "link": "f", "chunks": 2, "bytes": 2 * len(CHUNK)}
    assert stores.sites.writes == []
    assert stores.freed() == {"old"}
    assert (stores.sites.writes, stores.search().found) == ([PURGE], [])


def test_the_chunks_of_a_deleted_object_are_freed(stores):
    describe(stores.origin, "a", "new", deleted=True)
    purge(stores.origin, "new")
    stores.catch_up()
    assert stores.freed() == {"old", "new"}


def test_an_upload_in_progress_stays(stores):
    upload(stores.origin, "slow")
    describe(stores.origin, "other", "empty")
    stores.catch_up()
    assert stores.freed() == {"old"}


def test_an_object_that_only_the_copy_still_has_stays(stores):
    stores.origin.drop(list(stores.origin.messages))
    assert stores.freed() == {"old"}


def test_chunks_that_an_object_of_another_name_uses_stay(stores):
    describe(stores.origin, "renamed", "old")
    stores.catch_up()
    assert stores.freed() == set()


@pytest.mark.parametrize("description", [b"not JSON", b"[]", b"{}", b'{"nuid": 1}'])
def test_a_description_that_cannot_be_read_keeps_everything(stores, description):
    stores.origin.add("$O.f.M.b", encoded(description), 1)
    stores.catch_up()
    assert stores.freed() == set()


def test_nothing_is_freed_while_a_description_is_on_its_way(stores):
    describe(stores.origin, "b", "empty")
    assert stores.freed() == set()
    (said,) = stores.search().unproved.values()
    assert said.startswith("2 of its chunks are gone from its origin, but a description that names them may still be")
    stores.catch_up()
    assert stores.search().unproved == {}
    assert stores.freed() == {"old"}


def test_an_abandoned_upload_stays_until_a_description_follows_it(stores):
    upload(stores.origin, "abandoned")
    stores.catch_up()
    purge(stores.origin, "abandoned")
    assert stores.freed() == {"old"}
    describe(stores.origin, "b", "empty")
    stores.catch_up()
    assert stores.freed() == {"abandoned"}


@pytest.mark.parametrize("nuid", ["own", "old"])
def test_chunks_that_a_client_has_put_into_a_source_stay(deployed, nuid):
    stores = deployed("source")
    upload(stores.copy, nuid)
    if nuid == "old":
        stores.copy.copy(stores.origin, [4])
        subject, *rest = stores.copy.messages[stores.copy.last_seq]
        stores.copy.messages[stores.copy.last_seq] = (subject.replace("new", "old"), *rest)
    describe(stores.origin, "b", "empty")
    stores.catch_up()
    assert stores.freed() == {"old"} - {nuid}


def test_chunks_from_another_origin_stay(deployed):
    stores = deployed("source")
    other = Stored(NAME)
    upload(other, "theirs")
    stores.copy.copy(other, [1, 2], source={"name": NAME, "external": {"api": "ELSEWHERE.API"}})
    describe(stores.origin, "b", "empty")
    stores.catch_up()
    assert stores.freed() == {"old"}


def test_a_subject_with_a_wildcard_is_never_purged(stores):
    upload(stores.origin, "*")
    describe(stores.origin, "b", "empty")
    stores.catch_up()
    stores.origin.drop(list(stores.origin.messages)[:-1])
    assert stores.freed() == {"old"}


@pytest.mark.parametrize("first_seq", [1, 7])
def test_an_origin_that_was_created_anew_proves_nothing(stores, first_seq):
    config = {**stores.origin.config, "first_seq": first_seq}
    stores.sites.accounts[Place("hub", "A")].streams[NAME] = Stored(created=50, **config)
    assert stores.freed() == set()


@pytest.mark.parametrize(
    ("limits", "freed"),
    [
        ({"max_age": 10**15}, set()),
        ({"max_bytes": 10**6, "discard": "old"}, set()),
        ({"max_msgs": 100, "discard": "old"}, set()),
        ({"max_bytes": 10**6}, {"old"}),
    ],
)
def test_chunks_that_the_origins_limits_may_have_dropped_stay(stores, limits, freed):
    stores.origin.config.update(limits)
    assert stores.freed() == freed


def test_chunks_behind_an_older_message_were_not_dropped_by_a_limit(stores):
    stores.origin.config["max_age"] = 10**15
    describe(stores.origin, "a", "new", deleted=True)
    stores.catch_up()
    purge(stores.origin, "new")
    assert stores.freed() == {"new"}


def test_the_decision_does_not_rely_on_what_the_reader_leaves_out(stores):
    (orphans,) = stores.search().found
    (old,) = orphans.uploads
    topology = stores.sites.topology
    ends = Tracker(topology, stores.sites.each(queries_to_read(topology))).ends(orphans.link)
    origin = object_stores.OriginContents((old.subject,), last_seq=6, first_seq=3, described_to=6)
    assert orphaned_chunks.why_kept(ends, old, origin, orphans.contents) == ""
    assert "origin holds" in orphaned_chunks.why_kept(ends, old, origin._replace(lacking=()), orphans.contents)
    assert "may use" in orphaned_chunks.why_kept(ends, old, origin, orphans.contents._replace(in_use=(old.subject,)))


def begin_hand_over(stores):
    handover = ownership.Handover(sources.of(stores.copy.config)[0], 6, 6)
    stores.copy.config["metadata"][f"{ownership.HANDOVER}hub/A/{NAME}"] = str(handover)


def swap_mode(stores):
    (source,) = sources.of(stores.copy.config)
    was_mirror = bool(stores.copy.config.get("mirror"))
    stores.copy.config.update(mirror=None if was_mirror else source, sources=[source] if was_mirror else None)


def add_work_record(stores, place):
    record = Stored(derived_names.work_record(NAME), metadata={ownership.WORK_ON: NAME})
    stores.sites.accounts[place].streams[record.config["name"]] = record


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (lambda one: one.sites.offline.add("hub"), "could not be asked"),
        (lambda one: one.sites.accounts[Place("hub", "A")].streams.clear(), "does not exist"),
        (lambda one: one.origin.config.update(retention="workqueue"), "drops chunks as soon as"),
        (lambda one: one.origin.config.update(closing.closed(one.origin.config)), "the origin is closed"),
        (lambda one: add_work_record(one, Place("hub", "A")), "is at work"),
        (lambda one: add_work_record(one, Place("one", "L")), "is at work"),
        (lambda one: one.copy.config.update(mirror=None, sources=None), "not attached"),
        (begin_hand_over, "not attached"),
        (swap_mode, "not attached"),
    ],
)
def test_ends_that_cannot_be_compared_are_left_alone(stores, event, reason):
    event(stores)
    (said,) = stores.search(purges=True).unchecked.values()
    assert reason in said
    assert stores.sites.writes == []


def test_a_primary_is_not_purged_by_a_run_that_declares_it_the_standby(deployed):
    stores = deployed("standby")
    stores.sites.declared["links"]["f"]["primary"] = "copy"
    (said,) = stores.search(purges=True).unchecked.values()
    assert "failover" in said
    assert stores.sites.writes == []


@pytest.mark.parametrize(
    ("event", "obstacle"),
    [
        (lambda one: one.sites.declared["buckets"]["one/L/f"].update(managed=False), "does not manage"),
        (lambda one: one.copy.config["metadata"].update({ownership.OWNER: "another"}), "does not manage"),
        (lambda one: one.copy.config.update(deny_purge=True), "allows no purge"),
    ],
)
def test_a_copy_that_may_not_be_purged_is_only_measured(deployed, event, obstacle):
    stores = deployed("mirror")
    event(stores)
    (orphans,) = stores.search(purges=True).found
    assert obstacle in orphans.obstacle
    assert (orphans.chunks, stores.sites.writes) == (2, [])


@pytest.mark.parametrize(
    "edit",
    [
        lambda one: one["links"]["f"].update(filter_subjects="$O.f.C.>"),
        lambda one: one["links"]["f"].update(subject_transforms=[{"src": ">", "dest": "x.>"}]),
        lambda one: one["links"]["f"].update(state="absent"),
        lambda one: one.update(streams={"one/L/f": {}}, buckets={"hub/A/f": {"kind": "object"}}),
    ],
)
def test_only_a_whole_copy_that_is_an_object_store_is_searched(deployed, edit):
    sites = deployed("source").sites
    assert len(orphaned_chunks.links_to_check(sites.topology)) == 1
    edit(sites.declared)
    assert orphaned_chunks.links_to_check(sites.topology) == []


def test_a_chain_is_listed_as_one_run_frees_it(deployed):
    stores = deployed("mirror")
    stores.sites.declared["buckets"]["hub/B/f"] = {"kind": "object"}
    stores.sites.declared["links"]["a"] = {"from": "one/L/f", "to": "hub/B/f"}
    stores.sites.deploy()
    last = stores.sites.stream(f"hub/B/{NAME}")
    last.copy(stores.copy, list(stores.copy.messages))
    stores.copy.config["deny_purge"] = True
    assert [orphans.link.name for orphans in stores.search().found] == ["f"]
    stores.copy.config["deny_purge"] = False
    assert [orphans.link.name for orphans in stores.search().found] == ["f", "a"]
    assert (stores.freed(), nuids(last)) == ({"old"}, {"new"})


@pytest.mark.parametrize(("verdict", "count"), [("caught_up", 1), ("unreachable", 0)])
def test_verify_adds_a_warning_with_the_size(stores, verdict, count):
    topology = stores.sites.topology
    (judged,) = with_chunk_warnings(topology, stores.sites, topology.links, [Judgement(verdict, "", warnings=("x",))])
    warning = (
        "one/L/f holds 20 bytes in 2 chunks of objects that were replaced or deleted at its origin. Run cleanup with "
        "nats_cleanup_delete=true to free them."
    )
    assert (judged.verdict, judged.warnings) == (verdict, ("x", *[warning] * count))


def planned_purge(stores):
    (wave,) = orphaned_chunks.removal(stores.search().found).waves.values()
    ((step,),) = wave.values()
    return step


def send(stores, step):
    api = JetStream(stores.sites.accounts[Place("one", "L")])
    return asyncio.run(gate.send(api, step.api, step.body, step.warrant))


@pytest.mark.parametrize(
    "event",
    [
        lambda copy: describe(copy, "back", "old"),
        lambda copy: (describe(copy, "b", "other"), describe(copy, "back", "old")),
        lambda copy: copy.add("$O.f.M.b", encoded(b"not JSON"), 1),
        lambda copy: upload(copy, "old", 1),
        lambda copy: copy.config.update(mirror=None, sources=None),
        lambda copy: copy.config.update(mirror=None, sources=[{"name": "OTHER"}]),
        lambda copy: setattr(copy, "created", 99),
    ],
)
def test_the_gate_refuses_a_purge_whose_proof_no_longer_stands(stores, event):
    step = planned_purge(stores)
    event(stores.copy)
    with pytest.raises(Failure) as raised:
        send(stores, step)
    assert (raised.value.fields, stores.sites.writes) == ({"cause": gate.UNWARRANTED}, [])


def test_the_gate_lets_a_purge_pass_other_traffic(stores):
    step = planned_purge(stores)
    upload(stores.copy, "next")
    describe(stores.copy, "a", "next")
    upload(stores.copy, "slow")
    send(stores, step)
    assert nuids(stores.copy) == {"new", "next", "slow"}


@pytest.mark.parametrize(
    ("verb", "body", "subject"),
    [
        ("STREAM.PURGE", {"filter": "$O.f.C.new", "seq": 3}, "$O.f.C.old"),
        ("STREAM.PURGE", {"filter": "$O.f.C.>", "seq": 3}, "$O.f.C.>"),
        ("STREAM.PURGE", {"filter": "$O.f.M.a", "seq": 3}, "$O.f.M.a"),
        ("STREAM.PURGE", {"seq": 3}, "$O.f.C.old"),
        ("STREAM.PURGE", {"filter": "$O.f.C.old"}, "$O.f.C.old"),
        ("STREAM.PURGE", {"filter": "$O.f.C.old", "seq": 1}, "$O.f.C.old"),
        ("STREAM.PURGE", {"filter": "$O.f.C.old", "seq": 8}, "$O.f.C.old"),
        ("STREAM.MSG.DELETE", {"filter": "$O.f.C.old", "seq": 3}, "$O.f.C.old"),
        ("STREAM.DELETE", None, "$O.f.C.old"),
    ],
)
def test_the_proof_covers_no_other_request(stores, verb, body, subject):
    step = planned_purge(stores)
    other = replace(step, api=f"{verb}.{NAME}", body=body, warrant=replace(step.warrant, subject=subject))
    with pytest.raises(Failure, match="They were kept"):
        send(stores, other)
    assert stores.sites.writes == []


def test_an_origins_key_outlasts_a_durable_and_new_filters():
    keys = {object_stores.origin_key(one) for one in ("OBJ_f:abc > >", "OBJ_f:abc:C=def > >", "OBJ_f:abc a.> a.>")}
    assert keys == {"OBJ_f:abc"}
