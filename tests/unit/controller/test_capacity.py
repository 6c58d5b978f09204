"""The capacity check within whole runs."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.plugin_utils._steps.capacity import with_live_limits
from ansible_collections.leafwright.nats.plugins.plugin_utils._steps.validate import validate

UNVERIFIED = {"skip_tags": ["nats_verify"]}


@pytest.fixture
def hub(estate_of):
    estate = estate_of(
        {
            "sites": {"hub": {"hosts": ["hub"], "accounts": {"A": {"jetstream": {"max_file": "60MiB"}}, "B": {}}}},
            "streams": {"hub/A/P": {"max_bytes": "40MiB"}, "hub/B/Q": {"max_bytes": "40MiB"}},
        }
    )
    estate.variables["nats_server_settings"] = {"jetstream": {"max_file_store": "100MiB"}}
    return estate


def test_every_playbook_refuses_an_overbooked_store_before_a_config_is_written(hub):
    hub.topology["streams"]["hub/B/R"] = {"max_bytes": "40MiB"}
    figures = "hub has 100MiB of file storage, and its streams reserve 120MiB"
    with pytest.raises(Failure, match=figures):
        validate(hub.reader().inputs())
    assert figures in hub.play("plan").text
    assert figures in hub.play("deploy").failure
    assert not hub.hosts["hub"].config_file.exists()


def test_a_deploy_with_nothing_to_do_warns_of_overbooking_and_asks_no_account_for_its_limits(hub, monkeypatch):
    del hub.variables["nats_server_settings"]
    hub.passes("deploy", **UNVERIFIED)
    account = hub.sites.accounts[Place("hub", "A")]
    account.streams["P"].config["max_bytes"] = 70 * 2**20
    hub.topology["streams"]["hub/A/P"]["max_bytes"] = "70MiB"
    asked = []
    answer = account._answer
    monkeypatch.setattr(account, "_answer", lambda api, body: asked.append(api) or answer(api, body))
    played = hub.passes("deploy", **UNVERIFIED)
    assert "hub/A has 60MiB of file storage, and its streams reserve 70MiB" in " ".join(played.warnings)
    assert set(asked) == {"STREAM.LIST"}


def test_only_a_hand_written_account_that_declares_no_limits_goes_by_its_live_ones(hub):
    topology = compile_topology(hub.topology)

    def going_by_live_limits(hand_written):
        streams = with_live_limits(topology, hand_written).streams
        return [str(address) for address, stream in streams.items() if stream.account is None]

    assert going_by_live_limits([]) == []
    assert going_by_live_limits(["hub"]) == ["hub/B/Q"]
