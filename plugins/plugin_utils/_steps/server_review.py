"""Judge all hosts' proposals together, before any host writes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._client.system import Health
from ...module_utils._core.base.errors import Problems, listing
from ...module_utils._core.deploy.messages import Proposal
from ...module_utils._core.nats.endpoint import Endpoint
from ...module_utils._core.targets.whole_config import server_name
from ...module_utils._core.topology.model import Site
from ...module_utils._core.topology.objects import Place
from .. import _planned_configs
from .. import _run_state as run_state
from .._inputs import Inputs
from .server_plan import PLANNED

# A healthy cluster under load shows a lagging replica now and then, so it gets a little time to look fit.
_SETTLING_SECONDS = 10


@dataclass(frozen=True)
class ApprovedChange:
    """What one host has been cleared to do. `cluster` names the servers to wait for, if it restarts in a roll."""

    proposal: Proposal
    system: Place
    endpoint: Endpoint | None
    on_host: bool
    cluster: tuple[str, ...]


APPROVED_CHANGE: run_state.Slot[ApprovedChange] = run_state.Slot("duty")


def review(inputs: Inputs, dispatcher: Dispatcher) -> Result:
    planned = PLANNED.require()
    problems, lines, warnings, rolled = Problems(), [], [], {}
    idle = set()
    for site in inputs.topology.sites.values():
        for name in (name for name in site.hosts if name in planned.hosts):
            proposal, host = run_state.OUTCOME.of(name).get(), inputs.hosts[name]
            if not isinstance(proposal, Proposal):
                problems.add(name, proposal.message if isinstance(proposal, JobFailure) else "it was not checked.")
                continue
            why, endpoint = "; ".join(proposal.reasons), dispatcher.endpoints.get(site.system)
            cluster = _cluster(inputs, site) if host.rolling else ()
            APPROVED_CHANGE.of(name).put(ApprovedChange(proposal, site.system, endpoint, site.run_on_host, cluster))
            if proposal.action == "restart" and not host.allow_restart:
                problems.add(name, f"this needs a restart, because {why}. Set nats_server_allow_restart to consent.")
            elif not endpoint and (proposal.reconnect or (proposal.action == "restart" and cluster)):
                need = "reconnect its leaves" if proposal.reconnect else "roll its cluster"
                problems.add(
                    name, f"it takes the system account to {need}. List nats_credentials.accounts.{site.system}."
                )
            elif proposal.action == "restart" and cluster:
                rolled[site.system] = Health(cluster, _SETTLING_SECONDS)
            if proposal.waiting:
                warnings.append(f"{name} does not run its config yet ({why}), and nats_server_service is none.")
            if proposal.action == "reload" and proposal.new_accounts and len(site.hosts) > 1:
                warnings.append(
                    f"A reload adds {listing(proposal.new_accounts)} to the cluster {site.name}. Some versions then "
                    "drop messages between accounts until a restart, so have verify send traffic with a test_subject."
                )
            if proposal.action == "restart" and proposal.memory_bytes and not cluster:
                warnings.append(f"The restart of {name} empties its memory streams ({proposal.memory_bytes} bytes).")
            leaves = _fate_of_leaves(proposal)
            if proposal.action != "none" or leaves:
                lines.append(f"{name}: {proposal.action} ({why or 'an earlier run was cut short'}){leaves}")
            else:
                idle.add(name)
    _planned_configs.refuse_v2_over_v1_grants(problems)
    problems.raise_any()
    for place, faults in dispatcher.each(rolled).items():
        if faults:
            said = faults.message if isinstance(faults, JobFailure) else listing(faults)
            problems.add(
                inputs.topology.sites[place.site].path,
                f"the cluster is degraded, so it is not rolled: {said}. Repair it first, or accept an outage with "
                "nats_server_rolling: false.",
            )
    problems.raise_any()
    quiet = {site.name for site in inputs.topology.sites.values() if idle >= {*site.hosts}.intersection(planned.hosts)}
    forecast = {place: live for place, live in planned.forecast.items() if place.site not in quiet}
    PLANNED.put(replace(planned, forecast=forecast))
    return {"lines": lines, "warnings": list(dict.fromkeys(warnings)), "again": planned.flags_pending and bool(lines)}


def _fate_of_leaves(proposal: Proposal) -> str:
    fates = {
        "will reconnect": [user for account, user in proposal.reconnect if (account, user) not in proposal.shut_out],
        "will be disconnected": [user for _account, user in proposal.shut_out],
    }
    return "".join(f"; {listing(users)} {fate}" for fate, users in fates.items() if users)


def _cluster(inputs: Inputs, site: Site) -> tuple[str, ...]:
    hosts = [inputs.hosts[name] for name in site.hosts]
    # The servers of a hand-written cluster have names of their own, so only their number is known.
    return tuple("" if host.config_mode == "splice" else server_name(host) for host in hosts) if len(hosts) > 1 else ()
