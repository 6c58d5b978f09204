"""The filters and the render playbook, for people who keep their own configs."""

import pytest
import yaml

from tests.support import ansible
from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port

HUB = """
leafnodes { listen: "127.0.0.1:%d" }
%s
accounts {
  A { jetstream: enabled, users: [{user: a, password: a}, {user: leaf, password: leaf
        %s
      }]
      %s
  }
  B { jetstream: enabled, users: [{user: b, password: b}]
      %s
  }
}"""
LEAF = """
leafnodes { remotes: [{url: "nats-leaf://leaf:leaf@127.0.0.1:%d", account: L}] }
accounts { L { jetstream: enabled, users: [{user: l, password: l}] } }"""


def topology():
    declared = {"sites": hub_and_leaves(["one"], version="2.15.1")}
    declared["sites"]["one"]["accounts"] = ["L"]
    add_link(declared, "up", "one/L", "hub/B", "workqueue")
    return declared


def fact(expression):
    return {"ansible.builtin.set_fact": {"value": "{{ " + expression + " }}"}}


@pytest.mark.matrix
def test_rendered_files_and_filters_agree_and_make_a_hand_written_estate_flow(estate, start_server, connect, tmp_path):
    estate.topology = topology()
    rendered = tmp_path / "hand-hub" / "blocks"
    assert estate.play("render", "--check", nats_render_dir=str(rendered)).changed
    assert not rendered.exists()
    assert [estate.play("render", nats_render_dir=str(rendered)).changed for _run in range(2)] == [True, False]
    assert not (tmp_path / "hub").exists()
    files = ["feature_flags", "leaves/one.L", "accounts/A", "accounts/B"]
    assert "# link up" in (rendered / "hub/accounts/B.conf").read_text()

    expressions = [
        "{'feature_flags': nats_topology | leafwright.nats.feature_flags('hub')}",
        "{'permissions': nats_topology | leafwright.nats.leaf_permissions('one/L')}",
        "nats_topology | leafwright.nats.account_blocks('hub', 'A')",
        "(nats_topology | leafwright.nats.account_blocks('hub')).B",
    ]
    steps = [
        fact(
            f"[({expression}) | leafwright.nats.to_conf, lookup('file', '{rendered}/hub/{file}.conf')]"
            " | map('leafwright.nats.from_conf')"
        )
        for expression, file in zip(expressions, files)
    ]
    for result in ansible.tasks(tmp_path, steps, vars={"nats_topology": estate.topology}):
        from_filter, from_file = result["ansible_facts"]["value"]
        assert from_filter == from_file != {}

    port = free_port()
    hub = start_server(HUB % (port, *(f'include "blocks/hub/{file}.conf"' for file in files)), "hand-hub", domain="hub")
    leaf = start_server(LEAF % port, domain="one")
    for site, server in (("hub", hub), ("one", leaf)):
        estate.topology["sites"][site].update(hosts=None, servers=server.url)
    logins = {
        place: {"user": place[-1].lower(), "password": place[-1].lower()} for place in ("hub/A", "hub/B", "one/L")
    }
    estate.play("jetstream", nats_credentials={"accounts": logins})
    connect(leaf.url, "l", "l").publish("up.x")
    connect(hub.url, "b", "b").wait_for_count("C-up", LOAD)


def test_link_grants_versions_and_mistakes(tmp_path):
    steps = [
        fact("nats_topology | leafwright.nats.link_grants('up')"),
        fact("nats_topology | leafwright.nats.feature_flags('hub', '2.14.6')"),
        fact("as_text | leafwright.nats.leaf_permissions('hub')"),
        fact("nats_topology | leafwright.nats.account_blocks('hubb')"),
    ]
    variables = {"nats_topology": topology(), "as_text": yaml.safe_dump(topology())}
    grants, flags, permissions, typo = ansible.tasks(tmp_path, steps, vars=variables)
    assert [(grant["purpose"], grant["boundary"]) for grant in grants["ansible_facts"]["value"]] == [
        ("reset", "leaf"),
        ("reset", "account"),
        ("reply", "leaf"),
        *[
            (purpose, boundary)
            for purpose in ("delivery", "flow_control", "flow_control")
            for boundary in ("leaf", "account")
        ],
    ]
    assert flags["ansible_facts"]["value"] == {"js_ack_fc_v2": False}
    assert "_R_.>" in permissions["ansible_facts"]["value"]["one/L"]["publish"]["allow"]
    assert "there is no site 'hubb'. Did you mean 'hub'?" in typo["msg"]
