"""Grants that would also carry a message to another consumer or stream."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.apps import SHOP, shop

COLLECTOR = {"collector": {"in": "hub/A", "consumes": "stores/SHOP/OUT/collect"}}
OF_THE_FLEET = "stores/SHOP/OUT/collect"
V2 = {"stores": {**SHOP["sites"]["stores"], "subject_format": "v2"}}
THREE_ACCOUNTS = {"hub": {"hosts": "hub", "accounts": ["A", "B", "C"]}}


def test_consuming_from_each_member_of_a_fleet_takes_the_v2_format():
    with pytest.raises(Failure, match=r"^consumers.stores/SHOP/OUT/collect: .* sites.stores.subject_format: v2"):
        shop(COLLECTOR, consumers={OF_THE_FLEET: {}})
    assert not shop(COLLECTOR, consumers={OF_THE_FLEET: {}}, sites=V2).warnings
    assert not shop(COLLECTOR, consumers={OF_THE_FLEET: {"ack_policy": "none"}}).warnings


def test_members_that_consume_only_their_own_do_not_mix():
    apps = {"printer": {"in": "stores/SHOP", "consumes": OF_THE_FLEET}}
    assert not shop(apps, consumers={OF_THE_FLEET: {"deliver_subject": "print"}}).warnings


def test_an_accounts_own_consumer_must_not_be_named_like_one_that_it_imports():
    streams, consumers = {"hub/B/ALL": {"subjects": ["b"]}}, {"hub/B/ALL/billing": {}}
    with pytest.raises(Failure, match="for hub/B/ALL/billing also acknowledges a message of hub/A/ALL/billing"):
        shop({"p": {"in": "hub/B", "consumes": "hub/A/ALL/billing"}}, streams=streams, consumers=consumers)


@pytest.mark.parametrize(
    "more",
    [
        {"consumers": {OF_THE_FLEET: {"readers": ["hub/A"]}}},
        {"consumers": {OF_THE_FLEET: {}}, "streams": {"stores/SHOP/OUT": {"subjects": ["o"], "readers": ["hub/B"]}}},
    ],
)
def test_readers_with_the_same_fault_still_compile_with_a_warning(more):
    (warning,) = shop({}, **more).warnings
    assert "also acknowledges a message of" in warning


def test_push_consumers_that_one_account_hears_need_subjects_of_their_own():
    with pytest.raises(Failure, match=r"collect.deliver_subject: .* put \{site\} into it"):
        shop(COLLECTOR, consumers={OF_THE_FLEET: {"deliver_subject": "to.hub"}}, sites=V2)
    assert not shop(COLLECTOR, consumers={OF_THE_FLEET: {"deliver_subject": "to.hub.{site}"}}, sites=V2).warnings
    twins = {f"hub/A/ALL/{name}": {"deliver_subject": "same"} for name in ("one", "two")}
    assert not shop({}, consumers=twins).warnings
    with pytest.raises(Failure, match="would also get the messages of hub/A/ALL/two"):
        shop({"a": {"in": "hub/A", "consumes": "hub/A/ALL/one"}}, consumers=twins)


def test_one_account_may_not_publish_to_two_streams_of_one_subject():
    apps = {name: {"in": "hub/C", "publishes": f"hub/{name}/ALL"} for name in "AB"}
    with pytest.raises(Failure, match="it would store each message that is meant for hub/A/ALL"):
        shop(apps, sites=THREE_ACCOUNTS, streams={"hub/B/ALL": {"subjects": ["orders.eu"]}})
    with pytest.raises(Failure, match=r"s2/SHOP/files takes \$O.files.C.> too"):
        shop(
            {"a": {"in": "hub/B", "writes": "stores/SHOP/files"}},
            buckets={"stores/SHOP/files": {"kind": "object"}, "hub/A/files": {"kind": "object", "state": "absent"}},
        )


@pytest.mark.parametrize("caller", [{"q": {"in": "hub/C", "calls": "ask"}}, {}])
def test_a_publishers_grant_may_not_carry_a_call_into_a_stream(caller):
    service = {"ask": {"subjects": ["orders.ask"], "at": "hub/B", "callers": [] if caller else ["hub/C"]}}
    apps = {"p": {"in": "hub/C", "publishes": "hub/A/ALL"}, **caller}
    with pytest.raises(Failure, match="It would store each call, and answer before the service"):
        shop(apps, sites=THREE_ACCOUNTS, services=service)
    shop(
        apps, sites=THREE_ACCOUNTS, services=service, streams={"hub/A/ALL": {"subjects": ["orders.>"], "no_ack": True}}
    )
