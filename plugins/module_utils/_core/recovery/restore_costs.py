"""Say what the restore of one stream costs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ..base import units
from ..base.errors import listing
from ..deploy.plan import PlanEntry
from ..history.outcome import messages
from ..history.standing import Standing
from ..history.tracking import own_subjects
from ..nats.versions import MIRRORS_NEVER_GO_BACK
from ..topology.objects import Address, Stream
from . import backups
from .restoring import Restoration


def described(restoration: Restoration) -> PlanEntry:
    stream, state, old = restoration.stream, restoration.backup.state, restoration.old_state
    later = max(min(old["last_seq"] - old["same_to"], old["messages"]), 0)
    return PlanEntry(
        "restore",
        "bucket" if stream.bucket else "stream",
        str(stream.declared_address),
        note=f"{messages(state['messages'])}, up to sequence {state['last_seq']}",
        destroys=later,
        destroys_bound="up to" if later and restoration.info and restoration.info["state"].get("num_deleted") else "",
        life=restoration.info["created"] if restoration.info else None,
        needs_consent=bool(restoration.info),
    )


def warnings(restoration: Restoration, has_way_back: bool = False, together: Collection[Address] = ()) -> list[str]:
    """Say what is lost for good, or is going to be copied twice.

    With a way back, the old stream is saved first. `together` are all the streams that this run restores.
    """
    address, old = restoration.stream.declared_address, restoration.old_state
    saved_to, ended_at = old["same_to"], old["last_seq"]
    costs = list(expired(restoration))
    if restoration.refills_alike:
        return costs
    reached = {one.ends.link.copy: one.position or 0 for one in restoration.outgoing if not one.ends.is_filtered}
    copied_to = max([saved_to, *reached.values()])
    holders = [copy for copy, position in reached.items() if position > saved_to]
    lacks = f"{address} no longer has its sequences {saved_to + 1}"
    if keepers := [copy for copy in holders if copy not in together]:
        last_kept = max(reached[copy] for copy in keepers)
        costs.append(f"{lacks}-{last_kept}, which stay in {listing(map(str, keepers))}.")
        costs += _mirrors_at_risk(restoration, keepers)
    for copy in holders:
        if copy in together:
            costs.append(
                f"{lacks}-{reached[copy]}. Its copy {copy} is restored too, and keeps only what its own backup has."
            )
    refilling = [one for one in restoration.incoming if not one.ends.holds_back]
    if ended_at > copied_to and (not restoration.incoming or own_subjects(restoration.backup.config)):
        unless = ", unless its links bring them again" if refilling else ""
        gone = f"{messages(ended_at - copied_to)} ({copied_to + 1}-{ended_at})"
        info, version = restoration.info, restoration.live.version
        is_saved = has_way_back and info and not backups.snapshot_fault(info, version)
        is_saved = is_saved or restoration.noted.get("saved")
        fate = "stay only in the saved copy of the old stream" if is_saved else "are lost for good"
        costs.append(f"{address}: {gone} came after the backup and reached no copy. They {fate}{unless}.")
    # A stream that a killed restore has deleted was not missing, and its end is known.
    if not restoration.info and not restoration.noted.get("life") and own_subjects(restoration.backup.config):
        kept_to = max(copied_to, restoration.backup.state["last_seq"])
        costs.append(f"{address} was missing. Whatever it had taken after sequence {kept_to} is lost for good.")
    if refilling and holders:
        costs.append(
            f"What {address} copies again from its origins reaches {listing(map(str, holders))} a second time."
        )
    return costs


def _mirrors_at_risk(restoration: Restoration, keepers: Collection[Address]) -> Iterator[str]:
    for standing in restoration.outgoing:
        ends = standing.ends
        is_old = ends.copy_account and ends.copy_account.version < MIRRORS_NEVER_GO_BACK
        if ends.link.copy in keepers and ends.is_mirror and is_old:
            yield (
                f"Before nats-server {MIRRORS_NEVER_GO_BACK.floor}, the mirror {ends.link.copy} writes over those "
                "messages if it reconnects during the restore. If you need them, back it up first, into another "
                "nats_backup_dir."
            )


def expired(restoration: Restoration) -> Iterator[str]:
    """A stream's max_age goes on counting while its messages lie in a backup."""
    state, max_age = restoration.backup.state, restoration.final_config().get("max_age", 0)
    oldest_kept = restoration.live.now - max_age
    if not max_age or not state["messages"] or units.epoch_nanoseconds(state["first_ts"]) > oldest_kept:
        return
    count = "all" if units.epoch_nanoseconds(state["last_ts"]) <= oldest_kept else "some"
    if restoration.uploaded and count == "some":
        # From 2.15, the server drops them only a moment after the upload.
        held = restoration.uploaded.streams[restoration.stream.address.name]["state"]["messages"]
        count = str(state["messages"] - held) if held < state["messages"] else count
    yield (
        f"{restoration.stream.declared_address} drops {count} of the backup's {messages(state['messages'])}, since "
        "they are older than its max_age. To keep them, raise max_age and restore this backup."
    )


def dropped_by_origins(restoration: Restoration, incoming: Iterable[Standing]) -> Iterator[str]:
    """What the stream had copied after its backup, and what its origins no longer have."""
    for one in incoming:
        ends = one.ends
        position = restoration.backup.state["last_seq"] if ends.is_mirror else one.position
        dropped_to = ends.origin["state"]["first_seq"] - 1 if ends.origin else 0
        if position is not None and dropped_to > position:
            count = f"{'up to ' if ends.is_filtered else ''}{messages(dropped_to - position)}"
            yield (
                f"{ends.link.path}: {ends.link.origin} has dropped {count} ({position + 1}-{dropped_to}) that the "
                f"backup of {ends.link.copy} lacks. They are lost for good."
            )


def already_restored(stream: Stream) -> str:
    return (
        f"{stream.declared_address} was last restored from this same backup, so it is left as it is. To go back to "
        "that backup once more, set nats_restore_force, or force in the module."
    )
