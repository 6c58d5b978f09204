"""Which target writes a host's config."""

from __future__ import annotations

from .splice.target import Splices
from .target import HostTarget
from .whole_config import WholeConfigs

HOST_TARGETS: dict[str, type[HostTarget]] = {WholeConfigs.mode: WholeConfigs, Splices.mode: Splices}
