import numpy as np
import pytest

from mnemogym.envs import PARADIGMS, make_paradigm
from mnemogym.fitting.likelihood import Likelihood, RuleFit, likelihoods, log_likelihood
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Draws, predict, read_sessions
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers


@pytest.mark.parametrize(
    ("env", "agent"),
    [*((env, "toys:Restless") for env in PARADIGMS.names()), ("EGO-Beukers-v0", "latent-cause")],
)
def test_a_participant_replayed_with_its_own_seed_gets_its_probabilities_back(
    env, agent, monkeypatch
):
    options = dict(make_paradigm(env, {}).SHORT)
    if env.startswith("WiNN"):
        options |= {"observation": "factors", "context_tests": "none"}
    paradigm = make_paradigm(env, options)
    job = Job(env, agent, 2, seed=5, conditions=[paradigm.condition], options=options)
    run = train(job, "run", Workers(1))
    model, sessions = ModelSpec.named(agent).for_run(run), read_sessions(run)
    rngs = (job.design.stream(paradigm.condition, participant, "agent") for participant in (0, 1))
    monkeypatch.setattr(Draws, "rng", lambda *_: next(rngs))
    found = np.concatenate(predict([model], sessions, [{}], Draws(1)), axis=2)[0, 0, :, 1]
    rows = run.table(asked=True)
    chosen = rows.query("probe < 0" if "probe" in rows else "trial >= 0")["p_action_1"].to_numpy()
    assert np.ptp(chosen) > 0.01
    np.testing.assert_array_equal(found, chosen)


def test_chance_is_averaged_over_whole_sessions_and_a_miss_adds_nothing(answered):
    table = log_likelihood(answered(a=[1, "", 1, 1]), "toys:Stubborn", draws=400)
    assert table["trial"].tolist() == [0, 2, 3]
    # By hand: the first n choices have probability (0.8^n + 0.2^n) / 2, which is 0.5, 0.34, 0.26.
    assert np.exp(table["log_likelihood"].cumsum()).tolist() == pytest.approx(
        [0.5, 0.34, 0.26], abs=0.03
    )
    # The s.d. of the likelihood over draws is 0.252, so that of its log mean is this:
    assert table["session_error"][0] == pytest.approx(0.252 / 0.26 / 400**0.5, rel=0.15)


def test_later_choices_are_scored_given_the_earlier_ones():
    likelihood = Likelihood(np.log([[0.8, 0.8, 0.8], [0.2, 0.2, 0.2]]))
    assert np.exp(likelihood.total(np.arange(3) < 1)[0]) == pytest.approx(0.26 / 0.5)


def test_the_error_is_the_jackknifes_even_where_one_draw_has_all_the_weight():
    logs = np.array([0.0, -800, -801])
    without = [np.logaddexp(-800, -801), 0, 0]
    likelihood = Likelihood(logs[:, None])
    assert likelihood.total()[1] == pytest.approx(np.sqrt(2 * np.var(without)))
    assert likelihood.effective() == 1


def test_draws_are_added_until_a_mixtures_rare_part_is_found(answered):
    run = answered(**{f"p{i}": [1] * 20 for i in range(15)}, usual=[0] * 20)
    exact = np.log(np.mean((0.1 + 0.8 * np.linspace(0, 1, 100_000) ** 8) ** 20))

    def scored(**budget):
        rows = log_likelihood(run, "toys:Rare", **budget).groupby("participant")
        return rows["log_likelihood"].sum().drop("usual"), rows["lower_bound"].first()

    few, flagged = scored(max_draws=32)
    assert few.mean() < exact - 1.5 and flagged.drop("usual").all() and not flagged["usual"]
    enough, flagged = scored(max_draws=4_000)
    assert enough.mean() == pytest.approx(exact, abs=0.25) and not flagged.any()


def test_a_lapse_mixes_in_guesses(answered):
    table = log_likelihood(answered(a=[1, 0]), "toys:Flat", temperature=0, lapse=0.2)
    assert np.exp(table["log_likelihood"]).tolist() == pytest.approx([0.9, 0.1])


def test_every_candidate_meets_the_same_draws(answered):
    sessions = read_sessions(Run(answered(a=[1, 1, 0], b=[0, 0, 1])))
    models = [ModelSpec.named("toys:Restless").on("EGO-Flesch-v0", {})]
    both, _ = predict(models, sessions, [{}] * 2, Draws(3))
    (alone,) = predict(models, sessions[:1], [{}], Draws(2))
    np.testing.assert_array_equal(both[0], both[1])
    np.testing.assert_array_equal(both[0, :2], alone[0])
    assert (both[0, 0] != both[0, 1]).all()


def test_a_missed_card_is_not_turned_over(cli, folder):
    lines = ["participant,condition,trial,scene,left,right,left_value,right_value,action"]
    lines += [f"a,orthogonal,{t},{t},{t},{t + 9},1,0,{a}" for t, a in enumerate([1, "", 1])]
    (folder / "t.csv").write_text("\n".join(lines))
    cli("import", "t.csv", "--env", "EpisodicPolicy-DuncanShohamy-v0", "--out", "run")
    found = np.exp(log_likelihood("run", "toys:Counting")["log_likelihood"])
    assert found.tolist() == pytest.approx([0.1, 0.2])


def test_a_rating_is_scored_as_a_share_of_each_action(cli):
    env = "EGO-Momennejad-v0"
    table = train(Job(env, "random", 1, conditions=["reward"]), "sim", Workers(1)).table()
    table.drop(columns=["action", "correct"]).assign(p_action_1=0.75).to_csv("t.csv")
    assert cli("import", "t.csv", "--env", env, "--out", "run")[0] == 0
    found = log_likelihood("run", "toys:Flat", temperature=0.25)["log_likelihood"]
    assert found.tolist() == pytest.approx([0.75 * np.log(0.8) + 0.25 * np.log(0.2)] * 2)


@pytest.mark.parametrize("rated", [False, True])
def test_the_choice_rule_finds_the_top_of_a_grid(rated):
    rng = np.random.default_rng(0)
    values = [rng.normal(0, 3, n) + rng.normal(0, 0.5, (3, n)) for n in (150, 250)]
    truths = [0.1 + 0.8 / (1 + np.exp(-2 * each[0])) for each in values]
    responses = truths if rated else [(rng.random(len(p)) < p) * 1.0 for p in truths]

    def by_definition(temperature, lapse):
        total = 0
        for value, y in zip(values, responses, strict=True):
            p = lapse / 2 + (1 - lapse) / (1 + np.exp(-value / temperature))
            total += np.log((p**y * (1 - p) ** (1 - y)).prod(axis=1).mean())
        return total

    rule = RuleFit(responses, (0.001, 100), (0.001, 1))
    best, temperature, lapse = rule.best([each[..., None] for each in values])
    assert best == pytest.approx(by_definition(temperature, lapse))
    grid = [
        by_definition(t, x) for t in np.geomspace(0.1, 3, 20) for x in np.linspace(0.01, 0.5, 20)
    ]
    assert best >= max(grid) - 1e-4


def test_a_class_without_a_temperature_is_given_one(answered):
    table = log_likelihood(answered(a=[1]), "toys:Leaning", temperature=0.5)
    assert np.exp(table["log_likelihood"][0]) == pytest.approx(0.6**2 / (0.6**2 + 0.4**2))


def test_a_model_is_told_of_a_missed_response(answered):
    table = log_likelihood(answered(a=[1, "", 1], b=[1, 0, 1]), "toys:Sulking")
    assert np.exp(table["log_likelihood"]).tolist() == pytest.approx([0.6, 0.9, 0.6, 0.4, 0.6])


def test_stratified_draws_are_right_on_average_and_vary_less(answered):
    run = Run(answered(**{f"p{i}": [1, 1, 1] for i in range(150)}))
    model, sessions = ModelSpec.named("toys:Trait").for_run(run), read_sessions(run)
    plain, stratified = (
        np.exp([each.total()[0] for each in likelihoods([model], sessions, {}, Draws(8, 0, on))])
        for on in (False, True)
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    exact = np.average((1 + np.exp(-2 * nodes)) ** -3, weights=weights)
    assert stratified.mean() == pytest.approx(exact, abs=0.006)
    assert stratified.std() < plain.std() / 3


def test_a_preset_may_encode_the_stimuli_but_not_change_the_design(folder):
    run = train(Job("EGO-Flesch-v0", "random", 1, conditions=["blocked"]), "run", Workers(1))
    source = train(Job(run.env, "mlp", 1, options={"protocol": "sim"}), "source", Workers(1))
    options = ModelSpec.named(source).for_run(run).record()["options"]
    assert (options["protocol"], options["observation"]) == ("human", "blobs")


def test_a_fitted_run_as_the_agent_brings_its_fitted_values(answered, simulated):
    model = simulated("toys:Leaning", 1, individuals=[{"p": 0.9, "lapse": 0.5}])
    assert np.exp(log_likelihood(answered(a=[1]), model)["log_likelihood"][0]) == pytest.approx(0.7)
