"""Every PyTorch model and module on a GPU, against the CPU. All of it is skipped without one."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mnemogym import nn
from mnemogym.agents import find_model
from mnemogym.agents.model import Training
from mnemogym.core.player import Player
from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Setup, no_log

GPU = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")

STORIES, TREES, CARDS = "EGO-Beukers-v0", "EGO-Flesch-v0", "EpisodicPolicy-LuckyColor-v0"
SORTING, QUESTIONS = "WiNN-WCST-v0", 12
TESTS = Path(__file__).parents[1]
MODULES = runpy.run_path(str(TESTS / "nn" / "test_modules.py"))


def played(agent, env, preset, settings, device, weights=None):
    """Play until some questions are answered, and return all that two participants show."""
    player = Player(agent, preset, {"backend": "torch", "temperature": 1.0} | settings, env=env)
    paradigm, rng = make_paradigm(env, player.preset.options), np.random.default_rng(0)
    sessions = Sessions.of(paradigm, [paradigm.draw(rng)] * 2)
    setup = Setup(paradigm.task(), rng.spawn(2), weights or {}, device, latents=True)
    cohort, rows = player.model.build([player.config] * 2, setup), []
    while len(rows) < QUESTIONS and not sessions.over:
        observation = sessions.observe()
        p_action_1 = cohort.act(observation)[:, 1]
        sessions.advance(action := np.zeros(2, np.int64))  # the same path on both devices
        cohort.learn(observation, action, sessions.observe())
        if observation["asked"].any():
            rows.append(copy.deepcopy({"p_action_1": p_action_1, **cohort.columns()}))
    cohort = copy.deepcopy(cohort)  # as a probe does
    if hasattr(cohort, "restore"):
        cohort.restore(cohort.state())
    found = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    if hasattr(cohort, "representations"):
        found |= cohort.representations(observation["stimulus"][:, None])
    return found


def check_agreement(ours, theirs, tolerance):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("agent", "env", "preset", "settings", "tolerance"),
    [
        ("ego", STORIES, None, {"updates": 2}, 1e-5),
        ("ego", STORIES, "paper", {"context": "rnn"}, 1e-5),
        ("ego", STORIES, "paper", {"context": "custom_context:LearntGate"}, 1e-5),
        ("ego", TREES, "gated-replay", {}, 1e-5),
        ("ego", "EGO-Momennejad-v0", None, {"rollouts": 5}, 1e-5),
        ("ego", CARDS, None, {}, 1e-5),
        ("lstm", STORIES, None, {}, 1e-5),
        ("lstm", CARDS, None, {}, 1e-5),
        ("hebbian-gating", TREES, None, {}, 1e-3),
        # Adam turns the rounding of a gradient near zero into a step of full size.
        ("winn", SORTING, None, {"max_inner_steps": 2, "inner_loop": "always"}, 1e-2),
        ("winn", TREES, None, {"max_inner_steps": 2}, 1e-2),
        ("cnn", SORTING, "fast-layer-norm", {"max_inner_steps": 1, "learning_rate": 1e-5}, 1e-2),
        ("sparsity", "Sparsity-Triads-v0", None, {"pretraining_epochs": 2, "epochs": 1}, 1e-2),
    ],
)
def test_a_model_plays_as_on_the_cpu(agent, env, preset, settings, tolerance, monkeypatch):
    monkeypatch.syspath_prepend(TESTS.parent / "examples")
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.memory_allocated()
    found, again, expected = (played(agent, env, preset, settings, d) for d in (GPU, GPU, "cpu"))
    assert torch.cuda.max_memory_allocated() > idle
    assert np.ptp(expected["p_action_1"]) > 0
    check_agreement(found, expected, tolerance)
    check_agreement(found, again, 1e-5)  # or a stopped run could not be resumed


def test_the_episodic_policy_trains_resumes_and_plays_as_on_the_cpu():
    model, paradigm = find_model("episodic-a2c"), make_paradigm(CARDS, {})
    config = model.config(backend="torch", sessions_per_update=2)

    def checkpoints(device, resume=None):
        training = Training(
            task=paradigm.task(),
            make_env=None,
            draw_script=None,
            steps=4 * paradigm.n_steps(),
            seed=0,
            resume=resume,
            device=device,
            log=no_log,
            draw_sessions=lambda rng, n: Sessions.of(paradigm, paradigm.draw_each(rng.spawn(n))),
        )
        return list(model.pretraining.train(config, training))

    (first, (_, weights)), (expected, _) = checkpoints(GPU), checkpoints("cpu")
    # After one update, Adam's first moment is a tenth of the gradient.
    gradients = [
        {k: v for k, v in c[1].items() if k.endswith("exp_avg")} for c in (first, expected)
    ]
    check_agreement(*gradients, 1e-3)
    check_agreement(checkpoints(GPU, first)[-1][1], weights, 1e-4)
    games = (played("episodic-a2c", CARDS, None, {}, device, weights) for device in (GPU, "cpu"))
    check_agreement(*games, 1e-2)


@pytest.mark.parametrize("name", MODULES["NAMES"])
def test_a_module_computes_as_on_the_cpu(name):
    def outputs(device):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            function, *inputs = MODULES["cases"]((2, 3), torch.float64, device)[name]
        return list(function(*inputs))

    found = outputs(GPU)
    assert {part.device.type for part in found} == {GPU}
    assert_close(found, outputs("cpu"), check_device=False)


def test_the_inner_loop_steps_as_on_the_cpu():
    def outputs(device):
        loop = nn.InnerLoop(3, (3,), learning_rate=0.2).to(device, torch.float64)
        lead = torch.tensor([0.0, 0.5, 1.0], dtype=torch.float64, device=device)
        labels = torch.arange(3, device=device)
        return [*loop(lambda c: c + lead, labels), *loop(lambda c: c - lead, labels), loop.context]

    found = outputs(GPU)
    assert {part.device.type for part in found} == {GPU}
    assert found[1].tolist() == [3, 2, 0]
    assert_close(found, outputs("cpu"), check_device=False)
