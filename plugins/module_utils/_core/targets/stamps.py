"""The comments by which the collection knows its own work in a config. This is a stored format."""

from __future__ import annotations

import re

HEADER = "# Written by the Ansible collection leafwright.nats. The next deploy replaces any edit.\n"
RECORD_PREFIX = "leafwright: "


def record_in(text: str) -> list[str]:
    return re.findall(rf"^[ \t]*# {RECORD_PREFIX}([^\r\n]*)", text, re.MULTILINE)


def certificates_in(text: str) -> list[str]:
    """The record's lines about the TLS files, which are the only comments whose change takes a reload."""
    return [line for line in record_in(text) if line.startswith("certificates ")]
