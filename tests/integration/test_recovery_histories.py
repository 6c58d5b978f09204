"""Seeded lives of standbys, backups, restores and nodes: no message is lost or doubled unless a run said so.

To run any seeds:

    TEST_SEEDS=0-199 pytest -n 6 tests/integration/test_recovery_histories.py

`TEST_SEEDS` also takes a list, such as `7,12,30-39`. A seed fixes a life's settings and events, but not its timing.
`TEST_LOGS` names a directory for the log of every life, also of those that pass.
"""

import os
import shutil
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.recovery.life import RecoveryLife

# A life mostly waits for servers, so each test runs this many side by side.
SIDE_BY_SIDE = 3
SEEDS_IN_A_TEST = 10
USUAL = "0-2"
MATRIX = "3-42,1000-1009"


def seeds_of(text):
    """Expand a list of seeds and ranges, such as `7,30-39`."""
    ranges = [part.split("-") for part in text.split(",")]
    return [seed for ends in ranges for seed in range(int(ends[0]), int(ends[-1]) + 1)]


def batches_of(text, marks=()):
    seeds = seeds_of(text)
    batches = [seeds[start : start + SEEDS_IN_A_TEST] for start in range(0, len(seeds), SEEDS_IN_A_TEST)]
    return [pytest.param(batch, id=f"{batch[0]}-{batch[-1]}", marks=marks) for batch in batches]


def chosen_batches():
    if chosen := os.environ.get("TEST_SEEDS"):
        return batches_of(chosen)
    return [*batches_of(USUAL), *batches_of(MATRIX, pytest.mark.matrix)]


def live(directory, seed):
    """Run one life. Return its whole log if it failed, and otherwise an empty text."""
    life = RecoveryLife(directory / str(seed), seed)
    verdict = ""
    try:
        life.run()
    except Exception as error:
        verdict = f"{type(error).__name__}: {error}".splitlines()[0]
        if not isinstance(error, AssertionError):
            life.note(traceback.format_exc())
    finally:
        life.close()
    life.note(f"COUNTS {dict(+life.counts)}")
    life.note(f"seed {seed} FAILED: {verdict}" if verdict else f"seed {seed} passed")
    log = "\n".join(life.log)
    if logs := os.environ.get("TEST_LOGS"):
        Path(logs).mkdir(parents=True, exist_ok=True)
        Path(logs, f"{seed}.log").write_text(f"{log}\n")
    if verdict:
        return log
    shutil.rmtree(life.sites.directory)
    return ""


@pytest.mark.parametrize("seeds", chosen_batches())
def test_every_acknowledged_message_is_there_once_or_its_loss_was_named(seeds, tmp_path):
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        logs = list(pool.map(lambda seed: live(tmp_path, seed), seeds))
    failures = [log for log in logs if log]
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
