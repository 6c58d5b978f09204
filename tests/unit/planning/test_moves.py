"""The order of the updates that move a stream and change its number of replicas."""

import asyncio
import copy

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import gate, read_account
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import moves
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.plan import JetStreamPlan, Step
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.stream_planner import StreamPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import HERE, Address, Stream
from tests.support.stored import stamp
from tests.unit.infos import account, stream

SOURCES = [{"name": "O", "consumer": {"name": "d", "deliver_subject": "to.d"}}]


def placed(replicas, *tags):
    return {"num_replicas": replicas, **({"placement": {"tags": list(tags)}} if tags else {})}


def updates(before, declared, peers=None):
    """Each update's replicas and tags, whether it has sources, and whether it waits for the stream to settle."""
    info = stream("S", **{"subjects": ["s"], **before})
    info["cluster"] = {"name": "c", "leader": "n", "replicas": [{}] * ((peers or before["num_replicas"]) - 1)}
    plan = JetStreamPlan()
    StreamPlanner({HERE: account(info, clustered=True)}, plan).add([Stream(Address(*HERE, "S"), "S", declared)])
    plan.problems.raise_any()
    assert [change.action for change in plan.changes] == ["update"]
    steps = [step for wave in sorted(plan.waves) for step in plan.waves[wave][HERE]]
    assert len(steps) == len(plan.waves)
    return [
        (
            step.body["num_replicas"],
            "".join(step.body.get("placement", {}).get("tags", ())),
            bool(step.body.get("sources")),
            step.awaits_move,
        )
        for step in steps
    ]


@pytest.mark.parametrize(
    ("before", "after", "first"),
    [
        (placed(1, "a"), placed(3, "b"), (1, "b")),
        (placed(3, "a"), placed(1, "b"), (1, "a")),
        (placed(1), placed(3, "b"), (1, "b")),
        (placed(3), placed(1, "b"), (1, "")),
    ],
)
def test_a_stream_moves_while_it_has_fewer_replicas(before, after, first):
    assert updates(before, after) == [(*first, False, False), (after["num_replicas"], "b", False, True)]


def test_a_copy_has_no_sources_until_both_changes_are_through():
    assert updates({**placed(1, "a"), "sources": SOURCES}, placed(3, "b")) == [
        (1, "a", False, True),
        (1, "b", False, True),
        (3, "b", False, True),
        (3, "b", True, True),
    ]


def test_a_new_source_comes_after_both_changes():
    assert updates(placed(1, "a"), {**placed(3, "b"), "sources": SOURCES}) == [
        (1, "b", False, False),
        (3, "b", False, True),
        (3, "b", True, False),
    ]


@pytest.mark.parametrize(
    ("declared", "sent"),
    [
        (placed(3, "b", "a"), (3, "ab")),
        (placed(1, "c"), (1, "c")),
        ({"num_replicas": 3, "placement": {}}, (3, "")),
    ],
)
def test_one_of_the_two_changes_takes_one_update(declared, sent):
    assert updates(placed(1, "a", "b"), declared) == [(*sent, False, False)]


def test_new_replicas_wait_for_a_move_that_an_earlier_run_began():
    assert updates(placed(1, "b"), placed(3, "b"), peers=2) == [(3, "b", False, True)]


class MovingStream:
    """A cluster whose stream ends at `last_seq` once its placement has been updated."""

    def __init__(self, last_seq):
        self.info = stream("S", **placed(1, "a"))
        self.info["cluster"] = {"name": "c", "leader": "n"}
        self.info["state"].update(messages=400, last_seq=400)
        self._last_seq = last_seq

    async def call(self, _subject):
        return copy.deepcopy(self.info)

    async def update(self, _api, _subject, body, _warrant):
        self.info["config"] = body
        self.info["state"]["last_seq"] = self._last_seq
        return self.info


@pytest.mark.parametrize(("last_seq", "is_lost"), [(400, False), (450, False), (399, True), (0, True)])
def test_a_move_fails_if_the_stream_arrives_without_its_messages(monkeypatch, last_seq, is_lost):
    cluster = MovingStream(last_seq)
    monkeypatch.setattr(gate, "send", cluster.update)
    step = Step("stream S", "STREAM.UPDATE.S", {**cluster.info["config"], **placed(1, "b")})
    failure = asyncio.run(read_account._run_step(cluster, step))
    assert bool(failure) == is_lost
    assert not failure or f"It held 400 up to sequence 400, and now ends at {last_seq}." in failure["msg"]


@pytest.mark.parametrize(
    ("version", "before", "after", "is_warned_of"),
    [
        ("2.10.26", placed(1, "a"), placed(1, "b"), True),
        ("2.11.11", placed(3, "a"), placed(1, "b"), True),
        ("2.12.8", placed(1, "a"), placed(1, "b"), False),
        ("2.10.26", placed(3, "a"), placed(3, "b"), False),
        ("2.10.26", placed(1, "a"), placed(3, "a"), False),
    ],
)
def test_the_move_of_an_only_replica_is_warned_of_on_older_servers(version, before, after, is_warned_of):
    info = stream("S", subjects=["s"], **before)
    info["cluster"] = {"name": "c", "leader": "n"}
    info["state"]["messages"] = 400
    live, plan = {HERE: account(info, clustered=True, version=Version.parse(version))}, JetStreamPlan()
    StreamPlanner(live, plan).add([Stream(Address(*HERE, "S"), "S", after)])
    assert ["Run backup first" in warning for warning in plan.warnings] == [True] * is_warned_of
    assert plan.moved_at_risk == [Address(*HERE, "S")] * is_warned_of


@pytest.mark.parametrize(
    ("holds", "first_stored_at", "is_lost"),
    [
        (range(1, 51), 1, False),
        (range(10, 51), 10, False),
        (range(11, 51), 11, False),
        (range(1, 51), 11, True),
        (range(10, 51), 20, True),
    ],
)
def test_publishers_do_not_hide_a_loss_by_filling_the_old_sequences(holds, first_stored_at, is_lost):
    after = stream(holds=holds, state={"first_ts": stamp(first_stored_at)})
    assert bool(moves.loss(stream(holds=range(1, 11)), after)) == is_lost


def test_a_clock_that_was_set_back_is_no_loss():
    info = stream(state={"first_ts": stamp(99)})
    assert not moves.loss(info, info)
