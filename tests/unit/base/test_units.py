import datetime

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base import units
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import emit


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30d", 2592000), ("1h30m", 5400), (" 1h 30m ", 5400), ("1.5h", 5400), ("500ms", 0.5), (0, 0), ("2w", 1209600)],
)
def test_durations(text, seconds):
    assert units.duration(text) == seconds * 10**9
    assert units.duration(units.duration_text(units.duration(text))) == seconds * 10**9


@pytest.mark.parametrize("text", [3600, "3600", 5400.5, "1M", "-1s", "1,5h", "h", "", "1000y", True])
def test_a_duration_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError):
        units.duration(text)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("5G", 5 * 10**9),
        ("5GB", 5 * 2**30),
        ("5GiB", 5 * 2**30),
        ("5 gi", 5 * 2**30),
        ("1.5KiB", 1536),
        (8388608.0, 2**23),
        (-1, -1),
    ],
)
def test_sizes(text, count):
    assert units.size(text) == count


@pytest.mark.parametrize("text", [1.5, "1,000", "5X", "-2", "9000000P"])
def test_a_size_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError):
        units.size(text)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-01T00:00:00Z",
        "2026-03-01 01:00:00.000+01:00",
        "2026-03-01",
        datetime.datetime(2026, 3, 1),
        datetime.date(2026, 3, 1),
    ],
)
def test_equal_times_have_one_spelling(value):
    assert units.declared_time(value) == "2026-03-01T00:00:00Z"


@pytest.mark.parametrize("value", ["2026-03-01T00:00:00", "01/03/2026", "2026-13-01", "2999-01-01"])
def test_a_time_without_a_zone_or_beyond_the_servers_range_is_refused(value):
    with pytest.raises(ValueError):
        units.declared_time(value)


@pytest.mark.parametrize("value", [8388608, 8388608.0, "8388608", "8MiB"])
def test_a_large_number_is_written_as_plain_digits(value):
    assert emit({"max_payload": value, "password": "8388608"}) == 'max_payload: 8388608\npassword: "8388608"\n'


@pytest.mark.parametrize("value", [1.5, "1.5"])
def test_a_fraction_is_refused_with_its_place(value):
    with pytest.raises(Failure, match=r"jetstream\.max_file: 1\.5 is not a whole number"):
        emit({"jetstream": {"max_file": value}})
