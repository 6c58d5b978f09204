"""The metrics of verify, the alert rules on them, and the warnings that come before a loss."""

import contextlib
import re
import shutil
import subprocess
import time
import urllib.request

import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.metrics import metrics
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.model import VerifyReport
from tests.support.ansible import ROOT
from tests.support.certificates import Authority
from tests.support.client import LOAD, tls_context
from tests.support.topologies import add_link, fleet, hub_and_leaves
from tools.loopback import free_port, wait_for

pytestmark = pytest.mark.matrix
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with Prometheus")
EXPORTER = shutil.which("prometheus-node-exporter") or shutil.which("node_exporter")
needs_exporter = pytest.mark.skipif(not EXPORTER, reason="the node exporter is not installed")
RULES = ROOT / "examples/estate/monitoring/alerts.yml"


def firing(path, directory, minutes):
    """The alerts that fire once this file has been scraped for so long, judged by promtool."""
    samples = [line.rsplit(" ", 1) for line in path.read_text().splitlines() if not line.startswith("#")]
    # Its clock starts at 0.
    series = [
        {"series": name, "values": f"{float(value) - int(time.time()) * ('_timestamp_' in name)}+0x{minutes}"}
        for name, value in samples
    ]
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minutes}m"}
    rules = [str(RULES)]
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


@pytest.fixture
def scrape(tmp_path):
    """Ask a node exporter, which reads only tmp_path/textfiles, for our series and their values."""
    (tmp_path / "textfiles").mkdir()
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "exporter.log"
    flags = [f"--web.listen-address={address}", "--collector.disable-defaults", "--collector.textfile"]
    with log.open("w") as output:
        directory = f"--collector.textfile.directory={tmp_path / 'textfiles'}"
        process = subprocess.Popen([EXPORTER, *flags, directory], stderr=output)

    def page():
        with contextlib.suppress(OSError):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"http://{address}/metrics", timeout=10) as answer:
                return answer.read().decode()

    def series():
        text = wait_for(page, "the node exporter")
        assert "\nnode_textfile_scrape_error 0\n" in text
        assert "level=error" not in log.read_text().lower()
        samples = (line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("leafwright_"))
        return {name: float(value) for name, value in samples}

    yield series
    process.kill()
    process.wait()


def assert_alerts(series, directory, minutes, expected, now=0, stopped=None):
    """Have promtool check every rule after so many minutes. `expected` has the summary of each alert that fires.

    Each job writes its values again every minute, but for the slice that has `stopped`. `now` becomes promtool's 0.
    """
    inputs = []
    for name, value in series.items():
        runs_on = "verify_timestamp" in name and f'slice="{stopped}"' not in name
        values = f"{value - now * ('_timestamp_' in name)}+{60 * runs_on}x{minutes}"
        inputs.append({"series": name, "values": values})
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert expected.keys() <= {rule["alert"] for rule in rules}
    checks = []
    for rule in rules:
        alerts = [
            {"exp_labels": {**labels, **rule["labels"]}, "exp_annotations": {"summary": summary}}
            for labels, summary in expected.get(rule["alert"], ())
        ]
        checks.append({"alertname": rule["alert"], "eval_time": f"{minutes}m", "exp_alerts": alerts})
    tests = [{"interval": "1m", "input_series": inputs, "alert_rule_test": checks}]
    (directory / "alerts-test.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", directory / "alerts-test.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def stale(name):
    summary = f"No verify of default, slice {name}, has completed lately, so its metrics say nothing of now."
    return {"NatsVerifyStale": [({"topology": "default", "slice": name}, summary)]}


@needs_promtool
@needs_exporter
def test_two_slices_are_both_served_and_each_alerts_by_itself(estate, scrape, tmp_path):
    fleet(estate, "s1", "s2")
    estate.topology["services"] = {"tax": {"subjects": "tax.rate", "at": "hub/A", "callers": "stores/SHOP"}}
    estate.deploy()

    def verify(name, *arguments, **options):
        estate.play("verify", *arguments, nats_verify_prometheus=str(tmp_path / f"textfiles/{name}.prom"), **options)

    def completed():
        return {name.partition("{")[2]: value for name, value in scrape().items() if "verify_completed" in name}

    verify("s1", "--limit", "s1")
    verify("s2", "--limit", "s2", nats_verify_slice="south")
    verify("whole")
    series, now = scrape(), int(time.time())
    written = (line for file in (tmp_path / "textfiles").iterdir() for line in file.read_text().splitlines())
    assert len(series) == sum(not line.startswith("#") for line in written)
    assert "slice" not in (tmp_path / "textfiles/whole.prom").read_text()
    assert_alerts(series, tmp_path, 40, {}, now)
    assert_alerts(series, tmp_path, 40, stale("s1"), now, stopped="s1")
    assert_alerts(series, tmp_path, 40, stale("south"), now, stopped="south")

    (tmp_path / "textfiles/whole.prom").unlink()
    estate.edit_config("hub", lambda text: text.replace('"tax.rate"', '"tax.other"'))
    estate.kick_leaves("hub", "hub")
    verify("s1", "--limit", "s1", ok=False, nats_verify_timeout="180s")
    labels = {"topology": "default", "slice": "s1", "role": "caller", "account": "s1/SHOP", "toward": "tax at hub/A"}
    blocked = (labels, "The caller s1/SHOP cannot reach tax at hub/A. Run verify for its cause.")
    assert_alerts(scrape(), tmp_path, 15, {"NatsApplicationBlocked": [blocked]}, int(time.time()))

    # A run that ends before it has a topology still writes into its own slice.
    estate.topology["links"]["collect"]["to"] = "hub/A/NONE"
    verify("s1", "--limit", "s1", ok=False)
    assert completed() == {'slice="s1",topology=""}': 0, 'slice="south",topology="default"}': 1}


LINK = {"name": "up", "from": "a/A/S", "to": "b/B/C", "ok": True, "behind": 0, "lost": 0}
OF_LINK = {"link": "up", "from": "a/A/S", "to": "b/B/C"}
SERVER = {"site": "a", "server": "a1"}
LEAF = {**SERVER, "account": "A"}
SOON, LATER = {"expires": "1970-01-30T00:00:00Z"}, {"expires": "1970-02-01T00:00:00Z"}
NODES = [{"name": name, "up": True} for name in ("a1", "a2", "a3", "a4", "a5")]
CLUSTER = {"name": "a", "cause": "", "nodes": NODES, "strays": [], "can_lose": 1}
CLUSTER.update(replicated=["a/A/S"], under_replicated=[])
SINGLE = {**CLUSTER, "name": "b", "nodes": NODES[:1], "replicated": [], "can_lose": 0}
OF_ACCOUNT = {"site": "a", "kind": "account", "name": "A", "storage": "file"}
USAGE = {**OF_ACCOUNT, "tier": "", "used": 79, "limit": 100}
HEALTHY = {
    "sites": [CLUSTER, SINGLE],
    "storage": [USAGE],
    "links": [LINK],
    "readers": [{"reader": "b/B", "reads": "a/A/S", "ok": True}],
    "writers": [{"writer": "b/B", "writes": "a/A/KV_x", "ok": True}],
    "certificates": [{**SERVER, **LATER}],
    "creds": [{**LEAF, **LATER}],
}
# What differs from a healthy report, the alert for that, the minutes until it fires, its labels and its summary.
FAULTS = [
    *(
        ({"sites": [{**CLUSTER, **fault}]}, (alert, minutes, {"site": "a"}, summary))
        for fault, alert, minutes, summary in (
            (
                {"cause": "no_quorum"},
                "NatsNoQuorum",
                0,
                "The cluster a has no meta leader. Run verify for the nodes that are missing.",
            ),
            (
                {"can_lose": 0},
                "NatsClusterAtRisk",
                10,
                "If one more node of a stops, the cluster or a replicated stream can stop too.",
            ),
            (
                {"nodes": [*NODES, {"name": "a6", "up": False}]},
                "NatsNodeMissing",
                10,
                "1 nodes of a do not answer. Bring them back, or retire them.",
            ),
            (
                {"strays": ["a5"]},
                "NatsNodeStray",
                60,
                "a has 1 members that its topology lacks. Declare them, or retire them.",
            ),
        )
    ),
    (
        {"sites": [{**CLUSTER, "under_replicated": [{"stream": "a/A/S", "missing": 1}]}]},
        (
            "NatsReplicasMissing",
            10,
            {"site": "a", "stream": "a/A/S"},
            "a/A/S or one of its consumers lacks 1 replicas.",
        ),
    ),
    (
        {"storage": [{**USAGE, "used": 80}]},
        ("NatsStorageFilling", 10, OF_ACCOUNT, "The account A at a is 80% full."),
    ),
    (
        {"links": [{**LINK, "ok": False}]},
        ("NatsLinkDead", 10, OF_LINK, "The link up from a/A/S to b/B/C fails. Run verify for its cause."),
    ),
    (
        {"links": [{**LINK, "lost": 7}]},
        ("NatsLinkLostMessages", 0, OF_LINK, "a/A/S has dropped 7 messages that b/B/C never got."),
    ),
    *(
        (
            {f"{role}s": [{**HEALTHY[f"{role}s"][0], "ok": False}]},
            (
                "NatsApplicationBlocked",
                10,
                {"role": role, "account": "b/B", "toward": toward},
                f"The {role} b/B cannot reach {toward}. Run verify for its cause.",
            ),
        )
        for role, toward in (("reader", "a/A/S"), ("writer", "a/A/KV_x"))
    ),
    (
        {"apps": [{"name": "till", "in": "b/B", "ok": False, "missing": [], "excess": [{"subject": ">"}]}]},
        (
            "NatsAppPermissionsWrong",
            10,
            {"app": "till", "account": "b/B"},
            "The app till in b/B is blocked, or may do too much. Run verify.",
        ),
    ),
    (
        {"error": "it ended early", "links": [{**LINK, "ok": False}]},
        ("NatsVerifyStale", 10, {}, "No verify of shop{} has completed lately, so its metrics say nothing of now."),
    ),
    (
        {"certificates": [{**SERVER, **SOON}]},
        ("NatsCertificateExpiring", 0, SERVER, "The certificate of a1 at a ends within 30 days."),
    ),
    (
        {"creds": [{**LEAF, **SOON}]},
        ("NatsLeafCredsExpiring", 0, LEAF, "The creds with which a1 connects A to its hub end within 30 days."),
    ),
]


@needs_promtool
@needs_exporter
@pytest.mark.parametrize("slice_name", ["", "north"])
@pytest.mark.parametrize(("fault", "alert"), FAULTS)
def test_each_alert_fires_in_time_for_its_own_slice_alone(scrape, tmp_path, slice_name, fault, alert):
    name, minutes, labels, summary = alert
    for own_slice, sections in ((slice_name, {**HEALTHY, **fault}), ("south", HEALTHY)):
        report = VerifyReport(**sections, topology="shop", time="1970-01-01T00:00:00Z")
        (tmp_path / f"textfiles/of-{own_slice}.prom").write_text(metrics(report, own_slice))
    if minutes:
        assert_alerts(scrape(), tmp_path, minutes - 1, {})
    of_run = {"topology": "shop", "slice": slice_name} if slice_name else {"topology": "shop"}
    expected = {**of_run, **labels}, summary.format(f", slice {slice_name}," if slice_name else "")
    assert_alerts(scrape(), tmp_path, minutes + 1, {name: [expected]})


@needs_promtool
@needs_exporter
def test_an_empty_directory_alerts_and_no_rule_is_left_untested(scrape, tmp_path):
    summary = "There are no metrics of verify. Check nats_verify_prometheus and the textfile collector."
    assert_alerts(scrape(), tmp_path, 29, {})
    assert_alerts(scrape(), tmp_path, 31, {"NatsVerifyAbsent": [({}, summary)]})
    tested = {"NatsVerifyAbsent", *(alert[0] for _fault, alert in FAULTS)}
    assert tested == set(re.findall(r"alert: (\w+)", RULES.read_text()))
