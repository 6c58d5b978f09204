"""One seeded life of a standby or a backed-up link: its events, and an operator who follows the runs' advice."""

import contextlib
import json
import random
import time
from collections import Counter

from tests.support.recovery.contents import stream_info
from tests.support.recovery.judge import Judge, spans
from tests.support.recovery.runs import consents_asked, run_once, run_twice
from tests.support.recovery.settings import draw
from tests.support.recovery.sites import TwoSites
from tests.support.recovery.traffic import Neighbour, Reader, Writer
from tests.support.recovery.verdicts import check_neighbour, check_verify, copy_catches_up, holds_within

# In seconds. The second outlasts the lease of a killed run.
DRAIN_TIMEOUT, PATIENT_TIMEOUT = 5, 25
MOST_DEPLOYS = 8


class RecoveryLife:
    """`run` raises an AssertionError at the first thing that is wrong. `log` then tells the whole story."""

    def __init__(self, directory, seed):
        self.settings = settings = draw(seed)
        self.log = [str(settings)]
        self.counts = Counter({f"seeds on {settings.origin.version}": 1, f"seeds of {settings.kind}": 1})
        self.counts[f"seeds with a {settings.mode}"] += 1
        self.counts["seeds with a cluster"] += settings.origin.nodes + settings.copy.nodes > 2
        self.sites = TwoSites(directory, settings)
        self.wires = self.sites.wires()
        self.writer = Writer(settings, self.sites.wires())
        self.reader = Reader(settings, self.sites.wires())
        self.neighbour = Neighbour(self.sites.wire(settings.origin.site))
        self.judge = Judge(settings, self.writer, self.wires, self.sites.down)
        self.was_wiped = False
        self._rng = random.Random(f"events {seed}")
        self._started = time.monotonic()
        # By site, the messages that its newest backup must hold.
        self._saved = {}

    def run(self):
        self.sites.start()
        self._deploy_until_complete(mishaps=False)
        for application in (self.writer, self.reader, self.neighbour):
            application.start()
        self._write(self.sites.primary)
        self._back_up()
        self._write(self.sites.primary, most=150)
        if self._rng.random() < 0.5:
            check_verify(self)
        for event in self.settings.events:
            self.note(f"EVENT {event}")
            self.counts[f"event: {event}"] += 1
            getattr(self, f"_{event}")()
            self._write(self.sites.primary)
        self._deploy_until_complete(mishaps=False)
        check_verify(self)
        self.writer.stop()
        self.judge.look()
        self._check_consumer()
        check_neighbour(self)
        for application in (self.writer, self.reader, self.neighbour):
            assert not application.error, application.error
        assert len(self.writer.acknowledged) >= 20, "the writer got too little acknowledged to judge anything"

    def close(self):
        for application in (self.writer, self.reader, self.neighbour):
            application.stop()
        for wire in self.wires.values():
            wire.close()
        self.sites.close()
        self.counts.update(self.judge.counts)
        self.counts["messages acknowledged"] = len(self.writer.acknowledged)

    def note(self, text):
        self.log.append(f"{time.monotonic() - self._started:6.1f} s  {text}")

    @property
    def standby(self):
        return self.settings.other(self.sites.primary)

    # The events

    def _switch(self):
        """Make the standby the primary while both sites are up."""
        copy_catches_up(self, timeout=3)
        self._declare_primary(self.standby)
        if self._rng.random() < 0.3:
            # Consent to recreate the old primary is no consent to lose what its standby lacks.
            self._consent({"recreate"})
        self._deploy_until_complete()

    def _outage(self):
        """Lose the primary's site with unsent messages, fail over, and let it come back and take some more."""
        old = self.sites.primary
        copy_catches_up(self, timeout=3)
        self.sites.cut()
        unsent = self._write(old, most=60)
        with self.writer.paused:
            self.judge.look()
            self.note(f"stop {old}")
            self.sites.stop_site(old)
        self._declare_primary(self.standby)
        self._deploy_until_complete()
        if unsent and "id" in self.settings.headers:
            self.note(f"send {unsent[-1].number} again, as if its acknowledgement had been lost")
            with self.writer.paused:
                self.writer.send(self.sites.primary, unsent[-1])
        self._write(self.sites.primary, most=60)
        self.note(f"start {old}")
        self.sites.start_site(old)
        self.sites.mend()
        if self._rng.random() < 0.6:
            self._write(old, most=60)
        self._deploy_until_complete()

    def _split(self):
        """Cut the leaf connection while both sites stay up. A standby is told to take over meanwhile."""
        self.sites.cut()
        self._write(self.sites.primary)
        if self.settings.mode == "standby":
            self._declare_primary(self.standby)
        self._deploy()
        self._write(self.sites.primary, most=30)
        self.note("mend the leaf connection")
        self.sites.mend()
        self._deploy_until_complete()

    def _purge(self):
        """Purge some or all of the primary's messages by hand."""
        site = self.sites.primary
        with self.writer.paused:
            self.judge.look()
            if messages := self.judge.ends[site].messages:
                below = self._rng.choice([messages[-1], self._rng.choice(messages)]).sequence + 1
                self.note(f"purge {site} below sequence {below}")
                body = json.dumps({"seq": below}).encode()
                answer = self.wires[site].request(f"$JS.API.STREAM.PURGE.{self.settings.stream}", body, timeout=30)
                assert answer.get("success"), answer
                self.judge.after_purge(site, below)
                self.judge.look()

    def _wipe(self):
        """Give one site empty disks. A lost primary is restored from its backup, or its standby takes over."""
        site = self._rng.choice(sorted(self.settings.ends))
        restores = self.settings.mode != "standby" or self._rng.random() < 0.3
        if restores and site == self.sites.primary:
            self._back_up()
            self._write(site, most=30)
        with self.writer.paused:
            self.judge.look()
            self.note(f"wipe {site}")
            self.sites.wipe_site(site)
            self.was_wiped = True
            self.judge.after_wipe(site)
        self.sites.mend()
        if restores and site == self.sites.primary:
            self._restore_end(site)
        self._deploy_until_complete()

    def _replace_live_node(self, may_die=False):
        """Replace a node of the end that is a cluster. Its first node stays, since the applications use it."""
        site = next(site for site, end in self.settings.ends.items() if end.nodes > 1)
        old = self._rng.choice(self.sites.nodes[site][1:])
        self.judge.look()
        if may_die and not self.sites.holds_something_alone(old):
            self.note(f"kill {old}")
            self.sites.kill(old)
        self.sites.add_node_in_place_of(site, old)
        for attempt in range(MOST_DEPLOYS):
            outcomes = self._perform(f"remove {old}", lambda: self.sites.remove_node(site, old), mishaps=attempt < 2)
            refusal = " ".join(text for outcome in outcomes for text in outcome.refusals)
            if any(outcome.is_complete for outcome in outcomes):
                break
            assert not refusal or "cannot stop its server" in refusal, refusal
            if refusal:
                self.note(f"stop {old}")
                self.sites.kill(old)
        else:
            raise AssertionError(f"{old} was not removed in {MOST_DEPLOYS} runs")
        self.sites.mend()
        self.judge.look()
        self._deploy_until_complete(mishaps=False)

    def _replace_dead_node(self):
        self._replace_live_node(may_die=True)

    def _checkpoint(self):
        self.sites.checkpoint()

    def _back_up(self):
        """Back up both ends under the running writer. What an end holds before and after must be in its backup."""
        self.judge.look()
        before = self.judge.ends
        self.sites.back_up(*map(self.sites.address, self.settings.ends))
        self.judge.look()
        for site, contents in self.judge.ends.items():
            earlier = set(before[site].numbers)
            self._saved[site] = [message for message in contents.messages if message.number in earlier]
            self.note(f"back up {site}: {spans({message.number for message in self._saved[site]})}")

    def _restore(self):
        """Put one end back to a backup, which is a new one or as old as the life."""
        if self._rng.random() < 0.6:
            self._back_up()
            self._write(self.sites.primary, most=60)
        self._restore_end(self._rng.choice([self.sites.primary, self.sites.primary, self.standby]))
        self._deploy_until_complete(mishaps=False)

    # What the operator does

    def _write(self, site, most=100):
        stored = self.writer.burst(site, self._rng.randint(10, most))
        self.note(f"write at {site}: {spans({message.number for message in stored})}")
        return stored

    def _declare_primary(self, site):
        self.note(f"declare {site} the primary")
        self.sites.primary = site

    def _deploy_until_complete(self, mishaps=True):
        """Deploy, and answer each refusal as an operator could: give consent, lift the limits, or switch back."""
        lifts_first = self._rng.random() < 0.3
        has_lifted = False
        is_patient = not mishaps
        for attempt in range(MOST_DEPLOYS):
            outcomes = self._deploy(mishaps and attempt < 2, is_patient)
            if any(outcome.is_complete for outcome in outcomes) and len(outcomes) == 1:
                break
            is_patient = True
            if len(outcomes) > 1 or outcomes[0].was_killed:
                continue
            refusal = " ".join(outcomes[0].refusals)
            # This operator lifts a limit rather than let it cut messages off.
            wanted = consents_asked(refusal) - self.sites.consents(self.standby) - {"truncate"}
            if not self.judge.ends[self.sites.primary].config and self.settings.mode == "standby":
                self._declare_primary(self.standby)
            elif "cannot be moved" in refusal:
                # The mirror has passed over messages for which it had no room.
                self._lift_limits()
                has_lifted = True
                self._delete_standby()
            elif wanted and (has_lifted or not lifts_first):
                self._consent(wanted)
            elif not has_lifted:
                self._lift_limits()
                has_lifted = True
            elif self.settings.mode == "standby" and self.judge.ends[self.sites.primary].is_mirror:
                self._declare_primary(self.standby)
        else:
            raise AssertionError(f"{MOST_DEPLOYS} deploys found no way on")
        self.sites.withdraw_consent()
        self.judge.check_primary(self.sites.primary)
        for site in self.settings.ends.keys() - self.sites.down:
            names = self.wires[site].request("$JS.API.STREAM.NAMES", timeout=30)["streams"] or []
            left = [name for name in names if name.startswith("_LEAFWRIGHT_")]
            assert not left, f"a complete deploy left {left} at {site}"

    def _delete_standby(self):
        with self.writer.paused:
            self.judge.look()
            self.note(f"delete the standby at {self.standby}")
            self.wires[self.standby].request(f"$JS.API.STREAM.DELETE.{self.settings.stream}", timeout=30)
            self.judge.after_wipe(self.standby)

    def _consent(self, words):
        self.note(f"consent to {' and '.join(sorted(words))} for {self.standby}")
        self.sites.consent(self.standby, words)

    def _lift_limits(self):
        self.note("lift the limits of both ends")
        self.sites.lift_limits()

    def _deploy(self, mishaps=True, is_patient=False):
        """Check, deploy and judge. Return the outcome of each run, since two may have run at once."""
        timeout = PATIENT_TIMEOUT if is_patient and not self._is_blocked() else DRAIN_TIMEOUT
        consents = self.sites.consents(self.standby)
        with self._writer_may_pause():
            self._look()
            plan = run_once(self.sites, lambda: self.sites.converge(check_mode=True))
            self.note(f"check {plan}")
            outcomes = self._perform("deploy", lambda: self.sites.converge(drain_timeout=timeout), mishaps)
            self.judge.after_deploy(plan, outcomes, consents)
        return outcomes

    def _restore_end(self, site):
        """Restore one end with consent. A restore that is killed is followed by a deploy, and is then run again."""
        address = self.sites.address(site)
        self.sites.consent(site, {"recreate"})

        def restore():
            try:
                return self.sites.restore(address)
            except AssertionError:
                # The deploy that follows the restore was left unfinished. The next deploy is judged for that.
                return self.sites.restore(address, check_mode=True)

        with self._writer_may_pause():
            self._look()
            plan = run_once(self.sites, lambda: self.sites.restore(address, check_mode=True))
            self.note(f"check the restore of {site} {plan}")
            outcomes = self._perform("restore", restore, mishaps=True)
            if outcomes[0].was_killed:
                self._work_on_after_killed_restore(site)
            if plan.is_complete and not any(outcome.is_complete for outcome in outcomes):
                outcomes = self._restore_again(restore)
            self.sites.withdraw_consent()
            if plan.changes and plan.is_complete:
                self.judge.after_restore(site, self._saved[site], plan, is_primary=site == self.sites.primary)
                self.counts["restores"] += 1
            else:
                self.judge.look()

    def _work_on_after_killed_restore(self, site):
        """Run the routine jobs. If the restore has closed or deleted the stream, none of them may pass."""
        before = self.judge.ends[site].config
        now = (stream_info(self.wires[site], self.settings.stream) or {}).get("config", {})
        is_unfinished = bool(before) and (not now or now.get("subjects") != before.get("subjects"))
        (deploy,) = self._perform("deploy", self.sites.converge, mishaps=False)
        if is_unfinished:
            self.counts["unfinished restores"] += 1
            assert not deploy.is_complete, f"a deploy passed while the restore of {site} was unfinished"
            assert not self.sites.backup_passes(site), f"a backup passed while the restore of {site} was unfinished"
            assert not self.sites.verify_passes(), f"verify passed while the restore of {site} was unfinished"

    def _restore_again(self, restore):
        """Repeat a restore until the lease of a killed run has expired."""
        deadline = time.monotonic() + PATIENT_TIMEOUT
        while not (outcomes := self._perform("restore", restore, mishaps=False))[0].is_complete:
            assert time.monotonic() < deadline, "a restore that passed its check cannot be completed"
            time.sleep(3)
        return outcomes

    def _perform(self, name, work, mishaps):
        """Run the work as it is, or with a drawn mishap: a kill, or a second run at the same time."""
        mishap = self._rng.choice(["", "", "", "kill", "twice"]) if mishaps else ""
        rounds = self._rng.randint(2, self._rng.choice([15, 45]))
        if mishap == "twice":
            outcomes = run_twice(self.sites, work)
            self.counts["event: two runs at once"] += 1
        else:
            outcomes = [run_once(self.sites, work, rounds if mishap == "kill" else None)]
        for outcome in outcomes:
            how = {"": "", "kill": f" (to be killed after {rounds} rounds)", "twice": " (one of two)"}[mishap]
            self.note(f"{name}{how} {outcome}")
            self.counts.update({"runs": 1, "event: a killed run": outcome.was_killed})
            self.counts["refusals"] += bool(outcome.refusals)
        return outcomes

    def _writer_may_pause(self):
        """Pause the writer for some runs, since only then can a count be held to the exact number."""
        if self._rng.random() < 0.4:
            self.note("the writer pauses for the next run")
            return self.writer.paused
        return contextlib.nullcontext()

    def _look(self):
        self.judge.look()
        for site, contents in self.judge.ends.items():
            role = "mirror" if contents.is_mirror else "stream" if contents.config else "nothing"
            self.note(f"{site} has {role}: {spans(set(contents.numbers))}")

    def _is_blocked(self):
        """Tell whether a mirror's limits may keep it from ever catching up, so that waiting is of no use."""
        for site in self.settings.ends.keys() - self.sites.down:
            config = (stream_info(self.wires[site], self.settings.stream) or {}).get("config", {})
            can_fill = config.get("discard") == "new" and max(config["max_msgs"], config["max_bytes"]) > 0
            if config.get("mirror") and (can_fill or config.get("max_msg_size", -1) > 0):
                return True
        return False

    def _check_consumer(self):
        due = self.judge.due_to_consumer(self.sites.primary)
        holds_within(lambda: due <= set(self.reader.seen), timeout=30)
        unseen = due - set(self.reader.seen)
        assert not unseen, f"the consumer never got messages that the primary holds: {spans(unseen)}"
        self.counts["messages consumed again"] = len(self.reader.seen) - len(set(self.reader.seen))
