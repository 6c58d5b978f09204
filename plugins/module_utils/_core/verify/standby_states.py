"""Recognise a standby link that has lost its primary or is in the middle of a switch, and advise on each.

A standby link runs from its declared primary, so the link's origin is the primary and its copy is the standby.
"""

from __future__ import annotations

from ..history.outcome import messages
from ..jetstream import ownership
from .evidence import Evidence


def lacks_primary(e: Evidence) -> bool:
    """Whether the primary is gone, so that the standby's messages may be the only ones left."""
    return bool(e.ends.link.standby and e.sees_origin and not e.origin and e.copy and e.copy["state"]["messages"])


def describe_loss(e: Evidence) -> str:
    link, held = e.ends.link, messages((e.copy or {})["state"]["messages"])
    return f"The primary {link.origin} does not exist, and its standby {link.copy} holds {held}."


def way_back(e: Evidence) -> str:
    link = e.ends.link
    return (
        f"Make {link.copy} the primary: change {link.path}.primary, and then deploy. Or restore {link.origin} from a "
        "backup. Do not create it empty."
    )


def is_switching(e: Evidence) -> bool:
    """Whether the two streams have not taken their declared roles yet."""
    if not (e.ends.link.standby and e.copy) or e.ends.is_mirror:
        return False
    was_promoted = ownership.PROMOTED in ownership.metadata(e.origin)
    return _is_fenced(e) or _awaits_promotion(e) or was_promoted


def describe_switch(e: Evidence) -> str:
    link = e.ends.link
    state = "is fenced" if _is_fenced(e) else "is not fenced yet, and may still take publishes"
    if _awaits_promotion(e):
        return f"The old primary {link.copy} {state}. The link waits for {link.origin} to be promoted."
    return f"The old primary {link.copy} {state}. The link waits for it to become the mirror of {link.origin}."


def way_on(e: Evidence) -> str:
    return (
        f"Run deploy, which goes on with the switch. If {e.ends.link.copy} has to drop its messages to become the "
        "mirror, deploy says how many and asks for allow: [recreate]."
    )


def _is_fenced(e: Evidence) -> bool:
    return ownership.FENCED in ownership.metadata(e.copy)


def _awaits_promotion(e: Evidence) -> bool:
    return bool(e.origin and e.origin["config"].get("mirror"))
