"""Decide how a host's change is rolled out: in which steps, whether it may fall back on a restart, and when to stop."""

from __future__ import annotations

from typing import Protocol

from ..base.errors import Failure
from ..topology.host_settings import Host
from . import approval
from .messages import Proposal
from .plan import DeployPlan

# Each pass that is overtaken means that another run got through, so this many runs may meet at one host.
MOST_PASSES = 10


def steps_of(proposal: Proposal, is_rolled: bool) -> tuple[str, ...]:
    """Name the steps of `order.STEPS` in which a host carries out its proposal."""
    if proposal.action == "restart" and is_rolled:
        return ("roll",)
    # The cluster can hear a node only once the other nodes have started too.
    afterwards = ("start_again",) if proposal.may_be_mute else ()
    if proposal.action == "restart":
        return ("restart", *afterwards)
    if proposal.reconnect:
        return ("reload", "reconnect")
    # Even a host with nothing to do may have an unfinished change to forget.
    return ("reload", *afterwards)


def may_fall_back(host: Host, approved: DeployPlan | None, has_blank_approval: bool) -> bool:
    """Tell whether a server that refuses its reload may be restarted instead."""
    if host.lacks_restart_command or not host.allow_restart or has_blank_approval:
        return False
    return not approved or approval.covers_server(approved, host.name, "restart")


def require_consent_to_fall_back(host: Host, proposed: Proposal, answer: Proposal, may_restart: bool) -> None:
    """Fail if a host was cleared for a reload, now asks for a restart, and may not have one."""
    if answer.action != "restart" or proposed.action == "restart" or may_restart:
        return
    if host.lacks_restart_command:
        way = "set nats_server_restart_command and nats_server_allow_restart"
    elif host.allow_restart:
        way = "deploy without nats_approved_plan"
    else:
        way = "set nats_server_allow_restart"
    raise Failure(
        f"{host.name}: {'; '.join(answer.reasons)}. Its old config is back. If the change is right, it needs a "
        f"restart: {way} to consent."
    )


def count_overtaken_passes(overtaken_host: str, before: int) -> int:
    """Count the passes in a row in which another run changed a host's config, and fail at too many."""
    passes = before + 1 if overtaken_host else 0
    if passes >= MOST_PASSES:
        raise Failure(
            f"{overtaken_host}: its config changed under {passes} plans in a row. Stop what writes it, and run again."
        )
    return passes


class Node(Protocol):
    """One server of a cluster, as a roll sees it."""

    name: str

    def cluster_faults(self) -> str:
        """Wait for the cluster to be fit. Return what is still wrong at the timeout, or an empty text."""

    def restart(self) -> Proposal | None:
        """Restart the server, and keep the way back open. Return None if another run has changed its config."""

    def roll_back(self) -> str:
        """Go back to the old config and binary, and say how that went."""

    def settle(self) -> None:
        """Forget the way back."""


def roll(node: Node, halted_at: str) -> Proposal | None:
    """Restart one node, and return only once its replicas are current. `halted_at` is a host that has failed."""
    if halted_at:
        raise Failure(f"{node.name} stays as it is, since the roll stopped at {halted_at}.")
    if faults := node.cluster_faults():
        raise Failure(f"{node.name} stays as it is, since its cluster is degraded: {faults}.")
    done = node.restart()
    if done and (faults := node.cluster_faults()):
        raise Failure(f"{node.name} did not rejoin its cluster: {faults}. {node.roll_back()}")
    node.settle()
    return done
