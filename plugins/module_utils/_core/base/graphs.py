"""Rings in a directed graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def components(edges: Iterable[tuple[Node, Node]]) -> dict[Node, int]:
    """A number for each node, shared by the nodes of one ring and never smaller at an edge's head than at its tail.

    This is Kosaraju's algorithm, without recursion, since a chain of links can be longer than Python's stack.
    """
    forward: dict[Node, list[Node]] = defaultdict(list)
    backward: dict[Node, list[Node]] = defaultdict(list)
    for tail, head in edges:
        forward[tail].append(head)
        backward[head].append(tail)
    finished: list[Node] = []
    seen: set[Node] = set()
    for root in list(forward):
        stack = [] if root in seen else [root]
        seen.add(root)
        while stack:
            if not forward[stack[-1]]:
                finished.append(stack.pop())
            elif (head := forward[stack[-1]].pop()) not in seen:
                seen.add(head)
                stack.append(head)
    numbers: dict[Node, int] = {}
    for number, root in enumerate(reversed(finished)):
        stack = [root]
        while stack:
            node = stack.pop()
            if node not in numbers:
                numbers[node] = number
                stack.extend(backward[node])
    return numbers
