"""Recognise rows of the subject table in hand-written subjects, and fill rows in."""

from __future__ import annotations

from dataclasses import dataclass

from ..nats import subjects
from ..nats.subject_table import API, NEEDS, NEEDS_OF, SubjectRule

# Stands for a token that the server picks, so that only a wildcard matches it.
PICKED = "\u2026"
NO_DOMAIN = "_"


def row(kind: str, purpose: str, form: str = "") -> SubjectRule:
    return next(need for need in NEEDS_OF[kind] if (need.purpose, need.form) == (purpose, form))


_API_ROWS = [
    (need, need.template.split(".")[1:])
    for need in NEEDS
    if need.template.startswith("{api}.") and "{stream}" in need.template
    if need.purpose not in ("get", "purge")
    if need is next(first for first in NEEDS if first.template == need.template)
]
# Flow control and acknowledgements by purpose: the v1 row and the v2 row.
FORMATS = {
    purpose: (row(kind, purpose, "v1"), row(kind, purpose, "v2"))
    for kind, purpose in (("managed", "flow_control"), ("stream", "ack"))
}
_FORMAT_OF = {v1.template.split(".")[1]: (v1, v2) for v1, v2 in FORMATS.values()}


@dataclass(frozen=True)
class Scope:
    """What a row is filled in with. `*` is any stream or consumer, and an empty domain is an unknown one."""

    stream: str
    consumer: str = "*"
    api: str = API
    domain: str = ""

    def pattern(self, need: SubjectRule) -> str:
        """The subject to grant."""
        consumer = "*" if self.consumer == PICKED else self.consumer
        return need.template.format(api=self.api, stream=self.stream, consumer=consumer, domain="*")

    def sample(self, need: SubjectRule) -> str:
        """A subject that is sent. A grant that overlaps it carries this scope's traffic, or for `*` some of it."""
        template = need.template.replace("*", PICKED)
        return template.format(api=self.api, stream=self.stream, consumer=self.consumer, domain=self.domain or PICKED)


def api_prefix(subject: str) -> str:
    """The JetStream API prefix that a subject starts with, or nothing."""
    tokens = subject.split(".")
    for index, token in enumerate(tokens):
        if index and token == "CONSUMER" and "API" in tokens[:index]:
            return ".".join(tokens[:index])
    for prefix in (tokens[:2], tokens[:3], tokens[:4]):
        if prefix[-1] == "API" and prefix[0] in ("$JS", "ACC"):
            return ".".join(prefix)
    return API if subjects.covers(subject, f"{API}.>") else ""


def domain_in(prefix: str) -> str:
    tokens = prefix.split(".")
    return tokens[1] if len(tokens) == 3 and (tokens[0], tokens[2]) == ("$JS", "API") else ""


def api_rows(subject: str) -> list[tuple[SubjectRule, Scope]]:
    """Each API request that a grant of this subject lets through, at least in part."""
    prefix, rows = api_prefix(subject), []
    for need, template in _API_ROWS if prefix else ():
        shared = subjects.intersection(subject, Scope("*", api=prefix).pattern(need))
        if shared:
            bound = dict(zip(template, shared[len(prefix) + 1 :].split(".")))
            rows.append((need, Scope(bound["{stream}"], bound.get("{consumer}", "*"), prefix)))
    return rows


def v1_scope(subject: str) -> tuple[SubjectRule, SubjectRule, Scope] | None:
    """For a flow control or acknowledgement entry that matches the v1 format: both rows, and what it is scoped to."""
    tokens = subject.split(".")
    if tokens[0] != "$JS" or len(tokens) < 3 or tokens[1] not in _FORMAT_OF:
        return None
    v1, v2 = _FORMAT_OF[tokens[1]]
    shared = subjects.intersection(subject, Scope("*").sample(v1))
    return (v1, v2, Scope(*shared.split(".")[2:4])) if shared else None


def without_identity(subject: str) -> tuple[str, str]:
    """A v2 entry with wildcards for its domain and account hash, and the domain that it named. Others stay as is."""
    tokens = subject.split(".")
    if len(tokens) < 6:
        return subject, "*"
    if tokens[0] == "$JS" and tokens[1] in _FORMAT_OF:
        is_whole = len(tokens) == _FORMAT_OF[tokens[1]][1].template.count(".") + 1
        if is_whole or tokens[4] != "*":
            return ".".join([*tokens[:2], "*", "*", *tokens[4:]]), tokens[2]
    if tokens[:2] == ["$JSC", "R"]:
        return ".".join([*tokens[:3], "*", *tokens[4:]]), "*"
    return subject, "*"


def is_jetstream(subject: str) -> bool:
    """Whether a service of this subject reaches the API, flow control or acknowledgements. Advisories do not count."""
    return bool(api_prefix(subject)) or any(subjects.overlaps(subject, f"$JS.{word}.>") for word in _FORMAT_OF)


def could_deliver(subject: str) -> bool:
    """Whether a consumer's messages might travel on this subject, whose name is the operator's choice."""
    first, _, rest = subject.partition(".")
    if first == "$JS":
        return rest.partition(".")[0] in ("S", "M", "*", ">")
    return first not in ("$JSC", "$SYS", "$KV", "$O", "_R_", "_INBOX") and not api_prefix(subject).startswith("ACC.")
