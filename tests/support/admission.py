"""Put random requests for streams to real servers and to the collection's arithmetic, and compare the answers."""

import json
from collections import Counter
from dataclasses import replace

from ansible_collections.leafwright.nats.plugins.module_utils._core.cluster.state import from_answers
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import quotas
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import NEWEST_RELEASE, Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import overbooking
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.site_moments import SiteFacts, SiteMoments
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.model import Site
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address, Place, Stream
from tests.support.client import run
from tests.support.server import wait_for_members
from tools.loopback import free_port, wait_for

MIB = 2**20
ACCOUNTS = ("A", "B")
# No room in the account or the store, for memory and for files; no placement; no such tier; max_bytes is required;
# too much for one stream.
LACK_OF_ROOM = {10028, 10047, 10005, 10120, 10113, 10122}
NO_STORE = 10049
NO_TIER = 10120
ADMITTED = "admitted"
REFUSED = "refused"
# The meta leader checks a stream's growth against its own store, even if it holds no replica. Another leader admits it.
REFUSED_BY_THIS_LEADER = "refused by this meta leader"
# 2.10 is off by a byte for each stream that has gained or lost its max_bytes, which decides when a store is just full.
MISCOUNTED = "decided by the server's miscount"
# The meta leader may place a stream without max_bytes on a full node. The collection refuses that risk.
PAST_A_FULL_NODE = "admitted, since its placement has missed the full node"
# The collection refuses this on purpose.
LEFT_WITHOUT_A_TIER = "scaled down into a missing tier, where it takes no consumer"


def accounts_block(**limits):
    """`limits` has the JetStream limits of accounts, in MiB."""
    lines = ["SYS { users: [{user: SYS, password: x}] }"]
    for name in ACCOUNTS:
        sizes = {key: size * MIB for key, size in limits.get(name, {}).items()}
        lines.append(
            f"{name} {{ jetstream: {json.dumps(sizes or 'enabled')}, users: [{{user: {name}, password: x}}] }}"
        )
    return "system_account: SYS\naccounts {\n" + "\n".join(lines) + "\n}\n"


def store_block(directory, file, memory):
    """This replaces the block that `Server` writes. The limits are in MiB."""
    return f'jetstream {{ store_dir: "{directory}/data", max_file: {file * MIB}, max_mem: {memory * MIB} }}\n'


def start_nodes(start_server, directory, version, stores, accounts):
    """Start a single server or a cluster, with one node for each (file limit, memory limit, tags) in `stores`."""
    ports = [free_port() for _store in stores]
    routes = json.dumps([f"nats://127.0.0.1:{port}" for port in ports])
    servers = []
    for number, (port, (file, memory, tags)) in enumerate(zip(ports, stores)):
        name = f"n{number}"
        body = f"{accounts}{store_block(directory / name, file, memory)}server_tags: {json.dumps(tags)}\n"
        if len(stores) > 1:
            body += f'cluster {{ name: site, listen: "127.0.0.1:{port}", routes: {routes} }}\n'
        servers.append(start_server(body, name=name, version=version))
    if len(servers) > 1:
        wait_for_members(servers)
    return servers


class Comparison:
    """One site. `tally` counts the outcomes.

    `clients` has a client for each account and for SYS, and `ids` the key of each account in operator mode.
    """

    def __init__(self, servers, clients, waits_for_reports=False, ids=None):
        self._ids = ids or {}
        self.tally = Counter()
        self._servers = servers
        self._clients = clients
        self._version = Version.parse(servers[0].version)
        self._is_cluster = len(servers) > 1
        self._waits_for_reports = waits_for_reports
        # A meta leader places streams by what the nodes have last reported, which they do at most once a second.
        self._reported = {}
        run(clients["SYS"].nc.subscribe("$SYS.SERVER.*.STATSZ", cb=self._note_report))
        if self._is_cluster:
            wait_for(self._can_place_everywhere, "a meta leader that knows every node", 60)
            self._delete("A", "FIRST")

    def step(self, choose, tags=()):
        """Send one random request, and require that both answer alike."""
        account = choose.choice(ACCOUNTS)
        present = {name: info["config"] for name, info in self._streams(account).items()}
        name = choose.choice("PQRS")
        if name in present and choose.random() < 0.3:
            self._delete(account, name)
            return
        config = self._random_config(choose, name, present.get(name), tags)
        limits = self._clients[account].api("INFO")
        state = self._state()
        reasons = [fault for _name, fault in quotas.faults(limits, present, {**present, name: config}, self._version)]
        live = {Place("site", one): AccountSnapshot(self._version, streams=self._streams(one)) for one in ACCOUNTS}
        stream = Stream(Address("site", account, name), "", config)
        reasons += _in_stores(state, live, stream)

        outcome, error = self._send(account, config, "UPDATE" if name in present else "CREATE")
        if outcome == REFUSED and not reasons and name in present and self._leader_lacks_room(state, present, config):
            outcome = REFUSED_BY_THIS_LEADER
        elif outcome == ADMITTED and "limits only for" in "".join(reasons) and self._takes_no_consumer(account, name):
            reasons = []
            outcome = LEFT_WITHOUT_A_TIER
        elif outcome == ADMITTED and reasons and self._has_missed_full_nodes(state, account, config, present):
            reasons = []
            outcome = PAST_A_FULL_NODE
        elif bool(reasons) != (outcome == REFUSED) and self._is_miscounted(state, live, stream):
            reasons = []
            outcome = MISCOUNTED
        case = f"{self._version} {account} wants {config}\nbeside {present}\n{limits}\n{state}"
        assert bool(reasons) == (outcome == REFUSED), f"server: {outcome} {error}; ours: {reasons}\n{case}"
        self.tally[outcome] += 1
        if outcome != ADMITTED and self._is_cluster:
            # Some nodes may have taken what another refused.
            self._delete(account, name)

    def _random_config(self, choose, name, present, tags):
        size = choose.choice((-1, 10 * MIB, 10 * MIB, 20 * MIB, 30 * MIB, 40 * MIB, 60 * MIB))
        replicas = choose.choice((1, 2, 3)) if self._is_cluster else 1
        if present:
            change = choose.choice(({"max_bytes": size}, {"max_bytes": size}, {"num_replicas": replicas}))
            return {**present, **change, "description": str(choose.random())}
        config = {"name": name, "storage": choose.choice(("file", "file", "memory"))}
        config.update(max_bytes=size, num_replicas=replicas)
        if tags and size > 0 and choose.random() < 0.4:
            config["placement"] = {"tags": [choose.choice(tags)]}
        return config

    def _has_missed_full_nodes(self, state, account, config, present):
        stores = {name: node.store(config["storage"]) for name, node in state.nodes.items()}
        full = {name for name, store in stores.items() if store.reserved == store.limit}
        gains_replicas = config["num_replicas"] > present.get(config["name"], {}).get("num_replicas", 0)
        if not (self._is_cluster and full and gains_replicas and config["max_bytes"] <= 0):
            return False
        cluster = self._clients[account].stream(config["name"])["cluster"]
        return bool(full - {cluster["leader"], *(peer["name"] for peer in cluster.get("replicas", ()))})

    def _is_miscounted(self, state, live, stream):
        """Whether this is a version that miscounts, and a few bytes more or less in the stores turn our answer."""
        answers = {bool(_in_stores(_with_more_room(state, more), live, stream)) for more in (-64, 64)}
        return self._version < Version(2, 11) and len(answers) == 2

    def _send(self, account, config, verb):
        def send():
            # After a delete, the server removes the account's empty directory, which can take a new stream's with it.
            answer = self._clients[account].api(f"STREAM.{verb}.{config['name']}", config, check=False)
            return answer.get("error", {}).get("err_code") != NO_STORE and answer

        if error := wait_for(send, "a store for the stream").get("error"):
            assert error["err_code"] in LACK_OF_ROOM, (error, config)
            return REFUSED, error
        try:
            wait_for(lambda: self._is_on_its_peers(account, config), timeout=10)
        except TimeoutError:
            assert any("insufficient" in server.log.read_text() for server in self._servers), config
            return REFUSED, "the leader admitted it, and another peer did not"
        self._settle()
        return ADMITTED, None

    def _takes_no_consumer(self, account, name):
        consumer = {"stream_name": name, "config": {"durable_name": "reader"}}
        answer = self._clients[account].api(f"CONSUMER.CREATE.{name}.reader", consumer, check=False)
        return answer.get("error", {}).get("err_code") == NO_TIER

    def _leader_lacks_room(self, state, present, config):
        if not self._is_cluster:
            return False
        store = state.nodes[state.leader].store(config["storage"])
        growth = config["max_bytes"] - max(present[config["name"]]["max_bytes"], 0)
        return store.reserved + growth > store.limit

    def _is_on_its_peers(self, account, config):
        held = [one["config"] for one in self._replicas(account, config["name"])]
        cluster = (self._clients[account].stream(config["name"]) or {}).get("cluster") or {}
        is_led = not self._is_cluster or cluster.get("leader")
        return is_led and [one["max_bytes"] for one in held] == [config["max_bytes"]] * config["num_replicas"]

    def _replicas(self, account, name):
        pages = [server.monitor("jsz?accounts=true&streams=true&config=true") for server in self._servers]
        details = [one for page in pages for one in page.get("account_details") or ()]
        own = [one for one in details if one["id"] == self._ids.get(account, account)]
        return [stream for one in own for stream in one.get("stream_detail") or () if stream["name"] == name]

    def _delete(self, account, name):
        self._clients[account].api(f"STREAM.DELETE.{name}", check=False)
        wait_for(lambda: not self._replicas(account, name), f"{name} to go")
        self._settle()

    def _settle(self):
        def is_reported():
            reserved = {name: (node.file.reserved, node.memory.reserved) for name, node in self._state().nodes.items()}
            return all(self._reported.get(name, (0, 0)) == figures for name, figures in reserved.items())

        if self._waits_for_reports:
            wait_for(is_reported, "the nodes' reports", 60)

    async def _note_report(self, message):
        report = json.loads(message.data)
        if stats := report["statsz"].get("jetstream", {}).get("stats"):
            self._reported[report["server"]["name"]] = (stats["reserved_storage"], stats["reserved_memory"])

    def _streams(self, account):
        return {info["config"]["name"]: info for info in self._clients[account].api("STREAM.LIST")["streams"] or ()}

    def _state(self):
        ids = [server.monitor("varz")["server_id"] for server in self._servers]
        return from_answers(self._clients["SYS"].request(f"$SYS.REQ.SERVER.{one}.JSZ") for one in ids)

    def _can_place_everywhere(self):
        if not all((server.monitor("jsz").get("meta_cluster") or {}).get("leader") for server in self._servers):
            return False
        config = {"name": "FIRST", "num_replicas": len(self._servers), "max_bytes": MIB}
        try:
            return "error" not in self._clients["A"].api("STREAM.CREATE.FIRST", config, check=False)
        except TimeoutError:
            # A request gets no answer if the new cluster changes its leader meanwhile.
            return False


def _in_stores(state, live, stream):
    """What the collection says of the stores. For one server, the newest release leaves out the rules of a start."""
    site = Site("site", "sites.site", {name: {} for name in ACCOUNTS}, servers=("nats://site",))
    version = min(node.version for node in state.nodes.values()) if state.is_clustered else NEWEST_RELEASE
    moments = SiteMoments(SiteFacts(site, version, {}, [stream], {}, state, live))
    return [found.figures for found in overbooking.find(moments.afterwards())]


def _with_more_room(state, more):
    def widened(node):
        file, memory = (store._replace(limit=store.limit + more) for store in (node.file, node.memory))
        return replace(node, file=file, memory=memory)

    return replace(state, nodes={name: widened(node) for name, node in state.nodes.items()})
