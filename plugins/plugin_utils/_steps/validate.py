"""The validate playbook's work: every check that takes no server and no secret."""

from __future__ import annotations

from ...module_utils._ansible.results import Result
from ...module_utils._core.cluster import layouts
from ...module_utils._core.grants import app_warnings
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.planning import capacity
from ...module_utils._core.planning.offline import check_replicas, plan_for_empty_servers
from ...module_utils._core.targets import listeners
from ...module_utils._core.targets.jwts.preview import check_own_operator
from .._inputs import Inputs


def validate(inputs: Inputs) -> Result:
    topology = inputs.topology
    sites = topology.sites.values()
    # Rendering checks each link against the declared versions.
    rendering = Rendering(topology)
    listeners.check_leaves(topology, inputs.hosts)
    plan = plan_for_empty_servers(topology)
    check_replicas(topology, inputs.hand_written_sites, plan.problems)
    capacity.check_declared(topology, inputs.hosts, plan.problems)
    for site in (topology.sites[name] for name in sorted(inputs.own_operator_sites)):
        check_own_operator(rendering, site, plan.problems)
    plan.problems.raise_any()
    unversioned = sorted({site.path for site in sites if not site.version})
    warnings = [f"{path} has no version, so nothing is checked against one." for path in unversioned]
    warnings += plan.problems.warnings
    warnings += layouts.warnings(topology, inputs.hand_written_sites)
    warnings += app_warnings.warnings(topology)
    counts = {"sites": sites, "streams and buckets": topology.streams, "links": topology.present_links}
    if topology.apps:
        counts["apps"] = {app.name for app in topology.apps}
    listed = ", ".join(f"{kind}: {len(found)}" for kind, found in counts.items())
    return {
        "lines": [f"The topology is valid ({listed})."],
        "warnings": [*inputs.unknown_patterns.values(), *topology.warnings, *plan.warnings, *warnings],
    }
