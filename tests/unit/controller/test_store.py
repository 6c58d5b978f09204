"""The records that one task leaves for the next."""

import base64
import stat
from pathlib import Path

import pytest

from ansible_collections.leafwright.nats.plugins.plugin_utils import _store as store

RECORD = store.Stored("a record")


def test_what_a_task_leaves_belongs_to_its_topology():
    for topology, afresh, found in (("a", True, None), ("b", True, None), ("a", False, "a"), ("a", True, None)):
        store.enter(topology, afresh)
        assert RECORD.read() == found
        RECORD.write(topology)


def test_a_missing_record_is_named():
    store.enter("a", afresh=True)
    with pytest.raises(LookupError, match="'a record'"):
        RECORD.require()


def test_a_deploy_leaves_no_secret_in_its_records_and_keeps_them_private(shop):
    passwords = [user["password"] for user in shop.hosts["hub"].loaded["accounts"]["A"]["users"]]
    secrets = [shop.variables["nats_secret"], *passwords]
    directory = Path(store._CURRENT).resolve()
    stored = [path.read_bytes() for path in directory.iterdir()]
    readable = b"".join([*stored, *map(base64.urlsafe_b64decode, stored)])
    assert passwords and stored
    assert [secret for secret in secrets if secret.encode() in readable] == []
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
