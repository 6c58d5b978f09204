"""Work that has to wait for hosts does just what it would do in one go."""

import itertools
from collections import Counter
from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import HANDLERS, Dispatcher, JobFailure
from ansible_collections.leafwright.nats.plugins.module_utils._client.read_account import Steps
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountQuery
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.plugin_utils import _store as store
from ansible_collections.leafwright.nats.plugins.plugin_utils._host_client import HostLost
from ansible_collections.leafwright.nats.plugins.plugin_utils._host_task import HostTask
from ansible_collections.leafwright.nats.plugins.plugin_utils._relay import (
    JOURNAL,
    Journal,
    RelayingDispatcher,
    WaitingForHosts,
)
from tests.support.topologies import hub_and_leaves

HUB = Place("hub", "A")
EDGE = Place("one", "L")
CLUSTER = Place("two", "L")
LOGINS = {place: f"the login of {place}" for place in (HUB, EDGE, CLUSTER)}


class Relay:
    """Does what the role does: starts the work over until no host is waited for.

    `sent` has the jobs that reached a server. Each is answered with its own description.
    """

    def __init__(self):
        self.sent = []
        self.said = []
        # The hosts of each task after the first. A task with one host is delegated to it.
        self.tasks = []
        # The hosts that cannot run a client, and those that Ansible leaves out of a task.
        self.silent = ()
        self.left_out = ()
        # The hosts that go away while they run their jobs.
        self.lost = ()

    def answer(self, jobs):
        self.sent += jobs
        return [f"{job.work} at {job.place}" for job in jobs]

    def play(self, work, run_on="host", doubtful=()):
        sites = hub_and_leaves(run_on=run_on)
        sites["hub"]["run_on"] = "controller"
        sites["two"]["hosts"] = ["a", "b", "c"]
        inputs = SimpleNamespace(
            topology=compile_topology({"sites": sites}),
            limit={"hub", "one", "a", "b", "c"},
            readable_sites=set(sites),
            endpoints=lambda _sites: LOGINS,
            endpoints_outside=dict,
        )
        store.enter("a topology", afresh=True)
        client = None
        while True:
            journal = JOURNAL.read() or Journal()
            try:
                with RelayingDispatcher(inputs, journal, self.said.append, client, doubtful) as dispatcher:
                    return work(dispatcher)
            except WaitingForHosts as waiting:
                JOURNAL.write(journal)
                client = self._involve(waiting.hosts)

    def _involve(self, hosts):
        self.tasks.append(hosts)
        if len(hosts) == 1:
            return self._client(hosts[0])
        for host in hosts:
            if host not in self.left_out:
                HostTask(host, None, self._client(host), self.said.append).take("relay")
        return None

    def _client(self, host):
        def run(batch, _say):
            place = EDGE if host == "one" else CLUSTER
            assert batch.endpoints == {place: LOGINS[place]}
            answers = self.answer(batch.jobs)
            return [HostLost(f"{host} is gone", offline=True)] * len(answers) if host in self.lost else answers

        failure = JobFailure(f"no route to {host}", offline=True) if host in self.silent else None
        return SimpleNamespace(host=host, start=lambda: failure, run=run)


@pytest.fixture
def relay(monkeypatch):
    relay = Relay()
    monkeypatch.setattr(Dispatcher, "run", lambda _self, jobs, _hold=None: relay.answer(jobs))
    return relay


def look_everywhere(dispatcher):
    return dispatcher.each(dict.fromkeys(LOGINS, "look"))


@pytest.mark.parametrize(("others", "jobs"), [({}, 5), ({CLUSTER: "look"}, 7)])
def test_a_relayed_run_sends_the_same_jobs_once_and_gives_the_same_result(relay, others, jobs):
    def outcome(run_on):
        clock = itertools.count()

        def work(dispatcher):
            first = dispatcher.each({HUB: "look", EDGE: "look", **others})
            now = dispatcher.once(lambda: next(clock))
            second = dispatcher.one(HUB, f"create after {first[EDGE]}")
            return dispatcher.each({HUB: now, EDGE: second, **others}), dispatcher.once(lambda: next(clock))

        relay.sent.clear()
        result = relay.play(work, run_on)
        # The jobs of one round run side by side, so only each account's own jobs have an order.
        return result, sorted(relay.sent, key=lambda job: job.place)

    assert outcome("host") == outcome("controller")
    assert len(relay.sent) == jobs


def test_one_hosts_work_takes_one_delegated_task_however_many_rounds_it_has(relay):
    relay.play(lambda dispatcher: [dispatcher.each({HUB: number, EDGE: number}) for number in range(30)])
    assert (relay.tasks, len(relay.sent)) == ([["one"]], 60)


def test_several_hosts_do_their_parts_of_a_round_in_one_task(relay):
    assert relay.play(look_everywhere) == {place: f"look at {place}" for place in LOGINS}
    assert (relay.tasks, len(relay.sent)) == ([["a", "one"]], 3)


def test_a_silent_node_gives_way_to_the_next_and_is_not_tried_again(relay):
    relay.silent = ["a"]
    results = relay.play(lambda dispatcher: [look_everywhere(dispatcher), look_everywhere(dispatcher)])
    assert results == [{place: f"look at {place}" for place in LOGINS}] * 2
    assert (relay.tasks, len(relay.sent)) == ([["a", "one"], ["b"], ["b", "one"]], 6)


def test_a_node_that_was_silent_in_an_earlier_step_is_tried_last(relay):
    relay.silent = ["b", "c"]
    assert relay.play(lambda dispatcher: dispatcher.one(CLUSTER, "look"), doubtful=["a"]) == "look at two/L"
    assert relay.tasks == [["b"], ["c"], ["a"]]


def test_a_site_whose_nodes_are_all_silent_is_offline_and_the_other_sites_still_answer(relay):
    relay.silent = ["a", "b", "c"]
    results = relay.play(look_everywhere)
    assert results == {HUB: "look at hub/A", EDGE: "look at one/L", CLUSTER: JobFailure("no route to a", offline=True)}
    assert len(relay.sent) == 2


@pytest.mark.parametrize("others", [{}, {EDGE: "look"}])
def test_the_next_node_repeats_the_reads_of_a_node_that_is_lost(relay, others):
    relay.lost = ["a"]
    query = AccountQuery()
    results = relay.play(lambda dispatcher: dispatcher.each({HUB: "write", CLUSTER: query, **others}))
    assert results[CLUSTER] == f"{query} at two/L"
    assert Counter(job.place for job in relay.sent) == {HUB: 1, CLUSTER: 2, **dict.fromkeys(others, 1)}


def test_a_write_whose_node_is_lost_fails_and_is_not_sent_again_but_the_next_node_goes_on(relay):
    relay.lost = ["a"]
    write = Steps(())
    results = relay.play(lambda dispatcher: [dispatcher.each({CLUSTER: work})[CLUSTER] for work in (write, "undo")])
    assert results == [HostLost("a is gone", offline=True), "undo at two/L"]
    assert ([job.work for job in relay.sent], relay.tasks) == ([write, "undo"], [["a"], ["b"]])


def test_a_sites_only_host_is_asked_again_after_it_was_lost(relay):
    def work(dispatcher):
        relay.lost = ["one"]
        first = dispatcher.each({EDGE: AccountQuery()})
        relay.lost = []
        return first[EDGE].message, dispatcher.one(EDGE, "undo")

    assert relay.play(work) == ("one is gone", "undo at one/L")


def test_a_host_that_does_not_do_its_part_counts_as_offline(relay):
    relay.left_out = ["one"]
    results = relay.play(look_everywhere)
    offline = JobFailure("host one did not run its part.", offline=True)
    assert results == {HUB: "look at hub/A", EDGE: offline, CLUSTER: "look at two/L"}
    assert len(relay.sent) == 2


def test_a_replay_that_asks_something_else_stops_before_it_gets_the_old_answer(relay):
    clock = itertools.count()

    def work(dispatcher):
        dispatcher.one(HUB, f"delete {next(clock)}")
        dispatcher.one(EDGE, "look")

    with pytest.raises(Failure, match="came out differently when it was replayed"):
        relay.play(work)
    assert [job.work for job in relay.sent] == ["delete 0"]


def test_a_replay_that_strays_in_the_round_that_waited_does_not_get_the_hosts_old_answers(relay):
    clock = itertools.count()
    with pytest.raises(Failure, match="came out differently when it was replayed"):
        relay.play(lambda dispatcher: dispatcher.each(dict.fromkeys([EDGE, CLUSTER], f"delete {next(clock)}")))
    assert [job.work for job in relay.sent] == ["delete 0", "delete 0"]


def test_a_failure_inside_once_is_replayed_and_its_work_is_not_done_again(relay):
    attempts = []

    def fail():
        attempts.append("write")
        raise Failure("the disk is full.", cause="disk")

    def work(dispatcher):
        with pytest.raises(Failure) as raised:
            dispatcher.once(fail)
        return str(raised.value), raised.value.fields, dispatcher.one(EDGE, "look")

    assert relay.play(work) == ("the disk is full.", {"cause": "disk"}, "look at one/L")
    assert (attempts, relay.tasks) == (["write"], [["one"]])


def test_a_line_between_two_rounds_is_said_once(relay):
    def work(dispatcher):
        look_everywhere(dispatcher)
        dispatcher.say("Closing the origin")
        look_everywhere(dispatcher)

    relay.play(work)
    assert relay.said == ["Closing the origin"]


def test_a_line_before_a_round_that_is_delegated_is_said_once(relay):
    def work(dispatcher):
        dispatcher.one(HUB, "look")
        dispatcher.say("Closing the origin")
        dispatcher.one(EDGE, "close")

    relay.play(work)
    assert relay.said == ["Closing the origin"]


def test_every_job_is_described_by_its_fields():
    """A replay knows a job by its repr. The default one holds an address in memory, which differs between tasks."""
    assert [job.__name__ for job in HANDLERS if job.__repr__ is object.__repr__] == []
