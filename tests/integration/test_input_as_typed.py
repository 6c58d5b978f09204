"""Values as they arrive from surveys, vaults, anchors and templates; and text that must stay text."""

import json
import subprocess
import textwrap

from tests.support import ansible
from tests.support.client import LOAD
from tests.support.estate import SECRET

VARIABLES = """
nats_secret: !vault |
%s
region: eu
limits: &limits {max_age: "{{ keep }}", max_msgs: "1000", deny_delete: "no"}
nats_topology:
  sites:
    hub: {hosts: hub, accounts: ["NO", "no", "2024"], version: "2.10"}
  streams:
    hub/NO/007: {<<: *limits, subjects: "orders.{{ region }}.*"}
    hub/no/007: *limits
    hub/2024/copy:
    hub/2024/COPY:
      description: !unsafe '"} {{ 6 * 7 }} $HOME `id` <b>'
  links:
    "1":
      from: hub/NO/007
      to: [hub/2024/copy, hub/2024/COPY]
      subject_transforms: {src: orders.*.*, dest: !unsafe "by.{{wildcard(2)}}.$1"}
"""


def test_a_topology_as_people_write_it(estate):
    directory = estate.directory
    estate.host("hub", nats_server_port=str(estate.host("hub")["nats_server_port"]))
    (directory / "vault-password").write_text("open sesame")
    command = [ansible.ANSIBLE_BIN / "ansible-vault", "encrypt", "--vault-password-file", "vault-password"]
    done = subprocess.run(command, input=SECRET, cwd=directory, capture_output=True, text=True, check=True)
    (directory / "typed.yml").write_text(VARIABLES % textwrap.indent(done.stdout.strip(), "  "), newline="\r\n")
    survey = "keep=30d nats_verify_timeout=30 nats_server_allow_restart=False nats_verify_html="
    arguments = ["-e", "@typed.yml", "-e", survey, "--vault-password-file", "vault-password"]
    estate.deploy(*arguments)
    estate.topology = {"sites": {}}
    upper, lower, copies = (estate.client(f"hub/{account}", "hub") for account in ("NO", "no", "2024"))
    upper.publish("orders.eu.x")
    for name in ("copy", "COPY"):
        copies.wait_for_count(name, LOAD)
    assert copies.stored("copy")[0][0] == "by.x.eu"
    assert copies.stream("COPY")["config"]["description"] == '"} {{ 6 * 7 }} $HOME `id` <b>'
    config = lower.stream("007")["config"]
    assert (config["max_age"], config["max_msgs"], config["deny_delete"], lower.count("007")) == (
        30 * 86400 * 10**9,
        1000,
        False,
        0,
    )

    output = estate.play("jetstream", *arguments[:2], *arguments[4:], ok=False).output
    assert "nats_topology.limits" not in output
    assert "nats_topology.streams.hub/NO/007.max_age: " in output
    assert "'keep' is undefined" in output


def test_text_from_a_server_is_never_a_template(estate, start_server, connect, tmp_path):
    server, bait = start_server(), "{{ 6 * 7 }}"
    client = connect(server.url)
    client.add_stream("S", description=bait, metadata={"leafwright.topology": bait})
    client.add_stream("Q")
    client.add_consumer("Q", "{{6+36}}", ack_policy="flow_control", deliver_subject="d")
    steps = [
        {"leafwright.nats.stream_info": {"servers": server.url, "name": "S"}},
        {"ansible.builtin.debug": {"msg": "{{ r0.streams[0].config.description }}"}},
    ]
    assert ansible.tasks(tmp_path, steps)[1]["msg"] == bait
    estate.variables["nats_credentials"] = {"accounts": {"it/G": {}}}
    topology = {"sites": {"it": {"servers": server.url, "accounts": "G"}}, "streams": {"it/G/S": {}}}
    # As text, which is how a survey delivers it.
    assert f"the topology '{bait}'" in estate.play("jetstream", ok=False, nats_topology=json.dumps(topology)).output
    assert "it/G/Q/{{6+36}} holds back" in estate.play("cleanup", nats_topology=topology).output


def test_anchors_that_multiply_are_refused_in_a_run(estate):
    lines = [f"      a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 11)]
    head = "nats_topology:\n  sites: {hub: {hosts: hub, accounts: A}}\n  streams:\n    hub/A/S:\n      a0: &a0 x\n"
    estate.host("hub")
    estate.write()
    (estate.directory / "group_vars" / "all.yml").write_text(head + "\n".join(lines))
    run = ansible.playbook(estate.directory, "-i", "hosts.yml", "leafwright.nats.render", ok=False)
    assert "nats_topology: this holds more than 2,000,000 values" in run.output
