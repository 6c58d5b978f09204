"""A source is taken off its copy with the position at which it has to go on."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership, sources
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.ownership import Handover, Replacement
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import detaching
from tests.unit.infos import stream
from tests.unit.recovery.restorations import ALL, OUT_OF, outgoing

REPLACEMENT = Replacement(10, 11, 15)
MARK = {f"{ownership.LINK}{ALL}": "fingerprint earlier owner=them"}


def changed(standing, **ends):
    return replace(standing, ends=replace(standing.ends, **ends))


def test_only_the_links_own_source_goes_and_its_position_is_marked():
    copy = stream("OUT", sources=[OUT_OF.source, {"name": "THEIRS"}])
    step = detaching.detach(changed(outgoing(13), copy=copy), REPLACEMENT, "shop")
    assert (step.body["sources"], step.expects) == ([{"name": "THEIRS"}], sources.summary(copy["config"]))
    assert ownership.handovers({"config": step.body})[ALL][1:] == (13, 10, REPLACEMENT)
    mark = ownership.links({"config": step.body})[ALL]
    assert (mark.name, mark.owner, mark.baseline.position) == ("out", "shop", 13)


@pytest.mark.parametrize(
    ("standing", "expected"),
    [
        pytest.param(outgoing(0), True, id="attached"),
        pytest.param(outgoing(13, is_mirror=True), False, id="a mirror"),
        pytest.param(changed(outgoing(13), copy=None), False, id="no copy"),
        pytest.param(changed(outgoing(13), is_attached=False), False, id="never attached"),
        pytest.param(changed(outgoing(13), is_attached=False, copy=stream(marks=MARK)), True, id="just restored"),
        pytest.param(changed(outgoing(0), is_attached=False, copy=stream(marks=MARK)), False, id="nothing copied"),
        pytest.param(
            changed(outgoing(0, handover=Handover(OUT_OF.source, 3, 3)), is_attached=False), True, id="detached"
        ),
    ],
)
def test_only_a_source_that_has_run_is_detached(standing, expected):
    assert bool(detaching.detach(standing, REPLACEMENT, "shop")) is expected


@pytest.mark.parametrize(
    ("position", "earlier", "now", "expected"),
    [
        (None, None, REPLACEMENT, (0, REPLACEMENT)),
        (13, Handover({}, 12, 0), REPLACEMENT, (13, REPLACEMENT)),
        (None, Handover({}, 12, 0, Replacement(10, 11, 20)), REPLACEMENT, (12, Replacement(10, 11, 20))),
        (13, Handover({}, 12, 0, Replacement(10, 11, 20)), Replacement(10, 11), (13, Replacement(10, 11, 0))),
    ],
)
def test_a_second_run_keeps_what_the_first_had_seen(position, earlier, now, expected):
    marks = detaching.marks(outgoing(position, handover=earlier), now)
    handover = ownership.handovers(stream(marks=marks))[ALL]
    assert (handover.position, handover.replacement) == expected
    assert (f"{ownership.LINK}{ALL}" in marks) is (earlier is None)
