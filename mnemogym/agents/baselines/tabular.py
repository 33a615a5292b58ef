"""The rivals in Momennejad et al. (2017): model-free, model-based, successor and their hybrid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.latents import Latents
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup, Task
from mnemogym.settings import Settings, each, setting


@dataclass(frozen=True)
class TabularConfig(Settings):
    learning_rate: float = setting(0.5, "The learning rate, alpha.", low=0, high=1)
    temperature: float = setting(
        0.45, "The softmax temperature of the choice, in units of the largest payoff.", low=0
    )


@dataclass(frozen=True)
class PlanningConfig(TabularConfig):
    doors: int = setting(
        0,
        "Plan with the best of the last `doors` successors seen from each state. At 0, plan with "
        "the learnt transition probabilities.",
        low=0,
    )


@dataclass(frozen=True)
class HybridConfig(PlanningConfig):
    planning_weight: float = setting(
        0.87, "The weight of the model-based system, lambda.", low=0, high=1
    )
    mix: Literal["values", "choices"] = setting(
        "values", "Average the two systems' values, or let one of them make each choice."
    )
    flip_rate: float = setting(0.0, "The probability that a choice is reversed.", low=0, high=0.5)


class _Learner:
    """Tables for a cohort. `update` takes one row for each participant in `who`."""

    def __init__(self, configs: Sequence[Any], states: int):
        self.rate = each(configs, "learning_rate")
        self.payoffs = np.zeros((len(configs), states))  # R

    def update(self, who: Array, state: Array, following: Array, payoff: Array) -> None:
        """`following` is one-hot, or zero after a last state."""
        self.payoffs[who, state] += self.rate[who] * (payoff - self.payoffs[who, state])

    def errors(self, state: Array, following: Array, payoff: Array) -> dict[str, Array]:
        """Return what `update` would learn from, for everyone."""
        return {"prediction_error": payoff - self.payoffs[np.arange(len(state)), state]}

    def values(self) -> Array:
        return self.payoffs


class ModelFree(_Learner):
    """Temporal differences: the table holds each state's payoff plus all that follows it."""

    def update(self, who: Array, state: Array, following: Array, payoff: Array) -> None:
        super().update(who, state, following, payoff + (following * self.payoffs[who]).sum(axis=1))

    def errors(self, state: Array, following: Array, payoff: Array) -> dict[str, Array]:
        return super().errors(state, following, payoff + np.vecdot(following, self.payoffs))


class Successor(_Learner):
    """Cache how often each state follows each other, and weigh the payoffs by that."""

    def __init__(self, configs: Sequence[TabularConfig], states: int):
        super().__init__(configs, states)
        self.visits = np.tile(np.eye(states), (len(configs), 1, 1))  # M

    def update(self, who: Array, state: Array, following: Array, payoff: Array) -> None:
        super().update(who, state, following, payoff)
        self.visits[who, state] += self.rate[who, None] * self._error(who, state, following)

    def errors(self, state: Array, following: Array, payoff: Array) -> dict[str, Array]:
        size = np.linalg.norm(self._error(np.arange(len(state)), state, following), axis=1)
        return super().errors(state, following, payoff) | {"successor_error": size}

    def _error(self, who: Array, state: Array, following: Array) -> Array:
        target = np.einsum("ps,pst->pt", following, self.visits[who])
        target[np.arange(len(who)), state] += 1
        return target - self.visits[who, state]

    def values(self) -> Array:
        return np.einsum("pst,pt->ps", self.visits, self.payoffs)


class ModelBased(_Learner):
    """Learn single moves, and plan through them when asked."""

    def __init__(self, configs: Sequence[PlanningConfig], states: int):
        super().__init__(configs, states)
        self.doors = configs[0].doors
        self.moves = np.zeros((len(configs), states, states))  # T
        self.last_seen = np.zeros_like(self.moves)
        self.clock = 0

    def update(self, who: Array, state: Array, following: Array, payoff: Array) -> None:
        super().update(who, state, following, payoff)
        self.moves[who, state] += self.rate[who, None] * (following - self.moves[who, state])
        self.clock += 1
        self.last_seen[who, state] = np.maximum(self.last_seen[who, state], self.clock * following)

    def errors(self, state: Array, following: Array, payoff: Array) -> dict[str, Array]:
        size = np.linalg.norm(following - self.moves[np.arange(len(state)), state], axis=1)
        return super().errors(state, following, payoff) | {"transition_error": size}

    def values(self) -> Array:
        """Look as many moves ahead as there are states: (I - T)^-1 R, unless paths loop."""
        values = self.payoffs
        newer = (self.last_seen[..., None, :] > self.last_seen[..., None]).sum(axis=-1)
        open_doors = (self.last_seen > 0) & (newer < self.doors)
        for _ in range(values.shape[1]):
            if self.doors:
                ahead = (open_doors * values[:, None]).max(axis=2)
            else:
                ahead = np.einsum("pst,pt->ps", self.moves, values)
            values = self.payoffs + ahead
        return values


class Tabular:
    """Watch states go by, and prefer the option of greater value."""

    def __init__(
        self, kinds: Sequence[Callable[[Any, int], _Learner]], configs: Sequence[Any], setup: Setup
    ):
        self.learners = [kind(configs, setup.task.size("stimulus")) for kind in kinds]
        self.temperature = each(configs, "temperature")
        self.preference = np.zeros(len(configs))
        self.latents = Latents(setup, "prediction_error")

    def act(self, observation: Observation) -> Array:
        (self.preference,) = self._preferences(observation)
        return choose(self.preference, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        for learner in self.learners if self.latents else ():
            seen = observation["stimulus"].argmax(axis=1)
            errors = learner.errors(seen, after["feedback"][:, :-1], after["feedback"][:, -1])
            self.latents.note(after["feedback_shown"][:, 0] > 0, **errors)
        who = np.flatnonzero(after["feedback_shown"][:, 0])
        state, feedback = observation["stimulus"][who].argmax(axis=1), after["feedback"][who]
        for learner in self.learners:
            learner.update(who, state, feedback[:, :-1], feedback[:, -1])

    def columns(self) -> dict[str, Array]:
        return {"preference": self.preference} | self.latents.columns()

    def _preferences(self, observation: Observation) -> list[Array]:
        """Return each learner's value of option 1 minus that of option 0."""
        contrast = observation["option_1"] - observation["option_0"]
        if not contrast.any():
            return [np.zeros(len(contrast)) for _ in self.learners]
        return [(learner.values() * contrast).sum(axis=1) for learner in self.learners]


class Hybrid(Tabular):
    """A model-based and a successor learner side by side."""

    def __init__(self, configs: Sequence[HybridConfig], setup: Setup):
        super().__init__([ModelBased, Successor], configs, setup)
        self.weight = each(configs, "planning_weight")
        self.flip_rate = each(configs, "flip_rate")[:, None]
        self.mix = configs[0].mix

    def act(self, observation: Observation) -> Array:
        planned, cached = self._preferences(observation)
        self.preference = self.weight * planned + (1 - self.weight) * cached
        if self.mix == "values":
            chosen = choose(self.preference, self.temperature)
        else:
            chosen = self.weight[:, None] * choose(planned, self.temperature)
            chosen += (1 - self.weight[:, None]) * choose(cached, self.temperature)
        return chosen + self.flip_rate * (1 - 2 * chosen)


def _check(config: TabularConfig, task: Task) -> None:
    shape = task.shape("stimulus")
    if task.goal != "earn" or task.pixels or task.shape("option_0") != shape:
        raise UsageError(
            "The tabular models learn the values of one-hot states that lead to payoffs, and this "
            "task has none. Use them on EGO-Momennejad-v0."
        )


def _model(
    config: type[TabularConfig],
    build: Callable[..., Tabular],
    ratings: Preset,
    choices: Preset,
) -> Model:
    presets = {
        "EGO-Momennejad-v0": {"reference": ratings, "experiment-2": choices},
        ELSEWHERE: {"default": _RATINGS},
    }
    search = {"learning_rate": (0.1, 0.5, 0.9)}
    graded = {"preference": "preference"}
    return Model(
        "",
        config,
        build,
        presets,
        _check,
        chunk=100,
        search=search,
        graded=graded,
        two_options_because="its preference is the difference in value between two states",
    )


_RATINGS = Preset("our reconstruction", knows="It sees where a trajectory ends.")
_CHOICES = Preset("our reconstruction", {"temperature": 0}, {"experiment": 2}, (), _RATINGS.knows)
_DOORS = "It sees where a trajectory ends, and is told that it could pick either of two doors."

MODEL_FREE = _model(
    TabularConfig,
    partial(Tabular, [ModelFree]),
    _RATINGS,
    _CHOICES,
)
MODEL_BASED = _model(
    PlanningConfig,
    partial(Tabular, [ModelBased]),
    _RATINGS,
    Preset("our reconstruction", {"temperature": 0, "doors": 2}, {"experiment": 2}, (), _DOORS),
)
SUCCESSOR = _model(
    TabularConfig,
    partial(Tabular, [Successor]),
    _RATINGS,
    _CHOICES,
)
HYBRID = _model(
    HybridConfig,
    Hybrid,
    Preset(
        "our fit",
        tuned_on=("momennejad-ratio", "momennejad-reward-beats-transition"),
        knows=_RATINGS.knows,
    ),
    Preset(
        "our fit",
        {
            "temperature": 0,
            "doors": 2,
            "mix": "choices",
            "planning_weight": 0.47,
            "flip_rate": 0.21,
        },
        {"experiment": 2},
        tuple(
            f"momennejad-choice-{name}" for name in ("reward", "transition", "policy", "control")
        ),
        _DOORS,
    ),
)
