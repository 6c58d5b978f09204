"""Ask each host of the play about its server, and sort the answers."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import JobFailure
from ...module_utils._core.base.errors import Failure, Problems
from ...module_utils._core.deploy.messages import Glance, HostRequest, Inspection, RetiredServer
from ...module_utils._core.deploy.unreachable_hosts import way_on
from ...module_utils._core.nats.endpoint import Login
from ...module_utils._core.targets.record import GrantRecord
from ...module_utils._core.topology.host_settings import MANAGED_SERVICES, Host
from ...module_utils._core.topology.model import Site
from .._host_record import HostRecord, read_host, update_host, write_host
from .._inputs import Inputs, client_files, client_hosts
from .._run import Run

_NOT_INSPECTED = JobFailure(
    "it took no part in the inspection. Look for `when` or `run_once` on the role.", offline=True
)


@dataclass
class HostAnswers:
    # What each site's configs remember, and what each host that answered has found.
    records: dict[str, GrantRecord] = field(default_factory=lambda: defaultdict(GrantRecord))
    inspections: dict[str, Inspection] = field(default_factory=dict)
    # The sites that the run goes on without, each with the reason.
    offline: dict[str, str] = field(default_factory=dict)


def prepare(run: Run) -> Result:
    """Begin a pass over the servers: give each host of the play the little that it needs to inspect itself."""
    inputs = run.inputs
    if inputs.unknown_patterns and not inputs.hosts:
        raise Failure("\n".join(inputs.unknown_patterns.values()))
    retired = []
    for site in inputs.topology.sites.values():
        for name in site.hosts:
            # A later pass comes after changes, so a glance would seldom be enough.
            _ask_to_look(run, site, inputs.hosts[name], may_glance=not run.server_pass)
        for name in (name for name in site.leaving_hosts if name in inputs.retired_hosts):
            request = _request(inputs, site, inputs.retired_hosts[name], run.silent_hosts)
            write_host(name, HostRecord(request=request, is_retired=True))
            # A host that is gone for good would cost each pass the timeout of SSH.
            if name not in run.silent_hosts:
                retired.append(name)
    run.due_hosts = {"install": run.due_hosts.get("install", ())}
    run.set_due("glance", [name for name in run.play_hosts if name in inputs.hosts or name in retired])
    run.overtaken_host = ""
    return {}


def ask_for_disks(run: Run) -> Result:
    """Have each host of the run look at its server, for a verification that follows no pass over the servers."""
    inputs = run.inputs
    for site in inputs.topology.sites.values():
        for name in site.hosts:
            _ask_to_look(run, site, inputs.hosts[name], may_glance=True)
    run.set_due("measure_disks", sorted(inputs.limit.intersection(inputs.hosts)))
    return {}


def _ask_to_look(run: Run, site: Site, host: Host, may_glance: bool) -> None:
    record = HostRecord(
        request=_request(run.inputs, site, host, run.silent_hosts),
        files_digest=read_host(host.name).files_digest,
        may_glance=may_glance and host.owns_config and host.service in MANAGED_SERVICES,
    )
    write_host(host.name, record)


def _request(inputs: Inputs, site: Site, host: Host, silent_hosts: frozenset[str]) -> HostRequest:
    name = host.name
    host = replace(host, settings={})
    # A host can ask its server only with a password.
    can_ask = (site.name in inputs.hand_written_sites or host.service == "container") and not site.has_operator
    system = inputs.logins.account(site.system) if can_ask else None
    if host.service == "container":
        _require_password(site, name, system)
        host = replace(host, install_version=site.version or host.install_version)
    runs_client = site.run_on_host and name == client_hosts(site, inputs.limit, silent_hosts)[0]
    return HostRequest(host, system, client_files=client_files(site) if runs_client else ())


def _require_password(site: Site, name: str, system: Login | None) -> None:
    if site.has_operator:
        raise Failure(f"{name}: a container in operator mode is not supported. Give {site.path} servers instead.")
    if not (system and system.password):
        raise Failure(
            f"{name}: a server in a container is reloaded through its system account. List a user and a password in "
            f"nats_credentials.accounts.{site.system}."
        )


def note_inspections(run: Run) -> None:
    """Remember which files each host has now, and which hosts did not answer."""
    for name in run.due_hosts[run.last_step]:
        record = read_host(name)
        found = record.outcome.found if isinstance(record.outcome, Glance) else record.outcome
        if isinstance(found, RetiredServer):
            continue
        if not isinstance(found, Inspection):
            run.silent_hosts |= {name}
        elif run.ledger.approved and record.files_digest not in ("", found.files_digest):
            failure = JobFailure("its config has changed since the approved plan was checked. Make a new plan.")
            update_host(name, outcome=failure)
        else:
            update_host(name, files_digest=found.files_digest)


def host_answers(run: Run) -> HostAnswers:
    """Gather the hosts' inspections. Fail for every host that did not answer, unless its site may be offline."""
    inputs = run.inputs
    answers = HostAnswers()
    problems = Problems()
    asked = set(run.due_hosts.get("glance", ()))
    for site in inputs.topology.sites.values():
        failures = {}
        for name in (name for name in site.hosts if name in asked):
            outcome = read_host(name).outcome
            found = outcome.found if isinstance(outcome, Glance) else outcome
            if isinstance(found, Inspection):
                answers.inspections[name] = found
                answers.records[site.name].read(found.record)
            else:
                failures[name] = found if isinstance(found, JobFailure) else _NOT_INSPECTED
        _judge_failures(inputs, site, failures, len(asked.intersection(site.hosts)), answers, problems)
    for name, message in inputs.unknown_patterns.items():
        # A site that its neighbours remember is real, and only missing from this slice of the inventory.
        if not any(name in record.sites or name in record.members for record in answers.records.values()):
            problems.add("", message)
    problems.raise_any()
    answers.records = dict(answers.records)
    return answers


def _judge_failures(
    inputs: Inputs, site: Site, failures: dict[str, JobFailure], asked: int, answers: HostAnswers, problems: Problems
) -> None:
    """An unreachable host takes an edge out of the run. Any other site may be left out only if all of it is dead."""
    unreachable = [name for name, failure in failures.items() if failure.offline]
    is_dead = len(unreachable) == asked
    is_tolerated = site.is_edge or (is_dead and inputs.topology.may_be_offline(site.name))
    for name, failure in failures.items():
        if not failure.offline:
            problems.add(name, failure.message)
            continue
        reason = f"it cannot be reached ({failure.message}). {way_on(site, unreachable)}"
        if is_tolerated:
            answers.offline[site.name] = failure.message if is_dead else f"{name}: {reason}"
        else:
            problems.add(name, reason)
