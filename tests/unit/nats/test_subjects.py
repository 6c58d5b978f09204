from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import subjects

patterns = st.builds(
    lambda tokens, tail: ".".join([*tokens, tail]),
    st.lists(st.sampled_from("ab*"), max_size=3),
    st.sampled_from("ab*>"),
)
LITERALS = [tokens for length in range(1, 6) for tokens in product("abc", repeat=length)]


def matched(pattern):
    parts = pattern.split(".")
    fixed = parts[:-1] if parts[-1] == ">" else parts
    return {
        tokens
        for tokens in LITERALS
        if (len(tokens) > len(fixed) if parts[-1] == ">" else len(tokens) == len(fixed))
        and all(part in ("*", token) for part, token in zip(fixed, tokens))
    }


@settings(derandomize=True, deadline=None, max_examples=300)
@given(patterns, patterns)
def test_cover_and_intersection_agree_with_the_subjects_that_patterns_match(first, second):
    assert subjects.covers(first, second) == (matched(second) <= matched(first))
    shared = subjects.intersection(first, second)
    assert (matched(shared) if shared else set()) == matched(first) & matched(second)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(patterns, max_size=12), patterns)
def test_the_index_finds_what_comparing_every_pair_finds(filed, query):
    index = subjects.SubjectIndex((pattern, pattern) for pattern in filed)
    assert sorted(index.covering(query)) == sorted(p for p in filed if subjects.covers(p, query))
    assert sorted(index.overlapping(query)) == sorted(p for p in filed if subjects.overlaps(p, query))


@pytest.mark.parametrize(
    ("destination", "pattern"),
    [
        ("a.$1.>", "a.*.>"),
        ("a.{{ wildcard(1) }}.b", "a.*.b"),
        ("a.{{partition(3, 1)}}", "a.*"),
        ("a.{{split(1,.)}}.b", "a.>"),
    ],
)
def test_a_transform_stays_inside_its_pattern(destination, pattern):
    assert subjects.transformed(destination) == pattern
