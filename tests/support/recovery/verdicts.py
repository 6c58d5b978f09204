"""Compare what `verify` says of a seeded life's links with what the separate client sees."""

import json
import time
from collections import Counter

from tests.support.recovery.contents import read, stream_info
from tests.support.recovery.judge import spans

# In seconds: for a link that the client has just seen copying, and for any other.
LIVE_TIMEOUT, DEAD_TIMEOUT = 20, 9


def holds_within(condition, timeout):
    """Wait for a condition, and tell whether it came true."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True


def copy_catches_up(life, timeout):
    """Wait until the copy has the message that is the primary's newest now, and tell whether it has."""
    with life.writer.paused:
        newest = _newest(life, life.sites.primary)
        return holds_within(lambda: _newest(life, life.standby) == newest, timeout)


def check_verify(life):
    """Require that `verify` passes a link that copies, and fails one that stands still or has passed over messages."""
    primary = life.sites.primary
    with life.writer.paused:
        # Only a new message shows that a link is alive. A primary that is full takes none.
        is_shown = bool(life.writer.burst(primary, 2))
        has_caught_up = copy_catches_up(life, timeout=12)
        life.judge.look()
        before = life.judge.ends[life.standby].numbers
        neighbour_copies = not life.was_wiped and _neighbour_copies(life)
        report = life.sites.verify(timeout=LIVE_TIMEOUT if has_caught_up else DEAD_TIMEOUT)
        life.judge.look()
    for name, link in report.items():
        life.note(f"verify {name}: {link['verdict']}, {link['history']}, {link['cause']}: {link['reason']}")
    link = report["main"]
    life.counts[f"verdict: {link['verdict']}"] += 1
    held = life.judge.ends[primary].numbers
    copied = life.judge.ends[life.standby].numbers
    holes = life.judge.holes(primary)
    if held and held[-1] not in copied and copied == before:
        life.counts["dead links"] += 1
        last = copied[-1] if copied else "none"
        assert not link["ok"], f"verify passed a dead link: its copy stays at message {last}, its origin has {held[-1]}"
    elif holes:
        life.counts["links with holes"] += 1
        assert not link["ok"], f"verify passed a copy that lacks messages which its origin holds: {spans(holes)}"
    elif has_caught_up and is_shown:
        assert link["ok"], "verify failed a link that copies, and that lacks nothing"
    if neighbour_copies:
        assert report["neighbour"]["ok"], "verify failed the neighbour, which copies"


def check_neighbour(life):
    """Require that the neighbour's copy has each message once. A wiped site takes some of them with it."""
    life.neighbour.stop()
    if life.was_wiped:
        return
    settings = life.settings
    waiting = read(life.wires[settings.origin.site], "JOBS").numbers
    copied = Counter(read(life.wires[settings.copy.site], "JOBS_COPY").numbers)
    missing = set(life.neighbour.acknowledged) - set(waiting) - set(copied)
    assert not missing, f"the neighbour lost messages: {spans(missing)}"
    doubled = {number for number, times in copied.items() if times > 1}
    assert not doubled, f"the neighbour's copy holds messages twice: {spans(doubled)}"


def _neighbour_copies(life):
    def last_sequence():
        return stream_info(life.wires[life.settings.copy.site], "JOBS_COPY")["state"]["last_seq"]

    first = last_sequence()
    return holds_within(lambda: last_sequence() > first, timeout=2)


def _newest(life, site):
    """Return the payload of an end's last message, as the server encodes it."""
    body = json.dumps({"last_by_subj": ">"}).encode()
    stream_info(life.wires[site], life.settings.stream)
    answer = life.wires[site].request(f"$JS.API.STREAM.MSG.GET.{life.settings.stream}", body, timeout=30)
    return (answer or {}).get("message", {}).get("data")
