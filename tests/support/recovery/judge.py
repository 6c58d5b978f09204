"""Account for every acknowledged message of a seeded life. This shares no code with the collection.

The judge reads both ends before and after everything that happens. A message may leave for three reasons only:

- the limits that the seed drew for a stream drop it;
- an event destroys it: a purge, or a wiped disk that had the only copy;
- a run had consent, and its check mode named the loss beforehand with the right count.

The writer may go on between a check and its run. The count may then be off by what those new messages can push out.
"""

from collections import Counter

from tests.support.recovery.contents import Contents, Stored, dropped_by_limits, read, stored_bytes
from tests.support.recovery.runs import consents_asked, counts_in
from tests.support.recovery.settings import LIMITS

_SMALLEST_BYTES = 50


def spans(numbers):
    """Describe numbers in short, as in `3 (1-2, 7)`."""
    runs = []
    for number in sorted(numbers):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return f"{len(numbers)} ({', '.join(texts[:8])}{', ...' if len(texts) > 8 else ''})" if numbers else "0"


class Judge:
    """`ends` has what each site held at the last look. `down` is the caller's set of the sites that are stopped."""

    def __init__(self, settings, writer, wires, down):
        self.ends = {site: Contents() for site in settings.ends}
        self.counts = Counter()
        # The acknowledged messages that have no reason to be gone.
        self.owed = set()
        # Those of them that the primary need not hold: its limits dropped them, or it went back to a backup.
        self._only_in_copy = set()
        self._purged = set()
        self._settings = settings
        self._writer = writer
        self._wires = wires
        self._down = down
        self._acknowledgements = 0
        # What the ends held at the look before the last, and what each has acknowledged between the two.
        self._before = self.ends
        self._new = {}
        self._ever_held = {site: set() for site in settings.ends}

    def look(self):
        """Require that only limits have removed messages since the last look."""
        self._read()
        lost = self._write_off_gone()
        assert not lost, f"messages are gone, with no run and no limit to explain it: {spans(lost)}"

    def after_purge(self, site, below):
        """Excuse the messages that a purge of the sequences below this one removed."""
        purged = {message.number for message in self.ends[site].messages if message.sequence < below}
        self.counts["purged"] += len(purged & self.owed)
        self.owed -= purged
        self._purged |= purged

    def after_wipe(self, site):
        """Excuse the messages whose only copy was on this site's disks. The writer was paused since the last look."""
        wiped = set(self.ends[site].numbers)
        self.ends = {**self.ends, site: Contents()}
        self._read()
        lost = (wiped & self.owed) - self._held()
        self.counts["wiped"] += len(lost)
        self.owed -= lost
        assert not self._write_off_gone(), "messages are gone at the end that was not wiped"

    def after_deploy(self, plan, outcomes, consents):
        """Judge deploys, given what their check mode said. The last look was before that check."""
        self._read()
        replaced = [site for site in self.ends if self._before[site].is_plain and not self.ends[site].is_plain]
        for site in self.ends:
            # These can have arrived with a tail, and have been dropped by this end's limits before this look.
            self._ever_held[site] |= self._dropped(site, self._had(self._settings.other(site)))
        lost = self._write_off_gone(replaced)
        most = len(lost)
        pushed_out = 0
        for site in replaced:
            survivor = self._settings.other(site)
            most = len(self._had(site) - set(self.ends[survivor].numbers))
            # These may have been at the surviving end when the other was deleted, and have made room since.
            pushed_out = min(len(lost & self._dropped(survivor, lost)), self._drift(survivor))
        drift = max(self._drift(site) for site in self.ends)
        unsafe = len(lost) - pushed_out
        assert unsafe <= 0 or "recreate" in consents, f"a deploy without consent destroyed messages: {spans(lost)}"
        # A switch loses what the standby lacks. A rejoin, with both ends plain, hands over all that is not there yet.
        if self._settings.kind == "stream" and not any(contents.is_mirror for contents in self._before.values()):
            for site in replaced:
                survivor = self._settings.other(site)
                never_there = lost - self._ever_held[survivor]
                assert not never_there, f"a rejoin dropped messages of a plain stream: {spans(never_there)}"
        if lost or replaced:
            self._check_count(plan, lost, unsafe, most + drift)
        self._check_refusals([plan, *outcomes], drift)
        self._check_newer_values_won()
        self._check_returns_were_told([plan, *outcomes])

    def after_restore(self, site, saved, plan, is_primary):
        """Judge a restore of one end. `saved` has the messages that the backup must hold."""
        self._read()
        now = self.ends[site]
        kept = {message.number for message in saved}
        later = [message for message in now.messages if message.number not in kept]
        later += self._as_stored({number for new in self._new.values() for number in new} - set(now.numbers))
        missing = kept - set(now.numbers) - dropped_by_limits(self._drawn(site), [*saved, *later])
        assert not missing, f"the restored stream lacks messages that it held during its backup: {spans(missing)}"
        removed = (self._had(site) & self.owed) - set(now.numbers) - self._dropped(site, is_replaced=True) - kept
        lost = self._write_off_gone([site]) - kept
        if is_primary:
            lost |= removed
            self._only_in_copy |= self.owed - set(now.numbers)
        drift = sum(map(len, self._new.values()))
        self._check_count(plan, lost, len(lost) - drift, len(self._had(site) - kept) + drift)
        self._purged -= set(now.numbers)

    def check_primary(self, site):
        """Require that a complete deploy left every owed message at the primary, and nothing that nobody sent."""
        primary = self.ends[site]
        assert primary.is_plain, f"a complete deploy left no primary at {site}"
        out_of_reach = {number for stopped in self._down for number in self.ends[stopped].numbers}
        missing = self.owed - self._only_in_copy - out_of_reach - set(primary.numbers)
        assert not missing, f"a complete deploy left messages out of the primary at {site}: {spans(missing)}"
        strays = [(message.sequence, message.subject) for message in primary.messages if message.number is None]
        assert not strays, f"the primary holds {len(strays)} messages that nobody sent, such as {strays[0]}"

    def due_to_consumer(self, site):
        return (set(self.ends[site].numbers) & self.owed) - self._only_in_copy

    def holes(self, primary):
        """Return what the primary holds and its copy has passed over, unless the copy's limits explain that."""
        site = self._settings.other(primary)
        copied = set(self.ends[site].numbers)
        messages = self.ends[primary].messages
        shared = [index for index, message in enumerate(messages) if message.number in copied]
        if not shared:
            return set()
        between = {message.number for message in messages[shared[0] : shared[-1]]}
        everything = self._as_stored({number for _site, number in self._writer.acknowledged})
        dropped = dropped_by_limits(self._drawn(site), messages) | dropped_by_limits(self._drawn(site), everything)
        return between - copied - dropped

    def _read(self):
        with self._writer.paused:
            self._before = self.ends
            self.ends = {
                site: contents if site in self._down else read(self._wires[site], self._settings.stream)
                for site, contents in self.ends.items()
            }
            new = self._writer.acknowledged[self._acknowledgements :]
            self._acknowledgements += len(new)
        self._new = {site: [number for at, number in new if at == site] for site in self.ends}
        self.owed |= {number for _site, number in new}
        for site, contents in self.ends.items():
            # An end has stored what it acknowledged, even if its limits have dropped that before this look.
            self._ever_held[site].update(contents.numbers, self._new[site])
            doubled = {number for number, times in Counter(contents.numbers).items() if times > 1}
            assert not doubled, f"{site} holds messages twice: {spans(doubled)}"
            for message in contents.messages:
                self._check_intact(site, message)

    def _check_intact(self, site, stored):
        if stored.number is None:
            return
        sent = self._writer.sent[stored.number]
        assert (stored.subject, stored.payload) == (sent.subject, sent.payload), f"{site} has {stored} for {sent}"
        # An expectation is about the first arrival alone, and the server itself removes it from copies.
        headers = [pair for pair in sent.headers if not pair[0].startswith("Nats-Expected-")]
        kept = [pair for pair in stored.headers if pair[0] in dict(headers)]
        by_name = sorted(kept, key=lambda pair: pair[0]) == sorted(headers, key=lambda pair: pair[0])
        assert by_name, f"message {sent.number} was sent with the headers {headers}, and {site} has {stored.headers}"

    def _write_off_gone(self, replaced=()):
        """Stop owing the messages that no end holds, and return those that the limits of their ends do not explain."""
        gone = self.owed - self._held()
        lost = set()
        for site in self.ends:
            dropped = self._dropped(site, is_replaced=site in replaced)
            lost |= (gone & self._had(site)) - dropped
            if self._before[site].is_plain or self.ends[site].is_plain:
                # What a mirror holds has passed through its primary, also if the other end had acknowledged it.
                other = self.ends[self._settings.other(site)]
                mirrored = self._dropped(site, other.numbers) if other.is_mirror else set()
                self._only_in_copy |= (dropped | mirrored) - set(self.ends[site].numbers)
        self.counts["dropped by limits"] += len(gone - lost)
        self.owed -= gone
        return lost

    def _held(self):
        return {number for contents in self.ends.values() for number in contents.numbers}

    def _had(self, site):
        """Return what an end held at the look before the last, or has acknowledged since."""
        return {*self._before[site].numbers, *self._new[site]}

    def _dropped(self, site, passed_through=(), is_replaced=False):
        """Return what an end's limits can have dropped between the last two looks.

        A stream that was replaced is only given what it acknowledged itself. `passed_through` are messages of the
        other end that may have come and gone.
        """
        before = self._before[site]
        now = self.ends[site]
        if is_replaced:
            arrived = self._as_stored(set(self._new[site]) - set(before.numbers))
        else:
            unseen = {*self._new[site], *passed_through} - set(before.numbers) - set(now.numbers)
            known = set(before.numbers)
            arrived = [*self._as_stored(unseen), *(one for one in now.messages if one.number not in known)]
        drawn = self._drawn(site)
        dropped = set()
        # A limit counts only while the stream has it, and only with the value that was declared.
        for live in (before.config, now.config):
            limits = {key: value for key, value in drawn.items() if key not in LIMITS or live.get(key) == value}
            if self._settings.kind == "bucket" and live.get("max_msgs_per_subject") == 64:
                limits["max_msgs_per_subject"] = 64
            dropped |= dropped_by_limits(limits, [*before.messages, *arrived])
        return dropped

    def _drawn(self, site):
        return self._settings.ends[site].config

    def _as_stored(self, numbers):
        sent = [self._writer.sent[number] for number in sorted(numbers)]
        return [
            Stored(
                0, one.number, one.subject, one.headers, one.payload, stored_bytes(one.subject, one.size, one.headers)
            )
            for one in sent
        ]

    def _drift(self, site):
        """Return how many messages the writer's new ones can have pushed out of an end."""
        new = self._as_stored({number for numbers in self._new.values() for number in numbers})
        if "max_bytes" in self._drawn(site):
            return sum(message.bytes // _SMALLEST_BYTES + 1 for message in new)
        return len(new)

    def _check_count(self, plan, lost, least, most):
        named = sum(loss.count for loss in plan.losses)
        bounds = {loss.bound for loss in plan.losses}
        slack = named // 10 + 1 if "about" in bounds else 0
        assert named + slack >= least, f"the check named a loss of {named}, and the run destroyed {spans(lost)}"
        if "up to" not in bounds:
            assert named - slack <= most, f"the check named a loss of {named}, and at most {most} were at stake"
        self.counts["named losses"] += bool(named)
        self.counts["messages in named losses"] += len(lost) if named else 0

    def _check_refusals(self, outcomes, drift):
        """Require a number from a refusal that asks for consent. For a switch, it is what the standby lacks."""
        for refusal in (refusal for outcome in outcomes for refusal in outcome.refusals):
            asked = consents_asked(refusal)
            counts = counts_in(refusal)
            assert counts or not asked, f"a refusal gave no number of messages: {refusal}"
            standbys = [site for site in self.ends if self._before[site].is_mirror and self.ends[site].is_mirror]
            if "message_loss" in asked and standbys:
                self._check_shortfall(standbys[0], counts, drift)

    def _check_shortfall(self, standby, counts, drift):
        """Require one of the counts to be what the standby lacks. The standby may have been catching up meanwhile."""
        primary = self._settings.other(standby)
        lacking = [set(ends[primary].numbers) - set(ends[standby].numbers) for ends in (self._before, self.ends)]
        least = len(lacking[0] & lacking[1]) - drift
        most = len(lacking[0] | lacking[1]) + drift
        is_right = any(least <= count <= most for count in counts)
        assert is_right, f"a refusal counted {counts}, and the standby lacks {spans(lacking[1])}"
        self.counts["refusals with the right count"] += 1

    def _check_newer_values_won(self):
        if self._settings.kind == "stream":
            return
        for site, now in self.ends.items():
            before = self._before[site]
            if not (before.is_plain and now.is_plain):
                continue
            had = self._had(site)
            newest = {self._writer.sent[number].subject: number for number in sorted(had)}
            for subject, number in {one.subject: one.number for one in now.messages if one.number}.items():
                is_stale = number not in had and number < newest.get(subject, 0)
                assert not is_stale, f"at {site}, the old value {number} of {subject} replaced {newest[subject]}"

    def _check_returns_were_told(self, outcomes):
        """Require a count from a run that makes a primary of a standby which still holds purged messages."""
        for site, now in self.ends.items():
            returned = self._purged & set(now.numbers)
            if returned and self._before[site].is_mirror and now.is_plain:
                remarks = " ".join(text for outcome in outcomes for text in outcome.remarks)
                if self._settings.other(site) in self._down:
                    # Only the dead primary knows which messages were purged, so no run can count them.
                    assert "may be back" in remarks or any(outcome.was_killed for outcome in outcomes), remarks
                    self._purged -= returned
                    continue
                # The count includes what the old primary's limits had dropped, and what the standby's drop since.
                old_primary = self._settings.other(site)
                only_at_standby = set(self._before[site].numbers) - set(self._before[old_primary].numbers)
                most = len(only_at_standby) + self._drift(old_primary)
                is_told = any(len(returned) <= count <= most for count in counts_in(remarks))
                assert is_told, f"purged messages came back, and the run did not count them: {spans(returned)}"
                self.counts["purged messages that came back"] += len(returned)
                self._purged -= returned
