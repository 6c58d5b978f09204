"""Log in as each app, and make its entry of a verification's report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from ...module_utils._client.app_sessions import TryLogins
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.nats.endpoint import Login
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.topology.apps import App
from ...module_utils._core.topology.model import Wiring
from ...module_utils._core.topology.objects import Place
from ...module_utils._core.verify.app_verdicts import AppVerdict, judge_login
from .._inputs import Inputs

_NO_LOGIN = "The collection holds no secret of {login}, so it could not log in. List one in nats_credentials.apps."
_NO_ENDPOINT = "No account of its site has a login in nats_credentials.accounts, so that site was not asked."


def app_entries(inputs: Inputs, dispatcher: Dispatcher, crossings: Mapping[Wiring, JSON]) -> list[JSON]:
    """Verify the apps of the sites in this run. `crossings` has a report entry for each wiring that was probed."""
    apps = [app for site in sorted(inputs.writable_sites) for app in inputs.topology.apps_at(site)]
    verdicts = {(app.place, app.name): AppVerdict() for app in apps}
    attempts: dict[Place, list[tuple[App, str, Login]]] = defaultdict(list)
    for app in apps:
        doubts, logins = verdicts[app.place, app.name].doubts, inputs.logins.apps.of(app)
        carrier = _carrier(inputs, dispatcher, app)
        if not (logins and carrier):
            doubts.append(_NO_ENDPOINT if logins else _NO_LOGIN.format(login="its login"))
        for login in logins:
            if not login.for_client:
                doubts.append(_NO_LOGIN.format(login=f"the login {login.name}"))
            elif carrier:
                attempts[carrier].append((app, login.name, login.for_client))
    excused = set()
    for carrier, answer in dispatcher.each({place: _job(tried) for place, tried in attempts.items()}).items():
        for index, (app, name, _login) in enumerate(attempts[carrier]):
            verdict = verdicts[app.place, app.name]
            if not isinstance(answer, JobFailure):
                judge_login(app, _account_on_server(inputs, app), name, answer[index], verdict)
                continue
            verdict.faults.append(f"{carrier}: {answer.message}")
            if inputs.excuses(carrier, answer):
                excused.add(app.place)
    return [_entry(app, verdicts[app.place, app.name], crossings, app.place in excused) for app in apps]


def _job(attempts: list[tuple[App, str, Login]]) -> TryLogins:
    return TryLogins(tuple(app.inbox_prefix for app, _name, _login in attempts), tuple(one[2] for one in attempts))


def _carrier(inputs: Inputs, dispatcher: Dispatcher, app: App) -> Place | None:
    """Choose the account whose endpoint gives the addresses and the TLS settings of the app's site."""
    site = inputs.topology.sites[app.place.site]
    places = (site.system, *(Place(site.name, account) for account in site.accounts))
    return next((place for place in places if place in dispatcher.endpoints), None)


def _account_on_server(inputs: Inputs, app: App) -> str:
    """Return what the server calls the app's account. It is empty for a key that the collection does not know."""
    site = inputs.topology.sites[app.place.site]
    if not site.has_operator:
        return app.place.account
    keys = inputs.logins.operators.get(site.name)
    if keys and keys.is_known(app.place.account):
        return keys.account_key(app.place.account)
    return str(site.accounts[app.place.account].get("key", ""))


def _entry(app: App, verdict: AppVerdict, crossings: Mapping[Wiring, JSON], is_excused: bool) -> JSON:
    unproven = {"permissions"} if verdict.doubts else set()
    warnings = list(verdict.doubts)
    for wiring in app.wirings:
        crossing = crossings.get(wiring)
        if not crossing:
            # Its other end is outside this run.
            unproven.add("crossing")
            continue
        unproven.update(crossing["unproven"])
        warnings += crossing["warnings"]
        if not crossing["ok"]:
            verdict.missing += (one for one in crossing["missing"] if one not in verdict.missing)
            verdict.faults += [] if crossing["missing"] else [crossing["reason"]]
    passed = "It has its permissions, and no more."
    if verdict.doubts:
        passed = verdict.doubts[0]
    elif unproven:
        passed += f" On the way to other accounts, no probe could show: {', '.join(sorted(unproven))}."
    return {
        "name": app.name,
        "in": str(app.place),
        "ok": is_excused or not verdict.reason,
        "reason": verdict.reason or passed,
        "inbox_prefix": app.inbox_prefix,
        "missing": verdict.missing,
        "excess": verdict.excess,
        "unproven": sorted(unproven),
        "warnings": list(dict.fromkeys(warnings)),
    }
