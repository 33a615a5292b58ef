"""The LSTM's settings, and the window of steps that both back ends learn from."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from mnemogym.agents.backend import BACKEND_HELP
from mnemogym.interface import Array
from mnemogym.settings import Settings, setting


@dataclass(frozen=True)
class LstmConfig(Settings):
    units: int = setting(32, "The number of units in the LSTM layer.", low=1, high=512)
    learning_rate: float = setting(0.03, "Adam's learning rate.", low=0)
    window: int = setting(
        5,
        "The number of steps between updates, and the length of truncated backpropagation.",
        low=1,
        high=1_000,
    )
    resets: bool = setting(
        False,
        "Whether each event boundary, such as a new story, triggers a gradient step and clears the "
        "state. The transition between two stories is then not learnt.",
    )
    sees_feedback: bool = setting(True, "Whether the input includes the previous step's feedback.")
    readout: Literal["logistic", "softmax"] = setting(
        "logistic",
        "`logistic` predicts each entry of the feedback independently. `softmax` predicts a "
        "distribution over the entries.",
    )
    temperature: float = setting(1.0, "The softmax temperature of the choice, in log odds.", low=0)
    backend: Literal["auto", "torch"] = setting("auto", BACKEND_HELP)


class Stretch(NamedTuple):
    """The steps since each participant's last update."""

    origin: Array  # the state before them: (participants, 2, units), output then cell
    inputs: Array  # (participants, window, inputs)
    targets: Array  # (participants, window, outputs)
    taught: Array  # 1 where a target counts, in the same shape
    length: Array  # (participants,)
