"""The server's info answers, with the figures that people look for in their own words."""

from __future__ import annotations

from ..base import units
from ..nats.schema import JSON


def describe_consumer(info: JSON) -> JSON:
    counts = {"pending": "num_pending", "unacknowledged": "num_ack_pending", "redelivered": "num_redelivered"}
    return {**info, **{word: info[key] for word, key in counts.items()}}


def describe_bucket(name: str, info: JSON) -> JSON:
    config, state = info["config"], info["state"]
    described = {
        "name": name,
        "stream": config["name"],
        "ttl": units.duration_text(config["max_age"]),
        "bytes": state["bytes"],
    }
    if config["name"].startswith("KV_"):
        described.update(history=config["max_msgs_per_subject"], values=state["messages"])
    return {**described, "config": config, "state": state}
