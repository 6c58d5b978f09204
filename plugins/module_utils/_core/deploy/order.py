"""The order of a run's steps. `next_step` reads it from one table, and nothing else decides what comes next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

# A part is a stretch of the table that a playbook has or lacks. These four are also tags, which can leave a part out.
INSTALL = "nats_install"
SERVER = "nats_server"
JETSTREAM = "nats_jetstream"
VERIFY = "nats_verify"
TAGS = (INSTALL, SERVER, JETSTREAM, VERIFY)
SUMMARY = "summary"

# The parts of each playbook, and of each role that runs by itself.
PARTS = {
    "deploy": (INSTALL, SERVER, JETSTREAM, SUMMARY, VERIFY),
    "plan": (SERVER, JETSTREAM, SUMMARY),
    # This is the playbook's first play. The second is a deploy.
    "upgrade": (SERVER, "preflight", VERIFY),
    "restore": ("restore", JETSTREAM, SUMMARY, VERIFY),
    "backup": ("backup",),
    "checkpoint": ("checkpoint",),
    "cleanup": ("cleanup",),
    "rebalance": ("rebalance",),
    SERVER: (SERVER, SUMMARY),
    JETSTREAM: (JETSTREAM, SUMMARY),
    VERIFY: (VERIFY,),
}


@dataclass(frozen=True)
class RunState:
    """All that the order depends on."""

    parts: frozenset[str]
    last_step: str = ""
    # A run is planning while it makes a plan: in the playbook plan, and in a deploy until its approval is checked.
    is_planning: bool = False
    awaits_approval: bool = False
    # A plan with --diff goes through the hosts' steps in check mode, since those print the diffs of configs.
    shows_diffs: bool = False
    # A refusal has ended the plan or the preflight, so nothing more can be worked out.
    is_cut_short: bool = False
    # The steps in which some host has something to do.
    host_steps: frozenset[str] = frozenset()
    has_jwts_to_push: bool = False
    # Some cluster has nodes that are to join or to leave.
    has_members_to_change: bool = False
    # Another run has changed a host's config since this pass inspected it.
    is_overtaken: bool = False
    has_built_streams: bool = False
    has_creds_dir: bool = False
    # The user wants the disks measured, and no pass over the servers has done so.
    lacks_disks: bool = False
    # Set by `conclude` and `jetstream` when the configs have to be rendered once more.
    needs_another_pass: bool = False


def _always(_state: RunState) -> bool:
    return True


@dataclass(frozen=True)
class Step:
    """One row of the table. A step on the hosts also needs a host that has something to do in it."""

    name: str
    part: str
    on_hosts: bool = False
    applies: Callable[[RunState], bool] = _always


def _is_upgrade(state: RunState) -> bool:
    return "preflight" in state.parts


def _has_staged(state: RunState) -> bool:
    return "stage" in state.host_steps and not _is_upgrade(state)


def _rolls_out(state: RunState) -> bool:
    return _has_staged(state) and (not state.is_planning or state.shows_diffs)


def _may_restart(state: RunState) -> bool:
    """An overtaken host may still lack its grants, so restarts wait for the next pass."""
    return _rolls_out(state) and not state.is_overtaken


# The step `members` asks for one of these at a time, and goes on after it.
FOR_MEMBERS = ("join", "close", "stop")
STEPS = (
    Step("install", INSTALL, on_hosts=True, applies=lambda state: not state.is_planning),
    Step("prepare", SERVER),
    Step("glance", SERVER, on_hosts=True),
    Step("recognise", SERVER, applies=lambda state: "glance" in state.host_steps),
    Step("inspect", SERVER, on_hosts=True),
    Step("survey", SERVER),
    Step("render", SERVER),
    Step("stage", SERVER, on_hosts=True),
    Step("preflight", SERVER, applies=_is_upgrade),
    Step("review", SERVER, applies=_has_staged),
    Step("push", SERVER, applies=lambda state: state.has_jwts_to_push and not _is_upgrade(state)),
    # Members change while the nodes that stay still have routes to those that leave, and before a roll needs them all.
    Step("members", SERVER, applies=lambda state: state.has_members_to_change),
    *(Step(name, SERVER, on_hosts=True) for name in FOR_MEMBERS),
    # Reloads and reconnects come first, so that every grant is in force before a restart brings a flag that needs it.
    Step("reload", SERVER, on_hosts=True, applies=_rolls_out),
    Step("reconnect", SERVER, on_hosts=True, applies=_rolls_out),
    Step("restart", SERVER, on_hosts=True, applies=_may_restart),
    Step("start_again", SERVER, on_hosts=True, applies=_may_restart),
    Step("roll", SERVER, on_hosts=True, applies=_may_restart),
    Step("conclude", SERVER, applies=_rolls_out),
    Step("contexts", SERVER, applies=lambda state: state.has_creds_dir and not _is_upgrade(state)),
    Step("restore", "restore"),
    Step("jetstream", JETSTREAM, applies=lambda state: not state.has_built_streams),
    Step("approve", SUMMARY, applies=lambda state: state.awaits_approval),
    Step("sum_up", SUMMARY),
    Step("ask_for_disks", VERIFY, applies=lambda state: state.lacks_disks),
    Step("measure_disks", VERIFY, on_hosts=True),
    Step("verify", VERIFY),
    Step("backup", "backup"),
    Step("checkpoint", "checkpoint"),
    Step("cleanup", "cleanup"),
    Step("rebalance", "rebalance"),
)
_NAMES = [step.name for step in STEPS]


def next_step(state: RunState) -> Step | None:
    """Return the first step from here on that applies, or None when the run is over."""
    return next((step for step in STEPS[_first_row(state) :] if _is_due(step, state)), None)


def changes_nothing(state: RunState) -> bool:
    """Tell whether the run is a plan or an upgrade's preflight, which only work out what a deploy would do."""
    return state.is_planning or _is_upgrade(state)


def is_only_worked_out(step: Step, state: RunState) -> bool:
    """Tell whether a step runs in check mode, even if the play does not."""
    return step.part in (SERVER, JETSTREAM) and changes_nothing(state)


def _first_row(state: RunState) -> int:
    """A run goes down the table. It goes back for another pass, for the next member, and to do its approved plan."""
    if state.last_step in ("", "approve"):
        return 0
    if state.last_step in FOR_MEMBERS:
        return _NAMES.index("members")
    if state.needs_another_pass:
        return _NAMES.index("prepare")
    return _NAMES.index(state.last_step) + 1


def _is_due(step: Step, state: RunState) -> bool:
    if step.part not in state.parts:
        return False
    if state.is_cut_short and step.part != SUMMARY:
        return False
    if step.on_hosts and step.name not in state.host_steps:
        return False
    return step.applies(state)
