"""Members that replay one person share a laid-out session, and meet what they would meet alone."""

import numpy as np
import pytest

from mnemogym.envs.card_sort import CardSort
from mnemogym.envs.memory_load import MemoryLoad
from mnemogym.envs.sessions import Sessions, lay_out
from mnemogym.envs.two_step import TwoStep


@pytest.mark.parametrize(
    "paradigm",
    [
        TwoStep(trials=12),
        MemoryLoad(set_sizes=[2, 3]),
        CardSort(criterion=1, n_rules=4, n_cards=30),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_shared_replay_equals_separate_ones(paradigm):
    rng, people = np.random.default_rng(0), []
    for unplayed in (0, 4, 7):
        schedule = paradigm.draw(rng)
        actions = rng.integers(-1, paradigm.task().n_options, paradigm.n_steps() - unplayed)
        actions = actions[: len(lay_out(paradigm, schedule, actions))]
        people.append((schedule, np.where(actions < 0, np.nan, actions)))
    schedules, actions = zip(*(people[i] for i in rng.permutation(15) % 3), strict=True)
    alone = Sessions.of(paradigm, schedules, [len(own) for own in actions])
    shared = Sessions.recorded(paradigm, schedules, actions)
    assert type(shared) is Sessions and not shared.forks
    while not alone.over:
        taken = np.array([own[alone.t] if alone.t < len(own) else 0 for own in actions])
        taken = np.nan_to_num(taken, nan=-1).astype(int) * alone.asked()
        assert shared.asked().tolist() == alone.asked().tolist()
        assert shared.advance(taken).tolist() == alone.advance(taken).tolist()
        for key, values in alone.observe().items():
            np.testing.assert_array_equal(shared.observe()[key], values, key, strict=True)
    assert shared.over and shared.lengths.tolist() == alone.lengths.tolist()
    for key, values in alone.history().items():
        np.testing.assert_array_equal(shared.history()[key], values, key)
