"""What an account holds right now, and what the planner needs to have looked at."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ..nats import quotas
from ..nats.schema import JSON
from ..nats.versions import Version
from ..topology.objects import Address, Consumer, Place, Stream

_FEW = 8
_CLOSER = (*quotas.CLAIMS, "max_age", "consumer_limits", "mirror", "sources")


@dataclass(frozen=True)
class AccountQuery:
    """What to fetch from one account."""

    # The streams' names, or None for all streams.
    streams: tuple[str, ...] | None = None
    # Also fetch the streams that overlap these subjects.
    subjects: tuple[str, ...] = ()
    # The streams whose consumers to fetch.
    consumers: tuple[str, ...] = ()
    all_consumers: bool = False
    # By stream: its declared max_msgs_per_subject, and the other declared values whose change needs more facts.
    per_subject: Mapping[str, int] = field(default_factory=dict)
    wanted: Mapping[str, JSON] = field(default_factory=dict)
    # Also fetch what shows the cost of a change.
    planning: bool = False
    # Also fetch the work records of the streams that are named. A query for all streams always gets them.
    with_work: bool = False
    # Also fetch the account's limits.
    with_limits: bool = False
    # An account without JetStream counts as one without streams.
    may_lack_jetstream: bool = False
    # The streams, and the consumers as `stream.consumer`, that are waited for. Those that still have no leader then are
    # named in the snapshot. Without this, every stream and consumer has to answer.
    needed: tuple[str, ...] | None = None


@dataclass(frozen=True)
class AccountSnapshot:
    """Streams and consumers are the server's own info answers.

    `version`, `clustered` and `domain` describe the JetStream that was addressed, which may lie beyond a leaf.

    The rest is there only where a change needs it and the server tells. `surplus` counts a stream's messages beyond its
    wanted max_msgs_per_subject, and `expiring` the sequences that are older than its wanted max_age. `account` has the
    account's limits, and comes with all of its streams.
    """

    version: Version
    clustered: bool = False
    domain: str = ""
    now: int = 0
    streams: Mapping[str, JSON] = field(default_factory=dict)
    consumers: Mapping[str, Mapping[str, JSON]] = field(default_factory=dict)
    surplus: Mapping[str, int] = field(default_factory=dict)
    expiring: Mapping[str, int] = field(default_factory=dict)
    subject_counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    account: JSON = field(default_factory=dict)
    # The server that answered, and its cluster unless the JetStream lies beyond it.
    server: str = ""
    cluster: str = ""
    is_secured: bool = False
    # The work records, by the name of the stream that each is about. They are not among `streams`.
    work: Mapping[str, JSON] = field(default_factory=dict)
    # Those of the query's `needed` that have no leader. They exist, and are not among `streams` or `consumers`.
    leaderless: tuple[str, ...] = ()
    # For the gate, by object store: the chunk subjects that are named by descriptions newer than a warrant.
    chunks_named: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def queries_by_name(streams: Iterable[Address], with_consumers: bool = False) -> dict[Place, AccountQuery]:
    """For each account that has any of these streams, the query for just those."""
    names: dict[Place, tuple[str, ...]] = {}
    for place, same in groupby(sorted(set(streams)), lambda address: address.place):
        names[place] = tuple(address.name for address in same)
    return {place: AccountQuery(some, consumers=some if with_consumers else ()) for place, some in names.items()}


def query_for(streams: Sequence[Stream], consumers: Sequence[Consumer], everything: bool) -> AccountQuery:
    """What to fetch from one account. A few objects are asked for by name, which a big account answers faster."""
    parents = {consumer.stream.name for consumer in consumers}
    named = parents | {stream.address.name for stream in streams}
    few = len(named) <= _FEW and not everything
    limits = {stream.address.name: stream.config.get("max_msgs_per_subject", 0) for stream in streams}
    wanted = {
        stream.address.name: {key: stream.config[key] for key in _CLOSER if key in stream.config}
        for stream in streams
        if stream.managed and not stream.absent
    }
    return AccountQuery(
        streams=tuple(sorted(named)) if few else None,
        subjects=tuple(subject for stream in streams for subject in stream.subjects) if few else (),
        consumers=tuple(sorted(parents)),
        per_subject={name: limit for name, limit in limits.items() if limit > 0},
        wanted=wanted,
        planning=True,
    )
