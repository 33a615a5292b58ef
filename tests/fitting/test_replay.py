"""`mnemogym.replay`, and a fit in the place of an agent."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mnemogym as mg
from mnemogym.errors import UsageError
from mnemogym.fitting.likelihood import log_likelihood

TALKERS = """
    from scipy import stats

    import toys


    class Stubborn(toys.Stubborn):
        def columns(self):
            return {"leaning": self.p, "context": 7}

        def response_time(self, action):
            return stats.expon(scale=self.p + action)


    class Winning:
        "Takes the left option with one probability, whatever happens."

        def __init__(self, p=0.5):
            self.p = p

        def act(self, observation):
            return [self.p, 1 - self.p]

        def learn(self, observation, action, after):
            pass
"""
QUIET = {"jobs": 1, "progress": False}
FIXED = {"temperature": 1, "lapse": 0}


@pytest.fixture(autouse=True)
def talkers(module, toys):
    module("talkers", TALKERS)


def trees(**responses):
    rows = [
        {"participant": person, "trial": trial, "action": action, "response_time": 0.5 + trial}
        for person, actions in responses.items()
        for trial, action in enumerate(actions)
    ]
    tree = {"phase": "test", "context": 1, "leafiness": 4, "branchiness": 1}
    table = pd.DataFrame(rows).assign(condition="blocked", reward_if_accepted=25, **tree)
    return mg.import_trials(
        table.assign(entropy=9), "EGO-Flesch-v0", keep="entropy", progress=False
    )


def test_a_replay_gives_each_steps_probabilities_with_the_lapse():
    people = trees(a=[1, None, 0], b=[0])
    table = mg.replay(people, "toys:Leaning", settings={"p": 0.9, "lapse": 0.5}, **QUIET)
    assert table["participant"].tolist() == ["a", "a", "a", "b"]
    assert table["response_time"].tolist() == [0.5, 1.5, 2.5, 0.5]
    assert table[["p_action_0", "p_action_1"]].to_numpy() == pytest.approx(
        np.tile([0.3, 0.7], (4, 1))
    )
    expected = np.log([0.7, np.nan, 0.3, 0.3])
    assert table["log_likelihood"].to_numpy() == pytest.approx(expected, nan_ok=True)
    assert table["entropy"].to_numpy() == pytest.approx(0.61086, abs=1e-5)
    assert (table["person_entropy"] == 9).all()
    assert "effective_draws" not in table  # it took no random number


def test_a_stochastic_models_columns_follow_the_posterior_over_its_draws():
    people = trees(a=[1, 1, 0])
    table = mg.replay(people, "talkers:Stubborn", draws=50, **QUIET)
    high = (table["p_action_1"][0] - 0.2) / 0.6  # the share of draws that lean to action 1
    assert 0.25 < high < 0.75
    weights = np.array([[high * 0.8**n, (1 - high) * 0.2**n] for n in range(3)])
    weights /= weights.sum(axis=1, keepdims=True)
    assert table["leaning"].to_numpy() == pytest.approx(weights @ [0.8, 0.2])
    assert table["p_action_1"].to_numpy() == pytest.approx(weights @ [0.8, 0.2])
    effective = 50 / (weights**2 @ [1 / high, 1 / (1 - high)])
    assert table["effective_draws"].to_numpy() == pytest.approx(effective)
    assert (table["context"].tolist(), table["model_context"].round(9).tolist()) == (
        [1] * 3,
        [7] * 3,
    )
    # A response time is predicted given the action, which is evidence about the draw too.
    density = weights[1] @ stats.expon.pdf(0.5, scale=[1.8, 1.2])
    assert table["time_log_likelihood"][0] == pytest.approx(np.log(density))


def test_a_replay_agrees_with_the_likelihood_and_warns_of_few_draws():
    run = mg.train("toys:Restless", "Classic-CardSort-v0", participants=3, **QUIET)
    with pytest.warns(UserWarning, match="In 3 sessions"):
        table = mg.replay(run, "toys:Restless", draws=3, **QUIET)
    theirs = log_likelihood(run, "toys:Restless", draws=3, max_draws=3)
    assert table["log_likelihood"].to_numpy() == pytest.approx(theirs["log_likelihood"].to_numpy())
    assert table.filter(like="p_action_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert table["action"].equals(run.table()["action"])


OURS = [
    ("ego", "EGO-Beukers-v0", "prediction_error context_change retrieval_match retrieval_entropy"),
    ("ego", "EGO-Momennejad-v0", "context_change retrieval_entropy"),
    ("ego", "Classic-HiddenFeature-v0", "prediction_error retrieval_match"),
    ("episodic-schema", "EGO-Beukers-v0", "prediction_error belief_change retrieval_gain"),
    ("episodic-schema", "Classic-TwoStep-v0", "prediction_error encoding_strength"),
    ("latent-cause", "EGO-Beukers-v0", "feedback_surprise cause_change"),
    ("hybrid", "EGO-Momennejad-v0", "prediction_error transition_error successor_error"),
    ("model-free", "EGO-Momennejad-v0", "prediction_error"),
    ("hebbian-gating", "EGO-Flesch-v0", "preference context_change"),
    ("lstm", "EGO-Beukers-v0", "prediction_error context_change"),
    ("lstm", "Classic-TwoStep-v0", "prediction_error"),
    ("winn", "EGO-Flesch-v0", "preference context_change"),
    ("two-step", "Classic-TwoStep-v0", "prediction_error surprise"),
]


@pytest.mark.filterwarnings("ignore:In 2 sessions")
@pytest.mark.parametrize(("agent", "env", "latents"), OURS)
def test_our_models_report_latents_that_change_no_answer(agent, env, latents):
    options = mg.envs.make_paradigm(env, {}).SHORT
    condition = mg.envs.make_paradigm(env, options).conditions()[0]
    run = mg.train("random", env, participants=2, conditions=condition, options=options, **QUIET)
    table = mg.replay(run, agent, draws=2, **QUIET)
    for name in latents.split():
        assert table[name].std() > 0, name
    without = log_likelihood(run, agent, draws=2, max_draws=2)["log_likelihood"]
    assert table["log_likelihood"].dropna().to_numpy() == pytest.approx(without.to_numpy())


def test_a_prediction_error_is_what_the_model_learns_from():
    run = mg.train("random", "EGO-Momennejad-v0", participants=1, conditions="reward", **QUIET)
    table = mg.replay(run, "successor", settings={"learning_rate": 0.25}, **QUIET)
    errors = table["prediction_error"].dropna()
    # The best state pays 1. Its expected payoff goes 0, 0.25, 0.4375.
    paying = table.loc[errors.index, "state"] == table.loc[errors.idxmax(), "state"]
    assert errors[paying].to_numpy()[:3] == pytest.approx([1, 0.75, 0.5625])


def test_egos_context_and_retrieval_on_the_second_state_of_a_story():
    run = mg.train("random", "EGO-Beukers-v0", participants=1, conditions="blocked", **QUIET)
    settings = {"learning_rate": 0, "updates": 1, "gate_bias": 0, "state_weight": 0.25}
    second = mg.replay(run, "ego", settings=settings, **QUIET).iloc[1]
    # With the gate at 1/2 the context goes from (1, 0) to (1/2, 1), and the states are orthogonal.
    cosine = 0.5 / np.hypot(0.5, 1)
    assert second["context_change"] == pytest.approx(1 - cosine)
    assert second["retrieval_match"] == pytest.approx(0.75 * cosine)
    assert second["retrieval_entropy"] == 0  # memory holds one episode


def two_step_people():
    run = mg.train(
        "two-step", "Classic-TwoStep-v0", participants=4, options={"trials": 40}, **QUIET
    )
    table = run.table().filter(regex="^(?!pays_)").loc[:, :"reward"]
    return table.drop(columns=["p_action_1", "p_correct"])


def test_a_simulation_draws_the_payoffs_that_nobody_recorded():
    table = two_step_people()
    table = table.assign(chance_0=0, chance_1=1, chance_2=0, chance_3=1)
    table = table.drop(columns=["correct", "correct_action"])
    people = mg.import_trials(table, "Classic-TwoStep-v0", progress=False)
    assert people.record["stand_ins"]
    own = mg.replay(people, "talkers:Winning", settings={"p": 1}, simulate=3, **QUIET)
    assert own.groupby(["participant", "simulation"]).size().tolist() == [80] * 12
    assert own["left"].to_numpy()[:80].tolist() == table["left"][:80].tolist()
    aliens = own[own["stage"] == 2]
    assert (aliens["action"] == 0).all() and (aliens["reward"] == aliens["left"]).all()

    unknown = mg.import_trials(table.filter(regex="^(?!chance_)"), people.env, progress=False)
    with pytest.raises(UsageError, match="what other choices would have brought"):
        mg.replay(unknown, "two-step", simulate=1, **QUIET)
    fit = mg.fit(unknown, {"talkers:Winning": {"p": 1, **FIXED}}, participants=2, **QUIET)
    (check,) = (each for each in fit.tables if each.title == "Predictive check")
    assert "earlier ones" in check.note


@pytest.fixture
def fitted(folder):
    people = trees(a=[1] * 27 + [0] * 3, b=[1, 0, 0] * 10, c=[1, 1, 0] * 10)
    agents = {"toys:Leaning": {"p": (0.05, 0.95), "temperature": 1, "lapse": 0.1}}
    return people, mg.fit(people, agents, by="participant", participants=2, out="fit", **QUIET)


def test_a_fit_replays_and_checks_each_person_with_their_own_settings(fitted, cli):
    people, fit = fitted
    rates = [0.9, 1 / 3, 2 / 3]
    table = mg.replay(people, fit, **QUIET)
    assert table.groupby("participant")["p_action_1"].mean().tolist() == pytest.approx(
        rates, abs=0.02
    )
    changed = mg.replay(people, fit, settings={"p": 1}, **QUIET)
    assert changed["p_action_1"].to_numpy() == pytest.approx(0.95)  # the lapse stays
    assert cli("replay", people.folder, "--agent", "fit", "--out", "r.csv", "--jobs", 1)[0] == 0
    assert pd.read_csv("r.csv")["p_action_1"].to_numpy() == pytest.approx(table["p_action_1"])

    dots = fit.figures["fit-predictive"].axes[1].collections[0].get_offsets()
    assert np.array(dots) == pytest.approx(np.column_stack([rates, rates]), abs=0.02)
    with pytest.raises(UsageError, match="other trials"):
        mg.replay(trees(a=[1, 0]), fit, **QUIET)


def test_every_command_takes_a_fit_with_its_lapse(folder, cli):
    people = trees(**{name: np.roll([1, 1, 1, 0] * 5, i) for i, name in enumerate("abcd")})
    agents = {"toys:Leaning": {"p": 1, "temperature": 1}, "talkers:Winning": FIXED}
    fit = mg.fit(people, agents, participants=2, out="fit", **QUIET)
    assert fit.fitted("toys:Leaning")[0]["lapse"] == pytest.approx(0.5, abs=0.01)

    def leans(run):
        return run.table()["p_action_1"].to_numpy() == pytest.approx(0.75, abs=0.01)

    with pytest.raises(UsageError, match="several models"):
        mg.train(fit)
    small = {"participants": 2, "model": "Leaning", **QUIET}
    assert leans(mg.train(fit, conditions="blocked", **small))
    assert leans(mg.train(fit, "EGO-Momennejad-v0", **small))
    by_hand = mg.train("toys:Leaning", people.env, settings={"p": 1, "lapse": 0.5}, participants=1)
    assert leans(by_hand) and by_hand.label == "toys:Leaning (p=1.0, lapse=0.5)"
    words = "--agent", "fit", "--model", "toys:Leaning", "--participants", 1, "--jobs", 1
    assert cli("train", *words, "--out", "run")[0] == 0 and leans(mg.runs.run.Run("run"))

    board = mg.compare(fit, "EGO-Momennejad-v0", out="board", **small)
    assert "toys:Leaning (fitted)" in board.table["agent"].tolist()
    (played,) = (folder / "board").glob("runs/toys*/*/default")
    assert leans(mg.runs.run.Run(played))
    assert any("--agent" in line and "--model toys:Leaning" in line for line in board.commands)

    question = {"contrast": ("blocked", "interleaved"), "sizes": 4, "experiments": 10}
    short = {"people": people, "options": {"test_trials": 2}}
    mg.power(fit, out="power", **question, **short, **small | {"participants": 10})
    (model,) = json.loads((folder / "power/power.json").read_text())["models"].values()
    assert model["individuals"][0]["lapse"] == pytest.approx(0.5, abs=0.01)


def test_the_tutorial_runs_on_simulated_participants(monkeypatch, capsys):
    people = mg.import_trials(two_step_people(), "Classic-TwoStep-v0", progress=False)
    monkeypatch.setattr(mg, "dataset", lambda name, out: people, raising=False)
    monkeypatch.setattr(mg, "fit", partial(mg.fit, participants=2, **QUIET), raising=False)
    page = Path(__file__).parents[2] / "docs/tutorials/fit-people.md"
    names = {}
    exec(re.search(r"```py\n(.*?)```", page.read_text("utf-8"), re.S)[1], names)
    # The first reward's error, times the person's own rate, is that alien's next value.
    rates = pd.read_csv("parameters.csv").query("setting == 'learning_rate'")["estimate"]
    aliens = names["trials"].query("stage == 2 and value > 0").groupby("participant")
    assert aliens["value"].first().tolist() == pytest.approx(rates.tolist())
    assert len(pd.read_csv("regressors.csv")) == 4 * 80


def test_a_fit_of_trained_weights_plays_those_weights(simulated):
    trained = simulated("toys:TRAINED", 4, "trained")
    fit = mg.fit(simulated(), trained, participants=2, **QUIET)
    run = mg.train(fit, participants=2, **QUIET)
    assert run.weight_file(1).read_bytes() == trained.weight_file(1).read_bytes()
    assert run.record["individuals"] == fit.fitted(str(trained.folder))
    with pytest.raises(UsageError, match="play only there"):
        mg.train(fit, "EGO-Beukers-v0")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "ego"}, "one of a fit's models"),
        ({"out": "table.txt"}, "ends in .csv"),
        ({"draws": 0}, "draws"),
        ({"settings": {"lapse": 2}}, "from 0 to 1"),
        ({"settings": {"rate": 2}}, "rate"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        mg.replay(trees(a=[1]), "toys:Leaning", **arguments)
