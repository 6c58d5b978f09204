"""The collection's arithmetic agrees with each server version's, in what it admits and in what it refuses."""

import contextlib
import json
import random
from collections import Counter

import pytest
from nats.aio.client import RawCredentials

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import quotas
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import overbooking
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.site_load import (
    LoadedNode,
    LoadedStream,
    SiteLoad,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address
from tests.support import operator
from tests.support.admission import (
    ACCOUNTS,
    ADMITTED,
    LACK_OF_ROOM,
    MIB,
    REFUSED,
    Comparison,
    accounts_block,
    start_nodes,
    store_block,
)
from tools.loopback import wait_for

VERSIONS = ("2.10.26", "2.11.11", "2.12.8", "2.14.0", "2.14.6", "2.15.1")
ROOMY = [(4000, 4000, [])] * 3
# An overbooked server fails about every second start, so this many clean starts in a row do not happen by chance.
MOST_STARTS = 30


def sample_and_sweep(version, few, many):
    """A few cases on one version by default, and many on every version in the matrix."""
    sweep = [pytest.param(one, many, marks=pytest.mark.matrix) for one in VERSIONS]
    return pytest.mark.parametrize(("version", "cases"), [(version, few), *sweep] if version else sweep)


def compare(servers, clients, cases, record_property, tags=(), **options):
    comparison = Comparison(servers, clients, **options)
    choose = random.Random(f"{servers[0].version} {cases}")
    while comparison.tally.total() < cases:
        comparison.step(choose, tags)
    record_property("outcomes", dict(comparison.tally))
    assert comparison.tally[ADMITTED]
    assert comparison.tally[REFUSED]


def logins(connect, server):
    return {name: connect(server.url, name, "x") for name in (*ACCOUNTS, "SYS")}


@sample_and_sweep("2.15.1", 60, 300)
def test_a_single_servers_store_and_accounts(start_server, connect, tmp_path, record_property, version, cases):
    accounts = accounts_block(A={"max_file": 60, "max_mem": 30, "disk_max_stream_bytes": 40})
    servers = start_nodes(start_server, tmp_path, version, [(100, 50, [])], accounts)
    compare(servers, logins(connect, servers[0]), cases, record_property)


@sample_and_sweep("2.10.26", 15, 150)
def test_the_accounts_of_a_cluster(start_server, connect, tmp_path, record_property, version, cases):
    accounts = accounts_block(A={"max_file": 90, "max_mem": 60}, B={"max_file": 150, "max_mem": 30})
    servers = start_nodes(start_server, tmp_path, version, ROOMY, accounts)
    compare(servers, logins(connect, servers[0]), cases, record_property)


@sample_and_sweep(None, 0, 80)
def test_the_stores_and_tags_of_a_cluster(start_server, connect, tmp_path, record_property, version, cases):
    stores = [(100, 40, ["ssd", "east"]), (70, 40, ["SSD"]), (50, 20, ["east"])]
    servers = start_nodes(start_server, tmp_path, version, stores, accounts_block())
    compare(servers, logins(connect, servers[0]), cases, record_property, ("ssd", "East"), waits_for_reports=True)


@sample_and_sweep(None, 0, 100)
def test_the_tiers_of_jwt_accounts(start_server, connect, tmp_path, record_property, version, cases):
    def tier(file, memory, **more):
        return {"disk_storage": file * MIB, "mem_storage": memory * MIB, "streams": -1, "consumer": -1, **more}

    tiers = {
        "A": {"R1": tier(50, 20), "R2": tier(40, 30), "R3": tier(60, 30)},
        "B": {"R1": tier(70, 30, max_bytes_required=True), "R3": tier(40, 20)},
    }
    issuer = operator.ExistingOperator(*ACCOUNTS)
    claims = {name: {"limits": {**operator.LIMITS, "tiered_limits": tiers[name]}} for name in ACCOUNTS}
    accounts = f"{issuer.config(None, **claims)}system_account: {issuer.public('SYS')}\n"
    servers = start_nodes(start_server, tmp_path, version, ROOMY, accounts)
    clients = {
        name: connect(servers[0].url, user_credentials=RawCredentials(issuer.creds(name))) for name in issuer.keys
    }
    compare(servers, clients, cases, record_property, ids={name: issuer.public(name) for name in ACCOUNTS})


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("size", "limits"), [(-1, {"max_bytes_required": True}), (2 * MIB, {"disk_max_stream_bytes": MIB})], ids=str
)
def test_a_stream_that_breaks_a_newer_limit_takes_no_update(start_server, connect, version, size, limits):
    accounts = "accounts { A { jetstream: %s, users: [{user: A, password: x}] } }"
    server = start_server(accounts % "enabled", version=version)
    client = connect(server.url, "A", "x")
    before = client.add_stream("S", max_bytes=size)["config"]
    server.reload(accounts % json.dumps(limits))
    after = {**before, "description": "changed"}
    assert client.api("STREAM.UPDATE.S", after, check=False)["error"]["err_code"] in LACK_OF_ROOM
    assert dict(quotas.faults(client.api("INFO"), {"S": before}, {"S": after}, Version.parse(version))).keys() == {"S"}


@sample_and_sweep("2.10.26", 6, 40)
def test_a_single_servers_start(start_server, connect, tmp_path, record_property, version, cases):
    """What passes always starts whole. What is refused fails a start, loses a stream or turns an update down."""
    choose = random.Random(f"{version} {cases}")
    sizes = {("A", "P"): 20, ("A", "Q"): 10, ("B", "R"): 40, ("B", "Z"): 0}
    configs = {key: {"name": key[1], "max_bytes": size * MIB or -1} for key, size in sizes.items()}
    (server,) = start_nodes(start_server, tmp_path, version, [(1000, 10, [])], accounts_block())
    for (account, name), config in configs.items():
        connect(server.url, account, "x", allow_reconnect=False).add_stream(name, max_bytes=config["max_bytes"])
    streams = [LoadedStream(Address("site", *key), config, 1) for key, config in configs.items()]

    outcomes = Counter()
    for _case in range(cases):
        store = choose.choice((60, 70, 80, 90, 100, 100))
        limits = {"A": choose.choice((0, 0, 20, 30, 40, 50, 60)), "B": choose.choice((0, 0, 0, 30, 40, 50, 60))}
        declared = {name: {"max_file": limit} for name, limit in limits.items() if limit}
        accounts = {name: quotas.declared({"max_file": f"{one['max_file']}MiB"}) for name, one in declared.items()}
        load = SiteLoad(
            "site", Version.parse(version), [LoadedNode("n0", limits={"file": store * MIB})], streams, accounts
        )
        found = overbooking.find(load)
        server.write(accounts_block(**declared) + store_block(server.directory, store, 10))
        harms = (harm_of_a_start(server, connect, configs) for _start in range(MOST_STARTS if found else 4))
        harm = next(filter(None, harms), "")
        assert bool(found) == bool(harm), (version, store, limits, found, harm)
        outcomes[harm or "whole"] += 1
    record_property("outcomes", dict(outcomes))
    assert 0 < outcomes["whole"] < cases


def harm_of_a_start(server, connect, configs):
    """Start the server again, and say what has gone wrong, if anything."""
    server.stop()
    with contextlib.suppress(AssertionError):
        server.start()
    wait_for(lambda: server.process.poll() is not None or is_ready(server), "the start or its failure")
    if server.process.poll() is not None:
        assert "insufficient storage" in server.log.read_text().splitlines()[-1]
        return "does not start"
    clients = {name: connect(server.url, name, "x", allow_reconnect=False) for name in ACCOUNTS}
    if not all(clients[account].stream(name) for account, name in configs):
        return "leaves a stream out"
    answers = [clients[key[0]].api(f"STREAM.UPDATE.{key[1]}", config, check=False) for key, config in configs.items()]
    return "refuses updates" if "insufficient storage" in json.dumps(answers) else ""


def is_ready(server):
    return server.log.read_text().rpartition("Starting nats-server")[2].count("Server is ready")
