"""Spare a host the full inspection if its server runs just the config that this run would give it."""

from __future__ import annotations

from ...module_utils._ansible.results import Result
from ...module_utils._client.connection import public_key
from ...module_utils._core.base.errors import Failure, Problems
from ...module_utils._core.deploy.inspections import recognised
from ...module_utils._core.deploy.messages import Glance
from ...module_utils._core.deploy.planner import ServerPlanner
from ...module_utils._core.targets import record
from ...module_utils._core.targets.target import HostConfig, HostFacts
from .._host_record import read_host, update_host
from .._run import Run
from .inspection import host_answers


def recognise(run: Run) -> Result:
    """Turn each glance into an inspection, or have its host inspected."""
    outcomes = {name: read_host(name).outcome for name in run.due_hosts["glance"]}
    glances = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Glance)}
    expected = _expected_configs(run) if glances else {}
    unrecognised = []
    for name, glance in glances.items():
        config = expected.get(name)
        inspection = config and recognised(glance, run.inputs.hosts[name].config_file, config.text, config.creds)
        update_host(name, outcome=inspection)
        if not inspection:
            unrecognised.append(name)
    run.set_due("inspect", unrecognised)
    return {}


def _expected_configs(run: Run) -> dict[str, HostConfig]:
    """Guess each host's config, as it is when nothing is under way. No server is asked.

    A wrong guess costs only a full inspection. The step `render` does the real work, and reports any problem.
    """
    try:
        answers = host_answers(run)
        inputs = run.inputs.remembering(record.trusted_members(run.inputs.fleet_hubs, answers.records))
        topology = inputs.topology
        planner = ServerPlanner(
            topology, inputs.hosts, answers.inspections, inputs.unknown_patterns, Problems(), inputs.logins.operators
        )
        recorded = record.trusted_links(topology, answers.records)
        rendering = planner.rendering(planner.versions({}, run.check_mode), (), recorded, to_the_end=False)
        certificates = {name: found.certificates for name, found in answers.inspections.items()}
        return planner.configs(rendering, HostFacts(inputs.hosts, inputs.logins, public_key, certificates), ())
    except Failure:
        return {}
