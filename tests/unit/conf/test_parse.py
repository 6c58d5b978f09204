import os
import random

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf import parse
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import ConfigError, parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from tests.support.parser_cases import CASES, REFUSED, WHOLE_CONFIGS, recorded_verdicts, write_case
from tools.servers import NEWEST

VERDICTS = recorded_verdicts()


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode("utf-8", "surrogateescape"))
    return directory / "main.conf"


def refusal(text, **options):
    with pytest.raises(ConfigError) as caught:
        parse_text(text, **options)
    return caught.value


def test_every_whole_config_has_the_servers_digest():
    assert WHOLE_CONFIGS
    found = {name: parse_file(path).digest for name, path in WHOLE_CONFIGS.items()}
    assert found == VERDICTS["whole_configs"][NEWEST]


@pytest.mark.parametrize("name", CASES)
def test_small_cases_get_the_servers_verdict(tmp_path, name):
    """The server also refuses well-formed text for its options; such a case has a tree, which must be ours."""
    case, verdict = CASES[name], VERDICTS["cases"][name]
    main = write_case(tmp_path, case)
    if case.tree is not None:
        assert verdict == REFUSED
        assert parse_file(main, case.environment).data == case.tree
    elif verdict == REFUSED or case.is_refused_on_purpose:
        assert (verdict == REFUSED) != case.is_refused_on_purpose
        with pytest.raises(ConfigError):
            parse_file(main, case.environment)
    else:
        assert parse_file(main, case.environment).digest == verdict


def test_nodes_keep_their_file_line_offsets_and_comments(tmp_path):
    files = {"main.conf": '# top\r\nport: 1\r\naccounts { include "in/a.conf" }', "in/a.conf": "\nA: [ x, 'y' ] // é"}
    document = parse_file(write(tmp_path, files))
    assert document.files == [str(tmp_path / name) for name in files]
    assert document.root.members()["accounts"].line == 3
    item = document.root.members()["accounts"].node.members()["A"].node.items[1]
    assert (item.source.name, item.line, item.source.text[item.start : item.end]) == (document.files[1], 2, "'y'")
    comments = [source.text[slice(*span)] for source in document.sources.values() for span in source.comments]
    assert comments == ["# top", "// é"]


def test_variables_come_from_the_nearest_map_and_then_the_given_environment(monkeypatch):
    text = "X: 1\na { X: 2, b: $X }\nc: $X\nd: $LIST"
    data = parse_text(text, environment={"X": "3", "LIST": "[ 1k, $X ]"}).data
    assert (data["a"]["b"], data["c"], data["d"]) == (2, 1, [1000, 3])
    monkeypatch.setenv("LIST", "1")
    assert "$LIST is not set" in str(refusal(text))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\ufeffport: 1", 1, "byte order mark"),
        ("a: 1\nb: $PORT", 2, "$PORT is not set"),
        ("a: 1\nb {\n c: 1\n", 2, "never closed"),
        ('a: 1\n\nb: "x\n', 3, "never closed"),
        ("a: [1,2]\n", 1, "needs a space"),
        ("a {\n b:\n}", 2, "no value"),
        ("a: 1kbb", 1, "suffix"),
        ("a: 1\nb: \0", 2, "NUL"),
        ('include "x"', 1, "only a file can include"),
    ],
)
def test_an_error_has_the_file_the_line_and_the_cause(text, line, cause):
    error = refusal(text, name="hub.conf")
    assert str(error).startswith(f"hub.conf:{line}: ")
    assert cause in error.cause
    assert error.fields == {"file": "hub.conf", "line": line, "cause": error.cause}


@pytest.mark.parametrize("value", ["$hunter2", "$2b$11$hunter2", '"hunter2\\q"', "1.hunter2", "a hunter2", "$P", "$Q"])
def test_an_error_never_quotes_a_password(value):
    assert "hunter2" not in str(refusal(f"password: {value}", environment={"P": "a hunter2", "Q": "$hunter2"}))


def test_an_include_cycle_is_reported_where_it_closes(tmp_path):
    main = write(tmp_path, {"main.conf": 'include "d/b.conf"', "d/b.conf": '\ninclude "../main.conf"'})
    with pytest.raises(ConfigError, match=r"b\.conf:2: the includes form a cycle: .*main\.conf -> .*b\.conf -> "):
        parse_file(main)


def test_what_is_no_readable_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ConfigError, match="not a regular file"):
        parse_file(tmp_path / "pipe")
    with pytest.raises(ConfigError, match=r"main\.conf:1: cannot read the included file .*gone: No such file"):
        parse_file(write(tmp_path, {"main.conf": "include gone"}))


def test_size_and_nesting_beyond_the_limits_are_refused():
    assert parse_text("a: " + "[ " * parse.MAX_DEPTH + "]" * parse.MAX_DEPTH)
    assert "limit of 64" in refusal("a: " + "[" * 100_000).cause
    assert "limit of 64" in refusal("v0: 1\n" + "".join(f"v{n + 1}: [ $v{n} ]\n" for n in range(99))).cause
    assert "limit of 32 MiB" in refusal("#" * (parse.MAX_BYTES + 1)).cause
    doubling = f"v0: {'x' * 9999}\n" + "".join(f"v{n + 1}: [ $v{n}, $v{n} ]\n" for n in range(40))
    assert "limit of 32 MiB" in refusal(doubling).cause
    with pytest.raises(ConfigError, match="limit of 10,000 includes"):
        parse_file("0", read=lambda name: b"" if name == "30" else f'include "{int(name) + 1}"\n'.encode() * 2)


def test_random_text_raises_only_the_parsers_own_error():
    pieces = [*"{}[]():=,;\"'\\#$/.- \t\r\n\n\n", "a", "a: ", "$a", "$E", "1", "9" * 30, "kb", "\\x", "ff", "\udcff"]
    pieces += ["include ", "\n)\n", "2024-13-01T00:00:00Z", "true", "é", "\u2028", "٣", "//"]
    generator, accepted = random.Random(5), 0
    for _ in range(20_000):
        text, value = ("".join(generator.choices(pieces, k=generator.randint(1, 12))) for _ in range(2))
        content = (generator.choice(["", "a: ", "a: 1\nb { c: "]) + text).encode("utf-8", "surrogateescape")
        try:
            accepted += bool(parse_file("main", {"E": value}, lambda _name, content=content: content).digest)
        except ConfigError as error:
            assert error.line >= 1
    assert accepted > 500
