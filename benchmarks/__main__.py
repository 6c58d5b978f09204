"""Run all benchmarks, or those named: `python -m benchmarks compiler fleet`."""

from __future__ import annotations

import subprocess
import sys

ALL = (
    *("compiler", "audit", "objects", "verification", "everyday"),
    *("fleet", "operator_mode", "recovery", "on_host", "apps"),
)

if unknown := set(sys.argv[1:]) - set(ALL):
    raise SystemExit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(ALL)}.")
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    # Each gets a process of its own, because a child's peak memory starts at its parent's.
    if subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], check=False).returncode:
        raise SystemExit(1)
