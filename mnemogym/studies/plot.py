"""The parts that figures share, so that all reports look alike."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from mnemogym.studies.estimate import Estimate

# Okabe and Ito's colours, which stay apart for people with a colour deficiency.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#6A3D9A")
PEOPLE = "#3A3A3A"
STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "savefig.dpi": 130,
}
_PUBLISHED = "people (published)"
_LETTER, _HANDLE = 0.062, 0.53  # inches, in a legend


def bar_chart(
    series: Mapping[str, Mapping[str, Estimate]],
    ylabel: str,
    people: Mapping[str, Estimate] | None = None,
    chance: float = 0.5,
    ylim: tuple[float, float] | None = None,
) -> Figure:
    """Return a figure with a bar for each series in each of its groups, after people's."""
    figure, (axes,) = panels(size=(7.2, 3.3 + 0.08 * len(series)))
    bars(axes, groups_of(series), {_PUBLISHED: people, **series} if people else series)
    axes.set(ylabel=ylabel, ylim=ylim)
    chance_line(axes, chance)
    legend(figure)
    return figure


def curve_chart(
    series: Mapping[str, Mapping[str, pd.DataFrame]],
    x: str,
    xlabel: str,
    people: Mapping[str, pd.Series] | None = None,
    ylim: tuple[float, float] | None = None,
    **options: Any,
) -> Figure:
    """Return a figure with a panel for each group, and in it a curve for each series.

    People's published curves are indexed by `x`. `options` go to `curve`.
    """
    groups = groups_of(series)
    rows = ceil(len(groups) / 3)
    columns = ceil(len(groups) / rows)
    size = (8.6 / max(columns, 1.5), 2.3 + (0.6 + 0.08 * len(series)) / rows)
    figure, grid = panels(columns, rows, size, sharey=True)
    for axes, group in zip(grid, groups, strict=False):
        if people and group in people:
            axes.plot(people[group], "o-", color=PEOPLE, markersize=3, label=_PUBLISHED)
        for label, colour in colours(series).items():
            if group in series[label]:
                curve(axes, series[label][group], x, label=label, color=colour, **options)
        axes.set(title=group, xlabel=xlabel)
        chance_line(axes)
    grid[0].set_ylim(ylim)  # last, because even None stops the shared axis from growing
    for axes in grid[::columns]:
        axes.set_ylabel("Accuracy")
    for axes in grid[len(groups) :]:
        axes.remove()
    legend(figure)
    return figure


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.4, 2.8), **options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes in reading order. `size` is one panel's, in inches."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def bars(axes: Axes, groups: Sequence[str], series: Mapping[str, Mapping[str, Estimate]]) -> None:
    """Draw a bar with its interval for each series in each group. People's are dark grey."""
    width, unused = 0.8 / max(len(series), 1), cycle(COLOURS)
    for index, (label, estimates) in enumerate(series.items()):
        shown = [(i, estimates[group]) for i, group in enumerate(groups) if group in estimates]
        x = np.array([i for i, _ in shown]) + (index + 0.5) * width - 0.4
        colour = PEOPLE if label.startswith("people") and index == 0 else next(unused)
        axes.bar(x, [e.value for _, e in shown], width * 0.92, label=label, color=colour)
        for place, (_, estimate) in zip(x, shown, strict=True):
            if estimate.interval:
                axes.vlines(place, *estimate.interval, color="white", linewidth=2.2)
                axes.vlines(place, *estimate.interval, color="black", linewidth=1)
    axes.set_xticks(range(len(groups)), groups)


def curve(
    axes: Axes, rows: pd.DataFrame, x: str, y: str = "score", bin_width: int = 0, **style: Any
) -> None:
    """Draw the mean of `y` over units at each `x`, in a band of one standard error.

    `rows` is indexed by unit. With a `bin_width`, a point stands in the middle of each bin.
    """
    places = bin_width * (rows[x] // bin_width + 0.5) if bin_width else rows[x]
    points = rows.groupby([places.to_numpy(), rows.index.to_numpy()])[y].mean().dropna()
    middle, error = points.groupby(level=0).mean(), points.groupby(level=0).sem().fillna(0)
    (line,) = axes.plot(middle.index, middle, **style)
    axes.fill_between(
        middle.index, middle - error, middle + error, color=line.get_color(), alpha=0.2, linewidth=0
    )


def chance_line(axes: Axes, level: float = 0.5) -> None:
    axes.axhline(level, color="#888888", linewidth=0.8, linestyle=":", zorder=3)


def legend(figure: Figure, columns: int | None = None) -> None:
    """Put one legend under all panels, with each label once, in as many columns as fit."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    widest = _LETTER * max(map(len, entries), default=0) + _HANDLE
    columns = columns or max(int(figure.get_figwidth() / widest), 1)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def colours(labels: Iterable[str]) -> dict[str, str]:
    return dict(zip(labels, cycle(COLOURS)))


def groups_of(series: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the groups that any series has, in the order in which they first come."""
    return list(dict.fromkeys(group for groups in series.values() for group in groups))


def wrapped(label: str) -> str:
    """Break a run's label into lines that fit beside a small panel."""
    return textwrap.fill(label, 22)
