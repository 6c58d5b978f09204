"""The table of causes is whole: the source and the docs use exactly the causes that it lists."""

import ast
import re
from pathlib import Path

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.history.outcome import DOUBLED, GAP
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import CAUSES, ProvedCause

ROOT = Path(__file__).resolve().parents[3]
NAMES = [cause.name for cause in CAUSES]
# The expressions that give a cause without spelling it out, and the values that each can have.
COMPUTED = {
    "cause.name": {cause.name for cause in CAUSES if isinstance(cause, ProvedCause)},
    "history.kind": {GAP, DOUBLED},
    "judgement.cause": set(),
}


def cause_expressions(tree):
    """Yield each expression that is given to a judgement as its cause, or compared with a judgement's cause."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            function = ast.unparse(node.func).rpartition(".")[2]
            if function == "Judgement":
                yield from node.args[2:3]
            if function in ("Judgement", "replace"):
                yield from (keyword.value for keyword in node.keywords if keyword.arg == "cause")
        elif isinstance(node, ast.Compare) and ast.unparse(node.left).endswith("judgement.cause"):
            yield from node.comparators


def values_of(node, constants):
    """Return the texts that an expression can stand for. An expression that cannot be read stands for its own code."""
    if isinstance(node, ast.Constant):
        return {node.value}
    if isinstance(node, ast.IfExp):
        return values_of(node.body, constants) | values_of(node.orelse, constants)
    if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
        return {value for item in node.elts for value in values_of(item, constants)}
    code = ast.unparse(node)
    if code in constants:
        return values_of(constants[code], constants)
    return COMPUTED.get(code, {code})


def causes_in_source(text):
    tree = ast.parse(text)
    constants = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    return {value for node in cause_expressions(tree) for value in values_of(node, constants)} - {""}


def causes_in_troubleshooting_table():
    section = (ROOT / "docs/reference/symptoms.md").read_text().partition("## A link is dead")[2].partition("\n## ")[0]
    cells = [row.split("|")[2] for row in section.splitlines() if row.startswith("|")]
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def causes_in_page(text):
    return set(re.findall(r'(?:\bcause\s+`|"cause": ")(\w+)', text))


def test_no_cause_is_listed_twice():
    assert len(NAMES) == len(set(NAMES))


def test_the_source_uses_exactly_the_causes_of_the_table():
    used = {cause for path in ROOT.glob("plugins/**/*.py") for cause in causes_in_source(path.read_text())}
    assert used == set(NAMES)


def test_the_docs_name_exactly_the_causes_of_the_table():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    mentioned = {cause for page in pages for cause in causes_in_page(page.read_text())}
    assert mentioned | causes_in_troubleshooting_table() == set(NAMES)


@pytest.mark.parametrize(
    "code",
    [
        'Judgement("stalled", reason, "new")',
        'evidence.Judgement("stalled", reason, cause="new")',
        'replace(judgement, cause="" if is_well else "new")',
        'NEW = "new"\nJudgement("stalled", reason, NEW)',
        'Judgement("stalled", reason, new)',
        'case.judgement.cause in ("new",)',
    ],
)
def test_the_search_finds_each_way_to_use_a_cause(code):
    assert causes_in_source(code) == {"new"}
