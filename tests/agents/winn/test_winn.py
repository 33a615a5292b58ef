import os
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch

from mnemogym.agents import find_model
from mnemogym.agents.winn import backbone
from mnemogym.agents.winn.backbone import Layer, load, save
from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.errors import UsageError
from mnemogym.interface import Setup

WCST = "WiNN-WCST-v0"


def start(agent="winn", env=WCST, options=None, seeds=(0,), device="cpu", **settings):
    small = {"sequences": 1, "rules_per_factor": 1, "block_trials": 8} if env == WCST else {}
    paradigm = make_paradigm(env, small | (options or {}))
    model = find_model(agent)
    config = model.config.of(settings)
    model.check(config, paradigm.task())
    scripts = [paradigm.script(paradigm.draw(np.random.default_rng(s))) for s in seeds]
    setup = Setup(paradigm.task(), [np.random.default_rng([s, 1]) for s in seeds], device=device)
    return model.build([config] * len(seeds), setup), Sessions(paradigm, scripts)


def play(cohort, sessions, steps):
    """Return the agent's columns and its accuracy, each shaped (steps, participants)."""
    rows = []
    for _ in range(steps):
        observation, best = sessions.observe(), sessions.info()["correct_action"]
        action = cohort.act(observation).argmax(axis=1)
        sessions.advance(action)
        cohort.learn(observation, action, sessions.observe())
        correct = np.where(best < 0, np.nan, action == best)
        rows.append({k: v.copy() for k, v in cohort.columns().items()} | {"correct": correct})
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


@pytest.fixture
def odd_backbone(tmp_path):
    """Layers whose strides leave a margin, with padding of 0 and of 2."""
    rng, layers = np.random.default_rng(0), []
    for shape, stride, padding in (((5, 3, 7, 7), 5, 0), ((6, 5, 3, 3), 3, 2)):
        layers.append(Layer(rng.normal(0, 0.2, shape), rng.normal(size=shape[0]), stride, padding))
    backbone.save(layers, tmp_path / "odd.safetensors")
    return str(tmp_path / "odd.safetensors")


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("winn", {}),
        ("winn", {"train_backbone": True, "backbone": "random", "context_decay": 0.5}),
        ("winn", {"train_attention": False, "learning_rate": 0.01}),
        ("winn", {"train_attention": False, "train_readout": False}),
        ("winn", {"train_backbone": True, "backbone": "odd", "context_size": 7}),
        ("winn", {"options": {"observation": "factors"}}),
        ("winn", {"layer_norm": True}),
        ("cnn", {"layer_norm": True}),
        ("cnn", {"max_inner_steps": 0}),
        ("cnn", {"inner_loop": "always", "max_inner_steps": 2}),
    ],
)
def test_the_kernels_follow_autograd(agent, settings, odd_backbone):
    settings = {"max_inner_steps": 4} | settings
    if settings.get("backbone") == "odd":
        settings["backbone"] = odd_backbone
    fast, plain = (start(agent, backend=backend, **settings) for backend in ("auto", "torch"))
    ours, theirs = play(*fast, 12), play(*plain, 12)
    assert (theirs["inner_steps"].sum() > 0) == (settings["max_inner_steps"] > 0)
    for column in theirs:
        assert ours[column] == pytest.approx(theirs[column], rel=2e-3, abs=2e-4)
    assert fast[0].networks[0].context == pytest.approx(plain[0].networks[0].context, abs=1e-3)


def test_the_network_is_the_printed_one():
    module = start(backend="torch")[0].networks[0].module
    assert module.maps == [(16, 16, 16), (8, 8, 32), (4, 4, 64), (4, 4, 64)]
    assert module.attention.weight.shape == (8192, 100)
    assert module.context.tolist() == [1] * 100
    # A gain of 1 + 2 in the last layer triples the features, and no gain leaves the plain CNN.
    image = torch.rand(64, 64, 3, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        module.attention.weight.zero_()
        module.attention.bias.zero_()[-1024:] = 2
        features = module.backbone(image.permute(2, 0, 1)).mean(dim=(1, 2))
        assert module(image) == pytest.approx(module.readout(3 * features), abs=1e-5)


def test_the_context_moves_only_after_an_error_and_until_the_answer_is_right():
    trials = play(*start(), 30)
    assert 0 < trials["correct"].sum() < 30
    assert np.array_equal(trials["inner_steps"] > 0, trials["correct"] == 0)
    assert np.array_equal(trials["loss"] > np.log(2), trials["correct"] == 0)
    assert (trials["loss_after_inner_loop"][trials["inner_steps"] < 100] < np.log(2)).all()


def test_the_literal_control_takes_101_updates_on_every_image():
    settings = find_model("cnn").preset(WCST, "paper-fast")[1].settings
    cohort, sessions = start("cnn", **settings)
    play(cohort, sessions, 3)
    assert cohort.state()["0.weight_steps"] == 303


@pytest.mark.parametrize("part", ["backbone", "attention", "readout"])
def test_only_the_chosen_part_is_trained(part):
    chosen = {f"train_{name}": name == part for name in ("backbone", "attention", "readout")}
    cohort, sessions = start(**chosen)
    before = deepcopy(cohort.networks[0].weights)
    play(cohort, sessions, 3)
    assert changed(before, cohort.networks[0].weights) == {part}


@pytest.mark.parametrize(("agent", "moving"), [("winn", {"0.module.context"}), ("cnn", set())])
def test_freezing_leaves_only_the_context_to_move(agent, moving):
    cohort, sessions = start(agent, backend="torch", max_inner_steps=3)
    before = cohort.state()
    cohort.freeze()
    assert play(cohort, sessions, 10)["correct"].min() == 0
    assert changed(before, cohort.state()) == moving


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("agent", ["winn", "cnn"])
def test_a_restored_or_copied_cohort_goes_on_as_the_original(agent, backend):
    cohort, sessions = start(agent, backend=backend, max_inner_steps=3, seeds=(0, 1))
    play(cohort, sessions, 6)
    restored, _ = start(agent, backend=backend, max_inner_steps=3, seeds=(0, 1))
    restored.restore(cohort.state())
    others = [play(other, deepcopy(sessions), 6) for other in (restored, deepcopy(cohort))]
    original = play(cohort, sessions, 6)
    assert [changed(original, other) for other in others] == [set(), set()]


def test_a_checkpoint_holds_a_row_of_weights_for_each_input_then_the_bias(odd_backbone):
    state = start(backbone=odd_backbone, train_backbone=True, context_size=7)[0].state()
    first, second = load(odd_backbone)
    rows = state["0.backbone"][: (7 * 7 * 3 + 1) * 5].reshape(-1, 5)
    assert np.array_equal(rows[(2 * 7 + 4) * 3 + 1], first.weight[:, 1, 2, 4])
    assert np.array_equal(rows[-1], first.bias)
    assert np.array_equal(state["0.backbone"][-6:], second.bias)
    assert state["0.backbone_moments"].shape == (2, 148 * 5 + 46 * 6)
    assert state["0.attention_moments"].shape == (2, 8, 12 * 12 * 5 + 5 * 5 * 6)


def test_a_participant_does_not_depend_on_the_cohort():
    together, alone = play(*start(seeds=(0, 1)), 10), play(*start(seeds=(1,)), 10)
    assert np.array_equal(together["loss"][:, 1], alone["loss"][:, 0])
    assert not np.array_equal(together["loss"][:, 0], alone["loss"][:, 0])


@pytest.mark.parametrize(
    ("env", "options", "settings"),
    [
        (WCST, {"block_trials": 200}, {}),
        (WCST, {"block_trials": 200, "observation": "factors"}, {}),
        ("EGO-Flesch-v0", {"observation": "features"}, {}),
        ("EGO-Flesch-v0", {"observation": "pixels"}, {"backbone": "generic"}),
    ],
)
def test_it_learns_a_rule_within_a_block(env, options, settings):
    trials = play(*start(env=env, options=options, seeds=(0, 1, 2), **settings), 200)
    assert np.nanmean(trials["correct"][100:]) > 0.65  # chance gives 0.5, give or take 0.03


def test_a_pytorch_backbone_gets_a_gain_on_each_neuron(module):
    module(
        "eyes",
        """
        from torch import nn

        def small():
            first = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.AdaptiveMaxPool2d((4, 2)))
            return nn.Sequential(first, nn.Conv2d(4, 5, 1))

        def flat():
            return nn.Sequential(nn.Flatten())
        """,
    )
    cohort, sessions = start(backbone="eyes:small", max_inner_steps=3)
    assert cohort.networks[0].module.attention.out_features == 4 * 2 * (4 + 5)
    again = play(*start(backbone="eyes:small", max_inner_steps=3), 5)
    assert not changed(play(cohort, sessions, 5), again)
    with pytest.raises(UsageError, match="Stage 0 of eyes:flat"):
        start(backbone="eyes:flat")


def test_another_device_means_pytorch_there():
    cohort, _ = start(device="meta")
    assert {p.device.type for p in cohort.networks[0].module.parameters()} == {"meta"}


def test_bad_backbones_and_tasks_are_refused(tmp_path, odd_backbone):
    (tmp_path / "text").write_text("no tensors")
    save(load("scenes")[1:], tmp_path / "headless")
    save([Layer(np.ones((200, 3, 1, 1)), np.ones(200), 1, 0)], tmp_path / "wide")
    for message, arguments in {
        "is no file": {"backbone": "scene"},
        "is no backbone": {"backbone": str(tmp_path / "text")},
        "does not fit": {"backbone": str(tmp_path / "headless")},
        "past the limit": {"backbone": str(tmp_path / "wide")},
        "needs images": {"backbone": odd_backbone, "options": {"observation": "factors"}},
        "gives payoffs": {"env": "EpisodicPolicy-LuckyColor-v0"},
    }.items():
        with pytest.raises(UsageError, match=message):
            start(**arguments)


def test_the_process_that_compiles_rounds_as_later_ones_do_and_none_imports_torch(tmp_path):
    code = """
import sys, gymnasium, mnemogym
env = gymnasium.make("WiNN-WCST-v0", sequences=1)
agent, seen = mnemogym.make_agent("winn", env, layer_norm=True, temperature=1), env.reset(seed=0)[0]
for _ in range(40):
    print(agent.act(seen)[1])
    agent.learn(seen, 0, seen := env.step(0)[0])
assert "torch" not in sys.modules
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, later = (subprocess.check_output([sys.executable, "-c", code], env=env) for _ in "12")
    assert first == later
