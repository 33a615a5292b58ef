"""Hidden causes with slow schemas, and episodes gated by familiarity. Ours, and unpublished.

`cohort` is one step of the model. It uses `causes`, two of `store`, and `attention`.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from gymnasium.spaces import Box

from mnemogym.agents.episodic_schema.causes import SLOTS
from mnemogym.agents.episodic_schema.cohort import EpisodicSchema
from mnemogym.agents.episodic_schema.config import SchemaConfig
from mnemogym.agents.episodic_schema.presets import PRESETS
from mnemogym.agents.episodic_schema.store import CAPACITY
from mnemogym.agents.model import ELSEWHERE, Model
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
