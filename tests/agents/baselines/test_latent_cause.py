import numpy as np
import pytest

from mnemogym.agents.baselines.latent_cause import MODEL
from mnemogym.envs import make_paradigm
from mnemogym.errors import UsageError

ENV = "EGO-Beukers-v0"
SHORT = {"curriculum": "short=A6 B6 I8", "test_stories": 10}


def moves(*pairs):
    """Return a story in which each move is asked about, with 5 and 6 as the options."""
    states, following = zip(*pairs, strict=True)
    rows = len(pairs)
    return {
        "story": [0] * rows,
        "state": states,
        "next_state": following,
        "left": [5] * rows,
        "right": [6] * rows,
    }


def test_predictions_follow_the_counts_by_hand(watch):
    settings = {"smoothing": 0.5, "temperature": 0.25, "skipped_move": -1}
    run = watch(MODEL, ENV, [0], settings=settings, schedule=moves((3, 6), (3, 6), (3, 6)))
    # After n sightings P(6) - P(5) is n / (n + 1), and the log-odds are four times that.
    expected = 1 / (1 + np.exp(-4 * np.array([0, 1 / 2, 2 / 3])))
    np.testing.assert_allclose(run.p_action_1[0], expected, rtol=1e-6)


@pytest.mark.parametrize(("concentration", "cause"), [(0.9, 0), (1.1, 1)])
def test_a_surprise_opens_a_cause_when_its_posterior_is_greater(watch, concentration, cause):
    settings = {"smoothing": 0.5, "stickiness": 1, "concentration_sd": 0, "skipped_move": -1}
    schedule = moves((3, 6), (3, 6), (3, 6), (3, 5))
    run = watch(MODEL, ENV, [0], None, settings | {"concentration": concentration}, schedule)
    # The old cause scores (3 + 1) * .5 / 4, and a fresh one alpha * .5. They tie at alpha = 1.
    assert run.cause[0].tolist() == [0, 0, 0, cause]


def test_the_skipped_move_teaches_nothing(watch):
    run = watch(MODEL, ENV, [0], schedule=moves((0, 1), (3, 6), (3, 6), (3, 6)))
    assert run.p_action_1[0, 2] == 0.5
    assert run.p_action_1[0, 3] > 0.8


def test_there_is_room_for_any_number_of_causes(watch):
    run = watch(MODEL, ENV, [0], settings={"concentration": 1e6}, **SHORT)
    assert run.cause.max() == 30 * 3 - 1  # one for each counted move


def test_blocks_help_as_they_help_people(watch):
    accuracy = {}
    for condition in ("blocked", "interleaved"):
        run = watch(MODEL, ENV, range(100), condition=condition)
        accuracy[condition] = np.nanmean(run.p_correct[run.phase == "test"])
    # Beukers et al. (2024) fitted it to people, who score .89 and .61.
    assert accuracy == pytest.approx({"blocked": 0.89, "interleaved": 0.61}, abs=0.07)


def test_a_participant_does_not_depend_on_the_rest_of_the_cohort(watch):
    alone = watch(MODEL, ENV, [4], **SHORT)
    among = watch(MODEL, ENV, [2, 4], settings=[{"concentration": 100}, {}], **SHORT)
    np.testing.assert_array_equal(alone.p_action_1[0], among.p_action_1[1])


def test_a_task_without_moves_between_states_is_refused():
    with pytest.raises(UsageError, match="one-hot states"):
        MODEL.check(MODEL.config(), make_paradigm("EGO-Flesch-v0", {}).task())
