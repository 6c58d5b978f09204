"""A run with an outdated term does not switch a standby link back."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning import terms
from tests.unit.infos import stream
from tests.unit.pairs import LINK, NEW, OLD


def end(mark):
    return stream(marks={ownership.TERM: mark})


def refusal(term, *marks):
    return terms.refusal(replace(LINK, term=term), [None, *map(end, marks)])


def test_a_link_leaves_its_term_and_its_primary_on_its_ends():
    assert terms.marks(replace(LINK, term=3)) == {ownership.TERM: "3 dr/L/ALL"}
    assert terms.marks(LINK) == {}


def test_the_highest_term_is_found_by_number_and_a_broken_mark_is_ignored():
    assert terms.highest([end(f"9 {OLD}"), None, end("soon"), end(f"10 {NEW}")]) == (10, "dr/L/ALL")
    assert terms.highest([None, stream()]) is None


@pytest.mark.parametrize(("term", "marks"), [(0, [f"3 {OLD}"]), (1, []), (4, [f"3 {OLD}"]), (3, [f"3 {NEW}"])])
def test_no_term_a_higher_one_and_the_same_one_with_the_same_primary_go_on(term, marks):
    assert refusal(term, *marks) == ""


@pytest.mark.parametrize("primary", [OLD, NEW])
def test_a_lower_term_than_either_end_has_seen_is_refused(primary):
    assert refusal(2, f"2 {NEW}", f"3 {primary}") == (
        f"this run has term 2, but the streams have seen term 3, in which {primary} is the primary. Update this run's "
        "variables, or to switch on purpose, set term: 4."
    )


def test_the_same_term_with_another_primary_is_refused():
    assert refusal(3, f"3 {OLD}") == (
        "in term 3, hub/A/ALL is the primary, and this run names dr/L/ALL. To switch on purpose, set term: 4."
    )
