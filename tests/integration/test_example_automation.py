"""The example estate's workflows, scheduled jobs and dashboard."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.client import LOAD
from tests.support.reader import EXAMPLE

pytestmark = pytest.mark.matrix


def run_job(shop, workflow, job):
    """Run a job's shell steps. Its other steps only fetch the files and the tools that this test has already."""
    steps = yaml.safe_load((EXAMPLE / ".github" / "workflows" / workflow).read_text())["jobs"][job]["steps"]
    for step in steps:
        if "run" in step:
            shop.run(step["run"])


def test_a_pull_request_is_validated_and_planned_and_its_merge_is_deployed(shop, tmp_path):
    summary = tmp_path / "summary.md"
    scheduled = tmp_path / "scheduled"
    shop.environment.update(
        GITHUB_STEP_SUMMARY=str(summary), GITHUB_WORKSPACE=str(shop.directory), ESTATE=str(scheduled), RESTART="false"
    )
    # The sample vault does not open with this password.
    shop.run("echo the vault stays closed > .vault-password")
    run_job(shop, "pull-request.yml", "validate")

    commit = "git add group_vars .gitignore && git -c user.name=test -c user.email=test@localhost commit -qm Change"
    shop.run(f"git init -q && {commit} && git clone -q . {scheduled}")
    shop.start()
    shop.edit("group_vars/all/topology.yml", {"nats_topology": {"streams": {"hub/ORDERS/SALES": {"max_age": "180d"}}}})
    shop.run(commit)
    run_job(shop, "pull-request.yml", "plan")
    assert "180d" in summary.read_text()

    run_job(shop, "deploy.yml", "plan")
    run_job(shop, "deploy.yml", "deploy")
    assert shop.client("hub/ORDERS", "hub-1").stream("SALES")["config"]["max_age"] == 180 * 86400 * 10**9
    assert "180d" in (scheduled / "group_vars/all/topology.yml").read_text()
    assert (scheduled / "creds/hub/ORDERS/billing.json").exists()


def series_of(query, metrics, directory):
    """Count the series that a dashboard's query returns, as promtool evaluates it."""
    samples = [line.rsplit(" ", 1) for line in metrics.splitlines() if not line.startswith("#")]
    check = {"expr": f"count({query.replace('$topology', 'shop')})", "eval_time": "0m", "exp_samples": []}
    test = {"input_series": [{"series": name, "values": value} for name, value in samples], "promql_expr_test": [check]}
    (directory / "query.yml").write_text(yaml.safe_dump({"tests": [{"interval": "1m", **test}]}))
    done = subprocess.run(["promtool", "test", "rules", directory / "query.yml"], capture_output=True, text=True)
    got = re.search(r"got: \{\} (\S+)", done.stdout + done.stderr)
    return int(float(got[1])) if got else 0


def test_the_scheduled_jobs_run_and_fill_every_panel_of_the_dashboard(shop, tmp_path):
    shop.start()
    shop.app(shop.login("hub/ORDERS/webshop")).publish("orders.x")
    shop.environment.update(ESTATE=str(shop.directory), TEXTFILES=str(tmp_path))
    jobs = re.findall(r"(?m)^(?:[\d*/]+ ){5}(.*)", (EXAMPLE / "schedule" / "crontab").read_text())
    # A job prints its log only if it has failed.
    assert [shop.run(job) for job in jobs] == [""] * 4
    saved = json.loads((shop.directory / "backups/hub/ORDERS/WEB/backup.json").read_text())
    assert saved["state"]["messages"] == LOAD

    shop.open("how-to/monitor")
    shop.follow()

    if not shutil.which("promtool"):
        pytest.skip("promtool comes with Prometheus")
    panels = json.loads((EXAMPLE / "monitoring" / "dashboard.json").read_text())["panels"]
    metrics = (tmp_path / "nats.prom").read_text()
    counts = [series_of(panel["targets"][0]["expr"], metrics, tmp_path) for panel in panels]
    assert counts == [1, 1, 1, 1, 6, 6, 1, 1, 10]
