"""The report of a verification, as JSON and as lines for a play's output. The JSON is a stored format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.model import Link, Wiring
from ..topology.objects import BUCKET_PREFIX, Stream
from ..verify.diagnosis import describe, describe_silence
from ..verify.evidence import Judgement, ProbeResult

FORMAT = 1
_BUCKET = re.compile(r"[\w-]+/[^\s/]+/(KV|OBJ)_[\w-]+")


def link_entry(link: Link, judgement: Judgement, ok: bool) -> JSON:
    history = judgement.history
    return {
        "name": link.name,
        "from": str(link.origin),
        "to": str(link.copy),
        "consumer": link.kind,
        "ok": ok,
        "verdict": judgement.verdict,
        "cause": judgement.cause,
        "reason": judgement.reason,
        "fix": judgement.fix,
        "behind": judgement.behind,
        "position": history.position,
        "history": history.kind,
        "skipped": history.skipped,
        "lost": history.lost,
        "doubled": history.doubled,
        "gaps": [gap._asdict() for gap in history.gaps],
        "missing": [one.as_report() for one in judgement.missing],
        "warnings": list(judgement.warnings),
    }


def reader_entry(wirings: Sequence[Wiring], probe_results: Sequence[ProbeResult], fault: str, excused: bool) -> JSON:
    """One reader of one thing. `fault` is what keeps it from reading, apart from its grants."""
    wiring = wirings[0]
    missing = [one for probed in probe_results for one in probed.missing]
    faults = [
        fault,
        *(c.wrong_domain or (c.disconnected and f"Leaf {c.disconnected} is not connected.") for c in probe_results),
    ]
    faults += ["T" + " and ".join(map(describe, missing))[1:] + "."] if missing else []
    faults += [describe_silence(probed) for probed in probe_results if probed.black_hole]
    reason = next(filter(None, faults), "")
    is_unproved = any(probed.silent for probed in probe_results)
    entry = {
        "reads": wiring.owner,
        "reader": str(wiring.target.place),
        "ok": excused or not reason,
        "reason": reason or ("Its probes are held up on a leaf." if is_unproved else "Its grants cross."),
        "api_prefix": wiring.api_prefix,
        "inbox_prefix": derived_names.inbox_prefix(wiring.target.place),
        "missing": [one.as_report() for one in missing],
        "unproven": sorted({purpose for probed in probe_results for purpose in probed.unproven}),
        "warnings": [warning for probed in probe_results for warning in probed.warnings],
    }
    if wiring.consumer == "*":
        return {**entry, "deliver_prefix": wiring.deliver.removesuffix(".>")}
    return {**entry, "may_inspect": any(one.kind == "inspect" for one in wirings)}


def as_declared(report: JSON, buckets: Iterable[Stream]) -> JSON:
    """The report for people, who know a bucket by its own name and not by its stream's."""
    declared = {
        str(one.address): str(one.address._replace(name=one.address.name.removeprefix(BUCKET_PREFIX[one.bucket])))
        for one in buckets
    }

    def renamed(entry: JSON) -> JSON:
        texts = {key: entry[key] for key in ("from", "to", "reads", "reason") if key in entry}
        return {**entry, **{k: _BUCKET.sub(lambda m: declared.get(m[0], m[0]), text) for k, text in texts.items()}}

    sections = (section for section in ("links", "readers", "skipped") if section in report)
    return {**report, **{section: [renamed(entry) for entry in report[section]] for section in sections}}


def lines(report: JSON) -> list[str]:
    rows = [
        (link["name"], link["verdict"], f"{link['from']} -> {link['to']}", _remark(link)) for link in report["links"]
    ]
    for reader in report.get("readers", ()):
        prefixes = f"API prefix {reader['api_prefix']}, inbox prefix {reader['inbox_prefix']}"
        if reader.get("may_inspect") is False:
            prefixes += ". A client that looks its consumer up first, as pull_subscribe does, needs readers_may_inspect"
        state, remark = ("granted", prefixes) if reader["ok"] else ("blocked", reader["reason"])
        rows.append(("(reader)", state, f"{reader['reads']} -> {reader['reader']}", remark))
    rows += [
        (link["name"], "skipped", f"{link['from']} -> {link['to']}", link["reason"])
        for link in report.get("skipped", ())
    ]
    rows += [("(site)", "unreachable", site["site"], site["reason"]) for site in report.get("unreachable", ())]
    return list(_aligned(rows))


def _remark(link: JSON) -> str:
    if link["verdict"] == "caught_up" and not (link.get("lost") or link.get("doubled")):
        return ""
    behind = f"{link['behind']} behind. " if link["behind"] else ""
    return behind + str(link["reason"]) + (f" Fix: {link['fix']}" if link["fix"] else "")


def _aligned(rows: Sequence[tuple[str, ...]]) -> Iterable[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)
