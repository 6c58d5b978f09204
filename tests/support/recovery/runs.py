"""Run a deploy or a restore of a seeded life, alone, killed or twice at once, and record what it told its user."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.recovery.sites import Killed


class Loss(NamedTuple):
    """A number of messages that a change says it destroys. The bound is empty, `up to` or `about`."""

    count: int
    bound: str


@dataclass
class Outcome:
    """What one run told its user, as plain values."""

    changes: list = field(default_factory=list)
    losses: list = field(default_factory=list)
    # The notes of its changes, its warnings, and what it said on the way.
    remarks: list = field(default_factory=list)
    # Its failure, or what it left unfinished.
    refusals: list = field(default_factory=list)
    was_killed: bool = False

    @property
    def is_complete(self):
        return not self.refusals and not self.was_killed

    def __str__(self):
        state = "killed" if self.was_killed else "refused" if self.refusals else "complete"
        lines = [f"{state}: {', '.join(self.changes) or 'no changes'}"]
        lines += [f"said: {text}" for text in self.remarks]
        lines += [f"refusal: {text}" for text in self.refusals]
        return "\n          ".join(lines)


def consents_asked(refusal):
    """Return the words that a refusal tells its user to put under `allow`."""
    return {word for words in re.findall(r"allow: \[(.*?)\]", refusal) for word in words.split(", ")}


def counts_in(text):
    """Return the numbers that stand alone in a text, and so are no part of an address or a range."""
    return [int(number.replace(",", "")) for number in re.findall(r"(?<![^\s(])(\d+(?:,\d{3})*)(?= [a-z])", text)]


def run_once(sites, work, rounds=None):
    """Call `work`, which returns the result of a converge or a restore. With `rounds`, kill it after that many."""
    outcome = Outcome()
    sites.this_run.said = outcome.remarks
    sites.this_run.rounds = rounds
    try:
        _record(work(), outcome)
    except Killed:
        outcome.was_killed = True
    except Failure as failure:
        outcome.refusals.append(str(failure))
    finally:
        sites.this_run.said = []
        sites.this_run.rounds = None
    return outcome


def run_twice(sites, work):
    """Start the same work in two threads at once."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _run: run_once(sites, work), range(2)))


def _record(result, outcome):
    for change in getattr(result, "described", result.changes):
        loss = " ".join(filter(None, [" destroys", change.destroys_bound, str(change.destroys)]))
        outcome.changes.append(f"{change.action} {change.address}{loss if change.destroys else ''}")
        if change.destroys and "JOBS" not in change.address:
            outcome.losses.append(Loss(change.destroys, change.destroys_bound))
        if change.note:
            outcome.remarks.append(change.note)
    outcome.remarks += result.warnings
    outcome.refusals += getattr(result, "unfinished", [])
