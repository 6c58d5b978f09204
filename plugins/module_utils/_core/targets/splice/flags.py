"""Decide which feature flags a splice writes. Any change to them costs a restart, so it writes few."""

from __future__ import annotations

from collections.abc import Mapping

from ...audit.findings import Finding
from ...audit.from_conf import KNOWN_FLAGS
from ...audit.outline import Outline
from ...audit.run import broken_by_v2
from ...base.errors import Failure
from ...conf.nodes import ConfigError
from ...nats import versions
from .additions import AUTO, AUTO_OFF
from .missing import refusal


def flags_to_write(wanted_flags: Mapping[str, bool | str], config: Outline, current: Outline) -> dict[str, bool]:
    """`config` has our other additions and only the user's flags. `current` is the config as it is on disk."""
    written = {}
    for name, wanted_flag in wanted_flags.items():
        since = KNOWN_FLAGS.get(name, versions.FEATURE_FLAGS)
        own = next((flag for flag in config.flags if flag.name == name), None)
        if config.version < since:
            if wanted_flag is True:
                raise Failure(f"The flag {name} needs {since.floor}, but this host runs {config.version}. Upgrade it.")
        elif own:
            if wanted_flag != AUTO and own.on != (wanted_flag is True):
                needed = "on" if wanted_flag is True else "off"
                raise refusal(own.location, f"the topology needs {name} {needed}, and this line is yours. Change it.")
        elif (value := _choose(name, wanted_flag, config, current.flag(name))) is not None:
            written[name] = value
    if written.get(versions.ACK_FC_FLAG):
        for found in _v1_only(config):
            cause = f"turning {versions.ACK_FC_FLAG} on would stall what uses {found.subject}, a v1-only entry. "
            raise ConfigError(found.file, found.line, cause + found.fix)
    return written


def _choose(name: str, wanted_flag: bool | str, config: Outline, ours: bool | None) -> bool | None:
    """`ours` is what an earlier splice wrote. None leaves the flag out."""
    if isinstance(wanted_flag, bool):
        return wanted_flag
    is_on_by_default = name == versions.ACK_FC_FLAG and config.sends_v2
    if wanted_flag == AUTO_OFF:
        return False if is_on_by_default or ours is not None else None
    return False if ours is None and is_on_by_default and _v1_only(config) else ours


def _v1_only(config: Outline) -> list[Finding]:
    return [found for found in broken_by_v2([config], [config.name]) if found.code == "v1_only"]
