"""Deal probes out to the accounts that send and hear them, and collect each one's outcome."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .._client.canaries import Canaries, Heard, RequestProbes
from .._client.dispatch import Dispatcher, Job, JobFailure
from .._core.topology.objects import Place
from .._core.verify.probes import (
    BLOCKED,
    CROSSES,
    MESSAGE,
    ONE_REPLY,
    UNKNOWN,
    Canary,
    Control,
    Probe,
    Questioned,
    RequestProbe,
)

_CONTROL_SECONDS = 8


class _Client(NamedTuple):
    """One connection that takes part in a round of probes."""

    place: Place
    beside: str
    cluster: str

    def job(self, work: object) -> Job:
        return Job(self.place, work, self.beside, self.cluster)


@dataclass
class _Part:
    """What one connection sends and listens for in a round."""

    send: list[tuple[str, str, bool]] = field(default_factory=list)
    listen: list[tuple[str, str, bool]] = field(default_factory=list)
    controls_sent: list[Control] = field(default_factory=list)
    controls_awaited: list[Control] = field(default_factory=list)
    questioned: list[Questioned] = field(default_factory=list)

    def work(self, patience: float) -> Canaries:
        return Canaries(
            send=tuple(self.send),
            listen=tuple(self.listen),
            controls_sent=tuple(self.controls_sent),
            controls_awaited=tuple(self.controls_awaited),
            patience=patience,
            questioned=tuple(self.questioned),
        )


class ProbeRounds:
    def __init__(self, dispatcher: Dispatcher, word: str) -> None:
        self._dispatcher = dispatcher
        self._word = word
        # A canary keeps its name, so that one which was held up still counts when it arrives in a later round.
        self._names: dict[Canary, str] = {}

    def run(self, probes: Iterable[Probe]) -> dict[Probe, str]:
        return self.run_with_controls(probes, {})[0]

    def run_with_controls(
        self, probes: Iterable[Probe], controls: Mapping[Canary, tuple[str, str]]
    ) -> tuple[dict[Probe, str], set[str]]:
        """Run one round of probes. Return each probe's outcome, and the leaves through which a control came.

        `controls` holds the canaries that a control follows, each with its leaf and the control's subject.
        """
        parts: dict[_Client, _Part] = defaultdict(_Part)
        questions: dict[_Client, list[RequestProbe]] = defaultdict(list)
        canaries: dict[Canary, tuple[_Client, _Client]] = {}
        for probe in dict.fromkeys(probes):
            if isinstance(probe, RequestProbe):
                questions[_Client(probe.sender, "", probe.cluster)].append(probe)
                continue
            beside = next(filter(self._dispatcher.runs_on_host, (probe.sender.site, probe.receiver.site)), "")
            name = self._names.setdefault(probe, f"{self._word}-{len(self._names)}")
            canaries[probe] = (
                _Client(probe.sender, beside, probe.clusters[0]),
                _Client(probe.receiver, beside, probe.clusters[1]),
            )
            sender, receiver = (parts[client] for client in canaries[probe])
            if probe.method == MESSAGE:
                sender.send.append((name, probe.sent, probe.echo))
            else:
                sender.questioned.append(Questioned(name, probe.sent, probe.method, probe.peer))
            receiver.listen.append((name, probe.heard, probe.echo))
            if probe in controls:
                leaf, subject = controls[probe]
                sender.controls_sent.append(Control(leaf, name, subject))
                receiver.controls_awaited.append(Control(leaf, name, subject))
        patience = _CONTROL_SECONDS if controls else 0
        jobs = [client.job(part.work(patience)) for client, part in parts.items()]
        jobs += [client.job(RequestProbes(tuple(asked))) for client, asked in questions.items()]
        results = self._dispatcher.run(jobs) if jobs else []
        reports = {key: result for key, result in zip(parts, results) if isinstance(result, Heard)}
        outcomes = self._outcomes(canaries, reports)
        for asked, answers in zip(questions.values(), results[len(parts) :]):
            outcomes.update(zip(asked, [UNKNOWN] * len(asked) if isinstance(answers, JobFailure) else answers))
        return outcomes, {leaf for report in reports.values() for leaf in report.controlled}

    def _outcomes(
        self, canaries: Mapping[Canary, tuple[_Client, _Client]], reports: Mapping[_Client, Heard]
    ) -> dict[Probe, str]:
        heard = {name for report in reports.values() for name in report.heard}
        echoed = {name for report in reports.values() for name in report.echoed}
        denied = {name for report in reports.values() for name in report.denied}
        outcomes: dict[Probe, str] = {}
        for canary, clients in canaries.items():
            name = self._names[canary]
            if not all(client in reports for client in clients) or name in denied:
                outcomes[canary] = UNKNOWN
            elif name not in heard:
                outcomes[canary] = BLOCKED
            else:
                outcomes[canary] = ONE_REPLY if canary.echo and name not in echoed else CROSSES
        return outcomes
