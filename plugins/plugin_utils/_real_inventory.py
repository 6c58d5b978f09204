"""An inventory that is read, but is no part of the run, so that no task can reach its hosts."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from ansible.inventory.manager import InventoryManager
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from ..module_utils._core.base.errors import Failure
from ._variables import plain


class RealInventory:
    def __init__(self, sources: Sequence[str], loader: Any, templar: Any) -> None:
        for source in sources:
            if not os.path.exists(source):
                raise Failure(f"inventory: there is no {source}. Name the file or directory that you give to -i.")
        self._inventory = InventoryManager(loader, list(sources))
        self._manager = VariableManager(loader, self._inventory)
        self._templar = templar
        # This makes `hostvars` known to the manager, for templates that refer to it.
        HostVars(self._inventory, self._manager, loader)

    def match(self, patterns: Sequence[str]) -> list[str]:
        return sorted(str.__str__(host.name) for host in self._inventory.get_hosts(list(patterns)))

    def value(self, host: str, name: str) -> Any:
        """Evaluate one variable of one host, or return None. Any other variable might look up a real secret."""
        found = self._inventory.get_host(host)
        variables = self._manager.get_vars(host=found) if found else {}
        templar = self._templar.copy_with_new_env(available_variables=variables)
        return plain(variables.get(name), name, templar.template)

    def first_value(self, name: str) -> Any:
        values = (self.value(host, name) for host in (*self.match(["all"]), "localhost"))
        return next((value for value in values if value is not None), None)
