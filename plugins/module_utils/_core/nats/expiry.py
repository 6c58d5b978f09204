"""When the end of a certificate or of creds is near enough to warn of."""

from __future__ import annotations

WARNING_DAYS = 30
NEW_CREDS = "Issue new creds, and put them into the leaf's creds file. The leaf reads that file whenever it connects."


def days_left(expiry: int, now: float) -> int:
    return int(expiry - now) // 86400
