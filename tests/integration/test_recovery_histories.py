"""Seeded lives of standbys, backups and restores: no acknowledged message is lost or doubled unless a run said so.

To run any seeds and see their summed counts:

    TEST_SEEDS=0-199 pytest -s tests/integration/test_recovery_histories.py

`TEST_SEEDS` also takes a list, such as `7,12,30-39`. `TEST_SIDE_BY_SIDE` is how many lives run at once. A seed fixes a
life's settings and events, but not its timing. `TEST_LOGS` names a directory for the log of every life.
"""

import os
import shutil
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.recovery.life import RecoveryLife

# A life mostly waits for servers to reconnect, so several run side by side.
SIDE_BY_SIDE = int(os.environ.get("TEST_SIDE_BY_SIDE", "12"))
USUAL = "0-2"
MATRIX = ["3-12", "13-22", "23-32", "33-42"]


def batches():
    if chosen := os.environ.get("TEST_SEEDS"):
        return [chosen]
    return [USUAL, *(pytest.param(batch, marks=pytest.mark.matrix) for batch in MATRIX)]


def seeds_of(batch):
    ranges = [part.split("-") for part in batch.split(",")]
    return [seed for ends in ranges for seed in range(int(ends[0]), int(ends[-1]) + 1)]


def live(directory, seed):
    """Run one life. Return its counts, and its whole log if it failed."""
    started = time.monotonic()
    life = RecoveryLife(directory / str(seed), seed)
    verdict = ""
    try:
        life.run()
    except Exception as error:
        verdict = f"{type(error).__name__}: {error}".splitlines()[0]
        life.log.append(verdict if isinstance(error, AssertionError) else traceback.format_exc())
    finally:
        life.close()
    print(f"seed {seed}, {time.monotonic() - started:.0f} s: {verdict or 'passed'}", flush=True)
    log = "\n".join(life.log)
    if logs := os.environ.get("TEST_LOGS"):
        Path(logs).mkdir(parents=True, exist_ok=True)
        Path(logs, f"{seed}.log").write_text(f"{log}\n")
    if not verdict:
        shutil.rmtree(life.sites.directory)
    return life.counts, log if verdict else ""


@pytest.mark.parametrize("batch", batches())
def test_every_acknowledged_message_is_there_once_or_its_loss_was_named(batch, tmp_path):
    seeds = seeds_of(batch)
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        outcomes = list(pool.map(lambda seed: live(tmp_path, seed), seeds))
    counts = sum((counts for counts, _failure in outcomes), Counter())
    failures = [failure for _counts, failure in outcomes if failure]
    print(f"\n{len(seeds) - len(failures)} of {len(seeds)} seeds passed")
    for name, count in sorted(counts.items()):
        print(f"{count:8} {name}")
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    assert counts["messages acknowledged"] >= 20 * len(seeds)
