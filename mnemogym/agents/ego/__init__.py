"""Episodic Generalization and Optimization (Giallanza, Campbell & Cohen 2024).

One memory (`memory`) and two assemblies around it (`prediction`, `rollout`). What they compute is
defined in PyTorch (`layers`, `definition`) and compiled for the stock parts (`compiled`).
"""

from collections.abc import Sequence
from typing import cast

from gymnasium.spaces import Box

from mnemogym.agents.ego.config import STOCK_LAYERS, EgoConfig
from mnemogym.agents.ego.prediction import Predicting
from mnemogym.agents.ego.presets import PRESETS
from mnemogym.agents.ego.rollout import RollingOut
from mnemogym.agents.ego.weights import Sizes
from mnemogym.agents.model import Model
from mnemogym.errors import UsageError
from mnemogym.interface import Cohort, Setup, Task


def build(configs: Sequence[EgoConfig], setup: Setup) -> Cohort:
    """Return the cohort, importing only the back end that it needs."""
    config = configs[0]
    if config.backend == "auto" and setup.device == "cpu" and config.context in STOCK_LAYERS:
        from mnemogym.agents.ego.compiled import CompiledNetwork, CompiledReader

        if config.assembly == "rollout":
            return RollingOut(configs, setup, CompiledReader)
        return Predicting(configs, setup, CompiledNetwork)
    from mnemogym.agents.ego.definition import TorchNetwork, TorchReader

    if config.assembly == "rollout":
        return RollingOut(configs, setup, TorchReader)
    return Predicting(configs, setup, TorchNetwork)


def check(config: EgoConfig, task: Task) -> None:
    if task.pixels:
        raise UsageError(
            "ego compares feature vectors and has no visual front end, and this task shows "
            "images. Use an environment or an option that gives vectors, or the agent winn."
        )
    if config.assembly == "rollout":
        if task.goal != "earn" or task.shape("option_0") != task.shape("stimulus"):
            raise UsageError(
                "Rollouts start from an offered state and add up payoffs, and this task offers no "
                "states that pay. Set assembly=prediction."
            )
        return
    if config.cue_entries >= task.size("stimulus"):
        raise UsageError(
            f"cue_entries={config.cue_entries} leaves nothing of a stimulus with "
            f"{task.size('stimulus')} entries. Lower it."
        )
    feedback = cast(Box, task.observation_space["feedback"])
    if config.loss == "cross-entropy" and feedback.low.min() < 0:
        raise UsageError("This task's feedback can be negative. Set loss=squared.")
    if config.context not in STOCK_LAYERS:
        from mnemogym.agents.ego.stack import check_layer

        check_layer(config.context, Sizes.of(config, task))


MODEL = Model(
    "A recurrent context that guides reads from episodic memory (Giallanza et al. 2024).",
    EgoConfig,
    build,
    presets=PRESETS,
    check=check,
    graded={"preference": "preference"},
    chunk=50,
    search={"learning_rate": (0.0, 0.5, 2.0), "state_weight": (0.5, 0.7, 0.9)},
)
