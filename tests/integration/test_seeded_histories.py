"""Seeded runs of mishaps: no deploy destroys a message, and no copy is called whole that is not."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.lives import Life

# A life mostly waits for servers to reconnect, so several run side by side.
SIDE_BY_SIDE = 5
BATCHES = [range(3), *(range(first, first + SIDE_BY_SIDE) for first in range(3, 103, SIDE_BY_SIDE))]


def live(directory, seed):
    life = Life(directory / str(seed), seed)
    try:
        life.run()
    except Exception as error:
        return life.counts, "\n".join([*life.log, f"{type(error).__name__}: {error}"])
    finally:
        life.estate.close()
    return life.counts, ""


@pytest.mark.parametrize(
    "seeds",
    [BATCHES[0], *(pytest.param(batch, marks=pytest.mark.matrix) for batch in BATCHES[1:])],
    ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}",
)
def test_mishaps_lose_nothing_unseen(seeds, tmp_path):
    with ThreadPoolExecutor(len(seeds)) as pool:
        outcomes = list(pool.map(lambda seed: live(tmp_path, seed), seeds))
    counts = sum((counts for counts, _failure in outcomes), Counter())
    print("counts:", dict(counts))
    failures = [failure for _counts, failure in outcomes if failure]
    assert not failures, "\n\n".join(failures)
    assert counts["published"] >= 800 * len(seeds)
