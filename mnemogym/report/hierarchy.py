"""What a hierarchical fit adds to its report: the population, and how far to trust it."""

import matplotlib.figure
import numpy as np
from scipy.special import ndtr, ndtri

from mnemogym.fitting.method import ROUNDS
from mnemogym.fitting.population import MIXED, SETTLED
from mnemogym.fitting.results import Fit
from mnemogym.report.table import NONE, Rounded, Table
from mnemogym.report.verdicts import in_words
from mnemogym.studies import plot
from mnemogym.studies.estimate import Missing
from mnemogym.studies.study import Figure

RELIABLE = 0.25  # below this, estimates are expected to correlate under 0.5 with the truth
_NEAR, _CROWDED = 0.05, 0.15  # of a setting's range, and the share of people that near each bound
NOT_DETERMINED = "not determined"


def population_warnings(fit: Fit, model: str) -> list[str]:
    (stored,), found = fit.searches(model, final=True), []
    known = [name for name in fit.bounds(model) if name not in stored["open"]]
    if moving := [n for n in known if stored["drift"][n] > SETTLED or stored["r_hat"][n] > MIXED]:
        # The rounds end when the population rests, whether or not the chains agree.
        cut_short = stored["rounds"] == (fit.record["design"]["rounds"] or ROUNDS)
        advice = "more `rounds=`" if cut_short else "another `seed=`"
        found.append(
            f"The fit of {model} has not converged in {stored['rounds']} rounds, for "
            f"{in_words(moving)}. Fit again with {advice} or more `draws=`, give a `prior=`, or "
            "fix a setting."
        )
    if unmixed := [name for name in known if stored.get("fold_r_hat", {}).get(name, 1) > MIXED]:
        found.append(
            f"In a fold of {model}, the chains have not converged for {in_words(unmixed)}, so the "
            "held-out scores are rough. Fit again with another `seed=` or more `draws=`."
        )
    if stored["thin"]:
        found.append(
            f"The population of {model} is estimated from few effective draws (Monte Carlo "
            "samples) per person, so its SDs may be too large. Fit again with more `draws=`, or "
            "with fewer free settings."
        )
    if unreliable := [name for name in known if stored["reliability"][name] < RELIABLE]:
        found.append(
            f"The data do not determine how people differ in {in_words(unreliable)} of {model}. "
            "Each person's estimate is mostly shrunk to the population mean, so do not correlate "
            "it with anything."
        )
    for index, name in enumerate(fit.bounds(model)):
        centres = np.array([person["expected"][index] for person in stored["people"]])
        sd = np.sqrt(stored["covariance"][index][index])
        low, high = ndtr((ndtri(_NEAR) + np.outer([-1, 1], centres)) / sd).mean(axis=1)
        if name in known and name not in unreliable and min(low, high) > _CROWDED:
            found.append(
                f"The population of {name} in {model} is U-shaped: {low:.0%} of people lie in the "
                f"lowest {_NEAR:.0%} of its range, and {high:.0%} in the highest. Its mean is not "
                "typical of any person."
            )
    return found


def population_tables(fit: Fit) -> list[Table]:
    stored = {model: fit.searches(model, final=True)[0] for model in fit.models}
    rows = [
        [
            *(row.model, row.setting, row.condition),
            NOT_DETERMINED
            if row.setting in stored[row.model]["open"]
            else _interval(row.estimate, row.low, row.high),
            NONE
            if np.isnan(row.spread)
            else _interval(row.spread, row.spread_low, row.spread_high),
            f"{stored[row.model]['reliability'][row.setting]:.2f}",
        ]
        for _, row in fit.group.iterrows()
    ]
    note = (
        "Spread is the SD between the participants of a condition. Reliability is the expected "
        "squared correlation between their estimated and true values. For a setting that is fitted "
        "on a log scale, the mean is geometric."
    )
    header = ["Model", "Setting", "Condition", "Mean [95%]", "Spread [95%]", "Reliability"]
    tables = [Table("Population", header, rows, note)]
    rows = [
        [
            row.model,
            row.setting,
            row.contrast,
            _interval(row.estimate, row.low, row.high),
            "no" if row.low <= 0 <= row.high else "yes",
        ]
        for _, row in fit.differences.iterrows()
    ]
    header = ["Model", "Setting", "Contrast", "Difference of means [95%]", "Excludes 0"]
    note = "The intervals are not corrected for multiple comparisons."
    return [*tables, Table("Differences", header, rows, note)] if rows else tables


def _interval(value: float, low: float, high: float) -> str:
    text = f"{value:.3g} [{low:.3g}, {high:.3g}]".replace("-", "−")
    return Rounded.of(text.replace("e−", "e-"), value=value, low=low, high=high)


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
    "Each participant's estimate of each setting, with its 95% interval. If the intervals are as "
    "wide as the range of the estimates, the data hardly tell participants apart.",
    _draw_people,
)
