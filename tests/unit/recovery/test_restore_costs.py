"""What a plan and a run say that a restore costs."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND, epoch_nanoseconds
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import PlanEntry
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import work
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery import restore_costs
from tests.support.stored import stamp
from tests.unit.infos import account, backup, span, stream
from tests.unit.recovery.restorations import INTO, SAVED_COPY, incoming, outgoing, restoration

STAY = "hub/A/ALL no longer has its sequences 11-{}, which stay in hub/A/OUT."
LOST = "hub/A/ALL: {} came after the backup and reached no copy. They are lost for good{}."
MISSING = "hub/A/ALL was missing. Whatever it had taken after sequence {} is lost for good."
TWICE = "What hub/A/ALL copies again from its origins reaches hub/A/OUT a second time."


def test_the_plans_line_names_the_life_and_counts_the_later_messages():
    note = "10 messages, up to sequence 10"
    line = PlanEntry("restore", "stream", "hub/A/ALL", note=note)
    assert restore_costs.described(restoration()) == replace(line, destroys=5, life=stamp(0), needs_consent=True)
    assert restore_costs.described(restoration(None)) == line


@pytest.mark.parametrize(
    ("holds", "destroys", "bound"),
    [(span(1, 7), 0, ""), (span(1, 30), 20, ""), ([14, 15], 2, ""), ([*span(1, 10), 15], 5, "up to"), ([1, 10], 0, "")],
)
def test_the_count_is_no_more_than_the_stream_holds(holds, destroys, bound):
    line = restore_costs.described(restoration(stream(holds=holds)))
    assert (line.destroys, line.destroys_bound) == (destroys, bound)


def test_messages_do_not_stay_in_a_copy_that_is_restored_too():
    link_out = outgoing(15)
    assert restore_costs.warnings(restoration(outgoing=[link_out]), together={link_out.ends.link.copy}) == [
        "hub/A/ALL no longer has its sequences 11-15. Its copy hub/A/OUT is restored too, and keeps only what its own "
        "backup has."
    ]


@pytest.mark.parametrize(
    ("version", "is_mirror", "position", "warns"),
    [
        ("2.12.8", True, 15, True),
        ("2.14.0", True, 15, False),
        ("2.12.8", False, 15, False),
        ("2.12.8", True, 10, False),
    ],
)
def test_an_older_mirror_may_write_over_the_messages_that_only_it_keeps(version, is_mirror, position, warns):
    link_out = outgoing(position, is_mirror)
    link_out = replace(link_out, ends=replace(link_out.ends, copy_account=account(version=Version.parse(version))))
    said = " ".join(restore_costs.warnings(restoration(outgoing=[link_out])))
    assert ("the mirror hub/A/OUT writes over those messages" in said) is warns


def test_a_restore_whose_earlier_run_deleted_the_stream_is_described():
    noted = {"kind": work.RESTORE, "old": {"last_seq": 15, "messages": 15, "same_to": 10}}
    assert restore_costs.described(restoration(None, noted=noted)).action == "restore"


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (restoration(stream()), []),
        (restoration(stream(holds=[3])), []),
        (restoration(), [LOST.format("5 messages (11-15)", "")]),
        (restoration(outgoing=[outgoing(10)]), [LOST.format("5 messages (11-15)", "")]),
        (restoration(outgoing=[outgoing(4)]), [LOST.format("5 messages (11-15)", "")]),
        (restoration(outgoing=[outgoing(15, filter_subject="orders.x")]), [LOST.format("5 messages (11-15)", "")]),
        (restoration(outgoing=[outgoing(13)]), [STAY.format(13), LOST.format("2 messages (14-15)", "")]),
        (restoration(outgoing=[outgoing(15)]), [STAY.format(15)]),
        (
            restoration(incoming=[incoming()]),
            [LOST.format("5 messages (11-15)", ", unless its links bring them again")],
        ),
        (restoration(None), [MISSING.format(10)]),
        (restoration(None, outgoing=[outgoing(13)]), [STAY.format(13), MISSING.format(13)]),
        (restoration(None, SAVED_COPY), []),
        (restoration(saved=SAVED_COPY, incoming=[incoming()], outgoing=[outgoing(15)]), []),
        (
            restoration(saved=SAVED_COPY, incoming=[incoming(), incoming()], outgoing=[outgoing(13)]),
            [STAY.format(13), TWICE],
        ),
        (
            restoration(saved=SAVED_COPY, incoming=[incoming(retention="workqueue")], outgoing=[outgoing(15)]),
            [STAY.format(15)],
        ),
    ],
)
def test_the_warnings_say_what_is_lost_what_stays_in_copies_and_what_comes_twice(one, expected):
    assert restore_costs.warnings(one) == expected


@pytest.mark.parametrize(
    ("max_age", "declared", "left", "count"),
    [
        (0, {}, None, ""),
        (20, {}, None, ""),
        (19, {}, None, "some"),
        (11, {}, None, "some"),
        (10, {}, None, "all"),
        (10, {}, 10, "all"),
        (13, {}, 3, "7"),
        (13, {}, 10, "some"),
        (10, {"max_age": 20 * SECOND}, None, ""),
    ],
)
def test_messages_that_expired_in_the_backup_are_told_beforehand_and_then_counted(max_age, declared, left, count):
    """The backup's messages are from the seconds 1 to 10, and it is second 20. `left` is what the upload held."""
    one = restoration(stream(), backup(stream(max_age=max_age * SECOND)), config=declared)
    uploaded = left and account(stream(holds=span(1, left)))
    one = replace(one, live=replace(one.live, now=epoch_nanoseconds(stamp(20))), uploaded=uploaded)
    told = [warning.partition(", since")[0] for warning in restore_costs.warnings(one)]
    assert told == ([f"hub/A/ALL drops {count} of the backup's 10 messages"] if count else [])


@pytest.mark.parametrize(
    ("link", "dropped"),
    [
        (incoming(3, holds=span(15, 20)), "11 messages (4-14)"),
        (incoming(0, holds=span(2, 20)), "1 message (1-1)"),
        (incoming(3, holds=span(15, 20), copy=stream(mirror=INTO.source)), "4 messages (11-14)"),
        (
            incoming(3, holds=span(6, 20), link=replace(INTO, source={"filter_subject": "in.x"})),
            "up to 2 messages (4-5)",
        ),
        (incoming(14, holds=span(15, 20)), ""),
        (incoming(16, holds=span(15, 20)), ""),
        (incoming(None, holds=span(15, 20)), ""),
        (replace(incoming(0), ends=replace(incoming().ends, origin=None)), ""),
    ],
)
def test_what_an_origin_has_dropped_since_the_backup_is_counted(link, dropped):
    said = f"links.in: hub/A/IN has dropped {dropped} that the backup of hub/A/ALL lacks. They are lost for good."
    assert list(restore_costs.dropped_by_origins(restoration(), [link])) == ([said] if dropped else [])


def test_the_warnings_count_from_a_backup_that_ends_at_an_odd_sequence():
    one = restoration(stream(holds=span(1, 16)), backup(stream(holds=span(1, 9))), outgoing=[outgoing(13)])
    assert restore_costs.warnings(one) == [STAY.replace("11", "10").format(13), LOST.format("3 messages (14-16)", "")]


def test_a_stream_that_a_killed_restore_has_saved_and_deleted_is_not_called_lost():
    old = {"last_seq": 15, "messages": 15, "same_to": 10}
    noted = {"kind": work.RESTORE, "life": stamp(0), "saved": "backups/ALL.deleted-1", "old": old}
    (warning,) = restore_costs.warnings(restoration(None, noted=noted))
    assert warning.endswith("They stay only in the saved copy of the old stream.")
