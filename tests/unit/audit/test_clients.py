"""Hand-written users of clients: what the audit says of them, and which of them adopt turns into apps."""

import itertools

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.adopt.run import adopt
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import emit
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.app_permissions import permission_block
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from tests.support.app_operations import OPERATIONS, data_at, declare
from tests.unit.adopt.test_adoption import running, stream

PULL = ["$JS.API.CONSUMER.INFO.S.C", "$JS.API.CONSUMER.MSG.NEXT.S.C"]
ACKS = ["$JS.ACK.S.C.>", "$JS.ACK.*.*.S.C.>"]
WATCH = ["$JS.API.STREAM.INFO.KV_b", "$JS.API.CONSUMER.CREATE.KV_b.>"]


def config(publish, subscribe=("_INBOX.>",), **more):
    permissions = {"publish": publish, "subscribe": subscribe, **more}
    user = {"user": "worker", "password": "hush", "permissions": permissions}
    return emit({"jetstream": True, "accounts": {"A": {"jetstream": True, "users": [user]}}})


def unfinished(*arguments, **more):
    return [one for one in audit(parse_text(config(*arguments, **more))) if one.code == "unfinished_operation"]


@pytest.mark.parametrize(
    ("publish", "subscribe", "words", "fix"),
    [
        (PULL, ["_INBOX.>"], "but not acknowledge", ACKS),
        ([*PULL, "$JS.ACK.S.OTHER.>", "$JS.ACK.T.>"], ["_INBOX.>"], "but not acknowledge", ACKS),
        ({"allow": [*PULL, "$JS.>"], "deny": ["$JS.ACK.>", "$JS.API.CONSUMER.CREATE.>"]}, [], "not acknowledge", []),
        (["$JS.API.>"], ["_INBOX.>"], "pull from any stream, but not acknowledge", []),
        ({"allow": ["$JS.>"], "deny": ["$JS.ACK.>"]}, [], "not acknowledge", ['Remove "$JS.ACK.>"']),
        ({"deny": ["$JS.FC.>"]}, [], "not answer flow control", ['Remove "$JS.FC.>"']),
        (WATCH, ["_INBOX.>"], "watch or list KV_b", ["$JS.FC.KV_b.*.*", "$JS.FC.*.*.KV_b.*.*"]),
        (["$JS.hub.API.CONSUMER.CREATE.S"], ["_INBOX.>"], "create push consumers on S", ["$JS.FC.S.*.*"]),
        ([PULL[0], *ACKS], ["_INBOX.>", "to.me"], "If that push consumer has flow_control", ["$JS.FC.S.C.*"]),
        (["$KV.b.>"], ["orders.>"], "nothing that looks like an inbox", []),
        ([*PULL, *ACKS], {"deny": [">"]}, "nothing that looks like an inbox", []),
    ],
)
def test_a_user_who_can_start_an_operation_and_not_finish_it_is_found(publish, subscribe, words, fix):
    (found, *_others) = unfinished(publish, subscribe)
    assert words in found.message
    assert all(subject in found.fix for subject in fix)


@pytest.mark.parametrize(
    "publish",
    [[*PULL, ACKS[0]], [*PULL, "$JS.ACK.>"], [*WATCH, "$JS.FC.>"], ["$JS.>"], [">"], ["orders.>"], {"deny": ["$JS.>"]}],
)
def test_a_user_who_can_finish_is_left_alone(publish):
    assert unfinished(publish) == []


def test_a_user_who_only_answers_needs_no_inbox():
    assert unfinished([], ["my.service"], allow_responses=True) == []


def test_allow_responses_lets_a_user_acknowledge():
    assert unfinished(PULL, allow_responses=True) == []


@pytest.mark.parametrize(("operation", "client"), list(itertools.product(OPERATIONS, ("python", "js", "go"))))
def test_no_derived_user_has_a_finding(operation, client):
    topology = {"sites": {"hub": {"hosts": "hub", "accounts": ["A"]}}, **data_at("hub/A")}
    topology["services"]["stock"]["callers"] = ["hub/A"]
    declare(topology, "app", operation, client, "hub/A", "hub/A")
    assert unfinished(**permission_block(compile_topology(topology).apps[0])) == []


def adoption(*arguments, **more):
    streams = [stream("S", subjects=["orders.>"]), stream("KV_b", subjects=["$KV.b.>"], max_msgs_per_subject=1)]
    durable = {"name": "C", "config": {"durable_name": "C", "ack_policy": "explicit"}, "num_ack_pending": 0}
    consumers = {"S": {"C": {**durable, "num_pending": 0, "ack_floor": {"stream_seq": 0}}}}
    return adopt([running("hub", config(*arguments, **more), consumers=consumers, A=streams)])


GO_READS_SOME_KEYS = [
    *("$JS.API.STREAM.INFO.KV_b", "$JS.API.DIRECT.GET.KV_b.$KV.b.eu.>", "$JS.API.CONSUMER.CREATE.KV_b.*.$KV.b.eu.>"),
    "$JS.FC.KV_b.*.*",
]


@pytest.mark.parametrize(
    ("publish", "declared"),
    [
        ([*PULL, ACKS[0], "metrics.worker"], {"consumes": ["hub/A/S/C"], "allow": {"publish": ["metrics.worker"]}}),
        (["orders.>"], {"publishes": ["hub/A/S"]}),
        (["orders.eu.*"], {"publishes": [{"name": "hub/A/S", "only": ["orders.eu.*"]}]}),
        (GO_READS_SOME_KEYS, {"clients": ["python", "go"], "reads": [{"name": "hub/A/b", "only": ["eu.>"]}]}),
    ],
)
def test_a_user_whose_permissions_fit_becomes_an_app(publish, declared):
    base = {"in": "hub/A", "existing_user": "worker", "inbox_prefix": "_INBOX"}
    assert adoption(publish).topology["apps"] == {"worker": {**base, **declared}}


@pytest.mark.parametrize(
    ("publish", "more"),
    [
        (PULL, {}),
        ([*PULL, "$JS.ACK.>"], {}),
        ([*PULL, *ACKS, "$JS.API.STREAM.PURGE.S"], {}),
        ({"allow": [*PULL, *ACKS], "deny": ["x"]}, {}),
        ([*PULL, *ACKS], {"allow_responses": True}),
        ([*PULL, *ACKS], {"subscribe": []}),
    ],
)
def test_a_user_who_has_more_or_less_than_an_app_stays_a_user(publish, more):
    found = adoption(publish, **more)
    assert "apps" not in found.topology
    assert "The user worker of hub/A: no app would have just its permissions." in found.left_out
