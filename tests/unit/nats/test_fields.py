"""Lists of fields are derived from the field table."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.fields import (
    CONSUMER_FIELDS,
    COPY_FIELDS,
    STREAM_FIELDS,
    Trait,
    names_with,
    with_nested,
)

EVERY_FIELD = tuple(with_nested(STREAM_FIELDS + COPY_FIELDS + CONSUMER_FIELDS))


@pytest.mark.parametrize("trait", Trait)
def test_some_field_has_each_trait(trait):
    assert names_with(trait, EVERY_FIELD)


def test_nested_fields_are_found_inside_maps_and_lists():
    (sources,) = (entry for entry in COPY_FIELDS if entry.name == "sources")
    assert {"sources", "external", "api", "dest"} <= {entry.name for entry in with_nested([sources])}


def test_fields_of_the_same_name_are_compared_alike():
    """`jetstream/compare.py` knows a field by its name alone, wherever in a config the field is."""
    compared_by = {Trait.UNORDERED, Trait.MERGED, Trait.REMOVED_IF_EMPTY}
    first_seen = {}
    for entry in EVERY_FIELD:
        behaviour = (entry.omitted, compared_by.intersection(entry.traits))
        assert first_seen.setdefault(entry.name, behaviour) == behaviour, entry.name
