"""Write down a running estate as a topology that a deploy would only mark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..audit.report import Running
from ..base.errors import Failure, Problem, Problems, listing
from ..grants import version_checks
from ..grants.compiler import compile_topology
from ..grants.flags import declared_nodes
from ..jetstream import compare, ownership, sources
from ..nats.schema import JSON
from ..planning.topology_planner import TopologyPlanner
from ..topology.model import Topology
from ..topology.objects import Address, Place
from . import settings
from .apps import AdoptedApp, found_apps
from .links import Found, found_links
from .sites import RunningSites

_NOUNS = {"streams": "stream", "buckets": "bucket", "links": "link", "consumers": "consumer"}


@dataclass(frozen=True)
class Adoption:
    """`logins` are the accounts that a deploy logs in to, and `leaf_users` says who each leaf is at its hub."""

    topology: JSON
    left_out: tuple[str, ...]
    logins: tuple[Place, ...]
    leaf_users: Mapping[Place, str]
    has_open_leaves: bool
    apps: Mapping[str, AdoptedApp] = field(default_factory=dict)


def adopt(hosts: Sequence[Running]) -> Adoption:
    left_out: list[str] = []
    sites = RunningSites(hosts, left_out)
    links = found_links(sites, left_out)
    declared = _declare(sites, links, left_out)
    # The deploy's own compiler and planner are the judges. What they would refuse or alter is taken out again.
    while objections := _objections(declared, sites, links):
        before = len(left_out)
        left_out += _withdraw(declared, objections, links)
        if len(left_out) == before:
            raise Failure(f"this estate cannot be written as a topology: {listing(map(str, objections))}")
    apps = found_apps(sites, declared, left_out)
    declared["apps"] = {name: app.settings for name, app in apps.items()}
    leaves = {leaf: one for leaf, one in sites.leaves.items() if "leaf_of" in declared["sites"][leaf.site]}
    configs_by_site = {name: sites.config(name) for name in declared["sites"]}
    systems = [Place(name, config.system_account) for name, config in configs_by_site.items() if config.system_account]
    return Adoption(
        {key: value for key, value in declared.items() if value},
        tuple(dict.fromkeys(left_out)),
        tuple(sorted([*sites.with_jetstream(), *systems])),
        {leaf: one.user.name if one.user else one.remote.user if one.remote else "" for leaf, one in leaves.items()},
        any(not (one.user and one.user.publish.allow and one.user.subscribe.allow) for one in leaves.values()),
        apps,
    )


def _declare(sites: RunningSites, links: Mapping[str, Found], left_out: list[str]) -> JSON:
    infos = {Address(*place, name): info for place, live in sites.live.items() for name, info in live.streams.items()}
    owners = Counter(
        filter(None, (ownership.metadata(infos[address]).get(ownership.OWNER) for address in sorted(infos)))
    )
    owner = max(owners, key=owners.__getitem__, default="default")
    declared: JSON = {"name": "" if owner == "default" else owner, "sites": sites.declared}
    declared.update({section: {} for section in _NOUNS})
    durables = {(link.origin, sources.durable_of(link.source)) for link in links.values()}
    # A link between buckets of different names renames the keys. A copy that keeps them is declared as a stream.
    verbatim = {
        link.copy
        for link in links.values()
        if link.origin.name != link.copy.name and "subject_transforms" not in link.settings
    }
    spelled = {}
    # The server keeps its MQTT sessions in streams of its own.
    for address in sorted(address for address in infos if not address.name.startswith("$MQTT_")):
        config = infos[address]["config"]
        if "clusters" in sites.declared[address.site] and not any((config.get("placement") or {}).values()):
            config = {**config, "placement": {"cluster": infos[address]["cluster"]["name"]}}
        kind, name = settings.bucket_of(config)
        short = address._replace(name=name)
        is_bucket = kind and not config.get("sealed") and address not in verbatim
        if is_bucket and short not in infos and str(short) not in declared["buckets"]:
            spelled[address], declared["buckets"][str(short)] = str(short), settings.bucket(kind, config)
        else:
            spelled[address], declared["streams"][str(address)] = str(address), settings.stream(config)
        for name, info in sorted(sites.live[address.place].consumers.get(address.name, {}).items()):
            own = info["config"]
            if not own.get("durable_name") or ownership.managed_copy(info) or (address, name) in durables:
                continue
            if own["ack_policy"] == "flow_control":
                left_out.append(f"The durable {address}/{name}: no stream that was listed reads through it.")
            else:
                declared["consumers"][f"{spelled[address]}/{name}"] = settings.consumer(own)
    for name, link in links.items():
        origin, copy = (spelled.get(end, str(end)) for end in (link.origin, link.copy))
        declared["links"][name] = {"from": origin, "to": copy, **link.settings}
    return declared


def _objections(declared: JSON, sites: RunningSites, links: Mapping[str, Found]) -> list[Problem]:
    try:
        topology = compile_topology({key: value for key, value in declared.items() if value})
        if unfaithful := list(_unfaithful_links(topology, links)):
            return unfaithful
        problems = Problems()
        version_checks.check(topology, declared_nodes(topology), problems)
        problems.raise_any()
        plan = TopologyPlanner(topology, sites.live, topology.sites).plan
        plan.problems.raise_any()
    except Failure as failure:
        return [Problem(**problem) for problem in failure.fields["problems"]]
    paths = {str(stream.address): stream.path for stream in topology.streams.values()}
    paths.update({str(one): one.path for one in (*topology.consumers, *(k.durable for k in topology.links)) if one})
    # An older server's first_seq is cleared, and the numbering stays. A new placement names the present cluster.
    harmless = ("metadata", "first_seq", "placement")
    return [
        Problem(paths.get(change.name, change.name), f"a deploy would change its {listing(keys)}.")
        for change in plan.changes
        if (keys := [key for key in compare.differences(change.before, change.after) if key not in harmless])
    ]


def _unfaithful_links(topology: Topology, links: Mapping[str, Found]) -> Iterator[Problem]:
    routes = topology.routes
    for link in topology.links:
        found, route = links[link.name], routes.of(link.wiring)
        way = zip((boundary.copy_side for boundary in route), routes.api_prefixes(route, link.wiring.api_prefix)[1:])
        keys = compare.differences(found.source, link.source)
        if tuple(way) != found.way:
            yield Problem(link.path, "it passes through other accounts or prefixes than the route that we would grant.")
        elif keys or sources.identity(found.source) != sources.identity(link.source):
            yield Problem(link.path, f"a link would give its source another {listing(keys) or 'identity'}.")


def _withdraw(declared: JSON, objections: Sequence[Problem], links: Mapping[str, Found]) -> Iterator[str]:
    """Remove the entry that each objection is about, and say so. What depends on it goes in the next round."""
    for problem in objections:
        section, _dot, rest = problem.path.partition(".")
        key = rest if rest in declared.get(section, ()) else rest.partition(".")[0]
        if section == "sites" and declared["sites"].get(key, {}).pop("leaf_of", None):
            yield f"That {key} is a leaf: {problem.message}"
        elif section in _NOUNS and declared[section].pop(key, None) is not None:
            what = f"from {links[key].origin} to {links[key].copy}" if section == "links" else key
            yield f"The {_NOUNS[section]} {what}: {problem.message}"
