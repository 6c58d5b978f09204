"""Write a context of the nats CLI for each app, once its servers take its login."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterator

from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.topology.apps import App
from ...module_utils._host import files
from .._app_contexts import connection_of, current_login
from .._inputs import Inputs
from .._roster import with_found_accounts
from .._run import Run
from . import creds_files

_WRITTEN_BY = "Written by leafwright.nats"


def write(run: Run, dispatcher: Dispatcher) -> Result:
    """Write the files that differ, and delete those of apps that are gone. A site that is offline keeps its files."""
    inputs = with_found_accounts(run.inputs, dispatcher) if run.inputs.topology.apps else run.inputs
    has_changed = False
    for name in sorted(inputs.writable_sites - run.rendered.offline.keys()):
        site = inputs.topology.sites[name]
        keys = inputs.logins.operators.get(name)
        if keys and inputs.topology.apps and not all(map(keys.is_known, site.accounts)):
            continue
        wanted = dict.fromkeys(_written_earlier(inputs, name), "")
        for app in inputs.topology.apps_at(name):
            wanted.update(_files_of(inputs, app))
        changed = {path: text for path, text in wanted.items() if text.encode() != (files.read(path) or b"")}
        if not run.check_mode:
            creds_files.write(changed)
        run.ledger.note(f"contexts of {name}", creds_files.described(site, changed))
        has_changed = has_changed or bool(changed)
    return {"changed": has_changed and not run.ledger.is_planning}


def _files_of(inputs: Inputs, app: App) -> dict[str, str]:
    """The key's file comes first, so that no context names a file that is not there."""
    login = current_login(inputs, app)
    if not login:
        return {}
    stem = os.path.join(creds_files.directory_of(inputs, app.place.site), app.place.account, app.name)
    context: JSON = {"description": _mark(inputs), **connection_of(inputs, app)}
    texts = {}
    if login.nkey:
        context["nkey"] = f"{stem}.nk"
        texts[context["nkey"]] = login.nkey
    elif login.creds:
        is_listed_text = inputs.logins.apps.is_listed(app) and "-----BEGIN" in login.creds
        context["creds"] = login.creds if inputs.logins.apps.is_listed(app) and not is_listed_text else f"{stem}.creds"
        if is_listed_text:
            texts[context["creds"]] = login.creds
    return {**texts, f"{stem}.json": json.dumps(context, indent=2) + "\n"}


def _written_earlier(inputs: Inputs, site: str) -> Iterator[str]:
    """Yield this topology's contexts at a site, and their nkeys' files."""
    for path in glob.glob(os.path.join(glob.escape(creds_files.directory_of(inputs, site)), "*", "*.json")):
        content = files.read(path) or b""
        if json.dumps(_mark(inputs)).encode() in content:
            yield path
            if b'"nkey":' in content:
                yield f"{path.removesuffix('.json')}.nk"


def _mark(inputs: Inputs) -> str:
    return f"{_WRITTEN_BY} for the topology {inputs.topology.name}."
