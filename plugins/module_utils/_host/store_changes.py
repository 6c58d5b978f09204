"""The store that a config names, and the changes of a config after which a server would start without its streams."""

from __future__ import annotations

import os
import tempfile

from .._core.base.errors import Failure
from .._core.conf.aliases import lowered
from .._core.nats.schema import JSON
from .store import Store


def named_directory(config: JSON) -> str:
    """The store directory as a config writes it, in the jetstream block or beside it. Empty if it names none."""
    options = lowered(config, "server")
    return str(lowered(options.get("jetstream"), "jetstream").get("store_dir") or options.get("store_dir") or "")


def configured_store(config: JSON, working_directory: str) -> Store:
    """The store that a server opens when it starts in that directory, with this config and no flags."""
    options = lowered(config, "server")
    jetstream, cluster = lowered(options.get("jetstream"), "jetstream"), lowered(options.get("cluster"))
    directory = named_directory(config) or os.path.join(tempfile.gettempdir(), "nats")
    return Store(
        os.path.normpath(os.path.join(working_directory, directory)),
        bool(cluster.get("port") or cluster.get("listen")),
        tuple(jetstream[name] for name in ("encryption_key", "tpm", "prev_encryption_key") if jetstream.get(name)),
    )


def refuse_losing_streams(before: Store, after: Store, reported_bytes: int) -> None:
    """Each of these starts cleanly, and with none of the streams.

    `reported_bytes` is what the running server says it stores, since its directory may be hidden from this process.
    """
    if not (before.accounts() or reported_bytes):
        return
    if os.path.realpath(before.directory) != os.path.realpath(after.directory):
        held = before.sizes()
        if not held or not held.items() <= after.sizes().items():
            raise Failure(
                f"its streams are in {before.directory}, and it would start without them in {after.directory}. Set "
                "nats_server_data_dir (in a spliced config, store_dir) to the first, or stop the server and copy them."
            )
    if before.clustered != after.clustered:
        raise Failure(
            "it holds streams, which do not survive a change between a single server and a cluster. Check the "
            "site's hosts. To make the change, back the streams up and restore them, as "
            "docs/how-to/one-to-three.md shows."
        )
    if before.is_encrypted() and not (after.keys and all(key in after.keys for key in before.keys[:1])):
        raise Failure(
            "its streams are encrypted, and the new config lacks their key. Give that key as jetstream.key in "
            "nats_server_settings, or as jetstream.prev_key beside a new one."
        )
