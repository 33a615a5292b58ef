import numpy as np
import pytest
from scipy.special import softmax

from mnemogym.errors import UsageError

HOME, WIN, NAN = [8], 9, np.nan
SETTINGS = {
    "planning_weight": 0.5,
    "learning_rate": 0.5,
    "trace_decay": 0.5,
    "stickiness": 0.1,
    "response_stickiness": 0.2,
    "temperature": 0.5,
}


def after_a_win(by_hand, **settings):
    """Ship 1, on the right, has flown to planet 1, where alien 1 paid.

    So that alien is worth 0.5 and the ship 0.25, and ship 1 seems to belong with planet 1.
    """
    agent = by_hand("two-step", "Classic-TwoStep-v0", **SETTINGS | settings)
    assert agent.step(HOME, (0, 1), 1, [3], start=True)[0].tolist() == [0.5, 0.5]
    p, columns = agent.step([3], (7, 6), 0, [7, WIN])
    assert p.tolist() == [0.5, 0.5]
    assert columns["surprise"] == pytest.approx(np.log(2))
    return agent


def test_a_win_and_then_a_loss_after_a_rare_flight(by_hand):
    agent = after_a_win(by_hand)
    # The plans are worth 0.15 and 0.35. Ship 1 is on the left, and ship 0 on the repeated side.
    p, columns = agent.step(HOME, (1, 0), 1, [3], start=True)
    assert p == pytest.approx(softmax([2 * (0.3 + 0.1), 2 * (0.075 + 0.2)]))
    assert list(columns.values()) == pytest.approx([0.075, 0.15, 0, NAN, NAN, 0], nan_ok=True)

    p, columns = agent.step([3], (6, 7), 1, [7])
    assert p == pytest.approx([0.26894, 0.73106], abs=1e-5)
    assert columns == pytest.approx(
        {
            "value": 0.5,
            "model_based_value": NAN,
            "model_free_value": NAN,
            "ship_prediction_error": 0.5,
            "prediction_error": -0.5,
            "surprise": -np.log(0.3),
        },
        nan_ok=True,
    )
    # The flights now cancel, so both plans are worth 0.125. Ship 0 has 0.5 * (0.5 - 0.5 * 0.5).
    p, _ = agent.step(HOME, (0, 1), 0, [2], start=True)
    assert p == pytest.approx(softmax([2 * (0.125 + 0.1), 2 * (0.1875 + 0.2)]))
    assert agent.step([2], (4, 5))[0].tolist() == [0.5, 0.5]  # the other planet's aliens


@pytest.mark.parametrize(("weight", "values"), [(0, [0.375, 0.25]), (1, [0.225, 0.525])])
def test_only_planning_credits_the_other_ship_after_a_rare_win(by_hand, weight, values):
    agent = after_a_win(by_hand, planning_weight=weight, stickiness=0, response_stickiness=0)
    agent.step(HOME, (0, 1), 0, [2], start=True)
    agent.step([2], (4, 5), 0, [4])
    agent.step(HOME, (0, 1), 0, [3], start=True)
    agent.step([3], (6, 7), 1, [7, WIN])
    # The alien is worth 0.75. Ship 0 has learnt 0.5 * (0.5 + 0.5 * 0.5), and ship 1 keeps 0.25.
    assert agent.step(HOME, (0, 1), start=True)[0] == pytest.approx(softmax(2 * np.array(values)))


@pytest.mark.parametrize("missed", ["ship", "alien"])
def test_a_trial_with_a_missed_response_is_skipped_whole(by_hand, missed):
    agent = after_a_win(by_hand)
    before, _ = agent.step(HOME, (0, 1), 0, None if missed == "ship" else [3], start=True)
    _, columns = agent.step() if missed == "ship" else agent.step([3], (7, 6))
    assert np.isnan(columns["prediction_error"])
    assert np.isnan(columns["surprise"]) == (missed == "ship")
    assert agent.step(HOME, (0, 1), start=True)[0].tolist() == before.tolist()


def test_a_trial_that_starts_away_from_home_is_refused(by_hand):
    with pytest.raises(UsageError, match="Use it on Classic-TwoStep-v0"):
        after_a_win(by_hand).step([2], (4, 5), start=True)
