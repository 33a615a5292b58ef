from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

import mnemogym  # noqa: F401
from mnemogym.envs.momennejad import Momennejad
from mnemogym.errors import UsageError


def draw(seed=0, **options):
    return Momennejad(**options).draw(np.random.default_rng(seed))


def trajectories(schedule, phase, first_number=0):
    """Count a phase's trajectories, as (states..., total payoff)."""
    found, states, total = Counter(), [], 0
    for step in np.flatnonzero(schedule["phase"] == phase):
        states.append(schedule["state"][step] + first_number)
        total += schedule["payoff"][step]
        if schedule["next_state"][step] < 0:
            found[(*states, total)] += 1
            states, total = [], 0
    return found


@pytest.mark.parametrize(
    ("condition", "relearning"),
    [
        ("reward", {(3, 5, 1), (4, 6, 10)}),
        ("transition", {(3, 6, 1), (4, 5, 10)}),
        ("control", {(3, 5, 10), (4, 6, 1)}),
    ],
)
def test_experiment_1_shows_the_trajectories_of_the_paper(condition, relearning):
    schedule = draw(condition=condition, shuffle_roles=False)
    before, after = (trajectories(schedule, phase, 1) for phase in ("learning", "relearning"))
    assert (set(before), before.total()) == ({(1, 3, 5, 10), (2, 4, 6, 1)}, 20)
    assert (set(after), after.total()) == (relearning, 20)
    assert np.flatnonzero(schedule["left"] >= 0).tolist() == [60, 101]


def test_experiment_2_favours_the_better_doors_and_then_shows_ends_alone():
    schedule = draw(experiment=2, condition="policy", shuffle_roles=False)
    learning = {(0, 2, 4, 30): 9, (0, 2, 6, 15): 3, (1, 3, 6, 15): 9, (1, 3, 5, 0): 3}
    assert trajectories(schedule, "learning") == learning
    assert trajectories(schedule, "relearning") == {(4, 30): 4, (5, 45): 4, (6, 15): 4}


@pytest.mark.parametrize(
    ("experiment", "condition"),
    [(e, c) for e in (1, 2) for c in Momennejad(experiment=e).conditions()],
)
def test_a_planner_that_reads_only_observations_is_paid_at_both_probes(experiment, condition):
    env = gym.make("EGO-Momennejad-v0", experiment=experiment, condition=condition)
    for seed in range(5):
        observation, _ = env.reset(seed=seed)
        payoffs, successors, total, done = {}, {}, 0, False

        def worth(state, payoffs=payoffs, successors=successors):
            doors = successors.get(state, [])[-experiment:]  # one a state, or two
            return payoffs[state] + max(map(worth, doors), default=0)

        while not done:
            action = 0
            if observation["asked"]:
                action = np.argmax([worth(observation[f"option_{i}"].argmax()) for i in (0, 1)])
            after, reward, done, _, _ = env.step(action)
            if after["feedback_shown"]:
                state, following = observation["stimulus"].argmax(), after["feedback"][:-1]
                payoffs[state] = after["feedback"][-1]
                if following.any():
                    others = [s for s in successors.get(state, []) if s != following.argmax()]
                    successors[state] = [*others, following.argmax()]
            observation, total = after, total + reward
        assert total == 2


def test_a_probe_shows_nothing_but_its_options():
    script = Momennejad().script(draw())
    for key in ("stimulus", "feedback", "feedback_shown", "start"):
        assert not script.seen[key][[60, 101]].any()
    assert np.flatnonzero(script.seen["start"]).tolist() == [*range(0, 60, 3), *range(61, 101, 2)]


def test_neither_the_better_state_nor_its_side_can_be_memorised():
    schedules = [draw(seed) for seed in range(100)]
    assert {schedule["better"][-1] for schedule in schedules} == set(range(6))
    assert 35 < sum(schedule["better"][-1] == schedule["left"][-1] for schedule in schedules) < 65


def test_policy_revaluation_belongs_to_experiment_2():
    with pytest.raises(UsageError, match="reward, transition, control"):
        Momennejad(condition="policy")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("better", 5, "name one of them"),
        ("right", -1, "two starts"),
        ("payoff", 11, "experiment=2"),
    ],
)
def test_an_impossible_schedule_is_refused(column, value, message):
    schedule = draw(shuffle_roles=False)
    schedule[column][60] = value
    with pytest.raises(UsageError, match=message):
        Momennejad().checked(schedule)


@pytest.mark.parametrize(
    ("condition", "relearnt"),
    [
        ("reward", {(2, 4, 6, 8, 1), (3, 5, 7, 9, 10)}),
        ("transition", {(2, 4, 6, 9, 1), (3, 5, 7, 8, 10)}),
        ("control", {(2, 4, 6, 8, 10), (3, 5, 7, 9, 1)}),
    ],
)
def test_longer_chains_change_only_at_their_ends(condition, relearnt):
    paradigm = Momennejad(chain_length=5, condition=condition)
    drawn = paradigm.checked(paradigm.draw(np.random.default_rng(0)))
    learnt = {(0, 2, 4, 6, 8, 10), (1, 3, 5, 7, 9, 1)}
    for phase, expected in (("learning", learnt), ("relearning", relearnt)):
        roles, paid = (
            drawn[k][drawn["phase"] == phase].reshape(20, -1) for k in ("role", "payoff")
        )
        assert set(map(tuple, np.column_stack([roles, paid.sum(axis=1)]).tolist())) == expected
