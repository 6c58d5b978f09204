"""From the outcome of each probe to what is missing, leaving out what only follows from it."""

from __future__ import annotations

from collections.abc import Iterable

from ..base.errors import listing
from ..grants.expand import Grant
from ..nats.versions import ACK_FC_FLAG
from .evidence import MissingGrant, ProbeResult
from .probes import BLOCKED, CROSSES, DARK, ONE_REPLY, SILENT, UNCOUNTED, UNKNOWN


def diagnose(outcomes: Iterable[tuple[Grant, str]], format_in_use: str) -> ProbeResult:
    missing, warnings, unproven = [], [], set()
    results = list(outcomes)
    working = {(grant.need.purpose, grant.boundary) for grant, outcome in results if outcome == CROSSES}
    for grant, outcome in results:
        need = grant.need
        spare = need.form in ("v1", "v2") and need.form != format_in_use
        if outcome in (UNKNOWN, SILENT, DARK) and not spare:
            unproven.add(need.purpose)
        elif outcome == UNCOUNTED:
            unproven.add("many_answers")
        elif outcome == ONE_REPLY:
            where = f"`response: stream` on the export of {grant.boundary.origin_side.account}"
            missing.append(MissingGrant(grant, where=where, passes_one_reply=True))
        elif outcome == BLOCKED and spare and (need.purpose, grant.boundary) in working:
            turned = "on, as it is by default from 2.16" if need.form == "v2" else "off"
            warnings.append(
                f"{grant.subject} does not cross ({grant.where}). This works today, but will stop when "
                f"{ACK_FC_FLAG} is turned {turned}."
            )
        elif outcome == BLOCKED and not spare:
            missing.append(MissingGrant(grant, needed=need.purpose != "delete"))
            if need.purpose == "delete":
                warnings.append(f"{grant.subject} does not cross ({grant.where}). {need.symptom}")
    silent = tuple(grant for grant, outcome in results if outcome in (SILENT, DARK))
    dark = next((str(grant.boundary.leaf) for grant, outcome in results if outcome == DARK), "")
    return ProbeResult(tuple(missing), tuple(warnings), frozenset(unproven), silent=silent, black_hole=dark)


def describe(missing: MissingGrant) -> str:
    entry = missing.as_report()
    if missing.passes_one_reply:
        return f"only the first reply to {entry['subject']} comes back (there is no {entry['where']})"
    return f"the {entry['purpose'].replace('_', ' ')} subject {entry['subject']} does not cross ({entry['where']})"


def describe_all(missing: Iterable[MissingGrant]) -> str:
    """One sentence for several missing grants."""
    clauses = " and ".join(map(describe, missing))
    return f"{clauses[:1].upper()}{clauses[1:]}."


def describe_disconnection(probed: ProbeResult) -> str:
    return f"Leaf {probed.disconnected} is not connected to its hub. {probed.refusal}".strip()


def describe_silence(probed: ProbeResult) -> str:
    if probed.black_hole:
        return f"Leaf {probed.black_hole} counts as connected, but no probe comes through it in either direction."
    subjects = listing(dict.fromkeys(grant.subject for grant in probed.silent), 3)
    return f"No probe has come through for {subjects}, and nothing shows whether it is held up or not granted."
