import asyncio
import json

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.system import Reconnect, reconnect
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.restart_rules import (
    needing_restart,
    stale_leaves,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version

USER = "authorization { users: [ { user: a } ] }\n"
REMOTE = "leaf { remotes: [ { url: hub, %s } ] }"


@pytest.mark.parametrize(
    ("old", "new", "keys"),
    [
        (USER, USER + "no_auth_user: a", ["no_auth_user"]),
        (USER + "no_auth_user: a", USER, ["no_auth_user"]),
        (USER + "no_auth_user: a", "", []),
        ("tls { cert_file: a }", "tls { cert_file: b, verify: true }", []),
        ("tls { cert_file: a }", "tls { cert_file: a, verify_and_map: true }", ["tls.verify_and_map"]),
        ("leaf { tls { timeout: 1 } }", "leaf { tls { timeout: 2 } }", ["leafnodes.tls.timeout"]),
        ("", "authorization { auth_hook { issuer: a } }", ["authorization.auth_callout"]),
        (REMOTE % "account: A", REMOTE % "account: B", []),
        (REMOTE % "deny_imports: a", REMOTE % "deny_import: b", ["leafnodes.remotes.deny_imports"]),
        ("jetstream { store: a }\nws { port: 1 }", "JetStream { store_dir: a }\nwebsocket { port: 1 }", []),
        ("pidfile: a\nmax_conn: 1", "pid_file: b\nmax_connections: 2", []),
    ],
)
def test_what_a_reload_refuses_is_known_under_every_spelling(old, new, keys):
    assert needing_restart(parse_text(old).data, parse_text(new).data, Version(2, 15)) == keys


@pytest.mark.parametrize(
    ("text", "account"),
    [
        ("authorization { users: [ { username: leaf, permissions { publish: %s } } ] }", "$G"),
        ("authorization { permissions { publish: %s }, users: [ { user: leaf } ] }", "$G"),
        ("accounts { A { default_permissions { publish: %s }, users: [ { user: leaf, clients: leafnode } ] } }", "A"),
    ],
)
def test_a_leaf_is_stale_wherever_its_permissions_are_written(text, account):
    assert stale_leaves(parse_text(text % "old").data, parse_text(text % "new").data) == [(account, "leaf")]


class WithoutKick:
    """The answers of a server whose KICK finds no leaf, since no build before 2.10.17 is to be had."""

    def __init__(self, listings):
        self.listings = listings

    async def request(self, subject, _payload):
        if subject.endswith(".KICK"):
            return json.dumps({"error": {"description": "no such client id"}})
        leaves = [{"kind": "Leafnode", "authorized_user": "edge", "cid": cid} for cid in self.listings.pop(0)]
        return json.dumps({"data": {"connections": leaves, "total": len(leaves)}})


def test_a_leaf_that_kick_does_not_find_is_a_failure_only_if_it_is_still_there():
    work = Reconnect("id", (("A", "edge"),))
    assert asyncio.run(reconnect(WithoutKick([[7], [8]]), work)) == []
    with pytest.raises(Failure, match=r"edge stays connected .* Restart the server"):
        asyncio.run(reconnect(WithoutKick([[7], [7]]), work))
