"""The networks of Flesch et al. (2023): a plain one, and one with Hebbian context gating."""

from mnemogym.agents.backend import Backends
from mnemogym.agents.baselines.gating.cohort import Gating
from mnemogym.agents.baselines.gating.config import HebbianConfig, MLPConfig, NetworkConfig
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Task

BACKENDS = Backends(__name__, Gating, tested="404e35c2", tolerance=1e-5)

_TUNED_ON = (
    "flesch-blocked-beats-interleaved",
    "flesch-blocked-accuracy",
    "flesch-interleaved-accuracy",
)
_ONE_OUTPUT = "its one output unit says only whether to accept or reject"
_ELSEWHERE = {
    "default": Preset(
        "our reconstruction",
        {"cue_size": 0, "sees_options": True, "centred": False},
        knows="No entry is treated as a cue, and the difference of the options joins the input.",
    )
}


def _on_trees(settings: dict[str, float], note: str, tuned_on: tuple[str, ...] = ()) -> Preset:
    knows = f"It is told which two entries are the cue. {note}"
    return Preset("our reconstruction", settings, {"observation": "blobs"}, tuned_on, knows)


def _check(config: NetworkConfig, task: Task) -> None:
    if task.goal != "match":
        raise UsageError(
            "mlp and hebbian-gating learn which option the feedback resembles, and this task has "
            "payoffs instead. Use them on EGO-Flesch-v0."
        )
    if task.pixels:
        raise UsageError(
            "mlp and hebbian-gating read vectors, and this task shows images. "
            "On EGO-Flesch-v0, use observation=blobs or observation=features."
        )
    if config.cue_size > task.size("stimulus"):
        raise UsageError(
            f"cue_size={config.cue_size} is more than the stimulus holds. "
            f"Use at most {task.size('stimulus')}."
        )


MLP = Model(
    "",
    MLPConfig,
    BACKENDS.build,
    presets={
        "EGO-Flesch-v0": {
            "reference": _on_trees({}, "The source's values for blocked training."),
            "interleaved": _on_trees(
                {"learning_rate": 0.0982, "cue_gain": 6, "centred": True},
                "The source's values for interleaved training.",
            ),
        },
        ELSEWHERE: _ELSEWHERE,
    },
    check=_check,
    two_options_because=_ONE_OUTPUT,
    backend=BACKENDS.name,
    chunk=100,
    search={"learning_rate": (0.05, 0.2, 0.8)},
)

HEBBIAN = Model(
    "",
    HebbianConfig,
    BACKENDS.build,
    presets={
        "EGO-Flesch-v0": {
            "reference": _on_trees(
                {},
                "The source's values for blocked training, with its sluggishness for interleaved.",
                _TUNED_ON,
            ),
            "blocked": _on_trees(
                {"cue_rate": 1}, "The source's values for blocked training.", _TUNED_ON
            ),
            "interleaved": _on_trees(
                {
                    "learning_rate": 0.0926,
                    "hebbian_rate": 0.000328,
                    "cue_gain": 4,
                    "temperature": 1.065,
                },
                "The source's values for interleaved training.",
                _TUNED_ON,
            ),
        },
        ELSEWHERE: _ELSEWHERE,
    },
    check=_check,
    two_options_because=_ONE_OUTPUT,
    backend=BACKENDS.name,
    chunk=100,
    search={"learning_rate": (0.05, 0.2, 0.8)},
)
