"""The report of a fit: the comparison, the parameters, their recovery, and the findings."""

from collections import Counter

import numpy as np

from mnemogym.fitting.contender import to_unit
from mnemogym.fitting.results import CHANCE, Fit
from mnemogym.report.fit_figures import FIGURES
from mnemogym.report.report import Report, Table, draw, interval, number
from mnemogym.runs.spreadsheet import as_csv

_AT_BOUND = 0.01  # of a setting's range
_UNSETTLED = 0.5  # nats a participant that a search still gained towards its end
_RECOVERED, _ROUGHLY = 0.8, 0.5  # correlations of true and fitted values


def with_fit(report: Report, fit: Fit) -> Report:
    """Put a fit at the head of the report on its runs."""
    report.title, report.template = f"Models fitted on {report.title}", "fit.html"
    report.notes = _notes(fit) + warnings(fit)
    report.summary = _comparison(fit)
    report.tables[:0] = [_parameters(fit), *([_confusion(fit)] if fit.recovered else [])]
    report.pictures[:0] = filter(None, (draw(figure, fit) for figure in FIGURES))
    report.commands = [fit.record["command"]]
    report.files["participants.csv"] = as_csv(fit.scores.reset_index())
    return report


def warnings(fit: Fit) -> list[str]:
    """Return what should make a reader doubt the figures."""
    found = []
    for model in fit.models:
        parts = fit.parts(model, held_out=False)
        people = len(fit.scores.loc[model]) if fit.by_group else 1
        if late := sum(part["late_gain"] > _UNSETTLED * people for part in parts):
            found.append(
                f"{late} of {len(parts)} searches for {model} were still improving when they "
                "ended. Raise --generations."
            )
        if diverged := (fit.scores.loc[model, "diverged"] > 0).sum():
            found.append(
                f"{model} diverged in some draws for {diverged} participants, and is scored as "
                "guessing there. Narrow its bounds."
            )
    return found


def _notes(fit: Fit) -> list[str]:
    design, scores = fit.record["design"], fit.scores.loc[CHANCE]
    who = "people" if fit.record["people"] else "simulated participants"
    if fit.by_group:
        method = (
            "One set of parameters serves the group. Each participant is held out of one of "
            f"{design['folds']} further fits, and scored under it."
        )
    else:
        method = (
            "Each participant has their own parameters. The last third of each session's choices "
            "is held out of a second fit, and scored under it."
        )
    return [
        f"{scores['choices'].sum():,} responses of {len(scores):,} {who}. {method}",
        "Log-likelihoods are in nats for a participant, on average; higher is better. ± is the "
        f"Monte Carlo error of {design['draws']} draws of a model's own chance. Differences are "
        "paired by participant, with 95% intervals. BIC is of the fit to all choices; lower is "
        "better.",
        "The verdicts are those of the fitted models on fresh schedules. The models have seen "
        "the participants' choices, so those on findings about people are marked as fitted.",
    ]


def _comparison(fit: Fit) -> Table:
    rows: list[list[str]] = []
    for model, standing in fit.standings().items():
        rows.append(
            [
                model,
                str(len(fit.models[model]["free"]) if model in fit.models else 0),
                number(standing.held_out, standing.error or None),
                f"{standing.per_choice:.3f}",
                interval(standing.behind) if rows else "best",
                interval(standing.above_chance) if model != CHANCE else "–",
                str(standing.best_for),
                f"{standing.bic:,.0f}",
                interval(standing.bic_behind) if standing.bic_behind.value else "lowest",
            ]
        )
    header = ["Model", "Free", "Held-out log-likelihood", "P(choice)", "Minus the best [95%]"]
    header += ["Minus chance [95%]", "Best for", "BIC", "Minus the lowest [95%]"]
    return Table("Comparison", header, rows)


def _parameters(fit: Fit) -> Table:
    rows = []
    for model in fit.models:
        for name, bounds in fit.bounds(model).items():
            values = np.array([each[name] for each in fit.fitted(model)])
            places = np.array([to_unit(bounds, value) for value in values])
            stuck = int((np.minimum(places, 1 - places) < _AT_BOUND).sum())
            if fit.by_group:
                folds = [part["values"][name] for part in fit.parts(model, held_out=True)]
                ends, at_bound = np.quantile(folds, (0, 1)), "yes" if stuck else "no"
            else:
                ends, at_bound = np.quantile(values, (0.25, 0.75)), f"{stuck} of {len(values)}"
            rows.append(
                [
                    model,
                    name,
                    f"{bounds.low:g} to {bounds.high:g}{' (log)' * bounds.log}",
                    f"{np.median(values):.3g}",
                    "{:.3g} to {:.3g}".format(*ends),
                    at_bound,
                    *_recovery(fit, model, name),
                ]
            )
    spread = ["Fitted", "Over folds"] if fit.by_group else ["Median", "Quartiles"]
    header = ["Model", "Setting", "Bounds", *spread, "At a bound", "Recovered", "r [95%]"]
    return Table("Parameters", header, rows)


def _recovery(fit: Fit, model: str, name: str) -> list[str]:
    _, r = fit.recovery(model, name)
    if r is None or r.interval is None:
        return ["untested (--recovery 20)", "–"]
    word = "yes" if r.value >= _RECOVERED else "roughly" if r.value >= _ROUGHLY else "cannot be"
    too_few = r.interval[0] <= 0 and r.interval[1] >= _RECOVERED
    return ["undecided" if too_few else word, interval(r)]


def _confusion(fit: Fit) -> Table:
    counts = Counter((source, winner) for source, _, _, winner in fit.recovered)
    chosen = [*fit.models, CHANCE]
    rows = [[source, *(str(counts[source, winner]) for winner in chosen)] for source in fit.models]
    title = f"Model recovery by BIC, on data sets of {fit.record['recovery'][1]} participants"
    return Table(title, ["Simulated from", *(f"{name} wins" for name in chosen)], rows)
