"""Ansible's includes, simulated: a run of any length takes each turn once and stays shallow."""

import pytest

from ansible_collections.leafwright.nats.plugins.plugin_utils._turns import Turns


class Includes:
    """Follows `next.yml`, which loops over the files that the last registered result names."""

    def __init__(self, length, last_files):
        self.shown = []
        self.taken = []
        self.empty_turns = 0
        self.deepest = 0
        self._turns = Turns()
        self._length = length
        self._last_files = last_files
        self._include("controller", 0)
        self._include("next", 0)

    def _include(self, file, depth):
        self.deepest = max(self.deepest, depth)
        if file == "controller":
            self.taken.append(len(self.taken) + 1)
            is_last = len(self.taken) >= self._length
            self._next = self._turns.files(self._last_files if is_last else ["show", "controller"], is_last)
        elif file == "next":
            for following in self._next:
                self._include(following, depth + 1)
        elif file == "show":
            self.shown.append(len(self.taken))
        elif file == "end":
            self._next = ["done"]
        else:
            assert file == "done"
            self.empty_turns += 1


@pytest.mark.parametrize("last_files", [[], ["show"]])
def test_every_turn_is_taken_once_and_nothing_is_shown_twice(last_files):
    for length in range(1, 150):
        run = Includes(length, last_files)
        assert run.taken == list(range(1, length + 1))
        assert run.shown == (run.taken if last_files else run.taken[:-1])


def test_a_very_long_run_stays_far_below_the_depth_at_which_ansible_ends_and_leaves_few_turns_empty():
    run = Includes(100_000, ["show"])
    assert run.shown == run.taken == list(range(1, 100_001))
    assert run.deepest < 60
    assert run.empty_turns <= 20_000
