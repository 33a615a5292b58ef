"""Test whether the standard models explain people's slowing, for guides/response-times.md.

Usage: python docs/response_time_results.py FOLDER

The datasets and fits go into the folder, and are reused. It prints the table, and draws the figure.
"""

import sys
from pathlib import Path

import pandas as pd

import mnemogym as mg
from mnemogym.report.report import render
from mnemogym.report.table import Table, interval
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, bootstrap, mean

ENOUGH = 0.75  # of the slowing
RLWM = dict.fromkeys(
    ("capacity", "reliance", "decay", "learning_rate", "loss_weight", "stickiness")
)
TWO_STEP = dict.fromkeys(
    ("planning_weight", "learning_rate", "trace_decay", "stickiness", "response_stickiness")
)
# By dataset: the model, its settings, the column along which people slow, and further predictors.
TESTS = {
    "collins2012": ("rlwm", RLWM | {"temperature": 0.04}, "set_size", [[]]),
    "collins2014": ("rlwm", RLWM | {"temperature": 0.04}, "set_size", [[]]),
    "kool2016": ("two-step", TWO_STEP, "rare", [[], ["surprise"]]),
}
HEADER = ["Dataset", "Predictors", "Gain", "Slowing (ms)", "Predicted (ms)", "Share", "Explains it"]


def slowing(trials: pd.DataFrame, time: str, along: str) -> pd.Series:
    """Return each person's slope of a time on a column, in milliseconds."""
    return trials.groupby("participant").apply(
        lambda rows: 1000 * rows[time].cov(rows[along]) / rows[along].var()
    )


def verdict(gain: Estimate, share: Estimate) -> str:
    if gain.interval[0] <= 0 or share.interval[0] <= 0:
        return "no"
    return "yes" if share.interval[0] >= ENOUGH else "in part"


def main(folder: Path) -> None:
    rows = []
    with plot.styled({}):
        figure, panels = plot.panels(len(TESTS), size=(2.9, 3.1))
        for axes, (name, (model, settings, along, sets)) in zip(panels, TESTS.items(), strict=True):
            people = folder / name
            if not people.exists():
                mg.dataset(name, out=people)
            out = folder / f"{name}-fit"
            fit = mg.fit(people, {model: settings}, by="hierarchical", hold_out="odd", out=out)
            trials = mg.replay(people, fit)
            if along == "rare":
                trials = trials[trials["stage"] == 2].assign(rare=lambda t: 1 - t["common"])
            for predictors, colour in zip(sets, plot.COLOURS, strict=False):
                scored = mg.response_times(trials, predictors=predictors)
                beyond = mg.response_times(trials, predictors=predictors, controls=along)
                timed = scored.trials.dropna(subset="predicted_time")
                seen, predicted = (
                    slowing(timed, time, along) for time in ("response_time", "predicted_time")
                )
                gain = mean(scored.table["gain"])
                share = bootstrap(lambda a, b: a.mean() / b.mean(), predicted, seen)
                label = " and ".join(["entropy", *predictors])
                cells = map(interval, (gain, mean(seen), mean(predicted), share))
                further = interval(mean(beyond.table["gain"]))
                rows.append([f"`{name}`", label, *cells, verdict(gain, share), further])
                timed = timed.set_index("participant")
                plot.curve(axes, timed, along, "predicted_time", label=label, color=colour)
            plot.curve(axes, timed, along, "response_time", label="people", color=plot.PEOPLE)
            axes.set(title=f"{name}, {model}", ylabel="Mean response time (s)")
            if along == "rare":
                axes.set_xticks([0, 1], ["common", "rare"])
            axes.set_xlabel("Transition" if along == "rare" else "Set size")
        plot.legend(figure)
    (Path(__file__).parent / "images" / "response-times.png").write_bytes(render(figure))
    table = Table("", [*HEADER, "Gain beyond the design"], rows)
    for line in (table.header, ["---"] * len(table.header), *table.rows):
        print(f"| {' | '.join(line)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
