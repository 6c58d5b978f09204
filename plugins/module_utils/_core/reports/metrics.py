"""The report of a verification in the text format of Prometheus. Names and labels are a stored format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..base import units
from ..nats.schema import JSON
from .model import VerifyReport

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_Samples = Iterable[tuple[Mapping[str, str], Any]]


def metrics(report: VerifyReport, slice_name: str = "") -> str:
    """Write every metric. `slice_name` keeps the series of runs over different parts of one topology apart."""

    def of_links(key: str) -> _Samples:
        return [({"link": one["name"], "from": one["from"], "to": one["to"]}, one[key]) for one in report.links]

    def of_sites(value: Callable[[JSON], int]) -> _Samples:
        return [({"site": site["name"]}, value(site)) for site in report.sites]

    def of_apps(value: Callable[[JSON], int]) -> _Samples:
        return [({"app": app["name"], "account": app["in"]}, value(app)) for app in report.apps]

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
        ("app_ok", "Whether an app has its permissions, and no more.", of_apps(lambda app: app["ok"])),
        ("app_permissions_missing", "The subjects that an app lacks.", of_apps(lambda app: _count(app["missing"]))),
        (
            "app_permissions_excess",
            "The subjects that an app has no need of.",
            of_apps(lambda app: _count(app["excess"])),
        ),
        ("site_nodes", "The members and the declared nodes of a site.", of_sites(lambda site: len(site["nodes"]))),
        ("site_nodes_missing", "The nodes that do not answer.", of_sites(_missing_nodes)),
        ("site_nodes_stray", "The members that the topology lacks.", of_sites(lambda site: len(site["strays"]))),
        ("site_nodes_can_lose", "How many more nodes may stop.", of_sites(lambda site: site["can_lose"])),
        ("site_has_quorum", "Whether the site has a meta leader.", of_sites(lambda site: not site["cause"])),
        ("stream_replicas_missing", "The replicas that a stream lacks.", _missing_replicas(report)),
        ("storage_used_ratio", "The share of a limit that is used.", _used_ratios(report)),
        ("verify_completed", "Whether the run got as far as verifying.", [({}, not report.error)]),
        ("verify_timestamp_seconds", "When the run ended.", [({}, _seconds(report.time))]),
        ("certificate_expiry_timestamp_seconds", "When a server's certificate ends.", expiries),
        ("creds_expiry_timestamp_seconds", "When the creds of a connected leaf end.", creds),
    )
    of_run = {"topology": report.topology}
    if slice_name:
        of_run["slice"] = slice_name
    return "".join(f"{line}\n" for family in families for line in _family(of_run, *family))


def _count(permissions: Iterable[JSON]) -> int:
    """Count each subject once, however many nodes and logins it was found at."""
    return len({(one.get("direction"), one["subject"]) for one in permissions})


def _missing_nodes(site: JSON) -> int:
    return sum(not node["up"] for node in site["nodes"])


def _missing_replicas(report: VerifyReport) -> _Samples:
    """A stream whose consumer lacks a replica counts as lacking one too."""
    for site in report.sites:
        missing = dict.fromkeys(site["replicated"], 0)
        for short in site["under_replicated"]:
            missing[short["stream"]] = max(missing.get(short["stream"], 0), short["missing"])
        yield from (({"site": site["name"], "stream": stream}, count) for stream, count in sorted(missing.items()))


def _used_ratios(report: VerifyReport) -> _Samples:
    for usage in (usage for usage in report.storage if usage["limit"]):
        labels = {key: usage[key] for key in ("site", "kind", "name", "storage", "tier") if usage[key]}
        yield labels, usage["used"] / usage["limit"]


def _family(of_run: Mapping[str, str], name: str, meaning: str, samples: _Samples) -> Iterator[str]:
    yield f"# HELP leafwright_{name} {meaning}"
    yield f"# TYPE leafwright_{name} gauge"
    for labels, value in samples:
        if value is not None:
            pairs = (f'{key}="{text.translate(_ESCAPES)}"' for key, text in {**of_run, **labels}.items())
            number = f"{value:.4f}" if isinstance(value, float) else int(value)
            yield f"leafwright_{name}{{{','.join(pairs)}}} {number}"


def _seconds(time: str) -> int:
    return units.epoch_nanoseconds(time) // units.SECOND
