"""The defaults that the roles document are those that the collection applies."""

import re

import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_variables import VARIABLES, read_host
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import Thresholds
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.storage import DEFAULT_WARNING_PERCENT
from ansible_collections.leafwright.nats.plugins.plugin_utils._inputs import CLIENT_TIMEOUT, OPTIONS
from tests.support.ansible import ROOT


def documented(*roles):
    specs = (yaml.safe_load((ROOT / "roles" / role / "meta" / "argument_specs.yml").read_text()) for role in roles)
    options = {name: one for spec in specs for name, one in spec["argument_specs"]["main"]["options"].items()}
    return {name: option["default"] for name, option in options.items() if "default" in option}


def host_with(variables):
    problems = Problems()
    host = read_host("hub", "hub", {name: variables[name] for name in variables.keys() & VARIABLES.fields}, problems)
    problems.raise_any()
    return host


def test_a_host_with_the_documented_defaults_is_one_with_none():
    defaults = documented("nats_server", "nats_install")
    assert len(defaults.keys() & VARIABLES.fields) == 22
    assert host_with(defaults) == Host("hub", "hub")


def test_the_install_role_falls_back_on_the_same_values():
    text = (ROOT / "roles" / "nats_install" / "vars" / "main.yml").read_text()
    fallbacks = dict(re.findall(r"(nats_\w+) \| default\('([^']+)', true\)", text))
    assert len(fallbacks) == 8
    assert fallbacks.items() <= documented("nats_server", "nats_install").items()


def test_the_documented_options_are_those_in_force():
    options = OPTIONS.read(documented("nats_jetstream", "nats_verify"), "", Problems())
    assert options.pop("nats_client_timeout") == CLIENT_TIMEOUT
    assert not options.pop("nats_jetstream_prune") and not options.pop("nats_verify_allow_unreachable")
    assert options.pop("nats_verify_storage_warning") == DEFAULT_WARNING_PERCENT
    assert options.pop("nats_verify_on_degraded") == "warn" and not options.pop("nats_verify_disks")
    assert Thresholds(**{name.removeprefix("nats_verify_"): value for name, value in options.items()}) == Thresholds()
