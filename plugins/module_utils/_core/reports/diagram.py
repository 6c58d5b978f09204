"""A topology as Mermaid or DOT text. Names are only ever labels, and every identifier is a number of ours."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..nats.schema import JSON
from ..topology.model import Topology
from ..topology.objects import Address
from .bundles import lines_of
from .model import VerifyReport
from .styles import mark, rank


@dataclass(frozen=True)
class _Edge:
    """`verdict` is the worst of the links that it stands for. An application has none."""

    origin: str
    target: str
    label: str
    verdict: str = ""
    is_application: bool = False


class Diagram:
    """A fleet is drawn once, unless `expand_fleets` is set."""

    def __init__(self, topology: Topology, report: JSON | None = None, expand_fleets: bool = False) -> None:
        self._topology, self._expand = topology, expand_fleets
        self._ids: dict[Address, str] = {}
        # The label of each node, by the labels of its site and its account.
        self._sites: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
        for stream in (stream for stream in topology.streams.values() if not stream.absent):
            name = stream.declared_address.name
            kind = f"{stream.bucket} bucket" if stream.bucket else stream.retention
            self._node(stream.address, name if kind == "limits" else f"{name} ({kind})")
        verdicts = {
            (line.entry["from"], line.entry["to"]): line.verdict
            for line in lines_of(VerifyReport.from_json(report or {}))
        }
        self._edges = [*self._links(verdicts), *dict.fromkeys([*self._applications(), *self._apps()])]

    def mermaid(self) -> str:
        lines = ["flowchart LR"]
        for s, (site, accounts) in enumerate(self._sites.items()):
            lines.append(f"  subgraph site{s}[{_mermaid(site)}]")
            for a, (account, nodes) in enumerate(accounts.items()):
                lines.append(f"    subgraph site{s}account{a}[{_mermaid(account)}]")
                lines += [*(f"      {node}[{_mermaid(label)}]" for node, label in nodes.items()), "    end"]
            lines.append("  end")
        for edge in self._edges:
            lines.append(
                f"  {edge.origin} {'-.->' if edge.is_application else '-->'}|{_mermaid(edge.label)}| {edge.target}"
            )
        for number, edge in enumerate(self._edges):
            if edge.verdict:
                look = mark(edge.verdict)
                dashes = f",stroke-dasharray:{look.dashes}" if look.dashes else ""
                lines.append(f"  linkStyle {number} stroke:{look.colour},stroke-width:2px{dashes}")
        return "\n".join([*lines, ""])

    def dot(self) -> str:
        lines = ["digraph {", "  rankdir=LR", "  graph [fontname=Helvetica, style=rounded]"]
        lines += ["  node [fontname=Helvetica, shape=box]", "  edge [fontname=Helvetica]"]
        for s, (site, accounts) in enumerate(self._sites.items()):
            lines += [f"  subgraph cluster_{s} {{", f"    label={_dot(site)}"]
            for a, (account, nodes) in enumerate(accounts.items()):
                lines += [f"    subgraph cluster_{s}_{a} {{", f"      label={_dot(account)}"]
                lines += [*(f"      {node} [label={_dot(label)}]" for node, label in nodes.items()), "    }"]
            lines.append("  }")
        for edge in self._edges:
            style = ", style=dotted" if edge.is_application else ""
            if edge.verdict:
                look = mark(edge.verdict)
                style = f', color="{look.colour}", fontcolor="{look.colour}"'
                if look.dashes:
                    style += ", style=dashed"
            lines.append(f"  {edge.origin} -> {edge.target} [label={_dot(edge.label)}{style}]")
        return "\n".join([*lines, "}", ""])

    def _node(self, address: Address, label: str = "") -> str:
        """An address without a name stands for the account's clients. A retired member has no node."""
        site = self._topology.sites[address.site]
        name = site.fleet if site.fleet and not self._expand else site.name
        drawn = address._replace(site=name)
        if drawn not in self._ids and not site.retired:
            self._ids[drawn] = f"n{len(self._ids)}"
            members = [one for one in self._topology.fleets.get(name, ()) if not self._topology.sites[one].retired]
            notes = [f"fleet of {len(members)}"] if members else []
            if site.hub:
                notes.append(f"leaf of {site.hub}")
            title = f"{name} ({', '.join(notes)})" if notes else name
            self._sites[title][address.account][self._ids[drawn]] = label or address.name or "clients"
        return self._ids.get(drawn, "")

    def _links(self, verdicts: Mapping[tuple[str, str], str]) -> Iterator[_Edge]:
        drawn: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
        for link in self._topology.present_links:
            verdict = verdicts.get((str(link.origin), str(link.copy)), "not_verified")
            label = f"{link.name} (mirror)" if link.mirror else link.name
            drawn[self._node(link.origin), self._node(link.copy), label][verdict] += 1
        for (origin, copy, name), counts in drawn.items():
            found, several = sorted(counts, key=rank), sum(counts.values()) > 1
            told = ", ".join(f"{mark(one).sign} {f'{counts[one]} ' * several}{mark(one).word}" for one in found)
            yield _Edge(origin, copy, f"{name}: {told}", found[0]) if verdicts else _Edge(origin, copy, name)

    def _applications(self) -> Iterator[_Edge]:
        """Each edge points the way that the messages of its application go."""
        for wiring in (one for one in self._topology.applications if one not in self._topology.implied):
            origin, target = self._node(wiring.origin), self._node(wiring.target)
            if wiring.kind == "caller":
                yield _Edge(target, origin, f"calls {wiring.owner}", is_application=True)
            elif wiring.kind == "writer":
                yield _Edge(target, origin, "writes", is_application=True)
            else:
                yield _Edge(origin, target, wiring.consumer.replace("*", "any consumer"), is_application=True)

    def _apps(self) -> Iterator[_Edge]:
        """Each edge points the way that the app's messages go. No stream's name has a space, as these nodes' have."""
        for app in self._topology.apps:
            node = self._node(Address(*app.place, f"app {app.name}"))
            for use in app.uses:
                verb = use.intent.partition(" ")[0]
                is_service = verb in ("calls", "serves")
                used = self._node(use.stream._replace(name=f"service {use.name}") if is_service else use.stream)
                if verb in ("publishes", "writes", "calls"):
                    yield _Edge(node, used, verb, is_application=True)
                else:
                    label = f"consumes {use.consumer}" if verb == "consumes" else verb
                    yield _Edge(used, node, label, is_application=True)


def _mermaid(text: str) -> str:
    """Mermaid reads markup and directives even between quotes, so all but plain signs become its entity codes."""
    coded = re.sub(r"[^\w ,.:()/-]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", text)
    return f'"{coded}"'


def _dot(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + re.sub(r"[\x00-\x1f]", " ", escaped) + '"'
