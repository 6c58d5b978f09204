"""The flag rules, including those of 2.16, for which there is no server to run."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.restart_rules import (
    needing_restart,
    stale_leaves,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.flags import ServerVersion
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from tests.support.topologies import add_link, hub_and_leaves

ACK, REPLY = "js_ack_fc_v2", "js_api_reply_v2"


def node(version, running=None, **flags):
    return ServerVersion(
        "node", version and Version.parse(version), running and Version.parse(running), flags if version else None
    )


def rendering(hub, reader, chosen="auto", readers_format="auto", retention="limits", **link):
    topology = {"sites": hub_and_leaves(["one"])}
    topology["sites"]["hub"]["subject_format"], topology["sites"]["one"]["subject_format"] = chosen, readers_format
    add_link(topology, "down", "hub/A", "one/L", retention, **link)
    return Rendering(compile_topology(topology), {"hub": tuple(hub), "one": (reader,)})


@pytest.mark.parametrize(
    ("chosen", "hub", "reader", "expected"),
    [
        ("auto", [node("2.12.8")], node("2.15.1"), {}),
        ("auto", [node("2.15.1")], node("2.15.1"), {ACK: False}),
        ("auto", [node("2.16.0")], node("2.14.0"), {ACK: True}),
        ("auto", [node("2.16.0")], node("2.12.8"), {ACK: False}),
        ("auto", [node("2.16.0"), node("2.15.1")], node("2.16.0"), {ACK: False}),
        ("auto", [node("2.16.0"), node("2.12.8")], node("2.16.0"), {ACK: False}),
        ("auto", [node("2.16.0")], node(None), {ACK: False}),
        ("auto", [node("2.16.0", "2.16.0", js_ack_fc_v2=True)], node(None), {ACK: True}),
        ("v1", [node("2.16.0")], node("2.16.0"), {ACK: False}),
        ("v2", [node("2.14.6")], node("2.14.0"), {ACK: True}),
        ("v2", [node("2.15.1")], node("2.14.0"), {ACK: True, REPLY: True}),
        ("v2", [node("2.15.1"), node("2.14.6")], node("2.14.0"), {ACK: True}),
        ("v2", [node("2.15.1")], node(None), {ACK: False, REPLY: True}),
    ],
)
def test_flags_follow_the_oldest_reader(chosen, hub, reader, expected):
    assert rendering(hub, reader, chosen).flags.of("hub", hub[0]) == expected


def test_a_flag_waits_until_its_readers_run_their_new_binary():
    hub = node("2.14.6")
    flags = rendering([hub], node("2.14.6", running="2.12.8"), "v2").flags
    assert (flags.of("hub", hub), flags.held_back) == ({ACK: False}, True)


@pytest.mark.parametrize(
    ("chosen", "reader", "narrow"),
    [
        ("v2", node("2.15.1"), True),
        ("v2", node("2.15.1", "2.15.1", js_api_reply_v2=True), True),
        ("v2", node("2.15.1", "2.15.1"), False),
        ("v2", node("2.14.6"), False),
        ("auto", node("2.15.1", "2.15.1", js_api_reply_v2=True), False),
    ],
)
def test_the_reply_grant_is_narrow_only_while_the_flag_is_in_force(chosen, reader, narrow):
    assert rendering([node("2.10.26")], reader, readers_format=chosen).links[0].narrow_reply is narrow


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            {"hub": [node("2.15.1", "2.15.1", js_ack_fc_v2=True)], "reader": node("2.12.8", "2.14.6")},
            "would go back to 2.12.8",
        ),
        ({"hub": [node("2.12.8", "2.14.6")], "reader": node("2.15.1"), "retention": "workqueue"}, "Keep 2.14.6"),
        ({"hub": [node("2.9.25")], "reader": node("2.15.1")}, "the collection needs 2.10"),
        (
            {"hub": [node("2.12.8")], "reader": node("2.15.1"), "retention": "interest", "allow": "message_loss"},
            "needs 2.14",
        ),
    ],
)
def test_what_a_link_or_a_flag_cannot_survive_is_refused(arguments, expected):
    with pytest.raises(Failure, match=expected):
        rendering(**arguments)


def test_message_loss_lifts_the_floor_only_for_an_ephemeral_on_old_servers():
    lossy = {"retention": "workqueue", "consumer": "ephemeral", "allow": "message_loss"}
    assert rendering([node("2.12.8")], node("2.15.1"), **lossy).links[0].kind == "ephemeral"
    with pytest.raises(Failure, match="never an ephemeral"):
        rendering([node("2.14.6")], node("2.15.1"), **lossy)


@pytest.mark.parametrize(
    ("new", "version", "keys"),
    [
        ({"leafnodes": {"remotes": [2]}, "max_payload": 1}, "2.14.0", []),
        ({"leafnodes": {"remotes": [2]}}, "2.12.8", ["leafnodes.remotes"]),
        ({"leafnodes": {"remotes": [1], "port": 1}}, "2.15.1", ["leafnodes.port"]),
        ({"leafnodes": {"remotes": [1]}, "tls": {"cert_file": "a"}}, "2.15.1", ["tls"]),
        ({"leafnodes": {"remotes": [1]}, "feature_flags": {ACK: False}}, "2.15.1", [f"feature_flags.{ACK}"]),
    ],
)
def test_what_needs_a_restart(new, version, keys):
    assert needing_restart({"leafnodes": {"remotes": [1]}}, new, Version.parse(version)) == keys


def test_reordering_a_leafs_permissions_does_not_reconnect_it():
    def config(*allowed):
        return {"accounts": {"A": {"users": [{"user": "leaf", "permissions": {"publish": {"allow": list(allowed)}}}]}}}

    assert stale_leaves(config("a", "b"), config("b", "a")) == []
    assert stale_leaves(config("a", "b"), config("a")) == stale_leaves(config("a"), {}) == [("A", "leaf")]
