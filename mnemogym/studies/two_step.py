"""Does a win make people repeat a choice, or plan a way back to it? (Kool et al. 2016)"""

from functools import partial

import numpy as np
import pandas as pd

from mnemogym.envs.two_step import TwoStep
from mnemogym.studies.classic import STANDARD, Classic, Sample, by_participant
from mnemogym.studies.estimate import Estimate, by_unit, mean
from mnemogym.studies.finding import ability, above
from mnemogym.studies.human import People, least
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, summary

CITATION = (
    "Kool, Cushman & Gershman (2016), PLoS Computational Biology 12, e1005090; means of their "
    "released data"
)
AFTER = {  # whether the last flight won, and whether it was common
    "common_win": (1, 1),
    "rare_win": (1, 0),
    "common_loss": (0, 1),
    "rare_loss": (0, 0),
}
_COLUMNS = ("flight", "stage", "left", "common", "ship", "action", "choice", "reward")


def _repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the choices of ship in whole flights that follow whole flights.

    `stay` is the probability of taking the last ship again, and `stayed` whether it was taken.
    """
    rows = rows[rows["action"].notna()].reset_index()
    keys = ["participant", "flight"]
    whole = rows.loc[rows["stage"] == 2, [*keys, "ship", "common", "reward"]]
    ships = rows.loc[rows["stage"] == 1, ["unit", *keys, "left", "action", "choice"]]
    ships = ships.merge(whole[keys]).merge(whole.assign(flight=whole["flight"] + 1))
    on_right = ships["ship"] != ships["left"]
    return ships.assign(
        stay=np.where(on_right, ships["choice"], 1 - ships["choice"]),
        stayed=ships["action"] == on_right,
    ).set_index("unit")


@summary(*_COLUMNS)
def _stays(rows: pd.DataFrame) -> pd.DataFrame:
    cells = _repeats(rows).groupby(["unit", "reward", "common"])["stay"]
    return cells.mean().reset_index(["reward", "common"])


def stay(after: str, data: Trials, condition: str) -> pd.Series:
    cells, (won, common) = _stays(data, condition), AFTER[after]
    return by_unit(cells["stay"][(cells["reward"] == won) & (cells["common"] == common)])


def _contrast(signs: tuple[int, ...], data: Trials, condition: str) -> pd.Series:
    first, *others = (s * stay(name, data, condition) for s, name in zip(signs, AFTER, strict=True))
    return sum(others, first)


@summary(*_COLUMNS)
def _chosen_stays(rows: pd.DataFrame) -> pd.Series:
    rows = _repeats(rows)
    return by_participant(rows, rows["stayed"])


SAMPLES: dict[str, Sample] = {
    **{f"stay_after_{name}": partial(stay, name) for name in AFTER},
    "win": partial(_contrast, (1, 1, -1, -1)),
    "planning": partial(_contrast, (1, -1, -1, 1)),
}
_DESIGN = {"p_common": TwoStep.p_common, "drift": TwoStep.drift}
PEOPLE = People("kool2016", "two-step", "two-step", CITATION)
CLASSIC = Classic(PEOPLE, SAMPLES, _chosen_stays, _DESIGN)
# Good play earns little more than guessing here, so accuracy at chance withholds no verdict.
_ANY_ACCURACY = {"pattern": False}


def _after_common(data: Trials) -> Estimate:
    return mean(stay("common_win", data, STANDARD) - stay("common_loss", data, STANDARD))


# Planning and model-free learning both give this, and a habit of repeating does not.
_USES_OUTCOMES = ability(
    "After a common flight, a ship is taken again more often after a win than after a loss.",
    _after_common,
    above(least(0.7463 - 0.6282)),
)
_POST_HOC = (
    "Post hoc: it holds only where choices depend on outcomes, because an agent that merely "
    "repeats its choices can meet the rule."
)

STUDY = Study(
    "Classic-TwoStep-v0",
    [
        CLASSIC.effect(
            "win",
            "The first-stage choice is repeated more often after a win than after a loss "
            "(difference in stay probability, summed over common and rare transitions).",
            "stays",
            "Model-free learning gives this main effect of reward.",
            derived=True,
            **_ANY_ACCURACY,
        ),
        CLASSIC.effect(
            "planning",
            "A win raises the probability of repeating the first-stage choice more after a common "
            "transition than after a rare one (reward × transition interaction).",
            "stays",
            "Model-based planning gives this interaction. So can model-free learning at a low "
            "rate, more weakly: one such learner meets the rule at 0.026 with 2,000 participants. "
            "Compare the size with people's.",
            derived=True,
            **_ANY_ACCURACY,
        ),
        *(
            CLASSIC.level(
                f"stay_after_{name}",
                f"After a {'common' if common else 'rare'} transition and a "
                f"{'win' if won else 'loss'}, the probability of repeating the first-stage choice "
                "is near people's.",
                "stays",
                note=_POST_HOC,
                requires=[_USES_OUTCOMES],
                **_ANY_ACCURACY,
            )
            for name, (won, common) in AFTER.items()
        ),
        CLASSIC.differences(
            "the probability of repeating the first-stage choice",
            note=_POST_HOC,
            requires=[_USES_OUTCOMES],
            **_ANY_ACCURACY,
        ),
    ],
    [
        Figure(
            "two-step-stays",
            "Stay probability: how often the previous first-stage choice (the ship) is repeated, "
            "by the previous trial's reward and transition, with 95% intervals; a dot is a "
            "participant. Trials with a missed response are left out.",
            partial(
                CLASSIC.draw_bars,
                {name.replace("_", " ").capitalize(): f"stay_after_{name}" for name in AFTER},
                "Share that repeat the ship",
            ),
        ),
        Figure(
            "two-step-spread",
            "The SD of the stay probability between participants, with 95% intervals. Models are "
            "scored by their sampled choices, as people are.",
            partial(CLASSIC.draw_spread, "Share that repeat the ship"),
        ),
    ],
)
