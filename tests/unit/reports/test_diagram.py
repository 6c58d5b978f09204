import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.diagram import Diagram

ODD = "a];end|`<b&amp;%%#35;__x__"
ODD_VERDICT = 'x"] \\" }\nn9 -> n8'
TOPOLOGY = compile_topology(
    {
        "sites": {
            "hub": {"hosts": ["hub"], "accounts": ["end", ODD]},
            "stores": {
                "each": ["s1", "s2", "s3", "s4"],
                "retired": ["s4"],
                "accounts": ["SHOP"],
                "leaf_of": {"site": "hub", "accounts": {"SHOP": "end"}},
            },
        },
        "streams": {"stores/SHOP/OUT": {"retention": "workqueue"}, "hub/end/ALL_OF_IT": {}, f"hub/{ODD}/{ODD}": {}},
        "buckets": {"hub/end/prices": {}},
        "links": {
            "in": {"from": "stores/SHOP/OUT", "to": "hub/end/ALL_OF_IT"},
            "odd": {"from": "hub/end/ALL_OF_IT", "to": f"hub/{ODD}/{ODD}", "mode": "mirror"},
        },
        "consumers": {"hub/end/ALL_OF_IT/billing": {"readers": ["stores/SHOP"]}},
    }
)
REPORT = {
    "links": [
        *(
            {"from": f"{site}/SHOP/OUT", "to": "hub/end/ALL_OF_IT", "verdict": verdict}
            for site, verdict in (("s1", "caught_up"), ("s2", "stalled"), ("s3", "caught_up"))
        ),
        {"from": "hub/end/ALL_OF_IT", "to": f"hub/{ODD}/{ODD}", "verdict": ODD_VERDICT},
    ]
}
LABELS = {
    *("hub", "stores (fleet of 3, leaf of hub)", "end", "SHOP", ODD, "ALL_OF_IT", "OUT (workqueue)"),
    *("prices (kv bucket)", "clients", "billing", "in: \u2715 1 stalled, \u2713 2 caught up"),
}


def test_mermaid_holds_names_only_as_quoted_text():
    text = Diagram(TOPOLOGY, REPORT).mermaid()
    label = r'"(?:[\w ,.:()/-]|#\d+;)+"'
    statement = rf"flowchart LR|end|(subgraph )?\w+\[{label}\]|n\d+ (-->|-\.->)\|{label}\| n\d+|linkStyle \d [\w:#, -]+"
    assert [line for line in text.splitlines() if not re.fullmatch(statement, line.strip())] == []
    labels = {re.sub(r"#(\d+);", lambda code: chr(int(code[1])), found[1:-1]) for found in re.findall(label, text)}
    assert labels == LABELS | {f"odd (mirror): ! {ODD_VERDICT}"}
    assert "linkStyle 0 stroke:#b3261e" in text


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_every_name_as_it_is():
    done = subprocess.run(["dot", "-Tsvg"], input=Diagram(TOPOLOGY, REPORT).dot().encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    drawing = ElementTree.fromstring(done.stdout)
    labels = {element.text for element in drawing.iterfind(".//{*}text")}
    assert labels == LABELS | {f"odd (mirror): ! {ODD_VERDICT}".replace("\n", " ")}
    assert len(drawing.findall(".//{*}g[@class='edge']")) == 3


def test_an_expanded_fleet_shows_each_member_but_the_retired():
    text = Diagram(TOPOLOGY, expand_fleets=True).mermaid()
    assert re.findall(r'"(s\d) \(leaf of hub\)"', text) == ["s1", "s2", "s3"]
    assert text.count('-->|"in"|') == 3
    assert "linkStyle" not in text


def test_callers_and_writers_point_at_what_they_use():
    declared = {
        "sites": {"hub": {"hosts": "hub", "accounts": ["A", "B"]}},
        "buckets": {"hub/A/prices": {"writers": "hub/B"}},
        "services": {"tax": {"subjects": ["a", "b"], "at": "hub/A", "callers": "hub/B"}},
    }
    edges = [line.strip() for line in Diagram(compile_topology(declared)).mermaid().splitlines() if "-.->" in line]
    assert edges == ['n1 -.->|"writes"| n0', 'n1 -.->|"calls tax"| n2']
