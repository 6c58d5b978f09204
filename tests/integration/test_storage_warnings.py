"""verify warns while an account, a store or a disk fills, and names the one that stops a copy."""

import shutil

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.connection import Connection
from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint, Login
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.site_readings import SiteReadings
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


@pytest.mark.matrix
def test_reading_a_site_takes_the_same_requests_however_many_streams_it_has(estate, monkeypatch):
    estate.topology = {"sites": {"hub": {"hosts": ["hub", "hub2", "hub3"], "accounts": ["A", "B"]}}}
    estate.deploy()
    places = [Place("hub", account) for account in ("A", "B", "SYS")]
    endpoints = {place: Endpoint((estate.url("hub"),), Login(**estate.login(str(place)))) for place in places}
    sent, checked = [], Connection._require_clearance
    monkeypatch.setattr(Connection, "_require_clearance", lambda *args: sent.append(args[1]) or checked(*args))

    def requests():
        sent.clear()
        with Dispatcher(endpoints) as dispatcher:
            readings = SiteReadings(list(compile_topology(estate.topology).sites.values()), dispatcher)
            readings.read_with({})
        return sorted(sent), len(readings.states["hub"].streams)

    empty, _none = requests()
    client = estate.client("hub/A")
    for number in range(300):
        client.add_stream(f"S{number}")
    assert requests() == (empty, 300)
    assert len(empty) == 3
