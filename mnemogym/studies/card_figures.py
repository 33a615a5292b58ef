"""Panels c to i of Lu, Norman & Shohamy's Figure 1, with a row of panels for each run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mnemogym.runs.run import Run
from mnemogym.studies import card_measures as measures
from mnemogym.studies import plot
from mnemogym.studies.estimate import Missing
from mnemogym.studies.measures import Runs, available

_COLOURS = dict(
    zip(("familiar", "novel", "pro-episodic", "anti-episodic"), plot.COLOURS, strict=False)
)
_MOST_DOTS = 30  # beyond this, units hide each other
_TRIALS_SHOWN = 16  # after a reversal; the shortest block


def draw_policy(runs: Runs) -> Figure:
    def gather(run: Run) -> tuple[pd.DataFrame, ...]:
        return (
            measures.retrieval_by_familiarity(run),
            measures.retrieval_by(run, "scene"),
            measures.choice_by_recalled_value(run),
        )

    figure, rows = _rows(runs, gather, 3)
    for (c, d, e), (by_cards, by_scene, by_value) in rows:
        line(c, by_cards)
        c.set(title="c. The cards", xlabel="Fifth of card familiarity", ylabel="P(retrieve)")
        line(d, by_scene)
        d.set(title="d. The scene", ylabel="P(retrieve)", xlim=(-0.5, 1.5))
        d.set_xticks([0, 1], ["novel", "familiar"])
        line(e, by_value)
        e.set(title="e. The decision", xlabel="Left card's recalled value", ylabel="P(left)")
    return figure


def draw_scenes(runs: Runs) -> Figure:
    def gather(run: Run) -> dict[str, dict[str, pd.DataFrame]]:
        found = {"f. Scene at choice": measures.by_scene(run, "choice")}
        with suppress(Missing):
            found["g. Scene at encoding"] = measures.by_scene(run, "encoding")
        return found

    figure, rows = _rows(runs, gather, 2)
    for panels, found in rows:
        for axes, (title, groups) in zip(panels, found.items(), strict=False):
            _old_card_panel(axes, title, groups)
        for axes in panels[len(found) :]:
            axes.remove()
    return figure


def draw_colours(runs: Runs) -> Figure:
    def gather(run: Run) -> tuple[dict[str, pd.DataFrame], ...]:
        old, curves = {name: measures.old_card_trials(run, name) for name in run.conditions}, {}
        with suppress(Missing):
            curves = {name: measures.reversal_curve(run, name) for name in run.conditions}
        return old, curves

    figure, rows = _rows(runs, gather, 2)
    for (h, i), (old, curves) in rows:
        _old_card_panel(h, "h. The old card", old)
        for name, curve in curves.items():
            line(i, curve.loc[:, : _TRIALS_SHOWN - 1], name)
        i.set(title="i. After a reversal", xlabel="Trials since", ylabel="P(lucky colour)")
        if not curves:
            i.remove()
    return figure


def line(axes: Axes, table: pd.DataFrame, label: str | None = None) -> None:
    """Draw the mean of each column in its 95% band, over a dot for each unit."""
    table = table.dropna(axis=1, how="all")
    x, colour = table.columns.to_numpy(float), _COLOURS.get(label or "", plot.PEOPLE)
    estimates = [measures.average(table[column]) for column in table]
    if len(table) <= _MOST_DOTS:
        axes.plot(x, table.to_numpy(float).T, ".", color=colour, alpha=0.35, markersize=4)
    low, high = np.reshape([e.interval or (np.nan, np.nan) for e in estimates], (-1, 2)).T
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, [e.value for e in estimates], color=colour, label=label)
    axes.set_ylim(-0.02, 1.02)
    if len(x) <= measures.QUINTILES:
        axes.set_xticks(x, [f"{value:g}" for value in x])
    plot.chance_line(axes)


def _old_card_panel(axes: Axes, title: str, groups: Mapping[str, pd.DataFrame]) -> None:
    for label, rows in groups.items():
        line(axes, measures.profile(rows, "old_value", "chose_old"), label)
    axes.set(title=title, xlabel="Old card's value ($)", ylabel="P(old card)")
    axes.legend(loc="upper left")


def _rows(
    runs: Runs, gather: Callable[[Run], Any], columns: int
) -> tuple[Figure, list[tuple[Any, Any]]]:
    """Return a figure, and the panels and the data of each run that has the data."""
    found = available(gather, runs)
    figure = Figure((8.4, 3 * len(found)), layout="constrained")
    rows = []
    for row, label in zip(figure.subfigures(len(found), squeeze=False).flat, found, strict=True):
        row.suptitle(label, fontweight="bold", parse_math=False)
        rows.append((row.subplots(1, columns), found[label]))
    return figure, rows
