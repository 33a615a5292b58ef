"""Card sorting on images: does this scene obey the hidden rule?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium import spaces

from mnemogym.envs.batch import (
    Batch,
    BatchParadigm,
    Coded,
    Streams,
    one_hot_rows,
    right_answer,
    scored,
)
from mnemogym.envs.paradigm import (
    Column,
    LazyTile,
    Probe,
    Schedule,
    Tile,
    View,
    observation_space,
    vector,
)
from mnemogym.envs.recorded import refuse
from mnemogym.envs.stimuli import scenes
from mnemogym.envs.stimuli.scenes import FACTORS, LEVELS, SCENES
from mnemogym.errors import UsageError, install_hint
from mnemogym.interface import Array, Script, Task
from mnemogym.settings import setting

RULED = ("floor", "wall", "object", "shape")  # scale and orientation never matter
RULE_COLUMNS = tuple(f"rule_{factor}" for factor in RULED)
KINDS = ("seen", "unseen", "compositional")
TRAINING, TESTING, HELD_OUT = range(3)  # the pools of scenes

Rule = dict[str, int]
"""The level that each named factor must have."""

_FIRST_ENTRIES = np.cumsum(LEVELS) - LEVELS  # of each factor, in the observation `factors`
_POOL_SHARES = (0.6, 0.3, 0.1)
_POOLS = {"train": TRAINING, "test": TESTING, "adaptation": TESTING}  # otherwise HELD_OUT
_WITH_FEEDBACK = ("train", "test", "adaptation")


@dataclass(frozen=True)
class CardSorting(BatchParadigm):
    """Say whether a scene obeys a hidden rule, such as "the wall is red", that changes unannounced.

    Source study: Sommers, Thorat, Anthes & Kietzmann, "Sparks of cognitive flexibility", a
        simulation modelled on the Wisconsin Card Sorting Test. There are no human data. Scenes have
        the six factors of 3D Shapes (Burgess & Kim 2018). We render them ourselves, so the pixels
        are not the original ones unless `shapes_file` is given. The final test is our addition. In
        a browser, people need normal colour vision; they see a sharper rendering of each scene, and
        the same instructions in every condition.
    Trial: One step. A block is 800 distinct scenes under one rule, and half of the scenes obey the
        rule. A sequence is one block of each of the 12 training rules, in random order: three
        values each of floor hue, wall hue, object hue and shape. After 10 sequences come four test
        blocks with feedback, so a session has 99,200 steps. The condition sets the test rules:
        `seen` (training rules), `unseen` (new values) or `compositional` (the conjunction of two
        training rules). Training, test and validation scenes come from three fixed, disjoint pools.
        `mnemogym train` also runs probes, which test a copy of the agent and leave the session
        unchanged. One probe measures `validation` accuracy after each block. The others are
        context-only tests on all three kinds of rule, with weights frozen: a phase of `adaptation`
        with feedback, then one of `inference` without.
    Observation: The stimulus is the scene, as `pixels` (64x64 RGB) or `factors` (the six factors,
        each one-hot: 57 numbers). The options are the one-hot labels no and yes, and the feedback
        is the correct label.
    Action: 0 for no, 1 for yes.
    Reward: 1 for a correct answer.
    """

    CONDITIONS = KINDS
    PAIRED = True
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column(
            "`train`, then `test`; the others belong to probes.",
            choices=(*_WITH_FEEDBACK, "validation", "inference"),
            derived=True,
        ),
        "sequence": Column("The pass through the seen rules, from 0.", low=0, derived=True),
        "block": Column("From 0. In a probe, the block that it follows.", low=0, derived=True),
        "position": Column("The trial's place in its block or probe, from 0.", low=0, derived=True),
        "rule_kind": Column("The kind of rule.", choices=KINDS, derived=True),
        **{
            column: Column(
                f"The {factor} level that the rule asks for; -1 if any.", -1, FACTORS[factor] - 1
            )
            for column, factor in zip(RULE_COLUMNS, RULED, strict=True)
        },
        "scene": Column("The scene, as its row in 3D Shapes.", 0, SCENES - 1),
    }
    INSTRUCTIONS = (
        "You need normal colour vision for this task, as some of its colours are much alike.\n\n"
        "You will see rooms with one object each. A hidden rule names a colour of the floor, a "
        "colour of the wall, a colour of the object, or a shape. It may also name two of these, "
        "and a room then obeys it only if it has both. Size and viewpoint never matter.\n\n"
        "Say whether each room obeys the rule. At first you can only guess, but you are shown the "
        "right answer. From time to time the rule changes without warning."
    )
    LENGTH_OPTIONS = ("sequences", "block_trials")
    SHORT: ClassVar[Mapping[str, Any]] = {
        "sequences": 1,
        "rules_per_factor": 1,
        "block_trials": 16,
        "validation_trials": 10,
    }

    observation: Literal["pixels", "factors"] = setting("pixels", "The encoding of a scene.")
    sequences: int = setting(10, "Passes through the training rules.", low=1, high=40)
    rules_per_factor: int = setting(
        3, "Training rules for each of the four factors.", low=1, high=3
    )
    block_trials: int = setting(800, "Trials under one rule. Must be even.", low=2, high=2000)
    validation_trials: int = setting(
        100, "Scenes on which a probe is scored. Must be even.", low=2, high=500
    )
    context_tests: Literal["sequence", "block", "ends", "last", "none"] = setting(
        "sequence",
        "When the context-only tests run: after each `sequence`, after each `block`, after the "
        "first and the last sequence (`ends`), after the `last` only, or never (`none`).",
    )
    shapes_file: str | None = setting(None, "The path of `3dshapes.h5`, for the original images.")
    cache_dir: str | None = setting(
        None, "Where that file is unpacked (5.9 GB); the user's cache folder if left out."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("block_trials", "validation_trials"):
            if (count := getattr(self, name)) % 2:
                raise UsageError(f"{name}={count} must be even: half the scenes obey the rule.")

    def studied_conditions(self) -> tuple[str, ...]:
        """Training is the same in all conditions, and the probes cover all kinds of rule."""
        return self.CONDITIONS[:1]

    def n_steps(self) -> int:
        return len(RULED) * (self.sequences * self.rules_per_factor + 1) * self.block_trials

    def task(self) -> Task:
        if self.observation == "factors":
            stimulus = vector(sum(LEVELS))
        else:
            stimulus = spaces.Box(0, 255, (scenes.SIZE, scenes.SIZE, 3), np.uint8)
            if self.shapes_file is not None:  # refuse a bad file before any work starts
                self.picture(np.array(0))
        return Task(observation_space(stimulus, vector(2), vector(2)), "match")

    def draw_batch(self, streams: Streams) -> Batch:
        # A row of `blocks` is a block's rule, followed by its scenes.
        blocks = streams.each(self._draw_blocks)
        steps = len(blocks) * self.block_trials
        rules = blocks[:, : len(RULED)].astype(np.int8).swapaxes(0, 1)
        block, position = np.divmod(np.arange(steps)[:, None], self.block_trials)
        sequence = block // (len(RULED) * self.rules_per_factor)
        return {
            "phase": np.where(sequence < self.sequences, "train", "test"),
            "rule_kind": np.where(sequence < self.sequences, "seen", self.condition),
            **dict(zip(RULE_COLUMNS, rules.repeat(self.block_trials, axis=1), strict=True)),
            "scene": blocks[:, len(RULED) :].reshape(steps, -1),
        } | _places(sequence, block, position)

    def _draw_blocks(self, rng: np.random.Generator) -> Array:
        seen: list[Rule] = []
        for factor in RULED:
            values = (rng.permutation if self.shuffle_roles else np.arange)(FACTORS[factor])
            seen += [{factor: int(value)} for value in values[: self.rules_per_factor]]
        rules = [seen[i] for _ in range(self.sequences) for i in rng.permutation(len(seen))]
        shown = [_scenes("train", rule, self.block_trials, rng) for rule in rules]
        tested = _test_rules(seen, rng)[self.condition]
        for i in rng.permutation(len(tested)):
            rules.append(tested[i])
            shown.append(_scenes("test", tested[i], self.block_trials, rng))
        levels = [[rule.get(factor, -1) for factor in RULED] for rule in rules]
        return np.hstack([levels, shown], dtype=np.int32)

    def _typed(self, column: Array) -> Array:
        return column.copy()  # sessions are long, so their whole numbers stay small

    def complete(self, schedule: Schedule) -> Schedule:
        given = {
            name: values if self.COLUMNS[name].choices else values.astype(int)
            for name, values in schedule.items()
        }
        rules = _rule_table(given)
        parts = (rules >= 0).sum(axis=1)
        refuse(parts == 0, f"there is no rule. Give a level in one of {', '.join(RULE_COLUMNS)}.")
        block = given.get("block", np.append(0, np.diff(rules, axis=0).any(axis=1).cumsum()))
        _, first, index = np.unique(block, return_index=True, return_inverse=True)
        sequence = block // (len(RULED) * self.rules_per_factor)
        derived = {
            "phase": np.where(sequence < self.sequences, "train", "test"),
            "rule_kind": np.where(parts > 1, "compositional", "seen"),
        }
        return derived | _places(sequence, block, np.arange(len(block)) - first[index]) | given

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """A rule lasts for a block of trials."""
        new_rule = np.append(False, np.diff(_rule_table(schedule), axis=0).any(axis=1))
        if 2 * new_rule.sum() > len(new_rule):
            refuse(
                new_rule,
                f"the rule makes the first of {new_rule.sum()} changes in {len(new_rule)} trials. "
                f"{', '.join(RULE_COLUMNS)} must hold the hidden rule, with -1 for the factors "
                "that it ignores, and not the scene's levels.",
            )
        refuse(
            new_rule & np.append(False, np.diff(schedule["block"]) == 0),
            "the rule changes within a block. Start a new block with each rule, or leave the "
            "column block out.",
        )

    def script_batch(self, schedule: Batch) -> Script:
        scene = schedule["scene"]
        obeys = np.ones(scene.shape, bool)
        for factor, column in zip(RULED, RULE_COLUMNS, strict=True):
            obeys &= (schedule[column] < 0) | (schedule[column] == scenes.level(scene, factor))
        shown = np.isin(schedule["phase"], _WITH_FEEDBACK)
        asked = np.ones(shown.shape, bool)
        seen: Batch = {
            "stimulus": scene if self.observation == "pixels" else Coded(scene, _one_hot_factors),
            "option_0": one_hot_rows(np.zeros(asked.shape, np.int8), 2),  # no
            "option_1": one_hot_rows(np.ones(asked.shape, np.int8), 2),  # yes
            "asked": asked,
            "start": asked,
            "feedback": one_hot_rows(right_answer(shown, obeys).codes, 2),
            "feedback_shown": shown,
        }
        return scored(seen, schedule, right_answer(asked, obeys))

    def picture(self, code: Array) -> Array:
        if self.shapes_file is None:
            return scenes.draw(int(code))
        try:
            from mnemogym.envs.stimuli import shapes3d
        except ModuleNotFoundError as error:
            raise UsageError(
                f"Reading shapes_file needs {error.name}. {install_hint('shapes')}"
            ) from error
        return shapes3d.images(self.shapes_file, self.cache_dir)[int(code)].copy()

    def probes(self, schedule: Schedule, rng: np.random.Generator) -> Sequence[Probe]:
        last_trials = np.flatnonzero(np.diff(schedule["block"], append=-1))
        ends = last_trials[schedule["phase"][last_trials] == "train"].tolist()
        rules = [_rule(row) for row in _rule_table(schedule)[ends]]
        # Apart, so that validation is the same however often context-only tests are made.
        validating, testing = rng.spawn(2)
        usual, final = self._context_tests(rules, testing)
        probes = []
        for end, following, rule in zip(ends, [*ends[1:], None], rules, strict=False):
            sequence, block, kind = (schedule[k][end] for k in ("sequence", "block", "rule_kind"))
            tests = final
            if following is not None:
                closes = schedule["sequence"][following] > sequence
                due = {"block": True, "sequence": closes, "ends": closes and sequence == 0}
                tests = usual if due.get(self.context_tests) else []
            validation = _trials("validation", kind, rule, self.validation_trials, validating)
            for trials in (validation, *tests):
                position = np.arange(len(trials["scene"]))
                places = _places(*np.broadcast_arrays(sequence, block, position))
                probes.append(Probe(end + 1, trials | places, frozen=trials is validation))
        return probes

    def _context_tests(
        self, trained: Sequence[Rule], rng: np.random.Generator
    ) -> tuple[list[Schedule], list[Schedule]]:
        """Return the tests of four rules of each kind, and those plus all other seen rules."""
        simple = sorted({part for rule in trained if len(rule) == 1 for part in rule.items()})
        counts = {factor: sum(name == factor for name, _ in simple) for factor in RULED}
        if self.context_tests == "none" or not all(0 < counts[f] < FACTORS[f] for f in RULED):
            return [], []  # a recorded schedule need not leave a rule of each kind to test
        seen = [{factor: value} for factor, value in simple]
        tested = _test_rules(seen, rng)
        usual = [(kind, rule) for kind in KINDS for rule in tested[kind]]
        others = [("seen", rule) for rule in seen if rule not in tested["seen"]]
        tests = [
            _joined(
                _trials("adaptation", kind, rule, self.block_trials, rng),
                _trials("inference", kind, rule, self.validation_trials, rng),
            )
            for kind, rule in usual + others
        ]
        return tests[: len(usual)], tests

    def curve_bin(self) -> int:
        return self.block_trials

    def view(self, info: Mapping[str, Any]) -> View:
        floor, wall, hue, scale, shape, orientation = scenes.levels(np.array(info["scene"]))
        hues = scenes.HUES
        text = (
            f"{hues[hue]} {scenes.SHAPES[shape]} of size {scale + 1}, {hues[floor]} floor, "
            f"{hues[wall]} wall, seen from angle {orientation + 1}"
        )
        answers = Tile("No"), Tile("Yes")
        feedback = Tile(f"The answer was {answers[info['correct_action']].text.lower()}")
        prompt = "Does this room obey the rule?"
        room = LazyTile(text, partial(self._large_picture, info["scene"]))
        if info["phase"] in _WITH_FEEDBACK:
            return View(prompt, room, answers, feedback)
        return View(prompt, room, answers, notice="For now, you are not shown the right answers.")

    def _large_picture(self, scene: int) -> Array:
        """Draw a scene for people. Other images than ours can only have their pixels enlarged."""
        if self.shapes_file is None and type(self).picture is CardSorting.picture:
            return scenes.draw_large(int(scene))
        return self.picture(np.array(scene)).repeat(scenes.ZOOM, 0).repeat(scenes.ZOOM, 1)


@cache
def pools() -> Array:
    """Return each scene's pool. It is fixed, so not even pretraining sees a validation scene."""
    return np.random.default_rng(0).choice(3, SCENES, p=_POOL_SHARES).astype(np.int8)


def _one_hot_factors(scene: Array) -> Array:
    """Return the six factors of each scene, each one-hot, side by side."""
    colours, forms = _half_codes()
    colouring = scene // len(forms)
    code = colours.take(colouring, axis=0)
    code += forms.take(scene - colouring * len(forms), axis=0)
    return code


@cache
def _half_codes() -> tuple[Array, Array]:
    """Return the entries that each colouring sets, and those that each geometry sets."""
    entries, stride = np.eye(sum(LEVELS), dtype=np.float32), scenes.STRIDES["object"]
    colours = scenes.levels(np.arange(0, SCENES, stride)) + _FIRST_ENTRIES
    forms = scenes.levels(np.arange(stride)) + _FIRST_ENTRIES
    return entries[colours[:, :3]].sum(axis=1), entries[forms[:, 3:]].sum(axis=1)


def _test_rules(seen: Sequence[Rule], rng: np.random.Generator) -> dict[str, list[Rule]]:
    """Return four rules of each kind: one a factor, and the seen ones paired in a ring."""
    old, new = [], []
    for factor in RULED:
        values = [rule[factor] for rule in seen if factor in rule]
        unused = [value for value in range(FACTORS[factor]) if value not in values]
        old.append({factor: values[rng.integers(len(values))]})
        new.append({factor: unused[rng.integers(len(unused))]})
    pairs = [first | second for first, second in zip(old, [*old[1:], old[0]], strict=True)]
    return dict(zip(KINDS, (old, new, pairs), strict=True))


def _trials(phase: str, kind: str, rule: Rule, count: int, rng: np.random.Generator) -> Schedule:
    return {
        "phase": np.full(count, phase),
        "rule_kind": np.full(count, kind),
        **{
            column: np.full(count, rule.get(factor, -1), np.int8)
            for column, factor in zip(RULE_COLUMNS, RULED, strict=True)
        },
        "scene": _scenes(phase, rule, count, rng),
    }


def _scenes(phase: str, rule: Rule, count: int, rng: np.random.Generator) -> Array:
    pool = _POOLS.get(phase, HELD_OUT)
    halves = [_sample(rule, obeys, count // 2, pool, rng) for obeys in (True, False)]
    shown = np.concatenate(halves)
    rng.shuffle(shown)
    return shown.astype(np.int32)


def _sample(rule: Rule, obeys: bool, count: int, pool: int, rng: np.random.Generator) -> Array:
    """Return distinct scenes of a pool that obey the rule, or else break exactly one part of it."""
    found, size = np.empty(0, int), int(1.2 * count / _POOL_SHARES[pool]) + 16
    while len(found) < count:
        drawn = rng.integers(SCENES, size=size)
        broken = rng.integers(len(rule), size=size) if len(rule) > 1 else 0
        for part, (factor, value) in enumerate(rule.items()):
            shift = 0 if obeys else (broken == part) * rng.integers(1, FACTORS[factor], size)
            level = (value + shift) % FACTORS[factor]
            drawn += (level - scenes.level(drawn, factor)) * scenes.STRIDES[factor]
        found = _distinct(np.concatenate([found, drawn.compress(pools().take(drawn) == pool)]))
    return found[:count]


def _distinct(values: Array) -> Array:
    """Drop repeats and keep the order. This takes a third of the time of `np.unique`."""
    keys = values << 32 | np.arange(len(values))
    keys.sort()
    ranked = keys >> 32
    repeats = keys[1:][ranked[1:] == ranked[:-1]]
    return np.delete(values, repeats & 0xFFFFFFFF) if len(repeats) else values


def _places(sequence: Array, block: Array, position: Array) -> Schedule:
    places = {"sequence": sequence, "block": block, "position": position}
    return {name: values.astype(np.int32) for name, values in places.items()}


def _joined(*parts: Schedule) -> Schedule:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _rule_table(schedule: Schedule) -> Array:
    return np.stack([schedule[column] for column in RULE_COLUMNS], axis=-1)


def _rule(row: Array) -> Rule:
    return {factor: int(level) for factor, level in zip(RULED, row, strict=True) if level >= 0}
