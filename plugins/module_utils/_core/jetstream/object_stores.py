"""How clients lay out an object store in its stream, and what is read from one to find its orphaned chunks.

An upload writes its chunks to a subject of their own, and then a description that names that subject. To replace or
delete an object, a client writes a new description and purges the old chunks. A link copies the description, but not
the purge.
"""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from ..topology.objects import BUCKET_PREFIX

# Stands for every chunk subject, where a description cannot be read.
ANY_CHUNKS = ">"


class Upload(NamedTuple):
    """The chunks on one subject of a copy."""

    subject: str
    chunks: int
    size: int
    # The last chunk's sequence in the copy, and in the origin.
    last_seq: int
    origin_seq: int
    # The `origin_key` of each source that has brought a chunk. It is empty in a mirror, and for a client's own chunk.
    origins: tuple[str, ...]


class Description(NamedTuple):
    """Where an object's description lies in a copy, and where it lay in the origin."""

    seq: int
    origin_seq: int


class CopyContents(NamedTuple):
    """What a copy held up to `last_seq`, in the life that began at `life`. `sources` is the summary of its sources."""

    life: str
    sources: str
    last_seq: int
    uploads: tuple[Upload, ...]
    # The chunk subjects of the objects that clients can get from the copy.
    in_use: tuple[str, ...]
    # By `origin_key`, the newest description that has come from there.
    newest: dict[str, Description]


class OriginContents(NamedTuple):
    """Which of a copy's chunk subjects its origin no longer has."""

    lacking: tuple[str, ...]
    # The origin's last sequence before it was asked for those.
    last_seq: int
    # Afterwards: its first sequence, and that of its newest description, which is 0 if it has none.
    first_seq: int
    described_to: int


def chunks_of(stream: str) -> str:
    return f"{_root(stream)}.C.>"


def descriptions_of(stream: str) -> str:
    return f"{_root(stream)}.M.>"


def is_chunk_subject(stream: str, subject: str) -> bool:
    """Whether a client could have made this subject. A purge would read any other character in it as a wildcard."""
    return bool(re.fullmatch(rf"{re.escape(_root(stream))}\.C\.[A-Za-z0-9_-]+", subject))


def chunks_named_by(stream: str, description: bytes) -> str:
    """The chunk subject that a description names. It is empty for a deleted object."""
    try:
        fields = json.loads(description)
    except ValueError:
        return ANY_CHUNKS
    if not isinstance(fields, dict):
        return ANY_CHUNKS
    if fields.get("deleted") is True:
        return ""
    return f"{_root(stream)}.C.{fields['nuid']}" if isinstance(fields.get("nuid"), str) else ANY_CHUNKS


def origin_key(identity: str) -> str:
    """The part of a source's identity that names its origin. It stays when the source gets a durable, or is moved."""
    return identity.partition(" ")[0].partition(":C=")[0]


def _root(stream: str) -> str:
    return f"$O.{stream.removeprefix(BUCKET_PREFIX['object'])}"
