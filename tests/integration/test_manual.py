"""The manual's examples are valid, and its generated parts are current. `make lint` checks its links."""

import json
import re
import shlex

import jsonschema
import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.order import STEPS
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_variables import VARIABLES
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.verdicts import CAUSES
from tests.support.ansible import ROOT
from tests.support.manual import DOCS, GUIDES, PAGES, blocks_of, merged, whole_topologies
from tests.support.reader import EXAMPLE
from tools import generate
from tools.servers import NEWEST

RELEASED_PAGES = """
    applications.md architecture.md awx-and-molecule.md benchmarks.md changes.md containers.md existing-configs.md
    first-link.md history.md images/report.png installing-servers.md kubernetes.md leaves.md limits.md modules.md
    monitoring.md operator-mode.md permissions.md plans.md production.md recovery.md runbook.md superclusters.md
    topology.md topology.schema.json troubleshooting.md upgrading.md verifying.md versions.md what-crosses.md
"""


def test_generated_files_are_current():
    assert [path.name for path, text in generate.generated().items() if path.read_text() != text] == [], "make generate"


def name_of(page):
    return str(page.relative_to(ROOT))


def assert_valid(topology):
    assert compile_topology(topology).sites
    jsonschema.validate({"nats_topology": topology}, json.loads(generate.schema()))


@pytest.mark.parametrize("page", [page for page in PAGES if whole_topologies(page)], ids=name_of)
def test_each_whole_topology_compiles_and_fits_the_schema(page):
    for text in whole_topologies(page):
        assert_valid(yaml.safe_load(text)["nats_topology"])


def edits_of_the_example(page):
    edits = [block.text for block in blocks_of(page) if block.edited_file == "group_vars/all/topology.yml"]
    return edits if page.name == "example-estate.md" or "example-estate.md" in page.read_text() else []


@pytest.mark.parametrize("page", [page for page in GUIDES if edits_of_the_example(page)], ids=name_of)
def test_the_example_topology_compiles_after_each_edit_of_a_guide(page):
    text = (EXAMPLE / "group_vars/all/topology.yml").read_text().replace("{{ nats_install_version }}", NEWEST)
    variables = yaml.safe_load(text.replace("each: nats_stores", "each: [ams, ber, par]"))
    for edit in edits_of_the_example(page):
        variables = merged(variables, yaml.safe_load(re.sub(r"\S+T\S+Z", r"'\g<0>'", edit)))
        assert_valid(variables["nats_topology"])


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_the_commands_of_a_guide_name_playbooks_and_variables_that_exist(page):
    source = "".join(path.read_text() for path in ROOT.glob("plugins/**/*.py"))
    specs = "".join(path.read_text() for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    for command, _shown in (command for block in blocks_of(page) for command in block.commands):
        words = shlex.split(command)
        if words[0] == "ansible-playbook":
            (playbook,) = (word.removeprefix("leafwright.nats.") for word in words if word.startswith("leafwright."))
            assert (ROOT / "playbooks" / f"{playbook}.yml").exists()
    groups = {"nats_hub", "nats_dr", "nats_stores", "nats_eu", "nats_us"}
    known = set(re.findall(r"\bnats_\w+", source + specs)) | groups
    assert set(re.findall(r"\bnats_\w+", page.read_text())) - known == set()


def test_every_page_of_a_release_is_still_at_its_address():
    assert [name for name in RELEASED_PAGES.split() if not (DOCS / name).exists()] == []
    assert (ROOT / "examples/prometheus/alerts.yml").exists()


@pytest.mark.parametrize(
    "mistake", [{"retention": "queue"}, {"max_agee": "1d"}, {"subjects": {"a": 1}}, {"num_replicas": 9}]
)
def test_the_schema_rejects_mistakes_and_accepts_templates(mistake):
    def variables(stream):
        return {"nats_topology": {"sites": {"hub": {"hosts": "h", "accounts": "A"}}, "streams": {"hub/A/S": stream}}}

    validator = jsonschema.Draft7Validator(json.loads(generate.schema()))
    assert not validator.is_valid(variables(mistake))
    assert validator.is_valid(variables({"retention": "{{ kind }}", "num_replicas": "{{ count }}"}))


def test_every_cause_and_every_host_variable_is_documented():
    for cause in CAUSES:
        # A run that ended early says nothing about a link, so that cause is explained with the report.
        page = "verify.md" if cause.name == "not_verified" else "symptoms.md"
        assert f"`{cause.name}`" in (DOCS / "reference" / page).read_text()
    specs = "".join(path.read_text() for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    assert [name for name in VARIABLES.fields if name not in specs] == []


def test_the_architecture_page_shows_the_table_of_steps():
    page = (DOCS / "architecture.md").read_text()
    shown = re.findall(r"^\| `(\w+)` \| `(\w+)` \| (Hosts|Controller) \|", page, re.MULTILINE)
    assert shown == [(step.name, step.part, "Hosts" if step.on_hosts else "Controller") for step in STEPS]
