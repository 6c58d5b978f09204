"""Which differences between a copy and its origin count."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.history.tracking import Ends
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.ownership import Baseline
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import subjects
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.comparison import Comparison, Digested
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Judgement


def differing(originals, copies, copy_config=(), copy_starts_at=1, has_id=False):
    """Both ends are given as a digest for each origin sequence."""
    copy = {"config": {"retention": "limits", "duplicate_window": 1, **dict(copy_config)}}
    comparison = Comparison(Ends(None, copy=copy), finds_missing=True)
    for waiting, digests in ((comparison.originals, originals), (comparison.copies, copies)):
        waiting.extend(Digested(number, number, "s", digest, has_id) for number, digest in digests.items())
    comparison.advance(copy_starts_at)
    return comparison.first_differing


def test_only_the_range_that_both_hold_is_compared():
    assert differing({3: "c", 4: "d", 5: "e"}, {1: "a", 2: "b", 3: "c", 4: "X"}) == [4]
    assert differing({1: "a", 2: "b", 3: "c"}, {3: "c"}) == []
    assert differing({1: "a", 3: "c"}, {1: "a", 2: "b", 3: "c"}) == []


def test_a_message_that_the_copy_lacks_counts_unless_something_harmless_explains_it():
    ends = {1: "a", 2: "b", 3: "c"}, {1: "a", 3: "c"}
    assert differing(*ends) == [2]
    assert differing(*ends, copy_config={"max_msgs_per_subject": 1}) == []
    assert differing(*ends, has_id=True) == []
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
