"""Each mistake that the audit says will end a server at its start, on a real one that passed `-t`."""

import socket
import subprocess

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from tests.support.operator import operator_mode
from tests.support.server import check_config
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST, binary

USER = "accounts { A { users: [ { user: a, password: hush-a } ] } }\n"
STORE = 'jetstream { store_dir: "HOME" }\n'
REMOTE = '{ url: "nats://PEER" }'
CLUSTER = STORE + 'server_name: one\ncluster { listen: "FIRST"\nname: c\nroutes: [ "nats://PEER" ] }'
GATEWAY = 'gateway { name: g, listen: "FIRST" }\n'
WEBSOCKET = 'ws { listen: "FIRST", no_tls: true }\n'

# A config that starts, and a replacement in it that ends the server. FIRST and SECOND are free addresses.
CASES = {
    "a remote's account": (USER + 'leaf { remotes: [ { url: "nats://PEER", local: A } ] }', "local: A", "local: B"),
    "the account of leaves": (USER + 'leaf { listen: "FIRST", authorization { account: A } }', "t: A", "t: B"),
    "a leaf user's account": (
        USER + 'leaf { listen: "FIRST", authorization { users: [ { user: l, password: p, account: A } ] } }',
        "account: A",
        "account: B",
    ),
    "the system account": (USER + "system: A", "system: A", "system: B"),
    "JetStream in the system account": (STORE + "accounts { A { jetstream: on }, S {} }\nsystem: S", "m: S", "m: A"),
    "the account of a default domain": (USER + "default_js_domain { A: hub }", "A: hub", "B: hub"),
    "a default domain beside JetStream": (
        STORE + "accounts { A { jetstream: on }, B {} }\ndefault_js_domain { B: hub }",
        "B: hub",
        "A: hub",
    ),
    "no_auth_user": (USER + "no_auth_user: a", "no_auth_user: a", "no_auth_user: b"),
    "no_auth_user of a websocket": (USER + WEBSOCKET.replace("}", ", no_auth_user: a }"), "_user: a", "_user: b"),
    "a websocket's token beside users": (USER + WEBSOCKET, "no_tls", "authorization { token: t }, no_tls"),
    "a websocket without TLS": (WEBSOCKET, "true", "false"),
    "mixed URLs": ('leaf { remotes: [ { urls: [ "nats://PEER", "tls://PEER" ] } ] }', "tls:", "ws:"),
    "max_payload": ("max_payload: 64MB", "64", "65"),
    "max_pending": ("max_pending: 1MB", "1MB", "1KB"),
    "the grace period": ('lame_duck_grace_period: "1m59s"', "1m59s", "2m"),
    "a domain with a dot": (STORE.replace("}", ', domain: "eu-hub" }'), "eu-hub", "eu.hub"),
    "a cluster without a server name": (CLUSTER, "server_name: one", ""),
    "a cluster without a name": (CLUSTER, "name: c", ""),
    "a cluster without routes": (CLUSTER, 'routes: [ "nats://PEER" ]', ""),
    "a gateway without a name": (GATEWAY, "name: g,", ""),
    "a gateway of another cluster": (GATEWAY + 'cluster { name: g, listen: "SECOND" }', "r { name: g", "r { name: c"),
    "a gateway and leaves": (USER + GATEWAY + 'leaf { listen: "SECOND" }\nsystem: A', "system: A", ""),
    "MQTT without JetStream": (STORE + 'mqtt { listen: "FIRST" }', STORE, ""),
    "one port twice": (WEBSOCKET + 'leaf { listen: "SECOND" }', "SECOND", "FIRST"),
    "an operator and a remote's account": ("OPERATOR\nleaf { remotes: [] }", "[]", f"[ {REMOTE} ]"),
    "an operator and leaf users": (
        'OPERATOR\nleaf { listen: "FIRST" }',
        '" }',
        '", authorization { users: [ { user: l, password: p } ] } }',
    ),
}


def starts(path, version):
    log = path.with_suffix(".log")
    with log.open("w") as output:
        process = subprocess.Popen([binary(version), "-c", path], stderr=output)
    try:
        wait_for(lambda: process.poll() is not None or "Server is ready" in log.read_text(), "the start")
        return "Server is ready" in log.read_text()
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def write(tmp_path):
    """Write a config, with its placeholders filled in. PEER is a port of our own at which nothing listens."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        words = {name: f"127.0.0.1:{free_port()}" for name in ("CLIENTS", "FIRST", "SECOND")}
        words.update(PEER=f"127.0.0.1:{silent.getsockname()[1]}", HOME=str(tmp_path), OPERATOR=operator_mode()[0])

        def written(body):
            text = f'listen: "CLIENTS"\n{body}\n'
            for name, value in words.items():
                text = text.replace(name, value)
            (tmp_path / "nats.conf").write_text(text)
            return tmp_path / "nats.conf"

        yield written


def predicted(path, version):
    return [found for found in audit(parse_file(path), Version.parse(version)) if found.code == "cannot_start"]


@pytest.mark.parametrize("version", [NEWEST, pytest.param("2.10.26", marks=pytest.mark.matrix)])
@pytest.mark.parametrize("case", CASES)
def test_a_server_ends_on_what_the_audit_says_cannot_start(write, case, version):
    body, right, wrong = CASES[case]
    path = write(body)
    assert predicted(path, version) == []
    assert starts(path, version)
    path = write(body.replace(right, wrong))
    assert len(predicted(path, version)) == 1
    assert check_config(path, version).returncode == 0
    assert not starts(path, version)


@pytest.mark.parametrize("version", ["2.12.8", "2.14.0", NEWEST])
def test_a_repeated_remote_ends_the_versions_that_reload_remotes(write, version):
    path = write(f"leaf {{ remotes: [ {REMOTE}, {REMOTE} ] }}")
    assert starts(path, version) == (version == "2.12.8") == (predicted(path, version) == [])
