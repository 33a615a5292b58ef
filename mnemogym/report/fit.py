"""The report of a fit: the comparison, the parameters, their recovery, and the findings."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.files import as_csv
from mnemogym.fitting.held_out_forecast import SIMULATED
from mnemogym.fitting.likelihood import ENOUGH, MAX_BUDGET
from mnemogym.fitting.models import CHANCE, to_unit
from mnemogym.fitting.references import HABIT_ALONE
from mnemogym.fitting.results import UNDECIDED, Fit, Score
from mnemogym.report.hierarchy import (
    NOT_DETERMINED,
    PEOPLE_FIGURE,
    population_tables,
    population_warnings,
)
from mnemogym.report.predictive import add_predictive_check
from mnemogym.report.report import Report, draw
from mnemogym.report.runs import runs_report
from mnemogym.report.table import NONE, Rounded, Table, interval, number
from mnemogym.report.verdicts import in_words
from mnemogym.studies import plot
from mnemogym.studies.estimate import Missing
from mnemogym.studies.study import Figure

_AT_BOUND = 0.01  # of a setting's range
_UNSETTLED = 0.5  # nats a participant that a search still gained towards its end
_RECOVERED, _ROUGHLY = 0.8, 0.5  # correlations of true and fitted values
_GREY = "#888888"


@dataclass(repr=False)
class FitReport(Report):
    """The result of `fit`: a `Report` whose `table` compares the models.

    That table has a row for each run and each model or baseline (reference level), best first.
    `held_out` is the cross-validated log-likelihood in nats per participant, and `behind` is its
    difference from the best model's. `forecast` is the log-likelihood of the same responses when
    the model makes its own choices, and never sees the participant's.

    Attributes:
        parameters: A row for each model and free parameter, with the group's value, the population
            mean or the median over participants, depending on `by`. It is NaN if the data do not
            identify the parameter.
        scores: A row for each model and participant, with their log-likelihoods and parameters.
        estimates: A row for each model, session and parameter, with a 95% interval if the fit is
            hierarchical.
        group: For a hierarchical fit, each parameter's population mean and SD in each condition,
            with 95% intervals.
        differences: For a hierarchical fit, the differences in population means between conditions,
            and along covariates.
    """

    parameters: pd.DataFrame = field(default_factory=pd.DataFrame)
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    estimates: pd.DataFrame = field(default_factory=pd.DataFrame)
    group: pd.DataFrame = field(default_factory=pd.DataFrame)
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)

    def fitted(self, model: str) -> list[dict[str, float]]:
        """Return a model's parameters: one set for the group, or one for each participant."""
        return Fit(self.folder).fitted(model)


def fit_report(folder: Path) -> FitReport:
    fit = Fit(folder)
    sources, played = fit.runs()
    labels = [*sources, *(label for label, _ in played)]
    verdicts = runs_report([*sources.values(), *(run for _, run in played)], labels)
    frames = {name: getattr(fit, name) for name in ("estimates", "group", "differences")}
    report = FitReport(**vars(verdicts), parameters=fit.parameters, scores=fit.scores, **frames)
    report.files |= {f"{name}.csv": as_csv(rows) for name, rows in frames.items() if len(rows)}
    compared = {source["label"]: fit.compare(source["label"]) for source in fit.sources}
    report.title, report.frame = f"Models fitted on {report.title}", fit.table
    report.headline = " ".join(_headline(fit, run, scores) for run, scores in compared.items())
    if penalty := fit.record.get("penalty"):
        held = [r for r in report.results if r.finding.id in penalty["findings"]]
        holding = {(r.label.partition(" (")[0], r.finding.id) for r in held if r.verdict == "holds"}
        counts = Counter(model for model, _ in holding)
        each = [f"{counts[model]} for {model}" for model in fit.models]
        report.headline += (
            f" Of the {len(penalty['findings'])} findings that were tuned on, this many hold on "
            f"fresh seeds: {in_words(each)}."
        )
    report.notes = _notes(fit) + report.notes
    report.warnings = _warnings(fit) + report.warnings
    comparisons = [_comparison(fit, run, scores) for run, scores in compared.items()]
    report.summary = comparisons[0]
    report.key_tables = [
        *comparisons,
        *filter(None, (_by_person(fit, run) for run in compared)),
        *(population_tables(fit) if fit.by == "hierarchical" else []),
        _parameters(fit),
        *([_confusion(fit)] if fit.recovered else []),
    ]
    report.pictures[:0] = filter(None, (draw(figure, fit, report.palette) for figure in _FIGURES))
    report.commands = fit.record["command"].splitlines()
    scores = fit.scores if fit.sources[1:] else fit.scores.drop(columns="run")
    report.files["participants.csv"] = as_csv(scores)
    add_predictive_check(report, fit)
    return report


def _headline(fit: Fit, run: str, scores: dict[str, Score]) -> str:
    best, *others = (name for name, score in scores.items() if score.best_for is not None)
    bounded = [name for name, score in scores.items() if score.lower_bound]
    text, where = "", f"On {run}, " if fit.sources[1:] else ""
    if bounded:
        least = (f"{name} (at least {number(scores[name].held_out)} nats)" for name in bounded)
        text = f"{where}{'the' if where else 'The'} held-out scores of {in_words([*least])} are "
        text, where = text + "lower bounds, which decide no comparison.", " Of the others, "
        if not others:
            return text
    if best == CHANCE:
        text += f"{where}{'no' if where else 'No'} model"
        return f"{text} predicts held-out choices better than chance."
    text += f"{where}{best} predicts held-out choices best, at {number(scores[best].held_out)} nats"
    text += " a participant"
    if close := [name for name in others if (scores[name].behind.interval or (0, 0))[1] >= 0]:
        text += f", but cannot be told apart from {in_words(close)}"
    if (top := next(name for name in scores if name not in bounded)) != best:
        text += f". The reference level “{top}” reaches {number(scores[top].held_out)}"
    return f"{text}."


def _warnings(fit: Fit) -> list[str]:
    found, effort = [], fit.record["design"]["effort"]
    if runs := fit.played_elsewhere():
        found.append(
            f"The sessions of {in_words(runs)} have a custom design, but the fitted models were "
            "simulated on the built-in one. The scores are right; for the models' verdicts, fit "
            "again into another folder."
        )
    more = "newton_steps" if effort.get("generations") == 0 else "generations"
    for model in fit.models:
        # The comparison rests on the searches that held data out, so those count too.
        searches = [*fit.searches(model, final=True), *fit.searches(model, final=False)]
        scores = fit.scores[fit.scores["model"] == model]
        people = scores["choices"].count() if fit.by_group else 1
        if late := sum(search["late_gain"] > _UNSETTLED * people for search in searches):
            found.append(
                f"{late} of {len(searches)} searches for {model} were still improving when they "
                f"ended. Fit again with more `{more}=`."
            )
        if diverged := (scores["diverged"] > 0).sum():
            found.append(
                f"{model} diverged in some draws for {diverged} participants, and is scored as "
                "guessing there. Narrow its bounds."
            )
        found += _lower_bounds(fit, model, scores)
        if fit.models[model].get("has_chance") and "effective" not in searches[0]["scores"][0]:
            found.append(
                f"The scores of {model} are from before release 0.3.0, which never added Monte "
                "Carlo draws. They may be too low by far more than their ±. Fit again."
            )
        left_open = fit.determined(model).isna().sum()
        if names := [
            f"{name} for {count} of {len(scores)} participants" if fit.by == "participant" else name
            for name, count in left_open[left_open > 0].items()
        ]:
            reason = "values more than half of the range apart fit equally well"
            if fit.by == "hierarchical":
                reason = "the interval of the population's mean covers over half of the range"
            found.append(f"The data do not determine {in_words(names)} in {model}: {reason}.")
        if fit.by == "hierarchical":
            found += population_warnings(fit, model)
    return found


def _lower_bounds(fit: Fit, model: str, scores: pd.DataFrame) -> list[str]:
    counts = [
        f"{scores[flag].sum()} of {scores[column].count()} {kind}"
        for kind, column, flag in (
            ("held-out participants", "held_out", "lower_bound"),
            ("fitted participants (which affects only the BIC)", "bic", "fitted_lower_bound"),
        )
        if scores[flag].any()
    ]
    if not counts:
        return []
    draws, advice = "Monte Carlo draws", f"a new `out=` and more `max_draws=` (up to {MAX_BUDGET})"
    if fit.by == "hierarchical":
        draws = "draws of their settings"
        draws += " and of the model's random numbers" if fit.models[model]["has_chance"] else ""
        advice += ", or with fewer free settings"
    return [
        f"The scores of {model} are lower bounds for {in_words(counts)}, because fewer "
        f"than {ENOUGH} {draws} carry the weight. They may be too low by far more than their ±, so "
        f"they enter no comparison. Fit again with {advice}."
    ]


def _notes(fit: Fit) -> list[str]:
    design, scores = fit.record["design"], fit.scores[fit.scores["model"] == CHANCE]
    who = "people" if all(each["people"] for each in fit.sources) else "participants"
    who = who if any(each["people"] for each in fit.sources) else "simulated participants"
    if fit.by == "participant":
        held = "A third of each session's choices, spread over all of it,"
        held = held if "held_out" in design else "The last third of each session's choices"
        method = (
            f"Each participant is fitted separately. {held} is held out of a second fit, which is "
            "then scored on those choices."
        )
    elif design.get("hold_out") == "odd":
        method = (
            "Only even-numbered participants are fitted. The odd-numbered are held out and scored."
        )
    else:
        method = "All participants share one set of parameters. " if fit.by_group else ""
        method += (
            f"Held-out scores come from {design['folds']}-fold cross-validation over participants."
        )
    if fit.by == "hierarchical":
        method += (
            " Each session has separate parameters, from a population distribution that is fitted "
            "along with them. Scores are marginal likelihoods, averaged over that distribution."
        )
    choices = scores["choices"].dropna()
    notes = [
        f"The fit is to {choices.sum():,.0f} responses of {len(choices):,} {who}. {method}",
        "Log-likelihoods are means per participant, in nats; higher is better. ± is the Monte "
        "Carlo error, and ≥ marks a lower bound. Differences are paired by participant, with 95% "
        "intervals. BIC is on the fitted choices; lower is better.",
    ]
    if left_out := [each["label"] for each in fit.sources if not each["fitted"]]:
        notes.append(f"Nothing was fitted to {in_words(left_out)}.")
    if set(fit.scores["model"]) - {*fit.models, CHANCE}:
        notes.append(
            "The reference levels are baselines that predict each person without a theory of the "
            f"task. A model can beat them: they are not upper bounds. “{HABIT_ALONE}” sees only "
            "the person's earlier answers and no feedback, so it shows what merely repeating them "
            "can score."
        )
    notes += _forecast_notes(fit)
    if penalty := fit.record.get("penalty"):
        notes.append(
            f"The fit included a penalty for missing any of {len(penalty['findings'])} findings, "
            "so the parameters do not maximise the likelihood, and the BIC is only a guide. The "
            "findings' published values include the people who are held out."
        )
    return [
        *notes,
        "The verdicts come from simulating the fitted models on new seeds. A verdict is marked as "
        "tuned if its finding was in the penalty, or is about people whose choices were fitted.",
    ]


def _forecast_notes(fit: Fit) -> list[str]:
    notes = []
    if fit.scores["forecast"].notna().any():
        notes.append(
            f"For the forecast, {SIMULATED} simulated participants take each held-out person's "
            "schedule with their own choices. Their mean probability is scored on the person's "
            "answers, which they never see. Their settings were fitted to the likelihood of other "
            "people's choices, and not to the forecast."
        )
    missing: dict[str, list[str]] = {}
    for model in fit.models:
        for reason in filter(None, dict.fromkeys(fit.forecasts(model)["reasons"])):
            missing.setdefault(reason, []).append(model)
    return notes + [f"No forecast for {in_words(own)}. {why}" for why, own in missing.items()]


def _nats(value: float | None, error: float | None, lower_bound: bool) -> str:
    if value is None:
        return NONE
    if lower_bound:
        return Rounded.of(f"≥ {number(value)}", value=value)
    return number(value, error or None)


def _comparison(fit: Fit, run: str, scores: dict[str, Score]) -> Table:
    best = next(name for name, score in scores.items() if score.best_for is not None)
    rows = [
        [
            name if name in fit.models or name == CHANCE else f"reference: {name}",
            str(len(fit.bounds(name))) if name in fit.models else "0" if name == CHANCE else NONE,
            _nats(score.held_out, score.error, score.lower_bound),
            f"{score.per_choice:.3f}",
            UNDECIDED if score.lower_bound else "best" if name == best else interval(score.behind),
            NONE if name == CHANCE or score.lower_bound else interval(score.above_chance),
            NONE if score.best_for is None else str(score.best_for),
            NONE if score.bic is None else f"{score.bic:,.0f}",
            UNDECIDED
            if score.bic is not None and score.bic_behind is None
            else "lowest"
            if score.bic_behind and not score.bic_behind.value
            else interval(score.bic_behind),
            _nats(score.forecast, score.forecast_error, score.forecast_lower_bound),
        ]
        for name, score in scores.items()
    ]
    header = ["Model", "Free", "Held-out log-likelihood", "P(choice)", "Minus the best [95%]"]
    header += ["Minus chance [95%]", "Best for", "BIC", "Minus the lowest [95%]", "Forecast"]
    return Table(f"Comparison on {run}" if fit.sources[1:] else "Comparison", header, rows)


def _by_person(fit: Fit, run: str) -> Table | None:
    models, found = fit.selection(run)
    if found is None:
        return None
    rows = [[model, *map(number, own)] for model, *own in zip(models, *found[:3], strict=True)]
    header = ["Model", "Frequency", "Exceedance probability", "Protected"]
    note = (
        "Random-effects model selection, from each held-out participant's score. Frequency is the "
        "expected share of participants that a model explains. The exceedance probability is the "
        "probability that it is the most frequent model. The protected version allows for all "
        f"models being equally frequent, which has probability {number(found.omnibus_risk)}."
    )
    title = f"Comparison by person on {run}" if fit.sources[1:] else "Comparison by person"
    return Table(title, header, rows, note)


def _parameters(fit: Fit) -> Table:
    rows, typical = [], fit.parameters.set_index(["model", "setting"])["value"]
    for model in fit.models:
        folds = fit.searches(model, final=False)
        fitted = (
            pd.DataFrame(fit.fitted(model)) if fit.by == "hierarchical" else fit.determined(model)
        )
        for name, bounds in fit.bounds(model).items():
            values, value = fitted[name].dropna(), typical[model, name]
            places = np.array([to_unit(bounds, value) for value in values])
            stuck = int((np.minimum(places, 1 - places) < _AT_BOUND).sum())
            if fit.by_group:
                others = [fold["values"][name] for fold in folds]
                ends, at_bound = others and [min(others), max(others)], "yes" if stuck else "no"
            else:
                ends, at_bound = [*values.quantile([0.25, 0.75])], f"{stuck} of {len(values)}"
            rows.append(
                [
                    model,
                    name,
                    f"{bounds.low:g} to {bounds.high:g}{' (log)' if bounds.log else ''}",
                    NOT_DETERMINED if np.isnan(value) else f"{value:.3g}",
                    "{:.3g} to {:.3g}".format(*ends) if ends and not np.isnan(value) else NONE,
                    at_bound,
                    *_recovered(fit, model, name),
                ]
            )
    middle = {"group": "Fitted", "participant": "Median", "hierarchical": "Mean"}[fit.by]
    spread = [middle, "Over folds" if fit.by_group else "Quartiles"]
    header = ["Model", "Setting", "Bounds", *spread, "At a bound", "Recovered", "r [95%]"]
    return Table("Parameters", header, rows)


def _recovered(fit: Fit, model: str, name: str) -> list[str]:
    _, r = fit.recovery(model, name)
    if r is None or r.interval is None:
        return ["untested", NONE]
    word = "yes" if r.value >= _RECOVERED else "roughly" if r.value >= _ROUGHLY else "cannot be"
    too_few = r.interval[0] <= 0 and r.interval[1] >= _RECOVERED
    return ["undecided" if too_few else word, interval(r)]


def _confusion(fit: Fit) -> Table:
    counts = Counter((source, winner) for source, _, winner in fit.recovered)
    chosen = [*fit.models, CHANCE, *{winner for _, winner in counts} & {UNDECIDED}]
    rows = [[source, *(str(counts[source, winner]) for winner in chosen)] for source in fit.models]
    title = f"Model recovery by BIC, on data sets of {fit.record['recovery'][1]} participants"
    header = [name if name == UNDECIDED else f"{name} wins" for name in chosen]
    return Table(title, ["Simulated from", *header], rows)


def _draw_held_out(fit: Fit) -> matplotlib.figure.Figure:
    compared = {source["label"]: fit.compare(source["label"]) for source in fit.sources}
    height = 0.7 + 0.42 * max(map(len, compared.values()))
    figure, panels = plot.panels(1, len(compared), (7.2, height))
    for axes, (run, scores) in zip(panels, compared.items(), strict=True):
        own = fit.scores[fit.scores["run"] == run].dropna(subset="held_out")
        held_out = own.pivot(index="participant", columns="model", values="held_out")
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(held_out))
        names = [name for name in scores if name != CHANCE]
        for row, name in enumerate(names):
            gains, middle = held_out[name] - held_out[CHANCE], scores[name].above_chance
            dots: dict[str, Any] = {"s": 10, "c": _colour(fit, name), "alpha": 0.5, "linewidths": 0}
            label = plot.literal(name)
            axes.scatter(gains, row + jitter, **dots, label=f"_{label}", gid="individuals")
            if middle.interval:
                axes.plot(middle.interval, [row] * 2, "k", label=f"_{label}", gid="interval")
            axes.plot(middle.value, row, "k|", markersize=16, markeredgewidth=2, label=label)
        axes.axvline(0, color=_GREY, linewidth=0.8, linestyle=":", gid="chance")
        axes.set_yticks(range(len(names)), names, parse_math=False)
        axes.set(xlabel="Held-out log-likelihood minus chance's", ylim=(len(names) - 0.5, -0.5))
        axes.set_title(run if fit.sources[1:] else "", parse_math=False)
    return figure


def _draw_recovery(fit: Fit) -> matplotlib.figure.Figure:
    models = [model for model in fit.models if fit.bounds(model)]
    if not (fit.recovered and models):
        raise Missing("Recovery was not run.")
    columns = max(len(fit.bounds(model)) for model in models)
    figure, panels = plot.panels(columns, len(models), (1.9, 1.9))
    for row, model in enumerate(models):
        own, free = panels[row * columns : (row + 1) * columns], fit.bounds(model)
        for axes, (name, bounds) in zip(own, free.items(), strict=False):
            pairs, _ = fit.recovery(model, name)
            axes.scatter(
                pairs[:, 0], pairs[:, 1], s=14, c=_colour(fit, model), label=plot.literal(model)
            )
            ends = [pairs.min(initial=bounds.high), pairs.max(initial=bounds.low)]
            axes.plot(ends, ends, color=_GREY, linewidth=0.8, linestyle=":", gid="chance")
            scale = "log" if bounds.log else "linear"
            axes.set(title=name, xscale=scale, yscale=scale)
            axes.tick_params(labelsize=7)
            axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        own[0].set_ylabel(model, parse_math=False)
        for axes in own[len(free) :]:
            axes.remove()
    figure.supxlabel("True value", size=9)
    return figure


def _colour(fit: Fit, name: str) -> str:
    return plot.colours(fit.models)[name] if name in fit.models else _GREY


_FIGURES = (
    Figure(
        "fit-held-out",
        "How much better than chance each model predicts held-out choices, in nats: a dot for "
        "each participant, and the mean with its 95% interval. Reference levels are grey.",
        _draw_held_out,
    ),
    PEOPLE_FIGURE,
    Figure(
        "fit-recovery",
        "Parameter recovery: fitted against true values, with a dot for each simulated data set, "
        "or each of its participants in a hierarchical fit. On the dotted line they are equal.",
        _draw_recovery,
    ),
)
