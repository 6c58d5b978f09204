"""The configs of all inspected hosts as the plan will leave them, for checks that need both ends of a leaf."""

from __future__ import annotations

from dataclasses import dataclass

from ..module_utils._core.audit.outline import Outline, from_json
from ..module_utils._core.audit.run import LiveStream, audit_streams, broken_by_v2, outline_of
from ..module_utils._core.base.errors import Problems, listing
from ..module_utils._core.conf.parse import parse_text
from ..module_utils._core.deploy.messages import HostRequest, Proposal
from ..module_utils._core.grants.rendering import Rendering
from ..module_utils._core.nats import subjects
from ..module_utils._core.nats.versions import ACK_FC_FLAG, V2_BY_DEFAULT, Version
from ..module_utils._core.targets.splice.additions import AUTO
from ..module_utils._core.topology.model import Site, Topology
from ..module_utils._core.topology.objects import filters_of
from . import _run_state as run_state


@dataclass(frozen=True, repr=False)
class PlannedConfig:
    """`text` is a whole config. A spliced one stays on its host, which answers with an outline when it stages it.

    `wish` is what the plan asks of js_ack_fc_v2, and `sent_v2` whether that flag is in force now.
    """

    file: str
    text: str
    version: Version | None
    wish: bool | str
    sent_v2: bool

    @property
    def may_switch(self) -> bool:
        by_default = self.wish == AUTO and self.version is not None and self.version >= V2_BY_DEFAULT
        return not self.sent_v2 and (self.wish is True or by_default)


PLANNED_CONFIGS: run_state.Slot[dict[str, PlannedConfig]] = run_state.Slot("drafts")


def draft(rendering: Rendering, site: Site, name: str, order: HostRequest) -> PlannedConfig:
    node = next(node for node in rendering.nodes[site.name] if node.name == name)
    wishes = order.additions.flags if order.additions else rendering.flags.of(site.name, node)
    sent_v2 = bool((node.flags or {}).get(ACK_FC_FLAG))
    return PlannedConfig(order.host.config_file, order.text, node.version, wishes.get(ACK_FC_FLAG, False), sent_v2)


def outlines(without_fallback: bool = False) -> list[Outline]:
    """`without_fallback` leaves out the flag with which `auto` keeps a spliced server on v1 to spare its old grants."""
    configs = []
    for name, one in PLANNED_CONFIGS.require().items():
        if one.text:
            configs.append(outline_of(parse_text(one.text, one.file), one.version, name))
        elif isinstance(proposal := run_state.OUTCOME.of(name).get(), Proposal) and proposal.spliced:
            config = from_json(proposal.spliced.outline)
            falls_back = one.wish == AUTO and ACK_FC_FLAG in proposal.spliced.our_flags and not config.sends_v2
            configs.append(config.with_v2(None) if falls_back and without_fallback else config)
    return configs


def stored_twice(topology: Topology) -> list[str]:
    """A warning for each link whose copy also listens on subjects that cross to it from its origin's side."""
    streams = topology.streams
    links = [
        link
        for link in topology.present_links
        if subjects.any_overlap(streams[link.copy].subjects, streams[link.origin].subjects)
    ]
    configs = outlines() if links else []
    seen = {config.name for config in configs}
    described = []
    for link in links:
        # A durable holds its link's filters, and the audit sees only the source.
        filters = [{"src": subject} for subject in filters_of(link.reading)]
        source = {**link.source, "filter_subject": "", "subject_transforms": filters}
        for end, sources in ((link.origin, []), (link.copy, [source])):
            config = {**streams[end].config, "name": end.name, "subjects": streams[end].subjects, "sources": sources}
            hosts = [host for host in topology.sites[end.site].hosts if host in seen]
            described += [LiveStream(host, end.account, config) for host in hosts[:1]]
    findings = audit_streams(configs, described)
    return [f"{found.config}: {found.message} {found.fix}" for found in findings if found.code == "stored_twice"]


def refuse_v2_over_v1_grants(problems: Problems) -> None:
    """A splice sees one host, but a leaf's flag decides whether the permissions on its hub still match."""
    candidates = {name for name, one in PLANNED_CONFIGS.require().items() if one.may_switch}
    configs = outlines() if candidates else []
    switching = sorted(config.name for config in configs if config.name in candidates and config.sends_v2)
    for found in broken_by_v2(configs, set(switching)) if switching else ():
        problems.add(
            f"{found.config}: {found.file}:{found.line}",
            f"{ACK_FC_FLAG} would come on at {listing(switching)} and break a link, so nothing was written. "
            f"{found.message} Keep subject_format: v1 there, or first do this. {found.fix}",
        )
