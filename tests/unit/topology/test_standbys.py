"""What a standby link compiles to, and what it refuses."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address
from tests.support.topologies import hub_and_leaves

HUB, DR = Address("hub", "B", "ALL"), Address("dr", "L", "ALL")


def declared(origin=(), copy=(), version="2.15.1", **link):
    return {
        "sites": hub_and_leaves(["dr"], version=version),
        "streams": {
            str(HUB): {"subjects": ["orders.>"], "max_age": "1m", **dict(origin)},
            str(DR): dict(copy),
            "dr/L/OTHER": {},
            "hub/A/FEED": {"subjects": ["feed"]},
        },
        "consumers": {f"{HUB}/billing": {}},
        "links": {
            "dr": {"from": str(HUB), "to": str(DR), "mode": "standby", "consumer": "durable", **link},
            "feed": {"from": "hub/A/FEED", "to": str(HUB)},
        },
    }


def test_subjects_and_consumers_move_with_the_primary_and_the_grants_stay():
    before, after = (compile_topology(declared(primary=primary)) for primary in ("origin", "copy"))
    assert [(link.name, link.origin, link.mirror) for link in after.present_links] == [("dr", DR, True)]
    assert [link.name for link in before.present_links] == ["dr", "feed"]
    assert (after.streams[DR].subjects, after.streams[HUB].subjects) == (["orders.>"], [])
    assert [consumer.stream for consumer in (*before.consumers, *after.consumers)] == [HUB, DR]
    assert before.streams[DR].defaults == {"duplicate_window": 60 * 10**9}
    assert Rendering(before).links == Rendering(after).links
    assert [one.may_be_offline("hub") for one in (before, after)] == [False, True]


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        (
            {"version": "2.11.11", "consumer": "auto", "to": "dr/L/OTHER"},
            "links.dr.mode: a mirror can only be promoted from 2.12",
        ),
        ({"filter_subjects": "orders.a"}, "links.dr.filter_subjects: a standby is a whole mirror"),
        ({"mode": "mirror", "primary": "copy"}, "links.dr.primary: only a standby can take over"),
        ({"origin": {"retention": "workqueue"}}, "streams.hub/B/ALL.retention: links.dr makes this a mirror"),
        ({"copy": {"subjects": ["orders.>"]}}, "streams.dr/L/ALL.subjects: this moves with the primary"),
        ({"copy": {"managed": False}}, "streams.dr/L/ALL.managed: links.dr has to change this"),
    ],
)
def test_what_cannot_fail_over_is_refused_with_the_reason(changes, refusal):
    with pytest.raises(Failure, match=refusal):
        Rendering(compile_topology(declared(**changes)))


@pytest.mark.parametrize(("at_the_copy", "config"), [({}, {}), ({"num_replicas": 3}, {"num_replicas": 3})])
def test_a_consumer_has_no_more_replicas_than_the_end_that_it_moves_to(at_the_copy, config):
    topology = declared({"num_replicas": 3}, at_the_copy, primary="copy")
    topology["consumers"][f"{HUB}/billing"] = {"num_replicas": 3}
    (billing,) = compile_topology(topology).consumers
    assert (billing.stream, billing.config) == (DR, config)


@pytest.mark.parametrize("key", ["allow_msg_ttl", "allow_rollup_hdrs"])
def test_a_header_that_only_one_end_takes_is_warned_of(key):
    def is_warned(origin, copy):
        return any(f"only one end has {key}" in one for one in compile_topology(declared(origin, copy)).warnings)

    on = {key: True}
    assert [is_warned(on, {}), is_warned({}, on), is_warned(on, on), is_warned({}, {})] == [True, True, False, False]
