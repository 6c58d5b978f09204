"""Decide and explain what can be done for a link that has passed over messages, or is going to.

No repair deletes the only copy of a message.
"""

from __future__ import annotations

from .outcome import History, messages
from .tracking import Ends


def is_repairable(ends: Ends, history: History) -> bool:
    """Whether a deploy may repair the link as it is declared.

    A repair that doubles messages needs `allow: [recopy]`. A workqueue needs no such consent, since it holds only
    messages that are not yet copied, or are a moment from being acknowledged. A mirror cannot be moved, so it is
    repairable only if the link is now declared as a source.
    """
    if ends.is_mirror:
        return not ends.link.mirror and "recopy" in ends.link.allow
    is_queue = (ends.origin or {})["config"]["retention"] == "workqueue"
    return is_queue or not history.would_double or "recopy" in ends.link.allow


def describe(history: History) -> str:
    """Tell the user why the link needs a repair."""
    if history.skipped:
        return history.describe()
    behind = f"The origin is behind the copy, which would pass over its next messages up to {history.position}."
    return f"{behind} {history.describe()}".strip() if history.position else "The origin is behind the copy."


def advice(ends: Ends, history: History) -> str:
    """Tell the user how to get the link repaired."""
    if is_repairable(ends, history):
        return f"Run deploy. It keeps what the copy holds, and copies on from sequence {history.restart_from}."
    cost = f"copies again from sequence {history.restart_from}, which doubles {messages(history.would_double)}"
    if not ends.is_mirror:
        return f"Add allow: [recopy] to the link and run deploy. It {cost}."
    if ends.link.standby:
        return (
            "A standby cannot be moved. Back it up if you need what its primary no longer has, "
            f"delete {ends.link.copy}, and run deploy, which copies all that the primary holds."
        )
    return (
        "A mirror cannot be moved, and deleting it may delete the only copy of its messages. Give the link mode: "
        f"source and allow: [recopy], and run deploy. From nats-server 2.12, that keeps them and {cost}."
    )
