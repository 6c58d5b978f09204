from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.metrics import metrics
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.model import VerifyReport

SITE = {
    "name": "hub",
    "ok": True,
    "cause": "",
    "nodes": [{"name": "hub1", "up": True}, {"name": "hub2", "up": False}, {"name": "old", "up": True}],
    "strays": ["old"],
    "replicated": ["hub/A/WHOLE"],
    "under_replicated": [{"stream": "hub/A/SHORT", "consumer": "", "replicas": 3, "missing": 1}],
    "can_lose": 0,
}
USAGE = {"site": "hub", "kind": "account", "name": "A", "storage": "file", "tier": "", "used": 99, "limit": 100}


def test_a_site_has_series_for_its_nodes_its_replicated_streams_and_each_limit():
    unlimited = {**USAGE, "name": "B", "limit": None}
    text = metrics(VerifyReport(topology="t", time="1970-01-01T00:01:00Z", sites=[SITE], storage=[USAGE, unlimited]))
    assert [line for line in text.splitlines() if 'site="hub"' in line] == [
        'leafwright_site_nodes{topology="t",site="hub"} 3',
        'leafwright_site_nodes_missing{topology="t",site="hub"} 1',
        'leafwright_site_nodes_stray{topology="t",site="hub"} 1',
        'leafwright_site_nodes_can_lose{topology="t",site="hub"} 0',
        'leafwright_site_has_quorum{topology="t",site="hub"} 1',
        'leafwright_stream_replicas_missing{topology="t",site="hub",stream="hub/A/SHORT"} 1',
        'leafwright_stream_replicas_missing{topology="t",site="hub",stream="hub/A/WHOLE"} 0',
        'leafwright_storage_used_ratio{topology="t",site="hub",kind="account",name="A",storage="file"} 0.9900',
    ]


def test_names_stay_text_and_an_unknown_backlog_is_left_out():
    link = {"name": "up", "from": 'a/A/"}\\\n', "to": "b/B/C", "ok": False, "behind": None, "lost": 7}
    text = metrics(VerifyReport([link], topology="shop", time="1970-01-01T00:01:00Z"))
    labels = r'{topology="shop",link="up",from="a/A/\"}\\\n",to="b/B/C"}'
    assert [line for line in text.splitlines() if not line.startswith("#")] == [
        f"leafwright_link_ok{labels} 0",
        f"leafwright_link_lost_messages{labels} 7",
        'leafwright_verify_completed{topology="shop"} 1',
        'leafwright_verify_timestamp_seconds{topology="shop"} 60',
    ]


def test_a_slice_labels_every_series_and_changes_nothing_else():
    link = {"name": "up", "from": "a/A/S", "to": "b/B/C", "ok": True, "behind": 0, "lost": 0}
    ending = {"site": "a", "account": "A", "server": "a1", "expires": "1970-01-01T00:02:00Z"}
    service = {"name": "tax", "at": "a/A", "caller": "b/B", "ok": True}
    sections = {"services": [service], "certificates": [ending], "creds": [ending]}
    sections.update(sites=[{**SITE, "under_replicated": []}], storage=[USAGE])
    sections["apps"] = [{"name": "till", "in": "b/B", "ok": True, "missing": [], "excess": []}]
    report = VerifyReport([link], topology="shop", time="1970-01-01T00:01:00Z", **sections)
    whole = metrics(report)
    assert whole.count('{topology="shop"') == whole.count("# TYPE") == 18
    assert "slice" not in whole
    assert metrics(report, '~"a"') == whole.replace('{topology="shop"', r'{topology="shop",slice="~\"a\""')
