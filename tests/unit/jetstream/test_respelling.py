"""A source under a new identity reads and renames exactly what it did."""

import itertools

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import respelling, sources
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.ownership import Resume
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import subjects
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import filters_of

SOURCES = [
    {},
    {"filter_subject": "a.>"},
    {"filter_subject": "*.*.*"},
    {"filter_subject": "*.*.>"},
    {"subject_transforms": [{"src": ">", "dest": "x.>"}]},
    {"subject_transforms": [{"src": "*.>", "dest": "x.$1.>"}]},
    {"subject_transforms": [{"src": "a.*", "dest": "x.$1"}, {"src": "b.>", "dest": ""}]},
]
SUBJECTS = [".".join(tokens) for size in range(1, 6) for tokens in itertools.product("ab", repeat=size)]


def stored_as(source, subject):
    transforms = source.get("subject_transforms") or [{"src": filters_of(source)[0], "dest": ""}]
    matching = [one for one in transforms if subjects.covers(one["src"], subject)]
    return [subjects.translate(subject, one["src"], one["dest"]) if one["dest"] else subject for one in matching]


@pytest.mark.parametrize("reading", SOURCES)
def test_each_spelling_is_new_and_means_the_same(reading):
    declared, former = {"name": "O", **reading}, ()
    for _time in range(4):
        source = respelling.resumed(declared, Resume(7, former))
        assert sources.fingerprint(source) not in former
        assert source["opt_start_seq"] == 7
        assert [stored_as(source, one) for one in SUBJECTS] == [stored_as(declared, one) for one in SUBJECTS]
        assert not any(subjects.overlaps(*pair) for pair in itertools.combinations(filters_of(source), 2))
        assert sorted(respelling.plain_filters(filters_of(source))) == sorted(filters_of(declared))
        former += (sources.fingerprint(source),)


def test_a_durables_source_gets_one_filter_that_nothing_matches_and_no_start():
    declared = {"name": "O", "consumer": {"name": "d", "deliver_subject": "d"}}
    assert respelling.resumed(declared, Resume(7, (sources.fingerprint(declared),))) == {
        **declared,
        "subject_transforms": [{"src": "_LEAFWRIGHT.resumed.1", "dest": ""}],
    }
