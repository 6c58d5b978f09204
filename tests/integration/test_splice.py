import stat
from pathlib import Path

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.splice import splice
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file, read_file, stage
from tests.support.additions import additions_of
from tests.support.client import LOAD
from tests.support.handwritten import DELIVER, LINK, REPLIES, hub, leaf, requests, without
from tests.support.server import check_config
from tools.loopback import free_port, wait_for

SERVICES = without(LINK, DELIVER)


def noted(values):
    return [{"value": value, "comment": "link events"} for value in values]


BETWEEN_ACCOUNTS = {
    "ORIGIN": {
        "exports": noted([*({"service": s, "accounts": ["TARGET"]} for s in SERVICES), {"stream": DELIVER}]),
    },
    "TARGET": {
        "imports": noted(
            [
                *(
                    {"service": {"account": "ORIGIN", "subject": s}, "to": s.replace("$JS.API", "ACC.ORIGIN.API")}
                    for s in SERVICES
                ),
                {"stream": {"account": "ORIGIN", "subject": DELIVER}},
            ]
        )
    },
}


def apply(main, additions, scratch, version="2.15.1"):
    """Splice, check a staged copy with the real server while the files are still untouched, and then write."""
    changed = splice(str(main), read_file, None, additions_of(additions), Version.parse(version))
    staged = stage(str(main), changed, str(scratch))
    check = check_config(staged, version)
    assert check.returncode == 0, check.stderr
    for name, content in changed.items():
        Path(name).write_bytes(content)
    assert parse_file(staged).digest == parse_file(main).digest
    assert all(Path(name).is_relative_to(scratch) for name in parse_file(staged).files)
    assert stat.S_IMODE(Path(staged).stat().st_mode) == 0o600
    return changed


def copy_events(origin, target, api):
    origin.add_stream("EVENTS", subjects=["events.>"])
    origin.publish("events.a")
    target.add_stream("COPY", sources=[{"name": "EVENTS", "external": {"api": api, "deliver": "DELIVER.COPY"}}])
    target.wait_for_count("COPY", LOAD)


@pytest.mark.parametrize("version", ["2.10.26", "2.15.1"])
def test_a_link_spliced_into_an_include_tree_copies_and_comes_out_again(tmp_path, start_server, connect, version):
    origin = tmp_path / "origin.conf"
    origin.write_bytes(b"jetstream: enabled\r\nusers: [{user: o, password: o}]\r\nexports: [{stream: news}] # ours")
    body = """accounts {
      ORIGIN { include "../origin.conf" }
      TARGET { jetstream: enabled, users: [{user: t, password: t}] }
    }"""
    server = start_server(body, version=version)
    original = {str(path): path.read_bytes() for path in (server.config, origin)}
    additions = {"accounts": BETWEEN_ACCOUNTS, "flags": {"js_ack_fc_v2": "auto"}, "record": ["link events"]}
    assert set(apply(server.config, additions, tmp_path / "scratch", version)) == set(original)
    server.reload()
    copy_events(connect(server.url, "o", "o"), connect(server.url, "t", "t"), "ACC.ORIGIN.API")
    assert apply(server.config, {}, tmp_path / "scratch", version) == original


def test_spliced_leaf_permissions_and_flags_carry_a_link(tmp_path, start_server, connect):
    port = free_port()
    server = start_server(hub(["shop.>"], ["prices.>"], port), domain="HUB")
    permissions = {"account": "MAIN", "user": "edge", "publish": noted(requests("HUB")), "subscribe": noted(REPLIES)}
    apply(server.config, {"leaves": [permissions], "flags": {"js_ack_fc_v2": True}}, tmp_path / "scratch")
    server.stop()
    server.start()
    assert server.monitor("varz")["feature_flags"]["js_ack_fc_v2"]
    edge = start_server(leaf(port), domain="LEAF")
    wait_for(lambda: server.monitor("leafz")["leafnodes"], "the leaf to connect")
    copy_events(connect(server.url, "hub", "hush-hub"), connect(edge.url, "leaf", "hush-leaf"), "$JS.HUB.API")
