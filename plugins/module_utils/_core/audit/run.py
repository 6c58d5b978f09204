"""The audit's entry points."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from ..base.errors import Failure
from ..base.gc_pause import collector_paused
from ..conf.nodes import Document
from ..nats import versions
from ..nats.versions import Version
from .check_accounts import check_exports, check_imports
from .check_applications import check_requests
from .check_clusters import check_cluster
from .check_cycles import check_cycles
from .check_inferred_links import LinkCheck
from .check_leaves import check_domains, check_leaf_logins
from .check_live_links import LiveStream, check_streams
from .check_permissions import check_leaf_hop, check_users
from .findings import Finding, in_order
from .from_conf import outline_of
from .network import Network
from .outline import Outline

__all__ = ["Finding", "LiveStream", "audit", "audit_streams", "audit_together", "broken_by_v2", "outline_of", "target"]


@collector_paused()
def audit(document: Document, target_version: Version | None = None) -> list[Finding]:
    """The findings of one config, the worst first. Without a version, the newest release is assumed."""
    return audit_together([outline_of(document, target_version)])


@collector_paused()
def audit_together(configs: Iterable[Outline]) -> list[Finding]:
    """Audit configs with distinct names as one estate, so that each leaf connection is judged with both its ends."""
    return in_order(_offline(Network(configs)))


def broken_by_v2(configs: Sequence[Outline], switching: Collection[str]) -> list[Finding]:
    """The errors that the estate has only once the configs named in `switching` send the v2 format."""

    def errors(on: bool) -> list[Finding]:
        flagged = (config.with_v2(on) if config.name in switching else config for config in configs)
        return [found for found in audit_together(flagged) if found.severity == "error"]

    after = errors(True)
    # A gap in both formats is worded for the one in force, so findings are compared by their location.
    either_way = {(found.code, found.config, found.file, found.line) for found in errors(False)} if after else set()
    return [found for found in after if (found.code, found.config, found.file, found.line) not in either_way]


def audit_streams(configs: Iterable[Outline], streams: Sequence[LiveStream]) -> list[Finding]:
    """What the sources and mirrors of these streams lack, at every boundary on their way."""
    return in_order(check_streams(Network(configs), streams))


def target(text: str | None) -> Version | None:
    """Read the option `target_version`."""
    if not text:
        return None
    try:
        version = Version.parse(text)
    except ValueError as error:
        raise Failure(f"target_version: {error}") from None
    if version < versions.OLDEST_SUPPORTED:
        raise Failure(
            f"target_version: {text} is older than {versions.OLDEST_SUPPORTED.floor}, the oldest supported version. "
            "YAML reads a bare 2.10 as 2.1, so put the version in quotes."
        )
    return version


def _offline(network: Network) -> Iterator[Finding]:
    sourced = set()
    # An export that a link misses is reported with the link's symptom, and not again as merely unused.
    explained = set()
    for hop in network.hops:
        links = LinkCheck(network, hop)
        for found in links.findings():
            if found.code == "export_not_imported" and hop.copy_side:
                explained.add((hop.origin_side, found.subject, hop.copy_side.name))
            yield found
        if links.is_sourced:
            sourced.add(hop)
        if hop.connection:
            yield from check_leaf_hop(network, hop, hop.connection)
            yield from check_requests(hop)
    for side in network.sides.values():
        yield from check_imports(network, side)
        yield from check_exports(side, sourced, explained)
        yield from check_users(network, side)
        yield from check_domains(side)
    for config in network.configs.values():
        yield from config.findings
        yield from check_cycles(config)
        yield from check_cluster(network, config)
        yield from check_leaf_logins(network, config)
