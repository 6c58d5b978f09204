"""How long verification waits for a link that has no final verdict."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.patience import Patience, Undecided

FAILING = Undecided({"one"}, timeout=60, would_fail=True, has_backlog=False)
CATCHING_UP = Undecided({"one"}, timeout=60, would_fail=False, has_backlog=True)


def after_a_backlog(leaf, until):
    patience = Patience()
    patience.note_backlog([leaf], until)
    return patience


def test_a_failing_link_gets_its_timeout_again_after_a_backlog_on_its_own_leaf():
    assert after_a_backlog("one", 50).keeps_watching([FAILING], 109) == [True]
    assert after_a_backlog("one", 50).keeps_watching([FAILING], 110) == [False]
    assert after_a_backlog("two", 50).keeps_watching([FAILING], 60) == [False]


def test_a_backlog_that_never_ends_is_waited_for_five_timeouts():
    assert after_a_backlog("one", 299).keeps_watching([FAILING, CATCHING_UP], 299) == [True, True]
    assert after_a_backlog("one", 300).keeps_watching([FAILING, CATCHING_UP], 300) == [False, False]


def test_a_link_with_a_backlog_gets_no_more_time_for_itself():
    assert after_a_backlog("one", 60).keeps_watching([CATCHING_UP], 60) == [False]
