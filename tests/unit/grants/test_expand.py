"""What each kind of link is granted on each shape of route, written out by hand."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.expand import Grants
from tests.support.topologies import hub_and_leaves


def granted(origin, copy, kind):
    """By where it has to be granted, each subject, with its name at the importer if that differs."""
    retention = "workqueue" if kind == "managed" else "limits"
    link = {"from": f"{origin}/O", "to": f"{copy}/C", "consumer": kind}
    if kind == "durable":
        link["durable"] = {"name": "d", "deliver_subject": "D"}
    elif origin != copy:
        link["deliver_prefix"] = "D"
    streams = {f"{origin}/O": {"retention": retention}, f"{copy}/C": {}}
    topology = compile_topology({"sites": hub_and_leaves(), "streams": streams, "links": {"x": link}})
    found = {}
    for grant in Grants(topology).of(topology.links[0].wiring):
        renamed = f" as {grant.copy_side_subject}" if grant.copy_side_subject != grant.subject else ""
        found.setdefault(grant.where, set()).add(grant.subject + renamed)
    return found


CREATES = ["CONSUMER.CREATE.O", "CONSUMER.CREATE.O.>"]
# For each kind: its requests, its consumer's name in flow control subjects, and its deliveries.
KINDS = {
    "ephemeral": (CREATES, "*", "D.>"),
    "managed": ([*CREATES, "CONSUMER.DELETE.O.*"], "*", "D.>"),
    "durable": (["CONSUMER.RESET.O.d"], "d", "D"),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def toward_origin(kind, prefix, domain, imported_as=""):
    requests, consumer, _deliveries = KINDS[kind]
    subjects = {f"{prefix}.{one}" + (f" as {imported_as}.{one}" if imported_as else "") for one in requests}
    return {*subjects, f"$JS.FC.O.{consumer}.*", f"$JS.FC.{domain}.*.O.{consumer}.*"}


def toward_copy(kind, replies):
    return {KINDS[kind][2], replies}


@each_kind
def test_one_account_needs_nothing(kind):
    assert granted("hub/A", "hub/A", kind) == {}


@each_kind
def test_two_accounts_of_one_server(kind):
    assert granted("hub/A", "hub/B", kind) == {
        "export of A, import of B": {*toward_origin(kind, "$JS.API", "*", "ACC.A.API"), KINDS[kind][2]}
    }


@each_kind
def test_from_a_leaf_to_its_hub(kind):
    assert granted("one/L", "hub/A", kind) == {
        "subscribe permission of leaf one/L in hub/A": toward_origin(kind, "$JS.one.API", "one"),
        "publish permission of leaf one/L in hub/A": toward_copy(kind, "$JSC.R.>"),
    }


@each_kind
def test_from_a_hub_to_its_leaf(kind):
    assert granted("hub/A", "one/L", kind) == {
        "publish permission of leaf one/L in hub/A": toward_origin(kind, "$JS.hub.API", "hub"),
        "subscribe permission of leaf one/L in hub/A": toward_copy(kind, "$JSC.R.>"),
    }


@each_kind
def test_from_a_leaf_to_another_account_of_its_hub_replies_come_on_the_imports_subject(kind):
    assert granted("one/L", "hub/B", kind) == {
        "subscribe permission of leaf one/L in hub/A": toward_origin(kind, "$JS.one.API", "one"),
        "publish permission of leaf one/L in hub/A": toward_copy(kind, "_R_.>"),
        "export of A, import of B": {*toward_origin(kind, "$JS.one.API", "one", "ACC.one.L.API"), KINDS[kind][2]},
    }


@each_kind
def test_from_another_account_of_the_hub_to_a_leaf(kind):
    assert granted("hub/B", "one/L", kind) == {
        "export of B, import of A": {*toward_origin(kind, "$JS.API", "hub", "ACC.hub.B.API"), KINDS[kind][2]},
        "publish permission of leaf one/L in hub/A": toward_origin(kind, "ACC.hub.B.API", "hub"),
        "subscribe permission of leaf one/L in hub/A": toward_copy(kind, "$JSC.R.>"),
    }


@each_kind
def test_from_leaf_to_leaf(kind):
    requests, replies = toward_origin(kind, "$JS.one.API", "one"), toward_copy(kind, "$JSC.R.>")
    assert granted("one/L", "two/L", kind) == {
        "subscribe permission of leaf one/L in hub/A": requests,
        "publish permission of leaf one/L in hub/A": replies,
        "publish permission of leaf two/L in hub/A": requests,
        "subscribe permission of leaf two/L in hub/A": replies,
    }
