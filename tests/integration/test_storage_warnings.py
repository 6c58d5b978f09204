"""verify warns while an account, a store or a disk fills, and names the one that stops a copy."""

import shutil

import pytest

from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves


def usage(estate, kind, name):
    entries = (one for one in estate.report["storage"] if (one["kind"], one["name"]) == (kind, name))
    return next((one for one in entries if one["storage"] == "file"), None)


def limit_account(estate, size):
    estate.topology["sites"]["hub"]["accounts"] = {"A": {"jetstream": {"max_file": size}}}


def limit_store(estate, size):
    estate.host("hub", nats_server_settings={"lame_duck_grace_period": "1s", "jetstream": {"max_file_store": size}})


@pytest.mark.parametrize(
    ("version", "limit", "kind", "name"),
    [
        ("2.15.1", limit_account, "account", "A"),
        pytest.param("2.15.1", limit_store, "server", "hub", marks=pytest.mark.matrix),
        pytest.param("2.10.26", limit_account, "account", "A", marks=pytest.mark.matrix),
        pytest.param("2.10.26", limit_store, "server", "hub", marks=pytest.mark.matrix),
    ],
)
def test_filling_storage_is_warned_of_and_is_then_the_cause_of_a_stalled_copy(estate, version, limit, kind, name):
    for host in ("hub", "one"):
        estate.host(host, version)
    estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(estate.topology, "up", "one/L", "hub/A")
    limit(estate, 7 * 2**20)
    assert "% full" not in estate.deploy().output
    disk = usage(estate, "disk", "hub")
    assert disk["used"] == pytest.approx(shutil.disk_usage(estate.directory).used, rel=0.1)
    origin = estate.client("one/L")
    origin.publish("up.x")
    estate.client("hub/A").wait_for_count("C-up", LOAD)

    assert "is 89% full" in " ".join(estate.play("verify").output.split())
    stored = estate.client("hub/A").stream("C-up")["state"]["bytes"]
    assert (usage(estate, kind, name)["used"], usage(estate, kind, name)["limit"]) == (stored, 7 * 2**20)
    assert not usage(estate, "disk", "hub")

    origin.publish("up.x", first=LOAD)
    estate.play("verify", ok=False, nats_verify_disks=True, nats_verify_storage_warning=1)
    assert estate.links["up"]["cause"] == "copy_full"
    assert f"the file storage of {kind} " in estate.links["up"]["reason"]
    assert "The disk of hub is" in usage(estate, "disk", "hub")["warning"]
