"""The report of a verification. Its JSON is a stored format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..base import units
from ..base.errors import listing
from ..nats import expiry
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.model import Link, Wiring
from ..topology.objects import Place, Stream
from ..verify.diagnosis import describe, describe_all, describe_disconnection, describe_silence
from ..verify.evidence import Judgement, ProbeResult

FORMAT = 1
_SECTIONS = (
    *("links", "readers", "writers", "services", "apps"),
    *("certificates", "unreachable", "skipped", "sites", "storage"),
)
# A writer or a caller is shown as granted only if none of these is unproven. An app's own permissions count too.
ESSENTIAL = frozenset(("request", "write", "inbox", "many_answers"))
_BUCKET = re.compile(r"[\w-]+/[^\s/]+/(KV|OBJ)_[\w-]+")


class Application(NamedTuple):
    """An entry of the readers, writers or services: which account has which role toward what."""

    role: str
    account: str
    toward: str
    entry: JSON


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
    writers: Sequence[JSON] = ()
    services: Sequence[JSON] = ()
    certificates: Sequence[JSON] = ()
    # When the verification ended, and how long it took.
    time: str = ""
    seconds: float = 0
    # The streams whose restore has not finished.
    unfinished: Sequence[JSON] = ()
    # The leaves that are connected with creds that end some day.
    creds: Sequence[JSON] = ()
    # Each site's nodes and replicas, and how full its stores, disks and accounts are.
    sites: Sequence[JSON] = ()
    storage: Sequence[JSON] = ()
    # Each app, at each account that it logs in to.
    apps: Sequence[JSON] = ()

    @classmethod
    def from_json(cls, report: JSON) -> VerifyReport:
        return cls(**{key: value for key, value in report.items() if key in cls.__dataclass_fields__})

    def as_json(self) -> JSON:
        heading = {
            "format": FORMAT,
            "ok": self.ok,
            "topology": self.topology,
            "time": self.time,
            "seconds": self.seconds,
        }
        if self.error:
            return {**heading, "error": self.error, "links": list(self.links)}
        sections = {name: list(getattr(self, name)) for name in _SECTIONS}
        if self.unfinished:
            sections["unfinished"] = list(self.unfinished)
        if self.creds:
            sections["creds"] = list(self.creds)
        return {**heading, **sections}

    @property
    def ok(self) -> bool:
        return not (self.error or self.failure)

    @property
    def failure(self) -> str:
        """One line that names the links, applications, sites and restores that failed. It is empty if none did."""
        parts = []
        for noun, key, entries in (
            ("link", "name", self.links),
            ("reader", "reader", self.readers),
            ("writer", "writer", self.writers),
            ("service", "name", self.services),
            ("app", "name", self.apps),
            ("site", "site", self.unreachable),
        ):
            if names := dict.fromkeys(entry[key] for entry in entries if not entry["ok"]):
                parts.append(f"{noun}{'s' if len(names) > 1 else ''} {listing(names)}")
        sentences = [f"Verification failed for {' and for '.join(parts)}."] if parts else []
        sentences += [site["reason"] for site in self.sites if not site["ok"]]
        return " ".join([*sentences, *(entry["reason"] for entry in self.unfinished)])

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """Each warning once, with the name of its link, application or site."""
        named = [(link["name"], text) for link in self.links for text in link.get("warnings", ())]
        named += [(one.account, text) for one in self.applications for text in one.entry.get("warnings", ())]
        named += [(f"app {app['name']}", text) for app in self.apps for text in app["warnings"]]
        named += [(site["name"], text) for site in self.sites for text in site["warnings"]]
        named += [(usage["site"], usage["warning"]) for usage in self.storage if usage["warning"]]
        for one in (one for one in self.certificates if one["days_left"] < expiry.WARNING_DAYS):
            text = f"The certificate of {one['server']} ends at {one['expires']}, in {one['days_left']} days. Renew it."
            named.append((one["site"], text))
        for one in (one for one in self.creds if one["days_left"] < expiry.WARNING_DAYS):
            whose = f"The creds with which {one['server']} connects account {one['account']} to its hub"
            named.append(
                (one["site"], f"{whose} end at {one['expires']}, in {one['days_left']} days. {expiry.NEW_CREDS}")
            )
        return list(dict.fromkeys(named))

    @property
    def applications(self) -> list[Application]:
        return [
            *(Application("reader", one["reader"], one["reads"], one) for one in self.readers),
            *(Application("writer", one["writer"], one["writes"], one) for one in self.writers),
            *(Application("caller", one["caller"], f"{one['name']} at {one['at']}", one) for one in self.services),
        ]

    def for_people(self, streams: Iterable[Stream]) -> VerifyReport:
        """People know a bucket by its own name, and not by its stream's."""
        declared = {str(stream.address): str(stream.declared_address) for stream in streams if stream.bucket}

        def renamed(entry: JSON) -> JSON:
            texts = {key: entry[key] for key in ("from", "to", "reads", "writes", "reason") if key in entry}
            return {**entry, **{k: _BUCKET.sub(lambda m: declared.get(m[0], m[0]), text) for k, text in texts.items()}}

        return replace(
            self,
            links=list(map(renamed, self.links)),
            readers=list(map(renamed, self.readers)),
            writers=list(map(renamed, self.writers)),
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


def section_of(wiring: Wiring) -> str:
    return {"writer": "writers", "caller": "services"}.get(wiring.kind, "readers")


def application_entry(
    wirings: Sequence[Wiring], probe_results: Sequence[ProbeResult], fault: str, excused: bool
) -> JSON:
    """One account's access to one thing. `fault` is what keeps it out, apart from its grants."""
    wiring, account = wirings[0], str(wirings[0].target.place)
    # Each subject of a service needs the same inbox.
    missing = list({describe(one): one for probed in probe_results for one in probed.missing}.values())
    faults = [fault, *(one.wrong_domain or (one.disconnected and describe_disconnection(one)) for one in probe_results)]
    faults += [describe_all(missing)] if missing else []
    faults += [describe_silence(probed) for probed in probe_results if probed.black_hole]
    reason = next(filter(None, faults), "")
    unproven = sorted({purpose for probed in probe_results for purpose in probed.unproven})
    doubts = [describe_silence(probed) for probed in probe_results if probed.silent and not reason]
    warnings = [warning for probed in probe_results for warning in probed.warnings]
    passed = (
        f"Its grants cross, but no probe could show that for: {', '.join(unproven)}."
        if unproven
        else "Its grants cross."
    )
    entry = {
        "ok": excused or not reason,
        "reason": reason or next(iter(doubts), passed),
        "inbox_prefix": derived_names.inbox_prefix(wiring.target.place),
        "missing": [one.as_report() for one in missing],
        "unproven": unproven,
        "warnings": list(dict.fromkeys([*warnings, *doubts])),
    }
    if wiring.kind == "caller":
        return {"name": wiring.owner, "at": str(wiring.origin.place), "caller": account, **entry}
    if wiring.kind == "writer":
        return {"writes": wiring.owner, "writer": account, "api_prefix": wiring.api_prefix, **entry}
    entry = {"reads": wiring.owner, "reader": account, "api_prefix": wiring.api_prefix, **entry}
    if wiring.consumer == "*":
        return {**entry, "deliver_prefix": wiring.deliver.removesuffix(".>")}
    return {**entry, "may_inspect": any(one.kind == "inspect" for one in wirings)}


def certificate_entry(site: str, server: str, ends: int, now: float) -> JSON:
    return {"site": site, "server": server, **_ending(ends, now)}


def creds_entry(leaf: Place, server: str, ends: int, now: float) -> JSON:
    return {"site": leaf.site, "account": leaf.account, "server": server, **_ending(ends, now)}


def _ending(ends: int, now: float) -> JSON:
    return {"expires": units.time_text(ends), "days_left": expiry.days_left(ends, now)}


def skipped_entry(link: Link) -> JSON:
    reason = (
        "Its copy mirrors a standby, so it waits for the failback." if link.suspended else "An end is outside this run."
    )
    return {"name": link.name, "from": str(link.origin), "to": str(link.copy), "reason": reason}


def state_of_site(site: JSON) -> str:
    """Sum up an entry of `sites` in one word."""
    return str(site["cause"] or ("degraded" if site["reason"] else "healthy"))


def state_of_app(app: JSON) -> str:
    """Sum up an entry of `apps` in one word."""
    if not app["ok"]:
        return "too_wide" if app["excess"] and not app["missing"] else "blocked"
    return "unproven" if {*ESSENTIAL, "permissions"}.intersection(app["unproven"]) else "granted"
