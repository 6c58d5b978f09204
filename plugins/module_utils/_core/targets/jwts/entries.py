"""The settings of a user's own exports and imports, such as a latency subject, as the claims of a JWT and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...accounts.claims import export_of, import_of
from ...accounts.declared import account_meaning
from ...accounts.model import Export, Import
from ...base import units
from ...base.errors import Failure
from ...nats.schema import JSON


@dataclass(frozen=True)
class OwnEntries:
    """The exports and imports that a user declares for one account, each with the claims of its settings."""

    exports: tuple[Export, ...] = ()
    # By the kind and the subject of an export.
    export_claims: Mapping[tuple[str, str], JSON] = field(default_factory=dict)
    import_claims: Mapping[Import, JSON] = field(default_factory=dict)

    @classmethod
    def of(cls, declared: JSON, path: str) -> OwnEntries:
        account = account_meaning(declared)
        exports = []
        export_claims: dict[tuple[str, str], JSON] = {}
        for entry in account.get("exports", ()):
            if export := Export.from_config(entry):
                exports.append(export)
                export_claims.setdefault((export.kind, export.subject), {}).update(_export_claims(entry))
        import_claims = {}
        for index, entry in enumerate(account.get("imports", ())):
            if item := Import.from_config(entry):
                if "{{" in item.local:
                    raise Failure(
                        f"{path}.imports[{index}].to: an import in a JWT takes no mapping function. Use $1 and $2, or "
                        "the account's mappings."
                    )
                import_claims[item] = _set_flags(entry, "share", "allow_trace")
        return cls(tuple(exports), export_claims, import_claims)

    @property
    def imports(self) -> tuple[Import, ...]:
        return tuple(self.import_claims)


def export_setting(claim: JSON, importers: tuple[str, ...]) -> JSON:
    """An export of a JWT, as a config would say it."""
    export = export_of(claim, importers)
    setting = {**export.as_config(), **_set_flags(claim, "allow_trace")}
    if claim.get("response_type") == "Chunked":
        setting["response"] = "chunked"
    if export.account_position:
        setting["account_token_position"] = export.account_position
    if claim.get("response_threshold"):
        setting["response_threshold"] = units.duration_text(claim["response_threshold"])
    if latency := claim.get("service_latency"):
        setting["latency"] = {"subject": latency["results"], "sampling": latency["sampling"]}
    return setting


def import_setting(claim: JSON, exporter: str) -> JSON:
    """An import of a JWT, as a config would say it."""
    return {**import_of(claim)._replace(account=exporter).as_config(), **_set_flags(claim, "share", "allow_trace")}


def _export_claims(export: JSON) -> JSON:
    claims = _set_flags(export, "allow_trace")
    if export.get("response") == "chunked":
        claims["response_type"] = "Chunked"
    if export.get("response_threshold"):
        claims["response_threshold"] = export["response_threshold"]
    if latency := export.get("latency"):
        claims["service_latency"] = {"results": latency["subject"], "sampling": latency.get("sampling", 100)}
    return claims


def _set_flags(entry: JSON, *names: str) -> JSON:
    return {name: True for name in names if entry.get(name)}
