"""Back a stream up in this process, and restore the files with a bare client, as the `nats` CLI would."""

import base64
import contextlib
import json

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import snapshots
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import HERE, Address
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.backup import back_up
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.steps import read
from tests.support.client import run
from tests.support.in_process import Modules


def try_backup(server, folder, check_mode=False, **options):
    """Back up the stream that the folder is named after."""
    address = Address(*HERE, folder.name)
    with Modules(server.url) as dispatcher:
        return back_up(dispatcher, {HERE: read(dispatcher, address)}, {address: str(folder)}, check_mode, **options)


def backup(server, folder, **options):
    done = try_backup(server, folder, **options)
    assert not done.failures, done.failures
    return done


@contextlib.contextmanager
def during_snapshot(action):
    """Run the action once, when the first chunk of a snapshot has come. The server is then some 10 MB ahead."""
    waiting = [action]

    def note_progress(_connection, _stream, _moved):
        if waiting:
            waiting.pop()()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshots, "show_progress", note_progress)
        yield
    assert not waiting


def document(folder, name="leafwright.json"):
    return json.loads((folder / name).read_text())


def restore_by_hand(client, folder):
    """Make a stream from the two files that the `nats` CLI reads, and return the stream's info."""
    described = document(folder, "backup.json")
    subject = client.api(f"STREAM.RESTORE.{described['config']['name']}", described)["deliver_subject"]
    with (folder / "stream.tar.s2").open("rb") as file:
        while chunk := file.read(512 * 1024):
            assert not run(client.nc.request(subject, chunk, timeout=30)).data
    info = json.loads(run(client.nc.request(subject, b"", timeout=120)).data)
    assert "error" not in info, info
    return info


def consume(client, stream, consumer, count):
    """Take and acknowledge this many messages, and return their numbers."""

    async def take():
        subscription = await client.nc.jetstream().pull_subscribe_bind(consumer, stream)
        numbers = []
        while len(numbers) < count:
            for message in await subscription.fetch(min(count - len(numbers), 100), timeout=10):
                await message.ack_sync(timeout=10)
                numbers.append(int(message.data.split(b" ")[1]))
        await subscription.unsubscribe()
        return numbers

    return run(take())


def publish_raw(client, subject, headers, payload):
    """Store a message with this block of headers, in which a name may come twice. The client library cannot."""
    head = f"HPUB {subject} {len(headers)} {len(headers) + len(payload)}\r\n".encode()
    run(client.nc._send_command(head + headers + payload + b"\r\n"))
    run(client.nc.flush())


def stored_message(client, stream, **query):
    message = client.api(f"STREAM.MSG.GET.{stream}", query)["message"]
    return {**message, "hdrs": base64.b64decode(message.get("hdrs", ""))}
