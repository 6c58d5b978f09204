"""Generated changes of a config, put to our prediction and to a real server."""

import copy
import random
import re
import signal
import socket

import nkeys
import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import emit
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.restart_rules import needing_restart
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from tests.support.certificates import Authority
from tests.support.operator import new_key
from tests.support.server import check_config
from tools.loopback import free_port, wait_for

# A server may take these in a reload, and we restart all the same: it would not apply them to what is connected.
CAUTIOUS = {"tls", "leafnodes.tls", "leafnodes.remotes", "leafnodes.remotes.tls", "cluster.tls", "websocket.tls"}
USERS = [{"user": name, "password": f"hush-{name}"} for name in ("a", "b")]


def settings(directory, hub_port, clustered):
    """Each option under one or more of its names, with the values that it may take. None leaves it out."""
    authority = Authority(directory / "tls")
    (first, first_key), (second, second_key) = authority.issue("first"), authority.issue("second")
    files = [
        {"cert_file": first, "key_file": first_key, "ca_file": authority.file},
        {"cert_file": second, "key_file": second_key, "ca_file": authority.file},
    ]
    variations = [
        *({name: True} for name in ("verify", "verify_and_map", "first", "handshake_first")),
        {"timeout": 7},
        {"pinned_certs": ["ab" * 32]},
        {"connection_rate_limit": 100},
        {"min_version": "1.3"},
    ]
    tls = [*files, *({**files[0], **variation} for variation in variations)]
    remote = {"url": f"nats://127.0.0.1:{hub_port}", "account": "A"}
    remote_variations = [
        {},
        {"account": "B"},
        {"deny_imports": ["x"]},
        {"deny_export": ["x"]},
        {"no_randomize": True},
        {"compression": "off"},
        {"tls": tls[0]},
        {"tls": tls[1]},
        {"tls": {**tls[0], "timeout": 7}},
    ]
    callout = {"issuer": str(new_key(nkeys.PREFIX_BYTE_ACCOUNT)[0].public_key, "ascii"), "auth_users": ["a", "b"]}
    cluster = {
        "cluster.no_advertise": [None, True],
        "cluster.compression": [None, "s2_fast"],
        "cluster.pool_size": [None, 2],
        "cluster.accounts": [None, ["A"]],
        "cluster.tls": tls,
        "cluster.authorization": [{"user": "r", "password": "hush-1"}, {"user": "r", "password": "hush-2"}],
        "cluster.permissions": [None, {"import": {"deny": ["x"]}}],
    }
    return {
        "tls": [None, *tls],
        "leafnodes.tls": [None, *tls],
        "ws.tls": tls,
        "leafnodes.remotes": [None, *([{**remote, **variation}] for variation in remote_variations)],
        "leafnodes.compression": [None, "off", "s2_fast"],
        "leafnodes.no_advertise": [None, True],
        "leafnodes.authorization": [None, {"user": "leaf", "password": "hush-leaf"}],
        "ws.compression": [None, True],
        "no_auth_user": [None, None, "a", "b"],
        "authorization.auth_callout": [None, None, callout],
        "authorization.timeout": [None, 5],
        "authorization.users": [None, [{"user": "global", "password": "hush-global"}]],
        "accounts.B.users": [USERS[1:], [*USERS[1:], {"user": "c", "password": "hush-c"}]],
        "accounts.A.exports": [None, [{"stream": "news"}]],
        "accounts.B.jetstream": [None, "enabled"],
        "accounts.C": [None, {}],
        "mappings": [None, {"x": "y"}],
        "Max_Conn": [None, 500],
        "max_payload": [None, 2**21],
        "max_pending": [None, 2**27],
        "max_subs": [None, 5000],
        "max_control_line": [None, 8192],
        "ping_interval": [None, "30s"],
        "ping_max": [None, 5],
        "write_deadline": [None, "5s"],
        "lame_duck_duration": [None, "40s"],
        "logtime": [None, False],
        "logfile_size_limit": [None, 2**30],
        "server_tags": [None, ["ssd"]],
        "client_advertise": [None, "127.0.0.1:1"],
        "connect_error_reports": [None, 5],
        "max_traced_msg_len": [None, 100],
        "no_fast_producer_stall": [None, True],
        **(cluster if clustered else {}),
    }


def tree_of(base, chosen):
    tree = copy.deepcopy(base)
    for path, value in chosen.items():
        *parents, name = path.split(".")
        if value is not None:
            block = tree
            for parent in parents:
                block = block.setdefault(parent, {})
            block[name] = value
    return tree


def takes_reload(server):
    loaded, logged = server.monitor("varz")["config_load_time"], len(server.log.read_text())
    server.process.send_signal(signal.SIGHUP)
    # 2.12.8 panics when a reload takes a remote away.
    wait_for(lambda: re.search("Failed to reload|Reloaded server|panic: ", server.log.read_text()[logged:]))
    return (server.monitor("varz") or {}).get("config_load_time", loaded) != loaded


SWEEP = [(version, seed) for seed, version in enumerate(2 * ("2.10.26", "2.11.11", "2.12.8", "2.14.6", "2.15.1"), 2)]


@pytest.mark.parametrize(
    ("version", "seed"),
    [("2.15.1", 0), ("2.10.26", 1), *(pytest.param(*one, marks=pytest.mark.matrix) for one in SWEEP)],
)
def test_a_predicted_reload_is_taken_and_a_restart_is_predicted_only_with_cause(
    tmp_path, start_server, connect, version, seed
):
    generator, clustered = random.Random(seed), seed % 4 == 3
    # A port of our own at which nothing listens stands for the hub and for the other nodes.
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        peer = silent.getsockname()[1]
        values = settings(tmp_path, peer, clustered)
        base = {
            "accounts": {"A": {"jetstream": "enabled", "users": USERS[:1]}, "B": {"users": USERS[1:]}},
            "leafnodes": {"listen": f"127.0.0.1:{free_port()}"},
            "ws": {"listen": f"127.0.0.1:{free_port()}", "no_tls": True},
        }
        if clustered:
            base["cluster"] = {
                "name": "c",
                "listen": f"127.0.0.1:{free_port()}",
                "routes": [f"nats://127.0.0.1:{peer}"],
            }
        server = start_server(emit(base), version=version)
        if not clustered:
            client = connect(server.url, "a", "hush-a")
            client.add_stream("KEPT", subjects=["kept"])
            client.publish("kept", 9)
            client.close()
        # Blocks with many options are changed more often.
        names, weights = list(values), [len(options) for options in values.values()]
        chosen, outcomes = {}, set()
        for _change in range(24):
            changes = {name: generator.choice(values[name]) for name in generator.choices(names, weights, k=2)}
            old, new = tree_of(base, chosen), tree_of(base, {**chosen, **changes})
            server.write(emit(new))
            if check_config(server.config, version).returncode:
                continue
            predicted, taken = needing_restart(old, new, Version.parse(version)), takes_reload(server)
            assert taken or predicted, (changes, chosen, server.log.read_text()[-600:])
            assert not taken or CAUTIOUS.issuperset(predicted), (predicted, changes, chosen)
            if predicted:
                server.process.kill()
                server.process.wait()
                server.start()
            chosen.update(changes)
            outcomes.add(bool(predicted))
            assert clustered or server.monitor("jsz")["messages"] == 9
        assert outcomes == {True, False}
        server.process.kill()
