"""From the outcome of each probe to what is missing, leaving out what only follows from it."""

from __future__ import annotations

from collections.abc import Iterable

from ..grants import Grant
from ..versions import ACK_FC_FLAG
from .evidence import Crossing, Missing
from .probes import BLOCKED, CROSSES, ONE_REPLY, UNKNOWN


def diagnose(outcomes: Iterable[tuple[Grant, str]], format_in_use: str) -> Crossing:
    missing, warnings, unproven = [], [], set()
    results = list(outcomes)
    working = {(grant.need.purpose, grant.boundary) for grant, outcome in results if outcome == CROSSES}
    for grant, outcome in results:
        need = grant.need
        spare = need.form in ("v1", "v2") and need.form != format_in_use
        if outcome == UNKNOWN and not spare:
            unproven.add(need.purpose)
        elif outcome == ONE_REPLY:
            missing.append(Missing(grant, where=f"`response: stream` on the export of {grant.boundary.near.account}"))
        elif outcome == BLOCKED and spare and (need.purpose, grant.boundary) in working:
            turned = "on, as it is by default from 2.16" if need.form == "v2" else "off"
            warnings.append(
                f"{grant.subject} does not cross ({grant.where}). This works today, but will stop when "
                f"{ACK_FC_FLAG} is turned {turned}."
            )
        elif outcome == BLOCKED and not spare:
            missing.append(Missing(grant, needed=need.purpose != "delete"))
            if need.purpose == "delete":
                warnings.append(f"{grant.subject} does not cross ({grant.where}). {need.symptom}")
    return Crossing(tuple(missing), tuple(warnings), frozenset(unproven))


def describe(missing: Missing) -> str:
    entry = missing.as_report()
    return f"the {entry['purpose'].replace('_', ' ')} subject {entry['subject']} does not cross ({entry['where']})"
