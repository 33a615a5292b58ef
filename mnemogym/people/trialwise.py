"""A lab's table of a classic experiment, with a row a trial, as the steps of our paradigm.

Such a table has what was shown, chosen and received, under the lab's own labels. What the other
options would have paid is drawn where the table gives its probabilities.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs import hidden_feature, memory_load, two_step
from mnemogym.envs.hidden_feature import DIMENSIONS, PLACES
from mnemogym.envs.paradigm import Column, Paradigm
from mnemogym.errors import NoColumnError, UsageError
from mnemogym.interface import Array
from mnemogym.people.cells import listing, refuse
from mnemogym.people.layout import Layout
from mnemogym.people.trials import Label, Seconds
from mnemogym.runs.trials import SESSION

_KEPT = [*SESSION, "_session", "trial", "phase"]
_REWARD = Column("What the trial paid: 1 or 0.", -1, 1)


@dataclass(frozen=True)
class Form:
    """How labs record one paradigm.

    Attributes:
        marks_steps: A column that only a table of our own steps has, such as an export.
        columns: The lab's columns, beside those that every import reads.
        unfold: Returns the steps, from the trials, the paradigm and a generator. Where it draws
            anything, they have a column `drawn`.
        drawn: What it draws.
    """

    marks_steps: str
    columns: Mapping[str, Column]
    unfold: Callable[[pd.DataFrame, Any, np.random.Generator], pd.DataFrame]
    drawn: str

    def reader(self, paradigm: Paradigm, steps_too: bool = False) -> Paradigm:
        """Return the paradigm with the lab's columns in place of its own, for reading cells."""
        reader, own = copy(paradigm), paradigm.COLUMNS
        kept = own if steps_too else {"phase": own["phase"]}
        object.__setattr__(reader, "COLUMNS", {**kept, **self.columns})
        return reader

    def fits(self, cells: pd.DataFrame, layout: Layout) -> bool:
        """Whether a table has a row a trial, and not our steps."""
        headings = layout.columns.get(self.marks_steps, [self.marks_steps])
        return not any(heading in cells for heading in headings)

    def steps(
        self,
        trials: pd.DataFrame,
        covariates: pd.DataFrame,
        paradigm: Paradigm,
        seed: int,
        notes: list[str],
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the steps, each under its trial's row, and the covariates with `drawn` added."""
        steps = self.unfold(trials, paradigm, np.random.default_rng(seed))
        if len(steps) > len(trials):
            steps["trial"] = steps.groupby("_session").cumcount().to_numpy()
        if "drawn" in steps and (drawn := steps.pop("drawn")).any():
            notes.append(
                f"{self.drawn} is drawn at random, in the rows that the column drawn marks. No "
                "likelihood depends on it, but a simulation on these schedules does."
            )
            if "drawn" in covariates:
                covariates = covariates.rename(columns={"drawn": "own_drawn"})
            covariates = covariates.assign(drawn=drawn[~drawn.index.duplicated()])
        return steps, covariates


def form_of(paradigm: Paradigm) -> Form | None:
    return next((FORMS[cls] for cls in type(paradigm).__mro__ if cls in FORMS), None)


def _require(trials: pd.DataFrame, *names: str) -> None:
    if lacking := [name for name in names if name not in trials]:
        raise NoColumnError(
            f"The table has no column {', '.join(lacking)}. Add it, or give its heading with "
            "`columns=`."
        )


def _numbered(columns: Sequence[pd.Series], count: int, what: str) -> tuple[Array, list[str]]:
    """Return the labels of some columns as numbers from 0 in sorted order, with -1 for none."""
    labels = {label for column in columns for label in column.unique()} - {""}
    # By length first, so that 9 comes before 10.
    ordered = sorted(labels, key=lambda label: (len(label) * label.isdigit(), label))
    if len(ordered) > count:
        raise UsageError(
            f"The table has {len(ordered)} {what}, and the experiment {count}: {listing(ordered)}. "
            "Translate spellings, and empty the mark of a missed response, with `recode=`."
        )
    return np.array([pd.Index(ordered).get_indexer(column) for column in columns]), ordered


def _refuse(trials: pd.DataFrame, bad: Any, problem: str) -> None:
    refuse(pd.Series(np.asarray(bad), trials.index), problem)


def _received(trials: pd.DataFrame, answered: Any) -> Array:
    """Return what each trial paid, with NaN after a missed response."""
    _refuse(
        trials,
        answered & (trials["reward"] < 0),
        "has a response, and no reward of 1 or 0. Fill it in, or translate it with `recode=`.",
    )
    return np.where(answered, trials["reward"], np.nan)


def _payoffs(chances: Array, chosen: Array, received: Array, rng: np.random.Generator) -> Any:
    """Return the columns `pays_*`: what was received where it was, and elsewhere a draw."""
    pays = (rng.random(chances.shape) < chances).astype(int)
    paid = np.flatnonzero(~np.isnan(received))
    pays[paid, chosen[paid].astype(int)] = received[paid]
    return {f"pays_{i}": column for i, column in enumerate(pays.T)}


def _memory_load(trials: pd.DataFrame, _: Paradigm, rng: np.random.Generator) -> pd.DataFrame:
    _require(trials, "block", "picture", "action")
    for name in ("block", "picture"):
        _refuse(trials, trials[name] == "", f"has no {name}. Fill it in, or leave the row out.")
    session, action = trials["_session"].to_numpy(), trials["action"].to_numpy()
    opens = (trials["block"] != trials["block"].shift()).to_numpy() | (
        np.diff(session, prepend=-1) > 0
    )
    _refuse(
        trials,
        opens & trials.duplicated(["_session", "block"]),
        "returns to an earlier block. Number the trials through the whole session, or give trial "
        "an empty heading in `columns=`.",
    )
    # Blocks and pictures are numbered through the whole table, and then within their session.
    block = opens.cumsum() - 1
    item = trials.groupby([block, trials["picture"].to_numpy()]).ngroup().to_numpy()
    items = pd.Series(item).groupby(block)
    size, first = items.transform("nunique").to_numpy(), items.transform("min").to_numpy()
    start = session.searchsorted(session)
    _refuse(
        trials,
        size > memory_load.MAX_SET_SIZE,
        f"begins a block of more than {memory_load.MAX_SET_SIZE} pictures. Check the columns block "
        "and picture.",
    )
    if "set_size" in trials:  # a block that was broken off may not have shown them all
        _refuse(
            trials,
            (trials["set_size"] != size)
            & (block != block[session.searchsorted(session, "right") - 1]),
            "has a set_size that is not the number of its block's pictures. Check the columns "
            "block and picture.",
        )
    steps = trials.filter([*_KEPT, "action", "correct", "response_time"]).assign(
        block=block - block[start],
        set_size=size,
        first_picture=first - first[start],
        picture=item - first[start],
    )
    if "reward" in trials:
        steps["correct"] = _received(trials, ~np.isnan(action))
    if "key" in trials:
        steps["key"] = trials["key"]
    else:
        _require(steps.rename(columns={"correct": "reward"}), "reward")
        steps["key"], steps["drawn"] = _keys(steps, item, rng)
    rows = np.arange(len(steps)).repeat(1 + opens)
    steps, opening = steps.iloc[rows].copy(), np.diff(rows, append=-1) == 0
    for name in steps.columns.intersection(["action", "correct", "response_time"]):
        steps[name] = np.where(opening, np.nan, steps[name])
    return steps.assign(**{name: np.where(opening, -1, steps[name]) for name in ("picture", "key")})


def _keys(steps: pd.DataFrame, item: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return each picture's key as the feedback shows it, and where the feedback leaves it open."""
    action, right = (steps[name].to_numpy()[:, None] for name in ("action", "correct"))
    pressed = action == np.arange(memory_load.KEYS)
    ruled_out = np.where(right == 1, ~pressed, pressed & (right == 0)) & ~np.isnan(action)
    so_far = pd.DataFrame(ruled_out).groupby(item).cummax()
    _refuse(
        steps,
        so_far.all(axis=1),
        "has feedback that no one right key for its picture explains. Check the columns picture, "
        "action and reward. Feedback is always true in this experiment.",
    )
    possible = ~so_far.groupby(item).last().to_numpy(bool)
    key = ((1 + rng.random(possible.shape)) * possible).argmax(axis=1)
    return key[item], (possible.sum(axis=1) > 1)[item]


def _hidden_feature(
    trials: pd.DataFrame, paradigm: hidden_feature.HiddenFeature, rng: np.random.Generator
) -> pd.DataFrame:
    _require(trials, *(f"{name}_{k}" for name in DIMENSIONS for k in PLACES), "action", "reward")
    steps = trials.filter([*_KEPT, "action", "correct", "response_time"])
    feature, matches = np.zeros((2, len(trials)), int)
    for i, dimension in enumerate(DIMENSIONS):
        names = [f"{dimension}_{k}" for k in PLACES]
        levels, labels = _numbered([trials[name] for name in names], 3, f"{dimension}s")
        _refuse(trials, (levels < 0).any(axis=0), f"lacks a card's {dimension}. Fill it in.")
        steps = steps.assign(**dict(zip(names, levels, strict=True)))
        if "feature" in trials:
            level = pd.Index(labels).get_indexer(trials["feature"])
            found = (level >= 0) & np.asarray(trials.get("dimension", dimension) == dimension)
            feature, matches = np.where(found, 3 * i + level, feature), matches + found
    action = trials["action"].to_numpy()
    received = _received(trials, ~np.isnan(action))
    if "feature" not in trials:
        return steps.assign(reward=received)
    _refuse(
        trials,
        matches != 1,
        "has a feature that is not the label of exactly one colour, shape or pattern. Spell it as "
        "on the cards. Where the dimensions share labels, add a column dimension.",
    )
    steps["feature"] = feature
    best = hidden_feature.best_card({name: steps[name].to_numpy() for name in steps})
    chances = np.where(np.equal.outer(best, PLACES), paradigm.p_feature, paradigm.p_other)
    return steps.assign(**_payoffs(chances, action, received, rng), drawn=True)


def _chosen(trials: pd.DataFrame, what: str, side: str, count: int = 2) -> Array:
    """Return which ship or alien was on the left, and which was chosen. -1 is none."""
    left = trials[f"left_{what}"]
    if what in trials:
        return _numbered([left, trials[what]], count, f"{what}s")[0]
    (left,), taken = _numbered([left], count, f"{what}s")[0], trials[side].fillna(-1).to_numpy(int)
    return np.array([left, np.where((taken < 0) | (left < 0), -1, left ^ taken)])


def _two_step(trials: pd.DataFrame, _: Paradigm, rng: np.random.Generator) -> pd.DataFrame:
    ship_column = "action" if "action" in trials else "ship"
    alien_column = "action_2" if "action_2" in trials else "alien"
    _require(trials, "left_ship", ship_column, "planet", "left_alien", alien_column, "reward")
    left_ship, ship = _chosen(trials, "ship", "action")
    (planet,), _labels = _numbered([trials["planet"]], 2, "planets")
    planet = np.where(ship < 0, -1, planet)
    left_alien, alien = np.zeros(len(trials), int), np.full(len(trials), -1)
    for there in (planet == 0, planet == 1):
        left_alien[there], alien[there] = _chosen(trials[there], "alien", "action_2")
    _refuse(
        trials,
        (left_ship < 0) | (left_alien < 0) | ((ship >= 0) & (planet < 0)),
        "lacks left_ship, or has a ship without its planet and left_alien. Fill that in.",
    )
    received, flew, session = _received(trials, alien >= 0), ship >= 0, trials["_session"]
    pairs = np.where(flew, ship ^ planet, np.nan)  # the pairing, if the flight was common
    if "common" in trials:
        pairs = np.where(trials["common"] < 0, np.nan, abs(pairs - 1 + trials["common"]))
    pairing = (pd.Series(pairs).groupby(session.to_numpy()).transform("mean") > 0.5).to_numpy(int)
    if "common" in trials:
        _refuse(
            trials,
            abs(pairs - pairing) > 0,
            "has a value of common that its ship and planet contradict. Check those columns, or "
            "give common an empty heading in `columns=`.",
        )
    share = np.mean((ship ^ planet == pairing)[flew]) if flew.any() else 1
    common = np.where(flew, ship ^ planet == pairing, rng.random(len(ship)) < share)
    flights = trials.filter(_KEPT).assign(
        flight=trials.groupby("_session").cumcount(), pairing=pairing, common=common.astype(int)
    )
    names = [f"chance_{i}" for i in two_step.ALIENS]
    if known := any(name in trials for name in names):
        _require(trials, *names)
        pays = _payoffs(trials[names].to_numpy(), 2 * planet + alien, received, rng)
        flights = flights.assign(**{name: trials[name] for name in names}, **pays, drawn=True)

    def by_stage(first: Any, second: Any) -> Array:
        return np.column_stack(np.broadcast_arrays(first, second)).ravel()

    left, chosen = by_stage(left_ship, left_alien), by_stage(ship, alien)
    steps = flights.iloc[np.arange(len(flights)).repeat(2)].assign(
        stage=by_stage(np.ones_like(ship), 2),
        left=left,
        action=np.where(chosen < 0, np.nan, chosen != left),
    )
    if not known:
        steps["reward"] = by_stage(0, received)
    if "response_time" in trials or "response_time_2" in trials:
        times = (trials.get(name, np.nan) for name in ("response_time", "response_time_2"))
        steps["response_time"] = np.where(chosen < 0, np.nan, by_stage(*times))
    return steps


FORMS: dict[type, Form] = {
    memory_load.MemoryLoad: Form(
        "first_picture",
        {
            "block": Label("The block."),
            "picture": Label("The picture. Labels may start again in each block."),
            "set_size": Column("The number of pictures in the block.", 1),
            "key": Column("The right key.", 0, memory_load.KEYS - 1),
            "reward": _REWARD,
        },
        _memory_load,
        "The right key of a picture whose feedback leaves it open",
    ),
    hidden_feature.HiddenFeature: Form(
        "pays_0",
        {
            **{f"{name}_{k}": Label(f"Card {k}'s {name}.") for name in DIMENSIONS for k in PLACES},
            "feature": Label("The hidden feature."),
            "dimension": Column("Its dimension.", choices=DIMENSIONS),
            "reward": _REWARD,
        },
        _hidden_feature,
        "What the other cards would have paid, by the options p_feature and p_other,",
    ),
    two_step.TwoStep: Form(
        "stage",
        {
            **{
                name: Label(name) for name in ("left_ship", "ship", "planet", "left_alien", "alien")
            },
            "action_2": Column("The side of the chosen alien.", -1, 1),
            "common": Column("1 if the flight went to its ship's usual planet.", -1, 1),
            "reward": _REWARD,
            "response_time_2": Seconds("That of the choice of an alien."),
            **{f"chance_{i}": Column("Of paying.", 0, 1, whole=False) for i in two_step.ALIENS},
        },
        _two_step,
        "What the aliens that were not asked would have paid, by their chances,",
    ),
}
