"""The paper's Figures 2 to 6 and Supplementary Figures 1 to 5, and three of our own."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mnemogym.papers.reproduce import Arms
from mnemogym.papers.sparsity import readouts, regressions
from mnemogym.papers.sparsity.findings import F2, F3, F5, F7, F8, F9, F10
from mnemogym.papers.sparsity.readouts import AUTHORS, FRESH, WIDE, gather
from mnemogym.papers.sparsity.regressions import active, alpha_group, template_fits
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, mean
from mnemogym.studies.study import Figure

Drawing = matplotlib.figure.Figure
_SCHEDULES = ("blocked", "interleaved")
_TEMPLATES = ("blocking integrates", "interleaving integrates")
_FORMATS = {"hybrid": ("hybrid", "-"), "pure": ("not hybrid", "--")}
_INTEGRATION = {"integration": "right answers", "integration_all": "all answers"}
_AC, _RHO, _SIZE = "Cosine of A with C", "Fit to the template (ρ)", (2.9, 2.5)
_LABELS = {"capacity": "Width", "alpha": "α", "epoch": "Epoch", "difference": "Difference"}


def _schedules(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, name: str = "", line: str = "-", **labels: Any
) -> None:
    """Draw a curve for each schedule. `name` and `line` set a second pair of curves apart."""
    for level, part in rows.groupby("interleaved"):
        label = f"{_SCHEDULES[level]}, {name}" if name else _SCHEDULES[level]
        marker = "" if x == "epoch" else "."
        plot.curve(axes, part, x, y, label=label, color=plot.COLOURS[level], ls=line, marker=marker)
    if x == "capacity":
        axes.set_xscale("log")
        axes.set_xticks(widths := rows[x].unique(), map(str, widths))
        axes.minorticks_off()
    axes.set(xlabel=_LABELS[x], **labels)


def _by_width(panels: Sequence[Axes], rows: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    for axes, (capacity, part) in zip(panels, rows.groupby("capacity"), strict=True):
        _schedules(axes, part, x, y, title=f"Width {capacity}", **style)
        axes.sharey(panels[0])


def _bars(axes: Axes, series: Mapping[str, pd.DataFrame], y: str, **labels: Any) -> None:
    estimates = {
        label: {str(capacity): mean(part[y]) for capacity, part in rows.groupby("capacity")}
        for label, rows in series.items()
    }
    plot.bars(axes, sorted(set().union(*estimates.values()), key=int), estimates)
    axes.set(xlabel="Width", **labels)


def _templates(axes: Axes, fits: pd.DataFrame, title: str) -> None:
    both = regressions.both_templates(fits).groupby("interleaved")
    _bars(axes, {_TEMPLATES[level]: rows for level, rows in both}, "rho", title=title, ylabel=_RHO)
    plot.chance_line(axes, 0)


def _figure_2(arms: Arms) -> Drawing:
    figure, panels = plot.panels(4, size=_SIZE)
    _by_width(panels[:3], gather(arms, AUTHORS, readouts.course), "epoch", "ac", ylabel=_AC)
    rows = gather(arms, AUTHORS, readouts.triads)
    _schedules(panels[3], rows, "capacity", "ac")
    _schedules(panels[3], rows, "capacity", "foil", "foils", ":", title="After training")
    plot.legend(figure, 4)
    return figure


def _figure_3(arms: Arms) -> Drawing:
    figure, panels = plot.panels(3, 3, _SIZE)
    rows, cells = gather(arms, AUTHORS, readouts.triads), gather(arms, AUTHORS, readouts.changes)
    for axes, pair in zip(panels, ("ab", "bc", "ac"), strict=False):
        _schedules(axes, rows, "capacity", pair, title=pair.upper(), ylabel="Cosine", ylim=(0, 1))
    change = cells[cells["solved"]].groupby(["capacity", "c_triad", "a_triad"])["change"].mean()
    limit = change.abs().max()
    for axes, (capacity, part) in zip(panels[3:], change.groupby("capacity"), strict=False):
        matrix = part.droplevel(0).unstack().reindex(index=range(6), columns=range(6))
        image = axes.imshow(matrix, cmap="PuOr_r", vmin=-limit, vmax=limit)
        axes.set(title=f"Width {capacity}", xlabel="Triad of A", ylabel="Triad of C")
        axes.set_xticks([1, 4], _SCHEDULES)
        axes.set_yticks([1, 4], _SCHEDULES, rotation=90, va="center")
    figure.colorbar(image, ax=panels[5], label="Change in cosine")
    _templates(panels[6], template_fits(arms), "Solved triads, as the paper says")
    _templates(panels[7], template_fits(arms, solved=False), "All triads")
    panels[8].remove()
    plot.legend(figure, 4)
    return figure


def _figure_4(arms: Arms) -> Drawing:
    figure, panels = plot.panels(3, 2, _SIZE)
    rows, fits = gather(arms, AUTHORS, readouts.triads), template_fits(arms)
    _schedules(panels[0], active(rows), "alpha", "sparsity", ylabel="Sparsity")
    _schedules(panels[1], rows, "alpha", "entropy", ylabel="Entropy (bits)")
    _schedules(panels[2], rows, "alpha", "treves_rolls", ylabel="Treves-Rolls sparseness")
    groups = alpha_group(fits["alpha"], 0.3, 0.7)
    for group, span in enumerate(("0 to 0.3", "0.4 to 0.6", "0.7 to 1")):
        _templates(panels[3 + group], fits[groups == group], f"α {span}")
        panels[3 + group].sharey(panels[3])
    plot.legend(figure, 4)
    return figure


def _figure_5(arms: Arms) -> Drawing:
    figure, panels = plot.panels(3, size=(3.0, 2.9), sharey=True)
    for arm, name, line in (("graph", "", "-"), ("graph-script", "script", ":")):
        if arm == "graph" or arm in arms:
            rows = gather(arms, (arm,), readouts.judgments).query("alpha <= 0.3 and difference > 0")
            for axes, (gap, part) in zip(panels, rows.groupby("difference"), strict=True):
                _schedules(
                    axes, part, "capacity", "accuracy", name, line, title=f"Difference {gap}"
                )
                plot.chance_line(axes)
    panels[0].set_ylabel("Accuracy")
    plot.legend(figure, 4)
    return figure


def _integration(axes: Axes, rows: pd.DataFrame, title: str) -> None:
    for (column, name), line in zip(_INTEGRATION.items(), "-:", strict=True):
        _schedules(axes, rows, "capacity", column, name, line, title=title, ylabel="Integration")
    axes.label_outer()


def _figure_6a(arms: Arms) -> Drawing:
    figure, panels = plot.panels(4, size=(2.6, 2.9), sharey=True)
    rows = gather(arms, ("graph",), readouts.judgments).query("difference == 0")
    for axes, alpha in zip(panels, (0.1, 0.2, 0.3, 0.4), strict=True):
        _integration(axes, rows[rows["alpha"] == alpha], f"α {alpha}")
    plot.legend(figure, 4)
    return figure


def _figure_6b(arms: Arms) -> Drawing:
    figure, panels = plot.panels(3, 3, (3.0, 2.2), sharey=True)
    rows = gather(arms, ("graph",), readouts.judgments).query("difference > 0")
    cells = rows.groupby(["difference", alpha_group(rows["alpha"], 0.2, 0.8)])
    for axes, ((gap, group), part) in zip(panels, cells, strict=True):
        span = ("0 to 0.2", "0.3 to 0.7", "0.8 to 1")[group]
        _integration(axes, part, f"Difference {gap}, α {span}")
    plot.legend(figure, 4)
    return figure


def _formats(arms: Arms, y: str, ylabel: str, codes: bool = False) -> Drawing:
    figure, panels = plot.panels(3, 2, _SIZE) if codes else plot.panels(4, size=_SIZE)
    for name, (where, line) in _FORMATS.items():
        rows = gather(arms, AUTHORS, readouts.triads).query(where)
        course = gather(arms, AUTHORS, readouts.course).query(where)
        _by_width(panels[:3], course, "epoch", y, name=name, line=line, ylabel=ylabel)
        _schedules(
            panels[3], rows, "capacity", y, name, line, title="After training", ylabel=ylabel
        )
        if codes:
            _schedules(panels[4], active(rows), "alpha", "sparsity", name, line, ylabel="Sparsity")
            _schedules(panels[5], rows, "alpha", "entropy", name, line, ylabel="Entropy (bits)")
    plot.legend(figure, 4)
    return figure


def _supplement_3(arms: Arms) -> Drawing:
    figure, panels = plot.panels(2, sharey=True)
    _templates(panels[0], template_fits(arms, trimmed=True), "Solved triads, trimmed")
    _templates(panels[1], template_fits(arms, solved=False, trimmed=True), "All triads, trimmed")
    plot.legend(figure)
    return figure


def _supplement_4(arms: Arms) -> Drawing:
    figure, panels = plot.panels(3, 3, (2.9, 2.1))
    rows = gather(arms, WIDE, readouts.course)
    for row, pair in enumerate(("ab", "bc", "ac")):
        labels = {"ylabel": f"{pair.upper()} accuracy", "ylim": (0.2, 1)}
        _by_width(panels[3 * row : 3 * row + 3], rows, "epoch", f"{pair}_accuracy", **labels)
    for axes in panels:
        plot.chance_line(axes)
    plot.legend(figure)
    return figure


def _supplement_5(arms: Arms) -> Drawing:
    figure, (axes,) = plot.panels(size=(5.0, 3.2))
    rows = gather(arms, AUTHORS, readouts.triads)
    _schedules(axes, rows, "capacity", "retrieved_partner", "partner")
    _schedules(axes, rows, "capacity", "retrieved_foil", "foil", ":", ylabel="Chance of retrieval")
    plot.legend(figure, 2)
    return figure


def _directions(arms: Arms) -> Drawing:
    figure, panels = plot.panels(3, size=(3.0, 2.9), sharey=True)
    lists = {"The authors' list": gather(arms, AUTHORS, readouts.triads)}
    for name, rows in gather(arms, FRESH, readouts.triads).groupby("directions"):
        lists[f"Drawn {name.replace('-', ' ')}"] = rows
    for axes, (title, rows) in zip(panels, lists.items(), strict=True):
        _schedules(axes, rows, "capacity", "ac", title=title)
    panels[0].set_ylabel(_AC)
    plot.legend(figure)
    return figure


def _collapse(arms: Arms) -> Drawing:
    figure, (left, right) = plot.panels(2, sharey=True)
    for preset, colour in zip(("reference", "script", "paper"), plot.COLOURS[2:], strict=False):
        curve = partial(plot.curve, label=preset, color=colour, marker=".")
        fitted = preset == "reference"
        with suppress(Missing):
            rows = gather(arms, AUTHORS if fitted else (f"triads-{preset}",), readouts.triads)
            curve(left, rows, "alpha", "collapsed")
        with suppress(Missing):
            rows = gather(arms, ("graph" if fitted else f"graph-{preset}",), readouts.judgments)
            curve(right, rows.query("difference == 0"), "alpha", "tied")
    if not (left.lines or right.lines):
        raise Missing("No sweep was played.")
    left.set(title="Triads: collapsed networks", xlabel="α", ylabel="Share")
    right.set(title="Graph: tied judgments", xlabel="α")
    plot.legend(figure)
    return figure


def _regressions(arms: Arms) -> Drawing:
    figure, panels = plot.panels(2, 4, (5.2, 2.1), height_ratios=(1, 1.2, 1.3, 2.2))
    for axes, regression in zip(panels, (F2, F3, F5, F7, F8, F9, F10), strict=False):
        fit, places = regression.fit(arms), -np.arange(len(regression.terms))
        ours: list[Estimate] = [fit[variables] for variables in regression.terms]
        values = np.array([estimate.value for estimate in ours])
        reach = np.array([estimate.interval for estimate in ours])[:, 1] - values
        axes.errorbar(values, places, xerr=reach, fmt="o", markersize=4, label="ours")
        printed = [term.published for term in regression.terms.values()]
        axes.plot(printed, places, "x", color=plot.COLOURS[1], label="the paper")
        axes.axvline(0, color="#888888", linewidth=0.8, linestyle=":")
        axes.set_yticks(places, [term.name for term in regression.terms.values()])
        explained = f"R² {fit.explained:.2f}, printed {regression.explained:.2f}"
        title = f"{regression.name.upper()}. {regression.title}\n{explained}"
        axes.set(title=title, xlabel="β", ylim=(places[-1] - 0.5, 0.5))
    panels[-1].remove()
    plot.legend(figure)
    return figure


_BAND, _BAR = "Bands are one standard error.", "Bars have 95% intervals, and a dot is a network."
_FIGURES: dict[str, tuple[Callable[[Arms], Drawing], str]] = {
    "regressions": (
        _regressions,
        "The paper's regression coefficients beside ours, with 95% intervals. A panel's number and "
        "a row's name make up a finding's ID, such as `sparsity-f2-crossover`.",
    ),
    "figure-2": (
        _figure_2,
        "Figure 2: integration, the cosine similarity of the hidden codes of A and C, during "
        f"training and after it, by hidden-layer width. {_BAND}",
    ),
    "directions": (
        _directions,
        f"Cosine similarity of A and C, by how the order of the items in a pair is chosen. {_BAND}",
    ),
    "figure-3": (
        _figure_3,
        "Figure 3: the cosine similarity of each pair of items; the change in A-C similarity on "
        "solved triads; and the rank correlation of that change with two predicted patterns "
        f"(templates). A triad that no network solved is blank. {_BAND} {_BAR}",
    ),
    "figure-4": (
        _figure_4,
        "Figure 4: sparsity and entropy of the hidden codes by the strength α of the sparsity "
        "penalty, and below, the correlation with the templates of Figure 3 on solved triads. "
        f"{_BAND} {_BAR}",
    ),
    "figure-5": (
        _figure_5,
        "Figure 5: accuracy of judgments of graph distance, for α up to 0.3, under the presets "
        f"`reference` and `script`. {_BAND}",
    ),
    "figure-6a": (
        _figure_6a,
        "Figure 6A: integration in the graph task, which is how much more similar the source has "
        "become to the nearer option than to the farther, over correct answers and over all. "
        f"{_BAND}",
    ),
    "figure-6b": (
        _figure_6b,
        "Figure 6B: integration in the graph task, by the options' difference in distance and by "
        f"α. {_BAND}",
    ),
    "supplement-1": (
        partial(_formats, y="ac", ylabel=_AC, codes=True),
        "Supplementary Figure 1: A-C similarity, sparsity and entropy, under hybrid and pure "
        f"training schedules. {_BAND}",
    ),
    "supplement-2": (
        partial(_formats, y="retrieved_c", ylabel="Output for C, given A"),
        f"Supplementary Figure 2: the sigmoid of the output for C, given A. {_BAND}",
    ),
    "supplement-3": (
        _supplement_3,
        "Supplementary Figure 3: the correlation with the templates of Figure 3, without the top "
        f"and bottom 5% of A-C similarities and their ties. {_BAR}",
    ),
    "supplement-4": (_supplement_4, f"Supplementary Figure 4: accuracy in wide networks. {_BAND}"),
    "supplement-5": (
        _supplement_5,
        f"Supplementary Figure 5: retrieval of B from A and of A from B, against foils. {_BAND}",
    ),
    "collapse": (
        _collapse,
        "How often the sparsity penalty collapses a network, by preset. A collapsed network has "
        f"all cosines above 0.999, or all summed activities below 0.01. {_BAND}",
    ),
}
FIGURES = [Figure(f"sparsity-{name}", text, draw) for name, (draw, text) in _FIGURES.items()]
