"""What the server refuses, and what no update can change. Knowing both lets check mode predict the real run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import permutations

from ..base import units
from ..base.errors import Problems, listing
from ..nats import subjects, versions
from ..nats.fields import CONSUMER_FIELDS, CONSUMER_VALUES_SINCE, COPY_FIELDS, STREAM_FIELDS, Trait, names_with
from ..nats.schema import JSON
from ..nats.versions import Version
from ..topology.objects import Consumer, Stream, filters_of
from . import compare, sources
from .snapshot import AccountSnapshot

_STREAM_SINCE = {entry.name: entry.since for entry in STREAM_FIELDS + COPY_FIELDS if entry.since}
_CONSUMER_SINCE = {entry.name: entry.since for entry in CONSUMER_FIELDS if entry.since}
_SHORTEST = units.SECOND // 10
_LONGEST_DESCRIPTION, _MOST_METADATA = 4096, 128 * 1024
# The server adds keys of its own to the metadata before it measures it.
_SERVERS_METADATA = len("_nats.req.level0")
# The server's own subjects, each with the part of it that a stream may store and acknowledge.
_RESERVED = (("$JS.>", "$JS.EVENT.>"), ("$JSC.>", ""), ("$NRG.>", ""), ("$SYS.>", "$SYS.ACCOUNT.>"))

_STREAM_FIXED = names_with(Trait.FIXED, STREAM_FIELDS)
_STREAM_ONE_WAY = names_with(Trait.ONE_WAY, STREAM_FIELDS)
_CONSUMER_FIXED = names_with(Trait.FIXED, CONSUMER_FIELDS)
_GROUP_NAME = re.compile(r"[A-Za-z0-9/_=-]{1,16}")

Rule = tuple[Callable[[JSON], object], str]
_STREAM_RULES: tuple[Rule, ...] = (
    (lambda c: 0 < c.get("max_age", 0) < _SHORTEST, "max_age must be at least 100ms"),
    (lambda c: 0 < c.get("duplicate_window", 0) < _SHORTEST, "duplicate_window must be at least 100ms"),
    (lambda c: 0 < c.get("max_age", 0) < c.get("duplicate_window", 0), "duplicate_window cannot exceed max_age"),
    (lambda c: c.get("deny_purge") and c.get("allow_rollup_hdrs"), "allow_rollup_hdrs needs deny_purge: false"),
    (
        lambda c: (
            c.get("discard_new_per_subject") and (c.get("discard") != "new" or c.get("max_msgs_per_subject", 0) < 1)
        ),
        "discard_new_per_subject needs discard: new and a max_msgs_per_subject",
    ),
    (lambda c: c.get("mirror") and (c.get("subjects") or c.get("sources")), "a mirror has no subjects and no sources"),
    (
        lambda c: (
            c.get("mirror") and any(map(c.get, ("first_seq", "allow_atomic", "allow_batched", "allow_msg_counter")))
        ),
        "a mirror cannot have first_seq, allow_atomic, allow_batched or allow_msg_counter",
    ),
    (lambda c: c.get("mirror") and c.get("subject_delete_marker_ttl"), "a mirror cannot have delete markers"),
    (lambda c: sources.of(c) and c.get("allow_msg_schedules"), "a copy cannot have allow_msg_schedules"),
    (lambda c: 0 < c.get("subject_delete_marker_ttl", 0) < units.SECOND, "a delete marker must live at least 1s"),
    (
        lambda c: (
            c.get("allow_msg_counter")
            and (c.get("discard") == "new" or c.get("allow_msg_ttl") or c.get("retention", "limits") != "limits")
        ),
        "allow_msg_counter needs limits retention, discard: old and no allow_msg_ttl",
    ),
    (
        lambda c: (
            c.get("persist_mode") == "async"
            and (c.get("storage") == "memory" or c.get("num_replicas", 1) > 1 or c.get("allow_atomic"))
        ),
        "persist_mode: async needs file storage, one replica and no allow_atomic",
    ),
    (lambda c: ">" in c.get("subjects", ()) and c.get("num_replicas", 1) > 1, "the subject '>' needs num_replicas: 1"),
    (
        lambda c: c.get("deny_purge") and (c.get("subject_delete_marker_ttl") or c.get("allow_msg_schedules")),
        "delete markers and allow_msg_schedules need deny_purge: false, which a sealed stream cannot have",
    ),
)
_SOURCE_RULES: tuple[Rule, ...] = (
    (
        lambda s: s.get("consumer") and any(map(s.get, ("filter_subject", "opt_start_seq", "opt_start_time"))),
        "with a consumer, the filter and the start belong on that consumer",
    ),
    (
        lambda s: s.get("filter_subject") and s.get("subject_transforms"),
        "filter_subject and subject_transforms exclude each other",
    ),
    (lambda s: sources.api_prefix(s) == "$JS.API", "$JS.API is no external API, so leave external out"),
)
_CONSUMER_RULES: tuple[Rule, ...] = (
    (
        lambda c: c["ack_policy"] == "flow_control" and not c.get("deliver_subject"),
        "ack_policy: flow_control needs a deliver_subject",
    ),
    (
        lambda c: (
            c["ack_policy"] == "flow_control"
            and (
                c.get("ack_wait") or c.get("backoff") or c.get("max_deliver", 0) > 0 or c.get("max_ack_pending", 0) < 0
            )
        ),
        "ack_policy: flow_control allows no ack_wait, backoff, max_deliver or unlimited max_ack_pending",
    ),
    (
        lambda c: 0 < c.get("max_deliver", 0) < len(c.get("backoff", ())),
        "max_deliver must be at least the number of backoff steps",
    ),
    (
        lambda c: (
            not c.get("deliver_subject") and any(map(c.get, ("flow_control", "idle_heartbeat", "rate_limit_bps")))
        ),
        "flow_control, idle_heartbeat and rate_limit_bps need a deliver_subject",
    ),
    (
        lambda c: c.get("deliver_subject") and c.get("max_waiting"),
        "max_waiting is for consumers without deliver_subject",
    ),
    (
        lambda c: c.get("flow_control") and not c.get("idle_heartbeat") and c["ack_policy"] != "flow_control",
        "flow_control needs an idle_heartbeat",
    ),
    (
        lambda c: _pushes_unacknowledged(c) and c.get("max_ack_pending", 0) > 0,
        "max_ack_pending needs an ack_policy other than none",
    ),
    (
        lambda c: (
            (c.get("deliver_policy") == "by_start_sequence") != bool(c.get("opt_start_seq"))
            or (c.get("deliver_policy") == "by_start_time") != bool(c.get("opt_start_time"))
        ),
        "by_start_sequence goes with opt_start_seq, and by_start_time with opt_start_time",
    ),
    (
        lambda c: (
            c.get("deliver_policy") == "last_per_subject" and not (c.get("filter_subject") or c.get("filter_subjects"))
        ),
        "last_per_subject needs a filter",
    ),
    (
        lambda c: _has_priorities(c) and (c.get("deliver_subject") or not c.get("priority_groups")),
        "a priority_policy needs priority_groups and no deliver_subject",
    ),
    (
        lambda c: _has_priorities(c) and not all(map(_GROUP_NAME.fullmatch, c.get("priority_groups", ()))),
        "a priority group's name has up to 16 letters, digits, '_', '=' and '-'",
    ),
    (
        lambda c: 0 < c.get("idle_heartbeat", 0) < _SHORTEST and c["ack_policy"] != "flow_control",
        "idle_heartbeat must be at least 100ms",
    ),
    (
        lambda c: 0 < c.get("max_expires", 0) < 10**6 and not c.get("deliver_subject"),
        "max_expires must be at least 1ms",
    ),
    (
        lambda c: any(subjects.covers(*pair) for pair in permutations(filters_of(c), 2)),
        "one of the filter_subjects covers another",
    ),
)
# What only later servers refuse, each with the first of them.
_LATER_STREAM_RULES: tuple[tuple[Version, Rule], ...] = (
    (
        versions.STRICT_MESSAGE_SCHEDULES,
        (
            lambda c: c.get("allow_msg_schedules") and (c.get("discard") == "new" or c.get("allow_msg_counter")),
            "allow_msg_schedules needs discard: old and no allow_msg_counter",
        ),
    ),
)
_LATER_CONSUMER_RULES: tuple[tuple[Version, Rule], ...] = (
    (
        versions.PRIORITIES_NEED_POLICY,
        (
            lambda c: (c.get("priority_groups") or c.get("priority_timeout")) and not _has_priorities(c),
            "priority_groups and priority_timeout need a priority_policy",
        ),
    ),
)


def _has_priorities(config: JSON) -> bool:
    return bool(config.get("priority_policy", "none") != "none")


def _pushes_unacknowledged(config: JSON) -> bool:
    return bool(config["ack_policy"] == "none" and config.get("deliver_subject"))


def key_path(declared: Stream | Consumer, key: str) -> str:
    """A field's place in the user's own words."""
    return declared.path_of(key) if isinstance(declared, Stream) else f"{declared.path}.{key}"


def check_versions(declared: Stream | Consumer, version: Version, server: str, problems: Problems) -> None:
    """Older servers drop a field that they do not know, without a word."""
    is_stream = isinstance(declared, Stream)
    for key, value in declared.config.items():
        since = (_STREAM_SINCE if is_stream else _CONSUMER_SINCE).get(key)
        if not is_stream and isinstance(value, str):
            since = CONSUMER_VALUES_SINCE.get((key, value), since)
        elif key in ("mirror", "sources") and any(map(sources.durable_of, sources.of({key: value}))):
            since = versions.SOURCING_DURABLES
        if since and version < since and compare.normal({key: value}):
            problems.add(
                key_path(declared, key),
                f"this needs nats-server {since.floor}, but {server} runs {version}. Upgrade it, or remove the key.",
            )


def sendable(declared: Stream | Consumer, version: Version) -> JSON:
    """The declared config, less the empty values of fields that this version would reject as unknown."""
    since = _STREAM_SINCE if isinstance(declared, Stream) else _CONSUMER_SINCE
    return {key: value for key, value in declared.config.items() if key not in since or version >= since[key]}


def stream_faults(config: JSON, live: AccountSnapshot, config_of: Callable[[str], JSON | None]) -> Iterator[str]:
    """`config_of` finds another stream of the account."""
    yield from (message for broken, message in _STREAM_RULES if broken(config))
    yield from (text for since, (broken, text) in _LATER_STREAM_RULES if live.version >= since and broken(config))
    yield from _size_faults(config)
    yield from _subject_faults(config)
    yield from _source_faults(config, config_of)
    if config.get("num_replicas", 1) > 1 and not live.clustered:
        yield "num_replicas above 1 needs a cluster"


def creation_faults(config: JSON) -> Iterator[str]:
    """What only a new stream is refused for."""
    if config.get("sealed"):
        yield "a new stream cannot be sealed. Create it with sealed: false first"
    if config.get("mirror_direct") and not config.get("mirror"):
        yield "mirror_direct needs a mirror"


def later_faults(config: JSON, version: Version) -> Iterator[str]:
    """What this server takes, but a later one does not load."""
    for since, (broken, text) in _LATER_STREAM_RULES:
        if version < since and broken(config):
            yield f"after an upgrade to {since.floor} or later, the server may not load this stream: {text}"


def consumer_limit_faults(config: JSON, consumers: Mapping[str, JSON], version: Version) -> Iterator[str]:
    """The server takes no new consumer_limits that a consumer already exceeds."""
    for key in ("inactive_threshold", "max_ack_pending"):
        most = (config.get("consumer_limits") or {}).get(key, 0)
        above = listing(sorted(name for name, info in consumers.items() if info["config"].get(key, 0) > most))
        if above and most > 0:
            yield f"consumer {above} exceeds consumer_limits.{key}. Lower the consumer's own in an earlier run"
        elif above and version < versions.PARTIAL_CONSUMER_LIMITS:
            yield f"consumer {above} has a {key}, so on {version} consumer_limits needs one too. Add it"


def _size_faults(config: JSON) -> Iterator[str]:
    if len(config.get("description", "").encode()) > _LONGEST_DESCRIPTION:
        yield f"a description holds at most {_LONGEST_DESCRIPTION} bytes"
    size = _SERVERS_METADATA + sum(len(f"{key}{text}".encode()) for key, text in config.get("metadata", {}).items())
    if size > _MOST_METADATA:
        fix = "Each link has a mark there, so shorten their names or use several copies" if sources.of(config) else ""
        yield f"its metadata would take {size} bytes of at most {_MOST_METADATA}. {fix or 'Shorten it'}"


def _subject_faults(config: JSON) -> Iterator[str]:
    own = config.get("subjects") or ([] if sources.of(config) else [config["name"]])
    for subject in () if config.get("no_ack") else own:
        for reserved, free in _RESERVED:
            if subjects.overlaps(subject, reserved) and not subjects.covers(free, subject):
                yield f"the subject {subject} overlaps the server's {reserved}. Narrow it, or add no_ack: true"
                break
    republish, transform = config.get("republish") or {}, config.get("subject_transform") or {}
    if republish and subjects.any_overlap([republish["dest"]], own):
        yield f"republish.dest {republish['dest']} overlaps the stream's own subjects, which makes a cycle"
    for key, one in (("republish", republish), ("subject_transform", transform)):
        if fault := subjects.transform_fault(one.get("src") or ">", one.get("dest", "")):
            yield f"in {key}, {fault}"


def _source_faults(config: JSON, config_of: Callable[[str], JSON | None]) -> Iterator[str]:
    every = sources.of(config)
    if len(set(map(sources.identity, every))) < len(every):
        yield "two sources are the same"
    clash = subjects.overlaps if config.get("mirror") else subjects.covers
    for source in every:
        faults = [message for broken, message in _SOURCE_RULES if broken(source)]
        for one in source.get("subject_transforms") or ():
            faults += filter(None, [subjects.transform_fault(one.get("src") or ">", one.get("dest", ""))])
        if any(clash(*pair) for pair in permutations(filters_of(source), 2)):
            faults.append("its subject_transforms overlap")
        if not source.get("external"):
            origin = config_of(source["name"]) or {}
            if 0 < config.get("max_msg_size", 0) < origin.get("max_msg_size", 0):
                faults.append("max_msg_size cannot be below the origin's")
            reads_back = subjects.any_overlap(filters_of(source), config.get("subjects") or ())
            if source["name"] == config["name"] and (reads_back or not source.get("filter_subject")):
                faults.append("a stream cannot copy itself")
        yield from (f"for the origin {source['name']}, {fault}" for fault in faults)


def consumer_faults(config: JSON, stream: JSON, version: Version) -> Iterator[str]:
    yield from (message for broken, message in _CONSUMER_RULES if broken(config))
    yield from (text for since, (broken, text) in _LATER_CONSUMER_RULES if version >= since and broken(config))
    yield from _size_faults(config)
    for key, most in (stream.get("consumer_limits") or {}).items():
        if 0 < most < config.get(key, 0) or (most > 0 and config.get(key) == 0):
            yield f"{key} must lie within the stream's consumer_limits"
        elif most > 0 and key == "max_ack_pending" and _pushes_unacknowledged(config) and key not in config:
            yield "with ack_policy: none, the stream's consumer_limits need max_ack_pending: -1 here"
    if config.get("deliver_subject") and subjects.any_overlap(
        [config["deliver_subject"]], stream.get("subjects") or ()
    ):
        yield "the deliver_subject is one of the stream's own subjects"
    takes_all = config["ack_policy"] in ("explicit", "flow_control") and config.get("deliver_policy", "all") == "all"
    if stream.get("retention") == "workqueue" and not takes_all:
        yield "a workqueue's consumers need ack_policy: explicit and deliver_policy: all"
    if config.get("num_replicas", 0) > stream.get("num_replicas", 1):
        yield "num_replicas cannot exceed the stream's"
    elif stream.get("retention", "limits") != "limits" and 0 < config.get("num_replicas", 0) < stream.get(
        "num_replicas", 1
    ):
        yield "on a workqueue or interest stream, num_replicas must be the stream's"


def fixed_in_stream(info: JSON, after: JSON, changed: list[str], version: Version) -> list[str]:
    """The changed keys that no update can change."""
    before = info["config"]
    return [
        key
        for key in changed
        if key in _STREAM_FIXED
        or (key in _STREAM_ONE_WAY and not after.get(key))
        or (key == "retention" and "workqueue" in (before[key], after[key]))
        or (key == "max_consumers" and version < versions.MAX_CONSUMERS_UPDATES)
        or (key == "mirror" and after.get(key))
        or (key == "first_seq" and before.get("storage") == "file" and skips_ahead(info, after))
    ]


def skips_ahead(info: JSON, after: JSON) -> bool:
    """The server takes such a first_seq, and at its next start purges the stream, with all that arrived meanwhile."""
    return bool(after.get("first_seq", 0) > max(info["state"].get("first_seq", 0), 1))


def fixed_in_consumer(info: JSON, after: JSON, changed: list[str]) -> list[str]:
    fixed = [key for key in changed if key in _CONSUMER_FIXED]
    if bool(after.get("deliver_subject")) != bool(info["config"].get("deliver_subject")):
        fixed.append("deliver_subject")
    return fixed


def copying_again(info: JSON, after: JSON) -> list[str]:
    """The origins whose source is replaced by one that the server takes for new."""
    old, new = (
        {sources.identity(one): one["name"] for one in sources.of(config)} for config in (info["config"], after)
    )
    replaced = {old[key] for key in old.keys() - new.keys()} & {new[key] for key in new.keys() - old.keys()}
    return sorted(replaced) if info["state"]["last_seq"] else []
