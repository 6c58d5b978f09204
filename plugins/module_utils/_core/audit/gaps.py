"""Turn a subject that does not cross a boundary into a finding that points at the right entry."""

from __future__ import annotations

from dataclasses import dataclass

from ..accounts.model import Rule
from ..nats import versions
from ..nats.subject_table import SubjectRule
from .findings import Finding, finding
from .network import Hop, Origin
from .outline import Outline
from .subject_filter import Denial


@dataclass(frozen=True)
class Gap:
    """`subject` is what to grant, and `local` its name at the copy. `user` says who needs it, in a few words."""

    hop: Hop
    need: SubjectRule
    subject: str
    user: str
    local: str = ""

    @property
    def _what(self) -> str:
        return f"{self.subject} ({self.need.purpose.replace('_', ' ')})"

    def missing(self, anchor: Rule, severity: str = "", code: str = "missing_subject") -> Finding:
        """Blames an export that waits for its import, if there is one, and else the entry that shows the intent."""
        hop, need = self.hop, self.need
        fix = hop.addition(need.export, self.subject, self.local, need.many_replies)
        if not hop.connection and hop.copy_side and hop.origin_side:
            offers, importer = hop.origin_side.offers, hop.copy_side.name
            if offers.admit(need.export, self.subject, importer):
                export = offers.entry(offers.deciding(need.export, self.subject)[0], importer)
                message = f"{self.user} needs {self._what}, which is exported, but {importer} does not import it"
                message += " under the link's API prefix" if self.local else " under the same name"
                severity = severity or ("warning" if code == "one_create_form" else "error")
                return finding(
                    "export_not_imported", export.location, export.subject, f"{message}. {need.symptom}", fix, severity
                )
        message = f"{self.user} needs {self._what}, which {hop} lack. {need.symptom}"
        return finding(code, anchor.location, anchor.subject, message, fix, severity)

    def denied(self, denial: Denial, severity: str = "") -> Finding:
        rule = denial.rule
        message = f"{self.user} needs {self._what}, which {rule.subject} in {denial.option} blocks. {self.need.symptom}"
        fix = f'Remove "{rule.subject}" from {denial.option}, or narrow it.'
        return finding("denied_subject", rule.location, rule.subject, message, fix, severity)


def v1_only(rule: Rule, need: SubjectRule, origin: Origin, config: Outline, fix: str) -> Finding:
    """`config` holds the entry. Its version stands in for the origin's where that is unknown."""
    if origin.config.sends_v2 if origin.config else versions.sends_v2(config.version, None):
        severity, when = "error", "The server that holds the consumer sends v2"
    else:
        severity = "warning"
        when = (
            f"It stops matching once the server that holds the consumer has {versions.ACK_FC_FLAG} on, "
            f"which is the default from {versions.V2_BY_DEFAULT.floor}"
        )
    message = f"{rule.subject} matches only the v1 format here. {when}. {need.symptom}"
    return finding("v1_only", rule.location, rule.subject, message, fix, severity)


def too_old_for_v2(rule: Rule, origin: Outline, reader: Outline) -> Finding:
    message = (
        f"{origin.name} sends v2 subjects, which {reader.name} on {reader.version} misreads. The copy stores nothing "
        "and shows no error, and a workqueue or interest origin drops the messages all the same."
    )
    fix = f"Upgrade {reader.name} to {versions.READS_V2.floor}, or set {versions.ACK_FC_FLAG}: false on {origin.name}."
    return finding("old_server", rule.location, rule.subject, message, fix)


def too_old_for_a_durable(rule: Rule, config: Outline, severity: str = "") -> Finding:
    floor = versions.DURABLE_ACROSS_ACCOUNTS.floor
    message = f"On {config.version}, a source with a consumer block never starts across accounts, and shows no error."
    return finding("old_server", rule.location, rule.subject, message, f"Upgrade to {floor} or later.", severity)
