"""Complete what a host has seen at a glance with what its config says.

A host that parses its own config calls `with_config`. If the config is just what the controller renders, the controller
parses that text instead, and the host is never sent the parser.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from ..conf import store_limits
from ..conf.aliases import lowered
from ..conf.nodes import ConfigError
from ..conf.parse import parse_text
from ..jwt import tokens
from ..nats.schema import JSON
from .deployed_logins import deployed_logins
from .messages import Glance, Inspection


def with_config(found: Inspection, config: JSON, is_ours: bool) -> Inspection:
    """Add what only a parsed config tells. `is_ours` says that the collection wrote the whole file."""
    options = lowered(config, "server")
    return replace(
        found,
        flags=found.flags if found.running else options.get("feature_flags") or {},
        domain=str(lowered(options.get("jetstream")).get("domain", "")),
        logins=deployed_logins(config) if is_ours else {},
        operator=_operator_key(options.get("operator")),
        store_limits=store_limits.in_config(config),
    )


def recognised(glance: Glance, path: str, text: str, creds: Mapping[str, str]) -> Inspection | None:
    """Return the host's inspection if its server runs exactly this text. Otherwise the host has to be inspected."""
    found = glance.found
    if hashlib.sha256(text.encode()).hexdigest() != found.text_digest or not creds.keys() <= found.creds.keys():
        return None
    try:
        document = parse_text(text, path)
    except ConfigError:
        # The config refers to a variable that only the host has.
        return None
    # Before 2.11, a server has no digest of its config.
    is_loaded = glance.config_digest == document.digest if glance.config_digest else glance.was_loaded_after_write
    if not is_loaded:
        return None
    in_use = {creds_file: found.creds[creds_file] for creds_file in creds}
    return with_config(replace(found, settled=True, creds=in_use), document.data, is_ours=True)


def _operator_key(operator: object) -> str:
    """Return the public key of a config's operator. An operator that is only named by its file is `unknown`."""
    try:
        return str(tokens.decode(str(operator), "operator")["sub"])
    except ValueError:
        return "unknown" if operator else ""
