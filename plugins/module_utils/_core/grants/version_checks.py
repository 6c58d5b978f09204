"""Refuse what the servers' versions cannot do safely."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ..accounts.declared import account_meaning
from ..base.errors import Problems
from ..jetstream.rules import check_versions
from ..nats import versions
from ..nats.versions import ACK_FC_FLAG, Version
from ..topology.model import Link, Site, Topology
from ..topology.users import User
from . import import_checks
from .blocks import Blocks
from .flags import Flags, ServerVersion, ServerVersions, oldest


def check(topology: Topology, nodes: ServerVersions, problems: Problems, blocks: Blocks | None = None) -> None:
    """An unknown version refuses nothing: links to such a site wait until it can be asked."""
    weakest = {site: oldest(members) for site, members in nodes.items()}
    flags = Flags(topology, topology.wirings, nodes)
    for site in topology.sites.values():
        _need(problems, site.path, "the collection needs {}", versions.OLDEST_SUPPORTED, weakest[site.name])
        for path, floor in _newer_account_settings(site):
            _need(problems, path, "this needs {}", floor, weakest[site.name], ", or remove it")
        reader = oldest(flags.reading_nodes(site.name))
        sends_v2 = any(node.running and (node.flags or {}).get(ACK_FC_FLAG) for node in nodes[site.name])
        if site.subject_format == "v2":
            what = "v2 needs {} here and on every server that copies from here, since older ones lose messages"
            _need(problems, f"{site.path}.subject_format", what, versions.READS_V2, reader, ", or use auto")
        elif sends_v2 and reader and reader.running and reader.running >= versions.READS_V2:
            what = f"this site runs with {ACK_FC_FLAG}, which needs {{}} on every server that copies from it"
            _need(problems, site.path, what, versions.READS_V2, reader, ", or first deploy subject_format: v1 here")
        for path, place, first, second in import_checks.shared_services(site, blocks) if blocks else ():
            what = f"{place} imports {first.local} from both {first.account} and {second.account}, which needs {{}}"
            _need(problems, path, what, versions.SHARED_SERVICE_IMPORTS, weakest[site.name], ", or rename an origin")
    for link in topology.present_links:
        _check_link(topology, link, weakest, problems)
    for stream in topology.streams.values():
        node = weakest[stream.address.site]
        if node and node.version and stream.managed and not stream.absent:
            check_versions(stream, node.version, node.name, problems)
    for consumer in topology.consumers:
        node = weakest[consumer.stream.site]
        if node and node.version and not consumer.absent:
            check_versions(consumer, node.version, node.name, problems)


def check_users(users: Iterable[User], nodes: Sequence[ServerVersion], path: str) -> None:
    """Refuse a setting of an account's users that the site's servers do not know."""
    problems = Problems()
    for index, user in enumerate(users):
        if user.proxy_required is not None:
            key = f"{path}[{index}].proxy_required"
            _need(problems, key, "this needs {}", versions.PROXY_REQUIRED, oldest(nodes), ", or remove it")
    problems.raise_any()


def _newer_account_settings(site: Site) -> Iterator[tuple[str, Version]]:
    """The key path and the first version of each declared setting that not every supported server knows."""
    for name, declared in site.accounts.items():
        path, account = f"{site.path}.accounts.{name}", account_meaning(declared)
        if "cluster_traffic" in (account.get("jetstream") or {}):
            yield f"{path}.jetstream.cluster_traffic", versions.CLUSTER_TRAFFIC
        for section in ("exports", "imports"):
            for index, entry in enumerate(account.get(section, ())):
                if "allow_trace" in entry:
                    yield f"{path}.{section}[{index}].allow_trace", versions.MESSAGE_TRACING


def _check_link(topology: Topology, link: Link, weakest: dict[str, ServerVersion | None], problems: Problems) -> None:
    ends = [weakest[link.origin.site], weakest[link.copy.site]]
    older = oldest(filter(None, ends))
    retention = topology.streams[link.origin].retention
    if link.standby:
        _need(problems, f"{link.path}.mode", "a mirror can only be promoted from {}", versions.MIRROR_PROMOTION, older)
    if link.kind == "ephemeral":
        if retention != "limits" and all(
            end and end.version and end.version >= versions.SOURCING_DURABLES for end in ends
        ):
            problems.add(
                f"{link.path}.consumer",
                f"from 2.14 the server reads a {retention} origin through a durable of its own, never an ephemeral. "
                "Use durable or managed, and drop allow: [message_loss].",
            )
        return
    what = "a durable" if retention == "limits" else f"{'an' if retention == 'interest' else 'a'} {retention} origin"
    if _need(problems, link.path, what + " needs {} at both ends", versions.SOURCING_DURABLES, older):
        importers = [step.origin_side.site for step in topology.routes.of(link.wiring) if not step.leaf]
        if link.kind == "durable" and importers:
            node = oldest(filter(None, [*ends, *(weakest[site] for site in importers)]))
            _need(problems, link.path, "a durable across accounts needs {}", versions.DURABLE_ACROSS_ACCOUNTS, node)


def _need(
    problems: Problems, path: str, what: str, floor: Version, node: ServerVersion | None, otherwise: str = ""
) -> bool:
    if not node or not node.version or node.version >= floor:
        return True
    rule = what.replace("{}", floor.floor)
    if node.running and node.running >= floor:
        problems.add(path, f"{rule}, but {node.name} would go back to {node.version}. Keep {node.running}{otherwise}.")
    else:
        problems.add(path, f"{rule}, but {node.name} runs {node.version}. Upgrade {node.name} first{otherwise}.")
    return False
