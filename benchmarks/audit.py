"""How the time to parse and audit a config grows from 1,000 entries to 10,000."""

from __future__ import annotations

import gc
import statistics
import time
from typing import Any

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import Commented, emit
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.subject_table import API, NEEDS_OF

SMALL, LARGE = 1_000, 10_000
ACCOUNTS = 10
ROUNDS = 7


def config(entries: int) -> str:
    """Links in every direction among a fixed number of accounts, so that each list grows. One in ten lacks an entry."""
    accounts: dict[str, dict[str, list[Any]]] = {f"A{n}": {"exports": [], "imports": []} for n in range(ACCOUNTS)}
    rows = [need for need in NEEDS_OF["ephemeral"] if need.export]
    link = written = 0
    while written < entries:
        origin, copy = f"A{link % ACCOUNTS}", f"A{(link + 1 + link // ACCOUNTS % (ACCOUNTS - 1)) % ACCOUNTS}"
        values = {"stream": f"S{link}", "consumer": "*", "domain": "*", "deliver": f"DELIVER.{copy}.S{link}.>"}
        for need in rows[: -1 if link % 10 == 0 else None]:
            subject, local = (need.template.format(api=api, **values) for api in (API, f"ACC.{origin}.API"))
            exported = {need.export: subject, "accounts": [copy]}
            imported = {need.export: {"account": origin, "subject": subject}, "to": local}
            accounts[origin]["exports"].append(Commented(exported, f"link {link}"))
            accounts[copy]["imports"].append(Commented(imported, f"link {link}"))
            written += 2
        link += 1
    return emit({"jetstream": True, "accounts": accounts})


def seconds(text: str) -> float:
    gc.collect()
    start = time.process_time()
    audit(parse_text(text))
    return time.process_time() - start


def main() -> None:
    small, large = config(SMALL), config(LARGE)
    rounds = [(seconds(small), seconds(large)) for _ in range(ROUNDS)]
    for entries, times in zip((SMALL, LARGE), zip(*rounds)):
        print(f"{entries:>6,} entries: {statistics.median(times) * 1000:.0f} ms of processor time")
    print(f"ratio: {statistics.median(b / a for a, b in rounds):.1f} (median of {ROUNDS} interleaved rounds)")


if __name__ == "__main__":
    main()
