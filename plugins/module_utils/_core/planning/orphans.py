"""Tell a sourcing durable whose copy is gone from one whose copy is merely silent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ..jetstream import ownership, sources
from ..jetstream.snapshot import AccountSnapshot
from ..jetstream.warrants import Consent
from ..nats.schema import JSON
from ..topology.objects import Address, Place
from .plan import JetStreamEdit, JetStreamPlan, Phase, Step, Wave


@dataclass(frozen=True)
class Claim:
    """Whom a durable says that it feeds. Ours name a site; the server's own name a domain."""

    account: str
    stream: str
    site: str | None = None
    domain: str | None = None


@dataclass(frozen=True)
class Suspect:
    stream: Address
    name: str
    copy: str
    held_back: int
    is_orphan: bool
    reason: str
    # When its stream was created.
    life: str

    def as_report(self) -> JSON:
        names = {"stream": str(self.stream), "name": self.name, "copy": self.copy}
        return {**names, "held_back": self.held_back, "reason": self.reason}


def suspects(
    place: Place, live: AccountSnapshot, copies_of: Callable[[Claim], AccountSnapshot | None]
) -> Iterator[Suspect]:
    """Every unbound sourcing durable of one account. `copies_of` gives a claimed account's state, if it answered."""
    for stream, consumers in sorted(live.consumers.items()):
        for name, info in sorted(consumers.items()):
            if info["config"].get("ack_policy") != "flow_control" or info.get("push_bound"):
                continue
            claim = _claim(info)
            is_orphan, reason = _judge(stream, info, claim, copies_of(claim) if claim else None)
            # A limits stream keeps its messages whatever its consumers do.
            holds = live.streams[stream]["config"]["retention"] != "limits"
            copy = "/".join(filter(None, (claim.site or claim.domain, claim.account, claim.stream))) if claim else ""
            held = info["num_pending"] + info["num_ack_pending"] if holds else 0
            yield Suspect(Address(*place, stream), name, copy, held, is_orphan, reason, live.streams[stream]["created"])


def removal(orphans: list[Suspect]) -> JetStreamPlan:
    plan = JetStreamPlan()
    for orphan in orphans:
        name = f"{orphan.stream}/{orphan.name}"
        consent = Consent("the deletion of orphans", orphan.life)
        step = Step(f"consumer {name}", f"CONSUMER.DELETE.{orphan.stream.name}.{orphan.name}", warrant=consent)
        plan.add(Wave(Phase.MAKE_ROOM), orphan.stream.place, step)
        plan.changes.append(JetStreamEdit("consumer", name, "delete", orphan.as_report(), {}))
    return plan


def _claim(info: JSON) -> Claim | None:
    metadata = ownership.metadata(info)
    if copy := ownership.address(metadata.get(ownership.COPY, "")):
        return Claim(copy.account, copy.name, site=copy.site)
    found = ownership.managed_copy(info)
    return Claim(found.account, found.name, domain=found.site) if found else None


def _judge(stream: str, info: JSON, claim: Claim | None, copy_account: AccountSnapshot | None) -> tuple[bool, str]:
    if not claim:
        return False, "It does not say which copy it feeds."
    if not copy_account:
        return False, "Its copy's account could not be asked."
    copy = copy_account.streams.get(claim.stream)
    if not copy:
        return True, "Its copy does not exist."
    if any(origin.name == stream for origin in ownership.handovers(copy)):
        return False, "Its copy is in the middle of a hand-over."
    if _reads_through(copy["config"], stream, info["name"] if claim.site else ""):
        return False, "Its copy still has the source, so a grant or a leaf is down."
    return True, "Its copy no longer has this source."


def _reads_through(config: Mapping[str, object], stream: str, durable: str) -> bool:
    return any(source["name"] == stream and sources.durable_of(source) == durable for source in sources.of(config))
