"""An upload that a cluster answers by creating the stream empty."""

import asyncio

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import uploads
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import uploading
from tests.unit.infos import account, backup, stream

CONFIG = uploading.upload_config(stream()["config"], backup(), account(), {})
CREATED_EMPTY = stream(holds=())


class Cluster:
    def __init__(self, monkeypatch, *answers):
        self.requests = []
        self._answers = list(answers)
        monkeypatch.setattr(uploads.gate, "send", self.send)

    async def call(self, api, _body):
        self.requests.append(api)
        return self._answers.pop(0)

    async def send(self, _api, request, warrant):
        self.requests.append(f"{request} for the upload of {warrant.sha256}")

    def begin(self):
        return asyncio.run(uploads._begin(self, uploads.Restore(CONFIG, {}, "a file")))


def test_the_empty_stream_is_deleted_and_the_upload_is_tried_again(monkeypatch):
    cluster = Cluster(monkeypatch, CREATED_EMPTY, {"deliver_subject": "here"})
    assert cluster.begin() == "here"
    assert cluster.requests == ["STREAM.RESTORE.ALL", "STREAM.DELETE.ALL for the upload of abc", "STREAM.RESTORE.ALL"]


def test_it_ends_in_a_failure_that_leaves_no_stream(monkeypatch):
    monkeypatch.setattr(uploads, "_ABANDONED_SECONDS", -1)
    cluster = Cluster(monkeypatch, CREATED_EMPTY)
    with pytest.raises(Failure, match="Bring all its nodes back"):
        cluster.begin()
    assert cluster.requests[-1].startswith("STREAM.DELETE.ALL")
