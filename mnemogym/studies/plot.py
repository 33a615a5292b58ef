"""The parts that figures share, so that all reports look alike."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, cycle
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.rcsetup import cycler

from mnemogym.studies.estimate import Estimate

# Okabe and Ito's colours, which stay apart for people with a colour deficiency.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#6A3D9A")
_FURTHER = ("#882255", "#44AA99", "#999933", "#EE6677", "#332288", "#117733", "#DDCC77", "#AA4499")
PEOPLE = "#3A3A3A"  # the published ones alone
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
PUBLISHED = "people (source study)"
_GUIDE = "#888888"
_HALO = [withStroke(linewidth=2.2, foreground="white")]
_MOST_LINES = 20  # of individuals, in a panel
_LETTER, _HANDLE = 0.062, 0.53  # inches, in a legend
_palette: ContextVar[Mapping[str, str]] = ContextVar("palette")
_people = ContextVar("people", default=True)  # whether the published people are drawn


def bar_chart(
    series: Mapping[str, Mapping[str, Estimate]],
    ylabel: str,
    people: Mapping[str, Estimate] | None = None,
    chance: float = 0.5,
    ylim: tuple[float, float] | None = None,
) -> Figure:
    """Return a figure with a bar for each series in each of its groups, after people's."""
    figure, (axes,) = panels(size=(7.2, 3.3 + 0.08 * len(series)))
    bars(axes, groups_of(series), {PUBLISHED: people, **series} if people else series)
    axes.set(ylabel=ylabel, ylim=ylim)
    chance_line(axes, chance)
    legend(figure)
    return figure


def curve_chart(
    series: Mapping[str, Mapping[str, pd.DataFrame]],
    x: str,
    xlabel: str,
    people: Mapping[str, pd.DataFrame] | None = None,
    ylim: tuple[float, float] | None = None,
    boundaries: Mapping[str, Iterable[float]] | None = None,
    ylabel: str = "Accuracy",
    chance: Iterable[float] = (0.5,),
    **options: Any,
) -> Figure:
    """Return a figure with a panel for each group, and in it a curve for each series.

    People's published curves are as `people_curve` takes them. `options` go to `curve`.
    """
    groups = groups_of(series)
    rows = ceil(len(groups) / 3)
    columns = ceil(len(groups) / rows)
    size = (8.6 / max(columns, 1.5), 2.3 + (0.6 + 0.08 * len(series)) / rows)
    figure, grid = panels(columns, rows, size, sharey=True)
    for axes, group in zip(grid, groups, strict=False):
        if people and group in people:
            people_curve(axes, people[group])
        boundary_lines(axes, (boundaries or {}).get(group, ()))
        for label, colour in colours(series).items():
            if group in series[label]:
                # The thin lines of several runs' participants would hide the means.
                style: Any = options | {"label": label, "color": colour}
                curve(axes, series[label][group], x, individuals=len(series) == 1, **style)
        axes.set(title=group, xlabel=xlabel)
        axes.locator_params("x", integer=True)
        chance_lines(axes, chance)
    grid[0].set_ylim(ylim)  # last, because even None stops the shared axis from growing
    for axes in grid[::columns]:
        axes.set_ylabel(ylabel)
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
    """Draw a bar with its interval and its units' dots, for each series in each group.

    A series that has none of the groups is left out, also from the legend.
    """
    series = {name: each for name, each in series.items() if each.keys() & {*groups}}
    if not _people.get():
        series.pop(PUBLISHED, None)
    width = 0.8 / max(len(series), 1)
    for index, (name, colour) in enumerate(colours(series).items()):
        estimates = series[name]
        shown = [(i, estimates[group]) for i, group in enumerate(groups) if group in estimates]
        x = np.array([i for i, _ in shown]) + (index + 0.5) * width - 0.4
        label = literal(name)
        axes.bar(x, [e.value for _, e in shown], width * 0.92, label=label, color=colour)
        for place, (_, estimate) in zip(x, shown, strict=True):
            if len(values := estimate.individuals) > 1:
                spread = place + np.linspace(-0.36, 0.36, len(values)) * width
                dots: Any = {"mfc": "white", "mec": colour, "mew": 0.4, "ms": 2.2, "alpha": 0.8}
                axes.plot(spread, values, "o", gid="individuals", label=f"_{label}", **dots)
            if estimate.interval:
                line: Any = {"gid": "interval", "label": f"_{label}", "zorder": 4}
                axes.vlines(place, *estimate.interval, "black", lw=1, path_effects=_HALO, **line)
    axes.set_xticks(range(len(groups)), groups)


def curve(
    axes: Axes,
    rows: pd.DataFrame,
    x: str,
    y: str = "score",
    individuals: bool = False,
    **style: Any,
) -> None:
    """Draw the mean of `y` over units at each `x`, in a band of one standard error.

    `rows` is indexed by unit. `individuals` adds a thin line for each of the first units.
    """
    points = rows.groupby([rows[x].to_numpy(), rows.index.to_numpy()])[y].mean().dropna()
    middle, error = points.groupby(level=0).mean(), points.groupby(level=0).sem().fillna(0)
    line = _banded(axes, middle, error, **style)
    if individuals and rows.index.nunique() > 1:
        first = points[points.index.get_level_values(1).isin(rows.index.unique()[:_MOST_LINES])]
        thin: Any = {"color": line.get_color(), "alpha": 0.18, "linewidth": 0.6, "zorder": 1}
        for _, own in first.groupby(level=1):
            axes.plot(own.droplevel(1), gid="individuals", label=f"_{line.get_label()}", **thin)


def people_curve(axes: Axes, statistics: pd.DataFrame) -> None:
    """Draw people's published `mean`, which is indexed by x, in a band of its `sem`."""
    style = {"color": PEOPLE, "marker": "o", "markersize": 2.5, "linewidth": 1.2, "zorder": 4}
    if _people.get():
        _banded(axes, statistics["mean"], statistics["sem"], label=PUBLISHED, **style)


def _banded(axes: Axes, middle: pd.Series, error: pd.Series, **style: Any) -> Line2D:
    if "label" in style:
        style["label"] = literal(style["label"])
    (line,) = axes.plot(middle.index, middle, **style)
    band: Any = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0, "gid": "band"}
    ends = middle - error, middle + error
    axes.fill_between(middle.index, *ends, label=f"_{line.get_label()}", **band)
    return line


def chance_line(axes: Axes, level: float = 0.5) -> None:
    axes.axhline(level, color=_GUIDE, linewidth=0.8, linestyle=":", zorder=3, gid="chance")


def chance_lines(axes: Axes, levels: Iterable[float]) -> None:
    """Mark the chance of some runs, which may differ in their number of options."""
    for level in sorted(set(levels)):
        chance_line(axes, level)


def boundary_lines(axes: Axes, places: Iterable[float], over: bool = False) -> None:
    """Mark where one block, or the training, ends: behind the data, or `over` an image."""
    style: Any = {"color": "black"} if over else {"color": _GUIDE, "alpha": 0.5, "zorder": 0}
    for place in places:
        axes.axvline(place, linewidth=0.6, gid="boundary", **style)


def literal(label: str) -> str:
    """Return a label that Matplotlib shows as it is written. Applying this twice changes nothing.

    It would leave one that begins with an underscore out of a legend, and read text between dollar
    signs as mathematics.
    """
    return re.sub(r"^_", " _", re.sub(r"(?<!\\)\$", r"\\$", label))


def legend(figure: Figure, columns: int | None = None) -> None:
    """Put one legend under all panels, with each label once, in as many columns as fit."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    widest = _LETTER * max(map(len, entries), default=0) + _HANDLE
    columns = columns or max(int(figure.get_figwidth() / widest), 1)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def palette(labels: Iterable[str]) -> dict[str, str]:
    """Give each of a report's runs the colour that it keeps in every figure."""
    return dict(zip(dict.fromkeys(map(literal, labels)), cycle(COLOURS + _FURTHER)))


@contextmanager
def styled(palette: Mapping[str, str], people: bool = True) -> Iterator[None]:
    """Draw in our style, in the colours of a `palette`, and with or without published `people`."""
    tokens = _palette.set(palette), _people.set(people)
    try:
        with rc_context(STYLE):
            yield
    finally:
        _palette.reset(tokens[0])
        _people.reset(tokens[1])


def colours(labels: Iterable[str]) -> dict[str, str]:
    """Return a different colour for each label: its colour in the report, or else an unused one."""
    labels, fixed = list(labels), {**_palette.get({}), PUBLISHED: PEOPLE}
    taken = {fixed[name]: label for label in labels[::-1] if (name := literal(label)) in fixed}
    known = {label: colour for colour, label in taken.items()}
    spare = chain((each for each in COLOURS + _FURTHER if each not in taken), cycle(COLOURS))
    return {label: known.get(label) or next(spare) for label in labels}


def shows_people(figure: Figure) -> bool:
    return any(PUBLISHED in axes.get_legend_handles_labels()[1] for axes in figure.axes)


def groups_of(series: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the groups that any series has, in the order in which they first come."""
    return list(dict.fromkeys(group for groups in series.values() for group in groups))


def wrapped(label: str) -> str:
    """Break a run's label into lines that fit beside a small panel."""
    return textwrap.fill(literal(label), 22)
