"""Carry out a plan, and first save each stream that it recreates, or that a server could lose in a move."""

from __future__ import annotations

from dataclasses import replace

from .._client.dispatch import Dispatcher
from .._core.base.errors import Failure
from .._core.jetstream import closing
from .._core.nats.schema import JSON
from .._core.planning.plan import JetStreamPlan, Phase
from .._core.recovery import detaching
from .._core.recovery.backups import Backup
from .._core.topology.objects import Address
from .run_plan import carry_out, do
from .steps import read
from .way_back import WayBack


def carry_out_with_way_back(plan: JetStreamPlan, dispatcher: Dispatcher, way_back: WayBack) -> None:
    """Carry out the plan. What was saved before a move is kept only if the plan fails."""
    saved: dict[Address, Backup] = {}
    try:
        for address in plan.moved_at_risk:
            if copy := way_back.save_before_move(address):
                saved[address] = copy
        _carry_out_with_replacements(plan, dispatcher, way_back)
    except Failure as failure:
        if not saved:
            raise
        lines = [way_back.describe_saved_before_move(address, copy) for address, copy in saved.items()]
        raise Failure("\n".join([str(failure), *lines]), **failure.fields) from None
    for copy in saved.values():
        way_back.discard(copy)


def _carry_out_with_replacements(plan: JetStreamPlan, dispatcher: Dispatcher, way_back: WayBack) -> None:
    """Carry out the plan, and close and save each stream that it replaces.

    The streams are saved after the server has accepted their new configs in a trial, and before any is deleted. If the
    plan fails, each old stream is opened again, or put back if it is gone.
    """
    if not plan.replaced or not way_back.is_on:
        carry_out(plan, dispatcher)
        return
    harmless = {wave: steps for wave, steps in plan.waves.items() if wave.phase <= Phase.TRIAL}
    carry_out(replace(plan, waves=harmless), dispatcher)
    old: dict[Address, JSON] = {}
    saved: dict[Address, Backup | None] = {}
    try:
        for address in plan.replaced:
            if info := read(dispatcher, address).streams.get(address.name):
                old[address] = info
                do(dispatcher, address.place, detaching.update(str(address), closing.closed(info["config"])))
                saved[address] = way_back.save(address, closing.reopened(info["config"]))
        rest = {wave: steps for wave, steps in plan.waves.items() if wave not in harmless}
        carry_out(replace(plan, waves=rest), dispatcher)
    except Failure as failure:
        for address, info in old.items():
            if _reopen_if_still_there(dispatcher, address, info):
                way_back.discard(saved.pop(address, None))
        raise way_back.after_failure(failure, saved) from None
    for address, copy in saved.items():
        way_back.keep(address, copy)


def _reopen_if_still_there(dispatcher: Dispatcher, address: Address, old: JSON) -> bool:
    """Open the old stream to publishers again, and return whether that worked.

    A stream that cannot be reached stays closed until the next deploy.
    """
    try:
        info = read(dispatcher, address).streams.get(address.name)
        if not info or info["created"] != old["created"]:
            return False
        do(dispatcher, address.place, detaching.update(str(address), closing.reopened(info["config"])))
    except Failure:
        return False
    return True
