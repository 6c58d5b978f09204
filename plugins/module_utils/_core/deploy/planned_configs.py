"""The configs of all inspected hosts as the plan will leave them, for checks that need both ends of a leaf."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..audit.outline import Outline, from_json
from ..audit.run import LiveStream, audit_streams, broken_by_v2, outline_of
from ..base.errors import Problems, listing
from ..conf.parse import parse_text
from ..grants.compiler import blocks_for
from ..grants.flags import ServerVersion
from ..nats import subjects
from ..nats.versions import ACK_FC_FLAG, Version, sends_v2
from ..targets.splice.additions import AUTO
from ..targets.target import HostConfig
from ..topology.logins import Logins
from ..topology.model import Link, Site, Topology
from ..topology.objects import Place, filters_of
from .messages import Spliced


@dataclass(frozen=True, repr=False)
class RenderedConfig:
    """One host's config as the plan will leave it."""

    file: str
    version: Version | None
    # What the plan asks of js_ack_fc_v2, and whether that flag is in force now.
    wanted_flag: bool | str
    sent_v2: bool
    # A whole config's text. A spliced config stays on its host, which answers with an outline when it stages it.
    text: str = ""
    spliced: Spliced | None = None

    @classmethod
    def of(cls, file: str, config: HostConfig, node: ServerVersion, flags: Mapping[str, bool]) -> RenderedConfig:
        wanted_flags = config.additions.flags if config.additions else flags
        sent_v2 = bool((node.flags or {}).get(ACK_FC_FLAG))
        return cls(file, node.version, wanted_flags.get(ACK_FC_FLAG, False), sent_v2, config.text)

    @property
    def may_switch(self) -> bool:
        by_default = self.wanted_flag == AUTO and self.version is not None and sends_v2(self.version, None)
        return not self.sent_v2 and (self.wanted_flag is True or by_default)


def outlines(planned: Mapping[str, RenderedConfig], without_fallback: bool = False) -> list[Outline]:
    """Each host's planned config, as the audit reads it.

    `without_fallback` leaves out the flag with which `auto` keeps a spliced server on v1 to spare its old grants.
    """
    configs = []
    for name, one in planned.items():
        if one.text:
            configs.append(outline_of(parse_text(one.text, one.file), one.version, name))
        elif one.spliced:
            config = from_json(one.spliced.outline)
            falls_back = one.wanted_flag == AUTO and ACK_FC_FLAG in one.spliced.our_flags and not config.sends_v2
            configs.append(config.with_v2(None) if falls_back and without_fallback else config)
    return configs


def stored_twice(topology: Topology, planned: Mapping[str, RenderedConfig], logins: Logins) -> list[str]:
    """A warning for each link whose copy also listens on subjects that cross to it from its origin's side."""
    streams = topology.streams
    # A mirror listens on nothing, not even on the subjects that a bucket has otherwise.
    mirrors = {link.copy for link in topology.present_links if link.mirror}
    links = [
        link
        for link in topology.present_links
        if mirrors.isdisjoint((link.origin, link.copy))
        and subjects.any_overlap(streams[link.copy].subjects, streams[link.origin].subjects)
        and not _is_kept_apart_by_jwts(topology, link)
    ]
    site_of = {host: site for site in topology.sites.values() for host in site.hosts}
    configs = [_with_leaf_users(one, site_of[one.name], logins) for one in outlines(planned)] if links else []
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


def _with_leaf_users(config: Outline, site: Site, logins: Logins) -> Outline:
    """Name the hub's user of each remote that logs in with an nkey or a certificate, which its config does not show."""
    remotes = list(config.remotes)
    for index, remote in enumerate(remotes):
        if site.login != "password" and remote.account in site.bindings:
            remotes[index] = replace(remote, user=logins.leaf_name(Place(site.name, remote.account)))
    return replace(config, remotes=tuple(remotes))


def _is_kept_apart_by_jwts(topology: Topology, link: Link) -> bool:
    """Whether a leaf's permissions in its hub's JWT stop the copy's own subjects. No config shows those permissions."""
    for boundary in topology.routes.of(link.wiring):
        if boundary.leaf and topology.sites[topology.sites[boundary.leaf.site].hub].has_operator:
            blocks = blocks_for(topology, topology.wirings)
            allowed = [entry.value for way in ("publish", "subscribe") for entry in blocks.allowed(boundary.leaf, way)]
            if not subjects.any_overlap(allowed, topology.streams[link.copy].subjects):
                return True
    return False


def refuse_v2_over_v1_grants(planned: Mapping[str, RenderedConfig], problems: Problems) -> None:
    """A splice sees one host, but a leaf's flag decides whether the permissions on its hub still match."""
    candidates = {name for name, one in planned.items() if one.may_switch}
    configs = outlines(planned) if candidates else []
    switching = sorted(config.name for config in configs if config.name in candidates and config.sends_v2)
    for found in broken_by_v2(configs, set(switching)) if switching else ():
        problems.add(
            f"{found.config}: {found.file}:{found.line}",
            f"{ACK_FC_FLAG} would come on at {listing(switching)} and break a link, so nothing was written. "
            f"{found.message} Keep subject_format: v1 there, or first do this. {found.fix}",
        )
