# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The steps of a rehearsal that are not the ordinary playbooks."""

from __future__ import annotations

import os
from typing import Any

from ..module_utils._ansible.results import Result
from ..module_utils._core.base.errors import Failure, Problems
from ..module_utils._core.nats.schema import ANYTHING, TEXT, Choice, Field, ListOf, MapOf, Record
from ..plugin_utils._action import Action
from ..plugin_utils._real_inventory import RealInventory
from ..plugin_utils._steps import rehearsal
from ..plugin_utils._variable_reader import VariableReader
from ..plugin_utils._variables import plain

_OPTIONS = Record(
    Field("step", Choice(("create", "load", "destroy")), "What to do.", required=True),
    Field("directory", TEXT, "Where the rehearsal lives.", required=True),
    Field("inventory", ListOf(TEXT), "The real inventory."),
    Field("topology", ANYTHING, "The topology, if the inventory does not hold it."),
    Field("versions", MapOf(TEXT, ANYTHING), "The version of each site or host."),
    Field("server_dir", TEXT, "Where the binaries are."),
    Field("ports", TEXT, "The range of ports for the servers."),
    Field("skip_links", ListOf(TEXT), "Links that get no load of their own."),
)


class ActionModule(Action):
    _supports_check_mode = False

    def work(self, task_vars: dict[str, Any]) -> Result:
        problems = Problems()
        given = {key: value for key, value in plain(self._task.args, "").items() if value != ""}
        options = _OPTIONS.read(given, "", problems)
        problems.raise_any()
        directory = _absolute(options["directory"])
        if options["step"] == "destroy":
            return rehearsal.destroy(directory)
        if options["step"] == "load":
            inputs = VariableReader(self._task, self._templar, task_vars).inputs()
            return rehearsal.load(inputs, directory, options.get("skip_links", []))
        if not options.get("inventory"):
            raise Failure("inventory: name the file or directory that you give to -i.")
        real = RealInventory([_absolute(source) for source in options["inventory"]], self._loader, self._templar)
        server_dir = _absolute(options["server_dir"]) if "server_dir" in options else ""
        versions, ports = options.get("versions", {}), options.get("ports", rehearsal.DEFAULT_PORTS)
        return rehearsal.create(directory, real, options.get("topology"), versions, server_dir, ports)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
