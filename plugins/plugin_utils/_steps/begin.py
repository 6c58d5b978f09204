"""Open a run: read its inputs, replace the last run's report, and start its record."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._client.connection import nats_py
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.deploy import order
from ...module_utils._core.topology.model import Topology
from .. import _store as store
from .._inputs import Inputs
from .._ledger import Ledger
from .._relay import JOURNAL, Journal
from .._run import RUN, Run
from .._variable_reader import VariableReader
from . import report, verify_files

# These playbooks are whole in themselves. Any other run goes on from what earlier roles of the play have found.
_PLAYBOOKS = ("deploy", "plan", "upgrade", "restore")


def begin(name: str, parts: frozenset[str], reader: VariableReader, check_mode: bool, shows_diffs: bool) -> Run:
    """Start the run of a playbook or a role. `name` is its key in `order.PARTS`."""
    is_playbook = name in _PLAYBOOKS
    topology = None
    try:
        inputs = reader.inputs()
        topology = inputs.topology
        if is_playbook:
            if not check_mode:
                goal = "its plan" if name == "plan" else "verification"
                _replace_report(name, topology, reader, f"The run ended before {goal}.")
            nats_py()
        ledger = _new_ledger(name, inputs, shows_diffs)
    except Failure as failure:
        if (is_playbook or name == order.VERIFY) and not check_mode:
            _replace_report(name, topology, reader, str(failure))
        raise
    store.enter(inputs.declared, afresh=is_playbook)
    JOURNAL.write(Journal())
    run = Run(name, parts, inputs, ledger, is_check_run=check_mode)
    run.set_due("install", _hosts_to_install(inputs))
    if earlier := RUN.read():
        run.server_pass = earlier.server_pass
        run.has_unapplied_changes = earlier.has_unapplied_changes
        run.inputs = replace(inputs, lost=earlier.inputs.lost)
        run.planned_members = earlier.planned_members
    return run


def _new_ledger(name: str, inputs: Inputs, shows_diffs: bool) -> Ledger:
    approval = inputs.options.get("nats_approved_plan") if name == "deploy" else None
    if approval not in (None, ""):
        # An approval that cannot be read fails now, and not after its plan has been made.
        report.read_approval(approval)
    ledger = Ledger(
        name if name in _PLAYBOOKS else "",
        # A blank approval has its plan made first too, so that a refusal comes before any change.
        is_planning=name == "plan" or approval is not None,
        shows_diffs=name == "plan" and shows_diffs,
    )
    if name in _PLAYBOOKS or order.SUMMARY in order.PARTS[name]:
        ledger.admit(inputs)
    return ledger


def _replace_report(name: str, topology: Topology | None, reader: VariableReader, reason: str) -> None:
    if name == "plan":
        report.write_unfinished(reader.options(), reason)
    else:
        verify_files.write_unfinished(topology, reader.options(), reason)


def _hosts_to_install(inputs: Inputs) -> list[str]:
    return [
        name
        for name, host in inputs.hosts.items()
        if not host.binary and host.owns_config and host.service != "container"
    ]
