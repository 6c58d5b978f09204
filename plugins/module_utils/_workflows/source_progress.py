"""Verify the sources and mirrors that are found in one account, without a declared topology."""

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
    """Verify each source and mirror of the named streams, or of all streams, and return a report entry for each.

    `origins` holds a login for the account behind some API prefixes.
    """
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
        # Without a leaf connection, a prefix that gets answers must belong to an import. A prefix that gets none may
        # still belong to a leaf that is down.
        heard = {
            sources.api_prefix(state) for info in streams.values() for state in sources.of(info) if is_fresh(state)
        }
        domains = {**dict.fromkeys(heard, ""), **domains}
    places = {prefix: origin_of(prefix, copy, known.get(prefix, ""), domains.get(prefix)) for prefix in prefixes}
    topology = discovered(copy, streams, places)
    endpoints = {places[prefix]: endpoint for prefix, endpoint in origins.items() if prefix in places}
    endpoints[copy] = here.endpoints[HERE]
    queries = {}
    for place in endpoints:
        origin_names = tuple(sorted({link.origin.name for link in topology.links if link.origin.place == place}))
        if names is None or place != copy:
            queries[place] = AccountQuery(consumers=origin_names)
        else:
            queries[place] = AccountQuery((*names, *origin_names), consumers=origin_names)
    with Dispatcher(endpoints) as dispatcher:
        verification = Verification(topology, dispatcher, queries, guessed_routes=True)
        judgements, _readers = verification.run([(link, thresholds) for link in topology.links])
    entries = []
    for link, judgement in zip(topology.links, judgements):
        # Whether a link needs DELETE depends on its origin's retention, which one side alone does not show.
        if link.origin.place not in endpoints:
            warnings = tuple(text for text in judgement.warnings if ".CONSUMER.DELETE." not in text)
            needed = tuple(grant for grant in judgement.missing if grant.needed)
            judgement = replace(judgement, missing=needed, warnings=warnings)
        entry = link_entry(link, judgement, passes(judgement.verdict, thresholds))
        del entry["consumer"]
        entries.append({**entry, "from": link.origin.name, "to": link.copy.name, "api_prefix": link.wiring.api_prefix})
    return entries
