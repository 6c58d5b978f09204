"""The planner against estates that have run: ends that are missing or behind, links that change, and what is left."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership, sources
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.members import known_members
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address
from tests.support.running import Running
from tests.support.stored import Stored, StoredAccount
from tests.support.topologies import hub_and_leaves

ORIGIN, COPY = Address("one", "L", "O-up"), Address("hub", "A", "C-up")


def requests(made):
    return [request for request, _body in made]


@pytest.mark.parametrize("link", [{}, {"mode": "mirror"}, {"retention": "workqueue"}])
def test_a_running_link_needs_nothing_and_its_missing_origin_starts_after_its_copy(link):
    estate = Running(**link)
    assert estate.deploy() == []
    estate.wipe("one")
    made = estate.deploy(writable=["one"])
    assert requests(made) == ["STREAM.CREATE", *(["CONSUMER.CREATE"] if "retention" in link else [])]
    assert made[0][1]["first_seq"] == 101
    assert estate.deploy() == []


def test_a_source_is_attached_anew_to_a_new_origin_so_that_it_waits_out_no_back_off():
    estate = Running(consumer="durable")
    before = estate.copy.config
    estate.wipe("one")
    assert requests(estate.deploy()) == ["STREAM.UPDATE", "STREAM.CREATE", "CONSUMER.CREATE"]
    assert not sources.of(estate.copy.config)
    assert requests(estate.deploy()) == ["STREAM.UPDATE"]
    assert estate.copy.config == before


def test_a_source_is_off_before_its_new_durable_is_made_also_while_another_source_comes():
    estate = Running(consumer="durable")
    estate.origin.consumers.clear()
    estate.declared["streams"]["hub/A/MORE"] = {"subjects": "more"}
    estate.declared["links"]["more"] = {"from": "hub/A/MORE", "to": "hub/A/C-up"}
    made = estate.deploy()
    assert requests(made) == ["STREAM.UPDATE", "STREAM.CREATE", "CONSUMER.CREATE", "STREAM.UPDATE"]
    assert [[source["name"] for source in made[step][1]["sources"]] for step in (0, 3)] == [[], ["MORE"]]
    estate.deploy()
    assert sorted(source["name"] for source in estate.copy.config["sources"]) == ["MORE", "O-up"]


def test_a_missing_origin_waits_for_a_copy_that_has_run_unless_its_start_is_declared():
    estate = Running(origin="hub/A", copy="one/L")
    ends = Address("hub", "A", "O-up"), Address("one", "L", "C-up")
    estate.wipe("hub")
    waiting = estate.planner(offline=["one"], have_run=[ends])
    assert (waiting.plan.changes, list(waiting.continuity.unfinished)) == ([], [ends[0]])
    assert len(estate.planner(offline=["one"]).plan.changes) == 1
    estate.declared["streams"]["hub/A/O-up"]["first_seq"] = 5000
    assert estate.deploy(offline=["one"], have_run=[ends])[0][1]["first_seq"] == 5000


def test_a_missing_origin_whose_copy_no_longer_shows_its_position_gets_a_new_source():
    estate = Running()
    before = estate.mark.fingerprint
    estate.copy.drop(range(1, 101))
    estate.wipe("one")
    assert requests(estate.deploy()) == ["STREAM.CREATE", "STREAM.UPDATE"]
    assert estate.mark.fingerprint != before


def test_an_origin_that_is_recreated_with_consent_goes_on_counting():
    estate = Running()
    estate.declared["streams"]["one/L/O-up"].update(storage="memory", allow="recreate")
    steps = [step for wave in estate.planner().plan.waves.values() for some in wave.values() for step in some]
    (create,) = [step for step in steps if step.api == "STREAM.CREATE.O-up"]
    assert (create.replaces, create.body["first_seq"]) == (True, 101)
    assert "STREAM.DELETE.O-up" not in [step.api for step in steps]


def test_a_durable_is_set_back_before_it_attaches_whichever_run_made_the_copy():
    estate = Running(consumer="durable")
    estate.wipe("hub")
    assert requests(estate.deploy(writable=["hub"], offline=["one"])) == ["STREAM.CREATE"]
    made = estate.deploy()
    assert (requests(made), made[0][1]) == (["CONSUMER.RESET", "STREAM.UPDATE"], {"seq": 1})


def test_a_link_waits_if_its_durable_is_on_a_hub_outside_the_run():
    estate = Running(origin="hub/A", copy="one/L", consumer="durable")
    estate.wipe("one")
    (reason,) = estate.planner(writable=["one"]).continuity.unfinished.values()
    assert reason.endswith("Run this with site hub.")
    estate.deploy(writable=["one"])
    assert not sources.of(estate.copy.config)


def test_a_recreated_copy_forgets_its_links_past():
    estate = Running(consumer="durable")
    estate.copy.config["metadata"][f"{ownership.RESUME}{ORIGIN}"] = "40 former"
    estate.declared["streams"]["hub/A/C-up"] = {"storage": "memory", "allow": "recreate"}
    assert ("CONSUMER.RESET", {"seq": 1}) in estate.deploy()
    assert (ownership.resumes(estate.copy.info()), estate.mark.baseline) == ({}, ownership.Baseline(since=1))


def behind(estate):
    """The origin is made anew by hand, and has 120 messages, of which the copy took the last 20."""
    old = estate.origin
    new = Stored(**{**old.config, "created": 50})
    new.consumers = old.consumers
    estate.sites.accounts[ORIGIN.place].streams["O-up"] = new
    new.publish(120, 60, "up.x")
    estate.copy.copy(new, range(101, 121))


def test_a_workqueue_that_is_behind_is_stopped_first_and_then_copied_exactly():
    estate = Running("workqueue")
    behind(estate)
    estate.origin.drop([*range(1, 31), *range(101, 119)])
    assert estate.planner().plan.needs_another_round
    assert estate.deploy() == [
        ("CONSUMER.PAUSE", {"pause_until": ownership.STOPPED_UNTIL}),
        ("CONSUMER.RESET", {"seq": 1}),
    ]
    made = estate.deploy()
    assert requests(made) == ["CONSUMER.RESET", *["STREAM.MSG_DELETE"] * 2, "STREAM.UPDATE", "CONSUMER.PAUSE"]
    assert [body.get("seq") for _request, body in made[:3]] == [31, 119, 120]
    assert estate.mark.baseline._replace(time=0) == ownership.Baseline(
        since=121, patchy=1, after=120, position=30, lost=30
    )


def test_a_repair_that_would_double_messages_waits_for_consent():
    estate = Running()
    behind(estate)
    assert estate.deploy() == []
    estate.link["allow"] = "recopy"
    assert requests(estate.deploy()) == ["STREAM.UPDATE"]
    assert (estate.copy.config["sources"][0]["opt_start_seq"], estate.mark.baseline.doubled) == (1, 20)


def test_a_mirror_that_is_ahead_of_its_workqueue_stays_stopped():
    estate = Running("workqueue", mode="mirror")
    behind(estate)
    assert requests(estate.deploy()) == ["CONSUMER.PAUSE", "CONSUMER.RESET"]
    planner = estate.planner()
    assert (planner.plan.changes, planner.plan.needs_another_round) == ([], False)
    assert "It is stopped" in planner.continuity.unfinished[ORIGIN, COPY]


@pytest.mark.parametrize(
    ("retention", "kind"), [("limits", "ephemeral"), ("workqueue", "managed"), ("interest", "managed")]
)
def test_a_hand_over_makes_its_durable_before_it_detaches_and_attaches_at_the_copys_position(retention, kind):
    estate = Running(retention, consumer=kind)
    estate.copy.created = 5
    estate.origin.publish(10, subject="up.x")
    estate.copy.copy(estate.origin, range(101, 106))
    estate.link["consumer"] = "durable"
    assert requests(estate.deploy()) == ["CONSUMER.CREATE", "STREAM.UPDATE"]
    assert not sources.of(estate.copy.config)
    made = estate.deploy()
    purge = [("STREAM.PURGE", {"seq": 106, "filter": ">"})] if retention == "workqueue" else []
    assert made[:-1] == [("CONSUMER.RESET", {"seq": 106}), *purge]
    assert sources.durable_of(estate.copy.config["sources"][0])


def test_a_new_filter_is_refused_continued_or_copied_again():
    estate = Running(filter_subjects="up.x")
    estate.link["filter_subjects"] = ["up.x", "up.y"]
    with pytest.raises(Failure, match="set on_change: continue"):
        estate.planner()
    estate.link["allow"] = "recopy"
    (update,) = estate.planner().plan.changes
    assert "doubled=100" in update.after["metadata"][f"{ownership.LINK}{ORIGIN}"]
    estate.link.update(allow=[], on_change="continue")
    estate.deploy()
    estate.deploy()
    assert estate.copy.config["sources"][0]["opt_start_seq"] == 101
    assert estate.deploy() == []


def test_a_link_that_left_the_topology_is_refused_pruned_or_another_topologys():
    estate = Running(consumer="durable")
    del estate.declared["links"]
    with pytest.raises(Failure, match="has left the topology"):
        estate.planner()
    planner = estate.planner(prune=True)
    assert [(change.action, change.kind) for change in planner.plan.changes if change.action != "update"] == [
        ("delete", "consumer")
    ]
    assert [link.origin for link in planner.leaving] == [ORIGIN]
    assert estate.planner(prune=True, offline=["one"]).plan.changes == []
    estate.copy.config["metadata"][f"{ownership.LINK}{ORIGIN}"] = str(estate.mark._replace(owner="theirs"))
    assert estate.planner(prune=True).leaving == []


def test_a_former_name_is_marked_anew():
    estate = Running(consumer="durable")
    estate.declared["name"] = "shop"
    with pytest.raises(Failure, match=r"add former_names: \[default\]"):
        estate.planner()
    estate.declared["former_names"] = "default"
    assert sorted(requests(estate.deploy())) == ["CONSUMER.CREATE", "STREAM.UPDATE", "STREAM.UPDATE"]
    assert (estate.mark.owner, estate.deploy()) == ("shop", [])


def test_only_a_fleets_hub_tells_its_members():
    topology = compile_topology({"sites": hub_and_leaves(["one"])})
    metadata = {
        ownership.OWNER: "default",
        f"{ownership.MEMBERS}stores": "s1 ../x",
        f"{ownership.LINK}s2/L/O": "abc up stores",
    }
    live = StoredAccount(Stored("S", metadata=metadata)).live()
    assert known_members(topology, {"stores": "hub"}, {COPY.place: live}) == {"stores": {"s1", "s2"}}
    assert known_members(topology, {"stores": "hub"}, {ORIGIN.place: live}) == {"stores": set()}
