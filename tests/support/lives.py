"""One seeded life of a small estate, with a ledger of every message that is kept apart from the collection's report."""

import random
import time
from collections import Counter
from dataclasses import dataclass

from tests.support.client import LOAD, SIZE
from tests.support.direct import DirectEstate
from tests.support.topologies import hub_and_leaves

VERSIONS = ["2.10.26", "2.11.11", "2.12.8", "2.14.6", "2.14.6", "2.15.1", "2.15.1"]
KINDS = [("ephemeral", "limits"), ("durable", "limits"), ("durable", "workqueue"), ("managed", "workqueue")]
KINDS += [("durable", "interest")]
EVENTS = ["publish"] * 4 + ["wipe", "restore", "cut", "overrun", "purge", "deploy", "slice"] + ["wipe", "restore"]
MOST_MESSAGES = 500


@dataclass
class Sent:
    sequence: int
    # How often its origin had been wiped or restored when it was published.
    life: int
    # Whether it got a number that the copy had already passed, on an origin that someone had put back.
    is_shadowed: bool


class Life:
    def __init__(self, directory, seed):
        rng = self._rng = random.Random(seed)
        self.estate, self.log, self.counts = DirectEstate(directory), [], Counter()
        versions = [rng.choice(VERSIONS)] * 2 if rng.random() < 0.75 else rng.sample(VERSIONS, 2)
        kind, retention = rng.choice(KINDS if min(versions) >= "2.14" else KINDS[:1])
        mode, upward = rng.choice(["source", "source", "mirror"]), rng.random() < 0.6
        self.retention, streams, self.links = retention, {}, {}
        for edge in ("one", "two"):
            self.estate.host(edge, versions[1])
            origin, copy = (f"{edge}/L", "hub/A") if upward else ("hub/A", f"{edge}/L")
            shares_copy = upward and mode == "source"
            link = {"from": f"{origin}/O-{edge}", "to": f"{copy}/{'ALL' if shares_copy else f'C-{edge}'}"}
            self.links[edge] = {**link, "consumer": kind, "mode": mode}
            streams[link["from"]] = {"subjects": [edge], "retention": retention, "max_msgs": MOST_MESSAGES}
            streams[link["to"]] = {}
        self.estate.host("hub", versions[0])
        self.estate.topology = {"sites": hub_and_leaves(), "streams": streams, "links": self.links}
        self.log.append(f"seed {seed}: {kind} {mode} of {retention}, {'up' if upward else 'down'}, {versions}")
        self._clients, self._saved = {}, set()
        self._sent = {name: {} for name in self.links}
        self._lives = dict.fromkeys(self.links, 0)
        # The highest origin sequence that each copy has had, and whether someone has put an end back since a deploy.
        self._reached, self._tampered = dict.fromkeys(self.links, 0), dict.fromkeys(self.links, False)
        self._ever_restored = False

    def run(self):
        self.estate.start()
        self._deploy()
        self._publish()
        for host in self._rng.sample(sorted(self.estate.hosts), 2):
            self.log.append(f"save the disk of {host}")
            self.estate.save_disk(host)
            self._saved.add(host)
        self._publish()
        for event in self._rng.choices(EVENTS, k=self._rng.randint(3, 6)):
            getattr(self, f"_{event}")()
        self._deploy()
        self._judge(self.estate.verify(timeout=90))
        self._publish(LOAD, SIZE)
        self._judge(self.estate.verify(timeout=90), is_last=True)

    def _client(self, address):
        place = address.rpartition("/")[0]
        if place not in self._clients:
            self._clients[place] = self.estate.client(place)
        return self._clients[place]

    def _info(self, name, end):
        address = self.links[name][end]
        return self._client(address).stream(address.rpartition("/")[2])

    def _numbers(self, name, end):
        address = self.links[name][end]
        stored = self._client(address).stored(address.rpartition("/")[2]) if self._info(name, end) else []
        return [number for _stored, published, number in stored if published == name]

    def _anywhere(self):
        """The origin is read first, since a message leaves it only after it has reached the copy."""
        return {name: {*self._numbers(name, "from"), *self._numbers(name, "to")} for name in self.links}

    def _settle(self):
        """Until nothing has moved for a while. Nothing depends on a link having come back by then."""
        seen, since = None, time.monotonic()
        while time.monotonic() - since < 2.5:
            states = [(self._info(name, end) or {}).get("state") for name in self.links for end in ("from", "to")]
            if states != seen:
                seen, since = states, time.monotonic()
            time.sleep(0.25)
        for name in self.links:
            copied = [self._sent[name][number].sequence for number in self._numbers(name, "to")]
            self._reached[name] = max(copied, default=0)

    def _publish(self, count=None, size=100, settle=True):
        for name, link in self.links.items():
            many = count or self._rng.randint(5, 120)
            if info := self._info(name, "from"):
                first, last = len(self._sent[name]), info["state"]["last_seq"]
                self._client(link["from"]).publish(name, many, size, first)
                for offset in range(many):
                    is_shadowed = self._tampered[name] and last + offset < self._reached[name]
                    self._sent[name][first + offset] = Sent(last + offset + 1, self._lives[name], is_shadowed)
                self.log.append(f"publish {name}: numbers from {first}, sequences {last + 1}-{last + many}")
        if settle:
            self._settle()

    def _replace_disk(self, host, with_old):
        self.log.append(f"{'restore' if with_old else 'wipe'} {host}")
        for place in [place for place in self._clients if place.startswith(host)]:
            self._clients.pop(place).close()
        self.estate.replace_disk(host, with_old)
        self._ever_restored |= with_old
        for name, link in self.links.items():
            self._lives[name] += link["from"].startswith(host)
            self._tampered[name] |= with_old and host in (name, "hub")
        self._settle()

    def _wipe(self):
        self._replace_disk(self._rng.choice(sorted(self.estate.hosts)), with_old=False)

    def _restore(self):
        self._replace_disk(self._rng.choice(sorted(self._saved)), with_old=True)

    def _cut(self, count=None, purge=False):
        edge = self._rng.choice(sorted(self.links))
        self.log.append(f"cut {edge}")
        self.estate.relays[edge].cut()
        self._publish(count, settle=False)
        if purge and self._info(edge, "from"):
            self.log.append(f"purge {edge}")
            self._client(self.links[edge]["from"]).api(f"STREAM.PURGE.O-{edge}")
        self.estate.relays[edge].mend()
        self.estate.wait_for_leaf(edge)
        self._settle()

    def _overrun(self):
        self._cut(MOST_MESSAGES + self._rng.randint(10, 150))

    def _purge(self):
        self._cut(purge=True)

    def _slice(self):
        self._deploy(self._rng.choice([["hub"], ["one"], ["two"], ["hub", "one"], ["hub", "two"]]))

    def _deploy(self, limit=None):
        for edge in self.links:
            self.estate.wait_for_leaf(edge)
        before, shadowed = self._anywhere(), self._shadowed_and_unread()
        done = self.estate.converge(limit)
        self.log.append(f"deploy {limit or 'all'}: {[(c.action, c.name) for c in done.changes]} {done.unfinished}")
        self._settle()
        for name, after in self._anywhere().items():
            # A mirror before 2.14 loses sight of its own messages once its origin is behind it, with no deploy.
            if done.changes:
                assert not before[name] - after - shadowed[name], f"the deploy destroyed messages of {name}"
            is_mended = not limit and not any(f"links.{name}" in text for text in done.unfinished)
            self._tampered[name] &= not is_mended

    def _shadowed_and_unread(self):
        """A source that is not connected yet may come back at any moment, and have its origin drop these."""
        unread = {}
        for name in self.links:
            copy = self._info(name, "to") or {}
            states = [one for one in [copy.get("mirror"), *copy.get("sources", ())] if one]
            is_away = any(not 0 <= one["active"] < 2e9 for one in states if one["name"] == f"O-{name}")
            risky = is_away and self.retention != "limits"
            unread[name] = {number for number, sent in self._sent[name].items() if sent.is_shadowed and risky}
        return unread

    def _judge(self, report, is_last=False):
        for name, link in report.items():
            self.log.append(f"verify {name}: {link['verdict']} {link['history']} {link['reason']} {link['fix']}")
            copied, held, sent = self._numbers(name, "to"), set(self._numbers(name, "from")), self._sent[name]
            missing, doubled = sent.keys() - set(copied), len(copied) - len(set(copied))
            unseen = {number for number in missing - held if self._left_no_trace(name, number, copied)}
            if link["history"] == "whole" and link["ok"]:
                assert (sorted(missing - unseen), doubled) == ([], 0), f"{name} is called whole"
            if not self._ever_restored:
                assert link["ok"], f"nobody put an end of {name} back"
                assert (sorted(missing & held), doubled) == ([], 0), f"{name} skipped or doubled by our doing"
            if not missing and not doubled:
                assert link["history"] in ("whole", "unknown"), f"a false alarm on {name}"
            if link["ok"]:
                assert not missing & held, f"{name} passes, and lacks what its origin holds"
            if is_last:
                self.counts.update({link["history"]: 1, "published": len(sent), "missing": len(missing)})
                self.counts.update({"without a trace": len(unseen), "failing": not link["ok"]})

    def _left_no_trace(self, name, number, copied):
        """It went with its origin's disk before the copy had a later one, or was dropped under a number in use."""
        sent = self._sent[name][number]
        later = (other for other in copied if other > number and self._sent[name][other].life == sent.life)
        return sent.is_shadowed or (sent.life < self._lives[name] and next(later, None) is None)
