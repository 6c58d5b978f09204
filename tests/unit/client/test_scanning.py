"""Reading a stream through a consumer that a cluster has only just created."""

import asyncio
from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import scanning
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint

MESSAGE = SimpleNamespace(reply="$JS.ACK.ALL.reader.1.7.1.99.0", subject="orders.x", headers=None, data=b"")


def sequences_read(monkeypatch, answers, timeout):
    async def pull(*_request):
        return answers.pop(0)

    async def read():
        api = SimpleNamespace(connection=SimpleNamespace(endpoint=Endpoint((), timeout=timeout)))
        return [one.sequence async for batch in scanning._pull_batches(api, "ALL", "reader") for one in batch]

    monkeypatch.setattr(scanning, "_pull", pull)
    return asyncio.run(read())


def test_a_pull_that_nobody_hears_yet_is_sent_again(monkeypatch):
    assert sequences_read(monkeypatch, [([], "503"), ([MESSAGE], ""), ([], "404")], timeout=60) == [7]


def test_a_consumer_that_never_answers_is_no_empty_stream(monkeypatch):
    with pytest.raises(Failure, match="status 503"):
        sequences_read(monkeypatch, [([], "503")], timeout=-1)
