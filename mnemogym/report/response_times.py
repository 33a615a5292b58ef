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
    """What `response_times` returns: a `Report` whose `table` has a row for each participant.

    There, `gain` is the held-out `log_likelihood` minus the `baseline`'s, in nats. `shift`, `sd`,
    `intercept` and each `slope_NAME` describe the log-normal that was fitted to all their times.

    Attributes:
        trials: The replay, with each response's `time_gain` and its `predicted_time`, the mean of
            the log-normal that was fitted without it.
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
        f"The model gains {interval(gain)} nats a participant over each one's own distribution of "
        f"response times. It does better for {better:,} of {len(people):,}."
    )
    baseline = f"linear in {in_words(controls)}" if controls else "constant"
    model = (
        f"The model's adds {in_words(scores.predictors)} to that."
        if "predicted_time" in scores.trials and scores.predictors
        else "The model's distribution is scored as it is."
    )
    report.notes = [
        f"A participant's own distribution is a shifted log-normal whose location is {baseline}. "
        f"{model} Each of {FOLDS} consecutive parts of their responses is scored under a fit to "
        f"the others. Every distribution leaves {OUTLIERS:.0%} of its mass to outliers."
    ]
    report.warnings = [
        f"{name} is missing for {share:.1%} of the responses, which get the participant's mean."
        for name, share in scores.filled.items()
    ]
    if scores.left_out:
        who = plural(scores.left_out, "participant")
        report.warnings.append(f"Left out, with fewer than {FEWEST} response times: {who}.")
    caption = "Each participant's gain on held-out response times."
    if "predicted_time" in scores.trials:
        caption += (
            " Right: the held-out responses of each part, sorted into fifths by predicted time, "
            "with the standard error over participants."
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
