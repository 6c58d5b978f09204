"""Verify the sources and mirrors of one account, as they are found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._client.dispatch import Dispatcher
from .._client.system import LeafState, WhoAmI
from .._client.watching import is_fresh
from .._core.base.errors import Failure, suggest
from .._core.jetstream import sources
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.nats.endpoint import Endpoint
from .._core.nats.schema import JSON
from .._core.reports.model import link_entry
from .._core.topology.objects import HERE, Place
from .._core.verify.discovery import LOCAL, discovered, origin_of
from .._core.verify.evidence import Thresholds
from .._core.verify.verdicts import passes
from .verify import Verification


def progress(
    here: Dispatcher, names: Sequence[str] | None, origins: Mapping[str, Endpoint], thresholds: Thresholds
) -> list[JSON]:
    """`origins` holds a login for the account behind some API prefixes."""
    own = here.one(HERE, AccountQuery(None if names is None else tuple(names)))
    streams = own.streams
    for name in names or ():
        if name not in streams:
            raise Failure(f"streams: there is no stream {name}.{suggest(name, here.one(HERE, AccountQuery()).streams)}")
        if not sources.of(streams[name]["config"]):
            raise Failure(f"streams: {name} has no source and is no mirror. Name a copy.")
    copy = Place(LOCAL, here.one(HERE, WhoAmI()) or "this account")
    with Dispatcher({Place("", prefix): endpoint for prefix, endpoint in origins.items()}) as asking:
        accounts = asking.each(dict.fromkeys(asking.endpoints, WhoAmI()))
        states = asking.each(dict.fromkeys(asking.endpoints, AccountQuery(())))
    domains = {place.account: state.domain for place, state in states.items() if isinstance(state, AccountSnapshot)}
    known = {place.account: account for place, account in accounts.items() if isinstance(account, str)}
    prefixes = {sources.api_prefix(source) for info in streams.values() for source in sources.of(info["config"])}
    if prefixes - {""} and here.one(HERE, LeafState(0)) is False and not own.clustered:
        # With no leaf, a prefix that something answers is an import's. A dead one may be a leaf's that is down.
        heard = {
            sources.api_prefix(state) for info in streams.values() for state in sources.of(info) if is_fresh(state)
        }
        domains = {**dict.fromkeys(heard, ""), **domains}
    places = {prefix: origin_of(prefix, copy, known.get(prefix, ""), domains.get(prefix)) for prefix in prefixes}
    topology = discovered(copy, streams, places)
    endpoints = {places[prefix]: endpoint for prefix, endpoint in origins.items() if prefix in places}
    endpoints[copy] = here.endpoints[HERE]
    looks = {}
    for place in endpoints:
        read = tuple(sorted({link.origin.name for link in topology.links if link.origin.place == place}))
        looks[place] = (
            AccountQuery(consumers=read)
            if names is None or place != copy
            else AccountQuery((*names, *read), consumers=read)
        )
    with Dispatcher(endpoints) as dispatcher:
        verification = Verification(topology, dispatcher, looks, guessed_routes=True)
        judgements, _readers = verification.run([(link, thresholds) for link in topology.links])
    entries = []
    for link, judgement in zip(topology.links, judgements):
        # Whether a link needs DELETE depends on its origin's retention, which one side alone does not show.
        if link.origin.place not in endpoints:
            warnings = tuple(text for text in judgement.warnings if ".CONSUMER.DELETE." not in text)
            judgement = replace(
                judgement, missing=tuple(one for one in judgement.missing if one.needed), warnings=warnings
            )
        entry = link_entry(link, judgement, passes(judgement.verdict, thresholds))
        del entry["consumer"]
        entries.append({**entry, "from": link.origin.name, "to": link.copy.name, "api_prefix": link.wiring.api_prefix})
    return entries
