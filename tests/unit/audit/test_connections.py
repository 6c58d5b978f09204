"""Where the findings on a cluster of one, a leaf's TLS block and creds begin and end."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.from_jwts import Store, with_accounts
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.outline import from_json, to_json
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit_together, outline_of
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt import tokens

DAY = 86400


def codes(**texts):
    outlines = (outline_of(parse_text(text), name=name) for name, text in texts.items())
    return {found.code for found in audit_together(from_json(to_json(one)) for one in outlines)}


def node(*routes, more="", cluster="c", jetstream="true"):
    listed = ", ".join(f'"nats://{route}"' for route in routes)
    block = f'cluster {{ name: {cluster}, port: 6222, advertise: "n1.example:6222", routes: [ {listed} ] }}'
    return f"server_name: n1\njetstream: {jetstream}\n{block}\n{more}"


@pytest.mark.parametrize(
    ("text", "is_alone"),
    [
        (node("127.0.0.1:6222"), True),
        (node("u:p@localhost:6222", "n1:6222", "n1.example:6222", "host:6222"), True),
        (node("n1:6222", "n2:6222"), False),
        (node("127.0.0.1:6223"), False),
        (node("all-nodes.example:6222"), False),
        (node("n1:6222", jetstream="false"), False),
        (node("n1:6222", more="gateway { name: c, port: 7222 }"), False),
        (node("n1:6222", more='leafnodes { remotes: [ { url: "nats://hub", account: "$SYS" } ] }'), False),
        (node("n1:6222", more='leafnodes { remotes: [ { url: "nats://hub" } ] }'), True),
    ],
)
def test_a_server_is_alone_if_nothing_in_its_config_leads_to_another_voter(text, is_alone):
    assert ("cluster_of_one" in codes(host=text)) == is_alone


def test_a_seed_is_not_alone_once_another_server_of_its_cluster_was_read():
    assert "cluster_of_one" not in codes(a=node("n1:6222"), b=node("seed:6222"))
    assert "cluster_of_one" in codes(a=node("n1:6222"), b=node("seed:6222", cluster="other"))


@pytest.mark.parametrize(
    ("leafnodes", "is_misplaced"),
    [
        ('remotes: [ { url: "tls://hub" } ]', True),
        ('remotes: [ { url: "nats://hub" } ]', True),
        ('port: 7422, remotes: [ { url: "tls://hub" } ]', False),
        ('remotes: [ { url: "tls://hub", tls { ca_file: ca } } ]', False),
        ('remotes: [ { url: "tls://hub", disabled: true } ]', False),
    ],
)
def test_a_tls_block_is_misplaced_only_without_a_listener_and_beside_a_remote_that_lacks_one(leafnodes, is_misplaced):
    assert ("misplaced_tls" in codes(leaf=f"leafnodes {{ {leafnodes}, tls {{ ca_file: ca }} }}")) == is_misplaced


@pytest.mark.parametrize(
    ("ends", "severities"),
    [(0, []), (DAY, ["error"]), (DAY + 1, ["warning"]), (31 * DAY - 1, ["warning"]), (31 * DAY, []), (2**62, [])],
)
def test_creds_are_a_warning_in_their_last_30_days_and_then_an_error(ends, severities):
    config = outline_of(parse_text('leafnodes { remotes: [ { url: "nats://hub", credentials: leaf.creds } ] }'))
    config = replace(config, remotes=(replace(config.remotes[0], creds_expiry=tokens.expiry({"exp": ends})),))
    assert [found.severity for found in with_accounts(config, Store(), DAY).findings] == severities
