"""Refuse a topology whose accounts would not load, or would not carry a grant, and name the key to blame."""

from __future__ import annotations

from collections.abc import Iterator

from ..accounts import load_faults
from ..accounts.admission import MergedExports
from ..accounts.declared import EXPORT
from ..accounts.load_faults import Cycle, Step
from ..accounts.model import Account, Import
from ..base.errors import Problems, listing, suggest
from ..nats import subjects
from ..nats.subject_table import LINK_KINDS
from ..topology.model import Site, Topology
from ..topology.objects import Place
from .blocks import Blocks


def check(topology: Topology, blocks: Blocks, problems: Problems) -> None:
    """Check the sites that a deploy configures. Any other is checked by the target that renders its grants."""
    for site in topology.sites.values():
        if not site.servers:
            check_exporters_exist(site, problems)
            check_site(site, blocks, problems)


def check_site(site: Site, blocks: Blocks, problems: Problems) -> None:
    checks, accounts = _SiteChecks(site, blocks, problems), blocks.accounts(site)
    checks.check_repeated_imports()
    checks.check_latency(accounts)
    if any(settings.get("imports") for settings in site.accounts.values()):
        checks.check_lockouts(accounts)
        checks.check_replies(accounts)
    for cycle in load_faults.cycles(accounts):
        checks.report(cycle)


def check_exporters_exist(site: Site, problems: Problems) -> None:
    """Refuse an import of the user's own from an account that the site does not list."""
    for account, settings in site.accounts.items():
        for index, item in enumerate(map(Import.from_config, settings.get("imports", ()))):
            if item and item.account not in (*site.accounts, site.system_account):
                problems.add(
                    f"{site.path}.accounts.{account}.imports[{index}]",
                    f"there is no account '{item.account}'.{suggest(item.account, site.accounts)}",
                )


def check_exports_match_imports(site: Site, blocks: Blocks, problems: Problems) -> None:
    """Refuse an import that no export admits, and an export to an account that is not there.

    This is for a site whose accounts are all in the topology, and whose config no server checks beforehand.
    """
    for account in blocks.accounts(site):
        for name in {name for export in account.exports for name in export.accounts}:
            if name not in (*site.accounts, site.system_account):
                message = f"there is no account '{name}'.{suggest(name, site.accounts)}"
                problems.add(f"{site.path}.accounts.{account.name}.exports", message)
    for step in load_faults.unadmitted(blocks.accounts(site)):
        if step.item.account in site.accounts:
            message = f"{step.item.account} does not export {step.item.subject} to it. Add that export."
            problems.add(_path(site, blocks, step), message)


def shared_services(site: Site, blocks: Blocks) -> Iterator[tuple[str, Place, Import, Import]]:
    """Each service subject that one account imports from two, with the path to blame."""
    for account in site.accounts:
        place = Place(site.name, account)
        first: dict[str, Import] = {}
        for entry in [*blocks.own_imports(place), *blocks.imports.get(place, ())]:
            if entry.kind == "service" and first.setdefault(entry.local, entry).account != entry.account:
                yield _path(site, blocks, Step(account, entry)), place, first[entry.local], entry


def _path(site: Site, blocks: Blocks, step: Step) -> str:
    if grants := blocks.imports.get(Place(site.name, step.importer), {}).get(step.item):
        return f"links.{grants[0].wiring.owner}" if grants[0].wiring.kind in LINK_KINDS else grants[0].needed_by
    declared = [Import.from_config(entry) for entry in site.accounts[step.importer]["imports"]]
    return f"{site.path}.accounts.{step.importer}.imports[{declared.index(step.item)}]"


class _SiteChecks:
    def __init__(self, site: Site, blocks: Blocks, problems: Problems) -> None:
        self._site, self._blocks, self._problems = site, blocks, problems

    def check_repeated_imports(self) -> None:
        for account, settings in self._site.accounts.items():
            seen = set()
            for index, item in enumerate(map(Import.from_config, settings.get("imports", ()))):
                if item in seen:
                    self._problems.add(
                        f"{self._site.path}.accounts.{account}.imports[{index}]",
                        "this import is listed twice, which the server refuses. Remove one.",
                    )
                seen.add(item)

    def check_latency(self, accounts: list[Account]) -> None:
        """The server merges the exports of one subject, and measures no latency once any of them has many replies."""
        for account in accounts:
            declared = map(EXPORT.meaning, self._site.accounts[account.name].get("exports", ()))
            for index, export in enumerate(declared):
                same = (other for other in account.exports if other[:2] == ("service", export.get("service")))
                if "latency" in export and any(other.many_replies for other in same):
                    self._problems.add(
                        f"{self._site.path}.accounts.{account.name}.exports[{index}].latency",
                        f"{export['service']} is also exported for many replies, as a pull or `answers: many` needs, "
                        "and the server measures latency only with one reply. Remove latency.",
                    )

    def check_lockouts(self, accounts: list[Account]) -> None:
        """A restricted export of ours hides a public or wider one from every account that it does not list."""
        for step in load_faults.unadmitted(accounts):
            importer, item = step
            for export, grants in self._blocks.exports.get(Place(self._site.name, item.account), {}).items():
                hides = export.kind == item.kind and subjects.covers(export.subject, item.subject)
                if hides and importer not in export.accounts:
                    self._problems.add(
                        _path(self._site, self._blocks, step),
                        f"{grants[0].needed_by} needs a restricted export of {export.subject}, which would lock this "
                        f"import out. Give {item.account} an export of exactly {item.subject} "
                        f"with accounts: [{importer}].",
                    )

    def check_replies(self, accounts: list[Account]) -> None:
        """A user's import that carries our pull requests takes its response type from the user's own export."""
        offers = {account.name: MergedExports(account) for account in accounts}
        for importer in self._site.accounts:
            for carrier, grants in self._blocks.carried.get(Place(self._site.name, importer), {}).items():
                pulls = [grant for grant in grants if grant.need.many_replies]
                if not pulls or carrier.account not in offers:
                    continue
                for offer in offers[carrier.account].with_one_reply(carrier):
                    self._problems.add(
                        f"{self._site.path}.accounts.{carrier.account}.exports",
                        f"the {pulls[0].needed_by} reach {pulls[0].subject} through the export of "
                        f"{offer.first.subject}, which lets only one reply through. Add response: stream to it.",
                    )

    def report(self, cycle: Cycle) -> None:
        paths = sorted({_path(self._site, self._blocks, step) for step in cycle.steps})
        accounts = sorted({step.importer for step in cycle.steps} | {cycle.steps[-1].item.account})
        advice = "Narrow one of them, or give it another local name."
        if not all(path.startswith("sites.") for path in paths):
            advice = (
                "This happens where origins share a name. Give each of these links consumer: durable (each reader's "
                "consumer its own name), or rename a stream."
            )
        message = (
            f"the imports for {listing(paths)} overlap between the accounts {listing(accounts)}, and the server takes "
            f"that for an import cycle{'' if cycle.is_closed else ' at random'}. {advice}"
        )
        # Stream imports that only meet may have loaded so far, and then they must go on compiling.
        if cycle.is_closed or cycle.steps[0].item.kind == "service":
            self._problems.add(paths[0], message)
        else:
            self._problems.warn(paths[0], message)
