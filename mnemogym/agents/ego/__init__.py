"""Episodic Generalization and Optimization (Giallanza, Campbell & Cohen 2024).

`cohort` puts the paper's two assemblies around one `memory`. The equations are in `network`.
"""

from typing import cast

from gymnasium.spaces import Box

from mnemogym.agents.backend import Backends
from mnemogym.agents.ego.cohort import TIME_SIZE, assemble
from mnemogym.agents.ego.config import STOCK_LAYERS, EgoConfig, Sizes
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Task

BACKENDS = Backends(
    __name__,
    assemble,
    tested="2698ed3e",
    tolerance=1e-5,
    stock=lambda config: config.context in STOCK_LAYERS,
    limits={"updates": 3, "rollouts": 20},
    mirrored=("nn/ego.py",),
)
_SECONDS_PER_ENTRY = 3e-10  # of one sweep over one stored number, once memory outgrows the cache

_REVALUATION = {"assembly": "rollout", "reads": 3, "temperature": 0.45}
_ROLLOUT_LENGTH = "A rollout is as long as a trajectory: three retrievals."

_STORIES = {
    "temperature": 1.0,  # so that choices follow the ratio of the read's mass on the two options
    "read_offset": 1e-6,
    "gate_bias": -0.8,
    "learning_rate": 1.0,
    "updates": 10,
    "learns": "both",
    "loss": "cross-entropy",
}

_TREES = {"choice": "sum", "context_size": 4, "semantic_units": 32}
_TREES_REFERENCE = _TREES | {"read_offset": 1e-6, "learning_rate": 0.5, "inhibition": 3.0}

PRESETS = {
    "EGO-Momennejad-v0": {
        "reference": Preset(
            "authors' code", _REVALUATION | {"time_weight": 0.2}, knows=_ROLLOUT_LENGTH
        ),
        "paper": Preset(
            "printed",
            _REVALUATION
            | {"input_share": 0.35, "retrieved_share": 0.35, "observing": "sample", "noise": 0.1},
            knows=_ROLLOUT_LENGTH,
        ),
    },
    "EGO-Beukers-v0": {
        "reference": Preset("authors' code", _STORIES),
        "paper": Preset("printed", {"temperature": 1.0}),
        "bounded": Preset(
            "our fit",
            _STORIES | {"learning_rate": 0.5, "updates": 5, "learns": "bias", "bias_limit": 1.0},
            tuned_on=(
                "beukers-blocked-beats-interleaved",
                "beukers-early-beats-interleaved",
                "beukers-blocked-accuracy",
                "beukers-interleaved-accuracy",
                "beukers-early-accuracy",
            ),
        ),
    },
    "EGO-Flesch-v0": {
        "reference": Preset(
            "authors' code",
            _TREES_REFERENCE,
            options={"cue_width": 2},
            knows="Each entry of the context starts by inhibiting a quarter of the hidden units.",
        ),
        "paper": Preset("printed", _TREES | {"loss": "mixed"}),
        "gated-replay": Preset(
            "our fit",
            _TREES_REFERENCE | {"cue_entries": 4, "learning_rate": 0.0, "replay": True},
            options={"cue_width": 2},
            tuned_on=(
                "flesch-blocked-beats-interleaved",
                "flesch-blocked-beats-blocked-2",
                "flesch-blocked-accuracy",
                "flesch-interleaved-accuracy",
                "flesch-blocked-20-accuracy",
                "flesch-blocked-2-accuracy",
            ),
            knows="It is told that the last four entries are the garden, so its context is given "
            "and not learnt.",
        ),
    },
    ELSEWHERE: {
        "default": Preset(
            "our reconstruction",
            {"reads": 3},
            knows="Study 2's model as printed, with our adaptations. In `match` tasks it answers "
            "from a chain of three retrievals, and in `earn` tasks it retrieves each "
            "option's payoff.",
        )
    },
}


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
        from mnemogym.agents.ego.network import check_layer

        check_layer(config.context, Sizes.of(config, task))


def memory(config: EgoConfig, task: Task, steps: int) -> float:
    """Return one participant's bytes: episodes with room to double, and a probe's copy of them."""
    entries = _entries(config, task)
    if config.assembly == "prediction":  # at worst, each episode is a kind of its own in the kernel
        sizes = Sizes.of(config, task)
        entries += sizes.state + sizes.outcome + 11  # the rest of `Kinds`, in 4-byte words
    return 4 * entries * steps * 4


def seconds(config: EgoConfig, task: Task, steps: int) -> float:
    """Return one participant's CPU time, roughly. Each read sweeps all the steps so far."""
    sweeps = config.reads + config.updates if config.assembly == "prediction" else 2
    sweeps += (task.n_options - 2) * (task.goal == "earn")  # each option cues a read
    return _SECONDS_PER_ENTRY * sweeps * _entries(config, task) * steps**2 / 2


def _entries(config: EgoConfig, task: Task) -> int:
    """Return the numbers in one episode."""
    if config.assembly == "rollout":
        return 3 * task.size("stimulus") + TIME_SIZE + 1
    sizes = Sizes.of(config, task)
    return (sizes.state + sizes.context) * (1 + config.replay) + sizes.outcome


MODEL = Model(
    "",
    EgoConfig,
    BACKENDS.build,
    presets=PRESETS,
    check=check,
    graded={"preference": "preference"},
    backend=BACKENDS.name,
    memory=memory,
    seconds=seconds,
    chunk=100,
    search={"learning_rate": (0.0, 0.5, 2.0), "state_weight": (0.5, 0.7, 0.9)},
)
