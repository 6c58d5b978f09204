"""Read the `apps` of a topology."""

from __future__ import annotations

from collections.abc import Iterator

from ..base.errors import Problems
from ..nats.app_table import CLIENTS
from ..nats.schema import JSON
from . import derived_names
from .app_crossings import Crossings
from .app_entries import Declared, Entries, Entry
from .applications import Applications
from .apps import VERBS, App
from .objects import Place
from .routes import Routes
from .sites import for_member, warn_of_placeholder


def read_apps(
    given: JSON, declared: Declared, applications: Applications, routes: Routes, problems: Problems
) -> list[App]:
    """Return each app at each account in which it can log in."""
    entries = Entries(declared, problems)
    crossings = Crossings(declared, entries, applications, routes, problems)
    apps: list[App] = []
    for name, settings in sorted(given.items()):
        _check_declaration(f"apps.{name}", settings, problems)
        site, account = settings["in"].split("/")
        for home in declared.sites.places(site, account, f"apps.{name}.in") or ():
            home_site = declared.sites.by_name[home.site]
            if not home_site.fleet:
                warn_of_placeholder(settings, f"apps.{name}", problems)
            if not home_site.retired:
                own = for_member(settings, home.site) if home_site.fleet else settings
                apps += map(crossings.wired, _at_each_place(name, own, home, entries))
    for app in apps:
        _check_app(app, given[app.name], declared, problems)
    return crossings.without_cycles(apps)


def _at_each_place(name: str, settings: JSON, home: Place, entries: Entries) -> Iterator[App]:
    listed = list(_entries_of(f"apps.{name}", settings))
    far_ends = sorted({end for entry in listed for end in entries.far_ends(entry, home)})
    sites_so_far = set()
    for place in (home, *far_ends):
        # A server cannot have one user in two accounts.
        login_home = place if place.site in sites_so_far else home
        sites_so_far.add(place.site)
        yield App(
            name=name,
            place=place,
            home=login_home,
            inbox_prefix=settings.get("inbox_prefix", derived_names.app_inbox_prefix(login_home, name)),
            clients=tuple(client for client in CLIENTS if client in settings.get("clients", CLIENTS)),
            uses=tuple(use for entry in listed for use in entries.uses(entry, place, home)),
            allow=settings.get("allow", {}),
            existing_user=settings.get("existing_user", ""),
            login=settings.get("login", "password"),
            previous_login=settings.get("previous_login") or settings.get("login", "password"),
            rotation=settings.get("rotation", 0),
            keeps_previous=settings.get("previous", True),
            may_disconnect=settings.get("allow_disconnect", False),
        )


def _entries_of(path: str, settings: JSON) -> Iterator[Entry]:
    for verb in VERBS:
        for index, item in enumerate(settings.get(verb, ())):
            only = tuple(sorted(set(item["only"]))) if "only" in item else None
            yield Entry(verb, item["name"], only, f"{path}.{verb}[{index}]")


def _check_declaration(path: str, settings: JSON, problems: Problems) -> None:
    if settings.get("clients") == []:
        problems.add(f"{path}.clients", "name at least one, or remove this key for all three.")
    for entry in _entries_of(path, settings):
        if entry.only == ():
            problems.add(f"{entry.path}.only", "name at least one subject or key, or remove this key for all of them.")


def _check_app(app: App, settings: JSON, declared: Declared, problems: Problems) -> None:
    if "inbox_prefix" in settings and app.wirings:
        problems.add(
            f"{app.path}.inbox_prefix",
            f"this app uses {app.wirings[0].origin.place}, and only a derived inbox prefix crosses to another account. "
            "Remove this key, and give its clients the new prefix.",
        )
    if app.existing_user and declared.sites.by_name[app.place.site].has_operator:
        problems.add(
            f"{app.path}.existing_user", "in operator mode a user is a JWT. List its creds in nats_credentials.apps."
        )
    if app.place == app.home and declared.sites.by_name[app.place.site].has_operator:
        for key in (key for key in ("login", "previous_login") if key in settings):
            problems.warn(f"{app.path}.{key}", "this is not used, since an app in operator mode logs in with a JWT.")
