"""Restores and recreates in which the stream that is deleted has to survive, or its replacement has to succeed."""

import time
from pathlib import Path

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import read_account, uploads
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.backups import consume, during_snapshot
from tests.support.interrupting import is_killed_at_upload
from tests.support.topologies import hub_and_leaves
from tools.servers import NEWEST

ALL = "one/L/ALL"
OLDER = "2.14.6"
VERSIONS = [OLDER, *(pytest.param(version, marks=pytest.mark.matrix) for version in (NEWEST, "2.12.8", "2.10.26"))]


def linked(direct, version=OLDER, account=None, **settings):
    """A stream at the leaf with a copy at the hub. Returns a client at each."""
    direct.topology = {
        "sites": hub_and_leaves(["one"]),
        "streams": {ALL: {"subjects": ["orders.>"], "allow": "recreate", **settings}, "hub/A/COPY": {}},
        "links": {"up": {"from": ALL, "to": "hub/A/COPY"}},
    }
    if account:
        direct.topology["sites"]["one"]["accounts"] = {"L": account}
    for site in ("hub", "one"):
        direct.host(site, version)
    direct.start()
    direct.converge()
    direct.save_in = str(direct.directory / "saved")
    return direct.client("one/L"), direct.client("hub/A")


def saved_copies(direct):
    return list(Path(direct.save_in).glob("one/L/ALL.deleted-*"))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "account",
    [
        {"jetstream": {"max_file": "10MB"}},
        {"jetstream": {"max_file": "10MB", "max_bytes_required": True}},
        {"limits": {"max_payload": 65536}},
    ],
    ids=["storage", "max_bytes_required", "max_payload"],
)
def test_a_restore_fits_the_limits_of_its_account(direct, version, account):
    origin, _copy = linked(direct, version, account, max_bytes="8MB")
    origin.publish("orders.x", 290, incompressible=True)
    direct.back_up(ALL)
    origin.publish("orders.x", 5, first=290)
    direct.restore(ALL)
    assert origin.numbers("ALL") == list(range(290))
    assert origin.stream("ALL")["config"]["max_bytes"] == direct.compiled.streams["one", "L", "ALL"].config["max_bytes"]
    assert origin.api("STREAM.NAMES")["streams"] == ["ALL"]


@pytest.mark.parametrize("version", VERSIONS)
def test_an_upload_that_needs_max_bytes_has_room_for_what_arrived_during_the_backup(direct, version):
    origin, _copy = linked(direct, version, {"jetstream": {"max_bytes_required": True}}, max_bytes="200MB")
    origin.publish("orders.x", 1000, 40_000, incompressible=True)
    with during_snapshot(lambda: origin.publish("orders.x", 25, 40_000, 1000, incompressible=True)):
        direct.back_up(ALL)
    direct.restore(ALL)
    numbers = origin.numbers("ALL")
    assert numbers == list(range(max(1000, len(numbers))))


@pytest.mark.parametrize("version", VERSIONS)
def test_fillers_push_no_restored_message_out_of_a_stream_that_needs_max_bytes(direct, version):
    name = "ORDERS_OF_ALL_SHOPS_" * 4
    direct.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": {"A": {"jetstream": {"max_bytes_required": True}}}}},
        "streams": {
            f"hub/A/{name}": {"subjects": ["orders.>"], "max_bytes": "8MB", "allow": "recreate"},
            "hub/A/COPY": {"max_bytes": "8MB"},
        },
        "links": {"up": {"from": f"hub/A/{name}", "to": "hub/A/COPY", "mode": "mirror"}},
    }
    direct.host("hub", version)
    direct.start()
    direct.converge()
    client = direct.client("hub/A")
    client.publish("orders.x", 100, 1000)
    direct.back_up(f"hub/A/{name}")
    client.publish("orders.x", 2500, 100, 100)
    client.wait_for_count("COPY", 2600)
    direct.restore(f"hub/A/{name}")
    assert client.numbers(name) == list(range(100))
    assert client.stream(name)["state"]["last_seq"] == 2600


@pytest.mark.parametrize("version", VERSIONS)
def test_expired_messages_are_told_beforehand_and_come_back_under_a_raised_max_age(direct, version):
    origin, _copy = linked(direct, version, max_age="5s")
    origin.publish("orders.x", 500, 100)
    direct.back_up(ALL)
    time.sleep(5)
    assert "drops all of the backup's 500 messages" in " ".join(direct.restore(ALL, check_mode=True).warnings)
    direct.topology["streams"][ALL]["max_age"] = "30d"
    assert "max_age" not in " ".join(direct.restore(ALL).warnings)
    assert origin.numbers("ALL") == list(range(500))


@pytest.mark.parametrize("version", [NEWEST, *VERSIONS[:1]])
def test_a_restore_takes_messages_that_are_over_a_lowered_max_msg_size(direct, version):
    origin, _copy = linked(direct, version)
    origin.publish("orders.x", 20)
    direct.topology["streams"][ALL]["max_msg_size"] = 1024
    direct.converge()
    direct.back_up(ALL)
    direct.restore(ALL)
    assert origin.numbers("ALL") == list(range(20))
    assert origin.stream("ALL")["config"]["max_msg_size"] == 1024


@pytest.mark.parametrize("version", VERSIONS)
def test_a_restore_that_fails_puts_the_old_stream_back_with_its_consumers_and_links(direct, version, monkeypatch):
    origin, copy = linked(direct, version)
    origin.add_consumer("ALL", "billing", ack_policy="explicit")
    origin.publish("orders.x", 100)
    direct.back_up(ALL)
    origin.publish("orders.x", 100, first=100)
    consume(origin, "ALL", "billing", 150)
    begin = uploads._begin

    async def refuse_the_backup(api, work):
        if ".deleted-" not in work.path:
            raise Failure("insufficient storage resources available")
        return await begin(api, work)

    monkeypatch.setattr(uploads, "_begin", refuse_the_backup)
    with pytest.raises(Failure, match="one/L/ALL has been put back, with its 200 messages"):
        direct.restore(ALL)
    origin.publish("orders.x", first=200)
    copy.wait_for_count("COPY", 600)
    assert origin.numbers("ALL") == copy.numbers("COPY") == list(range(600))
    assert origin.consumers("ALL")["billing"]["ack_floor"]["stream_seq"] == 150
    assert origin.api("STREAM.NAMES")["streams"] == ["ALL"]
    assert [entry["ok"] for entry in direct.verify().values()] == [True]


def test_a_stream_that_cannot_be_saved_is_not_deleted_and_takes_publishes_again(direct):
    origin, _copy = linked(direct)
    origin.publish("orders.x", 10)
    direct.back_up(ALL)
    Path(direct.save_in).write_text("a file, where a directory should be")
    with pytest.raises(Failure, match="could not be saved, so it was not deleted"):
        direct.restore(ALL)
    origin.publish("orders.x", 1, first=10)
    direct.topology["streams"][ALL]["storage"] = "memory"
    with pytest.raises(Failure, match="could not be saved, so it was not deleted"):
        direct.converge()
    origin.publish("orders.x", 1, first=11)
    assert origin.numbers("ALL") == list(range(12))


@pytest.mark.parametrize("version", VERSIONS)
def test_nothing_passes_while_a_restore_is_unfinished(direct, version):
    origin, copy = linked(direct, version)
    origin.publish("orders.x", 300)
    copy.wait_for_count("COPY", 300)
    direct.back_up(ALL)
    assert is_killed_at_upload(lambda: direct.restore(ALL))
    (unfinished,) = direct.converge().unfinished
    assert f"The restore of {ALL} has not finished. What it held before is saved in" in unfinished
    assert not origin.stream("ALL")
    with pytest.raises(Failure, match="has not finished"):
        direct.verify(timeout=3)
    with pytest.raises(AssertionError, match="has not finished"):
        direct.back_up(ALL)
    direct.restore(ALL)
    origin.publish("orders.x", 100, first=300)
    copy.wait_for_count("COPY", 400)
    assert origin.numbers("ALL") == copy.numbers("COPY") == list(range(400))
    assert len(saved_copies(direct)) == 1


def test_a_recreate_saves_the_old_stream_and_puts_it_back_if_the_new_one_is_refused(direct, monkeypatch):
    origin, copy = linked(direct)
    origin.publish("orders.x", 100)
    copy.wait_for_count("COPY", 100)
    direct.topology["streams"][ALL]["storage"] = "memory"
    make_way = read_account._make_way

    async def refuse_after_the_delete(api, step):
        await make_way(api, step)
        raise Failure("insufficient memory resources available")

    with monkeypatch.context() as patch:
        patch.setattr(read_account, "_make_way", refuse_after_the_delete)
        with pytest.raises(Failure, match="has been put back, with its 100 messages"):
            direct.converge()
    origin.publish("orders.x", 50, first=100)
    assert origin.numbers("ALL") == list(range(150))

    direct.topology["streams"][ALL]["storage"] = "file"
    direct.converge()
    copy.wait_for_count("COPY", 150)
    direct.topology["streams"][ALL]["storage"] = "memory"
    done = direct.converge()
    assert any(f"The old {ALL}, with 150 messages, is saved in" in warning for warning in done.warnings)
    origin.publish("orders.x", first=150)
    copy.wait_for_count("COPY", 550)
    assert copy.numbers("COPY") == list(range(550))
    assert not direct.converge().described


def test_a_killed_restore_is_completed_in_an_account_with_room_for_one_stream(direct):
    origin, _copy = linked(direct, account={"jetstream": {"max_streams": 1}})
    origin.publish("orders.x", 30)
    direct.back_up(ALL)
    assert is_killed_at_upload(lambda: direct.restore(ALL))
    direct.restore(ALL)
    assert origin.numbers("ALL") == list(range(30))


def test_a_full_account_keeps_the_note_of_an_unfinished_restore_on_another_stream(direct):
    origin, _copy = linked(direct, account={"jetstream": {"max_streams": 2}})
    direct.topology["streams"]["one/L/ALONE"] = {"subjects": ["alone"], "allow": "recreate"}
    direct.converge()
    origin.publish("alone", 30)
    direct.back_up("one/L/ALONE")
    assert is_killed_at_upload(lambda: direct.restore("one/L/ALONE"))
    direct.topology["streams"][ALL]["description"] = "an update keeps the note"
    for _run in range(2):
        (unfinished,) = direct.converge().unfinished
        assert "The restore of one/L/ALONE has not finished" in unfinished
    assert not origin.stream("ALONE")
    direct.restore("one/L/ALONE")
    assert origin.numbers("ALONE") == list(range(30))
    assert not [key for key in origin.stream("ALL")["config"]["metadata"] if ".work." in key]


def test_the_play_fails_for_a_restore_that_did_not_happen_although_every_link_works(estate):
    estate.topology = {"sites": hub_and_leaves([]), "streams": {"hub/A/ALL": {"allow": "recreate"}}}
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("ALL", 5)
    backups = estate.directory / "backups"
    estate.play("backup", nats_backup_dir=str(backups))
    client.publish("ALL", 5, first=5)
    chosen = {"nats_restore_streams": "hub/A/ALL", "nats_restore_from": str(backups / "hub" / "A" / "ALL")}
    # The old stream cannot be saved under a path that is a file.
    run = estate.play("restore", ok=False, nats_backup_dir=str(estate.directory / "hosts.yml"), **chosen)
    assert "hub/A/ALL stays as it was" in " ".join(run.output.split())
    assert client.numbers("ALL") == list(range(10))
