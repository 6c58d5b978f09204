"""What a standby link asks of its two streams, and what moves with its primary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..base import units
from ..base.errors import Problems
from ..nats.fields import STREAM_FIELDS, Trait, names_with
from ..nats.schema import JSON
from .model import Link
from .objects import Address, Consumer, Stream

OF_THE_PRIMARY = names_with(Trait.PRIMARY_ONLY, STREAM_FIELDS)
_NOT_ON_A_LINK = (
    *("filter_subjects", "subject_transforms", "start_sequence", "start_time"),
    *("durable", "api_prefix", "deliver_prefix", "on_change"),
)
_NOT_ON_A_STREAM = names_with(Trait.BARS_FAILOVER, STREAM_FIELDS)
_FOR_PUBLISHERS = sorted(names_with(Trait.ADMITS_A_HEADER, STREAM_FIELDS))
_WINDOW = "duplicate_window"
# The server's own default for a stream that is no mirror.
_DUPLICATE_WINDOW = 120 * units.SECOND


def check_declaration(path: str, given: JSON, origin: Stream, copy: Stream, is_fleet: bool, problems: Problems) -> bool:
    known = len(problems)
    if is_fleet or len(given["to"]) > 1:
        problems.add(f"{path}.mode", "a standby link joins two single streams. Name one copy, and no fleet.")
    for key in (key for key in _NOT_ON_A_LINK if key in given):
        problems.add(
            f"{path}.{key}",
            "a standby is a whole mirror that can run either way, so it has no such setting. Remove it.",
        )
    if origin.bucket and origin.address.name != copy.address.name:
        problems.add(f"{path}.to", "clients find a bucket by its name, so its standby needs the same one.")
    for stream in (origin, copy) if given.get("state") != "absent" else ():
        if stream.retention != "limits":
            problems.add(
                f"{stream.path}.retention", f"{path} makes this a mirror at times, so it needs limits retention."
            )
        if not stream.managed:
            problems.add(f"{stream.path}.managed", f"{path} has to change this at a failover. Remove the key.")
        for key in (key for key in _NOT_ON_A_STREAM if stream.config.get(key)):
            problems.add(f"{stream.path}.{key}", f"this cannot be carried through a failover of {path}. Remove it.")
    for key in (key for key in OF_THE_PRIMARY if copy.config.get(key)):
        problems.add(copy.path_of(key), f"this moves with the primary of {path}. Declare it on {origin.path}.")
    for key in (key for key in _FOR_PUBLISHERS if bool(origin.config.get(key)) != bool(copy.config.get(key))):
        # The standby of a bucket inherits this one, and a plan warns of a standby that lacks it.
        is_inherited = key == "allow_msg_ttl" and origin.is_bucket_to_clients and key not in copy.config
        if not is_inherited:
            problems.warn(path, f"only one end has {key}. As the primary, the other turns away messages that need it.")
    return len(problems) == known


def with_roles(origin: Stream, copy: Stream, primary: Address) -> tuple[Stream, Stream]:
    """Both streams as they are to be."""
    if primary == copy.address:
        moving = {key: origin.config[key] for key in (*OF_THE_PRIMARY, _WINDOW) if key in origin.config}
        staying = {key: value for key, value in origin.config.items() if key not in (*moving, "first_seq")}
        return _as_mirror(replace(origin, config=staying), origin), replace(copy, config={**moving, **copy.config})
    return origin, _as_mirror(copy, origin)


def moved_consumer(consumer: Consumer, primary: Stream) -> Consumer:
    """The consumer at the other end, where it can have no more replicas than that stream has."""
    replicas = primary.config.get("num_replicas", 1)
    config = {**consumer.config}
    if config.get("num_replicas", 0) > replicas:
        del config["num_replicas"]
    return replace(consumer, stream=primary.address, config=config)


def duplicate_window(config: JSON) -> int:
    """For how long a stream with this config remembers message ids, once it is no mirror."""
    return int(config.get(_WINDOW) or min(_DUPLICATE_WINDOW, config.get("max_age") or _DUPLICATE_WINDOW))


def _as_mirror(stream: Stream, origin: Stream) -> Stream:
    """A mirror that has a duplicate window knows its ids when it is promoted. A cluster's may drop the setting."""
    window = min(duplicate_window(origin.config), stream.config.get("max_age") or duplicate_window(origin.config))
    return replace(stream, defaults={**stream.defaults, _WINDOW: window})


def with_suspended(
    links: Sequence[Link], standbys: Sequence[tuple[Address, Address, Address]], problems: Problems
) -> list[Link]:
    """The links into a standby link's origin wait while that is the mirror."""
    uses = Counter(end for origin, copy, _primary in standbys for end in (origin, copy))
    primaries = {origin: primary for origin, _copy, primary in standbys}
    checked = []
    for link in links:
        if link.standby and max(uses[link.origin], uses[link.copy]) > 1:
            problems.add(link.path, "a stream can be an end of one standby link only. Make the other a plain mirror.")
        elif not link.standby and not link.absent and link.copy in uses:
            if link.copy not in primaries or link.mirror:
                problems.add(
                    link.path, f"{link.copy} is a standby link's, so only a source into that link's origin can feed it."
                )
            elif link.kind == "managed":
                problems.add(
                    f"{link.path}.consumer", "the server would delete its own consumer at a failover. Use durable."
                )
            link = replace(link, suspended=primaries.get(link.copy) != link.copy)
        checked.append(link)
    return checked
