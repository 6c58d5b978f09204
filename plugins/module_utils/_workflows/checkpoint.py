"""Save each primary's consumer positions at its standby, for a failover without that primary."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from .._client.dispatch import Dispatcher
from .._core.base.errors import Failure
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.recovery import carrying, detaching
from .._core.topology.model import Link
from .._core.topology.objects import Place
from .run_plan import do


def save_checkpoints(
    live: Mapping[Place, AccountSnapshot], links: Collection[Link], dispatcher: Dispatcher, check_mode: bool
) -> Iterator[tuple[Link, dict[str, carrying.Carried], bool]]:
    """Write each primary's consumers into the metadata of its standby, unless they are up to date there.

    Yields each link with its primary's consumers, and whether any of those had changed.
    """
    for link in links:
        standby = live[link.copy.place].streams.get(link.copy.name)
        if (
            not standby
            or not standby["config"].get("mirror")
            or link.origin.name not in live[link.origin.place].streams
        ):
            raise Failure(f"{link.path}: {link.copy} is not the mirror of {link.origin} now. Run deploy first.")
        consumers = carrying.to_checkpoint(live[link.origin.place], link.origin, standby)
        is_changed = carrying.checkpoints(standby) != consumers
        if is_changed and not check_mode:
            marks = carrying.checkpoint_marks(standby, consumers)
            do(dispatcher, link.copy.place, detaching.update(str(link.copy), standby["config"], marks))
        yield link, consumers, is_changed
