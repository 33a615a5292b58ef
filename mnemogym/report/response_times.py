"""The report of how well a model predicts response times."""

from dataclasses import dataclass, field

import matplotlib.figure
import pandas as pd

from mnemogym.files import as_csv
from mnemogym.fitting.response_times import FEWEST, FOLDS, OUTLIERS, Scores
from mnemogym.report.report import Report, draw
from mnemogym.report.table import Table, interval
from mnemogym.report.verdicts import in_words, plural
from mnemogym.studies import plot
from mnemogym.studies.estimate import mean
from mnemogym.studies.study import Figure

_PARTS = 5  # into which each person's responses are sorted by their predicted time


@dataclass(repr=False)
class TimesReport(Report):
    """The result of `response_times`: a `Report` whose `table` has a row for each participant.

    In that table, `gain` is the model's held-out `log_likelihood` minus that of the `baseline`, in
    nats. `shift`, `sd`, `intercept` and each `slope_NAME` are the parameters of the shifted
    log-normal fitted to all of the participant's response times.

    Attributes:
        trials: The replayed trials, with two more columns. `time_gain` is each response's gain, and
            `predicted_time` is the mean of the log-normal that was fitted without that response.
    """

    trials: pd.DataFrame = field(default_factory=pd.DataFrame)


def times_report(scores: Scores, controls: list[str]) -> TimesReport:
    people = scores.participants
    gain, better = mean(people["gain"]), int((people["gain"] > 0).sum())
    rows = [
        ["Gain, in nats a participant", interval(gain)],
        ["Gain, in nats a response", interval(mean(people["gain"] / people["responses"]))],
    ]
    for name in scores.predictors:
        if len(slopes := people[f"slope_{name}"].dropna()):
            rows.append([f"Slope of the log time on {name}", interval(mean(slopes))])
    summary = Table("Response times", ["Measure", "Mean over participants [95%]"], rows)
    report = TimesReport("Response times", frame=people, trials=scores.trials, summary=summary)
    report.key_tables, report.files = [summary], {"participants.csv": as_csv(people)}
    report.headline = (
        f"The model gains {interval(gain)} nats of log-likelihood per participant over a baseline "
        f"distribution of response times. It beats the baseline for {better:,} of {len(people):,} "
        "participants."
    )
    baseline = f"linear in {in_words(controls)}" if controls else "constant"
    model = (
        f"The model adds these regressors: {in_words(scores.predictors)}."
        if "predicted_time" in scores.trials and scores.predictors
        else "The model's predicted distribution is scored as it is."
    )
    report.notes = [
        f"The baseline is a shifted log-normal for each participant, whose location is {baseline}. "
        f"{model} Scores are cross-validated over {FOLDS} consecutive blocks of each participant's "
        f"responses. Every distribution is mixed with {OUTLIERS:.0%} of a broad distribution for "
        "outliers."
    ]
    report.warnings = [
        f"{name} is missing for {share:.1%} of the responses, which get the participant's mean."
        for name, share in scores.filled.items()
    ]
    if scores.left_out:
        who = plural(scores.left_out, "participant")
        report.warnings.append(f"Left out, with fewer than {FEWEST} response times: {who}.")
    caption = "Histogram of participants' gains in held-out log-likelihood over the baseline."
    if "predicted_time" in scores.trials:
        caption += (
            " Right: observed and predicted response times, by quintile of the predicted time "
            "within each held-out block, with the standard error over participants."
        )
    report.pictures = [*filter(None, [draw(Figure("response-times", caption, _draw), scores)])]
    return report


def _draw(scores: Scores) -> matplotlib.figure.Figure:
    predicts = "predicted_time" in scores.trials
    figure, (left, *right) = plot.panels(1 + predicts, size=(3.8, 3))
    left.hist(scores.participants["gain"], bins=30)
    left.axvline(0, color=plot.PEOPLE, linewidth=0.8, linestyle=":", gid="chance")
    left.set(xlabel="Gain (nats)", ylabel="Participants")
    left.locator_params("y", integer=True)
    for axes in right:
        rows = scores.trials.dropna(subset="predicted_time")
        # Within a fold: a fit without a slow stretch predicts that stretch to be fast.
        person = rows.groupby("participant")["predicted_time"]
        fold = person.cumcount() * FOLDS // person.transform("size")
        own = rows.groupby(["participant", fold])["predicted_time"]
        part = (own.rank(method="first") - 0.5) * _PARTS // own.transform("size") + 1
        rows = rows.assign(part=part).set_index("participant")
        plot.curve(axes, rows, "part", "response_time", label="observed", color=plot.PEOPLE)
        plot.curve(axes, rows, "part", "predicted_time", label="predicted")
        axes.set(xlabel="Fifth, by predicted time", ylabel="Mean response time (s)")
        axes.locator_params("x", integer=True)
        axes.legend()
    return figure
