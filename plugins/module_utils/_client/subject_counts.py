"""Count a stream's messages by subject, and find out on which subjects newer messages have replaced older ones."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.recovery import generations
from .connection import IN_FLIGHT, Connection, together
from .jetstream_api import MESSAGE_NOT_FOUND, JetStream


@dataclass(frozen=True)
class UnreplacedSubjects:
    """A job that checks subjects which have lost messages, and returns those where no newer message explains that."""

    stream: str
    subjects: tuple[str, ...]


async def unreplaced_subjects(connection: Connection, work: UnreplacedSubjects) -> list[str]:
    api = JetStream(connection)
    config = (await api.call(f"STREAM.INFO.{work.stream}"))["config"]
    counts = await subject_counts(api, work.stream)
    limit = config.get("max_msgs_per_subject", -1)
    not_full = [subject for subject in work.subjects if not 0 < limit <= counts.get(subject, 0)]

    async def is_rolled_up(subject: str) -> bool:
        if subject not in counts or not config.get("allow_rollup_hdrs"):
            return False
        query = {"seq": 1, "next_by_subj": subject}
        answer = await api.call(f"STREAM.MSG.GET.{work.stream}", query, absent=[MESSAGE_NOT_FOUND])
        return bool(answer) and generations.is_replacement(config, answer["message"])

    unreplaced = []
    for start in range(0, len(not_full), IN_FLIGHT):
        batch = not_full[start : start + IN_FLIGHT]
        rolled_up = await together(map(is_rolled_up, batch))
        unreplaced += [subject for subject, is_replaced in zip(batch, rolled_up) if not is_replaced]
    return unreplaced


async def subject_counts(api: JetStream, stream: str, pattern: str = ">") -> dict[str, int]:
    counts: dict[str, int] = {}
    offset = 0
    while True:
        info = await api.call(f"STREAM.INFO.{stream}", {"subjects_filter": pattern, "offset": offset})
        page = info["state"].get("subjects") or {}
        counts.update(page)
        offset += len(page)
        if not page or offset >= info["total"]:
            return counts
