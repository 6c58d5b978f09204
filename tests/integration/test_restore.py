"""Backups and restores of linked streams, counted by a separate client."""

import json
import stat

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support import ansible
from tests.support.client import LOAD
from tests.support.interrupting import is_killed
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for
from tools.servers import NEWEST

HALF = LOAD // 2
KINDS = {
    "source": ("limits", {}),
    "mirror": ("limits", {"mode": "mirror"}),
    "durable": ("limits", {"consumer": "durable"}),
    "durable-mirror": ("limits", {"consumer": "durable", "mode": "mirror"}),
    "workqueue": ("workqueue", {}),
    "managed": ("workqueue", {"consumer": "managed"}),
    "interest": ("interest", {}),
}
VERSIONS = [NEWEST, *(pytest.param(version, marks=pytest.mark.matrix) for version in ("2.14.6", "2.12.8", "2.10.26"))]


def linked(direct, version=NEWEST, kinds=KINDS):
    """One link of each kind that the version has, from the leaf to the hub."""
    direct.topology = {"sites": hub_and_leaves(["one"])}
    names = [name for name in kinds if version >= "2.14" or name in ("source", "mirror")]
    for name in names:
        add_link(direct.topology, name, "one/L", "hub/A", KINDS[name][0], **KINDS[name][1])
    for stream in direct.topology["streams"].values():
        stream["allow"] = "recreate"
    for site in ("hub", "one"):
        direct.host(site, version)
    direct.start()
    direct.converge()
    return names, direct.client("one/L"), direct.client("hub/A")


def flow(names, origin, copy, first, count, copied):
    for name in names:
        origin.publish(f"{name}.x", count, first=first)
    for name in names:
        copy.wait_for_count(f"C-{name}", copied)


def outcomes(direct):
    return {name: (one["verdict"], one["lost"], one["doubled"]) for name, one in direct.verify().items()}


@pytest.mark.parametrize("version", VERSIONS)
def test_every_link_of_a_restored_origin_stays_complete(direct, version):
    names, origin, copy = linked(direct, version)
    origins = [f"one/L/O-{name}" for name in names]
    flow(names, origin, copy, 0, HALF - 20, HALF - 20)
    # The backup of a workqueue holds what was yet to be copied, and is copied by the time of the restore.
    direct.relays["one"].round_trip = 3
    for name in names:
        origin.publish(f"{name}.x", 20, first=HALF - 20)
    direct.back_up(*origins)
    direct.relays["one"].round_trip = 0
    flow(names, origin, copy, HALF, HALF, LOAD)

    done = direct.restore(*origins)
    assert [change.action for change in done.changes] == ["restore"] * len(names)
    assert origin.numbers("O-source") == origin.numbers("O-mirror") == list(range(HALF))
    flow(names, origin, copy, LOAD, LOAD, 2 * LOAD)
    for name in names:
        assert copy.numbers(f"C-{name}") == list(range(2 * LOAD)), name
    assert outcomes(direct) == dict.fromkeys(names, ("caught_up", 0, 0))
    for name in {"workqueue", "managed", "interest"}.intersection(names):
        origin.wait_for_count(f"O-{name}", 0)
    assert not direct.restore(*origins).changes
    assert origin.count("O-source") == HALF + LOAD


@pytest.mark.parametrize("version", VERSIONS)
def test_a_restored_copy_fetches_what_its_origin_still_has_and_the_rest_is_reported(direct, version):
    names, origin, copy = linked(direct, version)
    flow(names, origin, copy, 0, HALF, HALF)
    direct.back_up(*(f"hub/A/C-{name}" for name in names))
    flow(names, origin, copy, HALF, HALF, LOAD)
    dropping = [name for name in names if KINDS[name][0] != "limits"]
    for name in dropping:
        origin.wait_for_count(f"O-{name}", 0)

    done = direct.restore(*(f"hub/A/C-{name}" for name in names))
    for name in names:
        origin.publish(f"{name}.x", first=LOAD)
    for name in names:
        expected = [n for n in range(2 * LOAD) if name not in dropping or not HALF <= n < LOAD]
        copy.wait_for_count(f"C-{name}", len(expected))
        assert copy.numbers(f"C-{name}") == expected, name
    assert outcomes(direct) == {name: ("caught_up", HALF if name in dropping else 0, 0) for name in names}
    assert sum(f"{HALF} messages ({HALF + 1}-{LOAD})" in warning for warning in done.warnings) == len(dropping)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("version", "wiped", "newer"),
    [
        *((NEWEST, wiped, newer) for wiped in ("", "hub", "one", "hub one") for newer in ("origin", "copy")),
        *((version, "hub one", "copy") for version in ("2.14.6", "2.10.26")),
        ("2.14.6", "", "origin"),
    ],
)
def test_both_ends_of_a_link_are_restored_together_and_nothing_is_doubled(direct, version, wiped, newer):
    names, origin, copy = linked(direct, version, ["source", "mirror", "durable"])
    ends = {"origin": [f"one/L/O-{name}" for name in names], "copy": [f"hub/A/C-{name}" for name in names]}
    flow(names, origin, copy, 0, HALF, HALF)
    direct.back_up(*ends["copy" if newer == "origin" else "origin"])
    flow(names, origin, copy, HALF, HALF, LOAD)
    direct.back_up(*ends[newer])
    for host in wiped.split():
        direct.replace_disk(host)
    direct.wait_for_leaf("one")
    direct.restore(*ends["origin"], *ends["copy"])
    origin, copy = direct.client("one/L"), direct.client("hub/A")
    for name in names:
        origin.publish(f"{name}.x", first=LOAD)
    for name in names:
        copy.wait_for_count(f"C-{name}", 2 * LOAD)
    assert outcomes(direct) == dict.fromkeys(names, ("caught_up", 0, 0))
    for name in names:
        assert copy.numbers(f"C-{name}") == list(range(2 * LOAD)), name


@pytest.mark.matrix
@pytest.mark.parametrize("version", [NEWEST, "2.14.6"])
def test_a_backup_from_before_a_rebuild_brings_what_was_never_copied(direct, version):
    names, origin, copy = linked(direct, version, ["source", "workqueue"])
    origins = [f"one/L/O-{name}" for name in names]
    flow(names, origin, copy, 0, LOAD, LOAD)
    origin.wait_for_count("O-workqueue", 0)
    direct.relays["one"].cut()
    for name in names:
        origin.publish(f"{name}.x", 100, first=LOAD)
    direct.back_up(*origins)
    direct.replace_disk("one")
    direct.relays["one"].mend()
    direct.wait_for_leaf("one")
    direct.converge()
    origin = direct.client("one/L")
    # These get the numbers of messages in the backup.
    flow(names, origin, copy, 1000, 50, LOAD + 50)
    direct.restore(*origins)
    for name in names:
        copy.wait_for_count(f"C-{name}", LOAD + 150)
        assert copy.numbers(f"C-{name}") == [*range(LOAD), *range(1000, 1050), *range(LOAD, LOAD + 100)]
    assert outcomes(direct) == dict.fromkeys(names, ("caught_up", 0, 0))


def test_what_reached_no_copy_is_named_as_lost_for_good(direct):
    names, origin, copy = linked(direct, kinds=["source"])
    flow(names, origin, copy, 0, HALF, HALF)
    direct.back_up("one/L/O-source")
    flow(names, origin, copy, HALF, HALF, LOAD)
    copy.api("STREAM.UPDATE.C-source", {**copy.stream("C-source")["config"], "max_msgs": LOAD, "discard": "new"})
    origin.publish("source.x", 30, first=LOAD)
    direct.topology["streams"]["hub/A/C-source"]["max_msgs"] = -1

    done = direct.restore("one/L/O-source")
    assert f"30 messages ({LOAD + 1}-{LOAD + 30}) came after the backup and reached no copy" in " ".join(done.warnings)
    flow(names, origin, copy, 1000, LOAD, 2 * LOAD)
    assert copy.numbers("C-source") == [*range(LOAD), *range(1000, 1000 + LOAD)]
    assert outcomes(direct) == {"source": ("caught_up", 30, 0)}


@pytest.mark.matrix
@pytest.mark.parametrize("version", [NEWEST, "2.14.6"])
def test_a_stream_that_is_origin_and_copy_doubles_nothing_downstream(direct, version):
    names, origin, middle = linked(direct, version, ["source"])
    direct.topology["streams"]["hub/B/FAR"] = {}
    direct.topology["links"]["far"] = {"from": "hub/A/C-source", "to": "hub/B/FAR", "consumer": "durable"}
    direct.start()
    direct.converge()
    far = direct.client("hub/B")
    flow(names, origin, middle, 0, HALF, HALF)
    direct.back_up("hub/A/C-source")
    flow(names, origin, middle, HALF, HALF, LOAD)
    far.wait_for_count("FAR", LOAD)
    direct.restore("hub/A/C-source")
    flow(names, origin, middle, LOAD, LOAD, 2 * LOAD)
    far.wait_for_count("FAR", 2 * LOAD)
    assert far.numbers("FAR") == list(range(2 * LOAD))
    assert outcomes(direct) == dict.fromkeys(("source", "far"), ("caught_up", 0, 0))


@pytest.mark.parametrize("writes", [4, *(pytest.param(n, marks=pytest.mark.matrix) for n in (1, 2, 3, *range(5, 10)))])
def test_a_restore_that_is_killed_is_completed_by_the_next_and_harmed_by_no_deploy(direct, writes):
    names, origin, copy = linked(direct, kinds=["durable"])
    direct.topology["streams"]["hub/A/C-mirror"] = {}
    direct.topology["links"]["mirror"] = {"from": "one/L/O-durable", "to": "hub/A/C-mirror", "mode": "mirror"}
    direct.start()
    direct.converge()
    # The new grants have restarted the hub. A backlog at its reconnect can meet the fault of 2.15.1 in docs/limits.md.
    wait_for(lambda: copy.stream("C-durable")["sources"][0]["active"] >= 0, "the source to resume", 60)
    flow(names, origin, copy, 0, HALF, HALF)
    direct.back_up("one/L/O-durable")
    flow(names, origin, copy, HALF, HALF, LOAD)
    assert is_killed(lambda: direct.restore("one/L/O-durable"), writes)
    direct.converge()
    direct.restore("one/L/O-durable")
    flow(names, origin, copy, LOAD, LOAD, 2 * LOAD)
    copy.wait_for_count("C-mirror", 2 * LOAD)
    assert copy.numbers("C-durable") == copy.numbers("C-mirror") == list(range(2 * LOAD))
    assert origin.numbers("O-durable") == [*range(HALF), *range(LOAD, 2 * LOAD)]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_cut_or_corrupt_file_is_refused_with_the_stream_untouched(direct, version):
    _names, origin, _copy = linked(direct, version, ["source"])
    origin.publish("source.x", 100, incompressible=True)
    direct.back_up("one/L/O-source")
    origin.publish("source.x", 5, first=100)
    before, directory = origin.stream("O-source"), direct.directory / "backups/one/L/O-source"
    data = directory / "stream.tar.s2"
    whole, middle = data.read_bytes(), data.stat().st_size // 2
    damaged = (whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    # Without the manifest, it is a backup as the nats CLI makes it.
    for refusal in ("does not match its checksum", "could not be read in a trial"):
        for content in damaged:
            data.write_bytes(content)
            with pytest.raises(Failure, match=refusal):
                direct.restore("one/L/O-source")
            assert {**origin.stream("O-source"), "ts": 0} == {**before, "ts": 0}
            assert origin.api("STREAM.NAMES")["streams"] == ["O-source"]
        (directory / "leafwright.json").unlink(missing_ok=True)
    data.write_bytes(whole)
    direct.restore("one/L/O-source")
    assert origin.numbers("O-source") == list(range(100))


def test_a_backup_is_replaced_only_by_a_whole_one_of_the_same_stream(direct):
    _names, origin, _copy = linked(direct, kinds=["source"])
    origin.publish("source.x", 10)
    directory = direct.directory / "backups/one/L/O-source"
    assert [direct.back_up("one/L/O-source").saved[0]["changed"] for _run in range(2)] == [True, False]
    assert sorted(json.loads((directory / "backup.json").read_text())) == ["config", "state"]
    assert json.loads((directory / "leafwright.json").read_text())["server_version"] == NEWEST
    assert {stat.S_IMODE(path.stat().st_mode) for path in (direct.directory / "backups").rglob("*")} == {0o700, 0o600}

    direct.replace_disk("one")
    direct.wait_for_leaf("one")
    direct.converge()
    (warning,) = direct.back_up("one/L/O-source").warnings
    (kept,) = directory.parent.glob("O-source.before-*")
    assert (str(kept) in warning, json.loads((kept / "backup.json").read_text())["state"]["messages"]) == (True, 10)


def test_the_modules_move_a_stream_with_its_consumers_and_check_the_version_first(start_server, connect, tmp_path):
    old, new = start_server(version="2.14.6"), start_server()
    first, second = connect(old.url), connect(new.url)
    first.add_stream("S", subjects=["s"], deny_purge=True)
    first.add_consumer("S", "worker", ack_policy="explicit", deliver_policy="by_start_sequence", opt_start_seq=3)
    first.publish("s", 10)

    def backup(server, name):
        return {"leafwright.nats.stream_backup": {"servers": server.url, "name": "S", "dest": str(tmp_path / name)}}

    def restore(server, name, **options):
        return {"leafwright.nats.stream_restore": {"servers": server.url, "src": str(tmp_path / name), **options}}

    steps = [{**backup(old, "old"), "check_mode": True}, backup(old, "old"), backup(old, "old")]
    steps += [{**restore(new, "old"), "check_mode": True}, restore(new, "old"), restore(new, "old"), backup(new, "new")]
    steps += [restore(old, "new", allow="recreate"), restore(old, "old"), restore(old, "nowhere")]
    results = ansible.tasks(tmp_path, steps)
    assert [result["changed"] for result in results[:7]] == [True, True, False, True, True, False, True]
    assert f"made by nats-server {NEWEST}, and 2.14.6 cannot read it" in results[7]["msg"]
    assert "deletes its 10 messages" in results[8]["msg"]
    assert "there is no backup in" in results[9]["msg"]
    second.publish("s", 1, first=10)
    assert (second.numbers("S"), first.count("S")) == (list(range(11)), 10)
    wait_for(lambda: second.consumers("S")["worker"]["num_pending"] == 9)
    assert second.stream("S")["config"]["deny_purge"]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_backup_of_a_mirror_that_passed_over_a_message_is_refused(direct, version):
    direct.topology = {"sites": hub_and_leaves(["one"])}
    add_link(direct.topology, "m", "one/L", "hub/A", mode="mirror")
    direct.topology["streams"]["hub/A/C-m"] = {"max_bytes": 10_000, "discard": "new", "allow": "recreate"}
    for site in ("hub", "one"):
        direct.host(site, version)
    direct.start()
    assert "this mirror refuses messages at its max_bytes" in " ".join(direct.converge().warnings)
    origin, copy = direct.client("one/L"), direct.client("hub/A")
    origin.publish("m.x", 5, size=1500)
    copy.wait_for_count("C-m", 5)
    direct.back_up("hub/A/C-m")
    assert [change.action for change in direct.restore("hub/A/C-m", check_mode=True).changes] == ["restore"]

    origin.publish("m.x", 1, size=5000, first=5)
    origin.publish("m.x", 2, size=100, first=6)
    copy.wait_for_count("C-m", 7)
    assert copy.stream("C-m")["state"]["last_seq"] == 7
    assert direct.verify(timeout=10)["m"]["verdict"] != "caught_up"
    direct.back_up("hub/A/C-m")
    with pytest.raises(Failure, match="its sequence 7 is a later message of one/L/O-m"):
        direct.restore("hub/A/C-m")
    assert copy.numbers("C-m") == [0, 1, 2, 3, 4, 6, 7]
