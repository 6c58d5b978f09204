from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.metrics import metrics
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.model import VerifyReport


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
    report = VerifyReport([link], topology="shop", time="1970-01-01T00:01:00Z", **sections)
    whole = metrics(report)
    assert whole.count('{topology="shop"') == whole.count("# TYPE") == 8
    assert "slice" not in whole
    assert metrics(report, '~"a"') == whole.replace('{topology="shop"', r'{topology="shop",slice="~\"a\""')
