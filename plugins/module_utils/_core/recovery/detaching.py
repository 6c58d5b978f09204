"""Take a link's source off its copy while its origin is replaced. The next plan attaches it at the right sequence."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..history import baselines
from ..history.standing import Standing
from ..jetstream import ownership, sources
from ..jetstream.ownership import Handover, LinkMark, Replacement
from ..jetstream.warrants import Warrant
from ..nats.schema import JSON
from ..planning.plan import Step


def update(label: str, config: JSON, marks: Mapping[str, str] | None = None, warrant: Warrant | None = None) -> Step:
    body = ownership.with_marks(config, marks or {})
    return Step(f"stream {label}", f"STREAM.UPDATE.{config['name']}", body, warrant=warrant)


def detach(standing: Standing, replacement: Replacement, owner: str) -> Step | None:
    """None for a mirror, which cannot be detached, and for a link that has yet to run."""
    ends, link = standing.ends, standing.ends.link
    # A copy that has just been restored has the link's mark and its messages, and no source yet.
    has_run = ends.handover or ends.is_attached or (link.origin in ownership.links(ends.copy) and standing.position)
    if not ends.copy or ends.is_mirror or not has_run:
        return None
    config = ends.copy["config"]
    kept = sources.without(sources.of(config), [ends.own_source])
    step = update(str(link.copy), sources.with_only(config, kept), marks(standing, replacement, owner))
    return replace(step, expects=sources.summary(config))


def marks(standing: Standing, replacement: Replacement, owner: str = "") -> dict[str, str]:
    """What a detached link leaves on its copy."""
    ends, link = standing.ends, standing.ends.link
    position = max(standing.position or 0, ends.handover.position if ends.handover else 0)
    if ends.handover and ends.handover.replacement:
        # An earlier run was cut short, and may have seen more of the old origin than this one.
        earlier = ends.handover.replacement
        replacement = replacement._replace(lost_to=replacement.lost_to and max(replacement.lost_to, earlier.lost_to))
    handover = Handover(ends.own_source, position, (ends.copy or {})["state"]["last_seq"], replacement)
    found = {f"{ownership.HANDOVER}{link.origin}": str(handover)}
    if not ends.handover:
        new = LinkMark(sources.fingerprint(ends.own_source), link.name, owner=owner)
        mark = ownership.links(ends.copy).get(link.origin, new)
        found[f"{ownership.LINK}{link.origin}"] = str(mark._replace(baseline=baselines.closed(standing, position)))
    return found
