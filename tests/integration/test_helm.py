"""The Kubernetes page, with servers on loopback in place of the chart's pods."""

import pytest
import yaml

from tests.support import chart
from tests.support.client import LOAD
from tests.support.manual import opening_yaml
from tools.loopback import free_port

PASSWORDS = {
    "hub_admin": "123456",
    "hub_orders": 'a "b" \\ $c',
    "plant_admin": "true",
    "plant_shop": "x y",
    "plant_leaf": "987654",
}
SECRETS = {
    "hub-logins": {"admin": "123456", "orders": PASSWORDS["hub_orders"], "plant": "987654"},
    "plant-logins": {"admin": "true", "shop": "x y", "plant": "987654"},
}


@pytest.mark.matrix
def test_servers_from_the_values_copy_through_a_link(estate, start_server, connect, monkeypatch, tmp_path):
    page = opening_yaml("how-to/kubernetes")
    estate.topology, sites, leaf_port = page["nats_topology"], page["nats_topology"]["sites"], free_port()
    estate.variables = {"nats_credentials": page["nats_credentials"], "nats_verify_report": str(estate.report_path)}
    estate.variables.update({f"vault_{name}": text for name, text in PASSWORDS.items()})
    sites["hub"].update(leaf_urls=[f"127.0.0.1:{leaf_port}"], accounts={"ORDERS": {"jetstream": {"max_file": "1GiB"}}})
    options = {"nats_render_dir": str(tmp_path / "rendered"), "nats_render_format": "helm"}
    estate.play("render", **options)
    assert not estate.play("render", **options).changed
    for name, site in sites.items():
        text = (tmp_path / "rendered" / name / "values.yaml").read_text()
        assert not [password for password in PASSWORDS.values() if password in text and password != "true"]
        values = yaml.safe_load(text)
        assert values["container"]["image"]["tag"] == f"{site['version']}-alpine"
        for variable, value in chart.environment(values, SECRETS).items():
            monkeypatch.setenv(variable, value)
        config, port = values["config"], leaf_port if name == "hub" else free_port()
        leafnodes = {"listen": f"127.0.0.1:{port}", "no_advertise": True, **config["leafnodes"]["merge"]}
        body = chart.config_text({**config["merge"], "leafnodes": leafnodes})
        domain = config["jetstream"]["merge"]["domain"]
        site["servers"] = [start_server(body, name, version=site["version"], domain=domain).url]
    estate.play("jetstream")
    connect(sites["plant"]["servers"], "shop", "x y").publish("orders.new")
    copy = connect(sites["hub"]["servers"], "orders", PASSWORDS["hub_orders"])
    copy.wait_for_count("ALL", LOAD)
    assert sorted(copy.numbers("ALL")) == list(range(LOAD))
    estate.play("verify")
    assert estate.verdicts == {"orders": "caught_up"}
