"""Put together what each host gave: the findings of the whole estate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..versions import Version
from .findings import Finding, Place, finding, in_order
from .outline import from_json
from .run import LiveStream, audit_streams, audit_together

TaskResult = Mapping[str, Any]


def estate_findings(hosts: Mapping[str, tuple[TaskResult, TaskResult]]) -> list[Finding]:
    """Each host comes with its results of `config_audit` and of `audit_streams`."""
    configs, streams, unread = [], [], []
    for host, (read, live) in hosts.items():
        if "outline" not in read:
            if not live.get("outside_topology"):
                place = Place(host, read.get("file", ""), read.get("line", 0))
                cause = read.get("cause") or read.get("msg") or "the host did not get this far in the play."
                fix = "Correct that or nats_server_config_file, or leave the host out with nats_hosts."
                unread.append(finding("unreadable", place, "", f"The config was not audited: {cause}", fix))
            continue
        config = from_json(read["outline"])
        configs.append(replace(config, version=Version.parse(live["version"])) if live.get("version") else config)
        for account, listed in live.get("streams", {}).items():
            streams += [LiveStream(host, account, stream) for stream in listed]
        for problem in live.get("problems", ()):
            fix = "Correct the login or the server's address, or remove the login."
            unread.append(finding("unreadable", config.place, "", f"Streams were not checked: {problem}", fix))
    return in_order([*unread, *audit_together(configs), *(audit_streams(configs, streams) if streams else ())])
