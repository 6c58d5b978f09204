"""Changes to links that carry data: hand-overs, consent, pruning, orphans, and runs that are cut short."""

import copy as copying

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._client.read_account import Steps
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint, Login
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.converge import converge
from tests.support import ansible
from tests.support.client import LOAD, Publisher
from tests.support.estate import derived_password
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

HANDOVERS = {"limits": "ephemeral", "workqueue": "managed", "interest": "managed"}


@pytest.mark.parametrize("version", ["2.15.1", pytest.param("2.14.6", marks=pytest.mark.matrix)])
def test_a_durable_takes_over_exactly_under_load(estate, version):
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    estate.host("hub", version)
    for retention, kind in HANDOVERS.items():
        add_link(topology, retention, "one/L", "hub/B", retention, consumer=kind, filter_subjects=f"{retention}.x")
    topology["consumers"] = {"one/L/O-interest/idle": {}}
    estate.deploy()
    origin, copy = estate.client("one/L"), estate.client("hub/B")
    publishers = {name: Publisher(origin, f"{name}.x") for name in HANDOVERS}
    for link in topology["links"].values():
        link["consumer"] = "durable"
    estate.deploy(nats_verify_timeout=90)
    for name, sent in {name: publisher.stop() for name, publisher in publishers.items()}.items():
        wait_for(lambda name=name, sent=sent: copy.count(f"C-{name}") >= sent)
        assert copy.numbers(f"C-{name}") == list(range(sent)), name
        assert [consumer[:8] for consumer in origin.consumers(f"O-{name}") if consumer != "idle"] == ["hub_B_C-"]
    origin.wait_for_count("O-workqueue", 0)
    assert "CONSUMER.CREATE" not in estate.config("hub").read_text()
    assert not estate.deploy().changed


def test_what_would_copy_history_again_waits_for_that_links_consent(estate):
    topology = estate.topology = {"sites": hub_and_leaves(leaves=())}
    changes = {
        "filter": {"filter_subjects": "filter.x"},
        "prefix": {"api_prefix": "OTHER.API"},
        "kind": {"consumer": "ephemeral"},
        "mirror": {"filter_subjects": "mirror.x"},
    }
    harmless = {"deliver": {"deliver_prefix": "ELSEWHERE"}, "subject": {"durable": {"deliver_subject": "MOVED"}}}
    for name in (*changes, *harmless):
        add_link(topology, name, "hub/A", "hub/B", consumer="durable" if name in ("kind", "subject") else "auto")
    topology["links"]["mirror"]["mode"] = "mirror"
    estate.deploy()
    origin, copy = estate.client("hub/A"), estate.client("hub/B")
    for name in topology["links"]:
        origin.publish(f"{name}.x")
        copy.wait_for_count(f"C-{name}", LOAD)
    for name, change in {**changes, **harmless}.items():
        topology["links"][name].update(change)
    written = estate.config("hub").read_text()
    for arguments in (["--check"], []):
        output = estate.deploy(*arguments, ok=False).output
        assert "4 problems" in output
        for name, what in (("filter", "filter"), ("prefix", "API prefix"), ("kind", "consumer")):
            assert f"links.{name}: this changes the {what} of a live link" in output
        assert "streams.hub/B/C-mirror.mirror: this cannot change in place" in output
    assert estate.config("hub").read_text() == written

    for name in ("filter", "prefix", "kind"):
        topology["links"][name]["allow"] = "recopy"
    topology["streams"]["hub/B/C-mirror"]["allow"] = ["recreate"]
    estate.deploy()
    assert origin.consumers("O-kind") == {}
    for name in harmless:
        origin.publish(f"{name}.x", first=LOAD)
        copy.wait_for_count(f"C-{name}", 2 * LOAD)
        assert copy.numbers(f"C-{name}") == list(range(2 * LOAD))
    assert [copy.count(f"C-{name}") for name in changes] == [2 * LOAD, 2 * LOAD, 2 * LOAD, LOAD]


class Killed(Exception):
    pass


class Mortal(Dispatcher):
    """Sends one request at a time, and dies after a number of them."""

    def __init__(self, endpoints, lives):
        super().__init__(endpoints)
        self.lives = lives

    def each(self, work):
        if not any(isinstance(one, Steps) for one in work.values()):
            return super().each(work)
        answers = {place: [] for place in work}
        for place, steps in work.items():
            for step in steps.steps:
                answers[place] += self.one(place, Steps((step,)))
                self.lives -= 1
                if not self.lives:
                    raise Killed
        return answers


def test_a_run_killed_after_any_request_is_completed_by_the_next(estate):
    topology = estate.topology = {"sites": hub_and_leaves(leaves=())}
    for name, retention, kind in (
        ("over", "limits", "ephemeral"),
        ("queue", "workqueue", "managed"),
        ("leaving", "limits", "durable"),
    ):
        add_link(topology, name, "hub/A", "hub/B", retention, consumer=kind)
    estate.deploy()
    origin, copy = estate.client("hub/A"), estate.client("hub/B")
    origin.add_stream("O-new", subjects=["new.>"], retention="workqueue")
    publishers = {name: Publisher(origin, f"{name}.x") for name in ("over", "queue", "new")}
    add_link(topology, "new", "hub/A", "hub/B", "workqueue")
    topology["links"]["leaving"]["state"] = "absent"
    for name in ("over", "queue"):
        topology["links"][name]["consumer"] = "durable"
    (estate.directory / "servers.yml").write_text(
        "- {hosts: all, gather_facts: false, roles: [leafwright.nats.nats_server]}"
    )
    estate.play("servers.yml")
    endpoints = {
        Place("hub", name): Endpoint(
            (estate.url("hub"),), Login(f"leafwright-{name}", derived_password(f"account/hub/{name}"))
        )
        for name in "AB"
    }
    compiled, deaths = compile_topology(copying.deepcopy(topology)), 0
    # A reset is repeated until its source is attached, so a run that always died after one request would never end.
    for lives in (1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 100):
        with Mortal(endpoints, lives) as dispatcher:
            try:
                converge(compiled, dispatcher, {"hub"}, {"hub"}, prune=False, check_mode=False)
                break
            except Killed:
                deaths += 1
    assert deaths >= 10
    assert not estate.play("jetstream").changed
    for name, sent in {name: publisher.stop() for name, publisher in publishers.items()}.items():
        wait_for(lambda name=name, sent=sent: copy.count(f"C-{name}") >= sent)
        assert copy.numbers(f"C-{name}") == list(range(sent)), name
    assert origin.consumers("O-leaving") == {}


def test_a_run_killed_between_the_reload_and_the_reconnect_is_completed_by_the_next(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    estate.deploy()
    add_link(estate.topology, "down", "hub/A", "one/L")
    plugins = estate.directory / "callbacks"
    plugins.mkdir()
    (plugins / "die.py").write_text(
        "import os\nfrom ansible.plugins.callback import CallbackBase\n"
        "class CallbackModule(CallbackBase):\n"
        "    CALLBACK_VERSION, CALLBACK_TYPE = 2.0, 'aggregate'\n"
        "    def v2_playbook_on_task_start(self, task, is_conditional):\n"
        "        if 'Reconnect leaves' in task.get_name():\n"
        "            os._exit(9)\n"
    )
    connection = wait_for(lambda: estate.leaf_ids("hub"), "the leaf")
    assert estate.deploy(ok=False, env={"ANSIBLE_CALLBACK_PLUGINS": str(plugins)}).code == 9
    assert "O-down" in estate.config("hub").read_text()
    assert estate.leaf_ids("hub") == connection
    estate.deploy()
    estate.client("hub/A").publish("down.x")
    estate.client("one/L").wait_for_count("C-down", LOAD)
    assert sorted(path.name for path in estate.config("hub").parent.glob("nats.conf*")) == ["nats.conf"]


def test_pruning_is_opt_in_and_takes_only_what_is_ours_and_in_reach(estate):
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(topology, "near", "hub/A", "hub/B", "workqueue")
    add_link(topology, "far", "hub/A", "one/L")
    topology["streams"].update({"hub/A/KEPT": {}, "hub/A/DROPPED": {}})
    topology["consumers"] = {"hub/A/KEPT/ours": {}}
    estate.deploy()
    a, b = estate.client("hub/A"), estate.client("hub/B")
    a.add_stream("THEIRS")
    a.add_stream("OTHER", metadata={"leafwright.topology": "another"})
    a.add_consumer("KEPT", "theirs")
    del topology["streams"]["hub/A/DROPPED"], topology["consumers"]
    assert not estate.play("jetstream").changed

    estate.take_offline("one")
    topology.update(links={}, streams={"hub/A/KEPT": {}, "hub/A/O-near": topology["streams"]["hub/A/O-near"]})
    estate.deploy(nats_jetstream_prune=True, nats_verify_allow_unreachable=True)
    assert sorted(a.api("STREAM.NAMES")["streams"]) == ["KEPT", "O-far", "O-near", "OTHER", "THEIRS"]
    assert (list(a.consumers("KEPT")), a.consumers("O-near"), b.stream("C-near")) == (["theirs"], {}, None)
    assert "O-near" not in estate.config("hub").read_text()


def test_only_durables_whose_copy_is_confirmed_gone_are_orphans(estate, tmp_path):
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    for name, place, kind in (
        ("gone", "hub/B", "durable"),
        ("auto", "hub/B", "managed"),
        ("cut", "hub/B", "durable"),
        ("away", "one/L", "durable"),
    ):
        add_link(topology, name, "hub/A", place, "interest", consumer=kind)
    estate.deploy()
    origin, copy = estate.client("hub/A"), estate.client("hub/B")
    doomed = ("CONSUMER.DELETE", "DELIVER.hub.B.C-cut")
    estate.edit_config("hub", lambda text: "".join(n for n in text.splitlines(True) if not any(d in n for d in doomed)))
    estate.kill("one")
    for name in ("gone", "auto"):
        copy.api(f"STREAM.DELETE.C-{name}")
    for name in topology["links"]:
        wait_for(lambda name=name: not any(info.get("push_bound") for info in origin.consumers(f"O-{name}").values()))
        origin.publish(f"{name}.x", 7, 10)
    topology["links"] = {}

    def login(account):
        return {"user": f"leafwright-{account}", "password": derived_password(f"account/hub/{account}")}

    own = {"servers": estate.url("hub"), **login("A")}
    steps = [{**own, "state": "absent"}, {**own, "copies": [{"site": "hub", **login("B")}]}]
    blind, seeing = ansible.tasks(tmp_path, [{"leafwright.nats.orphan_consumers": step} for step in steps])
    assert (blind["orphans"], len(blind["unconfirmed"]), blind["changed"]) == ([], 4, False)
    assert [(one["stream"], one["held_back"]) for one in seeing["orphans"]] == [("O-auto", 7), ("O-gone", 7)]

    listed = estate.play("cleanup")
    assert not listed.changed
    assert listed.output.count('"orphan ') == 2
    assert estate.play("cleanup", nats_cleanup_delete=True).changed
    assert {name: len(origin.consumers(f"O-{name}")) for name in ("gone", "auto", "cut", "away")} == {
        "gone": 0,
        "auto": 0,
        "cut": 1,
        "away": 1,
    }
