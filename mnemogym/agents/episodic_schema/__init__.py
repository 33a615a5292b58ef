"""Latent causes with slow schemas, and episodes gated by familiarity. Ours, and unpublished.

`cohort` is one step of the model. It uses `causes`, `attention` and two instances of `store`.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from gymnasium.spaces import Box

from mnemogym.agents.episodic_schema.causes import SLOTS
from mnemogym.agents.episodic_schema.cohort import EpisodicSchema
from mnemogym.agents.episodic_schema.config import SchemaConfig
from mnemogym.agents.episodic_schema.store import CAPACITY
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Task


def check(config: SchemaConfig, task: Task) -> None:
    if task.pixels:
        raise UsageError(
            "episodic-schema compares feature vectors, and this task shows images. Use an "
            "environment or an option that gives vectors, or the agent winn."
        )
    space = cast(Box, task.observation_space["stimulus"])
    if not np.isfinite([space.low, space.high]).all():
        raise UsageError(
            "episodic-schema scales a stimulus by its bounds, and this task's has none. Give its "
            "space a finite low and high."
        )


def memory(config: SchemaConfig, task: Task, steps: int) -> float:
    """Return one participant's bytes: the schemas and both stores, and a probe's copy of them."""
    stimulus, outcome = task.size("stimulus"), task.size("feedback") + 2
    cue = max(stimulus, task.size("option_0"))
    return 2 * 8 * (SLOTS * cue * outcome + 2 * CAPACITY * (cue + outcome))


def _ids(prefix: str, names: str) -> tuple[str, ...]:
    return tuple(f"{prefix}-{name}" for name in names.split())


_GROUP_MEANS = (
    *_ids(
        "momennejad",
        "reward-revalues transition-revalues control-stays reward-beats-transition ratio "
        "reversal-is-partial",
    ),
    *_ids(
        "beukers",
        "blocked-beats-interleaved early-beats-interleaved early-beats-middle early-beats-late "
        "blocked-accuracy interleaved-accuracy early-accuracy middle-accuracy late-accuracy",
    ),
    *_ids(
        "flesch",
        "blocked-trains-better blocked-beats-interleaved blocked-beats-blocked-2 switch-cost "
        "blocked-accuracy blocked-20-accuracy blocked-2-accuracy interleaved-accuracy",
    ),
    *_ids("duncan-shohamy", "old-value scene-at-choice scene-at-encoding"),
    *_ids("lucky-color", "old-value reversal"),
    *_ids(
        "triads",
        "inference inference-blocked inference-interleaved schedules-alike studied-accuracy "
        "studied-beats-inferred",
    ),
    *_ids("graph", "blocked-judges-distance interleaved-judges-distance"),
    "wcst-rules-generalise",
)
_BEYOND_MEANS = (
    *_ids("momennejad-choice", "reward transition policy control"),
    *_ids(
        "beukers",
        "middle-split late-split blocked-spread interleaved-spread first-story-of-block-2 "
        "first-story-of-block-3 first-story-of-block-4 blocked-curve interleaved-curve "
        "early-curve middle-curve late-curve",
    ),
    *_ids(
        "flesch",
        "blocking-lowers-congruency blocked-spread interleaved-spread blocked-curve "
        "blocked-20-curve blocked-2-curve interleaved-curve",
    ),
    *_ids("triads", "hybrid-interleaving-integrates pure-blocking-integrates"),
)
_KNOWS = "Our own model, unpublished. Its architecture was chosen knowing the findings."

# What both of the simpler presets leave out.
_WITHOUT = {"optimism": 0, "blur_up": 0, "blur_down": 0, "lag_up": 0, "lag_down": 0}

_MEANS = _WITHOUT | {
    "salience": 2,
    "switch": 0.45,
    "fresh": 0.14,
    "cue_weight": 2.3,
    "cue_prior": 2,
    "sensitivity": 0.41,
    "spread": 0.88,
    "cue_spread": 0.52,
    "noise": 0.072,
    "prior": 1.8,
    "payoff_rate": 0.3,
    "gain": 10,
    "sharpness": 2.8,
    "decay": 0.04,
    "gate": 0.986,
    "onward": 0.85,
    "beta": 17.6,
    "guess": 0.027,
    "blur": 2.9,
    "focus": 3.1,
    "tracking": 0,
    "coupling": 100,
    "shift": 0.004,
    "follow": 0.06,
    "habit_rate": 1.1,
    "correction": 0.14,
    "width": 0.49,
    "fade": 0.005,
}

_CORE = _WITHOUT | {
    "salience": 2,
    "switch": 0.035,
    "fresh": 5,
    "cue_weight": 1.1,
    "cue_prior": 2,
    "sensitivity": 0.34,
    "spread": 0.5,
    "cue_spread": 0,
    "noise": 0.13,
    "prior": 3,
    "payoff_rate": 0.35,
    "gain": 7,
    "sharpness": 1.7,
    "decay": 0.07,
    "gate": 0.93,
    "onward": 0.74,
    "beta": 22,
    "relative": False,
    "guess": 0.1,
    "blur": 0,
    "follow": 1,
    "tracking": 100,
    "habit_rate": 0,
    "correction": 0,
}

# Where the manual's `mnemogym fit` starts.
_START = {
    "switch": 0.468,
    "fresh": 0.13,
    "cue_weight": 2.4,
    "cue_prior": 2.2,
    "sensitivity": 0.409,
    "spread": 0.908,
    "cue_spread": 0.528,
    "noise": 0.0727,
    "prior": 1.73,
    "salience": 2.0,
    "payoff_rate": 0.713,
    "gain": 4.65,
    "sharpness": 6.05,
    "decay": 0.0437,
    "gate": 0.981,
    "onward": 0.827,
    "optimism": 0.915,
    "beta": 26.3,
    "guess": 0.0452,
    "blur": 3.01,
    "focus": 2.69,
    "tracking": -1.23,
    "coupling": 0.124,
    "shift": 0.000649,
    "follow": 0.0586,
    "blur_up": 0.00609,
    "blur_down": 0.0063,
    "lag_up": 0.0289,
    "lag_down": 0.0141,
    "habit_rate": 0.907,
    "correction": 0.167,
    "width": 0.404,
    "fade": 0.000686,
}

# Each set of values serves every paradigm.
PRESETS = {
    "default": Preset("our fit", tuned_on=(*_GROUP_MEANS, *_BEYOND_MEANS), knows=_KNOWS),
    "core": Preset("our fit", _CORE, tuned_on=_GROUP_MEANS, knows=_KNOWS),
    "means": Preset(
        "our fit",
        _MEANS,
        tuned_on=(*_GROUP_MEANS, "flesch-blocking-lowers-congruency"),
        knows=_KNOWS,
    ),
    "start": Preset("our fit", _START, tuned_on=(*_GROUP_MEANS, *_BEYOND_MEANS), knows=_KNOWS),
}
_ON_FACTORS = {
    name: replace(preset, options={"observation": "factors"}) for name, preset in PRESETS.items()
}

MODEL = Model(
    "",
    SchemaConfig,
    EpisodicSchema,
    presets={ELSEWHERE: PRESETS, "WiNN-WCST-v0": _ON_FACTORS},
    check=check,
    memory=memory,
    chunk=100,
    largest_chunk=400,
)
