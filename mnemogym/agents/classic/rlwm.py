"""Working memory beside a slow learner, for learning under memory load (Collins 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mnemogym.agents.choice import choose, leads_of
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup, Task
from mnemogym.settings import Settings, each, setting

KEYS = 3
_NEEDS = (
    "rlwm learns which of three keys goes with each picture, in blocks that open by showing all "
    "their pictures, and this task is not of that kind. Use it on Classic-RLWM-v0."
)


@dataclass(frozen=True)
class RLWMConfig(Settings):
    """The defaults are the medians of Collins's fits to 164 people."""

    capacity: float = setting(4.0, "How many pictures working memory holds, K.", low=2, high=6)
    reliance: float = setting(
        0.952, "The weight of working memory within its capacity, rho.", low=0, high=1
    )
    decay: float = setting(0.164, "The decay rate of working memory per trial, phi.", low=0, high=1)
    learning_rate: float = setting(0.048, "The slow system's learning rate, alpha.", low=0, high=1)
    loss_weight: float = setting(
        0.406,
        "The learning rate after a wrong answer, relative to a correct one, b.",
        low=0,
        high=1,
    )
    stickiness: float = setting(
        0.0015, "The bonus for repeating the previous key, kappa.", low=-1, high=1
    )
    temperature: float = setting(
        0.04, "The softmax temperature of both systems, 1 / beta. Collins fixes it.", low=0
    )
    slow_system: Literal["habit", "rl"] = setting(
        "habit", "`habit` strengthens whichever key was pressed. `rl` learns from the reward."
    )


class RLWM:
    """Mix the policies of a fast, fading table W and a slow, lasting table H.

    The tables are (keys, pictures of the block, participants). With participants last, NumPy's
    inner loops are long.
    """

    def __init__(self, configs: Sequence[RLWMConfig], setup: Setup):
        self.capacity, self.reliance = each(configs, "capacity"), each(configs, "reliance")
        self.decay, self.learning_rate = each(configs, "decay"), each(configs, "learning_rate")
        self.loss_weight = each(configs, "loss_weight")
        self.stickiness = each(configs, "stickiness")
        self.temperature = each(configs, "temperature")
        self.habit = configs[0].slow_system == "habit"

        size = len(configs)
        self.members = np.arange(size)
        self.rows = np.full((size, setup.task.size("stimulus")), -1, np.int16)  # of each picture
        self.memory = np.full((KEYS, 1, size), 1 / KEYS)  # W
        self.slow = self.memory.copy()  # H
        self.wm_weight = np.zeros(size)  # w
        self.last_key = np.full(size, -1)

    def act(self, observation: Observation) -> Array:
        stimulus = observation["stimulus"]
        if (starting := np.flatnonzero(observation["start"])).size:
            self._begin_block(starting, stimulus[starting] > 0)
        row = self.rows[self.members, stimulus.argmax(axis=1)].astype(int)
        if (row * observation["asked"][:, 0]).min() < 0:
            raise UsageError(_NEEDS)
        self.shown = np.maximum(row, 0) * len(row) + self.members  # in a key's flattened table

        bonus = self.stickiness * (self.last_key == np.arange(KEYS)[:, None])
        fast, slow = (self._policy(table, bonus) for table in (self.memory, self.slow))
        return slow + self.wm_weight[:, None] * (fast - slow)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        told = after["feedback_shown"][:, 0] > 0  # not after a preview or a missed response
        reward = after["feedback"][:, -1]
        gain = told * (self.loss_weight + reward * (1 - self.loss_weight))  # g
        pressed = action * self.memory[0].size + self.shown
        memory, slow = self.memory.reshape(-1), self.slow.reshape(-1)
        wm_value, slow_value = memory[pressed], slow[pressed]

        decay = told * self.decay
        self.memory *= 1 - decay
        self.memory += decay / KEYS
        slow_error = (1 if self.habit else reward) - slow_value
        slow[pressed] = slow_value + self.learning_rate * gain * slow_error
        faded = memory[pressed]
        wm_error = reward - faded
        memory[pressed] = faded + gain * wm_error
        self.last_key = np.where(told, action, self.last_key)

        self._told = told
        self._latent = {
            "wm_value": wm_value,
            "slow_value": slow_value,
            "wm_prediction_error": wm_error,
            "slow_prediction_error": slow_error,
        }

    def columns(self) -> dict[str, Array]:
        latent = {name: np.where(self._told, x, np.nan) for name, x in self._latent.items()}
        return {"wm_weight": self.wm_weight.copy(), **latent}

    def _begin_block(self, who: Array, pictures: Array) -> None:
        set_size = pictures.sum(axis=1)
        if (more := set_size.max() - self.memory.shape[1]) > 0:
            self.memory, self.slow = (
                np.pad(table, [(0, 0), (0, more), (0, 0)]) for table in (self.memory, self.slow)
            )
        self.rows[who] = np.where(pictures, pictures.cumsum(axis=1) - 1, -1)
        self.memory[..., who] = self.slow[..., who] = 1 / KEYS
        capacity = self.capacity[who]
        self.wm_weight[who] = self.reliance[who] * capacity / np.maximum(set_size, capacity)
        self.last_key[who] = -1

    def _policy(self, table: Array, bonus: Array) -> Array:
        values = table.reshape(KEYS, -1).take(self.shown, axis=1) + bonus
        return choose(leads_of(values.T), self.temperature)


def _check(config: RLWMConfig, task: Task) -> None:
    keys = task.n_options == KEYS and task.shape("option_0") == (KEYS,)
    if task.goal != "earn" or not keys or len(task.shape("stimulus")) != 1:
        raise UsageError(_NEEDS)


_KNOWS = "It sees each block's set size."
# The defaults come from fits to the people of these findings.
_TUNED_ON = (
    *(f"rlwm-{name}" for name in ("learning", "load", "load-fades", "forgetting")),
    *(f"rlwm-set-size-{size}" for size in range(2, 7)),
    "rlwm-curves",
    "rlwm-spread",
)

MODEL = Model(
    "",
    RLWMConfig,
    RLWM,
    {
        "Classic-RLWM-v0": {"reference": Preset("authors' code", tuned_on=_TUNED_ON, knows=_KNOWS)},
        ELSEWHERE: {"default": Preset("authors' code", knows=_KNOWS)},
    },
    _check,
    chunk=100,
    search={"decay": (0.05, 0.164, 0.4), "learning_rate": (0.02, 0.048, 0.15)},
)
