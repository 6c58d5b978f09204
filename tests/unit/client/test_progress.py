"""How often a line of progress is shown."""

import threading
from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import progress
from ansible_collections.leafwright.nats.plugins.module_utils._client.progress import Pace, Progress, during


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def shown_at(clock, moments, line):
    pace = Pace()
    shown = []
    for moment in moments:
        clock.now = moment
        if pace.admits(line(moment)):
            shown.append(moment)
    return shown


def test_progress_is_shown_after_a_second_and_then_every_ten_seconds(clock):
    assert shown_at(clock, range(30), Progress) == [1, 11, 21]


def test_a_long_silence_is_not_made_up_for(clock):
    assert shown_at(clock, [100, 101, 109, 110], Progress) == [100, 110]


def test_tasks_that_share_their_time_show_one_line_between_them(clock):
    shared = SimpleNamespace(value=0)
    assert [Pace(shared).admits(Progress("")) for _task in range(3)] == [True, False, False]


def test_a_statement_is_always_shown_and_does_not_hold_back_progress(clock):
    assert shown_at(clock, range(6), lambda moment: Progress("") if moment > 2 else "") == [0, 1, 2, 3]


def test_a_long_call_says_what_it_waits_for_and_stops_saying_so_when_it_fails(clock, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.001)
    threads = threading.active_count()
    said = []
    has_spoken = threading.Event()

    def say(line):
        said.append(line)
        has_spoken.set()

    with pytest.raises(OSError), during(say, "copying"):
        assert has_spoken.wait(10)
        raise OSError
    assert (said[0], type(said[0])) == ("After 0 s, still copying", Progress)
    assert threading.active_count() == threads
