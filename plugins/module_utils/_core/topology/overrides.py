"""Lay a fleet member's own entry over its fleet's entry for the same stream, bucket or consumer."""

from __future__ import annotations

from ..base.errors import Problems, suggest
from ..nats.schema import JSON
from .sites import DeclaredSites, for_member, warn_of_placeholder


class Overrides:
    """One section of the topology. `entries` are its keys and settings, without those that override a fleet's."""

    def __init__(self, section: str, given: JSON, sites: DeclaredSites, problems: Problems) -> None:
        self._section, self._sites, self._problems = section, sites, problems
        self._declared: dict[str, JSON] = given.get(section, {})
        self.entries: list[tuple[str, JSON]] = []
        for key, settings in sorted(self._declared.items()):
            site, _slash, rest = key.partition("/")
            fleets = [fleet for fleet in sites.fleets if f"{fleet}/{rest}" in self._declared]
            if fleets and not sites.is_known(site):
                # A slice of the inventory lacks some members, so this need not be a mistake.
                advice = suggest(site, sites.fleets[fleets[0]])
                problems.warn(f"{section}.{key}", f"this inventory has no member {site}, so it is not used.{advice}")
            elif site not in sites.by_name or sites.by_name[site].fleet not in fleets:
                self.entries.append((key, settings))

    def at(self, key: str, site: str) -> tuple[str, JSON]:
        """The key path and the settings of an entry, as they apply at one site."""
        if not self._sites.by_name[site].fleet:
            warn_of_placeholder(self._declared[key], f"{self._section}.{key}", self._problems)
            return f"{self._section}.{key}", self._declared[key]
        own_key = f"{site}/{key.partition('/')[2]}"
        settings = for_member({**self._declared[key], **self._declared.get(own_key, {})}, site)
        return f"{self._section}.{own_key if own_key in self._declared else key}", settings
