import numpy as np
import pytest

from mnemogym.agents.baselines.tabular import HYBRID, MODEL_BASED, MODEL_FREE, SUCCESSOR
from mnemogym.envs import make_paradigm
from mnemogym.errors import UsageError

ENV = "EGO-Momennejad-v0"
# The move 0 -> 2 twice, where state 2 pays 10, and then a choice between states 1 and 0.
TWO_MOVES = {
    "phase": ["learning"] * 4 + ["test"],
    "state": [0, 2, 0, 2, -1],
    "next_state": [2, -1, 2, -1, -1],
    "payoff": [0, 10, 0, 10, 0],
    "left": [-1, -1, -1, -1, 1],
    "right": [-1, -1, -1, -1, 0],
    "better": [-1, -1, -1, -1, 0],
}


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (MODEL_FREE, 0.25),  # V(2) was .5 when state 0 was last updated
        (MODEL_BASED, 0.75 * 0.75),  # T(0, 2) and R(2) are both .75
        (SUCCESSOR, 0.75 * 0.75),  # and so is M(0, 2)
    ],
)
def test_two_moves_by_hand(watch, model, value):
    run = watch(model, ENV, [0], schedule=TWO_MOVES)
    assert run.preference[0].tolist() == pytest.approx([0, 0, 0, 0, value])
    assert run.p_action_1[0, -1] == pytest.approx(1 / (1 + np.exp(-value / 0.45)))


@pytest.mark.parametrize(
    ("model", "scores"),
    [
        (MODEL_FREE, [0, 0, 0]),
        (MODEL_BASED, [1, 1, 0]),
        (SUCCESSOR, [1, 0, 0]),
        (HYBRID, [1, 0.87, 0]),
    ],
)
def test_each_model_revalues_as_its_theory_says(watch, model, scores):
    for condition, score in zip(("reward", "transition", "control"), scores, strict=True):
        run = watch(model, ENV, range(20), condition=condition)
        towards_first_best = (2 * run.correct_action[:, [60]] - 1) * run.preference[:, [60, -1]]
        before, after = towards_first_best.mean(axis=0)
        assert before == pytest.approx(0.9, abs=0.06)
        assert (before - after) / 1.8 == pytest.approx(score, abs=0.05)


def test_only_a_planner_that_picks_doors_revalues_its_policy(watch):
    def final(**settings):
        run = watch(MODEL_BASED, ENV, range(40), "experiment-2", settings, condition="policy")
        return run.p_correct[:, -1].mean()

    assert final() == 1
    assert final(doors=0) < 0.5


def test_a_planner_forgets_a_door_that_has_moved(watch):
    run = watch(MODEL_BASED, ENV, range(20), "experiment-2", condition="transition")
    assert (run.p_correct[run.asked] == 1).all()


def test_mixing_choices_gives_each_system_its_share(watch):
    settings = {"mix": "choices", "temperature": 0, "planning_weight": 0.6, "flip_rate": 0.1}
    run = watch(HYBRID, ENV, range(5), settings=settings, condition="transition")
    # At the end the planner is right and the successor learner wrong.
    np.testing.assert_allclose(run.p_correct[:, -1], 0.6 * 0.9 + 0.4 * 0.1)


def test_each_participant_has_their_own_settings(watch):
    own = [{"learning_rate": 0.5}, {"learning_rate": 1}]
    run = watch(HYBRID, ENV, [0, 1], settings=own, schedule=TWO_MOVES)
    assert run.preference[:, -1].tolist() == pytest.approx([0.5625, 1])


@pytest.mark.parametrize("env", ["EGO-Beukers-v0", "EpisodicPolicy-DuncanShohamy-v0"])
def test_a_task_without_states_and_payoffs_is_refused(env):
    with pytest.raises(UsageError, match="EGO-Momennejad-v0"):
        HYBRID.check(HYBRID.config(), make_paradigm(env, {}).task())
