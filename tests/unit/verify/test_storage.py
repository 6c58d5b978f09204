"""When storage is warned of, and when it is why a copy stands still."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify import storage
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.storage import Usage

HUB = Place("hub", "A")
NEW = Version(2, 14, 6)
MIB = 2**20


def files_of(info, version=NEW):
    return [usage for usage in storage.of_account(HUB, info, version) if usage.storage == "file"]


@pytest.mark.parametrize(
    ("used", "limit", "is_warned"), [(79, 100, False), (80, 100, True), (5, None, False), (0, 0, False)]
)
def test_a_limit_is_warned_of_from_the_given_share_on(used, limit, is_warned):
    assert bool(storage.warning(Usage("hub", "account", "A", "file", used, 0, limit), 80)) is is_warned


def test_a_tiers_usage_is_given_for_one_replica_as_its_limit_is():
    (usage,) = files_of({"tiers": {"R3": {"storage": 270, "reserved_storage": 50, "limits": {"max_storage": 100}}}})
    assert (usage.tier, usage.used, usage.reserved, usage.limit) == ("R3", 90, 50, 100)


@pytest.mark.parametrize(("version", "limit"), [(Version(2, 10, 26), 100), (NEW, None)])
def test_an_older_server_holds_a_whole_account_to_its_limit_for_one_stream(version, limit):
    (usage,) = files_of({"storage": 90, "limits": {"max_storage": -1, "storage_max_stream_bytes": 100}}, version)
    assert usage.limit == limit


@pytest.mark.parametrize(
    ("kind", "name", "kind_of_storage", "left", "is_the_cause"),
    [
        ("account", "A", "file", 2 * MIB, True),
        ("account", "A", "file", 4 * MIB, False),
        ("account", "A", "memory", 0, False),
        ("account", "B", "file", 0, False),
        ("server", "b", "file", MIB // 2, True),
        ("server", "b", "file", 2 * MIB, False),
        ("server", "elsewhere", "file", 0, False),
    ],
)
def test_a_copy_is_full_if_its_own_account_or_one_of_its_nodes_lacks_room_for_the_next_message(
    kind, name, kind_of_storage, left, is_the_cause
):
    cluster = {"leader": "a", "replicas": [{"name": "b"}, {"name": "c"}]}
    copy = {"config": {"storage": "file", "num_replicas": 3}, "cluster": cluster}
    tight = Usage("hub", kind, name, kind_of_storage, 100 * MIB - left, 0, 100 * MIB)
    roomy = Usage("hub", "server", "a", "file", 0, 0, 100 * MIB)
    assert storage.without_room([roomy, tight], HUB, copy, MIB) == (tight if is_the_cause else None)
