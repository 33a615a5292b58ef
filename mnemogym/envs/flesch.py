"""Trees in two gardens: one feature of a tree decides its payoff in each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium import spaces

from mnemogym.envs.batch import (
    Batch,
    Coded,
    Streams,
    decoded,
    joined,
    own,
    right_answer,
    rows_of,
    scored,
)
from mnemogym.envs.curriculum import CurriculumParadigm
from mnemogym.envs.paradigm import (
    Column,
    LazyTile,
    Schedule,
    Tile,
    View,
    name_of,
    observation_space,
    vector,
)
from mnemogym.envs.recorded import changed, previous, refuse
from mnemogym.envs.stimuli import trees
from mnemogym.interface import Array, Script, Task
from mnemogym.settings import setting

LEVELS = 5
TREES = LEVELS**2
POINTS = 25  # between neighbouring levels
MIDDLE = 3  # the level that pays nothing
_THERMOMETER = np.tri(LEVELS + 1, LEVELS, -1, np.float32)  # row v starts with v ones
_PHASES = np.array(["train", "test"])
_RULES = ("cardinal", "diagonal")
_STRIDE = 100_003  # a prime, so that stepping by it visits every exemplar before any comes again
_SCREEN = 192  # pixels a side, for people
_UNPAID = "It counts your right choices, and pays no points."
_PAID = "Your points still count there."
_SCORING = (
    "Accepting a tree plants it: you gain up to 50 points if it thrives, and lose up to 50 if it "
    "withers. Rejecting pays 0. After each choice you see what both choices pay, and you get only "
    f"what yours pays.\n\nThe last part is a test, in which you no longer see that. {_UNPAID}"
)
_SIM_SCORING = (
    "A tree is worth from -50 to +50 in its garden. The right choice is to accept it if it is "
    "worth 0 or more, and otherwise to reject it. Each right choice earns 1 point. After every "
    "choice you see what the tree was worth."
)
_TEST = (
    "The test begins now. You no longer see what the trees pay. Go on accepting the trees that "
    "thrive in the garden shown, and rejecting those that wither."
)
_FEATURES = ("dax", "wug", "fep", "zib", "tov", "kiv", "mib", "lorp", "snod", "glim", "yem", "plon")


@dataclass(frozen=True)
class Flesch(CurriculumParadigm):
    """Accept or reject trees: leafiness decides the payoff in one garden, branchiness in the other.

    Source study: Flesch, Balaguer, Dekker, Nili & Summerfield (2018), PNAS 115, E10313-E10322,
        Experiment 1a, or Experiment 1b with `rules="diagonal"`. The first garden, its rule and the
        sign of each rule are counterbalanced. `protocol="sim"` gives the simplified task that the
        EGO paper simulated: nothing is counterbalanced, trees and interleaved gardens are sampled
        with replacement, trees of the middle level should be accepted, and feedback continues
        through a test of 201 trials.
    Trial: One step. Trees have five levels each of leafiness and branchiness. In 400 training
        trials, each of the 25 trees appears 8 times in each garden, and the curriculum (the
        condition) sets the order of the gardens. An announced test of 200 trials then mixes the
        gardens, without feedback.
    Observation: The stimulus is the tree and the garden, encoded as `features` (a thermometer code
        of five entries for each level, then the garden, one-hot), `blobs` (a 5x5 Gaussian bump,
        flattened, then the garden) or `pixels` (64x64 RGB, with a new exemplar on every trial). The
        feedback is the level of the tree's payoff, from 1 to 5, in the thermometer code, whichever
        action was taken. The two options are a low and a high payoff level in the same code, and
        the boundary between rejecting and accepting lies halfway between them.
    Action: 0 rejects the tree, 1 accepts it.
    Reward: Accepting pays -50, -25, 0, 25 or 50 points, and rejecting pays 0. Test trials pay 0
        unless `reward_test` is set, so set it to train a policy for the test. With
        `protocol="sim"`, the reward is 1 for a correct answer.
    """

    CURRICULA: ClassVar[Mapping[str, str]] = {
        "blocked": "A200 B200",
        "interleaved": "R400",
        "blocked-20": "(A20 B20)x10",
        "blocked-2": "(A2 B2)x100",
    }
    CONDITIONS = tuple(CURRICULA)
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("`test` for the last trials.", choices=("train", "test"), derived=True),
        "context": Column(
            "1 where leafiness matters, 2 where branchiness does. With diagonal rules, 1 for their "
            "sum and 2 for their difference.",
            1,
            2,
        ),
        "leafiness": Column("The tree's level of leafiness.", 1, LEVELS),
        "branchiness": Column("The tree's level of branchiness.", 1, LEVELS),
        "reward_if_accepted": Column("The payoff, in steps of 25 points.", -50, 50),
        "garden": Column("The garden shown: 0 is north, 1 south.", 0, 1, derived=True),
        "exemplar": Column("Which drawing of the tree.", 0, trees.EXEMPLARS - 1, derived=True),
    }
    INSTRUCTIONS = (
        "You own two gardens, north and south. On each turn you see a tree in one of them, and "
        "accept or reject it. Different trees grow well in each garden, and you must find out "
        f"which by trial and error.\n\n{_SCORING}"
    )
    LENGTH_OPTIONS = ("curriculum", "test_trials")
    SHORT: ClassVar[Mapping[str, Any]] = {"curriculum": "short=A25 B25", "test_trials": 20}

    protocol: Literal["human", "sim"] = setting(
        "human", "The experiment that people took, or the EGO paper's simulation of it."
    )
    observation: Literal["features", "blobs", "pixels"] = setting(
        "features", "The encoding of the tree and the garden."
    )
    cue_width: int = setting(
        1, "Entries per garden in a vector stimulus. The EGO authors' code uses 2.", low=1, high=25
    )
    test_trials: int | None = setting(
        None, "Trials in the test; 200 if left out, or 201 under `sim`.", low=1, high=100_000
    )
    rules: Literal["cardinal", "diagonal"] = setting(
        "cardinal",
        "The boundary between good and bad trees: along one feature in each garden (Experiment "
        "1a), or along the two diagonals of the grid, so that both features matter (1b).",
    )
    reward_test: bool = setting(
        False,
        "Whether test trials are rewarded, so that a policy can learn to act in the test. The "
        "observations do not change, and still show no feedback.",
    )

    @property
    def n_test(self) -> int:
        return self.test_trials or (201 if self.protocol == "sim" else 200)

    def studied_conditions(self) -> tuple[str, ...]:
        unsimulated = ("blocked-20", "blocked-2") if self.protocol == "sim" else ()
        return tuple(name for name in self.conditions() if name not in unsimulated)

    def instructions(self) -> str:
        if self.protocol == "sim":
            return self.INSTRUCTIONS.replace(_SCORING, _SIM_SCORING)
        return self.INSTRUCTIONS.replace(_UNPAID, _PAID) if self.reward_test else self.INSTRUCTIONS

    def n_steps(self) -> int:
        return self.n_training + self.n_test

    def task(self) -> Task:
        stimulus: spaces.Box
        if self.observation == "pixels":
            stimulus = spaces.Box(0, 255, (trees.SIZE, trees.SIZE, 3), np.uint8)
        else:
            stimulus = vector(_vectors(self.observation, self.cue_width).shape[1])
        return Task(observation_space(stimulus, vector(LEVELS), vector(LEVELS)), "match")

    def draw_batch(self, streams: Streams) -> Batch:
        training = self.draw_contexts(streams)
        draw_trials = self._simulated if self.protocol == "sim" else self._balanced
        block, tree = draw_trials(training, streams)
        counterbalanced = self.shuffle_roles and self.protocol == "human"
        coins = streams.integers(2, 4) if counterbalanced else np.zeros((4, 1), np.int8)
        first, north, *flipped = coins
        context = block ^ first
        leafiness = tree // LEVELS + 1
        branchiness = tree - LEVELS * (leafiness - 1) + 1
        one, other = merits(self.rules, leafiness, branchiness)
        one, other = (1 - 2 * flipped[0]) * one, (1 - 2 * flipped[1]) * other
        return {
            "phase": _PHASES.repeat([len(training), self.n_test])[:, None],
            "context": context + 1,
            "leafiness": leafiness,
            "branchiness": branchiness,
            "reward_if_accepted": POINTS * (one * (1 - context) + other * context),
            "garden": context ^ north,
            "exemplar": _exemplars(streams.integers(trees.EXEMPLARS, 1)[0], len(tree)),
        }

    def _balanced(self, training: Array, streams: Streams) -> tuple[Array, Array]:
        """Return contexts and trees, with each tree equally often in each context and phase."""
        in_second = int(training[:, 0].sum())
        in_first = len(training) - in_second
        dealt = joined(_deal(TREES, in_first, streams), _deal(TREES, in_second, streams))
        # Each trial takes the next tree from its context's pile.
        place = np.where(training, in_first + training.cumsum(0), (1 - training).cumsum(0)) - 1
        tested = _deal(2 * TREES, self.n_test, streams)
        test_context = tested // TREES
        test_tree = tested - TREES * test_context
        return joined(training, test_context), joined(own(dealt, place), test_tree)

    def _simulated(self, training: Array, streams: Streams) -> tuple[Array, Array]:
        """Return contexts and trees, drawn with replacement."""
        context = streams.integers(2, len(training) + self.n_test)
        if self.condition != "interleaved":
            context[: len(training)] = training
        return context, streams.integers(TREES, len(context))

    def complete(self, schedule: Schedule) -> Schedule:
        payoff = schedule["reward_if_accepted"]
        refuse(
            payoff % POINTS != 0,
            lambda step: f"reward_if_accepted is {payoff[step]}. Use -50, -25, 0, 25 or 50.",
        )
        steps = len(payoff)
        derived = {
            "phase": np.where(np.arange(steps) < steps - self.n_test, "train", "test"),
            "garden": schedule["context"] - 1,
            "exemplar": _usual_exemplars(steps),
        }
        return derived | schedule

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """A tree has one payoff in each context, whatever is chosen. Only its sign may reverse."""
        context, payoff = schedule["context"], schedule["reward_if_accepted"]
        tree = schedule["leafiness"], schedule["branchiness"]
        fix = (
            "That column must hold what accepting would have paid, also after a rejection and in "
            "the test, and not what was earned."
        )
        earlier = previous(context, *tree)
        varies = changed(payoff, earlier)
        # A rule that reverses changes the signs of many trees, whatever the choices.
        reverses = (
            4 * varies.sum() >= ((earlier < 0) & (payoff != 0)).sum()
            and changed(payoff, previous(context, *tree, actions)).any()
        )
        refuse(
            changed(np.abs(payoff), earlier) if reverses else varies,
            lambda step: (
                f"reward_if_accepted is {payoff[step]}, but earlier it was {payoff[earlier[step]]} "
                f"for the same tree in the same context. {fix}"
            ),
        )
        # Someone who never errs repeats each tree's earnings, but only a boundary can pay 0.
        rejected = actions == 0
        if not payoff[rejected].any():
            on_boundary = np.vstack([merits(rules, *tree) for rules in _RULES]) == 0
            for free in (rejected & (context == 1), rejected & (context == 2)):
                nearest = on_boundary[on_boundary[:, free].sum(axis=1).argmax()]
                refuse(free & ~nearest, f"reward_if_accepted is 0, as on every rejection. {fix}")

    def evident_options(self, recorded: Mapping[str, Array]) -> dict[str, Any]:
        """The sizes of the payoffs tell the rules. Either rule may hold in either context."""
        if any(name not in recorded for name in ("leafiness", "branchiness", "reward_if_accepted")):
            return {}
        tree, size = (
            (recorded["leafiness"], recorded["branchiness"]),
            recorded["reward_if_accepted"],
        )
        fitting = [
            rules
            for rules in _RULES
            if (POINTS * np.abs(merits(rules, *tree)) == np.abs(size)).any(axis=0).all()
        ]
        return {"rules": fitting[0]} if len(fitting) == 1 else {}

    def script_batch(self, schedule: Batch) -> Script:
        payoff = schedule["reward_if_accepted"]
        asked = np.ones(schedule["phase"].shape, bool)
        simulated = self.protocol == "sim"
        shown = asked if simulated else schedule["phase"] == "train"
        bad, good = (1, 4) if simulated else (1, 5)
        seen: Batch = {
            "stimulus": self._stimuli(*(schedule[key] for key in _CODE)),
            "option_0": rows_of(_THERMOMETER, np.full(asked.shape, bad, np.int8)),
            "option_1": rows_of(_THERMOMETER, np.full(asked.shape, good, np.int8)),
            "asked": asked,
            "start": asked,
            "feedback": rows_of(_THERMOMETER, (payoff // POINTS + MIDDLE) * shown),
            "feedback_shown": shown,
        }
        if simulated:
            return scored(seen, schedule, right_answer(asked, payoff >= 0))
        rewards: Any = Coded(payoff * (shown | self.reward_test), _paid_if_accepted)
        info: Batch = schedule | {"correct_action": right_answer(payoff != 0, payoff > 0)}
        return Script(seen, rewards, info)

    def _stimuli(self, garden: Array, leaves: Array, branches: Array, exemplar: Array) -> Any:
        if self.observation == "pixels":
            return np.stack(np.broadcast_arrays(garden, leaves, branches, exemplar), axis=-1)
        row = garden * TREES + (leaves - 1) * LEVELS + branches - 1
        return rows_of(_vectors(self.observation, self.cue_width), row)

    def picture(self, code: Array) -> Array:
        return trees.draw(*code.tolist())

    def catalogue(self, schedule: Schedule) -> Array:
        """Return the 50 inputs, by context, then leafiness, then branchiness."""
        context, leaves, branches = np.indices((2, LEVELS, LEVELS)).reshape(3, -1)
        north = schedule["garden"][0] ^ (schedule["context"][0] - 1)
        stimuli = decoded(
            self._stimuli(context ^ north, leaves + 1, branches + 1, _usual_exemplars(2 * TREES))
        )
        if self.observation == "pixels":
            return np.stack([self.picture(code) for code in stimuli])
        return stimuli

    def trial_types(self, schedule: Schedule) -> Array:
        """A type is a stretch of 50 trials, a payoff, and the payoff's sign in the other garden."""
        context, payoff = schedule["context"], schedule["reward_if_accepted"]
        tree = schedule["leafiness"], schedule["branchiness"]
        signs = np.zeros((3, 6, 6), int)
        signs[context, *tree] = np.sign(payoff)
        return np.stack([np.arange(len(payoff)) // 50, payoff, signs[3 - context, *tree]], 1)

    def view(self, info: Mapping[str, Any]) -> View:
        garden, leaves, branches, exemplar = (int(info[key]) for key in _CODE)
        # People had to find out what varies, so the two features get made-up names.
        features = [f"{name_of(i, _FEATURES, info)} {x}" for i, x in enumerate((leaves, branches))]
        tree = LazyTile(
            f"a tree with {' and '.join(sorted(features))}",
            partial(trees.draw, garden, leaves, branches, exemplar, _SCREEN),
        )
        prompt = f"Plant this tree in the {trees.GARDENS[garden]} garden?"
        answers, payoff = (Tile("Reject"), Tile("Accept")), int(info["reward_if_accepted"])
        points = f"{payoff:+d}" if payoff else "0"
        if self.protocol == "sim":
            outcome = f"Worth {points}: {answers[payoff >= 0].text} was right"
        elif info["phase"] == "test":
            return View(prompt, tree, answers, notice=_TEST)
        else:
            outcome = f"If rejected: 0. If accepted: {points}"
        return View(prompt, tree, answers, Tile(outcome))


_CODE = ("garden", "leafiness", "branchiness", "exemplar")  # all that a picture depends on


def merits(rules: str, leafiness: Array, branchiness: Array) -> tuple[Array, Array]:
    """Return a tree's payoff in each context, from -2 to 2, before the context's sign."""
    leaves, branches = leafiness - MIDDLE, branchiness - MIDDLE
    if rules == "cardinal":
        return leaves, branches
    return np.clip(leaves + branches, -2, 2), np.clip(leaves - branches, -2, 2)


def _paid_if_accepted(payoff: Array) -> Array:
    rewards = np.zeros((*payoff.shape, 2))
    rewards[..., 1] = payoff
    return rewards


def _deal(kinds: int, count: int, streams: Streams) -> Array:
    """Return `count` shuffled items, with the kinds in shares as equal as they can be."""
    return own(streams.shuffled(np.arange(kinds)), streams.shuffled(np.arange(count) % kinds))


def _usual_exemplars(count: int) -> Array:
    return _STRIDE * np.arange(count) % trees.EXEMPLARS


def _exemplars(first: Array, count: int) -> Array:
    """Return each session's exemplars from its first on. Their number is a power of two."""
    exemplars = first + _usual_exemplars(count).astype(first.dtype)[:, None]
    exemplars &= trees.EXEMPLARS - 1
    return exemplars


@cache
def _vectors(observation: str, cue_width: int) -> Array:
    """Return the 50 input vectors, by garden, then leafiness, then branchiness."""
    garden, leaves, branches = np.indices((2, LEVELS, LEVELS)).reshape(3, -1)
    if observation == "features":
        tree = np.hstack([_THERMOMETER[leaves + 1], _THERMOMETER[branches + 1]])
    else:  # the bumps of Flesch et al. (2023)
        centres = 0.2 + 0.15 * np.arange(LEVELS)
        bumps = np.exp(-((np.linspace(0, 1, LEVELS) - centres[:, None]) ** 2) / 0.16)
        bumps /= bumps.max(axis=1, keepdims=True)
        tree = (bumps[leaves, :, None] * bumps[branches, None, :]).reshape(-1, TREES)
    return np.hstack([tree, np.eye(2)[garden].repeat(cue_width, axis=1)]).astype(np.float32)
