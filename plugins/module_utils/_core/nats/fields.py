"""The fields of streams, consumers and buckets, as of the 2.15 API, and how each field behaves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from .schema import (
    BOOLEAN,
    DURATION,
    FREE_MAP,
    LITERAL_SUBJECT,
    NAME,
    SIZE,
    SUBJECT,
    TEXT,
    TIME,
    Choice,
    Field,
    Integer,
    ListOf,
    MapOf,
    Parsed,
    Record,
    Subject,
)
from .versions import V2_11, V2_12, V2_14

LIMIT, COUNT = Integer(), Integer(0)
_OPTIONAL_SUBJECT = Subject(may_be_empty=True)


class Trait(Enum):
    """A behaviour that several fields share. Code asks `names_with` for those fields, and does not list them itself."""

    # No update can change the field.
    FIXED = auto()
    # An update can turn the field on, but not off.
    ONE_WAY = auto()
    # The order of the list means nothing to the server.
    UNORDERED = auto()
    # The declared keys of the map are laid over its live keys, and do not replace the whole map.
    MERGED = auto()
    # An empty value takes the field out of the config that is sent.
    REMOVED_IF_EMPTY = auto()
    # The field limits what a stream stores. A restore takes the declared value if that is higher than the backup's.
    STORAGE_LIMIT = auto()
    # Lowering the field deletes stored messages.
    DELETES_IF_LOWERED = auto()
    # Once it is turned on, the field acts on the headers of messages that were copied while it was off.
    ACTS_ON_STORED_HEADERS = auto()
    # The right value depends on the site, so a restore takes the declared value and not the backup's.
    DEPENDS_ON_SITE = auto()
    # Of a standby link's two streams, only the primary can have the field. It is declared on the link's origin.
    PRIMARY_ONLY = auto()
    # A failover cannot carry the field, so neither stream of a standby link may set it.
    BARS_FAILOVER = auto()
    # Without the field, a stream refuses a publish that has the field's header.
    ADMITS_A_HEADER = auto()
    # Only a push consumer has the field.
    PUSH_ONLY = auto()
    # Only a pull consumer has the field.
    PULL_ONLY = auto()
    # If the consumer gets another ack_policy, the field keeps its value only if it is declared.
    RESET_WITH_ACK_POLICY = auto()


def names_with(trait: Trait, fields: Iterable[Field]) -> tuple[str, ...]:
    """Return the names of the fields that have this trait, in the order of the table."""
    return tuple(entry.name for entry in fields if trait in entry.traits)


def with_nested(fields: Iterable[Field]) -> Iterator[Field]:
    """Yield each field, and the fields inside it at any depth."""
    for entry in fields:
        yield entry
        shape = entry.shape.item if isinstance(entry.shape, ListOf) else entry.shape
        if isinstance(shape, Record):
            yield from with_nested(shape.fields.values())


def _metadata_value(value: Any) -> str:
    return str(value) if type(value) is int else TEXT.convert(value)


def _percentage(value: Any) -> str:
    if str(value):
        Integer(0, 100).convert(str(value).removesuffix("%"))
    return str(value)


TRANSFORM = Record(
    Field("src", _OPTIONAL_SUBJECT, "The subjects to take. All of them if not given.", omitted=">"),
    Field("dest", TEXT, "What they become. Write a wildcard's value as $1, $2 and so on."),
)
SOURCE = Record(
    Field("name", NAME, "The origin stream.", required=True),
    Field("opt_start_seq", COUNT, "The first sequence to copy."),
    Field("opt_start_time", TIME, "The time of the first message to copy."),
    Field("filter_subject", _OPTIONAL_SUBJECT, "Copy only these subjects."),
    Field("subject_transforms", ListOf(TRANSFORM), "Copy only these subjects, and rename them."),
    Field(
        "external",
        Record(
            Field("api", Subject(wildcards=False, may_be_empty=True), "The prefix that reaches the origin's API."),
            Field("deliver", Subject(wildcards=False, may_be_empty=True), "The prefix that messages arrive on."),
        ),
        "How to reach an origin in another account or domain.",
    ),
    Field(
        "consumer",
        Record(
            Field("name", NAME, "The durable's name.", required=True),
            Field("deliver_subject", LITERAL_SUBJECT, "The durable's deliver subject.", required=True),
        ),
        "A flow_control durable on the origin to read through.",
        since=V2_14,
    ),
    clearable=True,
)

_DESCRIPTION = Field("description", TEXT, "Free text for people.")
_METADATA = Field(
    "metadata",
    MapOf(TEXT, Parsed(_metadata_value, "text", ("string", "integer"))),
    "Keys to set. Other keys stay, and an empty value removes its key.",
    traits={Trait.MERGED},
)
_EXTRA = Field("extra", FREE_MAP, "Fields of newer servers, sent as they are and checked in the server's answer.")
_MAX_BYTES = Field(
    "max_bytes",
    SIZE,
    "The most bytes to keep, or -1 for no limit.",
    zero=-1,
    traits={Trait.STORAGE_LIMIT, Trait.DELETES_IF_LOWERED},
)
_STORAGE = Field(
    "storage", Choice(("file", "memory")), "Where messages are kept. A change needs a recreate.", traits={Trait.FIXED}
)
_REPLICAS = Field(
    "num_replicas", Integer(0, 5), "How many nodes of a cluster hold the data.", zero=1, traits={Trait.DEPENDS_ON_SITE}
)
_COMPRESSION = Field("compression", Choice(("none", "s2")), "How file storage is compressed.", omitted="none")
_PLACEMENT = Field(
    "placement",
    Record(
        Field("cluster", TEXT, "The cluster's name."),
        Field("tags", ListOf(TEXT), "Tags that each server needs.", traits={Trait.UNORDERED}),
    ),
    "Which servers may hold the data.",
    traits={Trait.REMOVED_IF_EMPTY, Trait.DEPENDS_ON_SITE},
)
_REPUBLISH = Field(
    "republish",
    Record(
        Field("src", _OPTIONAL_SUBJECT, "The stored subjects to publish again. All of them if not given.", omitted=">"),
        Field("dest", TEXT, "The subject to publish on.", required=True),
        Field("headers_only", BOOLEAN, "Leave the payload out."),
        clearable=True,
    ),
    "Publish each stored message again.",
    traits={Trait.REMOVED_IF_EMPTY, Trait.PRIMARY_ONLY},
)

STREAM_FIELDS = (
    _DESCRIPTION,
    Field("subjects", ListOf(SUBJECT), "The subjects to store.", traits={Trait.UNORDERED, Trait.PRIMARY_ONLY}),
    Field("retention", Choice(("limits", "interest", "workqueue")), "When a message is removed."),
    Field("max_consumers", LIMIT, "The most consumers, or -1 for no limit.", zero=-1),
    Field(
        "max_msgs",
        LIMIT,
        "The most messages to keep, or -1 for no limit.",
        zero=-1,
        traits={Trait.STORAGE_LIMIT, Trait.DELETES_IF_LOWERED},
    ),
    _MAX_BYTES,
    Field(
        "max_age",
        DURATION,
        "How long to keep a message, or 0 for no limit.",
        traits={Trait.STORAGE_LIMIT, Trait.DELETES_IF_LOWERED},
    ),
    Field(
        "max_msgs_per_subject",
        LIMIT,
        "The most messages to keep for each subject, or -1 for no limit.",
        zero=-1,
        traits={Trait.STORAGE_LIMIT, Trait.DELETES_IF_LOWERED},
    ),
    Field(
        "max_msg_size",
        SIZE,
        "The largest message to accept, or -1 for no limit.",
        zero=-1,
        traits={Trait.STORAGE_LIMIT},
    ),
    Field("discard", Choice(("old", "new")), "At a limit, drop the oldest message or refuse the new one."),
    Field("discard_new_per_subject", BOOLEAN, "Also refuse new messages at max_msgs_per_subject."),
    _STORAGE,
    _REPLICAS,
    Field("no_ack", BOOLEAN, "Do not acknowledge publishers.", traits={Trait.BARS_FAILOVER}),
    Field("duplicate_window", DURATION, "How long a Nats-Msg-Id is remembered.", zero=None),
    _PLACEMENT,
    _COMPRESSION,
    Field("first_seq", COUNT, "The sequence of a new stream's first message. Raising it needs a recreate."),
    Field(
        "subject_transform",
        TRANSFORM,
        "Rename subjects before they are stored.",
        traits={Trait.REMOVED_IF_EMPTY, Trait.BARS_FAILOVER},
    ),
    _REPUBLISH,
    Field("allow_direct", BOOLEAN, "Let any replica answer requests for single messages."),
    Field("mirror_direct", BOOLEAN, "Let this mirror answer direct requests meant for its origin."),
    Field("sealed", BOOLEAN, "Freeze the stream for good.", traits={Trait.ONE_WAY, Trait.BARS_FAILOVER}),
    Field(
        "deny_delete",
        BOOLEAN,
        "Forbid deleting single messages. It cannot be turned off again.",
        traits={Trait.ONE_WAY},
    ),
    Field("deny_purge", BOOLEAN, "Forbid purges. It cannot be turned off again.", traits={Trait.ONE_WAY}),
    Field(
        "allow_rollup_hdrs",
        BOOLEAN,
        "Let one message replace earlier ones with the Nats-Rollup header.",
        traits={Trait.ADMITS_A_HEADER},
    ),
    Field(
        "consumer_limits",
        Record(
            Field("inactive_threshold", DURATION, "The longest that a consumer may stay idle."),
            Field("max_ack_pending", LIMIT, "The most unacknowledged messages of a consumer."),
        ),
        "Defaults and upper limits for the stream's consumers.",
        traits={Trait.MERGED},
    ),
    Field(
        "allow_msg_ttl",
        BOOLEAN,
        "Accept a lifetime on single messages. It cannot be turned off.",
        since=V2_11,
        traits={Trait.ONE_WAY, Trait.ACTS_ON_STORED_HEADERS, Trait.ADMITS_A_HEADER},
    ),
    Field(
        "subject_delete_marker_ttl",
        DURATION,
        "How long to keep a marker for an expired subject.",
        since=V2_11,
        traits={Trait.PRIMARY_ONLY},
    ),
    Field(
        "allow_msg_counter",
        BOOLEAN,
        "Make every subject a counter. A change needs a recreate.",
        since=V2_12,
        traits={Trait.FIXED, Trait.BARS_FAILOVER},
    ),
    Field("allow_atomic", BOOLEAN, "Accept atomic batches.", since=V2_12, traits={Trait.PRIMARY_ONLY}),
    Field(
        "allow_msg_schedules",
        BOOLEAN,
        "Accept scheduled messages. It cannot be turned off.",
        since=V2_12,
        traits={Trait.ONE_WAY, Trait.ACTS_ON_STORED_HEADERS, Trait.BARS_FAILOVER},
    ),
    Field(
        "persist_mode",
        Choice(("default", "async")),
        "Whether to acknowledge before writing.",
        since=V2_12,
        omitted="default",
        traits={Trait.FIXED},
    ),
    Field("allow_batched", BOOLEAN, "Accept fast batches.", since=V2_14, traits={Trait.PRIMARY_ONLY}),
    _METADATA,
    _EXTRA,
)
# In a topology these two come from its links.
COPY_FIELDS = (
    Field(
        "mirror",
        SOURCE,
        "The stream to mirror. An empty map promotes a mirror to a plain stream.",
        traits={Trait.REMOVED_IF_EMPTY},
    ),
    Field("sources", ListOf(SOURCE), "The streams to source from.", traits={Trait.REMOVED_IF_EMPTY}),
)

CONSUMER_FIELDS = (
    _DESCRIPTION,
    Field(
        "deliver_policy",
        Choice(("all", "last", "new", "by_start_sequence", "by_start_time", "last_per_subject")),
        "Where a new consumer starts. It follows from opt_start_seq or opt_start_time if one is given.",
        traits={Trait.FIXED},
    ),
    Field("opt_start_seq", COUNT, "The first sequence to deliver.", traits={Trait.FIXED}),
    Field("opt_start_time", TIME, "The time of the first message to deliver.", traits={Trait.FIXED}),
    Field(
        "ack_policy",
        Choice(("explicit", "all", "none", "flow_control")),
        "How messages are acknowledged. A new consumer gets explicit. flow_control needs 2.14.",
        traits={Trait.FIXED},
    ),
    Field(
        "ack_wait",
        DURATION,
        "How long to wait for an answer before delivering again.",
        zero=None,
        traits={Trait.RESET_WITH_ACK_POLICY},
    ),
    Field("max_deliver", LIMIT, "The most deliveries of one message, or -1 for no limit.", zero=-1),
    Field("backoff", ListOf(DURATION), "The waits before each redelivery. The first replaces ack_wait."),
    Field("filter_subject", _OPTIONAL_SUBJECT, "Deliver only this subject. It replaces filter_subjects."),
    Field(
        "filter_subjects",
        ListOf(SUBJECT),
        "Deliver only these subjects. It replaces filter_subject.",
        traits={Trait.UNORDERED, Trait.REMOVED_IF_EMPTY},
    ),
    Field(
        "replay_policy",
        Choice(("instant", "original")),
        "Deliver at full speed, or at the pace of arrival.",
        traits={Trait.FIXED},
    ),
    Field("rate_limit_bps", COUNT, "The most bits per second to push.", traits={Trait.PUSH_ONLY}),
    Field("sample_freq", Parsed(_percentage, "percentage", ("string", "integer")), "The share of acks to sample."),
    Field(
        "max_waiting", COUNT, "The most pull requests that may wait.", zero=None, traits={Trait.FIXED, Trait.PULL_ONLY}
    ),
    Field(
        "max_ack_pending",
        LIMIT,
        "The most unanswered messages, or -1 for no limit.",
        zero=None,
        traits={Trait.RESET_WITH_ACK_POLICY},
    ),
    Field(
        "flow_control",
        BOOLEAN,
        "Pace a push consumer by its client. It needs idle_heartbeat.",
        traits={Trait.FIXED, Trait.PUSH_ONLY, Trait.RESET_WITH_ACK_POLICY},
    ),
    Field("headers_only", BOOLEAN, "Leave payloads out."),
    Field("max_batch", COUNT, "The largest batch that a pull may ask for.", traits={Trait.PULL_ONLY}),
    Field("max_expires", DURATION, "The longest that a pull may wait.", traits={Trait.PULL_ONLY}),
    Field("max_bytes", SIZE, "The most bytes that a pull may ask for.", traits={Trait.PULL_ONLY}),
    Field(
        "deliver_subject",
        Subject(wildcards=False, may_be_empty=True),
        "Push messages to this subject. Without one, clients pull; an empty text turns a push consumer into that.",
    ),
    Field("deliver_group", TEXT, "The queue group that shares pushed messages.", traits={Trait.PUSH_ONLY}),
    Field(
        "idle_heartbeat",
        DURATION,
        "How often an idle push consumer shows that it is alive.",
        traits={Trait.FIXED, Trait.PUSH_ONLY, Trait.RESET_WITH_ACK_POLICY},
    ),
    Field("inactive_threshold", DURATION, "Remove the consumer after it has been idle this long."),
    Field("num_replicas", Integer(0, 5), "How many nodes hold the consumer's state, or 0 to follow the stream."),
    Field("mem_storage", BOOLEAN, "Keep the consumer's state in memory.", traits={Trait.FIXED}),
    Field("pause_until", TIME, "Deliver nothing before this time. A time in the past resumes.", since=V2_11),
    Field("priority_groups", ListOf(NAME), "The groups that pulls may name.", since=V2_11, traits={Trait.PULL_ONLY}),
    Field(
        "priority_policy",
        Choice(("none", "overflow", "pinned_client", "prioritized")),
        "How pulls of a group are served. prioritized needs 2.12.",
        since=V2_11,
        omitted="none",
        traits={Trait.PULL_ONLY},
    ),
    Field(
        "priority_timeout",
        DURATION,
        "How long a pinned client may stay idle.",
        since=V2_11,
        zero=None,
        traits={Trait.PULL_ONLY},
    ),
    _METADATA,
    _EXTRA,
)
# Values that came later than their field.
CONSUMER_VALUES_SINCE = {("ack_policy", "flow_control"): V2_14, ("priority_policy", "prioritized"): V2_12}

OBJECT_STORE_FIELDS = (
    _DESCRIPTION,
    Field("ttl", DURATION, "How long to keep an entry, or 0 for no limit."),
    _MAX_BYTES,
    _STORAGE,
    _REPLICAS,
    _PLACEMENT,
    _COMPRESSION,
    _METADATA,
    _EXTRA,
)
KV_FIELDS = (
    Field("history", Integer(1, 64), "How many values to keep for each key. A new bucket keeps 1."),
    Field("max_value_size", SIZE, "The largest value to accept, or -1 for no limit."),
    Field("limit_marker_ttl", DURATION, "How long to keep a marker for an expired key. It needs 2.11."),
    _REPUBLISH,
    *OBJECT_STORE_FIELDS,
)

CONSENTS = ("recopy", "truncate", "recreate", "message_loss")
STATE = Field("state", Choice(("present", "absent")), "Whether it should exist. The default is present.")
ALLOW = Field(
    "allow",
    ListOf(Choice(CONSENTS)),
    "Consent, for this object alone, to copy history again (recopy), to delete stored messages (truncate), to be "
    "deleted and created anew (recreate), or to lose messages that were not delivered (message_loss).",
)
