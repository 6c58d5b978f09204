"""A site's JWTs as a push would make them, worked out with no server and no secret, and with the checks of a push."""

from __future__ import annotations

from ...accounts.claims import AccountClaims
from ...base.errors import Problems
from ...grants.rendering import Rendering
from ...jwt import nkeys
from ...nats.schema import JSON
from ...topology.model import Site
from ...topology.objects import Place
from ...topology.operator_keys import FIXED_TIME
from . import checks, settings
from .entries import OwnEntries
from .marks import Marks
from .merge import Merge
from .target import wanted_grants
from .widest import widest

# No server trusts this key, and the activations that it signs are thrown away.
_STAND_IN_SIGNER = nkeys.KeyPair(nkeys.OPERATOR, bytes(32))


def previewed_accounts(
    rendering: Rendering, site: Site, is_our_operator: bool, problems: Problems
) -> dict[str, AccountClaims]:
    """Each account by its key. Under someone else's operator, the user's own exports stay entries of their own."""
    path, marks = f"{site.path}.accounts", Marks(rendering.topology.name)
    wanted, stored = {}, {}
    for name, declared in site.accounts.items():
        key = declared.get("key") or nkeys.unowned_key(f"account/{Place(site.name, name)}")
        wanted[name] = wanted_grants(rendering, Place(site.name, name), key, with_own=True)
        exports = [] if is_our_operator else _export_entries(wanted[name].own)
        stored[key] = AccountClaims({"sub": key, "name": name, "nats": {"exports": exports}})
    merge = Merge(stored, wanted, _STAND_IN_SIGNER, marks, FIXED_TIME, path, problems)
    checks.check(merge.final, marks, site.version, path, problems)
    return merge.final


def check_own_operator(rendering: Rendering, site: Site, problems: Problems) -> None:
    """Refuse what a deploy could not put into the JWTs of a site under the collection's own operator."""
    for name, declared in site.accounts.items():
        settings.account_claims(declared, f"{site.path}.accounts.{name}")
    previewed_accounts(rendering, site, True, problems)


def _export_entries(own: OwnEntries) -> list[JSON]:
    entries = []
    for export in widest(own.exports):
        entry = {
            "type": export.kind,
            "subject": export.subject,
            "token_req": bool(export.accounts) and not export.account_position,
            "account_token_position": export.account_position,
            "response_type": "Stream" if export.many_replies else "",
        }
        entries.append({**entry, **own.export_claims[export.kind, export.subject]})
    return entries
