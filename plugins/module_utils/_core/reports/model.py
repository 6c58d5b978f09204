"""The report of a verification. Its JSON is a stored format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..base.errors import listing
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.model import Link, Wiring
from ..topology.objects import Stream
from ..verify.diagnosis import describe_all, describe_silence
from ..verify.evidence import Judgement, ProbeResult

FORMAT = 1
_BUCKET = re.compile(r"[\w-]+/[^\s/]+/(KV|OBJ)_[\w-]+")


@dataclass(frozen=True)
class VerifyReport:
    """What a verification found. Each entry is already in the form that the JSON gives it."""

    links: Sequence[JSON] = ()
    readers: Sequence[JSON] = ()
    # The sites that did not answer, and the links that have an end outside the run.
    unreachable: Sequence[JSON] = ()
    skipped: Sequence[JSON] = ()
    topology: str = ""
    # Why the run ended before it could verify anything.
    error: str = ""

    @classmethod
    def from_json(cls, report: JSON) -> VerifyReport:
        return cls(**{key: value for key, value in report.items() if key in cls.__dataclass_fields__})

    def as_json(self) -> JSON:
        if self.error:
            return {"format": FORMAT, "ok": False, "error": self.error, "links": list(self.links)}
        sections = {name: list(getattr(self, name)) for name in ("links", "readers", "unreachable", "skipped")}
        return {"format": FORMAT, "ok": self.ok, "topology": self.topology, **sections}

    @property
    def ok(self) -> bool:
        return not (self.error or self.failure)

    @property
    def failure(self) -> str:
        """One line that names the links, readers and sites that failed. It is empty if none did."""
        parts = []
        for noun, key, entries in (
            ("link", "name", self.links),
            ("reader", "reader", self.readers),
            ("site", "site", self.unreachable),
        ):
            if names := dict.fromkeys(entry[key] for entry in entries if not entry["ok"]):
                parts.append(f"{noun}{'s' if len(names) > 1 else ''} {listing(names)}")
        return f"Verification failed for {' and for '.join(parts)}." if parts else ""

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """Each warning once, with the name of its link or reader."""
        entries = (*self.links, *self.readers)
        named = (
            (entry.get("name") or entry["reader"], text) for entry in entries for text in entry.get("warnings", ())
        )
        return list(dict.fromkeys(named))

    def for_people(self, streams: Iterable[Stream]) -> VerifyReport:
        """People know a bucket by its own name, and not by its stream's."""
        declared = {str(stream.address): str(stream.declared_address) for stream in streams if stream.bucket}

        def renamed(entry: JSON) -> JSON:
            texts = {key: entry[key] for key in ("from", "to", "reads", "reason") if key in entry}
            return {**entry, **{k: _BUCKET.sub(lambda m: declared.get(m[0], m[0]), text) for k, text in texts.items()}}

        return replace(
            self,
            links=list(map(renamed, self.links)),
            readers=list(map(renamed, self.readers)),
            skipped=list(map(renamed, self.skipped)),
        )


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
        "compared": judgement.compared,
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
    faults += [describe_all(missing)] if missing else []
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


def skipped_entry(link: Link) -> JSON:
    reason = (
        "Its copy mirrors a standby, so it waits for the failback." if link.suspended else "An end is outside this run."
    )
    return {"name": link.name, "from": str(link.origin), "to": str(link.copy), "reason": reason}
