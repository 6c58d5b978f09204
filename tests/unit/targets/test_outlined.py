import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.outline import from_json
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import outline_of
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.splicing import outlined
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.splice import splice
from tests.support.additions import additions_of

VERSION = Version(2, 15, 1)
TEXT = """feature_flags { js_api_reply_v2: true }
accounts {
  A { exports: [{stream: own.a}, {stream: own.b}] }
  B { exports: [
    {stream: own.c}
  ] }
  C { exports: [{stream: own.d}] }
}
"""


def with_exports(count):
    exports = {"exports": [{"value": {"stream": f"new.{n}"}} for n in range(count)]}
    flags = {"js_ack_fc_v2": False} if count else {}
    additions = additions_of({"accounts": {"A": exports, "B": exports}, "flags": flags})
    changed = splice("main", lambda _name: TEXT.encode(), None, additions, VERSION)
    return parse_text(changed["main"].decode() if changed else TEXT, "main")


def own_lines(config):
    return {e.subject: e.location.line for account in config.accounts for e in account.exports if "own" in e.subject}


@pytest.mark.parametrize(("now", "then"), [(0, 3), (3, 0), (1, 4), (2, 2)])
def test_the_outline_of_a_splice_points_at_the_lines_on_disk(now, then):
    on_disk = with_exports(now)
    spliced = outlined(with_exports(then), on_disk, VERSION, "one")
    assert own_lines(from_json(spliced.outline)) == own_lines(outline_of(on_disk))
    assert spliced.our_flags == (("js_ack_fc_v2",) if then else ())
