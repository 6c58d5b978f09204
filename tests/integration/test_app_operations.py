"""Every operation that an app can declare works under its derived login, wherever its data lies."""

import itertools

import pytest

from tests.support.app_operations import OPERATIONS, Job, context_of, data_at, declare, failures, fill, needs_node
from tools.servers import NEWEST

DATA = "hub/DATA"
# For each way to the data, the app's account and the API prefix there.
HOMES = {
    "local": (DATA, "$JS.API"),
    "import": ("hub/OFFICE", "ACC.DATA.API"),
    "leaf": ("edge/SHOP", "$JS.hub.API"),
    "leaf-import": ("edge/BACK", "ACC.hub.DATA.API"),
    "import-leaf": ("far/SHOP", "ACC.hub.DATA.API"),
}
SETUPS = [(NEWEST, "v1"), (NEWEST, "v2"), ("2.10.26", "auto")]
USUAL = ("python", "config", NEWEST, "v2")


def cases():
    for client, auth, (version, subject_format) in itertools.product(("python", "js"), ("config", "operator"), SETUPS):
        case = (client, auth, version, subject_format)
        marks = [pytest.mark.matrix] * (case != USUAL) + [needs_node] * (client == "js")
        yield pytest.param(*case, marks=marks)


@pytest.mark.parametrize(("client", "auth", "version", "subject_format"), list(cases()))
def test_every_operation_works_under_its_apps_login(estate, client, auth, version, subject_format):
    site = {"auth": auth, "subject_format": subject_format}
    sites = {
        "hub": {**site, "hosts": ["hub"], "accounts": ["DATA", "OFFICE", "EDGES"]},
        "edge": {**site, "hosts": ["edge"], "accounts": ["SHOP", "BACK"]},
        "far": {**site, "hosts": ["far"], "accounts": ["SHOP"]},
    }
    sites["edge"]["leaf_of"] = {"site": "hub", "accounts": {"SHOP": "DATA"}}
    sites["far"]["leaf_of"] = {"site": "hub", "accounts": {"SHOP": "EDGES"}}
    estate.topology = {"sites": sites, **data_at(DATA)}
    estate.variables["nats_creds_dir"] = str(estate.directory / "creds")
    for host in sites:
        estate.host(host, version)
    for way, (home, _prefix) in HOMES.items():
        estate.topology["apps"][f"{way}-caller"] = {"in": home, "allow": {"publish": ["*.ask", "$SRV.>"]}}
        for operation in OPERATIONS:
            declare(estate.topology, f"{way}-{operation}", operation, client, home, DATA)

    estate.deploy()

    assert len(estate.report["apps"]) == len(estate.topology["apps"])
    assert [app for app in estate.report["apps"] if app["missing"] or app["excess"] or app["warnings"]] == []
    assert not any("permissions" in app["unproven"] for app in estate.report["apps"])
    owner = estate.client(DATA)
    assert [owner.count(name) for name in ("EVENTS", "ORDERS", "KV_notes", "OBJ_uploads")] == [0, 0, 0, 0]
    fill(owner)
    jobs = [
        Job(operation, name, context_of(estate, home, name), prefix, context_of(estate, home, f"{way}-caller"))
        for way, (home, prefix) in HOMES.items()
        for operation in OPERATIONS
        for name in [f"{way}-{operation}"]
    ]
    assert failures(client, jobs) == {}
    assert owner.count("ORDERS") == 5 * len(HOMES)
    # Only the marks of the deleted objects are left, so every chunk was purged.
    assert owner.count("OBJ_uploads") == len(HOMES)

    held = {name: owner.stream(name)["state"]["last_seq"] for name in ("EVENTS", "ORDERS", "KV_notes", "OBJ_uploads")}
    assert not estate.deploy().changed
    assert {name: owner.stream(name)["state"]["last_seq"] for name in held} == held
    assert owner.count("OBJ_uploads") == len(HOMES)
