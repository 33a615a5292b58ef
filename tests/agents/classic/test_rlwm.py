import numpy as np
import pytest
from scipy.special import softmax

from mnemogym.errors import UsageError

A, B, C, D, E = 7, 2, 30, 11, 12
KEYS, RIGHT = (0, 1, 2), 3
SETTINGS = {
    "capacity": 2,
    "reliance": 0.9,
    "decay": 0.5,
    "learning_rate": 0.3,
    "loss_weight": 0.5,
    "stickiness": 0.1,
    "temperature": 0.5,
}


def mixed(memory, slow, weight=0.6):
    fast, slow = softmax(2 * np.array(memory)), softmax(2 * np.array(slow))
    return pytest.approx(weight * fast + (1 - weight) * slow)


def after_two_trials(by_hand, **settings):
    """A is answered rightly with key 1, and then B wrongly with key 0."""
    agent = by_hand("rlwm", "Classic-RLWM-v0", **SETTINGS | settings)
    agent.step([A, B, C], start=True)
    return agent, agent.step([A], KEYS, 1, [1, RIGHT]), agent.step([B], KEYS, 0, [0])


def test_a_right_and_a_wrong_answer(by_hand):
    agent, first, second = after_two_trials(by_hand)
    assert first[0] == pytest.approx([1 / 3] * 3)
    assert second[0] == pytest.approx([0.31042, 0.37915, 0.31042], abs=1e-5)  # stickiness alone
    # W[A, 1] went to 1 and faded to 2/3. H[A, 1] rose by 0.3 * 2/3. Key 0 was the last.
    p, columns = agent.step([A], KEYS, 1, [1, RIGHT])
    assert p == mixed([0.1, 1 / 3, 0], [0.1, 0.2, 0])
    assert columns == pytest.approx(
        {
            "wm_weight": 0.9 * 2 / 3,
            "wm_value": 2 / 3,
            "slow_value": 1 / 3 + 0.2,
            "wm_prediction_error": 0.5,  # it fades to 1/2 first
            "slow_prediction_error": 2 / 3 - 0.2,
        }
    )
    # W[B, 0] halved to 1/6 and faded to 1/4. The habit grew, by 0.15 * 2/3, despite the error.
    assert agent.step([B], KEYS)[0] == mixed([-1 / 12, 0.1, 0], [0.1, 0.1, 0])


def test_reinforcement_learning_weakens_a_wrong_key(by_hand):
    agent, _, second = after_two_trials(by_hand, slow_system="rl")
    assert second[1]["slow_prediction_error"] == pytest.approx(-1 / 3)
    assert agent.step([B], KEYS)[0] == mixed([0.1 - 1 / 6, 0, 0], [0.1 - 0.05, 0, 0])


def test_a_missed_response_changes_nothing(by_hand):
    agent, *_ = after_two_trials(by_hand)
    agent.step([C], KEYS, 2, [2])
    before, columns = agent.step([A], KEYS)
    assert np.isnan([columns["wm_value"], columns["slow_prediction_error"]]).all()
    assert agent.step([A], KEYS)[0].tolist() == before.tolist()


def test_a_new_block_starts_afresh_with_its_own_weight(by_hand):
    agent, *_ = after_two_trials(by_hand, capacity=2.5)
    assert agent.step([D, E], start=True)[1]["wm_weight"] == pytest.approx(0.9)
    assert agent.step([D], KEYS)[0] == pytest.approx([1 / 3] * 3)
    assert agent.step([E], KEYS)[0] == pytest.approx([1 / 3] * 3)
    assert agent.step(range(40, 50), start=True)[1]["wm_weight"] == pytest.approx(0.9 / 4)
    assert agent.step([49], KEYS)[0] == pytest.approx([1 / 3] * 3)


def test_a_picture_that_no_block_opened_with_is_refused(by_hand):
    agent, *_ = after_two_trials(by_hand)
    with pytest.raises(UsageError, match="blocks that open by showing all their pictures"):
        agent.step([D], KEYS)
