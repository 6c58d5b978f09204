"""Generated changes, put both to the planner and to a real server."""

import contextlib
import random
import re
from collections import Counter, defaultdict

import nats
import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.client import run
from tests.support.in_process import Modules

VERSIONS = ("2.10.26", "2.11.11", "2.12.8", "2.14.0", "2.14.6", "2.15.1")
ACCOUNT = "accounts { A { jetstream: {max_mem: 64MB, max_file: 1GB}, users: [{user: a}] } }\nno_auth_user: a"
HOUR, MS = 3600 * 10**9, 10**6
CASES = 60
CONSENTS = ["truncate", "recreate", "recopy", "message_loss"]
DURATIONS = (
    *("max_age", "duplicate_window", "subject_delete_marker_ttl", "inactive_threshold", "ack_wait", "backoff"),
    *("idle_heartbeat", "max_expires", "priority_timeout"),
)
SWITCHES = (
    *("discard_new_per_subject", "allow_direct", "mirror_direct", "sealed", "deny_delete", "deny_purge"),
    *("allow_rollup_hdrs", "allow_msg_ttl", "allow_msg_counter", "allow_atomic", "allow_msg_schedules"),
    "allow_batched",
)


def stream_values(name):
    """The values to draw from, in the API's units."""
    origin, durable = f"O{name}", {"name": "d", "deliver_subject": f"to.{name}"}
    copies = [
        {"name": origin},
        {"name": origin, "filter_subject": f"{origin}.a"},
        {"name": origin, "opt_start_seq": 2},
        {"name": origin, "consumer": durable},
        {"name": origin, "consumer": durable, "filter_subject": f"{origin}.a"},
        {"name": origin, "subject_transforms": [{"src": f"{origin}.*", "dest": "x.$1"}]},
        {"name": origin, "subject_transforms": [{"src": f"{origin}.*", "dest": "x.$2"}]},
        {"name": origin, "subject_transforms": [{"src": f"{origin}.*"}, {"src": f"{origin}.a"}]},
        {"name": origin, "filter_subject": f"{origin}.a", "subject_transforms": [{"src": f"{origin}.b"}]},
        {"name": origin, "external": {"api": "$JS.API"}},
        {"name": name},
    ]
    return {
        **dict.fromkeys(SWITCHES, (True, True, False)),
        "subjects": [[f"{name}.>"], [f"{name}.a"], [f"*.{name}"], [f"$SYS.{name}"], [f"{name}.*", f"{name}.a"]],
        "description": ["text", "é" * 2048, "é" * 2049],
        "metadata": [{"k": "v"}, {"k": "v" * 131_000}, {"k": "v" * 131_072}],
        "retention": ["limits", "interest", "workqueue"],
        "storage": ["file", "memory"],
        "discard": ["old", "new"],
        "compression": ["none", "s2"],
        "persist_mode": ["default", "async"],
        "num_replicas": [1, 1, 3],
        "max_consumers": [-1, 1, 5],
        "max_msgs": [-1, 5, 100],
        "max_bytes": [-1, 300, 100_000, 2**27, 2**31],
        "max_age": [0, 50 * MS, HOUR],
        "max_msgs_per_subject": [-1, 2, 100],
        "max_msg_size": [-1, 512, 4096],
        "duplicate_window": [50 * MS, HOUR // 60, 2 * HOUR],
        "first_seq": [1, 5, 1000],
        "subject_delete_marker_ttl": [0, 500 * MS, HOUR],
        "consumer_limits": [{"max_ack_pending": 10}, {"max_ack_pending": 5000}, {"inactive_threshold": HOUR}],
        "republish": [
            {"src": f"{name}.>", "dest": f"again.{name}.>"},
            {"src": f"{name}.*", "dest": f"{name}.$1"},
            {"src": f"{name}.a", "dest": f"{name}.b"},
            {"src": f"{name}.>", "dest": "again"},
            {"dest": ">"},
        ],
        "subject_transform": [{"src": f"{name}.*", "dest": f"{name}.$1"}, {"src": f"{name}.a", "dest": "x.$1"}],
        "mirror": copies,
        "sources": [*([copy] for copy in copies), copies[:1] * 2, copies[:2], []],
    }


def consumer_values(name):
    return {
        **dict.fromkeys(("flow_control", "headers_only", "mem_storage"), (True, False)),
        "description": ["text", "é" * 2049],
        "metadata": [{"k": "v"}, {"k": "v" * 131_072}],
        "deliver_policy": ["all", "last", "new", "by_start_sequence", "last_per_subject"],
        "opt_start_seq": [3],
        "ack_policy": ["explicit", "all", "none", "flow_control"],
        "ack_wait": [HOUR, 2 * HOUR],
        "backoff": [[], [HOUR], [HOUR, 2 * HOUR]],
        "max_deliver": [-1, 1, 2, 5],
        "filter_subject": ["", f"{name}.a", f"{name}.b", f"{name}.*", "elsewhere"],
        "filter_subjects": [[f"{name}.a"], [f"{name}.a", f"{name}.b"], [f"{name}.*", f"{name}.a"]],
        "replay_policy": ["instant", "original"],
        "rate_limit_bps": [0, 10**6],
        "sample_freq": ["10%"],
        "max_waiting": [5, 512],
        "max_ack_pending": [-1, 5, 5000],
        "max_batch": [0, 5],
        "max_expires": [0, MS // 2, HOUR],
        "max_bytes": [0, 4096],
        "deliver_subject": ["", f"push.{name}", f"push.{name}", f"other.{name}", f"{name}.a"],
        "deliver_group": ["", "group"],
        "idle_heartbeat": [0, 50 * MS, HOUR],
        "inactive_threshold": [0, HOUR, 3 * HOUR],
        "num_replicas": [0, 1, 3],
        "priority_groups": [[], ["g"], ["h"], ["a-name-that-is-too-long"]],
        "priority_policy": ["none", "overflow", "pinned_client", "prioritized"],
        "priority_timeout": [HOUR],
    }


def draw(rng, values, most):
    return {key: rng.choice(values[key]) for key in rng.sample(sorted(values), rng.randint(1, most))}


def typed(value, key=""):
    """The API's values as a task would hold them."""
    if isinstance(value, dict):
        return {name: typed(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [typed(item, key) for item in value]
    return f"{value}ns" if key in DURATIONS else value


def keeps(stored, sent):
    if isinstance(sent, dict):
        return all(keeps((stored or {}).get(key), value) for key, value in sent.items())
    return stored == sent or (not stored and sent in (0, "", [], "none", "default"))


class Trial:
    """One server. `counts` holds how many messages each stream has to have in the end."""

    def __init__(self, client, modules, rng):
        self.client, self.modules, self.rng = client, modules, rng
        self.counts, self.outcomes, self.disagreements = {}, Counter(), []
        self.stories = defaultdict(str)

    def accepts(self, api, body):
        return "error" not in self.client.api(api, body, check=False)

    def fill(self, name):
        for subject in "abab":
            self.client.publish(f"{name}.{subject}", 3, 20)

    def stream_case(self, name):
        values = stream_values(name)
        self.client.add_stream(f"O{name}", subjects=[f"O{name}.*"], max_msg_size=self.rng.choice([-1, 1024]))
        start = {"name": name, "subjects": [f"{name}.*"], **draw(self.rng, values, 4)}
        if self.client.nc.connected_server_version.minor == 10:
            # With this key, such a server empties the stream at its next start, whether we change it or not.
            start.pop("first_seq", None)
        if "mirror" in start:
            del start["subjects"]
        is_there = self.rng.random() < 0.85 and (
            self.accepts(f"STREAM.CREATE.{name}", start) or self.client.add_stream(name, subjects=[f"{name}.*"])
        )
        if is_there:
            consumer = {
                "durable_name": "c",
                "ack_policy": "explicit",
                **self.rng.choice([{}, {"inactive_threshold": HOUR}]),
            }
            self.accepts(f"CONSUMER.CREATE.{name}.c", {"stream_name": name, "config": consumer})
            # Some of these streams take no messages, or not all.
            with contextlib.suppress(AssertionError, nats.errors.Error):
                self.fill(name)
        for _change in range(2):
            change, info = draw(self.rng, values, 3), self.client.stream(name)

            def by_hand(change=change, info=info):
                config = {**(info["config"] if info else {"name": name}), **change}
                answer = self.client.api(f"STREAM.{'UPDATE' if info else 'CREATE'}.{name}", config, check=False)
                return "error" not in answer and keeps(answer["config"], change)

            if not self.judge(name, {"name": name, **typed(change)}, by_hand, info and info["config"]):
                break

    def consumer_case(self, name):
        values, retention = consumer_values(name), self.rng.choice(["limits", "interest", "interest", "workqueue"])
        limits = self.rng.choice([{}, {}, {"max_ack_pending": 100, "inactive_threshold": 2 * HOUR}])
        most = self.rng.choice([-1, -1, 1])
        self.client.add_stream(
            name, subjects=[f"{name}.*"], retention=retention, consumer_limits=limits, max_consumers=most
        )

        def put(consumer, config):
            body = {"stream_name": name, "config": {"durable_name": consumer, "ack_policy": "explicit", **config}}
            return self.client.api(f"CONSUMER.CREATE.{name}.{consumer}", body, check=False)

        pinned = {"priority_policy": "pinned_client", "priority_groups": ["g"]}
        kind = self.rng.choice([{}, {}, pinned, {"deliver_subject": f"push.{name}"}])
        if self.rng.random() < 0.85 and "error" in put("c", {**kind, **draw(self.rng, values, 3)}):
            put("c", kind)
        if self.rng.random() < 0.4:
            put("other", {"filter_subject": f"{name}.b"})
        self.fill(name)
        if "other" in self.client.consumers(name) and self.rng.random() < 0.5:
            subscription = run(self.client.nc.jetstream().pull_subscribe_bind("other", name))
            for message in run(subscription.fetch(2)):
                run(message.ack_sync())
        for _change in range(2):
            change, info = draw(self.rng, values, 3), self.client.consumers(name).get("c")
            if self.rng.random() < 0.05:
                change = {"state": "absent"}

            def by_hand(change=change, info=info):
                answer = put("c", {**(info["config"] if info else {}), **change})
                return "error" not in answer and keeps(answer["config"], change)

            if not self.judge(name, {"stream": name, "name": "c", **typed(change)}, by_hand, info and info["config"]):
                break

    def judge(self, stream, declared, by_hand, before):
        """Compare one prediction with the server. Returns whether the object is fit for another change."""
        held, outcome = self.held(stream), "passed"
        refusal, with_consent = self.modules.refusal(declared), self.modules.refusal({**declared, "allow": CONSENTS})
        wrong, named = "", sum(map(int, re.findall(r"(\d+) message", refusal))) + ("about" in refusal)
        if with_consent:
            outcome = "refused"
            # On an older single server, an update takes any num_replicas, and keeps one copy all the same.
            is_claimed = "the server would refuse" in with_consent and "needs a cluster" not in with_consent
            if is_claimed and "cannot change in place" not in refusal and by_hand():
                wrong = f"the server takes what was refused: {with_consent}"
        else:
            if refusal:
                outcome, declared = "needed consent", {**declared, "allow": CONSENTS}
            try:
                self.modules.apply(declared)
                if self.modules.apply(declared):
                    wrong = "a second run changed something"
            except Failure as failure:
                wrong = f"check mode passed, and then: {failure}"
            if held - self.held(stream) > named:
                wrong = f"{held - self.held(stream)} messages went after: {refusal or 'no refusal'}"
        self.outcomes[outcome] += 1
        shown = {key: value for key, value in (before or {}).items() if value and value != -1}
        self.stories[stream] += re.sub(r"(.)\1{20,}", r"\1...", f"\n  {outcome}: {declared}\n  over {held} in {shown}")
        if wrong:
            self.disagreements.append(wrong + self.stories[stream])
        # An older server applies a lower max_msgs_per_subject only later.
        self.counts[stream] = min(self.counts.get(stream, held), held) - named
        # A consumer in memory does not outlive the restart, and an interest stream drops what it waited for.
        consumers = self.client.consumers(stream).values() if self.client.stream(stream) else ()
        if outcome == "refused" or any(info["config"].get("mem_storage") for info in consumers):
            del self.counts[stream]
        return outcome != "refused" and not wrong

    def held(self, stream):
        return (self.client.stream(stream) or {}).get("state", {}).get("messages", 0)


def compare(server, connect, seed):
    with Modules(server.url) as modules:
        trial = Trial(connect(server.url), modules, random.Random(seed))
        for number in range(CASES):
            trial.stream_case(f"S{number}")
            trial.consumer_case(f"C{number}")
            # Each case finds the account's limits about as free as the first did.
            for name in (f"S{number}", f"C{number}"):
                info = trial.client.stream(name)
                if info and (info["config"]["storage"] == "memory" or info["config"]["max_bytes"] > 2**20):
                    trial.client.api(f"STREAM.DELETE.{name}")
                    trial.counts.pop(name, None)
    print(server.version, seed, dict(trial.outcomes))
    if trial.disagreements:
        pytest.fail("\n".join(trial.disagreements), pytrace=False)
    assert all(trial.outcomes[outcome] >= 5 for outcome in ("passed", "refused", "needed consent"))
    assert not [name for name in trial.client.api("STREAM.NAMES")["streams"] if "TRIAL" in name]
    # Some updates take their messages only at the next start.
    trial.client.close()
    server.stop()
    server.start()
    trial.client = connect(server.url)
    if shrunk := [name for name, count in trial.counts.items() if trial.held(name) < count]:
        said = (f"{name} is left with {trial.held(name)}:{trial.stories[name]}" for name in shrunk)
        pytest.fail("\n".join(said), pytrace=False)


@pytest.mark.parametrize(("version", "seed"), [("2.10.26", 1), ("2.15.1", 2)])
def test_the_plan_and_the_server_agree(start_server, connect, version, seed):
    compare(start_server(ACCOUNT, version=version), connect, seed)


@pytest.mark.matrix
@pytest.mark.parametrize("seed", range(3, 5))
@pytest.mark.parametrize("version", VERSIONS)
def test_the_plan_and_each_version_agree(start_server, connect, version, seed):
    compare(start_server(ACCOUNT, version=version), connect, f"{version} {seed}")
