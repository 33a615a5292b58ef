"""The LSTM's settings."""

from dataclasses import dataclass
from typing import Literal

from mnemogym.settings import Settings, setting

DECAYS = 0.9, 0.999  # Adam's betas and epsilon, as PyTorch has them
EPSILON = 1e-8


@dataclass(frozen=True)
class LstmConfig(Settings):
    units: int = setting(32, "Cells in the one layer.", low=1, high=512)
    learning_rate: float = setting(0.03, "Adam's.", low=0)
    window: int = setting(5, "Steps to an update; no gradient reaches further.", low=1, high=1_000)
    resets: bool = setting(
        False, "Where a story starts, update, clear the state, and skip the move that led there."
    )
    sees_feedback: bool = setting(True, "Add the previous step's feedback to the input.")
    readout: Literal["logistic", "softmax"] = setting(
        "logistic", "Predict each entry of the feedback apart, or one entry out of all."
    )
    temperature: float = setting(1.0, "Of the choice, in units of log odds.", low=0)
    backend: Literal["auto", "torch"] = setting("auto", "`auto` runs a compiled kernel on the CPU.")
