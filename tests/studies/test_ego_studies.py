import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from mnemogym.papers import ego
from mnemogym.papers.ego import revaluation, stories, trees
from mnemogym.papers.reproduce import Arms, reproduce
from mnemogym.runs.job import Job
from mnemogym.runs.sweep import Sweep
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers
from mnemogym.studies import find_study, flesch, flesch_geometry
from mnemogym.studies.estimate import Missing
from mnemogym.studies.result import judge
from mnemogym.studies.trials import Trials

REVALUATION, TREES = "EGO-Momennejad-v0", "EGO-Flesch-v0"
ONE_RULE = """
class OneRule:
    '''Accepts leafy trees in both gardens.'''

    def act(self, observation):
        leafy = observation["stimulus"][:5].sum() > 3
        return [not leafy, leafy]

    def learn(self, observation, action, after):
        pass
"""


def made_up(env, table, agent="people", graded=None, shown=None, **options):
    """Return these made-up rows as trials. `shown` are the blocked condition's representations."""
    table = pd.DataFrame(table)
    defaults = {"participant": 0, "trial": 0, "phase": "test", "p_correct": 1.0}
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    representations = {"blocked": shown or {}}
    return Trials(table, env, options, agent=agent, graded=graded, representations=representations)


def ratings(changes):
    """Return probes of three people, who each take every condition and start at 0.8 or so."""
    rows = []
    for person, name in enumerate("abc"):
        for condition, change in changes.items():
            side, before = person % 2, 0.8 + 0.05 * person  # the side that is better at first
            after = before - change * (1 + 0.1 * (person - 1))
            best_at_test = side if condition == "control" else 1 - side
            for trial, (phase, lean, best) in enumerate(
                [("baseline", before, side), ("test", after, best_at_test)]
            ):
                p_action_1 = lean if side else 1 - lean
                correct = float(round(p_action_1) == best)
                rows.append((name, condition, trial, phase, p_action_1, best, correct))
    names = ["participant", "condition", "trial", "phase", "p_action_1", "correct_action"]
    return pd.DataFrame(rows, columns=[*names, "correct"])


def results(run):
    return {result.finding.id: result for result in judge(run)}


def drawn(figures, data):
    """Return the ids of the figures that the data suffice for."""
    ids = []
    for figure in figures:
        try:
            figure.draw(data).savefig(io.BytesIO(), format="raw", dpi=10)
        except Missing:
            continue
        ids.append(figure.id)
    return ids


def test_ratings_give_scores_that_are_paired_within_people():
    found = results(made_up(REVALUATION, ratings({"reward": 0.5, "transition": 0.4, "control": 0})))
    expected = {
        "reward-revalues": 0.5,
        "transition-revalues": 0.4,
        "control-stays": 0,
        "reward-beats-transition": 0.1,
        "ratio": 0.8,
    }
    measured = {name: found[f"momennejad-{name}"].estimate.value for name in expected}
    assert measured == pytest.approx(expected)
    # The three people's leads are .09, .10 and .11.
    lead = found["momennejad-reward-beats-transition"].estimate
    assert (lead.n, lead.error) == (3, pytest.approx(0.01 / 3**0.5))


def test_a_models_score_comes_from_its_values_and_not_from_its_temperature():
    table = ratings({"reward": 0.1}).assign(participant=[0, 0, 1, 1, 2, 2], p_correct=0.9)
    table["preference"] = [-0.9, 0.45, 0.9, -0.45, -0.9, 0.45]  # 9 points, then 4.5 the other way
    table = table.rename(columns={"preference": "lead"}).assign(preference=9.0)
    found = results(made_up(REVALUATION, table, "mine", graded={"preference": "lead"}))
    assert found["momennejad-reward-revalues"].estimate.value == pytest.approx(13.5 / 18)
    # Without the declaration no column is read, whatever its name: the probabilities are.
    found = results(made_up(REVALUATION, table, "mine"))
    assert found["momennejad-reward-revalues"].estimate.value == pytest.approx(0.1)


def test_the_second_experiment_counts_those_who_switch():
    table = {
        "participant": list("abcd") * 2,
        "condition": ["policy"] * 4 + ["control"] * 4,
        "trial": 0,
        "phase": "test",
        "correct": [1, 1, 1, 0] * 2,
    }
    found = results(made_up(REVALUATION, table, experiment=2))
    assert found["momennejad-choice-policy"].estimate.value == 0.75
    assert found["momennejad-choice-control"].estimate.value == 0.25


@pytest.mark.parametrize(
    ("agent", "verdicts"),
    [
        ("model-free", ["fails", "fails", "not-applicable"]),
        ("successor", ["holds", "fails", "fails"]),
        ("model-based", ["holds", "holds", "fails"]),
    ],
)
def test_the_findings_tell_the_classic_accounts_apart(folder, agent, verdicts):
    found = results(train(Job(REVALUATION, agent, 8), folder / "run", Workers(jobs=1)))
    names = ("reward-revalues", "transition-revalues", "ratio")
    assert [found[f"momennejad-{name}"].verdict for name in names] == verdicts


@pytest.mark.parametrize(
    ("env", "conditions", "figures"),
    [
        (REVALUATION, ["reward", "control"], ["momennejad-scores"]),
        (
            TREES,
            ["blocked", "interleaved"],
            ["flesch-accuracy", "flesch-learning", "flesch-spread"],
        ),
    ],
)
def test_the_fewest_columns_give_some_findings_and_no_error(env, conditions, figures):
    index = [["a", "b"], conditions, [10, 30]]
    names = ["participant", "condition", "trial"]
    table = pd.MultiIndex.from_product(index, names=names).to_frame(index=False)
    run = made_up(env, table.assign(phase=["train", "test"] * 4, correct=1))
    found = results(run)
    assert sum(result.estimate is not None for result in found.values()) >= 3
    assert drawn(find_study(env).figures, {"people": run}) == figures
    if env == TREES:
        assert "no column context" in found["flesch-switch-cost"].reason


def test_the_switch_cost_by_hand():
    one = pd.DataFrame(
        {
            "condition": "blocked",
            "trial": [1, 5, 6, 7, 9, 12],
            "phase": ["train"] + ["test"] * 5,
            "context": [2, 1, 1, 2, 1, 1],
            "correct": [1, 0, 1, 0, 1, 1],
        }
    )
    run = made_up(TREES, pd.concat([one.assign(participant=name) for name in "ab"])[::-1])
    # Both stays are right, and one of two switches. The test's first trial is neither.
    assert flesch.switch_costs(run, "blocked").tolist() == [0.5, 0.5]


def test_choice_matrices_show_one_rule_intruding_on_the_other_garden(folder, module):
    module("one_rule", ONE_RULE)
    job = Job(
        TREES, "one_rule:OneRule", 2, conditions=["blocked"], options={"shuffle_roles": False}
    )
    first, second = flesch.choice_matrices(train(job, folder / "run", Workers(jobs=1)), "blocked")
    by_own_payoff = np.tile([0, 0, 0, 1, 1], (5, 1))
    np.testing.assert_array_equal(first, by_own_payoff)
    np.testing.assert_array_equal(second, by_own_payoff.T)


def test_choice_matrices_undo_each_persons_signs():
    context, leaves, branches = (np.indices((2, 5, 5)) + 1).reshape(3, -1)
    people = []
    for name, signs in {"a": (1, -1), "b": (-1, -1), "c": (-1, 1)}.items():
        payoffs = 25 * (np.array([leaves, branches]) - 3) * np.array(signs)[:, None]
        columns = {"context": context, "leafiness": leaves, "branchiness": branches}
        columns |= {"reward_if_accepted": np.where(context == 1, *payoffs), "correct": 1}
        columns |= {"action": payoffs.sum(axis=0) > 0, "trial": range(50), "phase": "test"}
        people.append(pd.DataFrame(columns).assign(participant=name, condition="blocked"))
    matrices = flesch.choice_matrices(made_up(TREES, pd.concat(people)), "blocked")
    diagonal = np.indices((5, 5)).sum(axis=0) > 4
    np.testing.assert_array_equal(matrices, [diagonal, diagonal])


def test_rsa_is_perfect_for_a_layer_that_holds_only_the_relevant_feature():
    relevant = np.zeros((2, 5, 5, 10))
    for level in range(5):
        relevant[0, level, :, : level + 1] = relevant[1, :, level, 5 : level + 6] = 1
    run = made_up(
        TREES, {"condition": ["blocked"]}, "mlp", shown={"hidden": relevant.reshape(1, 50, 10)}
    )
    assert flesch_geometry.rsa(run, "blocked", "specific").item() == pytest.approx(1)
    assert 0 < flesch_geometry.rsa(run, "blocked", "general").item() < 0.5


def test_mds_recovers_a_rotated_design():
    design = np.indices((2, 5, 5)).reshape(3, -1).T * [3.0, 1, 0.5]
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0][:3]
    points = flesch_geometry.layout(flesch_geometry.squared_distances((design @ rotation)[None]))
    np.testing.assert_allclose(points, design - design.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(pdist(points), pdist(design), atol=1e-5)


def test_the_authors_window_carries_training_into_the_test():
    training = np.arange(601) < 400
    table = {
        "participant": 0,
        "condition": "blocked",
        "trial": range(601),
        "phase": np.where(training, "train", "test"),
        "correct_action": 1,
        "p_correct": 1.0,
        "episodic_sum": 2.6,
        "semantic_sum": np.where(training, 2.6, 2.4),
    }
    run = made_up(TREES, table, "ego")
    assert trees.raw(run, "blocked").item() == 0.5
    # The windows that end on trials 401 to 448 hold 48, 47, ... 1 training trials.
    expected = 0.5 + 0.5 * (48 * 49 / 2) / 50 / 200
    assert trees.smoothed(run, "blocked").item() == pytest.approx(expected)


def test_contexts_that_differ_only_in_training_are_parted_but_not_decoded():
    story = np.arange(200)
    graph, test = story % 2, story >= 160
    table = {"condition": "blocked", "story": story, "graph": graph}
    table |= {"phase": np.where(test, "test", "train")}
    contexts = np.eye(2)[np.where(test, 0, graph)][None]
    run = made_up("EGO-Beukers-v0", table, "ego", shown={"context": contexts})
    run.table = lambda columns, condition: pd.DataFrame(table)[columns]
    assert stories.separation(run, "blocked").item() == 1
    assert stories.decoding(run, "blocked").item() == 0.5


def test_stored_contexts_are_sorted_by_role_whatever_was_shown(folder):
    run = train(Job(REVALUATION, "ego", 3, conditions=["transition"]), folder / "run", Workers(1))
    means, _ = revaluation.stored_contexts(run, "transition")
    assert means["learning"][:, 2:].argmax(axis=2).tolist() == [[0, 1, 2, 3]] * 3
    assert means["relearning"][:, 4:].argmax(axis=2).tolist() == [[3, 2]] * 3


def test_the_whole_paper_is_measured_and_drawn(folder, monkeypatch):
    def small(arm):
        if not isinstance(arm, Sweep):
            return replace(arm, participants=3)
        ends = {name: [values[0], values[-1]] for name, values in arm.settings.items()}
        return replace(arm, job=small(arm.job), settings=ends)

    planned = ego.PAPER.arms(True)
    kept = {finding.arm for finding in ego.PAPER.findings} | {"trees-reference"}
    # These repeat the measures of others.
    kept -= {"revaluation-paper", "stories-reference-rates", "trees-paper-sim", "trees-random-sim"}
    arms = {name: small(arm) for name, arm in planned.items() if name in kept}
    findings = [finding for finding in ego.PAPER.findings if finding.arm in arms]
    monkeypatch.setattr(ego, "PAPER", replace(ego.PAPER, arms=lambda full: arms, findings=findings))
    assert reproduce("ego", folder / "ego", Workers(jobs=1))
    played = Arms(folder / "ego")
    unmeasured = {result.reason for result in played.results() if result.estimate is None}
    assert unmeasured <= {"There is no reward revaluation to compare with."}
    assert drawn(ego.PAPER.figures, played) == [figure.id for figure in ego.PAPER.figures]
    runs = {"ego": played.run("trees-reference")}
    assert len(drawn(flesch.STUDY.figures, runs)) == len(flesch.STUDY.figures)


def test_every_finding_names_an_arm_and_a_figure_that_exist():
    studies = [find_study(f"EGO-{name}-v0") for name in ("Momennejad", "Beukers", "Flesch")]
    figures = {figure.id for part in (ego.PAPER, *studies) for figure in part.figures}
    assert {f.figure for part in (ego.PAPER, *studies) for f in part.findings} <= figures
    assert {f.arm for f in ego.PAPER.findings} | {*ego.PAPER.judged} <= set(ego.PAPER.arms(False))
