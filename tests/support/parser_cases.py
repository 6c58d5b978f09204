"""Configs for the parser's tests, and what `nats-server -t` says of them.

After adding a case, run `python -m tests.support.parser_cases` to record the servers' verdicts again.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.server import check_config
from tools.servers import NEWEST, PINS

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "parser"
VERDICTS = FIXTURES / "verdicts.json"
WHOLE_CONFIGS = {path.parent.name: path for path in sorted(FIXTURES.glob("configs/*/main.conf"))}
VERSIONS = sorted(pin.stem for pin in PINS.glob("*.txt"))
# A verdict is the digest of a valid config, or one of these. A server before 2.11 prints no digest.
VALID, REFUSED = "valid", "refused"


class Case(NamedTuple):
    """A small config, with the files that it includes and its environment.

    `tree` is for well-formed text that the server refuses for its options. It is what the parser has to read.
    `is_refused_on_purpose` is for text that the server takes, but the parser does not.
    """

    text: str
    included: dict | None = None
    environment: dict | None = None
    tree: dict | None = None
    is_refused_on_purpose: bool = False


def value(text, **more):
    """Make a case of one value. The server takes any value for a variable that is used, and puts it in the digest."""
    return Case(f"V: {text}\nserver_name: $V\nserver_name: x\n", **more)


CASES = {
    # Numbers
    "integer with leading zeros": value("0070"),
    "negative integer": value("-31"),
    "largest integer": value("9223372036854775807"),
    "integer beyond 64 bits": value("9223372036854775808"),
    "decimal suffixes": value("[ 3k, 3M, 3g, 3T, 3p, 3E ]"),
    "binary suffixes": value("[ 3kb, 3Mi, 3GiB, 3tB ]"),
    "negative number with a suffix": value("-3K"),
    "suffix that overflows": value("11E"),
    "suffix with a doubled letter": Case("port: 1\nmax_payload: 3mbb\n", is_refused_on_purpose=True),
    "word that begins like a suffix": value("3pears"),
    "duration without quotes": value("45s"),
    "plus sign": value("+3"),
    "minus sign before a word": value("-pear"),
    "fractions": value("[ 0.5, -2.250, 3.0 ]"),
    "tiny and huge fractions": value("[ 0.00000025, 2500000000000000000000.0 ]"),
    "fraction without a leading digit": value(".25"),
    "fraction without a final digit": value("25."),
    "address with a port": value("127.0.0.1:4222"),
    # Booleans and times
    "booleans in any case": value("[ true, FALSE, Yes, no, oN, off ]"),
    "quoted boolean": value('"true"'),
    "time": value("2031-07-09T18:05:00Z"),
    "time on a day that does not exist": value("2031-02-30T18:05:00Z"),
    "date without a time": value("2031-07-09"),
    # Strings
    "empty strings": value("[ \"\", '' ]"),
    "escapes in double quotes": value(r'"a\tb\nc\rd\"e\\f\x41"'),
    "escapes in single quotes": value(r"'a\tb\q'"),
    "escape in a bare string": value(r"a\tb"),
    "unknown escape": value(r'"a\zb"'),
    "short hex escape": value(r'"a\x4"'),
    "hex escape that is not UTF-8": value(r'"a\xfeb"'),
    "signs that Go escapes": value('"<&>\u2028"'),
    "letters beyond ASCII": value("Fähre⚓"),
    "line break in double quotes": value('"a\nb"'),
    "comment signs inside a bare string": value("a#b//c"),
    "two bare words": value("two words"),
    "unclosed double quote": value('"open'),
    "unclosed single quote": value("'open"),
    "block string": value('(\n  first "line"\n  # second )\n)'),
    "unclosed block string": value("(\n  first\n  )"),
    # Lists and maps
    "empty list and map": value("[ [], {} ]"),
    "list with line breaks and comments": value("[\n  a # one\n  b, // two\n\n  c,\n]"),
    "list with two commas in a row": value("[ a,, b ]"),
    "list without separators": value("[ a b ]"),
    "number directly before a bracket": value("[3]"),
    "suffix directly before a bracket": value("[3k]"),
    "unclosed list": value("[ a, b"),
    "map with each separator": value("{ a: 1, b = 2; c 3\n d { e: f } }"),
    "map with quoted keys": value("{ \"a b\": 1, 'c:d': 2 }"),
    "map with a repeated key": value("{ a: { b: 1 }, a: { c: 2 } }"),
    "keys that differ in case": value("{ a: 1, A: 2 }"),
    "map with a value on the next line": value("{ a:\n 1 }"),
    "map with a key that has no value": value("{ a: , b: 1 }"),
    "unclosed map": value("{ a: 1"),
    # Variables
    "variable of an outer map": value("{ a: 1, b { c: $a } }"),
    "variable that an inner map hides": value("{ a: 1, b { a: 2, c: $a }, d: $a }"),
    "variable of a closed map": value("{ a { b: 1 }, c: $b }"),
    "variable before its definition": value("{ a: $b, b: 1 }"),
    "variable in quotes": value('"$UNSET"'),
    "bcrypt hash without quotes": value("$2a$04$abcdefgh"),
    "other bcrypt hash without quotes": value("$2y$04$abcdefgh"),
    "number from the environment": value("$SIZE", environment={"SIZE": "3KB"}),
    "map from the environment": value("$MAP", environment={"MAP": "{ a: [ b, 2 ] }"}),
    "file before the environment": value("{ a: 1, b: $a }", environment={"a": "2"}),
    "environment that refers to itself": value("$LOOP", environment={"LOOP": "$LOOP"}),
    "environment with two words": value("$WORDS", environment={"WORDS": "two words"}),
    # Includes
    "include between two values": Case("port: 1\ninclude a.conf\nping_max: 3\n", {"a.conf": "port: 2\nping_max: 2\n"}),
    "include inside a map": value("{ INCLUDE 'a.conf' }", included={"a.conf": "a: 1\n"}),
    "include relative to its file": Case(
        "include d/a.conf\n", {"d/a.conf": "include b.conf\n", "d/b.conf": "port: 1\n", "b.conf": "port: 2\n"}
    ),
    "include with an absolute path": Case('include "/a.conf"\n', {"a.conf": "port: 1\n"}),
    "include that defines a variable": Case("include a.conf\nport: $P\n", {"a.conf": "P: 1\n"}),
    "include that uses an outer variable": Case("P: 1\ninclude a.conf\n", {"a.conf": "port: $P\n"}),
    "include of a missing file": Case("include a.conf\n"),
    "include as a key": value("{ include: a.conf }"),
    # The top level
    "only comments": Case("# one\n// two\n", tree={}),
    "no final line break": Case("port: 1"),
    "Windows line breaks": Case("port: 1\r\n# one\r\nserver_name: x\r\n"),
    "braces around the file": Case("{ port: 1, ping_max: 2 }\n"),
    "stray closing brace at the end": Case("port: 1\n}\n"),
    "two entries without a separator": Case("port: 1 ping_max: 2\n"),
    "value on the next line": Case("port:\n1\n"),
    "key at the end of the file": Case("port: 1\nping_max"),
    "comment in the style of C": Case("/* one */\nport: 1\n"),
    "byte order mark": Case("\ufeffport: 1\n"),
    "NUL byte in a key": Case("po\0rt: 1\n"),
    "unknown option": Case("harbour { piers: 3 }\n", tree={"harbour": {"piers": 3}}),
    "variable that is not used": Case("SPARE: 3k\nport: 1\n", tree={"SPARE": 3000, "port": 1}),
    "option of the wrong type": Case("port: [ a ]\n", tree={"port": ["a"]}),
}


def write_case(directory, case):
    """Write a case's files, and return the path of the main one."""
    for name, text in {"main.conf": case.text, **(case.included or {})}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    return directory / "main.conf"


def recorded_verdicts():
    return json.loads(VERDICTS.read_text())


def ask_about_whole_configs(version):
    return {name: _verdict(path, version, {}) for name, path in WHOLE_CONFIGS.items()}


def ask_about_cases(directory):
    """Ask only the newest server, since the parser follows its grammar."""
    return {
        name: _verdict(write_case(directory / str(number), case), NEWEST, case.environment or {})
        for number, (name, case) in enumerate(CASES.items())
    }


def _verdict(path, version, environment):
    checked = check_config(path, version, environment)
    if checked.returncode:
        assert checked.stderr.startswith("nats-server: "), checked.stderr
        return REFUSED
    digest = re.search(r"sha256:[0-9a-f]{64}", checked.stderr)
    return digest[0] if digest else VALID


def record():
    whole_configs = {version: ask_about_whole_configs(version) for version in VERSIONS}
    with tempfile.TemporaryDirectory() as directory:
        cases = ask_about_cases(Path(directory))
    VERDICTS.write_text(json.dumps({"whole_configs": whole_configs, "cases": cases}, indent=2) + "\n")


if __name__ == "__main__":
    record()
