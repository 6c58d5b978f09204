"""Every name that the collection leaves on a server. These are a stored format: a change needs a migration."""

from __future__ import annotations

import hashlib
import re

from .objects import Address, Place

_UNUSED = "_LEAFWRIGHT.resumed."
_WORK, _TRIAL, _READER = "_LEAFWRIGHT_WORK_", "_LEAFWRIGHT_TRIAL_", "_LEAFWRIGHT_READER_"
_BASE62 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def server_hash(text: str) -> str:
    """The server's own short hash, which it puts into v2 subjects and Nats-Stream-Source headers."""
    return "".join(_BASE62[byte % 62] for byte in hashlib.sha256(text.encode()).digest()[:8])


def token(host: str) -> str:
    """A host's name as one subject token, for a fleet member's site and domain."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", host)


def domain_prefix(domain: str) -> str:
    return f"$JS.{domain}.API"


def import_prefix(origin: Place, target: Place) -> str:
    """Where an import puts the origin's API. Another site may have an account of the same name, so it is named."""
    return f"ACC.{origin.account}.API" if origin.site == target.site else f"ACC.{origin.site}.{origin.account}.API"


def deliver_subject(origin: Address, copy: Address) -> str:
    """A durable's deliver subject, and the deliver prefix of the other two kinds."""
    return ".".join(("DELIVER", *copy, *origin))


def durable_name(origin: Address, copy: Address) -> str:
    """It tells the origin's owner where messages go. The hash keeps flow control of same-named origins apart."""
    return f"{token('_'.join(copy))[:54]}_{server_hash(f'{origin} {copy}')}"


def inbox_prefix(reader: Place) -> str:
    return f"_INBOX_{reader.site}.{reader.account}"


def app_inbox_prefix(home: Place, app: str) -> str:
    """An app's inbox prefix lies under its account's, which is the one that crosses a leaf."""
    return f"{inbox_prefix(home)}.{app}"


def app_user(app: str, tag: str) -> str:
    """A server refuses one name with two passwords, so each login of an app has a tag of its own."""
    return f"app-{app}-{tag}"


def push_prefix(origin: Place, reader: Place) -> str:
    """Where a reader that creates its own push consumers has them deliver."""
    return ".".join(("PUSH", *reader, *origin))


def idle_subject(stream: str) -> str:
    """The subject of a copy without a link. Left with none, the server would make it capture its own name."""
    return f"_LEAFWRIGHT.unlinked.{stream}"


def tail_prefix(stream: str) -> str:
    """Under this, a new primary takes what the old one had not sent. It stores each message under its own subject."""
    return f"_LEAFWRIGHT.tail.{stream}"


def work_record(stream: str) -> str:
    """The empty stream that holds the lease on this stream, and a note of unfinished work on it."""
    return f"{_WORK}{server_hash(stream)}"


def trial_name(original: str) -> str:
    """The stand-in that tries a stream's or a consumer's new settings."""
    return f"{_TRIAL}{server_hash(original)}"


def reader_name(word: str) -> str:
    """A consumer that reads a stream once, and is then removed."""
    return f"{_READER}{word}"


def is_scratch(name: str) -> bool:
    """Whether a stream or consumer is one of the three above."""
    return name.startswith((_WORK, _TRIAL, _READER))


def placeholder_for(consumer: str) -> str:
    """A consumer that keeps an interest stream's messages while another is replaced."""
    return f"{consumer}_placeholder"


def unused_subject(number: int, longer_than: int) -> str:
    """A filter that nothing is published on. It has more dots than its neighbours, so that no `*` of theirs fits it."""
    return f"{_UNUSED}{number}" + "._" * max(longer_than - 1, 0)


def is_unused_subject(subject: str) -> bool:
    return subject.startswith(_UNUSED)


def account_user(place: Place) -> str:
    return f"leafwright-{place.account}"


def leaf_user(place: Place) -> str:
    return f"leaf-{place.site}.{place.account}"


def leaf_creds_file(config_file: str, place: Place) -> str:
    return f"{config_file}.{leaf_user(place)}.creds"


ROUTE_USER = "route"
# A JWT reads an empty allow list as everything, and a leaf's deny of all subscriptions stops its publishing too.
NOTHING = "_LEAFWRIGHT.nothing"
