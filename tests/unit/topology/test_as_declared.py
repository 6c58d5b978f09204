"""What a topology's words come to: case, placeholders, warnings and the limit on its size."""

import json

import jsonschema
import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import TopologyPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import size
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address, Place
from ansible_collections.leafwright.nats.plugins.plugin_utils._variables import plain, structured
from tests.support.topologies import add_link, hub_and_leaves
from tools import generate

TOO_LARGE = "more than 2,000,000 values"


def fleet(members, **settings):
    stores = {"each": members, "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}, **settings}
    return {"sites": {**hub_and_leaves(leaves=()), "stores": stores}}


def planned(declared, **live):
    topology = compile_topology(declared)
    places = [Place(site.name, account) for site in topology.sites.values() for account in site.accounts]
    return TopologyPlanner(
        topology, dict.fromkeys(places, AccountSnapshot(Version(2, 15, 1), **live)), topology.sites
    ).plan


def test_choices_are_the_same_in_any_case():
    declared = {
        "sites": hub_and_leaves(leaves=()),
        "streams": {"hub/A/S": {"retention": "WorkQueue", "storage": "File"}},
    }
    config = compile_topology(declared).streams[Address("hub", "A", "S")].config
    assert config == {"retention": "workqueue", "storage": "file"}
    jsonschema.validate({"nats_topology": declared}, json.loads(generate.schema()))


def test_a_members_name_stands_wherever_a_subject_does():
    account = {
        "mappings": {"in.{site}": "out.{site}"},
        "exports": [{"stream": "news.{site}.>"}],
        "default_permissions": {"publish": ["own.{site}"]},
    }
    declared = fleet(["s1", "s2"], accounts={"L": account})
    declared["sites"]["stores"]["leaf_of"]["allow"] = {"subscribe": ["cmd.{site}.>"]}
    declared["streams"] = {"stores/L/OUT": {"subjects": "out.{site}"}, "hub/A/ALL": {}}
    declared["links"] = {"one": {"from": "s2/L/OUT", "to": "hub/A/ALL", "filter_subjects": "out.{site}"}}
    topology = compile_topology(declared)
    assert topology.sites["s2"].allow == {"subscribe": ["cmd.s2.>"]}
    assert topology.sites["s2"].accounts["L"] == json.loads(json.dumps(account).replace("{site}", "s2"))
    assert (topology.links[0].source["filter_subject"], topology.warnings) == ("out.s2", ())
    user = {"user": "till", "password": "a{site}", "permissions": {"publish": "sale.{site}"}}
    (expanded,) = Logins(topology, "secret", {"users": {"stores/L": [user]}}, ()).users(Place("s1", "L"))
    assert expanded.as_config() == {**user, "permissions": {"publish": "sale.s1"}}


def test_the_placeholder_outside_a_fleet_is_warned_of():
    declared = {"sites": hub_and_leaves(leaves=()), "streams": {"hub/A/S": {"subjects": "a.{site}"}}}
    (warning,) = compile_topology(declared).warnings
    assert warning.startswith("streams.hub/A/S: {site} stays as it is")


@pytest.mark.parametrize(
    ("copies", "prefixes", "warned"),
    [
        (("hub/B", "hub/C"), ("D", "D"), ["x", "y"]),
        (("hub/B", "hub/C"), ("D", "D.inner"), ["x", "y"]),
        (("hub/B", "hub/C"), ("", ""), ["x", "y"]),
        (("one/L", "two/L"), ("D", "D"), ["x", "y"]),
        (("hub/B", "hub/C"), ("DELIVER", None), ["x"]),
        (("hub/B", "hub/C"), ("$SYS.x", "$JS.S"), ["x", "y"]),
        (("hub/B", "hub/C"), ("D", "E"), []),
        (("hub/B", "hub/B"), ("D", "D"), []),
        (("hub/B", "hub/C"), (None, None), []),
    ],
)
def test_a_deliver_prefix_that_others_can_read_is_warned_of(copies, prefixes, warned):
    declared = {"sites": hub_and_leaves()}
    declared["sites"]["hub"]["accounts"].append("C")
    for name, copy, prefix in zip("xy", copies, prefixes):
        add_link(declared, name, "hub/A", copy, deliver_prefix=prefix)
    paths = [warning.partition(":")[0] for warning in compile_topology(declared).warnings]
    assert paths == [f"links.{name}.deliver_prefix" for name in warned]


def bucket_link(copy, **link):
    buckets, ends = {"hub/A/prices": {}, copy: {}}, {"from": "hub/A/prices", "to": copy}
    return compile_topology({"sites": hub_and_leaves(), "buckets": buckets, "links": {"x": {**ends, **link}}})


def test_a_bucket_is_mirrored_under_its_own_name_or_sourced():
    with pytest.raises(Failure, match=r"links\.x: in one account, a mirror answers .* Use mode: source"):
        bucket_link("hub/A/copy", mode="mirror")
    assert "Give both buckets one name, or use mode: source" in bucket_link("one/L/copy", mode="mirror").warnings[0]
    assert bucket_link("one/L/prices", mode="mirror").warnings == ()
    assert bucket_link("one/L/copy").warnings == bucket_link("hub/A/copy").warnings == ()


def test_a_leaf_of_a_hand_written_hub_is_told_how_to_have_no_login():
    topology = compile_topology({"sites": hub_and_leaves(["one"])})
    with pytest.raises(Failure, match=r"without a login, write \{\}"):
        Logins(topology, "secret", {}, ["hub"]).leaf(Place("one", "L"))
    assert Logins(topology, "secret", {"leaves": {"one/L": {}}}, ["hub"]).leaf(Place("one", "L")).user == ""


def test_more_marks_than_a_copy_can_hold_are_refused_by_the_plan():
    declared = {"sites": hub_and_leaves(leaves=()), "streams": {"hub/B/ALL": {}}, "links": {}}
    for name in (f"{number}-{'long' * 15}" for number in range(1100)):
        declared["streams"][f"hub/A/{name}"] = {}
        declared["links"][name] = {"from": f"hub/A/{name}", "to": "hub/B/ALL"}
    with pytest.raises(Failure, match=r"streams\.hub/B/ALL: .* its metadata would take \d+ bytes .* several copies"):
        planned(declared).problems.raise_any()


def test_the_limits_that_a_deploy_is_about_to_write_count_instead_of_the_live_ones():
    declared = {"sites": hub_and_leaves(leaves=()), "streams": {"hub/A/S": {"max_bytes": "2GiB"}}}
    declared["sites"]["hub"]["accounts"] = {"A": {"jetstream": {"max_file": "3GiB"}}}
    assert not planned(declared, account={"limits": {"max_storage": 2**30}}).problems
    declared["streams"]["hub/A/T"] = {"max_bytes": "2GiB"}
    with pytest.raises(Failure, match="would reserve 4GiB"):
        planned(declared).problems.raise_any()


def anchors(template):
    lines = [f"a{n}: &a{n} " + template % ", ".join([f"*a{n - 1}"] * 9) for n in range(1, 11)]
    return "\n".join(["a0: &a0 {x: y}", *lines])


def test_anchors_that_multiply_are_refused_without_being_expanded():
    bomb = yaml.safe_load(anchors("[%s]"))
    for read in (
        lambda: plain(bomb, "nats_topology"),
        lambda: plain("{{ other }}", "nats_topology", lambda _text: bomb),
        lambda: compile_topology({"sites": {"hub": {"hosts": "h", "accounts": {"A": {"mappings": bomb}}}}}),
        lambda: structured(anchors("[%s]"), "nats_topology"),
        lambda: structured(anchors("{<<: [%s]}"), "nats_topology"),
    ):
        with pytest.raises(Failure, match=TOO_LARGE):
            read()


def test_a_fleet_counts_once_for_each_member():
    declared = fleet([f"s{number}" for number in range(3000)])
    declared["streams"] = {f"stores/L/S{number}": {"subjects": f"s.{number}"} for number in range(300)}
    with pytest.raises(Failure, match=TOO_LARGE):
        compile_topology(declared)


def test_ten_thousand_links_are_far_below_the_limit():
    declared = {"sites": hub_and_leaves()}
    for number in range(10_000):
        add_link(declared, f"l{number}", "hub/A", "hub/B", filter_subjects=[f"l{number}.a"])
    assert size.of(declared) < size.MOST_VALUES / 10
