"""End a workflow at one of its writes, as a killed run would."""

import contextlib

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._client.read_account import Steps
from ansible_collections.leafwright.nats.plugins.module_utils._client.tails import Republish
from ansible_collections.leafwright.nats.plugins.module_utils._client.uploads import Restore
from ansible_collections.leafwright.nats.plugins.module_utils._client.writing import Pad, RememberIds
from ansible_collections.leafwright.nats.plugins.module_utils._workflows import leases


class _Killed(BaseException):
    pass


def is_killed(work, after_writes):
    """Do the work up to that many rounds of writes. False if it needed no more."""
    return _is_killed(work, after_writes, (Steps, Restore, Pad, Republish, RememberIds))


def is_killed_at_upload(work):
    """Do a restore up to where the old stream is deleted and the new one does not exist yet."""
    return _is_killed(work, 0, Restore)


def _is_killed(work, rounds, kinds):
    original, left = Dispatcher.run, [rounds]

    def run(self, jobs, hold=None):
        if any(isinstance(job.work, kinds) for job in jobs):
            left[0] -= 1
            if left[0] < 0:
                raise _Killed
        return original(self, jobs, hold)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(_Killed):
        patch.setattr(Dispatcher, "run", run)
        # The next run has to wait for the lease that this one leaves behind.
        patch.setattr(leases, "SECONDS", 4)
        work()
        return False
    return True
