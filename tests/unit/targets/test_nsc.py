"""What the nsc script says, and what `render` refuses to put into it."""

import subprocess

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.nsc import NscCommands
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from tests.support.targets import OneSite
from tests.support.topologies import add_link

# Stands in for nsc in a store that is empty. It records each call.
RECORDER = r"""nsc() {
  { printf "%s\t" "$@"; echo; } >>calls
  : >"$work/activation.jwt"
  case "$1 $2" in
    "describe user") return 1 ;;
    "generate nkey") printf 'SASEED\nAKEY\n' ;;
  esac
}
"""


def test_nsc_commands_pass_every_name_as_one_word(tmp_path):
    hostile, wide = "-A';`touch$IFS'x`$(id)", "a,b"
    leaf_of = {"site": "hub", "accounts": {"L": hostile}, "allow": {"publish": [wide, "c"]}}
    sites = {
        "hub": {"servers": ["nats://hub"], "auth": "operator", "accounts": [hostile, "B"]},
        "edge": {"hosts": ["edge"], "accounts": ["L"], "leaf_of": leaf_of},
    }
    declared = {"sites": sites}
    add_link(declared, "one", f"hub/{hostile}", "hub/B")
    topology = compile_topology(declared)
    target = NscCommands(Rendering(topology), Logins(topology, None, None, topology.sites), ())
    (script,) = target.render(topology.sites["hub"]).values()
    subprocess.run(["sh", "-c", RECORDER + script], cwd=tmp_path, capture_output=True, text=True, check=True)
    calls = [line.split("\t")[:-1] for line in (tmp_path / "calls").read_text().splitlines()]
    assert list(tmp_path.iterdir()) == [tmp_path / "calls"]
    assert calls[0][:3] == ["add", "export", f"--account={hostile}"]
    assert [call[:2] for call in calls].count(["add", "import"]) == 5
    assert calls.index(["push", f"--account={hostile}"]) < calls.index(["push", "--account=B"])
    signing_key = next(call for call in calls if call[1] == "signing-key")
    assert '--allow-pub="a,b",c' in signing_key
    # With `--sk=generate`, nsc would keep the seed and sign other users with it.
    assert "--sk=AKEY" in signing_key


STREAMS = {"hub/B/S": {}, "hub/A/ONE": {}, "hub/A/TWO": {}}


def test_one_subject_under_two_prefixes_is_refused():
    links = {name: {"from": "hub/B/S", "to": f"hub/A/{name}", "api_prefix": f"{name}.API"} for name in ("ONE", "TWO")}
    with pytest.raises(Failure, match=r"accounts.A: it imports \$JS.API.CONSUMER.CREATE.S from B under two names"):
        OneSite({}, streams=STREAMS, links=links).nsc()


def test_an_own_export_inside_one_of_ours_is_refused_and_one_around_ours_is_used():
    links = {"one": {"from": "hub/B/S", "to": "hub/A/ONE"}}

    def script(subject):
        return OneSite({}, other={"exports": [{"service": subject}]}, streams=STREAMS, links=links).nsc()

    with pytest.raises(Failure, match="lie inside each other"):
        script("$JS.FC.S.a.b")
    exports = [line for line in script("$JS.FC.>").splitlines() if line.startswith("add_export B")]
    assert [line for line in exports if "$JS.FC" in line] == ["add_export B 'links of default' '$JS.FC.>' --service"]
