"""Replicas are refused only if no placement holds them."""

import itertools
import random
from collections import Counter

from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.packing import Replicas, may_fit

NODES = ("a", "b", "c", "d")


def fits_by_trying_everything(wanted, room):
    choices = [[nodes for group in one.groups for nodes in itertools.combinations(group, one.number)] for one in wanted]
    for placement in itertools.product(*choices):
        taken = Counter()
        for replicas, nodes in zip(wanted, placement):
            taken.update(dict.fromkeys(nodes, replicas.size))
        if all(taken[node] <= room[node] for node in room):
            return True
    return False


def test_small_cases_get_the_exact_answer():
    choose = random.Random(1)
    answers = Counter()
    for _case in range(600):
        room = {node: choose.randrange(4, 13) for node in NODES}
        groups = [(NODES,), (NODES,), (NODES[:3],), (NODES[:2], NODES[2:])]
        wanted = [
            Replicas(choose.randrange(1, 7), choose.choice((1, 1, 2, 3)), choose.choice(groups))
            for _stream in range(choose.randrange(1, 6))
        ]
        answer = may_fit(wanted, room)
        assert answer == fits_by_trying_everything(wanted, room), (wanted, room)
        answers[answer] += 1
    assert min(answers[True], answers[False]) > 100


def test_thousands_of_streams_are_refused_by_their_sum_and_pass_where_the_search_gives_up():
    wanted = [Replicas(1000 + 2 * number, 1, (NODES,)) for number in range(2000)]
    quarter = sum(one.size for one in wanted) // 4
    assert not may_fit(wanted, dict.fromkeys(NODES, quarter - 1))
    # Even sizes cannot fill a node whose room is odd, but only a search to the end would show that.
    assert may_fit(wanted, dict(zip(NODES, (quarter + 1, quarter - 1, quarter + 1, quarter - 1))))
