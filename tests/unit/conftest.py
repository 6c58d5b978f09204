import contextlib

import pytest

from tests.support.in_memory import MemorySites


@pytest.fixture
def deploy_in_memory():
    """Deploy topologies to accounts in memory. Each dispatcher is closed after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda declared: stack.enter_context(MemorySites(declared))
