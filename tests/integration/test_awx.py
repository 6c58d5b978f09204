"""The AWX examples, run by ansible-runner, which is AWX's engine."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import ansible_runner
import pytest
import yaml
from jinja2.sandbox import SandboxedEnvironment

from tests.support.ansible import ROOT, environment
from tests.support.client import LOAD, Client

EXAMPLES = ROOT / "examples" / "awx"
PASSWORD = "planted-{{ 6 * 7 }}-password"


def example(name):
    return yaml.safe_load((EXAMPLES / f"{name}.yml").read_text())


def defaults(template):
    return {question["variable"]: question["default"] for question in template.get("survey_spec", {}).get("spec", ())}


def launch(estate, name, credential, answers):
    """AWX renders a credential type's injectors with its inputs, and passes the results in a file, marked unsafe."""
    template = next(template for template in example("job-templates") if template["name"] == name)
    injectors = example("credential-type")["injectors"]["extra_vars"]
    injected = {key: SandboxedEnvironment().from_string(text).render(credential) for key, text in injectors.items()}
    private = estate.directory / "job"
    shutil.rmtree(private, ignore_errors=True)
    shutil.copytree(EXAMPLES / "project", private / "project")
    (private / "injected.yml").write_text(
        "".join(f"{key}: !unsafe {json.dumps(text)}\n" for key, text in injected.items())
    )
    flags = ["--check"] * (template["job_type"] == "check") + ["--diff"] * template.get("diff_mode", False)
    estate.write()
    job = ansible_runner.run(
        private_data_dir=str(private),
        playbook=template["playbook"],
        inventory=str(estate.directory / "hosts.yml"),
        cmdline=" ".join([*flags, "-e", f"@{private / 'injected.yml'}"]),
        extravars={**defaults(template), **answers},
        envvars=environment(estate.directory),
        verbosity=3,
        quiet=True,
    )
    events = list(job.events)
    output = "\n".join(event["stdout"] for event in events)
    assert "planted-" not in json.dumps(events)
    stats = next((event["event_data"] for event in events if event["event"] == "playbook_on_stats"), {})
    return job.status, stats.get("artifact_data", {}), output


@pytest.mark.matrix
def test_the_workflow_and_the_scheduled_jobs_run_on_an_injected_credential(estate):
    del estate.variables["nats_secret"], estate.variables["nats_verify_report"]
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}},
        "streams": {"hub/A/O": {"subjects": ["o"]}, "hub/B/C": {}},
        "links": {"across": {"from": "hub/A/O", "to": "hub/B/C"}},
    }
    logins = {"accounts": {f"hub/{name}": {"user": f"awx-{name}", "password": PASSWORD} for name in "AB"}}
    credential = {"secret": "planted-secret-0f1e2d3c4b5a69788796", "logins": yaml.safe_dump(logins)}
    workflow = example("workflow")
    nodes = {node["identifier"]: node for node in workflow["workflow_nodes"]}
    plan = workflow["workflow_nodes"][0]
    (approval,) = (nodes[name] for name in plan["success_nodes"])
    (deploy,) = (nodes[name] for name in approval["success_nodes"])
    assert "approval_template" in approval

    status, planned, output = launch(estate, plan["unified_job_template"], credential, defaults(workflow))
    assert status == "successful", output[-4000:]
    assert "hub/A/O -> hub/B/C, 5 grants" in output
    assert not estate.config("hub").exists()

    # AWX gives a node the artifacts of those before it as variables.
    answers = {**defaults(workflow), **planned}
    estate.topology["streams"]["hub/B/C"]["max_age"] = "1s"
    status, _artifacts, output = launch(estate, deploy["unified_job_template"], credential, answers)
    assert (status, "would not do what was approved" in output) == ("failed", True)
    assert not estate.config("hub").exists()
    del estate.topology["streams"]["hub/B/C"]["max_age"]
    status, artifacts, output = launch(estate, deploy["unified_job_template"], credential, answers)
    assert artifacts["nats_changes"] == planned["nats_plan"]["changes"]
    assert status == "successful", output[-4000:]
    assert [(link["name"], link["verdict"]) for link in artifacts["nats_verify"]["links"]] == [("across", "caught_up")]
    origin, copy = (Client(estate.url("hub"), f"awx-{name}", PASSWORD) for name in "AB")
    origin.publish("o")
    copy.wait_for_count("C", LOAD)
    origin.close()
    copy.close()

    status, _artifacts, output = launch(estate, "NATS audit", credential, {})
    assert status == "successful", output[-4000:]

    def without_flow_control(text):
        return "\n".join(line for line in text.splitlines() if not ("$JS.FC." in line and "account:" in line))

    estate.edit_config("hub", without_flow_control)
    status, artifacts, _output = launch(estate, "NATS verify", credential, {})
    assert (status, artifacts["nats_verify"]["ok"]) == ("failed", False)
    assert [gap["purpose"] for gap in artifacts["nats_verify"]["links"][0]["missing"]] == ["flow_control"]


def test_a_credential_with_the_secret_alone_is_enough(estate):
    secret = estate.variables.pop("nats_secret")
    estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["A"]}}}
    status, _artifacts, output = launch(estate, "NATS plan", {"secret": secret}, {})
    assert status == "successful", output[-4000:]


def test_ansible_builder_accepts_the_example_and_finds_nats_py(tmp_path):
    builder = Path(sys.executable).with_name("ansible-builder")
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    tarball = f"leafwright-nats-{version}.tar.gz"
    (tmp_path / tarball).touch()
    shutil.copy(EXAMPLES / "execution-environment.yml", tmp_path)
    subprocess.run([builder, "create", "--output-filename", "Containerfile"], cwd=tmp_path, check=True)
    build = tmp_path / "context" / "_build"
    assert (build / "collections" / tarball).exists()
    assert f"/collections/{tarball}" in (build / "requirements.yml").read_text()

    collection = tmp_path / "installed" / "ansible_collections" / "leafwright" / "nats"
    shutil.copytree(ROOT / "meta", collection / "meta")
    shutil.copy(ROOT / "galaxy.yml", collection)
    command = [builder, "introspect", tmp_path / "installed", "--write-pip", tmp_path / "pip.txt"]
    subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / "pip.txt").read_text().startswith("nats-py[nkeys]>=")
