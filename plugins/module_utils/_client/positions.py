"""Find how far a copy has come in each origin's sequence."""

from __future__ import annotations

from collections.abc import Collection

from .._core.jetstream import sources
from .._core.shapes import JSON
from .connection import IN_FLIGHT, together
from .jetstream import JetStream, Stored


async def last_copied(api: JetStream, info: JSON, identities: Collection[str], most: int) -> dict[str, tuple[int, str]]:
    """The origin sequence and the digest of each source's newest message, looking back over `most` messages.

    A source has position 0 if the copy is whole and holds nothing of it. Where that is not certain, it is left out.
    """
    state, name = info["state"], info["config"]["name"]
    found: dict[str, tuple[int, str]] = {}
    last, size = state["last_seq"], 1
    floor = max(state["first_seq"], last - most + 1, 1)
    while last >= floor and len(found) < len(identities) and state["messages"]:
        batch = range(last, max(last - size, floor - 1), -1)
        messages: list[Stored | None] = await together(api.message(name, {"seq": sequence}) for sequence in batch)
        for message in filter(None, messages):
            identity, position, _life = sources.read_header(message.headers.get(sources.HEADER, ""))
            if identity in identities:
                found.setdefault(identity, (position, message.digest))
        last, size = last - size, min(size * 4, IN_FLIGHT)
    if last < 1 and state["messages"] == state["last_seq"]:
        return {identity: found.get(identity, (0, "")) for identity in identities}
    return found
