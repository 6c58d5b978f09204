"""Run all benchmarks, or those named: `python -m benchmarks compiler fleet`."""

from __future__ import annotations

import sys

from . import audit, compiler, fleet, objects, verification

ALL = {module.__name__.rpartition(".")[2]: module.main for module in (compiler, audit, objects, verification, fleet)}

if unknown := set(sys.argv[1:]) - set(ALL):
    raise SystemExit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(ALL)}.")
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    ALL[name]()
