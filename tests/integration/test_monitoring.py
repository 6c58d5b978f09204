"""The metrics of verify, the alert rules on them, and the warnings that come before a loss."""

import re
import shutil
import subprocess
import time

import pytest
import yaml

from tests.support.ansible import ROOT
from tests.support.certificates import Authority
from tests.support.client import LOAD, tls_context
from tests.support.topologies import add_link, hub_and_leaves

pytestmark = pytest.mark.matrix
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with Prometheus")


def firing(path, directory, minutes):
    """The alerts that fire once this file has been scraped for so long, judged by promtool."""
    samples = [line.rsplit(" ", 1) for line in path.read_text().splitlines() if not line.startswith("#")]
    # Its clock starts at 0.
    series = [
        {"series": name, "values": f"{int(value) - int(time.time()) * ('_timestamp_' in name)}+0x{minutes}"}
        for name, value in samples
    ]
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minutes}m"}
    rules = [str(ROOT / "examples/prometheus/alerts.yml")]
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": [{**check, "exp_samples": []}]}]
    (directory / "rules-test.yml").write_text(yaml.safe_dump({"rule_files": rules, "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", directory / "rules-test.yml"], capture_output=True, text=True)
    names = set(re.findall(r'\{alertname="(\w+)"\}', done.stdout + done.stderr))
    assert bool(names) == bool(done.returncode), done.stdout + done.stderr
    return names


@needs_promtool
def test_each_alert_fires_on_what_verify_writes_and_none_on_a_healthy_estate(estate, tmp_path):
    path = tmp_path / "metrics" / "nats.prom"
    estate.variables["nats_verify_prometheus"] = str(path)
    estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(estate.topology, "up", "one/L", "hub/A")
    estate.topology["streams"]["one/L/O-up"]["max_msgs"] = 100
    estate.deploy()
    subprocess.run(["promtool", "check", "metrics"], input=path.read_bytes(), check=True)
    assert firing(path, tmp_path, 15) == set()
    assert firing(path, tmp_path, 40) == {"NatsVerifyStale"}

    estate.client("one/L").publish("up.x", 10)
    estate.client("hub/A").wait_for_count("C-up", 10)
    estate.kill("hub")
    estate.client("one/L").publish("up.x", first=10)
    estate.play("verify", ok=False)
    assert firing(path, tmp_path, 15) == {"NatsLinkDead"}
    estate.deploy(nats_verify_timeout="180s")
    assert (
        f'leafwright_link_lost_messages{{topology="default",link="up",from="one/L/O-up",to="hub/A/C-up"}} {LOAD - 100}'
        in path.read_text()
    )
    assert firing(path, tmp_path, 15) == {"NatsLinkLostMessages"}

    estate.topology["links"]["up"]["to"] = "hub/A/NONE"
    estate.play("verify", ok=False)
    assert firing(path, tmp_path, 15) == {"NatsVerifyStale"}
    path.write_text("other 1\n")
    assert firing(path, tmp_path, 40) == {"NatsVerifyAbsent"}
    assert [one.name for one in path.parent.iterdir()] == ["nats.prom"]


@needs_promtool
def test_a_certificate_in_its_last_days_and_a_backlog_near_a_limit_are_warned_of(estate, tmp_path):
    authority, path = Authority(tmp_path / "pki"), tmp_path / "nats.prom"
    estate.topology = {"sites": hub_and_leaves(["one"])}
    files = dict(zip(("cert", "key"), authority.issue("hub")))
    estate.host("hub", **{f"nats_server_tls_{kind}_file": file for kind, file in files.items()})
    estate.host("one", nats_server_tls_ca_file=authority.file)
    estate.topology["sites"]["hub"]["tls"] = {"ca": authority.file}
    add_link(estate.topology, "down", "hub/A", "one/L", consumer="durable")
    estate.topology["streams"]["hub/A/O-down"]["max_msgs"] = LOAD + 25
    output = estate.deploy(nats_verify_prometheus=str(path)).output
    assert "The certificate of hub ends at" in output
    assert firing(path, tmp_path, 15) == {"NatsCertificateExpiring"}
    estate.kill("one")
    estate.client("hub/A", tls=tls_context(authority.file)).publish("down.x")
    estate.play("verify", nats_verify_allow_unreachable=True)
    assert estate.links["down"]["warnings"] == [
        "The backlog nears the max_msgs of hub/A/O-down: after 25 more messages, unread messages are dropped."
    ]
