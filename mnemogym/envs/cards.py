"""Choices between two cards, one of which may have been turned over before."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from mnemogym.envs.batch import Batch, BatchParadigm, Coded, Streams, own, right_answer
from mnemogym.envs.paradigm import (
    Column,
    LazyTile,
    Schedule,
    View,
    observation_space,
    one_hot,
    vector,
)
from mnemogym.envs.stimuli import cards as stimuli
from mnemogym.envs.stimuli.cards import FEATURES
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Fork, Script, Task
from mnemogym.settings import setting

CARD = FEATURES + 2  # the object, then its colour
VALUES = np.array([0, 0.25, 0.5, 0.75, 1])  # dollars
LUCKY_ODDS = np.array([0.096, 0.148, 0.2, 0.252, 0.304])  # a line whose mean is 0.63
_LUCKY_MEAN = float(LUCKY_ODDS @ VALUES)
_LUCKY_EDGES = LUCKY_ODDS.cumsum()[:-1]
_SIDES = ("left", "right")
_NO_CARD = np.array([stimuli.BLANK] * stimuli.BYTES + [0, 0, 0], np.float32)
# Each of these gives the left and the right card, by a side or a colour; the last row is for -1.
_IS_OLD = np.array([[True, False], [False, True], [False, False]])
_MEANS = np.array([[_LUCKY_MEAN, 1 - _LUCKY_MEAN], [1 - _LUCKY_MEAN, _LUCKY_MEAN], [0.5, 0.5]])
_COLOUR_PAIRS = one_hot(np.array([[0, 1], [1, 0], [-1, -1]]), 2)
_MAX_ID = 2**40
_PHASES = np.array(["lead-in", "test"])


@dataclass(frozen=True)
class DuncanShohamy(BatchParadigm):
    """See a scene, then pick one of two cards. A card that you picked before has kept its value.

    Source study: Duncan & Shohamy (2016), Journal of Experimental Psychology: General 145, 1420,
        as Lu, Norman & Shohamy simulate it. The number of trials and the lags are ours.
    Trial: One step: a familiar or novel scene, and either two new cards or a new card beside one
        that was chosen earlier. In `orthogonal`, as for people, the scene says nothing about the
        cards. In `correlated`, familiar scenes come with old cards and novel scenes with new ones.
        Ten scenes without cards lead in to 100 trials.
    Observation: The scene as 64 entries of -1 or 1; each card as 64 such entries for its object
        and 2 for its colour, which are 0 here; the chosen card and its value as feedback.
    Action: The left or the right card. `correct_action` takes an old card that is worth more
        than a new one is on average, and leaves one that is worth less.
    Reward: The chosen card's value: 0, 0.25, 0.5, 0.75 or 1 dollar, all equally likely.
    """

    CORRELATIONS: ClassVar[Mapping[str, float]] = {"orthogonal": 0.0, "correlated": 1.0}
    CONDITIONS = tuple(CORRELATIONS)
    TRAIN_CONDITION = "correlated"
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("`test` where cards are shown.", choices=("lead-in", "test"), derived=True),
        "scene": Column("The scene's id.", 0, _MAX_ID),
        "scene_familiar": Column("1 if the scene was shown before.", 0, 1, derived=True),
        "left": Column("The id of the left card's object; -1 without cards.", -1, _MAX_ID),
        "right": Column("The id of the right card's object; -1 without cards.", -1, _MAX_ID),
        "left_value": Column("What the left card pays; -1 without cards.", -1, 1, whole=False),
        "right_value": Column("What the right card pays; -1 without cards.", -1, 1, whole=False),
        "source": Column(
            "The step, from 0, whose chosen card returns here; -1 if both cards are new.",
            low=-1,
            derived=True,
        ),
        "old_side": Column("The action that takes the old card; -1 if none.", -1, 1, derived=True),
    }
    INSTRUCTIONS = (
        "You will see a picture and two cards. Pick a card to turn it over and win its value, "
        "from $0 to $1. Some cards come back later, and each keeps its value. Win all you can."
    )
    LENGTH_OPTIONS = ("trials", "lead_in")
    SHORT: ClassVar[Mapping[str, Any]] = {"trials": 40}

    correlation: float | None = setting(
        None,
        "rho, between a scene being familiar and a card being old. It adds the condition "
        "`custom` and makes it the default; the named conditions keep their own values.",
        low=-1,
        high=1,
    )
    trials: int = setting(100, "Choices in a session.", low=1, high=10_000)
    lead_in: int = setting(10, "Scenes shown before the first choice.", low=1, high=1_000)
    p_old: float = setting(0.5, "The chance that a card returns, if one is due.", low=0, high=1)
    min_lag: int = setting(5, "Trials before a card or scene may return.", low=1, high=10_000)
    max_lag: int = setting(30, "Trials after which it no longer does.", low=1, high=10_000)
    noise: float = setting(
        0.0,
        "The chance that each entry of a card's object is flipped, anew at each showing. Pictures "
        "and names of cards have no noise.",
        low=0,
        high=0.5,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_order(self, "min_lag", "max_lag")

    def conditions(self) -> tuple[str, ...]:
        return self.CONDITIONS if self.correlation is None else ("custom", *self.CONDITIONS)

    def n_steps(self) -> int:
        return self.lead_in + self.trials

    def task(self) -> Task:
        scene, card, outcome = (vector(size, -1, 1) for size in (FEATURES, CARD, CARD + 1))
        return Task(observation_space(scene, card, outcome), "earn")

    def draw_batch(self, streams: Streams) -> Batch:
        """An old card is listed as if action 0 had been taken on its source step."""
        steps = self.n_steps()
        step = np.arange(steps)[:, None]
        source = streams.each(self._draw_sources)
        old = source >= 0
        old_side = np.where(old, streams.coins(steps), -1)
        first_id = np.zeros((1, len(streams)), int)
        if self.shuffle_roles:
            first_id = streams.integers(_MAX_ID // 2, 1)
        scene, familiar = self._draw_scenes(old, streams)
        values, colour_columns = self._draw_values(source, old_side, streams)
        listed = {
            "left": first_id + step,
            "right": first_id + step + steps,
            "left_value": values[0],
            "right_value": values[1],
            "source": source,
            "old_side": old_side,
        }
        cards = _with_old_cards(listed, chosen=0)
        for column in cards.values():
            column[: self.lead_in] = -1
        scenes = {"scene": first_id + scene, "scene_familiar": familiar}
        phase = {"phase": _PHASES.take(step >= self.lead_in)}
        return phase | scenes | listed | cards | colour_columns

    def _draw_sources(self, rng: np.random.Generator) -> list[int]:
        """Only a card from a pair of new ones returns, and only once."""
        source = [-1] * (self.lead_in + self.trials)
        due: list[int] = []
        p_old, min_lag, max_lag, first = self.p_old, self.min_lag, self.max_lag, self.lead_in
        for step, chance in enumerate(rng.random(self.trials).tolist(), first):
            if (ripe := step - min_lag) >= first and source[ripe] < 0:
                due.append(ripe)
            if due and due[0] < step - max_lag:
                del due[0]
            if due and chance < p_old:  # so chance / p_old is uniform again
                source[step] = due.pop(int(chance / p_old * len(due)))
        return source

    def _draw_scenes(self, old: Array, streams: Streams) -> tuple[Array, Array]:
        """Return each step's scene, numbered by first appearance, and whether it is familiar.

        A familiar scene is one that first appeared from `min_lag` to `max_lag` steps ago, or else
        the latest.
        """
        rho = self.CORRELATIONS.get(self.condition, self.correlation or 0.0)
        agrees, pick = streams.random(2 * len(old)).reshape(2, *old.shape)
        familiar = old == (agrees < (1 + rho) / 2)
        familiar[: self.lead_in] = False
        known = np.zeros((len(old) + 1, len(streams)), int)  # scenes shown before each step
        np.cumsum(~familiar, axis=0, out=known[1:])
        step = np.arange(len(old))
        first = known.take(step - self.max_lag, axis=0, mode="clip")
        count = known.take(step + (1 - self.min_lag), axis=0, mode="clip") - first
        repeat = np.where(familiar & (count > 0), first + (pick * count).astype(int), known[1:] - 1)
        return repeat, familiar.astype(int)

    def _draw_values(self, source: Array, old_side: Array, streams: Streams) -> tuple[Array, Batch]:
        """Return what each side would pay as a new card, and any columns on colour."""
        levels = streams.integers(len(VALUES), 2 * len(source))
        return VALUES.take(levels).reshape(2, *source.shape), {}

    def complete(self, schedule: Schedule) -> Schedule:
        schedule = {name: _typed(name, column) for name, column in schedule.items()}
        asked = schedule["left"] >= 0
        for name in ("right", "left_value", "right_value", "left_colour"):
            if name in schedule:
                _refuse(
                    (schedule[name] >= 0) != asked,
                    f"{name} does not go with left. Use -1 in both, or in neither.",
                )
        source = schedule["source"] if "source" in schedule else _sources(schedule)
        step, old = np.arange(len(asked)), source >= 0
        _refuse(old & (source >= step), "source must be an earlier step.")
        again = np.bincount(source[old], minlength=len(step))[source] > 1
        _refuse(
            old & (again | old[source] | ~asked[source] | ~asked),
            "only a card from a pair of new ones can return, and only once. To show all cards "
            "as they are listed, add a column source that holds -1.",
        )
        was_right = (schedule["right"] == schedule[side][source] for side in ("left", "right"))
        old_side = schedule.get("old_side", np.where(old, np.logical_or(*was_right), -1))
        _refuse((old_side >= 0) != old, "old_side must be -1 exactly where source is.")
        _, first, scene = np.unique(schedule["scene"], return_index=True, return_inverse=True)
        derived = {
            "phase": _PHASES.take(asked),
            "scene_familiar": (first[scene] < step).astype(int),
            "source": source,
            "old_side": old_side,
        }
        return derived | schedule

    def script_batch(self, schedule: Batch) -> Script:
        """The card that was chosen is the one that comes back.

        The script shows a participant who always takes the left card. Taking the right one
        turns that card over instead, and changes the later step on which the chosen card returns.
        """
        asked, source = schedule["left"] >= 0, schedule["source"]
        step, *session = np.indices(asked.shape)
        returns_at = np.full((len(step) + 1, *step.shape[1:]), -1)  # source -1 is the extra row
        returns_at[source, *session] = step
        after_left, after_right = (self._columns(schedule, chosen) for chosen in (0, 1))
        forks = (
            Fork(np.where(asked, step, -1), {"feedback": "right_card", "turned": 2 * asked - 1}),
            Fork(returns_at[:-1], after_right),
        )
        seen: Batch = {key: after_left.pop(key) for key in ("option_0", "option_1", "feedback")}
        # A scene's id is complemented, so that no scene equals an object.
        seen["stimulus"] = Coded(stimuli.feature_bytes(~schedule["scene"]), stimuli.unpacked)
        seen |= {"asked": asked, "start": step == 0, "feedback_shown": asked}
        rewards, spare = after_left.pop("rewards"), {"right_card": after_left.pop("right_card")}
        turned = asked - 1  # the side that `view` turns over; -1 without cards
        return Script(seen, rewards, schedule | after_left | {"turned": turned}, forks, spare)

    def _as_shown(self, schedule: Batch, chosen: int) -> Batch:
        """Return the cards' columns for a participant who always takes the side `chosen`."""
        return _with_old_cards(schedule, chosen)

    def _columns(self, schedule: Batch, chosen: int) -> Batch:
        """Return every column of the script that depends on which card came back."""
        shown = self._as_shown(schedule, chosen)
        # From here on, an array has the left and the right card along a further axis.
        objects, values = _both(shown), _both(shown, "_value")
        cards = np.zeros((*objects.shape, stimuli.BYTES + 3), np.float32)
        cards[..., : stimuli.BYTES] = stimuli.feature_bytes(objects, self.noise)
        if "left_colour" in shown:
            cards[..., -3:-1] = _COLOUR_PAIRS.take(shown["left_colour"], axis=0)
        cards[..., -1] = values
        cards[shown["left"] < 0] = _NO_CARD
        left, right = cards[..., 0, :], cards[..., 1, :]
        worth = self._worth(schedule | shown, values)
        gain = worth[..., 1] - worth[..., 0]
        return shown | {
            "correct_action": right_answer((shown["left"] >= 0) & (gain != 0), gain > 0),
            "rewards": np.maximum(values, 0),
            "option_0": Coded(left[..., :-1], _unpacked_card),
            "option_1": Coded(right[..., :-1], _unpacked_card),
            "feedback": Coded(left, _unpacked_card),
            "right_card": Coded(right, _unpacked_card),
        }

    def _worth(self, shown: Mapping[str, Array], values: Array) -> Array:
        """Return what each side is worth with a perfect memory: its value if old, else a mean."""
        return np.where(_IS_OLD.take(shown["old_side"], axis=0), values, self._means(shown))

    def _means(self, shown: Mapping[str, Array]) -> Any:
        """Return what a new card on each side pays on average."""
        return 0.5

    def expected_rewards(self, history: Mapping[str, Array]) -> Array:
        return self._worth(history, _both(history, "_value")) * history["asked"][..., None]

    def view(self, info: Mapping[str, Any]) -> View:
        names = info.get("names", 0)
        scene = LazyTile(
            stimuli.scene_name(info["scene"], names), partial(stimuli.draw_scene, info["scene"])
        )
        if info["left"] < 0:
            return View("Look at this place.", scene)
        colour = info.get("left_colour")
        cards = (info["left"], colour), (info["right"], None if colour is None else 1 - colour)
        left, right = (
            LazyTile(stimuli.card_name(*card, names), partial(stimuli.draw_card, *card))
            for card in cards
        )
        side = info["turned"]
        value = info[("left_value", "right_value")[side]]
        outcome = f"{(left, right)[side].text} pays ${value:.2f}"
        feedback = LazyTile(outcome, partial(stimuli.draw_card, *cards[side], value))
        return View("Which card do you turn over?", scene, (left, right), feedback)


@dataclass(frozen=True)
class LuckyColor(DuncanShohamy):
    """Pick one of two coloured cards. One colour pays more for a while, and old cards return.

    Source study: Duncan, Semmler & Shohamy (2019), Journal of Cognitive Neuroscience 31, 1455, as
        Lu, Norman & Shohamy simulate it. The number of trials, the lags and the lengths of the
        blocks are ours.
    Trial: One step: a scene and a card of each colour, both new or one chosen earlier. The lucky
        colour swaps without warning; an old card keeps its colour and its value. In
        `pro-episodic`, familiar scenes come with old cards and novel scenes with new ones. In
        `anti-episodic` it is the other way round. Ten scenes without cards lead in to 100 trials.
    Observation: The scene as 64 entries of -1 or 1; each card as 64 such entries for its object
        and 2 for its one-hot colour; the chosen card and its value as feedback.
    Action: The left or the right card. `correct_action` compares an old card's value, or a new
        card's mean given the colour that is lucky now.
    Reward: The chosen card's value: 0, 0.25, 0.5, 0.75 or 1 dollar. New cards average 0.63 in
        the lucky colour and 0.37 in the other.
    """

    CORRELATIONS: ClassVar[Mapping[str, float]] = {"pro-episodic": 1.0, "anti-episodic": -1.0}
    CONDITIONS = tuple(CORRELATIONS)
    TRAIN_CONDITION = "pro-episodic"
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        **DuncanShohamy.COLUMNS,
        "left_colour": Column("0 or 1; the right card has the other. -1 without cards.", -1, 1),
        "lucky": Column("The lucky colour; -1 if unknown or without cards.", -1, 1, derived=True),
        "since_reversal": Column(
            "Trials since the lucky colour swapped, from 0; -1 before it first does.",
            low=-1,
            derived=True,
        ),
    }
    INSTRUCTIONS = (
        f"{DuncanShohamy.INSTRUCTIONS} One colour tends to pay more, and which one it is changes "
        "now and then."
    )
    SHORT: ClassVar[Mapping[str, Any]] = {"trials": 60}

    min_block: int = setting(16, "The fewest trials between reversals.", low=1, high=10_000)
    max_block: int = setting(24, "The most trials between reversals.", low=1, high=10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_order(self, "min_block", "max_block")

    def _draw_values(self, source: Array, old_side: Array, streams: Streams) -> tuple[Array, Batch]:
        chance = streams.random(4 * len(source)).reshape(4, *source.shape)
        for_values, for_colour, for_blocks = chance[:2], chance[2], chance[3]
        lengths = for_blocks[1 : 2 + (self.trials - 1) // self.min_block]
        lengths = self.min_block + (lengths * (self.max_block - self.min_block + 1)).astype(int)
        starts = lengths.cumsum(axis=0) - lengths
        trial = np.arange(-self.lead_in, self.trials)[:, None]
        opens = np.zeros((len(source) + 1, len(streams)), int)  # the extra row is past the end
        opens[np.minimum(starts + self.lead_in, len(source)), np.arange(len(streams))] = 1
        block = opens[:-1].cumsum(axis=0) - 1
        lucky = (block + (self.shuffle_roles & (for_blocks[0] < 0.5))) % 2
        colour = _left_colour((for_colour < 0.5).astype(int), source, old_side, chosen=0)
        values = VALUES.take(_LUCKY_EDGES.searchsorted(for_values))
        values = np.where([colour == lucky, colour != lucky], values, 1 - values)
        colour[: self.lead_in] = lucky[: self.lead_in] = -1
        since = np.where(block > 0, trial - own(starts, block), -1)
        return values, {"left_colour": colour, "lucky": lucky, "since_reversal": since}

    def complete(self, schedule: Schedule) -> Schedule:
        schedule = super().complete(schedule)
        lucky = schedule.get("lucky", np.full(len(schedule["left"]), -1))
        known = np.flatnonzero(lucky >= 0)
        trial, since = np.arange(len(known)), np.full(len(lucky), -1)
        swapped = np.diff(lucky[known], prepend=lucky[known[:1]]) != 0
        latest = np.maximum.accumulate(trial * swapped)
        since[known] = np.where(latest > 0, trial - latest, -1)
        return {"lucky": lucky, "since_reversal": since} | schedule

    def _as_shown(self, schedule: Batch, chosen: int) -> Batch:
        """An old card keeps its colour too."""
        shown, listed = super()._as_shown(schedule, chosen), schedule["left_colour"]
        old_side = schedule["old_side"]
        left_colour = _left_colour(listed, schedule["source"], old_side, chosen)
        # The colours' odds mirror each other, so a new card that gets the colour that it was not
        # listed with pays 1 minus its listed value.
        for side, name in enumerate(("left_value", "right_value")):
            recoloured = (left_colour != listed) & (old_side != side)
            shown[name] = np.where(recoloured, 1 - shown[name], shown[name])
        return shown | {"left_colour": left_colour}

    def _means(self, shown: Mapping[str, Array]) -> Any:
        lucky_side = np.where(shown["lucky"] < 0, -1, shown["lucky"] != shown["left_colour"])
        return _MEANS.take(lucky_side, axis=0)


def _both(columns: Mapping[str, Array], suffix: str = "") -> Array:
    """Return a column of the left card beside that of the right, on a new last axis."""
    return np.concatenate([columns[side + suffix][..., None] for side in _SIDES], axis=-1)


def _with_old_cards(listed: Batch, chosen: int) -> Batch:
    """Return both sides' objects and values, with the card chosen at `source` on `old_side`."""
    shown = {}
    for suffix in ("", "_value"):  # the object comes back, and it keeps its value
        old_card = own(listed[_SIDES[chosen] + suffix], listed["source"])
        for side, name in enumerate(_SIDES):
            shown[name + suffix] = np.where(
                listed["old_side"] == side, old_card, listed[name + suffix]
            )
    return shown


def _left_colour(listed: Array, source: Array, old_side: Array, chosen: int) -> Array:
    """An old card keeps its colour, and the new card beside it takes the other."""
    old_colour = own(listed, source) ^ chosen  # a right card has the colour that the left lacks
    return np.where(old_side < 0, listed, old_colour ^ old_side)


def _unpacked_card(codes: Array) -> Array:
    features = stimuli.unpacked(codes[..., : stimuli.BYTES].astype(np.intp))
    return np.concatenate([features, codes[..., stimuli.BYTES :]], axis=-1)


def _check_order(paradigm: DuncanShohamy, low: str, high: str) -> None:
    if getattr(paradigm, low) > getattr(paradigm, high):
        raise UsageError(
            f"{low}={getattr(paradigm, low)} is above {high}={getattr(paradigm, high)}. "
            f"Lower the first or raise the second."
        )


def _typed(name: str, column: Array) -> Array:
    if name == "phase":
        return column
    return column.astype(float if name.endswith("_value") else int)


def _refuse(bad: Array, problem: str) -> None:
    if bad.any():
        raise UsageError(f"On step {int(bad.argmax())} of the schedule, {problem}")


def _sources(schedule: Schedule) -> Array:
    """Return the step on which each step's old object was last shown."""
    last: dict[int, int] = {}
    sources = []
    for step, pair in enumerate(zip(schedule["left"], schedule["right"], strict=True)):
        sources.append(max(last.get(item, -1) for item in pair))
        last.update((item, step) for item in pair if item >= 0)
    return np.array(sources)
