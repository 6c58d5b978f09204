"""Fields that the server ties together: what it makes of one key because of another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..nats.fields import CONSUMER_FIELDS, Trait, names_with
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.objects import Stream
from . import sources


class Tie(NamedTuple):
    """While `cause` is set, the server gives `key` this `value`, whatever it is sent."""

    cause: str
    key: str
    value: Any


# The server checks a config before it seals it, so a seal's values are left for it to fill in.
_BY_SEALING = (
    Tie("sealed", "max_age", 0),
    Tie("sealed", "discard", "new"),
    Tie("sealed", "deny_delete", True),
    Tie("sealed", "deny_purge", True),
    Tie("sealed", "allow_rollup_hdrs", False),
)
_BY_FEATURES = (
    Tie("subject_delete_marker_ttl", "allow_msg_ttl", True),
    Tie("subject_delete_marker_ttl", "allow_rollup_hdrs", True),
    Tie("allow_msg_schedules", "allow_rollup_hdrs", True),
)
_PUSH_ONLY = names_with(Trait.PUSH_ONLY, CONSUMER_FIELDS)
_PULL_ONLY = names_with(Trait.PULL_ONLY, CONSUMER_FIELDS)
_RESET_WITH_ACK_POLICY = names_with(Trait.RESET_WITH_ACK_POLICY, CONSUMER_FIELDS)


def of_stream(config: JSON, local_origin: JSON | None) -> Iterator[Tie]:
    """The ties in force. `local_origin` is the config of a mirror's origin in the same account."""
    found = [tie for tie in _BY_FEATURES + _BY_SEALING if config.get(tie.cause)]
    if local_origin is not None:
        found.append(
            Tie("a mirror of a stream in its account", "mirror_direct", bool(local_origin.get("allow_direct")))
        )
    yield from {tie.key: tie for tie in found}.values()


def as_sent(config: JSON) -> JSON:
    """The config with what its features bring along, which not every version adds by itself."""
    if config.get("sealed"):
        return config
    return {**config, **{tie.key: tie.value for tie in _BY_FEATURES if config.get(tie.cause)}}


def settled_stream(stream: Stream, config: JSON) -> JSON:
    """Follow the declared keys through to the undeclared ones that could not stay as they are."""
    if 0 < config.get("max_age", 0) < config.get("duplicate_window", 0) and "duplicate_window" not in stream.config:
        config["duplicate_window"] = config["max_age"]
    idle = derived_names.idle_subject(stream.address.name)
    if config.get("mirror") and not stream.config.get("subjects"):
        config.pop("subjects", None)
    elif sources.of(config) and config.get("subjects") == [idle]:
        del config["subjects"]
    elif (
        not sources.of(config) and not config.get("subjects") and {"sources", "mirror", "subjects"} & set(stream.config)
    ):
        config["subjects"] = stream.defaults.get("subjects", [idle])
    if "mirror" in stream.config and not config.get("mirror") and "mirror_direct" not in stream.config:
        config.pop("mirror_direct", None)
    return config


def settled_consumer(config: JSON, before: JSON, declared: JSON) -> JSON:
    """The config less the undeclared keys that belong to what the consumer no longer is."""
    stale: set[str] = set()
    for key, policy in (("opt_start_seq", "by_start_sequence"), ("opt_start_time", "by_start_time")):
        if declared.get("deliver_policy", policy) != policy:
            stale.add(key)
    if config["ack_policy"] != before["ack_policy"]:
        stale.update(_RESET_WITH_ACK_POLICY)
    if bool(config.get("deliver_subject")) != bool(before.get("deliver_subject")):
        stale.update(_PULL_ONLY if config.get("deliver_subject") else _PUSH_ONLY)
    if declared.get("priority_policy", "pinned_client") != "pinned_client":
        stale.add("priority_timeout")
    if declared.get("priority_policy") == "none" or declared.get("priority_groups") == []:
        stale |= {"priority_groups", "priority_policy", "priority_timeout"}
    settled = {key: value for key, value in config.items() if key in declared or key not in stale}
    if settled.get("backoff") and "ack_wait" not in declared:
        settled["ack_wait"] = settled["backoff"][0]
    return settled
