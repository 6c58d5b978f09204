"""Whether the server came to the end of a snapshot in the format of 2.15."""

import io

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.archives.message_list import MessageList
from ansible_collections.leafwright.nats.plugins.module_utils._client.archives.s2 import Writer
from ansible_collections.leafwright.nats.plugins.module_utils._client.archives.varints import varints
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import epoch_nanoseconds
from tests.support.stored import stamp

END = bytes(5)


def entry(sequence, payload=b"payload"):
    return (
        varints(len(b"orders"), 2 * epoch_nanoseconds(stamp(sequence)), sequence, 0, len(payload)) + b"orders" + payload
    )


def snapshot(content, cut=0):
    """The snapshot of a stream that ended at sequence 3. `cut` bytes of the file are missing."""
    file = io.BytesIO()
    writer = Writer(file)
    writer.write(b"NATSARC1" + entry(1, bytes(1024**2)) + content)
    writer.flush()
    file.truncate(file.tell() - cut)
    return MessageList(file, {"last_seq": 3, "last_ts": stamp(3)})


@pytest.mark.parametrize(
    ("content", "is_finished"),
    [
        (entry(2) + entry(3) + END, True),
        (entry(2) + END, True),
        (entry(2) + entry(3), False),
        (entry(2, END), False),
        (entry(2) + entry(3, END), False),
        (entry(2) + entry(3, END + END)[: -len(END)], False),
    ],
    ids=["whole", "last deleted", "no end", "zeros in another", "zeros in the last", "cut in the zeros"],
)
def test_only_the_empty_entry_ends_a_snapshot(content, is_finished):
    assert snapshot(content).is_finished() is is_finished


def test_a_file_that_ends_within_a_frame_is_not_finished():
    assert not snapshot(entry(2) + entry(3) + END, cut=2).is_finished()


def test_a_whole_snapshot_is_not_read_entry_by_entry(monkeypatch):
    monkeypatch.delattr(MessageList, "_entries")
    assert snapshot(entry(2) + entry(3) + END).is_finished()
