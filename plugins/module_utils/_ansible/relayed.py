"""The classes that travel between the controller and a site that runs its client on a host."""

from __future__ import annotations

from .._client import canaries, watching
from .._client.dispatch import HANDLERS, Job, Trouble
from .._core.access import Endpoint, Login
from .._core.jetstream.live import Live
from .._core.jetstream.plan import Step
from .._core.objects import Place
from .._core.verify.evidence import Peeked, Watched
from .._core.verify.probes import Question
from .._core.versions import Version

REQUESTS = (*HANDLERS, Job, Place, Endpoint, Login, Step, Question, watching.Peek)
ANSWERS = (Trouble, Live, Version, canaries.Heard, Watched, Peeked)
