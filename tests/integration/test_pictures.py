import re

import pytest

from tests.support.ansible import tasks


@pytest.mark.matrix
def test_verify_writes_a_page_that_names_the_missing_subject_and_the_filter_marks_the_link(estate, tmp_path):
    page = tmp_path / "out" / "report.html"
    estate.variables["nats_verify_html"] = str(page)
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}},
        "streams": {"hub/A/O": {"subjects": ["o"]}, "hub/B/C": {}},
        "links": {"copy": {"from": "hub/A/O", "to": "hub/B/C"}},
    }
    estate.deploy()
    assert "1 link passed" in page.read_text()
    estate.edit_config("hub", lambda text: re.sub(r".*\$JS\.FC\..*\n", "", text))
    estate.client("hub/A").publish("o")
    estate.play("verify", ok=False)
    assert "1 of 1 link failed" in page.read_text()
    assert "<code>$JS.FC.O.*.*</code>" in page.read_text()

    calls = ["", f"('dot', lookup('file', '{estate.report_path}'))", "('png')", "(report={'links': 1})"]
    steps = [
        {"ansible.builtin.debug": {"msg": f"{{{{ nats_topology | leafwright.nats.topology_diagram{call} }}}}"}}
        for call in calls
    ]
    mermaid, dot, bad_format, bad_report = tasks(tmp_path, steps, vars={"nats_topology": estate.topology})
    assert '  n0 -->|"copy"| n1\n' in mermaid["msg"]
    assert 'n0 -> n1 [label="copy: \u2715 stalled"' in dot["msg"]
    assert "Choose from: dot, mermaid" in bad_format["msg"]
    assert "not a report of verify" in bad_report["msg"]

    estate.topology["links"]["copy"]["to"] = "hub/B/NONE"
    estate.play("verify", ok=False)
    assert "Nothing was verified" in page.read_text()
