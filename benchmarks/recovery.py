"""The playbooks backup, restore and verify with a full comparison, beside one raw nats-py process.

Each runs on a small and a large stream of random payloads. The difference is what 1 GB costs, without either's start.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

from .measuring import Cost, compare, interleaved
from .rig import rig

# Messages of 16 KiB: about 0.2 GB and 1.2 GB.
SIZES = {"SMALL": 12_800, "LARGE": 73_856}
_LEAST_SHARE = 0.8


def _topology(*linked: str) -> dict[str, Any]:
    """Both streams, and a mirror of each of those named."""
    streams = {f"hub/A/{name}": {"subjects": [name]} for name in SIZES}
    return {
        "sites": {"hub": {"hosts": "hub", "accounts": ["A"]}},
        "streams": {**streams, **{f"hub/A/{name}_COPY": {} for name in linked}},
        "links": {name: {"from": f"hub/A/{name}", "to": f"hub/A/{name}_COPY", "mode": "mirror"} for name in linked},
    }


def _measure(job: str, ours: Callable[[str], Cost], raw: Callable[[str], Cost]) -> None:
    cases = {
        f"{job}, {who}, {name}": partial(run, name) for who, run in (("playbook", ours), ("raw", raw)) for name in SIZES
    }
    small, large, raw_small, raw_large = interleaved(cases, 3).values()
    slower = (large.seconds - small.seconds) / (raw_large.seconds - raw_small.seconds)
    compare(f"{job}: time for 1 GB against the raw process", slower, 1 / _LEAST_SHARE)
    compare(f"{job}: memory, large against small", large.megabytes / small.megabytes, 1.25)


def main() -> None:
    with rig("hub") as bench:
        bench.declare("plain", _topology())
        bench.play("deploy", "plain")
        for name, count in SIZES.items():
            bench.raw("hub", "fill", name, str(count))
        directory = ["-e", "nats_backup_dir=backups"]

        def backup(name: str) -> Cost:
            shutil.rmtree(bench.directory / "backups" / "hub" / "A" / name, ignore_errors=True)
            return bench.play("backup", "plain", *directory, "-e", f"nats_backup_streams=hub/A/{name}")

        def raw_backup(name: str) -> Cost:
            (bench.directory / f"{name}.raw").unlink(missing_ok=True)
            return bench.raw("hub", "backup", name, f"{name}.raw")

        def restore(name: str) -> Cost:
            bench.raw("hub", "delete", name)
            return bench.play("restore", "plain", *directory, "-e", f"nats_restore_streams=hub/A/{name}")

        def raw_restore(name: str) -> Cost:
            bench.raw("hub", "delete", name)
            return bench.raw("hub", "restore", name, f"{name}.raw")

        _measure("backup", backup, raw_backup)
        _measure("restore", restore, raw_restore)
        # Each case declares one link, and verify does not mind the other.
        for name in SIZES:
            bench.declare(name, _topology(name))
        bench.declare("both", _topology(*SIZES))
        bench.play("deploy", "both", "-e", "nats_verify_allow_progressing=false")
        _measure(
            "compare",
            lambda name: bench.play("verify", name, "-e", "nats_verify_compare=full"),
            lambda name: bench.raw("hub", "compare", name, f"{name}_COPY"),
        )
