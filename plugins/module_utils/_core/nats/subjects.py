"""The algebra of NATS subject patterns: validity, cover, overlap, and an index for many of them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# With the invisible characters that come along when text is pasted from a page or a chat.
UNPRINTABLE = r"\s\x00-\x1f\x7f\u00ad\u200b-\u200f\u2060\ufeff"
_UNPRINTABLE = re.compile(f"[{UNPRINTABLE}]")
# Straight, curly and angled quotes, as they come with text that was pasted.
_QUOTES = "\"'`\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
# The wildcards of MQTT, AMQP and file patterns, each with its counterpart in NATS.
_FOREIGN_WILDCARDS = {"#": ">", "+": "*", "**": ">"}


def fault(subject: str, wildcards: bool = True) -> str | None:
    """Why this text is no subject, or None if it is one."""
    tokens = subject.split(".")
    if _UNPRINTABLE.search(subject):
        return "a subject cannot hold spaces or invisible characters"
    if "" in tokens:
        return "a subject cannot have an empty part before, between or after its dots"
    if not wildcards and ("*" in subject or ">" in subject):
        return "wildcards are not allowed here"
    if ">" in tokens[:-1]:
        return "'>' can only be the last part of a subject"
    return None


def likely_mistake(subject: str) -> str:
    """What the author of a valid subject probably meant instead. It is empty if the subject looks intended."""
    tokens = subject.split(".")
    unquoted = subject.strip(_QUOTES)
    if unquoted != subject:
        return f"the quotes are part of the subject {subject}. If you mean {unquoted}, use straight quotes, or none."
    parts = [part for part in re.split("[,;]", subject) if part]
    if parts != [subject] and parts:
        return f"{subject} is one literal subject. If you mean several, write a list: [{', '.join(parts)}]."
    translated = [_FOREIGN_WILDCARDS.get(token, token) for token in tokens]
    if translated != tokens:
        return f"{subject} is a literal subject, since NATS has other wildcards. Did you mean {'.'.join(translated)}?"
    if any(len(token) > 1 and (token[0] == "*" or token[-1] in "*>") for token in tokens):
        return f"{subject} is a literal subject, since '*' and '>' are wildcards only as a whole token, as in orders.*."
    return ""


def covers(wide: str, narrow: str) -> bool:
    """Whether every subject that matches `narrow` also matches `wide`."""
    outer, inner = wide.split("."), narrow.split(".")
    for a, b in zip(outer, inner):
        if a == ">":
            return True
        if b == ">" or a not in ("*", b):
            return False
    return len(outer) == len(inner)


def intersection(first: str, second: str) -> str | None:
    """The pattern of the subjects that match both, or None if there are none."""
    left, right = first.split("."), second.split(".")
    shared: list[str] = []
    for index, (a, b) in enumerate(zip(left, right)):
        if ">" in (a, b):
            return ".".join(shared + (right if a == ">" else left)[index:])
        if a != b and "*" not in (a, b):
            return None
        shared.append(b if a == "*" else a)
    return ".".join(shared) if len(left) == len(right) else None


def overlaps(first: str, second: str) -> bool:
    return intersection(first, second) is not None


def any_overlap(first: Iterable[str], second: Iterable[str]) -> bool:
    others = list(second)
    return any(overlaps(a, b) for a in first for b in others)


def example(pattern: str, word: str) -> str:
    """One literal subject inside the pattern."""
    return ".".join(word if token in ("*", ">") else token for token in pattern.split("."))


def transformed(destination: str) -> str:
    """A pattern that holds every subject that a transform to `destination` can produce."""
    tokens: list[str] = []
    for token in re.sub(r"\{\{.*?\}\}", lambda call: re.sub(r"[.\s]", "", call[0]), destination).split("."):
        if re.match(r"\{\{(split|slice)", token, re.IGNORECASE):
            return ".".join([*tokens, ">"])
        tokens.append("*" if token.startswith("{{") or re.fullmatch(r"\$\d+", token) else token)
    return ".".join(tokens)


def with_numbered_wildcards(destination: str) -> str:
    """Write each `{{wildcard(1)}}` of a destination as `$1`, which means the same to the server."""
    return re.sub(r"\{\{\s*[wW]ildcard\s*\(\s*(\d+)\s*\)\s*\}\}", r"$\1", destination)


def transform(subject: str, source: str, destination: str) -> str:
    """What a stream's transform makes of a subject. A function other than wildcard() leaves a wildcard in its place."""
    numbered = with_numbered_wildcards(destination)
    stars = [token for token, part in zip(subject.split("."), source.split(".")) if part == "*"]
    filled = re.sub(r"(?<![^.])\$(\d+)(?![^.])", lambda found: stars[int(found[1]) - 1], numbered)
    if source.endswith(">"):
        filled = filled.removesuffix(">") + subject.split(".", source.count("."))[-1]
    return transformed(filled) if "{{" in numbered else filled


def transform_fault(source: str, destination: str) -> str | None:
    """Why the server would refuse this transform, or None. An empty destination keeps the subject."""
    if not destination:
        return None
    if "*" in destination.split("."):
        return "write a wildcard's value as $1, $2 and so on, not as '*'"
    if source.endswith(">") != destination.endswith(">"):
        return "either both subjects end in '>' or neither does"
    used = re.findall(r"(?:^|\.)\$(\d+)(?=\.|$)|[wW]ildcard\s*\(\s*(\d+)", destination)
    if any(not 1 <= int(short or long) <= source.split(".").count("*") for short, long in used):
        return "it refers to a '*' that the source does not have"
    return fault(transformed(destination))


def translate(subject: str, source: str, destination: str) -> str:
    """Rewrite a subject inside `source` as an import `to` does: wildcards carry over in order, or by `$n`."""
    tokens = subject.split(".")
    pattern = source.split(".")
    stars = [token for token, part in zip(tokens, pattern) if part == "*"]
    in_order = iter(stars)
    result = []
    for part in destination.split("."):
        if part == ">":
            result.extend(tokens[len(pattern) - 1 :])
        elif part == "*":
            result.append(next(in_order, part))
        elif re.fullmatch(r"\$[1-9]\d*", part) and int(part[1:]) <= len(stars):
            result.append(stars[int(part[1:]) - 1])
        else:
            result.append(part)
    return ".".join(result)


class SubjectIndex(Generic[T]):
    """Values filed by pattern, found again without comparing every pair.

    There is one trie for each token count, which keeps `$JS.FC.*.*.S.*.*` from visiting every `$JS.FC.<stream>.*.*`.
    """

    def __init__(self, items: Iterable[tuple[str, T]] = ()) -> None:
        self._tries: dict[tuple[int, bool], dict[str, Any]] = {}
        for pattern, value in items:
            self.add(pattern, value)

    def add(self, pattern: str, value: T) -> None:
        tokens = pattern.split(".")
        node = self._tries.setdefault((len(tokens), tokens[-1] == ">"), {})
        for token in tokens[:-1]:
            node = node.setdefault(token, {})
        node.setdefault(tokens[-1], []).append(value)

    def covering(self, pattern: str) -> list[T]:
        """The values whose pattern covers this one, equal patterns included."""
        return self._search(pattern.split("."), overlap=False)

    def overlapping(self, pattern: str) -> list[T]:
        return self._search(pattern.split("."), overlap=True)

    def _search(self, tokens: list[str], overlap: bool) -> list[T]:
        count, has_tail = len(tokens), tokens[-1] == ">"
        found: list[T] = []
        for (length, is_open), trie in self._tries.items():
            reaches = overlap and has_tail and length >= count
            if not (reaches or (length <= count if is_open else length == count and not has_tail)):
                continue
            pending: list[tuple[Any, int]] = [(trie, 0)]
            while pending:
                node, depth = pending.pop()
                if depth == length:
                    found += node
                    continue
                token = tokens[depth] if depth < count else ">"
                if (is_open and depth == length - 1) or (overlap and token in ("*", ">")):
                    pending += [(child, depth + 1) for child in reversed(node.values())]
                    continue
                if "*" in node:
                    pending.append((node["*"], depth + 1))
                if token != "*" and token in node:
                    pending.append((node[token], depth + 1))
        return found
