"""What the two formats of a snapshot have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from ..._core.jetstream.sequences import Sequences
from ..._core.nats.schema import JSON
from ..._core.recovery.generations import Envelope
from .s2 import Writer


class Message(NamedTuple):
    """A message with its payload."""

    envelope: Envelope
    payload: bytes


class Archive(Protocol):
    """A snapshot's file, which may have been cut short."""

    def is_finished(self) -> bool:
        """Tell whether the server came to the end. It may report success although it gave up."""

    def sequences(self, held: Sequences) -> Sequences:
        """List the sequences of the file's messages, or at least of those that are in `held`.

        `held` are the sequences that the stream held after the snapshot.
        """

    def envelopes(self, wanted: Sequences) -> Iterator[Envelope]:
        """Read these messages, as far as the file has them, in order and without their payloads."""

    def rewrite(self, writer: Writer, kept: Sequences, added: Iterable[Message], state: JSON) -> None:
        """Write a snapshot with the file's messages among `kept`, and the `added` ones, which come in order."""
