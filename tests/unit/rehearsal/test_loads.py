"""Which subjects a rehearsal publishes to."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.rehearsal.loads import Loads
from ansible_collections.leafwright.nats.plugins.module_utils._core.rehearsal.stand_ins import stand_in


def plan(streams, links, skipped=()):
    declared = {
        "sites": {"hub": {"servers": ["nats://127.0.0.1:1"], "accounts": ["A"]}},
        "streams": {f"hub/A/{name}": settings for name, settings in streams.items()},
        "links": {
            name: {"from": f"hub/A/{name[0]}", "to": f"hub/A/{name[1]}", **settings} for name, settings in links.items()
        },
    }
    topology = compile_topology(stand_in(declared, compile_topology(declared)))
    configs = {address: stream.config for address, stream in topology.streams.items()}
    return Loads(topology.present_links, configs, skipped).plan()


def passages(loads):
    return {load.subject: sorted(link.name for link in load.links) for load in loads}


def test_a_filter_after_a_renaming_is_traced_back_to_the_first_stream():
    swap = {"subject_transforms": [{"src": "o.*.*.>", "dest": "x.$2.{{wildcard(1)}}.>"}]}
    loads = plan({"O": {"subjects": ["o.>"]}, "M": {}, "C": {}}, {"OM": swap, "MC": {"filter_subjects": "x.b.a.c.d"}})
    assert passages(loads)["o.a.b.c.d"] == ["MC", "OM"]


def test_a_stream_that_renames_its_own_subjects_is_published_to_by_the_old_name():
    origin = {"subjects": ["old.*"], "subject_transform": {"src": "old.*", "dest": "new.$1"}}
    assert passages(plan({"O": origin, "C": {}}, {"OC": {"filter_subjects": "new.a"}})) == {"old.a": ["OC"]}


def test_a_copy_that_two_paths_reach_is_due_each_message_twice():
    (load,) = plan({"O": {"subjects": ["o"]}, "M": {}, "C": {}}, {"OM": {}, "MC": {}, "OC": {}})
    assert {stream.name: times for stream, times in load.arrivals.items()} == {"O": 1, "M": 1, "C": 2}


def test_a_stand_in_gets_subjects_for_filters_further_down():
    loads = plan({"O": {"managed": False}, "M": {}, "C": {}}, {"OM": {}, "MC": {"filter_subjects": "eu.orders"}})
    assert passages(loads)["eu.orders"] == ["MC", "OM"]


def test_small_limits_shrink_the_messages_and_the_bursts_but_not_the_load():
    (load,) = plan({"O": {"subjects": ["o"], "max_msgs": 7}, "C": {"max_msg_size": 2000}}, {"OC": {}})
    assert load.size < 2000
    assert load.burst == 7
    assert load.size * load.count > 6e6


def test_a_link_that_nothing_can_reach_is_named_unless_it_is_skipped():
    streams, links = {"O": {"subjects": ["o.>"]}, "M": {}, "C": {}}, {"OM": {}, "MC": {"filter_subjects": "p.>"}}
    with pytest.raises(Failure, match=r"links\.MC: no subject was found.*skip_links"):
        plan(streams, links)
    assert list(passages(plan(streams, links, ["MC"])).values()) == [["OM"]]
