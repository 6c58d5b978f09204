"""Work that stops for a host after every round does just what it would do in one go."""

import itertools
from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import HANDLERS, Dispatcher, JobFailure
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.plugin_utils import _run_state as run_state
from ansible_collections.leafwright.nats.plugins.plugin_utils._relay import (
    HOST_BATCH,
    HOST_BATCH_RESULTS,
    RelayingDispatcher,
    WaitingForHosts,
)
from tests.support.topologies import hub_and_leaves

HUB, EDGE = Place("hub", "A"), Place("one", "L")


@pytest.fixture
def sent(monkeypatch):
    """The jobs that reach a server. Each is answered with its own description."""
    jobs = []

    def run(_self, batch, _hold=None):
        jobs.extend(batch)
        return [f"{job.work} at {job.place}" for job in batch]

    monkeypatch.setattr(Dispatcher, "run", run)
    run_state.enter("a topology", afresh=True)
    return jobs


def inputs_with(run_on):
    sites = hub_and_leaves(["one"])
    sites["one"]["run_on"] = run_on
    return SimpleNamespace(
        topology=compile_topology({"sites": sites}),
        limit={"hub", "one"},
        endpoints=lambda _sites: {HUB: "the hub's login", EDGE: "the edge's login"},
        endpoints_outside=dict,
    )


def play(work, run_on, host_answers=True):
    """What the role does: start the work over until no host is waited for."""
    is_resuming = False
    while True:
        try:
            with RelayingDispatcher(inputs_with(run_on), ["hub", "one"], is_resuming) as dispatcher:
                return work(dispatcher)
        except WaitingForHosts as waiting:
            is_resuming = True
            for host in waiting.hosts if host_answers else ():
                batch = HOST_BATCH.of(host).require()
                assert batch.endpoints == {EDGE: "the edge's login"}
                HOST_BATCH_RESULTS.of(host).put(Dispatcher.run(None, batch.jobs))


def test_a_relayed_run_sends_the_same_jobs_once_and_gives_the_same_result(sent):
    def outcome(run_on):
        clock = itertools.count()

        def work(dispatcher):
            first = dispatcher.each({HUB: "look", EDGE: "look"})
            now = dispatcher.once(lambda: next(clock))
            second = dispatcher.one(HUB, f"create after {first[EDGE]}")
            return dispatcher.each({HUB: now, EDGE: second}), dispatcher.once(lambda: next(clock))

        sent.clear()
        return play(work, run_on), list(sent)

    assert outcome("host") == outcome("controller")
    assert len(sent) == 5


def test_a_replay_that_asks_something_else_stops_before_it_gets_the_old_answer(sent):
    clock = itertools.count()
    with pytest.raises(Failure, match="came out differently when it was replayed"):
        play(lambda dispatcher: dispatcher.one(EDGE, f"delete {next(clock)}"), "host")
    assert [job.work for job in sent] == ["delete 0"]


def test_a_host_that_does_not_do_its_part_counts_as_offline(sent):
    results = play(lambda dispatcher: dispatcher.each({HUB: "look", EDGE: "look"}), "host", host_answers=False)
    assert results == {HUB: "look at hub/A", EDGE: JobFailure("host one did not run its part.", offline=True)}
    assert len(sent) == 1


def test_what_a_task_leaves_belongs_to_its_topology():
    slot = run_state.HALTED_AT
    for topology, afresh, found in (("a", True, None), ("b", True, None), ("a", False, "a"), ("a", True, None)):
        run_state.enter(topology, afresh)
        assert slot.get() == found
        slot.put(topology)


def test_every_job_is_described_by_its_fields():
    """A replay knows a job by its repr. The default one holds an address in memory, which differs between tasks."""
    assert [job.__name__ for job in HANDLERS if job.__repr__ is object.__repr__] == []
