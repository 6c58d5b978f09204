"""Replace one stream by a backup, or leave it as it was.

The steps are: note the work, close the stream, save it, detach its copies, delete it, upload the backup, pad it, and
give it its own config. Each leaves marks from which another run goes on.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from .._client.dispatch import Dispatcher
from .._client.writing import Pad
from .._core.base.errors import Failure
from .._core.jetstream import closing, ownership, work
from .._core.jetstream.ownership import Replacement
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot, query_for
from .._core.jetstream.warrants import CopiedUpTo, FromBackup
from .._core.nats.schema import JSON
from .._core.planning.plan import Step
from .._core.recovery import detaching
from .._core.recovery.backups import Backup
from .._core.recovery.restoring import Restoration
from .._core.topology import derived_names
from .._core.topology.model import Topology
from .._core.topology.objects import Address, Place, Stream
from . import backup_files
from .leases import Leases
from .run_plan import do
from .standings import standings_of
from .steps import detach_copies, purge_fillers, read, remove_stream
from .upload import upload
from .way_back import WayBack

ReadAccount = Callable[[Place], AccountSnapshot]
_MIRROR_SECONDS = 10


def query_to_restore(streams: Sequence[Stream]) -> AccountQuery:
    """Ask for all of an account, since its other streams decide whether these have room and may take their subjects."""
    return replace(query_for(streams, (), everything=True), with_limits=True)


def look(
    topology: Topology, dispatcher: Dispatcher, stream: Stream, backup: Backup, read_account: ReadAccount
) -> Restoration:
    """Read the standings of the links into and out of the stream, and then its account."""
    address = stream.address
    links = [link for link in topology.present_links if address in (link.origin, link.copy)]
    standings = standings_of(topology, links, dispatcher, traced=False)
    incoming = [standing for standing in standings if standing.ends.link.copy == address]
    outgoing = [standing for standing in standings if standing.ends.link.origin == address]
    return Restoration(stream, backup, read_account(address.place), incoming, outgoing)


class StreamRestore:
    """Restores one stream. The run has to hold that stream's lease."""

    def __init__(
        self, topology: Topology, dispatcher: Dispatcher, leases: Leases, way_back: WayBack, restoration: Restoration
    ) -> None:
        self._topology = topology
        self._dispatcher = dispatcher
        self._leases = leases
        self._way_back = way_back
        self._address = restoration.stream.address
        # The stream and its links as they stood when the old stream had been closed.
        self.restoration = restoration
        self._at_start = restoration
        self._saved: Backup | None = None
        self._has_detached = False

    def run(self) -> None:
        """Replace the stream by the backup. If that fails, raise a failure that says what became of the old stream."""
        try:
            self._close_and_save()
            self._delete()
            self._fill()
        except Failure as failure:
            raise self._undo(failure) from None
        self._leases.finish(self._address)
        self._way_back.keep(self._address, self._saved)

    def _close_and_save(self) -> None:
        start = self._at_start
        if directory := start.noted.get("saved"):
            self._saved = self._dispatcher.once(partial(backup_files.read_if_good, directory))
        self._note()
        if start.info and not start.closed_state:
            config = closing.closed(start.info["config"])
            self._update(config, {ownership.RESTORING: "shut"})
            ended = replace(start, live=read(self._dispatcher, self._address)).old_state
            self._update(config, {ownership.RESTORING: json.dumps(ended)})
            # What an earlier run has saved lacks the messages that the stream took while it was open again.
            self._saved = None
        self._wait_for_mirrors()
        if start.is_old_stream_there and not self._saved:
            self._saved = self._way_back.save(self._address, start.old_config)
        self._note()

    def _note(self) -> None:
        """Write into the work record what another run needs to go on, should this run be cut short."""
        self._leases.note(self._address, self.restoration.note(self._saved.directory if self._saved else ""))

    def _wait_for_mirrors(self) -> None:
        start = self._at_start
        deadline = self._dispatcher.once(time.monotonic) + _MIRROR_SECONDS
        while True:
            self.restoration = look(self._topology, self._dispatcher, start.stream, start.backup, self._read_again)
            if not self.restoration.has_lagging_mirror or self._dispatcher.once(time.monotonic) > deadline:
                return
            self._dispatcher.once(partial(time.sleep, 0.5))

    def _read_again(self, place: Place) -> AccountSnapshot:
        """Read only this stream and its work record, so that many restores do not each list the whole account.

        Without a work record, the note of this restore lies on another stream.
        """
        names = (self._address.name,) if self._leases.has_record(self._address) else None
        live: AccountSnapshot = self._dispatcher.one(place, AccountQuery(names, with_work=True, with_limits=True))
        return live

    def _delete(self) -> None:
        """Detach the stream's copies, delete the stream, and set a mirror's durable back to the end of the backup."""
        address = self._address
        saved_to = self.restoration.backup.state["last_seq"]
        self._detach_copies(self.restoration.replacement(saved_to))
        if self._at_start.info:
            remove_stream(self._dispatcher, address, self._at_start.warrant)
        for standing in self.restoration.incoming:
            # A mirror is attached from its first moment, so its durable has to be set back before it exists.
            link = standing.ends.link
            origin = standing.ends.origin
            if link.mirror and link.durable and origin and standing.ends.consumer:
                subject = f"CONSUMER.RESET.{link.origin.name}.{link.durable.name}"
                warrant = CopiedUpTo(str(address), origin["created"], saved_to)
                do(
                    self._dispatcher,
                    link.origin.place,
                    Step(link.path, subject, {"seq": saved_to + 1}, warrant=warrant),
                )

    def _fill(self) -> None:
        """Upload the backup, pad the stream up to the sequence that it has to reach, and give it its final config."""
        address = self._address
        backup = self.restoration.backup
        announced = self.restoration.replacement(backup.state["last_seq"])
        uploaded = upload(self._dispatcher, address, backup, self.restoration.upload_config())
        restoration = replace(self.restoration, uploaded=uploaded)
        self.restoration = restoration
        last_seq = uploaded.streams[address.name]["state"]["last_seq"]
        if restoration.padded_to > last_seq:
            padding = Pad(address.name, derived_names.idle_subject(address.name), restoration.padded_to)
            self._dispatcher.one(address.place, padding)
            self._take_fillers_out()
        if restoration.replacement(last_seq) != announced:
            # Messages arrived, or were delivered, while the snapshot was taken.
            self._detach_copies(restoration.replacement(last_seq))
        after_restores = [
            standing.ends.link for standing in restoration.incoming if ownership.restored(standing.ends.origin)
        ]
        handovers = restoration.handovers(standings_of(self._topology, after_restores, self._dispatcher, traced=True))
        opening = detaching.update(str(address), restoration.final_config(), handovers, FromBackup(backup.sha256))
        do(self._dispatcher, address.place, opening)

    def _take_fillers_out(self) -> None:
        """Purge the empty messages of the padding from the mirrors that may have copied them."""
        for standing in self.restoration.outgoing:
            copy = standing.ends.link.copy
            may_have_some = standing.ends.is_mirror and (standing.position or 0) < self.restoration.padded_to
            if may_have_some and not (standing.ends.copy or {})["config"].get("deny_purge"):
                purge_fillers(self._dispatcher, copy, self._address.name)

    def _undo(self, failure: Failure) -> Failure:
        """Bring the old stream back. If that fails too, the work stays noted, and every deploy says so."""
        lines = [f"{self._at_start.stream.path}: the restore failed: {failure}"]
        try:
            lines.append(self._bring_old_stream_back(self._address))
        except Failure as second:
            lines.append(f"The old stream could not be brought back: {second}")
            lines.append(self._unfinished())
        return Failure("\n".join(lines), **{**failure.fields, "changed": True})

    def _bring_old_stream_back(self, address: Address) -> str:
        """Reopen the old stream if it is still there, or else put it back from its saved copy.

        Returns a sentence that tells the user what became of it.
        """
        start = self._at_start
        info = read(self._dispatcher, address).streams.get(address.name)
        if info and start.is_old_stream_there and info["created"] == (start.info or {})["created"]:
            if self._has_detached or start.noted:
                self._detach_copies(Replacement.same_numbers())
            self._update(start.old_config, {})
            self._way_back.discard(self._saved)
            self._leases.finish(address)
            return f"{address} stays as it was."
        if not self._saved and (start.info or start.noted):
            return self._unfinished()
        if info:
            remove_stream(self._dispatcher, address, FromBackup(work.upload_of(info)))
        if self._saved:
            self._way_back.put_back(address, self._saved)
        self._leases.finish(address)
        return self._way_back.describe_put_back(address, self._saved) if self._saved else f"{address} is still missing."

    def _unfinished(self) -> str:
        where = f" What it held before is saved in {self._saved.directory}." if self._saved else ""
        return f"{self._address} is not whole now.{where} Mend the cause, and run the restore again."

    def _detach_copies(self, replacement: Replacement) -> None:
        self._has_detached = True
        detach_copies(self._topology, self._address, replacement, self._dispatcher)

    def _update(self, config: JSON, marks: Mapping[str, str]) -> None:
        do(self._dispatcher, self._address.place, detaching.update(str(self._address), config, marks))
