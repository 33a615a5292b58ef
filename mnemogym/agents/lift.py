"""Adapters between one participant and a cohort, and the loading of a user's own class."""

import inspect
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, make_dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from mnemogym.agents.model import Model
from mnemogym.errors import UsageError
from mnemogym.interface import KEYS, Array, Cohort, Observation, Setup, Tensors, View, option_keys
from mnemogym.settings import Settings

_SUPPLIED = ("task", "rng", "observation_space")  # what a user's constructor may ask for
_METHODS = {"act": ("self", "observation"), "learn": ("self", "observation", "action", "after")}
_IN_ORDER = itemgetter(*KEYS)


class MemberError(Exception):
    """One member of a cohort failed. The cause is chained."""

    def __init__(self, member: int):
        super().__init__(member)
        self.member = member


class Lifted:
    """Separate agents as one cohort. Their optional abilities carry over."""

    def __init__(self, agents: Sequence[Any], n_options: int):
        self.agents, self.n_options = agents, n_options
        self._playing = list(agents)  # a `_Finished` takes the place of one whose session is over
        self._further_options = option_keys(n_options)[2:]
        self._whole: Observation = {}
        self._members: list[Observation] = []

    def act(self, observation: Observation) -> Array:
        flat: list[float] = []  # NumPy reads this several times faster than a list of lists
        n = self.n_options
        try:
            for agent, own in zip(self._playing, self._split(observation), strict=True):
                answer = agent.act(own)
                plain = type(answer) in (list, tuple) and len(answer) == n
                flat += map(float, answer) if plain else _probabilities(answer, n)
        except Exception as error:
            raise MemberError(len(flat) // n) from error
        return np.array(flat).reshape(-1, n)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        columns = self._playing, self._split(observation), action.tolist(), self._split(after)
        agent = None
        try:
            for agent, own, own_action, own_after in zip(*columns, strict=True):
                agent.learn(own, own_action, own_after)
        except Exception as error:
            raise MemberError([*map(id, self._playing)].index(id(agent))) from error

    def finish(self, finished: Array) -> None:
        for member in np.flatnonzero(finished):
            agent = self._playing[member]
            columns = agent.columns() if self._able("columns") else {}
            self._playing[member] = _Finished(self.n_options, columns)

    def columns(self) -> Tensors:
        return _stack(agent.columns() for agent in self._playing) if self._able("columns") else {}

    def response_time(self, action: Array) -> "_Times | None":
        return _Times(self.agents, action) if self._able("response_time") else None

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

    def _split(self, observation: Observation) -> list[Observation]:
        """Return each member's observation. As in a Gymnasium loop, it is made only once."""
        if observation is not self._whole:
            # Spelt out, because this is most of what a plain agent costs beside its own work.
            self._whole, self._members = (
                observation,
                [
                    {
                        "stimulus": stimulus,
                        "option_0": option_0,
                        "option_1": option_1,
                        "asked": asked,
                        "start": start,
                        "feedback": feedback,
                        "feedback_shown": shown,
                    }
                    for stimulus, option_0, option_1, asked, start, feedback, shown in zip(
                        *_IN_ORDER(observation), strict=False
                    )
                ],
            )
            for key in self._further_options:
                for own, option in zip(self._members, observation[key], strict=True):
                    own[key] = option
        return self._members


@dataclass(frozen=True)
class _Times:
    """Separate agents' distributions of response times. Only those with a time are asked."""

    agents: Sequence[Any]
    action: Array

    def logpdf(self, seconds: Array) -> Array:
        logs = np.full(len(seconds), np.nan)
        for member in np.flatnonzero(np.isfinite(seconds)).tolist():
            try:
                distribution = self.agents[member].response_time(int(self.action[member]))
                logs[member] = distribution.logpdf(seconds[member])
            except Exception as error:
                raise MemberError(member) from error
        return logs


class _Finished:
    """Stands in for an agent whose session has ended, so that the agent is called no more."""

    def __init__(self, n_options: int, last_columns: Tensors):
        self.guess, self.last_columns = [1 / n_options] * n_options, last_columns

    def act(self, observation: Observation) -> list[float]:
        return self.guess

    def columns(self) -> Tensors:
        return self.last_columns

    def learn(self, *ignored: Any) -> None:
        pass

    read_instructions = read_step = learn


class _Readers(Lifted):
    """Agents that ask for text, which costs time that others need not pay."""

    def read_instructions(self, texts: Sequence[str], keys: Sequence[tuple[str, ...]]) -> None:
        self._tell("read_instructions", texts, keys)

    def read_step(self, texts: Sequence[str], views: Sequence[View]) -> None:
        self._tell("read_step", texts, views)

    def _tell(self, method: str, *arguments: Sequence[Any]) -> None:
        for member, agent in enumerate(self._playing if self._able(method) else ()):
            try:
                getattr(agent, method)(*(each[member] for each in arguments))
            except Exception as error:
                raise MemberError(member) from error


class Single:
    """A cohort of one as an `Agent`."""

    def __init__(self, cohort: Cohort):
        self.cohort = cohort

    def act(self, observation: Observation) -> Array:
        try:
            return self.cohort.act(_batch(observation))[0]
        except MemberError as error:  # with one member, only the cause says anything
            raise error.__cause__ or error from None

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
    for method, arguments in _METHODS.items():
        if inspect.isfunction(function := inspect.getattr_static(cls, method)):
            try:
                inspect.signature(function, follow_wrapped=False).bind(*arguments)
            except TypeError:
                raise UsageError(
                    f"{name}.{method} takes other arguments. Write "
                    f"{method}({', '.join(arguments)})."
                ) from None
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
    build = _Builder(cls, [key for key in _SUPPLIED if key in parameters])
    summary = (cls.__doc__ or name).strip().splitlines()[0]
    return Model(
        summary,
        config,
        build,
        chunk=10,
        largest_chunk=100,
        search=getattr(cls, "SEARCH", {}),
        graded=getattr(cls, "GRADED", {}),
        two_options_because=getattr(cls, "TWO_OPTIONS_BECAUSE", ""),
    )


@dataclass(frozen=True)
class _Builder:
    """Builds a cohort of a user's class. A run records a hash of the source of `cls`."""

    cls: type
    wanted: Sequence[str]

    def __call__(self, configs: Sequence[Any], setup: Setup) -> Cohort:
        agents = []
        for values, rng in zip(configs, setup.rngs, strict=True):
            given = (setup.task, rng, setup.task.observation_space)
            supplied = {k: v for k, v in zip(_SUPPLIED, given, strict=True) if k in self.wanted}
            agents.append(self.cls(**deepcopy(vars(values)), **supplied))
        reads = hasattr(self.cls, "read_step") or hasattr(self.cls, "read_instructions")
        return (_Readers if reads else Lifted)(agents, setup.task.n_options)


def _kind(parameter: inspect.Parameter) -> Any:
    """A default of 1 may well stand for a float, so only an annotation makes a setting whole."""
    for kind in (bool, int, float, str):
        if parameter.annotation in (kind, kind.__name__) and parameter.default is not None:
            return kind
    return type(parameter.default) if isinstance(parameter.default, bool | float | str) else Any


def _same(value: Any) -> Any:
    return value


def _probabilities(answer: Any, n_options: int) -> list[float]:
    values = np.asarray(answer.tolist() if hasattr(answer, "detach") else answer, np.float64)
    if values.size == n_options:
        return values.ravel().tolist()
    if n_options == 2:
        raise ValueError(f"act returned {answer!r}. Return two probabilities, such as [0.5, 0.5].")
    raise ValueError(
        f"act returned {answer!r}, and this task has {n_options} options. Return {n_options} "
        "probabilities, one for each. A constructor that takes `task` can read task.n_options."
    )


def _batch(observation: Observation) -> Observation:
    return {key: value[None] for key, value in observation.items()}


def _stack(members: Iterable[Tensors]) -> Tensors:
    rows = list(members)
    return {key: np.array([row[key] for row in rows]) for key in (rows[0] if rows else ())}
