import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import mnemogym
from mnemogym.envs import make_paradigm
from mnemogym.fitting import design, search
from mnemogym.fitting.design import blocks_at, people_needed
from mnemogym.fitting.power import NORMAL

PLANTED = """
    from mnemogym.agents.model import Model
    from mnemogym.settings import Settings
    import numpy as np


    class Devoted:
        "Knows the trees' rules as well as training kept to one garden. No published one does."

        def __init__(self, configs, setup):
            self.counts = np.full((len(configs), 2), 1e-9)

        def act(self, observation):
            trees, second = observation["stimulus"][:, :10], observation["stimulus"][:, 11]
            good = np.where(second, trees[:, 5:].sum(axis=1), trees[:, :5].sum(axis=1)) > 3
            right = self.counts.max(axis=1) / self.counts.sum(axis=1)
            return np.stack([np.where(good, 1 - right, right), np.where(good, right, 1 - right)], 1)

        def learn(self, observation, action, after):
            self.counts += observation["stimulus"][:, 10:] * after["feedback_shown"]


    DEVOTED = Model("", Settings, Devoted, chunk=100)
"""
SMALL = {"trials": 20, "segments": 2, "generations": 4, "search_participants": 2}
SMALL |= {"participants": 10, "options": {"test_trials": 50, "shuffle_roles": False}, "jobs": 1}


@pytest.mark.parametrize("trials", [2, 7, 160, 401])
def test_every_point_is_a_curriculum_of_the_asked_length(trials):
    rng, paradigm = np.random.default_rng(0), make_paradigm("EGO-Beukers-v0", {})
    for point in [np.zeros(12), np.ones(12), *rng.random((60, 12))]:
        own = replace(paradigm, curriculum=f"x={blocks_at(point, trials)}", condition="x")
        assert own.n_training == trials


def test_the_people_needed_are_those_of_a_normal_mean():
    # The pick is right if the mean errs by less than half the gap: Phi(0.05 sqrt(n) / (2 * 0.2)).
    needed, _ = people_needed([0.7, 0.75], [0.1 * NORMAL, 0.2 * NORMAL], np.random.default_rng(0))
    assert needed == pytest.approx((2 * 0.2 * norm.ppf(0.8) / 0.05) ** 2, rel=0.15)
    assert people_needed([0.7, 0.7], [NORMAL] * 2, np.random.default_rng(0))[0] is None


def test_a_stopped_search_goes_on_and_finds_a_planted_difference(cli, module, monkeypatch):
    module("planted", PLANTED)
    agents, scored, score = ["planted:DEVOTED", "random"], [], design._score

    def counting(*arguments):
        if len(scored) == limit:
            raise KeyboardInterrupt
        scored.append(arguments[1:3] + arguments[-1:])
        return score(*arguments)

    monkeypatch.setattr(design, "_score", counting)
    monkeypatch.setattr(search, "SAVE_SECONDS", 0)
    limit = 25
    with pytest.raises(KeyboardInterrupt):
        mnemogym.design(agents, "EGO-Flesch-v0", out="design", **SMALL)
    limit = -1
    report = mnemogym.design(agents, "EGO-Flesch-v0", out="design", **SMALL)
    assert len(scored) - len(set(scored)) < 9  # only the stopped generation is done again

    record = json.loads(Path("design/design.json").read_text())
    assert record["curriculum"] == report.curriculum in ("designed=A20", "designed=B20")
    table = report.table.set_index("curriculum")
    assert table.loc["designed", "accuracy:planted:DEVOTED"] == pytest.approx(1)
    assert table.loc["blocked", "separation"] == pytest.approx(0, abs=0.01)
    assert report.people_needed == 1 and not report.warnings
    status, printed = cli(*record["command"].split()[1:], "--jobs", 1)
    assert status == 0 and "Nothing was left to do" in printed and report.curriculum in printed
    assert "different design" in cli(*record["command"].split()[1:], "--seed", 1)[1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--agent ego --agent random", "--env"),
        ("--env EGO-Beukers-v0 --agent ego", "two different"),
        ("--env Sparsity-Triads-v0 --agent ego,random", "no curricula"),
        ("--env EGO-Flesch-v0 --agent ego,random --env-set curriculum=a=A4", "Leave it out"),
        ("--env EGO-Beukers-v0 --agent ego,random --trials 100000", "Shorten"),
        ("--env EGO-Beukers-v0 --agent ego,random --segments 0", "from 1"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(cli, flags, words):
    status, printed = cli("design", "--out", "design", *flags.split())
    assert status == 2 and words in printed
    assert not Path("design").exists()


def test_the_interval_of_a_predicted_accuracy_ends_at_one():
    scores = [1.0, 1.0, 1.0, 0.6]  # by hand, the t interval is 0.9 ± 3.182 * 0.1
    rows = pd.DataFrame({"score": scores, "correct": scores, "phase": "test"})
    rows = rows.assign(unit=range(4), participant=range(4))
    models = [SimpleNamespace(name=name) for name in "ab"]
    found = design._confirmed([rows, rows], models, None, np.random.default_rng(0))
    assert found["predictions"]["a"]["interval"] == pytest.approx((0.5818, 1.0), abs=1e-3)


def test_a_tier_is_compared_with_its_own_curriculum(folder):
    small = {"segments": 1, "generations": 1, "search_participants": 2, "participants": 10}
    report = mnemogym.design(["mlp", "random"], "EGO-FleschEasy-v0", **small, out="out", jobs=1)
    assert "tier's own curriculum" in report.headline and "published" not in report.headline
    curricula = json.loads(Path("out/design.json").read_text())["curricula"]
    assert list(curricula) == ["designed", "easy"]
    assert curricula["easy"]["blocks"] == "A50" and curricula["designed"]["trials"] == 50
