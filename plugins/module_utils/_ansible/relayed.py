"""The classes that travel between the controller and a site that runs its client on a host."""

from __future__ import annotations

from .._client import canaries, digests, tails, watching
from .._client.dispatch import HANDLERS, Job, JobFailure
from .._core.cluster import state
from .._core.cluster.settling import Awaited
from .._core.history.trail import Found, Jump, Lookup, Message, Tracked, Trail
from .._core.jetstream import warrants
from .._core.jetstream.object_stores import CopyContents, Description, OriginContents, Upload
from .._core.jetstream.sequences import Held, Sequences
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.jetstream.work import Lease
from .._core.nats.endpoint import Endpoint, Login
from .._core.nats.versions import Version
from .._core.planning.plan import Step
from .._core.recovery.tails import Envelope, TailProgress, TailRules, Whole
from .._core.topology.objects import Place
from .._core.verify.comparison import Digested
from .._core.verify.evidence import Peeked, Watched
from .._core.verify.probes import Control, Questioned, RequestProbe
from .._host.resident_client import Reply, Round

REQUESTS = (
    *HANDLERS,
    Round,
    Job,
    Place,
    Endpoint,
    Login,
    Step,
    RequestProbe,
    Control,
    Questioned,
    watching.Peek,
    Tracked,
    Lookup,
    Message,
    Whole,
    TailProgress,
    TailRules,
    Lease,
    Awaited,
    *warrants.KINDS,
)
ANSWERS = (
    Reply,
    JobFailure,
    AccountSnapshot,
    Version,
    canaries.Heard,
    Watched,
    Peeked,
    Trail,
    Jump,
    Message,
    Found,
    digests.Window,
    Digested,
    Held,
    CopyContents,
    OriginContents,
    Description,
    Upload,
    Sequences,
    Envelope,
    Whole,
    TailProgress,
    tails.Republished,
    *state.CLASSES,
)
