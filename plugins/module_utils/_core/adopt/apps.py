"""Turn a hand-written user into an app, where an app's permissions would be the ones that it has."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..accounts.model import User
from ..accounts.permissions import DIRECTIONS
from ..base.errors import Failure, listing
from ..grants.app_permissions import permissions_of
from ..grants.compiler import compile_topology
from ..nats import subjects
from ..nats.app_table import CLIENTS, USER_INFO
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.objects import Place
from .sites import RunningSites

# A subject of one of these is part of an operation, and never a plain subject of the app's own.
_OF_JETSTREAM = ("$JS.", "$KV.", "$O.")
_V2_FORMS = ("$JS.ACK.*.*.", "$JS.FC.*.*.")
_CHOICES_OF_CLIENTS = [list(chosen) for size in (3, 2, 1) for chosen in itertools.combinations(CLIENTS, size)]
_Permissions = set[tuple[str, str]]


class AdoptedApp(NamedTuple):
    """`gains` are the subjects that a deploy adds to the user: the v2 formats, and the one that verify needs."""

    settings: JSON
    gains: tuple[str, ...]


def found_apps(sites: RunningSites, declared: JSON, left_out: list[str]) -> dict[str, AdoptedApp]:
    """Return the apps by name. Each uses only its own account, since any other would change exports and imports."""
    apps: dict[str, AdoptedApp] = {}
    usable = {key: value for key, value in declared.items() if value}
    leaves = {hop.connection.user for hop in sites.network.hops if hop.connection}
    for site in (site for site in declared["sites"] if not sites.config(site).has_operator):
        for account in (one for one in sites.config(site).accounts if one.name in declared["sites"][site]["accounts"]):
            place = Place(site, account.name)
            for user in (
                user for user in account.users if user not in leaves and _uses_jetstream(user, place, declared)
            ):
                app = _as_app(user, place, declared)
                if app and _is_accepted(app, usable):
                    apps[_free_name(user.name, apps)] = app
                else:
                    left_out.append(f"The user {user.name} of {place}: no app would have just its permissions.")
    return apps


def _is_accepted(app: AdoptedApp, topology: JSON) -> bool:
    """Only the whole topology shows that a bucket which the user may write to is a mirror."""
    try:
        return len(compile_topology({**topology, "apps": {"app": app.settings}}).apps) == 1
    except Failure:
        return False


def _uses_jetstream(user: User, place: Place, declared: JSON) -> bool:
    allowed = [rule.subject for rule in user.publish.allow if rule.subject != ">"]
    stored = [one for _name, stream in _at(place, declared["streams"]) for one in stream.get("subjects", ())]
    return any(subject.startswith(_OF_JETSTREAM) for subject in allowed) or subjects.any_overlap(allowed, stored)


def _as_app(user: User, place: Place, declared: JSON) -> AdoptedApp | None:
    inboxes = [rule.subject for rule in user.subscribe.allow if re.fullmatch(r"[^*>]*INBOX[^*>]*\.>", rule.subject)]
    if user.publish.deny or user.subscribe.deny or user.may_respond or len(inboxes) != 1:
        return None
    held = {(way, rule.subject) for way in DIRECTIONS for rule in getattr(user, way).allow}
    for clients in _CHOICES_OF_CLIENTS:
        base: JSON = {"in": str(place), "existing_user": user.name, "inbox_prefix": inboxes[0].removesuffix(".>")}
        if len(clients) < len(CLIENTS):
            base["clients"] = clients
        settings, explained = dict(base), _derived(base, declared) or set()
        for verb, entry in _candidates(held, place, declared):
            needed = _derived({**base, verb: [entry]}, declared)
            if needed and _essential(needed) <= held and not needed <= explained:
                settings.setdefault(verb, []).append(entry)
                explained |= needed
        plain = sorted(held - explained)
        if settings != base and not any(subject.startswith(_OF_JETSTREAM) for _way, subject in plain):
            for way, subject in plain:
                settings.setdefault("allow", {}).setdefault(way, []).append(subject)
            final = _derived(settings, declared)
            if final and all(_is_covered(one, final) for one in held) and _essential(final) <= held:
                return AdoptedApp(settings, tuple(sorted(subject for _way, subject in final - held)))
    return None


def _candidates(held: _Permissions, place: Place, declared: JSON) -> Iterator[tuple[str, object]]:
    """Yield each entry that the user's subjects hint at, the wider ones first."""
    published = sorted(subject for way, subject in held if way == "publish")
    named = {token for subject in published for token in subject.split(".")}
    for address, _settings in _at(place, declared["buckets"]):
        name = address.rpartition("/")[2]
        if not named.isdisjoint((f"KV_{name}", f"OBJ_{name}")):
            written = _tails(published, f"$KV.{name}.")
            read = _tails(published, f"$JS.API.DIRECT.GET.KV_{name}.$KV.{name}.")
            yield "writes", address
            yield "reads", address
            for verb, keys in (("writes", written), ("reads", read)):
                if keys:
                    yield verb, {"name": address, "only": keys}
    for address, stream in _at(place, declared["streams"]):
        name, taken = address.rpartition("/")[2], stream.get("subjects", ())
        if name in named:
            yield "reads", address
        if read := _tails(published, f"$JS.API.DIRECT.GET.{name}."):
            yield "reads", {"name": address, "only": read}
        if within := [subject for subject in published if any(subjects.covers(one, subject) for one in taken)]:
            yield "publishes", address
            yield "publishes", {"name": address, "only": within}
    for address, _settings in _at(place, declared["consumers"]):
        if address.rpartition("/")[2] in named:
            yield "consumes", address


def _derived(settings: JSON, declared: JSON) -> _Permissions | None:
    """Return the permissions that an app with these settings would get, or None if a topology would refuse it."""
    try:
        topology = compile_topology({**_part_used_by(settings, declared), "apps": {"app": settings}})
    except Failure:
        return None
    return {(one.direction, one.subject) for one in permissions_of(topology.apps[0])}


def _part_used_by(settings: JSON, declared: JSON) -> JSON:
    """Cut the topology down to the app's account and what the app names, so that trying an entry costs little."""
    site, account = settings["in"].split("/")
    entries = (entry for verb in ("publishes", "consumes", "reads", "writes") for entry in settings.get(verb, ()))
    names = {entry["name"] if isinstance(entry, Mapping) else entry for entry in entries}
    names |= {name.rpartition("/")[0] for name in names}
    parts = {
        section: {name: declared[section][name] for name in names if name in declared[section]}
        for section in ("streams", "buckets", "consumers")
    }
    return {"sites": {site: {"hosts": site, "accounts": [account]}}, **parts}


def _essential(permissions: _Permissions) -> _Permissions:
    return {
        (way, subject) for way, subject in permissions if subject != USER_INFO and not subject.startswith(_V2_FORMS)
    }


def _is_covered(permission: tuple[str, str], others: _Permissions) -> bool:
    return any(way == permission[0] and subjects.covers(wide, permission[1]) for way, wide in others)


def _tails(published: list[str], beginning: str) -> list[str]:
    return [subject.removeprefix(beginning) for subject in published if subject.startswith(beginning)]


def _at(place: Place, section: JSON) -> Iterator[tuple[str, JSON]]:
    return ((address, settings) for address, settings in section.items() if address.startswith(f"{place}/"))


def _free_name(user: str, taken: Mapping[str, AdoptedApp]) -> str:
    stem = derived_names.token(user).lstrip("_-")[:100] or "app"
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)


def remarks(apps: Mapping[str, AdoptedApp]) -> Iterator[str]:
    for name, app in apps.items():
        gains = f" A deploy adds {listing(app.gains, 20)} to it." if app.gains else ""
        yield (
            f"The user {app.settings['existing_user']} is now the app {name}.{gains} For verify to log in as it, list "
            f"its login in nats_credentials.apps.{app.settings['in']}/{name}."
        )
