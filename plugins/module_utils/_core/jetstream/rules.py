"""What the server refuses, and what costs data. Knowing both beforehand lets check mode predict the real run."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from .. import units
from ..errors import Problems
from ..fields import CONSUMER_FIELDS, CONSUMER_VALUES_SINCE, COPY_FIELDS, STREAM_FIELDS
from ..objects import BUCKET_KEYS, Consumer, Stream
from ..shapes import JSON
from ..versions import SOURCING_DURABLES, Version
from . import configs, sources
from .live import Live

_STREAM_SINCE = {entry.name: entry.since for entry in STREAM_FIELDS + COPY_FIELDS if entry.since}
_CONSUMER_SINCE = {entry.name: entry.since for entry in CONSUMER_FIELDS if entry.since}
_BUCKET_WORD = {field: word for word, field in BUCKET_KEYS.items()}
_SHORTEST = units.SECOND // 10

_STREAM_FIXED = ("storage", "allow_msg_counter", "persist_mode")
_STREAM_ONE_WAY = ("sealed", "deny_delete", "deny_purge", "allow_msg_ttl", "allow_msg_schedules")
_CONSUMER_FIXED = (
    "deliver_policy",
    "opt_start_seq",
    "opt_start_time",
    "ack_policy",
    "replay_policy",
    "idle_heartbeat",
    "flow_control",
    "max_waiting",
    "mem_storage",
)
_CONSUMER_LIMIT_UPDATES = Version(2, 12, 5)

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
    (lambda c: ">" in c.get("subjects", ()) and not c.get("no_ack"), "the subject '>' needs no_ack: true"),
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
        lambda c: c["ack_policy"] == "none" and c.get("deliver_subject") and c.get("max_ack_pending", 0) > 0,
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
        lambda c: bool(c.get("priority_groups")) != (c.get("priority_policy", "none") != "none"),
        "priority_groups and priority_policy go together",
    ),
)


def key_path(declared: Stream | Consumer, key: str) -> str:
    """A field's place in the user's own words."""
    word = _BUCKET_WORD.get(key, key) if isinstance(declared, Stream) and declared.bucket else key
    return f"{declared.path}.{word}"


def check_versions(declared: Stream | Consumer, version: Version, server: str, problems: Problems) -> None:
    """Older servers drop a field that they do not know, without a word."""
    is_stream = isinstance(declared, Stream)
    for key, value in declared.config.items():
        since = (_STREAM_SINCE if is_stream else _CONSUMER_SINCE).get(key)
        if not is_stream and isinstance(value, str):
            since = CONSUMER_VALUES_SINCE.get((key, value), since)
        elif key in ("mirror", "sources") and any(map(sources.durable_of, sources.of({key: value}))):
            since = SOURCING_DURABLES
        if since and version < since and configs.normal({key: value}):
            problems.add(
                key_path(declared, key),
                f"this needs nats-server {since.floor}, but {server} runs {version}. Upgrade it, or remove the key.",
            )


def sendable(declared: Stream | Consumer, version: Version) -> JSON:
    """The declared config, less the empty values of fields that this version would reject as unknown."""
    since = _STREAM_SINCE if isinstance(declared, Stream) else _CONSUMER_SINCE
    return {key: value for key, value in declared.config.items() if key not in since or version >= since[key]}


def stream_faults(config: JSON, live: Live) -> Iterator[str]:
    yield from (message for broken, message in _STREAM_RULES if broken(config))
    if config.get("num_replicas", 1) > 1 and not live.clustered:
        yield "num_replicas above 1 needs a cluster"


def consumer_faults(config: JSON, stream: JSON) -> Iterator[str]:
    yield from (message for broken, message in _CONSUMER_RULES if broken(config))
    takes_all = config["ack_policy"] in ("explicit", "flow_control") and config.get("deliver_policy", "all") == "all"
    if stream.get("retention") == "workqueue" and not takes_all:
        yield "a workqueue's consumers need ack_policy: explicit and deliver_policy: all"
    if config.get("num_replicas", 0) > stream.get("num_replicas", 1):
        yield "num_replicas cannot exceed the stream's"


def fixed_in_stream(before: JSON, after: JSON, changed: list[str], version: Version) -> list[str]:
    """The changed keys that no update can change."""
    return [
        key
        for key in changed
        if key in _STREAM_FIXED
        or (key in _STREAM_ONE_WAY and not after.get(key))
        or (key == "retention" and "workqueue" in (before[key], after[key]))
        or (key == "max_consumers" and version < _CONSUMER_LIMIT_UPDATES)
        or (key == "mirror" and after.get(key))
    ]


def fixed_in_consumer(info: JSON, after: JSON, changed: list[str]) -> list[str]:
    fixed = [key for key in changed if key in _CONSUMER_FIXED]
    if "deliver_subject" in changed and not info["config"].get("deliver_subject"):
        fixed.append("deliver_subject")
    return fixed


def copying_again(info: JSON, after: JSON) -> list[str]:
    """The origins whose source is replaced by one that the server takes for new."""
    old, new = (
        {sources.identity(one): one["name"] for one in sources.of(config)} for config in (info["config"], after)
    )
    replaced = {old[key] for key in old.keys() - new.keys()} & {new[key] for key in new.keys() - old.keys()}
    return sorted(replaced) if info["state"]["last_seq"] else []


def truncating(info: JSON, after: JSON, changed: list[str], live: Live) -> list[str]:
    """The changed keys that would delete messages that are stored now."""
    state = info["state"]
    if not state["messages"]:
        return []
    stored = {
        "max_msgs": state["messages"],
        "max_bytes": state["bytes"],
        "max_age": live.now - units.epoch_nanoseconds(state["first_ts"]) if "max_age" in changed else 0,
        "max_msgs_per_subject": live.fullest.get(after["name"], 0),
    }
    shrunk = [key for key in stored if key in changed and 0 < after.get(key, 0) < stored[key]]
    return shrunk + ["retention"] * ("retention" in changed and after["retention"] == "interest")
