"""Find the secrets of a config, and take them out of trees, diffs and the server's messages."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from .nodes import Document

REDACTED = "[REDACTED]"
# What stands for the new value of a secret that changes.
REDACTED_NEW = "[REDACTED, new]"
# A shorter secret may well be a word or a name too, so it is replaced only where it stands alone.
DISTINCTIVE_LENGTH = 12

_SECRET_WORD = "pass|passwd|password|pwd|secret|token|seed"
_SECRET_KEY = re.compile(rf"(.*[_-])?({_SECRET_WORD})|(prev_)?(encryption_key|key|ek)|default_sentinel", re.IGNORECASE)
_NAMING_WORD = (
    "user|username|account|accounts|local|system_account|system|no_auth_user|name|server_name|domain|subject|stream"
    "|service|to|prefix"
)
_NAMING_KEY = re.compile(_NAMING_WORD, re.IGNORECASE)
_NAMED = re.compile(rf"""(?<![\w-])(?:{_NAMING_WORD})["']?[ \t]*[:= \t][ \t]*["']?\Z""", re.IGNORECASE)
_URL_KEYS = ("url", "urls", "routes")
_SEED = re.compile(r"\bS[OAUNCX][A-Z2-7]{56}\b")
_LOGIN_IN_VALUE = re.compile(r"(?<=://)(?:(?!://).)+(?=@)", re.DOTALL)
_LOGIN_IN_TEXT = re.compile(r'(?<=://)(?:(?!://)[^\s"])+(?=@)')
# Catches what no parsed tree knows of, such as an old password in a comment.
_ASSIGNED = re.compile(
    rf"""((?<![a-z])(?:{_SECRET_WORD})["']?[ \t]*[:=][ \t]*)"""
    r"""(?:(")(?:[^"\\\n]|\\.)+"|(')[^'\n]+'|(?:\$2[abxy]\$|(?![$\[{("']))[^\s,;}\]]+)""",
    re.IGNORECASE,
)


def is_secret_key(key: str) -> bool:
    return bool(_SECRET_KEY.fullmatch(key))


def redact(data: Any) -> Any:
    """A copy of a plain tree without its secrets, nor the variables that hold the same text."""
    return _redacted(data, "", set(_secrets_of(data, "")))


def secrets_in(document: Document) -> set[str]:
    """Every secret as it is read and as it is written, those of replaced blocks and of the environment included."""
    found = set(_secrets_of(document.data, ""))
    for parent in document.root.walk():
        for entry in parent.entries:
            node = entry.node.resolved
            values = node.items if isinstance(node.data, list) else (node,)
            for value in (item.resolved for item in values):
                if isinstance(value.data, (dict, list)):
                    continue
                found.update(_secrets_of(value.data, entry.key))
                if is_secret_key(entry.key) and not isinstance(value.data, bool):
                    written = value.source.text[value.start : value.end]
                    found.add(written[1:-1] if written[:1] in "\"'" else written)
    return found - {""}


def redact_text(text: str, secrets: Iterable[str]) -> str:
    """The text without these secrets in any of their spellings, nor anything else that is plainly a secret."""
    spans = []
    for spelling in {spelling for secret in secrets for spelling in _spellings(secret)}:
        start = text.find(spelling)
        while start >= 0:
            end = start + len(spelling)
            if len(spelling) >= DISTINCTIVE_LENGTH or _stands_alone(text, start, end):
                spans.append((start, end))
            start = text.find(spelling, start + 1)
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    text = _SEED.sub(REDACTED, "".join([*pieces, text[done:]]))
    text = _LOGIN_IN_TEXT.sub(lambda match: _without_password(match[0]), text)
    return _ASSIGNED.sub(lambda m: f"{m[1]}{m[2] or m[3] or ''}{REDACTED}{m[2] or m[3] or ''}", text)


def _secrets_of(data: Any, key: str) -> Iterator[str]:
    if isinstance(data, Mapping):
        for name, value in data.items():
            yield from _secrets_of(value, str(name))
    elif isinstance(data, (list, tuple)):
        for value in data:
            yield from _secrets_of(value, key)
    elif _is_secret(data, key):
        yield str(data)
    elif isinstance(data, str):
        yield from _SEED.findall(data)
        for login in _logins(data, key):
            password = login.partition(":")[2] if ":" in login else login
            yield from filter(None, (password, unquote(password)))


def _is_secret(value: Any, key: str) -> bool:
    return not isinstance(value, bool) and value not in ("", None) and is_secret_key(key)


def _logins(value: str, key: str) -> list[str]:
    if "@" not in value:
        return []
    return _LOGIN_IN_VALUE.findall(f"://{value}" if key.lower() in _URL_KEYS and "://" not in value else value)


def _without_password(login: str) -> str:
    """A login without a colon is a token."""
    user, colon, _password = login.partition(":")
    return f"{user}:{REDACTED}" if colon else REDACTED


def _redacted(data: Any, key: str, secrets: set[str]) -> Any:
    if isinstance(data, Mapping):
        return {name: _redacted(value, str(name), secrets) for name, value in data.items()}
    if isinstance(data, (list, tuple)):
        return [_redacted(value, key, secrets) for value in data]
    if _is_secret(data, key):
        return REDACTED
    if not isinstance(data, str):
        return data
    if data in secrets and (len(data) >= DISTINCTIVE_LENGTH or not _NAMING_KEY.fullmatch(key)):
        return REDACTED
    # A variable may hold a URL that has no scheme, under any name.
    for login in _logins(data, key) or [login for login in _logins(data, "url") if login.split(":", 1)[-1] in secrets]:
        data = data.replace(f"{login}@", f"{_without_password(login)}@")
    return _SEED.sub(REDACTED, data)


def _spellings(secret: str) -> set[str]:
    encoded = {quote(secret, safe=safe, errors="replace") for safe in ("", "/", "$&+,;=")}
    encoded.add(quote_plus(secret, errors="replace"))
    encoded |= {re.sub("%..", lambda match: match[0].lower(), spelling) for spelling in encoded}
    slashed = re.sub(r'[\\"]', r"\\\g<0>", secret)
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    escaped = {
        re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", slashed),
        in_json,
        re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", in_json),
        json.dumps(secret)[1:-1],
    }
    # A diff puts a sign before each line of a secret that has several.
    lines = {line.strip() for line in secret.splitlines()}
    return {secret, *encoded, *escaped, *lines} - {""}


def _stands_alone(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - 40, 0) : start], text[end : end + 2]
    if re.search(r"(\w[./-]?|[$/])\Z", before) or re.match(r"[./-]?\w|\.[*>]", after):
        return False
    return not _NAMED.search(before)
