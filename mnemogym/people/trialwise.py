"""A lab's table of a classic experiment, with a row a trial, as the steps of our paradigm.

Such a table has what was shown, chosen and received, under the lab's own labels. What the other
options would have paid is drawn where the table gives its probabilities.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs import hidden_feature, memory_load
from mnemogym.envs.hidden_feature import DIMENSIONS, PLACES, HiddenFeature
from mnemogym.envs.paradigm import Column, Paradigm
from mnemogym.envs.two_step import TwoStep
from mnemogym.errors import NoColumnError, UsageError
from mnemogym.interface import Array
from mnemogym.people.cells import listing, refuse
from mnemogym.people.layout import Layout
from mnemogym.people.trials import Flag, Label, Seconds
from mnemogym.runs.trials import SESSION

_KEPT = [*SESSION, "_session", "trial", "phase"]
_REWARD = Flag("What the trial paid.", -1, 1)
# Outcomes contradict their probabilities if others explain them this many nats better. With the
# right probabilities, that befalls about one table in a thousand at most.
_EVIDENCE = 10.0
_FEWEST_FLIGHTS = 20  # for a person's majority to tell a ship's usual planet


@dataclass(frozen=True)
class Form:
    """How labs record one paradigm.

    Attributes:
        marks_steps: Columns that, together, only a table of our own steps has, such as an export.
        columns: The lab's columns, beside those that every import reads.
        unfold: Returns the steps, from the trials, the paradigm, a generator and the notes so far.
            Where it draws anything, the steps have a column `drawn`.
        drawn: What it draws. Names in braces are the paradigm's options.
    """

    marks_steps: Sequence[str]
    columns: Mapping[str, Column]
    unfold: Callable[[pd.DataFrame, Any, np.random.Generator, list[str]], pd.DataFrame]
    drawn: str

    def reader(self, paradigm: Paradigm, steps_too: bool = False) -> Paradigm:
        """Return the paradigm with the lab's columns in place of its own, for reading cells."""
        reader, own = copy(paradigm), paradigm.COLUMNS
        kept = own if steps_too else {"phase": own["phase"]}
        object.__setattr__(reader, "COLUMNS", {**kept, **self.columns})
        return reader

    def fits(self, cells: pd.DataFrame, layout: Layout) -> bool:
        """Whether a table has one row per trial, and not one per step as our exports do."""
        headings = (layout.columns.get(name, [name]) for name in self.marks_steps)
        return not all(any(heading in cells for heading in own) for own in headings)

    def layout(self, given: Layout, paradigm: Paradigm) -> Layout:
        """Drop the user's empty headings for columns that this form does not read."""
        unread = paradigm.COLUMNS.keys() - self.reader(paradigm).COLUMNS.keys()
        kept = {name: own for name, own in given.columns.items() if own or name not in unread}
        return replace(given, columns=kept)

    def note(self, paradigm: Paradigm) -> str:
        return (
            f"{self.drawn.format(**vars(paradigm))} The column drawn marks the rows with a draw. "
            "No likelihood depends on it, but a simulation on these schedules does."
        )

    def steps(
        self,
        trials: pd.DataFrame,
        covariates: pd.DataFrame,
        paradigm: Paradigm,
        seed: int,
        notes: list[str],
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the steps, each under its trial's row, and the covariates with `drawn` added."""
        steps = self.unfold(trials, paradigm, np.random.default_rng(seed), notes)
        if "response_time" in steps:  # a lab may mark a miss with -1, or with the time limit
            steps.loc[steps["action"].isna().to_numpy(), "response_time"] = np.nan
        if len(steps) > len(trials):
            steps["trial"] = steps.groupby("_session").cumcount().to_numpy()
        if "drawn" in steps and (drawn := steps.pop("drawn")).any():
            notes.append(self.note(paradigm))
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


def _numbered(columns: pd.DataFrame) -> tuple[Array, list[str]]:
    """Return the labels of some columns as numbers from 0 in sorted order, with -1 for none."""
    labels = {label for name in columns for label in columns[name].unique()} - {""}
    # By length first, so that 9 comes before 10.
    ordered = sorted(labels, key=lambda label: (len(label) * label.isdigit(), label))
    return np.array([pd.Index(ordered).get_indexer(columns[name]) for name in columns]), ordered


def _too_many(labels: Sequence[str], what: str, count: int) -> str:
    return (
        f"{len(labels)} {what}, and the experiment {count}: {listing(labels)}. Translate "
        "spellings, and empty the mark of a missed response, with `recode=`."
    )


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
    """Return the columns `pays_*`: the recorded payoff of a chosen option, and sampled others."""
    pays = (rng.random(chances.shape) < chances).astype(int)
    paid = np.flatnonzero(~np.isnan(received))
    pays[paid, chosen[paid].astype(int)] = received[paid]
    return {f"pays_{i}": column for i, column in enumerate(pays.T)}


def _log_likelihood(chances: Any, outcomes: Array) -> float:
    # Clipped, so that one mistyped cell does not contradict a probability of 0 or 1.
    return np.log(np.where(outcomes == 1, chances, 1 - chances).clip(0.01)).sum()


def _check_rates(paradigm: Paradigm, rates: Mapping[str, tuple[str, Array]]) -> None:
    """Refuse outcomes whose rates contradict the options. `rates` is keyed by option."""
    found = []
    for option, (words, outcomes) in rates.items():
        assumed, seen = getattr(paradigm, option), outcomes.mean() if len(outcomes) else np.nan
        evidence = _log_likelihood(seen, outcomes) - _log_likelihood(assumed, outcomes)
        if evidence > _EVIDENCE and abs(seen - assumed) > 0.02:
            found.append(f"{seen:.0%} of {len(outcomes):,} {words}, but {option} is {assumed:g}.")
    if found:
        raise UsageError(
            f"{' '.join(found)} Give your design's probabilities with `options=`, or check the "
            "columns."
        )


def _memory_load(
    trials: pd.DataFrame, _: Paradigm, rng: np.random.Generator, notes: list[str]
) -> pd.DataFrame:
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
        last = block == block[session.searchsorted(session, "right") - 1]
        size = np.where(last, np.maximum(size, trials["set_size"].to_numpy()[opens][block]), size)
        _refuse(
            trials,
            trials["set_size"] != size,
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
    for name in steps.columns.intersection(["action", "correct"]):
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
    trials: pd.DataFrame, paradigm: HiddenFeature, rng: np.random.Generator, notes: list[str]
) -> pd.DataFrame:
    _require(trials, *(f"{name}_{k}" for name in DIMENSIONS for k in PLACES), "action", "reward")
    steps = trials.filter([*_KEPT, "action", "correct", "response_time"])
    feature, matches = np.zeros((2, len(trials)), int)
    for i, dimension in enumerate(DIMENSIONS):
        names = [f"{dimension}_{k}" for k in PLACES]
        levels, labels = _numbered(trials[names])
        if len(labels) > len(PLACES):
            raise UsageError(f"The table has {_too_many(labels, f'{dimension}s', len(PLACES))}")
        notes.append(f"The {dimension}s are numbered from 0: {listing(labels)}.")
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
    right, wrong = received[action == best], received[(action != best) & ~np.isnan(action)]
    _check_rates(
        paradigm,
        {
            "p_feature": ("choices of the card with the feature paid", right),
            "p_other": ("choices of another card paid", wrong),
        },
    )
    chances = np.where(np.equal.outer(best, PLACES), paradigm.p_feature, paradigm.p_other)
    return steps.assign(**_payoffs(chances, action, received, rng), drawn=True)


def _pair(trials: pd.DataFrame, names: Sequence[str], what: str, notes: list[str]) -> Array:
    """Return the two ships, planets or aliens in some columns as 0 and 1, with -1 for none."""
    numbers, labels = _numbered(trials.filter(names))
    if len(labels) <= 2:
        notes += [f"The {what} are numbered from 0: {listing(labels)}."] * bool(labels)
        return numbers
    # A lab may deal each person two of a larger set.
    session = trials["_session"].to_numpy()
    known = pd.Series(numbers.ravel()).where(numbers.ravel() >= 0)
    ranks = known.groupby(np.tile(session, len(numbers))).rank(method="dense")
    numbers = ranks.fillna(0).to_numpy(int).reshape(numbers.shape) - 1
    if (third := (numbers > 1).any(axis=0)).any():
        _, own = _numbered(trials[session == session[third.argmax()]].filter(names))
        _refuse(trials, third, f"is of a session that has {_too_many(own, what, 2)}")
    notes.append(f"The {what} differ between people, and each person's are numbered as they sort.")
    return numbers


def _chosen(trials: pd.DataFrame, name: str, side: str, what: str, notes: list[str]) -> Array:
    """Return which ship or alien was on the left, and which was chosen. -1 is none."""
    left, *named = _pair(trials, [f"left_{name}", name], what, notes)
    if side not in trials:
        return np.array([left, *named])
    taken = trials[side].fillna(-1).to_numpy(int)
    chosen = np.where((taken < 0) | (left < 0), -1, left ^ taken)
    if named:
        _refuse(
            trials,
            (named[0] != chosen) & (left >= 0),
            f"has a value of {name} that is not on the side that {side} gives. Check those columns "
            f"and left_{name}, or give one of the two an empty heading in `columns=`.",
        )
    return np.array([left, chosen])


def _choices(trials: pd.DataFrame, notes: list[str]) -> tuple[Array, Array, Array]:
    """Return each flight's planet, and by stage what was on the left and what was chosen."""
    ship_column = "action" if "action" in trials else "ship"
    alien_column = "action_2" if "action_2" in trials else "alien"
    _require(trials, "left_ship", ship_column, "planet", "left_alien", alien_column, "reward")
    left_ship, ship = _chosen(trials, "ship", "action", "ships", notes)
    planet = np.where(ship < 0, -1, _pair(trials, ["planet"], "planets", notes)[0])
    left_alien, alien = np.zeros(len(trials), int), np.full(len(trials), -1)
    for n in (0, 1):
        there, what = planet == n, f"aliens of planet {n}"
        left_alien[there], alien[there] = _chosen(trials[there], "alien", "action_2", what, notes)
    _refuse(
        trials,
        (left_ship < 0) | (left_alien < 0) | ((ship >= 0) & (planet < 0)),
        "lacks left_ship, or has a ship without its planet and left_alien. Fill that in.",
    )
    return planet, np.array([left_ship, left_alien]), np.array([ship, alien])


def _routes(
    trials: pd.DataFrame, ship: Array, planet: Array, paradigm: TwoStep, rng: np.random.Generator
) -> dict[str, Array]:
    """Return the columns `pairing` and `common`. Where no ship flew, `common` is drawn."""
    flew, session = ship >= 0, trials["_session"].to_numpy()
    pairs = np.where(flew, ship ^ planet, np.nan)  # the pairing, if the flight was common
    if "common" in trials:
        pairs = np.where(trials["common"] < 0, np.nan, abs(pairs - 1 + trials["common"]))
    pairing = (pd.Series(pairs).groupby(session).transform("mean") > 0.5).to_numpy(int)
    if "common" in trials:
        _refuse(
            trials,
            abs(pairs - pairing) > 0,
            "has a value of common that its ship and planet contradict. Check those columns, or "
            "give common an empty heading in `columns=`.",
        )
    common = np.where(flew, ship ^ planet == pairing, rng.random(len(ship)) < paradigm.p_common)
    sure = flew & ((np.bincount(session, flew)[session] >= _FEWEST_FLIGHTS) | ("common" in trials))
    _check_rates(paradigm, {"p_common": ("flights went to the usual planet", common[sure])})
    return {"pairing": pairing, "common": common.astype(int)}


def _check_chances(chances: Array, alien: Array, received: Array) -> None:
    """Refuse reward probabilities that fit far worse than a reordering of them or a constant."""
    paid = ~np.isnan(received)
    if not paid.any():
        return
    chances, alien, received = chances[paid], alien[paid], received[paid]
    fits = {
        order: _log_likelihood(chances[np.arange(len(alien)), np.take(order, alien)], received)
        for order in permutations(range(chances.shape[1]))
    }
    given, best = next(iter(fits.values())), max(fits, key=fits.__getitem__)
    without = _log_likelihood(received.mean(), received)
    if max(fits[best], without) - given > _EVIDENCE:
        order = ", ".join(f"chance_{i}" for i in best)
        hint = f"They fit best in the order {order}. " * bool(fits[best] > without)
        raise UsageError(
            "The rewards contradict the chances. chance_0 and chance_1 must be those of the "
            "planet whose label sorts first, and a planet's aliens are in sorted order too. "
            f"{hint}Give each its heading with `columns=`, or an empty one to do without them."
        )


def _two_step(
    trials: pd.DataFrame, paradigm: TwoStep, rng: np.random.Generator, notes: list[str]
) -> pd.DataFrame:
    planet, left, chosen = _choices(trials, notes)
    ship, alien = chosen
    received = _received(trials, alien >= 0)
    flights = trials.filter(_KEPT).assign(
        flight=trials.groupby("_session").cumcount(),
        **_routes(trials, ship, planet, paradigm, rng),
    )
    names = list(paradigm.DRAWN_FROM)
    if known := any(name in trials for name in names):
        _require(trials, *names)
        chances, asked = trials[names].to_numpy(), 2 * planet + alien
        _check_chances(chances, asked, received)
        pays = _payoffs(chances, asked, received, rng)
        flights = flights.assign(**{name: trials[name] for name in names}, **pays, drawn=True)

    def by_stage(first: Any, second: Any) -> Array:
        return np.column_stack(np.broadcast_arrays(first, second)).ravel()

    steps = flights.iloc[np.arange(len(flights)).repeat(2)].assign(
        stage=by_stage(np.ones_like(ship), 2),
        left=by_stage(*left),
        action=by_stage(*np.where(chosen < 0, np.nan, chosen != left)),
    )
    if not known:
        steps["reward"] = by_stage(0, received)
    if "response_time" in trials or "response_time_2" in trials:
        times = (trials.get(name, np.nan) for name in ("response_time", "response_time_2"))
        steps["response_time"] = by_stage(*times)
    return steps


FORMS: dict[type, Form] = {
    memory_load.MemoryLoad: Form(
        ("first_picture",),
        {
            "block": Label("The block."),
            "picture": Label("The picture. Labels may start again in each block."),
            "set_size": Column("The number of pictures in the block.", 1, memory_load.MAX_SET_SIZE),
            "key": Column("The right key.", 0, memory_load.KEYS - 1),
            "reward": _REWARD,
        },
        _memory_load,
        "The right key of a picture whose feedback leaves it open is drawn at random.",
    ),
    HiddenFeature: Form(
        ("pays_0",),
        {
            **{f"{name}_{k}": Label(f"Card {k}'s {name}.") for name in DIMENSIONS for k in PLACES},
            "feature": Label("The hidden feature."),
            "dimension": Column("Its dimension.", choices=DIMENSIONS),
            "reward": _REWARD,
        },
        _hidden_feature,
        "What the other cards would have paid is drawn at random, with the probabilities "
        "p_feature={p_feature:g} and p_other={p_other:g}.",
    ),
    TwoStep: Form(
        ("stage", "left", "pairing"),
        {
            **{
                name: Label(name) for name in ("left_ship", "ship", "planet", "left_alien", "alien")
            },
            "action_2": Flag("The side of the chosen alien.", -1, 1),
            "common": Flag("1 if the flight went to its ship's usual planet.", -1, 1),
            "reward": _REWARD,
            "response_time_2": Seconds("That of the choice of an alien."),
            **{name: Column("Of paying.", 0, 1, whole=False) for name in TwoStep.DRAWN_FROM},
        },
        _two_step,
        "What the other aliens would have paid is drawn at random, with chance_0 and chance_1 on "
        "planet 0, and chance_2 and chance_3 on planet 1. A missed flight is common with the "
        "probability p_common={p_common:g}.",
    ),
}
