"""How quickly is a new hidden feature found? (Eisenberg et al. 2019)"""

from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.envs.hidden_feature import HiddenFeature
from mnemogym.studies import plot
from mnemogym.studies.classic import STANDARD, Classic, Sample
from mnemogym.studies.estimate import by_unit
from mnemogym.studies.human import People, chosen_accuracy
from mnemogym.studies.measures import Runs, accuracy, available
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, summary

CITATION = "Eisenberg et al. (2019), Nature Communications; means of their released retest data"
CURVE, EARLY, LATE = range(20), range(1, 5), range(15, 25)  # trials since a change
SETTLING = range(15)  # every game lasts for these


@summary("feature")
def _totals(rows: pd.DataFrame) -> pd.DataFrame:
    """Sum the scores by the trials `since` a change, and by whether it stayed `within` a dimension.

    The first game follows no change, and is left out.
    """
    rows = rows.reset_index().sort_values(["participant", "trial"])
    before = rows.groupby("participant", observed=True)["feature"].shift()
    opens = (rows["feature"] != before).to_numpy(bool)
    first = np.flatnonzero(opens)[opens.cumsum() - 1]  # of each row's game
    rows = rows.assign(
        since=np.arange(len(rows)) - first,
        within=(rows["feature"] // 3 == before // 3).to_numpy(bool)[first],
    )
    cells = rows[before.notna().to_numpy()[first]].groupby(["unit", "since", "within"])["score"]
    return cells.agg(["sum", "count"]).reset_index(["since", "within"])


def since_change(
    trials: range, data: Trials, condition: str, within: bool | None = None
) -> pd.Series:
    cells = _totals(data, condition)
    cells = cells[cells["since"].isin(trials) & (within is None or cells["within"] == within)]
    sums = cells.groupby(level=0).sum()
    return by_unit(sums["sum"] / sums["count"])


def recovery_curve(data: Trials, condition: str) -> pd.DataFrame:
    cells = _totals(data, condition)
    sums = cells[cells["since"].isin(CURVE)].groupby(["unit", "since"]).sum()
    return by_unit((sums["sum"] / sums["count"]).unstack())


_WITHIN, _BETWEEN = (partial(since_change, SETTLING, within=kind) for kind in (True, False))
SAMPLES: dict[str, Sample] = {
    "accuracy": lambda data, condition: accuracy(data, condition=condition),
    "within": _WITHIN,
    "between": _BETWEEN,
    "recovery": lambda *run: since_change(LATE, *run) - since_change(EARLY, *run),
    "perseveration": lambda *run: 1 / 3 - since_change(range(1), *run),
    "kind_of_change": lambda *run: _BETWEEN(*run) - _WITHIN(*run),
}
_DESIGN = {
    name: getattr(HiddenFeature, name) for name in ("min_game", "max_game", "p_feature", "p_other")
}
PEOPLE = People("eisenberg2019", "feature", "feature", CITATION, recovery_curve)
CLASSIC = Classic(PEOPLE, SAMPLES, chosen_accuracy, _DESIGN)


def _draw_recovery(runs: Runs) -> matplotlib.figure.Figure:
    def curve(data: Trials) -> dict[str, pd.DataFrame]:
        return {"": recovery_curve(data, STANDARD).melt(value_name="score", ignore_index=False)}

    people, xlabel = {"": PEOPLE.curves()[STANDARD]}, "Trials since the feature changed"
    figure = plot.curve_chart(
        available(curve, runs), "since", xlabel, people, (0, 1.02), chance=[1 / 3]
    )
    figure.axes[0].set_xticks(range(0, len(CURVE), 5))
    return figure


STUDY = Study(
    "Classic-HiddenFeature-v0",
    [
        CLASSIC.effect(
            "recovery",
            "Accuracy recovers after the rewarded feature changes (accuracy 15 to 24 trials later, "
            "minus 1 to 4 trials later).",
            "learning",
        ),
        CLASSIC.effect(
            "perseveration",
            "On the first trial after the rewarded feature changes, accuracy is below chance (1/3 "
            "minus accuracy).",
            "learning",
            "No card has two features of one dimension, so whoever follows the old feature must "
            "miss a new one of the same dimension.",
        ),
        CLASSIC.effect(
            "kind_of_change",
            "Accuracy is higher after the rewarded feature moves to another dimension than after "
            "it changes within one (difference over the next 15 trials).",
            "changes",
            "This does not show a shift of attention. "
            "Someone who keeps following the old feature is never right after a change within a "
            "dimension, but is right on a third of the trials after a change of dimension.",
        ),
        CLASSIC.level("accuracy", "Overall accuracy is near people's.", "learning"),
        CLASSIC.whole_curve(
            "curve",
            "The learning curve after the rewarded feature changes is near people's "
            "(root-mean-square difference in accuracy).",
            "A bin is one trial.",
        ),
        CLASSIC.differences("accuracy"),
    ],
    [
        Figure(
            "feature-learning",
            "Choices of the card with the hidden feature after it has changed, with one standard "
            "error. Thin lines, for a single run, are participants.",
            _draw_recovery,
        ),
        Figure(
            "feature-changes",
            "Accuracy in the first 15 trials after each kind of change, with 95% intervals; a dot "
            "is a participant.",
            partial(
                CLASSIC.draw_bars,
                {"Within a dimension": "within", "To another dimension": "between"},
                "Accuracy after the change",
            ),
        ),
        Figure(
            "feature-spread",
            "The SD of accuracy between participants, with 95% intervals. Models are scored by "
            "their sampled choices, as people are.",
            partial(CLASSIC.draw_spread, "Accuracy"),
        ),
    ],
)
