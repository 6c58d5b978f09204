"""Probe the grants of many links and readers together."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._client.dispatch import Dispatcher
from .._client.leaf_presence import ConnectedLeaves
from .._client.system import ClosedLeaves, Facts, LeafState
from .._core.grants.expand import Grant, Grants, old_leaves
from .._core.jetstream import sources
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.nats import versions
from .._core.nats.schema import JSON
from .._core.nats.subject_table import GATEWAY_REPLY, LINK_KINDS
from .._core.nats.subjects import SubjectIndex
from .._core.topology.model import Topology, Wiring
from .._core.topology.objects import Address, Place
from .._core.verify.diagnosis import diagnose
from .._core.verify.evidence import ProbeResult
from .._core.verify.leaf_refusals import Refusal, refusal
from .._core.verify.probes import (
    BLOCKED,
    CROSSES,
    DARK,
    ONE_REPLY,
    SILENT,
    UNANSWERED,
    UNCOUNTED,
    UNKNOWN,
    Canary,
    Probe,
    Prober,
    RequestProbe,
)
from .probe_answers import passing_many_answers
from .probe_rounds import ProbeRounds

# A leaf tries again every second or two, and may just have been started or told to reconnect.
_LEAF_PATIENCE = 10


class RouteProber:
    """Tests whether the subjects that links and readers need do cross every boundary on their routes.

    `live` holds the accounts that answered. `guessed_routes` says that the routes are not declared. What is taken for
    an import may then hide a leaf connection, and the other way round.
    """

    def __init__(
        self,
        topology: Topology,
        live: Mapping[Place, AccountSnapshot],
        dispatcher: Dispatcher,
        guessed_routes: bool = False,
    ) -> None:
        self._topology = topology
        self._sites = topology.sites
        self._live = live
        self._dispatcher = dispatcher
        self._guessed = guessed_routes
        self._servers = {place.site: state for place, state in live.items()}
        site_versions = {site: server.version for site, server in self._servers.items()}
        self.grants = Grants(topology, old_leaves(topology, site_versions))
        self._flags: dict[str, JSON] = {}
        self._stored: dict[Place, SubjectIndex[str]] = {}
        self._prober = Prober(dispatcher.once(lambda: f"probe{secrets.token_hex(4)}"), self._domain_of)
        self._rounds = ProbeRounds(dispatcher, self._prober.word)

    def sends_v2(self, site: str) -> bool:
        """Whether a site's servers use the v2 form of their acknowledgement and flow control subjects."""
        return self._flag(site, versions.ACK_FC_FLAG, versions.FEATURE_FLAGS, versions.V2_BY_DEFAULT)

    def probe(self, wirings: Sequence[tuple[Wiring, JSON]]) -> list[ProbeResult]:
        """Probe every grant of these wirings, and return a diagnosis for each wiring.

        Each wiring comes with its source's config, which decides the form of its create request.
        """
        down = self._ask_sites([wiring for wiring, _source in wirings])
        planned = [self._plan_probes(wiring, source, down) for wiring, source in wirings]
        asked = [(grant, probe) for _broken, probes in planned for grant, probe in probes if probe]
        outcomes = self._rounds.run([probe for _grant, probe in asked])
        outcomes.update(self._recheck(asked, outcomes))
        lost = self._lost_leaves(asked, outcomes)
        probed_grants = (grant for _broken, probes in planned for grant, _probe in probes)
        many_answers = passing_many_answers(self._topology, self._dispatcher, probed_grants)
        results = []
        for (wiring, _source), (broken, probes) in zip(wirings, planned):
            found = []
            for grant, outcome in _interpreted(probes, outcomes):
                if grant.boundary.leaf in lost:
                    found.append((grant, DARK))
                else:
                    found.append((grant, _counted(outcome, many_answers.get(grant, True))))
            results.append(broken or diagnose(found, "v2" if self.sends_v2(wiring.origin.site) else "v1"))
        return results

    def _plan_probes(
        self, wiring: Wiring, source: JSON, down: Mapping[Place, Refusal]
    ) -> tuple[ProbeResult | None, list[tuple[Grant, Probe | None]]]:
        """Choose a probe for each grant of a wiring, or None for a grant that cannot be probed.

        Returns the diagnosis of a broken route, if there is one, and the grants with their probes. A broken route gets
        no probes.
        """
        wiring = wiring._replace(narrow_reply=self._flag(wiring.target.site, versions.REPLY_FLAG, versions.REPLY_V2))
        grants = list(self.grants.of(wiring))
        if wiring.kind in LINK_KINDS:
            # A source sends its create request in only one of the two forms.
            unused_form = "bare" if sources.single_filter(source) else "filtered"
            grants = [grant for grant in grants if grant.need.form != unused_form]
        if broken := self._broken_route(wiring, grants, down):
            return broken, []
        return None, [(grant, self._with_clusters(grant, self._probe_for(grant, grants))) for grant in grants]

    def _lost_leaves(self, asked: list[tuple[Grant, Probe]], outcomes: Mapping[Probe, str]) -> set[Place]:
        """Find the leaves that count themselves as connected, while no running node of their hub has the connection.

        The hub then answers every request for such a leaf with "no responders", just as it does for a missing grant.
        """
        hubs: dict[Place, Place] = {}
        crossed = {grant.boundary.leaf for grant, probe in asked if outcomes[probe] == CROSSES}
        if not self._guessed:
            for grant, probe in asked:
                origin_side, copy_side, leaf = grant.boundary
                if not leaf or leaf in crossed or outcomes[probe] == UNKNOWN:
                    continue
                hub = copy_side if leaf == origin_side else origin_side
                if leaf in self._live and hub in self._live:
                    hubs[leaf] = hub
        answers = self._dispatcher.each(dict.fromkeys(sorted(hubs.values()), ConnectedLeaves()))
        return {
            leaf
            for leaf, hub in hubs.items()
            if isinstance(answers[hub], list) and self._live[leaf].server not in answers[hub]
        }

    def _ask_sites(self, wirings: list[Wiring]) -> dict[Place, Refusal]:
        """Learn each site's feature flags. Return the leaves that are not connected, each with any known cause."""
        routes = [self._topology.routes.of(wiring) for wiring in wirings]
        leaves = {step.leaf for route in routes for step in route if step.leaf in self._live and not self._guessed}
        ends = {end.site for wiring in wirings for end in (wiring.origin, wiring.target) if end.site in self._servers}
        systems = {self._sites[site].system for site in ends if self._servers[site].version >= versions.FEATURE_FLAGS}
        work: dict[Place, Any] = {place: LeafState(_LEAF_PATIENCE) for place in sorted(filter(None, leaves))}
        work.update((place, Facts()) for place in sorted(systems) if place in self._dispatcher.endpoints)
        answers = self._dispatcher.each(work)
        for place, answer in answers.items():
            if isinstance(answer, dict) and answer["feature_flags"]:
                self._flags[place.site] = answer["feature_flags"]
        return self._why_disconnected([place for place, answer in answers.items() if answer is False])

    def _why_disconnected(self, leaves: list[Place]) -> dict[Place, Refusal]:
        """Look for the reason why each leaf is not connected, among the connections that it and its hub have closed."""
        ends = {leaf: (self._sites[leaf.site], self._sites[self._sites[leaf.site].hub]) for leaf in leaves}
        sites = (site for pair in ends.values() for site in pair if site.system in self._dispatcher.endpoints)
        answers = self._dispatcher.each({site.system: ClosedLeaves(max(len(site.hosts), 1)) for site in sites})
        closed = {place: answer for place, answer in answers.items() if isinstance(answer, list)}
        return {
            place: refusal(
                leaf.login, self._live[place].server, closed.get(leaf.system, ()), closed.get(hub.system, ())
            )
            for place, (leaf, hub) in ends.items()
        }

    def _flag(
        self, site: str, name: str, since: versions.Version, default_from: versions.Version | None = None
    ) -> bool:
        """Whether a feature flag is on at a site.

        The server's own report decides. Without a system login, the site's declaration decides, or else its version.
        """
        if site in self._flags:
            return bool(self._flags[site].get(name))
        version = self._servers[site].version if site in self._servers else self._sites[site].version
        chosen = self._sites[site].subject_format
        if version and version < since:
            return False
        if chosen == "auto":
            return bool(version and default_from and version >= default_from)
        return chosen == "v2"

    def _domain_of(self, site: str) -> str:
        return self._servers[site].domain if site in self._servers else self._sites[site].domain

    def _broken_route(self, wiring: Wiring, grants: list[Grant], down: Mapping[Place, Refusal]) -> ProbeResult | None:
        """Diagnose a route that nothing can cross, because a leaf is down or the link addresses a wrong domain.

        Naming each missing subject would only hide that cause. Returns None for any other route.
        """
        for grant in grants:
            if (leaf := grant.boundary.leaf) and leaf in down:
                reason, has_expired = down[leaf]
                return ProbeResult(disconnected=str(leaf), refusal=reason, has_expired_creds=has_expired)
        site = self._sites[wiring.origin.site]
        real = self._domain_of(wiring.origin.site)
        if grants and grants[0].boundary.leaf and real != site.domain:
            has = f"the domain {real}" if real else "no domain"
            return ProbeResult(
                wrong_domain=f"The server at {site.name} has {has}, but the link addresses {site.domain}."
            )
        return None

    def _probe_for(self, grant: Grant, siblings: list[Grant]) -> Probe | None:
        """Choose the probe for one grant, or None if the grant cannot be tested without side effects or at all.

        `siblings` are all the grants of the same wiring.
        """
        origin_side, copy_side, _leaf = grant.boundary
        if copy_side not in self._live:
            return None
        if grant.need is GATEWAY_REPLY:
            # Only a real request from the copy's side gets a gateway's prefix on its reply.
            creates = [
                sibling
                for sibling in siblings
                if sibling.need.purpose == "create" and sibling.wiring.kind in LINK_KINDS
            ]
            is_asked = creates and creates[-1].boundary.copy_side in self._live
            return self._prober.question(creates[-1], creates[-1]) if is_asked else None
        by_request = self._guessed and grant.need.purpose not in ("delivery", "flow_control")
        on_two_hosts = origin_side.site != copy_side.site and all(
            map(self._dispatcher.runs_on_host, (origin_side.site, copy_side.site))
        )
        if grant.need.is_acted_on:
            return self._canary_without_a_message(grant) if not on_two_hosts else None
        if origin_side in self._live and not by_request and not on_two_hosts:
            canary = self._prober.canary(grant)
            return canary if canary and not self._would_be_stored(grant, canary.sent, canary.heard) else None
        requests = (
            sibling
            for sibling in siblings
            if sibling.boundary == grant.boundary and sibling.need.purpose in ("create", "reset")
        )
        request = next(requests, None)
        question = self._prober.question(grant, request) if request and grant.wiring.kind in LINK_KINDS else None
        return question if question and not self._would_be_stored(grant, question.subject, question.reply) else None

    def _canary_without_a_message(self, grant: Grant) -> Canary | None:
        """Return a canary that delivers nothing, for a grant on which a real message would be acted on."""
        origin_side, copy_side, leaf = grant.boundary
        canary = self._prober.canary(grant)
        if not leaf:
            return canary if self._live[copy_side].version >= versions.MESSAGE_TRACING else None
        if not canary or origin_side not in self._live:
            return None
        return canary._replace(peer=self._live[leaf].server) if leaf == origin_side else canary

    def _with_clusters(self, grant: Grant, probe: Probe | None) -> Probe | None:
        """Return the probe with the clusters in which it has to be sent and heard.

        In a supercluster, a grant counts in the cluster where its stream is. Another cluster's config may differ.
        """
        origin_side, copy_side, _leaf = grant.boundary
        at_copy = self._cluster_of(grant.wiring.target, probe.sender if isinstance(probe, RequestProbe) else copy_side)
        if not isinstance(probe, Canary):
            return probe and probe._replace(cluster=at_copy)
        at_origin = self._cluster_of(grant.wiring.origin, origin_side)
        sender = at_copy if probe.sender == copy_side else at_origin
        receiver = at_copy if probe.receiver == copy_side else at_origin
        return probe._replace(clusters=(sender, receiver)) if sender or receiver else probe

    def _cluster_of(self, stream: Address, place: Place) -> str:
        """The cluster in which an account has to be asked for this stream. It is empty if the usual one will do."""
        stream_account = self._live.get(stream.place)
        declared = self._topology.streams.get(stream)
        if not stream_account or not stream_account.cluster or place.site != stream.site:
            return ""
        now = (stream_account.streams.get(stream.name, {}).get("cluster") or {}).get("name")
        cluster = now or (declared and (declared.config.get("placement") or {}).get("cluster"))
        return str(cluster) if cluster and cluster != stream_account.cluster else ""

    def _would_be_stored(self, grant: Grant, *subjects: str) -> bool:
        """Whether a stream in any account on the grant's route would store a message on one of these subjects."""
        route = self._topology.routes.of(grant.wiring)
        for place in {end for boundary in route for end in boundary.sides if end in self._live}:
            if place not in self._stored:
                configs = (info["config"] for info in self._live[place].streams.values())
                self._stored[place] = SubjectIndex(
                    (pattern, config["name"]) for config in configs for pattern in config.get("subjects") or ()
                )
            if any(self._stored[place].covering(subject) for subject in subjects if subject):
                return True
        return False

    def _recheck(self, asked: list[tuple[Grant, Probe]], outcomes: Mapping[Probe, str]) -> dict[Probe, str]:
        """Send the canaries that did not come through a leaf again, and return their new outcomes.

        A slow leaf can delay a canary. So a control follows it: a second message, on a grant that is known to work. A
        canary stays BLOCKED only if the control arrives, or if the sender's own server refuses the request.
        """
        by_leaf: dict[Place, dict[Canary, Grant]] = defaultdict(dict)
        for grant, probe in asked:
            if grant.boundary.leaf and isinstance(probe, Canary) and outcomes[probe] != UNKNOWN:
                by_leaf[grant.boundary.leaf][probe] = grant
        by_leaf = {
            leaf: canaries
            for leaf, canaries in by_leaf.items()
            if any(outcomes[canary] == BLOCKED for canary in canaries)
        }
        unheard = {
            canary: leaf for leaf, canaries in by_leaf.items() for canary in canaries if outcomes[canary] == BLOCKED
        }
        if not unheard:
            return {}
        controls = {}
        requests = {}
        for leaf, canaries in by_leaf.items():
            heard = {canary: grant for canary, grant in canaries.items() if canary not in unheard}
            controls.update(self._controls(leaf, heard) or self._controls(leaf, canaries))
            if not heard:
                requests.update(self._request_probes(canaries))
        again, controlled = self._rounds.run_with_controls([*unheard, *controls, *requests.values()], controls)
        working_leaves = {
            leaf
            for leaf, canaries in by_leaf.items()
            if any(again.get(canary, outcomes[canary]) == CROSSES for canary in canaries)
        }
        found: dict[Probe, str] = {}
        for canary, leaf in unheard.items():
            is_refused = canary in requests and again[requests[canary]] == BLOCKED
            is_proved = again[canary] != BLOCKED or str(leaf) in controlled or is_refused
            if is_proved:
                found[canary] = again[canary]
            elif leaf in working_leaves:
                found[canary] = SILENT
            else:
                found[canary] = DARK
        return found

    def _controls(self, leaf: Place, canaries: Mapping[Canary, Grant]) -> dict[Canary, tuple[str, str]]:
        """Choose the canaries that a control follows: one for each sender, purpose and form.

        Each is returned with its leaf and the control's subject, which is a second subject of the same grant. A subject
        of the JetStream API cannot serve as a control, because the API listens at all times.
        """
        control_prober = replace(self._prober, word=f"{self._prober.word}late", for_controls=True)
        controls = {}
        for canary, grant in canaries.items():
            twin = control_prober.canary(grant)
            if twin and twin.sent != canary.sent and "{api}" not in grant.need.template and not grant.need.is_acted_on:
                controls[canary.sender, grant.need.purpose, grant.need.form] = canary, (str(leaf), twin.sent)
        return dict(controls.values())

    def _request_probes(self, canaries: Mapping[Canary, Grant]) -> dict[Canary, RequestProbe]:
        """Return a request probe for each canary that tests a create or a reset.

        The sender's own server says at once that it will not pass a request on, so that answer needs no control.
        """
        requests = ((canary, grant) for canary, grant in canaries.items() if grant.need.purpose in ("create", "reset"))
        questions = ((canary, self._prober.question(grant, grant)) for canary, grant in requests)
        return {canary: question._replace(cluster=canary.clusters[0]) for canary, question in questions if question}


def _counted(outcome: str, has_enough_answers: bool | None) -> str:
    """Add to the outcome of a request's probe whether as many answers come back as its grant needs."""
    if has_enough_answers is False and outcome != BLOCKED:
        return ONE_REPLY
    if has_enough_answers is None and outcome == CROSSES:
        return UNCOUNTED
    return outcome


def _interpreted(probes: list[tuple[Grant, Probe | None]], outcomes: Mapping[Probe, str]) -> list[tuple[Grant, str]]:
    """Pair each grant with what the outcome of its probe means for that grant.

    One request probe tests both a request and its reply, and its outcome means something different for each.
    """
    results = []
    for grant, probe in probes:
        outcome = outcomes[probe] if probe else UNKNOWN
        if isinstance(probe, RequestProbe) and grant.need.purpose in ("reply", "gateway_reply"):
            # Nobody answers the reset of a durable that does not exist, so that silence proves nothing.
            lost = SILENT if grant.wiring.kind != "durable" else UNKNOWN
            outcome = {BLOCKED: UNKNOWN, UNANSWERED: lost}.get(outcome, outcome)
        elif outcome == UNANSWERED:
            outcome = UNKNOWN
        results.append((grant, outcome))
    return results
