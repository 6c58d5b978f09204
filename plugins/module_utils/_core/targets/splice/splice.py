"""Add our entries to a hand-written config. Nothing here writes to it: the caller gets the new bytes."""

from __future__ import annotations

from collections.abc import Mapping

from ...audit.from_conf import outline_of
from ...base.errors import Failure
from ...conf.nodes import ConfigError, Document, encode
from ...conf.parse import Read, parse_files
from ...nats.versions import Version
from .additions import Additions
from .edits import Edits
from .expected import refuse_lacking_settings
from .flags import flags_to_write
from .missing import MissingEntries, refuse_harm
from .regions import without_regions


def splice(
    path: str, read: Read, environment: Mapping[str, str] | None, additions: Additions, version: Version
) -> dict[str, bytes]:
    """The new content of each file that changes. `additions` replace whatever an earlier splice added."""
    current = parse_files(path, environment, read)
    on_disk = {name: encode(source.text) for name, source in current.sources.items()}
    theirs = {name: encode(without_regions(source)) for name, source in current.sources.items()}
    try:
        files = _spliced(path, theirs, environment, additions, version, current)
    except ConfigError as error:
        raise _renumbered(error, theirs, on_disk) from None
    return {name: content for name, content in files.items() if content != on_disk[name]}


def _spliced(
    path: str,
    theirs: Mapping[str, bytes],
    environment: Mapping[str, str] | None,
    additions: Additions,
    version: Version,
    current: Document,
) -> dict[str, bytes]:
    base = parse_files(path, environment, theirs.__getitem__)
    before = outline_of(base, version)
    refuse_lacking_settings(base, additions.expected)
    missing, edits = MissingEntries(before, additions), Edits(base)
    for option, lists in (("exports", missing.exports), ("imports", missing.imports), ("users", missing.users)):
        for account in (account for account in lists if lists[account]):
            edits.add_to_account(account, option, lists[account])
    for key in (key for key in missing.allow if missing.allow[key]):
        edits.allow(*key, missing.allow[key])
    edits.record(additions.record)
    files = edits.files()
    after = outline_of(_checked(path, edits, environment), version)
    refuse_harm(before, after)
    try:
        flags = flags_to_write(additions.flags, after, outline_of(current, version))
    except ConfigError as error:
        raise _renumbered(error, files, theirs) from None
    if flags:
        edits.set_flags(flags)
        _checked(path, edits, environment)
    return edits.files()


def _checked(path: str, edits: Edits, environment: Mapping[str, str] | None) -> Document:
    """The server's own check passes a splice that replaces a whole block, so the trees are compared here."""
    try:
        document = parse_files(path, environment, edits.files().__getitem__)
    except ConfigError:
        document = None
    if document is None or document.data != edits.expected():
        raise Failure(
            f"{path}: our entries would change more of this config than their own lists, so nothing was written. "
            "Check for a variable named exports, imports or feature_flags, or add the entries by hand."
        )
    return document


def _renumbered(error: ConfigError, seen: Mapping[str, bytes], actual: Mapping[str, bytes]) -> ConfigError:
    """Renumber an error's line for the same file with other regions in it."""
    if not error.line or error.file not in seen or seen[error.file] == actual[error.file]:
        return error
    lines = seen[error.file].splitlines()
    text = b"".join(lines[error.line - 1 : error.line]).strip()
    repeats = sum(line.strip() == text for line in lines[: error.line - 1])
    same = [number for number, line in enumerate(actual[error.file].splitlines(), 1) if line.strip() == text]
    return ConfigError(error.file, same[repeats] if repeats < len(same) else 0, error.cause)
