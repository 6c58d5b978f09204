"""Turn grants into harmless messages that show whether a subject crosses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Union

from ..nats import subject_table, subjects
from ..topology import derived_names
from ..topology.objects import Place

if TYPE_CHECKING:
    from ..grants.expand import Grant

CROSSES, BLOCKED, UNKNOWN = "crosses", "blocked", "unknown"
# An API request that arrives, but whose reply does not come back.
UNANSWERED = "unanswered"
# A pull or a call that arrives, but gets only one reply back.
ONE_REPLY = "one_reply"
# A call that arrives, with nothing to show whether more than one reply comes back.
UNCOUNTED = "uncounted"
# A probe that did not arrive through a leaf, and no control after it either: it may still be queued behind data.
SILENT = "silent"
# The same, on a leaf through which nothing at all has come.
DARK = "dark"

# How a canary shows that its subject crosses: as a message, as a trace into an import, which is delivered to nobody, or
# as the receiver's subscription, which a leaf connection carries only if it would carry the message.
MESSAGE, TRACE, INTEREST = "message", "trace", "interest"


class Canary(NamedTuple):
    """Published in one account and listened for in the next.

    With `echo`, the listener must get two replies back. Where a message would be acted on, the `method` sends none.
    `peer` is then the server that has to show interest, if not any leaf connection will do.
    `clusters` are those to which sender and receiver connect, where that matters.
    """

    sender: Place
    sent: str
    receiver: Place
    heard: str
    echo: bool = False
    method: str = MESSAGE
    peer: str = ""
    clusters: tuple[str, str] = ("", "")


class Questioned(NamedTuple):
    """The sender's part in a canary that is no message."""

    name: str
    subject: str
    method: str
    peer: str


class Control(NamedTuple):
    """A second message on a grant that works, which is listened for only once the canary `after` has been heard."""

    leaf: str
    after: str
    subject: str


class RequestProbe(NamedTuple):
    """For a boundary whose other side has no login: a malformed API request, or a trace that delivers nothing.

    A trace counts only if one for `control`, an API subject of the same link, is seen to pass an import.
    """

    sender: Place
    subject: str
    reply: str = ""
    control: str = ""
    cluster: str = ""


Probe = Union[Canary, RequestProbe]


def payload(subject: str) -> bytes:
    """Something that the server turns down. An empty body would reset a durable, acknowledge, or pull a message."""
    return b"{}" if ".CONSUMER.CREATE." in subject else b"{"


@dataclass(frozen=True)
class Prober:
    """`word` stands in for wildcards. `domain_of` gives a site's domain as its server reports it.

    `for_controls` avoids the subjects that a running consumer listens on.
    """

    word: str
    domain_of: Callable[[str], str]
    for_controls: bool = False

    def canary(self, grant: Grant) -> Canary | None:
        """None where a listener would start real delivery."""
        origin_side, copy_side, leaf = grant.boundary
        if grant.need.purpose == "delivery" and not grant.subject.endswith(">"):
            return None
        ours, theirs = self.sample(grant, grant.subject), self.sample(grant, grant.copy_side_subject)
        if grant.need.is_acted_on and leaf:
            return Canary(copy_side, theirs, origin_side, theirs, method=INTEREST)
        if grant.need.is_acted_on:
            return Canary(copy_side, theirs, copy_side, "", method=TRACE)
        if leaf and origin_side == grant.wiring.origin.place and "{api}" in grant.need.template:
            # The origin's server maps its domain's prefix to $JS.API as the request comes in.
            ours = subject_table.API + ours[ours.index(".API") + len(".API") :]
        if grant.need.toward_origin:
            return Canary(copy_side, theirs, origin_side, ours, echo=grant.need.many_replies and not leaf)
        return Canary(origin_side, ours, copy_side, theirs)

    def question(self, grant: Grant, request: Grant) -> RequestProbe | None:
        """`request` is the link's create or reset at the same boundary."""
        copy_side, purpose = grant.boundary.copy_side, grant.need.purpose
        asked = self.sample(request, request.copy_side_subject)
        reply = self._source_reply(grant)
        if purpose in ("create", "reset", "delete"):
            return RequestProbe(copy_side, self.sample(grant, grant.copy_side_subject), reply)
        if purpose == "reply":
            return RequestProbe(copy_side, asked, reply)
        if purpose == "flow_control" and not grant.boundary.leaf:
            return RequestProbe(copy_side, self.sample(grant, grant.copy_side_subject), control=asked)
        return None

    def sample(self, grant: Grant, pattern: str) -> str:
        """A subject of the shape that the server really sends, so that a narrower hand-written grant passes it."""
        need, wiring = grant.need, grant.wiring
        if need.form == "v2":
            tokens = pattern.split(".")
            account = self.word if self.for_controls else derived_names.server_hash(wiring.origin.account)
            tokens[2:4] = [self.domain_of(wiring.origin.site) or "_", account]
            pattern = ".".join(tokens)
        elif pattern.startswith("$JSC.R."):
            return self._source_reply(grant)
        elif need.purpose == "api":
            pattern = pattern.removesuffix(">") + "CONSUMER.MSG.NEXT.*.*"
        elif pattern.endswith(">") and (need.form == "filtered" or need.purpose != "delivery"):
            pattern = pattern.removesuffix(">") + "*.*"
        return subjects.example(pattern, self.word)

    def _source_reply(self, grant: Grant) -> str:
        wiring = grant.wiring
        if not wiring.narrow_reply:
            return f"$JSC.R.{self.word}"
        second = [*wiring.api_prefix.split("."), "_"][1]
        consumer = subjects.example(wiring.consumer, self.word)
        account = derived_names.server_hash(wiring.target.account)
        return f"$JSC.R.{second}.{account}.{wiring.origin.name}.{consumer}.{self.word}"
