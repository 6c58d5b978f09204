"""Each kind of history, and each harmless reason for a missing number, from streams that are plain data."""

import random
from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.history.outcome import Gap
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.tracking import Tracker
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import sources
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.discovery import discovered
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.histories import Query, find_histories
from tests.support.stored import Stored, StoredAccount, StoredSites, stamp

HERE = Place("local", "A")


def histories(*streams, version=Version(2, 14, 6), recent=0, **options):  # noqa: B008
    """The history of each source of the last stream, by its origin's name, and the number of requests."""
    sites = StoredSites({HERE: StoredAccount(*streams, version=version)})
    live = sites.live()
    topology = discovered(HERE, live[HERE].streams, {"": HERE})
    tracker, queries = Tracker(topology, live), {}
    for ends in map(tracker.ends, topology.links):
        tracked = replace(tracker.tracked(ends), recent=recent)
        queries[ends.link.origin.name] = Query(ends, tracked, **{"moving": False, **options})
    find_histories(sites.each, list(queries.values()))
    return {name: query.history for name, query in queries.items()}, sites.accounts[HERE].requests


def history(*streams, **options):
    return histories(*streams, **options)[0]["O"]


def pair(mode="source", source=None, mark="since=1", origin=None, **copy):
    source = {"name": "O", **(source or {})}
    metadata = {"leafwright.link.local/A/O": f"{sources.fingerprint(source)} link {mark}"} if mark else {}
    linked = {"mirror": source} if mode == "mirror" else {"sources": [source]}
    return Stored("O", **{"subjects": ["o.*"], **(origin or {})}), Stored("C", metadata=metadata, **linked, **copy)


def span(first, last):
    return range(first, last + 1)


both_modes = pytest.mark.parametrize("mode", ["source", "mirror"])


@both_modes
def test_a_copy_with_every_message_is_whole(mode):
    origin, copy = pair(mode)
    assert history(origin, copy).kind == "whole"
    origin.publish(500)
    copy.copy(origin, span(1, 450))
    origin.drop(span(1, 300))
    assert (history(origin, copy).kind, history(origin, copy).position) == ("whole", 450)


@both_modes
def test_what_the_copy_passed_over_is_skipped_while_the_origin_holds_it_and_a_gap_after(mode):
    origin, copy = pair(mode)
    origin.publish(500)
    copy.copy(origin, [*span(1, 100), *span(151, 500)])
    found = history(origin, copy)
    assert (found.kind, found.gaps) == ("skipped", (Gap(101, 150, True),))
    assert (found.restart_from, found.would_double) == (101, 350)
    origin.drop(span(1, 120))
    found = history(origin, copy)
    assert (found.kind, found.lost, found.skipped) == ("skipped", 20, 30)
    origin.drop(span(1, 200))
    found = history(origin, copy)
    assert (found.kind, found.lost, found.gaps) == ("gap", 50, (Gap(101, 150, False),))
    assert history(origin, copy, recent=150).kind == "losing"
    assert history(origin, copy, recent=151).kind == "gap"
    assert history(origin, copy, accept_before=stamp(5)).kind == "whole"


def test_what_the_origin_dropped_beyond_the_copy_counts_only_once_nothing_is_on_its_way():
    origin, copy = pair()
    origin.publish(300)
    copy.copy(origin, span(1, 100))
    origin.drop(span(1, 250))
    assert history(origin, copy).gaps == (Gap(101, 250, False),)
    assert history(origin, copy, moving=True).kind == "whole"


@pytest.mark.parametrize(
    ("mark", "kind", "lost"),
    [("since=1", "gap", 40), ("since=31", "gap", 10), ("since=51", "whole", 0), ("", "unknown", 0)],
)
@both_modes
def test_a_late_first_message_is_a_loss_only_from_when_the_link_existed(mode, mark, kind, lost):
    origin, copy = pair(mode, mark=mark)
    origin.publish(100)
    origin.drop(span(1, 40))
    copy.copy(origin, span(41, 100))
    assert (history(origin, copy).kind, history(origin, copy).lost) == (kind, lost)


@pytest.mark.parametrize(
    ("settings", "ids", "doubt"),
    [
        ({"origin": {"max_msgs_per_subject": 1}}, False, "replaces"),
        ({"origin": {"allow_rollup_hdrs": True}}, False, "replaces"),
        ({"source": {"filter_subject": "o.a"}}, False, "filters"),
        ({"duplicate_window": 10**12}, True, "duplicates"),
        ({"mode": "mirror", "max_msgs_per_subject": 1}, False, "copy removes"),
    ],
)
def test_a_jump_with_a_harmless_explanation_is_unknown(settings, ids, doubt):
    origin, copy = pair(**settings)
    origin.publish(100, subject="o.a", ids=ids)
    copy.copy(origin, [*span(1, 40), *span(61, 100)])
    origin.drop(span(1, 70))
    found = history(origin, copy)
    assert (found.kind, found.lost, doubt in found.doubt) == ("unknown", 0, True)


def test_message_ids_do_not_hide_a_gap_where_the_origin_drops_the_same_duplicates():
    origin, copy = pair(origin={"duplicate_window": 10**11}, duplicate_window=10**11)
    origin.publish(100, ids=True)
    copy.copy(origin, [*span(1, 40), *span(61, 100)])
    origin.drop(span(1, 70))
    assert history(origin, copy).lost == 20


def test_a_filtered_link_is_counted_against_an_origin_that_still_has_everything():
    origin, copy = pair(source={"filter_subject": "o.a"})
    for number in range(600):
        origin.publish(1, subject=f"o.{'ab'[number % 2]}")
    copy.copy(origin, range(1, 601, 2))
    assert history(origin, copy).kind == "whole"
    origin, copy = origin, pair(source={"filter_subject": "o.a"})[1]
    copy.copy(origin, [sequence for sequence in range(1, 601, 2) if not 200 < sequence < 220])
    assert (history(origin, copy).kind, history(origin, copy).skipped) == ("skipped", 10)


@both_modes
def test_an_origin_from_an_old_disk_is_found_by_its_messages(mode):
    origin, copy = pair(mode)
    for second in range(1, 41):
        origin.publish(100, second)
    copy.copy(origin, span(1, 4000))
    origin.drop(span(3701, 4000))
    origin.last_seq, origin.last_time = 3700, 37
    behind = history(origin, copy)
    assert (behind.has_diverged, behind.restart_from, behind.would_double, behind.doubt) == (True, 3701, 0, "")
    for second in range(200, 260):
        origin.publish(100, second)
    copy.copy(origin, span(4001, 9700))
    found = history(origin, copy)
    assert (found.kind, found.gaps, found.would_double) == ("skipped", (Gap(3701, 4000, True),), 5700)


def test_a_recreated_workqueue_has_destroyed_some_and_stranded_others():
    old, copy = pair()
    old.publish(100)
    copy.copy(old, span(1, 100))
    origin = Stored("O", created=50, subjects=["o.*"], retention="workqueue")
    origin.publish(120, 60)
    copy.copy(origin, span(101, 120))
    origin.drop([*span(1, 30), *span(101, 118)])
    found = history(origin, copy)
    assert found.gaps == (Gap(1, 30, False), Gap(31, 100, True))
    assert (found.skipped, found.lost, found.restart_from) == (70, 30, 31)
    origin.drop(span(1, 120))
    found = history(origin, copy)
    assert (found.kind, "created after the copy had stored its sequence 100" in found.warning) == ("unknown", True)


def test_a_source_that_starts_over_by_itself_is_whole_and_one_that_repeats_is_doubled():
    old, copy = pair()
    old.publish(400)
    copy.copy(old, span(1, 400), life=sources.life_of(old.info()))
    origin = Stored("O", created=50, subjects=["o.*"])
    origin.publish(300, 60)
    waiting = history(origin, copy, version=Version(2, 15, 1))
    assert (waiting.is_healing, waiting.needs_repair, waiting.position) == (True, False, 0)
    assert history(origin, copy).gaps == (Gap(1, 300, True),)
    copy.copy(origin, span(1, 300), life=sources.life_of(origin.info()))
    assert history(origin, copy, version=Version(2, 15, 1)).kind == "whole"
    origin.drop(span(201, 300))
    origin.last_seq, origin.created = 200, 70
    origin.publish(250, 80)
    copy.copy(origin, span(1, 450), life=sources.life_of(origin.info()))
    found = history(origin, copy, version=Version(2, 15, 1))
    assert (found.kind, found.doubled) == ("doubled", 200)


def shared(count, own_subjects, lost):
    """Three origins in one copy, at random turns. The first has dropped `lost` unread."""
    names, rng = ["O", "P", "Q"], random.Random(count)
    origins = [Stored(name, subjects=[name if own_subjects else "same"]) for name in names]
    copy = Stored("C", sources=[{"name": name} for name in names])
    for second in range(count):
        origin = rng.choice(origins)
        origin.publish(1, second)
        if origin is not origins[0] or origin.last_seq not in lost:
            copy.copy(origin, [origin.last_seq], {"name": origin.config["name"]})
    origins[0].drop(span(1, max(lost, default=0)))
    return *origins, copy


@pytest.mark.parametrize(("count", "own_subjects"), [(900, False), (900, True), (60_000, True)])
def test_each_origin_of_a_shared_copy_has_its_own_history(count, own_subjects):
    found, _requests = histories(*shared(count, own_subjects, span(101, 150)))
    assert {name: (one.kind, one.lost) for name, one in found.items()} == {
        "O": ("gap", 50),
        **dict.fromkeys("PQ", ("whole", 0)),
    }
    assert found["O"].gaps == (Gap(101, 150, False),)


def test_a_large_copy_of_origins_that_look_alike_is_whole_only_if_the_sum_is():
    assert {one.kind for one in histories(*shared(30_000, False, ()))[0].values()} == {"whole"}
    found, requests = histories(*shared(30_000, False, span(101, 150)))
    assert found["O"].kind in ("gap", "unknown")
    assert {found[name].lost for name in "PQ"} == {0}
    assert requests < 3 * 1500


@both_modes
def test_the_number_of_requests_does_not_follow_the_number_of_messages(mode):
    requests = []
    for count in (2_000, 100_000):
        origin, copy = pair(mode)
        origin.publish(count)
        copy.copy(origin, [*span(1, count // 3), *span(count // 3 + 8, count)])
        origin.drop(span(1, count // 2))
        found, made = histories(origin, copy)
        assert found["O"].gaps == (Gap(count // 3 + 1, count // 3 + 7, False),)
        requests.append(made)
    assert requests[1] < 2 * requests[0] < 400


def test_a_mirror_that_went_on_to_its_origins_end_without_the_messages_has_skipped_them():
    origin, copy = pair("mirror")
    origin.publish(215)
    copy.copy(origin, span(1, 28))
    copy.last_seq = 215
    assert history(origin, copy).gaps == (Gap(29, 215, True),)
