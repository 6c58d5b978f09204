"""Which changes of a config a plan puts down to a link."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import approval
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.config_changes import config_changes
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import PlanEntry
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.server_changes import ConfigDescriber
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.plan_lines import change_lines
from tests.support.topologies import hub_and_leaves

SUBJECT = "$JS.FC.KV_prices.*.*"
LINK = PlanEntry("create", "link", "prices", origin="hub/A/prices", copy="one/L/prices")
TOPOLOGY = compile_topology(
    {
        "sites": hub_and_leaves(["one"]),
        "buckets": {"hub/A/prices": {}, "one/L/prices": {}},
        "links": {"prices": {"from": "hub/A/prices", "to": "one/L/prices", "mode": "mirror"}},
    }
)


def described(user, kinds, before, after):
    def config(allowed):
        written = {"user": user, "allowed_connection_types": kinds, "permissions": {"publish": allowed}}
        return {"accounts": {"A": {"users": [written]}}}

    changes = list(config_changes(config(before), config(after), ()))
    return list(ConfigDescriber(TOPOLOGY, TOPOLOGY.wirings).describe("hub", "hub", changes, joins=True))


def words(changes):
    return [" ".join(line.split()) for line in change_lines(changes, {})]


@pytest.mark.parametrize("others", [[], [LINK]])
def test_a_clients_permission_is_named_even_if_a_link_needs_the_same_subject(others):
    gained = described("app", ["STANDARD"], ["x"], ["x", SUBJECT])
    assert words([*gained, *others])[0] == f"+ grant hub/A app may publish {SUBJECT}"


def test_a_blank_approval_does_not_cover_the_loss_of_such_a_permission():
    lost = described("app", ["STANDARD"], ["x", SUBJECT], ["x"])
    assert approval.destructive(lost) == lost != []


@pytest.mark.parametrize("kinds", [["LEAFNODE"], None])
def test_a_leafs_permission_belongs_to_its_link(kinds):
    gained = described("leaf-one.L", kinds, ["x"], ["x", SUBJECT])
    assert words(gained) == [f"+ grant hub/A leaf-one.L may publish {SUBJECT}, for link prices"]
    assert words([*gained, LINK]) == ["+ link prices hub/A/prices -> one/L/prices"]
