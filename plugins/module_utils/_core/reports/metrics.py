"""The report of a verification in the text format of Prometheus. Names and labels are a stored format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..base import units
from .model import VerifyReport

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_Samples = Iterable[tuple[Mapping[str, str], Any]]


def metrics(report: VerifyReport, slice_name: str = "") -> str:
    """Write every metric. `slice_name` keeps the series of runs over different parts of one topology apart."""

    def of_links(key: str) -> _Samples:
        return [({"link": one["name"], "from": one["from"], "to": one["to"]}, one[key]) for one in report.links]

    applications = [
        ({"role": role, "account": account, "toward": toward}, entry["ok"])
        for role, account, toward, entry in report.applications
    ]
    expiries = [
        ({"site": one["site"], "server": one["server"]}, _seconds(one["expires"])) for one in report.certificates
    ]
    creds = [
        ({"site": one["site"], "account": one["account"], "server": one["server"]}, _seconds(one["expires"]))
        for one in report.creds
    ]
    families: Iterable[tuple[str, str, _Samples]] = (
        ("link_ok", "Whether the link passed.", of_links("ok")),
        ("link_behind_messages", "Messages that the copy has yet to get.", of_links("behind")),
        (
            "link_lost_messages",
            "Messages that the origin dropped unread.",
            of_links("lost") if not report.error else (),
        ),
        ("application_ok", "Whether a reader, a writer or a caller passed.", applications),
        ("verify_completed", "Whether the run got as far as verifying.", [({}, not report.error)]),
        ("verify_timestamp_seconds", "When the run ended.", [({}, _seconds(report.time))]),
        ("certificate_expiry_timestamp_seconds", "When a server's certificate ends.", expiries),
        ("creds_expiry_timestamp_seconds", "When the creds of a connected leaf end.", creds),
    )
    of_run = {"topology": report.topology}
    if slice_name:
        of_run["slice"] = slice_name
    return "".join(f"{line}\n" for family in families for line in _family(of_run, *family))


def _family(of_run: Mapping[str, str], name: str, meaning: str, samples: _Samples) -> Iterator[str]:
    yield f"# HELP leafwright_{name} {meaning}"
    yield f"# TYPE leafwright_{name} gauge"
    for labels, value in samples:
        if value is not None:
            pairs = (f'{key}="{text.translate(_ESCAPES)}"' for key, text in {**of_run, **labels}.items())
            yield f"leafwright_{name}{{{','.join(pairs)}}} {int(value)}"


def _seconds(time: str) -> int:
    return units.epoch_nanoseconds(time) // units.SECOND
