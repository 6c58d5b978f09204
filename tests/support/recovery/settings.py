"""Draw the settings of one seeded life: its versions, its kind of stream, each end's limits, and its events."""

import random
from dataclasses import dataclass, replace

VERSIONS = ["2.12.8", "2.14.6", "2.15.1"]
# A standby needs 2.12, so this version gets only backups and restores.
OLDEST = "2.10.26"
SITES = {"hub": "hub/A", "dr": "dr/L"}
STREAM_NAMES = {"stream": "ALL", "bucket": "KV_ALL", "objects": "OBJ_ALL"}
STANDBY_EVENTS = ["switch"] * 4 + ["outage"] * 3 + ["split"] * 2 + ["purge", "wipe", "restore", "checkpoint"] * 2
BACKUP_EVENTS = ["restore"] * 4 + ["back_up", "split", "purge", "wipe", "wipe"]
# The server's names for the limits, and the names that a bucket's declaration has for some of them.
LIMITS = ("max_msgs", "max_bytes", "max_msgs_per_subject", "max_msg_size")
BUCKET_KEYS = {"max_msgs_per_subject": "history", "max_age": "ttl", "max_msg_size": "max_value_size"}
NODE_EVENTS = ["replace_live_node", "replace_dead_node"]
# From this seed on, one end is always a cluster.
FIRST_CLUSTERED_SEED = 1000
DAY = 24 * 3600 * 10**9


@dataclass(frozen=True)
class End:
    """One end of the link. `config` has the server's names for its keys."""

    site: str
    version: str
    nodes: int
    config: dict


@dataclass(frozen=True)
class Settings:
    seed: int
    kind: str
    mode: str
    origin: End
    copy: End
    # How many subjects, keys or object names the writer uses.
    subjects: int
    # Which of `id`, `repeated` and `expected` the messages carry.
    headers: tuple
    # The size of the occasional large message, with its headers.
    large: int
    events: tuple

    @property
    def ends(self):
        return {end.site: end for end in (self.origin, self.copy)}

    @property
    def stream(self):
        return STREAM_NAMES[self.kind]

    def other(self, site):
        return self.copy.site if site == self.origin.site else self.origin.site


def draw(seed):
    """Return the settings of a seed. They depend on nothing else."""
    rng = random.Random(f"settings {seed}")
    version = OLDEST if seed % 10 == 9 else VERSIONS[seed % 3]
    kind = rng.choice(["stream", "stream", "stream", "bucket", "bucket", "objects"])
    mode = "standby"
    if version == OLDEST or rng.random() < 0.12:
        mode = rng.choice(["mirror", "source"]) if kind == "stream" else "mirror"
    sites = rng.sample(sorted(SITES), 2)
    cluster = rng.choice(sites) if rng.random() < 0.12 or seed >= FIRST_CLUSTERED_SEED else None
    ages = rng.choice([(0, 0), (30, 30), (30, 30), (30, 7), (0, 30), (30, 0)])
    sizes = rng.choice([(0, 0), (0, 0), (1024, 1024), (1024, 1024), (1024, 0), (0, 1024), (2048, 1024)])
    if kind == "objects":
        sizes = (0, 0)
    if version == OLDEST and mode == "source":
        # A source of 2.10 doubles messages by itself when one is too large for it, as docs/limits.md says.
        sizes = (sizes[0], 0)
    ends = []
    for site, days, size in zip(sites, ages, sizes):
        config = {**_limits(rng, kind), "max_age": days * DAY, "max_msg_size": size}
        config["num_replicas"] = rng.choice([3, 3, 1]) if site == cluster else 1
        declared = {key: value for key, value in config.items() if value}
        ends.append(End(site, version, 3 if site == cluster else 1, declared))
    drawn = Settings(
        seed=seed,
        kind=kind,
        mode=mode,
        origin=ends[0],
        copy=ends[1],
        subjects=rng.choice([1, 3, 8, 40]),
        headers=tuple(name for name in ("id", "repeated", "expected") if rng.random() < 0.5),
        large=rng.choice([1024, 2048]),
        events=tuple(rng.choices(STANDBY_EVENTS if mode == "standby" else BACKUP_EVENTS, k=rng.randint(2, 4))),
    )
    events = list(drawn.events)
    for event in rng.choices(NODE_EVENTS, k=2) if cluster else ():
        events.insert(rng.randint(0, len(events)), event)
    return replace(drawn, events=tuple(events))


def _limits(rng, kind):
    """Draw a limit that a life reaches, one that it never reaches, or none."""
    if kind == "bucket":
        return {"max_msgs_per_subject": rng.choice([1, 5, 5, 64]), "max_bytes": rng.choice([0, 0, 0, 40_000, 10**7])}
    if kind == "objects":
        return {"max_bytes": rng.choice([0, 0, 0, 40_000, 10**7])}
    limit = rng.choice(
        [
            {},
            {},
            {"max_msgs": rng.choice([60, 150, 10**6])},
            {"max_msgs": rng.choice([60, 150])},
            {"max_bytes": rng.choice([15_000, 40_000, 10**7])},
            {"max_msgs_per_subject": rng.choice([5, 30])},
            {"max_msgs_per_subject": 10**6},
        ]
    )
    return {**limit, "discard": rng.choice(["old", "old", "old", "new"])}
