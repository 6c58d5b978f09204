"""What an account's limits admit, on each version. tests/integration/test_admission.py compares it with servers."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import quotas
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version

MIB = 2**20
ACCOUNT = quotas.declared({"max_file": "90MiB"})


def stream(size, replicas=1, **config):
    return {"max_bytes": size * MIB or -1, "num_replicas": replicas, **config}


def faults(after, before=None, version="2.15.1", account=ACCOUNT):
    before = before or {}
    return dict(quotas.faults(account, before, {**before, **after}, Version.parse(version)))


@pytest.mark.parametrize(
    ("version", "alone", "beside_r1"),
    [
        ("2.10.7", 30, 26),
        ("2.10.26", 90, 60),
        ("2.11.11", 90, 60),
        ("2.11.15", 90, 80),
        ("2.12.4", 90, 60),
        ("2.12.8", 90, 80),
        ("2.12.9", 30, 26),
        ("2.14.0", 90, 80),
        ("2.14.6", 30, 26),
    ],
)
def test_the_largest_r3_stream_that_90_mib_admit_depends_on_the_version(version, alone, beside_r1):
    for before, most in (({}, alone), ({"OTHER": stream(10)}, beside_r1)):
        assert not faults({"S": stream(most, 3)}, before, version)
        assert faults({"S": stream(most + 1, 3)}, before, version).keys() == {"S"}


def test_a_refusal_has_the_figures_and_the_fix():
    assert faults({"S": stream(40, 3)}) == {
        "S": "the account has 90MiB of file storage, and its streams would reserve 120MiB, which is 30MiB too much. "
        "Lower max_bytes, or raise the account's limit"
    }
    said = faults({"S": stream(5, 3)}, {"OTHER": stream(40)}, "2.10.26")["S"]
    assert "would reserve 55MiB. But for this request, this version of nats-server counts 125MiB" in said


def test_streams_that_an_older_server_admits_in_one_order_are_not_refused():
    assert not faults({"A": stream(70), "B": stream(10, 3)}, version="2.10.26")
    assert faults({"A": stream(81), "B": stream(10, 3)}, version="2.10.26").keys() == {"A", "B"}


def test_room_that_one_stream_gives_up_is_there_for_another():
    before = {"A": stream(60), "B": stream(30)}
    assert not faults({"A": stream(30), "B": stream(60)}, before)
    assert faults({"A": stream(31), "B": stream(60)}, before).keys() == {"B"}


def test_an_overbooked_account_refuses_only_the_streams_that_change():
    before = {"A": stream(60), "B": stream(60)}
    assert not faults({}, before)
    assert faults({"A": stream(60, description="new")}, before).keys() == {"A"}
    assert not faults({"A": stream(30)}, before)
    # An older server judges a smaller stream by its old size.
    said = faults({"A": stream(20)}, before, "2.10.26")["A"]
    assert "counts 120MiB. Give the account that much until the stream has shrunk" in said


def test_a_stream_without_max_bytes_needs_one_byte_and_memory_is_counted_apart():
    full = {"A": stream(90)}
    assert "leaves no room for this request" in faults({"S": stream(0)}, full)["S"]
    assert not faults({"S": stream(500, storage="memory")}, full)
    assert not faults({**full, "S": stream(0)})


def test_a_tier_counts_each_stream_once_and_only_its_own_streams():
    tiered = {"tiers": {"R1": ACCOUNT, "R3": ACCOUNT}}
    assert not faults({"A": stream(90), "B": stream(90, 3)}, account=tiered)
    assert "in its tier R3" in faults({"A": stream(1, 3)}, {"A": stream(1), "B": stream(90, 3)}, account=tiered)["A"]
    assert "limits only for R1, R3" in faults({"A": stream(1, 2)}, account=tiered)["A"]
    assert quotas.promised(tiered, "file") == 180 * MIB


def test_an_account_may_require_a_size_and_limit_it():
    account = quotas.declared({"max_bytes_required": True, "disk_max_stream_bytes": "10MiB"})
    found = faults({"A": stream(0), "B": stream(11), "C": stream(10)}, account=account)
    assert found.keys() == {"A", "B"}
    assert "requires max_bytes" in found["A"]
    assert "allows one stream 10MiB of file storage" in found["B"]
