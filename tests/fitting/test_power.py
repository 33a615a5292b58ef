import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from statsmodels.stats.power import TTestIndPower, TTestPower

import mnemogym
from mnemogym.fitting.power import as_people, finding_power, mean_power
from mnemogym.runs.run import Run
from mnemogym.studies.accuracy import FinalAccuracy
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.trials import Trials

NORMAL = norm.ppf((np.arange(400) + 0.5) / 400)
ONE_SIDED = {"alpha": 0.025, "alternative": "larger"}
OWN = ["--env", "EGO-Flesch-v0", "--env-set", "curriculum=a=A4;b=R4", "--env-set", "test_trials=20"]


@pytest.mark.parametrize("effect", [0, 0.5])
@pytest.mark.parametrize(("groups", "textbook"), [(2, TTestIndPower), (1, TTestPower)])
def test_a_contrast_has_the_power_of_a_t_test(effect, groups, textbook):
    found = mean_power(effect, [NORMAL] * groups, above(0), 30, 10_000, np.random.default_rng(0))
    assert found == pytest.approx(textbook().power(effect, 30, **ONE_SIDED), abs=0.015)


def test_a_finding_has_the_power_of_a_t_test_against_its_smallest_effect():
    rows = pd.DataFrame({"condition": "blocked", "phase": "test", "participant": range(400)})
    pool = Trials(rows.assign(trial=0, correct=0.5 + NORMAL / 10), "EGO-Flesch-v0")
    finding = Finding("x", "", "people", "", FinalAccuracy("blocked"), above(0.52))
    found = finding_power(finding, pool, 0.07, 20, 200, np.random.default_rng(0))
    assert found == pytest.approx(TTestPower().power(0.5, 20, **ONE_SIDED), abs=0.08)


def test_simulated_participants_are_scored_by_their_choices(simulated):
    answers = as_people(simulated("random")).answers
    assert set(answers["score"].dropna()) == {0, 1} and "p_correct" not in answers


def test_people_give_the_spread_for_a_curriculum_that_they_never_took(cli, module, answered):
    module(
        "wise",
        """
        class Wise:
            "Knows the rules if it has met one garden in training, and otherwise guesses."

            def __init__(self):
                self.gardens = set()

            def act(self, observation):
                leaves, branches = observation["stimulus"][:10].reshape(2, 5).sum(axis=1)
                good = (leaves if observation["stimulus"][10] else branches) > 3
                p = 0.5 if len(self.gardens) > 1 else 0.3 + 0.4 * good
                return [1 - p, p]

            def learn(self, observation, action, after):
                if after["feedback_shown"][0]:
                    self.gardens.add(observation["stimulus"][10])
        """,
    )
    words = ["power", *OWN, "--env-set", "shuffle_roles=false", "--agent", "wise:Wise,random"]
    words += ["--contrast", "a", "b", "--sizes", "20,200", "--participants", 100, "--jobs", 1]
    status, printed = cli(*words, "--out", "alike")
    assert status == 0 and "true power is lower" in printed  # its 20 trials are noisier
    people = answered(**{f"p{i}": [1] * i + [0] * (10 - i) for i in range(11)})
    assert cli(*words, "--people", people, "--out", "varied")[0] == 0
    alike, varied = (
        pd.read_csv(f"{out}/power.csv", index_col=["model", "participants"])
        for out in ("alike", "varied")
    )
    effect = varied.loc["wise:Wise", "effect"].iloc[0]
    assert effect == pytest.approx(0.2, abs=0.05)
    textbook = TTestIndPower().power(effect / np.std(np.arange(11) / 10, ddof=1), 20, **ONE_SIDED)
    assert varied.loc[("wise:Wise", 20), "power"] == pytest.approx(textbook, abs=0.04)
    assert alike.loc[("wise:Wise", 20), "power"] > 0.95
    assert varied.loc[("random", 20), "power"] < 0.1
    assert "different power" in cli(*words, "--people", people, "--out", "alike")[1]


def test_a_fit_by_participant_gives_models_that_differ_as_the_people_do(cli, answered):
    people = answered(a=[1, 1, 1, 0], b=[0, 0, 0, 1])
    common = ["--participants", 10, "--jobs", 1]
    fit = ["fit", people, "--agent", "toys:REPEATING", "--by", "participant", "--out", "fit"]
    assert cli(*fit, *common)[0] == 0
    finding = ["--finding", "flesch-blocked-accuracy", "--sizes", 5, "--experiments", 10]
    status, printed = cli("power", "--fit", "fit", *finding, *common, "--out", "power")
    assert status == 0 and "settings fitted to each of 2 people" in printed
    (pool,), (played,) = Path("power/pools").iterdir(), Path("fit/fitted").iterdir()
    assert Run(pool).record["individuals"] == Run(played).record["individuals"]
    assert pd.read_csv("power/power.csv")["power"].tolist() == [0]  # it is at chance


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--agent random", "--finding"),
        ("--contrast a b", "--agent"),
        ("--agent random --contrast a a", "different conditions"),
        ("--agent random --contrast a c", "Unknown condition"),
        ("--agent random --finding flesch-blocked", "Did you mean"),
        ("--agent random --contrast a b --sizes 1", "from 2"),
        ("--agent random --contrast blocked a --participants 99999", "20,000,000"),
        ("--agent random --contrast a b --sizes 1e9", "whole numbers"),
        ("--agent random --finding flesch-switch-cost --env-set protocol=sim", "protocol=human"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(cli, flags, words):
    status, printed = cli("power", *OWN, "--out", "power", *flags.split())
    assert status == 2 and words in printed
    assert not Path("power").exists()


def test_without_trials_the_published_statistics_give_the_spread(folder):
    contrast = ("blocked", "interleaved")
    report = mnemogym.power(
        "latent-cause", "EGO-Beukers-v0", contrast=contrast, sizes=5, participants=10, jobs=1
    )
    ((effect, found),) = report.table[["effect", "power"]].to_numpy()
    sd = np.hypot(0.157, 0.170) / 2**0.5  # Beukers et al. (2024), in the two conditions
    assert 0.2 < found < 0.98
    assert found == pytest.approx(TTestIndPower().power(effect / sd, 5, **ONE_SIDED), abs=0.05)


def test_a_hand_made_schedule_has_its_own_effect(folder):
    tree = {"phase": "test", "context": 1, "leafiness": 4, "branchiness": 1, "trial": range(200)}
    payoffs = {"good": 25, "bad": -25}
    schedule = {n: pd.DataFrame(tree | {"reward_if_accepted": x}) for n, x in payoffs.items()}
    report = mnemogym.power(
        {"toys:Leaning": {"p": 0.7}},
        "EGO-Flesch-v0",
        schedule=schedule,
        contrast=("good", "bad"),
        participants=10,
        jobs=1,
    )
    assert report.table["effect"][0] == pytest.approx(0.7 - 0.3, abs=0.04)


def test_people_who_changed_since_the_fit_are_refused(cli, stored):
    table = mnemogym.load("people")
    Path("people").rename("original")
    contrast = ["--contrast", "reward", "transition", "--out", "new"]
    assert "has moved" in cli("power", "--fit", "fit", *contrast)[1]
    mnemogym.import_trials(table[table["participant"] != "3"], "EGO-Momennejad-v0", out="people")
    for words in (["power", "--fit", "fit", *contrast], ["evaluate", "fit"]):
        status, printed = cli(*words)
        assert status == 2 and "is no longer in people" in printed


def test_a_stored_analysis_opens_and_repeats_with_its_numbers(cli, stored):
    before = pd.read_csv("power/power.csv")
    pd.testing.assert_frame_equal(mnemogym.evaluate("power").table, before)
    status, printed = cli(*json.loads(Path("power/power.json").read_text())["command"].split()[1:])
    assert status == 0 and "Nothing was left to do" in printed
    pd.testing.assert_frame_equal(pd.read_csv("power/power.csv"), before)
