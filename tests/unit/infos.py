"""What a server says of streams and consumers, and what a backup says of itself, as plain data."""

import json

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.sequences import Held, Sequences
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.backups import Backup
from tests.support.stored import DEFAULTS, stamp

CONFIG = {**DEFAULTS, "max_msgs_per_subject": -1, "num_replicas": 1}
VERSION = Version(2, 14, 6)


def as_answered(info):
    """The info after its way through JSON, so that it shares no object with the code under test."""
    return json.loads(json.dumps(info))


def span(first, last):
    return list(range(first, last + 1))


def stream(name="ALL", holds=range(1, 11), created=0, marks=None, state=None, **config):
    """A stream's info. Message number N has 100 bytes, and was stored at second N."""
    holds = list(holds)
    first, last = (holds[0], holds[-1]) if holds else (0, 0)
    counted = {"messages": len(holds), "bytes": 100 * len(holds), "first_seq": first, "last_seq": last}
    counted.update(first_ts=stamp(first), last_ts=stamp(last), consumer_count=0)
    if holds and last - first + 1 > len(holds):
        counted["num_deleted"] = last - first + 1 - len(holds)
    config = {"name": name, **CONFIG, **config, "metadata": dict(marks or {})}
    return as_answered({"config": config, "created": stamp(created), "state": {**counted, **(state or {})}})


def held(holds, **options):
    return Held(stream(holds=holds, **options), Sequences.of(holds))


def consumer(name="billing", delivered=0, floor=None, waiting=0, **config):
    """A durable's info. `waiting` counts the deliveries that are not acknowledged."""
    return {
        "name": name,
        "config": as_answered({"durable_name": name, "ack_policy": "explicit", **config}),
        "delivered": {"stream_seq": delivered, "consumer_seq": delivered},
        "ack_floor": {"stream_seq": delivered if floor is None else floor},
        "num_ack_pending": waiting,
        "num_pending": 0,
    }


def account(*streams, consumers=(), noted=None, version=VERSION, name="ALL", **others):
    """An account with these streams. `consumers` and the unfinished work that is `noted` belong to stream `name`."""
    record = stream(holds=(), marks={ownership.WORK_UNFINISHED: json.dumps(noted)})
    return AccountSnapshot(
        version,
        streams={info["config"]["name"]: info for info in streams if info},
        consumers={name: {one["name"]: one for one in consumers}} if consumers else {},
        work={name: record} if noted else {},
        **others,
    )


def backup(info=None, sha256="abc", is_archive=False, **manifest):
    info = info or stream()
    return Backup("backups/ALL", info["config"], info["state"], sha256, is_archive, True, manifest)
