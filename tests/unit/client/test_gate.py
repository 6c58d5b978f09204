"""The gate reads the stream again just before a destructive request, and sends that only if its warrant holds."""

import asyncio
import contextlib
from unittest.mock import AsyncMock

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import gate
from ansible_collections.leafwright.nats.plugins.module_utils._client.jetstream_api import ApiError, JetStream
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.warrants import Consent, KeptBy
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import derived_names
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.in_memory import MemorySites
from tests.support.stored import stamp
from tests.support.topologies import hub_and_leaves
from tests.unit.cluster.clusters import Paper

ALL = "hub/A/ALL"


@pytest.fixture
def sites():
    """A stream with six messages on one subject and four on another, a second apart, and one consumer."""
    declared = {"sites": hub_and_leaves([]), "streams": {ALL: {"subjects": ["o.*"]}}, "consumers": {f"{ALL}/c": {}}}
    with MemorySites(declared) as sites:
        sites.publish("hub/A", "o.a", 6)
        sites.publish("hub/A", "o.b", 4)
        yield sites


def send(sites, *arguments, **options):
    return asyncio.run(gate.send(JetStream(sites.accounts[Place("hub", "A")]), *arguments, **options))


def refusal(sites, *arguments, **options):
    with pytest.raises(Failure) as raised:
        send(sites, *arguments, **options)
    assert (raised.value.fields, sites.writes) == ({"cause": "unwarranted"}, [])
    return str(raised.value)


def consent(sites):
    return Consent("state: absent", stamp(sites.stream(ALL).created))


def test_a_request_that_destroys_nothing_goes_straight_through(sites):
    assert send(sites, "STREAM.CREATE.NEW", {"name": "NEW"})["config"]["name"] == "NEW"


def test_a_deletion_is_sent_only_with_its_warrant(sites):
    assert "delete the stream with its 10 messages" in refusal(sites, "STREAM.DELETE.ALL")
    assert send(sites, "STREAM.DELETE.ALL", warrant=consent(sites)) == {"success": True}
    assert sites.stream(ALL) is None


@pytest.mark.parametrize(
    "api",
    [
        "STREAM.DELETE.GONE",
        "CONSUMER.DELETE.GONE.c",
        "CONSUMER.DELETE.ALL.gone",
        f"STREAM.DELETE.{derived_names.work_record('ALL')}",
    ],
)
def test_deleting_what_is_gone_succeeds(sites, api):
    assert send(sites, api, warrant=consent(sites)) == {}


@pytest.mark.parametrize("api", ["STREAM.PURGE.GONE", "STREAM.UPDATE.GONE", "CONSUMER.RESET.ALL.gone"])
def test_changing_what_is_gone_fails(sites, api):
    with pytest.raises(ApiError):
        send(sites, api, warrant=consent(sites))


def test_fillers_are_purged_without_a_warrant(sites):
    send(sites, "STREAM.PURGE.ALL", {"filter": derived_names.idle_subject("ALL")})
    assert (sites.writes, len(sites.numbers(ALL))) == (["hub/A STREAM.PURGE.ALL"], 10)


@pytest.mark.parametrize(("limit", "cost"), [({"max_msgs_per_subject": 3}, 4), ({"max_age": 5 * SECOND // 2}, 7)])
def test_an_update_is_refused_with_the_exact_count_by_the_servers_clock(sites, limit, cost):
    said = refusal(sites, "STREAM.UPDATE.ALL", {**sites.stream(ALL).config, **limit})
    assert said.startswith(f"this would delete {cost} messages,")


@pytest.mark.parametrize("limit", [{"max_msgs_per_subject": 6}, {"max_age": 60 * SECOND}])
def test_a_new_limit_that_every_message_fits_needs_no_warrant(sites, limit):
    send(sites, "STREAM.UPDATE.ALL", {**sites.stream(ALL).config, **limit})
    assert sites.writes == ["hub/A STREAM.UPDATE.ALL"]


def test_a_reset_is_judged_by_the_consumers_position_now(sites):
    assert "drop the position of consumer c" in refusal(sites, "CONSUMER.RESET.ALL.c", {"seq": 5})
    sites.stream(ALL).consumers["c"]["ack_floor"]["stream_seq"] = 4
    send(sites, "CONSUMER.RESET.ALL.c", {"seq": 5})
    assert sites.writes == ["hub/A CONSUMER.RESET.ALL.c"]


def test_a_placeholder_has_to_exist_when_the_request_is_sent(sites):
    sites.stream(ALL).config["retention"] = "interest"
    assert "no longer stands" in refusal(sites, "CONSUMER.DELETE.ALL.c", warrant=KeptBy("keeper"))
    sites.stream(ALL).durable("keeper", 0)
    send(sites, "CONSUMER.DELETE.ALL.c", warrant=KeptBy("keeper"))
    assert list(sites.stream(ALL).consumers) == ["keeper"]


def test_a_stream_that_was_taken_for_lost_is_not_deleted_if_it_answers(sites):
    with pytest.raises(Failure, match="ALL answers again"):
        asyncio.run(gate.delete_lost(JetStream(sites.accounts[Place("hub", "A")]), "ALL"))
    assert not sites.writes


@pytest.mark.parametrize(("down", "refusal"), [("", "d runs again"), ("bcd", "lost its meta leader"), ("d", "")])
def test_a_member_is_removed_only_while_it_does_not_answer(monkeypatch, down, refusal):
    paper = Paper(*"abcd")
    paper.down = set(down)
    monkeypatch.setattr(gate.site_state, "survey", AsyncMock(return_value=paper.state))
    api = AsyncMock()
    with pytest.raises(Failure, match=refusal) if refusal else contextlib.nullcontext():
        asyncio.run(gate.remove_server(api, derived_names.server_hash("d")))
    assert [call.args[0] for call in api.call.await_args_list] == ([] if refusal else ["SERVER.REMOVE"])
