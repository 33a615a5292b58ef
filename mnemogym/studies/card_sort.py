"""The usual measures of the card sort. We have no people's trials, so it has no findings."""

from functools import partial

import matplotlib.figure
import pandas as pd

from mnemogym.envs.card_sort import CardSort
from mnemogym.studies import overview, plot
from mnemogym.studies.estimate import Estimate, by_unit, mean
from mnemogym.studies.measures import Runs, tabulate
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, summary

_COLUMNS = ("action", "correct", "streak", "rules_completed", "perseverative_action")
_NAMES = {
    "rules": "Rules completed",
    "perseverative": "Perseverative errors",
    "other_errors": "Other errors",
    "cards": "Cards used",
    "first_rule": "Cards on the first rule",
    "lost_set": "Failures to maintain set",
}


def _scored(rows: pd.DataFrame) -> pd.DataFrame:
    """Add `right` and `perseverative`, from the choices. A miss is another error."""
    action, right = rows["action"].astype(float), rows["correct"].astype(float) == 1
    repeats = (action == rows["perseverative_action"]) & (action >= 0)
    return rows.assign(right=right, perseverative=repeats & ~right, chose=action >= 0)


@summary(*_COLUMNS)
def _counts(rows: pd.DataFrame, criterion: int) -> pd.DataFrame:
    rows = _scored(rows)
    right, streak = rows["right"], rows["streak"]
    rows = rows.assign(
        rules=right & (streak == criterion - 1),
        other_errors=~right & ~rows["perseverative"],
        cards=1,
        first_rule=rows["rules_completed"] == 0,
        lost_set=rows["chose"] & ~right & (streak >= criterion / 2),  # five right in a row, of ten
    )
    sessions = rows.groupby(["unit", "participant"], observed=True)
    return sessions[list(_NAMES)].sum().droplevel("participant")


def _criterion(data: Trials) -> int:
    return data.options.get("criterion", CardSort.criterion)


def _count(name: str, data: Trials, condition: str) -> Estimate:
    counts = _counts(data, condition, _criterion(data))[name]
    option = "n_rules" if name == "rules" else "n_cards"
    most = data.options.get(option, getattr(CardSort, option))
    return mean(counts).clipped(0, max(most, counts.max()))  # a hand-made deck may be longer


@summary(*_COLUMNS)
def _since_change(rows: pd.DataFrame, criterion: int) -> pd.DataFrame:
    """No rule ends before `criterion` cards, so these are not the slow learners' alone."""
    rows = _scored(rows[rows["rules_completed"] > 0])
    rules = rows.groupby(["participant", "rules_completed"], observed=True)
    rows = rows.assign(card=rules["trial"].rank().to_numpy())
    cards = rows[rows["card"] <= criterion].groupby(["unit", "card"])
    return cards[["right", "perseverative"]].mean().reset_index("card")


def _draw_changes(runs: Runs) -> matplotlib.figure.Figure:
    def curve(data: Trials, title: str) -> pd.DataFrame:
        rows = pd.concat(_since_change(data, name, _criterion(data)) for name in data.conditions)
        by_unit(rows)  # refuses a run in which nobody completed a rule
        return rows.assign(score=rows[panels[title]])

    panels = {"Right answers": "right", "Perseverative errors": "perseverative"}
    series, xlabel = tabulate(curve, runs, panels), "Card under the new rule"
    return plot.curve_chart(series, "card", xlabel, ylabel="Share of cards", chance=(), marker=".")


MEASURES = {title: partial(_count, name) for name, title in _NAMES.items()}
_BARS, *_CURVES = overview.figures("card-sort", MEASURES)
_DEFINITIONS = (
    "A perseverative error is a wrong answer that the previous rule would have made right. A "
    "failure to maintain set is a wrong answer after half the criterion's run of right ones, or "
    "more. Whoever never completes the first rule spends all their cards on it, and so makes no "
    "perseverative error."
)
STUDY = Study(
    "Classic-CardSort-v0",
    [],
    [
        Figure(_BARS.id, f"{_BARS.caption} {_DEFINITIONS}", _BARS.draw),
        Figure(
            "card-sort-changes",
            "The first cards after a change of rule, with one standard error, among the "
            "participants who completed a rule.",
            _draw_changes,
        ),
        *_CURVES,
    ],
    MEASURES,
)
