"""With the user's own exports and imports among ours, the compiler and the audit come to the same verdict."""

import random

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants import import_checks
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from tests.support.own_entries import accounts_config, random_topology


def test_a_wide_import_that_carries_a_readers_pulls_needs_an_export_with_many_replies():
    export = {"service": "$JS.API.>", "accounts": ["B"]}
    accounts = {
        "A": {"exports": [export]},
        "B": {"imports": [{"service": {"account": "A", "subject": "$JS.API.>"}, "to": "ACC.A.API.>"}]},
    }
    declared = {
        "sites": {"hub": {"hosts": "hub", "accounts": accounts}},
        "streams": {"hub/A/S": {}},
        "consumers": {"hub/A/S/worker": {"readers": "hub/B"}},
    }
    with pytest.raises(Failure, match=r"accounts\.A\.exports: the readers of hub/A/S/worker .* Add response: stream"):
        compile_topology(declared)
    export["response_type"] = "Stream"
    assert "single_response" not in {found.code for found in audit(parse_text(accounts_config(declared)))}


def test_the_users_own_stream_imports_may_not_form_a_cycle():
    accounts = {
        name: {"exports": [{"stream": "news.>"}], "imports": [{"stream": {"account": other, "subject": "news.>"}}]}
        for name, other in ("AB", "BA")
    }
    with pytest.raises(Failure, match=r"accounts\.A\.imports\[0\]: .* import cycle\. Narrow one of them"):
        compile_topology({"sites": {"hub": {"hosts": "hub", "accounts": accounts}}})


def test_what_compiles_passes_the_audit_and_what_is_refused_does_not(monkeypatch):
    verdicts = []
    for seed in range(200):
        declared = random_topology(random.Random(seed))
        try:
            is_sound = not compile_topology(declared).warnings
        except Failure:
            is_sound = False
        with monkeypatch.context() as unchecked:
            unchecked.setattr(import_checks, "check", lambda *_arguments: None)
            findings = audit(parse_text(accounts_config(declared)))
        faults = [found for found in findings if found.code in ("import_cycle", "import_not_exported")]
        assert is_sound == (not faults), (seed, faults)
        verdicts.append(is_sound)
    assert min(verdicts.count(True), verdicts.count(False)) > 30
