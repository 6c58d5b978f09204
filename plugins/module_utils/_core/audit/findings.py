"""What the audit can find: the table of codes, and one finding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..accounts.model import Location
from ..base.errors import SHOWN_PROBLEMS
from ..nats.schema import Choice

SEVERITIES = ("note", "warning", "error")
FAIL_ON = Choice((*reversed(SEVERITIES), "never"))

# Code: the worst severity that it takes, and what it means. A check lowers the severity where the config may be right.
CODES = {
    "missing_subject": ("error", "A link or an application lacks a subject that it needs."),
    "unfinished_operation": ("warning", "A client's user may start a pull, a watch or a request, and not finish it."),
    "one_create_form": ("warning", "Only one of the two subjects that create a consumer is granted."),
    "export_not_imported": ("error", "An account does not import a JetStream subject that is exported to it."),
    "import_not_exported": ("error", "No export admits an import, or only some of those that cover it do."),
    "refused_jwt": ("error", "An account's JWT is malformed, has expired, or is signed by an untrusted key."),
    "expiring_creds": ("error", "The creds file of a leaf has expired, or does within 30 days."),
    "duplicate_import": ("error", "The server refuses an import as a repeat of another."),
    "import_cycle": ("error", "The server reads imports of overlapping subjects as a cycle."),
    "v1_only": ("error", "A `$JS.FC` or `$JS.ACK` entry matches only the v1 subject format."),
    "narrow_reply": ("error", "`$JSC.R` is narrowed, but the sourcing server does not send v2 replies."),
    "single_response": ("error", "Pull requests are exported without `response: stream`."),
    "api_without_domain": (
        "error",
        "A leaf permission names `$JS.API` or `$KV`, which does not cross between domains.",
    ),
    "hub_without_domain": ("warning", "A leaf may call a domain's API, but its hub has no domain."),
    "denied_subject": ("error", "`deny_imports`, `deny_exports` or a deny list blocks a link."),
    "no_route": ("error", "The API prefix of a source or mirror leads nowhere."),
    "old_server": ("error", "A server is too old for what a link does."),
    "shared_domain": ("error", "A leaf has the JetStream domain of its hub, or of another leaf."),
    "leaf_without_login": ("error", "A leaf gives no login to a hub that has users, which refuses it from 2.12."),
    "stored_twice": ("warning", "A copy listens on subjects that also reach it through a source."),
    "cannot_start": ("error", "The config passes `nats-server -t`, but the server ends when it starts."),
    "invalid_url": ("error", "The server refuses the URL of a remote, a route or a gateway, or can never reach it."),
    "misplaced_tls": ("warning", "A `tls` block stands in `leafnodes` without a listener, and not in the remote."),
    "cluster_of_one": ("warning", "JetStream runs in a cluster that has only this server."),
    "public_export": ("warning", "Any account may import a JetStream subject."),
    "wide_grant": ("warning", "A grant of `$JS.>`, `$JS.S.>`, `$JS.M.>` or `_INBOX.>` exposes other traffic."),
    "shared_delivery": ("warning", "Several sourcing accounts import one deliver prefix."),
    "unavoidable_grant": ("note", "A link needs a grant that gives more than the link uses."),
    "empty_list": ("warning", "An empty `allow` or `accounts` list allows everything."),
    "open_direction": ("warning", "A leaf user is not restricted in one direction, or in either."),
    "ignored_permissions": ("warning", "A user in `leafnodes.authorization` escapes its permissions."),
    "replaced_block": ("error", "A repeated key silently replaces the earlier value."),
    "ambiguous_key": ("warning", "One option is set under two spellings."),
    "invalid_subject": ("warning", "An entry's subject is malformed."),
    "unknown_flag": ("warning", "The target version ignores a feature flag."),
    "refused_flag": ("error", "The target version refuses the `feature_flags` block or a value in it."),
    "jetstream_not_in_file": ("warning", "Accounts enable JetStream, but the file does not."),
    "not_audited": ("note", "Something lies outside the configs that were read."),
    "unreadable": ("error", "A config, a host or an account's streams could not be read."),
}


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    file: str
    line: int
    subject: str
    message: str
    fix: str
    config: str = ""


def finding(code: str, location: Location, subject: str, message: str, fix: str, severity: str = "") -> Finding:
    severity = severity or CODES[code][0]
    return Finding(code, severity, location.file, location.line, subject, message, fix, location.config)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Each finding once, the worst first."""
    return sorted(
        dict.fromkeys(findings), key=lambda f: (-SEVERITIES.index(f.severity), f.config, f.file, f.line, f.code)
    )


def judged(findings: Sequence[Finding], threshold: str) -> dict[str, Any]:
    """The findings as a task's result, which has failed if one of them reaches the threshold."""
    reached = SEVERITIES[SEVERITIES.index(threshold) :] if threshold in SEVERITIES else ()
    failing = [one_line(found) for found in findings if found.severity in reached]
    result: dict[str, Any] = {"findings": [dict(vars(found)) for found in findings]}
    if failing:
        shown = failing[:SHOWN_PROBLEMS]
        if len(failing) > SHOWN_PROBLEMS:
            shown.append(f"and {len(failing) - SHOWN_PROBLEMS} more")
        result.update(failed=True, msg="\n".join([f"The audit fails on any {threshold} or worse, and found:", *shown]))
    return result


def one_line(found: Finding) -> str:
    place = ":".join(str(part) for part in (found.config, found.file, found.line) if part)
    return f"{place}: {found.severity}: {found.message} [{found.code}]"
