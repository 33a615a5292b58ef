"""Measures and figures that describe the sessions of any paradigm, and give no verdict."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.core.play import MOST_PLAYING
from mnemogym.runs.trials import without_probes
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, by_unit, mean, proportion
from mnemogym.studies.measures import Runs, available, tabulate
from mnemogym.studies.study import Figure, Measure, Study
from mnemogym.studies.trials import Trials, summary

_POINTS = 25  # of a learning curve, at most
_LENGTH = "Questions a session"


@summary(optional=("probe", "reward"))
def _sessions(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each session, so that a long one weighs no more than a short one."""
    sessions = without_probes(rows).groupby(["unit", "participant"], observed=True)
    table = sessions["score"].agg(score="mean", length="size")
    table["reward"] = sessions["reward"].sum(min_count=1) if "reward" in rows else np.nan
    return table.droplevel("participant")


MEASURES: dict[str, Measure] = {
    "Accuracy": lambda data, name: proportion(_sessions(data, name)["score"], data.people),
    "Reward a session": lambda data, name: mean(_sessions(data, name)["reward"]),
    _LENGTH: lambda data, name: mean(_sessions(data, name)["length"]).clipped(0, np.inf),
}


def with_overview(study: Study) -> Study:
    """If a study has no figures, give it the default figures and, if needed, the measures."""
    if study.figures:
        return study
    measures = study.measures or MEASURES
    return replace(study, measures=measures, figures=figures(study.env, measures))


def measured(measures: Mapping[str, Measure], run: Trials) -> dict[str, dict[str, Estimate]]:
    """Return a run's estimates by measure and condition, as far as it has their data."""

    def estimate(measure: Measure, condition: str) -> Estimate:
        return measure(run, condition).of(run.people)

    with suppress(Missing):
        return available(lambda m: available(partial(estimate, m), run.conditions), measures)
    return {}


def figures(name: str, measures: Mapping[str, Measure]) -> list[Figure]:
    """Return the figures of some measures, of learning, and of the sessions' lengths."""
    curve = (
        "over the session, with one standard error. Thin lines, for a single run, are "
        f"participants. A curve stops once fewer than {MOST_PLAYING:.0%} of the sessions go on, "
        "because those who remain are not typical of all."
    )
    return [
        Figure(
            f"{name}-measures",
            "Means with 95% intervals; a dot is a participant.",
            partial(_draw_measures, measures),
        ),
        Figure(f"{name}-learning", f"Accuracy {curve}", partial(_draw_curves, "score")),
        Figure(f"{name}-reward", f"Reward {curve}", partial(_draw_curves, "reward")),
        Figure(
            f"{name}-lengths",
            "The share of sessions that are still running, by question.",
            _draw_lengths,
        ),
    ]


def _draw_measures(measures: Mapping[str, Measure], runs: Runs) -> matplotlib.figure.Figure:
    found = {label: measured(measures, run) for label, run in runs.items()}
    names = [name for name in measures if any(name in each for each in found.values())]
    names = [name for name in names if name != _LENGTH or _lengths_differ(runs)]
    if not names:
        raise Missing("The trials have the columns of none of the measures.")
    groups = plot.groups_of({label: run.conditions for label, run in runs.items()})
    columns = min(len(names), max(1, 4 - len(groups) // 2))
    rows = ceil(len(names) / columns)
    columns = ceil(len(names) / rows)  # rows that are equally full
    size = (8.6 / max(columns, 1.5), 2.2 + (0.4 + 0.08 * len(runs)) / rows)
    figure, panels = plot.panels(columns, rows, size)
    for axes, name in zip(panels, names, strict=False):
        plot.bars(axes, groups, {label: each.get(name, {}) for label, each in found.items()})
        axes.set_title(plot.literal(name))
        if name == "Accuracy":
            axes.set_ylim(0, 1.02)
            plot.chance_lines(axes, (run.chance for run in runs.values()))
    for axes in panels[len(names) :]:
        axes.remove()
    plot.legend(figure)
    return figure


@summary(optional=("probe", "reward"))
def _binned(rows: pd.DataFrame, column: str, width: int, end: int) -> pd.DataFrame:
    if column not in rows:
        raise Missing(f"The trials have no column {column}.")
    rows = without_probes(rows)
    number = rows.groupby("participant", observed=True)["trial"].rank(method="first").to_numpy()
    first = (number - 1) // width * width + 1
    rows = rows.assign(x=(first + np.minimum(first + width - 1, end)) / 2, score=rows[column])
    return rows[number <= end].groupby(["unit", "x"])["score"].mean().dropna().reset_index("x")


def learning_curve(data: Trials, condition: str, column: str = "score") -> pd.DataFrame:
    """Return each unit's `score` by the number `x` of the question, while most sessions go on."""
    lengths = np.sort(_sessions(data, condition)["length"])
    end = int(lengths[-ceil(MOST_PLAYING * len(lengths))])
    curve = _binned(data, condition, column, ceil(end / _POINTS), end)
    by_unit(curve)  # refuses one without any score
    return curve


def _draw_curves(column: str, runs: Runs) -> matplotlib.figure.Figure:
    series = tabulate(partial(learning_curve, column=column), runs)
    if column == "score":
        chance = [run.chance for run in runs.values()]
        return plot.curve_chart(series, "x", "Question", ylim=(0, 1.02), chance=chance)
    if all("Accuracy" in measured(MEASURES, run) for run in runs.values()):
        raise Missing("The curves of accuracy show the learning.")
    return plot.curve_chart(series, "x", "Question", ylabel="Reward", chance=())


def _each_length(runs: Runs, use: Callable = np.asarray) -> dict[str, dict]:
    return tabulate(lambda data, name: use(_sessions(data, name)["length"]), runs)


def _lengths_differ(runs: Runs) -> bool:
    """Whether any two sessions of one condition differ in length."""
    by_run = _each_length(runs, set).values()
    names = {name for each in by_run for name in each}
    return any(len(set().union(*(each.get(name, ()) for each in by_run))) > 1 for name in names)


def _draw_lengths(runs: Runs) -> matplotlib.figure.Figure:
    def remaining(lengths: pd.Series) -> pd.DataFrame:
        x = np.unique([1, *(lengths + 1)])
        ended = np.searchsorted(np.sort(lengths), x) / len(lengths)
        return pd.DataFrame({"x": x, "score": 1 - ended}, index=np.zeros(len(x), int))

    if not _lengths_differ(runs):
        raise Missing("All sessions are equally long.")
    series, ylabel = _each_length(runs, remaining), "Share of sessions"
    return plot.curve_chart(series, "x", "Question", ylabel=ylabel, chance=(), ds="steps-post")
