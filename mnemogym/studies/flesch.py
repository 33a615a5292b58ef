"""Does blocked training help people learn two rules for the same trees? (Flesch et al. 2018)"""

from contextlib import suppress
from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.envs.flesch import LEVELS, MIDDLE, POINTS, Flesch
from mnemogym.studies import flesch_geometry, plot
from mnemogym.studies.accuracy import FinalAccuracy, draw_accuracy, learns
from mnemogym.studies.estimate import Estimate, Missing, by_unit, difference, mean
from mnemogym.studies.finding import Finding, ability, above, below, depending_on, within
from mnemogym.studies.human import People, least
from mnemogym.studies.measures import (
    ABOVE_CHANCE,
    Runs,
    accuracy,
    other_length,
    other_training,
    tabulate,
    totals,
)
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, parts, remembered, summary

_CITATION = "Flesch et al. (2018), PNAS 115, E10313, Experiment {}; means of their released data"
BIN = 50  # trials
# About a fifth of blocking's lead in people.
SMALLEST_TEST_LEAD, SMALLEST_TRAINING_LEAD = 0.01, 0.03
_MARGIN = 0.04  # twice the largest standard error of people's means
_CURRICULA = ("blocked", "blocked-20", "blocked-2", "interleaved")
_PAIR = ("blocked", "interleaved")
_TREE = ("context", "leafiness", "branchiness", "reward_if_accepted")
_SHADES = matplotlib.colormaps["RdBu"].with_extremes(bad="#999999")  # white is a probability of 0.5


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort a condition's trials, and number the `session` and the `step` from 0."""
    rows = rows.assign(session=rows.groupby(["unit", "participant"]).ngroup().to_numpy())
    rows = rows.sort_values(["session", "trial"])
    return rows.assign(step=rows.groupby("session").cumcount().to_numpy())


def _with_other_payoff(rows: pd.DataFrame) -> pd.DataFrame:
    """Add `other`, what the tree pays in the other garden, as the session itself shows it."""
    rows = _in_order(rows).dropna(subset=list(_TREE))
    context, leaves, branches, payoff = (rows[name].to_numpy(int) for name in _TREE)
    session = rows["session"].to_numpy()
    payoffs = np.full((session.max(initial=0) + 1, 2, LEVELS, LEVELS), np.nan)
    payoffs[session, context - 1, leaves - 1, branches - 1] = payoff
    return rows.assign(other=payoffs[session, 2 - context, leaves - 1, branches - 1])


def _gap(scores: pd.Series, first: np.ndarray, second: np.ndarray) -> pd.Series:
    return scores[first].groupby("unit").mean() - scores[second].groupby("unit").mean()


@summary()
def learning_curve(rows: pd.DataFrame) -> pd.DataFrame:
    rows = _in_order(rows)
    return rows.groupby(["unit", rows["step"].to_numpy() // BIN * BIN])["score"].mean().unstack()


@summary()
def _lengths(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby(["unit", "participant"]).size()


def training_accuracy(data: Trials, condition: str) -> pd.Series:
    table = totals(data, condition, "phase")
    sums = table.loc[table["phase"] != "test", ["sum", "count"]].groupby("unit").sum()
    return by_unit(sums["sum"] / sums["count"])


@summary("context")
def switch_costs(rows: pd.DataFrame) -> pd.Series:
    """Return each unit's test accuracy when the garden stays, minus that when it changes."""
    rows = _in_order(rows[rows["phase"] == "test"])
    change = rows.groupby("session")["context"].diff().abs().to_numpy(float)
    return _gap(rows["score"], change == 0, change > 0)


@summary(*_TREE)
def congruency_effects(rows: pd.DataFrame) -> pd.Series:
    """Return each unit's test accuracy on congruent trees, minus that on incongruent ones.

    A congruent tree calls for the same answer in both gardens, and an incongruent one for opposite
    answers. The effect is 0 if the other garden's rule never intrudes.
    """
    rows = _with_other_payoff(rows).query("phase == 'test'")
    agreement = (rows["reward_if_accepted"] * rows["other"]).to_numpy(float)
    return _gap(rows["score"], agreement > 0, agreement < 0)


@summary(*_TREE, "choice")
def _choices_by_payoffs(rows: pd.DataFrame) -> pd.DataFrame:
    rows = _with_other_payoff(rows)
    second = rows["context"] != rows.groupby("session")["context"].transform("first")
    test = rows.assign(second=second, choice=rows["choice"].astype(float)).query("phase == 'test'")
    return test.groupby(["second", "other", "reward_if_accepted"])["choice"].agg(["sum", "count"])


def choice_matrices(data: Trials, condition: str) -> np.ndarray:
    """Return P(accept) at test by garden (first met, then the other), other payoff and own."""
    sums = _choices_by_payoffs(data, condition).groupby(level=[0, 1, 2]).sum().query("count > 0")
    if sums.empty:
        raise Missing("No participant has choices at test.")
    second, *payoffs = (sums.index.get_level_values(i).to_numpy(int) for i in range(3))
    other, own = np.array(payoffs) // POINTS + MIDDLE - 1
    matrices = np.full((2, LEVELS, LEVELS), np.nan)
    matrices[second, other, own] = sums["sum"] / sums["count"]
    return matrices


@remembered
def evident_rules(data: Trials) -> str:
    """Return the rules that the payoffs show, whatever the options say; empty if they show none."""
    with suppress(Missing, IndexError):  # a variant may have more levels
        rows = next(parts(data, data.conditions[0], _TREE)).dropna(subset=list(_TREE))
        recorded = {name: rows[name].to_numpy(int) for name in _TREE}
        return Flesch().evident_options(recorded).get("rules", "")
    return ""


def _other_design(rules: str, test_matters: bool, data: Trials) -> str:
    if (found := evident_rules(data)) not in ("", rules):
        return f"The payoffs follow {found} rules, not {rules} ones. Give the option rules={found}."
    return other_length(data) if test_matters else other_training(data)


def _published_curricula(data: Trials) -> list[str]:
    if not (conditions := [name for name in data.conditions if name in _CURRICULA]):
        raise Missing("The run has none of the curricula that people took.")
    return conditions


def _switch_cost(data: Trials) -> Estimate:
    return mean(pd.concat([switch_costs(data, name) for name in _published_curricula(data)]))


def _test_accuracy(data: Trials) -> Estimate:
    scores = (accuracy(data, condition=name, phase="test") for name in _published_curricula(data))
    return mean(pd.concat(scores))


# What the files of people's statistics hold, beside test accuracy, its spread and the curve.
SAMPLES = {
    "training_accuracy": training_accuracy,
    "switch_cost": switch_costs,
    "congruency_effect": congruency_effects,
}
EXPERIMENT_1A, EXPERIMENT_1B = (
    People(f"flesch2018-{name}", prefix, "flesch", _CITATION.format(name), learning_curve, BIN)
    for name, prefix in (("1a", "flesch"), ("1b", "flesch-1b"))
)


def _trains_better(people: People, smallest: float | None = None) -> Finding:
    published = people.published("training_accuracy", *_PAIR)
    return people.finding(
        "blocked-trains-better",
        "Accuracy during training is higher in the blocked curriculum than in the interleaved one "
        "(difference in accuracy).",
        lambda data: difference(*(training_accuracy(data, name) for name in _PAIR)),
        above(smallest or least(published["published"])),
        "learning",
        **published,
    )


def _beyond_the_means(people: People) -> list[Finding]:
    published = people.published("congruency_effect", *_PAIR)
    congruency = people.finding(
        "blocking-lowers-congruency",
        "At test, the irrelevant task's rule interferes less after blocked than after interleaved "
        "training (congruency effect on accuracy, blocked minus interleaved).",
        lambda data: difference(*(congruency_effects(data, name) for name in _PAIR)),
        below(least(published["published"])),
        "congruency",
        requires=[learns("blocked")],
        note="Post hoc: chosen after seeing that ego and mlp reverse the effect. The rule comes "
        "from people's data alone.",
        **published,
    )
    return [congruency, *map(people.spread, _PAIR), *map(people.whole_curve, _CURRICULA)]


def _experiment(rules: str, training: Finding, *at_test: Finding) -> list[Finding]:
    options = {"protocol": "human", "rules": rules}
    whole = options | {"test_trials": {None, 200}, "reward_test": False}
    return [
        *depending_on(options, [training], design=partial(_other_design, rules, False)),
        *depending_on(whole, at_test, design=partial(_other_design, rules, True)),
    ]


def _people(runs: Runs) -> People:
    """Return the experiment that the first run took, whose people a figure shows."""
    first = next(iter(runs.values()))
    rules = evident_rules(first) or first.options.get("rules")
    return EXPERIMENT_1B if rules == "diagonal" else EXPERIMENT_1A


def _draw_effect(name: str, ylabel: str, runs: Runs) -> matplotlib.figure.Figure:
    series = tabulate(lambda data, condition: mean(SAMPLES[name](data, condition)), runs)
    return plot.bar_chart(series, ylabel, _people(runs).estimates(name), chance=0)


def _draw_choices(runs: Runs) -> matplotlib.figure.Figure:
    matrices = tabulate(choice_matrices, runs)
    conditions = plot.groups_of(matrices)
    figure, panels = plot.panels(len(conditions), len(matrices), (2.0, 0.95))
    width, height = figure.get_size_inches()
    figure.set_size_inches(width + 1.6, height + 0.8)
    shown = iter(panels)
    for row, (label, by_condition) in enumerate(matrices.items()):
        for condition, axes in zip(conditions, shown, strict=False):
            for left, matrix in zip((0, 1.05), by_condition.get(condition, ()), strict=False):
                place = (left, left + 1, 0, 1)
                image = axes.imshow(matrix, _SHADES, vmin=0, vmax=1, origin="lower", extent=place)
            axes.set(xticks=[], yticks=[], xlim=(-0.1, 2.15), ylim=(0, 1), aspect=1)
            axes.set_frame_on(False)
            axes.set_title(condition if row == 0 else "")
        axes = panels[row * len(conditions)]
        axes.set_ylabel(plot.wrapped(label), rotation=0, ha="right", va="center")
    figure.supxlabel(
        "Payoff, rising to the right, in the garden met first and in the other", size=9
    )
    figure.colorbar(image, ax=panels, label="P(accept)", shrink=0.8, aspect=8 * len(matrices))
    return figure


_EGO_ACCURACY = {"blocked": 0.822, "interleaved": 0.793}  # of the EGO paper's model

STUDY = Study(
    "EGO-Flesch-v0",
    [
        *_experiment(
            "cardinal",
            _trains_better(EXPERIMENT_1A, SMALLEST_TRAINING_LEAD),
            EXPERIMENT_1A.lead(
                *_PAIR,
                "Blocked training beats interleaved training (difference in test accuracy).",
                above(SMALLEST_TEST_LEAD),
                paper=0.029,
                note="The paper's model had feedback at test, which people did not.",
            ),
            EXPERIMENT_1A.lead(
                "blocked",
                "blocked-2",
                "Training in blocks of 200 trials beats blocks of 2 (difference in test accuracy).",
                above(SMALLEST_TEST_LEAD),
            ),
            *(EXPERIMENT_1A.level(c, _MARGIN, paper=_EGO_ACCURACY.get(c)) for c in _CURRICULA),
            EXPERIMENT_1A.finding(
                "switch-cost",
                "The task-switch cost is near people's (test accuracy when the task repeats, minus "
                "when it switches).",
                _switch_cost,
                within(_MARGIN, of=0.0193),
                "switching",
                published=0.0193,  # over all 176 people
                published_error=0.0037,
                published_sd=0.0491,
                requires=[
                    ability("Test accuracy is above chance.", _test_accuracy, above(ABOVE_CHANCE))
                ],
                note="Over the published curricula that the run has.",
            ),
            *_beyond_the_means(EXPERIMENT_1A),
        ),
        *depending_on({"rules": "cardinal"}, flesch_geometry.FINDINGS),
        *_experiment(
            "diagonal",
            _trains_better(EXPERIMENT_1B),
            EXPERIMENT_1B.near(
                "schedules-alike",
                "With diagonal category boundaries, blocked and interleaved training give about "
                "the same test accuracy (blocked minus interleaved).",
                FinalAccuracy(*_PAIR),
                "accuracy",
                EXPERIMENT_1B.published("test_accuracy", *_PAIR),
                requires=[learns(name) for name in _PAIR],
                derived=True,
            ),
            *map(EXPERIMENT_1B.level, _CURRICULA),
            *_beyond_the_means(EXPERIMENT_1B),
        ),
    ],
    [
        Figure(
            "flesch-accuracy",
            "Test accuracy by curriculum, with 95% intervals; a dot is a participant.",
            lambda runs: draw_accuracy(runs, _people(runs).estimates()),
            "The human data are from Flesch et al. (2018): Experiment 1a, or 1b if the "
            "first run has diagonal rules.",
        ),
        Figure(
            "flesch-learning",
            "Accuracy in bins of 50 trials, with one standard error. Vertical lines mark long "
            "blocks and the start of the test. Thin lines, for a single run, are participants.",
            lambda runs: _people(runs).draw_curves(runs, "Trial", _lengths),
        ),
        Figure(
            "flesch-congruency",
            "The congruency effect at test, with 95% intervals: accuracy on trees that call for "
            "the same answer in both gardens, minus that on trees that call for opposite ones.",
            partial(_draw_effect, "congruency_effect", "Congruency effect"),
        ),
        Figure(
            "flesch-switching",
            "The switch cost at test, with 95% intervals: accuracy when the garden (the task) "
            "repeats, minus that when it changes.",
            partial(_draw_effect, "switch_cost", "Accuracy, same garden minus new garden"),
        ),
        Figure(
            "flesch-spread",
            "The SD of test accuracy between participants, with 95% intervals. Models are scored "
            "by their sampled choices, as people are.",
            lambda runs: _people(runs).draw_spread(runs),
        ),
        Figure(
            "flesch-choices",
            "Choices at test over the 5×5 trees. Upwards is the payoff that the tree would have in "
            "the other garden, so a tilted boundary shows the other garden's rule intruding. "
            "Grey cells have no data.",
            _draw_choices,
        ),
        *flesch_geometry.FIGURES,
    ],
)
