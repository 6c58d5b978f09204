"""The manual's topologies compile, its links lead somewhere, and its generated parts are current."""

import json
import re

import jsonschema
import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.order import STEPS
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_variables import VARIABLES
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import CAUSES
from tests.support.ansible import ROOT
from tests.support.manual import PAGES, TOPOLOGIES
from tools import generate


def test_generated_files_are_current():
    assert [path.name for path, text in generate.generated().items() if path.read_text() != text] == [], "make generate"


@pytest.mark.parametrize("page", TOPOLOGIES)
def test_each_topology_compiles_and_fits_the_schema(page):
    variables = yaml.safe_load(TOPOLOGIES[page])
    defaults = re.sub(r'"\{\{ \w+ \| default\((.*?)\) \}\}"', r"\1", json.dumps(variables["nats_topology"]))
    assert compile_topology(yaml.safe_load(defaults)).sites
    jsonschema.validate(variables, json.loads(generate.schema()))


@pytest.mark.parametrize(
    "mistake", [{"retention": "queue"}, {"max_agee": "1d"}, {"subjects": {"a": 1}}, {"num_replicas": 9}]
)
def test_the_schema_rejects_mistakes_and_accepts_templates(mistake):
    def variables(stream):
        return {"nats_topology": {"sites": {"hub": {"hosts": "h", "accounts": "A"}}, "streams": {"hub/A/S": stream}}}

    validator = jsonschema.Draft7Validator(json.loads(generate.schema()))
    assert not validator.is_valid(variables(mistake))
    assert validator.is_valid(variables({"retention": "{{ kind }}", "num_replicas": "{{ count }}"}))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else ()
        assert not anchor or anchor in (re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings), (
            anchor
        )


def test_every_cause_and_every_host_variable_is_documented():
    for cause in CAUSES:
        # A run that ended early says nothing about a link, so that cause is explained with the report.
        page = "verifying.md" if cause.name == "not_verified" else "troubleshooting.md"
        assert f"`{cause.name}`" in (ROOT / "docs" / page).read_text()
    specs = "".join(path.read_text() for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    assert [name for name in VARIABLES.fields if name not in specs] == []


def test_the_architecture_page_shows_the_table_of_steps():
    page = (ROOT / "docs" / "architecture.md").read_text()
    shown = re.findall(r"^\| `(\w+)` \| `(\w+)` \| (Hosts|Controller) \|", page, re.MULTILINE)
    assert shown == [(step.name, step.part, "Hosts" if step.on_hosts else "Controller") for step in STEPS]
