"""An LSTM that learns within the session and has no episodic memory."""

from mnemogym.agents.backend import Backends
from mnemogym.agents.baselines.lstm.cohort import GRID, Lstm
from mnemogym.agents.baselines.lstm.config import LstmConfig
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Task

BACKENDS = Backends(__name__, Lstm, tested="4acb6343", tolerance=1e-7, limits={"window": 5})


def check(config: LstmConfig, task: Task) -> None:
    if task.pixels and any(side % GRID for side in task.shape("stimulus")[:2]):
        raise UsageError(
            f"lstm averages an image over a grid of {GRID} by {GRID}, which does not divide "
            f"{task.shape('stimulus')[:2]}. Show images whose sides are multiples of {GRID}."
        )
    if task.goal == "earn" and config.readout == "softmax":
        raise UsageError("A softmax cannot predict each option's payoff. Set readout=logistic.")


MODEL = Model(
    "",
    LstmConfig,
    BACKENDS.build,
    presets={
        "EGO-Beukers-v0": {
            "reference": Preset(
                "our reconstruction",
                {
                    "learning_rate": 0.1,
                    "resets": True,
                    "sees_feedback": False,
                    "readout": "softmax",
                },
                knows="It uses story boundaries: one update and a cleared state for each story.",
            )
        },
        ELSEWHERE: {
            "default": Preset(
                "our reconstruction",
                {"window": 1},
                knows="It updates on every step, never clears its state, also sees the last "
                "feedback, and averages images down to 8x8. In `earn` tasks it predicts "
                "each action's payoff.",
            )
        },
    },
    check=check,
    backend=BACKENDS.name,
    chunk=25,
    search={"learning_rate": (0.003, 0.01, 0.03), "window": (1, 5, 20)},
)
