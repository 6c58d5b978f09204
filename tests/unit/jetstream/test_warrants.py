"""Which requests pass the gate, and under which warrant."""

import json

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base import units
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import closing, ownership, warrants
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.warrants import (
    Consent,
    CopiedUpTo,
    FromBackup,
    HeldElsewhere,
    KeptBy,
    Request,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import derived_names
from tests.support.stored import stamp
from tests.unit.infos import account, consumer, stream

LIFE = stamp(5)
IDLE = derived_names.idle_subject("ALL")
OPEN = stream(created=5, subjects=["orders.>"])
FENCED = stream(created=5, subjects=[IDLE])
DELETE, PURGE, DELETE_MESSAGE = "STREAM.DELETE.ALL", "STREAM.PURGE.ALL", "STREAM.MSG.DELETE.ALL"
UPDATE, DELETE_CONSUMER, RESET = "STREAM.UPDATE.ALL", "CONSUMER.DELETE.ALL.billing", "CONSUMER.RESET.ALL.billing"
SEALED = {**OPEN["config"], "sealed": True}
DESTRUCTIVE = [
    (DELETE, None, "delete the stream with its 10 messages"),
    (PURGE, None, "delete some of its 10 messages"),
    (DELETE_MESSAGE, {"seq": 3}, "delete some of its 10 messages"),
    (UPDATE, {**OPEN["config"], "max_msgs": 4}, "delete 6 messages"),
    (UPDATE, {**OPEN["config"], "max_msgs": 4, "max_bytes": 500}, "delete up to 10 messages"),
    (UPDATE, {**OPEN["config"], "retention": "interest"}, "delete 10 messages"),
    (UPDATE, SEALED, "seal the stream for good"),
    (DELETE_CONSUMER, None, "drop the position of consumer billing"),
    (RESET, {"seq": 8}, "drop the position of consumer billing"),
]


def refusal(api, body=None, warrant=None, info=OPEN, read=None):
    return warrants.refusal(warrants.guarded(api, body), warrant, account(info), read)


def passes(*arguments, **options):
    return refusal(*arguments, **options) == ""


def test_a_request_is_split_into_its_verb_and_its_names():
    assert warrants.guarded(DELETE_MESSAGE, {"seq": 3}) == Request("STREAM.MSG.DELETE", "ALL", "", {"seq": 3})
    assert warrants.guarded(RESET) == Request("CONSUMER.RESET", "ALL", "billing", {})


@pytest.mark.parametrize("api", ["INFO", "STREAM.CREATE.ALL", "STREAM.MSG.GET.ALL", "CONSUMER.CREATE.ALL.billing"])
def test_reads_and_creates_are_not_guarded(api):
    assert warrants.guarded(api) is None


@pytest.mark.parametrize(("api", "body", "cost"), DESTRUCTIVE)
def test_without_a_warrant_a_request_is_refused_with_its_cost(api, body, cost):
    said = f"this would {cost}, which the plan did not foresee. Nothing was deleted. Run this again."
    assert refusal(api, body) == said


@pytest.mark.parametrize(("api", "body", "_cost"), DESTRUCTIVE)
def test_consent_covers_any_request(api, body, _cost):
    assert passes(api, body, Consent("allow: [recreate]", LIFE))


def test_even_an_empty_stream_is_not_deleted_without_a_warrant():
    assert "delete the stream with its 0 messages" in refusal(DELETE, info=stream(holds=()))


@pytest.mark.parametrize("change", [{}, {"max_msgs": 10}, {"subjects": ["other"]}, {"allow_msg_ttl": True}])
def test_an_update_that_costs_nothing_needs_no_warrant(change):
    assert passes(UPDATE, {**OPEN["config"], **change})


def test_closing_a_stream_needs_no_warrant():
    assert passes(UPDATE, closing.closed(OPEN["config"]))


@pytest.mark.parametrize("life", [stamp(4), stamp(6)])
def test_a_warrant_does_not_cover_another_life_of_the_stream(life):
    for api, body, warrant in (
        (DELETE, None, Consent("allow: [recreate]", life)),
        (DELETE, None, HeldElsewhere("dr/L/ALL", life, 10)),
        (PURGE, {"seq": 3}, CopiedUpTo("dr/L/ALL", life, 10)),
    ):
        assert refusal(api, body, warrant, FENCED).startswith("the stream has been created anew")


def test_a_life_is_a_moment_however_it_is_spelled_and_a_new_stream_has_none():
    respelled = LIFE.replace("Z", ".000Z")
    assert units.epoch_nanoseconds(respelled) == units.epoch_nanoseconds(LIFE)
    assert passes(DELETE, None, Consent("state: absent", respelled))
    assert passes(RESET, {"seq": 3}, CopiedUpTo("dr/L/ALL", "", 2))


def test_proof_that_all_is_held_elsewhere_stands_only_while_the_stream_is_fenced_and_unchanged():
    large = stream(created=5, subjects=[IDLE], holds=range(991, 1001))
    assert passes(DELETE, None, HeldElsewhere("dr/L/ALL", LIFE, 1000), large)
    for last_seq, info in ((10, OPEN), (9, FENCED), (11, FENCED)):
        assert "no longer stands" in refusal(DELETE, None, HeldElsewhere("dr/L/ALL", LIFE, last_seq), info)


@pytest.mark.parametrize(("api", "body", "_cost"), DESTRUCTIVE)
def test_that_proof_covers_only_the_deletion_of_the_stream(api, body, _cost):
    assert passes(api, body, HeldElsewhere("dr/L/ALL", LIFE, 10), FENCED) is (api == DELETE)


@pytest.mark.parametrize(("api", "last_allowed"), [(PURGE, 7), (RESET, 7), (DELETE_MESSAGE, 6)])
def test_a_copy_covers_messages_up_to_its_sequence_and_not_one_more(api, last_allowed):
    copied = CopiedUpTo("dr/L/ALL", LIFE, 6)
    assert [number for number in range(2, 11) if passes(api, {"seq": number}, copied)] == [*range(2, last_allowed + 1)]


@pytest.mark.parametrize(
    ("api", "body"), [(DELETE, None), (PURGE, None), (PURGE, {"keep": 1}), (DELETE_CONSUMER, None)]
)
def test_a_copy_covers_no_request_without_a_sequence(api, body):
    assert not passes(api, body, CopiedUpTo("dr/L/ALL", LIFE, 10))


@pytest.mark.parametrize("sequence", [0, 1])
def test_a_copy_does_not_cover_a_purge_whose_sequence_the_server_ignores(sequence):
    assert not passes(PURGE, {"seq": sequence}, CopiedUpTo("dr/L/ALL", LIFE, 0))


@pytest.mark.parametrize("floor", [0, 5, 6])
def test_a_reset_is_free_up_to_the_first_unacknowledged_message(floor):
    billing = consumer(delivered=9, floor=floor)
    free = [number for number in range(1, 11) if passes(RESET, {"seq": number}, read=billing)]
    assert free == list(range(1, floor + 2))
    assert passes(RESET, None, read=billing)


@pytest.mark.parametrize("name", ["audit", "other"])
def test_another_consumers_position_does_not_free_a_reset(name):
    assert not passes(RESET, {"seq": 2}, read=consumer(name, delivered=9))


@pytest.mark.parametrize("api", [DELETE, PURGE, DELETE_MESSAGE, DELETE_CONSUMER])
def test_a_consumers_position_frees_nothing_but_a_reset(api):
    request = warrants.guarded(api, {"seq": 2})._replace(consumer="billing")
    assert warrants.refusal(request, None, account(OPEN), consumer(delivered=9))


@pytest.mark.parametrize(
    ("retention", "placeholder", "expected"),
    [
        ("interest", consumer("keeper"), True),
        ("interest", None, False),
        ("limits", None, True),
        ("workqueue", None, True),
    ],
)
def test_a_consumer_of_an_interest_stream_goes_only_while_its_placeholder_exists(retention, placeholder, expected):
    info = stream(retention=retention)
    assert passes(DELETE_CONSUMER, None, KeptBy("keeper"), info, placeholder) is expected


@pytest.mark.parametrize(("api", "body", "_cost"), DESTRUCTIVE)
def test_a_placeholder_covers_only_the_deletion_of_a_consumer(api, body, _cost):
    assert passes(api, body, KeptBy("keeper"), OPEN, consumer("keeper")) is (api == DELETE_CONSUMER)


def test_a_backup_covers_only_the_unfinished_upload_of_that_backup():
    upload = stream(marks={ownership.RESTORING: json.dumps({"upload": "bbb"})})
    assert [sha for sha in ("", "aaa", "bbb", "ccc") if passes(DELETE, None, FromBackup(sha), upload)] == ["bbb"]
    closed = stream(marks={ownership.RESTORING: json.dumps({"same_to": 3})})
    assert not any(passes(DELETE, None, FromBackup(sha), info) for sha in ("", "bbb") for info in (OPEN, closed))


@pytest.mark.parametrize(
    ("api", "body", "expected"),
    [
        (PURGE, {"filter": IDLE}, True),
        (PURGE, {"filter": "orders.>"}, False),
        (PURGE, {"filter": derived_names.idle_subject("OTHER")}, False),
        (PURGE, None, False),
        (f"STREAM.DELETE.{derived_names.work_record('ALL')}", None, True),
        (f"STREAM.UPDATE.{derived_names.trial_name('ALL')}", None, True),
        (f"CONSUMER.DELETE.{derived_names.work_record('ALL')}.lease", None, True),
        (f"CONSUMER.DELETE.ALL.{derived_names.reader_name('1')}", None, True),
        (f"CONSUMER.RESET.ALL.{derived_names.reader_name('1')}", None, False),
        *((api, {"filter": IDLE}, False) for api in (DELETE, DELETE_MESSAGE, UPDATE, DELETE_CONSUMER, RESET)),
    ],
)
def test_only_the_collections_own_scratch_is_exempt(api, body, expected):
    assert warrants.is_on_own_scratch(warrants.guarded(api, body)) is expected


@pytest.mark.parametrize(
    ("api", "warrant", "name"),
    [
        (RESET, None, "billing"),
        (RESET, CopiedUpTo("dr/L/ALL", LIFE, 3), ""),
        (DELETE_CONSUMER, None, ""),
        (DELETE_CONSUMER, KeptBy("keeper"), "keeper"),
        (DELETE, None, ""),
    ],
)
def test_the_consumer_that_the_rule_needs_to_see(api, warrant, name):
    assert warrants.consumer_to_read(warrants.guarded(api), warrant) == name


def with_replica(version, **replica):
    info = {
        **FENCED,
        "cluster": {"leader": "n1", "replicas": [{"name": "n2", "current": True}, {"name": "n3", **replica}]},
    }
    return account(info, version=Version.parse(version))


@pytest.mark.parametrize("warrant", [Consent("allow: [recreate]", LIFE), HeldElsewhere("dr/L/ALL", LIFE, 10)])
@pytest.mark.parametrize(
    ("version", "replica", "is_refused"),
    [
        ("2.10.26", {"offline": True, "current": True}, True),
        ("2.12.12", {"active": 5 * units.SECOND, "current": True}, True),
        ("2.12.8", {"active": 0, "current": False}, True),
        ("2.14.3", {"offline": True}, True),
        ("2.10.26", {"active": units.SECOND, "current": False}, False),
        ("2.12.14", {"offline": True}, False),
        ("2.14.4", {"offline": True}, False),
    ],
)
def test_an_older_cluster_replaces_no_stream_while_a_replica_is_offline(warrant, version, replica, is_refused):
    said = warrants.refusal(warrants.guarded(DELETE), warrant, with_replica(version, **replica), None)
    assert said.startswith("ALL cannot be replaced while its replica on n3 is offline") if is_refused else not said


@pytest.mark.parametrize(("api", "words"), [(DELETE, "state: absent"), (DELETE_CONSUMER, "allow: [recreate]")])
def test_an_offline_replica_stops_no_other_deletion(api, words):
    assert not warrants.refusal(
        warrants.guarded(api), Consent(words, LIFE), with_replica("2.10.26", offline=True), None
    )
