"""How the server tells one source of a stream from another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..nats.schema import JSON
from ..topology.derived_names import idle_subject, server_hash

HEADER = "Nats-Stream-Source"


def of(config: Mapping[str, Any]) -> list[JSON]:
    """The mirror or the sources, from a stream's config or from its info."""
    return [config["mirror"]] if config.get("mirror") else list(config.get("sources") or ())


def with_only(config: JSON, kept: list[JSON]) -> JSON:
    """The config with these sources. A stream that is left with no feed would otherwise capture its own name."""
    subjects = config.get("subjects") or ([] if kept else [idle_subject(config["name"])])
    return {**config, "sources": kept, "subjects": subjects}


def without(some: Iterable[JSON], others: Iterable[JSON]) -> list[JSON]:
    gone = set(map(fingerprint, others))
    return [source for source in some if fingerprint(source) not in gone]


def api_prefix(source: Mapping[str, Any]) -> str:
    return str((source.get("external") or {}).get("api") or "")


def durable_of(source: Mapping[str, Any]) -> str:
    return str((source.get("consumer") or {}).get("name") or "")


def same_origin(candidates: Iterable[JSON], source: Mapping[str, Any]) -> list[JSON]:
    return [one for one in candidates if one["name"] == source["name"] and api_prefix(one) == api_prefix(source)]


def identity(source: Mapping[str, Any]) -> str:
    """The server resumes a source only while this stays the same. After any change, it copies from the start."""
    name = source["name"]
    if source.get("external") is not None:
        name += ":" + server_hash(api_prefix(source))
    if durable_of(source):
        name += ":C=" + server_hash(durable_of(source))
    transforms = source.get("subject_transforms") or [{"src": source.get("filter_subject")}]
    return " ".join([name, *("\f".join(t.get(side) or ">" for t in transforms) for side in ("src", "dest"))])


def identities(source: Mapping[str, Any]) -> tuple[str, str]:
    """Those under which a source's messages arrive: a durable that took over goes on with the same history."""
    return identity(source), identity({**source, "consumer": None})


def fingerprint(source: Mapping[str, Any]) -> str:
    return server_hash(identity(source))


def summary(config: Mapping[str, Any]) -> str:
    """A short text that changes whenever a source comes or goes."""
    return server_hash(" ".join(sorted(map(identity, of(config)))))


def read_header(value: str) -> tuple[str, int, str]:
    """The source's identity, the origin sequence and, from 2.15, the origin's life, in a copied message's header."""
    words = value.split(" ")
    if len(words) < 4 or not words[1].isdigit():
        return "", 0, ""
    return " ".join((words[0], words[2], words[3])), int(words[1]), words[5] if words[5:] else ""


def life_of(info: Mapping[str, Any]) -> str:
    """What a header says of the messages that come from this stream."""
    return server_hash(info["created"])


def state_of(info: Mapping[str, Any], source: Mapping[str, Any]) -> JSON | None:
    """The entry of a stream's info that reports on this source of its config."""
    candidates = same_origin(of(info), source)
    unnamed = identity({**source, "consumer": None})
    return next((state for state in candidates if len(candidates) == 1 or identity(state) == unnamed), None)


def single_filter(source: Mapping[str, Any]) -> str:
    """The filter that the server puts into its create request's subject, which it does only if there is exactly one."""
    transforms = list(source.get("subject_transforms") or ())
    return str(source.get("filter_subject") or (transforms[0].get("src") or "" if len(transforms) == 1 else ""))


def request_subject(source: Mapping[str, Any]) -> str:
    """The pattern of the request with which this source starts."""
    if durable_of(source):
        return f"{api_prefix(source)}.CONSUMER.RESET.{source['name']}.{durable_of(source)}"
    tail = f".*.{single_filter(source)}" if single_filter(source) else ""
    return f"{api_prefix(source)}.CONSUMER.CREATE.{source['name']}{tail}"
