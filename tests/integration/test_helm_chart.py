"""The rendered values, through the real chart. These tests skip without `helm` and the chart's directory."""

from pathlib import Path

import pytest

from tests.support.certificates import Authority
from tests.support.client import LOAD, tls_context
from tests.support.helm_release import Release, needs_helm
from tests.support.manual import yaml_under
from tests.support.operator import ExistingOperator
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST

pytestmark = [pytest.mark.matrix, needs_helm]


@pytest.fixture
def release(tmp_path):
    releases = []

    def add(name, secrets, own_values=None):
        releases.append(Release(tmp_path / "pods" / name, secrets, own_values))
        return releases[-1]

    yield add
    for one in releases:
        one.stop()


def render(estate):
    """What `render` prints, and the directory that it has written to."""
    directory = estate.directory / "rendered"
    return estate.play("render", nats_render_dir=str(directory), nats_render_format="helm").output, directory


def list_logins(estate, **listed):
    """Give each account a user of its own name, whose password is `123456`."""
    sites = estate.topology["sites"]
    places = [(site, account) for site in sites for account in ("SYS", *sites[site]["accounts"])]
    accounts = {f"{site}/{account}": {"user": account, "password": "123456"} for site, account in places}
    estate.variables["nats_credentials"] = {"accounts": accounts, **listed}


def test_a_leaf_copies_to_a_hub_with_a_private_ca(estate, release, connect, tmp_path):
    authority = Authority(tmp_path / "pki")
    certificate, key = (Path(file).read_text() for file in authority.issue("hub"))
    secured = {"tls": {"enabled": True, "secretName": "hub-tls"}}
    hub_secrets = {
        "hub-logins": dict.fromkeys(("SYS", "ORDERS", "plant"), "123456"),
        "hub-tls": {"tls.crt": certificate, "tls.key": key},
    }
    hub = release("hub", hub_secrets, {"config": {"nats": secured, "leafnodes": secured}})
    plant_secrets = {
        "plant-1-logins": dict.fromkeys(("SYS", "SHOP", "plant"), "123456"),
        "hub-ca": {"ca.crt": Path(authority.file).read_text()},
    }
    plant = release("plant", plant_secrets, yaml_under("reference/containers", "A hub with a private CA")[-1])
    estate.topology = {
        "sites": {
            "hub": {
                "servers": [hub.url],
                "leaf_urls": [f"tls://127.0.0.1:{hub.leaf_port}"],
                "tls": {"ca": authority.file},
                "version": NEWEST,
                "accounts": {"ORDERS": {"jetstream": {"max_mem": "64MiB"}}},
            },
            "plant_1": {
                "servers": [plant.url],
                "version": "2.14.6",
                "accounts": ["SHOP"],
                "leaf_of": {"site": "hub", "accounts": {"SHOP": "ORDERS"}},
            },
        },
        "streams": {"plant_1/SHOP/OUTBOX": {"subjects": ["orders.>"], "retention": "workqueue"}, "hub/ORDERS/ALL": {}},
        "links": {"orders": {"from": "plant_1/SHOP/OUTBOX", "to": "hub/ORDERS/ALL"}},
    }
    list_logins(estate, leaves={"plant_1/SHOP": {"user": "plant", "password": "123456"}})
    said, rendered = render(estate)
    assert "plant_1: Give it the Secret plant-1-logins, with the keys SHOP, SYS, plant." in said
    assert "plant_1: Its hub hub has a private CA. Give the chart that CA as tlsCA." in said
    hub.start(rendered / "hub/values.yaml", NEWEST)
    plant.start(rendered / "plant_1/values.yaml", "2.14.6")
    wait_for(lambda: hub.monitor("leafz")["leafs"], "the leaf")
    estate.play("jetstream")
    connect(plant.url, "SHOP", "123456").publish("orders.new")
    copy = connect(hub.url, "ORDERS", "123456", tls=tls_context(authority.file))
    copy.wait_for_count("ALL", LOAD)
    assert copy.numbers("ALL") == list(range(LOAD))
    estate.play("verify")
    assert estate.verdicts == {"orders": "caught_up"}


@pytest.mark.parametrize("site", ["0042", "2024-plant", "1e3", "y"])
def test_names_that_helm_could_read_as_something_else_stay_text(estate, release, connect, site):
    accounts = ["Y", "N", "1e3", "0042", "null"]
    pod = release("pod", {f"{site}-logins": dict.fromkeys(("SYS", *accounts), "123456")})
    estate.topology = {"sites": {site: {"servers": [pod.url], "version": NEWEST, "domain": site, "accounts": accounts}}}
    list_logins(estate)
    pod.start(render(estate)[1] / site / "values.yaml", NEWEST)
    varz = pod.monitor("varz")
    assert (varz["server_name"], varz["jetstream"]["config"]["domain"]) == (f"{site}-nats-0", site)
    for account in accounts:
        assert connect(pod.url, account, "123456").request("$SYS.REQ.USER.INFO")["data"]["account"] == account


def test_the_size_that_render_names_lets_the_server_start(estate, release):
    secrets = {"hub-logins": dict.fromkeys(("SYS", "A", "B"), "123456")}
    limits = {"A": {"jetstream": {"max_file": "50GiB", "max_mem": "1GiB"}}, "B": {"jetstream": {"max_mem": "64MiB"}}}
    estate.topology = {"sites": {"hub": {"servers": ["nats://hub"], "version": NEWEST, "accounts": limits}}}
    list_logins(estate)
    said, rendered = render(estate)
    assert "Set config.jetstream.fileStore.pvc.size to at least 50Gi." in said
    assert "Set config.jetstream.memoryStore.maxSize to at least 1088Mi." in said
    with pytest.raises(AssertionError, match="insufficient"):
        release("default", secrets).start(rendered / "hub/values.yaml", NEWEST)
    sizes = {"fileStore": {"pvc": {"size": "50Gi"}}, "memoryStore": {"maxSize": "1088Mi"}}
    release("sized", secrets, {"config": {"jetstream": sizes}}).start(rendered / "hub/values.yaml", NEWEST)


def test_the_manuals_values_mount_a_creds_file_and_log_nats_box_in(estate, release, start_server, tmp_path):
    operator, leaf_port = ExistingOperator("ORDERS"), free_port()
    hub = start_server(operator.config(None) + f'leafnodes {{ listen: "127.0.0.1:{leaf_port}" }}', domain="hub")
    own_values = {
        **yaml_under("reference/containers", "A leaf with a creds file")[-1],
        **yaml_under("reference/containers", "A login for nats-box")[-1],
    }
    secrets = {
        "plant-logins": {"admin": "123456", "shop": "654321"},
        "plant-creds": {"shop.creds": operator.creds("ORDERS")},
    }
    plant = release("plant", secrets, own_values)
    leaf_of = {"site": "hub", "accounts": {"SHOP": "ORDERS"}}
    estate.topology = {
        "sites": {
            "hub": {
                "servers": [hub.url],
                "leaf_urls": f"127.0.0.1:{leaf_port}",
                "auth": "operator",
                "accounts": "ORDERS",
            },
            "plant": {"servers": [plant.url], "version": NEWEST, "accounts": ["SHOP"], "leaf_of": leaf_of},
        }
    }
    estate.variables["nats_credentials"] = {
        "accounts": {"plant/SYS": {"user": "admin", "password": "x"}, "plant/SHOP": {"user": "shop", "password": "x"}},
        "leaves": {"plant/SHOP": {"creds": "/etc/nats-creds/shop.creds"}},
    }
    said, rendered = render(estate)
    assert "plant: Mount the creds file of account SHOP at /etc/nats-creds/shop.creds" in said
    assert "hub: It gets no values, since it is in operator mode." in said
    plant.start(rendered / "plant/values.yaml", NEWEST)
    wait_for(lambda: hub.monitor("leafz")["leafs"], "the leaf")
    box = plant.template(rendered / "plant/values.yaml")["Deployment", "nats-box"]["spec"]["template"]["spec"]
    assert plant.environment(box["containers"][0]) == {"NATS_USER": "shop", "NATS_PASSWORD": "654321"}
