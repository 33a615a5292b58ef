from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env

from mnemogym.agents.lift import Single
from mnemogym.agents.sb3.relational import RelationalExtractor, RelationalMemory, Window
from mnemogym.agents.sb3.training import Learner
from mnemogym.envs import PARADIGMS, TIERS
from mnemogym.errors import UsageError
from mnemogym.interface import Setup
from mnemogym.runs.job import Job
from mnemogym.wrappers import Flatten, History

AGENT = "sb3-relational-ppo"


def by_the_equations(memory, window):
    """The manual's equations for one window and one option at a time, in loops."""
    s, f, p, o = (x[0] for x in (window.stimuli, window.outcomes, window.payoffs, window.options))
    rows = [i for i in range(len(f)) if window.shown[0, i]]
    before = torch.cat([torch.zeros_like(s[:1]), s])  # before[i] precedes s[i]
    tau, decay = memory.horizon()[:, 0], memory.decay()[:, 0]
    u = [{i: (1 + (len(f) - i) / tau[h]) ** -decay[h] for i in rows} for h in range(7)]
    w_recall, w_card = (
        m.sharpness() * (4 * m.emphasis).exp() for m in (memory.recall, memory.recognition)
    )

    def attend(head, w, query, keys):
        e = [-(w * (query - keys[i]) ** 2).sum() / 2 + u[head][i].log() for i in rows]
        alpha = torch.stack([*e, 4 * memory.empty_slot[head, 0] - 4]).softmax(0)
        return dict(zip(rows, alpha, strict=False))

    def walk(links, x):
        n = sum(weight * key for weight, key, _, _ in links) + 1e-12
        for _ in range(4):
            steps = [(weight * (x / n) @ key, value, paid) for weight, key, value, paid in links]
            x = sum(alpha * value for alpha, value, _ in steps)
            arrival = (1 + 1000 * (x @ s[-1]).clamp(min=0)).log() / np.log(1000)
            yield sum(alpha * paid for alpha, _, paid in steps), arrival

    keys = torch.cat([s, before[:-1]], dim=1)
    recall = [attend(h, torch.cat([w_recall[h], w_recall[h + 2]]), keys[-1], keys) for h in (0, 1)]
    forwards = [(u[5][i], s[i], f[i], p[i]) for i in rows]
    two_way = [(u[6][i], *ends, p[i]) for i in rows for ends in ((s[i], f[i]), (f[i], s[i]))]
    for a in range(len(o)):
        contrast = o[a] - (o.sum(0) - o[a]) / (len(o) - 1)
        cue = memory.cue_gain()[0] * sum(u[4][i] * (contrast @ f[i]) * s[i] for i in rows)
        recognition = [attend(2 + h, w_card[h], o[a], f) for h in (0, 1)]
        paid, arrived = zip(*walk(forwards, o[a]), *walk(two_way, o[a]), strict=True)
        yield [
            *(sum(alpha[i] * f[i] @ o[a] for i in rows) for alpha in recall),
            *(sum(alpha.values()) for alpha in recall),
            *(sum(alpha[i] * (2 * p[i] - 1) for i in rows) for alpha in recognition),
            *(sum(alpha.values()) for alpha in recognition),
            cue.softmax(0) @ s[-1],
            *paid,
            *arrived,
        ]


@pytest.mark.parametrize("n_options", [2, 4])
@torch.no_grad()
def test_the_memory_computes_the_manuals_equations(n_options):
    torch.manual_seed(0)
    memory = RelationalMemory(3, 3)
    for parameter in memory.parameters():
        parameter.normal_(0, 0.1)
    stimuli, outcomes, options = (
        torch.nn.functional.normalize(torch.rand(1, rows, 3), dim=2) for rows in (7, 6, n_options)
    )
    shown = torch.tensor([[True, False, True, True, False, True]])
    window = Window(stimuli, outcomes, torch.rand(1, 6), shown, options)
    expected = torch.tensor(list(by_the_equations(memory, window)))
    torch.testing.assert_close(memory(window)[0], expected, atol=1e-4, rtol=1e-4)


def test_walks_stay_bounded_where_signed_stimuli_cancel():
    stimuli = torch.tensor([[[1.0, 0], [-1, 0], [0, 1]]])
    shown = torch.ones(1, 2, dtype=torch.bool)
    window = Window(stimuli, stimuli[:, :2], torch.tensor([[1.0, 0]]), shown, torch.eye(2)[None])
    assert RelationalMemory(2, 2)(window).abs().max() < 1.01


def histories(env_id, steps, at, **options):
    envs = History(gym.make_vec(env_id, 4, **options), steps)
    envs.reset(seed=0)
    for _ in range(at):
        seen = envs.step(np.array([0, 1, 0, 1]))[0]
    return envs.single_observation_space, {key: torch.tensor(v) for key, v in seen.items()}


@pytest.mark.parametrize("env_id", ["EGO-Beukers-v0", "EpisodicPolicy-LuckyColor-v0"])
def test_swapping_the_options_negates_the_logit_and_padding_changes_nothing(env_id):
    torch.manual_seed(0)
    space, seen = histories(env_id, 24, at=23)
    extractor = RelationalExtractor(space)
    features = extractor(seen)
    assert features.abs().min() > 1e-4
    swapped = seen | {"option_0": seen["option_1"], "option_1": seen["option_0"]}
    torch.testing.assert_close(extractor(swapped), features * torch.tensor([-1, 1]))
    torch.testing.assert_close(extractor(histories(env_id, 50, at=23)[1]), features)
    seen["asked"][0, -1] = 0
    torch.testing.assert_close(extractor(seen), features * torch.tensor([[0], [1], [1], [1]]))


def test_a_window_pairs_each_stimulus_with_the_feedback_that_followed_it():
    space, seen = histories("EGO-Momennejad-v0", 4, at=3, shuffle_roles=False)
    window = RelationalExtractor(space).window(seen)
    first = window.stimuli[:, 0].argmax(1)  # a trajectory is 0, 2, 4 and pays 10, or 1, 3, 5 and 1
    assert window.outcomes.argmax(2)[:, :2].tolist() == [[s + 2, s + 4] for s in first.tolist()]
    assert window.payoffs[:, 2] == pytest.approx(1 - 0.9 * first)


def test_it_learns_revaluation_with_roles_redrawn(prepare):
    settings = {"n_envs": 20, "n_steps": 42, "history": 42}
    journeys = {"learning_trajectories": 8, "relearning_trajectories": 8}
    job = prepare(AGENT, "EGO-Momennejad-v0", 25_200, journeys, conditions="all", **settings)
    job.train()
    assert job.curves["held_out/accuracy_test"][-1][1] > 0.9


def test_the_extractor_learns_in_a_users_own_a2c():
    envs = make_vec_env(lambda: History(gym.make("EGO-BeukersEasy-v0", shuffle_roles=True), 12), 16)
    network = {"features_extractor_class": RelationalExtractor, "net_arch": []}
    model = A2C("MultiInputPolicy", envs, 0.01, 8, gamma=0, policy_kwargs=network, seed=0)
    earned = [episode["r"] for episode in model.learn(7000).ep_info_buffer][-16:]
    questions = envs.envs[0].unwrapped.schedule["left"] >= 0
    assert np.mean(earned) / questions.sum() > 0.7


def test_the_cohort_remembers_as_far_as_test_history_and_a_frozen_probe_writes_nothing(prepare):
    job = prepare(AGENT, "EGO-Flesch-v0", 64, history=4, test_history=9)
    learner = Learner(job.config, job.training)
    policy = learner.algorithm.policy
    with torch.no_grad():
        policy.action_net.weight.normal_(0, 3)
    setup = Setup(job.training.task, [], learner.state())
    participant = Single(job.model.build([job.config], setup))
    plain, wrapped = job.training.make_env(), History(job.training.make_env(), 9)
    observation, seen = plain.reset(seed=3)[0], wrapped.reset(seed=3)[0]
    answers = []
    for action in np.random.default_rng(0).integers(2, size=20):
        participant.act(observation)  # as in a frozen probe
        answers.append(participant.act(observation))
        expected = policy.get_distribution(policy.obs_to_tensor(seen)[0]).distribution.probs
        assert answers[-1] == pytest.approx(expected[0].detach().numpy(), abs=1e-5)
        after, seen = plain.step(action)[0], wrapped.step(action)[0]
        participant.learn(observation, action, after)
        observation = after
    assert np.ptp(answers, axis=0)[0] > 0.01


class Counting(torch.nn.Module):
    """How often each option has been an outcome, through a layer with buffers."""

    def __init__(self, stimulus_size, option_size):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(2)

    def forward(self, window):
        return self.norm((window.options @ window.outcomes.mT).sum(2, keepdim=True))


class PerRow(Counting):
    def forward(self, window):
        return window.options @ window.outcomes.mT


class Unmasked(Counting):
    def forward(self, window):
        return super().forward(window) / window.shown.sum()


def test_a_users_memory_is_trained_in_place_of_ours_and_stored_whole(prepare):
    memory = f"{__name__}:Counting"
    job = prepare(AGENT, "EGO-Flesch-v0", 64, memory=memory)
    weights = job.train()[64]
    cohort = job.model.build([job.config], Setup(job.training.task, [], weights))
    norm = cohort.policy.features_extractor.memory.norm
    assert norm.running_mean.abs().min() > 0.01
    assert np.array_equal(
        norm.running_mean, weights["policy.features_extractor.memory.norm.running_mean"]
    )
    with pytest.raises(UsageError, match="Keep the history, units and memory"):
        job.model.build([replace(job.config, memory=None)], Setup(job.training.task, [], weights))


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"memory": f"{__name__}:PerRow"}, {}, "however many rows"),
        ({"memory": f"{__name__}:Unmasked"}, {}, "NaN"),
        ({"memory": "torch.nn:Tanh"}, {}, "no memory module"),
        ({"memory": "fractions:Fraction"}, {}, "no memory module"),
        ({}, {"observation": "pixels"}, "preset `pixels`"),
    ],
)
def test_bad_settings_are_refused_before_training(settings, options, message):
    with pytest.raises(UsageError, match=message):
        Job("EGO-Flesch-v0", AGENT, settings=settings, options=options).checked()


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: Flatten(History(env))])
def test_the_extractor_says_which_wrapper_it_needs(wrap):
    with pytest.raises(UsageError, match="inside History"):
        RelationalExtractor(wrap(gym.make("EGO-Beukers-v0")).observation_space)


@pytest.mark.parametrize("env_id", [*PARADIGMS.names(), *TIERS])
def test_every_id_has_a_preset_that_fits_it(env_id):
    job = Job(env_id, AGENT).checked()
    assert job.training["steps"] <= 100_000
    assert (
        job.training_paradigms()[0].n_steps() * job.player.config.n_envs
        <= job.training["steps"] / 5
    )
    if env_id in TIERS:  # the middle ID's shortened sessions would undo the tier
        assert job.training_paradigms() == [job.design.paradigm(job.design.conditions[0])]
