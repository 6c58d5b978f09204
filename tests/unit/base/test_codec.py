"""Every value that travels between the controller and a host arrives as it left."""

import collections.abc
import dataclasses
import types
import typing

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._ansible.host_steps import REQUEST_CLASSES
from ansible_collections.leafwright.nats.plugins.module_utils._ansible.relayed import ANSWERS, REQUESTS
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.outline import _PARTS
from ansible_collections.leafwright.nats.plugins.module_utils._core.base import codec
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.additions import Additions

PLAIN = {str: 'a "text"\n\u00e9', int: 2**62, float: 0.25, bool: True, typing.Any: {"any": ["list", None]}}


def example(hint):
    """A value of a type with every field filled in, so that it needs each class that the type can hold."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint in PLAIN:
        return PLAIN[hint]
    if origin in (typing.Union, types.UnionType):
        return example(parts[0])
    if origin in (dict, collections.abc.Mapping):
        return {example(parts[0]): example(parts[1])}
    if origin in (tuple, collections.abc.Sequence):
        return tuple(example(part) for part in parts if part is not Ellipsis)
    if origin is list:
        return [example(parts[0])]
    # A request names Additions without importing it.
    hints = typing.get_type_hints(hint, localns={"Additions": Additions})
    return hint(**{name: example(part) for name, part in hints.items()})


def fields(value):
    """A value as nested lists, since some classes compare by identity."""
    if dataclasses.is_dataclass(value):
        return [type(value), *map(fields, vars(value).values())]
    if isinstance(value, dict):
        return [dict, *map(fields, value.items())]
    return [type(value), *map(fields, value)] if isinstance(value, (list, tuple)) else value


@pytest.mark.parametrize(
    "classes", [REQUESTS, ANSWERS, REQUEST_CLASSES, _PARTS], ids=["jobs", "results", "hosts", "outlines"]
)
def test_each_registered_class_makes_the_round_trip(classes):
    for registered in classes:
        value = example(registered)
        assert fields(codec.loads(codec.dumps(value), classes)) == fields(value)


def test_a_class_that_is_not_listed_is_not_built():
    with pytest.raises(KeyError):
        codec.loads(codec.dumps(example(ANSWERS[0])), ())
