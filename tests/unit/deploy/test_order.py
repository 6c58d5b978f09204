"""Which steps a run takes, and in what order."""

from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import order

ON_HOSTS = frozenset(step.name for step in order.STEPS if step.on_hosts) - {*order.FOR_MEMBERS, "measure_disks"}
LOOK = "prepare glance recognise inspect survey render stage"
ROLL_OUT = "review reload reconnect restart start_again roll conclude"


def state_of(name, without=(), **changes):
    """A run in which some host has something to do in every step."""
    return order.RunState(frozenset(order.PARTS[name]) - set(without), **{"host_steps": ON_HOSTS, **changes})


def walk(state):
    """The steps from here to the end, or to the approval."""
    names = []
    while state.last_step != "approve" or not names:
        if not (step := order.next_step(state)):
            break
        names.append(step.name)
        state = replace(state, last_step=step.name, needs_another_pass=False)
    return " ".join(names)


WHOLE_RUNS = {
    "deploy": f"install {LOOK} {ROLL_OUT} jetstream sum_up verify",
    "plan": f"{LOOK} review jetstream sum_up",
    "upgrade": f"{LOOK} preflight verify",
    "restore": "restore jetstream sum_up verify",
    "backup": "backup",
    "checkpoint": "checkpoint",
    "cleanup": "cleanup",
    "rebalance": "rebalance",
    "nats_server": f"{LOOK} {ROLL_OUT} sum_up",
    "nats_jetstream": "jetstream sum_up",
    "nats_verify": "verify",
}


@pytest.mark.parametrize("name", order.PARTS)
def test_each_playbook_and_role_takes_its_own_steps(name):
    assert walk(state_of(name, is_planning=name == "plan")) == WHOLE_RUNS[name]


@pytest.mark.parametrize(
    ("without", "steps"),
    [
        (["nats_install"], f"{LOOK} {ROLL_OUT} jetstream sum_up verify"),
        (["nats_server"], "install jetstream sum_up verify"),
        (["nats_jetstream"], f"install {LOOK} {ROLL_OUT} sum_up verify"),
        (["nats_verify"], f"install {LOOK} {ROLL_OUT} jetstream sum_up"),
        (order.TAGS, "sum_up"),
    ],
)
def test_a_tag_leaves_out_its_own_steps_and_never_the_summary(without, steps):
    assert walk(state_of("deploy", without)) == steps


@pytest.mark.parametrize(
    ("host_steps", "steps"),
    [
        ("", "prepare survey render"),
        ("glance", "prepare glance recognise survey render"),
        ("glance stage restart", "prepare glance recognise survey render stage review restart conclude"),
    ],
)
def test_a_step_in_which_no_host_has_work_is_left_out(host_steps, steps):
    assert walk(state_of("nats_server", host_steps=frozenset(host_steps.split()))) == f"{steps} sum_up"


def test_a_plan_with_diffs_goes_through_the_hosts_steps():
    assert walk(state_of("plan", is_planning=True, shows_diffs=True)) == f"{LOOK} {ROLL_OUT} jetstream sum_up"


def test_an_approved_deploy_installs_nothing_until_its_plan_is_approved_and_then_starts_over():
    assert walk(state_of("deploy", is_planning=True, awaits_approval=True)) == f"{LOOK} review jetstream approve"
    assert walk(state_of("deploy", last_step="approve")) == WHOLE_RUNS["deploy"]


def test_jwts_are_pushed_after_the_review_and_before_any_server_changes():
    assert "review push reload" in walk(state_of("deploy", has_jwts_to_push=True))
    assert "render push jetstream" in walk(state_of("deploy", has_jwts_to_push=True, host_steps=frozenset()))


def test_members_change_after_the_review_and_before_the_nodes_that_stay_lose_their_routes():
    assert "review push members reload" in walk(state_of("deploy", has_members_to_change=True, has_jwts_to_push=True))


@pytest.mark.parametrize("asked", order.FOR_MEMBERS)
def test_the_controller_goes_on_with_the_members_after_each_step_that_it_has_asked_of_a_host(asked):
    state = state_of("deploy", has_members_to_change=True, host_steps=ON_HOSTS | {asked})
    assert order.next_step(replace(state, last_step="members")).name == asked
    assert order.next_step(replace(state, last_step=asked)).name == "members"


def test_verify_goes_to_the_hosts_only_for_their_disks():
    state = state_of("nats_verify", lacks_disks=True, host_steps=frozenset(["measure_disks"]))
    assert walk(state) == "ask_for_disks measure_disks verify"


def test_an_upgrades_preflight_pushes_no_jwts():
    assert walk(state_of("upgrade", has_jwts_to_push=True)) == WHOLE_RUNS["upgrade"]


@pytest.mark.parametrize(
    ("name", "changes", "steps"),
    [
        ("plan", {"last_step": "render", "is_planning": True}, "sum_up"),
        ("deploy", {"last_step": "render", "is_planning": True, "awaits_approval": True}, "approve"),
        ("upgrade", {"last_step": "preflight"}, ""),
    ],
)
def test_after_a_refusal_only_the_outcome_is_shown(name, changes, steps):
    assert walk(state_of(name, is_cut_short=True, **changes)) == steps


def test_once_a_host_is_overtaken_leaves_still_reconnect_but_nothing_restarts():
    assert walk(state_of("nats_server", last_step="reload", is_overtaken=True)) == "reconnect conclude sum_up"


@pytest.mark.parametrize(("after", "streams"), [("conclude", "jetstream "), ("jetstream", "")])
def test_another_pass_installs_nothing_and_builds_the_streams_only_once(after, streams):
    state = state_of("deploy", last_step=after, needs_another_pass=True, has_built_streams=after == "jetstream")
    assert walk(state) == f"{LOOK} {ROLL_OUT} {streams}sum_up verify"


@pytest.mark.parametrize(
    ("state", "for_real"),
    [
        (state_of("deploy"), WHOLE_RUNS["deploy"]),
        (state_of("plan", is_planning=True, shows_diffs=True), "sum_up"),
        (state_of("deploy", is_planning=True, awaits_approval=True), "approve"),
        (state_of("upgrade"), "verify"),
    ],
)
def test_a_plan_and_a_preflight_change_no_server_and_no_stream(state, for_real):
    steps = {step.name: step for step in order.STEPS}
    taken = [name for name in walk(state).split() if not order.is_only_worked_out(steps[name], state)]
    assert taken == for_real.split()
