"""What the three studies of the paper share."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mnemogym.papers.reproduce import Arms, read_sweep
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Sweep
from mnemogym.studies.estimate import Estimate, difference
from mnemogym.studies.finding import Finding, Rule
from mnemogym.studies.flesch_geometry import EGO_CITATION
from mnemogym.studies.measures import available


def sweeps(names: Iterable[str], full: bool) -> dict[str, Sweep]:
    """Read sweep files from this folder. The default run has a fifth of their participants."""
    folder = Path(__file__).parent
    return {name: read_sweep(folder / f"{name}.toml", 1 if full else 5) for name in names}


def claim(
    id: str,
    text: str,
    where: str,
    measure: Callable[..., Estimate],
    rule: Rule,
    figure: str,
    published: tuple[float | None, float | None] = (None, None),
    note: str = "",
) -> Finding:
    """Return a finding about the paper's model, for `on_runs` or `on_grids`."""
    cited = f"{EGO_CITATION}, {where}"
    return Finding(id, text, "model", cited, measure, rule, *published, figure=figure, note=note)


def labelled(played: Arms, labels: Mapping[str, str]) -> dict[str, Run]:
    """Return those of some arms that were played, by their label in a figure."""
    return available(played.run, {label: arm for arm, label in labels.items()})


def select(table: pd.DataFrame, column: str = "score", **equal: object) -> pd.Series:
    """Return a column of a grid's table by unit. The cells of these sweeps share their units."""
    for name, value in equal.items():
        table = table[table[name] == value]
    return table.set_index("unit")[column]


def lead(table: pd.DataFrame, column: str = "score", **equal: object) -> Estimate:
    """Return the blocked curriculum's score minus the interleaved one's."""
    pair = (select(table, column, condition=name, **equal) for name in ("blocked", "interleaved"))
    return difference(*pair)


def weakest_lead(table: pd.DataFrame, column: str = "score") -> Estimate:
    return min((lead(cell, column) for _, cell in table.groupby("cell")), key=lambda e: e.value)


def heat_map(
    axes: Axes, table: pd.DataFrame, colours: str, low: float, high: float, digits: int = 2
) -> None:
    """Draw a table with its numbers, and its index and columns as the axes."""
    image = axes.imshow(table, colours, vmin=low, vmax=high, aspect="auto")
    for (y, x), value in np.ndenumerate(table):
        if np.isfinite(value):
            dark = np.mean(image.cmap(image.norm(value))[:3]) < 0.5
            text = f"{value:z.{digits}f}"
            axes.text(x, y, text, ha="center", va="center", size=7, color="w" if dark else "k")
    axes.set_xticks(range(table.shape[1]), map("{:g}".format, table.columns))
    axes.set_yticks(range(table.shape[0]), map("{:g}".format, table.index))
    axes.set(xlabel=table.columns.name, ylabel=table.index.name)


def label_bars(axes: Axes) -> None:
    """Write each bar's height at its foot, clear of its interval."""
    foot = axes.get_xaxis_transform()
    for bars in axes.containers:
        for bar in bars:
            x, text = bar.get_center()[0], f"{bar.get_height():.3f}"
            axes.text(x, 0.03, text, transform=foot, ha="center", size=7, color="white")
