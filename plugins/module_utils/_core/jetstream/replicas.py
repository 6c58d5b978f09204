"""What absent replicas mean for a stream: whether it has a leader, and can be replaced by another of its name."""

from __future__ import annotations

from collections.abc import Iterable

from ..base import units
from ..base.errors import listing
from ..nats.schema import JSON
from ..nats.versions import Version, notices_recreated_streams

# A replica answers its leader every second.
_SILENT = 4 * units.SECOND


def replacement_fault(info: JSON, version: Version) -> str:
    """Why the stream has to stay for now, or an empty text.

    A node of an older server that misses both the delete and the create takes its old files for the new stream's. As
    the leader, it then serves the old messages in place of the new ones with the same sequences.
    """
    replicas = (info.get("cluster") or {}).get("replicas") or ()
    absent = [one["name"] for one in replicas if is_absent(one)]
    if not absent or notices_recreated_streams(version):
        return ""
    return (
        f"{info['config']['name']} cannot be replaced while its replica on {listing(absent)} is offline, since "
        f"nats-server {version} may keep the old messages there in place of new ones. Bring that node back, or remove "
        "it from the stream's peers, or upgrade to 2.12.14, or to 2.14.4 or later."
    )


def is_absent(replica: JSON) -> bool:
    """A node that was killed is not marked as offline. A leader that has never heard from it gives no time either."""
    silence = replica.get("active", 0)
    return bool(replica.get("offline") or silence > _SILENT or not (silence or replica.get("current")))


def describe_leaderless(names: Iterable[str]) -> str:
    """Say that these streams, and consumers as `stream.consumer`, have no leader."""
    return f"the cluster has no leader for {listing(name.replace('.', '/') for name in names)}. Bring its nodes back."
