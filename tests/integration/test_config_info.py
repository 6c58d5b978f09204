import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import emit
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from tests.support.ansible import playbook, tasks
from tests.support.server import check_config

# The reference marks X as used, and the repeated key drops the copy, so `-t` accepts any value of X.
USE_X = "accounts { Z: $X, Z: {} }\n"
KEYS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], exclude_characters='"'), min_size=1)
TREES = st.recursive(
    st.text() | st.integers(-(2**63), 2**63 - 1) | st.booleans(),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner, max_size=5),
)


@settings(max_examples=80, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(tree=TREES)
def test_a_tree_survives_the_emitter_the_parser_and_the_server(tmp_path, tree):
    path = tmp_path / "tree.conf"
    path.write_bytes((emit({"X": tree}) + USE_X).encode())
    document = parse_file(path)
    assert document.data["X"] == tree
    assert document.digest in check_config(path).stderr


@pytest.mark.parametrize(
    "value",
    [
        "{ a: 1 / b: [ c / d ], / e: 2 } /",
        "[ 1.0, -0.0, 0.000001, 0.0000001, 100000000000000000000.0, 1000000000000000000000.0, 12.50 ]",
        "[ 16eb, -2k, 007, 1e6, 5k1, 1b, 10.0.0.1:80, 0000-02-29T00:00:00Z, ab', oN, $2a$x, a\\tb, 1\\t ]",
        '{ /a: "\\xff\\xc3\\xa9", b\n 1; c = (\n x\n)\n }',
    ],
)
def test_odd_scalars_get_the_servers_digest(tmp_path, value):
    (tmp_path / "odd.conf").write_text(f"X: {value}\n{USE_X}")
    assert parse_file(tmp_path / "odd.conf").digest in check_config(tmp_path / "odd.conf").stderr


def test_the_module_and_the_filter_read_a_config_and_keep_its_secrets(tmp_path):
    main = tmp_path / "main.conf"
    main.write_text('port: $PORT\nserver_name: "n4222"\ninclude "auth.conf"\n')
    (tmp_path / "auth.conf").write_text("authorization { user: ann, password: $WORD }\n")
    environment = {"PORT": "4222", "WORD": "hush-hush"}
    read = {"path": str(main), "environment": environment}
    steps = [
        {"leafwright.nats.config_info": read},
        {"leafwright.nats.config_info": {"path": str(main)}},
        {"ansible.builtin.debug": {"msg": "{{ 'token: $T' | leafwright.nats.from_conf(environment={'T': 'x'}) }}"}},
        {"ansible.builtin.debug": {"msg": "{{ 'a: [' | leafwright.nats.from_conf }}"}},
    ]
    hidden, unset, filtered, broken = tasks(tmp_path, steps, "--check")
    assert hidden["config"] == {
        "port": 4222,
        "server_name": "n4222",
        "authorization": {"user": "ann", "password": "[REDACTED]"},
    }
    assert hidden["digest"] in check_config(main, env=environment).stderr
    assert hidden["files"] == [str(main), str(tmp_path / "auth.conf")]
    assert (unset["failed"], unset["file"], unset["line"]) == (True, str(main), 1)
    assert filtered["msg"] == {"token": "[REDACTED]"}
    assert "line 1: the '[' that opens here is never closed" in broken["msg"]
    assert "hush-hush" not in playbook(tmp_path, "tasks.yml", "-vvv").output

    (shown,) = tasks(tmp_path, [{"leafwright.nats.config_info": {**read, "show_secrets": True}}])
    assert shown["config"]["authorization"]["password"] == "hush-hush"
