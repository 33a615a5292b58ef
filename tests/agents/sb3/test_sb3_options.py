"""The Stable-Baselines3 agents on three options, in sessions that end at different times."""

import numpy as np
import pytest
import torch

from mnemogym.agents.sb3.policy import _sample
from mnemogym.agents.sb3.relational import RelationalExtractor, build_memory
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.vector import SessionVectorEnv
from mnemogym.errors import UsageError
from mnemogym.interface import Setup
from mnemogym.wrappers import History

STOCK = ["sb3-a2c", "sb3-ppo", "sb3-recurrent-ppo"]
RELATIONAL = "sb3-relational-ppo"


def test_training_samples_every_action_at_its_probability():
    torch.manual_seed(0)
    log_p = torch.tensor([0.1, 0.2, 0.0, 0.4, 0.3]).log().expand(20_000, -1)
    shares = _sample(log_p, deterministic=False).bincount() / 20_000
    assert shares.tolist() == pytest.approx([0.1, 0.2, 0, 0.4, 0.3], abs=0.01)
    assert _sample(log_p, deterministic=True).unique().tolist() == [3]


@pytest.mark.parametrize("agent", STOCK)
def test_it_learns_fixed_roles_and_plays_them_when_loaded(prepare, to_criterion, agent):
    paradigm = to_criterion(goal="match", shuffle_roles=False, trials=20, criterion=4)
    job = prepare(agent, paradigm, 4800, n_envs=16, n_steps=5, learning_rate=0.005, history=1)
    weights = job.train()[4800]
    assert job.curves["held_out/accuracy_test"][-1][1] > 0.8
    rngs = np.random.default_rng(0).spawn(8)
    cohort = job.model.build([job.config] * 8, Setup(paradigm.task(), rngs, weights))
    sessions = Sessions.of(paradigm, [paradigm.draw(rng) for rng in rngs])
    right = sessions.info()["correct_action"]
    assert set(right) == {0, 2} and (cohort.act(sessions.observe()).argmax(1) == right).all()


def test_the_relational_policy_learns_roles_that_are_redrawn(prepare, to_criterion):
    paradigm = to_criterion(goal="match", trials=20, criterion=8)
    job = prepare(RELATIONAL, paradigm, 6400, n_envs=16, n_steps=10, history=10)
    job.train()
    assert job.curves["held_out/accuracy_test"][-1][1] > 0.6


@pytest.mark.parametrize("agent", [*STOCK, RELATIONAL])
def test_resuming_among_sessions_of_different_ages_is_exact(prepare, to_criterion, agent):
    arguments = agent, to_criterion(trials=25, criterion=2), 256
    unbroken = prepare(*arguments, checkpoints=2).train()
    assert len(set(unbroken[128]["ages"])) > 1 and unbroken[128]["sessions"].max() > 2
    resumed = prepare(*arguments, checkpoints=2, resume=(128, unbroken[128])).train()
    for name, values in unbroken[256].items():
        np.testing.assert_array_equal(resumed[256][name], values, name)


@torch.no_grad()
def test_reordering_the_options_reorders_the_relational_preferences(to_criterion):
    torch.manual_seed(0)
    envs = History(SessionVectorEnv(to_criterion(choices=4), 3), 8)
    envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(7, 3)):
        seen = {key: torch.tensor(values) for key, values in envs.step(actions)[0].items()}
    extractor, order = RelationalExtractor(envs.single_observation_space), [2, 0, 3, 1]
    moved = seen | {f"option_{i}": seen[f"option_{j}"] for i, j in enumerate(order)}
    plain, reordered = extractor(seen), extractor(moved)
    scores = torch.nn.functional.pad(plain[:, :3], (1, 0))[:, order]
    assert scores.std() > 1e-3
    torch.testing.assert_close(reordered[:, :3], scores[:, 1:] - scores[:, :1])
    torch.testing.assert_close(reordered[:, 3], plain[:, 3])


def test_a_memory_module_that_reads_two_of_three_options_is_refused():
    class Pair(torch.nn.Module):
        def __init__(self, stimulus_size, option_size):
            super().__init__()

        def forward(self, window):
            return window.options[:, :2]

    with pytest.raises(UsageError, match=r"Return \(3, 5, n\)"):
        build_memory(Pair, 4, 4, 5)
