"""No file but the gate has a way to send a request that destroys messages. This is read from the source."""

import ast
from pathlib import Path

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.gc_pause import collector_paused

PLUGINS = Path(__file__).resolve().parents[3] / "plugins"
GATE = "module_utils/_client/gate.py"
CONNECTION = "module_utils/_client/connection.py"
API = "module_utils/_client/jetstream_api.py"
MONITOR = "module_utils/_host/monitor.py"
CONTROLLER = "plugin_utils/_controller.py"
RESIDENT_CLIENT = "module_utils/_host/resident_client.py"
MANAGERS = {"jetstream", "jsm", "JetStreamManager", "JetStreamContext"}
DESTROYERS = {"delete_stream", "purge_stream", "update_stream", "delete_msg", "delete_consumer", "reset_consumer"}
DESTROYERS |= {"delete_key_value", "delete_object_store", "purge_deletes"}
# A message that nats-py has delivered can publish by itself.
ANSWERS = {"respond", "ack", "ack_sync", "nak", "term"}
PRIVATE = {"_client", "_module", "_new_client", "_require_clearance"}
SOCKETS = {"create_connection", "open_connection", "connect", "connect_ex", "sendall", "sendto"}


def all_nodes(path):
    return ast.walk(ast.parse((PLUGINS / path).read_text()))


def name_of(node):
    """The last word of a name, an attribute or an import."""
    if isinstance(node, ast.alias):
        return node.name
    return getattr(node, "id", None) or getattr(node, "attr", None)


def called(node):
    return name_of(node.func) if isinstance(node, ast.Call) else None


def makes_cleared(node):
    return called(node) == "Cleared"


def names_cleared(node):
    return name_of(node) == "Cleared" or (isinstance(node, ast.Constant) and node.value == "Cleared")


def copies_a_type(node):
    """`type(subject)(other)` would clear another subject without naming the class."""
    return called(node) == "__class__" or (isinstance(node, ast.Call) and called(node.func) == "type")


def imports_nats_py(node):
    if isinstance(node, ast.Import):
        return any(alias.name.split(".")[0] == "nats" for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return not node.level and node.module.split(".")[0] == "nats"
    return name_of(node) in ("import_module", "__import__")


def keeps_nats_py(node):
    """Other files may check that the library is there, and find its directory."""
    is_harmless = isinstance(node, ast.Expr) or name_of(node) == "__file__"
    return not is_harmless and any(called(child) == "nats_py" for child in ast.iter_child_nodes(node))


def uses_a_manager(node):
    return called(node) in MANAGERS | ANSWERS or name_of(node) in DESTROYERS


def reaches_into_a_connection(node):
    if isinstance(node, ast.ClassDef):
        return "Connection" in map(name_of, node.bases)
    if isinstance(node, ast.Constant):
        return node.value in PRIVATE
    return isinstance(node, ast.Attribute) and node.attr in PRIVATE and name_of(node.value) != "self"


def opens_a_socket(node):
    return called(node) in SOCKETS


@pytest.fixture(scope="module")
def nodes():
    """By file, the nodes that a rule may care about. A plain name or text matters only if it is one of a few."""
    words = {"Cleared", "import_module", "__import__", *DESTROYERS, *PRIVATE}
    kinds = (ast.Call, ast.Attribute, ast.alias, ast.Import, ast.ImportFrom, ast.ClassDef)

    def matters(node):
        if isinstance(node, ast.Name):
            return node.id in words
        return node.value in words if isinstance(node, ast.Constant) else isinstance(node, kinds)

    with collector_paused():
        paths = [path.relative_to(PLUGINS).as_posix() for path in sorted(PLUGINS.rglob("*.py"))]
        return {path: list(filter(matters, all_nodes(path))) for path in paths}


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        (makes_cleared, {GATE}),
        (names_cleared, {GATE, CONNECTION}),
        (copies_a_type, {API}),
        (imports_nats_py, {CONNECTION, CONTROLLER}),
        (uses_a_manager, set()),
        (reaches_into_a_connection, set()),
        (opens_a_socket, {CONNECTION, MONITOR, RESIDENT_CLIENT}),
    ],
)
def test_each_way_around_the_gate_is_confined_to_its_files(nodes, rule, allowed):
    assert {path for path, own in nodes.items() if any(map(rule, own))} == allowed


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (makes_cleared, "connection.Cleared(subject)"),
        (names_cleared, "from .connection import Cleared as Fine"),
        (names_cleared, "getattr(connection, 'Cleared')"),
        (copies_a_type, "type(cleared)(subject)"),
        (copies_a_type, "cleared.__class__(subject)"),
        (imports_nats_py, "import nats"),
        (imports_nats_py, "from nats.js import manager"),
        (imports_nats_py, "importlib.import_module(name)"),
        (keeps_nats_py, "nats_py().Client()"),
        (keeps_nats_py, "module = connection.nats_py()"),
        (uses_a_manager, "client.jsm()"),
        (uses_a_manager, "manager.delete_stream('ORDERS')"),
        (uses_a_manager, "partial(manager.purge_stream, 'ORDERS')"),
        (uses_a_manager, "message.respond(b'')"),
        (reaches_into_a_connection, "api.connection._client.publish(subject)"),
        (reaches_into_a_connection, "class Lenient(Connection): pass"),
        (opens_a_socket, "asyncio.open_connection(host, port)"),
    ],
)
def test_each_rule_notices_what_it_forbids(rule, code):
    assert any(map(rule, ast.walk(ast.parse(code))))


def test_the_controller_imports_by_name_only_the_files_of_its_own_steps(nodes):
    assert [name_of(node) for node in nodes[CONTROLLER] if imports_nats_py(node)] == ["import_module"]
    (call,) = (node for node in nodes[CONTROLLER] if called(node) == "import_module")
    assert ast.unparse(call.args[0]).startswith("f'._steps.")


def test_the_resident_client_answers_on_its_socket_and_connects_to_none(nodes):
    assert {called(node) for node in nodes[RESIDENT_CLIENT] if opens_a_socket(node)} == {"sendall"}


def test_only_the_connection_keeps_the_module_of_nats_py(nodes):
    users = [path for path in nodes if "nats_py" in (PLUGINS / path).read_text()]
    assert [path for path in users if any(map(keeps_nats_py, all_nodes(path)))] == [CONNECTION]


def test_the_connection_only_ever_checks_for_clearance(nodes):
    checks = [node for node in nodes[CONNECTION] if called(node) == "isinstance" and names_cleared(node.args[1])]
    assert len(list(filter(names_cleared, nodes[CONNECTION]))) == len(checks)


def test_every_method_that_hands_a_message_to_nats_py_checks_its_clearance_first():
    sends_nothing = {"is_connected", "_server_info", "_transport", "connect", "close", "new_inbox", "subscribe"}
    sends_nothing |= {"flush", "_flush_pending"}
    first_statements = {}
    for method in (node for node in all_nodes(CONNECTION) if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))):
        attributes = (node for node in ast.walk(method) if isinstance(node, ast.Attribute))
        if {node.attr for node in attributes if name_of(node.value) == "_client"} - sends_nothing:
            first = method.body[1 if ast.get_docstring(method) else 0]
            first_statements[method.name] = ast.unparse(first)
    check = "self._require_clearance(subject, payload)"
    assert first_statements == {"request": check, "publish": check, "request_verbatim": check}


def test_the_monitors_own_socket_publishes_only_to_the_system_account():
    texts = [
        node.value for node in all_nodes(MONITOR) if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    (publish,) = [text for text in texts if "PUB " in text]
    assert "PUB $SYS.REQ.SERVER." in publish
