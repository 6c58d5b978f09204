"""Time several things in turns, so that a busy machine slows them alike."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float = 0


def timed(work: Callable[[], object]) -> Cost:
    gc.collect()
    start = time.perf_counter()
    work()
    return Cost(time.perf_counter() - start)


def interleaved(cases: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Print and return each case's median."""
    samples = [[case() for case in cases.values()] for _round in range(rounds)]
    medians = {}
    for name, costs in zip(cases, zip(*samples)):
        cost = medians[name] = Cost(
            *(statistics.median(getattr(c, key) for c in costs) for key in ("seconds", "megabytes"))
        )
        memory = f" {cost.megabytes:6.0f} MB" if cost.megabytes else ""
        print(f"{name:<44} {cost.seconds:8.3f} s{memory}")
    return medians


def compare(what: str, ratio: float, most: float) -> None:
    print(f"{what}: {ratio:.2f} (at most {most:g}: {'met' if ratio <= most else 'MISSED'})", flush=True)
