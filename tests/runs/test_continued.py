"""More steps or models continue a run, and a stopped run's checkpoints can be played."""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import (
    SESSION_START_INFO_TAG,
    parse_session_start_info_plugin_data,
)

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.runs.pretrain import latest_weights
from mnemogym.runs.run import Run

# With `decay`, a step's size depends on the budget, as under a schedule of the learning rate.
AGENT = """
from dataclasses import dataclass
import numpy as np
from mnemogym.agents.model import Model, Pretraining
from mnemogym.settings import Settings, setting

trained, stop = [], [None]

@dataclass(frozen=True)
class Config(Settings):
    decay: bool = setting(False, "Scale each step by the budget.")

class Biased:
    def __init__(self, configs, setup):
        self.p = np.full(len(configs), setup.weights["w"] % 1)

    def act(self, observation):
        return np.stack([1 - self.p, self.p], axis=1)

    def learn(self, observation, action, after):
        pass

def train(config, training):
    done, weights = training.resume or (0, {"w": np.zeros(())})
    for step in range(done + 1, training.steps + 1):
        if len(trained) == stop[0]:
            raise KeyboardInterrupt
        trained.append(step)
        gain = np.random.default_rng([training.seed, step]).random()
        weights = {"w": weights["w"] + (1 / training.steps if config.decay else gain)}
        training.log("w", weights["w"], step)
        if step % 5 == 0:
            yield step, weights

MODEL = Model("", Config, Biased, pretraining=Pretraining(train, 10, 2))
"""


@pytest.fixture
def train(module, folder):
    module("biased", AGENT)
    sys.path.insert(0, str(folder))
    agent = import_module("biased")

    def train(out="run", stop=None, **arguments):
        agent.trained.clear()
        agent.stop[0] = stop
        given = {"participants": 6, "conditions": "reward", "jobs": 1} | arguments
        return mnemogym.train("biased:MODEL", "EGO-Momennejad-v0", out=out, **given)

    return train


def curve(run, name, tag):
    events = EventAccumulator(str(run.curve_folder(name))).Reload()
    return [(point.step, point.value) for point in events.Scalars(tag)]


@pytest.mark.parametrize(
    ("more", "work"),
    [({"steps": 20}, 20), ({"models": 3}, 10), ({"steps": 20, "models": 3}, 40)],
    ids=str,
)
def test_a_continued_run_equals_one_made_in_one_go_and_keeps_its_old_trials(train, more, work):
    before, whole = train().table(), train("whole", **more)
    Path("run/report.html").write_text("of the old weights")
    run = train(**more)
    assert len(sys.modules["biased"].trained) == work + 5  # the check replays five steps
    assert_frame_equal(run.table(), whole.table())
    assert len(list(Path("run/trials").iterdir())) == run.training["models"]
    for name, tag in (("model-1", "w"), ("reward", "accuracy")):
        assert curve(run, name, tag) == curve(whole, name, tag)
    earlier = Run("run/earlier/steps=10,models=2")
    assert_frame_equal(earlier.table(), before)
    assert latest_weights(earlier, 1) == latest_weights(run, 1, 10)
    assert (earlier.folder / "report.html").exists() and not Path("run/report.html").exists()
    assert_frame_equal(train(**more).table(), whole.table())


def test_every_model_passes_through_each_budget_and_the_report_says_so(train):
    train(settings={"decay": True})
    run = train(settings={"decay": True}, steps=20, models=3)
    assert [latest_weights(run, model)["w"] for model in range(3)] == pytest.approx([1.5] * 3)
    train(settings={"decay": True}, steps=20, models=3)  # the check replays the first budget
    report = mnemogym.evaluate(run)
    first, second = (line for line in report.commands if "--steps" in line)
    assert "--steps 10" in first and "--steps 20" in second


def test_fewer_steps_or_models_and_other_changes_are_refused(train, snapshot):
    train()
    before = snapshot()
    for changes, words in (
        ({"steps": 5}, "steps is 10, not 5"),
        ({"models": 1}, "models is 2, not 1"),
        ({"steps": 20, "train_condition": "control"}, "condition is"),
    ):
        with pytest.raises(UsageError, match=words):
            train(**changes)
    assert snapshot() == before


def test_a_mistyped_budget_can_be_taken_back(train):
    before = train().table()
    with pytest.raises(KeyboardInterrupt):
        train(steps=10**9, stop=7)
    assert_frame_equal(train().table(), before)
    assert Run("run").budgets == [10]


@pytest.mark.parametrize("steps", [20, 25])
def test_a_stopped_continuation_can_end_at_any_budget_that_it_has_not_passed(train, steps):
    train()
    with pytest.raises(KeyboardInterrupt):
        train(steps=80, stop=17)  # five steps of the check, and then on to step 22
    with pytest.raises(UsageError, match="steps is 20, not 15"):
        train(steps=15)
    assert_frame_equal(train(steps=steps).table(), train("whole", steps=steps).table())
    assert Run("run").budgets == [10, steps]


def test_an_earlier_runs_checkpoints_are_pointed_to(train):
    train()
    train(steps=20)
    earlier = "run/earlier/steps=10,models=2"
    with pytest.raises(UsageError, match=r"checkpoints are in \S*run\."):
        mnemogym.evaluate(earlier, checkpoint=5, out="no")
    with pytest.raises(UsageError, match=r"checkpoints are in \S*run\."):
        latest_weights(Run(earlier), 0, 5)


def test_a_run_of_an_earlier_release_is_continued(train):
    record = train().record | {"versions": {"mnemogym": "0.2.0"}, "source_hash": "old"}
    Path("run/run.json").write_text(json.dumps(record))
    assert_frame_equal(train(steps=20).table(), train("whole", steps=20).table())


def test_a_stopped_runs_checkpoints_play(train, capsys):
    whole = train("whole", steps=20)
    with pytest.raises(KeyboardInterrupt):
        train(steps=20, stop=12)
    with pytest.raises(UsageError, match="`checkpoint=` 10"):
        mnemogym.evaluate("run")
    with pytest.raises(UsageError, match="`checkpoint=`: 5, 10"):
        mnemogym.evaluate("run", out="no")
    report = mnemogym.evaluate("run", checkpoint=10, out="early", jobs=1)
    assert "Only 1 of the 2 models" in capsys.readouterr().err
    w = latest_weights(whole, 0, 10)["w"]
    assert mnemogym.load("early")["p_action_1"].to_numpy() == pytest.approx(w % 1)
    with pytest.warns(UserWarning, match="step 10 of 20"):
        assert latest_weights(Run("run"), 0)["w"] == w
    with pytest.raises(UsageError, match="no checkpoint yet"):
        latest_weights(Run("run"), 1)

    earned = mnemogym.load("early").groupby("participant")["reward"].sum().mean()
    score = mnemogym.normalized_return("EGO-Momennejad-v0", earned, condition="reward")
    assert report.headline.startswith("Normalised return")
    assert report.key_tables[0].rows[0][2].exact["value"] == pytest.approx(score)


def test_each_models_curves_have_their_hyperparameters(train):
    train()
    events = EventAccumulator(str(train(steps=20).curve_folder("model-1"))).Reload()
    content = events.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    values = parse_session_start_info_plugin_data(content).hparams
    assert (values["model"].number_value, values["steps"].number_value) == (1, 20)
    assert len(events.Scalars("w")) == 20


def test_a_sweep_of_a_pretrained_agent_leads_with_the_return(train):
    given = {"participants": 4, "conditions": "reward", "jobs": 1, "out": "sweep"}
    report = mnemogym.sweep(
        "biased:MODEL", "EGO-Momennejad-v0", grid={"decay": [False, True]}, **given
    )
    assert report.headline.startswith("Normalised return")
    assert report.pictures[0].id == "sweep-return"
    cells = sorted(Path("sweep/cells").iterdir())
    scores = [mnemogym.suite_score(cell).table.to_numpy().mean() for cell in cells]
    assert np.unique(report.table["normalized_return"]) == pytest.approx(np.unique(scores))
