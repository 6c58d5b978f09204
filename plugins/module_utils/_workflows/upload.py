"""Make a stream from a backup, with every consumer that the backup lists."""

from __future__ import annotations

import os
import time
from functools import partial

from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.uploads import Restore
from .._core.base.errors import Failure
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.nats.schema import JSON
from .._core.recovery import backups, carrying, uploading
from .._core.recovery.backups import Backup
from .._core.topology.objects import Address
from .run_plan import do
from .steps import read

# A cluster answers an upload before it has assigned the consumers that came with it.
_ASSIGNMENT_SECONDS = 5
_PAUSE_SECONDS = 0.25


def upload(dispatcher: Dispatcher, address: Address, backup: Backup, config: JSON) -> AccountSnapshot:
    """Upload a backup as a new stream, and create the backup's consumers that did not come with it.

    Returns a snapshot of the new stream and its consumers. An upload that fails leaves no stream.
    """
    work = Restore(config, backup.state, os.path.join(backup.directory, backups.DATA))
    (answer,) = dispatcher.run([Job(address.place, work)])
    if isinstance(answer, JobFailure):
        raise Failure(f"the backup in {backup.directory} could not be uploaded to {address}: {answer.message}")
    deadline = dispatcher.once(time.monotonic) + _ASSIGNMENT_SECONDS
    while True:
        account = read(dispatcher, address)
        lacking = uploading.consumers_to_create(backup, account.consumers.get(address.name, {}))
        if not lacking:
            return account
        if not account.clustered or dispatcher.once(time.monotonic) > deadline:
            do(dispatcher, address.place, *carrying.carry(address, account.streams[address.name]["config"], lacking))
            return read(dispatcher, address)
        dispatcher.once(partial(time.sleep, _PAUSE_SECONDS))
