"""When a glance at a host may stand in for its inspection."""

import hashlib

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.inspections import recognised
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.messages import Glance, Inspection
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version

PATH = "/etc/nats/nats.conf"
TEXT = "jetstream { domain: edge }\nfeature_flags { js_ack_fc_v2: true }\n"
DIGEST = parse_text(TEXT, PATH).digest
VERSION = Version(2, 14, 6)


def glance(on_disk=TEXT, loaded=DIGEST, was_loaded_after_write=True, creds=None):
    text_digest = hashlib.sha256(on_disk.encode()).hexdigest()
    found = Inspection(VERSION, VERSION, text_digest=text_digest, creds=creds or {})
    return Glance(found, loaded, was_loaded_after_write)


def test_a_server_that_runs_the_expected_text_is_settled_and_keeps_the_flags_that_it_reports():
    found = recognised(glance(was_loaded_after_write=False), PATH, TEXT, {})
    assert (found.settled, found.domain, found.flags, found.operator) == (True, "edge", {}, "")


def test_an_edited_config_is_inspected_even_if_only_a_comment_differs():
    assert recognised(glance(on_disk=f"{TEXT}# A note.\n"), PATH, TEXT, {}) is None


def test_a_config_that_the_server_has_not_loaded_is_inspected():
    assert recognised(glance(loaded=parse_text("port: 1", PATH).digest), PATH, TEXT, {}) is None


@pytest.mark.parametrize("was_loaded", [True, False])
def test_a_server_without_a_digest_is_recognised_only_if_it_loaded_after_the_write(was_loaded):
    assert bool(recognised(glance(loaded="", was_loaded_after_write=was_loaded), PATH, TEXT, {})) is was_loaded


def test_a_host_that_lacks_a_creds_file_is_inspected():
    assert recognised(glance(creds={"leaf-B": "b"}), PATH, TEXT, {"leaf-A": "new"}) is None


def test_creds_are_reported_as_they_are_on_disk_and_without_files_that_the_config_does_not_name():
    found = recognised(glance(creds={"leaf-A": "old", "leaf-B": "b"}), PATH, TEXT, {"leaf-A": "new"})
    assert found.creds == {"leaf-A": "old"}


def test_a_config_with_a_variable_of_the_host_is_inspected():
    text = "server_name: $ONLY_ON_THE_HOST\n"
    assert recognised(glance(on_disk=text, loaded=""), PATH, text, {}) is None
