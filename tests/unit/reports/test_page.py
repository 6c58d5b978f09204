from html.parser import HTMLParser

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.bundles import bundled, lines_of
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.model import VerifyReport
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.styles import MARKS
from ansible_collections.leafwright.nats.plugins.plugin_utils._html_report import html_report
from tests.unit.reports.test_metrics import SITE, USAGE

MISSING = {"purpose": "flow_control", "subject": "$JS.FC.A.*.*", "where": "export of A", "symptom": "It stops."}


class Page(HTMLParser):
    """`shown` is the text outside folds and tooltips, and `drawn` that of the picture."""

    def __init__(self, report):
        super().__init__()
        self.tags, self.attributes, self.text, self.shown, self.drawn, self._open = set(), [], "", "", [], []
        self.feed(html_report(VerifyReport.from_json(report)))
        assert not self._open

    def handle_starttag(self, tag, attributes):
        self.handle_startendtag(tag, attributes)
        self._open += [tag] * (tag != "meta")

    def handle_startendtag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.text += data
        if not {"details", "title", "style"} & {*self._open}:
            self.shown += data
        self.drawn += [data] * (self._open[-1:] == ["text"])

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


def link(name, origin, copy, verdict="caught_up", **more):
    ok = verdict in ("caught_up", "progressing", "connected")
    failure = (
        {} if ok else {"reason": f"{origin} sends {copy} nothing.", "fix": f"Mend {origin}.", "missing": [MISSING]}
    )
    return {"name": name, "from": origin, "to": copy, "ok": ok, "verdict": verdict, **failure, **more}


def report(links, **more):
    return {"format": 1, "ok": all(one["ok"] for one in links), "topology": "shop", "links": links, **more}


SHAPES = {
    "fan-in": lambda n: ("orders", f"store-{n}/SHOP/OUTBOX", "hub/ORDERS/ALL"),
    "fan-out": lambda n: ("prices", "hub/ORDERS/PRICES", f"store-{n}/SHOP/PRICES"),
    "few accounts": lambda n: (f"link-{n}", f"hub/A{n % 3}/O{n}", f"hub/B{n % 2}/C{n}"),
    "nothing shared": lambda n: (f"link-{n}", f"from-{n}/A{n}/O{n}", f"to-{n}/B{n}/C{n}"),
}


def many(shape, broken=(7, 150)):
    return report([link(*SHAPES[shape](n), "stalled" if n in broken else "caught_up") for n in range(200)])


def test_every_verdict_has_its_own_sign_and_word_in_the_picture():
    page = Page(report([link(f"l{n}", f"a/A/O{n}", "b/B/C", verdict) for n, verdict in enumerate(MARKS)]))
    assert len({look.sign for look in MARKS.values()}) == len(MARKS)
    assert {f"{look.sign} {look.word}" for look in MARKS.values()} | {"a", "A", "O0", "C", "l0"} <= {*page.drawn}


def test_failures_and_their_fixes_come_before_the_rest():
    shown = Page(report([link("fine", "a/A/X", "b/B/X"), link("dead", "a/A/Y", "b/B/Y", "stalled", behind=9)])).shown
    assert "1 of 2 links failed" in shown
    places = [shown.index(text) for text in ("9 behind", "$JS.FC.A.*.*", "export of A", "Mend a/A/Y.", "a/A/X")]
    assert places == sorted(places)


@pytest.mark.parametrize("shape", SHAPES)
def test_two_failures_stand_out_among_200_links(shape):
    given = many(shape)
    page, bundles = Page(given), bundled(lines_of(VerifyReport.from_json(given)))
    assert len(bundles) <= 16
    assert sorted(line.number for bundle in bundles for line in bundle.lines) == list(range(200))
    assert page.drawn.count("\u2715 stalled") == 2
    assert all(given["links"][n]["fix"] in page.shown for n in (7, 150))
    assert all(one["from"] in page.text and one["to"] in page.text for one in given["links"])
    assert sorted(page.values("id")) == sorted({target[1:] for target in page.values("href")})


@pytest.mark.parametrize("shape", SHAPES)
def test_200_failures_of_one_kind_do_not_bury_another(shape):
    given = many(shape, broken=range(200))
    given["links"].append(link("other", "x/X/X", "y/Y/Y", "never_connected"))
    page = Page(given)
    assert len(bundled(lines_of(VerifyReport.from_json(given)))) <= 10
    assert page.shown.count("Fix:") == 6
    assert "Mend x/X/X." in page.shown
    assert all(one["fix"] in page.text for one in given["links"])


def test_a_fleet_is_folded_and_the_links_beside_it_are_not():
    given = many("fan-in", broken=())
    given["links"] += [link(f"own-{n}", f"hub/ORDERS/O{n}", f"hub/BI/C{n}") for n in range(3)]
    assert {"200 sites", "orders \u00d7200", "own-0", "own-1", "own-2"} <= {*Page(given).drawn}


def test_no_text_of_a_report_becomes_markup():
    text = "\"'><script src=x>&amp;"
    address = f"{text}/{text}/{text}"
    words = dict.fromkeys(("reason", "fix", "cause", "behind"), text)
    words.update(missing=[dict.fromkeys(MISSING, text)], warnings=[text])
    reader = {**dict.fromkeys(("reads", "reader", "api_prefix", "inbox_prefix"), text), **words, "ok": False}
    links = [
        link(text + str(n), address, address, verdict, **words) for n in range(20) for verdict in (text, "stalled")
    ]
    more = {"readers": [reader], "unreachable": [{"site": f"{text}2", "reason": text, "ok": False}]}
    page = Page({**report(links, skipped=[link(text, address, address)], **more), "topology": text, "error": text})
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.values("src")
    assert all(target.startswith("#link-") for target in page.values("href"))
    assert text in page.shown


def test_a_run_that_ended_early_says_why_once():
    unverified = [link(f"l{n}", "a/A/X", f"b/B/X{n}", "unreachable", cause="not_verified") for n in range(3)]
    for links in ([], unverified):
        shown = Page({"format": 1, "ok": False, "error": "sites.hub: no such host.", "links": links}).shown
        assert "Nothing was verified" in shown
        assert shown.count("sites.hub: no such host.") == 1
        assert "unreachable" not in shown


def test_a_blocked_reader_fails_a_page_whose_links_pass():
    reader = {"reads": "a/A/X/c", "reader": "b/B", "api_prefix": "P", "inbox_prefix": "I", "missing": [MISSING]}
    given = report([link("fine", "a/A/X", "b/B/X")], readers=[{**reader, "ok": False, "reason": "No pull."}])
    shown = Page({**given, "ok": False}).shown
    assert "passed" not in shown
    assert "Reader b/B of a/A/X/c is blocked" in shown


def test_apps_clusters_and_storage_have_their_tables_and_names_stay_text():
    excess = {"subject": "<b>.>", "where": "publish of user u"}
    app = {"name": "till", "in": "a/A", "ok": False, "reason": "Too much.", "inbox_prefix": "_INBOX_a.A.till"}
    app.update(missing=[], excess=[excess], unproven=[], warnings=[])
    site = {**SITE, "reason": "hub2 is missing.", "warnings": []}
    page = Page({"apps": [app], "sites": [site], "storage": [{**USAGE, "reserved": 0, "warning": "It is full."}]})
    for text in ("App till in a/A may do too much", "<b>.>", "_INBOX_a.A.till", "degraded", "hub2", "99%"):
        assert text in page.shown
