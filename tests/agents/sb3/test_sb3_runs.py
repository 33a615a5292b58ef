"""The held-out curve, and runs that are continued."""

import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mnemogym
from mnemogym.agents.sb3.policy import get_weights
from mnemogym.core.design import Design
from mnemogym.core.player import Player
from mnemogym.runs import held_out
from mnemogym.runs.pretrain import load_weights


def train(out, env="EGO-Momennejad-v0", **arguments):
    arguments = {"models": 1, "participants": 1, "conditions": "reward"} | arguments
    return mnemogym.train("sb3-ppo", env, out=out, jobs=1, progress=False, **arguments)


def test_the_held_out_curve_is_measured_on_the_tested_design(tmp_path):
    settings = {"n_envs": 4, "n_steps": 4, "checkpoints": 1}
    short, tested = ({"curriculum": "a=A1 B1; b=B1 A1", "test_stories": n} for n in (1, 18))
    given = {"options": tested, "train_options": short, "conditions": ["a", "b"]}
    run = train(tmp_path, "EGO-Beukers-v0", settings=settings, steps=16, **given)
    events = EventAccumulator(str(run.curve_folder("model-0"))).Reload()
    last = {tag: events.Scalars(tag)[-1].value for tag in events.Tags()["scalars"]}
    # An untrained policy guesses the two questions on each of 20 stories, and not of 3.
    assert last["held_out/return"] == pytest.approx(20 * 2 / 2, rel=0.1)
    each = [last[f"held_out_by_condition/{name}"] for name in "ab"]
    assert last["held_out/normalized_return"] == pytest.approx(np.mean(each), abs=1e-6)


@pytest.mark.parametrize("env", ["EGO-FleschEasy-v0", "Classic-CardSort-v0"])
def test_held_out_scores_put_guessing_at_0(env, monkeypatch):
    player, design = Player("random", None, {}, env=env), Design(env)
    scores = held_out.held_out_scores(player, design, 0, {})
    assert scores["held_out/normalized_return"] == pytest.approx(0, abs=0.1)
    accuracies = [value for tag, value in scores.items() if "accuracy" in tag]
    assert accuracies == pytest.approx([1 / design.base.task().n_options] * len(accuracies))
    monkeypatch.setattr(held_out, "_LONGEST", 20)
    start = held_out.held_out_scores(player, design, 0, {})
    assert start and all(tag.startswith("held_out_first_20_steps/accuracy") for tag in start)


@pytest.mark.parametrize("first", [30, 2000], ids=["part of a rollout", "a rollout"])
def test_a_continued_policy_has_the_weights_of_one_trained_in_one_go(tmp_path, first):
    settings = {"n_envs": 100, "n_steps": 20, "n_epochs": 1, "units": 8, "checkpoints": 1}
    early = load_weights(train(tmp_path / "a", settings=settings, steps=first), 0, None)
    runs = [train(tmp_path / name, settings=settings, steps=4000) for name in "ab"]
    np.testing.assert_equal(*(load_weights(run, 0, None) for run in runs))
    loaded = get_weights(mnemogym.load_policy(runs[0], checkpoint=first))
    np.testing.assert_equal(loaded, {name: early[name] for name in loaded})


@pytest.mark.parametrize(("release", "new"), [("0.3.0", [32]), (mnemogym.__version__, [16, 32])])
def test_held_out_points_of_the_training_design_stay_off_a_continued_curve(tmp_path, release, new):
    settings = {"n_envs": 4, "n_steps": 4, "checkpoints": 1}
    record = train(tmp_path, settings=settings, steps=16).record
    (tmp_path / "run.json").write_text(json.dumps(record | {"versions": {"mnemogym": release}}))
    run = train(tmp_path, settings=settings, steps=32)
    events = EventAccumulator(str(run.curve_folder("model-0"))).Reload()
    steps = {tag: [p.step for p in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    assert steps["held_out/return"] == new
    assert steps.get("held_old/return", []) + new == steps["time/fps"] == [16, 32]
