"""The parts that figures share, so that all reports look alike."""

from collections.abc import Mapping, Sequence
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


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.4, 2.8), **options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes in reading order. `size` is one panel's, in inches."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def bars(axes: Axes, groups: Sequence[str], series: Mapping[str, Mapping[str, Estimate]]) -> None:
    """Draw a bar with its interval for each series in each group. People's are dark grey."""
    width, colours = 0.8 / max(len(series), 1), iter(COLOURS * len(series))
    for index, (label, estimates) in enumerate(series.items()):
        shown = [(i, estimates[group]) for i, group in enumerate(groups) if group in estimates]
        x = np.array([i for i, _ in shown]) + (index + 0.5) * width - 0.4
        colour = PEOPLE if label.startswith("people") and index == 0 else next(colours)
        axes.bar(x, [e.value for _, e in shown], width * 0.92, label=label, color=colour)
        for place, (_, estimate) in zip(x, shown, strict=True):
            if estimate.interval:
                axes.vlines(place, *estimate.interval, color="white", linewidth=2.2)
                axes.vlines(place, *estimate.interval, color="black", linewidth=1)
    axes.set_xticks(range(len(groups)), groups)


def curve(axes: Axes, rows: pd.DataFrame, x: str, y: str = "score", **style: Any) -> None:
    """Draw the mean of `y` over units at each `x`, in a band of one standard error.

    `rows` is indexed by unit.
    """
    points = rows.groupby([rows[x].to_numpy(), rows.index.to_numpy()])[y].mean().dropna()
    middle, error = points.groupby(level=0).mean(), points.groupby(level=0).sem().fillna(0)
    (line,) = axes.plot(middle.index, middle, **style)
    axes.fill_between(
        middle.index, middle - error, middle + error, color=line.get_color(), alpha=0.2, linewidth=0
    )


def chance_line(axes: Axes, level: float = 0.5) -> None:
    axes.axhline(level, color="#888888", linewidth=0.8, linestyle=":", zorder=3)


def legend(figure: Figure, columns: int = 3) -> None:
    """Put one legend under all panels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
