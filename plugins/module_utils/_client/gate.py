"""The gate: the only code that can send a request which deletes, purges, cuts or seals, or which moves a consumer.

It is also the only code that can remove a node, and with it that node's replicas.

A connection refuses such a subject unless it is `Cleared`, and only this file clears one. The rule itself is in
`_core/jetstream/warrants.py`.
"""

from __future__ import annotations

import base64
import contextlib
import time
from dataclasses import replace

from .._core.base import units
from .._core.base.errors import Failure
from .._core.jetstream import object_stores, warrants
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.jetstream.warrants import Request, UnusedChunks, Warrant
from .._core.nats.schema import JSON
from . import account_details, site_state
from .connection import Cleared, NoAnswer
from .jetstream_api import CONSUMER_NOT_FOUND, MESSAGE_NOT_FOUND, STREAM_NOT_FOUND, JetStream

UNWARRANTED = "unwarranted"
_REMOVED_OR_BEING_REMOVED = (10044, 10202)


async def send(api: JetStream, subject: str, body: JSON | None = None, warrant: Warrant | None = None) -> JSON:
    """Send any request of the JetStream API, and return its answer. Deleting what is already gone succeeds."""
    request = warrants.guarded(subject, body)
    if not request:
        return await api.call(subject, body)
    is_deletion = request.verb in (warrants.DELETE_STREAM, warrants.DELETE_CONSUMER)
    gone = (STREAM_NOT_FOUND, CONSUMER_NOT_FOUND) if is_deletion else ()
    if not warrants.is_on_own_scratch(request):
        info = await api.call(f"STREAM.INFO.{request.stream}", absent=gone)
        if not info:
            return {}
        live = await _with_counts(api, info, request)
        if isinstance(warrant, UnusedChunks):
            live = await _with_chunks(api, live, request.stream, warrant)
        consumer = await _consumer(api, request.stream, warrants.consumer_to_read(request, warrant))
        if refusal := warrants.refusal(request, warrant, live, consumer):
            raise Failure(refusal, cause=UNWARRANTED)
    return await api.call(Cleared(subject), body, absent=gone)


async def delete_lost(api: JetStream, name: str) -> None:
    """Delete a stream, or a `stream.consumer`, that only a dead node held, unless it turns out to answer after all.

    The cluster forgets it, although the node that would confirm that is gone.
    """
    kind = "CONSUMER" if "." in name else "STREAM"
    # The survey that found the node dead is a moment old. A long wait here would give the node time to return.
    if "config" in await api.hint(f"{kind}.INFO.{name}", seconds=1):
        raise Failure(f"{name} answers again, so it was not deleted. Run this again.", cause=UNWARRANTED)
    with contextlib.suppress(NoAnswer):
        subject = Cleared(f"{api.connection.endpoint.api_prefix}.{kind}.DELETE.{name}")
        await api.connection.request(subject, timeout=1)


async def remove_server(api: JetStream, peer_id: str) -> None:
    """Remove a member from the meta group, unless it runs. The server would drop a running node's replicas unread."""
    state = await site_state.survey(api.connection, site_state.SurveySite(with_streams=False))
    member = state.member(peer_id)
    if member and member.name in state.nodes:
        raise Failure(f"{member.name} runs again, so it was not removed. Run this again.", cause=UNWARRANTED)
    if not state.leader:
        raise Failure("the cluster has lost its meta leader, so no node was removed. Run this again.")
    if member:
        await api.call(Cleared(warrants.REMOVE_SERVER), {"peer_id": peer_id}, absent=_REMOVED_OR_BEING_REMOVED)


async def _with_counts(api: JetStream, info: JSON, request: Request) -> AccountSnapshot:
    """Return a snapshot of the stream. For an update, add how many messages the new limits would cost."""
    now = units.epoch_nanoseconds(info["ts"]) if "ts" in info else time.time_ns()
    live = AccountSnapshot(api.connection.version, now=now, streams={request.stream: info})
    if request.verb != warrants.UPDATE:
        return live
    query = AccountQuery(
        per_subject={request.stream: request.body.get("max_msgs_per_subject", 0)},
        wanted={request.stream: {"max_age": request.body.get("max_age", 0)}},
    )
    return await account_details.with_counts(api, live, query)


async def _with_chunks(api: JetStream, live: AccountSnapshot, stream: str, warrant: UnusedChunks) -> AccountSnapshot:
    """Add how many chunks lie on the warrant's subject now, and which subjects newer descriptions name."""
    counted = await api.call(f"STREAM.INFO.{stream}", {"subjects_filter": warrant.subject})
    named = []
    sequence = warrant.read_to
    while sequence < counted["state"]["last_seq"]:
        query = {"seq": sequence + 1, "next_by_subj": object_stores.descriptions_of(stream)}
        answer = await api.call(f"STREAM.MSG.GET.{stream}", query, absent=[MESSAGE_NOT_FOUND])
        if not answer:
            break
        sequence = answer["message"]["seq"]
        named.append(object_stores.chunks_named_by(stream, base64.b64decode(answer["message"].get("data", ""))))
    counts = counted["state"].get("subjects") or {}
    return replace(
        live, streams={stream: counted}, subject_counts={stream: counts}, chunks_named={stream: tuple(named)}
    )


async def _consumer(api: JetStream, stream: str, name: str) -> JSON | None:
    return await api.call(f"CONSUMER.INFO.{stream}.{name}", absent=[CONSUMER_NOT_FOUND]) if name else None
