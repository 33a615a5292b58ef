"""One participant of a model, for a user's own Gymnasium loop."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import gymnasium as gym

from mnemogym.agents.lift import Single
from mnemogym.core.player import Player
from mnemogym.core.seeds import stream
from mnemogym.envs.single import SessionEnv
from mnemogym.envs.text import Narrator, as_text
from mnemogym.errors import UsageError
from mnemogym.interface import Agent, Array, Observation, Reads, Setup
from mnemogym.runs.pretrain import latest_weights
from mnemogym.runs.run import Run


def make_agent(
    name: str,
    env: gym.Env,
    preset: str | None,
    seed: int,
    weights: str | PathLike[str] | None,
    settings: Mapping[str, Any],
) -> Agent:
    session = env.unwrapped
    if not isinstance(session, SessionEnv):
        raise UsageError("make_agent needs a mnemogym environment, as gym.make returns it.")
    player = Player(name, preset, settings, env=session.spec.id if session.spec else None)
    model, chosen = player.model, player.preset
    for option, value in chosen.options.items() if preset else ():
        if getattr(session.paradigm, option) != value:
            raise UsageError(
                f"The preset {preset} needs {option}={value!r}. Pass that to gym.make."
            )
    tensors = {}
    if model.pretraining:
        if weights is None:
            raise UsageError(f"{name} is pretrained. Pass weights=, the folder of a run of it.")
        run = Run(weights)
        if run.agent != name or run.paradigm().task() != session.task:
            raise UsageError(f"{weights} holds {run.agent} on {run.env}, which does not fit here.")
        player = replace(player, settings={**run.settings, **settings})
        tensors = latest_weights(run, seed % run.training["models"])
    elif weights is not None:
        raise UsageError(f"{name} learns within the session. Leave out weights=.")
    player.check(session.task)
    # Spawned, because an environment that is reset with the same seed uses default_rng(seed).
    setup = Setup(session.task, [stream(seed, None, 0, "agent")], tensors)
    cohort = model.build([player.config], setup)
    return _Reader(cohort, session) if isinstance(cohort, Reads) else Single(cohort)


class _Reader(Single):
    """A participant who reads, and so is told what the environment shows before each `act`."""

    def __init__(self, cohort: Any, session: SessionEnv):
        super().__init__(cohort)
        self._reader: Reads = cohort
        self._session = session
        self._narrator: Narrator | None = None
        self._seen: Observation = {}

    def act(self, observation: Observation) -> Array:
        rows, narrator = self._session.rows(), self._session.narrator()
        if narrator is not self._narrator:
            self._narrator = narrator
            self._reader.read_instructions([narrator.instructions], [narrator.keys])
        view = narrator.view(*rows)
        self._reader.read_step([as_text(view, narrator.keys)], [view])
        self._seen = self._arrays(observation)
        return super().act(self._seen)

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        before = self._seen if isinstance(observation, str) else observation
        super().learn(before, action, self._arrays(after))

    def _arrays(self, observation: Observation | str) -> Observation:
        """Under `TextObservation`, the loop has only the words."""
        return self._session.observe() if isinstance(observation, str) else observation
