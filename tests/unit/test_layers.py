"""The architecture's one rule: imports point only toward the core."""

import ast
import sys
from pathlib import Path

import pytest

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
LAYERS = ["_core", "_client", "_host", "_ansible"]
SOURCES = sorted((PLUGINS / "module_utils").rglob("*.py"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            target = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield target.relative_to(PLUGINS / "module_utils").parts[0]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_the_standard_library_and_the_layers_below(layer):
    allowed = {
        *sys.stdlib_module_names,
        *LAYERS[: LAYERS.index(layer) + 1],
        *(["ansible"] if layer == "_ansible" else []),
    }
    own = [path for path in SOURCES if path.relative_to(PLUGINS).parts[1] == layer]
    assert own
    assert {(path.name, name) for path in own for name in imported(path) if name not in allowed} == set()


def test_only_one_file_touches_nats_py():
    assert [path.name for path in SOURCES if "nats.aio" in path.read_text()] == ["connection.py"]
