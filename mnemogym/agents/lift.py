"""Adapters between one participant and a cohort, and the loading of a user's own class."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, field, make_dataclass
from functools import partial
from typing import Any

import numpy as np

from mnemogym.agents.model import Model
from mnemogym.errors import UsageError
from mnemogym.interface import Agent, Array, Cohort, Observation, Setup, Tensors
from mnemogym.settings import Settings

_SUPPLIED = ("task", "rng", "observation_space")  # what a user's constructor may ask for


class MemberError(Exception):
    """One member of a cohort failed. The cause is chained."""

    def __init__(self, member: int):
        super().__init__(member)
        self.member = member


class Lifted:
    """Separate agents as one cohort. Their optional abilities carry over."""

    def __init__(self, agents: Sequence[Any]):
        self.agents = agents

    def act(self, observation: Observation) -> Array:
        return np.array(self._each(lambda i, agent: _pair(agent.act(_member(observation, i)))))

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        self._each(
            lambda i, agent: agent.learn(_member(observation, i), int(action[i]), _member(after, i))
        )

    def columns(self) -> Tensors:
        return _stack(agent.columns() for agent in self._able("columns"))

    def representations(self, catalogue: Array | None) -> Tensors:
        return _stack(
            agent.representations(None if catalogue is None else catalogue[i])
            for i, agent in enumerate(self._able("representations"))
        )

    def freeze(self) -> None:
        for agent in self._able("freeze"):
            agent.freeze()

    def miss(self, missed: Array) -> None:
        for agent, lacks in zip(self._able("miss"), missed, strict=False):
            if lacks:
                agent.miss()

    def _able(self, method: str) -> Sequence[Any]:
        return self.agents if callable(getattr(self.agents[0], method, None)) else ()

    def _each(self, call: Callable[[int, Agent], Any]) -> list[Any]:
        results = []
        for member, agent in enumerate(self.agents):
            try:
                results.append(call(member, agent))
            except Exception as error:
                raise MemberError(member) from error
        return results


class Single:
    """A cohort of one as an `Agent`."""

    def __init__(self, cohort: Cohort):
        self.cohort = cohort

    def act(self, observation: Observation) -> Array:
        return self.cohort.act(_batch(observation))[0]

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        self.cohort.learn(_batch(observation), np.array([int(action)]), _batch(after))


def user_model(cls: Any) -> Model:
    """Describe a class with `act` and `learn`. Its constructor's keywords become settings."""
    name = getattr(cls, "__name__", repr(cls))
    if not (isinstance(cls, type) and hasattr(cls, "act") and hasattr(cls, "learn")):
        raise UsageError(
            f"{name} is no agent. Write a class with act(observation) and "
            "learn(observation, action, after)."
        )
    parameters = inspect.signature(cls).parameters
    settings = []
    for key, parameter in parameters.items():
        if key in _SUPPLIED or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty:
            raise UsageError(
                f"{name}() needs {key!r}. Give it a default; only {', '.join(_SUPPLIED)} are "
                "passed in by name."
            )
        default = partial(_same, parameter.default)
        settings.append((key, _kind(parameter), field(default_factory=default)))
    config = make_dataclass(f"{name}Config", settings, bases=(Settings,), frozen=True)
    wanted = [key for key in _SUPPLIED if key in parameters]

    def build(configs: Sequence[Any], setup: Setup) -> Cohort:
        agents = []
        for values, rng in zip(configs, setup.rngs, strict=True):
            supplied = dict(
                zip(_SUPPLIED, (setup.task, rng, setup.task.observation_space), strict=True)
            )
            agents.append(cls(**asdict(values), **{key: supplied[key] for key in wanted}))
        return Lifted(agents)

    build.__module__ = cls.__module__  # a run records a hash of this module's source
    summary = (cls.__doc__ or name).strip().splitlines()[0]
    declared = {key: getattr(cls, key.upper(), {}) for key in ("search", "graded")}
    return Model(summary, config, build, chunk=10, **declared)


def _kind(parameter: inspect.Parameter) -> Any:
    """A default of 1 may well stand for a float, so only an annotation makes a setting whole."""
    for kind in (bool, int, float, str):
        if parameter.annotation in (kind, kind.__name__) and parameter.default is not None:
            return kind
    return type(parameter.default) if isinstance(parameter.default, bool | float | str) else Any


def _same(value: Any) -> Any:
    return value


def _pair(answer: Any) -> Array:
    pair = np.array(answer.tolist() if hasattr(answer, "tolist") else answer, dtype=np.float64)
    if pair.size != 2:
        raise ValueError(f"act returned {answer!r}. Return two probabilities, such as [0.5, 0.5].")
    return pair.ravel()


def _member(observation: Observation, member: int) -> Observation:
    return {key: value[member].copy() for key, value in observation.items()}


def _batch(observation: Observation) -> Observation:
    return {key: value[None] for key, value in observation.items()}


def _stack(members: Iterable[Tensors]) -> Tensors:
    rows = list(members)
    return {key: np.array([row[key] for row in rows]) for key in (rows[0] if rows else ())}
