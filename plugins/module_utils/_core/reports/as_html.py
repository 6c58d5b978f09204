"""A verification's report as one HTML page, which loads nothing and runs no script."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from ..nats.schema import JSON
from .bundles import Line, bundled, lines_of
from .styles import mark, rank
from .svg import svg

# How many failures of one cause, and how many rows of a table, are shown before the rest is folded away.
_OPEN_CARDS, _OPEN_ROWS = 5, 25

_STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1f2328;background:#fff;max-width:1180px;margin:0 auto;padding:20px 24px}
h1{font-size:24px;margin:0 0 8px}h2{font-size:18px;margin:26px 0 10px}h3{font-size:15px;margin:0}p{margin:6px 0}
code,svg text{font:13px ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace}code,p,td{overflow-wrap:anywhere}
.badge{border:1px solid;border-radius:11px;padding:1px 9px;font-size:13px;font-weight:600;white-space:nowrap}
.counts .badge{margin-right:6px;font-size:14px}.quiet,th{color:#59636e;font-size:13px}
figure{margin:16px 0 0;overflow-x:auto}svg{display:block;width:100%}svg text{fill:#1f2328}
svg .head{font:12px system-ui,sans-serif;fill:#59636e}.site rect{fill:#eef1f5;stroke:#aab4c0}.site text{font-weight:700}
.account rect{fill:#dfe6ee}.stream rect{fill:#fff;stroke:#59636e}.many text{font-style:italic}
.link path{fill:none;stroke:currentColor}.link polygon,.link .word{fill:currentColor}.link .word{font-weight:700}
.link rect{fill:#fff;stroke:currentColor}.link.failed rect{fill:currentColor}.link.failed text{fill:#fff}
.tiles{display:flex;flex-wrap:wrap;gap:2px;margin-top:12px}
.tiles a{width:18px;font-size:11px;line-height:18px;text-align:center;border:1px solid;border-radius:3px;
text-decoration:none}.tiles .failed{background:var(--colour);border-color:var(--colour);color:#fff!important}
article{border:1px solid #d1d9e0;border-left:5px solid var(--colour);border-radius:5px;padding:10px 14px;margin:8px 0}
article p{white-space:pre-line}table{border-collapse:collapse;width:100%;font-size:14px}
th,td{text-align:left;vertical-align:top;padding:4px 14px 4px 0;border-bottom:1px solid #e4e8ec}
th{white-space:nowrap}article tr:last-child td{border:0}summary{cursor:pointer;color:#0b5cad;margin:6px 0}
a{color:#0b5cad}:target{background:#fff8d6}
"""


def html_report(report: JSON) -> str:
    lines = sorted(lines_of(report), key=lambda line: (line.ok, rank(line.verdict)))
    title = escape(_headline(report, lines))
    look = mark("caught_up" if report.get("ok") else "not_verified" if "error" in report else "stalled")
    counts = Counter(line.verdict for line in lines)
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width,initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{title}</title><style>{_STYLE}</style></head><body>",
        f'<h1><span style="color:{look.colour}">{look.sign}</span> {title}</h1><p class="counts">',
        *(_badge(verdict, f"{count} ") for verdict, count in counts.items()),
        f'<span class="quiet">Topology {_text(report["topology"])}</span></p>' if "topology" in report else "</p>",
        *([_card("not_verified", "Why the run ended", _said(report["error"]))] if "error" in report else []),
        *_picture(lines),
        *_section("Failures", _failures(report, lines)),
        *_section("Warnings", _warnings(report)),
        *_section("Links", _table(("Verdict", "Link", "Origin", "Copy", "Behind", "Remark"), map(_link_row, lines))),
        *_section("Readers", _readers(report.get("readers", ()))),
        *_section("Unreachable sites", _sites(report.get("unreachable", ()))),
        "</body></html>\n",
    ]
    return "\n".join(parts)


def _headline(report: JSON, lines: Sequence[Line]) -> str:
    judged = [line for line in lines if line.verdict != "skipped"]
    failed, links = sum(not line.ok for line in judged), "link" if len(judged) == 1 else "links"
    if "error" in report:
        return "Nothing was verified"
    if failed:
        return f"{failed} of {len(judged)} {links} failed"
    if not report.get("ok"):
        return "A reader or a site failed"
    return f"{len(judged)} {links} passed" if judged else "There were no links to verify"


def _picture(lines: Sequence[Line]) -> Iterator[str]:
    bundles = bundled(lines)
    if bundles:
        yield f"<figure>{svg(bundles)}</figure>"
    if len(bundles) < len(lines):
        yield '<p class="quiet">A thick line stands for several links with one verdict. Each link has a square:</p>'
        yield '<nav class="tiles">'
        for line in lines:
            look, entry = mark(line.verdict), line.entry
            told = _text(f"{entry['name']}: {entry['from']} to {entry['to']}, {look.word}")
            style = f'class="{"passed" if line.ok else "failed"}" style="color:{look.colour};--colour:{look.colour}"'
            yield f'<a href="#link-{line.number}" {style} title="{told}">{look.sign}</a>'
        yield "</nav>"


def _failures(report: JSON, lines: Sequence[Line]) -> Iterator[str]:
    """Links that fail in the same words share a card, and one cause cannot push the others off the screen."""
    causes: dict[tuple[str, object], dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for line in (line for line in lines if not line.ok and line.verdict != "not_verified"):
        causes[line.verdict, line.entry.get("cause")][_diagnosis(line.entry)].append(line)
    for (verdict, _cause), diagnoses in causes.items():
        cards = [_link_card(same, diagnosis) for diagnosis, same in diagnoses.items()]
        more = sum(map(len, list(diagnoses.values())[_OPEN_CARDS:]))
        yield from _folded(cards, _OPEN_CARDS, f"{more} more {mark(verdict).word} for the same kind of reason")
    blocked = [
        _card("stalled", f"Reader {_text(one['reader'])} of {_text(one['reads'])} is blocked", _diagnosis(one))
        for one in report.get("readers", ())
        if not one["ok"]
    ]
    yield from _folded(blocked, _OPEN_CARDS, f"{len(blocked) - _OPEN_CARDS} more blocked readers")
    ends = {site for line in lines if not line.ok for site in line.ends[::3]}
    lost = [
        _card("unreachable", f"Site {_text(site['site'])} is unreachable", _said(site["reason"]))
        for site in report.get("unreachable", ())
        if not site["ok"] and site["site"] not in ends
    ]
    yield from _folded(lost, _OPEN_CARDS, f"{len(lost) - _OPEN_CARDS} more unreachable sites")


def _link_card(same: Sequence[Line], diagnosis: str) -> str:
    names = {line.entry["name"] for line in same}
    title = _text(min(names)) if len(names) == 1 else f"{len(same)} links"
    ends = [
        f'<p id="link-{line.number}">{(_text(line.entry["name"]) + ": ") * (len(names) > 1)}'
        f"{_code(line.entry['from'])} \u2192 {_code(line.entry['to'])}"
        + (f", {_text(line.entry['behind'])} behind</p>" if line.entry.get("behind") else "</p>")
        for line in same
    ]
    listed = "".join(_folded(ends, _OPEN_CARDS, f"{len(ends) - _OPEN_CARDS} more"))
    return _card(same[0].verdict, f"{_badge(same[0].verdict)} {title}", listed + diagnosis)


def _diagnosis(entry: JSON) -> str:
    missing = (
        _row(_code(one["subject"]), *map(_text, (one["purpose"].replace("_", " "), one["where"], one.get("symptom"))))
        for one in entry.get("missing", ())
    )
    table = "".join(_table(("Missing subject", "Purpose", "Where it belongs", "Without it"), missing))
    fix = f"<p><b>Fix:</b> {_text(entry['fix'])}</p>" if entry.get("fix") else ""
    return _said(entry.get("reason")) + table + fix


def _warnings(report: JSON) -> Iterator[str]:
    found = dict.fromkeys(
        (entry.get("name") or entry["reader"], warning)
        for entry in (*report.get("links", ()), *report.get("readers", ()))
        for warning in entry.get("warnings", ())
    )
    return _table(("Link or reader", "Warning"), (_row(_text(name), _text(warning)) for name, warning in found))


def _link_row(line: Line) -> str:
    entry = line.entry
    is_plain = line.verdict in ("caught_up", "not_verified") and not (entry.get("lost") or entry.get("doubled"))
    remark = "" if is_plain else _text(entry.get("reason"))
    if not line.ok and remark:
        remark = f'<a href="#link-{line.number}">See its failure</a>'
    cells = _badge(line.verdict), _text(entry["name"]), _code(entry["from"]), _code(entry["to"])
    has_card = not line.ok and line.verdict != "not_verified"
    return _row(*cells, _text(entry.get("behind")), remark, anchor="" if has_card else f"link-{line.number}")


def _readers(readers: Iterable[JSON]) -> Iterator[str]:
    keys = ("reader", "reads", "api_prefix", "inbox_prefix")
    rows = (_row(*(_code(reader[key]) for key in keys), _text(reader["reason"])) for reader in readers)
    return _table(("Reader", "Reads", "API prefix", "Inbox prefix", "State"), rows)


def _sites(sites: Iterable[JSON]) -> Iterator[str]:
    rows = (_row(_code(site["site"]), "yes" if site["ok"] else "no", _text(site["reason"])) for site in sites)
    return _table(("Site", "Accepted", "Reason"), rows)


def _section(title: str, parts: Iterable[str]) -> list[str]:
    body = list(parts)
    return [f"<h2>{title}</h2>", *body] if body else []


def _table(headings: Sequence[str], rows: Iterable[str]) -> Iterator[str]:
    every, head = list(rows), "".join(f"<th>{heading}</th>" for heading in headings)
    tables = [
        "\n".join([f"<table><tr>{head}</tr>", *part, "</table>"])
        for part in (every[:_OPEN_ROWS], every[_OPEN_ROWS:])
        if part
    ]
    return _folded(tables, 1, f"{len(every) - _OPEN_ROWS} more")


def _folded(parts: Sequence[str], shown: int, summary: str) -> Iterator[str]:
    yield from parts[:shown]
    if parts[shown:]:
        yield "\n".join([f"<details><summary>{escape(summary)}</summary>", *parts[shown:], "</details>"])


def _row(*cells: str, anchor: str = "") -> str:
    return (f'<tr id="{anchor}">' if anchor else "<tr>") + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _card(verdict: str, title: str, body: str) -> str:
    return f'<article style="--colour:{mark(verdict).colour}"><h3>{title}</h3>{body}</article>'


def _badge(verdict: str, count: str = "") -> str:
    look = mark(verdict)
    return f'<span class="badge" style="color:{look.colour}">{look.sign} {count}{escape(look.word)}</span>'


def _said(value: object) -> str:
    return f"<p>{_text(value)}</p>"


def _code(value: object) -> str:
    return f"<code>{_text(value)}</code>"


def _text(value: object) -> str:
    return "" if value is None else escape(str(value))
