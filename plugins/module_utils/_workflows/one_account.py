"""Plan for the modules, which work with one login in one account."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._client.canaries import RequestProbes
from .._client.dispatch import Dispatcher
from .._client.system import WhoAmI
from .._core.base.errors import Failure
from .._core.jetstream import ownership, sources, work
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot, query_for
from .._core.nats import subjects
from .._core.nats.endpoint import Endpoint
from .._core.planning.consumer_planner import ConsumerPlanner
from .._core.planning.orphans import Claim, Suspect, suspects
from .._core.planning.plan import JetStreamPlan
from .._core.planning.stream_planner import StreamPlanner
from .._core.topology.objects import HERE, Address, Consumer, Place, Stream
from .._core.verify.probes import BLOCKED, RequestProbe


def plan_objects(
    dispatcher: Dispatcher,
    streams: Sequence[Stream],
    consumers: Sequence[Consumer],
    owner: str = "",
    prune: bool = False,
    reset_to: int | None = None,
) -> JetStreamPlan:
    """Plan streams and consumers in the login's own account.

    With `prune`, the plan also deletes the owner's streams and consumers that are not listed.
    """
    live = dispatcher.one(HERE, replace(query_for(streams, consumers, everything=prune), all_consumers=prune))
    stream_names = {stream.address.name for stream in streams} | {consumer.stream.name for consumer in consumers}
    for name in sorted(stream_names):
        if work.is_being_restored(live, name):
            raise Failure(work.describe_restore(f"stream {name}", live, name))
    if prune:
        listed = {(consumer.stream.name, consumer.name) for consumer in consumers}
        pruned_streams = [
            Stream(Address(*HERE, name), name, {}, absent=True) for name in _owned(live.streams, owner) - stream_names
        ]
        pruned_consumers = [
            Consumer(Address(*HERE, stream), name, f"{stream}/{name}", {}, absent=True)
            for stream, infos in live.consumers.items()
            for name in _owned(infos, owner)
            if (stream, name) not in listed
        ]
        streams = [*streams, *pruned_streams]
        consumers = [*consumers, *pruned_consumers]
    plan = JetStreamPlan(owner)
    stream_planner = StreamPlanner({HERE: live}, plan)
    stream_planner.add(streams)
    consumer_planner = ConsumerPlanner({HERE: live}, plan, stream_planner)
    consumer_planner.add(consumers)
    if reset_to is not None:
        consumer_planner.move(consumers[0], reset_to)
    plan.problems.raise_any()
    return plan


def warn_of_gaps(plan: JetStreamPlan, dispatcher: Dispatcher) -> None:
    """Add a warning to the plan for each new source whose API prefix nothing answers.

    The server accepts a source that can never reach its origin. The source may only be early, so this is no error.
    """
    word = dispatcher.once(lambda: f"probe{secrets.token_hex(4)}")
    asked: dict[RequestProbe, str] = {}
    for change in plan.changes:
        known = set(map(sources.identity, sources.of(change.before)))
        for source in sources.of(change.after):
            if sources.api_prefix(source) and sources.identity(source) not in known:
                subject = subjects.example(sources.request_subject(source), word)
                asked[RequestProbe(HERE, subject, f"$JSC.R.{word}")] = change.name
    if not asked:
        return
    for question, outcome in zip(asked, dispatcher.one(HERE, RequestProbes(tuple(asked)))):
        if outcome == BLOCKED:
            plan.warnings.append(
                f"stream {asked[question]}: nothing answers {question.subject.replace(word, '*')}, so this source "
                "copies nothing until its prefix is imported or its leaf connects. Check it with source_progress."
            )


def find_suspects(dispatcher: Dispatcher, copies: Sequence[tuple[str | None, Endpoint]]) -> list[Suspect]:
    """Find the sourcing durables in the login's account that no source is bound to, and judge each.

    `copies` are logins to the accounts that may hold the durables' copies, each with its site if that is known.
    """
    origin = dispatcher.one(HERE, AccountQuery(all_consumers=True))
    with Dispatcher({Place("", str(index)): endpoint for index, (_site, endpoint) in enumerate(copies)}) as others:
        states = others.each(dict.fromkeys(others.endpoints, AccountQuery())).values()
        accounts = others.each(dict.fromkeys(others.endpoints, WhoAmI())).values()
    seen = [
        (site, account, live)
        for (site, _), account, live in zip(copies, accounts, states)
        if isinstance(live, AccountSnapshot)
    ]

    def copies_of(claim: Claim) -> AccountSnapshot | None:
        for site, account, live in seen:
            if account == claim.account and (site == claim.site if claim.site else live.domain == claim.domain):
                return live
        return None

    return list(suspects(HERE, origin, copies_of))


def _owned(infos: Mapping[str, Mapping[str, object]], owner: str) -> set[str]:
    return {name for name, info in infos.items() if ownership.metadata(info).get(ownership.OWNER) == owner}
