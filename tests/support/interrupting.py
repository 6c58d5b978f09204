"""End a workflow at one of its writes, as a killed run would."""

import contextlib

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._client.read_account import Steps
from ansible_collections.leafwright.nats.plugins.module_utils._client.tails import Republish
from ansible_collections.leafwright.nats.plugins.module_utils._client.uploads import Restore
from ansible_collections.leafwright.nats.plugins.module_utils._client.writing import Pad, RememberIds


class _Killed(BaseException):
    pass


def is_killed(work, after_writes):
    """Do the work up to that many rounds of writes. False if it needed no more."""
    original, left = Dispatcher.run, [after_writes]

    def run(self, jobs, hold=None):
        if any(isinstance(job.work, (Steps, Restore, Pad, Republish, RememberIds)) for job in jobs):
            left[0] -= 1
            if left[0] < 0:
                raise _Killed
        return original(self, jobs, hold)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(_Killed):
        patch.setattr(Dispatcher, "run", run)
        work()
        return False
    return True
