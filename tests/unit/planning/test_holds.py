"""The streams that a plan leaves to a failover or a restore."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership, work
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import holds
from tests.unit.infos import account, stream
from tests.unit.pairs import NEW, OFFLINE, OLD, TOPOLOGY, fenced, mirror, promoted, switched, taking


def live(primary, standby):
    return {end.place: account(info) for end, info in ((NEW, primary), (OLD, standby)) if info is not OFFLINE}


@pytest.mark.parametrize(
    ("primary", "standby", "held"),
    [
        pytest.param(taking(), mirror(), [], id="at rest"),
        pytest.param(None, None, [], id="not created yet"),
        pytest.param(taking(), taking(), [], id="two streams without a common past"),
        pytest.param(OFFLINE, mirror(), [], id="the primary is offline"),
        pytest.param(None, mirror(holds=()), [], id="an empty standby"),
        pytest.param(mirror(), taking(), [NEW, OLD], id="before the switch"),
        pytest.param(mirror(), OFFLINE, [NEW], id="before a switch alone"),
        pytest.param(promoted("10 opening"), fenced(), [NEW, OLD], id="not open yet"),
        pytest.param(promoted("10 alone"), taking(), [OLD], id="the old primary is back"),
        pytest.param(stream(marks={f"{ownership.LINK}{OLD}": "x dr"}), taking(), [OLD], id="promoted by hand"),
        pytest.param(taking(), promoted("10 alone"), [OLD], id="the other end took over"),
        pytest.param(None, taking(), [NEW, OLD], id="only the old primary exists"),
    ],
)
def test_a_failover_holds_the_ends_that_it_has_to_change(primary, standby, held):
    assert holds.streams_on_hold(TOPOLOGY, live(primary, standby)) == dict.fromkeys(held, "")


def test_a_lost_primary_is_not_created_empty_while_its_standby_has_messages():
    assert holds.streams_on_hold(TOPOLOGY, live(None, mirror())) == {
        NEW: "links.dr: the primary dr/L/ALL is missing, and is not created empty while its standby hub/A/ALL holds 10 "
        "messages. Make the standby the primary, or restore a backup. To start empty all the same, declare "
        "first_seq: 11 on the primary."
    }


@pytest.mark.parametrize(("first_seq", "held"), [(10, [OLD]), (11, [])])
def test_a_declared_start_beyond_the_standby_lifts_that_hold(first_seq, held):
    topology, _link = switched(old={"first_seq": first_seq}, primary="origin")
    assert list(holds.streams_on_hold(topology, {OLD.place: account(), NEW.place: account(mirror())})) == held


def test_an_unfinished_restore_holds_its_stream_if_the_topology_has_that():
    note = {"kind": work.RESTORE}
    assert holds.streams_on_hold(TOPOLOGY, {NEW.place: account(noted=note)}) == {
        NEW: "The restore of dr/L/ALL has not finished. Run the restore again."
    }
    assert holds.streams_on_hold(TOPOLOGY, {NEW.place: account(noted=note, name="THEIRS")}) == {}


def test_a_failovers_marks_are_removed_only_once_the_standby_is_a_mirror():
    topology, _link = switched(term=2)
    term = {ownership.TERM: "2 dr/L/ALL"}
    removed = dict.fromkeys((ownership.FENCED, ownership.PROMOTED, ownership.TAIL), "")
    assert holds.standby_marks(topology, live(taking(), mirror())) == {NEW: {**term, **removed}, OLD: term}
    for standby in (fenced(), None, OFFLINE):
        assert holds.standby_marks(topology, live(taking(), standby)) == {NEW: term, OLD: term}


def test_a_higher_term_at_either_end_is_a_problem_of_the_plan():
    topology, _link = switched(term=2)
    later = stream(marks={ownership.TERM: f"3 {OLD}"})
    for ends, paths in (((later, None), ["links.dr.term"]), ((None, later), ["links.dr.term"]), ((None, None), [])):
        problems = Problems()
        holds.check_terms(topology, live(*ends), problems)
        assert [error.partition(":")[0] for error in problems.errors] == paths
