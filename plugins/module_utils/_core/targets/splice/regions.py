"""Write our marked regions into a file's text, and take them out again without leaving a byte behind."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...conf.emit import comment
from ...conf.nodes import ConfigError, Node, Source

# These are a stored format: hosts carry them from one version of the collection to the next.
BEGIN = "# BEGIN leafwright.nats: managed by Ansible, keep your own entries outside"
END = "# END leafwright.nats"
RECORD = "# leafwright: "
_BEGIN_WORDS = BEGIN.partition(":")[0]
_NOTE = "# for "

# A comment, the opening or closing line of a list or block that we made, or an entry with our note.
_OUR_LINE = re.compile(rf"(#.*|(exports|imports|users): \[|feature_flags: \{{|[\]}}]|.* {_NOTE}.*)?")
_NEWLINE = re.compile(r"\r\n?|\n")
_REST_OF_LINE = re.compile(r"[ \t]*(?:(?:#|//)[^\r\n]*)?(?:\r\n?|\n)")
_MARGIN = re.compile(r"[ \t]*")


@dataclass(frozen=True)
class Insertion:
    offset: int
    text: str


def noted(entry: str, note: str) -> str:
    return f"{entry} {_NOTE}{comment(note)[2:].strip() or 'the topology'}"


def record_line(line: str) -> str:
    return RECORD + comment(line)[2:]


def inside(node: Node, lines: Sequence[str]) -> Insertion:
    """A region right after the opening bracket. There it needs no comma, whatever the user's entries end with."""
    source, after = node.source, node.start + 1
    text, newline = source.text, _newline(source.text)
    outer = _margin(text, source.start_of_line(node.start))
    deeper = outer + ("\t" if "\t" in outer else "  ")
    rest = _REST_OF_LINE.match(text, after)
    if not rest:
        region = f"{newline}{deeper}".join([BEGIN, *lines, END, ""])
        return Insertion(after, f" {region}")
    following = _margin(text, rest.end())
    margin = following if len(following) > len(outer) else deeper
    # Our last line ends as the line before it does, which in a file of mixed endings keeps a CR from meeting an LF.
    ending = rest[0][len(rest[0].rstrip("\r\n")) :]
    return Insertion(rest.end(), "".join(f"{margin}{line}{ending}" for line in [BEGIN, *lines, END]))


def at_top_level(root: Node, lines: Sequence[str]) -> Insertion:
    text, newline = root.source.text, _newline(root.source.text)
    region = newline.join([BEGIN, *lines, END])
    last = len(text.rstrip())
    # The server tolerates a surplus closing brace only as the last thing in the file.
    if text[:last].endswith("}") and all(entry.node.end != last for entry in root.entries):
        return Insertion(0, region + newline)
    return Insertion(len(text), region + newline if text[-1:] in "\r\n" else newline + region)


def with_regions(text: str, insertions: Sequence[Insertion]) -> str:
    pieces, done = [], 0
    for insertion in sorted(insertions, key=lambda insertion: insertion.offset):
        pieces += [text[done : insertion.offset], insertion.text]
        done = insertion.offset
    return "".join([*pieces, text[done:]])


def without_regions(source: Source) -> str:
    pieces, done = [], 0
    for begin, end in _marked(source):
        start, stop = _extent(source, begin, end)
        pieces.append(source.text[done:start])
        done = stop
    return "".join([*pieces, source.text[done:]])


def is_ours(source: Source, line: int) -> bool:
    return any(source.line_of(begin) < line < source.line_of(end - 1) for begin, end in _marked(source))


def lines_in_other(source: Source, other: Source) -> list[int]:
    """For each line of a file, its number in the same file with other regions. A line of ours gets its region's."""
    own, theirs = ([_extent(one, *span) for span in _marked(one)] for one in (source, other))
    numbers = []
    # A region may split a line, whose entries then follow it. So it is a line's end that is traced.
    for end in (*(ending.start() for ending in _NEWLINE.finditer(source.text)), len(source.text)):
        offset = end - sum(min(stop, end) - begin for begin, stop in own if begin < end)
        for begin, stop in theirs:
            offset += stop - begin if begin <= offset else 0
        numbers.append(other.line_of(offset))
    return numbers


def _marked(source: Source) -> Iterator[tuple[int, int]]:
    """The span from each opening marker to the end of its closing one. Text inside a string is no marker."""
    begin = None
    for start, end in source.comments:
        opens, closes = source.text.startswith(_BEGIN_WORDS, start), source.text.startswith(END, start)
        if (opens and begin is not None) or (closes and begin is None):
            raise _unpaired(source, start if begin is None else begin)
        if opens:
            begin = start
        elif closes and begin is not None:
            for number, line in enumerate(_NEWLINE.split(source.text[begin:end]), source.line_of(begin)):
                if not _OUR_LINE.fullmatch(line.strip()):
                    cause = (
                        "this line lies between our markers, where it would be lost, and is not one of ours. Move it "
                        "outside them. If its list is inside them too, start a list of your own: ours will move there."
                    )
                    raise ConfigError(source.name, number, cause)
            yield begin, end
            begin = None
    if begin is not None:
        raise _unpaired(source, begin)


def _unpaired(source: Source, offset: int) -> ConfigError:
    cause = f"this marker has lost its partner. Each '{_BEGIN_WORDS}' needs one '{END}' after it; put it back."
    return ConfigError(source.name, source.line_of(offset), cause)


def _extent(source: Source, begin: int, end: int) -> tuple[int, int]:
    """The markers' span with the white space that came with it."""
    text, line_start = source.text, source.start_of_line(begin)
    before = text[line_start:begin]
    ending = _NEWLINE.match(text, end)
    if not before.strip():
        if ending:
            return line_start, ending.end()
        return len(re.sub(r"(\r\n|\n|\r)\Z", "", text[:line_start])), end
    start = begin - before.endswith(" ")
    if not (ending and before.endswith(("[ ", "{ "))):
        # The user has written something before the marker, which needs the line break as its separator.
        return start, end
    margin = _margin(text, source.start_of_line(end - 1))
    return start, ending.end() + (len(margin) if text.startswith(margin, ending.end()) else 0)


def _newline(text: str) -> str:
    first = _NEWLINE.search(text)
    return first[0] if first else "\n"


def _margin(text: str, line_start: int) -> str:
    match = _MARGIN.match(text, line_start)
    return match[0] if match else ""
