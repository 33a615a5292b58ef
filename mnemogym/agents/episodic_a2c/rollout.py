"""Playing a batch of training sessions, without gradients: whole in Numba, or step by step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from mnemogym.agents.episodic_a2c import kernels
from mnemogym.agents.episodic_a2c.cohort import Deliberation, EpisodicCohort
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.agents.model import Training
from mnemogym.interface import Array, Observation, Script, Setup, Tensors
from mnemogym.memory.store import nothing_recalled


class Rollout(NamedTuple):
    """Arrays of shape (sessions, steps, ...). `payoff` is what the feedback showed."""

    deliberation: Deliberation
    action: Array
    payoff: Array


def roll_out_whole(
    config: EpisodicConfig, weights: Tensors, training: Training, rng: np.random.Generator
) -> Rollout:
    """Return what `roll_out_by_step` would, from scripts and one kernel call a session."""
    scripts = [training.draw_script(rng) for _ in range(config.sessions_per_update)]
    shape = len(scripts), len(scripts[0])
    deliberation = Deliberation(
        asked=np.zeros(shape, bool),
        state=np.zeros((*shape, config.policy_units), np.float32),
        familiarity=np.zeros((*shape, 2), np.float32),
        retrieved=np.zeros(shape, bool),
        encoded_at=nothing_recalled(*shape)[1],
        evidence=np.zeros((*shape, 6), np.float32),
    )
    action, payoff = np.zeros(shape, bool), np.zeros(shape, np.float32)
    autoencoder = (
        weights["autoencoder.encoder"],
        weights["autoencoder.decoder"],
        np.float32(config.autoencoder_rate),
        tuple(weights["autoencoder.novel_error"]),
    )
    compiled = kernels.CompiledNetworks(weights)
    rule = config.colours, config.colour_rate, config.colour_rule == "mirrored"
    for i, (script, own) in enumerate(zip(scripts, rng.spawn(len(scripts)), strict=True)):
        out = tuple(column[i] for column in (*deliberation, action, payoff))
        chance = own.random((len(script), 2))
        kernels.play(tabulate(script), chance, autoencoder, (compiled.gru, compiled.mlp), rule, out)
    return Rollout(deliberation, action, payoff)


def tabulate(script: Script) -> tuple[Array, Array, Array, int, int]:
    """Return a script as one table of (column, step, entry), with its forks as copies within it.

    Action 1 on step `t` copies row `targets[m, t]` to column `moves[m, 0]` from `moves[m, 1]`.
    The last two numbers are the sizes of a scene and of a card.
    """
    named = {key: script.seen[key] for key in kernels.PLAYED} | dict(script.spare)
    place = {key: index for index, key in enumerate(named)}
    columns, moves, targets = list(named.values()), [], []
    for fork in script.forks:
        for key, given in fork.values.items():
            if key in place:
                if not isinstance(given, str):
                    columns.append(given)
                source = place[given] if isinstance(given, str) else len(columns) - 1
                moves.append((place[key], source))
                targets.append(fork.target)
    columns = [column.reshape(len(script), -1) for column in columns]
    table = np.zeros((len(columns), len(script), max(c.shape[1] for c in columns)), np.float32)
    for rows, column in zip(table, columns, strict=True):
        rows[:, : column.shape[1]] = column
    return (
        table,
        np.array(moves, np.int64).reshape(-1, 2),
        np.array(targets, np.int64).reshape(-1, len(script)),
        named["stimulus"].shape[1],
        named["option_0"].shape[1],
    )


def roll_out_by_step(
    config: EpisodicConfig, weights: Tensors, training: Training, rng: np.random.Generator
) -> Rollout:
    """Let the cohort play fresh environments."""
    envs: list[gym.Env] = [training.make_env() for _ in range(config.sessions_per_update)]
    for env in envs:
        env.np_random = rng
    observation = _stack([env.reset()[0] for env in envs])
    rngs = rng.spawn(len(envs))
    configs = [replace(config, temperature=1.0)] * len(envs)
    cohort = EpisodicCohort(configs, Setup(training.task, rngs, weights, training.device))
    steps, over = [], False
    while not over:
        p_action_1 = cohort.act(observation)[:, 1]
        action = cohort.deliberation.asked & ([own.random() for own in rngs] < p_action_1)
        results = [env.step(int(a)) for env, a in zip(envs, action, strict=True)]
        after, over = _stack([result[0] for result in results]), results[0][2]
        cohort.learn(observation, action, after)
        steps.append((*cohort.deliberation, action, after["feedback"][:, -1]))
        observation = after
    *parts, action, payoff = (np.stack(column, axis=1) for column in zip(*steps, strict=True))
    return Rollout(Deliberation(*parts), action, payoff)


def _stack(observations: Sequence[Observation]) -> Observation:
    return {key: np.array([each[key] for each in observations]) for key in observations[0]}
