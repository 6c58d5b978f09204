"""Stand-ins that show whether the server accepts a replacement, before anything is deleted for it.

A stand-in has the replacement's settings under another name, and neither stores nor delivers a message.
"""

from __future__ import annotations

from ..base import units
from ..nats import subjects
from ..nats.schema import JSON
from ..topology import derived_names
from .plan import Step

# What the server says of a stand-in only because the original is still there: that there are too many streams or
# consumers, or that two consumers of a workqueue overlap.
CROWDED = (10026, 10027, 10099, 10100)


def of_stream(label: str, before: JSON, after: JSON, declared: tuple[str, ...]) -> Step:
    name = derived_names.trial_name(after["name"])
    left_out = ("mirror", "mirror_direct", "sources", "metadata", "subjects")
    config = {key: value for key, value in after.items() if key not in left_out}
    config.update(name=name, subjects=[derived_names.idle_subject(name)])
    if config.get("republish") and subjects.overlaps(config["republish"]["dest"], config["subjects"][0]):
        del config["republish"]
    if after.get("max_bytes", 0) > 0 and after.get("storage") == before.get("storage"):
        # The original's reservation will be free.
        config["max_bytes"] = max(after["max_bytes"] - max(before.get("max_bytes", 0), 0), 1)
    check = tuple(key for key in declared if key not in left_out)
    return Step(label, f"STREAM.CREATE.{name}", config, check, undo=f"STREAM.DELETE.{name}")


def of_consumer(label: str, stream: JSON, after: JSON, declared: tuple[str, ...]) -> Step:
    name = derived_names.trial_name(after.get("durable_name") or after["name"])
    config = {**after, "name": name, "durable_name": name, "metadata": {}}
    if config.get("deliver_subject"):
        config["deliver_subject"] = derived_names.idle_subject(name)
    if not config.get("inactive_threshold") and not (stream.get("consumer_limits") or {}).get("inactive_threshold"):
        # Left behind by a run that was cut short, it would hold an interest stream's messages back.
        config["inactive_threshold"] = 60 * units.SECOND
    body, target = {"stream_name": stream["name"], "config": config, "action": "create"}, f"{stream['name']}.{name}"
    return Step(label, f"CONSUMER.CREATE.{target}", body, declared, undo=f"CONSUMER.DELETE.{target}")
