"""Does blocked training help people learn two rules for the same trees? (Flesch et al. 2018)"""

from collections.abc import Mapping
from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.envs.flesch import LEVELS, MIDDLE, POINTS
from mnemogym.runs.run import Run
from mnemogym.studies import flesch_geometry, plot
from mnemogym.studies.accuracy import PublishedAccuracy, draw_accuracy
from mnemogym.studies.estimate import Estimate, Missing, by_unit, difference, mean
from mnemogym.studies.finding import Finding, above, within
from mnemogym.studies.measures import Runs, answers, tabulate
from mnemogym.studies.study import Figure, Study

CITATION = "Flesch et al. (2018), PNAS 115, E10313, Experiment 1a; means of their released data"

# The mean, its standard error and the number of people.
_TEST_ACCURACY = {
    "blocked": (0.9178, 0.0120, 48),
    "blocked-20": (0.8867, 0.0172, 41),
    "blocked-2": (0.8333, 0.0195, 40),
    "interleaved": (0.8757, 0.0135, 47),
}
_SWITCH_COST = {
    "blocked": (0.0190, 0.0072, 48),
    "blocked-20": (0.0275, 0.0074, 41),
    "blocked-2": (0.0185, 0.0077, 40),
    "interleaved": (0.0132, 0.0073, 47),
}
BIN = 50  # trials
_CURVES = {
    "blocked": (864, 958, 972, 961, 879, 945, 973, 966, 932, 912, 919, 909),
    "blocked-20": (699, 807, 823, 844, 866, 874, 884, 880, 887, 887, 893, 881),
    "blocked-2": (605, 704, 755, 752, 770, 813, 803, 802, 843, 836, 836, 818),
    "interleaved": (681, 760, 783, 798, 821, 839, 842, 845, 887, 880, 864, 871),
}  # in thousandths

# About a fifth of blocking's lead in people.
SMALLEST_TEST_LEAD, SMALLEST_TRAINING_LEAD = 0.01, 0.03
_MARGIN = 0.04  # twice the largest standard error of people's means
_HUMAN = {"protocol": "human"}


def _estimates(rows: Mapping[str, tuple[float, float, int]]) -> dict[str, Estimate]:
    return {condition: Estimate.from_error(*row) for condition, row in rows.items()}


def _in_order(run: Run, condition: str, needs: list[str]) -> pd.DataFrame:
    """Return a condition's trials in order, with `session` and `step` numbered from 0."""
    rows = answers(run, needs, condition=condition)
    session = rows.groupby(["unit", "participant"], observed=True).ngroup().to_numpy()
    rows = rows[["trial", "phase", "score", *needs]].assign(session=session)
    rows = rows.sort_values(["session", "trial"])
    return rows.assign(step=rows.groupby("session").cumcount().to_numpy())


def _training_lead(run: Run) -> Estimate:
    blocked, interleaved = (answers(run, condition=name) for name in ("blocked", "interleaved"))
    return difference(*(rows["score"][rows["phase"] != "test"] for rows in (blocked, interleaved)))


def switch_costs(run: Run, condition: str) -> pd.Series:
    """Return each unit's test accuracy when the garden stays, minus that when it changes."""
    rows = _in_order(run, condition, ["context"])
    rows = rows[rows["phase"] == "test"]
    change = rows.groupby("session")["context"].diff().abs().to_numpy(float)
    return by_unit(by_unit(rows["score"][change == 0]) - by_unit(rows["score"][change > 0]))


def _switch_cost(run: Run) -> Estimate:
    if not (conditions := [name for name in run.conditions if name in _SWITCH_COST]):
        raise Missing("The run has none of the curricula that people took.")
    return mean(pd.concat([switch_costs(run, condition) for condition in conditions]))


def _learning(runs: Runs) -> matplotlib.figure.Figure:
    people = {
        condition: pd.Series(curve, BIN * (np.arange(len(curve)) + 0.5)) / 1000
        for condition, curve in _CURVES.items()
    }
    series = tabulate(partial(_in_order, needs=[]), runs)
    return plot.curve_chart(series, "step", "Trial", people=people, bin_width=BIN)


def _switching(runs: Runs) -> matplotlib.figure.Figure:
    series = tabulate(lambda run, condition: mean(switch_costs(run, condition)), runs)
    ylabel = "Accuracy, same garden minus new garden"
    return plot.bar_chart(series, ylabel, _estimates(_SWITCH_COST), chance=0)


def choice_matrices(run: Run, condition: str) -> np.ndarray:
    """Return P(accept) at test by garden (first met, then the other), irrelevant and own level.

    Levels are turned so that the higher pays more, in the garden where that feature matters.
    """
    needs = ["context", "leafiness", "branchiness", "reward_if_accepted"]
    chosen = "action" if run.people else "p_action_1"
    rows = _in_order(run, condition, [*needs, chosen]).dropna(subset=needs)
    context, leaves, branches, payoff = (rows[name].to_numpy(int) for name in needs)
    who = rows["session"].to_numpy()
    own, other = np.where(context == 1, [leaves, branches], [branches, leaves]) - MIDDLE
    slopes = np.zeros((len(who), 2))
    np.add.at(slopes, (who, context - 1), own * payoff)
    first = context[np.searchsorted(who, who)]
    cell = np.stack([context != first, other * np.sign(slopes[who, 2 - context]), payoff / POINTS])
    cell[1:] += MIDDLE - 1
    accepted = rows[chosen].to_numpy(float, na_value=np.nan)
    kept = (rows["phase"] == "test").to_numpy(bool) & ~np.isnan(accepted)
    if not kept.any():
        raise Missing("No participant has choices at test.")
    place = tuple(cell[:, kept].astype(int))
    totals, counts = np.zeros((2, 2, LEVELS, LEVELS))
    np.add.at(totals, place, accepted[kept])
    np.add.at(counts, place, 1)
    return totals / np.where(counts, counts, np.nan)


def _choices(runs: Runs) -> matplotlib.figure.Figure:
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
                image = axes.imshow(matrix, "RdBu", vmin=0, vmax=1, origin="lower", extent=place)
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


_ACCURACY = PublishedAccuracy("flesch", CITATION, _estimates(_TEST_ACCURACY), _HUMAN)
_EGO_ACCURACY = {"blocked": 0.822, "interleaved": 0.793}  # of the EGO paper's model

STUDY = Study(
    "EGO-Flesch-v0",
    [
        Finding(
            "flesch-blocked-trains-better",
            "Accuracy during training is higher when it is blocked than when it is interleaved.",
            "people",
            CITATION,
            _training_lead,
            above(SMALLEST_TRAINING_LEAD),
            published=0.1433,
            published_error=0.0158,
            options=_HUMAN,
            figure="flesch-learning",
        ),
        _ACCURACY.lead(
            "blocked",
            "interleaved",
            "Blocked training beats interleaved training at test.",
            above(SMALLEST_TEST_LEAD),
            paper=0.029,
            note="The paper's model had feedback at test, which people did not.",
        ),
        _ACCURACY.lead(
            "blocked",
            "blocked-2",
            "Blocks of 200 trials beat blocks of 2 at test.",
            above(SMALLEST_TEST_LEAD),
        ),
        *(_ACCURACY.level(name, _MARGIN, paper=_EGO_ACCURACY.get(name)) for name in _TEST_ACCURACY),
        Finding(
            "flesch-switch-cost",
            "At test, a change of garden costs as little accuracy as it costs people.",
            "people",
            CITATION,
            _switch_cost,
            within(_MARGIN, of=0.0193),
            published=0.0193,
            published_error=0.0037,
            options=_HUMAN,
            figure="flesch-switching",
            note="Over the published curricula that the run has.",
        ),
        *flesch_geometry.FINDINGS,
    ],
    [
        Figure(
            "flesch-accuracy",
            "Test accuracy by curriculum, with 95% intervals. People: Flesch et al. (2018).",
            partial(draw_accuracy, people=_ACCURACY.people),
        ),
        Figure(
            "flesch-learning",
            "Accuracy in bins of 50 trials, with one standard error. In the published curricula "
            "the test begins at trial 400.",
            _learning,
        ),
        Figure(
            "flesch-switching",
            "The cost of a change of garden at test, with 95% intervals.",
            _switching,
        ),
        Figure(
            "flesch-choices",
            "Choices at test over the 5×5 trees. Upwards is the payoff that the tree would have in "
            "the other garden, so a tilted boundary shows the other garden's rule intruding.",
            _choices,
        ),
        *flesch_geometry.FIGURES,
    ],
)
