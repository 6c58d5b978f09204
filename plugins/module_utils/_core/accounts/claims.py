"""An account's JWT: what it exports and imports, and whether another account's import of it is in force."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from ..jwt import tokens
from ..nats import subjects
from ..nats.schema import JSON
from ..nats.subjects import SubjectIndex
from .model import MANY_REPLIES, NOWHERE, Export, Import, Location

# In a map of revocations, this stands for every key.
EVERYONE = "*"


class AccountClaims:
    def __init__(self, claims: JSON, location: Location = NOWHERE) -> None:
        self.claims, self.location = claims, location
        self.key, self.name = str(claims["sub"]), str(claims.get("name") or claims["sub"])

    @property
    def exports(self) -> list[JSON]:
        return list(self.claims["nats"].get("exports") or ())

    @property
    def imports(self) -> list[JSON]:
        return list(self.claims["nats"].get("imports") or ())

    @property
    def signing_keys(self) -> list[Any]:
        """Each is a key, or a map with a key and the scope of its users."""
        return list(self.claims["nats"].get("signing_keys") or ())

    @property
    def scopes(self) -> list[JSON]:
        return [entry for entry in self.signing_keys if isinstance(entry, dict)]

    @property
    def has_jetstream(self) -> bool:
        limits = self.claims["nats"].get("limits") or {}
        return any(limits.get(key) for key in ("mem_storage", "disk_storage", "tiered_limits"))

    @cached_property
    def signers(self) -> set[str]:
        return {self.key, *(entry["key"] if isinstance(entry, dict) else entry for entry in self.signing_keys)}

    def exports_for(self, kind: str, subject: str) -> list[JSON]:
        """The exports that may judge an import: the exact one, or else any that covers it."""
        covering = [entry for entry in self._exports.covering(subject) if entry["type"] == kind]
        return [entry for entry in covering if entry["subject"] == subject] or covering

    def import_fault(self, importer: str, entry: JSON, now: int) -> str:
        """Why the server leaves out this import of the account with the key `importer`. It is empty if it does not."""
        item = import_of(entry)
        deciding = self.exports_for(item.kind, item.subject)
        if not deciding:
            return f"{self.name} does not export it"
        for export in deciding:
            if position := export.get("account_token_position"):
                if item.subject.split(".")[position - 1 : position] != [importer]:
                    return f"token {position} of its subject is not the importer's key"
            elif export.get("token_req") and (fault := self._token_fault(export, importer, entry, now)):
                return fault
        return ""

    def _token_fault(self, export: JSON, importer: str, entry: JSON, now: int) -> str:
        if not entry.get("token"):
            return "its export is private, and it has no activation"
        try:
            token = tokens.decode(entry["token"], "activation")
        except ValueError as error:
            return f"its activation cannot be read: {error}"
        granted, item = token["nats"], import_of(entry)
        if (token["sub"], granted.get("kind")) != (importer, item.kind):
            return "its activation is for another account or another kind of export"
        if not subjects.covers(granted.get("subject", ""), item.subject):
            return f"its activation is for {granted.get('subject')}"
        if token["iss"] not in self.signers:
            return f"its activation was signed by a key that {self.name} does not list"
        revoked = export.get("revocations") or {}
        if any(key in revoked and revoked[key] >= token.get("iat", 0) for key in (importer, EVERYONE)):
            return "its activation has been revoked"
        late = tokens.time_fault(token, now)
        return f"its activation is refused, since {late}" if late else ""

    @cached_property
    def _exports(self) -> SubjectIndex[JSON]:
        return SubjectIndex((entry["subject"], entry) for entry in self.exports)


def export_of(entry: JSON, importers: tuple[str, ...] = (), location: Location = NOWHERE) -> Export:
    is_private, many_replies = bool(entry.get("token_req")), str(entry.get("response_type")).lower() in MANY_REPLIES
    position = entry.get("account_token_position", 0)
    admitted = importers if is_private else ()
    return Export(entry["type"], entry["subject"], admitted, position, many_replies, location, is_private)


def import_of(entry: JSON, location: Location = NOWHERE) -> Import:
    """Its `account` is the exporter's key."""
    subject, local = entry["subject"], entry.get("local_subject") or entry["subject"]
    # The older `to` is the exporter's subject of a service, and the prefix of a stream.
    if entry.get("to") and entry["type"] == "service":
        subject = entry["to"]
    elif entry.get("to"):
        local = f"{entry['to']}.{subject}"
    return Import(entry["type"], entry["account"], subject, local, location)
