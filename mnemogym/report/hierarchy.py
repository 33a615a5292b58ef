"""What a hierarchical fit adds to its report: the population, and how far to trust it."""

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.fitting.population import MIXED, SETTLED
from mnemogym.fitting.results import Fit
from mnemogym.report.table import Rounded, Table
from mnemogym.report.verdicts import in_words
from mnemogym.studies import plot
from mnemogym.studies.estimate import Missing
from mnemogym.studies.study import Figure

RELIABLE = 0.25  # below this, estimates are expected to correlate under 0.5 with the truth
NOT_DETERMINED = "not determined"


def population_warnings(fit: Fit, model: str) -> list[str]:
    (stored,), found = fit.searches(model, final=True), []
    known = [name for name in fit.bounds(model) if name not in stored["open"]]
    if moving := [n for n in known if stored["drift"][n] > SETTLED or stored["r_hat"][n] > MIXED]:
        found.append(
            f"The fit of {model} has not converged in {stored['rounds']} rounds, for "
            f"{in_words(moving)}. Fit again with more `rounds=` or `draws=`, give a `prior=`, or "
            "fix a setting."
        )
    if stored["thin"]:
        found.append(
            f"The population of {model} rests on few effective draws a person, so its spreads may "
            "be too wide. Fit again with more `draws=`, or with fewer free settings."
        )
    if unreliable := [name for name in known if stored["reliability"][name] < RELIABLE]:
        found.append(
            f"The data do not determine how people differ in {in_words(unreliable)} of {model}. "
            "Each person's estimate there is mostly the population's, so do not correlate it with "
            "anything."
        )
    return found


def population_tables(fit: Fit) -> list[Table]:
    stored = {model: fit.searches(model, final=True)[0] for model in fit.models}
    rows = [
        [
            *(row.model, row.setting, row.condition),
            NOT_DETERMINED if row.setting in stored[row.model]["open"] else _interval(row),
            Rounded.of(f"{row.spread:.3g}", value=row.spread),
            f"{stored[row.model]['reliability'][row.setting]:.2f}",
        ]
        for _, row in fit.group.iterrows()
    ]
    note = (
        "The spread is the SD between people. Reliability is the share of its variance that the "
        "estimates capture. On a log scale, the mean is geometric."
    )
    header = ["Model", "Setting", "Condition", "Mean [95%]", "Spread", "Reliability"]
    tables = [Table("Population", header, rows, note)]
    rows = [
        [
            row.model,
            row.setting,
            row.contrast,
            _interval(row),
            "no" if row.low <= 0 <= row.high else "yes",
        ]
        for _, row in fit.differences.iterrows()
    ]
    header = ["Model", "Setting", "Contrast", "Difference of means [95%]", "Excludes 0"]
    note = "The intervals are not corrected for their number."
    return [*tables, Table("Differences", header, rows, note)] if rows else tables


def _interval(row: pd.Series) -> str:
    text = f"{row.estimate:.3g} [{row.low:.3g}, {row.high:.3g}]".replace("-", "−")
    return Rounded.of(text.replace("e−", "e-"), value=row.estimate, low=row.low, high=row.high)


def _draw_people(fit: Fit) -> matplotlib.figure.Figure:
    if fit.by != "hierarchical" or fit.estimates.empty:
        raise Missing("The fit is not hierarchical.")
    settings = fit.estimates.groupby(["model", "setting"], sort=False)
    columns = min(len(settings), 4)
    figure, panels = plot.panels(columns, -(-len(settings) // columns), (1.9, 1.9))
    for axes, ((model, name), rows) in zip(panels, settings, strict=False):
        rows, places = rows.sort_values("estimate"), np.arange(len(rows))
        colour, label = plot.colours(fit.models)[model], plot.literal(model)
        axes.fill_between(places, rows["low"], rows["high"], color=colour, alpha=0.25, linewidth=0)
        axes.plot(places, rows["estimate"], color=colour, label=label)
        axes.set(xticks=[], yscale="log" if fit.bounds(model)[name].log else "linear")
        axes.set_title(f"{model}\n{name}" if len(fit.models) > 1 else name, parse_math=False)
        axes.tick_params(labelsize=7, which="both")
    for axes in panels[len(settings) :]:
        axes.remove()
    figure.supxlabel("Participants, in the order of their estimates", size=9)
    return figure


PEOPLE_FIGURE = Figure(
    "fit-estimates",
    "Each participant's estimate of each setting, with its 95% interval. Where the band is as tall "
    "as the line's whole rise, the data hardly tell participants apart.",
    _draw_people,
)
