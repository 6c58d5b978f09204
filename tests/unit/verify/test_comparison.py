"""Which differences between a copy and its origin count."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base import units
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.tracking import Ends
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.ownership import Baseline
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import subjects
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.comparison import Comparison, Digested
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Judgement
from tests.support.stored import stamp


def differing(originals, copies, copy_config=(), copy_starts_at=1, has_id=False, held_ids=(), state=None):
    """Both ends are given as a digest for each origin sequence. Message number N was stored at second N."""
    config = {"retention": "limits", "duplicate_window": 5 * SECOND, **dict(copy_config)}
    comparison = Comparison(Ends(None, copy={"config": config, "state": {"first_seq": 1}}), finds_missing=True)
    for waiting, digests in ((comparison.originals, originals), (comparison.copies, copies)):
        for number, digest in digests.items():
            stored_at = units.epoch_nanoseconds(stamp(number))
            waiting.append(Digested(number, number, "s", digest, f"id-{digest}" if has_id else "", stored_at))
    comparison.advance(copy_starts_at)
    comparison.settle_suspects(held_ids, state or {"first_seq": 1})
    return comparison.first_differing


def test_only_the_range_that_both_hold_is_compared():
    assert differing({3: "c", 4: "d", 5: "e"}, {1: "a", 2: "b", 3: "c", 4: "X"}) == [4]
    assert differing({1: "a", 2: "b", 3: "c"}, {3: "c"}) == []
    assert differing({1: "a", 3: "c"}, {1: "a", 2: "b", 3: "c"}) == []


def test_a_message_that_the_copy_lacks_counts_unless_something_harmless_explains_it():
    ends = {1: "a", 2: "b", 3: "c"}, {1: "a", 3: "c"}
    assert differing(*ends) == [2]
    assert differing(*ends, copy_config={"max_msgs_per_subject": 1}) == []
    assert differing(*ends, has_id=True, held_ids=["id-b"]) == []
    assert differing(*ends, copy_starts_at=3) == []


@pytest.mark.parametrize(
    ("subject", "source", "destination", "stored"),
    [
        ("a.x.y.z", "a.*.>", "b.$1.>", "b.x.y.z"),
        ("a.x.y", "a.*.*", "{{wildcard(2)}}.{{ Wildcard(1) }}", "y.x"),
        ("a.x", ">", "p.>", "p.a.x"),
        ("a.x", "a.*", "{{partition(3,1)}}.$1", "*.x"),
        ("$KV.old.k.1", "$KV.old.>", "$KV.new.>", "$KV.new.k.1"),
    ],
)
def test_a_transform_is_worked_out_as_the_server_does(subject, source, destination, stored):
    assert subjects.transform(subject, source, destination) == stored


@pytest.mark.parametrize("counts", [{"compared": 210}, {}, {"differing": 1, "first_differing": [300]}])
@pytest.mark.parametrize(
    ("after", "first_held", "left_out"), [(200, 1, "1-200"), (200, 200, "200-200"), (200, 201, ""), (0, 1, "")]
)
def test_the_line_names_what_the_copy_holds_and_was_not_compared(counts, after, first_held, left_out):
    copy = {"state": {"first_seq": first_held, "last_seq": 410, "messages": 411 - first_held}}
    comparison = Comparison(Ends(None, copy=copy, baseline=Baseline(after=after)), finds_missing=True, **counts)
    reason = comparison.applied_to(Judgement("caught_up", "The copy is up to date.")).reason
    if left_out:
        assert f"The copy's sequences {left_out} were left out" in reason
        assert "No message is held" not in reason
    else:
        assert "left out" not in reason


@pytest.mark.parametrize(
    ("state", "missing"),
    [
        ({"first_seq": 1}, [21]),
        ({"first_seq": 14, "first_ts": stamp(14)}, [21]),
        ({"first_seq": 15, "first_ts": stamp(15)}, []),
        ({"first_seq": 1, "num_deleted": 1}, []),
    ],
)
def test_a_message_whose_id_no_other_has_is_missing_if_the_copy_would_still_hold_its_twin(state, missing):
    assert differing({20: "a", 21: "b", 22: "c"}, {20: "a", 22: "c"}, has_id=True, state=state) == missing
