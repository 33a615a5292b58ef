"""Choices between two cards, one of which may have been turned over before."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from mnemogym.envs.batch import Batch, BatchParadigm, Coded, Streams, own, running_total
from mnemogym.envs.paradigm import (
    Column,
    LazyTile,
    Schedule,
    View,
    observation_space,
    one_hot,
    vector,
)
from mnemogym.envs.recorded import changed, previous, refuse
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
_SIDES = np.arange(2)
# What a new left and a new right card pay, by the lucky side; the last column is for -1.
_MEANS = np.array([[_LUCKY_MEAN, 1 - _LUCKY_MEAN, 0.5], [1 - _LUCKY_MEAN, _LUCKY_MEAN, 0.5]])
_COLOUR_PAIRS = one_hot(np.array([[0, 1, -1], [1, 0, -1]]), 2)  # likewise, by the left colour
_SHORTEST_BLOCK = 4  # trials; recorded blocks that are shorter on average are a coding error
_MAX_ID = 2**40
_RETURNS = (
    "\n\nA card that you turned over may come back later, with the same pattern and the same "
    "value. Patterns differ in shape and colour, so normal colour vision helps to recognise them."
)
_SWAPS = "Which frame pays more changes now and then, without warning."
_CHOICES = "From now on, each place comes with two cards. Pick one of them each time."
_PHASES = np.array(["lead-in", "test"])


@dataclass(frozen=True)
class DuncanShohamy(BatchParadigm):
    """See a scene, then pick one of two cards. A card that you picked before has kept its value.

    Source study: Duncan & Shohamy (2016), Journal of Experimental Psychology: General 145, 1420, as
        Lu, Norman & Shohamy simulate it. The number of trials and the lags are ours.
    Trial: One step: a familiar or a novel scene, then a choice between two new cards, or between a
        new card and an old one that was chosen earlier. In the condition `orthogonal`, which people
        took, the scene does not predict whether a card is old. In `correlated`, familiar scenes
        come with old cards and novel scenes with new ones. Ten scenes without cards precede the 100
        trials. In a browser, a scene is a landmark in a setting, and a card's object is a pattern
        that is easier to recognise with colour vision.
    Observation: The stimulus is the scene: 64 entries of -1 or 1. Each option is a card: 64 such
        entries for its object, and 2 for its colour, which are 0 in this task. The feedback is the
        chosen card and its value.
    Action: The left or the right card. `correct_action` is the old card if its value is above the
        mean value of new cards, and the new card if it is below.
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
        "At first you only look at places, without cards. After that, each place comes with two "
        "cards. Pick one to turn it over and win its value, from $0 to $1. The place does not "
        f"change what a card pays. Win all you can.{_RETURNS}"
    )
    LENGTH_OPTIONS = ("trials", "lead_in")
    SHORT: ClassVar[Mapping[str, Any]] = {"trials": 40}

    correlation: float | None = setting(
        None,
        "rho, the correlation between a scene being familiar and a card being old. Setting it "
        "adds the condition `custom` and makes that the default. The named conditions keep their "
        "correlations.",
        low=-1,
        high=1,
    )
    trials: int = setting(100, "Choices in a session.", low=1, high=10_000)
    lead_in: int = setting(10, "Scenes shown before the first choice.", low=1, high=1_000)
    p_old: float = setting(
        0.5, "The probability of offering an old card, if one is eligible.", low=0, high=1
    )
    min_lag: int = setting(
        5, "The fewest trials before a card or scene reappears.", low=1, high=10_000
    )
    max_lag: int = setting(
        30, "The most trials before a card or scene reappears.", low=1, high=10_000
    )
    noise: float = setting(
        0.0,
        "The probability of flipping each entry of a card's object, independently at each "
        "presentation. The cards' pictures and names have no noise.",
        low=0,
        high=0.5,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_order(self, "min_lag", "max_lag")

    def conditions(self) -> tuple[str, ...]:
        return self.CONDITIONS if self.correlation is None else ("custom", *self.CONDITIONS)

    def instructions(self) -> str:
        returns = self.p_old > 0 and self.trials > self.min_lag
        return self.INSTRUCTIONS if returns else self.INSTRUCTIONS.replace(_RETURNS, "")

    def n_steps(self) -> int:
        return self.lead_in + self.trials

    def task(self) -> Task:
        scene, card, outcome = (vector(size, -1, 1) for size in (FEATURES, CARD, CARD + 1))
        return Task(observation_space(scene, card, outcome), "earn")

    def draw_batch(self, streams: Streams) -> Batch:
        """An old card is listed as if action 0 had been taken on its source step."""
        steps = self.n_steps()
        source = streams.each(self._draw_sources, int)
        old = source >= 0
        old_side = np.where(old, streams.coins(steps), -1)
        first_id = np.zeros((1, len(streams)), int)
        if self.shuffle_roles:
            first_id = streams.integers(_MAX_ID // 2, 1)
        scene, familiar = self._draw_scenes(old, streams)
        values, colour_columns = self._draw_values(source, old_side, streams)
        objects = first_id + np.arange(2 * steps).reshape(2, steps, 1)
        is_old = _is_old(old_side)
        for cards in (objects, values):
            np.copyto(cards, own(cards[0], source), where=is_old)
            cards[:, : self.lead_in] = -1
        return {
            "phase": _PHASES.repeat([self.lead_in, self.trials])[:, None],
            "scene": first_id + scene,
            "scene_familiar": familiar,
            "left": objects[0],
            "right": objects[1],
            "left_value": values[0],
            "right_value": values[1],
            "source": source,
            "old_side": old_side,
        } | colour_columns

    def _draw_sources(self, rng: np.random.Generator) -> list[int]:
        """Only a card from a pair of new ones returns, and only once."""
        source = [-1] * (self.lead_in + self.trials)
        due: list[int] = []
        p_old, lag, patience = self.p_old, self.min_lag, self.max_lag - self.min_lag
        chances = rng.random(self.trials).tolist()
        for ripe, chance in enumerate(chances[lag:], self.lead_in):  # `ripe` is `lag` steps back
            if source[ripe] < 0:
                due.append(ripe)
            if due and ripe - due[0] > patience:
                del due[0]
            if chance < p_old and due:  # so chance / p_old is uniform again
                source[ripe + lag] = due.pop(int(chance / p_old * len(due)))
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
        known[1:] = ~familiar
        first, end = running_total(known).take(
            _lagged(len(old), self.min_lag, self.max_lag), axis=0
        )
        count = end - first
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
                refuse(
                    (schedule[name] >= 0) != asked,
                    f"{name} does not go with left. Use -1 in both, or in neither.",
                )
        source = schedule["source"] if "source" in schedule else _sources(schedule)
        step, old = np.arange(len(asked)), source >= 0
        refuse(old & (source >= step), "source must be an earlier step.")
        again = np.bincount(source[old], minlength=len(step))[source] > 1
        refuse(
            old & (again | old[source] | ~asked[source] | ~asked),
            "only a card from a pair of new ones can return, and only once. To show all cards "
            "as they are listed, add a column source that holds -1.",
        )
        was_right = (schedule["right"] == schedule[side][source] for side in ("left", "right"))
        old_side = schedule.get("old_side", np.where(old, np.logical_or(*was_right), -1))
        refuse((old_side >= 0) != old, "old_side must be -1 exactly where source is.")
        _, first, scene = np.unique(schedule["scene"], return_index=True, return_inverse=True)
        derived = {
            "phase": _PHASES.take(asked),
            "scene_familiar": (first[scene] < step).astype(int),
            "source": source,
            "old_side": old_side,
        }
        return derived | schedule

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """A card that was turned over keeps its value. The other values may be mere fillers."""
        values = np.stack([schedule["left_value"], schedule["right_value"]], axis=1)
        refuse(
            _card_changed(schedule, actions, values),
            "a card that was turned over earlier has another value. left_value and right_value "
            "must hold what each card pays, also if it is not chosen, and not what was earned.",
        )
        refuse(
            (previous(schedule["scene"]) >= 0) & (schedule["scene_familiar"] == 0),
            "scene_familiar is 0, but that scene was shown before. Give each picture its own id in "
            "scene, and put 1 in scene_familiar when it returns, or leave that column out.",
        )

    def script_batch(self, schedule: Batch) -> Script:
        """The card that was chosen is the one that comes back.

        The script shows a participant who always takes the left card. Taking the right one
        turns that card over instead, and changes the later step on which the chosen card returns.
        """
        asked, source = schedule["left"] >= 0, schedule["source"]
        step, *session = np.indices(asked.shape, sparse=True)
        turned = np.where(asked, 0, -1)  # the side that `view` turns over; -1 without cards
        returns_at = np.full((len(step) + 1, *asked.shape[1:]), -1)  # source -1 is the extra row
        returns_at[source, *session] = step
        after_left, after_right = self._versions(schedule, asked, step)
        forks = (
            Fork(np.where(asked, step, -1), {"feedback": "right_card", "turned": 2 * turned + 1}),
            Fork(returns_at[:-1], after_right),
        )
        seen: Batch = {key: after_left.pop(key) for key in ("option_0", "option_1", "feedback")}
        # A scene's id is complemented, so that no scene equals an object.
        seen["stimulus"] = Coded(stimuli.feature_bytes(~schedule["scene"]), stimuli.unpacked)
        seen |= {"asked": asked, "start": np.zeros(asked.shape, bool), "feedback_shown": asked}
        seen["start"][0] = True
        rewards, spare = after_left.pop("rewards"), {"right_card": after_left.pop("right_card")}
        return Script(seen, rewards, schedule | after_left | {"turned": turned}, forks, spare)

    def _versions(self, schedule: Batch, asked: Array, step: Array) -> list[Batch]:
        """Return the columns that depend on which card came back: the left one, and the right."""
        # Arrays here are indexed by side, then by the action on the source step, then as a column.
        is_old = _is_old(schedule["old_side"])[:, None]
        objects, values = (_with_old_cards(schedule, name, is_old) for name in ("", "_value"))
        values, colours = self._recoloured(schedule, values, is_old)
        features = stimuli.feature_bytes(objects, self.noise, step).astype(np.int16)
        faces = np.zeros((*objects.shape, 3), np.float32)  # the colour, then the value
        if colours:
            faces[..., :2] = _COLOUR_PAIRS.take(colours["left_colour"], axis=1)
        faces[..., 2] = values
        features[:, :, ~asked], faces[:, :, ~asked] = stimuli.BLANK, 0
        left, right = np.where(is_old, values, self._means(schedule | colours))
        columns = colours | {
            "left": objects[0],
            "right": objects[1],
            "left_value": values[0],
            "right_value": values[1],
            "correct_action": np.where(asked & (left != right), right > left, -1),
            "rewards": np.maximum(_sides_last(values), 0, order="C"),
        }
        cards = np.arange(objects.size, dtype=np.int32).reshape(objects.shape)
        card = partial(_cards, features.reshape(objects.size, -1), faces.reshape(objects.size, -1))
        if asked.ndim == 1:  # one session needs all of its rows, and one pass is cheaper than eight
            face_up: Any = card(3, cards)
            face_down: Any = face_up[..., :-1]
        else:
            face_down, face_up = (
                [[Coded(index, partial(card, shown)) for index in side] for side in cards]
                for shown in (2, 3)
            )
        versions = []
        for chosen in (0, 1):
            version = {name: both[chosen] for name, both in columns.items()}
            version["option_0"], version["option_1"] = face_down[0][chosen], face_down[1][chosen]
            version["feedback"], version["right_card"] = face_up[0][chosen], face_up[1][chosen]
            versions.append(version)
        return versions

    def _recoloured(self, schedule: Batch, values: Array, is_old: Array) -> tuple[Array, Batch]:
        """Return the values once old cards have kept their colours, and any columns on colour."""
        return values, {}

    def _means(self, shown: Mapping[str, Array]) -> Any:
        """Return what a new card on each side pays on average."""
        return 0.5

    def expected_rewards(self, history: Mapping[str, Array]) -> Array:
        values = [history["left_value"], history["right_value"]]
        worth = np.where(_is_old(history["old_side"]), values, self._means(history))
        return _sides_last(worth * history["asked"])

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
        return View("Which card do you turn over?", scene, (left, right), feedback, _CHOICES)


@dataclass(frozen=True)
class LuckyColor(DuncanShohamy):
    """Pick one of two coloured cards. One colour pays more for a while, and old cards return.

    Source study: Duncan, Semmler & Shohamy (2019), Journal of Cognitive Neuroscience 31, 1455, as
        Lu, Norman & Shohamy simulate it. The number of trials, the lags and the lengths of the
        blocks are ours.
    Trial: One step: a scene, then a choice between one card of each colour. Either both cards are
        new, or one is an old card that was chosen earlier and keeps its colour and value. The
        colour that pays more, the lucky colour, reverses without warning. In the condition
        `pro-episodic`, familiar scenes come with old cards and novel scenes with new ones;
        `anti-episodic` has the opposite pairing. Ten scenes without cards precede the 100 trials.
        In a browser, the colours are a blue and an orange frame, which people with red-green colour
        blindness can tell apart.
    Observation: The stimulus is the scene: 64 entries of -1 or 1. Each option is a card: 64 such
        entries for its object, and 2 for its colour, one-hot. The feedback is the chosen card and
        its value.
    Action: The left or the right card. `correct_action` is the card with the higher expected value:
        an old card's known value, or a new card's mean given the current lucky colour.
    Reward: The chosen card's value: 0, 0.25, 0.5, 0.75 or 1 dollar. New cards average 0.63 in the
        lucky colour and 0.37 in the other.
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
        f"{DuncanShohamy.INSTRUCTIONS}\n\nEach card has a blue or an orange frame, and you must be "
        "able to tell these apart. New cards with one of the two frames tend to pay more, whatever "
        f"the colours of their patterns. {_SWAPS}"
    )
    SHORT: ClassVar[Mapping[str, Any]] = {"trials": 60}

    min_block: int = setting(16, "The fewest trials between reversals.", low=1, high=10_000)
    max_block: int = setting(24, "The most trials between reversals.", low=1, high=10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_order(self, "min_block", "max_block")

    def instructions(self) -> str:
        text = super().instructions()
        if self.trials <= self.min_block:
            return text.replace(_SWAPS, "The same frame pays more throughout.")
        if self.trials <= self.max_block:
            return text.replace(_SWAPS, "Which frame pays more may change, without warning.")
        return text

    def _draw_values(self, source: Array, old_side: Array, streams: Streams) -> tuple[Array, Batch]:
        chance = streams.random(4 * len(source)).reshape(4, *source.shape)
        for_values, for_colour, for_blocks = chance[:2], chance[2], chance[3]
        lengths = for_blocks[1 : 2 + (self.trials - 1) // self.min_block]
        lengths = self.min_block + (lengths * (self.max_block - self.min_block + 1)).astype(int)
        starts = lengths.cumsum(axis=0) - lengths
        trial = np.arange(-self.lead_in, self.trials)[:, None]
        opens = np.zeros((len(source) + 1, len(streams)), int)  # the extra row is past the end
        opens[np.minimum(starts + self.lead_in, len(source)), np.arange(len(streams))] = 1
        block = running_total(opens[:-1]) - 1
        lucky = (block + (self.shuffle_roles & (for_blocks[0] < 0.5))) % 2
        colour = (for_colour < 0.5).astype(int)
        colour = _left_colour(colour, own(colour, source), old_side)
        values = VALUES.take(_LUCKY_EDGES.searchsorted(for_values))
        values = np.where(np.equal.outer(_SIDES, colour ^ lucky), values, 1 - values)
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

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """An old card keeps its colour too, and the lucky colour lasts for a block of trials."""
        super().check_recorded(schedule, actions)
        refuse(
            _card_changed(schedule, actions, schedule["left_colour"][:, None] != _SIDES),
            "a card that was turned over earlier has another colour. left_colour must hold the "
            "colour of the left card, and not that of the card chosen.",
        )
        known = schedule["lucky"] >= 0
        swaps = changed(schedule["lucky"], previous(known, among=known))
        if swaps.sum() > known.sum() / min(self.min_block, _SHORTEST_BLOCK):
            refuse(
                swaps,
                f"lucky makes the first of {swaps.sum()} swaps in {known.sum()} trials. That "
                "column must hold the colour that pays more, and not its side or the colour "
                "chosen. If the blocks were that short, set min_block in `options=`.",
            )

    def _recoloured(self, schedule: Batch, values: Array, is_old: Array) -> tuple[Array, Batch]:
        listed = schedule["left_colour"]
        # A right card has the colour that the left lacks.
        old_colour = np.bitwise_xor.outer(_SIDES, own(listed, schedule["source"]))
        colour = _left_colour(listed, old_colour, schedule["old_side"])
        # The colours' odds mirror each other, so a new card that gets the colour that it was not
        # listed with pays 1 minus its listed value.
        return np.where((colour != listed) & ~is_old, 1 - values, values), {"left_colour": colour}

    def _means(self, shown: Mapping[str, Array]) -> Any:
        lucky_side = np.where(shown["lucky"] < 0, -1, shown["lucky"] != shown["left_colour"])
        return _MEANS.take(lucky_side, axis=1)


@lru_cache(32)
def _lagged(steps: int, min_lag: int, max_lag: int) -> Array:
    """Return the range of steps from which a scene may return on each step, as (first, end)."""
    return np.maximum(np.arange(steps) - [[max_lag], [min_lag - 1]], 0)


def _is_old(old_side: Array) -> Array:
    """Return whether the left and the right card are old, along a new first axis."""
    return np.equal.outer(_SIDES, old_side)


def _sides_last(values: Array) -> Array:
    return values.transpose(*range(1, values.ndim), 0)


def _with_old_cards(schedule: Batch, suffix: str, is_old: Array) -> Array:
    """Return a column of the cards, by side and by the action on the source step."""
    listed = np.array([schedule["left" + suffix], schedule["right" + suffix]])
    chosen = np.array([own(listed[0], schedule["source"]), own(listed[1], schedule["source"])])
    return np.where(is_old, chosen, listed[:, None])


def _left_colour(listed: Array, old_colour: Array, old_side: Array) -> Array:
    """An old card keeps its colour, and the new card beside it takes the other."""
    return np.where(old_side < 0, listed, old_colour ^ old_side)


def _cards(features: Array, faces: Array, shown: int, index: Array) -> Array:
    """Return some cards: each one's object, and the first `shown` entries of its face."""
    objects = stimuli.unpacked(features.take(index, axis=0))
    return np.concatenate([objects, faces.take(index, axis=0)[..., :shown]], axis=-1)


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


def _card_changed(schedule: Schedule, actions: Array, by_side: Array) -> Array:
    """Return the steps on which a card has another entry in `by_side` than when it was chosen."""
    cards = np.stack([schedule["left"], schedule["right"]], axis=1).ravel()
    earlier = previous(cards, among=cards >= 0)
    was_chosen = np.equal.outer(actions, _SIDES).ravel()[earlier]
    return np.logical_or(*(changed(by_side.ravel(), earlier) & was_chosen).reshape(-1, 2).T)


def _sources(schedule: Schedule) -> Array:
    """Return the step on which each step's old object was last shown."""
    last: dict[int, int] = {}
    sources = []
    for step, pair in enumerate(zip(schedule["left"], schedule["right"], strict=True)):
        sources.append(max(last.get(item, -1) for item in pair))
        last.update((item, step) for item in pair if item >= 0)
    return np.array(sources)
