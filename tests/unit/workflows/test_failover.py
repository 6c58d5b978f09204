"""A failover from end to end: what it fences, carries and deletes, and in which order."""

import itertools

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import closing, ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import backups, carrying
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.carrying import Carried
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import derived_names
from ansible_collections.leafwright.nats.plugins.module_utils._workflows import backup_files
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.failover import fail_over
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.leases import Leases
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.switch_run import SwitchRun
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.way_back import WayBack
from tests.support.in_memory import Killed
from tests.support.topologies import hub_and_leaves

OLD, NEW = "hub/A/ALL", "dr/L/ALL"
FENCE, DELETE, CREATE = (f"hub/A STREAM.{verb}.ALL" for verb in ("UPDATE", "DELETE", "CREATE"))
CHECKPOINT = "hub/A STREAM.UPDATE.ALL"
CHANGE_NEW = "dr/L STREAM.UPDATE.ALL"


def up_to(last):
    return list(range(1, last + 1))


@pytest.fixture
def standby(deploy_in_memory):
    """A primary at the hub with ten messages, and its standby, which has just been declared the primary."""

    def make(**copy):
        sites = deploy_in_memory(
            {
                "sites": hub_and_leaves(["dr"]),
                "streams": {OLD: {"subjects": ["orders.>"]}, NEW: copy},
                "links": {"dr": {"from": OLD, "to": NEW, "mode": "standby"}},
                "consumers": {f"{OLD}/billing": {}},
            }
        )
        sites.publish("hub/A", "orders.x", 10)
        sites.declared["links"]["dr"]["primary"] = "copy"
        return sites

    return make


def switch(sites, check_mode=False, writable=("hub", "dr"), root=None, review=lambda _changes: None):
    topology = sites.topology
    with Leases(sites, 0) as leases:
        way_back = WayBack(topology, sites, root and str(root))
        run = SwitchRun(topology, sites, writable, 5 * SECOND, leases, way_back, review)
        fail_over(run, check_mode)
    return run.result


def consent(sites):
    sites.declared["streams"][OLD]["allow"] = ["recreate"]


def has_read(sites, delivered, acknowledged):
    billing = sites.stream(OLD).consumers["billing"]
    billing["delivered"]["stream_seq"] = delivered
    billing["ack_floor"]["stream_seq"] = acknowledged
    billing["num_ack_pending"] = delivered - acknowledged


def next_for_billing(sites):
    return sites.stream(NEW).consumers["billing"]["config"]["opt_start_seq"]


def is_mirror(sites, address):
    return bool(sites.stream(address).config.get("mirror"))


def writes_to_streams(sites):
    return [write for write in sites.writes if not any(map(derived_names.is_scratch, write.split(".")))]


def split(sites, width=1):
    """The primary takes 11 to 13 and dies. The standby takes over and takes 14 and 15. The old primary returns."""
    sites.is_cut = True
    sites.publish("hub/A", "orders.x", 3, width)
    sites.offline = {"hub"}
    switch(sites)
    assert sites.publish("dr/L", "orders.x", 2) == 2
    sites.offline = set()
    sites.is_cut = False


def test_a_planned_switch_swaps_the_roles_without_consent_and_leaves_no_work_record(standby):
    sites = standby()
    result = switch(sites)
    assert [(one.action, one.address, one.destroys) for one in result.changes] == [
        ("promote", NEW, 0),
        ("create", f"{NEW}/billing", 0),
        ("recreate", OLD, 0),
    ]
    assert (result.warnings, result.unfinished) == ([], [])
    assert (sites.publish("hub/A", "orders.x"), sites.publish("dr/L", "orders.x")) == (0, 1)
    assert sites.numbers(NEW) == sites.numbers(OLD) == up_to(11)
    assert [name for account in sites.accounts.values() for name in account.streams] == ["ALL", "ALL"]


def test_the_old_primary_is_fenced_before_the_standby_stops_mirroring(standby):
    sites = standby()
    taken = []
    sites.when(CHANGE_NEW, lambda: taken.append(sites.publish("hub/A", "orders.x")))
    switch(sites)
    assert taken == [0]
    assert writes_to_streams(sites)[0] == FENCE


def test_a_message_that_comes_just_before_the_fence_reaches_the_new_primary(standby):
    sites = standby()
    sites.when(FENCE, lambda: sites.publish("hub/A", "orders.x"))
    switch(sites)
    assert sites.numbers(NEW) == up_to(11)


@pytest.mark.parametrize(("delivered", "acknowledged", "first"), [(0, 0, 1), (6, 6, 7), (8, 2, 3), (10, 10, 11)])
def test_a_consumer_goes_on_at_its_first_unacknowledged_message(standby, delivered, acknowledged, first):
    sites = standby()
    has_read(sites, delivered, acknowledged)
    switch(sites)
    assert next_for_billing(sites) == first


def test_check_mode_foresees_the_switch_and_writes_nothing(standby):
    sites = standby()
    planned = switch(sites, check_mode=True)
    assert sites.writes == []
    assert planned.changes == switch(sites).changes


def test_a_second_run_changes_nothing(standby):
    sites = standby()
    switch(sites)
    sites.writes.clear()
    assert (switch(sites).changes, sites.writes) == ([], [])


def test_a_standby_that_lacks_messages_is_refused_before_the_fence(standby):
    sites = standby(max_msgs=4)
    with pytest.raises(Failure, match=r"would delete 6 messages \(sequences 1-6\) of the 10 in hub/A/ALL"):
        switch(sites)
    assert writes_to_streams(sites) == []


def test_with_consent_such_a_switch_goes_on_and_says_what_it_loses(standby):
    sites = standby(max_msgs=4)
    consent(sites)
    assert switch(sites).warnings == ["Deleting hub/A/ALL loses 6 messages that dr/L/ALL does not hold."]
    assert is_mirror(sites, OLD)


def test_the_fence_is_lifted_if_the_last_messages_push_others_out_of_the_standby(standby):
    sites = standby(max_msgs=10)
    sites.when(FENCE, lambda: sites.publish("hub/A", "orders.x"))
    with pytest.raises(Failure, match="would delete 1 message "):
        switch(sites)
    assert sites.publish("hub/A", "orders.x") == 1
    assert (sites.numbers(OLD), is_mirror(sites, NEW)) == (up_to(12), True)


def test_a_standby_that_does_not_catch_up_leaves_the_primary_open(standby):
    sites = standby()
    sites.copy_to_mirrors = lambda: None
    sites.publish("hub/A", "orders.x", 2)
    with pytest.raises(Failure, match="dr/L/ALL is still 2 messages behind"):
        switch(sites)
    assert writes_to_streams(sites) == []


def test_a_standby_that_is_cut_off_gets_the_tail_under_the_same_numbers(standby):
    sites = standby()
    sites.is_cut = True
    sites.publish("hub/A", "orders.x", 3)
    has_read(sites, 12, 12)
    switch(sites)
    assert (sites.numbers(NEW), next_for_billing(sites), is_mirror(sites, OLD)) == (up_to(13), 13, True)
    assert sites.stream(NEW).config["subjects"] == ["orders.>"]


def test_a_review_that_refuses_stops_the_switch_before_any_change(standby):
    def refuse(_changes):
        raise Failure("this is not in the plan.")

    sites = standby()
    with pytest.raises(Failure, match="not in the plan"):
        switch(sites, review=refuse)
    assert writes_to_streams(sites) == []


def test_an_old_primary_outside_the_run_stops_the_switch(standby):
    sites = standby()
    with pytest.raises(Failure, match="hub/A/ALL has to be fenced first"):
        switch(sites, writable=["dr"])
    assert sites.writes == []


def test_a_run_with_a_lower_term_does_not_switch_back(standby):
    sites = standby()
    sites.declared["links"]["dr"]["term"] = 2
    switch(sites)
    sites.declared["links"]["dr"].update(term=1, primary="origin")
    sites.writes.clear()
    with pytest.raises(Failure, match="the streams have seen term 2"):
        switch(sites)
    assert sites.writes == []


def test_without_the_old_primary_a_consumer_goes_on_from_its_checkpoint(standby):
    sites = standby()
    mirror = sites.stream(NEW)
    marks = carrying.checkpoint_marks(mirror.info(), {"billing": Carried(4, {"ack_policy": "explicit"})})
    mirror.config = ownership.with_marks(mirror.config, marks)
    sites.offline = {"hub"}
    (warning,) = switch(sites).warnings
    assert warning.startswith("dr/L/ALL is the primary after sequence 10.")
    assert next_for_billing(sites) == 5


def test_an_old_primary_that_returns_is_fenced_and_kept_until_there_is_consent(standby):
    sites = standby()
    split(sites)
    result = switch(sites)
    assert [(one.action, one.address) for one in result.changes] == [("fence", OLD)]
    assert "Consent with allow: [recreate]" in result.unfinished[0]
    assert DELETE not in sites.writes
    assert (sites.publish("hub/A", "orders.x"), sites.numbers(OLD)) == (0, up_to(13))
    assert sites.numbers(NEW) == [*up_to(10), 14, 15, 11, 12, 13]


def test_with_consent_it_becomes_the_mirror_and_its_tail_is_stored_once(standby):
    sites = standby()
    split(sites)
    switch(sites)
    consent(sites)
    assert switch(sites).unfinished == []
    assert sites.numbers(NEW) == sites.numbers(OLD) == [*up_to(10), 14, 15, 11, 12, 13]


def test_a_consumer_that_only_the_old_primary_knows_keeps_no_position_beyond_the_parting(standby):
    sites = standby()
    split(sites)
    sites.stream(OLD).durable("audit", 13, ack_policy="explicit")
    switch(sites)
    assert sites.stream(NEW).consumers["audit"]["config"]["opt_start_seq"] == 11


def test_a_tail_that_the_new_primary_refuses_keeps_the_old_one_despite_consent(standby):
    sites = standby(max_msg_size=500)
    split(sites, width=1000)
    consent(sites)
    result = switch(sites)
    assert result.has_refused_tail
    assert "stays fenced, since it holds 3 messages" in result.unfinished[0]
    assert (sites.numbers(OLD), is_mirror(sites, OLD)) == (up_to(13), False)


def test_the_gate_keeps_an_old_primary_that_took_a_message_after_the_proof(standby):
    def lift_the_fence():
        sites.stream(OLD).config = closing.reopened(sites.stream(OLD).config)
        sites.publish("hub/A", "orders.x")

    sites = standby()
    sites.when("dr/L CONSUMER.CREATE.ALL.billing", lift_the_fence)
    with pytest.raises(Failure, match="no longer stands"):
        switch(sites)
    assert sites.numbers(OLD) == up_to(11)


def test_the_old_primary_is_kept_if_the_new_one_is_created_anew_during_the_switch(standby, tmp_path):
    sites = standby()
    sites.when("hub/A STREAM.SNAPSHOT.ALL", lambda: setattr(sites.stream(NEW), "created", sites.tick()))
    with pytest.raises(Failure, match="dr/L/ALL was deleted during the switch"):
        switch(sites, root=tmp_path)
    assert DELETE not in sites.writes


def test_the_old_primary_is_saved_before_it_is_deleted(standby, tmp_path):
    sites = standby()
    switch(sites, root=tmp_path)
    assert writes_to_streams(sites)[-4:] == ["hub/A STREAM.SNAPSHOT.ALL", DELETE, CREATE, CHECKPOINT]
    assert list(backups.sequences_of(backup_files.read(str(tmp_path / f"{OLD}.switched")))) == up_to(10)


def test_the_old_primary_is_put_back_fenced_if_its_mirror_cannot_be_made(standby, tmp_path):
    sites = standby()
    sites.refuse(CREATE)
    with pytest.raises(Failure, match="has been put back, with its 10 messages"):
        switch(sites, root=tmp_path)
    assert (sites.publish("hub/A", "orders.x"), sites.numbers(OLD)) == (0, up_to(10))


@pytest.mark.parametrize("is_rejoin", [False, True])
def test_a_run_that_is_killed_at_any_write_is_finished_by_the_next(standby, is_rejoin):
    for count in itertools.count(6):
        sites = standby()
        has_read(sites, 8, 6)
        if is_rejoin:
            split(sites)
            consent(sites)
        sites.kill_at(count)
        try:
            switch(sites)
            break
        except Killed:
            sites.outlast_killed_run()
        assert switch(sites).unfinished == [], count
        assert is_mirror(sites, OLD), count
        assert sorted(sites.numbers(NEW)) == up_to(15 if is_rejoin else 10), count
        assert next_for_billing(sites) == (1 if is_rejoin else 7), count
    assert count > 12


def test_the_new_standby_starts_with_a_checkpoint(standby):
    sites = standby()
    has_read(sites, 6, 6)
    switch(sites)
    saved = carrying.checkpoints({"config": sites.stream(OLD).config})
    assert {name: one.position for name, one in saved.items()} == {"billing": 6}


def test_a_consumer_that_a_killed_switch_has_carried_follows_the_old_primarys(standby):
    sites = standby()
    has_read(sites, 2, 2)

    def kill():
        raise Killed

    sites.when("dr/L CONSUMER.CREATE.ALL.billing", lambda: sites.when(CHANGE_NEW, kill))
    with pytest.raises(Killed):
        switch(sites)
    assert next_for_billing(sites) == 3
    sites.outlast_killed_run()
    has_read(sites, 7, 7)
    assert switch(sites).warnings == []
    assert next_for_billing(sites) == 8


def test_a_checkpoint_that_the_server_refuses_does_not_fail_the_switch(standby):
    sites = standby()
    sites.when(CREATE, lambda: sites.refuse(CHECKPOINT))
    (warning,) = switch(sites).warnings
    assert warning.startswith("hub/A/ALL has no checkpoint of the consumers of dr/L/ALL yet")
    assert is_mirror(sites, OLD)
