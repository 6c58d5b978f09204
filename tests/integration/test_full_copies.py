"""What nats-server loses at a copy that refuses messages, and what deploy and verify say of that."""

import pytest

from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

# A copy has room for some messages, refuses the next, and gets the later ones once it has room again.
ROOM, REFUSED, LATER = 5, 1, 3
FULL = {"discard": "new", "max_msgs": ROOM}
FULL_BY_SUBJECT = {"discard": "new", "max_msgs_per_subject": ROOM, "discard_new_per_subject": True}
ALL = list(range(ROOM + REFUSED + LATER))


def in_matrix(*versions):
    return [pytest.param(version, marks=pytest.mark.matrix) for version in versions]


def deploy(direct, version, links):
    """Deploy links between two accounts of one server. Each has its origin's retention, its copy, and its own keys."""
    topology = direct.topology = {"sites": hub_and_leaves(leaves=())}
    for name, (retention, copy, link) in links.items():
        add_link(topology, name, "hub/A", "hub/B", retention, **link)
        topology["streams"][f"hub/B/C-{name}"] = dict(copy)
    direct.host("hub", version)
    direct.start()
    return direct.converge()


def overfill(direct, *names):
    """Fill each copy, and send it a message that it refuses."""
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    for name in names:
        origin.publish(f"{name}.x", ROOM, 100)
    for name in names:
        copy.wait_for_count(f"C-{name}", ROOM)
        origin.publish(f"{name}.x", REFUSED, 100, first=ROOM)
    return origin, copy


def raise_limits(direct, *names):
    for name in names:
        limits = direct.topology["streams"][f"hub/B/C-{name}"]
        limits.update({key: 1000 for key in ("max_msgs", "max_msgs_per_subject") if key in limits})


def wait_for_refusal(direct, name):
    log = direct.directory / "hub" / "by-hand.log"
    wait_for(lambda: f"inbound mirror message for 'B' > 'C-{name}'" in log.read_text(), "the mirror's refusal")


def facts(link):
    return link["verdict"], link["cause"], link["history"], link["lost"]


@pytest.mark.parametrize("version", ["2.14.6", *in_matrix("2.15.1")])
def test_what_a_full_mirror_passes_over_is_reported_and_copied_again_where_the_origin_holds_it(direct, version):
    mirror = {"mode": "mirror"}
    links = {
        "kept": ("limits", FULL, mirror),
        "queue": ("workqueue", FULL, mirror),
        "by-subject": ("workqueue", FULL_BY_SUBJECT, mirror),
    }
    deploy(direct, version, links)

    origin, copy = overfill(direct, *links)
    wait_for_refusal(direct, "kept")
    for name in ("queue", "by-subject"):
        origin.wait_for_count(f"O-{name}", 0)
    raise_limits(direct, *links)
    assert sum("this mirror refuses messages" in warning for warning in direct.converge().warnings) == len(links)
    for name in links:
        origin.publish(f"{name}.x", LATER, 100, first=ROOM + REFUSED)
    for name in links:
        copy.wait_for_count(f"C-{name}", ROOM + LATER)
        assert copy.numbers(f"C-{name}") == ALL[:ROOM] + ALL[-LATER:]
    for name in ("queue", "by-subject"):
        origin.wait_for_count(f"O-{name}", 0)

    found = direct.verify(timeout=0, on_gap="fail")
    assert {name: facts(link) for name, link in found.items()} == {
        "kept": ("incomplete", "passed_over", "skipped", 0),
        "queue": ("incomplete", "gap", "gap", REFUSED),
        "by-subject": ("incomplete", "gap", "gap", REFUSED),
    }
    assert f"doubles {LATER} messages" in found["kept"]["fix"]

    direct.topology["links"]["kept"].update(mode="source", allow=["recopy"])
    assert not direct.converge().unfinished
    copy.wait_for_count("C-kept", len(ALL) + LATER)
    assert copy.numbers("C-kept") == ALL[:ROOM] + ALL[-LATER:] + ALL[ROOM:]


@pytest.mark.parametrize("version", ["2.14.6", *in_matrix("2.12.8", "2.15.1")])
def test_a_refused_message_with_an_id_is_not_taken_for_a_duplicate(direct, version):
    window = {"duplicate_window": "1h"}
    links = {
        "by-subject": ("limits", {**FULL_BY_SUBJECT, **window}, {}),
        "by-size": ("limits", {"discard": "new", "max_bytes": 20_000, **window}, {}),
        "renamed": ("limits", {**FULL_BY_SUBJECT, **window}, {"subject_transforms": [{"src": ">", "dest": "new.>"}]}),
    }
    assert not deploy(direct, version, links).warnings
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    for name in links:
        for number in range(ROOM + 1):
            size = 100 if number < ROOM else 30_000
            origin.publish(f"{name}.x", 1, size, first=number, headers={"Nats-Msg-Id": str(number)})
        copy.wait_for_count(f"C-{name}", ROOM)
    found = direct.verify(timeout=0)
    assert {name: (link["verdict"], link["cause"]) for name, link in found.items()} == {
        "by-subject": ("stalled", "copy_full"),
        "by-size": ("stalled", "copy_full"),
        "renamed": ("stalled", "no_progress"),
    }
    assert [copy.numbers(f"C-{name}") for name in links] == [ALL[:ROOM]] * len(links)


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.12.8", "2.14.6", "2.15.1"])
def test_a_full_mirror_gets_every_message_by_either_way_that_verify_advises(direct, version):
    links = dict.fromkeys(("deleted", "kept"), ("limits", FULL, {"mode": "mirror"}))
    deploy(direct, version, links)
    origin, copy = overfill(direct, *links)
    for name, link in direct.verify(timeout=0).items():
        assert link["cause"] == "copy_full"
        assert f"delete hub/B/C-{name}, and run deploy. Or keep it with mode: source and allow: [recopy]" in link["fix"]
    raise_limits(direct, *links)
    copy.api("STREAM.DELETE.C-deleted")
    direct.topology["links"]["kept"].update(mode="source", allow=["recopy"])
    assert not direct.converge().unfinished
    for name in links:
        origin.publish(f"{name}.x", LATER, 100, first=ROOM + REFUSED)
        wait_for(lambda name=name: ALL[-1] in copy.numbers(f"C-{name}"))
    assert copy.numbers("C-deleted") == ALL
    assert copy.numbers("C-kept") == ALL[:ROOM] + ALL


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.10.26", "2.14.6", "2.15.1"])
def test_a_mirror_that_has_reconnected_over_its_misplaced_messages_is_never_called_whole(direct, version):
    deploy(direct, version, {"up": ("limits", FULL, {"mode": "mirror"})})
    origin, copy = overfill(direct, "up")
    wait_for_refusal(direct, "up")
    raise_limits(direct, "up")
    direct.converge()
    origin.publish("up.x", 1, 100, first=ROOM + REFUSED)
    copy.wait_for_count("C-up", ROOM + 1)
    direct.restart("hub")
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    origin.publish("up.x", 600, 100, first=ROOM + REFUSED + 1)
    copy.wait_for_count("C-up", origin.count("O-up"))
    assert set(origin.numbers("O-up")) - set(copy.numbers("C-up")) == {ROOM}
    assert direct.verify()["up"]["history"] in ("skipped", "unknown")
    direct.topology["links"]["up"]["verify"] = {"compare": "full"}
    assert not direct.verify()["up"]["ok"]


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.14.6", "2.15.1"])
def test_what_a_full_source_passes_over_is_reported_and_copied_again_where_the_origin_holds_it(direct, version):
    """The server's race is rare. A reset of the durable gives the source the same answer: a position too far on."""
    links = {
        "kept": ("limits", FULL, {"consumer": "durable"}),
        "passed": ("limits", FULL, {"consumer": "durable"}),
        "dropped": ("interest", FULL, {"consumer": "durable"}),
        "filtered": ("interest", FULL, {"consumer": "durable", "filter_subjects": "filtered.x"}),
    }
    warnings = deploy(direct, version, links).warnings
    assert sum("can pass over some" in warning for warning in warnings) == len(links)
    origin, copy = overfill(direct, *links)
    assert {link["cause"] for link in direct.verify(timeout=0).values()} == {"copy_full"}
    for name in links:
        (durable,) = origin.consumers(f"O-{name}")
        origin.api(f"CONSUMER.RESET.O-{name}.{durable}", {"seq": ROOM + REFUSED + 1})
    # This copy gets room, and a later message, before any deploy has seen it.
    copy.api("STREAM.UPDATE.C-passed", {**copy.stream("C-passed")["config"], "max_msgs": 1000})
    origin.publish("passed.x", LATER, 100, first=ROOM + REFUSED)
    copy.wait_for_count("C-passed", ROOM + LATER)
    raise_limits(direct, *links)
    direct.converge()
    for name in links.keys() - {"passed"}:
        origin.publish(f"{name}.x", LATER, 100, first=ROOM + REFUSED)
    for name in links:
        wait_for(lambda name=name: ALL[-1] in copy.numbers(f"C-{name}"))
    assert copy.numbers("C-dropped") == copy.numbers("C-filtered") == ALL[:ROOM] + ALL[-LATER:]
    # The deploy found the durable ahead of the copy, and set it back while the origin held those messages.
    assert copy.numbers("C-kept") == ALL

    found = direct.verify()
    assert facts(found["kept"]) == ("caught_up", "", "whole", 0)
    assert facts(found["dropped"]) == ("caught_up", "", "gap", REFUSED)
    assert found["filtered"]["history"] == "unknown"
    assert any("Such a loss would not show" in warning for warning in found["filtered"]["warnings"])
    assert facts(found["passed"]) == ("incomplete", "passed_over", "skipped", 0)

    direct.topology["links"]["passed"]["allow"] = ["recopy"]
    assert not direct.converge().unfinished
    copy.wait_for_count("C-passed", len(ALL) + LATER)
    assert copy.numbers("C-passed") == ALL[:ROOM] + ALL[-LATER:] + ALL[ROOM:]


@pytest.mark.matrix
def test_the_playbooks_warn_of_a_lossy_link(estate):
    topology = estate.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(topology, "up", "hub/A", "hub/B", "workqueue")
    topology["streams"]["hub/B/C-up"] = FULL
    for playbook in ("validate", "plan", "deploy"):
        assert "the source can pass over some" in " ".join(estate.play(playbook).output.split()), playbook
