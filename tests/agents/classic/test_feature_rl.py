import numpy as np
import pytest
from scipy.special import softmax

FIRST = ([0, 3, 6], [1, 4, 7], [2, 5, 8])
SECOND = ([0, 3, 7], [1, 5, 6], [2, 4, 8])
WIN = 9


@pytest.fixture
def agent(by_hand):
    """The card 0, 3, 6 has paid, so each of those weighs 0.25."""
    settings = {"learning_rate": 0.25, "decay": 0.6, "temperature": 0.5}
    agent = by_hand("feature-rl", "Classic-HiddenFeature-v0", **settings)
    assert agent.step((), FIRST, 0, [*FIRST[0], WIN], start=True)[0] == pytest.approx([1 / 3] * 3)
    return agent


def test_chosen_features_learn_and_the_others_decay(agent):
    p, columns = agent.step((), SECOND, 1, SECOND[1])
    assert p == pytest.approx([0.50648, 0.30720, 0.18632], abs=1e-5)  # e, root e and 1
    # The card was worth 0.25 and paid nothing: its features lose 1/16. Features 0 and 3 keep 40%.
    weights = [0.1, -0.0625, 0, 0.1, 0, -0.0625, 0.1875, 0, 0]
    expected = {f"weight_{i}": weight for i, weight in enumerate(weights)}
    assert columns == pytest.approx(expected | {"value": 0.25, "prediction_error": -0.25})
    assert agent.step((), FIRST)[0] == pytest.approx(softmax([0.775, -0.125, -0.125]))


def test_a_missed_response_changes_nothing(agent):
    before, columns = agent.step((), SECOND)
    assert np.isnan([columns["value"], columns["prediction_error"]]).all()
    assert agent.step((), SECOND)[0].tolist() == before.tolist()


def test_the_weights_start_again_after_practice(agent):
    assert agent.step((), SECOND, start=True)[0] == pytest.approx([1 / 3] * 3)
