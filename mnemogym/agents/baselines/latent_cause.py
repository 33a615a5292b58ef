"""The latent-cause model of Beukers et al. (2024): one table of transitions for each schema."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.latents import Latents
from mnemogym.agents.model import Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup, Task
from mnemogym.settings import Settings, each, setting


@dataclass(frozen=True)
class LatentCauseConfig(Settings):
    concentration: float = setting(
        3.6045, "The concentration of the Chinese restaurant process, alpha.", low=1e-6
    )
    concentration_sd: float = setting(
        0.3, "The standard deviation of alpha between participants.", low=0
    )
    stickiness: float = setting(
        5.0568, "The stickiness: the count added to the current cause's prior, beta.", low=0
    )
    smoothing: float = setting(
        0.4359, "The Dirichlet prior count of each transition, lambda.", low=1e-6
    )
    temperature: float = setting(
        0.25, "The softmax temperature of the choice, in units of probability.", low=0
    )
    skipped_move: int = setting(
        -1, "The transition of each story, counted from 0, that is ignored; -1 for none.", low=-1
    )


class LatentCause:
    """Explain each move by the likeliest cause, old or fresh, and predict with that cause."""

    def __init__(self, configs: Sequence[LatentCauseConfig], setup: Setup):
        size, states = len(configs), setup.task.size("stimulus")
        spread = each(configs, "concentration_sd")
        if spread.any():  # a model that takes no random number is fitted with one draw
            spread = spread * [rng.normal() for rng in setup.rngs]
        self.concentration = np.abs(each(configs, "concentration") + spread)
        self.stickiness = each(configs, "stickiness")
        self.smoothing = each(configs, "smoothing")[:, None]
        self.temperature = each(configs, "temperature")
        self.skipped_move = configs[0].skipped_move
        self.members = np.arange(size)
        self.counts = np.zeros((size, 2, states, states), np.float32)  # N[cause, from, to]
        self.uses = np.zeros((size, 2))  # n[cause]
        self.cause = np.zeros(size, int)
        self.position = np.zeros(size, int)
        self.latents = Latents(setup, "feedback_surprise", "cause_change")

    def act(self, observation: Observation) -> Array:
        self.position = np.where(observation["start"][:, 0] > 0, 0, self.position + 1)
        predicted = self._predict(observation)[self.members, self.cause]
        value = (predicted * (observation["option_1"] - observation["option_0"])).sum(axis=1)
        return choose(value, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        if self.uses[:, -1].any():  # keep room for a fresh cause
            self.counts = np.concatenate([self.counts, np.zeros_like(self.counts)], axis=1)
            self.uses = np.concatenate([self.uses, np.zeros_like(self.uses)], axis=1)
        state, following = observation["stimulus"].argmax(axis=1), after["feedback"].argmax(axis=1)
        prior = self.uses.copy()
        prior[self.members, self.cause] += self.stickiness
        prior[self.members, (self.uses > 0).sum(axis=1)] = self.concentration
        likelihood = self._predict(observation)[self.members, :, following]
        best = (prior * likelihood).argmax(axis=1)
        within_story = (after["feedback_shown"][:, 0] > 0) & (after["start"][:, 0] == 0)
        learns = within_story & (self.position != self.skipped_move)
        if self.latents:
            surprise = -np.log(likelihood[self.members, self.cause])
            self.latents.note(learns, feedback_surprise=surprise, cause_change=best != self.cause)
        who = np.flatnonzero(learns)
        self.cause[who] = best[who]
        self.counts[who, best[who], state[who], following[who]] += 1
        self.uses[who, best[who]] += 1

    def columns(self) -> dict[str, Array]:
        return {"cause": self.cause} | self.latents.columns()

    def _predict(self, observation: Observation) -> Array:
        """P(next | state) under each cause. The 2 is the source model's: two successors a state."""
        counts = self.counts[self.members, :, observation["stimulus"].argmax(axis=1)]
        smoothing = self.smoothing[..., None]
        return (smoothing + counts) / (2 * smoothing + counts.sum(axis=2, keepdims=True))


def _check(config: LatentCauseConfig, task: Task) -> None:
    if task.goal != "match" or task.shape("stimulus") != task.shape("feedback"):
        raise UsageError(
            "latent-cause counts moves between one-hot states, and this task has none. "
            "Use it on EGO-Beukers-v0 or a Sparsity environment."
        )


def _memory(config: LatentCauseConfig, task: Task, steps: int) -> float:
    """Return one participant's bytes, if every move opens a cause."""
    return 4 * task.size("stimulus") ** 2 * steps


MODEL = Model(
    "",
    LatentCauseConfig,
    LatentCause,
    presets={
        "EGO-Beukers-v0": {
            "reference": Preset(
                "authors' code",
                {"skipped_move": 1},
                tuned_on=(
                    "beukers-blocked-beats-interleaved",
                    "beukers-blocked-accuracy",
                    "beukers-interleaved-accuracy",
                    "beukers-blocked-curve",
                    "beukers-interleaved-curve",
                ),
                knows="It uses story boundaries and ignores the random move of the human layout. "
                "Its authors fitted the values to people's learning curves.",
            )
        }
    },
    check=_check,
    two_options_because="it assumes that each state has two successors",
    memory=_memory,
    chunk=50,
    search={"concentration": (0.1, 1.0, 10.0)},
)
