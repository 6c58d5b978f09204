# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ..module_utils._ansible.options import documented
from ..module_utils._core.nats import fields


class ModuleDocFragment:
    DOCUMENTATION = documented((fields.STATE, fields.ALLOW))
    STREAM = documented(fields.STREAM_FIELDS + fields.COPY_FIELDS)
    CONSUMER = documented(fields.CONSUMER_FIELDS)
    KV_BUCKET = documented(fields.KV_FIELDS)
    OBJECT_STORE = documented(fields.OBJECT_STORE_FIELDS)
