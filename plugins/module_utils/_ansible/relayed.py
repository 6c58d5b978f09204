"""The classes that travel between the controller and a site that runs its client on a host."""

from __future__ import annotations

from .._client import canaries, watching
from .._client.dispatch import HANDLERS, Job, Trouble
from .._core.access import Endpoint, Login
from .._core.history.trail import Found, Jump, Lookup, Message, Tracked, Trail
from .._core.jetstream.live import Live
from .._core.jetstream.plan import Step
from .._core.objects import Place
from .._core.verify.evidence import Peeked, Watched
from .._core.verify.probes import Control, Question
from .._core.versions import Version

REQUESTS = (*HANDLERS, Job, Place, Endpoint, Login, Step, Question, Control, watching.Peek, Tracked, Lookup, Message)
ANSWERS = (Trouble, Live, Version, canaries.Heard, Watched, Peeked, Trail, Jump, Message, Found)
