"""The Easy and Hard version of each experiment, and the return at which an ID counts as solved.

A tier is for reinforcement learning, and nobody has tested people on it. It is its experiment with
other defaults, or a design from `hard.py`. A `reward_threshold` is the return whose normalised
value is `solved`, which on Hard is about nine tenths of what a scripted learner gets.
"""

# ruff: noqa: C408

from dataclasses import dataclass, field, fields
from inspect import getdoc
from typing import Any, NamedTuple, get_type_hints

from mnemogym.errors import unknown
from mnemogym.registry import locate


class Level(NamedTuple):
    solved: float
    reward_threshold: float
    options: dict[str, Any]
    design: str | None = None  # a class of `hard.py`, in place of the experiment's


class Experiment(NamedTuple):
    paradigm: str
    middle: Level
    easy: Level
    hard: Level


_EASY_CARDS = dict(trials=20, lead_in=1, min_lag=1, max_lag=1, p_old=1.0, shuffle_roles=False)
_HARD_CARDS = dict(noise=0.25, min_lag=12, max_lag=12)
_FACTORS = dict(observation="factors", sequences=1, context_tests="none")
_LONG_CHAINS = dict(chain_length=6, learning_trajectories=12, relearning_trajectories=12)
_NOISY_STORIES = dict(graphs=3, story_states=8, noise=0.25)
_UNSEEN_TREES = dict(rules="diagonal", test_trials=40, reward_test=True)
_PATH = ((0, 1), (1, 2), (2, 3))
_RING = tuple((node, (node + 1) % 32) for node in range(32))

EXPERIMENTS = {
    "EGO-Momennejad-v0": Experiment(
        "mnemogym.envs.momennejad:Momennejad",
        Level(0.9, 1.9, {}),
        Level(0.75, 1.75, dict(learning_trajectories=1, relearning_trajectories=1)),
        Level(0.9, 1.9, dict(_LONG_CHAINS, condition="transition")),
    ),
    "EGO-Beukers-v0": Experiment(
        "mnemogym.envs.beukers:Beukers",
        Level(0.9, 380, {}),
        Level(0.75, 17.5, dict(graphs=1, story_states=4, curriculum="easy=A10", test_stories=10)),
        Level(0.35, 168.8, dict(_NOISY_STORIES, curriculum="hard=R40", test_stories=10)),
    ),
    "EGO-Flesch-v0": Experiment(
        "mnemogym.envs.flesch:Flesch",
        Level(0.9, 5400, {}),
        Level(0.75, 573.1, dict(curriculum="easy=A50", test_trials=1, reward_test=True)),
        Level(0.8, 561.9, dict(_UNSEEN_TREES, curriculum="hard=R4")),
    ),
    "EpisodicPolicy-DuncanShohamy-v0": Experiment(
        "mnemogym.envs.cards:DuncanShohamy",
        Level(0.9, 56.06, {}),
        Level(0.75, 11.13, _EASY_CARDS),
        Level(0.75, 53.45, _HARD_CARDS),
    ),
    "EpisodicPolicy-LuckyColor-v0": Experiment(
        "mnemogym.envs.cards:LuckyColor",
        Level(0.5, 58.53, {}),  # the oracle is told the lucky colour
        Level(0.75, 12.34, dict(_EASY_CARDS, min_block=20)),
        Level(0.8, 61.73, dict(_HARD_CARDS, min_block=6, max_block=6)),
    ),
    "Sparsity-Triads-v0": Experiment(
        "mnemogym.envs.triads:Triads",
        Level(0.9, 34.2, {}),
        Level(0.75, 31.5, dict(repetitions=1, shuffle_roles=False)),
        # With two chains, each would be a stream of its own, and the study order would name it.
        Level(0.9, 171, dict(triads=4, chain_length=10, objects=40, repetitions=1)),
    ),
    "Sparsity-GraphDistance-v0": Experiment(
        "mnemogym.envs.graph_distance:GraphDistance",
        Level(0.9, 193.8, {}),
        Level(0.75, 7, dict(graph=_PATH, mini_blocks=2, repetitions=1, judgments=4)),
        Level(0.9, 60.8, dict(graph=_RING, repetitions=2, judgments=2)),
    ),
    "WiNN-WCST-v0": Experiment(
        "mnemogym.envs.wcst:CardSorting",
        Level(0.85, 91760, {}),
        Level(0.75, 350, dict(_FACTORS, rules_per_factor=1, block_trials=50, shuffle_roles=False)),
        Level(
            0.8, 144, dict(_FACTORS, rules_per_factor=1, block_trials=20, condition="compositional")
        ),
    ),
}
"""The eight experiments of the four papers, with version 0 of their tiers."""

_WIDE_RING = tuple((node, (node + 1) % 48) for node in range(48))
_HARD_V1 = {
    "EGO-Momennejad-v0": Level(
        0.9,
        4.75,
        dict(chain_length=5, learning_trajectories=20, relearning_trajectories=10),
        "ManyChains",
    ),
    "EGO-Beukers-v0": Level(
        0.7,
        34,
        dict(graphs=3, story_states=8, curriculum="hard=R34", test_stories=6),
        "SparseStories",
    ),
    "EGO-Flesch-v0": Level(0.9, 272, dict(rules="diagonal", reward_test=True), "ManyGardens"),
    "EpisodicPolicy-DuncanShohamy-v0": Level(
        0.6, 127.5, dict(trials=240, noise=0.2, min_lag=30, max_lag=90, p_old=0.4)
    ),
    "EpisodicPolicy-LuckyColor-v0": Level(
        0.3,
        82,
        dict(trials=150, noise=0.2, min_lag=12, max_lag=36, p_old=0.26, min_block=1, max_block=11),
    ),
    "Sparsity-Triads-v0": Level(
        0.9, 15.2, dict(triads=4, chain_length=12, objects=48, repetitions=1), "LongChains"
    ),
    "Sparsity-GraphDistance-v0": Level(
        0.9,
        15.2,
        dict(graph=_WIDE_RING, repetitions=1, judgments=1, condition="interleaved"),
        "DealtGraph",
    ),
    "WiNN-WCST-v0": Level(
        0.6, 96, dict(_FACTORS, sequences=2, rules_per_factor=1, block_trials=10), "DecoyRules"
    ),
}


CLASSICS = {
    "Classic-CardSort-v0": "mnemogym.envs.card_sort:CardSort",
    "Classic-RLWM-v0": "mnemogym.envs.memory_load:MemoryLoad",
    "Classic-HiddenFeature-v0": "mnemogym.envs.hidden_feature:HiddenFeature",
    "Classic-TwoStep-v0": "mnemogym.envs.two_step:TwoStep",
}
"""Experiments from outside the four papers. They have no tiers."""


class Tier(NamedTuple):
    """An Easy or Hard ID. Its `options` replace the defaults of the class `base`."""

    middle: str
    level: str
    options: dict[str, Any]
    paradigm: str
    solved: float
    reward_threshold: float
    version: int
    base: str


TIERS = {
    middle.replace("-v0", f"{name}-v{version}"): Tier(
        middle,
        name,
        level.options,
        f"{__name__}:{experiment.paradigm.partition(':')[2]}{name}{f'V{version}' * (version > 0)}",
        level.solved,
        level.reward_threshold,
        version,
        f"mnemogym.envs.hard:{level.design}" if level.design else experiment.paradigm,
    )
    for middle, experiment in EXPERIMENTS.items()
    for name, versions in (
        ("Easy", [experiment.easy]),
        ("Hard", [experiment.hard, _HARD_V1[middle]]),
    )
    for version, level in enumerate(versions)
}
"""Every version of every tier, the oldest first."""


def tier_id(middle: str, level: str) -> str:
    """Return the newest ID of an experiment's `Easy` or `Hard` tier."""
    if middle not in EXPERIMENTS:
        raise unknown("experiment with tiers", middle, EXPERIMENTS)
    if level not in ("Easy", "Hard"):
        raise unknown("tier", level, ["Easy", "Hard"])
    return [name for name, tier in TIERS.items() if tier[:2] == (middle, level)][-1]


def __getattr__(name: str) -> type:
    """Build a tier's class, such as `BeukersEasy`, when it is first asked for."""
    tier = next((tier for tier in TIERS.values() if tier.paradigm == f"{__name__}:{name}"), None)
    if tier is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    base = locate(tier.base)
    hints, about = get_type_hints(base), {spec.name: spec.metadata for spec in fields(base)}
    namespace = {
        "__module__": __name__,
        "__doc__": f"The {tier.level} tier of {tier.middle}: the task below, with other defaults "
        f"for {', '.join(tier.options)}.\n\n{getdoc(base)}",
        "__annotations__": {option: hints[option] for option in tier.options},
        **{key: field(default=value, metadata=about[key]) for key, value in tier.options.items()},
        "SHORT": {},
        "TRAIN_CONDITION": tier.options.get("condition"),
        "studied_conditions": lambda self: (self.condition,),
    }
    globals()[name] = dataclass(frozen=True)(type(name, (base,), namespace))
    return globals()[name]
