"""Close a stream to new messages, and open it again.

A closed stream keeps what it took before in a mark, so a run that is cut short leaves all that the next one needs.
"""

from __future__ import annotations

import json

from ..base import codec
from ..nats.schema import JSON
from ..topology import derived_names
from . import ownership

# The settings through which messages come in, or which are tied to those.
_INLETS = ("subjects", "sources", "republish", "subject_transform")


def shut(config: JSON) -> JSON:
    """The config of a stream that takes nothing more, with no mark. A mirror cannot be shut."""
    if config.get("mirror") or config.get("sealed"):
        return config
    kept = {key: value for key, value in config.items() if key not in _INLETS}
    return {**kept, "subjects": [derived_names.idle_subject(config["name"])]}


def is_shut(config: JSON) -> bool:
    if config.get("mirror") or config.get("sources"):
        return False
    return bool(config.get("sealed") or config.get("subjects") == [derived_names.idle_subject(config["name"])])


def closed(config: JSON) -> JSON:
    """The config of a stream that takes nothing more, with the mark from which `reopened` undoes that."""
    if config.get("mirror") or config.get("sealed"):
        return config
    inlets = {key: config[key] for key in _INLETS if config.get(key)}
    mark = ownership.metadata({"config": config}).get(ownership.CLOSED) or codec.packed(inlets)
    return ownership.with_marks(shut(config), {ownership.CLOSED: mark})


def reopened(config: JSON) -> JSON:
    """The config that a stream had before it was closed or fenced. Any other stream's is returned as it is."""
    marks = ownership.metadata({"config": config})
    if ownership.CLOSED in marks:
        inlets = codec.unpacked(marks[ownership.CLOSED])
    elif ownership.FENCED in marks and is_shut(config):
        # Release 1.1 kept only the subjects of a fenced stream.
        inlets = {"subjects": json.loads(marks[ownership.FENCED]) or config.get("subjects")}
    else:
        return config
    kept = {key: value for key, value in config.items() if key not in _INLETS}
    return ownership.with_marks({**kept, **inlets}, {ownership.CLOSED: "", ownership.FENCED: ""})
