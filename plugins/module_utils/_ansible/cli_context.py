"""Read a context of the nats CLI, and follow the references in its values."""

from __future__ import annotations

import json
import os
import re

from .._core.base.errors import Failure
from .._core.jwt import tokens
from .._core.nats.schema import JSON

_PATHS = ("creds", "nkey", "ca", "cert", "key")
_SECRETS = ("password", "token", "creds", "nkey", "user_jwt", "user_seed")
_CREDS = """-----BEGIN NATS USER JWT-----
{}
------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----
{}
------END USER NKEY SEED------
"""


def load(name: str | None) -> JSON:
    """The context of this name or path, or else the selected one, or an empty map."""
    home = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "nats")
    path = os.path.join(home, "context.txt")
    try:
        if not name and os.path.exists(path):
            with open(path, encoding="utf-8") as file:
                name = file.read().strip()
        if not name:
            return {}
        path = name if name.endswith(".json") else os.path.join(home, "context", f"{name}.json")
        with open(path, encoding="utf-8") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        raise Failure(f"context: {path} is not a readable nats CLI context. `nats context ls` lists them.") from None


def has(context: JSON, key: str) -> bool:
    return bool(context.get(key) or (key == "creds" and context.get("user_jwt")))


def value(context: JSON, key: str) -> str:
    """A key's value as a module's option would hold it. A JWT and its seed become the text of a creds file."""
    if key == "creds" and not context.get(key):
        seed = value(context, "user_seed") if context.get("user_seed") else ""
        if not _is_user_seed(seed):
            raise Failure("context: user_jwt needs a user's seed (SU...) in user_seed. Add it, or give creds.")
        return _CREDS.format(value(context, "user_jwt"), seed)
    return _followed(str(context[key]), key, f"context: {key}")


def creds_from_variables(context: JSON) -> str:
    """Return NATS_JWT and NATS_SEED as the text of a creds file. As in the CLI, either may come from the context."""
    jwt = _variable_or_key("NATS_JWT", context, "user_jwt")
    seed = _variable_or_key("NATS_SEED", context, "user_seed")
    if not _is_user_seed(seed):
        raise Failure("NATS_JWT needs a user's seed (SU...) in NATS_SEED. Set it, or give creds.")
    if not tokens.found_in(jwt):
        raise Failure("NATS_JWT holds no JWT. Set it to the JWT itself, or to file:// and the path of its file.")
    return _CREDS.format(tokens.found_in(jwt), seed)


def _variable_or_key(variable: str, context: JSON, key: str) -> str:
    if os.environ.get(variable):
        return _followed(os.environ[variable].strip(), key, variable)
    return value(context, key) if context.get(key) else ""


def _is_user_seed(text: str) -> bool:
    return bool(re.fullmatch(r"SU[A-Z2-7]{56}", text))


def _followed(text: str, key: str, origin: str) -> str:
    """Follow the reference in a value for this key of a context. An error names `origin` as the value's place."""
    scheme, _separator, rest = text.partition("://") if "://" in text else ("", "", text)
    if key in _PATHS and scheme in ("", "file"):
        return _path(rest, origin)
    if key in _SECRETS and scheme == "file":
        return _content(_path(rest, origin), origin)
    if key in _SECRETS and scheme == "env":
        return _variable(rest, origin)
    if (key in _SECRETS and scheme in ("op", "nsc")) or (key in _PATHS and re.fullmatch("[a-z]+", scheme)):
        raise Failure(f"{origin} is a {scheme}:// reference, which is not supported. Give it as an option.")
    return text


def refuse_unsupported(context: JSON, names_server: bool, has_login: bool) -> None:
    """Refuse what would change where or as whom the CLI connects. `names_server` says that the task names its own."""
    if context.get("nsc") and not (has_login and (names_server or context.get("url"))):
        raise Failure(
            "context: its nsc key is not supported. Give servers and creds, which `nsc generate profile` prints."
        )
    if context.get("socks_proxy") and not names_server:
        raise Failure("context: its socks_proxy is not supported. Run the task on a host that reaches the server.")
    if context.get("windows_cert_store") and not names_server:
        raise Failure("context: its windows_cert_store is not supported. Give servers, tls_cert and tls_key.")


def _path(text: str, origin: str) -> str:
    if os.path.exists(text):
        return text
    return os.path.expanduser(re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda name: _variable(name[1] or name[2], origin), text))


def _variable(name: str, origin: str) -> str:
    if not os.environ.get(name):
        raise Failure(f"{origin} refers to the variable {name}, which is not set. Set it for the task.")
    return os.environ[name].strip()


def _content(path: str, origin: str) -> str:
    try:
        with open(path, encoding="utf-8") as file:
            return file.read().strip()
    except (OSError, ValueError):
        raise Failure(f"{origin} refers to {path}, which is not a readable text file. Check the path.") from None
