"""The tasks that a backup, a restore and a full comparison take with run_on: host, for little and for much work."""

from __future__ import annotations

from typing import Any

from .measuring import compare
from .rig import Rig, rig

FEW_STREAMS = 3
MANY_STREAMS = 300
FEW_MESSAGES = 3_000
MANY_MESSAGES = 3_000_000


def _topology(streams: int) -> dict[str, Any]:
    """An edge that only SSH reaches, whose first stream is copied to the hub."""
    edge = {"hosts": "edge", "accounts": ["A"], "leaf_of": {"site": "hub", "accounts": {"A": "A"}}, "run_on": "host"}
    declared = {f"edge/A/S{number}": {"allow": "recreate"} for number in range(streams)}
    return {
        "sites": {"hub": {"hosts": "hub", "accounts": ["A"]}, "edge": edge},
        "streams": {**declared, "hub/A/COPY": {}},
        "links": {"up": {"from": "edge/A/S0", "to": "hub/A/COPY"}},
    }


def _tasks(bench: Rig, what: str, playbook: str, *variables: str) -> int:
    cost = bench.play(playbook, "estate", *(word for variable in variables for word in ("-e", variable)))
    tasks = bench.output.count("TASK [")
    progress = bench.output.count(" so far")
    print(f"{what:<44} {cost.seconds:8.3f} s {cost.megabytes:6.0f} MB, {tasks} tasks, {progress} lines of progress")
    return tasks


def _measure(streams: int, messages: int) -> dict[str, int]:
    with rig("hub", "edge") as bench:
        bench.declare("estate", _topology(streams))
        bench.play("deploy", "estate")
        bench.raw("edge", "fill_small", "100", *(f"S{number}" for number in range(1, streams)))
        bench.raw("edge", "fill_small", str(messages), "S0")
        bench.play("verify", "estate", "-e", "nats_verify_allow_progressing=false", "-e", "nats_verify_timeout=600")
        comparison = _tasks(bench, f"full comparison, {messages} messages", "verify", "nats_verify_compare=full")
        if f"{messages} messages" not in bench.output:
            raise SystemExit(f"{bench.output}\nNot every message was compared.")
        directory = "nats_backup_dir=backups"
        names = ",".join(f"edge/A/S{number}" for number in range(streams))
        return {
            "full comparison": comparison,
            "backup": _tasks(bench, f"backup, {streams} streams", "backup", directory, f"nats_backup_streams={names}"),
            "restore": _tasks(
                bench, f"restore, {streams} streams", "restore", directory, f"nats_restore_streams={names}"
            ),
        }


def main() -> None:
    little = _measure(FEW_STREAMS, FEW_MESSAGES)
    much = _measure(MANY_STREAMS, MANY_MESSAGES)
    for job in little:
        compare(f"{job}: tasks for much work against little", much[job] / little[job], 2)
