"""Controls: rules that are no models of people, to show what a score is worth without a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnemogym.agents.choice import choose, leads_of
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup
from mnemogym.settings import Settings, each, setting

KEY = "correct_action"  # what the runner adds to the observations of `AnswerKey` alone
_RECENCY = 0.4  # below a half, so that the last choice outweighs all earlier ones together


def _options(observation: Observation, keys: Sequence[str]) -> Array:
    """Return the options as (participants, options, entries)."""
    options = np.stack([observation[key] for key in keys], axis=1).astype(float)
    return options.reshape(*options.shape[:2], -1)


def _contrasts(options: Array) -> Array:
    """Return what sets each option apart from the others, with a mean squared length of 1."""
    centred = options - options.mean(axis=1, keepdims=True)
    size = np.sqrt((centred**2).sum(axis=2).mean(axis=1))
    return centred / np.maximum(size, 1e-9)[:, None, None]


@dataclass(frozen=True)
class ParrotConfig(Settings):
    rate: float = setting(0.3, "The weight of the latest answer to a stimulus.", low=0, high=1)
    temperature: float = setting(0.5, "The softmax temperature.", low=0)


class Parrot:
    """Repeat earlier answers to the same stimulus, and never read feedback."""

    def __init__(self, configs: Sequence[ParrotConfig], setup: Setup):
        self.rate, self.temperature = each(configs, "rate"), each(configs, "temperature")
        self.keys = setup.task.option_keys
        self.habits: dict[tuple[int, int], Array] = {}  # by participant and stimulus

    def act(self, observation: Observation) -> Array:
        self.contrasts = _contrasts(_options(observation, self.keys))
        self.asked = np.flatnonzero(observation["asked"][:, 0])
        stimuli = observation["stimulus"]
        self.places = [(i, hash(stimuli[i].tobytes())) for i in self.asked.tolist()]
        self.habit = np.zeros_like(self.contrasts[:, 0])
        for place in self.places:
            self.habit[place[0]] = self.habits.get(place, 0)
        pull = np.einsum("pe,poe->po", self.habit, self.contrasts)
        return choose(leads_of(pull), self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        chosen = self.contrasts[np.arange(len(action)), action]
        habit = self.habit + self.rate[:, None] * (chosen - self.habit)
        self.habits.update(zip(self.places, habit[self.asked], strict=True))


class Constant:
    """Always take action 0."""

    def __init__(self, configs: Sequence[Settings], setup: Setup):
        self.answer = np.eye(setup.task.n_options)[np.zeros(len(configs), int)]

    def act(self, observation: Observation) -> Array:
        return self.answer

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        pass


class WinStay:
    """After a win, take the option most like the last choices. After a loss, take any other.

    It ignores the stimulus. A win is feedback that shows the chosen option or, where options pay,
    a payoff above the mean so far.
    """

    def __init__(self, configs: Sequence[Settings], setup: Setup):
        self.keys, self.earns = setup.task.option_keys, setup.task.goal == "earn"
        self.trace = np.zeros((len(configs), setup.task.size("option_0")))
        self.won = np.ones(len(configs), bool)
        self.earned, self.payoffs = np.zeros(len(configs)), np.ones(len(configs))

    def act(self, observation: Observation) -> Array:
        self.options = _options(observation, self.keys)
        self.contrasts = _contrasts(self.options)
        likeness = np.einsum("pe,poe->po", self.trace, self.contrasts)
        stay = choose(leads_of(likeness.round(9)), 0)
        return np.where(self.won[:, None], stay, (1 - stay) / (len(self.keys) - 1))

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        asked = observation["asked"][:, 0] > 0
        told = asked & (after["feedback_shown"][:, 0] > 0)
        feedback = after["feedback"].reshape(len(action), -1)
        if self.earns:
            won = feedback[:, -1] > self.earned / self.payoffs
            self.earned, self.payoffs = self.earned + told * feedback[:, -1], self.payoffs + told
        else:
            won = ((self.options - feedback[:, None]) ** 2).sum(axis=2).argmin(axis=1) == action
        self.won = np.where(told, won, self.won)
        chosen = self.contrasts[np.arange(len(action)), action]
        self.trace = np.where(asked[:, None], _RECENCY * self.trace + chosen, self.trace)


class AnswerKey:
    """Take the best action, which the runner tells it. Guess where there is none."""

    def __init__(self, configs: Sequence[Settings], setup: Setup):
        n = setup.task.n_options
        self.answers = np.vstack([np.eye(n), np.full(n, 1 / n)])  # the last row is for -1

    def act(self, observation: Observation) -> Array:
        if KEY not in observation:
            raise UsageError(
                "answer-key is told the right answers by mnemogym's runner, and cannot play in "
                'your own loop. There, read info["correct_action"].'
            )
        return self.answers[observation[KEY]]

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        pass


_TOLD = "It is told the right answer to every question, so it is no model of learning."

PARROT = Model("", ParrotConfig, Parrot, chunk=100)
CONSTANT = Model("", Settings, Constant, chunk=100)
WIN_STAY = Model("", Settings, WinStay, chunk=100)
ANSWER_KEY = Model(
    "",
    Settings,
    AnswerKey,
    presets={ELSEWHERE: {"default": Preset("our reconstruction", knows=_TOLD)}},
    chunk=100,
)
