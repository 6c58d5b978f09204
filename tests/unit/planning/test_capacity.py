"""What is refused, and what is only warned of, when a site's streams and limits change."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import rounded_size_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.state import Node, SiteState, Store
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf import store_limits
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.messages import Inspection
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import quotas
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import capacity
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.site_moments import SiteFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address, Place

MIB = 2**20


class Hub:
    """One site. All sizes are in MiB. `stores`, `limits` and `streams` are declared, and `runs` sets what is live."""

    def __init__(self, **stores):
        self.stores = stores
        self.tags = {}
        self.clusters = {}
        self.limits = {}
        self.streams = {}
        self.version = Version(2, 15, 1)
        self.mode = "whole"
        self.times_asked = 0
        self._live_limits = {}
        self._known = {}

    def declare(self, name, size, **config):
        self.streams[f"hub/{name}"] = {"max_bytes": size * MIB or -1, **config}

    def runs(self, peers=None, unlisted=0, used=0, chosen=None):
        """What is declared now is live. `chosen` is a limit that the servers have chosen themselves."""
        live = {Place("hub", account): AccountSnapshot(self.version, streams={}) for account in "AB"}
        reserved = dict.fromkeys(self.stores, unlisted)
        for key, config in self.streams.items():
            _site, account, name = key.split("/")
            nodes = (peers or {}).get(name, list(self.stores)[: config.get("num_replicas", 1)])
            cluster = {"leader": nodes[0], "replicas": [{"name": node} for node in nodes[1:]]}
            live["hub", account].streams[name] = {"config": dict(config), "cluster": cluster}
            for node in nodes:
                reserved[node] += max(config["max_bytes"], 0)
        nodes = {
            name: Node(name, self.version, "hub", file=Store((chosen or limit) * MIB, reserved[name], used * MIB))
            for name, limit in self.stores.items()
        }
        on_disk = {name: {"file": limit * MIB} if limit else {} for name, limit in self.stores.items()}
        self._live_limits = {name: quotas.declared({"max_file": self.limits.get(name, -1) * MIB}) for name in "AB"}
        self._known = {
            "inspections": {name: Inspection(self.version, store_limits=limits) for name, limits in on_disk.items()},
            "state": SiteState(nodes, is_clustered=len(nodes) > 1),
            "live": live,
        }

    def check(self, **known):
        accounts = {name: {"jetstream": {"max_file": size * MIB}} for name, size in self.limits.items()}
        where = {"clusters": self.clusters} if self.clusters else {"hosts": list(self.stores)}
        site = {**where, "accounts": {"A": {}, "B": {}, **accounts}}
        topology = compile_topology({"sites": {"hub": site}, "streams": self.streams})
        hosts = {}
        for name, limit in self.stores.items():
            stores = {"max_file": f"{limit}MiB", "max_mem": "10MiB"} if limit else {}
            settings = {"jetstream": stores, "server_tags": self.tags.get(name, [])}
            hosts[name] = Host(name, name, settings=settings, config_mode=self.mode)
        declared = list(topology.streams.values())
        facts = SiteFacts(topology.sites["hub"], self.version, hosts, declared, **{**self._known, **known})
        problems = Problems()
        capacity.check_site(facts, self._read_limits, problems)
        return problems

    def refusal(self, **known):
        (error,) = self.check(**known).errors
        return error

    def warning(self, **known):
        problems = self.check(**known)
        assert not problems.errors
        (warning,) = problems.warnings
        return warning

    def passes(self, **known):
        problems = self.check(**known)
        return not (problems.errors or problems.warnings)

    def _read_limits(self):
        self.times_asked += 1
        return self._live_limits


@pytest.fixture
def single():
    hub = Hub(n1=100)
    hub.declare("A/P", 40)
    hub.declare("B/Q", 40)
    return hub


@pytest.fixture
def cluster():
    return Hub(n1=100, n2=100, n3=100)


def test_three_streams_of_40_mib_do_not_fit_into_100(single):
    assert single.passes()
    single.declare("B/R", 40)
    assert single.refusal() == (
        "sites.hub: n1 has 100MiB of file storage, and its streams reserve 120MiB (A/P 40MiB, B/Q 40MiB, B/R 40MiB), "
        "which is 20MiB too much. Raise jetstream.max_file_store, or lower max_bytes."
    )
    single.declare("B/R", 11, storage="memory")
    assert "n1 has 10MiB of memory storage" in single.refusal()
    assert "Raise jetstream.max_memory_store" in single.refusal()


def test_streams_that_are_not_declared_count_until_they_are_deleted(single):
    single.runs(unlisted=10 * MIB)
    del single.streams["hub/B/Q"]
    single.declare("A/P", 51)
    assert "1MiB too much. That includes 10MiB of streams that this run does not read." in single.refusal()
    assert single.passes(deleted={Address("hub", "B", "Q")})


@pytest.mark.parametrize("miscount", [1, -1, 2**64 - 80 * MIB - 1])
def test_an_older_servers_miscount_is_not_taken_for_a_stream(single, miscount):
    single.runs(unlisted=miscount)
    single.declare("A/P", 60)
    assert single.passes()


def test_a_full_store_has_no_byte_for_a_stream_without_a_size(single):
    single.declare("A/FREE", 0)
    single.runs()
    single.declare("A/P", 60)
    assert single.passes()
    single.version = Version(2, 10, 26)
    assert "The server needs some room left to admit A/FREE, without max_bytes." in single.refusal()


def test_a_store_is_not_lowered_below_todays_streams_even_if_they_shrink_afterwards(single):
    single.runs()
    single.stores["n1"] = 70
    assert "n1 has 70MiB of file storage, and its streams reserve 80MiB" in single.refusal()
    single.declare("A/P", 10)
    assert "Shrink or remove the streams in one deploy, and change the servers in the next." in single.refusal()
    single.stores["n1"] = 80
    assert single.passes()


def test_an_accounts_limit_is_not_lowered_below_todays_streams(single):
    single.runs()
    single.limits["A"] = 30
    assert single.refusal().startswith("sites.hub.accounts.A.jetstream: hub/A has 30MiB of file storage")
    single.declare("A/P", 10)
    assert "until this deploy changes the streams" in single.refusal()


def test_the_limits_of_accounts_have_to_fit_a_single_store_but_not_a_clusters(cluster):
    single = Hub(n1=100)
    single.limits = cluster.limits = {"A": 60, "B": 50}
    assert "add up to 110MiB (A 60MiB, B 50MiB), which is 10MiB too much" in single.refusal()
    assert cluster.passes()


def test_a_random_start_is_refused_unless_it_is_so_today_and_gets_no_worse(single):
    single.limits["A"] = 60
    assert single.passes()
    single.limits["A"] = 70
    assert "Together that is 10MiB too much, so the server starts only at random" in single.refusal()
    single.runs()
    assert "This deploy does not make that worse." in single.warning()
    single.declare("B/Q", 35)
    assert "5MiB too much" in single.warning()
    single.declare("B/Q", 41)
    assert "11MiB too much" in single.refusal()


def test_the_live_limits_are_asked_for_only_if_something_is_overbooked(single):
    single.limits["A"] = 60
    single.runs()
    assert single.passes()
    assert single.times_asked == 0


def test_the_running_limit_counts_where_none_is_declared_and_not_where_one_is_removed(single):
    single.runs()
    single.stores["n1"] = 0
    single.declare("A/P", 70)
    assert single.passes()
    single.declare("A/P", 40)
    single.runs(chosen=100)
    single.declare("A/P", 70)
    assert "n1 has 100MiB of file storage" in single.refusal()


def test_a_limit_that_the_server_chose_may_shrink_at_its_next_start(single):
    single.stores["n1"] = 0
    single.runs(chosen=100, used=20)
    assert single.passes()
    single.runs(chosen=100, used=40)
    assert "the next start can lower it from 100MiB to 70MiB" in single.warning()


def test_a_hand_written_config_goes_by_the_server_and_by_the_file_that_it_will_load(single):
    single.runs()
    single.mode = "splice"
    single.stores["n1"] = 1
    assert single.passes()
    edited = {"n1": Inspection(single.version, store_limits={"file": 50 * MIB})}
    assert "n1 has 50MiB of file storage" in single.refusal(inspections=edited)
    assert "n1 has 50MiB of file storage" in single.warning(inspections=edited, state=None)


def test_a_stopped_server_is_taken_to_hold_what_is_declared(single):
    single.limits["A"] = 70
    single.runs()
    stopped = {"state": None, "live": {}, "unread": {Place("hub", "A"), Place("hub", "B")}}
    assert "starts only at random" in single.warning(**stopped)
    single.stores["n1"] = 70
    assert "n1 has 70MiB of file storage, and its streams reserve 80MiB" in single.refusal(**stopped)


def test_a_cluster_refuses_only_what_no_placement_holds(cluster):
    for name in "PQR":
        cluster.declare(f"A/{name}", 60)
    cluster.declare("A/SAFE", 40, num_replicas=3)
    assert cluster.passes()
    del cluster.streams["hub/A/SAFE"]
    # The sum would fit, but no node holds two of them.
    cluster.declare("A/S", 60)
    assert "no placement fits into the file storage of hub: A/P needs 60MiB on 1 node," in cluster.refusal()


def test_a_stream_grows_on_the_nodes_that_hold_it(cluster):
    cluster.declare("A/P", 50)
    cluster.declare("A/Q", 50)
    cluster.runs(peers={"P": ["n2"], "Q": ["n2"]})
    cluster.declare("A/Q", 60)
    assert "n2 has 100MiB of file storage, and its streams reserve 110MiB" in cluster.refusal()
    cluster.tags["n3"] = ["big"]
    cluster.declare("A/Q", 60, placement={"tags": ["big"]})
    assert cluster.passes()


def test_more_replicas_need_room_on_other_nodes_and_fewer_free_it(cluster):
    cluster.declare("A/P", 60)
    cluster.declare("A/Q", 60)
    cluster.declare("A/R", 30, num_replicas=3)
    cluster.runs(peers={"P": ["n1"], "Q": ["n2"]})
    cluster.declare("A/P", 60, num_replicas=2)
    assert cluster.passes()
    cluster.declare("A/P", 60, num_replicas=3)
    assert "A/P needs 60MiB on 2 more nodes. Of the nodes that may be chosen, n2 has 10MiB of" in cluster.refusal()
    cluster.declare("A/P", 100)
    cluster.declare("A/R", 30, num_replicas=1)
    assert cluster.passes()


def test_what_a_node_stores_counts_for_a_new_replica_unless_the_plan_frees_bytes(cluster):
    cluster.runs(used=70)
    cluster.declare("A/P", 40)
    assert "n1 has 30MiB of 100MiB left" in cluster.refusal()
    assert cluster.passes(frees_bytes=True)


def test_tags_narrow_the_nodes_in_any_letter_case(cluster):
    cluster.tags = {"n1": ["SSD"], "n2": ["ssd", "!jetstream"], "n3": ["disk"]}
    cluster.declare("A/P", 60, placement={"tags": ["Ssd"]})
    assert cluster.passes()
    cluster.declare("A/Q", 60, placement={"tags": ["!disk"]})
    assert "Of the nodes that may be chosen, n1 has 100MiB of 100MiB left." in cluster.refusal()


def test_the_replicas_of_a_stream_lie_in_one_cluster_of_a_supercluster():
    hub = Hub(e1=100, e2=100, e3=10, w1=100, w2=10, w3=10)
    hub.clusters = {"east": {"hosts": ["e1", "e2", "e3"]}, "west": {"hosts": ["w1", "w2", "w3"]}}
    hub.declare("A/P", 50, num_replicas=2, placement={"cluster": "east"})
    assert hub.passes()
    hub.runs()
    hub.declare("A/P", 50, num_replicas=3, placement={"cluster": "east"})
    assert "A/P needs 50MiB on 1 more node in cluster east" in hub.refusal()
    hub.declare("A/P", 50, num_replicas=2, placement={"cluster": "west"})
    assert "A/P needs 50MiB on 2 nodes in cluster west" in hub.refusal()


def test_a_node_that_leaves_is_no_room_and_its_replicas_need_some():
    hub = Hub(n1=100, n2=100, n3=100, n4=100)
    for name in "PQRS":
        hub.declare(f"A/{name}", 60)
    hub.runs(peers={"P": ["n1"], "Q": ["n2"], "R": ["n3"], "S": ["n4"]})
    del hub.stores["n4"]
    assert "A/S needs 60MiB on 1 node" in hub.refusal(inspections={})


def test_a_node_without_a_known_limit_has_room_for_everything(cluster):
    cluster.stores["n3"] = 0
    for name in "PQR":
        cluster.declare(f"A/{name}", 500)
    assert cluster.passes()


def test_replicas_beyond_an_accounts_limit_are_warned_of_since_an_older_server_admits_them(cluster):
    cluster.limits["A"] = 90
    cluster.declare("A/P", 90, num_replicas=3)
    assert "with their replicas reserve 270MiB (A/P 90MiB), which is 180MiB too much" in cluster.warning()


@pytest.mark.parametrize("key", ["max_file_store", "MAX_FILE"])
@pytest.mark.parametrize(("value", "size"), [("1G", 10**9), ("1GB", 2**30), ("1.5KiB", 1536), (7, 7), ("0", 0)])
def test_a_limit_is_read_in_every_spelling(key, value, size):
    assert store_limits.in_settings({"JetStream": {key: value, "max_mem_store": -1}}) == {"file": size}


def test_a_quoted_size_in_a_config_is_binary():
    assert store_limits.in_config({"jetstream": {"max_file": "1G", "max_mem": 5}}) == {"file": 2**30, "memory": 5}


def test_sizes_are_rounded_only_where_they_say_so():
    sizes = (1, 1000, 40 * MIB, 5 * 10**9, 3 * MIB // 2, 100 * MIB + 1)
    assert [*map(rounded_size_text, sizes)] == ["1 byte", "1000 bytes", "40MiB", "5G", "1.5MiB", "about 100MiB"]
