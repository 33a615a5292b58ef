"""One participant of a model, for a user's own Gymnasium loop, and its file."""

import json
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from mnemogym import __version__
from mnemogym.agents.lift import Single
from mnemogym.core.player import Player
from mnemogym.core.seeds import stream
from mnemogym.envs.single import SessionEnv
from mnemogym.envs.text import Narrator, as_text
from mnemogym.errors import UsageError
from mnemogym.files import as_folder
from mnemogym.interface import Array, Observation, Reads, Resumes, Setup, Task, Tensors
from mnemogym.records import FORMAT, as_json
from mnemogym.runs.pretrain import latest_weights
from mnemogym.runs.run import Run
from mnemogym.tensors import is_whole, load_tensors, nest, save_tensors, unnest

MAX_KEPT_BYTES = 200 * 10**6  # of an agent's steps; past that it can no longer be saved
_RECORD = "mnemogym.agent"  # in a file: what builds the agent, as JSON
_ACT = -1  # in the place of `learn`'s action
_ROUNDING = 1e-3  # how far a replayed probability may stray, as on another processor


def make_agent(
    name: str,
    env: gym.Env,
    preset: str | None,
    seed: int,
    weights: str | PathLike[str] | None,
    settings: Mapping[str, Any],
) -> "Participant":
    session = _session(env)
    player = Player(name, preset, settings, env=session.spec.id if session.spec else None)
    for option, value in player.preset.options.items() if preset else ():
        if getattr(session.paradigm, option) != value:
            raise UsageError(
                f"The preset {preset} needs {option}={value!r}. Pass that to gym.make."
            )
    tensors = {}
    if player.model.pretraining:
        if weights is None:
            raise UsageError(f"{name} is pretrained. Pass weights=, the folder of a run of it.")
        run = Run(weights)
        if run.agent != name or run.paradigm().task() != session.task:
            raise UsageError(f"{weights} holds {run.agent} on {run.env}, which does not fit here.")
        player = replace(player, settings={**run.settings, **settings})
        tensors = latest_weights(run, seed % run.training["models"])
    elif weights is not None:
        raise UsageError(f"{name} learns within the session. Leave out weights=.")
    return _build(player, session, seed, tensors)


def load_agent(file: str | PathLike[str], env: gym.Env) -> "Participant":
    if not isinstance(file, str | PathLike):
        raise UsageError("Give the file first, and then the environment: load_agent(file, env).")
    path, session = Path(file).expanduser(), _session(env)
    tensors = load_tensors(path) if path.is_file() and is_whole(path) else {}
    if _RECORD not in tensors:
        raise UsageError(f"{path} is missing or damaged, or no file that an agent's `save` wrote.")
    record = json.loads(tensors[_RECORD].tobytes())
    if record["format"] > FORMAT:
        raise UsageError(f"{path} was saved by mnemogym {record['release']}. Upgrade mnemogym.")
    if record["task"] != _described(session.task):
        raise UsageError(
            f"{path} holds {record['agent']} for {record['task']}, and this environment has "
            f"{_described(session.task)}. Make it with the ID and options that the agent had."
        )
    player = Player(record["agent"], None, record["settings"])
    agent = _build(player, session, record["seed"], unnest("weights", tensors))
    if not agent._take_up(tensors):
        raise UsageError(
            f"{record['agent']} does not answer as it did when {path} was saved, by mnemogym "
            f"{record['release']}. Its code or a file that it reads has changed, it was altered "
            "by hand, or it draws from another generator than `rng`."
        )
    return agent


def _session(env: gym.Env) -> SessionEnv:
    if not isinstance(session := getattr(env, "unwrapped", None), SessionEnv):
        raise UsageError("The agent needs a mnemogym environment, as gym.make returns it.")
    return session


def _build(player: Player, session: SessionEnv, seed: int, weights: Tensors) -> "Participant":
    player.check(session.task)
    # Spawned, because an environment that is reset with the same seed uses default_rng(seed).
    setup = Setup(session.task, [stream(seed, None, 0, "agent")], weights)
    cohort = player.model.build([player.config], setup)
    settings = vars(player.config)
    record = {"agent": player.agent, "seed": seed, "task": _described(session.task)}
    # A default of a user's class may be any object, which JSON cannot hold.
    record["settings"] = {k: v for k, v in settings.items() if k in player.settings or _is_plain(v)}
    kind = _Reader if isinstance(cohort, Reads) else Participant
    return kind(cohort, session, record, weights)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | None)


def _described(task: Task) -> str:
    shapes = ", ".join(f"{key} {task.shape(key)}" for key in ("stimulus", "option_0", "feedback"))
    return f"{task.n_options} options, the goal {task.goal}, and {shapes}"


class Participant(Single):
    """An agent with `act`, `learn` and `save`, as `make_agent` and `load_agent` return it."""

    def __init__(self, cohort: Any, session: SessionEnv, record: dict[str, Any], weights: Tensors):
        super().__init__(cohort)
        self._record, self._weights = record, weights
        spaces = session.task.observation_space.items()
        self._row = np.dtype([(key, space.dtype, space.shape) for key, space in spaces])
        self._types = [(key, space.dtype) for key, space in spaces]
        self._resumes = isinstance(cohort, Resumes)  # such a cohort gives its state instead
        self._unsavable = ""
        self._forget()

    def act(self, observation: Observation) -> Array:
        """Return the probability of each action."""
        answer = super().act(observation)
        if not self._unsavable:
            self._answer = np.array(answer)
            self._note(observation, _ACT, observation)
        return answer

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        """Learn from one step. `after` is the next observation, which contains the feedback."""
        super().learn(observation, action, after)
        if self._resumes:
            self._forget()
        elif not self._unsavable:
            self._note(observation, int(action), after)

    def save(self, file: str | PathLike[str]) -> None:
        """Save the agent's current state to a safetensors file, for `mnemogym.load_agent`.

        The file holds the settings, the seed and any pretrained weights. What the agent has learned
        since is stored as the steps that it took or, for `winn` and `cnn`, as the network.
        """
        if self._unsavable:
            raise UsageError(f"{self._record['agent']} cannot be saved, as {self._unsavable}.")
        if (path := Path(file).expanduser()).is_dir():
            raise UsageError(f"{path} is a folder. Give a file's name, such as agent.safetensors.")
        as_folder(path.parent)
        record = as_json(self._record | {"format": FORMAT, "release": __version__})
        rows = np.frombuffer(b"".join(self._seen), self._row)
        tensors: Tensors = {
            _RECORD: np.frombuffer(json.dumps(record).encode(), np.uint8),
            "calls": np.array(self._calls, np.int32).reshape(-1, 3),
            "answer": self._answer,
        }
        tensors |= nest("weights", self._weights)
        tensors |= nest("seen", {key: rows[key] for key, _ in self._types})
        if isinstance(self.cohort, Resumes):
            tensors |= nest("state", self.cohort.state())
        save_tensors(path, tensors)

    def _take_up(self, tensors: Tensors) -> bool:
        """Replay the saved steps, and return whether the last answer matches the saved one."""
        if (state := unnest("state", tensors)) and isinstance(self.cohort, Resumes):
            self.cohort.restore(state)
        seen = unnest("seen", tensors)
        for shown, action, following in tensors["calls"].tolist():
            now, after = ({k: v[i].copy() for k, v in seen.items()} for i in (shown, following))
            if action == _ACT:
                self.act(now)
            else:
                self.learn(now, action, after)
        return np.allclose(self._answer, tensors["answer"], atol=_ROUNDING)

    def _forget(self) -> None:
        self._seen: dict[bytes, int] = {}  # each distinct observation, with its number
        self._calls: list[int] = []  # three numbers a call: observation, action, after
        self._answer = np.zeros(1)

    def _note(self, observation: Observation, action: int, after: Observation) -> None:
        shown = self._number(observation)
        self._calls += shown, action, shown if after is observation else self._number(after)
        if len(self._seen) * self._row.itemsize + 8 * len(self._calls) > MAX_KEPT_BYTES:
            self._unsavable = f"its steps take more than {MAX_KEPT_BYTES / 1e6:g} MB"
            self._forget()

    def _number(self, observation: Observation) -> int:
        row = b"".join([np.asarray(observation[k], dtype).tobytes() for k, dtype in self._types])
        return self._seen.setdefault(row, len(self._seen))


class _Reader(Participant):
    """An agent that reads text. Before each `act`, it is given what the environment shows."""

    def __init__(self, cohort: Any, session: SessionEnv, record: dict[str, Any], weights: Tensors):
        super().__init__(cohort, session, record, weights)
        self._unsavable = "it reads its session in words from the environment"
        self._reader: Reads = cohort
        self._session = session
        self._narrator: Narrator | None = None
        self._shown: Observation = {}

    def act(self, observation: Observation) -> Array:
        rows, narrator = self._session.rows(), self._session.narrator()
        if narrator is not self._narrator:
            self._narrator = narrator
            self._reader.read_instructions([narrator.instructions], [narrator.keys])
        view = narrator.view(*rows)
        self._reader.read_step([as_text(view, narrator.keys)], [view])
        self._shown = self._arrays(observation)
        return super().act(self._shown)

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        before = self._shown if isinstance(observation, str) else observation
        super().learn(before, action, self._arrays(after))

    def _arrays(self, observation: Observation | str) -> Observation:
        """Under `TextObservation`, the loop has only the words."""
        return self._session.observe() if isinstance(observation, str) else observation
