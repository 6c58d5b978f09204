"""A checked topology, with fleets expanded and every name derived."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..base.errors import Failure, listing, suggest
from ..nats.schema import JSON
from ..nats.versions import Version
from .apps import App
from .host_settings import Host
from .objects import Address, Consumer, Place, Stream

if TYPE_CHECKING:
    from .routes import Routes


@dataclass(frozen=True)
class Site:
    """`bindings` maps each local account of a leaf to its account on the hub.

    A fleet's retired member has no `hosts`. While the inventory lists it, `retired_hosts` can be asked for a backlog.
    """

    name: str
    path: str
    accounts: Mapping[str, JSON]
    hosts: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    fleet: str = ""
    retired: bool = False
    retired_hosts: tuple[str, ...] = ()
    domain: str = ""
    system_account: str = "SYS"
    subject_format: str = "auto"
    version: Version | None = None
    hub: str = ""
    bindings: Mapping[str, str] = field(default_factory=dict)
    allow: Mapping[str, list[str]] = field(default_factory=dict)
    is_hub: bool = False
    leaf_urls: tuple[str, ...] = ()
    run_on_host: bool = False
    tls: JSON | None = None
    has_operator: bool = False
    # A supercluster's hosts, by cluster. The clusters of someone else's site have none.
    clusters: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The nodes that are to leave a cluster, and those among them that are hosts of the inventory. None is in `hosts`.
    retired_nodes: tuple[str, ...] = ()
    leaving_hosts: tuple[str, ...] = ()
    # How a leaf reaches its hub.
    hub_cluster: str = ""
    over_websocket: bool = False
    login: str = "password"
    certificate_name: str = ""
    # What a hub's leaves ask of its listeners.
    takes_websockets: bool = False
    takes_certificates: bool = False

    def cluster_of(self, host: str) -> tuple[str, tuple[str, ...]]:
        """The name and the hosts of this host's cluster."""
        return next((pair for pair in self.clusters.items() if host in pair[1]), (self.name, self.hosts))

    def is_hand_written(self, hosts: Mapping[str, Host]) -> bool:
        """Whether someone else decides any of this site's users, accounts or servers."""
        return bool(self.servers) or not all(hosts[name].owns_config for name in self.hosts)

    @property
    def system(self) -> Place:
        return Place(self.name, self.system_account)

    @property
    def known_nodes(self) -> int:
        """How many servers to expect an answer from. Someone else's site may have more."""
        return max(len(self.hosts), len(self.servers), 1)

    @property
    def is_edge(self) -> bool:
        """A leaf that is nobody's hub."""
        return bool(self.hub) and not self.is_hub


class Boundary(NamedTuple):
    """One step of a route. `leaf` is the leaf's end, if this is a leaf connection."""

    origin_side: Place
    copy_side: Place
    leaf: Place | None = None

    @property
    def sides(self) -> tuple[Place, Place]:
        return self.origin_side, self.copy_side


Route = tuple[Boundary, ...]


class Wiring(NamedTuple):
    """All that decides the grants of one link, or of one kind of access by applications.

    `target` is the copy; for applications its name is empty. `consumer` is `*` where the name is not ours to choose.
    `deliver` is the pattern that messages arrive on, or a service's subject.
    `many_answers` says that one request on a service's subject may get several answers. `inbox` is the
    clients' inbox prefix, where it does not lie under that of their account.
    """

    kind: str
    origin: Address
    target: Address
    api_prefix: str
    consumer: str
    deliver: str
    owner: str
    narrow_reply: bool = False
    many_answers: bool = False
    inbox: str = ""

    @property
    def identity(self) -> tuple[object, ...]:
        """What stays the same when a link is renamed, or its reply grant is narrowed."""
        return self.kind, self.origin, self.target, self.api_prefix, self.consumer, self.deliver


@dataclass(frozen=True)
class Link:
    """One origin and one copy. A declaration with several copies, or with a fleet at one end, gives several."""

    name: str
    wiring: Wiring
    source: JSON
    durable: Consumer | None = None
    mirror: bool = False
    absent: bool = False
    allow: frozenset[str] = frozenset()
    thresholds: JSON = field(default_factory=dict)
    continues_on_change: bool = False
    # A standby link runs from its present primary. This is the wiring that it has once the other end takes over.
    standby: Wiring | None = None
    # Whether its copy is a standby's mirror for now, which can have no source.
    suspended: bool = False
    # The term that a standby link declares, or 0.
    term: int = 0

    @property
    def path(self) -> str:
        return f"links.{self.name}"

    @property
    def origin(self) -> Address:
        return self.wiring.origin

    @property
    def copy(self) -> Address:
        return self.wiring.target

    @property
    def kind(self) -> str:
        return self.wiring.kind

    @property
    def reading(self) -> JSON:
        """The config that holds the link's filters and start position."""
        return self.durable.config if self.durable else self.source


@dataclass(frozen=True)
class Topology:
    """`fleets` maps each fleet to its members' sites.

    `applications` wire readers, writers and callers. `implied` are those among them that only `apps` ask for.
    """

    name: str
    sites: Mapping[str, Site]
    routes: Routes = field(compare=False, repr=False)
    fleets: Mapping[str, tuple[str, ...]]
    streams: Mapping[Address, Stream]
    consumers: tuple[Consumer, ...]
    links: tuple[Link, ...]
    applications: tuple[Wiring, ...]
    former_names: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    apps: tuple[App, ...] = ()
    implied: frozenset[Wiring] = frozenset()

    def app(self, name: str, where: str | None = None) -> App:
        """Find an app at a site, or at `site/ACCOUNT`. Without either, find it in the account that it declares."""
        named = [app for app in self.apps if app.name == name]
        if not named:
            raise Failure(f"there is no app '{name}'.{suggest(name, {app.name for app in self.apps})}")
        if where is None and not self.sites[named[0].place.site].fleet:
            return named[0]
        if found := [app for app in named if where in (app.place.site, str(app.place))]:
            return found[0]
        sites = listing(dict.fromkeys(app.place.site for app in named))
        raise Failure(f"the app {name} logs in at {sites}. Name one of these as its site.")

    def apps_at(self, site: str) -> list[App]:
        return self._apps_by_site.get(site, [])

    @cached_property
    def _apps_by_site(self) -> dict[str, list[App]]:
        by_site: dict[str, list[App]] = {}
        for app in self.apps:
            by_site.setdefault(app.place.site, []).append(app)
        return by_site

    @property
    def present_links(self) -> list[Link]:
        """The links that are to copy."""
        return [link for link in self.links if not link.absent and not link.suspended]

    @property
    def wirings(self) -> list[Wiring]:
        """All that links need grants for, now or after a failover."""
        links = [link for link in self.links if not link.absent]
        return [*(link.wiring for link in links), *(link.standby for link in links if link.standby)]

    def name_of(self, address: Address) -> str:
        """A stream's address as its user wrote it."""
        return str(self.streams[address].declared_address if address in self.streams else address)

    def is_promotion(self, link: Link) -> bool:
        """Whether this link is removed so that its mirror takes publishes."""
        copy = self.streams.get(link.copy)
        return bool(link.absent and link.mirror and copy and not copy.absent and copy.subjects)

    @cached_property
    def standby_pairs(self) -> list[set[Address]]:
        return [{link.origin, link.copy} for link in self.links if link.standby and not link.absent]

    def may_be_offline(self, site: str) -> bool:
        """A run goes on without an edge, and without a site whose work another may take over."""
        return self.sites[site].is_edge or site in self._replaceable_sites

    @cached_property
    def _replaceable_sites(self) -> set[str]:
        standbys = {
            link.copy.site for link in self.present_links if link.standby and link.copy.site != link.origin.site
        }
        return standbys | {
            link.origin.site for link in self.links if self.is_promotion(link) and link.copy.site != link.origin.site
        }
