"""The one model of accounts, against a server that loads each config several times."""

import random

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants import import_checks
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from tests.support.own_entries import accounts_config, random_topology
from tests.support.server import check_config


@pytest.mark.parametrize(("first", "last"), [(0, 40), pytest.param(40, 400, marks=pytest.mark.matrix)])
def test_what_compiles_loads_every_time_and_a_closed_cycle_does_not(tmp_path, monkeypatch, first, last):
    path, refused = tmp_path / "nats.conf", 0
    for seed in range(first, last):
        declared = random_topology(random.Random(seed))
        try:
            objection = " ".join(compile_topology(declared).warnings)
        except Failure as failure:
            objection = str(failure)
        with monkeypatch.context() as unchecked:
            unchecked.setattr(import_checks, "check", lambda *_arguments: None)
            path.write_text(accounts_config(declared))
        if not objection:
            assert not any(check_config(path).returncode for _attempt in range(4)), seed
        elif "import cycle. " in objection:
            assert any(check_config(path).returncode for _attempt in range(100)), seed
            refused += 1
    assert refused
