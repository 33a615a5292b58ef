from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from mnemogym.agents.sparsity import MODEL, kernel, network
from mnemogym.agents.sparsity.cohort import cosines
from mnemogym.agents.sparsity.config import SparsityConfig
from mnemogym.agents.sparsity.network import PairNetwork
from mnemogym.agents.sparsity.training import Plateau, Trainer, batch_bounds, initial_weights
from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.errors import UsageError
from mnemogym.interface import Setup

TRIADS = "Sparsity-Triads-v0"


def play(env_id, configs, seeds=None, **options):
    """Return the cohort after a session, its P(correct) by step, the steps' info, and its log."""
    paradigm, log = make_paradigm(env_id, options), {}
    seeds = seeds or range(len(configs))
    schedules = [paradigm.draw(np.random.default_rng([seed, 0])) for seed in seeds]
    sessions = Sessions(paradigm, [paradigm.script(schedule) for schedule in schedules])
    rngs = [np.random.default_rng([seed, 1]) for seed in seeds]
    setup = Setup(paradigm.task(), rngs, log=lambda tag, x, _: log.setdefault(tag, []).append(x))
    MODEL.check(configs[0], setup.task)
    cohort, seen, answers = MODEL.build(configs, setup), sessions.observe(), []
    for _ in range(sessions.steps):
        answers.append(cohort.act(seen)[:, 1])
        sessions.advance(actions := np.zeros(len(configs), int))
        cohort.learn(seen, actions, seen := sessions.observe())
    info, right = sessions.history(), np.transpose(answers)
    return cohort, np.where(info["correct_action"] == 1, right, 1 - right), info, log


@pytest.mark.parametrize(
    "settings",
    [
        {"capacity": 6, "alpha": 0},
        {"capacity": 32, "alpha": 1, "penalty": 0.1},
        {"capacity": 256, "alpha": 0.3},
        {"capacity": 45, "embedding": 7, "batch_size": 23, "dropout": 0, "weight_decay": 0.9},
        {"capacity": 130, "embedding": 9, "batch_size": 69, "dropout": 0.9},  # lists of few or none
    ],
)
def test_the_kernel_follows_pytorch_through_both_phases(settings):
    config = SparsityConfig(pretraining_epochs=4, epochs=3, **settings)
    inputs, partners = np.random.default_rng(0).integers(18, size=(2, 70))
    trainers = []
    for backend in (kernel.Network, network.Network):
        rng = np.random.default_rng(1)
        trainers.append(
            Trainer(config, backend(config, initial_weights(config.widths(36), rng), "cpu"), rng)
        )
        trainers[-1].study(inputs, np.eye(36, dtype=np.float32)[partners])
    ours, theirs = trainers
    np.testing.assert_allclose(ours.history.pretraining, theirs.history.pretraining, rtol=1e-4)
    np.testing.assert_allclose(ours.history.training, theirs.history.training, rtol=1e-4)
    for found, expected in zip(ours.network.respond(), theirs.network.respond(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_penalty_by_hand():
    config = SparsityConfig(capacity=2, embedding=1, alpha=0.25, penalty=0.5)
    weights = [np.full(shape, -2, np.float32) for shape in pairwise(config.widths(3))]
    # Widths 3-2-1-1-1-2-3 have 18 weights of -2, 10 biases of 0.01 and 7 gains of 1.
    expected = 0.5 * (0.25 * (36 + 0.1 + 7) + 0.75 * (72 + 0.001 + 7))
    assert PairNetwork(config, weights).penalty().item() == pytest.approx(expected)


def test_the_rate_falls_as_pytorchs_does():
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=0.001)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "min", 0.5, 3, min_lr=1e-4)
    ours = Plateau(0.001, 3, 1e-4)
    for loss in 1 + np.random.default_rng(0).random(60):
        ours.step(loss)
        theirs.step(loss)
        assert ours.rate == optimiser.param_groups[0]["lr"]
    assert ours.rate == 1e-4


def test_batches_are_consecutive_and_never_of_one_pair():
    assert np.diff(batch_bounds(360, 32)).tolist() == [32] * 11 + [8]
    assert np.diff(batch_bounds(65, 32)).tolist() == [32, 33]


def test_cosines_by_hand():
    found = cosines(np.array([[3.0, 4], [4, 3], [0, 0]]))
    np.testing.assert_allclose(found, [[1, 0.96, 0], [0.96, 1, 0], [0, 0, 0]])


def test_similarity_infers_ac_and_retrieval_recalls_the_studied_pairs():
    config = SparsityConfig(capacity=64, alpha=0)
    _, similar, info, log = play(TRIADS, [config] * 3)
    _, retrieved, _, _ = play(TRIADS, [replace(config, choice="retrieval")] * 3)
    inferred = info["pair"] == "AC"
    assert similar[inferred].mean() > 0.9
    assert retrieved[info["asked"] & ~inferred].mean() > 0.9
    assert [len(log[f"{phase}/loss"]) for phase in ("pretraining", "training")] == [100, 125]
    assert log["training/accuracy"][0] < 0.2 < log["training/accuracy"][-1]


def test_the_printed_penalty_silences_the_embedding_or_gives_all_items_one_code():
    config = SparsityConfig(**MODEL.preset(TRIADS, "paper")[1].settings)
    cohort, *_ = play(TRIADS, [config] * 3)
    hidden = cohort.representations(np.tile(np.eye(36), (3, 1, 1)))["hidden"]
    assert all(cosines(z).min() > 0.999 or z.sum(axis=1).max() < 0.01 for z in hidden)


def test_a_participant_does_not_depend_on_the_cohort():
    config = SparsityConfig(epochs=5, temperature=0.1)
    _, together, *_ = play(TRIADS, [replace(config, alpha=0.9), config], seeds=[4, 5])
    _, alone, *_ = play(TRIADS, [config], seeds=[5])
    np.testing.assert_array_equal(together[1], alone[0])


def test_between_questions_it_makes_one_pass_over_the_new_pairs(monkeypatch):
    passes, train = [], kernel.Network.train

    def spy(own, epoch, *rest):
        passes.append(epoch.inputs.tolist())
        return train(own, epoch, *rest)

    monkeypatch.setattr(kernel.Network, "train", spy)
    config = SparsityConfig(pretraining_epochs=0, epochs=2)
    _, _, info, _ = play("EGO-Beukers-v0", [config], curriculum="short=A2", test_stories=1)
    states = info["state"][0].tolist()
    # Questions come on steps 2 and 3 of five, and the lone pair between those two waits.
    assert passes == [states[:2], states[:2], states[2:7], states[7:12]]


def test_to_earn_it_follows_retrievals_to_the_payoff():
    config = SparsityConfig(alpha=0, learning_rate=0.01, later_epochs=100, penalty=0.001)
    _, right, info, _ = play("EGO-Momennejad-v0", [config] * 8, condition="reward")
    assert right[info["phase"] == "baseline"].mean() > 0.85


class Silent(PairNetwork):
    def activate(self, x):
        return 0 * x


def test_a_swapped_module_is_the_one_that_answers(monkeypatch):
    monkeypatch.setattr("mnemogym.agents.sparsity.network.Silent", Silent, raising=False)
    module = "mnemogym.agents.sparsity.network:Silent"
    config = SparsityConfig(module=module, pretraining_epochs=1, epochs=1)
    _, right, *_ = play(TRIADS, [config], repetitions=1)
    assert (right == 0.5).all()
    with pytest.raises(UsageError, match="subclass"):
        play(TRIADS, [replace(config, module="json:JSONDecoder")])


@pytest.mark.parametrize(
    "env_id", ["EGO-Flesch-v0", "EpisodicPolicy-LuckyColor-v0", "WiNN-WCST-v0"]
)
def test_a_task_without_one_hot_items_is_refused(env_id):
    with pytest.raises(UsageError, match="one-hot"):
        MODEL.check(SparsityConfig(), make_paradigm(env_id, {}).task())
