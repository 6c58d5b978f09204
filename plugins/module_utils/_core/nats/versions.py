"""Server versions, and the table of what each one brought."""

from __future__ import annotations

import re
from typing import NamedTuple


class Version(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> Version:
        """Read `2.14`, `v2.14.6` or `2.15.0-RC.1`. A missing patch level counts as 0."""
        match = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,4}))?(?:[-+][\w.+-]*)?", text.strip())
        if not match:
            raise ValueError(f"'{text}' is not a server version. Write it like \"2.14.6\".")
        return cls(int(match[1]), int(match[2]), int(match[3] or 0))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    @property
    def floor(self) -> str:
        """The version as a requirement: `2.14`, or `2.14.4` where the patch level matters."""
        return str(self) if self.patch else f"{self.major}.{self.minor}"


OLDEST_SUPPORTED = Version(2, 10)
# What is assumed where no version is given.
NEWEST_RELEASE = Version(2, 15, 1)
# The releases that brought fields of streams and consumers. The field table says which.
V2_11 = Version(2, 11)
V2_12 = Version(2, 12)
V2_14 = Version(2, 14)
# The first release with each level of the JetStream API, from level 0.
API_LEVELS = (OLDEST_SUPPORTED, V2_11, V2_12, Version(2, 12, 5), V2_14, Version(2, 15))

# Before this, KICK finds no leaf connection, so only a restart makes a leaf log in again.
KICKS_LEAVES = Version(2, 10, 17)
# One account may import the same service subject from several accounts.
SHARED_SERVICE_IMPORTS = Version(2, 11)
# Before this, a race at its start can leave a server unable to send Raft messages, until it starts again.
NEVER_STARTS_MUTE = Version(2, 11)
# A leader that steps down can be told whom to hand over to.
PREFERRED_LEADERS = Version(2, 11)
MESSAGE_TRACING = Version(2, 11)
# An account's cluster_traffic, and a user's proxy_required.
CLUSTER_TRAFFIC = Version(2, 11)
PROXY_REQUIRED = Version(2, 12)
# A stream with allow_msg_ttl drops each message by its own Nats-TTL header.
MESSAGE_LIFETIMES = Version(2, 11)
# An earlier leaf may need a permission for replies that go through a gateway. 2.10.26 does.
PLAIN_GATEWAY_REPLIES = Version(2, 11, 11)
# The oldest release that is known to start a stream with a first_seq without purging it.
KEEPS_FIRST_SEQ = Version(2, 11, 11)
MIRROR_PROMOTION = Version(2, 12)
MESSAGE_SCHEDULES = Version(2, 12)
# From this on, the server refuses priority_groups and priority_timeout without a priority_policy.
PRIORITIES_NEED_POLICY = Version(2, 12)
# From this on, a new replica that is still empty cannot become its stream's leader.
EMPTY_REPLICAS_WAIT = Version(2, 12)
# Before this, a new replica of a sealed stream refuses the messages in its group's log, and stays empty.
SEALED_REPLICAS_FILL = Version(2, 12)
# Before this, a server whose clients have to log in still took a leaf that gave no login.
LEAF_NEEDS_LOGIN = Version(2, 12)
# From this on, an update can change a stream's max_consumers.
MAX_CONSUMERS_UPDATES = Version(2, 12, 5)
# Before this, a server that starts checks each stream against the limits again, and leaves out those that do not fit.
STARTS_WITH_EVERY_STREAM = Version(2, 12, 5)
# Before this, an account's limit for the size of one stream also caps what all of its streams hold together.
STREAM_LIMIT_IS_FOR_ONE_STREAM = Version(2, 12, 5)
# Before this, a source keeps asking for a message that its stream takes for a duplicate, and stores no later one.
SOURCES_PASS_DUPLICATES = Version(2, 12, 6)
# From this on, a source that is refused a message waits at that message.
SOURCES_WAIT_AT_A_REFUSED_MESSAGE = Version(2, 12, 8)
# Before this, a source with a start sequence counts itself one message too far, until it has stored its first.
SOURCES_KEEP_THEIR_START = Version(2, 12, 8)
# From this on, a copy stores whatever its origin accepted.
COPIES_TAKE_ANY_HEADER = Version(2, 14)
# Server-managed and user-provided durables, which acknowledge what the copy has stored.
SOURCING_DURABLES = Version(2, 14)
# Before this, a mirror that connects to an origin which is behind it goes back, and writes over its later messages.
MIRRORS_NEVER_GO_BACK = Version(2, 14)
FEATURE_FLAGS = Version(2, 14)
# Older servers misread v2 subjects: they store nothing, and a workqueue origin drops the messages all the same.
READS_V2 = Version(2, 14)
RELOADABLE_REMOTES = Version(2, 14)
# A leaf whose JWT denies every subscription cannot publish either.
JWT_DENIAL_SILENCES_LEAF = Version(2, 14)
# Before this, an update of consumer_limits takes a limit that is not set for a limit of 0.
PARTIAL_CONSUMER_LIMITS = Version(2, 14, 1)
# From this on, the server refuses allow_msg_schedules together with discard: new or allow_msg_counter.
STRICT_MESSAGE_SCHEDULES = Version(2, 14, 1)
# Before this, a service import drops the reply to a consumer reset.
DURABLE_ACROSS_ACCOUNTS = Version(2, 14, 4)
# From this on, a hub with no_advertise on its leaf port looks like a wrong port to older leaves.
HUB_MUST_ADVERTISE = Version(2, 15)
REPLY_V2 = Version(2, 15)
# Snapshots are no longer a tar of the store. They can be of a memory stream, and be restored under another name.
OWN_ARCHIVES = Version(2, 15)
# The feature flag js_snapshot_sources.
SNAPSHOT_SOURCES = Version(2, 15)
# With this at both ends, a source notices that its origin was recreated, and starts over.
SOURCES_START_OVER = Version(2, 15)
V2_BY_DEFAULT = Version(2, 16)

ACK_FC_FLAG = "js_ack_fc_v2"
REPLY_FLAG = "js_api_reply_v2"


def takes_overlapping_jwt_imports(version: Version) -> bool:
    """Whether a JWT may import overlapping service subjects from different accounts."""
    return version >= Version(2, 12, 6) or Version(2, 11, 15) <= version < Version(2, 12)


def removes_acknowledged_during_snapshots(version: Version) -> bool:
    """Whether a workqueue or interest stream still removes acknowledged messages while a snapshot of it is taken."""
    return version >= Version(2, 12, 3) or Version(2, 11, 12) <= version < Version(2, 12)


def notices_recreated_streams(version: Version) -> bool:
    """Whether a node that comes back always drops its replica of a stream that was deleted and created meanwhile."""
    return version >= Version(2, 14, 4) or Version(2, 12, 14) <= version < Version(2, 13)


def counts_other_streams_by_own_replicas(version: Version) -> bool:
    """Whether a stream is admitted to an account as if the account's other streams had as many replicas as it has."""
    return Version(2, 10, 8) <= version < Version(2, 11, 15) or Version(2, 12) <= version < Version(2, 12, 5)


def counts_new_bytes_once(version: Version) -> bool:
    """Whether the bytes that a request adds to an account count once, however many replicas the stream has."""
    return Version(2, 10, 8) <= version < Version(2, 12, 9) or version == Version(2, 14)


def peers_need_a_free_byte(version: Version) -> bool:
    """Whether a node whose store is fully reserved refuses its replica of a stream without max_bytes.

    That was seen up to 2.12.8 and on 2.14.0, and not on 2.14.6 or 2.15.1. The releases between count as not refusing.
    """
    return version <= Version(2, 12, 8) or version == Version(2, 14)


def sends_v2(version: Version, flag: bool | None) -> bool:
    """Whether a server uses the v2 format for flow control and acknowledgements. `flag` is its js_ack_fc_v2, if set."""
    if flag is None:
        return version >= V2_BY_DEFAULT
    return flag and version >= FEATURE_FLAGS
