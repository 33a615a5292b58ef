"""Does learning slow down when there is more to hold in mind? (Collins & Frank 2012)"""

from collections.abc import Collection
from functools import partial

import matplotlib.figure
import pandas as pd

from mnemogym.envs.memory_load import SIZES_OF_2014, MemoryLoad
from mnemogym.studies import plot
from mnemogym.studies.classic import STANDARD, Classic, Sample, by_participant
from mnemogym.studies.estimate import by_unit
from mnemogym.studies.human import People
from mnemogym.studies.measures import Runs, tabulate
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, summary

CITATION = "Collins & Frank (2012), European Journal of Neuroscience; means of their released data"
SIZES, LARGE = range(2, 7), (4, 5, 6)
SHOWINGS = range(1, 10)  # those that every person had
EARLY, LATE = (2, 3, 4), (7, 8, 9)  # the first showing is a guess
DELAYS = {"short": (1, 2), "medium": (3, 5), "long": (6, float("inf"))}  # in trials
_COLUMNS = ("block", "set_size", "picture", "correct")


def _shown(rows: pd.DataFrame) -> pd.DataFrame:
    """Add each picture's `showing`, the `delay` since the last, and whether that `was_right`."""
    rows = rows.reset_index().sort_values(["participant", "trial"])
    rows["place"] = rows.groupby("participant", observed=True).cumcount()
    pictures = rows.groupby(["participant", "block", "picture"], observed=True)
    rows = rows.assign(
        showing=pictures.cumcount() + 1,
        delay=pictures["place"].diff(),
        was_right=pictures["correct"].shift() == 1,
    )
    return rows[rows["showing"] <= SHOWINGS[-1]].set_index("unit")


@summary(*_COLUMNS)
def _totals(rows: pd.DataFrame) -> pd.DataFrame:
    cells = _shown(rows).groupby(["unit", "set_size", "showing"])["score"]
    return cells.agg(["sum", "count"]).reset_index(["set_size", "showing"])


def accuracy(
    sizes: Collection[int], showings: Collection[int], data: Trials, condition: str
) -> pd.Series:
    cells = _totals(data, condition)
    cells = cells[cells["set_size"].isin(sizes) & cells["showing"].isin(showings)]
    sums = cells.groupby(level=0).sum()
    return by_unit(sums["sum"] / sums["count"])


def _load(showings: Collection[int], data: Trials, condition: str) -> pd.Series:
    return accuracy([2], showings, data, condition) - accuracy([6], showings, data, condition)


@summary(*_COLUMNS)
def _after_delay(rows: pd.DataFrame, delay: str) -> pd.Series:
    rows = _shown(rows)
    kept = rows["was_right"] & rows["set_size"].isin(LARGE) & rows["delay"].between(*DELAYS[delay])
    return rows["score"][kept].groupby(level=0).mean()


def after_delay(delay: str, data: Trials, condition: str) -> pd.Series:
    return _after_delay(data, condition, delay)


@summary(*_COLUMNS)
def _chosen_accuracy(rows: pd.DataFrame) -> pd.Series:
    rows = _shown(rows)
    return by_participant(rows, rows["correct"])


def learning_curves(data: Trials, condition: str) -> pd.DataFrame:
    """Return accuracy with a column for each 10 x set size + showing."""
    cells = _totals(data, condition)
    cells = cells.set_index((10 * cells["set_size"] + cells["showing"]).astype(int), append=True)
    return (cells["sum"] / cells["count"]).unstack()


SAMPLES: dict[str, Sample] = {
    **{f"set_size_{n}": partial(accuracy, [n], SHOWINGS) for n in SIZES},
    **{f"{name}_delay": partial(after_delay, name) for name in DELAYS},
    "learning": lambda *run: accuracy(SIZES, LATE, *run) - accuracy(SIZES, EARLY, *run),
    "load": partial(_load, SHOWINGS),
    "load_fades": lambda *run: _load(EARLY, *run) - _load(LATE, *run),
    "forgetting": lambda *run: after_delay("short", *run) - after_delay("long", *run),
}
_DESIGN = {"set_sizes": MemoryLoad().set_sizes, "showings": MemoryLoad.showings}
PEOPLE = People("collins2012", "rlwm", "rlwm", CITATION, learning_curves)
CLASSIC = Classic(PEOPLE, SAMPLES, _chosen_accuracy, _DESIGN)


def _draw_learning(runs: Runs) -> matplotlib.figure.Figure:
    def curve(data: Trials, title: str) -> pd.DataFrame:
        cells = _totals(data, STANDARD)
        cells = cells[cells["set_size"] == titles[title]]
        by_unit(cells)  # refuses a run without such sets
        return cells.assign(score=cells["sum"] / cells["count"])

    titles, published = {f"{n} pictures": n for n in SIZES}, PEOPLE.curves()[STANDARD]
    people = {
        title: published[published.index // 10 == n].set_axis(SHOWINGS)
        for title, n in titles.items()
    }
    series = tabulate(curve, runs, titles)
    return plot.curve_chart(series, "showing", "Showing", people, (0, 1.02), chance=[1 / 3])


# The effects are also claimed for the 13 blocks of Collins et al. (2014).
_EITHER_STUDY = _DESIGN | {"set_sizes": {_DESIGN["set_sizes"], SIZES_OF_2014}}
_effect = partial(CLASSIC.effect, options=_EITHER_STUDY)
_LEARNING = _effect(
    "learning",
    "Accuracy rises as a picture is shown again.",
    "learning",
    "Showings 7 to 9, minus showings 2 to 4.",
)
_POST_HOC = (
    "Post hoc: it holds only where accuracy rises with showings, because an agent that ignores the "
    "picture was found to meet the rules on load and delay."
)
_FINDINGS = [
    _LEARNING,
    _effect(
        "load",
        "Accuracy is higher at set size 2 than at set size 6 (difference over each picture's first "
        "nine showings).",
        "set-size",
        _POST_HOC,
        requires=[_LEARNING],
        derived=True,
    ),
    _effect(
        "load_fades",
        "The set-size effect shrinks with learning (accuracy at set size 2 minus 6, in showings 2 "
        "to 4 minus showings 7 to 9).",
        "learning",
        _POST_HOC,
        requires=[_LEARNING],
    ),
    _effect(
        "forgetting",
        "A correct response to a picture is repeated less often after a long delay (accuracy 1 or "
        "2 trials later, minus 6 or more trials later).",
        "delay",
        "Measured at set sizes 4 to 6. Repeating the last rewarded key also gives this effect, "
        f"without any forgetting. {_POST_HOC}",
        requires=[_LEARNING],
    ),
    *(
        CLASSIC.level(f"set_size_{n}", f"Accuracy at set size {n} is near people's.", "set-size")
        for n in SIZES
    ),
    CLASSIC.whole_curve(
        "curves",
        "The learning curves of all five set sizes are near people's (root-mean-square difference "
        "in accuracy).",
        "A bin is one showing at one set size.",
    ),
    CLASSIC.differences("accuracy", note="Measured over each picture's first nine showings."),
]


_BARS = "with 95% intervals; a dot is a participant."
_DELAY_LABELS = {"1 or 2": "short_delay", "3 to 5": "medium_delay", "6 or more": "long_delay"}
STUDY = Study(
    "Classic-RLWM-v0",
    _FINDINGS,
    [
        Figure(
            "rlwm-learning",
            "Accuracy by how often a picture has been shown, with one standard error. Thin lines, "
            "for a single run, are participants.",
            _draw_learning,
        ),
        Figure(
            "rlwm-set-size",
            f"Accuracy in the first nine showings by set size, {_BARS}",
            partial(
                CLASSIC.draw_bars, {f"{n} pictures": f"set_size_{n}" for n in SIZES}, "Accuracy"
            ),
        ),
        Figure(
            "rlwm-delay",
            "Accuracy in sets of 4 to 6 pictures, by the number of trials since the same picture "
            f"was shown and answered correctly, {_BARS}",
            partial(
                CLASSIC.draw_bars,
                {f"{label} trials later": name for label, name in _DELAY_LABELS.items()},
                "Accuracy after a right answer",
            ),
        ),
        Figure(
            "rlwm-spread",
            "The SD of accuracy between participants, with 95% intervals. Models are scored by "
            "their sampled choices, as people are.",
            partial(CLASSIC.draw_spread, "Accuracy"),
        ),
    ],
)
