import random
import re

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import ConfigError
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.splice import splice
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from tests.support.additions import additions_of

FLAG = "js_ack_fc_v2"
EXPORT = {"service": "api.orders", "accounts": ["B"]}
IMPORT = {"service": {"account": "A", "subject": "api.orders"}, "to": "a.orders"}


def noted(*values):
    return [{"value": value, "comment": "link one\nand two"} for value in values]


def pair(export=EXPORT, imported=IMPORT):
    return {"accounts": {"A": {"exports": noted(export)}, "B": {"imports": noted(imported)}}}


def leaf(*subjects, **more):
    return {"leaves": [{"account": "A", "user": "edge", "publish": noted(*subjects)}], **more}


EVERYTHING = {**pair(), **leaf("up.>"), "flags": {FLAG: True}, "record": ["link one", "link two"]}


def spliced(files, additions, version="2.15.1", environment=None):
    """All files after the splice."""
    files = {"main": files.encode()} if isinstance(files, str) else files
    changed = splice("main", files.__getitem__, environment, additions_of(additions), Version.parse(version))
    assert all(content != files[name] for name, content in changed.items())
    return {**files, **changed}


def tree(files):
    return parse_file("main", read=files.__getitem__).data


USER = "users: [ { user: edge, password: hush, permissions: { publish: [ mine ] } } ]"
TIDY = f"""# My server
accounts {{
  A {{
    {USER}
    exports: [ # theirs
      {{ stream: news }} // last
    ]
  }}
  B {{
    imports: [
    ]
  }}
}}
feature_flags {{
}}
"""
LAYOUTS = {
    "tidy": {"main": TIDY},
    "crlf": {"main": TIDY.replace("\n", "\r\n")},
    "cr": {"main": TIDY.replace("\n", "\r")},
    "tabs, not utf-8, no final newline": {"main": TIDY.replace("  ", "\t") + "# caf\udce9"},
    "one line": {"main": f"accounts: {{A: {{{USER}, exports: [{{stream: news}}]}}, B: {{}}}}"},
    "one line, crlf": {"main": f"port: 1\r\naccounts {{ A {{ {USER} }}, B {{ imports: [] }} }}"},
    "json": {
        "main": '{"accounts": {"A": {"users": [{"user": "edge", "permissions": {"pub": {"allow": ["a"]}}}]}, "B": {}}}'
    },
    "surplus brace": {"main": f"accounts {{ A {{ {USER} }}, B {{}} }}\n}}\n"},
    "aliases": {"main": "ACCOUNTS { A { Exports = [], USERS [ {username: edge, permission {import [a]}} ] }; B {} }\n"},
    "includes": {
        "main": 'accounts { include "d/a"\n B { include "b" } }\n',
        "d/a": f'A {{\n  {USER}\n  include "../e"\n}}',
        "e": "exports: [\n]\n",
        "b": "",
    },
    "variables": {
        "main": "E: [ ]\nL: [ mine ]\nP: { pub: $L }\n"
        "accounts { A { exports: $E, users: [ { user: edge, permissions: $P } ] }, B {} }\n"
    },
    "markers in a string": {"main": f'server_name: "\n# END leafwright.nats\n"\n{TIDY}'},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_splice_adds_is_idempotent_and_comes_out_without_a_trace(layout):
    original = {name: text.encode("utf-8", "surrogateescape") for name, text in LAYOUTS[layout].items()}
    files = spliced(original, EVERYTHING)
    data = tree(files)
    for added in (EXPORT, IMPORT, "up.>", {FLAG: True}):
        assert repr(added) in repr(data)
    assert re.findall(rb"# leafwright: ([^\r\n]*)", files["main"]) == [b"link one", b"link two"]
    assert (b"\r\n" in original["main"]) == (b"\r\n" in files["main"] and not re.search(rb"[^\r]\n", files["main"]))
    assert spliced(files, EVERYTHING) == files
    assert spliced(files, pair()) == spliced(original, pair())
    assert spliced(files, {}) == original


def test_any_spacing_comes_back_exactly():
    generator = random.Random(5)
    gaps = ["", " ", "\t", "  ", "\n", "\r\n", "\r", " # c\n", "\n\n    ", " // c\r\n\t"]
    template = "~accounts {~A {~exports [~{stream: a}~], users [{user: edge, permissions {pub [~'a'~]}}]~}, B {~}~}~"
    for _ in range(300):
        original = {"main": re.sub("~", lambda _gap: generator.choice(gaps), template).encode()}
        assert spliced(spliced(original, EVERYTHING), {}) == original


def test_the_users_later_edits_stay():
    def edit(files):
        return {"main": files["main"].replace(b"{ stream: news }", b"{ stream: sport }, { stream: weather }")}

    assert spliced(edit(spliced(TIDY, EVERYTHING)), {}) == edit({"main": TIDY.encode()})


def test_an_entry_written_before_an_inline_marker_stays():
    text = spliced(TIDY, leaf("up.>"))["main"].decode().replace("[ # BEGIN", "[ first # BEGIN")
    assert tree(spliced(text, {}))["accounts"]["A"]["users"][0]["permissions"]["publish"] == ["first", "mine"]


def test_our_entries_move_into_a_list_that_the_user_starts_later():
    text = spliced("accounts { A {\n  jetstream: true\n}, B {} }", pair())["main"].decode()
    files = spliced(text.replace("jetstream: true", "exports: [ { stream: news } ]"), pair())
    assert tree(files)["accounts"]["A"]["exports"] == [EXPORT, {"stream": "news"}]


def test_a_deleted_line_of_ours_comes_back_and_a_foreign_one_is_not_dropped():
    files = spliced(TIDY, pair())
    text = files["main"].decode()
    assert spliced(re.sub(r".*accounts: \[.*\n", "", text), pair()) == files
    with pytest.raises(ConfigError, match="main:8: this line lies between our markers"):
        spliced(text.replace("# END", "{ stream: x }\n# END", 1), {})
    with pytest.raises(ConfigError, match="main:6: this marker has lost its partner"):
        spliced(text.replace("# END", "#", 1), {})


def config(exports="", imports="", others="", user="permissions: { publish: [ mine ] }", rest=""):
    return f"""accounts {{
  A {{ exports: [ {exports} ], users: [ {{ user: edge, {user} }} ] }}
  B {{ imports: [ {imports} ] }}
  C {{ imports: [ {others} ] }}
}}
{rest}"""


WIDE_EXPORT, WIDE_IMPORT = '{ service: "api.>" }', '{ service: { account: A, subject: "api.>" }, to: "a.>" }'
NARROW_IMPORT = '{ service: { account: A, subject: "api.orders" } }'


def test_what_the_user_already_grants_is_not_doubled():
    text = config(WIDE_EXPORT, WIDE_IMPORT)
    assert spliced(text, {**pair(), **leaf("mine")}) == {"main": text.encode()}
    other_prefix = tree(spliced(text.replace('"a.>"', '"z.>"'), pair()))["accounts"]
    assert (len(other_prefix["A"]["exports"]), other_prefix["B"]["imports"][0]) == (1, IMPORT)


def test_an_export_to_someone_else_gets_ours_beside_it():
    text = config('{ service: "api.orders", accounts: [ C ] }', others=NARROW_IMPORT)
    assert tree(spliced(text, pair()))["accounts"]["A"]["exports"][0] == EXPORT


STREAMING = pair({**EXPORT, "response": "stream"})
CYCLE = """accounts {
A { imports: [ { service: { account: B, subject: ">" } } ] }
B { exports: [ { service: ">" } ] } }"""
V1_ONLY = config('{ service: "$JS.FC.OLD.>" }', others='{ service: { account: A, subject: "$JS.FC.OLD.>" } }')
SHARED = "P: { publish: [ mine ] }\n" + config(user="permissions: $P }, { user: other, permissions: $P")


@pytest.mark.parametrize(
    ("text", "additions", "reason"),
    [
        (config(WIDE_EXPORT, others=NARROW_IMPORT), STREAMING, "main:4: .* would lock C out"),
        (config('{ service: "api.orders" }', others=NARROW_IMPORT), STREAMING, "main:4: .* would lock C out"),
        (config(WIDE_EXPORT, WIDE_IMPORT), STREAMING, "main:2: .*Add 'response: stream'"),
        (CYCLE, pair(), "as a cycle"),
        (config(user="password: hush"), leaf("up"), "main:2: .* unrestricted"),
        (config(user="permissions: { publish: { allow: [] } }"), leaf("up"), "unrestricted"),
        (config(user="permissions: { subscribe: a }"), leaf("up"), "unrestricted"),
        (config(rest="leafnodes { authorization { user: edge } }"), leaf("up"), "main:6: .* unrestricted"),
        (config(user='permissions: { publish: { deny: ">" } }'), leaf("up"), "the denial of > would block up"),
        (config(user="permissions: { publish: mine }"), leaf("up"), "square brackets"),
        (config(user="permissions: { publish: [ a ], pub: [ b ] }"), leaf("up"), "Merge them"),
        (config(user="} ], default_permissions: { pub: [ a ] }, x: [ {"), leaf("up"), "default permissions"),
        (SHARED, leaf("up"), "used elsewhere too"),
        ("accounts { A { exports: $LIST }, B {} }", pair(), "comes from the environment"),
        ("accounts: [ A, B ]", pair(), "a block in braces"),
        ("accounts { a {}, B {} }", pair(), "no account A.*Did you mean 'a'"),
        ("accounts { A {} }", leaf("up"), "no user edge"),
        ("exports: 1\naccounts { A { x: $exports }, B {} }", pair(), "would change more"),
        (V1_ONLY, {**pair(), "flags": {FLAG: True}}, r"would stall what uses \$JS.FC.OLD.>"),
        (config(rest=f"feature_flags {{ {FLAG}: true }}"), {"flags": {FLAG: "auto_off"}}, "main:6: .* is yours"),
    ],
)
def test_what_would_do_harm_is_refused_with_the_reason(text, additions, reason):
    with pytest.raises(Failure, match=reason):
        spliced(text, additions, environment={"LIST": "[]"})


def test_a_list_in_a_file_that_two_accounts_include_is_refused():
    with pytest.raises(ConfigError, match="included more than once"):
        spliced({"main": b"accounts { A { include x }, C { include x }, B {} }", "x": b"exports: []"}, pair())


def test_a_refusal_gives_the_line_as_it_is_on_disk():
    text = spliced(config(WIDE_EXPORT, others=NARROW_IMPORT), leaf("up"))["main"].decode()
    with pytest.raises(ConfigError) as caught:
        spliced(text, STREAMING)
    assert NARROW_IMPORT in text.split("\n")[caught.value.line - 1]


def test_an_unrestricted_leaf_can_be_left_as_it_is():
    text = config(user="password: hush")
    assert spliced(text, leaf("up", keep_unrestricted=True)) == {"main": text.encode()}


@pytest.mark.parametrize(
    ("text", "earlier", "wish", "version", "expected"),
    [
        (config(), None, "auto", "2.15.1", None),
        (config(), None, "auto", "2.16", None),
        (config(), None, "auto_off", "2.15.1", None),
        (config(), None, "auto_off", "2.16", False),
        (config(), None, False, "2.15.1", False),
        (config(), None, False, "2.12.8", None),
        (config(), True, "auto", "2.15.1", True),
        (config(), True, "auto_off", "2.15.1", False),
        (config(), False, "auto", "2.16", False),
        (V1_ONLY, None, "auto", "2.15.1", None),
        (V1_ONLY, None, "auto", "2.16", False),
        (config(rest=f"feature_flags {{ {FLAG}: true }}"), None, "auto", "2.15.1", True),
    ],
)
def test_a_flag_is_written_only_when_it_is_forced_or_unsafe(text, earlier, wish, version, expected):
    files = spliced(text, {} if earlier is None else {"flags": {FLAG: earlier}})
    assert tree(spliced(files, {"flags": {FLAG: wish}}, version)).get("feature_flags", {}).get(FLAG) is expected


def test_a_flag_is_not_forced_on_a_server_that_lacks_it():
    with pytest.raises(Failure, match=r"needs 2\.14, but this host runs 2\.12\.8"):
        spliced(config(), {"flags": {FLAG: True}}, "2.12.8")
