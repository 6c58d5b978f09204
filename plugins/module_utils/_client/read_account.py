"""Fetch the live state of one account, and carry out a plan's steps on it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from .._core.base import units
from .._core.base.errors import Failure
from .._core.jetstream import closing, compare, moves, sources
from .._core.jetstream import work as work_records
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.nats.schema import JSON
from .._core.planning import trials
from .._core.planning.plan import Step
from .._core.topology import derived_names
from . import account_details, gate
from .connection import Connection, together
from .jetstream_api import NOT_ENABLED, STREAM_NOT_FOUND, ApiError, JetStream, NoLeader

OVERTAKEN = "overtaken"
_MOVE_SECONDS = 1800
_PAUSING_SECONDS = 30
# What the server answers to a resume.
_NO_TIME = "0001-01-01T00:00:00Z"


@dataclass(frozen=True)
class Steps:
    steps: tuple[Step, ...]


async def read(connection: Connection, query: AccountQuery) -> AccountSnapshot:
    """Fetch what the query asks for from one account."""
    api = JetStream(connection)
    leaderless: list[str] = []

    async def answering(fetch: Callable[[Collection[str] | None], Awaitable[dict[str, JSON]]]) -> dict[str, JSON]:
        """Fetch a list. If the query allows it, note the entries without a leader, and fetch the others."""
        try:
            return await fetch(query.needed)
        except NoLeader as failure:
            if query.needed is None:
                raise
            leaderless.extend(failure.names)
            return await fetch(set(query.needed).difference(failure.names))

    try:
        streams = await answering(partial(api.streams, query.streams))
    except ApiError as error:
        if error.code == NOT_ENABLED and query.may_lack_jetstream:
            return await read(connection, AccountQuery(()))
        raise
    if query.subjects and not all(
        name in streams and _has_all_subjects(streams[name], query) for name in query.streams or ()
    ):
        for rivals in await together(_overlapping(api, subject) for subject in query.subjects):
            streams = {**rivals, **streams}
    streams, records = work_records.split_records({**streams, **await _work_records(api, query, streams)})
    stamp = next((info["ts"] for info in (*streams.values(), *records.values()) if "ts" in info), None)
    live = AccountSnapshot(
        version=connection.version,
        clustered=connection.clustered,
        domain=connection.greeting.get("domain", ""),
        now=units.epoch_nanoseconds(stamp) if stamp else time.time_ns(),
        streams={name: moves.as_if_attached(info) for name, info in streams.items()} if query.planning else streams,
        server=connection.greeting["server_name"],
        cluster="" if api.is_remote else connection.greeting.get("cluster", ""),
        is_secured=bool(connection.certificate_expiry),
        work=records,
    )
    if query.all_consumers:
        asked = set(streams)
    else:
        asked = {*query.consumers, *account_details.with_new_consumer_limits(live, query)}
    # `consumer_count` leaves out the server's own sourcing durables. Only a workqueue or interest stream has those.
    parents = [
        name
        for name in sorted(asked)
        if name in streams
        if streams[name]["state"]["consumer_count"] or streams[name]["config"]["retention"] != "limits"
    ]
    consumers = await together(answering(partial(api.consumers, name)) for name in parents)
    live = replace(live, consumers=dict(zip(parents, consumers)), leaderless=tuple(sorted(leaderless)))
    if query.planning:
        if query.streams is not None:
            live = await account_details.with_origins(api, live, query)
        live = await account_details.with_quotas(api, live, query)
        live = await account_details.with_counts(api, live, query)
    if query.with_limits and not live.account:
        live = replace(live, account=await api.hint("INFO"))
    return await account_details.addressed(api, live, query)


async def carry_out(connection: Connection, work: Steps) -> list[JSON | None]:
    """Send the steps of one wave together. One failure does not stop the other steps.

    Returns None for each step that succeeded, and the message and fields of each step that failed.
    """
    api = JetStream(connection)
    # The trial streams exist at the same time, as the real replacements will. Any trials that an interrupted run has
    # left behind are removed first.
    undoing = [Step(step.label, step.undo) for step in work.steps if step.undo]
    await together(_run_step(api, step) for step in undoing)
    outcomes = await together(_run_trial(api, step) if step.undo else _run_step(api, step) for step in work.steps)
    left_over = await together(_run_step(api, step) for step in undoing)
    return outcomes + [failure for failure in left_over if failure and failure.get("cause") != "permission"]


async def _run_trial(api: JetStream, step: Step) -> JSON | None:
    """Try out a replacement's config, and return the failure if the server refuses that config.

    A trial that lacks the room or the permission shows nothing, and the plan's own forecast then stands.
    """
    failure = await _run_step(api, step)
    if not failure or failure.get("err_code") in trials.CROWDED or failure.get("cause") == "permission":
        return None
    return {**failure, "msg": f"{failure['msg']} That was a trial of its replacement, and nothing was deleted."}


async def _run_step(api: JetStream, step: Step) -> JSON | None:
    """Send one step through the gate, and check that the server kept what was sent. Return its failure, or None."""
    try:
        if step.replaces:
            step = await _make_way(api, step)
        if step.awaits_move:
            await _await_move(api, (step.body or {})["name"])
        if step.expects and await _is_overtaken(api, step):
            return {"msg": f"{step.label}: its sources changed meanwhile. Run this again.", "cause": OVERTAKEN}
        before_move = await _info_if_it_moves(api, step)
        answer = await gate.send(api, step.api, step.body, step.warrant)
        if step.api.startswith("CONSUMER.PAUSE."):
            await _await_pause(api, step.api.removeprefix("CONSUMER.PAUSE."), answer["pause_until"])
        if before_move:
            after_move = await _await_move(api, before_move["config"]["name"])
            if loss := moves.loss(before_move, after_move):
                raise Failure(loss)
    except Failure as failure:
        return {"msg": f"{step.label}: {failure}", **failure.fields}
    if step.body and step.check:
        sent = step.body["config"] if step.api.startswith("CONSUMER.") else step.body
        if step.api.startswith("CONSUMER.") and compare.not_kept(sent, answer["config"], step.check):
            # After a restart, the server answers a consumer's first update with the config that it had loaded.
            answer = await api.call(f"CONSUMER.INFO.{answer['stream_name']}.{answer['name']}")
        if lost := compare.not_kept(sent, answer["config"], step.check):
            stored = ", ".join(f"{key} is {answer['config'].get(key)!r}" for key in lost)
            server = "the server" if api.is_remote else f"the server ({api.connection.version})"
            said = f"{server} did not keep what was declared: {stored}"
            return {"msg": f"{step.label}: {said}. Remove or change that, or upgrade the server."}
    return None


async def _info_if_it_moves(api: JetStream, step: Step) -> JSON | None:
    """The stream's present info, if this step gives it another placement in a cluster."""
    if not (step.api.startswith("STREAM.UPDATE.") and step.body and step.body.get("placement")):
        return None
    info = await api.call(f"STREAM.INFO.{step.body['name']}")
    return info if moves.is_placed_anew(info, step.body) else None


async def _await_move(api: JetStream, name: str) -> JSON:
    """Wait until a stream has arrived, and return its info."""
    deadline = time.monotonic() + _MOVE_SECONDS
    polls = 0
    while not moves.has_arrived(info := await api.call(f"STREAM.INFO.{name}")):
        if time.monotonic() > deadline:
            raise Failure("it is still moving, and any sources stay off. Run this again, which finishes the move.")
        polls += 1
        if polls % 60 == 0:
            api.connection.say(f"Waiting for stream {name} to move.")
        await asyncio.sleep(0.25)
    return info


async def _await_pause(api: JetStream, consumer: str, until: str) -> None:
    """Wait until a consumer, given as `stream.consumer`, has been paused or resumed.

    A cluster answers the request before that. A consumer that is set back meanwhile delivers its messages again, and a
    copy that passes over them acknowledges them all the same.
    """
    deadline = time.monotonic() + _PAUSING_SECONDS
    while (await api.call(f"CONSUMER.INFO.{consumer}"))["config"].get("pause_until", _NO_TIME) != until:
        if time.monotonic() > deadline:
            raise Failure("the cluster did not apply its pause_until. Run this again.")
        await asyncio.sleep(0.01)


async def _is_overtaken(api: JetStream, step: Step) -> bool:
    """Whether the stream's sources have changed since the step was planned.

    An update sends the whole list of sources, and would drop a source that another run has just added.
    """
    info = await api.call(f"STREAM.INFO.{(step.body or {})['name']}")
    return sources.summary(info["config"]) != step.expects


async def _make_way(api: JetStream, step: Step) -> Step:
    """Delete the stream that a create replaces, and return the create, set to start after that stream's end.

    The old stream is shut first, so that no copy can get ahead of the new stream.
    """
    config = step.body or {}
    name = config["name"]
    info = await api.call(f"STREAM.INFO.{name}", absent=[STREAM_NOT_FOUND])
    if not info:
        return step
    if not closing.is_shut(info["config"]) and not info["config"].get("mirror"):
        await gate.send(api, f"STREAM.UPDATE.{name}", closing.closed(info["config"]))
        info = await api.call(f"STREAM.INFO.{name}")
    await gate.send(api, f"STREAM.DELETE.{name}", warrant=step.warrant)
    if info["state"]["last_seq"] < config.get("first_seq", 1):
        return step
    return replace(step, body={**config, "first_seq": info["state"]["last_seq"] + 1})


async def _work_records(api: JetStream, query: AccountQuery, streams: dict[str, JSON]) -> dict[str, JSON]:
    """Read the work records of the streams that were asked for by name.

    Without `with_work`, only a plan gets any: the records of the missing streams, which it may create.
    """
    if query.streams is None:
        return {}
    missing = [name for name in query.streams if name not in streams and query.planning and not api.is_remote]
    asked = query.streams if query.with_work else missing
    answers = await together(api.hint(f"STREAM.INFO.{derived_names.work_record(name)}") for name in asked)
    return {answer["config"]["name"]: answer for answer in answers if "config" in answer}


def _has_all_subjects(info: JSON, query: AccountQuery) -> bool:
    return set(query.subjects) <= set(info["config"].get("subjects") or ())


async def _overlapping(api: JetStream, subject: str) -> dict[str, JSON]:
    try:
        return await api.streams_on(subject)
    except Failure as failure:
        # A login may be confined to its own streams. The server still refuses an overlap; only the forecast is lost.
        if failure.fields.get("cause") != "permission":
            raise
        return {}
