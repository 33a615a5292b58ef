"""What the two card studies measure. Each function gives a row for each independent unit."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.runs.run import Run
from mnemogym.studies.estimate import Estimate, Missing, bootstrap
from mnemogym.studies.measures import answers

QUINTILES = 5
AFTER_REVERSAL = range(1, 9)  # on trial 0 nobody can know of the reversal yet
_SESSION = ["condition", "participant"]


def averaged(sample: Callable[..., pd.Series], *arguments: Any) -> Callable[[Run], Estimate]:
    """Return the measure that averages `sample(run, *arguments)` over units."""
    return lambda run: average(sample(run, *arguments))


def average(sample: pd.Series) -> Estimate:
    return bootstrap(np.mean, sample)


def profile(rows: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """Return the mean of `y` for each unit, with a column for each value of `x`."""
    return rows.groupby(["unit", x])[y].mean().unstack()


def old_card_trials(run: Run, condition: str, needs: Sequence[str] = ()) -> pd.DataFrame:
    """Return the trials with an old card, with its `old_value` and whether they `chose_old`."""
    rows = _choices(run, condition, ["old_side", "left_value", "right_value", *needs])
    rows = rows[rows["old_side"] >= 0]
    if rows.empty:
        raise Missing("No card came back.")
    right = rows["old_side"] == 1
    return rows.assign(
        old_value=np.where(right, rows["right_value"], rows["left_value"]),
        chose_old=np.where(right, rows["chose_right"], 1 - rows["chose_right"]),
    )


def by_scene(run: Run, moment: str) -> dict[str, pd.DataFrame]:
    """Split the old-card trials by the scene at `choice`, or at the card's `encoding`."""
    if moment == "choice":
        rows = old_card_trials(run, "orthogonal", ["scene_familiar"])
        familiar = rows["scene_familiar"].to_numpy()
    else:
        rows = old_card_trials(run, "orthogonal", ["scene_familiar", "left", "right"])
        familiar = _first_scene(run, rows)
    return {"familiar": rows[familiar == 1], "novel": rows[familiar == 0]}


def slope(rows: pd.DataFrame) -> pd.Series:
    """Of choosing the old card on its value, by least squares: 0 without memory, 1.2 at best."""
    value = rows["old_value"] - rows["old_value"].groupby("unit").transform("mean")
    spread = (value**2).groupby("unit").sum()
    return (value * rows["chose_old"]).groupby("unit").sum() / spread.where(spread > 1e-9)


def scene_gain(run: Run, moment: str) -> pd.Series:
    """Return how much steeper the slope is with the scene that is said to help at that moment."""
    rows = by_scene(run, moment)
    gain = slope(rows["familiar"]) - slope(rows["novel"])
    return gain if moment == "choice" else -gain


def reversal_curve(run: Run, condition: str) -> pd.DataFrame:
    """Return P(lucky colour) by trials since a reversal."""
    rows = _choices(run, condition, ["left_colour", "lucky", "since_reversal"])
    rows = rows[rows["since_reversal"] >= 0]
    if rows.empty:
        raise Missing("The lucky colour never swapped, or is not known.")
    left_is_lucky = rows["left_colour"] == rows["lucky"]
    lucky = np.where(left_is_lucky, 1 - rows["chose_right"], rows["chose_right"])
    return profile(rows.assign(chose_lucky=lucky), "since_reversal", "chose_lucky")


def old_card_reward(run: Run) -> pd.Series:
    rows = answers(run, ["old_side", "reward"], condition="correlated")
    return rows["reward"][rows["old_side"] >= 0].groupby("unit").mean()


def encoding_rate(run: Run) -> pd.Series:
    rows = answers(run, ["retrieved"], condition="orthogonal")
    return 1 - rows["retrieved"].groupby("unit").mean()


def retrieval_by(run: Run, cue: str) -> pd.DataFrame:
    """Return P(retrieve) when the `scene`, or the `card`, is novel (0) and familiar (1).

    The two levels of the other cue weigh the same.
    """
    rows = answers(run, ["retrieved", "scene_familiar", "old_side"], condition="orthogonal")
    rows = rows.assign(scene=rows["scene_familiar"], card=(rows["old_side"] >= 0).astype(int))
    cells = rows.groupby(["unit", "scene", "card"])["retrieved"].mean().reset_index()
    return profile(cells, cue, "retrieved").reindex(columns=[0, 1])


def retrieval_effect(run: Run, cue: str) -> pd.Series:
    rates = retrieval_by(run, cue)
    return rates[1] - rates[0]


def retrieval_by_familiarity(run: Run) -> pd.DataFrame:
    """Return P(retrieve) in each fifth of a unit's card familiarities, from the lowest."""
    rows = answers(run, ["retrieved", "card_familiarity"], condition="orthogonal")
    rank = rows["card_familiarity"].groupby("unit").rank(pct=True).to_numpy()
    table = profile(rows.assign(fifth=np.ceil(rank * QUINTILES)), "fifth", "retrieved")
    return table.reindex(columns=range(1, QUINTILES + 1))


def choice_by_recalled_value(run: Run) -> pd.DataFrame:
    """Return P(left) by the value that came back for the left card."""
    rows = _choices(run, "orthogonal", ["left_recalled"])
    rows = rows[rows["left_recalled"].notna()]
    if rows.empty:
        raise Missing("No value was recalled.")
    return 1 - profile(rows, "left_recalled", "chose_right")


def _choices(run: Run, condition: str, needs: Sequence[str]) -> pd.DataFrame:
    """`chose_right` is a person's choice or a model's probability. Missed responses drop out."""
    choice = "action" if run.people else "p_action_1"
    rows = answers(run, [choice, *needs], condition=condition)
    rows = rows[[*_SESSION, *needs]].assign(chose_right=rows[choice].astype(float))
    return rows[rows["chose_right"].notna()]


def _first_scene(run: Run, old: pd.DataFrame) -> np.ndarray:
    """Go by the object's id, which survives any numbering of the trials."""
    rows = answers(run, condition="orthogonal", old_side=-1)
    first = rows.melt([*_SESSION, "scene_familiar"], ["left", "right"], value_name="object")
    wanted = old[_SESSION].assign(object=np.where(old["old_side"] == 1, old["right"], old["left"]))
    keys = [*_SESSION, "object"]
    return wanted.merge(first.drop_duplicates(keys), "left", keys)["scene_familiar"].to_numpy()
