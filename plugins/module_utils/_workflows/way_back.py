"""Save a stream before it is deleted to be replaced, and put it back if the replacement fails.

A stream is also saved before a move in which its server may lose it.
"""

from __future__ import annotations

import os
import secrets
import shutil
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from .._client.dispatch import Dispatcher
from .._core.base.errors import Failure
from .._core.history.outcome import messages
from .._core.jetstream.ownership import Replacement
from .._core.jetstream.snapshot import AccountQuery
from .._core.jetstream.warrants import FromBackup
from .._core.nats.schema import JSON
from .._core.recovery import backups, detaching, uploading
from .._core.recovery.backups import Backup
from .._core.topology.model import Topology
from .._core.topology.objects import Address
from .backup import save_copy
from .run_plan import do
from .steps import detach_copies, read
from .upload import upload

# A stream's name has no dot, so none of these is another stream's directory.
_DELETED = ".deleted-"
_MOVED = ".moved-"
_SWITCHED = ".switched"


class WayBack:
    """Saves streams in directories under `root` during one run, and puts them back.

    Without a root, it saves nothing.
    """

    def __init__(self, topology: Topology, dispatcher: Dispatcher, root: str | None) -> None:
        self._topology = topology
        self._dispatcher = dispatcher
        self._root = root
        self.warnings: list[str] = []

    @property
    def is_on(self) -> bool:
        return self._root is not None

    def save(self, address: Address, config: JSON) -> Backup | None:
        """Save a closed stream that is about to be deleted. `config` is the one with which it would be put back."""
        return self._save(address, config, _DELETED, "deleted")

    def save_before_move(self, address: Address) -> Backup | None:
        """Save a stream as it is. It goes on taking publishes, which the saved copy will lack."""
        return self._save(address, None, _MOVED, "moved")

    def _save(self, address: Address, config: JSON | None, suffix: str, fate: str) -> Backup | None:
        if self._root is None:
            return None
        account = read(self._dispatcher, address)
        info = account.streams[address.name]
        if fault := backups.snapshot_fault(info, account.version):
            if info["state"]["messages"]:
                self.warnings.append(f"{address} is not saved before it is {fate}: {fault}.")
            return None
        directory = os.path.join(self._root, *address) + suffix + self._dispatcher.once(_unique_stamp)
        try:
            return save_copy(self._dispatcher, address, account, directory, config or info["config"], {})
        except Failure as failure:
            raise Failure(
                f"{address} could not be saved, so it was not {fate}: {failure} To go on without a copy, set "
                "nats_backup_before_delete: false."
            ) from None

    def keep(self, address: Address, saved: Backup | None, is_held_elsewhere: bool = False) -> None:
        """Decide what becomes of a saved stream after its replacement has succeeded.

        It is kept for good only if its messages may exist nowhere else.
        """
        if not saved:
            return
        if not saved.state["messages"]:
            self.discard(saved)
        elif is_held_elsewhere:
            self._dispatcher.once(partial(_keep_as_latest_switch, saved.directory))
        else:
            held = messages(saved.state["messages"])
            self.warnings.append(
                f"The old {address}, with {held}, is saved in {saved.directory}. It is yours to delete."
            )

    def discard(self, saved: Backup | None) -> None:
        """Delete the saved copy of a stream, because no message depends on it."""
        if saved:
            self._dispatcher.once(partial(shutil.rmtree, saved.directory, ignore_errors=True))

    def after_failure(self, failure: Failure, saved: Mapping[Address, Backup | None]) -> Failure:
        """Put back each saved stream that does not exist now. Return the failure, with what became of each stream."""
        lines = [str(failure)]
        for address, copy in saved.items():
            try:
                if copy and address.name not in read(self._dispatcher, address).streams:
                    self.put_back(address, copy)
                    lines.append(self.describe_put_back(address, copy))
                elif copy:
                    lines.append(f"The old {address} is saved in {copy.directory}.")
            except Failure as second:
                lines.append(f"{address} is saved in {copy and copy.directory}, and could not be put back: {second}")
        return Failure("\n".join(lines), **{**failure.fields, "changed": True})

    def put_back(self, address: Address, saved: Backup) -> None:
        """Make the deleted stream again as it was. The next plan attaches its copies where they stopped."""
        dispatcher = self._dispatcher
        detach_copies(self._topology, address, Replacement.same_numbers(), dispatcher)
        account = dispatcher.one(address.place, AccountQuery((), with_limits=True))
        upload(dispatcher, address, saved, uploading.upload_config(saved.config, saved, account, {}))
        do(dispatcher, address.place, detaching.update(str(address), saved.config, warrant=FromBackup(saved.sha256)))

    @staticmethod
    def describe_put_back(address: Address, saved: Backup) -> str:
        held = messages(saved.state["messages"])
        return f"{address} has been put back, with its {held}. Its copy in {saved.directory} is yours to delete."

    @staticmethod
    def describe_saved_before_move(address: Address, saved: Backup) -> str:
        held = messages(saved.state["messages"])
        return (
            f"{address} was saved before its move, with {held}, in {saved.directory}. If the stream has lost messages, "
            "run restore with that directory as nats_restore_from. Otherwise the directory is yours to delete."
        )


def _unique_stamp() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"


def _keep_as_latest_switch(directory: str) -> None:
    """Keep this saved stream in place of the one from the previous switch.

    Each planned switch would otherwise leave another copy of messages that the new primary holds.
    """
    latest = directory.rpartition(_DELETED)[0] + _SWITCHED
    shutil.rmtree(latest, ignore_errors=True)
    Path(directory).rename(latest)
