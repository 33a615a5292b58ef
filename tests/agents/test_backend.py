import os
import pickle
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import mnemogym
from mnemogym import jit
from mnemogym.agents import find_model
from mnemogym.envs import make_paradigm

STORIES, TREES, CARDS = "EGO-Beukers-v0", "EGO-Flesch-v0", "EpisodicPolicy-LuckyColor-v0"
SORTING, TRIADS = "WiNN-WCST-v0", "Sparsity-Triads-v0"


def stock(agent, env, preset=None):
    model = find_model(agent)
    chosen = model.preset(env, preset)[1]
    task = make_paradigm(env, chosen.options).task()
    return model.build.__self__, model.config.of(chosen.settings), task


@pytest.mark.parametrize(
    ("agent", "env", "preset"),
    [
        ("ego", STORIES, None),
        ("ego", TREES, "gated-replay"),
        ("ego", "EGO-Momennejad-v0", None),
        ("ego", CARDS, None),
        ("episodic-a2c", CARDS, None),
        ("sparsity", TRIADS, None),
        ("sparsity", "EGO-Momennejad-v0", None),
        ("winn", SORTING, None),
        ("cnn", SORTING, "fast-layer-norm"),
        ("lstm", STORIES, None),
        ("lstm", CARDS, None),
        ("hebbian-gating", TREES, None),
    ],
)
def test_each_kernel_agrees_with_its_definition_and_is_marked_so(agent, env, preset):
    backends, config, task = stock(agent, env, preset)
    assert backends.difference([config], task) == ""
    assert backends.tested == backends.checksum(), (
        f'The two still agree, so put tested="{backends.checksum()}" in {backends.package}.'
    )
    assert backends.name(config, task, "cpu") == "numba"
    assert backends.name(config, task, "cuda") == "torch"
    assert backends.name(replace(config, backend="torch"), task, "cpu") == "torch"


@pytest.mark.parametrize(
    ("agent", "env", "file", "old", "new"),
    [
        ("ego", STORIES, "nn/ego.py", "torch.tanh(stimulus)", "stimulus"),
        ("ego", TREES, "network", "sigmoid(self.hidden", "tanh(self.hidden"),
        ("ego", "EGO-Momennejad-v0", "network", "scale[:, 2]", "0.9 * scale[:, 2]"),
        (
            "episodic-a2c",
            CARDS,
            "network",
            "state, self.head(state)",
            "state, 1.1 * self.head(state)",
        ),
        ("episodic-a2c", CARDS, "network", "nn.Tanh()", "nn.Tanh(), nn.Identity()"),
        ("episodic-a2c", CARDS, "network", "-= changes[0]", "-= 0.9 * changes[0]"),
        ("episodic-a2c", CARDS, "nn/episodic_policy.py", "recalled, 0)", "recalled / 2, 0)"),
        ("sparsity", TRIADS, "network", "functional.relu(x)", "functional.leaky_relu(x)"),
        ("sparsity", TRIADS, "nn/sparsity.py", "w.abs().sum(dim=-1)", "0"),
        ("winn", SORTING, "nn/winn.py", "(1 + super()", "(1.05 + super()"),
        ("lstm", STORIES, "network", "(0.9, 0.999)", "(0.9, 0.99)"),
        ("mlp", TREES, "network", "weight -= step", "weight -= 0.9 * step"),
    ],
)
def test_an_edited_definition_is_the_one_that_runs(agent, env, file, old, new, monkeypatch):
    backends, config, task = stock(agent, env)
    if file != "network":  # a module from which the definition is built
        assert file in backends.mirrored
        name = f"mnemogym.{file.removesuffix('.py').replace('/', '.')}"
        edit(name, Path(mnemogym.__file__).parent / file, old, new, monkeypatch)
        old = new = ""
    edited = edit(f"{backends.package}.network", backends._file("network"), old, new, monkeypatch)
    backends = replace(backends, tested="another", _differences={})
    with pytest.warns(UserWarning, match="The definition runs in its place"):
        assert backends.name(config, task, "cpu") == "torch"
    assert backends.load([config], task, "cpu") is edited


def edit(name, path, old, new, monkeypatch):
    source, edited = path.read_text(), type(sys)(name)
    assert old in source
    exec(source.replace(old, new), vars(edited))
    monkeypatch.setitem(sys.modules, name, edited)
    return edited


def test_edits_to_the_files_reach_the_result_through_numba_s_cache(tmp_path):
    shutil.copytree(
        Path(mnemogym.__file__).parent,
        tmp_path / "mnemogym",
        ignore=shutil.ignore_patterns("*.nb[ic]", "*.safetensors"),
    )
    code = """
import gymnasium as gym
import numpy as np
from mnemogym.agents.baselines.gating import MLP, kernel
from mnemogym.envs.flesch import Flesch
zeros = np.zeros((1, 1), "f4")
network = kernel.Network(zeros[None], zeros + 1, zeros[0], zeros[0], "cpu")
print(f"{network.respond(zeros)[0]:.1f}", MLP.backend(MLP.config(), Flesch().task(), "cpu"))
"""

    def run(file="config.py", old="", new=""):
        path = tmp_path / "mnemogym/agents/baselines/gating" / file
        path.write_text(path.read_text().replace(old, new))
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.stdout.strip(), done.stderr

    first, notes = run()
    assert first == "0.1 numba"  # with no input, the output is the hidden bias
    assert "Compiling" in notes
    assert run() == ("0.1 numba", "")
    assert run("config.py", "HIDDEN_BIAS = 0.1", "HIDDEN_BIAS = 0.70")[0] == "0.7 numba"
    edited, notes = run("network.py", "torch.relu(", "torch.tanh(")
    assert edited.endswith("torch")
    assert "no longer agrees" in notes


@pytest.mark.parametrize(
    ("agent", "env"),
    [("ego", TREES), ("lstm", STORIES), ("hebbian-gating", TREES), ("winn", TREES)],
)
def test_a_definition_can_be_copied_as_for_a_probe(agent, env):
    env = gym.make(env)
    model, (observation, _) = mnemogym.make_agent(agent, env, backend="torch"), env.reset(seed=0)
    model.act(observation)
    model.learn(observation, 0, after := env.step(0)[0])
    np.testing.assert_array_equal(deepcopy(model).act(after), model.act(after))


def test_a_harmless_edit_keeps_the_kernel_and_says_so(caplog):
    backends, config, task = stock("mlp", TREES)
    assert replace(backends, tested="another", _differences={}).name(config, task, "cpu") == "numba"
    assert "still agrees" in caplog.text


@jit.kernel
def _elementary(xs, singles):
    return [(jit.exp(x), jit.sigmoid(x), jit.tanh(x)) for x in xs], [
        (jit.sigmoid32(x), jit.tanh32(x)) for x in singles
    ]


def test_the_vectorised_functions_are_the_library_s():
    xs = np.append(np.random.default_rng(0).uniform(-700, 700, 500), [-700, 0, 0.3, 700, np.nan])
    singles = np.float32([*np.linspace(-12, 12, 2001), 1e-20, np.inf, -np.inf, np.nan])
    double, single = map(np.transpose, _elementary(xs, singles))
    np.testing.assert_allclose(double, [np.exp(xs), 1 / (1 + np.exp(-xs)), np.tanh(xs)], 1e-12)
    np.testing.assert_allclose(single, [1 / (1 + np.exp(-singles)), np.tanh(singles)], 0, 3e-7)


def test_adam_is_pytorch_s():
    theirs = torch.zeros(1, dtype=torch.float64)
    optimiser, ours, mean, square = (
        torch.optim.Adam([theirs], 0.1),
        0.0,
        np.float64(0),
        np.float64(0),
    )
    for step, gradient in enumerate(np.array([0.5, -2.0, 1e-8]), 1):
        theirs.grad = torch.tensor([gradient])
        optimiser.step()
        change, mean, square = jit.adam(gradient, mean, square, jit.adam_factors(0.1, step, float))
        ours -= change
    assert ours == pytest.approx(theirs.item(), rel=1e-12)


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        ("ego", STORIES),
        ("episodic-schema", STORIES),
        ("hebbian-gating", TREES),
        ("lstm", STORIES),
        ("sparsity", TRIADS),
        ("winn", TREES),
    ],
)
def test_a_pickled_agent_goes_on_as_the_original_does(agent, env):
    def play(model, env, observation, steps):
        answers = []
        for _ in range(steps):
            answers.append(model.act(observation)[1])
            after = env.step(0)[0]
            model.learn(observation, 0, after)
            observation = after
        return observation, answers

    env = gym.make(env)
    model = mnemogym.make_agent(agent, env)
    observation, _ = play(model, env, env.reset(seed=0)[0], 20)
    copies = pickle.loads(pickle.dumps((model, env, observation)))
    expected = play(model, env, observation, 370)[1]
    assert len(set(expected)) > 1
    np.testing.assert_allclose(play(*copies, 370)[1], expected, atol=1e-4)
