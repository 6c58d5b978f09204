import json

import pytest
import yaml

from tests.support.ansible import MODULE_PYTHON, playbook, tasks
from tests.support.estate import derived_password
from tests.support.handwritten import DELIVER, FC_V2, LINK, REPLIES, accounts, hub, leaf, requests, without
from tools.loopback import free_port


def audit(directory, hosts, *arguments, ok, **variables):
    """Run the playbook, with every module's raw output shown as it is over ssh, and return the run and its report."""
    report = directory / "reports" / "audit.json"
    report.unlink(missing_ok=True)
    shared = {"ansible_connection": "local", "ansible_python_interpreter": str(showing_python(directory))}
    inventory = {"all": {"hosts": hosts, "vars": {**shared, "nats_audit_report": str(report), **variables}}}
    (directory / "inventory.yml").write_text(yaml.safe_dump(inventory))
    run = playbook(directory, "-i", "inventory.yml", "leafwright.nats.audit", "-vvv", *arguments, ok=ok)
    raw = (directory / "raw").read_text()
    assert '"invocation"' in raw
    assert "hush" not in run.output + raw + report.read_text()
    assert not run.changed
    written = json.loads(report.read_text())
    assert (written["format"], written["ok"]) == (1, ok)
    return run, [found for found in written["findings"] if found["severity"] != "note"]


def showing_python(directory):
    wrapper = directory / "python"
    wrapper.write_text(f'#!/bin/sh\n"{MODULE_PYTHON}" "$@" | tee -a "{directory}/raw"\n')
    wrapper.chmod(0o755)
    return wrapper


def host(directory, name, text, **variables):
    (directory / f"{name}.conf").write_text(text)
    return {"nats_server_config_file": str(directory / f"{name}.conf"), **variables}


@pytest.mark.matrix
def test_the_playbook_judges_a_leaf_against_its_hub_and_gates_on_the_threshold(tmp_path):
    hub_text = "jetstream { domain: HUB }\n" + hub(REPLIES, without(requests("LEAF"), FC_V2))
    hosts = {
        "hub": host(tmp_path, "hub", hub_text.replace("hush-hub", "$WORD"), nats_server_environment={"WORD": "hush"}),
        "edge": host(tmp_path, "edge", "jetstream { domain: LEAF }\n" + leaf()),
    }
    run, (found,) = audit(tmp_path, hosts, "--check", ok=True)
    assert (found["config"], found["code"], found["severity"]) == ("hub", "v1_only", "warning")
    assert hub_text.split("\n")[found["line"] - 1].strip() == f'"{found["subject"]}"'
    assert "Add to the subscribe allow list of user edge" in run.output
    audit(tmp_path, hosts, ok=False, nats_audit_fail_on="warning")

    hosts["edge"]["nats_audit_target_version"] = "2.16"
    hosts["broken"] = host(tmp_path, "broken", "port: 1\npassword: hush and more\n")
    hosts["away"] = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": free_port()}
    _run, findings = audit(tmp_path, hosts, ok=False)
    assert [(f["config"], f["code"], f["severity"]) for f in findings] == [
        ("away", "unreadable", "error"),
        ("broken", "unreadable", "error"),
        ("hub", "v1_only", "error"),
    ]
    assert findings[1]["line"] == 2


def test_with_logins_the_playbook_checks_the_sources_that_exist(tmp_path, start_server, connect):
    server = start_server(accounts([*without(LINK, DELIVER), "DELIVER.OTHER.>"]))
    connect(server.url, "origin", "hush-origin").add_stream("EVENTS", retention="workqueue")
    source = {"name": "EVENTS", "external": {"api": "ACC.ORIGIN.API", "deliver": "DELIVER.COPY"}}
    connect(server.url, "target", "hush-target").add_stream("COPY", sources=[source])
    hosts = {"one": {"nats_server_config_file": str(server.config), "nats_server_address": "127.0.0.1"}}
    logins = {name: {"user": name.lower(), "password": f"hush-{name.lower()}"} for name in ("ORIGIN", "TARGET")}

    wrong = {"ORIGIN": {"user": "origin", "password": "hush-wrong"}}
    _run, findings = audit(tmp_path, hosts, ok=False, nats_audit_logins={**logins, **wrong})
    assert [found["code"] for found in findings] == ["unreadable", "missing_subject"]
    assert "authorization violation" in findings[0]["message"]
    assert DELIVER in findings[1]["fix"]

    hosts["one"]["nats_server_port"] = server.port
    _run, findings = audit(
        tmp_path,
        {**hosts, "web": {"nats_server_config_file": str(tmp_path / "none.conf")}},
        ok=False,
        nats_topology={"sites": {"main": {"hosts": "one", "accounts": list(logins)}}},
        nats_credentials={"accounts": {f"main/{name}": login for name, login in logins.items()}},
    )
    assert [found["severity"] for found in findings] == ["error", "warning"]
    assert "CONSUMER.DELETE.EVENTS" in findings[1]["fix"]


@pytest.mark.matrix
def test_with_a_topology_the_live_check_logs_in_as_deploy_does(estate, tmp_path):
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}},
        "streams": {"hub/A/O": {"subjects": ["o"]}, "hub/B/C": {}},
        "links": {"copy": {"from": "hub/A/O", "to": "hub/B/C"}},
    }
    estate.deploy()
    source = {"name": "O", "external": {"api": "ACC.A.API", "deliver": "ELSEWHERE"}}
    estate.client("hub/B").add_stream("STRAY", sources=[source])
    run = estate.play("audit", "-vvv", ok=False, nats_audit_report=str(tmp_path / "audit.json"))
    findings = json.loads((tmp_path / "audit.json").read_text())["findings"]
    (found,) = (found for found in findings if found["severity"] != "note")
    assert "B/STRAY needs ELSEWHERE.>" in found["message"]
    assert derived_password("account/hub/B") not in run.output


def test_the_module_returns_findings_whether_or_not_it_fails(tmp_path):
    path = host(tmp_path, "main", "jetstream: true\n" + accounts(without(LINK, FC_V2)))["nats_server_config_file"]
    options = [{}, {"fail_on": "error"}, {"fail_on": "error", "target_version": "2.16"}, {"target_version": "new"}]
    plain, passed, failed, bad = tasks(
        tmp_path, [{"leafwright.nats.config_audit": {"path": path, **o}} for o in options]
    )
    assert [result["failed"] for result in (plain, passed, failed, bad)] == [False, False, True, True]
    assert [result["findings"][0]["severity"] for result in (plain, passed, failed)] == ["warning", "warning", "error"]
    assert set(plain["findings"][0]) >= {"code", "severity", "file", "line", "subject", "message", "fix"}
    assert f"{path}:{failed['findings'][0]['line']}: error" in failed["msg"]
    assert "is not a server version" in bad["msg"]
