"""The architecture's rules: imports point only toward the core, and the core touches nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

MODULE_UTILS = Path(__file__).resolve().parents[2] / "plugins" / "module_utils"
CORE = ("base", "nats", "conf", "jwt", "accounts", "topology", "jetstream", "history", "grants", "audit", "targets")
CORE += ("deploy", "cluster", "verify", "planning", "recovery", "reports", "adopt", "rehearsal")
LAYERS = [*(f"_core/{folder}" for folder in CORE), "_client", "_workflows", "_host", "_ansible"]
TREES = {
    path.relative_to(MODULE_UTILS): ast.parse(path.read_text(), feature_version=(3, 9))
    for path in sorted(MODULE_UTILS.rglob("*.py"))
    if path.stat().st_size
}


def layer_of(path):
    return "/".join(path.parts[:2]) if path.parts[0] == "_core" else path.parts[0]


def imported(path):
    """The layers and the outside packages that a file imports."""
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            package = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield from (layer_of(package / alias.name) for alias in node.names)


def loaded_by(*plugins):
    """The files of module_utils that a new process has loaded once it has imported these plugins."""
    names = ", ".join(f"ansible_collections.leafwright.nats.plugins.{plugin}" for plugin in plugins)
    code = f"import sys, {names}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    return [name.partition(".module_utils.")[2] for name in loaded if ".leafwright.nats.plugins.module_utils." in name]


def test_every_file_is_in_a_layer():
    assert set(map(layer_of, TREES)) == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_the_standard_library_and_the_layers_before_it(layer):
    allowed = {*sys.stdlib_module_names, *LAYERS[: LAYERS.index(layer) + 1]}
    if layer == "_ansible":
        allowed.add("ansible")
    if layer == "_core/jwt":
        allowed.add("cryptography")
    own = [path for path in TREES if layer_of(path) == layer]
    assert {(path.name, name) for path in own for name in imported(path) if name not in allowed} == set()


def test_the_core_touches_no_file_socket_process_or_clock():
    modules = {"asyncio", "glob", "pathlib", "random", "secrets", "shutil", "socket", "subprocess", "tempfile", "time"}
    path_arithmetic = {"os.path", "os.path.normpath", "os.path.join", "os.path.dirname", "os.path.basename"}
    for path in (path for path in TREES if path.parts[0] == "_core"):
        assert modules.isdisjoint(imported(path)), path
        names = {ast.unparse(node) for node in ast.walk(TREES[path]) if isinstance(node, (ast.Name, ast.Attribute))}
        assert {name for name in names if name.startswith("os.")} <= path_arithmetic, path
        assert names.isdisjoint({"open", "datetime.now"}), path


def test_the_client_knows_no_topology():
    imports = [node for path in TREES if layer_of(path) == "_client" for node in TREES[path].body]
    assert "Topology" not in {one.name for node in imports if isinstance(node, ast.ImportFrom) for one in node.names}


def test_only_one_file_touches_nats_py():
    assert [path.name for path in TREES if "nats.aio" in (MODULE_UTILS / path).read_text()] == ["connection.py"]


def test_a_host_is_not_sent_the_topologys_code():
    """Ansible sends a module's imports to every host in every run, which compiles them anew."""
    loaded = loaded_by("modules.estate_host")
    assert [name for name in loaded if name.startswith("_core.topology.")] == ["_core.topology.host_settings"]


def test_a_play_that_writes_no_config_loads_no_code_for_configs():
    steps = (f"plugin_utils._steps.{step}" for step in ("jetstream", "verify", "recovery", "cleanup"))
    loaded = loaded_by("action.estate", *steps)
    assert "_core.grants.compiler" in loaded
    for_configs = ("_core.audit", "_core.conf.parse", "_core.targets.target", "_core.deploy.planner")
    assert [name for name in loaded if name.startswith(for_configs)] == []


def test_a_glance_at_a_host_loads_no_config_parser():
    loaded = loaded_by("modules.estate_glance")
    assert "_host.glance" in loaded
    assert [name for name in loaded if name.startswith(("_core.conf", "_core.nats.schema"))] == []
