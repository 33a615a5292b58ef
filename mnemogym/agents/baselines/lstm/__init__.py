"""An LSTM that learns within the session and has no episodic memory."""

from collections.abc import Sequence

from mnemogym.agents.baselines.lstm.cohort import GRID, Lstm
from mnemogym.agents.baselines.lstm.config import LstmConfig
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Cohort, Setup, Task


def build(configs: Sequence[LstmConfig], setup: Setup) -> Cohort:
    """Return the cohort, importing only the back end that it needs."""
    if configs[0].backend == "auto" and setup.device == "cpu":
        from mnemogym.agents.baselines.lstm.kernel import CompiledNetwork

        return Lstm(configs, setup, CompiledNetwork)
    from mnemogym.agents.baselines.lstm.definition import TorchNetwork

    return Lstm(configs, setup, TorchNetwork)


def check(config: LstmConfig, task: Task) -> None:
    if task.pixels and any(side % GRID for side in task.shape("stimulus")[:2]):
        raise UsageError(
            f"lstm averages an image over a grid of {GRID} by {GRID}, which does not divide "
            f"{task.shape('stimulus')[:2]}. Show images whose sides are multiples of {GRID}."
        )
    if task.goal == "earn" and config.readout == "softmax":
        raise UsageError("A softmax cannot predict each option's payoff. Set readout=logistic.")


MODEL = Model(
    "An LSTM without episodic memory, trained online to predict the feedback.",
    LstmConfig,
    build,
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
                knows="It updates on every step, keeps its state, sees the last feedback too, "
                "averages images down to 8x8, and where options pay predicts each side's payoff.",
            )
        },
    },
    check=check,
    chunk=25,
    search={"learning_rate": (0.003, 0.01, 0.03), "window": (1, 5, 20)},
)
