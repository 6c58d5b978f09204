"""The plan playbook, a deploy that is held to its plan, and what a play prints."""

import json
import re

import pytest

from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves


def test_a_plan_shows_all_changes_and_refusals_and_binds_the_deploy(estate, tmp_path):
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(topology, "up", "one/L", "hub/B", "workqueue")
    topology["streams"]["hub/A/OLD"] = {"subjects": ["old"]}
    estate.variables["nats_credentials"] = {"users": {"hub/A": [{"user": "backoffice", "password": "a long secret"}]}}
    first = estate.deploy_as_planned()
    assert "+ link up one/L/O-up -> hub/B/C-up, 9 grants" in first.changes
    assert "skipping" not in first.output
    hub = estate.client("hub/A")
    hub.publish("old", 21)
    estate.client("one/L").publish("up.x")
    estate.client("hub/B").wait_for_count("C-up", LOAD)

    del estate.variables["nats_credentials"]
    topology["streams"].update({"hub/A/OLD": {"state": "absent"}, "hub/B/C-up": {"max_msgs": LOAD - 5}})
    topology["sites"]["one"]["subject_format"] = "v2"
    path, markdown = tmp_path / "plan.json", tmp_path / "plan.md"
    files = {"nats_plan_file": str(path), "nats_plan_markdown": str(markdown)}
    config = estate.config("hub").read_text()
    refused = estate.play("plan", ok=False, **files)
    assert refused.changes[:3] == [
        "- user hub/A backoffice",
        "- stream hub/A/OLD destroys 21 messages",
        f"~ stream hub/B/C-up max_msgs unlimited -> {LOAD - 5}; destroys 5 messages",
    ]
    assert "DESTROYS 26 messages in hub/A/OLD, hub/B/C-up." in refused.output
    assert re.findall(r"REFUSED: (\S+):", refused.output) == ["streams.hub/B/C-up.max_msgs", "one"]
    assert "This destroys 26 messages" in markdown.read_text()
    assert not refused.changed

    topology["streams"]["hub/B/C-up"]["allow"] = "truncate"
    estate.variables["nats_server_allow_restart"] = True
    topology["streams"]["one/L/UNSEEN"] = {}
    output = estate.deploy(ok=False, nats_approved_plan=str(path)).output
    assert re.findall(r'"(now|no longer): (.*)"', output) == [("now", "+ stream  one/L/UNSEEN")]
    blank = estate.play("deploy", "-e", "nats_approved_plan=", ok=False).output
    assert re.search(r"it is blank, .*- stream +hub/A/OLD", blank)
    assert (estate.config("hub").read_text(), hub.count("OLD")) == (config, 21)

    del topology["streams"]["one/L/UNSEEN"]
    hub.publish("old", 4)
    digest = json.loads(path.read_text())["digest"]
    done = estate.play("deploy", nats_approved_plan=f" {digest.upper()}\n")
    assert done.changes == [line.replace("21 messages", "25 messages") for line in refused.changes]
    assert "backoffice" not in estate.config("hub").read_text()
    assert not estate.play("deploy", nats_approved_plan=digest).changed


@pytest.mark.matrix
def test_a_plan_names_the_user_that_gains_a_subject_which_a_link_needs_too(estate):
    subject = "$JS.FC.KV_prices.*.*"
    estate.topology = {
        "sites": hub_and_leaves(["one"]),
        "buckets": {"hub/A/prices": {}, "one/L/prices": {}},
        "links": {"prices": {"from": "hub/A/prices", "to": "one/L/prices", "mode": "mirror"}},
    }
    user = {"user": "app", "password": "a long secret", "permissions": {"publish": {"allow": ["x"]}}}
    estate.variables["nats_credentials"] = {"users": {"hub/A": [user]}}
    assert not [line for line in estate.deploy().changes if line.startswith("+ grant") and "for link" in line]
    user["permissions"]["publish"]["allow"].append(subject)
    assert estate.deploy_as_planned().changes[0] == f"+ grant hub/A app may publish {subject}"


@pytest.mark.matrix
def test_a_plan_admits_what_a_stopped_server_hides_and_its_deploy_goes_no_further(estate, tmp_path):
    estate.topology = {"sites": hub_and_leaves(()), "streams": {"hub/A/S": {"subjects": ["s"]}}}
    estate.deploy()
    estate.client("hub/A").publish("s", 3)
    estate.kill("hub")
    estate.topology["streams"]["hub/A/S"]["state"] = "absent"
    path = str(tmp_path / "plan.json")
    assert [line.split()[:3] for line in estate.play("plan", nats_plan_file=path).changes] == [
        ["?", "account", "hub/A"],
        ["+", "start", "hub"],
    ]
    output = estate.deploy(ok=False, nats_approved_plan=path).output
    assert re.search(r"Done before this failure:\n\+ start +hub", output)
    assert re.search(r"not in the plan, so make a new one: - stream +hub/A/S +destroys 3 messages", output)
    assert estate.client("hub/A").count("S") == 3
    assert "only the deploy playbook" in estate.play("jetstream", ok=False, nats_approved_plan=path).output
    assert estate.play("jetstream").changes == ["- stream hub/A/S destroys 3 messages"]


@pytest.mark.matrix
def test_neither_a_blank_approval_nor_the_plan_for_an_earlier_stream_deletes_a_stream(estate, tmp_path):
    estate.topology = {"sites": hub_and_leaves(()), "streams": {"hub/A/S": {"subjects": ["s"]}}}
    assert "nats_approved_plan is blank" in estate.play("deploy", "-e", "nats_approved_plan=").output
    estate.topology["streams"]["hub/A/S"]["state"] = "absent"
    path = tmp_path / "plan.json"
    estate.play("plan", nats_plan_file=str(path))
    assert json.loads(path.read_text())["servers"] == {"hub": [estate.url("hub").removeprefix("nats://")]}
    hub = estate.client("hub/A")
    config = hub.stream("S")["config"]
    hub.api("STREAM.DELETE.S")
    hub.api("STREAM.CREATE.S", config)
    hub.publish("s", 500)

    blank = estate.play("deploy", "-e", "nats_approved_plan=", ok=False).output
    assert re.search(r"it is blank, .*- stream +hub/A/S +destroys 500 messages", blank)
    earlier = estate.play("deploy", ok=False, nats_approved_plan=str(path)).output
    assert "but the plan is for a stream of that name that was created at" in earlier
    assert hub.count("S") == 500


def test_a_mistake_is_printed_once_and_leaves_no_old_plan(estate, tmp_path):
    path = tmp_path / "plan.json"
    estate.topology = {"sites": hub_and_leaves(()), "streams": {"hub/A/S": {"max_age": 5}}}
    path.write_text("an old plan")
    output = estate.play("plan", ok=False, nats_plan_file=str(path)).output
    assert output.count("streams.hub/A/S.max_age") == 1
    assert ".yml" not in output
    estate.topology["streams"]["hub/A/S"] = {"max_age": 5, "storage": "tape"}
    assert estate.deploy(ok=False).output.count("streams.hub/A/S.") == 2
    estate.topology["streams"] = {}
    assert "did not finish" in estate.deploy(ok=False, nats_approved_plan=str(path)).output
    assert not estate.config("hub").exists()


@pytest.mark.matrix
def test_tags_run_one_part_of_a_deploy(estate):
    estate.topology = {"sites": hub_and_leaves(()), "streams": {"hub/A/S": {}}}
    servers = estate.play("deploy", "--tags", "nats_server")
    assert [line.split()[1] for line in servers.changes] == ["account", "account", "account", "start"]
    # A host that is asked anything would fail the deploy.
    estate.host("hub", ansible_python_interpreter="/nowhere/python")
    streams = estate.play("deploy", "--skip-tags", "nats_server")
    assert streams.changes == ["+ stream hub/A/S"]
    verified = "There are no links to verify."
    assert (verified in servers.output, verified in streams.output) == (False, True)
    assert "/nowhere/python" in estate.play("deploy", "--tags", "nats_server", ok=False).output
